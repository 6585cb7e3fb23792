/* Tiered, lazy and replaced code, with LLVM's ORC as the peer. Every workload checks its result.
 *
 *   tierbench WORKLOAD ARG...      prints "name value" pairs on one line
 *   ENGINE: baseline | tiered | llvm-O0 | llvm-O2 | orc-O0 | orc-O2
 */
#define _GNU_SOURCE
#include "median.h"
#include "workload.h"
#include <jitney.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdbool.h>

typedef int (*Selftest)(void);

/* A run uses one of these. */
static jitney_session *session;
static LLVMOrcLLJITRef orc;
static LLVMTargetMachineRef machine_for_passes;
/* Zero for the default. A loop's is ten times as much. */
static uint64_t call_threshold;

static void check(jitney_error *error) {
  if (error) die(jitney_error_message(error));
}

static void check_orc(LLVMErrorRef error) {
  if (error) die(LLVMGetErrorMessage(error));
}

static void start_orc(LLVMCodeGenOptLevel level) {
  LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
  LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(
      builder, LLVMOrcJITTargetMachineBuilderCreateFromTargetMachine(host_machine(level)));
  check_orc(LLVMOrcCreateLLJIT(&orc, builder));
  if (level != LLVMCodeGenLevelNone) machine_for_passes = host_machine(level);
}

/* As with ORC, IR is not verified. */
static void start_jitney(jitney_compiler compiler, uint32_t level, bool is_lazy) {
  jitney_session_options *options;
  check(jitney_session_options_new(&options));
  check(jitney_session_options_set_compiler(options, compiler));
  check(jitney_session_options_set_optimization_level(options, level));
  check(jitney_session_options_set_lazy(options, is_lazy));
  check(jitney_session_options_set_fallback(options, false));
  check(jitney_session_options_set_verification(options, false));
  if (call_threshold) check(jitney_session_options_set_tier_thresholds(options, call_threshold, 10 * call_threshold));
  check(jitney_session_new(options, &session));
  jitney_session_options_free(options);
}

/* ORC is never lazy. */
static void start_engine(const char *engine, bool is_lazy) {
  if (!strcmp(engine, "baseline")) start_jitney(JITNEY_COMPILER_BASELINE, 0, is_lazy);
  else if (!strcmp(engine, "tiered")) start_jitney(JITNEY_COMPILER_TIERED, 2, is_lazy);
  else if (!strcmp(engine, "llvm-O0")) start_jitney(JITNEY_COMPILER_LLVM, 0, is_lazy);
  else if (!strcmp(engine, "llvm-O2")) start_jitney(JITNEY_COMPILER_LLVM, 2, is_lazy);
  else if (!strcmp(engine, "orc-O0")) start_orc(LLVMCodeGenLevelNone);
  else if (!strcmp(engine, "orc-O2")) start_orc(LLVMCodeGenLevelDefault);
  else die("unknown engine");
}

static void add(LLVMModuleRef module) {
  if (session) {
    jitney_library *library = jitney_session_main_library(session);
    check(jitney_library_add_llvm_module(library, module, JITNEY_CONTEXT_HANDED_OVER, NULL, NULL));
    return;
  }
  if (machine_for_passes) {
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMPassBuilderOptionsSetSLPVectorization(options, true);
    check_orc(LLVMRunPasses(module, "default<O2>", machine_for_passes, options));
  }
  LLVMOrcThreadSafeContextRef context = LLVMOrcCreateNewThreadSafeContextFromLLVMContext(LLVMGetModuleContext(module));
  check_orc(LLVMOrcLLJITAddLLVMIRModule(orc, LLVMOrcLLJITGetMainJITDylib(orc),
                                        LLVMOrcCreateNewThreadSafeModule(module, context)));
}

static void *find(const char *name) {
  uint64_t address;
  if (session) check(jitney_library_lookup(jitney_session_main_library(session), name, &address));
  else check_orc(LLVMOrcLLJITLookup(orc, &address, name));
  return (void *)address;
}

