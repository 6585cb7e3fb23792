// The program's traps must not fire in the optimizer, which computes these calls although they are never made.
#define _GNU_SOURCE
#include <fenv.h>
#include <math.h>
#include <stdio.h>

double half(int i) { return i < 0 ? log(0.0) + exp(1000.0) : i * 0.5; }

int main(void) {
  feenableexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW);
  double sum = 0;
  for (int i = 0; i < 1000; i++) sum += half(i);
  printf("%f %d\n", sum, fegetexcept());
  return 42;
}
