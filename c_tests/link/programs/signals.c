// A signal that the program blocks waits for it: no thread of the runtime takes it.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static volatile sig_atomic_t handled;
static void handle(int number) { handled = number; }

int main(void) {
  sigset_t set;
  struct sigaction action;
  sigprocmask(SIG_BLOCK, NULL, &set);
  sigaction(SIGPIPE, NULL, &action);
  printf("%d %d\n", sigismember(&set, SIGTERM), action.sa_handler == SIG_DFL);

  int taken;
  sigemptyset(&set), sigaddset(&set, SIGTERM);
  sigprocmask(SIG_BLOCK, &set, NULL);
  kill(getpid(), SIGTERM);
  usleep(20000);
  sigwait(&set, &taken);

  // With one thread, the handler has run when `kill` returns.
  signal(SIGUSR1, handle);
  kill(getpid(), SIGUSR1);
  printf("%d %d\n", taken, handled);
  return 42;
}
