/* An allocator with a lock serves threads that throw, have thread-locals and end, and then a forked child. */
#include "check.h"

#include <mutex>
#include <stdexcept>
#include <string>
#include <sys/wait.h>
#include <thread>

alignas(16) static char room[64 << 20];
static size_t used;
static std::mutex lock;

extern "C" {
void *malloc(size_t size) {
  std::lock_guard<std::mutex> held(lock);
  auto *block = (size_t *)(room + used);
  used += (size + 31) & -16;
  *block = size;
  return block + 2;
}
void free(void *block) { CHECK(!block || ((char *)block > room && (char *)block < room + sizeof room)); }
void *calloc(size_t count, size_t size) { return malloc(count * size); }
void *realloc(void *block, size_t size) {
  free(block);
  return block ? memcpy(malloc(size), block, std::min(size, ((size_t *)block)[-2])) : malloc(size);
}
}

static thread_local std::string text(100, 'x');

static void work() {
  for (int i = 0; i < 10000; i++) try {
      std::string longer = text + std::to_string(i);
      if (i % 500 == 0) throw std::runtime_error(longer);
    } catch (const std::exception &error) {
      CHECK(error.what() > room && error.what() < room + sizeof room);
    }
}

int main() {
  for (int round = 0; round < 2; round++) {
    std::thread one(work), other(work);
    one.join(), other.join();
  }
  if (!fork()) free(strdup("child")), exit(42);
  int status;
  wait(&status);
  return WEXITSTATUS(status);
}
