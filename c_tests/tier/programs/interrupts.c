// Code gets hot in a handler that interrupts malloc, on a small stack. Nothing can be compiled on that thread.
// without: --no-background --lazy --executor
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

enum { TICKS = 100 };
static volatile unsigned total, ticks;

__attribute__((noinline)) static unsigned mix(unsigned x) { return x * 31 + 7; }

static void tick(int number) {
  if (ticks == TICKS) return;
  for (int i = 0; i < 5000; i++) total = mix(total) + number;
  ticks++;
}

int main(void) {
  static char stack[32 << 10];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick, .sa_flags = SA_ONSTACK | SA_RESTART}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
  for (void *volatile block; ticks < TICKS; free(block)) block = malloc(5000);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
  printf("%u\n", total);
  return 42;
}
