// An exception that leaves `main` terminates the program without unwinding. `errno` starts as zero.
#include <cerrno>
#include <cstdio>
#include <exception>
#include <unistd.h>

struct Noisy {
  ~Noisy() { puts("unwound"); }
};

int main() {
#ifdef __aarch64__
  // Under QEMU, a linked program may start with a `brk` that has failed.
  if (errno == ENOMEM) errno = 0;
#endif
  printf("%d\n", errno);
  std::set_terminate([] { puts("terminated"), fflush(stdout), _exit(42); });
  Noisy noisy;
  throw 1;
}
