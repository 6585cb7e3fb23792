/* In place of timer.c, where something else measures: it does as many of a workload's steps as it is told. */
#include <stdlib.h>

#include "timer.h"

int main(int count, char **arguments) {
  require(count == 3, "the arguments are the workload's name and the number of steps");
  prepare(arguments[1]);
  for (int steps = atoi(arguments[2]); steps > 0; steps--) step();
  check();
}
