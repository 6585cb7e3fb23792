#include "test.h"

#include <pthread.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_TESTS = 256, SECONDS_PER_TEST = 200 };

static struct {
  const char *name;
  void (*body)(void);
} tests[MOST_TESTS];
static int test_count;

void add_test(const char *name, void (*body)(void)) {
  CHECK(test_count < MOST_TESTS);
  tests[test_count].name = name;
  tests[test_count++].body = body;
}

void fail(const char *file, int line, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fprintf(stderr, "%s:%d: ", file, line);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  _exit(1);
}

void check_equal(const char *file, int line, const char *what, long long actual, long long expected) {
  if (actual != expected) fail(file, line, "%s is %lld, not %lld", what, actual, expected);
}

void check_text(const char *file, int line, const char *actual, const char *expected) {
  if (strcmp(actual, expected)) fail(file, line, "got \"%s\", not \"%s\"", actual, expected);
}

void check_error(const char *file, int line, jitney_error *error, jitney_code code, ...) {
  const char *message = jitney_error_message(error);
  if (jitney_error_code(error) != code) fail(file, line, "code %u, not %u: %s", jitney_error_code(error), code, message);
  va_list parts;
  va_start(parts, code);
  for (const char *part; (part = va_arg(parts, const char *));)
    if (!strstr(message, part)) fail(file, line, "\"%s\" is not in the message: %s", part, message);
  va_end(parts);
  jitney_error_free(error);
}

char *format(const char *format, ...) {
  va_list arguments;
  char *result;
  va_start(arguments, format);
  CHECK(vasprintf(&result, format, arguments) >= 0);
  va_end(arguments);
  return result;
}

void shell(const char *command) {
  if (system(command)) fail(__FILE__, __LINE__, "failed: %s", command);
}

Blob read_blob(const char *path) {
  FILE *file = fopen(path, "rb");
  CHECK(file && !fseek(file, 0, SEEK_END));
  Blob blob = {.size = ftell(file), .path = path};
  blob.bytes = calloc(1, blob.size + 1);
  rewind(file);
  EQUAL(fread(blob.bytes, 1, blob.size, file), blob.size);
  fclose(file);
  return blob;
}

Blob text(const char *source) { return (Blob){strdup(source), strlen(source), NULL}; }

static char *new_path(const char *extension) {
  static _Atomic int count;
  return format("file%d.%s", ++count, extension);
}

Blob compile(const char *command, const char *source) {
  char *input = new_path("txt"), *output = new_path("o");
  FILE *file = fopen(input, "w");
  CHECK(file && fprintf(file, "%s\n", source) > 0 && !fclose(file));
  shell(format("%s %s -o %s", command, input, output));
  return read_blob(output);
}

Blob archive(const char *flags, const Blob *members, size_t count) {
  char *path = new_path("a"), *command = format("ar %s %s", flags, path);
  for (size_t i = 0; i < count; i++) command = format("%s %s", command, members[i].path);
  shell(command);
  return read_blob(path);
}

Blob renamed(Blob object, const char *from, const char *to) {
  Blob copy = {memcpy(malloc(object.size), object.bytes, object.size), object.size, NULL};
  char *name = memmem(copy.bytes, copy.size, from, strlen(from));
  CHECK(name && strlen(from) == strlen(to));
  memcpy(name, to, strlen(to));
  return copy;
}

static jitney_session *the_session;

jitney_session *session(void) {
  if (!the_session && getenv("WITH_LLVM")) use_llvm();
  if (!the_session) OK(jitney_session_new(NULL, &the_session));
  return the_session;
}

void use_llvm(void) {
  jitney_session_options *options;
  end_session();
  OK(jitney_session_options_new(&options));
  OK(jitney_session_options_set_compiler(options, JITNEY_COMPILER_LLVM));
  OK(jitney_session_new(options, &the_session));
  jitney_session_options_free(options);
}

void end_session(void) {
  jitney_session_free(the_session);
  the_session = NULL;
}

void use_session(jitney_session *given) {
  end_session();
  the_session = given;
}

jitney_library *main_library(void) { return jitney_session_main_library(session()); }

jitney_library *new_library(const char *name) {
  jitney_library *library;
  OK(jitney_session_create_library(session(), name, &library));
  return library;
}

jitney_error *try_add(jitney_library *library, const char *name, Blob blob, jitney_module **out) {
  jitney_module_options *options;
  OK(jitney_module_options_new(&options));
  OK(jitney_module_options_set_name(options, name));
  jitney_error *error = jitney_library_add(library, blob.bytes, blob.size, options, out);
  jitney_module_options_free(options);
  return error;
}