/* The clock starts once the file is parsed. */
static Selftest load(const char *engine, const char *path, double *start) {
  LLVMModuleRef module;
  char *message;
  start_engine(engine, false);
  if (LLVMParseIRInContext(LLVMContextCreate(), read_file(path), &module, &message)) die(message);
  *start = now_us();
  add(module);
  return (Selftest)find("selftest");
}

static double time_of(Selftest selftest) {
  double start = now_us();
  if (selftest() != 0) die("selftest failed");
  return now_us() - start;
}

static void bench_start(const char *engine, const char *path) {
  double start;
  Selftest selftest = load(engine, path, &start);
  double linked = now_us() - start;
  printf("address_us %.0f result_us %.0f\n", linked, linked + time_of(selftest));
}

static uint64_t compilations(void) {
  uint64_t units, loops;
  check(jitney_session_statistic(session, JITNEY_STATISTIC_REOPTIMIZATIONS, &units));
  check(jitney_session_statistic(session, JITNEY_STATISTIC_LOOP_REPLACEMENTS, &loops));
  return units + loops;
}

/* The same code with counters that never come due, and without. The two take turns. */
static void bench_counters(const char *path) {
  enum { PAIRS = 21 };
  double start, counted[PAIRS], plain[PAIRS], ratios[PAIRS];
  Selftest without = load("baseline", path, &start);
  call_threshold = 1ull << 48;
  Selftest with = load("tiered", path, &start);
  for (int i = 0; i < PAIRS; i++) counted[i] = time_of(with), plain[i] = time_of(without), ratios[i] = counted[i] / plain[i];
  if (compilations()) die("something was optimized");
  printf("us %.0f plain_us %.0f ratio %.4f\n", median(counted, PAIRS), median(plain, PAIRS), median(ratios, PAIRS));
}

/* Without the files, whose share changes whenever another process maps one. */
static long own_bytes(void) {
  char line[256];
  long total = 0, kib;
  FILE *file = fopen("/proc/self/smaps_rollup", "r");
  while (fgets(line, sizeof line, file))
    if (sscanf(line, "Pss_Anon: %ld", &kib) == 1 || sscanf(line, "Pss_Shmem: %ld", &kib) == 1) total += kib;
  fclose(file);
  return total * 1024;
}

static jitney_module *add_one_line(int index) {
  char name[16], ir[96];
  jitney_module *module;
  name_of(name, index);
  int size = sprintf(ir, "define i32 @%s(i32 %%x) { %%y = add i32 %%x, %d ret i32 %%y }", name, index);
  check(jitney_library_add(jitney_session_main_library(session), ir, size, NULL, &module));
  if (((int (*)(int))find(name))(5) != 5 + index) die("wrong result from a small module");
  return module;
}

/* The memory that each takes once it has been called, and what is left when all are gone. One more comes before, so that
 * what a session needs only once does not count. */
static void bench_modules(const char *engine, int count) {
  jitney_module **modules = malloc(count * sizeof *modules);
  memset(modules, 1, count * sizeof *modules);
  start_engine(engine, false);
  add_one_line(count);
  long before = own_bytes();
  for (int i = 0; i < count; i++) modules[i] = add_one_line(i);
  long live = own_bytes() - before;
  for (int i = 0; i < count; i++) check(jitney_module_remove(modules[i]));
  printf("each %ld left %ld\n", live / count, own_bytes() - before);
}

