// Calls, data and pointers, within a module, between modules and into the C library.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern int counter, table[];
extern const char *const names[];
int bump(int by);
int (*address_of_bump(void))(int);
int (*address_of_puts(void))(const char *);

static int zeros[5000];
int *into_table = &table[2];
static int (*const handlers[])(int) = {bump, abs};

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static double dense_switch(int x) {
  switch (x) {
  case 0: return sqrt(counter);
  case 1: return bump(3);
  case 2: return strlen(names[1]);
  case 3: return 1e100;
  case 4: return zeros[counter];
  case 5: return *into_table;
  default: return -1;
  }
}

int main(void) {
  qsort(table, 4, sizeof *table, compare);
  for (volatile int i = 0; i < 7; i++) {
    double value = dense_switch(i);
    fprintf(stdout, "%g %d\n", value, handlers[i % 2](-i));
  }
  fprintf(stderr, "%d %d\n", address_of_bump() == bump, address_of_puts() == puts);
  return 42;
}
