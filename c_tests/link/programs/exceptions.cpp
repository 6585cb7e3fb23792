// Exceptions, virtual calls and templates across modules and libstdc++.
#include "exceptions.h"

#include <vector>

int main() {
  try {
    Scope scope{"main"};
    throw_through([] { throw Failure(twice(21)); });
  } catch (const std::exception &error) {
    std::printf("%s %d\n", error.what(), dynamic_cast<const Failure &>(error).code);
  }
  try {
    throw_through([] { (void)std::vector<int>(1).at(5); });
  } catch (const std::out_of_range &) {
    std::printf("out of range after %d\n", twice(0));
  }
  return 42;
}
