/* Shared libraries, linker scripts and section bounds, as modules that come and go. */
#include "support/test.h"

static jitney_error *try_file(const char *path, const char *content) {
  FILE *file = fopen(path, "w");
  CHECK(file && fputs(content, file) >= 0 && !fclose(file));
  return jitney_library_add_file(main_library(), path, NULL, NULL);
}

static void make_libraries(void) {
  Blob shared = compile("gcc -shared -fPIC -x c", SOURCE(int puts(const char *); int shared(void) { return 30; } void *need = puts;));
  shell(format("mkdir lib && cp %s lib/libshared.so", shared.path));
  shell(format("ar rc lib/libmember.a %s", C(int member(void) { return 10; }).path));
  shell(format("cp %s 'lib/a b.o'", C(int whole(void) { return 2; }).path));
}

TEST(a_shared_library_is_searched_until_it_is_removed) {
  make_libraries();
  jitney_module *library;
  OK(jitney_library_add_file(main_library(), "lib/libshared.so", NULL, &library));
  EQUAL(call_in_module(library, "shared"), 30);
  jitney_module *user = add("user", compile("gcc -c -fPIC -x c", SOURCE(int shared(void); int f(void) { return shared(); })));
  EQUAL(call("f"), 30);
  // This program has its own copy, which libc uses too.
  CHECK(lookup("stderr") == &stderr);
  FAILS(jitney_module_remove(library), IN_USE, "'user'", "libshared.so");
  OK(jitney_module_remove(user));
  OK(jitney_module_remove(library));
  FAILS(try_lookup("shared"), SYMBOL_NOT_FOUND, "'shared'");
  FAILS(try_add(main_library(), "bytes", read_blob("lib/libshared.so"), NULL), INVALID_OBJECT, "as a file");
}

TEST(a_script_stands_for_what_it_lists) {
  make_libraries();
  shell("printf '\\357\\273\\277/* A script. */\\r\\nGROUP ( \"a b.o\" -lmember AS_NEEDED ( libshared.so ) )' > lib/all.a");
  jitney_module *script;
  OK(jitney_library_add_file(main_library(), "lib/all.a", NULL, &script));
  OK(jitney_module_link(script));
  EQUAL(statistic(JITNEY_STATISTIC_SYMBOLS), 1);
  EQUAL(call("shared") + call("member") + call_in_module(script, "whole"), 42);
  OK(jitney_module_remove(script));
  EQUAL(statistic(JITNEY_STATISTIC_MODULES) + statistic(JITNEY_STATISTIC_SYMBOLS) + live_bytes(), 0);
}

TEST(a_script_that_fails_adds_nothing) {
  make_libraries();
  FAILS(try_file("lib/s", "INPUT(-lmember -labsent)"), IO, "'libabsent.so' or 'libabsent.a'", "'lib/s'");
  FAILS(try_file("lib/s", "INPUT(-lmember s)"), OVER_LIMIT, "name each other");
  FAILS(try_file("lib/s", "INPUT(-lmember) SECTIONS {}"), UNSUPPORTED, "'SECTIONS'");
  FAILS(try_add(main_library(), "bytes", text("INPUT(-lm)"), NULL), INVALID_ARGUMENT, "as a file");
  EQUAL(statistic(JITNEY_STATISTIC_MODULES), 0);
}

TEST(joined_sections_last_as_long_as_their_modules) {
  jitney_module *modules[] = {
    add("one", C(__attribute__((section("table"))) int one = 1;)),
    add("reader", C(extern int __start_table[], __stop_table[]; __attribute__((section("table"))) int two = 2;
                    int digits(void) { int n = 0; for (int *it = __start_table; it < __stop_table; it++) n = 10 * n + *it; return n; })),
  };
  OK(jitney_session_link_modules(session(), modules, COUNT(modules)));
  *(int *)lookup("one") = 4;
  EQUAL(call("digits"), 42);
  FAILS(jitney_module_remove(modules[0]), IN_USE, "'reader'");
  OK(jitney_module_remove(modules[1]));
  EQUAL(*(int *)lookup("one"), 4);
  OK(jitney_module_remove(modules[0]));
  EQUAL(live_bytes(), 0);
  add("alone", C(extern int __start_table[]; int f(void) { return *__start_table; }));
  FAILS(try_lookup("f"), UNDEFINED_SYMBOL, "'__start_table'");
}

TEST(what_cannot_be_given_is_refused) {
  jitney_module *modules[] = {
    add("one", C(__attribute__((section("hooks"))) void one(void) {})),
    add("two", C(extern char __start_hooks[]; __attribute__((section("hooks"))) void *two(void) { return __start_hooks; })),
  };
  FAILS(jitney_session_link_modules(session(), modules, COUNT(modules)), UNSUPPORTED, "'hooks'", "ld -r");
  Blob nested = C(void use(void *); void f(int x) { int inner(void) { return x; } use(inner); });
  FAILS(try_add(main_library(), "nested", nested, NULL), UNSUPPORTED, "executable stack");
}
