/* Repeats a workload's step for a quarter of a second, and prints the processor time of one. */
#include "timer.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void require(int condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "wrong: %s\n", what);
  exit(1);
}

uint32_t next_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return state >> 32;
}

static double now_us(void) {
  struct timespec time;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

int main(int count, char **arguments) {
  require(count == 2, "the one argument is the workload's name");
  prepare(arguments[1]);
  step(); /* The first also pays for page faults. */
  double start = now_us(), elapsed;
  int steps = 0;
  do {
    step();
    steps++;
    elapsed = now_us() - start;
  } while (elapsed < 250e3);
  check();
  printf("us %.3f\n", elapsed / steps);
}
