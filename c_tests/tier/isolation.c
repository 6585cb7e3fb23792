/* The optimizer cannot hurt the program, and the program cannot tell that there is a helper process. */
#include "hot.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

/* Zero if the process is gone or a zombie. */
static pid_t parent_of(pid_t process, char name[16]) {
  char path[32], state = 'Z';
  pid_t parent = 0;
  sprintf(path, "/proc/%d/stat", process);
  FILE *file = fopen(path, "r");
  if (file && fscanf(file, "%*d (%15[^)]) %c %d", name, &state, &parent) != 3) parent = 0;
  if (file) fclose(file);
  return state == 'Z' ? 0 : parent;
}

static pid_t child_of(pid_t parent, const char *wanted) {
  DIR *all = opendir("/proc");
  char name[16];
  pid_t found = 0;
  for (struct dirent *entry; parent && !found && (entry = readdir(all));)
    if (atoi(entry->d_name) && parent_of(atoi(entry->d_name), name) == parent && !strcmp(name, wanted)) found = atoi(entry->d_name);
  closedir(all);
  return found;
}

static pid_t keeper_of(pid_t host) { return child_of(host, "jitney-keeper"); }
/* Only ever that of this process's session. */
static pid_t helper(void) { return child_of(keeper_of(getpid()), "jitney"); }
static bool is_gone(pid_t process) { return !parent_of(process, (char[16]){0}); }

static int entries_of(const char *folder) {
  DIR *all = opendir(folder);
  int count = -2;
  while (readdir(all)) count++;
  closedir(all);
  return count;
}

static int is_llvm(struct dl_phdr_info *library, size_t size, void *name) { return size && strstr(library->dlpi_name, name); }
static bool has_llvm(void) { return dl_iterate_phdr(is_llvm, "libLLVM"); }

static void optimize_quick(void) {
  int (*f)(void) = add_quick(NULL);
  SOON(f());
}

/* Its `slow` is one long block, which keeps single passes of LLVM busy for many seconds. */
static Blob slow_ir(void) {
  Blob ir = {0};
  FILE *text = open_memstream(&ir.bytes, &ir.size);
  fputs("define i32 @slow(i32* %p, i32* %q) { %v0 = load i32, i32* %p\n", text);
  for (int i = 1; i <= 12000; i++)
    fprintf(text, "%%a%1$d = getelementptr i32, i32* %%%3$c, i32 %4$d  %%l%1$d = load i32, i32* %%a%1$d\n"
                  "%%m%1$d = mul i32 %%l%1$d, %%v%2$d  %%v%1$d = xor i32 %%m%1$d, %1$d  store i32 %%v%1$d, i32* %%a%1$d\n",
            i, i - 1, "pq"[i % 2], i);
  fputs("ret i32 7 }", text);
  fclose(text);
  return ir;
}

static void call_slow(void) {
  static int numbers[12001];
  EQUAL(((int (*)(int *, int *))lookup("slow"))(numbers, numbers), 7);
}

static double cpu_milliseconds(pid_t process) {
  clockid_t clock;
  struct timespec time = {0};
  if (!clock_getcpuclockid(process, &clock)) clock_gettime(clock, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

/* Ends this process if it tries to start another. */
static void forbid_processes(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clone, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
      BPF_JUMP(BPF_JMP | BPF_JSET, CLONE_THREAD, 2, 0),
      /* But for the test's own `fork`. */
      BPF_JUMP(BPF_JMP | BPF_JSET, CLONE_VM, 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  };
  CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(rules), rules}));
}

static jitney_error *leave_as_it_is(void *is_called, jitney_revision *revision) {
  return *(volatile bool *)is_called = revision, NULL;
}

static jitney_error *optimize(void *is_called, jitney_revision *revision) {
  return *(volatile bool *)is_called = true, jitney_revision_optimize(revision, 2);
}

