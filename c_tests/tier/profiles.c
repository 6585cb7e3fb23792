/* What the optimizer learns from version 1, and when it is asked with no thresholds set. */
#include "hot.h"
#include "probe.h"

#include <sched.h>

static jitney_error *print_ir(void *text, jitney_revision *revision) {
  *(char **)text = LLVMPrintModuleToString(jitney_revision_llvm_module(revision));
  return NULL;
}

#define HAS(text, part) CHECK(strstr(text, part))

TEST(branches_switches_loops_and_callees_reach_llvm_with_their_counts) {
  Blob ir = C_IR(
      volatile int sink;
      static int often(int x) { return x + 1; }
      static int never(int x) { return x + 2; }
      int (*volatile callees[])(int) = {often, never};
      int f(int x) {
        if (x < 30) sink = 1;
        switch (x % 10) { case 0: case 1: sink = 2; break; case 2: sink = 3; break; default: sink = 4; }
        for (int i = 0; i < 7; i++) sink = i;
        return callees[x < 0](x);
      });
  EITHER(lazy) {
    char *text;
    START(.lazy = lazy);
    set_hook(print_ir, &text);
    jitney_module *module = add("counted", ir);
    for (int i = 0; i < 100; i++) EQUAL(call_with("f", i), i + 1);
    reoptimize(module);
    /* Each edge has one more than it has counted. */
    HAS(text, "\"branch_weights\", i32 31, i32 71}");
    HAS(text, "\"branch_weights\", i32 71, i32 11, i32 11, i32 11}");
    HAS(text, "\"branch_weights\", i32 701, i32 101}");
    HAS(text, "\"branch_weights\", i32 101, i32 1}");
    HAS(text, "\"function_entry_count\"");
    HAS(text, "\"ProfileSummary\"");
    HAS(text, "call i32 @often(");
    CHECK(!strstr(text, "call i32 @never("));
    LLVMDisposeMessage(text);
    EQUAL(call_with("f", -1), 1);
  }
}

TEST(a_usual_callee_is_inlined_and_any_other_still_called) {
  START(.calls = 100);
  add("pointer", C_IR(
      static int known(int x) { return __builtin_constant_p(x); }
      static int other(int x) { return 10 + x; }
      int (*volatile callees[])(int) = {known, other};
      int f(int which) { return callees[which](3); }));
  for (int i = 0; i < 200; i++) call_with("f", 0);
  EQUAL(call_with("f", 0), 1);
  EQUAL(call_with("f", 1), 13);
}

TEST(only_the_hottest_indirect_calls_of_a_function_are_promoted) {
  START(.calls = 1000);
  add("many", compile(UNOPTIMIZED " -x c",
      "#define TEN(x) x x x x x x x x x x\n"
      "static int known(int x) { return __builtin_constant_p(x); }\n"
      "int (*volatile callee)(int) = known;\n"
      "int f(int all) { int sum = 0; if (all) { TEN(TEN(TEN(sum += callee(3);))) } return sum + 1000 * callee(3); }"));
  for (int i = 0; i < 1100; i++) call_with("f", i == 0);
  EQUAL(call_with("f", 0), 1000);
  EQUAL(call_with("f", 1), 1000 + 255);
}

TEST(a_function_that_only_hot_code_calls_gets_its_constants_and_keeps_its_address_and_variables) {
  START(.calls = 100);
  add("absorbed", C_IR(
      __attribute__((noinline)) int inner(int x) { static int calls; return 2 * ++calls + __builtin_constant_p(x); }
      void *seen;
      int outer(int unused) { return seen = inner, inner(3); }));
  for (int i = 1; i < 200; i++) EQUAL(call_with("outer", 0) / 2, i);
  EQUAL(call_with("outer", 0), 2 * 200 + 1);
  CHECK(*(void **)lookup("seen") == lookup("inner"));
  /* Other callers still have version 1, until they make it hot themselves. */
  uint64_t pieces = STATISTIC(REOPTIMIZATIONS);
  for (int i = 201; i < 600; i++) EQUAL(call_with("inner", i), 2 * i);
  EQUAL(STATISTIC(REOPTIMIZATIONS), pieces + 1);
}

TEST(a_local_copy_gets_no_call_that_llvm_makes_by_name) {
  START(.calls = 100);
  /* LLVM turns this call of `printf` into one of `puts`. */
  add("own puts", C_IR(
      int printf(const char *, ...);
      volatile char last;
      __attribute__((noinline)) int puts(const char *text) { return last = text[0]; }
      int f(int is_rare) { puts("usual"); if (is_rare) printf("rare\n"); return last; }));
  for (int i = 0; i < 200; i++) EQUAL(call_with("f", 0), 'u');
  EQUAL(call_with("f", 1), 'r');
}

