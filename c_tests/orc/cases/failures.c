/* Who hears of a failure, and what is left afterwards. */
#include "support.h"

CASE(an_undefined_symbol) {
  Tracker tracker = add_tracked(format("%s%s", calling("broken", "missing"), returning("beside", 1)));
  FAILS(try_lookup("broken"), "broken");
  CHECK(reports == 1);

  trace("the failure lasts");
  add(returning("missing", 1));
  FAILS(try_lookup("broken"), "broken");
  FAILS(try_lookup("beside"), "beside");
  FAILS(try_add(returning("broken", 1)), "broken");
  CHECK(reports == 1);

  remove_and_release(tracker);
  add(calling("broken", "missing"));
  CHECK(call("broken") == 2);
}

/* LLVM 19 gives out the address of `outer`, which calls code that was never linked. */
CASE_WITH_ORACLE_IF(LLVM != 19, a_failure_reaches_the_modules_that_depend_on_it) {
  add(calling("outer", "inner"));
  add(calling("inner", "missing"));
  FAILS(try_lookup("outer"), "");
  FAILS(try_lookup("outer"), "outer");
  FAILS(try_lookup("inner"), "inner");
}

/* ORC reports the failure again for each module that runs into it later. */
CASE_WITH_ORACLE_IF(0, a_failure_is_reported_once) {
  add(calling("inner", "missing"));
  FAILS(try_lookup("inner"), "inner");
  add(calling("later", "inner"));
  FAILS(try_lookup("later"), "later");
  CHECK(reports == 1);
}

CASE(a_failed_link_compiles_nothing_else) {
  trace_compilations();
  add("declare i32 @good() declare i32 @missing()"
      "define i32 @broken() { call i32 @good() %a = call i32 @missing() ret i32 %a }");
  add(returning("good", 1));
  FAILS(try_lookup("broken"), "broken");
  CHECK(compilations == 1 && call("good") == 1);
}

static void count_missing_names(void *count, LLVMErrorRef error) {
  char *message = LLVMGetErrorMessage(error);
  for (const char *rest = message; (rest = strstr(rest, "missing_")); rest++) ++*(int *)count;
  LLVMDisposeErrorMessage(message);
}

CASE(a_report_names_every_undefined_symbol) {
  enum { MISSING = 12 };
  int named = 0;
  const char *ir = "";
  for (int i = 0; i < MISSING; i++) ir = format("%s%s", ir, calling(format("f%d", i), format("missing_%d", i)));
  add(ir);
  LLVMOrcExecutionSessionSetErrorReporter(session, count_missing_names, &named);
  FAILS(try_lookup("f0"), "f0");
  CHECK(named == MISSING);
}

/* Before 17, LLVM's linker treats a weak reference as a strong one. */
CASE_WITH_ORACLE_IF(LLVM >= 17, an_undefined_weak_reference_is_null) {
  add("@absent = extern_weak global i8 @pointer = global i8* @absent");
  void **pointer = (void **)lookup("pointer");
  CHECK(pointer && !*pointer);
}

CASE(a_damaged_object) {
  LLVMMemoryBufferRef whole = object(returning("f", 1));
  LLVMMemoryBufferRef damaged[] = {
      LLVMCreateMemoryBufferWithMemoryRangeCopy("not an object", 13, "text"),
      LLVMCreateMemoryBufferWithMemoryRangeCopy("", 0, "empty"),
      LLVMCreateMemoryBufferWithMemoryRangeCopy(LLVMGetBufferStart(whole), 100, "truncated"),
  };
  for (size_t i = 0; i < COUNT(damaged); i++) FAILS(LLVMOrcLLJITAddObjectFile(jit, main_dylib, damaged[i]), "");
  OK(LLVMOrcLLJITAddObjectFile(jit, main_dylib, whole));
  CHECK(call("f") == 1 && reports == 0);
}

CASE(another_data_layout_is_refused) {
  FAILS(try_add("target datalayout = \"E-p:32:32\" define i32 @f() { ret i32 1 }"), "layout");
  NOT_FOUND("f");
}