/* Function i counts its call and returns 3x + i for a positive x. */
static LLVMModuleRef many_functions(int count) {
  char *text, name[16];
  size_t size;
  FILE *stream = open_memstream(&text, &size);
  fputs("@calls = internal global i64 0\ndeclare i64 @labs(i64)\n", stream);
  for (int i = 0; i < count; i++) {
    name_of(name, i);
    fprintf(stream,
            "define i64 @%s(i64 %%x) uwtable {\n"
            "  %%old = load i64, ptr @calls\n  %%new = add i64 %%old, 1\n  store i64 %%new, ptr @calls\n"
            "  %%negative = icmp slt i64 %%x, 0\n  br i1 %%negative, label %%rare, label %%usual\n"
            "rare:\n  %%size = call i64 @labs(i64 %%x)\n  ret i64 %%size\n"
            "usual:\n  %%y = mul i64 %%x, 3\n  %%z = add i64 %%y, %d\n  ret i64 %%z\n}\n", name, i);
  }
  fclose(stream);
  LLVMModuleRef module = parse(LLVMContextCreate(), text);
  free(text);
  return module;
}

/* "call_us" leaves out the first of the calls, which links the module. */
static void bench_lazy(const char *engine, int count, int called) {
  if (called < 2 || called > count) die("call at least two functions, and at most all");
  LLVMModuleRef module = many_functions(count);
  start_engine(engine, true);
  double start = now_us(), linked = 0;
  add(module);
  for (int i = 0; i < called; i++) {
    char name[16];
    int index = i * (count / called);
    name_of(name, index);
    if (((long (*)(long))find(name))(5) != 15 + index) die("wrong result from a lazy function");
    if (!i) linked = now_us();
  }
  double end = now_us();
  printf("us %.0f call_us %.2f\n", end - start, (end - linked) / (called - 1));
}

static _Atomic int installed;
static int last_version;

static void *keep_calling(void *caller) {
  int (*f)(void) = (int (*)(void))find("f");
  for (int result = 0; result != last_version; jitney_caller_quiesce(caller)) {
    int before = installed;
    result = f();
    if (result < before || result > installed + 1) die("a result from no version");
  }
  jitney_caller_free(caller);
  return NULL;
}

/* "growth" is the change in memory from the end of the first tenth of the rounds to the end. */
static void bench_replace(int count) {
  char ir[64] = "define i32 @f() { ret i32 0 }";
  jitney_module_options *options;
  jitney_module *module;
  jitney_caller *caller;
  pthread_t thread;
  start_engine("baseline", false);
  check(jitney_module_options_new(&options));
  check(jitney_module_options_set_swappable(options, true));
  check(jitney_library_add(jitney_session_main_library(session), ir, strlen(ir), options, &module));
  check(jitney_caller_new(session, &caller));
  last_version = count;
  if (pthread_create(&thread, NULL, keep_calling, caller)) die("cannot start a thread");
  long warm = 0;
  double start = now_us();
  for (int i = 1; i <= count; installed = i++) {
    check(jitney_module_replace(module, ir, sprintf(ir, "define i32 @f() { ret i32 %d }", i)));
    if (i == count / 10) warm = pss_bytes();
  }
  double elapsed = now_us() - start;
  long growth = pss_bytes() - warm;
  pthread_join(thread, NULL);
  printf("us %.2f growth %ld\n", elapsed / count, growth);
}

int main(int argc, char **argv) {
  initialize_llvm();
  if (argc == 4 && !strcmp(argv[1], "start")) bench_start(argv[2], argv[3]);
  else if (argc == 5 && !strcmp(argv[1], "lazy")) bench_lazy(argv[2], atoi(argv[3]), atoi(argv[4]));
  else if (argc == 3 && !strcmp(argv[1], "counters")) bench_counters(argv[2]);
  else if (argc == 4 && !strcmp(argv[1], "modules")) bench_modules(argv[2], atoi(argv[3]));
  else if (argc == 3 && !strcmp(argv[1], "replace")) bench_replace(atoi(argv[2]));
  else die("usage: tierbench (start ENGINE FILE | counters FILE | modules ENGINE N | "
           "lazy ENGINE FUNCTIONS CALLED | replace N)");
  /* A normal exit might wait for an optimization that nothing needs. */
  fflush(stdout);
  _Exit(0);
}
