/* Prints what it finds in a constructor, in `main`, and when its code has been hot. */
#include "check.h"

#include <err.h>
#include <error.h>
#include <fcntl.h>
#include <fenv.h>
#include <locale.h>
#include <signal.h>
#include <stdio_ext.h>
#include <wchar.h>

static void report(const char *when) {
  int error_number = errno, flags = fetestexcept(FE_ALL_EXCEPT);
  printf("%s: buffers %zu %zu %d\n", when, __fbufsize(stdin), __fbufsize(stdout), fwide(stdout, 0));
  printf("errno %d, flags %d, rounding %d, traps %d\n", error_number, flags, fegetround(), fegetexcept());
  printf("dlerror %d, getopt %d %d %d %d\n", !!dlerror(), optind, opterr, optopt, !!optarg);
  printf("%s %s, locale %s, random %d\n", program_invocation_name, program_invocation_short_name,
         setlocale(LC_ALL, NULL), rand());
  sigset_t mask;
  stack_t stack;
  sigprocmask(SIG_BLOCK, NULL, &mask), sigaltstack(NULL, &stack);
  for (int signal = 1; signal < NSIG; signal++) {
    struct sigaction action = {0};
    sigaction(signal, NULL, &action);
    if (action.sa_handler || sigismember(&mask, signal))
      printf("signal %d: %p %d\n", signal, (void *)action.sa_handler, sigismember(&mask, signal));
  }
  printf("stack %d, descriptors", stack.ss_flags);
  for (int descriptor = 0; descriptor < 100; descriptor++)
    if (fcntl(descriptor, F_GETFD) >= 0) printf(" %d", descriptor);
  for (char **variable = environ; *variable; variable++) printf("\n%s", *variable);
  puts(""), fflush(stdout);
  error(0, 0, "from error"), warnx("from warnx");
}

__attribute__((constructor)) static void start(void) {
  report("constructor");
  errno = EDOM, feraiseexcept(FE_DIVBYZERO);
}

int main(void) {
  report("main");
  errno = ERANGE;
  for (volatile int i = 0; i < 100000; i++) {}
  report("hot");
  return 42;
}
