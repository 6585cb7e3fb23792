/* The host context: executions, the work queue and the allocators. runner.py has more, through `jitney run`. */
#include "support/test.h"

#include <pthread.h>

#define KERNEL(...) compile("gcc -c -x c -include stdlib.h -include " STAGE "/include/jitney.h", #__VA_ARGS__)

static jitney_host_context_options *options(void) {
  static jitney_host_context_options *made;
  if (!made) OK(jitney_host_context_options_new(&made));
  return made;
}

static jitney_host_context *new_host(void) {
  jitney_host_context *host;
  OK(jitney_host_context_new(main_library(), options(), &host));
  return host;
}

static uint64_t figure(jitney_host_context *host, jitney_host_statistic which) {
  uint64_t value;
  OK(jitney_host_context_statistic(host, which, &value));
  return value;
}

static void end_execution(void *data) { note(format("end:%s", (char *)data)); }

static jitney_error *make_execution(void *prefix, const char *name, void **data, jitney_destructor *destructor) {
  if (!*name) return jitney_error_new("no name");
  *data = format("%s%s", (char *)prefix, name), *destructor = end_execution;
  return NULL;
}

TEST(each_function_has_a_fresh_execution_that_its_tasks_share) {
  OK(jitney_host_context_options_set_execution_maker(options(), make_execution, "#", NULL));
  jitney_host_context *host = new_host();
  add("kernel", KERNEL(
      void note(const char *);
      static void task(void *text) { note(text ? text : jitney_execution_data(jitney_execution_current())); }
      void kernel(void *text) {
        jitney_job *job;
        jitney_execution_enqueue(jitney_execution_current(), task, NULL, NULL);
        jitney_execution_enqueue(jitney_execution_current(), task, "awaited", &job);
        jitney_job_await(job);
        note(text);
      }));
  OK(jitney_host_context_run(host, "one", lookup("kernel"), "first"));
  OK(jitney_host_context_run(host, "two", lookup("kernel"), "second"));
  FAILS(jitney_host_context_run(host, "", lookup("kernel"), "never"), HOST, "no name");
  SAME_TEXT(take_notes(), "awaited first #one end:#one awaited second #two end:#two");
  CHECK(!jitney_execution_current());
  FAILS(jitney_execution_enqueue(NULL, end_execution, NULL, NULL), INVALID_ARGUMENT, "execution");
  jitney_host_context_free(host);
}

static void hear(void *user_data, const char *file, uint32_t line, uint32_t column, int32_t code, const char *message) {
  note(format("%s/%s/%u/%u/%d/%s", (char *)user_data, file, line, column, code, message));
}

static void complain(void *times) {
  for (long i = 0; i < (long)times; i++)
    OK(jitney_execution_report_error(jitney_execution_current(), "k.c", 3 + i, 4, -5, "bad"));
}

TEST(an_error_fails_its_own_run) {
  OK(jitney_host_context_options_set_error_handler(options(), hear, "heard", NULL));
  jitney_host_context *host = new_host();
  FAILS(jitney_host_context_run(host, "k", complain, (void *)2), CALL_FAILED, "k.c:3:4: runtime error: bad");
  SAME_TEXT(take_notes(), "heard/k.c/3/4/-5/bad heard/k.c/4/4/-5/bad");
  OK(jitney_host_context_run(host, "k", complain, (void *)0));
}

static void fibonacci(void *place) {
  long *value = place, a = *value - 1, b = *value - 2;
  if (*value < 2) return;
  jitney_job *first, *second;
  OK(jitney_execution_enqueue(jitney_execution_current(), fibonacci, &a, &first));
  OK(jitney_execution_enqueue(jitney_execution_current(), fibonacci, &b, &second));
  jitney_job_await(first), jitney_job_await(second);
  *value = a + b;
}

static void *run_fibonacci(void *host) {
  long value = 18;
  OK(jitney_host_context_run(host, "fibonacci", fibonacci, &value));
  return (void *)value;
}

