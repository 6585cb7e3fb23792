/* Hot code never enters Jitney, so it can run anywhere and be left at any instruction. */
#include "hot.h"

#include <pthread.h>
#include <setjmp.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <ucontext.h>

enum { SPINNERS = 16 };

/* Each `spinN` adds up numbers for ever, checks the sum, and says whether it is running optimized. */
static void add_spinners(void (*spinners[])(volatile int *)) {
  char *source = "static int known(int x) { return __builtin_constant_p(x); }\n";
  for (int i = 0; i < SPINNERS; i++)
    source = format("%s void spin%d(volatile int *is_fast) { for (volatile unsigned long n = 0, sum = 0;; sum += ++n * %d) {"
                    "  if (n < 1 << 28 && sum != n * (n + 1) / 2 * %d) __builtin_trap(); *is_fast = known(3); } }\n", source, i, i + 1, i + 1);
  add("spinners", compile(UNOPTIMIZED " -x c", source));
  for (int i = 0; i < SPINNERS; i++) spinners[i] = lookup(format("spin%d", i));
}

static void on_alarm(void (*handler)(int), int flags) {
  CHECK(!sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL));
}

static void alarm_in(int microseconds) { setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = microseconds}, NULL); }

static volatile int is_fast[SPINNERS];

static bool all_are_fast(void) {
  for (int i = 0; i < SPINNERS; i++)
    if (!is_fast[i]) return false;
  return true;
}

static sigjmp_buf timeout;
static void time_out(int number) { siglongjmp(timeout, number); }

TEST(a_timer_leaves_hot_loops_by_siglongjmp) {
  void (*spinners[SPINNERS])(volatile int *);
  START(.background = true, .calls = 50, .iterations = 50);
  add_spinners(spinners);
  on_alarm(time_out, 0);
  double end = milliseconds() + 60000;
  for (volatile int round = 0; round < 4000 || !all_are_fast(); round++) {
    CHECK(milliseconds() < end);
    if (!sigsetjmp(timeout, 1)) alarm_in(5 + round * 7 % 90), spinners[round % SPINNERS](&is_fast[round % SPINNERS]);
  }
}

static ucontext_t scheduler, fibers[SPINNERS];
static volatile int running;
static void preempt(int number) { (void)number, swapcontext(&fibers[running], &scheduler), alarm_in(20 + running); }
static void begin_fiber(void (*spinner)(volatile int *)) { alarm_in(20), spinner(&is_fast[running]); }

TEST(a_handler_switches_between_hot_loops) {
  static char stacks[SPINNERS][64 << 10];
  void (*spinners[SPINNERS])(volatile int *);
  START(.background = true, .iterations = 50);
  add_spinners(spinners);
  on_alarm(preempt, 0);
  for (int i = 0; i < SPINNERS; i++) {
    getcontext(&fibers[i]);
    fibers[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = sizeof stacks[i]};
    makecontext(&fibers[i], (void (*)(void))begin_fiber, 1, spinners[i]);
  }
  double end = milliseconds() + 60000;
  for (volatile int round = 0; round < 4000 || !all_are_fast(); round++) {
    CHECK(milliseconds() < end);
    running = round % SPINNERS, swapcontext(&scheduler, &fibers[running]);
  }
}

static int (*volatile in_handler)(void);
static volatile int handler_is_fast, ticks;

static void call_in_handler(int number) {
  for (int i = 0; i < 10 * number; i++) handler_is_fast = in_handler();
  ticks++;
}

/* With SA_NODEFER nothing shows that a handler is running. */
TEST(code_gets_hot_in_a_handler_that_interrupts_malloc) {
  static void *volatile blocks[32];
  START(.background = true, .calls = 100);
  on_alarm(call_in_handler, SA_NODEFER | SA_RESTART);
  for (int module = 0; module < 10; module++) {
    in_handler = add_quick(NULL), handler_is_fast = 0;
    for (double end = milliseconds() + 60000; !handler_is_fast;) {
      CHECK(milliseconds() < end);
      int before = ticks;
      alarm_in(30);
      for (unsigned i = 0; ticks == before; i++) free(blocks[i % 32]), blocks[i % 32] = malloc(2000 + i * 41 % 3000);
    }
  }
}

TEST(a_hot_loop_is_cancelled_at_any_instruction) {
  START(.background = true, .iterations = 20);
  add("m", C_IR(int pthread_setcanceltype(int, int *);
                static int known(int x) { return __builtin_constant_p(x); }
                void *spin(volatile int *state) { for (pthread_setcanceltype(1, 0);;) *state = 1 + known(3); }));
  volatile int state = 0;
  double end = milliseconds() + 60000;
  for (int round = 0; round < 50 || state != 2; round++) {
    pthread_t thread;
    void *result;
    state = 0;
    CHECK(milliseconds() < end && !pthread_create(&thread, NULL, lookup("spin"), (void *)&state));
    SOON(state);
    CHECK(!pthread_cancel(thread) && !pthread_join(thread, &result) && result == PTHREAD_CANCELED);
  }
}

