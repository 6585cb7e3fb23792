/* Gives a function a new body under a caller that keeps its address. */
#include "check.h"
#include <string.h>

int main(void) {
  const char *first = "define i32 @answer() { ret i32 1 }", *ir = "define i32 @answer() { ret i32 42 }";
  size_t ir_size = strlen(ir);
  jitney_session *session;
  jitney_module_options *options;
  jitney_module *module;
  uint64_t address;
  check(jitney_session_new(NULL, &session));
  check(jitney_module_options_new(&options));
  check(jitney_module_options_set_swappable(options, true));
  check(jitney_library_add(jitney_session_main_library(session), first, strlen(first), options, &module));
  check(jitney_module_lookup(module, "answer", &address));
  int (*answer)(void) = (int (*)(void))address;
  printf("%d\n", answer());
  check(jitney_module_replace(module, ir, ir_size));   /* calls from now on reach the new bodies */
  check(jitney_module_release_code(module, UINT64_MAX));   /* once no thread is in the old ones */
  printf("%d\n", answer());
  jitney_module_options_free(options);
  jitney_session_free(session);
}
