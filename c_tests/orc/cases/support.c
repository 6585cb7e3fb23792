#include "support.h"

#include <llvm-c/IRReader.h>
#include <stdarg.h>
#include <unistd.h>

LLVMOrcLLJITRef jit;
LLVMOrcExecutionSessionRef session;
Dylib main_dylib;
int reports, compilations, materialized, discarded, destroyed;

enum { MOST_CASES = 256, MOST_SYMBOLS = 16, SECONDS_PER_CASE = 120 };

static struct Case {
  const char *name;
  void (*body)(void);
  bool has_oracle;
} cases[MOST_CASES];
static size_t case_count;
static _Atomic bool failed;

void enrol(const char *name, void (*body)(void), bool has_oracle) {
  if (case_count == MOST_CASES) abort();
  cases[case_count++] = (struct Case){name, body, has_oracle};
}

void trace(const char *pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  vprintf(pattern, arguments);
  va_end(arguments);
  putchar('\n');
}

/* From the leak sanitizer's runtime. */
void __lsan_ignore_object(const void *);
int __sanitizer_install_malloc_and_free_hooks(void (*)(const void *, size_t), void (*)(const void *));

char *format(const char *pattern, ...) {
  char *text;
  va_list arguments;
  va_start(arguments, pattern);
  if (vasprintf(&text, pattern, arguments) < 0) abort();
  va_end(arguments);
  __lsan_ignore_object(text);
  return text;
}

