/* Replaces only the plain and the aligned `new` and `delete`, to which libstdc++'s other forms must lead. */
#include "check.h"

#include <new>
#include <sstream>
#include <stdexcept>
#include <string>

static long made, ended;
static const size_t mark = 0x5eed;

void *operator new(size_t size, std::align_val_t) {
  CHECK(gettid() == getpid());
  if (size > 1 << 30) throw std::bad_alloc();
  auto *block = (size_t *)aligned_alloc(64, size + 64) + 8;
  block[-1] = mark, made++;
  return block;
}
void operator delete(void *block, std::align_val_t) noexcept {
  if (!block) return;
  CHECK(gettid() == getpid() && ((size_t *)block)[-1] == mark);
  ended++;
  free((size_t *)block - 8);
}
void *operator new(size_t size) { return operator new(size, std::align_val_t()); }
void operator delete(void *block) noexcept { operator delete(block, std::align_val_t()); }

struct alignas(64) Aligned {
  char byte;
};
static std::string lasting(100, 'x');
static void *volatile kept;

int main() {
  for (int i = 0; i < 20000; i++) {
    std::string text;
    text.append(100, 'x').append(lasting);
    if (i % 2000 == 0) usleep(2000);
  }
  std::ostringstream stream;
  stream << lasting << 1.5 << lasting;
  delete[] (char *)(kept = new char[9]);
  delete (int *)(kept = new (std::nothrow) int);
  delete[] (Aligned *)(kept = new Aligned[3]);
  CHECK(!(kept = new (std::nothrow) char[1ul << 31]));
  try {
    (void)lasting.at(100);
  } catch (const std::out_of_range &error) {
    lasting += error.what();
  }
  printf("%ld made, %ld ended\n", made, ended);
  return 42;
}
