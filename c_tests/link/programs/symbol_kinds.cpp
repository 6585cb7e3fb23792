// COMDAT, weak, common, hidden, protected and aliased symbols each have one definition and one address.
// flags: -fcommon
#include "symbol_kinds.h"

#include <cstdint>

extern "C" {
__attribute__((weak)) extern int absent_variable;
__attribute__((weak)) int absent_function();
__attribute__((weak)) int overridden() { return 1; }
__attribute__((weak)) int first_weak = 1;
__attribute__((visibility("hidden"))) extern int hidden_variable;
extern int variable_alias, defined_common;
extern char grown[], realigned[], neighbour[];
int protected_function(), function_alias(), call_overridden(), (*address_of_protected())();
int (*stored_absent)() = absent_function;
}

int main() {
  Addresses here = addresses(), there = other_addresses();
  for (int i = 0; i < 6; i++) std::printf("%d", here.of[i] == there.of[i]);
  std::printf(" after %d constructions\n", constructions);

  std::printf("%p %d %d\n", (void *)&absent_variable, absent_function ? absent_function() : -1, !stored_absent);
  std::printf("%d %d %d\n", overridden(), call_overridden(), first_weak);

  *(volatile int *)&variable_alias += hidden_variable;
  int (*volatile alias)() = function_alias;
  std::printf("%d %d %d\n", protected_function(), alias == protected_function, alias == address_of_protected());

  for (int i = 0; i < 5000; i++) grown[i] = 1;
  std::printf("%d %d %d\n", defined_common, neighbour[0] + realigned[0], (int)((uintptr_t)realigned % 8192));
  return 42;
}