static int compare_words(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

const char *sorted(const char **words, size_t count) {
  qsort(words, count, sizeof *words, compare_words);
  const char *list = "";
  for (size_t i = 0; i < count; i++) list = format("%s%s%s", list, i ? " " : "", words[i]);
  return list;
}

void check(const char *file, int line, bool holds, const char *text) {
  if (holds) return;
  fprintf(stderr, "%s:%d: FAILED: %s\n", file, line, text);
  failed = true;
}

static const char *take_message(LLVMErrorRef error) {
  if (!error) return NULL;
  char *message = LLVMGetErrorMessage(error), *copy = format("%s", message);
  LLVMDisposeErrorMessage(message);
  if (getenv("SHOW_ERRORS")) fprintf(stderr, "    (%s)\n", copy);
  return copy;
}

static const char HOST_ERROR[] = "the host refuses";

LLVMErrorRef host_error(void) { return LLVMCreateStringError(HOST_ERROR); }

static const char *common_part(const char *message) {
  if (!message) return "ok";
  if (strstr(message, HOST_ERROR)) return HOST_ERROR;
  return strstr(message, "Symbols not found: [") == message ? message : "error";
}

const char *outcome(LLVMErrorRef error) { return common_part(take_message(error)); }

void check_success(const char *file, int line, LLVMErrorRef error) { check(file, line, !error, take_message(error)); }

void check_failure(const char *file, int line, LLVMErrorRef error, const char *text) {
  const char *message = take_message(error);
  trace("fails: %s", common_part(message));
  check(file, line, message && strstr(message, text), format("expected '%s' in: %s", text, message ?: "success"));
}

static void report(void *context, LLVMErrorRef error) {
  CHECK(context == &reports);
  reports++;
  trace("reporter: %s", outcome(error));
}

void end_jit(void) {
  if (jit) OK(LLVMOrcDisposeLLJIT(jit));
  jit = NULL, session = NULL, main_dylib = NULL;
}

void restart(LLVMOrcLLJITBuilderRef builder) {
  end_jit();
  OK(LLVMOrcCreateLLJIT(&jit, builder));
  if (!jit) exit(1);
  session = LLVMOrcLLJITGetExecutionSession(jit);
  main_dylib = LLVMOrcLLJITGetMainJITDylib(jit);
  LLVMOrcExecutionSessionSetErrorReporter(session, report, &reports);
}

LLVMTargetMachineRef host_machine(LLVMCodeGenOptLevel level, LLVMRelocMode relocations, LLVMCodeModel model) {
  char *triple = LLVMGetDefaultTargetTriple();
  LLVMTargetRef target;
  CHECK(!LLVMGetTargetFromTriple(triple, &target, NULL));
  LLVMTargetMachineRef machine = LLVMCreateTargetMachine(target, triple, "", "", level, relocations, model);
  LLVMDisposeMessage(triple);
  return machine;
}

LLVMOrcLLJITBuilderRef builder_for(LLVMTargetMachineRef machine) {
  LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
  LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(builder,
                                                LLVMOrcJITTargetMachineBuilderCreateFromTargetMachine(machine));
  return builder;
}

const char *returning(const char *name, int value) { return format("define i32 @%s() { ret i32 %d }\n", name, value); }

const char *calling(const char *name, const char *callee) {
  return format("define i32 @%s() { %%a = call i32 @%s() %%b = add i32 %%a, 1 ret i32 %%b } declare i32 @%s()\n", name,
                callee, callee);
}

LLVMOrcThreadSafeContextRef new_context(LLVMContextRef *inner) {
#if LLVM >= 21
  *inner = LLVMContextCreate();
  return LLVMOrcCreateNewThreadSafeContextFromLLVMContext(*inner);
#else
  LLVMOrcThreadSafeContextRef context = LLVMOrcCreateNewThreadSafeContext();
  *inner = LLVMOrcThreadSafeContextGetContext(context);
  return context;
#endif
}

LLVMModuleRef parse(LLVMContextRef context, const char *ir) {
  LLVMModuleRef result;
  char *message;
  if (LLVMParseIRInContext(context, LLVMCreateMemoryBufferWithMemoryRangeCopy(ir, strlen(ir), "ir"), &result,
                           &message)) {
    check(HERE, false, message);
    exit(1);
  }
  LLVMValueRef function = LLVMGetFirstFunction(result);
  while (function && LLVMIsDeclaration(function)) function = LLVMGetNextFunction(function);
  if (function) {
    size_t length;
    const char *name = LLVMGetValueName2(function, &length);
    LLVMSetModuleIdentifier(result, name, length);
  }
  return result;
}

LLVMOrcThreadSafeModuleRef module(const char *ir) {
  LLVMContextRef inner;
  LLVMOrcThreadSafeContextRef context = new_context(&inner);
  LLVMOrcThreadSafeModuleRef result = LLVMOrcCreateNewThreadSafeModule(parse(inner, ir), context);
  LLVMOrcDisposeThreadSafeContext(context);
  return result;
}

LLVMMemoryBufferRef object(const char *ir) {
  LLVMContextRef context = LLVMContextCreate();
  LLVMTargetMachineRef machine = host_machine(LLVMCodeGenLevelNone, LLVMRelocPIC, LLVMCodeModelSmall);
  LLVMMemoryBufferRef buffer;
  char *message;
  CHECK(!LLVMTargetMachineEmitToMemoryBuffer(machine, parse(context, ir), LLVMObjectFile, &message, &buffer));
  LLVMDisposeTargetMachine(machine);
  LLVMContextDispose(context);
  return buffer;
}

LLVMErrorRef try_add(const char *ir) { return LLVMOrcLLJITAddLLVMIRModule(jit, main_dylib, module(ir)); }

void add(const char *ir) { OK(try_add(ir)); }

Tracker add_tracked(const char *ir) {
  Tracker tracker = LLVMOrcJITDylibCreateResourceTracker(main_dylib);
  OK(LLVMOrcLLJITAddLLVMIRModuleWithRT(jit, tracker, module(ir)));
  return tracker;
}

void remove_and_release(Tracker tracker) {
  OK(LLVMOrcResourceTrackerRemove(tracker));
  LLVMOrcReleaseResourceTracker(tracker);
}

static LLVMErrorRef trace_module(UNUSED void *context, LLVMModuleRef ir) {
  size_t length;
  trace("compile %s", LLVMGetModuleIdentifier(ir, &length));
  compilations++;
  return NULL;
}

static LLVMErrorRef trace_compilation(UNUSED void *context, LLVMOrcThreadSafeModuleRef *ir, UNUSED Responsibility r) {
  return LLVMOrcThreadSafeModuleWithModuleDo(*ir, trace_module, NULL);
}

void trace_compilations(void) {
  LLVMOrcIRTransformLayerSetTransform(LLVMOrcLLJITGetIRTransformLayer(jit), trace_compilation, NULL);
}

Name intern(const char *text) { return LLVMOrcExecutionSessionIntern(session, text); }

const char *text_of(Name name) { return LLVMOrcSymbolStringPoolEntryStr(name); }

Unit absolute(const char *name, uint64_t address, int flags) {
  return LLVMOrcAbsoluteSymbols(&(Definition){intern(name), {address, {flags, 0}}}, 1);
}

void define(Dylib dylib, Unit definitions) { OK(LLVMOrcJITDylibDefine(dylib, definitions)); }

static bool strip_suffix(char *word, char suffix) {
  char *last = word + strlen(word) - 1;
  if (*last != suffix) return false;
  *last = 0;
  return true;
}

/* On the heap, so that a unit that is neither materialized nor destroyed is a leak. */
struct UnitState {
  const char *symbols;
  void (*materialize)(Responsibility);
};

static void materialize_unit(void *context, Responsibility responsibility) {
  struct UnitState state = *(struct UnitState *)context;
  free(context);
  materialized++;
  trace("materialize (%s): owes %s, requested %s", state.symbols, symbols_of(responsibility),
        requested_of(responsibility));
  state.materialize(responsibility);
}

static void discard_symbol(void *context, Dylib dylib, Name name) {
  CHECK(dylib == main_dylib);
  discarded++;
  trace("discard %s of (%s)", text_of(name), ((struct UnitState *)context)->symbols);
}

static void destroy_unit(void *context) {
  destroyed++;
  trace("destroy (%s)", ((struct UnitState *)context)->symbols);
  free(context);
}

Unit unit(const char *symbols, void (*materialize)(Responsibility)) {
  LLVMOrcCSymbolFlagsMapPair pairs[MOST_SYMBOLS];
  size_t count = 0;
  Name initializer = NULL;
  for (char *rest = format("%s", symbols), *word; (word = strsep(&rest, " "));) {
    int flags = EXPORTED | CALLABLE | (strip_suffix(word, '?') ? WEAK : 0);
    if (strip_suffix(word, '!')) flags = EFFECTS_ONLY, initializer = intern(word);
    pairs[count++] = (LLVMOrcCSymbolFlagsMapPair){intern(word), {flags, 0}};
  }
  struct UnitState *state = malloc(sizeof *state);
  *state = (struct UnitState){symbols, materialize};
  return LLVMOrcCreateCustomMaterializationUnit("unit", state, pairs, count, initializer, materialize_unit,
                                                discard_symbol, destroy_unit);
}

static const char *with_flags(Name name, LLVMJITSymbolFlags flags) {
  int bits = flags.GenericFlags;
  return format("%s/%s%s%s%s", text_of(name), bits & EXPORTED ? "e" : "", bits & WEAK ? "w" : "",
                bits & CALLABLE ? "c" : "", bits & EFFECTS_ONLY ? "s" : "");
}

const char *symbols_of(Responsibility responsibility) {
  size_t count;
  const char *words[MOST_SYMBOLS];
  LLVMOrcCSymbolFlagsMapPairs pairs = LLVMOrcMaterializationResponsibilityGetSymbols(responsibility, &count);
  for (size_t i = 0; i < count; i++) words[i] = with_flags(pairs[i].Name, pairs[i].Flags);
  LLVMOrcDisposeCSymbolFlagsMap(pairs);
  return sorted(words, count);
}

const char *requested_of(Responsibility responsibility) {
  size_t count;
  const char *words[MOST_SYMBOLS];
  Name *names = LLVMOrcMaterializationResponsibilityGetRequestedSymbols(responsibility, &count);
  for (size_t i = 0; i < count; i++) words[i] = text_of(names[i]);
  LLVMOrcDisposeSymbols(names);
  return sorted(words, count);
}

LLVMErrorRef resolve(Responsibility responsibility) {
  size_t count, resolved = 0;
  Definition definitions[MOST_SYMBOLS];
  LLVMOrcCSymbolFlagsMapPairs pairs = LLVMOrcMaterializationResponsibilityGetSymbols(responsibility, &count);
  for (size_t i = 0; i < count; i++) {
    if (pairs[i].Flags.GenericFlags & EFFECTS_ONLY) continue;
    LLVMOrcRetainSymbolStringPoolEntry(pairs[i].Name);
    definitions[resolved++] = (Definition){pairs[i].Name, {0x1000, pairs[i].Flags}};
  }
  LLVMOrcDisposeCSymbolFlagsMap(pairs);
  return LLVMOrcMaterializationResponsibilityNotifyResolved(responsibility, definitions, resolved);
}

LLVMErrorRef emit(Responsibility responsibility) {
#if LLVM < 19
  return LLVMOrcMaterializationResponsibilityNotifyEmitted(responsibility);
#else
  return LLVMOrcMaterializationResponsibilityNotifyEmitted(responsibility, NULL, 0);
#endif
}

void complete(Responsibility responsibility) {
  OK(resolve(responsibility));
  OK(emit(responsibility));
  LLVMOrcDisposeMaterializationResponsibility(responsibility);
}

void fail(Responsibility responsibility) {
  LLVMOrcMaterializationResponsibilityFailMaterialization(responsibility);
  LLVMOrcDisposeMaterializationResponsibility(responsibility);
}

LLVMErrorRef try_lookup(const char *name) {
  LLVMOrcExecutorAddress address = 1;
  LLVMErrorRef error = LLVMOrcLLJITLookup(jit, &address, name);
  if (error) CHECK(address == 0);
  return error;
}

uint64_t lookup(const char *name) {
  LLVMOrcExecutorAddress address = 0;
  OK(LLVMOrcLLJITLookup(jit, &address, name));
  return address;
}

int call(const char *name) {
  int (*function)(void) = (int (*)(void))lookup(name);
  return function ? function() : -1;
}

#if LLVM > 14
struct Answers answers;

static void answer(LLVMErrorRef error, LLVMOrcCSymbolMapPairs pairs, size_t count, void *symbols) {
  if (error) {
    answers.failures++;
    trace("answer (%s): %s", (char *)symbols, outcome(error));
    return;
  }
  const char *words[MOST_SYMBOLS];
  for (size_t i = 0; i < count; i++) words[i] = with_flags(pairs[i].Name, pairs[i].Sym.Flags);
  answers.successes++, answers.symbols = count, answers.first_address = count ? pairs[0].Sym.Address : 0;
  if (!answers.quiet) trace("answer (%s): %s", (char *)symbols, sorted(words, count));
}

void start_lookup_in(LLVMOrcLookupKind kind, LLVMOrcCJITDylibSearchOrder order, size_t length, const char *symbols) {
  LLVMOrcCLookupSetElement set[MOST_SYMBOLS];
  size_t count = 0;
  for (char *rest = *symbols ? format("%s", symbols) : NULL, *word; (word = strsep(&rest, " "));) {
    set[count].LookupFlags = strip_suffix(word, '?') ? LLVMOrcSymbolLookupFlagsWeaklyReferencedSymbol
                                                     : LLVMOrcSymbolLookupFlagsRequiredSymbol;
    set[count++].Name = intern(word);
  }
  LLVMOrcExecutionSessionLookup(session, kind, order, length, set, count, answer, (void *)symbols);
}

void start_lookup(Dylib dylib, const char *symbols) {
  LLVMOrcCJITDylibSearchOrderElement order = {dylib, LLVMOrcJITDylibLookupFlagsMatchAllSymbols};
  start_lookup_in(LLVMOrcLookupKindStatic, &order, 1, symbols);
}
#endif

enum { MARKED_LENGTH = 100003, MOST_OVERHEAD = 128 };
static const void *marked_blocks[64];

static void on_malloc(const void *block, size_t size) {
  if (size < MARKED_LENGTH || size > MARKED_LENGTH + MOST_OVERHEAD) return;
  size_t i = 0;
  while (marked_blocks[i])
    if (++i == COUNT(marked_blocks)) abort();
  marked_blocks[i] = block;
}

static void on_free(const void *block) {
  for (size_t i = 0; i < COUNT(marked_blocks); i++)
    if (marked_blocks[i] == block) marked_blocks[i] = NULL;
}

const char *marked_text(void) {
  static char text[MARKED_LENGTH + 1];
  if (!text[0]) {
    memset(text, 'x', MARKED_LENGTH);
    CHECK(__sanitizer_install_malloc_and_free_hooks(on_malloc, on_free));
  }
  return text;
}

int marked_copies(void) {
  int count = 0;
  for (size_t i = 0; i < COUNT(marked_blocks); i++) count += marked_blocks[i] != NULL;
  return count;
}

/* With no argument, lists the cases. SHOW_ERRORS=1 prints the full text of every error. */
int main(int argc, char **argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (size_t i = 0; i < case_count; i++) {
    if (argc == 1) {
      printf("%s %s\n", cases[i].name, cases[i].has_oracle ? "both" : "jitney");
    } else if (!strcmp(argv[1], cases[i].name)) {
      alarm(SECONDS_PER_CASE);
      LLVMInitializeNativeTarget();
      LLVMInitializeNativeAsmPrinter();
      LLVMInitializeNativeAsmParser();
      restart(NULL);
      cases[i].body();
      trace("end");
      end_jit();
      return failed;
    }
  }
  return argc == 1 ? 0 : 2;
}