TEST(a_function_that_may_recur_gets_a_body_with_its_loop_even_if_only_hot_code_calls_it) {
  START(.iterations = 1000);
  add("recurring", C_IR(
      volatile int sink;
      static int known(int x) { return __builtin_constant_p(x); }
      __attribute__((noinline)) int inner(int n) { int is_new = known(3); while (n--) sink = n; return is_new; }
      int outer(int n) { for (int i = 0; i < 500; i++) sink = known(i); return inner(n); }));
  call_with("outer", 5000);
  EQUAL(STATISTIC(LOOP_REPLACEMENTS), 1);
  EQUAL(call_with("inner", 0), 1);
}

TEST(code_that_has_run_for_long_still_rings_every_million_times) {
  START(.iterations = 1000);
  add("unmovable", C_IR(
      volatile int sink;
      int f(int n, ...) {
        while (n--) sink = n;
        __builtin_va_list rest;
        __builtin_va_start(rest, n);
        return __builtin_va_arg(rest, int);
      }));
  int (*f)(int, ...) = lookup("f");
  EQUAL(f(20000000, 5), 5);
  EQUAL(STATISTIC(REOPTIMIZATIONS), 0);
  EQUAL(f(1100000, 6), 6);
  EQUAL(STATISTIC(REOPTIMIZATIONS), 1);
}

TEST(functions_that_call_only_each_other_are_optimized) {
  START(.calls = 1000);
  add("mutual", C_IR(
      static int known(int x) { return __builtin_constant_p(x); }
      int odd(int depth);
      __attribute__((noinline)) int even(int depth) { return depth ? odd(depth - 1) + odd(depth - 1) : known(3); }
      __attribute__((noinline)) int odd(int depth) { return even(depth - 1) + even(depth - 1); }));
  call_with("even", 16);
  EQUAL(call_with("even", 0), 1);
}

TEST(a_large_callee_and_a_variable_that_nothing_writes_are_seen_through) {
  START(.calls = 1000);
  add("large", compile(UNOPTIMIZED " -x c",
      "#define TEN(x) x x x x x x x x x x\n"
      "volatile int sink;\n"
      "static int unwritten = 5, written = 5;\n"
      "void set(int x) { written = x; }\n"
      "int large(int x) { if (x != 5) { TEN(TEN(sink = sink * x + 1;)) } return __builtin_constant_p(x); }\n"
      "int f(int unused) { return 10 * written + large(unwritten); }"));
  for (int i = 0; i < 1100; i++) call_with("large", i);
  EQUAL(STATISTIC(REOPTIMIZATIONS), 1);
  for (int i = 0; i < 1100; i++) call_with("f", 0);
  call_with("set", 7);
  EQUAL(call_with("f", 0), 71);
}

static const char PHASES[] = "declare i1 @llvm.is.constant.i32(i32)\n"
    "define internal i32 @early(i32 %x) { %k = call i1 @llvm.is.constant.i32(i32 %x)  %r = zext i1 %k to i32  ret i32 %r }\n"
    "define internal i32 @late(i32 %x) { %k = call i1 @llvm.is.constant.i32(i32 %x)  %r = zext i1 %k to i32  ret i32 %r }\n"
    "define i32 @f(i32 %phase) { %is_late = trunc i32 %phase to i1  br i1 %is_late, label %b, label %a\n"
    "  a: %x = call i32 @early(i32 3)  ret i32 %x\n"
    "  b: %y = call i32 @late(i32 3)  ret i32 %y }";

static bool becomes_true(int (*f)(int), int argument) {
  for (int i = 0; i < 2000000; i++) f(argument);
  return f(argument);
}

TEST(by_default_code_that_becomes_hot_later_is_inlined_into_what_was_optimized_before) {
  add("phases", text(PHASES));
  int (*f)(int) = lookup("f");
  SOON(becomes_true(f, 0));
  EQUAL(f(1), 0);
  SOON(becomes_true(f, 1));
}

TEST(by_default_one_core_is_enough) {
  cpu_set_t one = {0};
  CPU_SET(sched_getcpu(), &one);
  CHECK(!sched_setaffinity(0, sizeof one, &one));
  add("phases", text(PHASES));
  SOON(becomes_true(lookup("f"), 0));
}

TEST(by_default_short_lived_modules_are_not_optimized) {
  for (int i = 0; i < 1000; i++) {
    jitney_module *module;
    int (*f)(void) = add_quick(&module);
    for (int call = 0; call < 100000; call++) f();
    OK(jitney_session_wait_for_tasks(session()));
    OK(jitney_module_remove(module));
  }
  EQUAL(STATISTIC(REOPTIMIZATIONS), 0);
}
