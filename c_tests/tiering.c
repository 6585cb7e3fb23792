/* Reoptimization: when it is requested, where it runs, its hooks, and what all versions share. */
#include "support/tiering.h"

#include <llvm-c/Core.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Its `f` returns 1 only if passes have run on it with its callee in reach. */
static const char PROBE[] = "declare i1 @llvm.is.constant.i32(i32)\n"
    "define internal i1 @known(i32 %x) { %k = call i1 @llvm.is.constant.i32(i32 %x)  ret i1 %k }\n"
    "define i32 @f() { %k = call i1 @known(i32 3)  %r = zext i1 %k to i32  ret i32 %r }";

static jitney_module *add_probe(void) {
  jitney_module *module = add("probe", text(PROBE));
  OK(jitney_module_link(module));
  return module;
}

static void set_hook(jitney_revision_hook hook, void *data) { OK(jitney_session_set_reoptimize_hook(session(), hook, data, NULL)); }

static LLVMValueRef function_of(jitney_revision *revision, const char *name) {
  return LLVMGetNamedFunction(jitney_revision_llvm_module(revision), name);
}

static LLVMValueRef return_of(jitney_revision *revision, const char *name) {
  return LLVMGetBasicBlockTerminator(LLVMGetLastBasicBlock(function_of(revision, name)));
}

static void make_return(jitney_revision *revision, const char *name, int value) {
  LLVMValueRef instruction = return_of(revision, name);
  LLVMSetOperand(instruction, 0, LLVMConstInt(LLVMTypeOf(LLVMGetOperand(instruction, 0)), value, false));
}

TEST(thresholds_are_positive) {
  jitney_session_options *options;
  OK(jitney_session_options_new(&options));
  FAILS(jitney_session_options_set_tier_thresholds(options, 0, 1), INVALID_ARGUMENT, "");
  FAILS(jitney_session_options_set_tier_thresholds(options, 1, 0), INVALID_ARGUMENT, "");
  jitney_session_options_free(options);
}

TEST(a_child_of_vfork_makes_no_request) {
  START(.calls = 5);
  jitney_module *module = add_probe();
  int (*f)(void) = lookup("f"), status;
  if (!vfork()) {
    for (int i = 0; i < 6; i++) f();
    _exit(0);
  }
  CHECK(wait(&status) > 0 && status == 0 && version(module) == 1);
  for (int i = 0; i < 6; i++) f();
  EQUAL(version(module), 2);
}

TEST(what_forbids_optimization_is_left_alone) {
  START(.calls = 2, .iterations = 2);
  jitney_module *module = add("m", compile(CLANG " -c -emit-llvm -x c", "int f(void) { int n = 0; while (n < 99) n++; return n; }"));
  for (int i = 0; i < 9; i++) EQUAL(call("f"), 99);
  CHECK(version(module) == 1 && STATISTIC(LOOP_REPLACEMENTS) == 0);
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
    CHECK(version(module) == 4 && STATISTIC(REOPTIMIZATIONS) == 3 && STATISTIC(CODE_BYTES) > bytes);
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

static void hold(void *unused, jitney_task *task) { (void)unused, held[held_count++] = task; }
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
  CHECK(held_count > 0);
  return module;
}

