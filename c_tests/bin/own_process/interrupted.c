/* A thread that is busy with the loader is interrupted by a profiler's handler, and by another thread's `fork`. */
#include "check.h"

#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

int variable;
static atomic_int is_done, samples;

static void find_variable(void) {
  Dl_info info;
  CHECK(dladdr(&variable, &info) && dlsym(RTLD_DEFAULT, info.dli_sname) == &variable);
}

static int stop(struct dl_phdr_info *object, size_t size, void *unused) { return 1; }
static void sample(int number) { samples += dl_iterate_phdr(stop, NULL); }

static void *search(void *by_name) {
  for (Dl_info info; !is_done;) by_name ? find_variable() : (void)dladdr(&variable, &info);
  return NULL;
}

int main(void) {
  pthread_t thread;
  alarm(60), find_variable(), sample(0), signal(SIGUSR1, sample);
  CHECK(!pthread_create(&thread, NULL, search, NULL));
  while (samples < 50) pthread_kill(thread, SIGUSR1), usleep(100);
  is_done = 1, pthread_join(thread, NULL), is_done = 0;

  CHECK(!pthread_create(&thread, NULL, search, ""));
  for (int round = 0, status; round < 50; round++) {
    if (!fork()) alarm(20), find_variable(), _exit(0);
    CHECK(wait(&status) > 0 && status == 0);
  }
  is_done = 1, pthread_join(thread, NULL);
  return 42;
}
