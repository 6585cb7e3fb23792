/* orcbench's workloads on Jitney's API, and a few that only Jitney can finish. Every workload checks its result.
 *
 *   jitneybench WORKLOAD ARG...      prints "name value" pairs on one line
 */
#include "workload.h"
#include <dlfcn.h>
#include <jitney.h>
#include <malloc.h>

static void check(jitney_error *error) {
  if (error) die(jitney_error_message(error));
}

enum { CHECKED = 1, LAZY = 2, THREADED = 4 };

static jitney_session *new_session_with(int choices) {
  jitney_session_options *options;
  jitney_session *session;
  check(jitney_session_options_new(&options));
  check(jitney_session_options_set_compiler(options, JITNEY_COMPILER_BASELINE));
  check(jitney_session_options_set_fallback(options, false));
  check(jitney_session_options_set_verification(options, choices & CHECKED));
  check(jitney_session_options_set_lazy(options, choices & LAZY));
  check(jitney_session_options_set_background_thread(options, choices & THREADED));
  check(jitney_session_new(options, &session));
  jitney_session_options_free(options);
  return session;
}

/* As with ORC at -O0, IR is not checked. */
static jitney_session *new_session(void) { return new_session_with(0); }

static jitney_library *new_library(void) { return jitney_session_main_library(new_session()); }

static jitney_library *new_default_library(void) {
  jitney_session *session;
  check(jitney_session_new(NULL, &session));
  return jitney_session_main_library(session);
}

static void *find(jitney_library *library, const char *name) {
  uint64_t address;
  check(jitney_library_lookup(library, name, &address));
  return (void *)address;
}

/* Consumes the buffer, as ORC does. */
static void add(jitney_library *library, LLVMMemoryBufferRef buffer, jitney_module_options *options,
                jitney_module **module) {
  check(jitney_library_add(library, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer), options, module));
  LLVMDisposeMemoryBuffer(buffer);
}

static void link_small(jitney_library *library, jitney_module **module, Blob object, unsigned index) {
  char name[16];
  add(library, renamed(object, index, name), NULL, module);
  check_first_call(find(library, name));
}

static void bench_session(int count) {
  Blob object = small_object();
  double start = now_us();
  for (int i = 0; i < count; i++) {
    jitney_session *session = new_session();
    link_small(jitney_session_main_library(session), NULL, object, 0);
    jitney_session_free(session);
  }
  printf("us %.2f\n", (now_us() - start) / count);
}

/* With options that make the modules private, they all have one name. */
static void bench_small(int count, jitney_module_options *private_options) {
  Blob object = small_object();
  jitney_library *library = new_library();
  long pss = pss_bytes(), mappings = mapping_count();
  double start = now_us();
  for (int i = 0; i < count; i++) {
    jitney_module *module;
    if (private_options) {
      char name[16];
      uint64_t address;
      add(library, renamed(object, 0, name), private_options, &module);
      check(jitney_module_lookup(module, name, &address));
      check_first_call((void *)address);
    } else {
      link_small(library, &module, object, i);
    }
  }
  double elapsed = now_us() - start;
  printf("us %.2f bytes %ld mappings %ld\n", elapsed / count, (pss_bytes() - pss) / count, mapping_count() - mappings);
}

static void bench_private(int count) {
  jitney_module_options *options;
  check(jitney_module_options_new(&options));
  check(jitney_module_options_set_private(options, true));
  bench_small(count, options);
}

/* "growth" is the change in memory from the end of the first hundredth of the rounds to the end. */
static void bench_churn(int count) {
  Blob object = small_object();
  jitney_library *library = new_library();
  long warm = 0;
  double start = now_us();
  for (int i = 0; i < count; i++) {
    jitney_module *module;
    link_small(library, &module, object, i);
    check(jitney_module_remove(module));
    if (i == count / 100) {
      double paused = now_us();
      warm = pss_bytes();
      start += now_us() - paused;
    }
  }
  double elapsed = now_us() - start;
  printf("us %.2f growth %ld\n", elapsed / count, pss_bytes() - warm);
}