TEST(the_hosts_queue_decides_when_work_is_done) {
  jitney_module *module = probe_with_a_held_task();
  run_held();
  EQUAL(call("f"), 1);
  OK(jitney_session_set_work_queue(session(), run_inline, NULL, NULL));
  SAME_TEXT(take_notes(), "queue");
  reoptimize(module);
  check_one_thread();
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

static const char COUNTING[] = "@variable = internal global i32 1\n"
    "define internal i32 @g() { %x = load i32, i32* @variable  ret i32 %x }\n"
    "define i32 @f() { %x = call i32 @g()  ret i32 %x }\n"
    "define i32 @loop(i32 %n) { entry: br label %again\n"
    "  again: %i = phi i32 [0, %entry], [%j, %again]  %j = add i32 %i, 1  %more = icmp ult i32 %j, %n\n"
    "  br i1 %more, label %again, label %done\n  done: ret i32 %j }";

static uint64_t unit_id(jitney_module *module) {
  uint64_t id;
  OK(jitney_module_unit_id(module, &id));
  return id;
}

static jitney_error *inspect_and_change(void *module, jitney_revision *revision) {
  uint64_t old = jitney_revision_version(revision), calls, iterations;
  CHECK(jitney_revision_module(revision) == module && jitney_revision_unit_id(revision) == unit_id(module) && old == version(module));
  CHECK(LLVMIsDeclaration(LLVMGetNamedGlobal(jitney_revision_llvm_module(revision), "variable")));
  /* Neither counters nor the last round's change are in the copy. */
  LLVMValueRef load = LLVMGetFirstInstruction(LLVMGetFirstBasicBlock(function_of(revision, "g")));
  CHECK(LLVMGetNextInstruction(load) == return_of(revision, "g") && LLVMGetOperand(return_of(revision, "g"), 0) == load);
  if (old == 1) {
    OK(jitney_revision_counts(revision, "g", &calls, &iterations));
    CHECK(calls == 3 && iterations == 0);
    OK(jitney_revision_counts(revision, "loop", &calls, &iterations));
    CHECK(calls == 1 && iterations >= 49 && iterations <= 50);
  }
  make_return(revision, "g", 10 * old);
  return NULL;
}

TEST(the_reoptimize_hook_gets_the_unit_its_counts_and_fresh_ir) {
  EITHER(lazy) EITHER(remote) {
    START(.lazy = lazy, .remote = remote);
    jitney_module *other = add_private(text(PROBE)), *module = add("m", text(COUNTING));
    CHECK(unit_id(module) != unit_id(other));
    set_hook(inspect_and_change, module);
    for (int i = 0; i < 3; i++) EQUAL(call_with("f", 0), 1);
    EQUAL(call_with("loop", 50), 50);
    for (int round = 1; round < 4; round++) reoptimize(module), EQUAL(call_with("f", 0), 10 * round);
    set_hook(NULL, NULL);
    reoptimize(module);
    EQUAL(call_with("f", 0), 1);
    REMOVE_ALL(module, other);
  }
}

static jitney_error *optimize_at(void *level, jitney_revision *revision) {
  FAILS(jitney_revision_optimize(revision, 4), INVALID_ARGUMENT, "0 to 3");
  return level ? jitney_revision_optimize(revision, (uintptr_t)level) : NULL;
}

TEST(only_the_hook_runs_passes) {
  START();
  jitney_module *module = add_probe();
  for (int level = 3; level >= 0; level--) {
    set_hook(optimize_at, (void *)(uintptr_t)level);
    reoptimize(module);
    EQUAL(call("f"), level > 0);
  }
}

static jitney_error *keep_only_g(void *unused, jitney_revision *revision) {
  (void)unused;
  LLVMDeleteFunction(function_of(revision, "f"));
  LLVMDeleteFunction(function_of(revision, "loop"));
  make_return(revision, "g", 5);
  return NULL;
}

TEST(what_the_hook_drops_stays_as_it_was) {
  START();
  jitney_module *module = add("m", text(COUNTING));
  EQUAL(call("f"), 1);
  set_hook(keep_only_g, NULL);
  reoptimize(module);
  OK(jitney_module_release_code(module, UINT64_MAX));
  CHECK(call("f") == 5 && call_with("loop", 3) == 3);
  REMOVE_ALL(module);
}

static jitney_error *go_wrong(void *code, jitney_revision *revision) {
  if (*(jitney_code *)code == JITNEY_ERROR_HOST) return jitney_error_new("not today");
  LLVMModuleRef module = jitney_revision_llvm_module(revision);
  LLVMValueRef load = LLVMGetPreviousInstruction(return_of(revision, "g"));
  make_return(revision, "f", 5);
  if (*(jitney_code *)code == JITNEY_ERROR_INVALID_IR) LLVMInstructionEraseFromParent(return_of(revision, "g"));
  else LLVMSetOperand(load, 0, LLVMAddGlobal(module, LLVMTypeOf(load), "missing"));
  return NULL;
}

static void report(void *code, const jitney_error *error) {
  EQUAL(jitney_error_code(error), *(jitney_code *)code);
  note("reported");
}

TEST(a_failure_is_reported_and_the_old_version_stays) {
  jitney_code codes[] = {JITNEY_ERROR_HOST, JITNEY_ERROR_INVALID_IR, JITNEY_ERROR_UNDEFINED_SYMBOL};
  EITHER(background) for (size_t i = 0; i < COUNT(codes); i++) {
    START(.background = background);
    jitney_module *module = add("m", text(COUNTING));
    EQUAL(call("f"), 1);
    uint64_t bytes = live_bytes();
    set_hook(go_wrong, &codes[i]);
    OK(jitney_session_set_error_reporter(session(), report, &codes[i], NULL));
    OK(jitney_module_reoptimize(module, 1));
    OK(jitney_session_wait_for_tasks(session()));
    SAME_TEXT(take_notes(), "reported");
    CHECK(call("f") == 1 && version(module) == 1 && live_bytes() == bytes && STATISTIC(REOPTIMIZATIONS) == 0);
    set_hook(NULL, NULL);
    reoptimize(module);
    REMOVE_ALL(module);
  }
}

static jitney_error *refuse(void *unused, jitney_revision *revision) {
  (void)unused, (void)revision;
  note("refused");
  return jitney_error_new("not today");
}

static void ignore(void *unused, const jitney_error *error) { (void)unused, (void)error; }

TEST(hot_code_that_fails_is_not_retried_at_every_call) {
  START(.calls = 2);
  OK(jitney_session_set_reoptimize_hook(session(), refuse, "hook", (jitney_destructor)note));
  OK(jitney_session_set_error_reporter(session(), ignore, "reporter", (jitney_destructor)note));
  add("m", text("define i32 @f() { ret i32 7 }"));
  for (int i = 0; i < 1000; i++) EQUAL(call("f"), 7);
  OK(jitney_session_set_error_reporter(session(), NULL, NULL, NULL));
  end_session();
  SAME_TEXT(take_notes(), "refused reporter hook");
}

TEST(the_profiler_hook_can_fail_the_add) {
  START();
  OK(jitney_session_set_profiler_hook(session(), refuse, "hook", (jitney_destructor)note));
  FAILS(try_add(main_library(), "m", text(PROBE), NULL), HOST, "not today");
  OK(jitney_session_set_profiler_hook(session(), NULL, NULL, NULL));
  SAME_TEXT(take_notes(), "refused hook");
  REMOVE_ALL(add_probe());
}

/* Up to version 2, `f` returns 100 times its version and `loop` asks for the next. */
static jitney_error *instrument(void *id, jitney_revision *revision) {
  uint64_t old = jitney_revision_version(revision), calls, iterations;
  note(format("%lu", old));
  EQUAL(!jitney_revision_module(revision), old == 0);
  *(uint64_t *)id = jitney_revision_unit_id(revision);
  if (old == 1) OK(jitney_revision_counts(revision, "f", &calls, &iterations)), EQUAL(calls, 10);
  if (old == 2) return NULL;
  make_return(revision, "f", 100 * (old + 1));
  return jitney_revision_insert_request(revision, return_of(revision, "loop"));
}

TEST(hooks_insert_requests_of_their_own) {
  EITHER(lazy) EITHER(remote) {
    uint64_t id;
    START(.lazy = lazy, .remote = remote, .calls = 2, .iterations = 2);
    OK(jitney_session_set_profiler_hook(session(), instrument, &id, NULL));
    set_hook(instrument, &id);
    jitney_module *module = add("m", text(COUNTING));
    SAME_TEXT(take_notes(), "0");
    EQUAL(id, unit_id(module));
    for (int i = 0; i < 10; i++) EQUAL(call_with("f", 0), 100);
    CHECK(call_with("loop", 9) == 9 && call_with("f", 0) == 200);
    CHECK(call_with("loop", 9) == 9 && call_with("f", 0) == 1);
    CHECK(call_with("loop", 9) == 9 && version(module) == 3);
    SAME_TEXT(take_notes(), "1 2");
    REMOVE_ALL(module);
  }
}

static jitney_error *ask_twice(void *unused, jitney_revision *revision) {
  (void)unused;
  OK(jitney_revision_insert_request(revision, return_of(revision, "f")));
  return jitney_revision_insert_request(revision, return_of(revision, "f"));
}

TEST(a_request_from_replaced_code_is_stale) {
  START();
  OK(jitney_session_set_profiler_hook(session(), ask_twice, NULL, NULL));
  jitney_module *module = add_probe();
  CHECK(call("f") == 0 && call("f") == 1 && version(module) == 2);
}

TEST(versions_share_variables_and_addresses) {
  Blob ir = C_IR(int global; static int hidden, constructed; static const char name[] = "name";
                 __attribute__((constructor)) static void begin(void) { constructed += 1000; }
                 static const char *literal(void) { return "literal"; }
                 int bump(void) { static int inner; return constructed + ++global + ++hidden + ++inner; }
                 int agree(void) {
                   static const void *first[5];
                   const void *now[] = {agree, literal, name, &hidden, literal()};
                   if (!*first) __builtin_memcpy(first, now, sizeof now);
                   return !__builtin_memcmp(first, now, sizeof now);
                 });
  EITHER(lazy) EITHER(remote) {
    START(.lazy = lazy, .remote = remote);
    jitney_module *module = add("m", ir);
    for (int round = 1; round < 4; round++) {
      EQUAL(call_with("bump", 0), 1000 + 3 * round);
      EQUAL(call_with("agree", 0), 1);
      reoptimize(module);
    }
    REMOVE_ALL(module);
  }
}

/* The versions change within one call, since an executor may give each call another thread. */
TEST(versions_share_thread_locals) {
  Blob ir = C_IR(static __thread int local = 100; __attribute__((noinline)) int *bump(void) { return ++local, &local; }
                 int f(int n) { int *first = bump(); while (--n) if (bump() != first) return -1; return local; });
  EITHER(lazy) EITHER(remote) {
    START(.lazy = lazy, .remote = remote, .calls = 3, .iterations = 10);
    jitney_module *module = add("m", ir);
    EQUAL(call_with("f", 50), 150);
    CHECK(version(module) > 1);
    REMOVE_ALL(module);
  }
}

TEST(a_literal_outlives_the_code_that_returned_it) {
  Blob ir = C_IR(const char *name(void) { return "a literal"; });
  EITHER(lazy) {
    START(.lazy = lazy);
    jitney_module *module = add("m", ir);
    const char *(*name)(void) = lookup("name"), *names[4];
    for (int i = 0; i < 4; i++) names[i] = name(), reoptimize(module), OK(jitney_module_release_code(module, UINT64_MAX));
    for (int i = 0; i < 4; i++) CHECK(names[i] == names[0]), SAME_TEXT(names[i], "a literal");
  }
}

TEST(objects_that_optimized_code_constructs_end_with_the_module) {
  Blob ir = CXX_IR(extern "C" void note(const char *);
                   namespace { struct Noisy { const char *name; int count; ~Noisy() { note(name); } }; }
                   extern "C" int f() { static Noisy a{"static", 0}; thread_local Noisy b{"local", 0}; return ++a.count + ++b.count; });
  EITHER(lazy) {
    START(.lazy = lazy);
    jitney_module *module = add("m", ir);
    OK(jitney_module_link(module));
    for (int round = 1; round < 4; round++) {
      reoptimize(module);
      OK(jitney_module_release_code(module, UINT64_MAX));
      EQUAL(call("f"), 2 * round);
    }
    SAME_TEXT(take_notes(), "");
    REMOVE_ALL(module);
    SAME_TEXT(take_notes(), "local static");
  }
}

TEST(an_exception_unwinds_through_every_version) {
  Blob ir = CXX_IR(namespace { struct Problem { int depth; }; int unwound; struct Frame { ~Frame() { unwound++; } }; }
                   extern "C" void descend(int n) { Frame it; if (n) descend(n - 1); else throw Problem{100}; }
                   extern "C" int f(int n) { unwound = 0; try { descend(n); } catch (Problem &p) { return p.depth + unwound; } return 0; });
  EITHER(lazy) EITHER(remote) {
    START(.lazy = lazy, .remote = remote, .calls = 3);
    jitney_module *module = add("m", ir);
    EQUAL(call_with("f", 9), 110);
    CHECK(version(module) > 1);
    reoptimize(module);
    OK(jitney_module_release_code(module, UINT64_MAX));
    EQUAL(call_with("f", 9), 110);
    REMOVE_ALL(module);
  }
}

TEST(a_shared_inline_function_outlives_either_module) {
  const char *source = SOURCE(extern "C" void note(const char *); struct Shared { int count = 0; ~Shared() { note("~"); } };
                              __attribute__((noinline)) inline int next() { static Shared it; return ++it.count; }
                              extern "C" int %s() { return next(); });
  const char *names[] = {"a", "b"};
  Blob irs[] = {compile(UNOPTIMIZED " -x c++", format(source, "a")), compile(UNOPTIMIZED " -x c++", format(source, "b"))};
  EITHER(lazy) EITHER(gone) EITHER(is_hot_before) {
    START(.lazy = lazy, .calls = 4);
    jitney_module *modules[] = {add("a", irs[0]), add("b", irs[1])};
    int count = 0;
    for (int i = 0; i < (is_hot_before ? 12 : 2); i++) EQUAL(call(names[i % 2]), ++count);
    OK(jitney_module_remove(modules[gone]));
    for (int i = 0; i < 6; i++) EQUAL(call(names[!gone]), ++count);
    reoptimize(modules[!gone]);
    OK(jitney_module_release_code(modules[!gone], UINT64_MAX));
    EQUAL(call(names[!gone]), ++count);
    SAME_TEXT(take_notes(), "");
    REMOVE_ALL(modules[!gone]);
    SAME_TEXT(take_notes(), "~");
  }
}

TEST(private_modules_are_optimized_apart) {
  Blob ir = C_IR(int count; __attribute__((noinline)) int next(void) { return ++count; } int f(void) { return next(); });
  START(.calls = 2);
  jitney_module *modules[] = {add("public", ir), add_private(ir), add_private(ir)};
  for (int round = 1; round < 6; round++)
    for (int i = 0; i < 3; i++) EQUAL(call_in_module(modules[i], "f"), round);
  for (int i = 0; i < 3; i++) CHECK(version(modules[i]) > 1);
  REMOVE_ALL(modules[0], modules[1], modules[2]);
}

TEST(later_compiles_do_not_need_a_context_that_the_host_kept) {
  EITHER(lazy) {
    START(.lazy = lazy, .background = true);
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef built = LLVMModuleCreateWithNameInContext("built", context);
    LLVMTypeRef i32 = LLVMInt32TypeInContext(context);
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(context);
    LLVMValueRef f = LLVMAddFunction(built, "f", LLVMFunctionType(i32, NULL, 0, false));
    LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(context, f, ""));
    LLVMBuildRet(builder, LLVMConstInt(i32, 7, false));
    LLVMDisposeBuilder(builder);
    jitney_module *module;
    OK(jitney_library_add_llvm_module(main_library(), built, JITNEY_CONTEXT_KEPT, NULL, &module));
    LLVMContextDispose(context);
    EQUAL(call("f"), 7);
    reoptimize(module);
    EQUAL(call("f"), 7);
    REMOVE_ALL(module);
  }
}

