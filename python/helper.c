// The wheel's bin/jitney, which the library starts to run LLVM in a process of its own. The real one would be as large again
// as the library.

#include <jitney.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
  if (count == 3) return jitney_helper_main(arguments[1], strtoul(arguments[2], NULL, 10));
  fputs("This program is for Jitney's Python package to start, and has no commands.\n", stderr);
  return 125;
}
