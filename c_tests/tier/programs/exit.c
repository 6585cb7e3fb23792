// The program exits while its hot code is being optimized, and more gets hot on the way out.
#include <stdio.h>
#include <stdlib.h>

static unsigned total;

#define HOT(name) \
  static void name(void) { \
    for (int i = 0; i < 200000; i++) total = total * 31 + (total >> i % 7) + __LINE__; \
    printf(#name " %u\n", total); \
  }

HOT(first)
HOT(handler)
__attribute__((destructor)) HOT(destructor)
__attribute__((constructor)) HOT(constructor)

int main(void) {
  atexit(handler), first();
  for (int i = 0;; i++)
    if ((total += i) && i == 200000) exit(42);
}
