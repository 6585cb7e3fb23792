/* Modules that the host compiles itself, here with gcc. */
#include "support/test.h"

#include <pthread.h>

static Blob versions[4];

static jitney_error *compile_version(void *name, uint64_t version, jitney_buffer **object) {
  note(format("%s%d", (char *)name, (int)version));
  if (!versions[version].bytes) return jitney_error_new("no such version");
  return jitney_buffer_new(versions[version].bytes, versions[version].size, object);
}

static void note_freed(void *name) { note(format("freed:%s", (char *)name)); }

static jitney_module_options *options(void) {
  static jitney_module_options *made;
  if (!made) OK(jitney_module_options_new(&made));
  return made;
}

/* The names are of functions, except "total". */
static jitney_error *try_source(const char **names, jitney_module **out) {
  jitney_symbol_flags flags[8];
  size_t count = 0;
  for (; names[count]; count++) flags[count] = strcmp(names[count], "total") ? JITNEY_SYMBOL_FUNCTION : 0;
  return jitney_library_add_source(main_library(), names, flags, count, compile_version, "v", note_freed, options(),
                                   out);
}

#define NAMES(...)                                                                                                     \
  (const char *[]) { __VA_ARGS__, NULL }

static jitney_module *add_source(const char **names) {
  jitney_module *module;
  OK(try_source(names, &module));
  return module;
}

static void start(bool is_remote, bool has_thread, const char *cache) {
  jitney_session_options *settings;
  jitney_session *made;
  end_session();
  OK(jitney_session_options_new(&settings));
  OK(jitney_session_options_set_executor(settings, is_remote ? PROGRAMS "/jitney-executor" : NULL));
  OK(jitney_session_options_set_tier_thresholds(settings, 5, 5));
  OK(jitney_session_options_set_background_thread(settings, has_thread));
  OK(jitney_session_options_set_cache_folder(settings, cache, 0));
  OK(jitney_session_new(settings, &made));
  jitney_session_options_free(settings);
  use_session(made);
  take_notes();
}

static int call_there(const char *name) {
  int32_t result;
  OK(jitney_session_call_function(session(), (uint64_t)lookup(name), 0, &result));
  return result;
}

TEST(it_is_compiled_when_needed_and_removed_like_any_module) {
  versions[1] = C(int total = 40; int f(void) { return total + 1; });
  jitney_module *module = add_source(NAMES("f", "total")),
                *user = add("user", C(int f(void); int g(void) { return f() + 1; }));
  CHECK(jitney_library_has_symbol(main_library(), "total"));
  FAILS(try_source(NAMES("f"), NULL), DUPLICATE_SYMBOL, "'f'");
  SAME_TEXT(take_notes(), "");
  CHECK(call("g") == 42 && *(int *)lookup("total") == 40);
  SAME_TEXT(take_notes(), "v1 freed:v");
  FAILS(jitney_module_remove(module), IN_USE, "user");
  OK(jitney_session_remove_modules(session(), (jitney_module *[]){module, user}, 2));
  OK(jitney_module_remove(add_source(NAMES("f"))));
  SAME_TEXT(take_notes(), "freed:v");
  EQUAL(live_bytes(), 0);
}

TEST(failures_name_their_cause) {
  add_source(NAMES("a"));
  FAILS(try_lookup("a"), HOST, "no such version");
  versions[1] = text("no object");
  add_source(NAMES("b"));
  FAILS(try_lookup("b"), INVALID_OBJECT, "object");
  versions[1] = C(int c(void) { return 1; });
  add_source(NAMES("c", "d"));
  FAILS(try_lookup("c"), INVALID_OBJECT, "lacks the declared symbol 'd'");
  OK(jitney_module_options_set_lazy(options(), true));
  FAILS(try_source(NAMES("e", "total"), NULL), INVALID_ARGUMENT, "'total' is not a function");
}

static int fallback(void) { return -1; }

static uint64_t on_failure(void *user_data, const char *function, const jitney_error *error) {
  note(format("%s:%d", function, jitney_error_code(error) == JITNEY_ERROR_HOST));
  return (uint64_t)user_data;
}

TEST(a_lazy_one_is_compiled_at_its_first_call) {
  OK(jitney_module_options_set_lazy(options(), true));
  OK(jitney_session_set_lazy_failure_handler(session(), on_failure, fallback, NULL));
  jitney_module *module = add_source(NAMES("f", "g"));
  int (*f)(void) = lookup("f");
  double (*g)(int, double) = lookup("g");
  SAME_TEXT(take_notes(), "");
  EQUAL(f(), -1);
  SAME_TEXT(take_notes(), "v1 f:1");
  versions[1] = C(
      void note(const char *); int f(void) { return 7; } double g(int a, double b) { return a * b; }
      __attribute__((constructor)) static void start(void) { note("start"); }
      __attribute__((destructor)) static void end(void) { note("end"); });
  CHECK(g(2, 1.5) == 3 && f() == 7 && lookup("f") == f);
  OK(jitney_module_remove(module));
  SAME_TEXT(take_notes(), "v1 start end freed:v");
  EQUAL(live_bytes(), 0);
}

