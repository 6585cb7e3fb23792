// A loop that moves while a variable-length array is live, and then leaves the array's scope and makes calls.
#include <stdio.h>

int main(int argc, char **argv) {
  unsigned long sum = 0, mixed = 1;
  for (int round = 0; round < 3; round++) {
    unsigned array[100 + argc + round];
    for (int i = 0; i < 100; i++) array[i] = i + !argv;
    for (int i = 0; i < 1000; i++) sum += array[i % 64], mixed = mixed * 3 + sum;
  }
  printf("%lu\n", sum);
  printf("%lu %f\n", mixed, 1.5);
  return 42;
}