/* Ten times orcbench's rounds, since a run of a few milliseconds would mostly measure starting the threads. */
enum { LOOKUP_SYMBOLS = 1000, LOOKUP_ROUNDS = 3000 };
static char lookup_names[LOOKUP_SYMBOLS][16];
static void *lookup_addresses[LOOKUP_SYMBOLS];

static void *lookup_loop(void *library) {
  for (int round = 0; round < LOOKUP_ROUNDS; round++)
    for (int i = 0; i < LOOKUP_SYMBOLS; i++)
      if (find(library, lookup_names[i]) != lookup_addresses[i]) die("an address changed");
  return NULL;
}

static void bench_lookup(int thread_count) {
  Blob object = small_object();
  jitney_library *library = new_library();
  for (int i = 0; i < LOOKUP_SYMBOLS; i++) {
    link_small(library, NULL, object, i);
    name_of(lookup_names[i], i);
    lookup_addresses[i] = find(library, lookup_names[i]);
  }
  pthread_t threads[thread_count];
  double start = now_us();
  for (int i = 0; i < thread_count; i++) pthread_create(&threads[i], NULL, lookup_loop, library);
  for (int i = 0; i < thread_count; i++) pthread_join(threads[i], NULL);
  printf("us %.4f\n", (now_us() - start) / LOOKUP_SYMBOLS / LOOKUP_ROUNDS / thread_count);
}

static void *call_chain(void *library) { return (void *)((long (*)(long))find(library, PLACEHOLDER))(0); }

/* Each module calls the next. One lookup links them all, on a thread with a 256 KiB stack. */
static void bench_chain(int count) {
  Blob object = object_of(parse(LLVMContextCreate(),
      "declare i64 @next_00000(i64)\n"
      "define i64 @" PLACEHOLDER "(i64 %x) uwtable {\n"
      "  %y = add i64 %x, 1\n  %r = musttail call i64 @next_00000(i64 %y)\n  ret i64 %r\n}\n"));
  jitney_library *library = new_library();
  char name[16];
  double start = now_us();
  for (int i = 0; i < count; i++) {
    LLVMMemoryBufferRef buffer = renamed(object, i, name);
    name_of(name, i + 1);
    memcpy(memmem(LLVMGetBufferStart(buffer), object.size, "next_00000", 10), name, 10);
    add(library, buffer, NULL, NULL);
  }
  check(jitney_library_define(library, name, (uint64_t)labs, NULL));
  pthread_attr_t small_stack;
  pthread_t thread;
  void *calls;
  pthread_attr_init(&small_stack);
  pthread_attr_setstacksize(&small_stack, 256 << 10);
  if (pthread_create(&thread, &small_stack, call_chain, library) || pthread_join(thread, &calls) || (long)calls != count)
    die("wrong result from the chain");
  printf("us %.2f\n", (now_us() - start) / count);
}

