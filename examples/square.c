#include <jitney.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(jitney_error *error) {
  if (error) fprintf(stderr, "%s\n", jitney_error_message(error)), exit(1);
}

int main(void) {
  const char *ir = "define i32 @square(i32 %x) { %y = mul i32 %x, %x  ret i32 %y }";
  jitney_session *session;
  uint64_t square;
  check(jitney_session_new(NULL, &session));
  jitney_library *library = jitney_session_main_library(session);
  check(jitney_library_add(library, ir, strlen(ir), NULL, NULL));
  check(jitney_library_lookup(library, "square", &square));
  printf("%d\n", ((int (*)(int))square)(7));
  jitney_session_free(session);
}
