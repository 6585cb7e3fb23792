/* A thread is cancelled only where it expects to be, and the first thread can be joined. */
#include "check.h"

static pthread_t first;
static volatile int count;

/* Its first call and its being hot both bring Jitney in. */
__attribute__((noinline)) static void step(void) { count++; }

static void *work(void *unused) {
  pthread_cancel(pthread_self());
  for (int i = 0; i < 100000; i++) step();
  pthread_testcancel();
  return unused;
}

static void *finish(void *unused) {
  void *result;
  CHECK(!pthread_cancel(first) && !pthread_join(first, &result) && result == PTHREAD_CANCELED);
  return unused;
}

static void end(void) { _exit(42); }

int main(void) {
  pthread_t thread;
  void *result;
  alarm(60), atexit(end), first = pthread_self();
  CHECK(!pthread_create(&thread, NULL, work, NULL) && !pthread_join(thread, &result));
  CHECK(result == PTHREAD_CANCELED && count == 100000);
  CHECK(!pthread_create(&thread, NULL, finish, NULL));
  for (;;) pause();
}
