/* Lazy re-exports. */
#include "support.h"

#include <pthread.h>

static LLVMOrcIndirectStubsManagerRef stubs;
static LLVMOrcLazyCallThroughManagerRef call_through;

static int on_error(void) {
  trace("error handler");
  return -7;
}

static void start_managers(void) {
  const char *triple = LLVMOrcLLJITGetTripleString(jit);
  stubs = LLVMOrcCreateLocalIndirectStubsManager(triple);
  OK(LLVMOrcCreateLocalLazyCallThroughManager(triple, session, (uintptr_t)on_error, &call_through));
  trace_compilations();
}

static void end_managers(void) {
  LLVMOrcDisposeIndirectStubsManager(stubs);
  LLVMOrcDisposeLazyCallThroughManager(call_through);
}

static void reexport(const char *name, Dylib source, const char *body) {
  LLVMOrcCSymbolAliasMapPair alias = {intern(name), {intern(body), {EXPORTED | CALLABLE, 0}}};
  define(main_dylib, LLVMOrcLazyReexports(call_through, stubs, source, &alias, 1));
}

CASE(nothing_is_compiled_before_the_call) {
  start_managers();
  reexport("f", main_dylib, "f_body");
  reexport("g", main_dylib, "g_body");
  int (*f)(void) = (int (*)(void))lookup("f");
  add(calling("f_body", "g"));
  add(returning("g_body", 1));
  CHECK(compilations == 0 && f() == 2 && f() == 2 && compilations == 2);
  CHECK(lookup("f") == (uintptr_t)f && lookup("f_body") != (uintptr_t)f);
  end_managers();
}

CASE(a_body_in_another_dylib) {
  start_managers();
  Dylib bodies = LLVMOrcExecutionSessionCreateBareJITDylib(session, "bodies");
  OK(LLVMOrcLLJITAddLLVMIRModule(jit, bodies, module("define hidden i32 @f() { ret i32 5 }")));
  reexport("f", bodies, "f");
  CHECK(call("f") == 5);
  end_managers();
}

/* More arguments of each kind than there are registers. */
#define INTEGERS long a, long b, long c, long d, long e, long f, long g, long h
#define FLOATS double p, double q, double r, double s, double t, double u, double v, double w, double x

static double check_arguments(INTEGERS, FLOATS) {
  CHECK(a == 1 && b == 2 && c == 3 && d == 4 && e == 5 && f == 6 && g == 7 && h == 8);
  CHECK(p == 0.5 && q == 1.5 && r == 2.5 && s == 3.5 && t == 4.5 && u == 5.5 && v == 6.5 && w == 7.5 && x == 8.5);
  return 0.25;
}

CASE(arguments_survive_the_first_call) {
  start_managers();
  const char *list = "i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f, i64 %g, i64 %h, double %p, double %q, double %r,"
                     "double %s, double %t, double %u, double %v, double %w, double %x";
  define(main_dylib, absolute("check", (uintptr_t)check_arguments, EXPORTED));
  add(format("declare double @check(%s) define double @body(%s) { %%z = call double @check(%s) ret double %%z }", list,
             list, list));
  reexport("lazy", main_dylib, "body");
  double (*lazy)(INTEGERS, FLOATS) = (double (*)(INTEGERS, FLOATS))lookup("lazy");
  for (int i = 0; i < 2; i++) CHECK(lazy(1, 2, 3, 4, 5, 6, 7, 8, 0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, 8.5) == 0.25);
  end_managers();
}

CASE(a_failed_call_goes_to_the_error_handler) {
  start_managers();
  reexport("f", main_dylib, "body");
  CHECK(call("f") == -7 && reports == 1);
  add(returning("body", 1));
  CHECK(call("f") == 1);

  reexport("g", main_dylib, "broken");
  add(calling("broken", "missing"));
  CHECK(call("g") == -7);
  end_managers();
}

static void *call_f(UNUSED void *argument) {
  CHECK(call("f") == 1);
  return NULL;
}

CASE(threads_make_the_first_call_together) {
  start_managers();
  add(returning("body", 1));
  reexport("f", main_dylib, "body");
  pthread_t threads[4];
  for (size_t i = 0; i < COUNT(threads); i++) CHECK(!pthread_create(&threads[i], NULL, call_f, NULL));
  for (size_t i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
  CHECK(compilations == 1);
  end_managers();
}

CASE(call_through_needs_a_known_target) {
  FAILS(LLVMOrcCreateLocalLazyCallThroughManager("unknown-unknown-unknown", session, 0, &call_through), "");
}
