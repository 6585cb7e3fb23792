// IFUNCs: local, from another module, by address, and before constructors.
// without: -mcmodel=large
#include <stdio.h>

int chosen(int), (*address_of_chosen(void))(int);

static int negate(int x) { return -x; }
__attribute__((used)) static int (*resolve(void))(int) { return negate; }
static int local(int) __attribute__((ifunc("resolve")));

#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
static int cloned(int x) { return 3 * x; }

__attribute__((constructor(101))) static void early(void) { printf("%d\n", chosen(1)); }

int main(void) {
  printf("%d %d %d\n", local(5), address_of_chosen()(4), cloned(2));
  return chosen(21);
}
