// Every kind of value is live across nested loops of functions that are entered once.
#include <stdio.h>

typedef float Floats __attribute__((vector_size(16)));
typedef struct { long a, b, c; } Large;
typedef struct { double x; int n; } Small;

volatile int size = 12;

__attribute__((noinline)) static Large large(Large seed, int n) {
  for (int i = 0; i < n; i++) seed = (Large){seed.b, seed.c, seed.a + seed.b + i};
  return seed;
}

__attribute__((noinline)) static Small small(int n) {
  Small it = {0.5, 0};
  while (it.n < n) it.x += it.n++;
  return it;
}

__attribute__((noinline)) static long double harmonic(int n) {
  long double sum = 0;
  for (int i = 1; i <= n; i++) sum += 1.0L / i;
  return sum;
}

__attribute__((noinline)) static Floats doubled(Floats v, int n) {
  while (n--) v += v;
  return v;
}

// The loop has two entries, and returns from its middle.
__attribute__((noinline)) static signed char tangled(int n) {
  int steps = 0;
  if (n & 1) goto odd;
  for (;;) {
    n /= 2, steps++;
    if (n == 1) return -steps;
    if (n & 1) odd: n = 3 * n + 1;
  }
}

int main(int argc, char **argv) {
  int n = size, grid[12][12], *cursor = &grid[0][0], a = 1, b = 2;
  _Bool flag = argv[0] != NULL;
  unsigned char byte = 250;
  unsigned __int128 wide = argc;
  float single = 0.25f;
  long double extended = 1;
  Floats vector = {1, 2, 3, 4};
  long before = n * 1000003L;
  for (int i = 0; i < n; i++) {
    int row = i * i;
    for (int j = 0; j < n; j++) {
      for (int k = 0; k < j; k++) wide = wide * 1000003 + k, byte += 3;
      int swapped = a;
      a = b, b = swapped, flag = !flag, single += j, extended += 1.0L / (1 + j), vector += (Floats){i, j, 1, -1};
      *cursor++ = row + j + a;
      if (i == 10 && j == 5) goto done;
    }
    printf("%d ", grid[i][i]);
  }
done:
  for (int *p = &grid[0][0]; p < cursor; p++) before += *p;
  printf("\n%ld %d %d %d %d %lx %lx %a %La\n", before, a, b, flag, byte, (long)(wide >> 64), (long)wide, single, extended);
  Large l = large((Large){1, 2, 3}, 10 * n);
  Small s = small(10 * n);
  vector = doubled(vector, n);
  printf("%ld %ld %ld %a %d %La %a %a %d\n", l.a, l.b, l.c, s.x, s.n, harmonic(10 * n), vector[0], vector[3], tangled(n + 15));
  return 42;
}
