/* An inline function or a template that the library has linked already is not compiled again. */
#include "tiering.h"

static const char header[] = SOURCE(
    extern "C" void note(const char *); extern "C" int helper(int);
    struct Noisy { const char *name; ~Noisy() { note(name); } };
    struct Shape { virtual int sides() { return helper(4); } };
    template <int N> int chain(int x) { if constexpr (N == 0) return x; else return chain<N - 1>(x * 3 % 1001) + 1; }
    inline thread_local int count;
    inline int next() { static Noisy shared{"shared"}; return ++count; }
    inline void raise(int x) { throw x; });

static Blob user(const char *name) {
  const char *own = SOURCE(
      static Noisy own{"%s"};
      extern "C" int %s(int x) {
        Shape shape, *volatile pointer = &shape;
        try { if (x < 0) raise(x); } catch (int thrown) { return thrown; }
        return x ? chain<40>(0) + pointer->sides() : next();
      });
  return compile(UNOPTIMIZED " -std=c++17 -x c++", format("%s%s", header, format(own, name, name)));
}

static Blob helper(void) { return C(int helper(int x) { return x; }); }

static uint64_t size_of(jitney_module *module) {
  uint64_t size;
  OK(jitney_module_size(module, &size));
  return size;
}

TEST(later_modules_outlive_the_first) {
  Blob a = user("a"), b = user("b"), object = helper();
  EACH_COMPILER(compiler) EITHER(is_linked_first) {
    START(.compiler = compiler);
    jitney_module *helping = add("helper", object), *first = add("a", a);
    EQUAL(call_with("a", 0), 1);
    uint64_t size = size_of(first), in_first, in_second;
    OK(jitney_module_lookup(first, "_Z4nextv", &in_first));
    jitney_module *second = add("b", b);
    if (is_linked_first) lookup("b");
    OK(jitney_module_remove(first));
    SAME_TEXT(take_notes(), "a");
    FAILS(jitney_module_remove(helping), IN_USE, "'b'");

    EQUAL(call_with("b", 0) + call_with("b", 1) + call_with("b", -6), 2 + 44 - 6);
    CHECK(size_of(second) < size / 3);
    OK(jitney_module_lookup(second, "_Z4nextv", &in_second));
    CHECK(in_first == in_second);
    if (compiler == JITNEY_COMPILER_TIERED) reoptimize(second);
    EQUAL(call_with("b", 0) + call_with("b", 1) + call_with("b", -6), 3 + 44 - 6);
    REMOVE_ALL(second, helping);
    CHECK(strstr(take_notes(), "shared"));
  }
}

TEST(a_static_that_inlined_code_has_made_stays_for_the_others) {
  START(0);
  add("helper", helper());
  add("a", user("a"));
  lookup("a");
  jitney_module *second = add("b", user("b"));
  reoptimize(second);
  EQUAL(call_with("b", 0), 1);
  OK(jitney_module_remove(second));
  SAME_TEXT(take_notes(), "b");
  EQUAL(call_with("a", 0), 2);
}

TEST(only_a_linked_copy_of_the_same_library_will_do) {
  START(0);
  Blob b = user("b");
  jitney_module *unlinked = add("a", user("a")), *second = add("b", b);
  OK(jitney_module_remove(unlinked));
  add("helper", helper());
  EQUAL(call_with("b", 0), 1);
  SAME_TEXT(take_notes(), "");

  jitney_library *main = main_library(), *other = new_library("other");
  OK(jitney_library_set_link_order(other, &main, 1));
  jitney_module *whole[] = {add_to(other, "b", b), add_private(b)};
  for (size_t i = 0; i < COUNT(whole); i++) {
    OK(jitney_module_link(whole[i]));
    EQUAL(size_of(whole[i]), size_of(second));
  }
}

TEST(what_no_copy_can_be_using_may_still_be_removed) {
  const char *shared = "define linkonce_odr i32 @shared() { ret i32 1 }";
  START(0);
  add("first", text(shared));
  jitney_module *old = add("old", text("define i32 @plugin() { ret i32 1 }"));
  EQUAL(call("shared") + call("plugin"), 2);
  add("second", text(format("%s\ndeclare i32 @plugin()\ndefine i32 @f() { %%x = call i32 @plugin() ret i32 %%x }", shared)));
  OK(jitney_module_remove(old));
  add("new", text("define i32 @plugin() { ret i32 2 }"));
  EQUAL(call("f"), 2);
}

