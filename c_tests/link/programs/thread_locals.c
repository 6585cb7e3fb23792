// Thread-locals of every shape, in the ways that compilers reach them.
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

extern __thread int shared, shared_table[];
int *address_of_shared(void);

static int twice(int x) { return 2 * x; }
__thread long counter = 7, zeros[1000];
__thread _Alignas(256) char aligned[3] = "ab";
__thread int (*callback)(int) = twice;
__thread const char *name = "initial";
static __thread double real = 0.5;
static __thread struct { char byte; short half; } pair;
static pthread_key_t key;

__attribute__((noinline)) long eight(long a, long b, long c, long d, long e, long f, long g, long h) {
  return a + b + c + d + e + f + 10 * g + 100 * h;
}
__attribute__((noinline)) int tail_call(int x) { return callback(x); }
/* The arguments are live in registers, and the comparison in the flags, across a thread's first access. */
__attribute__((noinline)) double first(double x, double y, long a, long b) { return a < b ? x * real + y : y - counter; }

static void at_thread_end(void *unused) { printf("ended with %ld%s\n", counter, unused ? "" : "?"); }

static void *work(void *argument) {
  long n = (long)argument;
  errno = 33;
  double result = first(3, 4, n, 2);
  printf("%g %d ", result, errno);
  for (long i = 0; i < 1000; i++) zeros[i] += i * n, counter += zeros[i / 2] & 1;
  shared += n, shared_table[n] += 5, real *= n, pair.byte++, pair.half -= n;
  printf("%ld %s %s %d %g ", counter, name, aligned, (int)((uintptr_t)aligned % 256), real);
  printf("%d %d %d %d ", shared, shared_table[n], &shared == address_of_shared(), pair.byte + pair.half);
  printf("%d %d %ld\n", callback(n) + 1, tail_call(n), eight(1, 2, 3, 4, 5, 6, counter, zeros[9]));
  name = "changed";
  if (n > 1) pthread_setspecific(key, &key);
  return NULL;
}

int main(void) {
  work((void *)1);
  pthread_key_create(&key, at_thread_end);
  for (long i = 2; i < 4; i++) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, (void *)i);
    pthread_join(thread, NULL);
  }
  work((void *)0);
  return 42;
}
