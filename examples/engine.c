/* Calls `double scale(int, double)` in the file that it is given: IR, or an object saved with that entry point. */
#include "check.h"

int main(int argc, char **argv) {
  if (argc != 2) return fprintf(stderr, "usage: %s FILE\n", argv[0]), 2;
  jitney_engine *engine;
  check(jitney_engine_new_from_file(argv[1], "scale", NULL, &engine));
  int count = 4;
  double factor = 10.5, result;
  jitney_engine_entry(engine)((void *[]){&count, &factor, &result});
  printf("%g\n", result);
  jitney_engine_free(engine);
}