/* Times throws and removals among `count` live modules. They fall at random on `used` of them, evenly spread. */
static void bench_unwind(int count, int used) {
  enum { ROUNDS = 50000 };
  Blob object = object_of(parse(LLVMContextCreate(),
      "@_ZTIi = external constant ptr\n"
      "declare i32 @__gxx_personality_v0(...)\ndeclare ptr @__cxa_allocate_exception(i64)\n"
      "declare void @__cxa_throw(ptr, ptr, ptr)\ndeclare ptr @__cxa_begin_catch(ptr)\ndeclare void @__cxa_end_catch()\n"
      "define i64 @" PLACEHOLDER "(i64 %x) personality ptr @__gxx_personality_v0 {\n"
      "  %thrown = call ptr @__cxa_allocate_exception(i64 4)\n"
      "  invoke void @__cxa_throw(ptr %thrown, ptr @_ZTIi, ptr null) to label %missed unwind label %caught\n"
      "missed:\n  ret i64 0\n"
      "caught:\n  %pad = landingpad {ptr, i32} catch ptr @_ZTIi\n  %exception = extractvalue {ptr, i32} %pad, 0\n"
      "  call ptr @__cxa_begin_catch(ptr %exception)\n  call void @__cxa_end_catch()\n  ret i64 4\n}\n"));
  jitney_library *library = new_library();
  struct { jitney_module *module; void *function; } *live = calloc(count, sizeof *live);
  char name[16];
  double removing = 0;
  for (int round = 0; round < count + ROUNDS; round++) {
    int i = round < count ? round : rand() % used * (count / used);
    if (round >= count) {
      jitney_module *module = live[i].module;
      double start = now_us();
      check(jitney_module_remove(module));
      removing += now_us() - start;
    }
    add(library, renamed(object, i, name), NULL, &live[i].module);
    check_first_call(live[i].function = find(library, name));
  }
  double start = now_us();
  for (int round = 0; round < ROUNDS; round++) check_first_call(live[rand() % used * (count / used)].function);
  printf("throw_us %.3f remove_us %.3f\n", (now_us() - start) / ROUNDS, removing / ROUNDS);
}

/* Times `long count_up(void)` of an object or a shared library, which increments a thread-local. */
static void bench_thread_local(const char *path, int has_reserve) {
  enum { CALLS = 50000000 };
  static __thread char reserve[256] __attribute__((aligned(64))) = {1};
  if (has_reserve) check(jitney_thread_storage_donate(reserve, sizeof reserve));
  jitney_library *library = new_library();
  check(jitney_library_add_file(library, path, NULL, NULL));
  long (*count_up)(void) = (long (*)(void))find(library, "count_up");
  double start = now_us();
  while (count_up() != CALLS) {}
  printf("us %.6f\n", (now_us() - start) / CALLS);
}

static void add_ir(jitney_library *library, LLVMModuleRef module) {
  check(jitney_library_add_llvm_module(library, module, JITNEY_CONTEXT_HANDED_OVER, NULL, NULL));
}

static void bench_small_ir(int count, int has_defaults) {
  jitney_library *library = has_defaults ? new_default_library() : new_library();
  double elapsed = 0;
  for (int i = 0; i < count; i++) {
    char name[16];
    name_of(name, i);
    LLVMModuleRef module = small_module(LLVMContextCreate(), name);
    double start = now_us();
    add_ir(library, module);
    check_first_call(find(library, name));
    elapsed += now_us() - start;
  }
  printf("us %.2f\n", elapsed / count);
}

static void bench_small_text(int count, int has_defaults) {
  jitney_library *library = has_defaults ? new_default_library() : jitney_session_main_library(new_session_with(CHECKED));
  double elapsed = 0;
  for (int i = 0; i < count; i++) {
    char name[16], text[1024];
    name_of(name, i);
    small_text(text, name);
    double start = now_us();
    check(jitney_library_add(library, text, strlen(text), NULL, NULL));
    check_first_call(find(library, name));
    elapsed += now_us() - start;
  }
  printf("us %.2f\n", elapsed / count);
}

static void bench_bytes(const char *path, int choices) {
  jitney_library *library = jitney_session_main_library(new_session_with(CHECKED | choices));
  LLVMMemoryBufferRef buffer = load_file(path);
  double start = now_us();
  add(library, buffer, NULL, NULL);
  finish_selftest(start, find(library, "selftest"));
}

static void bench_lazy(const char *path) {
  jitney_library *library = jitney_session_main_library(new_session_with(CHECKED | LAZY));
  LLVMMemoryBufferRef buffer = load_file(path);
  double start = now_us();
  add(library, buffer, NULL, NULL);
  check_one_function(find(library, ONE_FUNCTION));
  printf("us %.0f\n", now_us() - start);
}

/* The time that LLVM has taken to free modules and contexts, which is found by standing in for its functions. */
static double freeing_us;

