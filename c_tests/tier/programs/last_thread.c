// After pthread_exit from main, the process ends with the program's last thread, whatever threads the JIT has.
// without: --executor
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_t first;
static __thread unsigned total = 1;

__attribute__((noinline)) static void mix(void) { total = total * 31 + 7; }

static void *outlive(void *unused) {
  pthread_join(first, NULL);
  for (int i = 0; i < 200000; i++) mix();
  printf("thread %u\n", total);
  return unused;
}

static void end(void) { fflush(stdout), _exit(42); }

int main(void) {
  pthread_t thread;
  first = pthread_self(), atexit(end), pthread_create(&thread, NULL, outlive, NULL);
  for (int i = 0;; i++) {
    mix();
    if (i == 100000) printf("main %u\n", total), pthread_exit(NULL);
  }
}
