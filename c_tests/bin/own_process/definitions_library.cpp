#include "check.h"

#include "definitions.h"

extern "C" {
#ifdef PLUGIN
/* A linker exports `setting` and `opterr`, which its libraries have. But `helper` is the plugin's own. */
int setting = 1;
int helper() { return 500; }
int plugin_sum() { return setting + 10 * opterr + helper(); }
#else
int setting = 1;
int hook() { return 10; }
int (*hooks[])() = {hook};
int library_sum() { return setting + hook() + hooks[0](); }
int library_count() { return count(); }
__attribute__((constructor)) static void start() { count(), Shared<int>::value = 7; }
#endif
}
