/* Reoptimization: when it is requested, and where it runs. */
#include "probe.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

TEST(thresholds_are_positive) {
  jitney_session_options *options;
  OK(jitney_session_options_new(&options));
  FAILS(jitney_session_options_set_tier_thresholds(options, 0, 1), INVALID_ARGUMENT, "");
  FAILS(jitney_session_options_set_tier_thresholds(options, 1, 0), INVALID_ARGUMENT, "");
  jitney_session_options_free(options);
}

TEST(a_child_of_vfork_leaves_the_work_to_its_parent) {
  START(.background = true, .calls = 5);
  jitney_module *module = add_probe();
  int (*f)(void) = lookup("f"), status;
  if (!vfork()) {
    for (int i = 0; i < 6; i++) f();
    _exit(0);
  }
  CHECK(wait(&status) > 0 && status == 0);
  OK(jitney_session_wait_for_tasks(session()));
  EQUAL(version(module), 2);
}

TEST(what_forbids_optimization_is_left_alone) {
  START(.calls = 2, .iterations = 2);
  jitney_module *module = add("m", compile(CLANG " -c -emit-llvm -x c", "int f(void) { int n = 0; while (n < 99) n++; return n; }"));
  for (int i = 0; i < 9; i++) EQUAL(call("f"), 99);
  CHECK(version(module) == 1 && STATISTIC(LOOP_REPLACEMENTS) == 0);
  const char *reason;
  SAME_TEXT(jitney_session_stuck_function(session(), 0, &reason), "f");
  SAME_TEXT(reason, "it is marked optnone");
  CHECK(STATISTIC(STUCK_FUNCTIONS) == 1 && !jitney_session_stuck_function(session(), 1, NULL) && !jitney_session_stuck_function(NULL, 0, NULL));
}

TEST(the_nth_call_makes_a_request) {
  EITHER(lazy) EITHER(remote) EITHER(background) {
    START(.lazy = lazy, .remote = remote, .background = background, .calls = 5);
    jitney_module *module = add_probe();
    void *f = lookup("f");
    for (int i = 1; i < 5; i++) EQUAL(call_with("f", 0), 0);
    OK(jitney_session_wait_for_tasks(session()));
    CHECK(version(module) == 1 && STATISTIC(REOPTIMIZATIONS) == 0);
    call_with("f", 0);
    OK(jitney_session_wait_for_tasks(session()));
    uint64_t settled = version(module);
    for (int i = 0; i < 20; i++) EQUAL(call_with("f", 0), 1);
    OK(jitney_session_wait_for_tasks(session()));
    CHECK(settled > 1 && version(module) == settled && STATISTIC(REOPTIMIZATIONS) == settled - 1 && lookup("f") == f);
    REMOVE_ALL(module);
  }
}

TEST(a_hot_loop_is_replaced_while_it_runs) {
  Blob ir = C_IR(static int known(int x) { return __builtin_constant_p(x); }
                 int slow_rounds(int n) { int slow = 0; for (int i = 0; i < n; i++) slow += !known(3); return slow; });
  EITHER(lazy) EITHER(remote) EITHER(has_run) {
    START(.lazy = lazy, .remote = remote, .iterations = 100);
    jitney_module *module = add("m", ir);
    if (has_run) EQUAL(call_with("slow_rounds", 10), 10);
    EQUAL(STATISTIC(LOOP_REPLACEMENTS), 0);
    /* For a function that has run before, the first request only makes a new body. */
    int slow = 10 * has_run + call_with("slow_rounds", 100000);
    CHECK(abs(slow - 100 * (1 + has_run)) <= 2);
    EQUAL(STATISTIC(LOOP_REPLACEMENTS), 1);
    EQUAL(version(module), 1 + STATISTIC(REOPTIMIZATIONS));
    REMOVE_ALL(module);
  }
}

