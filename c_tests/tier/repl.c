/* A REPL's library: redefinition, calls of what is defined later, undo, and giving old code back. */
#include "tiering.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/Core.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>

static jmp_buf prompt;
static char complaint[500];

static uint64_t back_to_prompt(void *unused, const char *function, const jitney_error *error) {
  (void)unused, (void)function;
  EQUAL(jitney_error_code(error), JITNEY_ERROR_UNDEFINED_SYMBOL);
  snprintf(complaint, sizeof complaint, "%s", jitney_error_message(error));
  longjmp(prompt, 1);
}

#define REPL(undo_depth, ...) (START(__VA_ARGS__), make_repl(undo_depth))

static void make_repl(size_t undo_depth) {
  OK(jitney_library_allow_redefinition(main_library(), undo_depth));
  OK(jitney_session_set_lazy_failure_handler(session(), back_to_prompt, NULL, NULL));
}

static jitney_error *try_input(Blob ir) { return jitney_library_add(main_library(), ir.bytes, ir.size, NULL, NULL); }
#define INPUT(ir) OK(try_input(ir))
#define UNDO() OK(jitney_library_undo(main_library()))

static Blob returning(const char *name, int value) { return text(format("define i32 @%s(i32) { ret i32 %d }", name, value)); }

static Blob calling(const char *name, const char *callee) {
  return text(format("declare i32 @%s(i32)\ndefine i32 @%s(i32 %%x) { %%y = call i32 @%s(i32 %%x) ret i32 %%y }", callee, name, callee));
}

static void call_in_vain(const char *name, int argument, const char *expected) {
  int (*function)(int) = lookup(name);
  if (!setjmp(prompt)) fail(__FILE__, __LINE__, "%s has returned %d", name, function(argument));
  if (!strstr(complaint, expected)) fail(__FILE__, __LINE__, "%s", complaint);
}

static void quiesce(jitney_caller *caller) {
  OK(jitney_session_wait_for_tasks(session()));
  jitney_caller_quiesce(caller);
}

TEST(old_callers_reach_the_new_definition) {
  Blob first = C_IR(__attribute__((always_inline)) int f(int x) { return 1; } int (*saved)(int) = f;
                    int inside(int x) { return f(x) + 10 * saved(x); });
  Blob object = C(int f(int); int from_object(int x) { return f(x); });
  EACH_COMPILER(compiler) EITHER(remote) {
    REPL(4, compiler, .remote = remote, .lazy = remote);
    INPUT(first);
    INPUT(calling("outside", "f"));
    add("object", object);
    void *f = lookup("f");
    for (int value = 1; value < 4; value++) {
      EQUAL(call_with("inside", 0) + 100 * call_with("outside", 0) + 1000 * call_with("from_object", 0), 1111 * value);
      INPUT(returning("f", value + 1));
    }
    CHECK(lookup("f") == f);
  }
}

TEST(a_call_fails_only_if_it_comes_before_the_definition) {
  Blob sometimes = C_IR(int later(int); int f(int x) { return x ? later(x) : -1; });
  Blob unprototyped = compile(UNOPTIMIZED " -w -x c", "int later(); int old_style(int x) { return later(x); }");
  EACH_COMPILER(compiler) {
    REPL(4, .compiler = compiler);
    INPUT(sometimes);
    INPUT(unprototyped);
    EQUAL(call_with("f", 0), -1);
    call_in_vain("f", 1, "'later' is not defined yet");
    FAILS(try_lookup("later"), SYMBOL_NOT_FOUND, "'later'");
    INPUT(returning("later", 7));
    EQUAL(call_with("f", 1) + call_with("old_style", 1), 14);
    UNDO();
    call_in_vain("f", 1, "'later'");
    call_in_vain("old_style", 1, "'later'");
  }
}

