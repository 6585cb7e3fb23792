// A function with a table of labels cannot be inlined, whatever it says.
#include <stdio.h>

static inline __attribute__((always_inline)) long interpret(const char *code, long value) {
  static void *table[] = {&&increment, &&twice, &&end};
  goto *table[(int)*code++];
increment:
  value++;
  goto *table[(int)*code++];
twice:
  value *= 2;
  goto *table[(int)*code++];
end:
  return value;
}

long apply(long value) { return interpret("\0\1\0\2", value); }

int main(void) {
  long sum = 0;
  for (long i = 0; i < 100; i++) sum += apply(i);
  printf("%ld\n", sum);
  return 42;
}
