/* Each system call fails in turn, by way of ptrace. The same call into Jitney must then succeed, and nothing may leak.
 */
#include "support/test.h"

#include <dirent.h>
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

/* Giving things back is left out: `close` frees its descriptor whatever it returns. */
static const struct {
  int call, error;
} FAULTS[] = {{SYS_mmap, ENOMEM},       {SYS_mprotect, ENOMEM},   {SYS_madvise, EINVAL},    {SYS_memfd_create, EMFILE},
              {SYS_ftruncate, ENOSPC},  {SYS_fallocate, ENOSPC},  {SYS_openat, EMFILE},     {SYS_fcntl, EMFILE},
              {SYS_socketpair, EMFILE}, {SYS_pidfd_open, EMFILE}, {SYS_clone3, EAGAIN},     {SYS_clone, EAGAIN},
              {SYS_read, EIO},          {SYS_pread64, EIO},       {SYS_write, ENOSPC},      {SYS_pwrite64, ENOSPC},
              {SYS_writev, ENOSPC},     {SYS_sendmsg, ENOBUFS},   {SYS_sendto, ENOBUFS},    {SYS_recvfrom, ENOMEM},
              {SYS_poll, ENOMEM},       {SYS_mkdir, ENOSPC},      {SYS_rename, ENOSPC},     {SYS_flock, ENOLCK},
              {SYS_statx, EIO},         {SYS_getdents64, EIO},    {SYS_setsockopt, ENOMEM}, {SYS_preadv2, EIO},
              {SYS_ppoll, ENOMEM}};

/* The call that brings the count to zero fails. */
static volatile struct {
  int is_armed, countdown, errors;
} *shared;

static Blob small, large, ir;
static bool is_remote, has_helper;
static int caches;
static void (*after_an_error)(void);

static bool has_failed(jitney_error *error) {
  if (!error) return false;
  if (jitney_error_code(error) == JITNEY_ERROR_INTERNAL || !*jitney_error_message(error)) OK(error);
  if (after_an_error) after_an_error();
  shared->errors++;
  jitney_error_free(error);
  return true;
}

/* A connection that has failed is over, but all else can be tried again. */
#define STEP(call)                                                                                                     \
  if (has_failed(call)) {                                                                                              \
    if (is_remote) goto end;                                                                                           \
    OK(call);                                                                                                          \
  }

static void work(void) {
  jitney_session_options *options;
  jitney_session *its = NULL;
  char cache[32];
  snprintf(cache, sizeof cache, "cache-%d-%d", getpid(), caches++);
  OK(jitney_session_options_new(&options));
  OK(jitney_session_options_set_optimization_level(options, 0));
  OK(jitney_session_options_set_executor(options, is_remote ? PROGRAMS "/jitney-executor" : NULL));
  OK(jitney_session_options_set_compile_helper(options, has_helper ? PROGRAMS "/jitney" : NULL, 0, 0));
  STEP(jitney_session_options_set_cache_folder(options, cache, 0));
  STEP(jitney_session_new(options, &its));
  jitney_library *library = jitney_session_main_library(its);
  const Blob *inputs[] = {&small, &small, &large, &ir, &ir};
  for (size_t i = 0; i < (JITNEY_LLVM ? COUNT(inputs) : 3); i++) {
    jitney_module *module;
    uint64_t address;
    int32_t result;
    STEP(jitney_library_add_file(library, inputs[i]->path, NULL, &module));
    if (has_failed(jitney_library_lookup(library, "f", &address))) {
      if (is_remote) goto end;
      /* IR that has failed to compile keeps failing. */
      if (inputs[i] == &ir)
        OK(jitney_module_remove(module)), OK(jitney_library_add_file(library, ir.path, NULL, &module));
      OK(jitney_library_lookup(library, "f", &address));
    }
    STEP(jitney_session_call_function(its, address, 0, &result));
    EQUAL(result, 42);
    STEP(jitney_module_remove(module));
  }
end:
  jitney_session_free(its);
  jitney_session_options_free(options);
}

/* Descriptors, and bytes that are mapped apart from the heap and the stack. */
static long holdings(void) {
  long total = 0;
  DIR *descriptors = opendir("/proc/self/fd");
  while (readdir(descriptors)) total++;
  closedir(descriptors);
  FILE *maps = fopen("/proc/self/maps", "r");
  char line[512];
  for (unsigned long start, end; fgets(line, sizeof line, maps);)
    if (!strchr(line, '[') && sscanf(line, "%lx-%lx", &start, &end) == 2) total += end - start;
  fclose(maps);
  return total;
}

