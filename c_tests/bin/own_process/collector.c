/* Only its variables keep these blocks from Boehm's collector. */
#include "check.h"

#include <gc.h>

static void *volatile zeroed[50], *volatile initialized[50] = {(void *)1};
__attribute__((section("roots"))) static void *volatile listed[50];
extern char __start_roots[];
static int collected;

static void count(void *block, void *unused) { collected += block != unused; }

__attribute__((noinline)) static void fill(void *volatile *roots) {
  for (int i = 0; i < 50; i++) GC_REGISTER_FINALIZER(roots[i] = GC_MALLOC(32), count, NULL, NULL, NULL);
}

static int collect(void) {
  for (int i = 0; i < 3; i++) GC_gcollect(), GC_invoke_finalizers();
  return collected;
}

int main(void) {
  GC_INIT();
  fill(zeroed), fill(initialized), fill((void *volatile *)__start_roots);
  CHECK(listed[49] && collect() == 0);
  for (int i = 0; i < 50; i++) zeroed[i] = NULL;
  CHECK(collect() > 40);
  return 42;
}
