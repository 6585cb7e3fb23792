/* Each thread first uses a library's thread-locals in a signal handler, where nothing may be allocated. */
#include "check.h"

#include <malloc.h>
#include <signal.h>
#include <threads.h>

extern __thread int shared_count;
int library_count(void);
static volatile int sum;

static void handle(int number) { sum += library_count() + ++shared_count; }

static void *work(void *unused) {
  size_t before = mallinfo2().uordblks;
  raise(SIGUSR1);
  CHECK(mallinfo2().uordblks == before);
  return unused;
}

int main(void) {
  pthread_t thread;
  signal(SIGUSR1, handle);
  work(NULL);
  CHECK(!pthread_create(&thread, NULL, work, NULL) && !pthread_join(thread, NULL));
  CHECK(!thrd_create(&thread, (thrd_start_t)work, NULL) && !thrd_join(thread, NULL));
  return 36 + sum;
}
