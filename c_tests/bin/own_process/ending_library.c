#include "check.h"

static void handle(void) { puts("library's handler"); }
void library_register(void) { atexit(handle); }
__attribute__((destructor)) static void finalize(void) { puts("library's finalizer"); }