TEST(a_recursion_reaches_the_new_version_before_it_returns) {
  Blob ir = C_IR(static int known(int x) { return __builtin_constant_p(x); }
                 int slow_levels(int n) { return n ? !known(3) + slow_levels(n - 1) : 0; });
  EITHER(lazy) {
    START(.lazy = lazy, .calls = 10);
    add("m", ir);
    EQUAL(call_with("slow_levels", 1000), 10);
  }
}

TEST(the_host_asks_any_number_of_times_but_not_for_a_stale_version) {
  EITHER(lazy) EITHER(remote) EITHER(background) {
    START(.lazy = lazy, .remote = remote, .background = background);
    jitney_module *module = add_probe();
    reoptimize(module);
    EQUAL(call_with("f", 0), 1);
    uint64_t bytes = STATISTIC(CODE_BYTES);
    reoptimize(module), reoptimize(module);
    for (uint64_t asked = 0; asked < 7; asked++)
      if (asked != 4) OK(jitney_module_reoptimize(module, asked));
    OK(jitney_session_wait_for_tasks(session()));
    CHECK(version(module) == 4 && STATISTIC(REOPTIMIZATIONS) == 3 && STATISTIC(CODE_BYTES) == bytes);
    OK(jitney_module_release_code(module, UINT64_MAX));
    CHECK(STATISTIC(CODE_BYTES) <= bytes && call_with("f", 0) == 1);
    REMOVE_ALL(module);
  }
}

static jitney_error *record_thread(void *thread, jitney_revision *revision) {
  *(pthread_t *)thread = pthread_self();
  return jitney_revision_optimize(revision, 2);
}

static void check_one_thread(void) { shell("test $(ls /proc/$PPID/task | wc -l) = 1"); }

TEST(only_background_work_takes_a_thread) {
  START(.compiler = JITNEY_COMPILER_LLVM, .background = true);
  add_probe();
  EQUAL(call("f"), 1);
  check_one_thread();
  EITHER(background) {
    pthread_t worker;
    START(.background = background);
    set_hook(record_thread, &worker);
    reoptimize(add_probe());
    EQUAL(call("f"), 1);
    EQUAL(!pthread_equal(worker, pthread_self()), background);
    if (!background) check_one_thread();
  }
}

static jitney_task *held[16];
static _Atomic int held_count;

static void hold(void *unused, jitney_task *task) { (void)unused, held[held_count] = task, held_count++; }
static void run_inline(void *unused, jitney_task *task) { (void)unused, jitney_task_run(task); }
static void *run_task(void *task) { return jitney_task_run(task), NULL; }

static void run_held(void) {
  while (held_count) jitney_task_run(held[--held_count]);
}

static jitney_module *probe_with_a_held_task(void) {
  START(.background = true, .calls = 2);
  OK(jitney_session_set_work_queue(session(), hold, "queue", (jitney_destructor)note));
  jitney_module *module = add_probe();
  for (int i = 0; i < 100; i++) EQUAL(call("f"), 0);
  while (!held_count) usleep(100);
  return module;
}

static void count_and_run(void *count, jitney_task *task) { ++*(int *)count, jitney_task_run(task); }

TEST(a_loop_that_cannot_move_is_named_and_gets_one_task) {
  int tasks = 0;
  const char *reason;
  START(.iterations = 10);
  OK(jitney_session_set_work_queue(session(), count_and_run, &tasks, NULL));
  jitney_module *module = add("m", C_IR(int f(int n, ...) { __builtin_va_list rest; volatile int i = 0; while (i < n) i++;
                                                            __builtin_va_start(rest, n); return i + __builtin_va_arg(rest, int); }));
  int (*f)(int, ...) = lookup("f");
  EQUAL(f(1000, 1), 1001);
  SAME_TEXT(jitney_session_stuck_function(session(), 0, &reason), "f");
  CHECK(strstr(reason, "loop cannot move") && tasks == 1 && version(module) == 1);
  CHECK(f(1000, 2) == 1002 && version(module) == 2);
}

