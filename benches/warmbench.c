/* warmbench BITCODE SHARED_LIBRARY WORKLOAD: a workload of code/ under Jitney's default options once it is warm, against
 * the same bitcode as a static compiler has built it. It prints "name value" pairs on one line. */
#include <dlfcn.h>
#include <jitney.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>

#include "median.h"

typedef struct {
  void (*prepare)(const char *name), (*step)(void), (*check)(void);
} Workload;

static jitney_session *session;

static void check(jitney_error *error) {
  if (error) fprintf(stderr, "%s\n", jitney_error_message(error)), exit(1);
}

static double microseconds(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static void *find(const char *name) {
  uint64_t address;
  check(jitney_library_lookup(jitney_session_main_library(session), name, &address));
  return (void *)address;
}

static uint64_t compilations(void) {
  uint64_t units, loops;
  check(jitney_session_statistic(session, JITNEY_STATISTIC_REOPTIMIZATIONS, &units));
  check(jitney_session_statistic(session, JITNEY_STATISTIC_LOOP_REPLACEMENTS, &loops));
  return units + loops;
}

/* Runs until no task is left and nothing new has come for a second, or for as long again as it took so far. It gives up
 * after a minute. Returns how long the last new code took to arrive. */
static double warm_up(Workload workload, double start) {
  double changed = microseconds(CLOCK_MONOTONIC), now = changed;
  for (uint64_t seen = 0; now < start + 60e6; now = microseconds(CLOCK_MONOTONIC)) {
    workload.step();
    bool is_quiet = now - changed > 1e6 && now - changed > changed - start;
    if (is_quiet) check(jitney_session_wait_for_tasks(session));
    if (compilations() != seen) seen = compilations(), changed = microseconds(CLOCK_MONOTONIC);
    else if (is_quiet) break;
  }
  return changed - start;
}

static double time_of(Workload workload) {
  double start = microseconds(CLOCK_THREAD_CPUTIME_ID);
  workload.step();
  return microseconds(CLOCK_THREAD_CPUTIME_ID) - start;
}

int main(int argc, char **argv) {
  enum { PAIRS = 101 };
  if (argc != 4) return fputs("usage: warmbench BITCODE SHARED_LIBRARY WORKLOAD\n", stderr), 2;
  void *library = dlopen(argv[2], RTLD_NOW | RTLD_LOCAL);
  if (!library || !dlopen("libstdc++.so.6", RTLD_NOW | RTLD_GLOBAL) || !dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL))
    return fprintf(stderr, "%s\n", dlerror()), 1;
  Workload native = {dlsym(library, "prepare"), dlsym(library, "step"), dlsym(library, "check")};
  native.prepare(argv[3]);

  double start = microseconds(CLOCK_MONOTONIC), ours[PAIRS], theirs[PAIRS], ratios[PAIRS];
  check(jitney_session_new(NULL, &session));
  check(jitney_library_add_file(jitney_session_main_library(session), argv[1], NULL, NULL));
  Workload tiered = {find("prepare"), find("step"), find("check")};
  tiered.prepare(argv[3]);
  double warm = warm_up(tiered, start);
  uint64_t count = compilations();
  /* Neighbouring steps are compared, since the machine's speed drifts. */
  for (int i = 0; i < PAIRS; i++) ours[i] = time_of(tiered), theirs[i] = time_of(native), ratios[i] = ours[i] / theirs[i];
  tiered.check(), native.check();
  printf("warm_us %.0f compilations %lu us %.1f native_us %.1f ratio %.4f\n", warm, count, median(ours, PAIRS),
         median(theirs, PAIRS), median(ratios, PAIRS));
  jitney_session_free(session);
}
