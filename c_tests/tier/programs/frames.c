// Loops in functions whose frames are special: setjmp, arrays of variable length, alloca and varargs.
#include <alloca.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

volatile int size = 40;
static jmp_buf escape;

__attribute__((noinline)) static void jump_at(int last) {
  for (int i = 0; i < 1000; i++)
    if (i * size == last * size) longjmp(escape, i);
}

__attribute__((noinline)) static int jump_out_of_a_loop(void) {
  volatile int sum = 0, jumps = 0;
  if (setjmp(escape)) jumps++;
  for (int i = 0; i < size; i++) {
    sum += i;
    if (i == 30 && jumps < 3) jump_at(i);
  }
  return sum + jumps;
}

__attribute__((noinline)) static int jump_within_a_loop(void) {
  volatile int sum = 0;
  for (volatile int i = 1; i < size; i++)
    if (setjmp(escape)) sum += i;
    else jump_at(i);
  return sum;
}

// The stack overflows unless each round gives its array back.
__attribute__((noinline)) static long arrays(int n) {
  long outer[n];
  for (int i = 0; i < n; i++) outer[i] = i;
  for (int round = 0; round < 100; round++) {
    volatile long inner[n * 1000 + round];
    for (int i = 0; i < n; i++) inner[i * 1000] = outer[i] + round;
    outer[round % n] += inner[1000];
  }
  return outer[0] + outer[n - 1];
}

__attribute__((noinline)) static int list(int n) {
  struct node { struct node *next; int value; } *head = NULL;
  for (int i = 0; i < n; i++) {
    struct node *added = alloca(sizeof *added);
    *added = (struct node){head, i}, head = added;
  }
  int sum = 0;
  for (; head; head = head->next) sum = sum * 3 % 1009 + head->value;
  return sum;
}

__attribute__((noinline)) static double variadic(int count, ...) {
  double sum = 0;
  for (int round = 0; round < 4; round++) {
    va_list arguments;
    va_start(arguments, count);
    for (int i = 0; i < count; i++) sum += va_arg(arguments, int), sum += va_arg(arguments, double);
    va_end(arguments);
  }
  return sum;
}

__attribute__((noinline)) static int aligned(int n) {
  _Alignas(128) char bytes[128] = {0};
  char *volatile where = bytes;
  for (int i = 0; i < n; i++) bytes[i] = where[i / 2] + 1;
  return (long)where % 128 + bytes[n - 1];
}

int main(void) {
  for (int round = 0; round < 3; round++) {
    printf("%d ", jump_out_of_a_loop());
    printf("%d %ld %d %d ", jump_within_a_loop(), arrays(size), list(size), aligned(size));
    printf("%g\n", variadic(10, 1, .5, 2, .5, 3, .5, 4, .5, 5, .5, 6, .5, 7, .5, 8, .5, 9, .5, round, .25));
  }
  return 42;
}
