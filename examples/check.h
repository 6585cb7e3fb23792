/* What the examples do about an error. */
#include <jitney.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(jitney_error *error) {
  if (error) fprintf(stderr, "%s\n", jitney_error_message(error)), exit(1);
}