TEST(an_object_may_come_later_too_and_may_call_back) {
  REPL(4, 0);
  INPUT(calling("f", "later"));
  jitney_module *object = add("object", C(int later(int x) { return x + 1; }));
  EQUAL(call_with("f", 1), 2);
  FAILS(jitney_module_remove(object), IN_USE, "'object'");
  FAILS(try_input(returning("later", 0)), DUPLICATE_SYMBOL, "'later'", "'object'");

  add("runtime", C(int on_event(int); int run(int x) { return x ? on_event(x - 1) : 40; }));
  INPUT(C_IR(int run(int); int on_event(int x) { return run(x) + 1; }));
  EQUAL(call_with("run", 2), 42);
}

TEST(a_definition_that_could_not_link_is_repaired) {
  REPL(4, 0);
  INPUT(calling("f", "misspelt"));
  INPUT(calling("g", "f"));
  call_in_vain("g", 0, "'misspelt'");
  FAILS(try_input(C_IR(extern int nowhere; int f(int x) { return nowhere; })), UNDEFINED_SYMBOL, "'nowhere'");
  INPUT(returning("f", 5));
  EQUAL(call_with("g", 0), 5);
}

TEST(two_that_call_each_other_are_redefined_in_turn) {
  REPL(4, 0);
  INPUT(C_IR(int odd(int); int even(int n) { return n ? odd(n - 1) : 1; }));
  INPUT(C_IR(int even(int); int odd(int n) { return n ? even(n - 1) : 0; }));
  int (*old_even)(int) = lookup("even");
  INPUT(C_IR(int odd(int); int even(int n) { return n ? odd(n - 1) : 10; }));
  INPUT(C_IR(int even(int); int odd(int n) { return n ? even(n - 1) : 20; }));
  EQUAL(old_even(6) + old_even(7), 30);

  INPUT(C_IR(int odd(int, int); int even(int n, int sum) { return n ? odd(n - 1, sum + 1) : sum; }));
  INPUT(C_IR(int even(int, int); int start(int n) { return even(n, 100); }));
  call_in_vain("start", 3, "'odd' is called as the function `i32 (i32, i32)`, but is the function `i32 (i32)`");
  INPUT(C_IR(int even(int, int); int odd(int n, int sum) { return n ? even(n - 1, sum + 1) : -sum; }));
  EQUAL(call_with("start", 3), -103);
  EQUAL(old_even(6) + old_even(7), 30);
}

TEST(an_anonymous_expression_leaves_nothing) {
  REPL(4, 0);
  INPUT(returning("f", 3));
  uint64_t bytes = live_bytes(), modules = STATISTIC(MODULES), symbols = STATISTIC(SYMBOLS);
  for (int round = 0; round < 3; round++) {
    jitney_module *expression = add("expression", calling(format("expression%d", round / 2), round ? "f" : "never"));
    uint64_t address;
    OK(jitney_module_lookup(expression, format("expression%d", round / 2), &address));
    if (round) EQUAL(((int (*)(int))address)(0), 3);
    OK(jitney_module_remove(expression));
    CHECK(live_bytes() == bytes && STATISTIC(MODULES) == modules && STATISTIC(SYMBOLS) == symbols);
  }
}

TEST(optimized_code_has_no_copy_of_a_definition) {
  Blob together = C_IR(int step = 1; int f(int x) { return 1; }
                       int sum(int n) { int total = 0; while (n--) total += f(n) * step; return total; });
  Blob with_copy = text("define available_externally i32 @f(i32) { ret i32 1 }\n"
                        "define i32 @g(i32 %x) { %y = call i32 @f(i32 %x) ret i32 %y }");
  Blob new_step = C_IR(int step = 3;);
  EITHER(background) {
    REPL(4, .calls = 100, .iterations = 1000, .background = background);
    jitney_module *modules[] = {add("together", together), add("copy", with_copy)};
    for (int round = 0; round < 300; round++) EQUAL(call_with("sum", 100) + call_with("g", 0), 101);
    for (size_t i = 0; i < COUNT(modules); i++) {
      OK(jitney_session_wait_for_tasks(session()));
      reoptimize(modules[i]);
    }
    INPUT(returning("f", 2));
    INPUT(new_step);
    EQUAL(call_with("sum", 100) + call_with("g", 0), 602);
    EQUAL(STATISTIC(STUCK_FUNCTIONS), 0);
    UNDO();
    UNDO();
    EQUAL(call_with("sum", 100) + call_with("g", 0), 101);
  }
}

