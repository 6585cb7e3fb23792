// Code gets hot, and is first called, inside the handlers of signals that the program raises itself.
// without: --executor
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static volatile unsigned total;
static sigjmp_buf escape;

__attribute__((noinline)) static unsigned mix(unsigned x) { return x * 31 + 7; }

static void count(int number) {
  for (int i = 0; i < 50; i++) total = mix(total) + number;
}

static void recover(int number) { count(number), siglongjmp(escape, 1); }

int main(void) {
  signal(SIGUSR1, count), signal(SIGSEGV, recover);
  for (int i = 0; i < 20; i++) raise(SIGUSR1);
  for (volatile int i = 0; i < 20; i++)
    if (!sigsetjmp(escape, 1)) *(volatile int *)8 = i;
  // No thread of the JIT's may take a signal that the program has blocked.
  sigset_t set;
  int number;
  sigemptyset(&set), sigaddset(&set, SIGUSR2), sigprocmask(SIG_BLOCK, &set, NULL);
  kill(getpid(), SIGUSR2), sigwait(&set, &number);
  printf("%u %d\n", total, number);
  return 42;
}
