/* Cases that use only LLVM's public C API, so that one program runs on LLVM's ORC and on Jitney's.
 * A case asserts its results and prints a trace, which must be the same on both. */
#pragma once

#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/OrcEE.h>
#include <llvm/Config/llvm-config.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LLVM LLVM_VERSION_MAJOR
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define UNUSED __attribute__((unused))

#ifdef __x86_64__
#define TRIPLE "x86_64-unknown-linux-gnu"
#define ASSEMBLY_FOR(number) "asm \"movl $$" #number ", $0\", \"=r\"()"
#else
#define TRIPLE "aarch64-unknown-linux-gnu"
#define ASSEMBLY_FOR(number) "asm \"movz ${0:w}, " #number "\", \"=r\"()"
#endif

typedef LLVMOrcJITDylibRef Dylib;
typedef LLVMOrcSymbolStringPoolEntryRef Name;
typedef LLVMOrcResourceTrackerRef Tracker;
typedef LLVMOrcMaterializationUnitRef Unit;
typedef LLVMOrcMaterializationResponsibilityRef Responsibility;
#if LLVM == 14
typedef LLVMJITCSymbolMapPair Definition;
#else
typedef LLVMOrcCSymbolMapPair Definition;
#endif

enum {
  EXPORTED = LLVMJITSymbolGenericFlagsExported,
  WEAK = LLVMJITSymbolGenericFlagsWeak,
  CALLABLE = LLVMJITSymbolGenericFlagsCallable,
  EFFECTS_ONLY = LLVMJITSymbolGenericFlagsMaterializationSideEffectsOnly,
};

/* A case runs in its own process, with a default JIT already started. It runs on LLVM's ORC only if `has_oracle`. */
#define CASE_WITH_ORACLE_IF(has_oracle, name)                                                             \
  static void name(void);                                                                                 \
  __attribute__((constructor)) static void enrol_##name(void) { enrol(#name, name, has_oracle); }         \
  static void name(void)
#define CASE(name) CASE_WITH_ORACLE_IF(true, name)
#define JITNEY_CASE(name) CASE_WITH_ORACLE_IF(false, name)
void enrol(const char *name, void (*body)(void), bool has_oracle);

/* A failed check fails the case, which goes on so that the whole trace can be compared. */
#define HERE __FILE__, __LINE__
#define CHECK(condition) check(HERE, condition, #condition)
#define OK(error) check_success(HERE, error)
/* Traces the error, whose message must contain `text`. */
#define FAILS(error, text) check_failure(HERE, error, text)
#define NOT_FOUND(name) FAILS(try_lookup(name), "Symbols not found: [ " name " ]")
void check(const char *file, int line, bool holds, const char *text);
void check_success(const char *file, int line, LLVMErrorRef error);
void check_failure(const char *file, int line, LLVMErrorRef error, const char *text);

void trace(const char *pattern, ...) __attribute__((format(printf, 1, 2)));
/* The result lasts until the process ends. */
char *format(const char *pattern, ...) __attribute__((format(printf, 1, 2)));
const char *sorted(const char **words, size_t count);
/* Consumes an error and gives what both libraries must agree on: "ok", "Symbols not found: [ name ]", the text of a
 * host_error, or just "error". */
const char *outcome(LLVMErrorRef error);
LLVMErrorRef host_error(void);

extern LLVMOrcLLJITRef jit;
extern LLVMOrcExecutionSessionRef session;
extern Dylib main_dylib;
/* How many errors the session's reporter has received. It traces each. */
extern int reports;
/* Replaces the JIT. The builder may be null. */
void restart(LLVMOrcLLJITBuilderRef builder);
void end_jit(void);
LLVMOrcLLJITBuilderRef builder_for(LLVMTargetMachineRef machine);
LLVMTargetMachineRef host_machine(LLVMCodeGenOptLevel level, LLVMRelocMode relocations, LLVMCodeModel model);

/* IR for `int name(void)`, which returns `value`, or one more than `callee` does. */
const char *returning(const char *name, int value);
const char *calling(const char *name, const char *callee);
LLVMOrcThreadSafeContextRef new_context(LLVMContextRef *inner);
LLVMModuleRef parse(LLVMContextRef context, const char *ir);
/* The module's identifier is the name of its first defined function. */
LLVMOrcThreadSafeModuleRef module(const char *ir);
LLVMMemoryBufferRef object(const char *ir);
LLVMErrorRef try_add(const char *ir);
void add(const char *ir);
Tracker add_tracked(const char *ir);
void remove_and_release(Tracker tracker);
/* Traces each module that reaches the IR transform layer, and counts it. */
void trace_compilations(void);
extern int compilations;

Name intern(const char *text);
const char *text_of(Name name);
Unit absolute(const char *name, uint64_t address, int flags);
void define(Dylib dylib, Unit unit);

/* A custom unit that traces its callbacks. `symbols` is a list of words, each exported and callable. A word that ends
 * in '?' is weak, and one that ends in '!' is the initializer symbol. */
Unit unit(const char *symbols, void (*materialize)(Responsibility));
extern int materialized, discarded, destroyed;
/* Gives every symbol the address 0x1000. */
LLVMErrorRef resolve(Responsibility);
LLVMErrorRef emit(Responsibility);
/* These two dispose of the responsibility. */
void complete(Responsibility);
void fail(Responsibility);
const char *symbols_of(Responsibility);
const char *requested_of(Responsibility);

LLVMErrorRef try_lookup(const char *name);
uint64_t lookup(const char *name);
int call(const char *name);

#if LLVM > 14
/* Starts a lookup of the words in `symbols` and traces its result. A word that ends in '?' is a weak reference. */
void start_lookup_in(LLVMOrcLookupKind kind, LLVMOrcCJITDylibSearchOrder order, size_t length, const char *symbols);
void start_lookup(Dylib dylib, const char *symbols);
extern struct Answers {
  int successes, failures;
  /* Stops the tracing of successes. */
  bool quiet;
  /* Of the latest success. */
  size_t symbols;
  uint64_t first_address;
} answers;
#endif

/* Ownership shows in the heap: this text has a length that nothing else has, so its copies can be counted. */
const char *marked_text(void);
int marked_copies(void);