jitney_module *add_to(jitney_library *library, const char *name, Blob blob) {
  jitney_module *module;
  OK(try_add(library, name, blob, &module));
  return module;
}

jitney_module *add(const char *name, Blob blob) { return add_to(main_library(), name, blob); }

jitney_module *add_private(Blob blob) {
  jitney_module_options *options;
  jitney_module *module;
  OK(jitney_module_options_new(&options));
  OK(jitney_module_options_set_private(options, true));
  OK(jitney_library_add(main_library(), blob.bytes, blob.size, options, &module));
  jitney_module_options_free(options);
  return module;
}

jitney_error *try_lookup(const char *name) {
  uint64_t address;
  return jitney_library_lookup(main_library(), name, &address);
}

void *lookup_in(jitney_library *library, const char *name) {
  uint64_t address;
  OK(jitney_library_lookup(library, name, &address));
  return (void *)address;
}

void *lookup(const char *name) { return lookup_in(main_library(), name); }

int call(const char *name) { return ((int (*)(void))lookup(name))(); }

int call_in_module(jitney_module *module, const char *name) {
  uint64_t address;
  OK(jitney_module_lookup(module, name, &address));
  return ((int (*)(void))address)();
}

uint64_t statistic(jitney_statistic which) {
  uint64_t value;
  OK(jitney_session_statistic(session(), which, &value));
  return value;
}

uint64_t live_bytes(void) {
  return statistic(JITNEY_STATISTIC_CODE_BYTES) + statistic(JITNEY_STATISTIC_READ_ONLY_BYTES) +
         statistic(JITNEY_STATISTIC_DATA_BYTES);
}

static pthread_mutex_t notes_lock = PTHREAD_MUTEX_INITIALIZER;
static char *notes = "";

void note(const char *event) {
  pthread_mutex_lock(&notes_lock);
  notes = format("%s%s%s", notes, *notes ? " " : "", event);
  pthread_mutex_unlock(&notes_lock);
}

const char *take_notes(void) {
  pthread_mutex_lock(&notes_lock);
  const char *taken = notes;
  notes = "";
  pthread_mutex_unlock(&notes_lock);
  return taken;
}

static long scan_mappings(const void *address, char found[5]) {
  FILE *maps = fopen("/proc/self/maps", "r");
  long count = 0;
  char rights[5];
  for (uintptr_t start, end; fscanf(maps, "%lx-%lx %4s%*[^\n]", &start, &end, rights) == 3; count++)
    if (start <= (uintptr_t)address && (uintptr_t)address < end) strcpy(found, rights);
  fclose(maps);
  return count;
}

const char *permissions(const void *address) {
  char *found = calloc(1, 5);
  scan_mappings(address, found);
  return found;
}

long mapping_count(void) { return scan_mappings(NULL, (char[5]){0}); }

long memory_kib(const char *field) {
  FILE *file = fopen("/proc/self/smaps_rollup", "r");
  long kib = -1;
  for (char line[256]; fgets(line, sizeof line, file);)
    if (!strncmp(line, field, strlen(field)) && line[strlen(field)] == ':') kib = atol(line + strlen(field) + 1);
  fclose(file);
  CHECK(kib >= 0);
  return kib;
}

/* A test must reach its end: one that exits early, even with zero, has failed. */
enum { PASSED = 42 };

static bool passes(void (*body)(void)) {
  char folder[] = "scratch.XXXXXX";
  CHECK(mkdtemp(folder));
  fflush(NULL);
  pid_t child = fork();
  if (!child) {
    alarm(getenv("SECONDS_PER_TEST") ? atoi(getenv("SECONDS_PER_TEST")) : SECONDS_PER_TEST);
    CHECK(!chdir(folder));
    body();
    end_session();
    exit(PASSED);
  }
  int status;
  EQUAL(waitpid(child, &status, 0), child);
  shell(format("rm -r %s", folder));
  if (WIFSIGNALED(status)) fprintf(stderr, "%s\n", strsignal(WTERMSIG(status)));
  return WIFEXITED(status) && WEXITSTATUS(status) == PASSED;
}

int main(int argc, char **argv) {
  int ran = 0, failed = 0;
  for (int i = 0; i < test_count; i++) {
    bool is_named = false;
    for (int j = 1; j < argc; j++) is_named |= !strcmp(argv[j], tests[i].name);
    if (is_named == (argc == 1 || !strcmp(argv[1], "--except"))) continue;
    bool passed = passes(tests[i].body);
    printf("%s %s\n", passed ? "ok    " : "FAILED", tests[i].name);
    ran++, failed += !passed;
  }
  return failed || !ran;
}