TEST(the_hosts_queue_decides_when_work_is_done) {
  jitney_module *module = probe_with_a_held_task();
  run_held();
  EQUAL(call("f"), 1);
  OK(jitney_session_set_work_queue(session(), run_inline, NULL, NULL));
  SAME_TEXT(take_notes(), "queue");
  reoptimize(module);
  OK(jitney_session_set_work_queue(session(), NULL, NULL, NULL));
  reoptimize(module);
  REMOVE_ALL(module);
}

TEST(a_task_may_run_after_its_module_or_session_has_gone) {
  OK(jitney_module_remove(probe_with_a_held_task()));
  run_held();
  EQUAL(live_bytes() + STATISTIC(REOPTIMIZATIONS), 0);
  probe_with_a_held_task();
  end_session();
  run_held();
  SAME_TEXT(take_notes(), "queue queue");
}

TEST(a_request_goes_stale_in_the_queue) {
  START();
  OK(jitney_session_set_work_queue(session(), hold, NULL, NULL));
  jitney_module *module = add_probe();
  for (int i = 0; i < 3; i++) OK(jitney_module_reoptimize(module, 1));
  run_held();
  EQUAL(version(module), 2);
}

static sem_t entered, may_leave;

/* A removal may wait for the hook or not, so the hook goes on after a while. Either order must work. */
static jitney_error *linger(void *unused, jitney_revision *revision) {
  static _Atomic int inside;
  struct timespec deadline;
  (void)unused;
  EQUAL(++inside, 1);
  note("hook");
  sem_post(&entered);
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_nsec += 200000000;
  deadline.tv_sec += deadline.tv_nsec / 1000000000, deadline.tv_nsec %= 1000000000;
  sem_timedwait(&may_leave, &deadline);
  CHECK(function_of(revision, "f"));
  inside--;
  return jitney_revision_optimize(revision, 2);
}

/* Returns when the hook has begun, on a thread of the session's or else on this new one. */
static void begin_lingering(jitney_module *module, pthread_t *thread) {
  CHECK(!sem_init(&entered, 0, 0) && !sem_init(&may_leave, 0, 0));
  set_hook(linger, NULL);
  if (thread) OK(jitney_session_set_work_queue(session(), hold, NULL, NULL));
  OK(jitney_module_reoptimize(module, 1));
  if (thread) CHECK(held_count == 1 && !pthread_create(thread, NULL, run_task, held[--held_count]));
  CHECK(!sem_wait(&entered));
}

TEST(one_reoptimization_of_a_unit_runs_at_a_time) {
  pthread_t thread;
  START();
  jitney_module *module = add_probe();
  begin_lingering(module, &thread);
  call("f");
  OK(jitney_module_reoptimize(module, 1));
  run_held();
  sem_post(&may_leave);
  CHECK(!pthread_join(thread, NULL));
  run_held();
  SAME_TEXT(take_notes(), "hook");
  CHECK(version(module) == 2 && call("f") == 1);
}

TEST(a_module_or_session_goes_during_a_reoptimization) {
  EITHER(remote) EITHER(is_hosts_thread) EITHER(whole_session) {
    pthread_t thread;
    START(.remote = remote, .background = true);
    jitney_module *module = add_probe();
    begin_lingering(module, is_hosts_thread ? &thread : NULL);
    if (whole_session) end_session();
    else OK(jitney_module_remove(module));
    sem_post(&may_leave);
    if (is_hosts_thread) CHECK(!pthread_join(thread, NULL));
    if (whole_session) continue;
    OK(jitney_session_wait_for_tasks(session()));
    EQUAL(live_bytes(), 0);
  }
}

TEST(a_replacement_wins_over_a_reoptimization_that_began_before_it) {
  const char *replacement = "define i32 @f() { ret i32 7 }";
  START(.background = true);
  jitney_module *module = add_as(SWAPPABLE, text(PROBE));
  OK(jitney_module_link(module));
  begin_lingering(module, NULL);
  OK(jitney_module_replace(module, replacement, strlen(replacement)));
  sem_post(&may_leave);
  OK(jitney_session_wait_for_tasks(session()));
  EQUAL(call("f"), 7);
  REMOVE_ALL(module);
}
