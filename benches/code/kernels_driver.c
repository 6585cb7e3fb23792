/* Runs one kernel, and compares its outputs with those of the copy that was compiled natively. */
#include <string.h>

#include "kernels.h"
#include "timer.h"

extern const struct kernel measured[], reference[];

static struct arrays a, b, actual, expected;
static int chosen;

/* The floats are small whole numbers, so neither fusing nor the order of a sum changes a result. */
static void fill(struct arrays *arrays) {
  for (int i = 0; i < 2 * COUNT; i++) arrays->floats[i] = (int)(next_random() % 31) - 15;
  for (int i = 0; i < 3 * COUNT; i++) arrays->bytes[i] = next_random();
  for (int i = 0; i < COUNT; i++) {
    arrays->doubles[i] = (int)(next_random() % 2001) - 1000;
    arrays->ints[i] = next_random();
    arrays->shorts[i] = next_random();
  }
}

void prepare(const char *name) {
  while (measured[chosen].name && strcmp(measured[chosen].name, name)) chosen++;
  require(measured[chosen].name != NULL, "the kernel's name");
  fill(&a);
  fill(&b);
}

void step(void) {
  for (int n = 0; n < 200; n++) measured[chosen].run(COUNT, &a, &b, &actual);
}

void check(void) {
  reference[chosen].run(COUNT, &a, &b, &expected);
  require(!memcmp(&actual, &expected, sizeof actual), measured[chosen].name);
}
