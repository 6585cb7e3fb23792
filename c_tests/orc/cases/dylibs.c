/* Dylibs, what they hold from the start, and the rules for definitions. */
#include "support.h"

static const char *const RUNTIME_SYMBOLS[] = {"atexit", "__cxa_atexit", "__dso_handle", "getpid"};

CASE(dylibs_by_name) {
  CHECK(LLVMOrcExecutionSessionGetJITDylibByName(session, "main") == main_dylib);
  CHECK(!LLVMOrcExecutionSessionGetJITDylibByName(session, "bare"));
  Dylib bare = LLVMOrcExecutionSessionCreateBareJITDylib(session, "bare"), full;
  OK(LLVMOrcExecutionSessionCreateJITDylib(session, &full, "full"));
  CHECK(LLVMOrcExecutionSessionGetJITDylibByName(session, "bare") == bare);
  CHECK(LLVMOrcExecutionSessionGetJITDylibByName(session, "full") == full);
  OK(LLVMOrcLLJITAddLLVMIRModule(jit, bare, module(returning("f", 1))));
  OK(LLVMOrcLLJITAddLLVMIRModule(jit, full, module(returning("f", 2))));
  NOT_FOUND("f");
  add(returning("f", 3));
  CHECK(call("f") == 3);
}

CASE(a_lookup_does_not_search_the_process) { NOT_FOUND("getpid"); }

/* ORC defines these in the main dylib. Our linker gives each module its own. */
CASE_WITH_ORACLE_IF(0, a_lookup_finds_no_runtime_symbols) {
  for (size_t i = 0; i < COUNT(RUNTIME_SYMBOLS); i++) FAILS(try_lookup(RUNTIME_SYMBOLS[i]), "Symbols not found");
}

static const char *referring_to(const char *symbol) {
  return format("@%s = external global i8 @uses_%s = global i8* @%s", symbol, symbol, symbol);
}

CASE(what_code_links_to_by_default) {
  for (size_t i = 0; i < COUNT(RUNTIME_SYMBOLS); i++) {
    if (LLVM < 17 && !strcmp(RUNTIME_SYMBOLS[i], "atexit")) continue; /* Only Jitney has it there. */
    add(referring_to(RUNTIME_SYMBOLS[i]));
    trace("%s: %s", RUNTIME_SYMBOLS[i], outcome(try_lookup(format("uses_%s", RUNTIME_SYMBOLS[i]))));
  }
  CHECK(!strcmp(outcome(try_lookup("uses_getpid")), LLVM < 17 ? "error" : "ok"));
}

CASE(the_host_may_define_what_the_process_has) {
  add(returning("getpid", 1));
  add(calling("f", "getpid"));
  CHECK(call("f") == 2);
}

CASE(hidden_and_internal_symbols) {
  add("define hidden i32 @hidden() { ret i32 1 } define internal i32 @local() { ret i32 2 }");
  add(calling("f", "hidden"));
  CHECK(call("hidden") == 1 && call("f") == 2);
  NOT_FOUND("local");
}

CASE(data_and_aliases) {
  add("@number = global i32 7 @fixed = constant i32 8 @shared = common global i32 0 "
      "@other = alias i32 (), i32 ()* @f define i32 @f() { ret i32 1 }");
  CHECK(*(int *)lookup("number") == 7 && *(int *)lookup("fixed") == 8 && *(int *)lookup("shared") == 0);
  CHECK(lookup("other") == lookup("f"));
}

CASE(modules_that_need_each_other) {
  trace_compilations();
  add(format("%s%s", calling("a", "b"), returning("c", 1)));
  add(calling("b", "c"));
  add(returning("unused", 0));
  CHECK(compilations == 0 && call("a") == 3 && compilations == 2);
}

CASE(clearing_a_dylib) {
  add(returning("compiled", 1));
  Tracker tracker = add_tracked(returning("tracked", 2));
  define(main_dylib, unit("pending", complete));
  CHECK(call("compiled") == 1);
  OK(LLVMOrcJITDylibClear(main_dylib));
  CHECK(destroyed == 1);
  NOT_FOUND("compiled");
  NOT_FOUND("tracked");
  NOT_FOUND("pending");
  add(returning("compiled", 3));
  CHECK(call("compiled") == 3);
  LLVMOrcReleaseResourceTracker(tracker);
}

CASE(duplicate_definitions) {
  add(returning("twice", 1));
  FAILS(try_add(format("%s%s", returning("twice", 2), returning("beside", 2))), "twice");
  FAILS(LLVMOrcLLJITAddObjectFile(jit, main_dylib, object(returning("twice", 3))), "twice");
  Unit refused = unit("twice other", complete);
  FAILS(LLVMOrcJITDylibDefine(main_dylib, refused), "twice");
  CHECK(destroyed == 0);
  LLVMOrcDisposeMaterializationUnit(refused);
  CHECK(destroyed == 1 && call("twice") == 1);
  NOT_FOUND("beside");
  NOT_FOUND("other");
}

CASE(a_strong_definition_replaces_a_weak_one) {
  define(main_dylib, unit("a? b?", complete));
  define(main_dylib, absolute("a", 1, EXPORTED));
  CHECK(discarded == 1 && lookup("a") == 1 && materialized == 0);
  CHECK(lookup("b") == 0x1000);
}

