// Addresses of labels, kept where they outlive the version of the function that took them.
#include <stdio.h>
#include <stdlib.h>

enum { ADD, TRIPLE, REPEAT, STOP };
unsigned char program[] = {ADD, TRIPLE, ADD, REPEAT, STOP};

#define OPERATIONS(next) \
  unsigned value = 0, at = 0; \
  goto *(next); \
  add: value += rounds; goto *(next); \
  triple: value *= 3; goto *(next); \
  repeat: if (--rounds) at = 0; goto *(next); \
  stop: return value

static unsigned through_a_table(int rounds) {
  static void *const table[] = {&&add, &&triple, &&repeat, &&stop};
  OPERATIONS(table[program[at++]]);
}

// The first call translates the program into addresses on the heap, which later calls run.
static unsigned threaded(int rounds) {
  static void **code;
  if (!code) {
    void *labels[] = {&&add, &&triple, &&repeat, &&stop};
    code = malloc(sizeof program * sizeof *code);
    for (unsigned i = 0; i < sizeof program; i++) code[i] = labels[program[i]];
  }
  OPERATIONS(code[at++]);
}

// The caller translates the program, with a static table that the function hands out.
static void *const *exported;

static unsigned threaded_by_the_caller(void **code, int rounds) {
  static void *const table[] = {&&add, &&triple, &&repeat, &&stop};
  if (!code) return exported = table, 0;
  OPERATIONS(code[at++]);
}

int main(void) {
  void **code = malloc(sizeof program * sizeof *code);
  threaded_by_the_caller(NULL, 0);
  for (unsigned i = 0; i < sizeof program; i++) code[i] = exported[program[i]];
  for (int n = 50; n < 60; n++)
    printf("%u %u %u\n", through_a_table(n), threaded(n), threaded_by_the_caller(code, n));
  return 42;
}
