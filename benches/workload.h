/* What the benchmarks share, so that ORC and Jitney do the same work and measure it alike. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define PLACEHOLDER "f_00000000"

typedef struct { char *bytes; size_t size; } Blob;

static inline _Noreturn void die(const char *message) {
  fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
  exit(1);
}

static inline double now_us(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

/* Proportional set size: a page mapped twice counts once. */
static inline long pss_bytes(void) {
  char line[256];
  long kib = 0;
  FILE *f = fopen("/proc/self/smaps_rollup", "r");
  while (fgets(line, sizeof line, f) && sscanf(line, "Pss: %ld", &kib) != 1) {}
  fclose(f);
  return kib * 1024;
}

static inline long mapping_count(void) {
  long count = 0;
  FILE *f = fopen("/proc/self/maps", "r");
  for (int c; (c = getc(f)) != EOF;) count += c == '\n';
  fclose(f);
  return count;
}

static inline LLVMTargetMachineRef host_machine(LLVMCodeGenOptLevel level) {
  char *triple = LLVMGetDefaultTargetTriple(), *message;
  LLVMTargetRef target;
  if (LLVMGetTargetFromTriple(triple, &target, &message)) die(message);
  return LLVMCreateTargetMachine(target, triple, "", "", level, LLVMRelocPIC, LLVMCodeModelSmall);
}

static inline LLVMMemoryBufferRef buffer_of(Blob blob) {
  return LLVMCreateMemoryBufferWithMemoryRangeCopy(blob.bytes, blob.size, "module");
}

static inline LLVMMemoryBufferRef read_file(const char *path) {
  LLVMMemoryBufferRef buffer;
  char *message;
  if (LLVMCreateMemoryBufferWithContentsOfFile(path, &buffer, &message)) die(message);
  return buffer;
}

/* Consumes the buffer. */
static inline LLVMModuleRef parse_buffer(LLVMContextRef context, LLVMMemoryBufferRef buffer) {
  LLVMModuleRef module;
  char *message;
  if (LLVMParseIRInContext(context, buffer, &module, &message)) die(message);
  return module;
}

static inline LLVMModuleRef parse(LLVMContextRef context, char *text) {
  return parse_buffer(context, buffer_of((Blob){text, strlen(text)}));
}

/* A file's bytes in memory, rather than mapped. */
static inline LLVMMemoryBufferRef load_file(const char *path) {
  LLVMMemoryBufferRef file = read_file(path);
  LLVMMemoryBufferRef copy = buffer_of((Blob){(char *)LLVMGetBufferStart(file), LLVMGetBufferSize(file)});
  LLVMDisposeMemoryBuffer(file);
  return copy;
}

/* Prints the time up to now, and then runs and times `int selftest(void)`, which must return 0. */
static inline void finish_selftest(double start, void *selftest) {
  double linked = now_us();
  if (((int (*)(void))selftest)() != 0) die("selftest failed");
  printf("us %.0f run_us %.0f\n", linked - start, now_us() - linked);
}

/* The small module: code, a constant, a variable, unwind info and one libc call. */
static inline void small_text(char text[static 1024], const char *name) {
  snprintf(text, 1024,
      "@text = private constant [6 x i8] c\"hello\\00\"\n@calls = internal global i64 0\n"
      "declare i64 @strlen(ptr)\n"
      "define i64 @%s(i64 %%x) uwtable {\n"
      "  %%old = atomicrmw add ptr @calls, i64 1 monotonic\n"
      "  %%p = getelementptr i8, ptr @text, i64 %%x\n"
      "  %%n = call i64 @strlen(ptr %%p)\n"
      "  %%r = add i64 %%n, %%old\n  ret i64 %%r\n}\n", name);
}

static inline LLVMModuleRef small_module(LLVMContextRef context, const char *name) {
  char text[1024];
  small_text(text, name);
  return parse(context, text);
}

static inline void check_first_call(void *function) {
  if (((long (*)(long))function)(1) != 4) die("wrong result from the small module");
}

/* The function of SQLite that is called when only one is. */
#define ONE_FUNCTION "sqlite3_stricmp"

static inline void check_one_function(void *function) {
  if (((int (*)(const char *, const char *))function)(NULL, "a") != -1) die("wrong result from " ONE_FUNCTION);
}

static inline Blob object_of(LLVMModuleRef module) {
  LLVMMemoryBufferRef object;
  char *message;
  if (LLVMTargetMachineEmitToMemoryBuffer(host_machine(LLVMCodeGenLevelDefault), module,
                                          LLVMObjectFile, &message, &object)) die(message);
  return (Blob){(char *)LLVMGetBufferStart(object), LLVMGetBufferSize(object)};
}

static inline Blob small_object(void) { return object_of(small_module(LLVMContextCreate(), PLACEHOLDER)); }

static inline void name_of(char name[static 16], unsigned index) { snprintf(name, 16, "f_%08u", index); }

/* A copy of the small object whose function has another name, and that name. */
static inline LLVMMemoryBufferRef renamed(Blob object, unsigned index, char name[static 16]) {
  name_of(name, index);
  LLVMMemoryBufferRef buffer = buffer_of(object);
  char *at = memmem(LLVMGetBufferStart(buffer), object.size, PLACEHOLDER, strlen(PLACEHOLDER));
  memcpy(at, name, strlen(PLACEHOLDER));
  return buffer;
}

static inline void initialize_llvm(void) {
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
  LLVMInitializeNativeAsmParser();
}
