/* With default options and no word from the host, memory levels off, and no code goes that something can return to. */
#include "hot.h"

#include <malloc.h>
#include <sched.h>
#include <sys/stat.h>
#include <ucontext.h>

typedef struct {
  long jit, heap, mappings;
} Use;

static Use use(void) {
  OK(jitney_session_wait_for_tasks(session()));
  struct mallinfo2 heap = mallinfo2();
  return (Use){live_bytes(), heap.uordblks + heap.hblkhd, mapping_count()};
}

/* Tables and the allocator's caches take a while to fill, but a leak of one block in each round would show in every lap. */
static void levels_off(void (*do_round)(int)) {
  enum { MOST_LAPS = 30, ROUNDS = 20, LEAST_BLOCK = 32 };
  Use before = use(), after = before;
  for (int lap = 0; lap < MOST_LAPS; lap++) {
    for (int round = 0; round < ROUNDS; round++) do_round(round);
    before = after, after = use();
    if (after.jit == before.jit && after.mappings <= before.mappings && labs(after.heap - before.heap) < LEAST_BLOCK * ROUNDS) return;
  }
  fail(__FILE__, __LINE__, "the last lap took %ld bytes of code and data, %ld of heap and %ld mappings", after.jit - before.jit,
       after.heap - before.heap, after.mappings - before.mappings);
}

static jitney_module *module;
static int (*f)(void);

/* The first gets hot by itself. Of the others, half go while the optimizer has them. */
static void come_and_go(int round) {
  module = add("quick", (Blob){(char *)QUICK, strlen(QUICK), NULL});
  f = lookup("f");
  if (round) OK(jitney_module_reoptimize(module, 1));
  while (round == 0 && !f()) {}
  SOON(round % 2 || f());
  OK(jitney_module_remove(module));
}

TEST(modules_come_get_hot_and_go) { levels_off(come_and_go); }

static void optimize_again(int round) {
  reoptimize(module);
  for (int i = 0; i < round; i++) EQUAL(f(), 1);
}

TEST(a_module_is_optimized_again_and_again) {
  f = add_quick(&module);
  levels_off(optimize_again);
  /* What is in use again is not old. */
  OK(jitney_module_release_code(module, UINT64_MAX));
  EQUAL(f(), 1);
}

static ucontext_t host, coroutine;
static int (*visit)(void (*)(void));
static int visited;

static void yield(void) { CHECK(!swapcontext(&coroutine, &host)); }
static void run_coroutine(void) { visited = visit(yield); }
static void pass(void) {}

TEST(a_coroutine_returns_to_code_that_was_replaced_while_its_stack_was_nowhere) {
  static char stack[1 << 16];
  module = add("m", C_IR(static int is_known(int x) { return __builtin_constant_p(x); }
                                        int visit(void (*callback)(void)) { return callback(), 41 + is_known(1); }
                                        int cold(void) { return 1; }));
  visit = lookup("visit");
  while (visit(pass) != 42) {}
  CHECK(!getcontext(&coroutine));
  coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack}, coroutine.uc_link = &host;
  makecontext(&coroutine, run_coroutine, 0);
  CHECK(!swapcontext(&host, &coroutine));
  for (size_t i = 0; i < sizeof stack; i++) stack[i] ^= 0x5a;
  OK(jitney_session_wait_for_tasks(session()));
  for (int round = 0; round < 3; round++) reoptimize(module), EQUAL(visit(pass), 42);
  for (size_t i = 0; i < sizeof stack; i++) stack[i] ^= 0x5a;
  CHECK(!swapcontext(&host, &coroutine));
  EQUAL(visited, 42);
  /* It was old code. */
  uint64_t bytes = live_bytes();
  OK(jitney_module_release_code(module, UINT64_MAX));
  CHECK(live_bytes() < bytes);
}

static long count_threads(void) {
  struct stat tasks;
  CHECK(!stat("/proc/self/task", &tasks));
  return tasks.st_nlink - 2;
}

/* Each has a keeper, which is a child of ours. */
static long count_helpers(void) {
  shell("echo $(grep -ls \"(jitney-keeper) . $PPID \" /proc/[0-9]*/stat | wc -l) > count");
  return atol(read_blob("count").bytes);
}

TEST(sessions_share_the_watcher_and_a_few_helpers) {
  enum { SESSIONS = 300, HOT = 24 };
  jitney_session *sessions[SESSIONS];
  jitney_module *modules[SESSIONS];
  uint64_t addresses[SESSIONS];
  cpu_set_t one_core;
  CPU_ZERO(&one_core);
  CPU_SET(sched_getcpu(), &one_core);
  CHECK(!sched_setaffinity(0, sizeof one_core, &one_core));
  /* They differ, though each is the first module of its session. */
  for (int i = 0; i < SESSIONS; i++) {
    char *ir = format("%s define i32 @g() { %%f = call i32 @f()  %%g = mul i32 %%f, %d  ret i32 %%g }", QUICK, i + 1);
    OK(jitney_session_new(NULL, &sessions[i]));
    OK(jitney_library_add(jitney_session_main_library(sessions[i]), ir, strlen(ir), NULL, &modules[i]));
    OK(jitney_module_lookup(modules[i], "g", &addresses[i]));
  }
  EQUAL(count_threads(), 2);
  for (int i = 0; i < HOT; i++) OK(jitney_module_reoptimize(modules[i], 1));
  for (int i = 0; i < HOT; i++) {
    SOON(version(modules[i]) == 2);
    EQUAL(((int (*)(void))addresses[i])(), i + 1);
    if (i == 0) CHECK(count_helpers() > 0);
  }
  CHECK(count_helpers() <= 3);
  for (int i = 0; i < SESSIONS - 1; i++) jitney_session_free(sessions[i]);
  while (((int (*)(void))addresses[SESSIONS - 1])() != SESSIONS) {}
  jitney_session_free(sessions[SESSIONS - 1]);
  SOON(count_threads() == 1);
}