static _Atomic bool is_over;

static void *keep_calling(void *caller) {
  int (*sum)(int) = lookup("sum");
  do EQUAL(sum(100), 328350), jitney_caller_quiesce(caller);
  while (!is_over);
  jitney_caller_free(caller);
  return NULL;
}

TEST(threads_run_while_versions_come_and_go) {
  Blob ir = C_IR(__attribute__((noinline)) static int square(int x) { return x * x; }
                 int sum(int n) { int total = 0; for (int i = 0; i < n; i++) total += square(i); return total; });
  EITHER(lazy) {
    START(.lazy = lazy, .background = true, .calls = 50, .iterations = 50);
    jitney_module *module = add("m", ir);
    jitney_caller *callers[3];
    pthread_t threads[2];
    is_over = false;
    OK(jitney_module_link(module));
    for (int i = 0; i < 3; i++) OK(jitney_caller_new(session(), &callers[i]));
    for (int i = 0; i < 2; i++) CHECK(!pthread_create(&threads[i], NULL, keep_calling, callers[i]));
    while (version(module) < 12) {
      OK(jitney_module_reoptimize(module, version(module)));
      OK(jitney_session_wait_for_tasks(session()));
      jitney_caller_quiesce(callers[2]);
    }
    is_over = true;
    for (int i = 0; i < 2; i++) CHECK(!pthread_join(threads[i], NULL));
    reoptimize(module);
    jitney_caller_quiesce(callers[2]);
    uint64_t bytes = STATISTIC(CODE_BYTES);
    OK(jitney_module_release_code(module, UINT64_MAX));
    EQUAL(STATISTIC(CODE_BYTES), bytes);
    jitney_caller_free(callers[2]);
    REMOVE_ALL(module);
  }
}
