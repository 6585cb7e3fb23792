#include <cstdio>
#include <stdexcept>

struct Failure : std::exception {
  int code;
  explicit Failure(int code) : code(code) {}
  const char *what() const noexcept override { return "failure"; }
};

struct Scope {
  const char *name;
  ~Scope() { std::printf("leaving %s\n", name); }
};

template <class T> T twice(T value) {
  static int calls;
  return 2 * value + calls++;
}

void throw_through(void (*callback)());
