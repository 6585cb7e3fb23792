/* What the tests of tiering in the background share. */
#pragma once
#include "tiering.h"

#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* `f` returns 1 once it is optimized. */
static const char QUICK[] = "declare i1 @llvm.is.constant.i32(i32)\n"
    "define internal i1 @known(i32 %x) { %k = call i1 @llvm.is.constant.i32(i32 %x)  ret i1 %k }\n"
    "define i32 @f() { %k = call i1 @known(i32 3)  %r = zext i1 %k to i32  ret i32 %r }";

static inline double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

#define SOON(condition) \
  for (double end = milliseconds() + 60000; !(condition); usleep(200)) \
    if (milliseconds() > end) fail(__FILE__, __LINE__, "it never came true that %s", #condition)

/* Adds a private copy of QUICK, and gives its `f`. */
static inline int (*add_quick(jitney_module **module))(void) {
  uint64_t f;
  jitney_module *added = add_private(text(QUICK));
  OK(jitney_module_lookup(added, "f", &f));
  if (module) *module = added;
  return (int (*)(void))f;
}

static inline int status_of(pid_t child) {
  int status;
  EQUAL(waitpid(child, &status, 0), child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}
