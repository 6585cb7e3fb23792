/* What a REPL does all day. It prints "name value" pairs on one line, and checks every result.
 *
 *   replbench redefine jitney|lljit|lljit-none COUNT     redefine a small function from text, and call it
 *   replbench templates BITCODE COUNT                    add and call modules that use the same templates
 */
#include "workload.h"

#include "median.h"
#include <jitney.h>
#include <llvm-c/LLJIT.h>

static void check(jitney_error *error) {
  if (error) die(jitney_error_message(error));
}

static void check_llvm(LLVMErrorRef error) {
  if (error) die(LLVMGetErrorMessage(error));
}

static size_t write_version(char text[static 200], int version) {
  return snprintf(text, 200, "define i64 @f(i64 %%x) {\n  %%y = mul i64 %%x, %%x\n  %%z = add i64 %%y, %d\n  ret i64 %%z\n}\n", version);
}

static void call_version(uint64_t address, int version) {
  if (((long (*)(long))address)(3) != 9 + version) die("an old version was called");
}

/* The first tenth of the rounds only warms up. */
static double redefine_in_jitney(int count) {
  jitney_session *session;
  jitney_caller *caller;
  check(jitney_session_new(NULL, &session));
  jitney_library *library = jitney_session_main_library(session);
  check(jitney_library_allow_redefinition(library, 16));
  check(jitney_caller_new(session, &caller));
  double start = 0;
  for (int version = -count / 10; version < count; version++) {
    if (version == 0) start = now_us();
    char text[200];
    uint64_t address;
    check(jitney_library_add(library, text, write_version(text, version), NULL, NULL));
    check(jitney_library_lookup(library, "f", &address));
    call_version(address, version);
    jitney_caller_quiesce(caller);
  }
  return (now_us() - start) / count;
}

static double redefine_in_lljit(int count, LLVMCodeGenOptLevel level) {
  initialize_llvm();
  LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
  LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(builder, LLVMOrcJITTargetMachineBuilderCreateFromTargetMachine(host_machine(level)));
  LLVMOrcLLJITRef jit;
  check_llvm(LLVMOrcCreateLLJIT(&jit, builder));
  LLVMContextRef context = LLVMContextCreate();
  LLVMOrcThreadSafeContextRef shared = LLVMOrcCreateNewThreadSafeContextFromLLVMContext(context);
  double start = 0;
  for (int version = -count / 10; version < count; version++) {
    if (version == 0) start = now_us();
    char text[200];
    LLVMOrcExecutorAddress address;
    write_version(text, version);
    LLVMOrcResourceTrackerRef tracker = LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit));
    check_llvm(LLVMOrcLLJITAddLLVMIRModuleWithRT(jit, tracker, LLVMOrcCreateNewThreadSafeModule(parse(context, text), shared)));
    check_llvm(LLVMOrcLLJITLookup(jit, &address, "f"));
    call_version(address, version);
    check_llvm(LLVMOrcResourceTrackerRemove(tracker));
    LLVMOrcReleaseResourceTracker(tracker);
  }
  return (now_us() - start) / count;
}

static uint64_t code_bytes(jitney_session *session) {
  uint64_t bytes;
  check(jitney_session_statistic(session, JITNEY_STATISTIC_CODE_BYTES, &bytes));
  return bytes;
}

/* Adds the module with its one function under a new name, and calls that. Gives the time, and the code that it has added. */
static double add_user(jitney_session *session, Blob bitcode, unsigned index, uint64_t *bytes) {
  char name[16];
  uint64_t address, before = code_bytes(session);
  LLVMMemoryBufferRef copy = renamed(bitcode, index, name);
  jitney_library *library = jitney_session_main_library(session);
  double start = now_us();
  check(jitney_library_add(library, LLVMGetBufferStart(copy), bitcode.size, NULL, NULL));
  check(jitney_library_lookup(library, name, &address));
  if (((int (*)(int))address)(5) != 20) die("wrong result from the templates");
  double elapsed = now_us() - start;
  LLVMDisposeMemoryBuffer(copy);
  *bytes = code_bytes(session) - before;
  return elapsed;
}

/* Each figure is the median of eleven: first modules of new sessions, and the last modules of one. */
static void bench_templates(const char *path, int count) {
  enum { SAMPLES = 11 };
  LLVMMemoryBufferRef file = load_file(path);
  Blob bitcode = {(char *)LLVMGetBufferStart(file), LLVMGetBufferSize(file)};
  double first[SAMPLES], last[SAMPLES];
  uint64_t first_bytes = 0, last_bytes = 0;
  jitney_session *session = NULL;
  for (int i = 0; i < SAMPLES; i++) {
    jitney_session_free(session);
    check(jitney_session_new(NULL, &session));
    first[i] = add_user(session, bitcode, 0, &first_bytes);
  }
  if (count <= SAMPLES) die("too few modules");
  for (int i = 1; i < count; i++) last[i % SAMPLES] = add_user(session, bitcode, i, &last_bytes);
  printf("first_us %.1f last_us %.1f first_bytes %lu last_bytes %lu\n", median(first, SAMPLES), median(last, SAMPLES),
         first_bytes, last_bytes);
}

int main(int argc, char **argv) {
  if (argc != 4) die("see the top of replbench.c");
  int count = atoi(argv[3]);
  if (!strcmp(argv[1], "templates")) bench_templates(argv[2], count);
  else if (!strcmp(argv[2], "jitney")) printf("us %.2f\n", redefine_in_jitney(count));
  else printf("us %.2f\n", redefine_in_lljit(count, strcmp(argv[2], "lljit") ? LLVMCodeGenLevelNone : LLVMCodeGenLevelDefault));
}
