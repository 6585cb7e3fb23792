/* Catches what libc++ throws. */
#include <iostream>
#include <new>
#include <stdexcept>
#include <string>

static void *volatile kept;

int main() {
  try {
    kept = operator new(1ul << 60);
  } catch (const std::bad_alloc &error) {
    std::cout << error.what() << '\n';
  }
  try {
    return std::stoi("no number");
  } catch (const std::logic_error &error) {
    std::cout << error.what() << ' ' << !!dynamic_cast<const std::invalid_argument *>(&error) << '\n';
  }
  return 42;
}
