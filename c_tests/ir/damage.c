/* A change to any one byte of bitcode or text gives an error or code, and the host carries on. */
#include "support/test.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_SECONDS = 30, MOST_KIB = 1 << 20 };

static const char SAMPLE[] = SOURCE(
  struct pair { int count; double weight; const char *name; };
  static struct pair table[] = {{1, 2.5, "one"}, {2, 0.5, "two"}};
  int puts(const char *);
  static int weigh(struct pair *it) { return it->count ? it->count * it->weight : puts(it->name); }
  int f(int n) {
    int sum = 0;
    for (int i = 0; i < n; i++)
      switch (i & 3) {
        case 0: sum += weigh(&table[i & 1]); break;
        case 1: __atomic_fetch_add(&table[0].count, i, __ATOMIC_SEQ_CST); break;
        default: sum ^= i;
      }
    return sum;
  });

/* Shared with the processes that do the work. */
typedef struct {
  size_t next, compiled;
} Progress;

/* Compiles and links, but runs nothing. */
static bool is_compiled(Blob ir) {
  jitney_module *module;
  jitney_error *error = try_add(main_library(), "m", ir, &module);
  if (!error) {
    error = jitney_module_link(module);
    OK(jitney_module_remove(module));
  }
  if (jitney_error_code(error) == JITNEY_ERROR_INTERNAL) OK(error);
  jitney_error_free(error);
  return !error;
}

static void try_the_rest(Blob ir, size_t count, Progress *progress) {
  for (; progress->next < count; progress->next++) {
    unsigned seed = progress->next;
    size_t at = progress->next * ir.size / count;
    char old = ir.bytes[at];
    ir.bytes[at] ^= progress->next % 2 ? 1 << rand_r(&seed) % 8 : 1 + rand_r(&seed) % 255;
    alarm(MOST_SECONDS);
    progress->compiled += is_compiled(ir);
    ir.bytes[at] = old;
  }
}

static void check_changes(jitney_compiler compiler, const char *flags, size_t count) {
  jitney_session_options *options;
  jitney_session *made;
  OK(jitney_session_options_new(&options));
  if (compiler) OK(jitney_session_options_set_compiler(options, compiler));
  OK(jitney_session_options_set_constructors(options, false));
  OK(jitney_session_new(options, &made));
  jitney_session_options_free(options);
  use_session(made);
  Blob ir = compile(format(CLANG " %s -fdebug-compilation-dir=. -fPIC -emit-llvm -x c", flags), SAMPLE);
  CHECK(is_compiled(ir));

  count *= getenv("THOROUGH") ? 3 : 1;
  Progress *progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  int faults = 0, status;
  for (; progress->next < count; progress->next++) {
    struct rusage usage;
    if (!fork()) try_the_rest(ir, count, progress), _exit(0);
    CHECK(wait3(&status, 0, &usage) > 0);
    if (!status && usage.ru_maxrss < MOST_KIB) break;
    fprintf(stderr, "%s: change %zu, to byte %zu: status %#x, %ld KiB\n", flags, progress->next,
            progress->next * ir.size / count, status, usage.ru_maxrss);
    faults++;
  }
  EQUAL(faults, 0);
  CHECK(progress->compiled > 0 && progress->compiled < count);
}

TEST(bitcode) { check_changes(0, "-c -O1", 400); }
TEST(bitcode_with_debug_information) { check_changes(0, "-c -O1 -g", 400); }
TEST(text_with_debug_information) { check_changes(0, "-S -O1 -g", 100); }
TEST(bitcode_for_the_baseline_compiler) { check_changes(JITNEY_COMPILER_BASELINE, "-c -O0 -g", 400); }
TEST(text_for_the_baseline_compiler) { check_changes(JITNEY_COMPILER_BASELINE, "-S -O1", 100); }
