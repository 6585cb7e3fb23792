/* The session's asynchronous lookup, and lookups from several threads. */
#include "support.h"

#include <pthread.h>

#if LLVM > 14
#define ALL LLVMOrcJITDylibLookupFlagsMatchAllSymbols
#define EXPORTS LLVMOrcJITDylibLookupFlagsMatchExportedSymbolsOnly

/* LLVM 15 loses the flag of a weak symbol. */
CASE_WITH_ORACLE_IF(LLVM >= 16, answers_carry_the_flags) {
  add("@data = global i32 1 define i32 @plain() { ret i32 1 } define weak i32 @weak() { ret i32 1 }"
      "define hidden i32 @hidden() { ret i32 1 }");
  define(main_dylib, absolute("fixed", 1, EXPORTED | CALLABLE));
  start_lookup(main_dylib, "data plain weak hidden fixed");
  CHECK(answers.successes == 1 && answers.symbols == 5);
  start_lookup(main_dylib, "");
  CHECK(answers.successes == 2 && answers.symbols == 0);
}

CASE(weak_references_may_be_missing) {
  define(main_dylib, unit("present", complete));
  start_lookup(main_dylib, "present missing");
  CHECK(answers.failures == 1 && materialized == 0);
  start_lookup(main_dylib, "present? missing?");
  CHECK(answers.successes == 1 && answers.symbols == 1 && answers.first_address == 0x1000);
}

/* LLVM 15 loses the flag of a weak symbol. */
CASE_WITH_ORACLE_IF(LLVM >= 16, the_search_order) {
  Dylib other = LLVMOrcExecutionSessionCreateBareJITDylib(session, "other");
  define(main_dylib, absolute("both", 1, EXPORTED | WEAK));
  define(other, absolute("both", 2, EXPORTED));
  define(main_dylib, absolute("hidden", 3, 0));
  define(other, absolute("hidden", 4, EXPORTED));
  struct {
    LLVMOrcCJITDylibSearchOrderElement order[2];
    const char *name;
    uint64_t address;
  } searches[] = {
      {{{main_dylib, ALL}, {other, ALL}}, "both", 1},
      {{{other, ALL}, {main_dylib, ALL}}, "both", 2},
      {{{main_dylib, ALL}, {other, ALL}}, "hidden", 3},
      {{{main_dylib, EXPORTS}, {other, ALL}}, "hidden", 4},
  };
  for (size_t i = 0; i < COUNT(searches); i++) {
    start_lookup_in(LLVMOrcLookupKindStatic, searches[i].order, 2, searches[i].name);
    CHECK(answers.first_address == searches[i].address);
  }
  start_lookup_in(LLVMOrcLookupKindStatic, searches[3].order, 1, "hidden");
  start_lookup_in(LLVMOrcLookupKindStatic, searches[0].order, 0, "both");
  CHECK(answers.failures == 2);
}

CASE(a_weak_reference_starts_a_side_effect) {
  define(main_dylib, unit("a start!", complete));
  start_lookup(main_dylib, "start?");
  CHECK(materialized == 1 && answers.successes == 1 && answers.symbols == 0);
}
#endif

enum { THREADS = 4, ROUNDS = 25 };

static void *add_call_and_remove(void *index) {
  for (int round = 0; round < ROUNDS; round++) {
    const char *name = format("f_%d_%d", (int)(intptr_t)index, round);
    Tracker tracker = LLVMOrcJITDylibCreateResourceTracker(main_dylib);
    OK(LLVMOrcLLJITAddObjectFileWithRT(jit, tracker, object(calling(name, "shared"))));
    CHECK(call(name) == 42);
    remove_and_release(tracker);
  }
  return NULL;
}

static void on_threads(void *(*body)(void *)) {
  pthread_t threads[THREADS];
  for (intptr_t i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, body, (void *)i));
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

CASE(threads_share_objects) {
  trace_compilations();
  add(returning("shared", 41));
  CHECK(call("shared") == 41);
  on_threads(add_call_and_remove);
}

static void *call_shared(UNUSED void *index) {
  CHECK(call("shared") == 41);
  return NULL;
}

CASE(threads_wait_for_one_compilation) {
  trace_compilations();
  add(returning("shared", 41));
  on_threads(call_shared);
  CHECK(compilations == 1);
}

static void *compile_and_call(void *index) {
  for (int round = 0; round < ROUNDS; round++) {
    const char *name = format("f_%d_%d", (int)(intptr_t)index, round);
    add(calling(name, "shared"));
    CHECK(call(name) == 42);
  }
  return NULL;
}

/* LLVM's JIT shares one target machine between threads without a lock. */
JITNEY_CASE(threads_compile_at_once) {
  add(returning("shared", 41));
  on_threads(compile_and_call);
}
