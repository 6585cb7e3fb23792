// A signal handler throws out of instructions that were rewritten to reach `far`, whose page may not be touched. Each
// object has `int f(int which, int)`, which says what it caught. Prints the sum of their answers.
#include <jitney.hpp>

#include <csignal>
#include <cstdio>
#include <sys/mman.h>

static long near;

int main(int argc, char **argv) {
  struct sigaction action = {};
  action.sa_handler = [](int) { throw 100; };
  action.sa_flags = SA_NODEFER;
  sigaction(SIGSEGV, &action, nullptr);
  void *far = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int file = 1; file < argc; file++) {
    int sum = 0;
    // Whichever the module is placed beside, it takes a detour to the other.
    for (bool is_swapped : {false, true}) {
      jitney::Session session;
      session.main_library().define(is_swapped ? "b" : "a", &near);
      session.main_library().define(is_swapped ? "a" : "b", far);
      auto f = session.main_library().add_file(argv[file]).lookup<int(int, int)>("f");
      for (int which = 0; which < 4; which++) sum += f(which, 7);
    }
    std::printf("%d\n", sum);
  }
}