typedef enum { IN_HELPER, ON_THREAD, AFTER_HOOK, IN_HOOK, WAYS } Way;

/* Returns when LLVM is well into `slow`, and has much left to do. */
static jitney_module *get_busy(Way way) {
  static volatile bool is_called;
  if (way == ON_THREAD) forbid_processes();
  START(.background = true, .calls = 2);
  optimize_quick();
  if (way >= AFTER_HOOK) OK(jitney_session_set_reoptimize_hook(session(), way == IN_HOOK ? optimize : leave_as_it_is, (void *)&is_called, NULL));
  jitney_module *module = add("slow", slow_ir());
  call_slow(), call_slow();
  pid_t worker = getpid();
  if (way == IN_HELPER) SOON(worker = helper());
  if (way >= AFTER_HOOK) SOON(is_called);
  double before = cpu_milliseconds(worker);
  SOON(usleep(10000) || cpu_milliseconds(worker) > before + (way >= AFTER_HOOK ? 200 : 700));
  EQUAL(version(module), 1);
  return module;
}

TEST(llvm_is_never_in_the_host_and_the_idle_helper_goes) {
  START(.background = true, .calls = 10);
  optimize_quick();
  pid_t first = helper();
  CHECK(first && !has_llvm() && STATISTIC(OPTIMIZE_NANOSECONDS) > 0);
  SOON(is_gone(first) && !keeper_of(getpid()) && entries_of("/proc/self/task") == 2);
  optimize_quick();
  end_session();
  SOON(!keeper_of(getpid()) && entries_of("/proc/self/task") == 1);
}

TEST(the_helper_reads_a_module_once) {
  Blob ir = slow_ir();
  START(.background = true, .calls = 10);
  add("m", text(format("%s\n%s\ndefine i32 @g() { %%r = call i32 @f()  ret i32 %%r }", ir.bytes, QUICK)));
  uint64_t at_first = STATISTIC(READ_NANOSECONDS);
  SOON(call("f"));
  uint64_t after_one = STATISTIC(READ_NANOSECONDS);
  SOON(call("g") && STATISTIC(REOPTIMIZATIONS) == 2);
  CHECK((STATISTIC(READ_NANOSECONDS) - after_one) * 4 < after_one - at_first);
}

static volatile int children_ended;
static void count_child(int number) { children_ended += number == SIGCHLD; }

TEST(not_even_a_subreaper_hears_of_the_helper) {
  CHECK(!prctl(PR_SET_CHILD_SUBREAPER, 1));
  signal(SIGCHLD, count_child);
  START(.background = true, .calls = 10);
  EITHER(is_killed) {
    optimize_quick();
    pid_t process = helper();
    CHECK(process && wait(NULL) < 0 && errno == ECHILD);
    if (is_killed) kill(process, SIGKILL);
    if (is_killed) end_session();
    SOON(is_gone(process) && !keeper_of(getpid()));
  }
  CHECK(wait(NULL) < 0 && errno == ECHILD && children_ended == 0);
}

TEST(a_host_may_ignore_its_children) {
  signal(SIGCHLD, SIG_IGN);
  START(.background = true, .calls = 10);
  optimize_quick();
  CHECK(helper() && !kill(helper(), SIGKILL));
  optimize_quick();
  CHECK(!has_llvm());
}

TEST(no_descriptor_is_taken_kept_open_or_needed) {
  int ends[2];
  START(.background = true, .calls = 10);
  int (*f)(void) = add_quick(NULL), (*g)(void) = add_quick(NULL);
  CHECK(!pipe2(ends, O_NONBLOCK));
  int before = entries_of("/proc/self/fd");
  SOON(f());
  pid_t first = helper();
  EQUAL(entries_of("/proc/self/fd"), before);
  close(ends[1]);
  EQUAL(read(ends[0], &before, 1), 0);
  for (int number = 3; number < 1024; number++) close(number);
  SOON(g());
  CHECK(first && helper() == first);
}

