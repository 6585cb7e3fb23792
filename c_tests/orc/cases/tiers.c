/* Tiered code, which a machine above level none gives. */
#include "support.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void *last_caller;

static int probe(void) {
  last_caller = __builtin_return_address(0);
  return 0;
}

static void define_probe(void) { define(main_dylib, absolute("probe", (uintptr_t)probe, EXPORTED | CALLABLE)); }

static bool has_thread_of_jitneys(void) {
  char line[256];
  int threads = 0;
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status) && sscanf(line, "Threads: %d", &threads) != 1) {}
  fclose(status);
  return threads > 1;
}

/* Calls a function that calls `probe` until that comes from other code. Its result must never change. */
static void heat_until_moved(const char *name, int expected) {
  int (*function)(void) = (int (*)(void))lookup(name);
  bool is_right = function() == expected;
  void *first = last_caller;
  for (time_t end = time(NULL) + 300; last_caller == first && time(NULL) < end;) is_right &= function() == expected;
  CHECK(is_right);
  CHECK(last_caller != first);
}

/* Once `known` is inlined, `f` returns 1. */
static const char PROBING[] = "declare i32 @probe() declare i1 @llvm.is.constant.i32(i32)"
                              "define internal i1 @known(i32 %x) { %k = call i1 @llvm.is.constant.i32(i32 %x) ret i1 %k }"
                              "define i32 @f() { call i32 @probe() %k = call i1 @known(i32 3)"
                              "  %r = zext i1 %k to i32 ret i32 %r }";

JITNEY_CASE(hot_code_moves_and_gets_no_ir_passes) {
  define_probe();
  add(PROBING);
  heat_until_moved("f", 0);
}

/* The script reads the trace. */
JITNEY_CASE(which_compiler_serves_the_default_machine) {
  add(returning("f", 1));
  CHECK(call("f") == 1);
  trace("%s", has_thread_of_jitneys() ? "tiered" : "plain");
}

static int has_moved(void) {
  static void *first;
  if (!first) first = __builtin_return_address(0);
  return first != __builtin_return_address(0);
}

JITNEY_CASE(a_running_loop_moves) {
  define(main_dylib, absolute("has_moved", (uintptr_t)has_moved, EXPORTED | CALLABLE));
  add("declare i32 @has_moved()"
      "define i32 @f() { start: br label %loop "
      "loop: %i = phi i64 [0, %start], [%j, %loop] %sum = phi i64 [7, %start], [%more, %loop]"
      "  %j = add i64 %i, 1 %more = add i64 %sum, 3 %moved = call i32 @has_moved()"
      "  %done = icmp ne i32 %moved, 0 br i1 %done, label %end, label %loop "
      "end: %added = mul i64 %j, 3 %rest = sub i64 %more, %added %r = trunc i64 %rest to i32 ret i32 %r }");
  CHECK(call("f") == 7);
}

/* With AVX the vector would be passed in one register, and without it in two. */
JITNEY_CASE(every_version_is_for_the_machines_cpu) {
  restart(builder_for(host_machine(LLVMCodeGenLevelAggressive, LLVMRelocDefault, LLVMCodeModelJITDefault)));
  define_probe();
  LLVMMemoryBufferRef callee = object("define i32 @last(<8 x i32> %v) { %a = extractelement <8 x i32> %v, i32 7 ret i32 %a }");
  OK(LLVMOrcLLJITAddObjectFile(jit, main_dylib, callee));
  add("declare i32 @probe() declare i32 @last(<8 x i32>)"
      "define i32 @f() { call i32 @probe()"
      "  %a = call i32 @last(<8 x i32> <i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8>) ret i32 %a }");
  heat_until_moved("f", 8);
}

JITNEY_CASE(hot_code_keeps_its_variables_and_its_bindings) {
  define_probe();
  add("define i32 @weak() { ret i32 100 } define i32 @available() { ret i32 20 }");
  add("declare i32 @probe() @own = internal global i32 0 "
      "define weak i32 @weak() { ret i32 0 } define available_externally i32 @available() { ret i32 0 }"
      "define internal i32 @get() alwaysinline { %a = load i32, i32* @own ret i32 %a }"
      "define i32 @set() { %a = call i32 " ASSEMBLY_FOR(3) " store i32 %a, i32* @own"
      "  %b = call i32 @get() ret i32 %b }"
      "define i32 @f() { call i32 @probe() %a = call i32 @weak() %b = call i32 @available() %c = call i32 @get()"
      "  %d = add i32 %a, %b %e = add i32 %d, %c ret i32 %e }");
  CHECK(call("set") == 3);
  heat_until_moved("f", 123);
}

static int accept_on_first_thread(UNUSED void *context, UNUSED Name name) {
  CHECK(gettid() == getpid());
  return true;
}

/* Only LLVM's code generator makes one call of `sincos` out of the two. */
JITNEY_CASE(no_generator_is_asked_from_another_thread) {
  LLVMOrcDefinitionGeneratorRef generator;
  OK(LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(&generator, 0, accept_on_first_thread, NULL));
  LLVMOrcJITDylibAddGenerator(main_dylib, generator);
  define_probe();
  add("declare i32 @probe() declare double @llvm.sin.f64(double) declare double @llvm.cos.f64(double)"
      "define i32 @f() { %zero = call i32 @probe() %x = sitofp i32 %zero to double"
      "  %s = call fast double @llvm.sin.f64(double %x) %c = call fast double @llvm.cos.f64(double %x)"
      "  %sum = fadd double %s, %c %r = fptosi double %sum to i32 ret i32 %r }");
  heat_until_moved("f", 1);
}

JITNEY_CASE(the_host_keeps_its_signals_and_its_children) {
  sigset_t watched, pending;
  sigemptyset(&watched), sigaddset(&watched, SIGUSR1), sigaddset(&watched, SIGCHLD);
  define_probe();
  add(PROBING);
  heat_until_moved("f", 0);
  /* Any thread that took it would end the process. */
  pthread_sigmask(SIG_BLOCK, &watched, NULL);
  kill(getpid(), SIGUSR1);
  CHECK(wait(NULL) == -1);
  end_jit();
  sigpending(&pending);
  CHECK(sigismember(&pending, SIGUSR1) && !sigismember(&pending, SIGCHLD));
  CHECK(signal(SIGSTKFLT, SIG_DFL) == SIG_DFL);
}

JITNEY_CASE(a_forked_child_has_tiered_code_of_its_own) {
  define_probe();
  add(returning("before", 5));
  CHECK(call("before") == 5);
  int status;
  pid_t child = fork();
  if (child == 0) {
    add(PROBING);
    heat_until_moved("f", 0);
    _exit(call("before"));
  }
  CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 5);
}

JITNEY_CASE(a_module_may_go_while_it_is_being_optimized) {
  define_probe();
  for (int round = 0; round < 8; round++) {
    Tracker tracker = add_tracked(PROBING);
    int (*f)(void) = (int (*)(void))lookup("f");
    for (int i = 0; i < 1000000 * round; i++) f();
    remove_and_release(tracker);
  }
  add(PROBING);
  heat_until_moved("f", 0);
  CHECK(reports == 0);
}

static LLVMErrorRef keep_object(UNUSED void *context, UNUSED LLVMMemoryBufferRef *object) { return NULL; }

JITNEY_CASE(a_host_that_sees_the_object_gets_the_final_one) {
  LLVMOrcObjectTransformLayerSetTransform(LLVMOrcLLJITGetObjTransformLayer(jit), keep_object, NULL);
  add(returning("f", 1));
  CHECK(call("f") == 1);
  CHECK(!has_thread_of_jitneys());
}
