// The largest `realigned` is here, and the most aligned one in the other file.
char grown[4], neighbour[100], realigned[300];
int defined_common;

__attribute__((weak)) int overridden(void) { return 2; }
int call_overridden(void) { return overridden(); }
