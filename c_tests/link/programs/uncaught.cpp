// An exception that leaves `main` terminates the program without unwinding. `errno` starts as zero.
#include <cerrno>
#include <cstdio>
#include <exception>
#include <unistd.h>

struct Noisy {
  ~Noisy() { puts("unwound"); }
};

int main() {
  printf("%d\n", errno);
  std::set_terminate([] { puts("terminated"), fflush(stdout), _exit(42); });
  Noisy noisy;
  throw 1;
}
