// Applies each function of a generated module to its rows of operands, and prints a hash of the results.
// With SHOW_CASE set to an index, it prints every result of that function instead.
//
// The file "plan" holds, for each function, a line "ROWS KINDS" and then the rows, as bytes. KINDS has a letter for
// each result: 'i' for bits, or 'f', 'd' or 'x' for floats whose NaNs may have any sign and payload.

#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OPERANDS = 3, MAX_RESULTS = 1024 };

typedef union {
  uint64_t words[2];
  float f[4];
  double d[2];
  long double x;
} Slot;

typedef void Case(const Slot *operands, Slot *results);
extern Case *const cases[];

static sigjmp_buf recovery;

static void recover(int number) { siglongjmp(recovery, number); }

static void unify_nans(Slot *slot, char kind) {
  for (int lane = 0; kind == 'f' && lane < 4; lane++)
    if (slot->f[lane] != slot->f[lane]) slot->f[lane] = __builtin_nanf("");
  for (int lane = 0; kind == 'd' && lane < 2; lane++)
    if (slot->d[lane] != slot->d[lane]) slot->d[lane] = __builtin_nan("");
  if (kind == 'x' && slot->x != slot->x) slot->x = __builtin_nanl("");
}

static void apply(Case *function, const Slot *rows, int count, const char *kinds, int show) {
  static Slot results[MAX_RESULTS];
  size_t used = strlen(kinds);
  uint64_t hash = 0;
  for (int row = 0; row < count; row++) {
    memset(results, 0xa5, used * sizeof(Slot));
    function(rows + row * OPERANDS, results);
    for (size_t n = 0; n < used; n++) {
      unify_nans(&results[n], kinds[n]);
      if (show) printf("%016lx%016lx\n", results[n].words[1], results[n].words[0]);
      for (int word = 0; word < 2; word++) {
        hash = (hash ^ results[n].words[word]) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
      }
    }
  }
  if (!show) printf("%016lx\n", hash);
}

int main(void) {
  static char kinds[MAX_RESULTS + 1];
  static int index, count;
  const char *shown = getenv("SHOW_CASE");
  FILE *plan = fopen("plan", "rb");
  if (!plan) return 1;
  const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGALRM};
  for (size_t n = 0; n < sizeof faults / sizeof *faults; n++) signal(faults[n], recover);
  for (; fscanf(plan, "%d %1024s", &count, kinds) == 2 && fgetc(plan) == '\n'; index++) {
    Slot *rows = calloc(count, OPERANDS * sizeof(Slot));
    if (fread(rows, OPERANDS * sizeof(Slot), count, plan) != (size_t)count) return 1;
    int fault = sigsetjmp(recovery, 1);
    alarm(5);
    if (fault)
      printf("%s\n", strsignal(fault));
    else if (!shown || atoi(shown) == index)
      apply(cases[index], rows, count, kinds, shown != NULL);
    alarm(0);
    free(rows);
  }
  fclose(plan);
  return 0;
}