void redefine_f(void) { INPUT(returning("f", 2)); }

TEST(a_loop_that_has_moved_sees_a_redefinition_from_within) {
  REPL(0, .iterations = 1000);
  INPUT(C_IR(void redefine_f(void); int f(int x) { return 1; }
             int sum(int n) { int total = 0; while (n--) { total += f(n); if (n == 10) redefine_f(); } return total; }));
  EQUAL(call_with("sum", 100000), 100010);
  EQUAL(STATISTIC(LOOP_REPLACEMENTS), 1);
}

TEST(old_users_keep_what_has_another_shape) {
  Blob old = C_IR(int size[2] = {1, 2}; int kind = 3; const int fixed = 4; int f(int x) { return 5; });
  Blob old_user = C_IR(extern int size[2], kind; extern const int fixed; int f(int);
                       int before(int x) { return size[1] * 1000 + kind * 100 + fixed * 10 + f(0); });
  Blob new = C_IR(int size[3] = {0, 0, 6}; float kind = 7; const int fixed = 8; double f(double x) { return x; });
  Blob new_user = C_IR(extern int size[]; extern float kind; extern const int fixed; double f(double);
                       int after(int x) { return size[2] * 1000 + kind * 100 + fixed * 10 + f(9); });
  EACH_COMPILER(compiler) {
    REPL(0, .compiler = compiler);
    jitney_caller *caller;
    OK(jitney_caller_new(session(), &caller));
    INPUT(old);
    jitney_module *user = add("user", old_user);
    for (int round = 0; round < 3; round++) {
      INPUT(new);
      quiesce(caller);
    }
    INPUT(new_user);
    if (compiler == JITNEY_COMPILER_TIERED) reoptimize(user);
    EQUAL(call_with("before", 0), 2345);
    EQUAL(call_with("after", 0), 6789);
    FAILS(try_input(old_user), UNDEFINED_SYMBOL, "'size' is declared as a variable of 8 bytes, but is a variable of 12 bytes");
    jitney_caller_free(caller);
  }
}

TEST(a_variable_of_the_same_type_gets_the_new_value_and_undo_the_old) {
  Blob first = C_IR(int count = 1; int next(int x) { return count++; });
  Blob second = C_IR(int count = 50; int peek(int x) { return count; });
  EACH_COMPILER(compiler) EITHER(remote) {
    REPL(4, compiler, .remote = remote);
    jitney_module *home = add("home", first);
    EQUAL(call_with("next", 0), 1);
    INPUT(second);
    EQUAL(call_with("next", 0), 50);
    EQUAL(call_with("peek", 0), 51);
    FAILS(jitney_module_remove(home), IN_USE, "'home'");
    UNDO();
    EQUAL(call_with("next", 0), 2);
    UNDO();
    EQUAL(live_bytes(), 0);
    OK(jitney_module_remove(home));
  }
}

static Blob naming(const char *word) { return text(format("@text = private constant [4 x i8] c\"%s\\00\"\n@name = global [4 x i8]* @text", word)); }

TEST(a_variable_never_points_into_an_input_that_has_gone) {
  REPL(4, 0);
  INPUT(naming("one"));
  const char **name = lookup("name");
  jitney_module *between = add("between", naming("two"));
  INPUT(naming("six"));
  OK(jitney_module_remove(between));
  SAME_TEXT(*name, "six");
  UNDO();
  SAME_TEXT(*name, "one");
  between = add("between", naming("two"));
  INPUT(text("@name = global i8 0"));
  OK(jitney_module_remove(between));
  SAME_TEXT(*name, "one");
}

