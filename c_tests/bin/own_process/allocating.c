/* Passes blocks to and from libraries, and prints how many the allocator has seen. */
#include "check.h"

extern volatile long made, ended;
extern _Thread_local int is_programs_thread;
char *library_copy(const char *), *library_early_block(void);
void library_free(void *);

static void report(const char *what) {
  static long made_before, ended_before;
  printf("%s: %ld made, %ld ended\n", what, made - made_before, ended - ended_before);
  made_before = made, ended_before = ended;
}

static void *on_thread(void *block) {
  is_programs_thread = 1;
  free(block);
  return strdup("from a thread");
}

static char *volatile kept;
__attribute__((constructor)) static void start(void) { kept = strdup("from a constructor"); }

static void end(void) {
  free(kept), kept = strdup("at exit"), free(kept);
  report("exit");
}

int main(void) {
  /* A library's constructor runs before the program is linked, so its block is not counted. */
  free(library_early_block());
  long before = made;
  void *plugin = dlopen("./plugin.so", RTLD_NOW), *result;
  CHECK(plugin && made > before);
  char *(*plugin_copy)(const char *) = dlsym(plugin, "library_copy");
  free(((char *(*)(void))dlsym(plugin, "library_early_block"))());
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, on_thread, malloc(1)) && !pthread_join(thread, &result));
  free(result);
  puts("begun");
  made = ended = 0;

  size_t size = 2;
  char *line = malloc(size), text[999] = {0};
  FILE *file = fmemopen(memset(text, 'x', 998), 998, "r");
  CHECK(getline(&line, &size, file) == 998 && !fclose(file));
  free(line);
  CHECK(asprintf(&line, "%s%s", text, text) > 0);
  free(reallocarray(line, 100, 100));
  CHECK((file = fopen("/dev/null", "r")) && getc(file) == EOF && !fclose(file));
  report("libc");

  /* Long enough for the optimiser to work meanwhile. */
  for (int i = 0; i < 200000; i++) {
    library_free(kept), kept = strdup("x");
    free(i % 2 ? library_copy("given") : plugin_copy("opened"));
    if (i % 20000 == 0) usleep(2000);
  }
  report("libraries");
  CHECK(dlsym(RTLD_DEFAULT, "free") == (void *)free);
  atexit(end);
  return 42;
}
