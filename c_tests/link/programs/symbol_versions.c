// A plain name gets the default version of a symbol, and `.symver` the one that it names.
// needs LLVM: assembly
#define _GNU_SOURCE
#include <glob.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#define OLD(version) "@GLIBC_" version
#else
#define OLD(version) "@GLIBC_2.17"
#endif
__asm__(".symver old_realpath, realpath" OLD("2.2.5") "\n"
        ".symver old_memcpy, memcpy" OLD("2.2.5") "\n"
        ".symver new_glob, glob@GLIBC_2.27\n"
        ".symver old_exp, exp" OLD("2.2.5") "\n"
        ".symver old_error_count, sys_nerr" OLD("2.3"));
char *old_realpath(const char *, char *);
void *old_memcpy(void *, const void *, size_t);
int new_glob(const char *, int, void *, glob_t *);
double old_exp(double);
extern const int old_error_count;

int own_versioned(void);

int main(void) {
  // Only the new `realpath` allocates its result, and the old `memcpy` is `memmove`.
  printf("%s %d\n", realpath("/.", NULL), !old_realpath("/.", NULL));
  char text[] = "abcdef";
  puts(old_memcpy(text + 1, text, 4));

  glob_t found;
  glob("/", 0, NULL, &found), new_glob("/.", GLOB_APPEND, NULL, &found);
  printf("%zu\n", found.gl_pathc);

  // Only the new conditions take a clock.
  pthread_condattr_t monotonic;
  pthread_cond_t condition;
  pthread_condattr_init(&monotonic), pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  printf("%d ", pthread_cond_init(&condition, &monotonic));
  printf("%d\n", pthread_cond_signal(&condition));

  volatile double one = 1;
  printf("%g %g %d %d\n", exp(one), old_exp(one), old_error_count, own_versioned());
  return 42;
}
