#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

extern void *return_addresses[];
static void (*pending)(void);

static int compare(const void *a, const void *b) {
  return_addresses[2] = __builtin_return_address(0);
  pending();
  return *(const int *)a - *(const int *)b;
}

void through_qsort(void (*callback)(void)) {
  int pair[] = {2, 1};
  return_addresses[1] = __builtin_return_address(0);
  pending = callback;
  qsort(pair, 2, sizeof *pair, compare);
  printf("sorted %d\n", pair[0]);
}

static void clean(void *message) { puts(message); }

void with_cleanup(void (*callback)(void)) {
  pthread_cleanup_push(clean, "cleanup");
  callback();
  pthread_cleanup_pop(0);
}