TEST(nor_into_one_that_is_beyond_undo) {
  REPL(0, 0);
  jitney_caller *caller;
  OK(jitney_caller_new(session(), &caller));
  INPUT(text("@name = global i8 0"));
  uint64_t bytes = live_bytes();
  EITHER(is_last_removed) {
    INPUT(naming("one"));
    const char **name = lookup("name");
    jitney_module *user = add("user", text("@name = external global i8*\ndefine i8** @user() { ret i8** @name }"));
    INPUT(naming("two"));
    jitney_module *last = is_last_removed ? add("last", naming("six")) : NULL;
    quiesce(caller);
    if (last) OK(jitney_module_remove(last));
    for (int round = 0; round < 4; round++) {
      INPUT(text(format("@name = constant [4 x i8] c\"ten\\00\"")));
      quiesce(caller);
      SAME_TEXT(*name, "two");
    }
    OK(jitney_module_remove(user));
    INPUT(text("@name = global i8 0"));
    for (int round = 0; round < 2; round++) quiesce(caller);
    EQUAL(live_bytes(), bytes);
  }
  jitney_caller_free(caller);
}

TEST(a_new_body_may_throw_where_the_old_one_could_not) {
  Blob first = CXX_IR(extern "C" { int f(int); int g(int x) { try { return f(x); } catch (int thrown) { return thrown; } }
                                   int f(int) { return 1; } });
  Blob throwing = CXX_IR(extern "C" int f(int) { throw 7; });
  EACH_COMPILER(compiler) {
    REPL(4, .compiler = compiler);
    jitney_module *module = add("first", first);
    EQUAL(call_with("g", 0), 1);
    if (compiler == JITNEY_COMPILER_TIERED) reoptimize(module);
    INPUT(throwing);
    EQUAL(call_with("g", 0), 7);
  }
}

TEST(an_object_with_a_constructor_is_a_new_one) {
  const char *source = SOURCE(extern "C" void note(const char *); struct Noisy { Noisy(); ~Noisy(); int value; };
                              Noisy::Noisy() : value(N) { note("made"); } Noisy::~Noisy() { note(value == 1 ? "gone1" : "gone2"); }
                              Noisy noisy; int plain = noisy.value;);
  REPL(4, 0);
  INPUT(compile(UNOPTIMIZED " -x c++ -DN=1", source));
  int *first = lookup("noisy"), *plain = lookup("plain");
  INPUT(compile(UNOPTIMIZED " -x c++ -DN=2", source));
  CHECK(*first == 1 && *(int *)lookup("noisy") == 2 && *plain == 2);
  UNDO();
  SAME_TEXT(take_notes(), "made made gone2");
  CHECK(lookup("noisy") == first && *plain == 1);
}

TEST(undo_goes_back_as_far_as_definitions_are_kept) {
  START(0);
  FAILS(jitney_library_undo(main_library()), INVALID_ARGUMENT, "does not allow redefinition");
  make_repl(2);
  FAILS(jitney_library_allow_redefinition(main_library(), 2), INVALID_ARGUMENT, "already");
  FAILS(jitney_library_undo(main_library()), INVALID_ARGUMENT, "nothing to undo");
  INPUT(calling("g", "f"));
  for (int value = 1; value <= 5; value++) INPUT(returning("f", value));
  INPUT(text("define void @f() { ret void }"));
  void *other = lookup("f");
  UNDO();
  CHECK(lookup("f") != other);
  EQUAL(call_with("g", 0), 5);
  UNDO();
  EQUAL(call_with("g", 0), 4);
  FAILS(jitney_library_undo(main_library()), INVALID_ARGUMENT, "the earlier definition of 'f' is gone");
  EQUAL(call_with("f", 0), 4);
}

