/* The choice of compiler, the fallback from the baseline compiler to LLVM, and verification. */
#include "support/test.h"
#include <setjmp.h>
#include <signal.h>

typedef struct {
  jitney_compiler compiler;
  bool fallback, verification, gdb;
} Choices;

static const Choices LLVM = {JITNEY_COMPILER_LLVM, .verification = true};
static const Choices BASELINE = {JITNEY_COMPILER_BASELINE, .fallback = true, .verification = true};
static const Choices BASELINE_ONLY = {JITNEY_COMPILER_BASELINE, .verification = true};
static const Choices UNVERIFIED = {.compiler = JITNEY_COMPILER_BASELINE};

static void start(Choices choices) {
  jitney_session_options *options;
  jitney_session *made;
  OK(jitney_session_options_new(&options));
  OK(jitney_session_options_set_compiler(options, choices.compiler));
  OK(jitney_session_options_set_fallback(options, choices.fallback));
  OK(jitney_session_options_set_verification(options, choices.verification));
  OK(jitney_session_options_set_gdb(options, choices.gdb));
  OK(jitney_session_new(options, &made));
  jitney_session_options_free(options);
  use_session(made);
}

static jitney_error *add_with(Choices choices, Blob blob) {
  jitney_module_options *options;
  OK(jitney_module_options_new(&options));
  OK(jitney_module_options_set_compiler(options, choices.compiler));
  OK(jitney_module_options_set_fallback(options, choices.fallback));
  OK(jitney_module_options_set_verification(options, choices.verification));
  jitney_error *error = jitney_library_add(main_library(), blob.bytes, blob.size, options, NULL);
  jitney_module_options_free(options);
  return error;
}

#define COUNTS(baseline, fallbacks) \
  (EQUAL(statistic(JITNEY_STATISTIC_BASELINE_MODULES), baseline), EQUAL(statistic(JITNEY_STATISTIC_FALLBACKS), fallbacks))

static const char *reason(size_t index, uint64_t *count) { return jitney_session_fallback_reason(session(), index, count); }

/* Each defines `int f(void)`, which returns 7. */
static const char PLAIN[] = "define i32 @f() { ret i32 7 }";
static const char ASSEMBLY[] = "define i32 @f() { %x = call i32 asm \"" BY_CPU("movl $$7, $0", "movz ${0:w}, 7") "\", \"=r\"()\n ret i32 %x }";
static const char ATTRIBUTE[] = "define i32 @f() \"novel\" { ret i32 7 }";
static const char CONVENTION[] = "define internal win64cc i32 @g(i32 %x) { ret i32 %x }\n"
                                 "define i32 @f() { %x = call win64cc i32 @g(i32 7)\n ret i32 %x }";
static const char FLAG[] = "define i32 @f() { ret i32 7 }\n!llvm.module.flags = !{!0}\n!0 = !{i32 1, !\"novel\", i32 1}";

TEST(llvm_leaves_nothing_to_the_baseline_compiler) {
  start(LLVM);
  add("m", text(PLAIN));
  EQUAL(call("f"), 7);
  COUNTS(0, 0);
  CHECK(!reason(0, NULL));
}

TEST(an_unknown_compiler_is_refused) {
  jitney_session_options *options;
  jitney_module_options *module_options;
  OK(jitney_session_options_new(&options));
  OK(jitney_module_options_new(&module_options));
  FAILS(jitney_session_options_set_compiler(options, 0), INVALID_ARGUMENT, "JITNEY_COMPILER_");
  FAILS(jitney_module_options_set_compiler(module_options, 4), INVALID_ARGUMENT, "JITNEY_COMPILER_");
  jitney_session_options_free(options);
  jitney_module_options_free(module_options);
}

TEST(fallback_and_verification_are_on_by_default) {
  jitney_module_options *options;
  OK(jitney_module_options_new(&options));
  OK(jitney_module_options_set_compiler(options, JITNEY_COMPILER_BASELINE));
  const char *invalid = "define i32 @g() { ret i32 1 }\n@common = common global i32 1";
  FAILS(jitney_library_add(main_library(), invalid, strlen(invalid), options, NULL), INVALID_IR, "common");
  OK(jitney_library_add(main_library(), ASSEMBLY, strlen(ASSEMBLY), options, NULL));
  jitney_module_options_free(options);
  EQUAL(call("f"), 7);
  COUNTS(0, 1);
}

TEST(the_compilers_modules_call_each_other) {
  start(BASELINE_ONLY);
  const char *command = CLANG " -c -emit-llvm -x c";
  add("even", compile(command, "double odd(int, double); double even(int n, double x) { return n ? odd(n - 1, x + 1) : x; }"
                               "int f(void) { return even(4, 0.5); }"));
  OK(add_with(LLVM, compile(command, "double even(int, double); double odd(int n, double x) { return even(n - 1, x * 2); }")));
  COUNTS(0, 0);
  EQUAL(call("f"), 8);
  COUNTS(1, 0);
}

