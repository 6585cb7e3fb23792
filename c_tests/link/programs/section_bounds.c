// `__start_` and `__stop_` symbols enclose what every object puts in a section.
#include "section_bounds.h"

#include <stdint.h>
#include <stdio.h>

extern const char __start_missing[] __attribute__((weak)), __stop_missing[] __attribute__((weak));
extern const char __start_hooks[] __attribute__((visibility("hidden"))), __stop_hooks[];
extern long other_counter;
const struct Command *other_commands(void);
int other_hook(int);

IN("hooks") static int twice(int x) { return printf("twice "), 2 * x; }
IN("commands") static const struct Command command = {"first", twice};
IN("numbers") static const int three[] = {1, 2, 3};
IN("counters") static long counter = 10;
const int *stored_bounds[] = {__start_numbers, __stop_numbers};

static int is_hook(uintptr_t address) { return address >= (uintptr_t)__start_hooks && address < (uintptr_t)__stop_hooks; }

__attribute__((constructor)) static void start(void) { printf("%td commands\n", __stop_commands - __start_commands); }

int main(void) {
  for (const struct Command *it = __start_commands; it < __stop_commands; it++) printf("%s %d\n", it->name, it->run(5));
  for (const int *it = stored_bounds[0]; it < stored_bounds[1]; it++) printf("%d ", *it);
  for (volatile long *it = __start_counters; it < __stop_counters; it++) ++*it;
  printf("%ld %ld\n", *(volatile long *)&counter, other_counter);
  printf("%d %d %d\n", is_hook((uintptr_t)twice), is_hook((uintptr_t)other_hook), is_hook((uintptr_t)main));
  printf("%d %p %p\n", other_commands() == __start_commands, __start_missing, __stop_missing);
  return 42;
}