TEST(a_failed_input_changes_nothing) {
  Blob failing[] = {
      text("define i32 @f(i32) { ret i64 2 }"),
      C_IR(extern int nowhere; int later(void); int value = 2; int f(int x) { return nowhere + later(); } void fresh(void) {}),
      C_IR(int value = 2; int f(int x) { return 2; } void fresh(void) {} void taken(void) {}),
  };
  Blob leaving = C_IR(int value = 2; int f(int x) { return 2; } void fresh(void) {} void later(void);
                      __attribute__((constructor)) static void start(void) { later(); });
  Blob first = C_IR(int value = 1; int f(int x) { return value; });
  EACH_COMPILER(compiler) {
    REPL(0, .compiler = compiler);
    OK(jitney_library_define(main_library(), "taken", 1, NULL));
    INPUT(first);
    uint64_t bytes = live_bytes(), modules = STATISTIC(MODULES), symbols = STATISTIC(SYMBOLS);
    for (size_t i = 0; i < COUNT(failing); i++) {
      jitney_error *error = try_input(failing[i]);
      CHECK(error);
      jitney_error_free(error);
    }
    if (!setjmp(prompt)) fail(__FILE__, __LINE__, "%s", jitney_error_message(try_input(leaving)));
    CHECK(live_bytes() == bytes && STATISTIC(MODULES) == modules && STATISTIC(SYMBOLS) == symbols);
    EQUAL(call_with("f", 0) + *(int *)lookup("value"), 2);
    UNDO();
    EQUAL(live_bytes(), 0);
  }
}

TEST(an_input_may_be_a_module_in_memory) {
  Blob bitcode = C_IR(int f(int x) { return 1; } int g(int x) { return f(x); });
  EACH_COMPILER(compiler) {
    REPL(4, .compiler = compiler);
    LLVMContextRef context = LLVMContextCreate();
    LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRange(bitcode.bytes, bitcode.size, "", false);
    LLVMModuleRef module;
    CHECK(!LLVMParseBitcodeInContext2(context, buffer, &module));
    LLVMDisposeMemoryBuffer(buffer);
    jitney_module *taken;
    OK(jitney_library_define(main_library(), "g", 1, &taken));
    FAILS(jitney_library_add_llvm_module(main_library(), module, JITNEY_CONTEXT_HANDED_OVER, NULL, NULL), DUPLICATE_SYMBOL, "'g'");
    OK(jitney_module_remove(taken));
    OK(jitney_library_add_llvm_module(main_library(), module, JITNEY_CONTEXT_HANDED_OVER, NULL, NULL));
    INPUT(returning("f", 2));
    EQUAL(call_with("g", 0), 2);
  }
}

TEST(old_code_waits_for_every_caller) {
  REPL(0, 0);
  jitney_caller *one, *other;
  OK(jitney_caller_new(session(), &one));
  OK(jitney_caller_new(session(), &other));
  jitney_module *first = add("first", returning("f", 1));
  uint64_t bytes = live_bytes();
  INPUT(returning("f", 2));
  quiesce(one);
  CHECK(live_bytes() > bytes);
  quiesce(other);
  EQUAL(live_bytes(), bytes);
  OK(jitney_module_remove(first));
  EQUAL(call_with("f", 0), 2);
  jitney_caller_free(one);
  jitney_caller_free(other);
}

TEST(a_weak_definition_does_not_go_with_old_code) {
  REPL(0, 0);
  jitney_caller *caller;
  OK(jitney_caller_new(session(), &caller));
  INPUT(text("@fallback = weak global i32 7\ndefine i32 @f(i32) { ret i32 1 }"));
  INPUT(returning("f", 2));
  jitney_caller_free(caller);
  EQUAL(*(int *)lookup("fallback") + call_with("f", 0), 9);
}

