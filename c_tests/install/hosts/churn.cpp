// Modules of many sizes come and go, and exceptions cross them. Each argument is an object with
// `void relay(void (*)())`. Prints how many were caught, first in Jitney's memory and then in the host's.
#include <jitney.hpp>

#include <cstdio>
#include <random>
#include <sys/mman.h>
#include <vector>

static std::mt19937 numbers(1);
static const uint64_t PAGE = 4096, BOUNDARY = 0x2345ull << 32;

// The first module's code follows one read-only page, and so starts at a multiple of 4 GiB. The others go anywhere in
// a range that is small enough to be used again and again.
static jitney_error *map(void *, uint64_t size, uint64_t *address) {
  for (*address = BOUNDARY - PAGE;; *address = BOUNDARY + numbers() % 4096 * PAGE) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    if (mmap(reinterpret_cast<void *>(*address), size, PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED) return nullptr;
  }
}

static jitney_error *protect(void *, uint64_t address, uint64_t size, jitney_protection protection) {
  return mprotect(reinterpret_cast<void *>(address), size, protection) ? jitney_error_new("mprotect") : nullptr;
}

static void unmap(void *, uint64_t address, uint64_t size) { munmap(reinterpret_cast<void *>(address), size); }

static int crosses(jitney::Module module) {
  try {
    module.lookup<void(void (*)())>("relay")([] { throw 1; });
  } catch (int one) {
    return one;
  }
  return 0;
}

int main(int argc, char **argv) {
  for (bool is_hosts : {false, true}) {
    jitney::SessionOptions settings;
    if (is_hosts)
      jitney::check(jitney_session_options_set_memory_mapper(settings.get(), map, protect, unmap, nullptr, nullptr));
    jitney::Session session(settings.get());
    jitney::ModuleOptions options;
    jitney::check(jitney_module_options_set_private(options.get(), true));
    auto add = [&](int file) { return session.main_library().add_file(argv[file], options.get()); };
    std::vector<jitney::Module> live{add(1)};
    if (is_hosts && reinterpret_cast<uint64_t>(live[0].lookup<void()>("relay")) != BOUNDARY) return 1;
    int caught = crosses(live[0]);
    for (int round = 0; round < 2000; round++) {
      live.push_back(add(1 + numbers() % (argc - 1)));
      caught += crosses(live.back()) + crosses(live[numbers() % live.size()]);
      if (live.size() > 60) {
        std::swap(live.back(), live[numbers() % live.size()]);
        live.back().remove(), live.pop_back();
      }
    }
    std::printf("%d\n", caught);
  }
}
