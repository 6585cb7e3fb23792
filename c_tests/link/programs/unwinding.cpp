// Backtraces, cancellation and `pthread_exit` pass through C++, C and the C library's callbacks.
#include <cxxabi.h>
#include <execinfo.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "exceptions.h"

extern "C" {
void through_qsort(void (*callback)()), with_cleanup(void (*callback)());
void *return_addresses[4];
}

static void trace(int) {
  void *frames[64], **end = frames + backtrace(frames, 64);
  for (void *address : return_addresses) std::printf("%d", std::find(frames, end, address) != end);
  std::puts(" frames found");
}

__attribute__((noinline)) static void outermost() {
  return_addresses[0] = __builtin_return_address(0);
  through_qsort([] {
    return_addresses[3] = __builtin_return_address(0);
    trace(0);
    std::signal(SIGUSR1, trace), std::raise(SIGUSR1);
  });
  std::puts("traced");
}

static void (*end_thread)();

static void *work(void *) {
  Scope scope{"thread"};
  try {
    with_cleanup([] {
      Scope scope{"callback"};
      through_qsort(end_thread);
    });
  } catch (abi::__forced_unwind &) {
    std::puts("forced");
    throw;
  }
  return nullptr;
}

static void run_thread(void (*end)()) {
  pthread_t thread;
  void *result;
  end_thread = end;
  pthread_create(&thread, nullptr, work, nullptr);
  pthread_join(thread, &result);
  std::printf("joined %ld\n", (long)result);
}

int main() {
  outermost();
  run_thread([] { pthread_cancel(pthread_self()), pause(); });
  run_thread([] { pthread_exit((void *)7); });
  try {
    through_qsort([] { throw Failure(42); });
  } catch (const Failure &failure) {
    return failure.code;
  }
}
