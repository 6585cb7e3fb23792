/* Runs the object of remote_guest.c in another process, and answers its call. */
#include "check.h"

static jitney_wrapper_result greet(void *user_data, const void *arguments, size_t size) {
  (void)user_data;
  printf("hello, %.*s\n", (int)size, (const char *)arguments);
  return jitney_wrapper_result_new("*", 1);
}

int main(int argc, char **argv) {
  if (argc != 2) return fprintf(stderr, "usage: %s OBJECT\n", argv[0]), 2;
  jitney_session_options *options;
  jitney_session *session;
  uint64_t ask;
  int32_t answer;
  check(jitney_session_options_new(&options));
  check(jitney_session_options_set_executor(options, "jitney-executor"));   /* or "tcp:[HOST:]PORT", or "unix:PATH" */
  check(jitney_session_new(options, &session));
  check(jitney_session_set_wrapper_handler(session, 1, greet, NULL, NULL));
  check(jitney_library_add_file(jitney_session_main_library(session), argv[1], NULL, NULL));
  check(jitney_library_lookup(jitney_session_main_library(session), "ask", &ask));
  check(jitney_session_call_function(session, ask, 1, &answer));
  printf("%d\n", answer);
  jitney_session_options_free(options);
  jitney_session_free(session);
}
