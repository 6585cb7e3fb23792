// Functions of the C library that clang turns into intrinsics, some with two results.
// flags: -fno-math-errno
#include <math.h>
#include <stdio.h>

#define SHOW(type, suffix) \
  do { \
    type x = numbers[i], whole, fraction = modf##suffix(x, &whole); \
    int exponent; \
    type mantissa = frexp##suffix(x, &exponent); \
    printf("%La %La %La %d ", (long double)whole, (long double)fraction, (long double)mantissa, exponent); \
    printf("%.5Lf %.5Lf\n", (long double)sin##suffix(x), (long double)cos##suffix(x)); \
  } while (0)

static volatile double numbers[] = {0, -0.0, 2.75, -1e10 - 0.5, 1e-30};

int main(void) {
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
    SHOW(float, f);
    SHOW(double, );
    SHOW(long double, l);
  }
  return 42;
}
