// Arithmetic that compilers leave to libgcc.
// flags: -ftrapv
#include <complex.h>
#include <stdio.h>

#ifndef __x86_64__
#define __float128 long double
#endif

int main(void) {
  volatile __int128 wide = -((__int128)3 << 100) - 5, divisor = 1000003;
  volatile unsigned __int128 natural = ~(unsigned __int128)0 / 7;
  volatile double real = 1e30;
  printf("%ld %ld %lu %lu\n", (long)(wide / divisor), (long)(wide % divisor), (long)(natural / 11), (long)(natural % 11));
  printf("%g %g %Lg %ld\n", (double)wide, (float)natural, (long double)wide, (long)((__int128)real >> 60));

  volatile float complex small = 1 + 2 * I;
  volatile double complex medium = 3 - 4 * I;
  volatile long double complex large = 5 + 6 * I;
  printf("%g %g %Lg\n", crealf(small * small / (small + 1)), cimag(medium / small), creall(large * large / medium));

  volatile _Float16 half = real / 3e29, other = (float)divisor / 1000;
  printf("%g %g %d\n", (double)(half / other), (float)(_Float16)creall(large), half < other);

  volatile __float128 quad = real, third = (__float128)divisor / 3;
  printf("%g %Lg %d %ld\n", (double)(quad + third - quad), (long double)(quad * third), quad > third, (long)third);

  volatile int bits = 0x1234;
  printf("%d %d %g\n", __builtin_popcountl(natural), -bits * bits + bits, __builtin_powi(real, bits & 7));
  return 42;
}
