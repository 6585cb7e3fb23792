// Alignment above a page, a huge `.bss` that stays untouched, mergeable constants, and what may be written.
// needs LLVM: gigabytes of data
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define HUGE_SIZE (3L << 30)
extern char huge[];
const char *other_text(int);
double other_scale(double);

_Alignas(1 << 16) char aligned_data[] = "data";
_Alignas(1 << 15) const char aligned_constant[] = "constant";
_Alignas(1 << 21) char aligned_zeros[8];
__attribute__((aligned(1 << 14))) int aligned_code(void) { return 1; }
const char *const pointers[] = {aligned_data, "a shared suffix"};

static int misalignment(const void *volatile address, int bits) { return (uintptr_t)address % (1 << bits); }

static int write_faults(const void *volatile address) {
  int status;
  if (!fork()) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}), signal(SIGSEGV, SIG_DFL);
    *(volatile char *)address = 0;
    _exit(0);
  }
  wait(&status);
  return WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV;
}

static int mostly_untouched(char *start) {
  static unsigned char resident[HUGE_SIZE / 4096];
  long pages = 0;
  if (mincore(start, HUGE_SIZE, resident)) return 0;
  for (size_t i = 0; i < sizeof resident; i++) pages += resident[i] & 1;
  return pages < 4096;
}

int main(void) {
  printf("%d %d ", misalignment(aligned_data, 16), misalignment(aligned_constant, 15));
  printf("%d %d\n", misalignment(aligned_zeros, 21), misalignment(aligned_code, 14));

  volatile double one = 1;
  printf("%s, %s, %s, %ls\n", pointers[1], other_text(0), other_text(1), &L"wide text"[(int)one]);
  printf("%g %g\n", one * 2.75, other_scale(one));

  const void *targets[] = {aligned_data, aligned_zeros, aligned_constant, other_text(0), pointers, aligned_code};
  for (int i = 0; i < 6; i++) printf("%d", write_faults(targets[i]));

  volatile long last = HUGE_SIZE - 1;
  huge[last] = 42;
  printf(" %d %d\n", huge[last / 2], mostly_untouched(huge));
  return huge[last];
}