#define TIMED(name, Argument) \
  void name(Argument argument) { \
    static void (*original)(Argument); \
    if (!original) original = (void (*)(Argument))dlsym(RTLD_NEXT, #name); \
    double start = now_us(); \
    original(argument); \
    freeing_us += now_us() - start; \
  }

TIMED(LLVMDisposeModule, LLVMModuleRef)
TIMED(LLVMContextDispose, LLVMContextRef)

static void bench_module(const char *path, int is_checked) {
  jitney_library *library = jitney_session_main_library(new_session_with(is_checked ? CHECKED : 0));
  LLVMModuleRef module = parse_buffer(LLVMContextCreate(), read_file(path));
  double start = now_us();
  add_ir(library, module);
  void *selftest = find(library, "selftest");
  if (freeing_us == 0) die("the module was not freed");
  finish_selftest(start + freeing_us, selftest);
}

static long status_kib(const char *format) {
  char line[256];
  long kib = 0;
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status) && sscanf(line, format, &kib) != 1) {}
  fclose(status);
  return kib;
}

/* Gives back free memory and starts the peak afresh. Returns what is resident. */
static long reset_peak(void) {
  malloc_trim(0);
  FILE *control = fopen("/proc/self/clear_refs", "w");
  if (!control || fputs("5", control) < 0 || fclose(control)) die("cannot reset the peak of memory");
  return status_kib("VmRSS: %ld");
}

static void bench_file(const char *path, int is_ir, int with_peak) {
  jitney_library *library = new_library();
  LLVMMemoryBufferRef buffer = read_file(path);
  LLVMModuleRef module = is_ir ? parse_buffer(LLVMContextCreate(), buffer) : NULL;
  long resident = with_peak ? reset_peak() : 0;
  double start = now_us();
  if (is_ir) add_ir(library, module);
  else add(library, buffer, NULL, NULL);
  int (*selftest)(void) = (int (*)(void))find(library, "selftest");
  double linked = now_us();
  if (selftest() != 0) die("selftest failed");
  printf("us %.0f run_us %.0f", linked - start, now_us() - linked);
  printf(with_peak ? " peak_kib %ld\n" : "\n", status_kib("VmHWM: %ld") - resident);
}

int main(int argc, char **argv) {
  if (argc < 3)
    die("usage: jitneybench (session N | small N | private N | churn N | chain N | unwind N USED | lookup THREADS | "
        "thread-local FILE [RESERVE] | small-ir N [DEFAULTS] | small-text N [DEFAULTS] | "
        "object FILE | ir FILE [WITH_PEAK] | bytes FILE | lazy FILE | module FILE CHECKED)");
  initialize_llvm();
  const char *workload = argv[1];
  int count = atoi(argv[2]), second = argc > 3 ? atoi(argv[3]) : 0;
  if (!strcmp(workload, "session")) bench_session(count);
  else if (!strcmp(workload, "small")) bench_small(count, NULL);
  else if (!strcmp(workload, "private")) bench_private(count);
  else if (!strcmp(workload, "churn")) bench_churn(count);
  else if (!strcmp(workload, "chain")) bench_chain(count);
  else if (!strcmp(workload, "unwind")) bench_unwind(count, second);
  else if (!strcmp(workload, "thread-local")) bench_thread_local(argv[2], second);
  else if (!strcmp(workload, "lookup")) bench_lookup(count);
  else if (!strcmp(workload, "small-ir")) bench_small_ir(count, second);
  else if (!strcmp(workload, "object")) bench_file(argv[2], 0, second);
  else if (!strcmp(workload, "ir")) bench_file(argv[2], 1, second);
  else if (!strcmp(workload, "small-text")) bench_small_text(count, second);
  else if (!strcmp(workload, "bytes")) bench_bytes(argv[2], 0);
  else if (!strcmp(workload, "bytes-threaded")) bench_bytes(argv[2], THREADED);
  else if (!strcmp(workload, "lazy")) bench_lazy(argv[2]);
  else if (!strcmp(workload, "module")) bench_module(argv[2], second);
  else die("unknown workload");
  return 0;
}
