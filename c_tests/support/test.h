/* A small harness. Each TEST runs in a process and a folder of its own. Name some on the command line to run those, or
 * after --except to run the others. */
#pragma once
#include <jitney.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TEST(name)                                                                         \
  static void name(void);                                                                  \
  __attribute__((constructor)) static void register_##name(void) { add_test(#name, name); } \
  static void name(void)

#ifdef __x86_64__
#define BY_CPU(x86_64, aarch64) x86_64
#else
#define BY_CPU(x86_64, aarch64) aarch64
#endif

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, "%s", #condition))
#define EQUAL(actual, expected) check_equal(__FILE__, __LINE__, #actual, (long long)(actual), (long long)(expected))
#define SAME_TEXT(actual, expected) check_text(__FILE__, __LINE__, actual, expected)
#define OK(call) check_error(__FILE__, __LINE__, call, 0, NULL)
/* The call must fail with this code, and its message must contain each of the texts. */
#define FAILS(call, code, ...) check_error(__FILE__, __LINE__, call, JITNEY_ERROR_##code, __VA_ARGS__, NULL)

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define SOURCE(...) #__VA_ARGS__
/* Objects made by the system's compilers, with their default flags. */
#define C(...) compile("gcc -c -x c", #__VA_ARGS__)
#define CXX(...) compile("g++ -c -x c++", #__VA_ARGS__)

typedef struct {
  char *bytes;
  size_t size;
  const char *path;
} Blob;

void add_test(const char *name, void (*body)(void));
__attribute__((noreturn, format(printf, 3, 4))) void fail(const char *file, int line, const char *format, ...);
void check_equal(const char *file, int line, const char *what, long long actual, long long expected);
void check_text(const char *file, int line, const char *actual, const char *expected);
void check_error(const char *file, int line, jitney_error *error, jitney_code code, ...);

__attribute__((format(printf, 1, 2))) char *format(const char *format, ...);
/* Runs a shell command that must succeed. */
void shell(const char *command);
Blob read_blob(const char *path);
Blob text(const char *source);
/* Runs `command FILE -o OUTPUT` on the source. */
Blob compile(const char *command, const char *source);
/* Runs `ar FLAGS` on the files of the blobs. */
Blob archive(const char *flags, const Blob *members, size_t count);
/* A copy in which the first occurrence of one name is another of the same length. */
Blob renamed(Blob object, const char *from, const char *to);

/* Made on first use, and freed when the test ends. It has the defaults, unless WITH_LLVM is in the environment. */
jitney_session *session(void);
/* Gives the test a new session whose compiler is LLVM. */
void use_llvm(void);
void end_session(void);
/* Makes the given session the test's. */
void use_session(jitney_session *given);
jitney_library *main_library(void);
jitney_library *new_library(const char *name);
jitney_error *try_add(jitney_library *library, const char *name, Blob blob, jitney_module **out);
jitney_module *add_to(jitney_library *library, const char *name, Blob blob);
jitney_module *add(const char *name, Blob blob);
jitney_module *add_private(Blob blob);
jitney_error *try_lookup(const char *name);
void *lookup_in(jitney_library *library, const char *name);
void *lookup(const char *name);
/* Looks up and calls `int name(void)`. */
int call(const char *name);
int call_in_module(jitney_module *module, const char *name);
uint64_t statistic(jitney_statistic which);
uint64_t live_bytes(void);

/* JIT code calls this to leave a trace, which take_notes() returns and clears. */
void note(const char *event);
const char *take_notes(void);

/* The permissions of an address in /proc/self/maps, such as "r-xs"; "" if it is not mapped. */
const char *permissions(const void *address);
long mapping_count(void);
/* The sum of a field of /proc/self/smaps_rollup, such as "Pss", in KiB. */
long memory_kib(const char *field);

#ifdef __cplusplus
}
#endif
