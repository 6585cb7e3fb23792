// Runs functions with large frames on a thread. With room they must work. Without it they must fault in the guard
// page, and not step over it into the memory below.

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

enum { PAGE = 4096, MEGABYTE = 1 << 20, BELOW = 4 * MEGABYTE };

typedef long Function(long size);
Function fixed_frame, aligned_frame, dynamic_frame, repeated_frame;

static char *guard;
static sigjmp_buf recovery;

// Touches only the lowest byte.
long touch(volatile char *bytes, long size) {
  bytes[0] = 1;
  return size + bytes[0];
}

static void on_fault(int number, siginfo_t *fault, void *context) {
  (void)number, (void)context;
  char *address = fault->si_addr;
  siglongjmp(recovery, address >= guard && address < guard + PAGE ? 1 : 2);
}

static void *on_thread(void *function) {
  static char spare[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = spare, .ss_size = sizeof spare}, NULL);
  switch (sigsetjmp(recovery, 1)) {
    case 0: return ((Function *)function)(MEGABYTE) == MEGABYTE + 1 ? "returns" : "returns the wrong value";
    case 1: return "meets the guard";
    default: return "faults elsewhere";
  }
}

static const char *outcome(Function *function, size_t stack) {
  size_t size = BELOW + PAGE + stack;
  char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return "has no stack";
  guard = memory + BELOW;
  mprotect(guard, PAGE, PROT_NONE);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, guard + PAGE, stack);
  pthread_t thread;
  void *result = "has no thread";
  if (!pthread_create(&thread, &attributes, on_thread, function)) pthread_join(thread, &result);
  munmap(memory, size);
  return result;
}

static void report(const char *name, Function *function) {
  printf("%s %s with room", name, outcome(function, 4 * MEGABYTE));
  printf(" and %s without\n", outcome(function, MEGABYTE / 4));
}

int main(void) {
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
  report("fixed_frame", fixed_frame);
  report("aligned_frame", aligned_frame);
  report("dynamic_frame", dynamic_frame);
  report("repeated_frame", repeated_frame);
  return 0;
}
