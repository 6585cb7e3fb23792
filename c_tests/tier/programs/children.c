// The program forks while its hot code is being optimized, and other code gets hot in the children.
// without: --executor
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static unsigned total;

__attribute__((noinline)) static unsigned in_both(unsigned x) { return x * 31 + 7; }
__attribute__((noinline)) static unsigned in_children(unsigned x) { return x ^ x >> 3; }

static void child(int number) {
  for (int i = 0; i < 200000; i++) total = in_children(in_both(total));
  printf("child %d %u\n", number, total);
  exit(number);
}

int main(void) {
  for (int number = 0; number < 3; number++) {
    for (int i = 0; i < 200000; i++) total = in_both(total);
    fflush(stdout);
    int status;
    if (!fork()) child(number);
    wait(&status);
    printf("parent %d %u\n", status, in_children(total));
  }
  return 42;
}
