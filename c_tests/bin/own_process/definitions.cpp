/* Defines what libc, libstdc++ and a library of its own define too. */
#include "check.h"

#include <chrono>
#include <error.h>
#include <string>

#include "definitions.h"

static void print_name() { fputs("own name: ", stderr); }
static long comparisons;

extern "C" {
int opterr = 0, setting = 2;
void (*error_print_progname)() = print_name;
int hook() { return 20; }
int helper() { return -1; }
double y1 = 1, step = 2;

int clock_gettime(clockid_t, timespec *time) { return *time = {1234, 0}, 0; }

/* LLVM calls it through libstdc++ too, and must not get here. */
int memcmp(const void *one, const void *other, size_t size) {
  CHECK(gettid() == getpid());
  comparisons++;
  for (size_t i = 0; i < size; i++)
    if (int difference = ((volatile unsigned char *)one)[i] - ((unsigned char *)other)[i]) return difference;
  return 0;
}
}

int main() {
  char name[] = "name", option[] = "-x", *arguments[] = {name, option, nullptr};
  CHECK(getopt(2, arguments, "a") == '?');
  error(0, 0, "message");
  printf("%ld\n", (long)std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()));
  printf("%d %d\n", library_sum(), count());
  printf("%d %d\n", library_count(), Shared<int>::value);
  void *plugin = dlopen("./plugin.so", RTLD_LAZY);
  printf("%d\n", ((int (*)())dlsym(plugin, "plugin_sum"))());
  std::string text = "text";
  int (std::string::*volatile compare)(size_t, size_t, const char *) const = &std::string::compare;
  for (int i = 0; i < 20000; i++) {
    CHECK(!(text.*compare)(0, 2, "te"));
    if (i % 2000 == 0) usleep(2000);
  }
  printf("%ld %g\n", comparisons, y1 + step);
  return 42;
}
