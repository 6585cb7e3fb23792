// A table of distances between labels, which makes the first version LLVM's and not the baseline compiler's.
#include <stdio.h>

static unsigned interpret(unsigned rounds) {
  static const int offsets[] = {0, &&triple - &&add, &&stop - &&add};
  unsigned value = 0;
add:
  value += rounds;
  goto *(&&add + offsets[--rounds ? rounds % 2 : 2]);
triple:
  value *= 3;
  goto *(&&add + offsets[value % 5 == 1 && rounds < 3 ? 2 : 0]);
stop:
  return value;
}

int main(void) {
  for (int n = 50; n < 60; n++) printf("%u\n", interpret(n));
  return 42;
}
