#include <stdlib.h>
#include <unistd.h>

extern int counter_alias;
int kept(int), public_alias(int);
int limit = 99;

int overridden(int x) { return -x; }
int weak_alias(int x) { return 7 * x; }
__attribute__((noinline)) static int helper(int x) { static int calls; return x - ++calls; }
int from_the_other_file(int x) { return helper(x) + kept(x) + public_alias(x) + counter_alias + abs(-x) + (getpid() > 0); }
