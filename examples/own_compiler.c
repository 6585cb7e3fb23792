/* A host that makes objects itself. Its "compiler" reads the file that it is given, which defines `int answer(void)`.
 */
#include "check.h"

static jitney_error *compile(void *path, uint64_t version, jitney_buffer **object) {
  static char bytes[1 << 16];
  printf("compiling version %d\n", (int)version);
  FILE *file = fopen(path, "rb");
  if (!file) return jitney_error_new("cannot open the object");
  size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  return jitney_buffer_new(bytes, size, object);
}

int main(int argc, char **argv) {
  if (argc != 2) return fprintf(stderr, "usage: %s OBJECT\n", argv[0]), 2;
  jitney_session *session;
  jitney_module_options *options;
  uint64_t answer;
  check(jitney_session_new(NULL, &session));
  jitney_library *library = jitney_session_main_library(session);
  check(jitney_module_options_new(&options));
  const char *names[] = {"answer"};
  check(jitney_module_options_set_lazy(options, true));
  check(jitney_library_add_source(library, names, NULL, 1, compile, argv[1], NULL, options, NULL));
  check(jitney_library_lookup(library, "answer", &answer));
  puts("found");
  printf("%d\n", ((int (*)(void))answer)());
  jitney_module_options_free(options);
  jitney_session_free(session);
}