/* A process that is not warm also has its one-time work fail, which leaves no way to count leaks. */
static void be_traced(bool is_warm) {
  if (is_warm) work(), work();
  long before = holdings(), heap = mallinfo2().uordblks;
  CHECK(!ptrace(PTRACE_TRACEME, 0, 0, 0) && !raise(SIGSTOP));
  shared->is_armed = true, work(), shared->is_armed = false;
  if (is_warm) EQUAL(holdings(), before);
  if (is_warm) EQUAL(((long)mallinfo2().uordblks - heap) / 512, 0);
  EQUAL(waitpid(-1, NULL, WNOHANG), -1);
  int errors = shared->errors;
  work();
  _exit(shared->errors != errors);
}

/* Says whether the work made that many calls. */
static bool fail_call_number(int number, bool is_warm) {
  shared->countdown = number;
  int child = fork(), status, failed = -1;
  if (!child) be_traced(is_warm);
  waitpid(child, &status, 0);
  ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
  for (int signal = 0, error = 0;
       !ptrace(PTRACE_SYSCALL, child, 0, signal) && waitpid(child, &status, 0) && WIFSTOPPED(status);) {
    struct user_regs_struct registers;
    signal = WSTOPSIG(status) & 0x80 ? 0 : WSTOPSIG(status);
    if (signal || ptrace(PTRACE_GETREGS, child, 0, &registers)) continue;
    if (error)
      registers.rax = -error, error = 0;
    else if ((long)registers.rax == -ENOSYS && shared->is_armed)
      for (size_t i = 0; i < COUNT(FAULTS); i++)
        if (FAULTS[i].call == (long)registers.orig_rax && --shared->countdown == 0)
          error = FAULTS[i].error, failed = FAULTS[i].call, registers.orig_rax = -1;
    ptrace(PTRACE_SETREGS, child, 0, &registers);
  }
  if (status)
    fail(__FILE__, __LINE__, "status %#x after call %d failed, which was system call %d", status, number, failed);
  return failed >= 0;
}

/* malloc counts what it caches for a thread as being in use, and only the environment turns that off. */
__attribute__((constructor)) static void restart_without_cache(int argc, char **argv) {
  if (argc && !getenv("GLIBC_TUNABLES") && !setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0", 1))
    execv("/proc/self/exe", argv);
}

static void prepare(void) {
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  small = C(double cbrt(double); __thread int n = 8; int f(void) { return 40 + (int)cbrt(n); });
  large = C(const char table[2 << 20] = {42}; __thread const char *place = table; int f(void) { return *place; });
  ir = compile(CLANG " -c -emit-llvm -x c", "int f(void) { return 42; }");
  /* Its thresholds would otherwise move, and with them what is mapped. */
  mallopt(M_MMAP_THRESHOLD, 128 << 10);
}

static void fail_each_call(bool is_warm) {
  int number = 1;
  while (fail_call_number(number, is_warm)) number++;
  printf("%d calls, %d errors\n", number, shared->errors), fflush(stdout);
  CHECK(number > 20 && shared->errors > 5);
}

TEST(in_a_new_process) { prepare(), fail_each_call(false); }
TEST(in_a_warm_process) { prepare(), fail_each_call(true); }
TEST(with_an_executor) { prepare(), is_remote = true, fail_each_call(true); }
#if JITNEY_LLVM
TEST(with_a_compile_helper) { prepare(), has_helper = true, fail_each_call(false); }
#endif

static void set_limit(rlim_t bytes) { CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){bytes, RLIM_INFINITY})); }
static void lift_limit(void) { set_limit(RLIM_INFINITY); }

TEST(under_every_low_limit_on_address_space) {
  prepare();
  after_an_error = lift_limit;
  int runs = 0;
  for (long room = 64 << 10; room < 4L << 30; room += room / 8, runs++) {
    int status;
    if (!fork()) {
      long pages = 0;
      FILE *sizes = fopen("/proc/self/statm", "r");
      CHECK(fscanf(sizes, "%ld", &pages) == 1);
      set_limit(pages * getpagesize() + room);
      work();
      _exit(0);
    }
    wait(&status);
    if (status) fail(__FILE__, __LINE__, "status %#x with room for %ld bytes", status, room);
  }
  CHECK(shared->errors > 10 && shared->errors < runs);
}
