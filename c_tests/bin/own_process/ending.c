/* Its handlers and a library's run in one order, so that each can use what was there when it was registered. */
#include "check.h"

void library_register(void);

static void first(void) { puts("first"); }
static void second(void) { puts("second"); }
static void late(void) { puts("registered during exit"); }
static void third(void) { puts("third"), atexit(late); }
static void with_status(int status, void *text) { printf("%s %d\n", (char *)text, status); }
__attribute__((destructor)) static void finalize(void) { puts("finalizer"); }

int main(void) {
  atexit(first), library_register(), atexit(second), on_exit(with_status, "status"), atexit(third);
  return 42;
}
