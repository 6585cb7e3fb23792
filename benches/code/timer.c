/* Repeats a workload's step for a quarter of a second, and prints the processor time of one.
   Given a time on the monotonic clock, it prints instead how many steps it has done by then. */
#include "timer.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now_us(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

/* The step that is under way then counts in part. */
static double steps_by(double deadline) {
  double begun = now_us(CLOCK_MONOTONIC), ended;
  if (begun >= deadline) return 0;
  for (int steps = 0;; steps++, begun = ended) {
    step();
    if ((ended = now_us(CLOCK_MONOTONIC)) >= deadline) return steps + (deadline - begun) / (ended - begun);
  }
}

int main(int count, char **arguments) {
  require(count == 2 || count == 3, "the arguments are the workload's name, and perhaps a time in microseconds");
  prepare(arguments[1]);
  if (count == 3) {
    printf("steps %.3f\n", steps_by(atof(arguments[2])));
    return check(), 0;
  }
  step(); /* The first also pays for page faults. */
  double start = now_us(CLOCK_PROCESS_CPUTIME_ID), elapsed;
  int steps = 0;
  do {
    step();
    steps++;
    elapsed = now_us(CLOCK_PROCESS_CPUTIME_ID) - start;
  } while (elapsed < 250e3);
  check();
  printf("us %.3f\n", elapsed / steps);
}
