// Thread-locals with constructors and destructors, one that modules share, and libstdc++'s own.
#include <cstdio>
#include <mutex>
#include <thread>

struct Noisy {
  const char *name;
  explicit Noisy(const char *name) : name(name) { std::printf("+%s\n", name); }
  ~Noisy() { std::printf("-%s\n", name); }
};

inline thread_local int shared = 5;
int bump_shared();

static Noisy global("global");
thread_local Noisy first("first");

static void work() {
  static std::once_flag once;
  std::call_once(once, [] { std::puts("once"); });
  std::puts(first.name);
  thread_local Noisy second("second");
  shared += 10;
  std::printf("%d\n", bump_shared());
}

int main() {
  std::thread(work).join();
  work();
  return 42;
}
