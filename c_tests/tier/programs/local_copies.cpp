// Functions that only hot code calls, directly or through pointers, until other callers turn up.
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#define APART __attribute__((noinline))

struct Large {
  long words[6];
};

struct Guard {
  int &count;
  ~Guard() { count++; }
};

struct Shape {
  virtual Large grow(Large large, int by) = 0;
};

struct Usual : Shape {
  Large grow(Large large, int by) override {
    if (by % 17 == 0) throw by;
    large.words[by % 6] += by;
    return large;
  }
};

struct Rare : Shape {
  Large grow(Large large, int) override { return large.words[0]--, large; }
};

static jmp_buf way_out;
static int unwritten[] = {2, 3, 5, 7}, guards;

extern "C" {
APART long sum(int count, ...) {
  va_list rest;
  va_start(rest, count);
  long total = 0;
  while (count--) total += va_arg(rest, long);
  va_end(rest);
  return total;
}

APART long scale(long x, long by) { return x * by; }
long other_name(long, long) __attribute__((alias("scale")));
long weak_name(long, long) __attribute__((weak, alias("scale")));
APART __attribute__((weak)) long offset(long x, long by) { return x + by; }
}

APART inline bool is_itself(void *address, int unused) { return address == (void *)is_itself && unused == 1; }

APART static void leave(int code) { longjmp(way_out, code); }

APART static int comes_back(int code) {
  if (setjmp(way_out)) return 1;
  leave(code);
  return 0;
}

static Usual usual;
static Rare rare;
Shape *volatile shapes[] = {&usual, &rare};
long (*volatile pointers[])(long, long) = {scale, other_name, weak_name, offset};
long (*volatile variadic)(int, ...) = sum;

APART static long step(int i, bool is_late) {
  long total = sum(2, 1L, (long)i) + variadic(1, 4L) + scale(i, 3) + other_name(i, 3) + offset(i, 5);
  total += pointers[is_late ? i % 4 : 0](i, 3) + weak_name(i, is_late) + unwritten[i % 4];
  total += is_itself((void *)is_itself, 1) + comes_back(7);
  try {
    Guard guard{guards};
    total += shapes[is_late && i % 2]->grow({{1, 2, 3, 4, 5, 6}}, i).words[0];
  } catch (int thrown) {
    total -= thrown;
  }
  return total;
}

int main() {
  long total = 0;
  for (int i = 0; i < 600; i++) total += step(i, i > 300);
  for (int i = 0; i < 300; i++) total += sum(3, 1L, 2L, (long)i) + scale(i, i) + is_itself(nullptr, i) + comes_back(i);
  printf("%ld %d\n", total, guards);
  return 42;
}
