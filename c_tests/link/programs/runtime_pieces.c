// What the system linker adds silently: functions of libc_nonshared.a, libgcc's helpers and libatomic.
// flags: -Wno-atomic-alignment
#include <complex.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int forks;
static void count_fork(void) { forks++; }
static void leave(void) { printf("left after %d forks\n", forks), fflush(stdout); }

int main(void) {
  volatile __int128 wide = (__int128)1 << 100;
  volatile double complex z = 1 + 2 * I;
  volatile _Float16 half = 1.5;
  static struct Triple { long a, b, c; } shared = {1, 2, 3}, copy;
  __atomic_load(&shared, &copy, __ATOMIC_SEQ_CST);
  printf("%ld %g %g %ld\n", (long)(wide / (wide >> 3)), cimag(z * z), (double)(half * half), copy.c);
#ifdef __x86_64__
  __builtin_cpu_init();
  printf("%d %d\n", !!__builtin_cpu_supports("sse2"), !!__builtin_cpu_supports("avx2"));
#endif
  fflush(stdout);

  pthread_atfork(count_fork, count_fork, NULL);
  at_quick_exit(leave);
  if (!fork()) quick_exit(0);
  wait(NULL);
  quick_exit(42);
}