TEST(tasks_await_tasks_with_any_number_of_threads) {
  for (uint32_t threads = 0; threads < 4; threads++) {
    OK(jitney_host_context_options_set_threads(options(), threads));
    jitney_host_context *host = new_host();
    pthread_t other;
    void *others_result;
    pthread_create(&other, NULL, run_fibonacci, host);
    EQUAL(run_fibonacci(host), 2584);
    pthread_join(other, &others_result), EQUAL(others_result, 2584);
    jitney_host_context_free(host);
  }
}

static void meet(void *barrier) { pthread_barrier_wait(barrier); }

static void meet_three(void *barrier) {
  for (int i = 0; i < 3; i++) OK(jitney_execution_enqueue(jitney_execution_current(), meet, barrier, NULL));
  meet(barrier);
}

TEST(threads_run_tasks_at_once) {
  OK(jitney_host_context_options_set_threads(options(), 3));
  jitney_host_context *host = new_host();
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, NULL, 4);
  for (int round = 0; round < 100; round++) OK(jitney_host_context_run(host, "meet", meet_three, &barrier));
}

#if JITNEY_LLVM
static jitney_error *note_thread(void *user_data, jitney_revision *revision) {
  char name[16];
  pthread_getname_np(pthread_self(), name, sizeof name);
  note(pthread_equal(pthread_self(), *(pthread_t *)user_data) && revision ? "caller" : name);
  return NULL;
}

TEST(the_queue_takes_the_optimizers_tasks) {
  pthread_t self = pthread_self();
  for (uint32_t threads = 0; threads < 2; threads++) {
    end_session();
    OK(jitney_host_context_options_set_threads(options(), threads));
    jitney_host_context_free(new_host());
    OK(jitney_session_set_reoptimize_hook(session(), note_thread, &self, NULL));
    jitney_module_options *tiered;
    OK(jitney_module_options_new(&tiered));
    OK(jitney_module_options_set_compiler(tiered, JITNEY_COMPILER_TIERED));
    const char *ir = "define i32 @f() { ret i32 1 }";
    OK(jitney_library_add(main_library(), ir, strlen(ir), tiered, NULL));
    int (*f)(void) = lookup("f");
    const char *thread = "";
    for (int round = 0; round < 1000 && !*thread; round++) {
      for (int i = 0; i < 1000000; i++) f();
      OK(jitney_session_wait_for_tasks(session()));
      thread = take_notes();
    }
    SAME_TEXT(thread, threads ? "jitney-work" : "caller");
  }
}
#endif

static void note_leak(void *user_data, uint64_t size, const char *function) {
  note(format("%s%d:%s", (char *)user_data, (int)size, function ? function : "?"));
}

TEST(an_allocator_counts_and_outlives_its_context) {
  FAILS(jitney_host_context_options_set_allocator(options(), 0), INVALID_ARGUMENT, "JITNEY_ALLOCATOR_");
  OK(jitney_host_context_options_set_allocator(options(), JITNEY_ALLOCATOR_LEAK_CHECK));
  jitney_host_context *host = new_host();
  jitney_module *module = add("kernel", KERNEL(
      static void *kept(void) { return calloc(3, 10); }
      void *given(void) { free(malloc(1000)); kept(); return realloc(malloc(5), 7); }));
  void *(*given)(void) = lookup("given"), *block = given();
  EQUAL(figure(host, JITNEY_HOST_STATISTIC_ALLOCATIONS), 4);
  EQUAL(figure(host, JITNEY_HOST_STATISTIC_ALLOCATED_BYTES), 1042);
  EQUAL(figure(host, JITNEY_HOST_STATISTIC_LIVE_BLOCKS), 2);
  EQUAL(figure(host, JITNEY_HOST_STATISTIC_LIVE_BYTES), 37);
  EQUAL(figure(host, JITNEY_HOST_STATISTIC_PEAK_BYTES), 1000);
  OK(jitney_host_context_visit_leaks(host, note_leak, ""));
  jitney_host_context_notice_free(host, block), free(block);
  OK(jitney_module_remove(module));
  OK(jitney_host_context_visit_leaks(host, note_leak, "then:"));
  SAME_TEXT(take_notes(), "30:kept 7:given then:30:?");
  jitney_host_context_free(host);
  add("later", KERNEL(int later(void) { int *block = calloc(1, 4), value = *block; free(block); return value + 1; }));
  EQUAL(call("later"), 1);
}
