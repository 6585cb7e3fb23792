// Prints what a program can learn from the loader and of its own start. It is also the library `middle`, whose RUNPATH
// leads to the library `inner`.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

static void show(const char *what, void *found) {
  const char *error = dlerror();
  Dl_info about = {.dli_fname = ""};
  dladdr(found, &about);
  printf("%s: %s %s, %s\n", what, found ? "found" : "missing", about.dli_fname, error ? "an error" : "no error");
}

void ask_from_library(void) {
  show("by RUNPATH", dlopen("libinner.so", RTLD_NOW));
  show("by ORIGIN", dlopen("$ORIGIN/inner/libinner.so", RTLD_NOW));
  show("its own, by default", dlsym(RTLD_DEFAULT, "ask_from_library"));
  show("its own, next", dlsym(RTLD_NEXT, "ask_from_library"));
}

int main(void) {
  printf("errno: %d\n", errno);
  show("at the start", NULL);
  void *middle = dlopen("libmiddle.so", RTLD_NOW | RTLD_LOCAL), *program = dlopen(NULL, RTLD_NOW);
  ((void (*)(void))dlsym(middle, "ask_from_library"))();
  void *scopes[] = {RTLD_DEFAULT, RTLD_NEXT, program, middle};
  const char *names[] = {"puts", "cbrt", "_Unwind_Resume", "LLVMOrcCreateLLJIT", "LLVMLinkInMCJIT"};
  for (int scope = 0; scope < 4; scope++)
    for (int name = 0; name < 5; name++) show(names[name], dlsym(scopes[scope], names[name]));

  sigset_t blocked;
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  for (int number = 1; number < 32; number++) {
    struct sigaction action;
    sigaction(number, NULL, &action);
    printf("signal %d: %d %d\n", number, action.sa_handler == SIG_IGN, sigismember(&blocked, number));
  }
  for (int descriptor = 0; descriptor < 16; descriptor++) printf("%d", fcntl(descriptor, F_GETFD) >= 0);
}
