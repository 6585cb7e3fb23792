/* A kernel reads only its inputs, so it leaves the same outputs however often it runs. */
#include <stdint.h>

/* The data fits in the first two caches, so that the code is measured and not the memory. */
enum { SIDE = 64, COUNT = SIDE * SIDE };

struct arrays {
  _Alignas(64) float floats[2 * COUNT];
  double doubles[COUNT];
  int32_t ints[COUNT];
  int16_t shorts[COUNT];
  uint8_t bytes[3 * COUNT];
};

struct kernel {
  const char *name;
  void (*run)(int count, const struct arrays *a, const struct arrays *b, struct arrays *out);
};
