/* A JIT host written only against LLVM's ORC C API, so that one source measures
 * both LLVM ORC and anything that replaces it. Every workload checks its result.
 *
 *   orcbench LINKER WORKLOAD [ARG...]      prints "name value" pairs on one line
 *   LINKER: default | rtdyld | slab
 *   The slab and the workload "lazy" need slab.cpp, lazy.cpp and -DWITH_CPP_API.
 */
#include "workload.h"
#include <llvm-c/LLJIT.h>
#include <llvm-c/OrcEE.h>

typedef LLVMOrcLLJITRef Jit;

static const char *linker;

static void check(LLVMErrorRef error) {
  if (error) die(LLVMGetErrorMessage(error));
}

static LLVMOrcObjectLayerRef rtdyld_layer(void *ctx, LLVMOrcExecutionSessionRef es, const char *triple) {
  (void)ctx, (void)triple;
  return LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager(es);
}

LLVMOrcObjectLayerRef slab_layer(void *, LLVMOrcExecutionSessionRef, const char *);

static Jit new_jit(LLVMCodeGenOptLevel level) {
  LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
  LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(
      builder, LLVMOrcJITTargetMachineBuilderCreateFromTargetMachine(host_machine(level)));
  if (!strcmp(linker, "rtdyld")) LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, rtdyld_layer, NULL);
#ifdef WITH_CPP_API
  else if (!strcmp(linker, "slab")) LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, slab_layer, NULL);
#endif
  else if (strcmp(linker, "default")) die("unknown linker");
  Jit jit;
  check(LLVMOrcCreateLLJIT(&jit, builder));
  return jit;
}

static void *find(Jit jit, const char *name) {
  LLVMOrcExecutorAddress address;
  check(LLVMOrcLLJITLookup(jit, &address, name));
  return (void *)address;
}

/* Adds a copy of the small object under its own symbol name, links it and calls it. */
static void link_small(Jit jit, LLVMOrcResourceTrackerRef tracker, Blob object, unsigned index) {
  char name[16];
  LLVMMemoryBufferRef buffer = renamed(object, index, name);
  check(tracker ? LLVMOrcLLJITAddObjectFileWithRT(jit, tracker, buffer)
                : LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), buffer));
  check_first_call(find(jit, name));
}

static void bench_session(int count) {
  Blob object = small_object();
  double start = now_us();
  for (int i = 0; i < count; i++) {
    Jit jit = new_jit(LLVMCodeGenLevelNone);
    link_small(jit, NULL, object, 0);
    check(LLVMOrcDisposeLLJIT(jit));
  }
  printf("us %.2f\n", (now_us() - start) / count);
}

static void bench_small(int count) {
  Blob object = small_object();
  Jit jit = new_jit(LLVMCodeGenLevelNone);
  long pss = pss_bytes(), mappings = mapping_count();
  double start = now_us();
  for (int i = 0; i < count; i++) link_small(jit, NULL, object, i);
  double elapsed = now_us() - start;
  printf("us %.2f bytes %ld mappings %ld\n", elapsed / count, (pss_bytes() - pss) / count,
         mapping_count() - mappings);
}

static void bench_churn(int count) {
  Blob object = small_object();
  Jit jit = new_jit(LLVMCodeGenLevelNone);
  long pss = pss_bytes();
  double start = now_us();
  for (int i = 0; i < count; i++) {
    LLVMOrcResourceTrackerRef tracker = LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit));
    link_small(jit, tracker, object, i);
    check(LLVMOrcResourceTrackerRemove(tracker));
    LLVMOrcReleaseResourceTracker(tracker);
  }
  double elapsed = now_us() - start;
  printf("us %.2f bytes %ld\n", elapsed / count, (pss_bytes() - pss) / count);
}

enum { LOOKUP_SYMBOLS = 1000, LOOKUP_ROUNDS = 300 };
static char lookup_names[LOOKUP_SYMBOLS][16];
static void *lookup_addresses[LOOKUP_SYMBOLS];

static void *lookup_loop(void *jit) {
  for (int round = 0; round < LOOKUP_ROUNDS; round++)
    for (int i = 0; i < LOOKUP_SYMBOLS; i++)
      if (find(jit, lookup_names[i]) != lookup_addresses[i]) die("an address changed");
  return NULL;
}

static void bench_lookup(int thread_count) {
  Blob object = small_object();
  Jit jit = new_jit(LLVMCodeGenLevelNone);
  for (int i = 0; i < LOOKUP_SYMBOLS; i++) {
    link_small(jit, NULL, object, i);
    name_of(lookup_names[i], i);
    lookup_addresses[i] = find(jit, lookup_names[i]);
  }
  pthread_t threads[thread_count];
  double start = now_us();
  for (int i = 0; i < thread_count; i++) pthread_create(&threads[i], NULL, lookup_loop, jit);
  for (int i = 0; i < thread_count; i++) pthread_join(threads[i], NULL);
  printf("us %.4f\n", (now_us() - start) / LOOKUP_SYMBOLS / LOOKUP_ROUNDS / thread_count);
}