TEST(a_signal_for_the_hosts_group_does_not_reach_the_helper) {
  CHECK(!setpgid(0, 0));
  START(.background = true, .calls = 10);
  optimize_quick();
  pid_t first = helper();
  signal(SIGINT, count_child), signal(SIGTERM, count_child);
  CHECK(first && !kill(0, SIGINT) && !kill(0, SIGTERM));
  optimize_quick();
  EQUAL(helper(), first);
}

TEST(the_helper_ends_with_a_host_that_is_killed) {
  pid_t *processes = mmap(NULL, 2 * sizeof(pid_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), host = fork();
  if (!host) {
    START(.background = true, .calls = 10);
    optimize_quick();
    processes[0] = keeper_of(getpid()), processes[1] = helper();
    /* Then it cannot end by seeing that its channel has. */
    CHECK(processes[1] && !kill(processes[1], SIGSTOP));
    raise(SIGKILL);
  }
  EQUAL(status_of(host), -SIGKILL);
  SOON(is_gone(processes[0]) && is_gone(processes[1]));
}

static void note_failure(void *unused, const jitney_error *error) { (void)unused, note(jitney_error_message(error)); }

TEST(when_the_helper_crashes_or_has_no_memory_version_1_runs_on) {
  EITHER(crashes) {
    jitney_module *module = get_busy(IN_HELPER);
    OK(jitney_session_set_error_reporter(session(), note_failure, NULL, NULL));
    pid_t process = helper();
    CHECK(process && !(crashes ? kill(process, SIGSEGV) : prlimit(process, RLIMIT_AS, &(struct rlimit){0, 0}, NULL)));
    OK(jitney_session_wait_for_tasks(session()));
    CHECK(strstr(take_notes(), crashes ? "SIGSEGV" : "reoptimization"));
    const char *reason;
    SAME_TEXT(jitney_session_stuck_function(session(), 0, &reason), "slow");
    CHECK(strstr(reason, "optimizing it failed") && STATISTIC(STUCK_FUNCTIONS) == 1);
    call_slow();
    optimize_quick();
    CHECK(version(module) == 1 && !has_llvm());
  }
}

static _Atomic bool is_done;

static void *kill_at_random(void *kills) {
  for (unsigned seed = 1; !is_done; usleep(rand_r(&seed) % 200000)) {
    pid_t process = helper();
    if (process) *(_Atomic int *)kills += !kill(process, SIGKILL);
  }
  return NULL;
}

TEST(the_helper_is_killed_at_random) {
  pthread_t killer;
  _Atomic int kills = 0, optimized = 0;
  START(.background = true, .calls = 10);
  CHECK(!pthread_create(&killer, NULL, kill_at_random, &kills));
  for (double end = milliseconds() + 60000; kills < 15 || optimized < 15;) {
    jitney_module *module;
    int (*f)(void) = add_quick(&module);
    for (int i = 0; i < 10; i++) EQUAL(f(), 0);
    OK(jitney_session_wait_for_tasks(session()));
    EQUAL(f(), version(module) - 1);
    optimized += f();
    OK(jitney_module_remove(module));
    CHECK(milliseconds() < end);
  }
  is_done = true;
  CHECK(!pthread_join(killer, NULL));
  CHECK(!has_llvm() && live_bytes() == 0);
}

TEST(removing_a_module_ends_its_optimization) {
  jitney_module *module = get_busy(IN_HELPER);
  pid_t process = helper();
  CHECK(process && !kill(process, SIGSTOP));
  OK(jitney_module_remove(module));
  SOON(is_gone(process));
  optimize_quick();
}

TEST(where_no_process_may_be_started_a_thread_does_the_work) {
  forbid_processes();
  START(.background = true, .calls = 10);
  optimize_quick();
  CHECK(has_llvm() && !keeper_of(getpid()));
}

static double *times;
enum { FORK, CHILDS_FREE, FREE_OR_EXIT };

/* It runs after LLVM's static destructors, and gives a thread that is still in LLVM the time to crash. */
static void after_exit(void) { times[FREE_OR_EXIT] += milliseconds(), usleep(100000); }
static void *exit_now(void *unused) { times[FREE_OR_EXIT] = -milliseconds(), exit(42 + !!unused); }

static void end_while_busy(Way way, bool exits) {
  if (exits) atexit(after_exit);
  get_busy(way);
  double start = milliseconds();
  pid_t child = fork();
  if (!child) start = milliseconds(), end_session(), times[CHILDS_FREE] = milliseconds() - start, _exit(42);
  times[FORK] = milliseconds() - start;
  EQUAL(status_of(child), 42);
  pthread_t thread;
  if (exits) pthread_create(&thread, NULL, exit_now, NULL), pause();
  start = milliseconds(), end_session(), times[FREE_OR_EXIT] = milliseconds() - start;
  exit(42);
}

/* A busy machine can spoil any one measurement. */
TEST(fork_exit_and_freeing_do_not_wait_for_the_optimizer) {
  times = mmap(NULL, 3 * sizeof(double), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  for (Way way = 0; way < WAYS; way++) EITHER(exits) {
    /* A hook cannot be left behind, since its data may go with the session. */
    if (way == IN_HOOK && !exits) continue;
    double best[3] = {1e9, 1e9, 1e9};
    for (int attempt = 0; best[0] > 50 || best[1] > 50 || best[2] > 50; attempt++) {
      if (attempt == 6) fail(__FILE__, __LINE__, "way %d, exits %d: %.0f, %.0f and %.0f ms", way, exits, best[0], best[1], best[2]);
      pid_t host = fork();
      if (!host) end_while_busy(way, exits);
      EQUAL(status_of(host), 42);
      for (int i = 0; i < 3; i++) best[i] = times[i] < best[i] ? times[i] : best[i];
    }
  }
}

enum { REMOVE, FORK_AND_FREE, FREE, EXIT, ENDINGS };

/* Makes code hot, and after a pause that may end in any step of its optimization, ends something. */
static void race(unsigned *seed, bool remote, int ending) {
  jitney_module *module;
  START(.background = true, .remote = remote, .calls = 5);
  /* Or the pause would nearly always end while LLVM is being loaded. */
  if (rand_r(seed) % 4) reoptimize(add_private(text(QUICK)));
  for (int round = 0; round < (ending < FREE ? 25 : 1); round++) {
    uint64_t f = (uint64_t)add_quick(&module);
    int32_t result;
    for (int i = 0; i < 6; i++) OK(jitney_session_call_function(session(), f, 0, &result));
    usleep(rand_r(seed) % 6000);
    if (ending == FORK_AND_FREE) {
      pid_t child = fork();
      if (!child) alarm(20), add_quick(NULL), OK(jitney_module_remove(module)), end_session(), exit(42);
      EQUAL(status_of(child), 42);
    }
    if (ending < FREE) OK(jitney_module_remove(module));
  }
  if (ending != EXIT) end_session();
}

TEST(tiering_races_with_removal_fork_exit_and_freeing) {
  for (unsigned round = 0; round < (getenv("THOROUGH") ? 600 : 48); round++) {
    int ending = round % ENDINGS, place = round / ENDINGS % 3;
    pid_t host = fork();
    if (!host) {
      alarm(60);
      CHECK(freopen("errors", "w", stderr) && !setvbuf(stderr, NULL, _IONBF, 0));
      if (place == 1) forbid_processes();
      race(&round, place == 2 && ending != FORK_AND_FREE, ending);
      exit(42);
    }
    int status = status_of(host);
    Blob errors = read_blob("errors");
    if (status != 42 || errors.size) fail(__FILE__, __LINE__, "round %u ended with %d: %s", round, status, errors.bytes);
  }
}