TEST(a_loop_gets_hot_and_moves_on_a_tiny_stack) {
  enum { SIZE = 1024, PAINT = 0x5a };
  static _Alignas(16) char memory[64 << 10];
  ucontext_t caller, fiber;
  START(.background = true, .iterations = 1000);
  add("m", C_IR(static int known(int x) { return __builtin_constant_p(x); }
                void until_fast(void) { for (volatile long rounds = 0; !known(3);) rounds++; }));
  memset(memory, PAINT, sizeof memory);
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = memory + sizeof memory - SIZE, .ss_size = SIZE}, fiber.uc_link = &caller;
  makecontext(&fiber, lookup("until_fast"), 0);
  alarm(60), swapcontext(&caller, &fiber);
  for (size_t i = 0; i < sizeof memory - SIZE; i++) EQUAL(memory[i], PAINT);
}

TEST(code_that_gets_hot_with_no_memory_left_waits_until_there_is_some) {
  struct rlimit before;
  START(.background = true, .calls = 10);
  int (*f)(void) = add_quick(NULL), fast = 0;
  CHECK(!getrlimit(RLIMIT_AS, &before) && !setrlimit(RLIMIT_AS, &(struct rlimit){1 << 20, before.rlim_max}));
  for (double end = milliseconds() + 300; milliseconds() < end;) fast |= f();
  CHECK(!setrlimit(RLIMIT_AS, &before) && !fast);
  /* After so many calls it rings seldom, so there is no pause between them. */
  for (double end = milliseconds() + 60000; !f();) CHECK(milliseconds() < end);
}

TEST(no_thread_of_jitneys_takes_a_signal) {
  sigset_t all;
  START(.background = true, .calls = 10);
  int (*f)(void) = add_quick(NULL);
  sigfillset(&all), sigprocmask(SIG_BLOCK, &all, NULL);
  for (int number = 1, taken; number < SIGRTMAX || !f(); number = number % SIGRTMAX + 1) {
    f();
    if (number == SIGKILL || number == SIGSTOP || (number > SIGSYS && number < SIGRTMIN)) continue;
    CHECK(!kill(getpid(), number) && !sigwait(&all, &taken) && taken == number);
  }
}

static long wakings_of_other_threads(void) {
  shell(format("cd /proc/%d/task && for t in *; do test $t = %d || grep ctxt $t/status; done |"
               "awk '{ n += $2 } END { print n + 0 }' > \"$OLDPWD/wakings\"", getpid(), getpid()));
  return atol(read_blob("wakings").bytes);
}

TEST(the_watcher_sleeps_while_nothing_is_hot) {
  START(.background = true, .calls = 1000);
  int (*f)(void) = add_quick(NULL);
  long before;
  SOON((before = wakings_of_other_threads()) > 0);
  for (int i = 0; i < 300; i++) EQUAL(f(), 0), usleep(1000);
  CHECK(wakings_of_other_threads() - before <= 2);
}

static void *until_fast(void *f) {
  usleep(20000);
  SOON(((int (*)(void))f)());
  return note("fast"), NULL;
}

static void *add_and_go_on(void *unused) {
  START(.background = true, .calls = 10);
  return (void)unused, until_fast(add_quick(NULL));
}

static void exit_with_notes(void) { _exit(strcmp(take_notes(), "fast") ? 1 : 42); }

TEST(a_program_ends_with_its_last_thread) {
  EITHER(main_adds) {
    pid_t child = fork();
    if (!child) {
      pthread_t thread;
      alarm(60), atexit(exit_with_notes);
      if (main_adds) START(.background = true, .calls = 10);
      CHECK(!pthread_create(&thread, NULL, main_adds ? until_fast : add_and_go_on, main_adds ? add_quick(NULL) : NULL));
      pthread_exit(NULL);
    }
    EQUAL(status_of(child), 42);
  }
}

TEST(a_forked_child_has_no_thread_until_it_asks) {
  START(.background = true, .calls = 10);
  int (*f)(void) = add_quick(NULL);
  EITHER(by_adding) {
    pid_t child = fork();
    if (!child) {
      for (int i = 0; i < 100; i++) EQUAL(f(), 0);
      shell(format("test $(ls /proc/%d/task | wc -l) = 1", getpid()));
      if (by_adding) add_quick(NULL);
      else OK(jitney_session_wait_for_tasks(session()));
      SOON(f());
      end_session(), _exit(42);
    }
    EQUAL(status_of(child), 42);
  }
  CHECK(!f());
  SOON(f());
}
