// Under `jitney exec --stats`, notes each file that a process has loaded, in the log that src/statistics.rs describes.
// If nothing reaches Jitney, these tell why.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

// By then the log has named every file that matters many times.
#define LONGEST_LOG (4 << 20)

static bool note(int log, const char *path) {
  char record[PATH_MAX + 16];
  size_t size = snprintf(record, sizeof record, "file 1 %.*s", PATH_MAX, path) + 1;
  // A write past the limit would end the process.
  struct rlimit limit;
  rlim_t end = lseek(log, 0, SEEK_END) + size;
  return !getrlimit(RLIMIT_FSIZE, &limit) && end <= limit.rlim_cur && end <= LONGEST_LOG && write(log, record, size) > 0;
}

static int note_library(struct dl_phdr_info *library, __attribute__((unused)) size_t size, void *log) {
  char program[PATH_MAX] = "";
  if (library->dlpi_name[0]) return !note(*(int *)log, library->dlpi_name);
  return readlink("/proc/self/exe", program, sizeof program - 1) > 0 && !note(*(int *)log, program);
}

// At the start, since a process may be killed, and at the end, for what it has opened meanwhile.
__attribute__((constructor, destructor)) static void take_census(void) {
  const char *path = secure_getenv("JITNEY_STATS_LOG");
  if (!path) return;
  int saved = errno, log = open(path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (log >= 0) {
    dl_iterate_phdr(note_library, &log);
    close(log);
  }
  errno = saved;
}