#define ODD_VECTOR "define i32 @f() { %v = alloca <4 x i24>  %p = getelementptr <4 x i24>, <4 x i24>* %v, i64 0, i64 1  ret i32 7 }"
#define OWN_RUNTIME "define double @fmod(double %x, double %y) { %r = frem double %x, %y  ret double %r }\n" \
  "define i32 @f() { ret i32 7 }"

TEST(a_fallback_names_its_construct) {
  struct { const char *source, *construct; } cases[] = {{ASSEMBLY, "inline assembly"}, {ATTRIBUTE, "the attribute 'novel'"},
      {CONVENTION, "the calling convention 79"}, {FLAG, "the module flag 'novel'"},
      {ODD_VECTOR, "a pointer into a vector of odd elements"},
      {OWN_RUNTIME, "a definition of 'fmod', which its own code calls"}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    start(BASELINE);
    add("m", text(cases[i].source));
    EQUAL(call("f"), 7);
    COUNTS(0, 1);
    SAME_TEXT(reason(0, NULL), cases[i].construct);

    start(BASELINE_ONLY);
    add("m", text(cases[i].source));
    FAILS(try_lookup("f"), UNSUPPORTED, cases[i].construct, "'m'");
    COUNTS(0, 0);
  }
}

static sigjmp_buf after_fault;
static void leave_fault(int signal) { siglongjmp(after_fault, signal); }

/* PostgreSQL relies on the first. */
TEST(an_unused_load_is_dropped_unless_it_is_volatile) {
  start(BASELINE_ONLY);
  add("m", text("@nowhere = global i64* null\n"
                "define i32 @f() { %p = load i64*, i64** @nowhere  %x = load i64, i64* %p  ret i32 7 }\n"
                "define i32 @g() { %p = load i64*, i64** @nowhere  %x = load volatile i64, i64* %p  ret i32 7 }"));
  EQUAL(call("f"), 7);
  signal(SIGSEGV, leave_fault);
  if (!sigsetjmp(after_fault, 1)) CHECK(!call("g"));
  signal(SIGSEGV, SIG_DFL);
}

TEST(reasons_are_counted_in_the_order_that_they_were_met) {
  start(BASELINE);
  const char *sources[] = {FLAG, ASSEMBLY, PLAIN, FLAG};
  for (size_t i = 0; i < COUNT(sources); i++) EQUAL(call_in_module(add_private(text(sources[i])), "f"), 7);
  COUNTS(1, 3);
  uint64_t flags, assemblies;
  SAME_TEXT(reason(0, &flags), "the module flag 'novel'");
  SAME_TEXT(reason(1, &assemblies), "inline assembly");
  CHECK(flags == 2 && assemblies == 1 && !reason(2, &flags));
}

TEST(debug_info_falls_back_only_for_a_debugger_of_tiered_code) {
  Blob with_debug_info = compile(CLANG " -g -c -emit-llvm -x c", "int f(void) { int x = 7; return x; }");
  Choices choices = BASELINE;
  for (int round = 0; round < 4; round++) {
    choices.gdb = round % 2;
    choices.compiler = round < 2 ? JITNEY_COMPILER_BASELINE : JITNEY_COMPILER_TIERED;
    start(choices);
    EQUAL(call_in_module(add_private(with_debug_info), "f") + call_in_module(add_private(text(PLAIN)), "f"), 14);
    COUNTS(round == 3 ? 1 : 2, round == 3);
  }
  CHECK(strstr(reason(0, NULL), "debug information"));
}

TEST(the_modules_compiler_and_fallback_win) {
  start(LLVM);
  OK(add_with(BASELINE, text(ASSEMBLY)));
  EQUAL(call("f"), 7);
  COUNTS(0, 1);
  start(BASELINE);
  OK(add_with(BASELINE_ONLY, text(ASSEMBLY)));
  FAILS(try_lookup("f"), UNSUPPORTED, "inline assembly");
}

TEST(verification_can_be_turned_off) {
  /* The verifier rejects this block, which nothing reaches and no compiler trips over. */
  Blob invalid = text("define i32 @f() { ret i32 7\n dead: %x = add i32 1, 1\n %y = phi i32 [0, %dead]\n br label %dead }");
  start(BASELINE_ONLY);
  FAILS(try_add(main_library(), "m", invalid, NULL), INVALID_IR, "PHI");
  OK(add_with(UNVERIFIED, invalid));
  EQUAL(call("f"), 7);
  start(UNVERIFIED);
  FAILS(add_with(BASELINE_ONLY, invalid), INVALID_IR, "PHI");
  add("m", invalid);
  EQUAL(call("f"), 7);
}
