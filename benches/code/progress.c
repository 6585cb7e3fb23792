/* progress WORKLOAD STEPS: prints the time at which each step has ended. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "timer.h"

int main(int count, char **arguments) {
  require(count == 3, "the arguments are the workload's name and the number of steps");
  prepare(arguments[1]);
  for (int left = atoi(arguments[2]); left > 0; left--) {
    struct timespec time;
    step();
    clock_gettime(CLOCK_MONOTONIC, &time);
    printf("%.6f\n", time.tv_sec + time.tv_nsec / 1e9);
  }
  check();
}