TEST(redefinitions_level_off) {
  REPL(8, 0);
  jitney_caller *caller;
  OK(jitney_caller_new(session(), &caller));
  INPUT(calling("g", "f"));
  uint64_t bytes = 0, modules = 0;
  long memory = 0;
  for (int round = 1, last = getenv("THOROUGH") ? 100000 : getenv("ON_EMULATED_MACHINE") ? 4000 : 20000; round <= last; round++) {
    char ir[300];
    const char *kinds[] = {
        "@limit = constant i32 %d",
        "@count = global i32 0\n@limit = external constant i32\n"
        "define i32 @f(i32) { %%x = load i32, i32* @limit store i32 %d, i32* @count ret i32 %%x }",
    };
    snprintf(ir, sizeof ir, kinds[round % 2 == 0], round);
    INPUT(((Blob){ir, strlen(ir), NULL}));
    if (round % 2 == 0) EQUAL(call_with("g", 0), round - 1);
    jitney_caller_quiesce(caller);
    if (round == 2000) bytes = live_bytes(), modules = STATISTIC(MODULES), memory = memory_kib("Rss");
  }
  CHECK(live_bytes() == bytes && STATISTIC(MODULES) == modules);
  CHECK(memory_kib("Rss") - memory < 512);
  jitney_caller_free(caller);
}

/* Each input defines some of four functions, which are two names with two signatures, to return its number. */
TEST(inputs_come_and_go_in_any_order) {
  enum { STEPS = 600 };
  static const char *names[] = {"f", "f", "g", "g"}, *types[] = {"i32", "i64", "i32", "i64"};
  struct { jitney_module *module; int defined[2]; } inputs[STEPS];
  int count = 0;
  REPL(STEPS, 0);
  for (int i = 0; i < 4; i++)
    INPUT(text(format("declare i32 @%s(%s)\ndefine i32 @user%d(i32) { %%x = call i32 @%s(%s 0) ret i32 %%x }", names[i], types[i], i,
                      names[i], types[i])));
  for (int step = 0; step < STEPS; step++) {
    int chosen = count && rand() % 2 ? rand() % count : -1;
    if (chosen >= 0 && inputs[chosen].module) {
      OK(jitney_module_remove(inputs[chosen].module));
      inputs[chosen].module = NULL;
    } else {
      char *source = "";
      for (int name = 0; name < 2; name++) {
        int it = inputs[count].defined[name] = rand() % 3 ? 2 * name + rand() % 2 : -1;
        if (it >= 0) source = format("%sdefine i32 @%s(%s) { ret i32 %d }\n", source, names[it], types[it], count);
      }
      inputs[count++].module = add("input", text(format("%s\n", source)));
    }
    for (int i = 0; i < 4; i++) {
      int last = count - 1;
      while (last >= 0 && !(inputs[last].module && inputs[last].defined[i / 2] == i)) last--;
      if (last >= 0) EQUAL(call_with(format("user%d", i), 0), last);
      else call_in_vain(format("user%d", i), 0, names[i]);
    }
  }
  for (int i = 0; i < count; i++)
    if (inputs[i].module) UNDO();
  for (int i = 0; i < 4; i++) UNDO();
  CHECK(live_bytes() == 0 && STATISTIC(SYMBOLS) == 0);
}

static atomic_int latest;

static void *keep_calling(void *function) {
  jitney_caller *caller;
  OK(jitney_caller_new(session(), &caller));
  for (int seen = 0, least; (least = latest) >= 0; jitney_caller_quiesce(caller)) {
    int value = ((int (*)(int))function)(0);
    CHECK(value >= least && value >= seen);
    seen = value;
  }
  jitney_caller_free(caller);
  return NULL;
}

TEST(another_thread_may_be_calling) {
  REPL(0, .background = true);
  INPUT(returning("f", 0));
  INPUT(calling("g", "f"));
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, keep_calling, lookup("g")));
  for (int value = 1; value < 2000; latest = value++) INPUT(returning("f", value));
  latest = -1;
  CHECK(!pthread_join(thread, NULL));
}

TEST(a_library_goes_with_all_its_inputs) {
  jitney_library *library = new_library("repl");
  OK(jitney_library_allow_redefinition(library, 1));
  for (int value = 0; value < 4; value++) add_to(library, "f", returning("f", value));
  add_to(library, "g", calling("g", "never"));
  OK(jitney_library_remove(library));
  EQUAL(live_bytes(), 0);
}
