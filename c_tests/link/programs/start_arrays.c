// Hand-made constructor tables, the arguments that constructors get, and `exit` from inside a callback.
// needs LLVM: assembly
#include <stdio.h>
#include <stdlib.h>

#define TABLE(name) __attribute__((used, section(name), aligned(8))) static
#define SAY(name) static void name(void) { puts(#name); }

extern char **environ;
static char **first_argv;

static void early(int argc, char **argv, char **envp) { printf("preinit %d %d\n", argc, argv && envp), first_argv = argv; }
TABLE(".preinit_array") void (*preinit)(int, char **, char **) = early;

__attribute__((constructor(300))) static void start(int argc, char **argv, char **envp) {
  printf("constructor %d %d %d\n", argc, argv == first_argv, envp == environ);
}

SAY(ctor_a) SAY(ctor_b) SAY(ctor_200) SAY(dtor_a) SAY(dtor_b) SAY(dtor_200) SAY(init_150) SAY(init_250) SAY(late)
TABLE(".ctors") void (*ctors[])(void) = {ctor_a, ctor_b};
TABLE(".dtors") void (*dtors[])(void) = {dtor_a, dtor_b};
TABLE(".ctors.65335") void (*urgent_ctor)(void) = ctor_200;
TABLE(".dtors.65335") void (*urgent_dtor)(void) = dtor_200;
TABLE(".init_array.00250") void (*after)(void) = init_250;
TABLE(".init_array.00150") void (*before)(void) = init_150;

void from_init(void) { puts("init"); }
void from_fini(void) { puts("fini"); }
#ifdef __x86_64__
#define CALL "call"
#else
#define CALL "bl"
#endif
__asm__(".pushsection .init; " CALL " from_init; .popsection; .pushsection .fini; " CALL " from_fini; .popsection");

static void on_status(int status, void *message) { printf("%s %d\n", (char *)message, status), atexit(late); }
static int leave(const void *a, const void *b) { exit(*(const int *)a + *(const int *)b); }

int main(int argc, char **argv, char **envp) {
  printf("main %d %d %d %d\n", argc, argv == first_argv, !argv[argc], envp == environ);
  on_exit(on_status, "exit with");
  qsort((int[]){40, 2}, 2, sizeof(int), leave);
}
