#include "check.h"

static char *early;
__attribute__((constructor)) static void start(void) { early = strdup("early"); }
char *library_early_block(void) { return early; }
char *library_copy(const char *text) { return strcpy(malloc(strlen(text) + 1), text); }
void library_free(void *block) { free(block); }
