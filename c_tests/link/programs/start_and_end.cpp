// The order of constructors and destructors, when the program ends by calling `exit`.
#include <cstdio>
#include <cstdlib>

namespace {
struct Noisy {
  const char *name;
  explicit Noisy(const char *name) : name(name) { std::printf("+%s\n", name); }
  ~Noisy() { std::printf("-%s\n", name); }
} global("global");

__attribute__((constructor(300))) void start_300() { std::puts("start 300"); }
__attribute__((destructor(300))) void end_300() { std::puts("end 300"); }
__attribute__((destructor)) void end() { std::puts("end"); }
} // namespace

int main() {
  std::atexit([] { std::puts("first handler"); });
  static Noisy local("local");
  std::atexit([] { std::puts("second handler"); });
  std::exit(42);
}
