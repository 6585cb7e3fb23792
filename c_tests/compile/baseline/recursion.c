/* Recursion through large functions whose frames can be small, since few of their values are live at once.
 *
 * `recursion SHAPE` prints the size of a frame. `recursion SHAPE DEPTH STACK` recurses on a stack of that many bytes,
 * and prints a checksum. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned long word;

#define OPAQUE __attribute__((noinline))
#define FOUR(step, n) step(4 * (n)) step(4 * (n) + 1) step(4 * (n) + 2) step(4 * (n) + 3)
#define SIXTEEN(step, n) FOUR(step, 4 * (n)) FOUR(step, 4 * (n) + 1) FOUR(step, 4 * (n) + 2) FOUR(step, 4 * (n) + 3)
#define MANY(step) SIXTEEN(step, 0) SIXTEEN(step, 1) SIXTEEN(step, 2) SIXTEEN(step, 3)

static volatile word source = 3;
static char *deepest;

static OPAQUE word reach_bottom(void) {
  deepest = __builtin_frame_address(0);
  return source;
}

static OPAQUE word next(word value) { return value * source + 1; }

static OPAQUE void fill(word *words, int count, word seed) {
  while (count--) words[count] = seed = next(seed);
}

/* Each array's address escapes, so only its lifetime says that the next may have its place. */
static OPAQUE word arrays(word depth) {
  if (!depth) return reach_bottom();
  word sum = depth;
#define ARRAY(n)                    \
  {                                 \
    word local[8 + (n) % 9];        \
    fill(local, 8 + (n) % 9, sum);  \
    sum ^= local[sum % 8];          \
  }
  MANY(ARRAY)
  return next(arrays(depth - 1)) + sum;
}

/* Each group has more values across calls than there are registers to keep them. */
static OPAQUE word spills(word depth) {
  if (!depth) return reach_bottom();
  word sum = depth;
#define GROUP(n)                                                                                     \
  {                                                                                                  \
    word a = next(sum + (n)), b = next(a), c = next(b), d = next(c), e = next(d), f = next(e);       \
    double x = next(f) % 64, y = next(a) % 32;                                                       \
    word g = next(f), h = next(g);                                                                   \
    if (h & 4) h = next(h);                                                                          \
    sum = (((a ^ next(h)) * b + c) * d + e) * f + g * h + (word)(x * y);                             \
  }
  MANY(GROUP)
  return next(spills(depth - 1)) + sum;
}

/* As in an interpreter, each case has locals of its own, and they are live during the recursive call. */
static OPAQUE word cases(word depth) {
  if (!depth) return reach_bottom();
#define CASE(n)                                                         \
  case n: {                                                             \
    word operands[12], left = next(depth + (n)), right = next(left);    \
    fill(operands, 12, right);                                          \
    if (left % 1024 == (n)) operands[0] = left;                         \
    word result = cases(depth - 1);                                     \
    return (result ^ operands[result % 12]) * left + (right >> (n) % 7); \
  }
  switch (depth % 64) { MANY(CASE) }
  abort();
}

static word (*shape)(word);

static void *recurse(void *depth) { return (void *)shape((word)depth); }

int main(int count, char **arguments) {
  shape = !strcmp(arguments[1], "arrays") ? arrays : !strcmp(arguments[1], "spills") ? spills : cases;
  if (count == 2) {
    shape(1);
    char *shallow = deepest;
    shape(2);
    return printf("%td\n", shallow - deepest) < 0;
  }
  pthread_attr_t attributes;
  pthread_t thread;
  void *checksum;
  return pthread_attr_init(&attributes) || pthread_attr_setstacksize(&attributes, atol(arguments[3])) ||
         pthread_create(&thread, &attributes, recurse, (void *)atol(arguments[2])) || pthread_join(thread, &checksum) ||
         printf("%p\n", checksum) < 0;
}