TEST(a_copy_may_call_what_a_repl_defines_later) {
  const char *source = "$shared = comdat any\ndeclare i32 @later(i32)\n"
                       "define linkonce_odr i32 @shared(i32) comdat { %%x = call i32 @later(i32 0) ret i32 %%x }\n"
                       "define i32 @%s(i32) { %%x = call i32 @shared(i32 0) ret i32 %%x }";
  EACH_COMPILER(compiler) EITHER(is_defined_first) {
    START(.compiler = compiler);
    OK(jitney_library_allow_redefinition(main_library(), 4));
    jitney_module *first = add("first", text(format(source, "a"))), *second, *later = NULL;
    if (is_defined_first) later = add("later", C(int later(int x) { return 7; }));
    second = add("second", text(format(source, "b")));
    OK(jitney_module_remove(first));
    if (compiler == JITNEY_COMPILER_TIERED) reoptimize(second);
    if (!is_defined_first) later = add("later", text("define i32 @later(i32) { ret i32 7 }"));
    EQUAL(call_with("b", 0), 7);
    OK(jitney_module_remove(second));
    OK(jitney_module_remove(later));
    // The baseline compiler's copy is only weak, so it has held on to the stub of `a`.
    if (compiler != JITNEY_COMPILER_BASELINE) EQUAL(live_bytes(), 0);
  }
}

TEST(a_cell_that_is_run_again_has_inline_functions_that_use_its_own_objects) {
  const char *source = SOURCE(
      struct Box { int value = N; ~Box() { *(volatile int *)&value = 0; } } box;
      struct Reader { virtual int read() { return box.value; } };
      inline int calls() { static int count; return ++count; }
      inline int read() { Reader reader, *volatile pointer = &reader; calls(); return 10 * box.value + pointer->read(); }
      extern "C" int GET(int n) { int x = calls(); while (n--) x = read(); return x; });
  Blob cells[] = {compile(UNOPTIMIZED " -x c++ -DN=1 -DGET=get1", source), compile(UNOPTIMIZED " -x c++ -DN=2 -DGET=get2", source)};
  EACH_COMPILER(compiler) {
    START(.compiler = compiler, .calls = 100, .iterations = 1000);
    OK(jitney_library_allow_redefinition(main_library(), 0));
    jitney_caller *caller;
    OK(jitney_caller_new(session(), &caller));
    add("first", cells[0]);
    jitney_module *second = add("second", cells[1]);
    EQUAL(call_with("get1", 0), 1);
    EQUAL(call_with("get2", 0), 2);
    for (int round = 0; round < 50; round++) EQUAL(100 * call_with("get1", 100) + call_with("get2", 100), 1122);
    if (compiler == JITNEY_COMPILER_TIERED) CHECK(version(second) > 1);
    uint64_t bytes = 0;
    for (int round = 0; round < 8; round++) {
      add("again", cells[round % 2]);
      jitney_caller_quiesce(caller);
      EQUAL(100 * call_with("get1", 1) + call_with("get2", 1), 1122);
      if (round == 3) bytes = live_bytes();
    }
    EQUAL(live_bytes(), bytes);
    jitney_caller_free(caller);
  }
}

TEST(what_goes_in_the_cache_is_whole) {
  Blob blobs[] = {user("a"), user("b")}, object = helper();
  EITHER(is_second_run) {
    jitney_session_options *options;
    jitney_session *made;
    OK(jitney_session_options_new(&options));
    OK(jitney_session_options_set_cache_folder(options, "cache", 1 << 30));
    OK(jitney_session_new(options, &made));
    jitney_session_options_free(options);
    use_session(made);
    add("helper", object);
    for (int i = is_second_run; i < 2; i++) {
      add("user", blobs[i]);
      EQUAL(call_with(i ? "b" : "a", 1), 44);
    }
    EQUAL(STATISTIC(CACHE_HITS), is_second_run);
  }
}

TEST(a_module_that_is_refused_holds_nothing) {
  START(0);
  Blob a = user("a");
  jitney_module *helping = add("helper", helper()), *first = add("a", a);
  lookup("a");
  FAILS(try_add(main_library(), "again", a, NULL), DUPLICATE_SYMBOL, "'a'");
  REMOVE_ALL(first, helping);
}

TEST(a_repls_inputs_share_them_too) {
  Blob a = user("a");
  EACH_COMPILER(compiler) {
    START(.compiler = compiler);
    OK(jitney_library_allow_redefinition(main_library(), 0));
    jitney_caller *caller;
    OK(jitney_caller_new(session(), &caller));
    uint64_t size = size_of(add("first", a)), bytes = 0;
    for (int round = 1; round <= 10; round++) {
      CHECK(size_of(add("again", a)) < size / 3);
      add("helper", text(format("define i32 @helper(i32) { ret i32 %d }", round)));
      jitney_caller_quiesce(caller);
      EQUAL(call_with("a", 0) + call_with("a", 1), 2 * round + 40);
      if (round == 5) bytes = live_bytes();
    }
    EQUAL(live_bytes(), bytes);
    jitney_caller_free(caller);
  }
}
