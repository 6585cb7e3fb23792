/* Prints how much stack a thread can use, for each size and each way to ask for it, and checks that it all works. */
#define _GNU_SOURCE
#include <assert.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <threads.h>
#include <unistd.h>

static __thread int seven = 7;
static char *supplied;
static size_t size;
static int cleanups;

static void *measure(void *unused) {
  pthread_attr_t attributes;
  char *start, *here = __builtin_frame_address(0);
  size_t its_size;
  assert(seven++ == 7 && !pthread_getattr_np(pthread_self(), &attributes));
  pthread_attr_getstack(&attributes, (void **)&start, &its_size), pthread_attr_destroy(&attributes);
  assert(start < here && here < start + its_size && (!supplied || (start == supplied && its_size == size)));
  for (volatile char *byte = start; byte < here - 512; byte += 256) *byte = 1;
  printf("%td\n", here - start);
  return unused;
}

static int measure_for_c11(void *unused) { return measure(unused), -3; }
static void clean_up(void *unused) { (void)unused, cleanups++; }

static void *leave(void *result) {
  sigset_t mask;
  cpu_set_t cpus;
  pthread_sigmask(SIG_BLOCK, NULL, &mask), sched_getaffinity(0, sizeof cpus, &cpus);
  assert(sigismember(&mask, SIGUSR2) && CPU_COUNT(&cpus) == 1);
  pthread_cleanup_push(clean_up, NULL);
  if (result) pthread_exit(result);
  for (;;) pause();
  pthread_cleanup_pop(0);
  return NULL;
}

int main(void) {
  pthread_attr_t attributes;
  pthread_t thread;
  void *result;
  /* Rising, so that glibc never has a larger stack to use again. */
  for (size = PTHREAD_STACK_MIN; size <= 1 << 20; size *= 2) {
    pthread_attr_init(&attributes), pthread_attr_setstacksize(&attributes, size);
    supplied = NULL;
    assert(!pthread_create(&thread, &attributes, measure, &size) && !pthread_join(thread, &result) && result == &size);
    assert(!pthread_setattr_default_np(&attributes));
    assert(!pthread_create(&thread, NULL, measure, NULL) && !pthread_join(thread, NULL));
    int number;
    assert(thrd_create(&thread, measure_for_c11, NULL) == thrd_success && !thrd_join(thread, &number) && number == -3);
    pthread_attr_setstack(&attributes, supplied = aligned_alloc(4096, size), size);
    assert(!pthread_create(&thread, &attributes, measure, &size) && !pthread_join(thread, &result) && result == &size);
  }
  sigset_t mask;
  cpu_set_t cpus;
  sigemptyset(&mask), sigaddset(&mask, SIGUSR2), pthread_attr_setsigmask_np(&attributes, &mask);
  CPU_ZERO(&cpus);
  CPU_SET(sched_getcpu(), &cpus), pthread_attr_setaffinity_np(&attributes, sizeof cpus, &cpus);
  assert(!pthread_create(&thread, &attributes, leave, &size) && !pthread_join(thread, &result) && result == &size);
  assert(!pthread_create(&thread, &attributes, leave, NULL) && !pthread_cancel(thread));
  assert(!pthread_join(thread, &result) && result == PTHREAD_CANCELED && cleanups == 2);
  return 42;
}
