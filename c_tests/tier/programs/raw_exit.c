// It ends its only thread, and not its process, as code without a C library does.
// without: --executor
#include <sys/syscall.h>
#include <unistd.h>

int main(void) { syscall(SYS_exit, 42); }
