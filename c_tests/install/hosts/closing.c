/* Uses the library through dlopen on a thread that outlives dlclose, and then forks and exits. */
#include <dlfcn.h>
#include <jitney.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALL(function, ...) ((__typeof__(function) *)dlsym(loaded, #function))(__VA_ARGS__)

static int total;

static void *use(void *arguments) {
  char **argv = arguments;
  void *loaded = dlopen(argv[1], RTLD_NOW);
  jitney_session *session;
  uint64_t answer;
  if (!loaded || CALL(jitney_session_new, NULL, &session)) abort();
  jitney_library *library = CALL(jitney_session_main_library, session);
  if (CALL(jitney_library_add_file, library, argv[2], NULL, NULL) ||
      CALL(jitney_library_lookup, library, "answer", &answer))
    abort();
  total += ((int (*)(void))answer)();
  CALL(jitney_session_free, session);
  if (dlclose(loaded)) abort();
  return NULL;
}

int main(int argc, char **argv) {
  for (int round = 0; round < argc; round++) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, use, argv) || pthread_join(thread, NULL)) abort();
  }
  int status;
  if (!fork()) exit(0);
  wait(&status);
  printf("%d\n", total);
  return status;
}