TEST(a_tiered_one_gets_versions_that_share_its_variables) {
  versions[1] = C(int total; int f(void) { return 100 + ++total; } int g(void) { return 1; });
  versions[2] = C(extern int total; int f(void) { return 200 + ++total; });
  versions[3] = C(extern int total; int f(void) { return 300 + ++total; });
  OK(jitney_module_options_set_compiler(options(), JITNEY_COMPILER_TIERED));
  for (int is_remote = 0; is_remote < 2; is_remote++) {
    start(is_remote, false, NULL);
    jitney_module *module = add_source(NAMES("f", "g", "total"));
    lookup("g");
    SAME_TEXT(take_notes(), "v1");
    for (int i = 1; i <= 9; i++) EQUAL(call_there("f"), (i <= 5 ? 100 : 200) + i);
    OK(jitney_module_reoptimize(module, 1));
    SAME_TEXT(take_notes(), "v2");
    OK(jitney_module_reoptimize(module, 2));
    CHECK(call_there("f") == 310 && call_there("g") == 1 && statistic(JITNEY_STATISTIC_REOPTIMIZATIONS) == 2);
    uint64_t with_old_code = live_bytes();
    OK(jitney_module_release_code(module, 2));
    CHECK(live_bytes() < with_old_code && call_there("f") == 311);
    OK(jitney_module_remove(module));
    EQUAL(live_bytes(), 0);
  }
}

static void report(void *user_data, const jitney_error *error) {
  note(strstr(jitney_error_message(error), "no such version") ? user_data : "?");
}

TEST(a_failed_version_leaves_the_old_one_running) {
  versions[1] = C(int f(void) { return 1; });
  start(false, false, NULL);
  OK(jitney_session_set_error_reporter(session(), report, "reported", NULL));
  OK(jitney_module_options_set_compiler(options(), JITNEY_COMPILER_TIERED));
  add_source(NAMES("f"));
  for (int i = 0; i < 100; i++) EQUAL(call("f"), 1);
  SAME_TEXT(take_notes(), "v1 v2 reported");
}

static void *call_until_optimized(void *function) {
  while (((int (*)(void))function)() != 2) {
  }
  return NULL;
}

TEST(lazy_and_tiered_on_many_threads_and_from_the_cache) {
  versions[1] = C(int f(void) { return 1; }), versions[2] = C(int f(void) { return 2; });
  OK(jitney_module_options_set_lazy(options(), true));
  OK(jitney_module_options_set_compiler(options(), JITNEY_COMPILER_TIERED));
  struct {
    const char *key, *notes;
  } rounds[] = {{"a", "v1 v2"}, {"a", ""}, {"b", "v1 v2"}, {"", "v1 v2"}, {"", "v1 v2"}};
  for (size_t round = 0; round < COUNT(rounds); round++) {
    start(false, true, "cache");
    OK(jitney_module_options_set_cache_key(options(), rounds[round].key, strlen(rounds[round].key)));
    add_source(NAMES("f"));
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++) pthread_create(&threads[i], NULL, call_until_optimized, lookup("f"));
    for (size_t i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
    OK(jitney_session_wait_for_tasks(session()));
    SAME_TEXT(take_notes(), rounds[round].notes);
  }
}

TEST(a_swappable_one_can_be_redirected) {
  versions[1] = C(int f(void) { return 1; });
  OK(jitney_module_options_set_swappable(options(), true));
  OK(jitney_module_options_set_private(options(), true));
  jitney_module *module = add_source(NAMES("f"));
  CHECK(call_in_module(module, "f") == 1 && !jitney_library_has_symbol(main_library(), "f"));
  OK(jitney_module_redirect(module, "f", (uint64_t)fallback));
  EQUAL(call_in_module(module, "f"), -1);
}

TEST(a_bad_object_is_not_cached) {
  Blob good = C(int f(void) { return 1; }), bad[] = {{good.bytes, good.size / 2, NULL}, C(int other;), good};
  OK(jitney_module_options_set_cache_key(options(), "key", 3));
  for (int round = 0; round < 3; round++) {
    start(false, false, "cache");
    versions[1] = bad[round];
    add_source(NAMES("f"));
    if (round < 2) FAILS(try_lookup("f"), INVALID_OBJECT, "object");
  }
  EQUAL(call("f"), 1);
}

static void note_message(void *part, const jitney_error *error) { note(strstr(jitney_error_message(error), part) ? part : "?"); }

TEST(a_later_version_must_not_have_its_own_copy_of_a_variable) {
  versions[1] = versions[2] = C(int total; int f(void) { return ++total; });
  start(false, false, NULL);
  OK(jitney_session_set_error_reporter(session(), note_message, "'total' again", NULL));
  OK(jitney_module_options_set_compiler(options(), JITNEY_COMPILER_TIERED));
  add_source(NAMES("f", "total"));
  for (int i = 1; i < 10; i++) EQUAL(call("f"), i);
  SAME_TEXT(take_notes(), "v1 v2 'total' again");
}