CASE(a_unit_that_loses_every_symbol_is_destroyed) {
  define(main_dylib, unit("a?", complete));
  define(main_dylib, absolute("a", 1, EXPORTED));
  CHECK(discarded == 1 && destroyed == 1);
  define(main_dylib, unit("a?", complete));
  CHECK(discarded == 2 && destroyed == 2 && lookup("a") == 1);
}

CASE(the_first_weak_definition_wins) {
  define(main_dylib, unit("a? first", complete));
  define(main_dylib, unit("a? second", complete));
  CHECK(discarded == 1);
  lookup("a");
  lookup("second");
}

CASE(a_weak_definition_in_use_stays) {
  add("define weak i32 @chosen() { ret i32 1 }");
  CHECK(call("chosen") == 1);
  FAILS(try_add(returning("chosen", 2)), "chosen");
}

/* The second copy could not be linked. */
CASE(an_inline_function_is_compiled_once) {
  const char *pattern = "$shared = comdat any declare i32 @missing() define linkonce_odr i32 @shared() comdat { %s }"
                        "define i32 @%s() { %%a = call i32 @shared() ret i32 %%a }";
  add(format(pattern, "ret i32 7", "first"));
  add(format(pattern, "%a = call i32 @missing() ret i32 %a", "second"));
  CHECK(call("second") + call("first") == 14);
}

JITNEY_CASE(an_inline_function_outlasts_its_first_module) {
  const char *pattern = "$shared = comdat any define linkonce_odr i32 @shared() comdat { ret i32 7 }"
                        "define i32 @%s() { %%a = call i32 @shared() ret i32 %%a }";
  Tracker first = add_tracked(format(pattern, "first"));
  add(format(pattern, "second"));
  CHECK(call("second") == 7);
  remove_and_release(first);
  add(returning("filler", 1));
  CHECK(call("filler") + call("second") == 8);
}

CASE(weak_definitions_in_code) {
  const char *pattern = "define weak i32 @w() { ret i32 %d } define i32 @%s() { %%a = call i32 @w() ret i32 %%a }";
  add(format(pattern, 1, "from_ir"));
  OK(LLVMOrcLLJITAddObjectFile(jit, main_dylib, object(format(pattern, 2, "from_object"))));
  add(returning("w", 3));
  CHECK(call("from_ir") == 3 && call("from_object") == 3 && call("w") == 3);
}

static int mark(int which) {
  trace("marked %d", which);
  CHECK(!"the C API runs no constructor or destructor");
  return 0;
}

static const char CONSTRUCTORS[] =
    "%entry = type { i32, void ()*, i8* } declare i32 @mark(i32) define i32 @f() { ret i32 1 }"
    "@llvm.global_ctors = appending global [1 x %entry] [%entry { i32 65535, void ()* @start, i8* null }]"
    "@llvm.global_dtors = appending global [1 x %entry] [%entry { i32 65535, void ()* @stop, i8* null }]"
    "define internal void @start() { call i32 @mark(i32 1) ret void }"
    "define internal void @stop() { call i32 @mark(i32 2) ret void }";

CASE(constructors_in_ir_do_not_run) {
  define(main_dylib, absolute("mark", (uintptr_t)mark, EXPORTED));
  Tracker tracker = add_tracked(CONSTRUCTORS);
  CHECK(call("f") == 1);
  remove_and_release(tracker);
}

CASE(constructors_in_objects_do_not_run) {
  define(main_dylib, absolute("mark", (uintptr_t)mark, EXPORTED));
  OK(LLVMOrcLLJITAddObjectFile(jit, main_dylib, object(CONSTRUCTORS)));
  CHECK(call("f") == 1);
}

CASE(exit_handlers_do_not_run) {
  define(main_dylib, absolute("mark", (uintptr_t)mark, EXPORTED));
  add("declare i32 @mark(i32) define void @stop() { call i32 @mark(i32 2) ret void }");
  add("declare void @stop() declare i32 @__cxa_atexit(void ()*, i8*, i8*) @__dso_handle = external global i8 "
      "define i32 @f() { %a = call i32 @__cxa_atexit(void ()* @stop, i8* null, i8* @__dso_handle) ret i32 %a }");
  call("f");
#if LLVM > 14
  add("declare void @stop() declare i32 @atexit(ptr) define i32 @g() { %a = call i32 @atexit(ptr @stop) ret i32 %a }");
  call("g");
#endif
}

#if LLVM > 14
CASE(what_new_dylibs_hold_and_link_to) {
  Dylib dylibs[2] = {LLVMOrcExecutionSessionCreateBareJITDylib(session, "bare")};
  OK(LLVMOrcExecutionSessionCreateJITDylib(session, &dylibs[1], "full"));
  add(returning("in_main", 1));
  for (size_t d = 0; d < COUNT(dylibs); d++) {
    trace(d ? "full" : "bare");
    /* LLVM gives the full dylib an atexit and a __dso_handle that cannot be linked, so those are left out. */
    if (d == 0) start_lookup(dylibs[d], "atexit"), start_lookup(dylibs[d], "__dso_handle");
    start_lookup(dylibs[d], "__cxa_atexit");
    start_lookup(dylibs[d], "getpid");
    int failures = answers.failures;
    OK(LLVMOrcLLJITAddLLVMIRModule(jit, dylibs[d], module(referring_to("getpid"))));
    OK(LLVMOrcLLJITAddLLVMIRModule(jit, dylibs[d], module(referring_to("in_main"))));
    start_lookup(dylibs[d], "uses_getpid");
    start_lookup(dylibs[d], "uses_in_main");
    CHECK(answers.failures == failures + 2);
  }
}
#endif
