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
