/* Exits with the value of `answer` in the file that it is given. */
#include <jitney.h>

int main(int argc, char **argv) {
  jitney_session *session;
  uint64_t answer;
  if (argc != 2 || jitney_session_new(NULL, &session)) return 1;
  jitney_library *library = jitney_session_main_library(session);
  if (jitney_library_add_file(library, argv[1], NULL, NULL) || jitney_library_lookup(library, "answer", &answer)) return 2;
  int status = ((int (*)(void))answer)();
  jitney_session_free(session);
  return status;
}