static void add_ir(Jit jit, LLVMContextRef context, LLVMModuleRef module) {
  LLVMOrcThreadSafeContextRef shared = LLVMOrcCreateNewThreadSafeContextFromLLVMContext(context);
  check(LLVMOrcLLJITAddLLVMIRModule(jit, LLVMOrcLLJITGetMainJITDylib(jit),
                                    LLVMOrcCreateNewThreadSafeModule(module, shared)));
  LLVMOrcDisposeThreadSafeContext(shared);
}

/* Parsing is left out of the time: hosts build their IR in memory. */
static void bench_small_ir(int count, LLVMCodeGenOptLevel level) {
  Jit jit = new_jit(level);
  double elapsed = 0;
  for (int i = 0; i < count; i++) {
    char name[16];
    name_of(name, i);
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef module = small_module(context, name);
    double start = now_us();
    add_ir(jit, context, module);
    check_first_call(find(jit, name));
    elapsed += now_us() - start;
  }
  printf("us %.2f\n", elapsed / count);
}

/* Here parsing counts. All the modules share a context, which is LLVM's fastest way. */
static void bench_small_text(int count, LLVMCodeGenOptLevel level) {
  Jit jit = new_jit(level);
  LLVMContextRef context = LLVMContextCreate();
  LLVMOrcThreadSafeContextRef shared = LLVMOrcCreateNewThreadSafeContextFromLLVMContext(context);
  double elapsed = 0;
  for (int i = 0; i < count; i++) {
    char name[16], text[1024];
    name_of(name, i);
    small_text(text, name);
    double start = now_us();
    LLVMOrcThreadSafeModuleRef module = LLVMOrcCreateNewThreadSafeModule(parse(context, text), shared);
    check(LLVMOrcLLJITAddLLVMIRModule(jit, LLVMOrcLLJITGetMainJITDylib(jit), module));
    check_first_call(find(jit, name));
    elapsed += now_us() - start;
  }
  printf("us %.2f\n", elapsed / count);
}

static void bench_bytes(const char *path) {
  Jit jit = new_jit(LLVMCodeGenLevelNone);
  LLVMMemoryBufferRef buffer = load_file(path);
  double start = now_us();
  LLVMContextRef context = LLVMContextCreate();
  add_ir(jit, context, parse_buffer(context, buffer));
  finish_selftest(start, find(jit, "selftest"));
}

#ifdef WITH_CPP_API
void *new_lazy_jit(void);
void *add_lazily_and_find(void *jit, LLVMContextRef context, LLVMModuleRef module, const char *name);

static void bench_lazy(const char *path) {
  void *jit = new_lazy_jit();
  LLVMMemoryBufferRef buffer = load_file(path);
  double start = now_us();
  LLVMContextRef context = LLVMContextCreate();
  check_one_function(add_lazily_and_find(jit, context, parse_buffer(context, buffer), ONE_FUNCTION));
  printf("us %.0f\n", now_us() - start);
}
#endif

/* Times one object or parsed IR file. */
static void bench_file(const char *path, int is_ir, LLVMCodeGenOptLevel level) {
  Jit jit = new_jit(level);
  LLVMMemoryBufferRef buffer = read_file(path);
  LLVMContextRef context = LLVMContextCreate();
  LLVMModuleRef module = is_ir ? parse_buffer(context, buffer) : NULL;
  double start = now_us();
  if (is_ir) add_ir(jit, context, module);
  else check(LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), buffer));
  finish_selftest(start, find(jit, "selftest"));
}

int main(int argc, char **argv) {
  if (argc < 4)
    die("usage: orcbench LINKER (session N | small N | churn N | lookup THREADS | "
        "small-ir N [LEVEL] | small-text N [LEVEL] | object FILE | ir FILE [LEVEL] | bytes FILE | lazy FILE)");
  initialize_llvm();
  linker = argv[1];
  const char *workload = argv[2];
  int count = atoi(argv[3]);
  LLVMCodeGenOptLevel level = argc > 4 ? atoi(argv[4]) : 0;
  if (!strcmp(workload, "session")) bench_session(count);
  else if (!strcmp(workload, "small")) bench_small(count);
  else if (!strcmp(workload, "churn")) bench_churn(count);
  else if (!strcmp(workload, "lookup")) bench_lookup(count);
  else if (!strcmp(workload, "small-ir")) bench_small_ir(count, level);
  else if (!strcmp(workload, "object")) bench_file(argv[3], 0, level);
  else if (!strcmp(workload, "ir")) bench_file(argv[3], 1, level);
  else if (!strcmp(workload, "small-text")) bench_small_text(count, level);
  else if (!strcmp(workload, "bytes") || !strcmp(workload, "bytes-threaded")) bench_bytes(argv[3]);
#ifdef WITH_CPP_API
  else if (!strcmp(workload, "lazy")) bench_lazy(argv[3]);
#endif
  else die("unknown workload");
  return 0;
}
