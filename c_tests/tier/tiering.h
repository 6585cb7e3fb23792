/* What the tests of lazy functions, hot swap and tiering share. */
#pragma once
#include "support/test.h"

/* Bitcode that no pass has touched, but that passes may. */
#define UNOPTIMIZED CLANG " -O2 -Xclang -disable-llvm-passes -fPIC -c -emit-llvm"
#define C_IR(...) compile(UNOPTIMIZED " -x c", #__VA_ARGS__)
#define CXX_IR(...) compile(UNOPTIMIZED " -x c++", #__VA_ARGS__)

#define STATISTIC(name) statistic(JITNEY_STATISTIC_##name)
#define EACH_COMPILER(it) for (jitney_compiler it = JITNEY_COMPILER_LLVM; it <= JITNEY_COMPILER_TIERED; it++)
#define EITHER(it) for (int it = 0; it < 2; it++)

/* What is left out is tiered, in this process, with no thread, and with thresholds that are never reached. */
typedef struct {
  jitney_compiler compiler;
  bool lazy, remote, background;
  uint64_t calls, iterations;
} Setup;

#define START(...) start((Setup){__VA_ARGS__})

static inline void start(Setup setup) {
  enum { NEVER = 1000000000 };
  jitney_session_options *options;
  jitney_session *made;
  OK(jitney_session_options_new(&options));
  OK(jitney_session_options_set_compiler(options, setup.compiler ?: JITNEY_COMPILER_TIERED));
  OK(jitney_session_options_set_lazy(options, setup.lazy));
  OK(jitney_session_options_set_executor(options, setup.remote ? PROGRAMS "/jitney-executor" : NULL));
  OK(jitney_session_options_set_background_thread(options, setup.background));
  OK(jitney_session_options_set_tier_thresholds(options, setup.calls ?: NEVER, setup.iterations ?: NEVER));
  OK(jitney_session_new(options, &made));
  jitney_session_options_free(options);
  use_session(made);
}

enum { SWAPPABLE = 1, PRIVATE = 2 };

static inline jitney_module *add_as(int kind, Blob blob) {
  jitney_module_options *options;
  jitney_module *module;
  OK(jitney_module_options_new(&options));
  OK(jitney_module_options_set_swappable(options, kind & SWAPPABLE));
  OK(jitney_module_options_set_private(options, kind & PRIVATE));
  OK(jitney_library_add(main_library(), blob.bytes, blob.size, options, &module));
  jitney_module_options_free(options);
  return module;
}

/* Calls `int name(int)` wherever the session's code runs. */
static inline int call_with(const char *name, int argument) {
  int32_t result;
  OK(jitney_session_call_function(session(), (uint64_t)lookup(name), argument, &result));
  return result;
}

static inline uint64_t version(jitney_module *module) {
  uint64_t value;
  OK(jitney_module_version(module, &value));
  return value;
}

static inline void reoptimize(jitney_module *module) {
  uint64_t old = version(module);
  OK(jitney_module_reoptimize(module, old));
  OK(jitney_session_wait_for_tasks(session()));
  EQUAL(version(module), old + 1);
}

/* Removes the session's last modules, which must leave nothing behind. */
#define REMOVE_ALL(...) \
  do { \
    jitney_module *last[] = {__VA_ARGS__}; \
    OK(jitney_session_remove_modules(session(), last, COUNT(last))); \
    OK(jitney_session_wait_for_tasks(session())); \
    EQUAL(live_bytes(), 0); \
  } while (0)
