// A child that returns from `main` is a program of its own.
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static int value = 1;

__attribute__((destructor)) static void end(void) { printf("ended with %d\n", value); }

int main(void) {
  int status;
  if (!fork()) return value = 7;
  wait(&status);
  printf("child %d\n", WEXITSTATUS(status));
  return 42;
}
