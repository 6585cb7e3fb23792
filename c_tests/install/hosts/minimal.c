/* A host in which the dynamic loader does nothing. It runs `int run(void)` of each file, with bound symbols only. */
#include <jitney.h>
#include <stdio.h>
#include <stdlib.h>

void *dlopen(const char *path, int flags) { return (void)path, (void)flags, NULL; }
void *dlsym(void *library, const char *name) { return (void)library, (void)name, NULL; }
void *dlvsym(void *library, const char *name, const char *version) { return (void)version, dlsym(library, name); }

int main(int argc, char **argv) {
  for (int uses_process = 0; uses_process < 2; uses_process++)
    for (int i = 1; i < argc; i++) {
      jitney_session_options *options;
      jitney_session *session;
      uint64_t run;
      if (jitney_session_options_new(&options) || jitney_session_options_set_process_symbols(options, uses_process) ||
          jitney_session_new(options, &session))
        return 1;
      jitney_library *library = jitney_session_main_library(session);
      jitney_error *error = jitney_library_define(library, "puts", (uint64_t)puts, NULL);
      if (!error) error = jitney_library_add_file(library, argv[i], NULL, NULL);
      if (!error) error = jitney_library_lookup(library, "run", &run);
      printf("%d\n", error ? -(int)jitney_error_code(error) : ((int (*)(void))run)());
      jitney_error_free(error);
      jitney_session_free(session);
      jitney_session_options_free(options);
    }
}
