// A jump through a thread-local must keep every register. Its first value keeps the variable out of the reserve.
#include <stdio.h>

static __thread void *next = (void *)puts;
volatile long values[13] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13};

#define EACH(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11)
#define LOAD(i) long value##i = values[i];
#define STORE(i) values[i] = value##i;

__attribute__((noinline)) void hold(int way) {
  next = way ? &&first : &&second;
  EACH(LOAD)
  __asm__ volatile("" ::: "memory");
  goto *next;
first:
  EACH(STORE)
  return;
second:
  values[12] = 0;
  EACH(STORE)
}

int main(void) {
  hold(values[0]);
  long sum = 0;
  for (int i = 0; i < 12; i++) sum += values[i];
  return sum - 36;
}
