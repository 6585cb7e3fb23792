/* Constructors, destructors and removal. */
#include "support/test.h"

#include <sys/wait.h>
#include <unistd.h>

/* C++ in which `Noisy` objects note their construction and destruction. */
static Blob noisy(const char *flags, const char *source) {
  const char *prelude = SOURCE(extern "C" void note(const char *); namespace { struct Noisy {
    const char *end;
    Noisy(const char *start, const char *end) : end(end) { note(start); }
    ~Noisy() { note(end); }
  }; });
  return compile(format("g++ -c %s -x c++", flags), format("%s %s", prelude, source));
}
#define NOISY(...) noisy("", #__VA_ARGS__)

TEST(constructors_run_once_and_dependencies_first) {
  add("user", NOISY(Noisy it("+user", "-user"); extern "C" int base(); extern "C" int user() { return base(); }));
  add("base", NOISY(Noisy it("+base", "-base"); extern "C" int base() { return 1; }));
  add("idle", NOISY(Noisy it("+idle", "-idle");));
  EQUAL(call("user") + call("user") + call("base"), 3);
  SAME_TEXT(take_notes(), "+base +user");
  end_session();
  SAME_TEXT(take_notes(), "-user -base");
}

TEST(a_program_is_constructed_in_the_order_added) {
  jitney_module *user = add("user", NOISY(Noisy it("+user", "-user"); int base(); int user() { return base(); }));
  jitney_module *base = add("base", NOISY(Noisy it("+base", "-base"); int base() { return 1; }
                                          __attribute__((constructor(200))) static void early() { note("early"); }));
  OK(jitney_session_link_modules(session(), (jitney_module *[]){base, user}, 2));
  SAME_TEXT(take_notes(), "early +user +base");
}

TEST(a_module_that_nothing_refers_to_can_be_linked) {
  jitney_module *module = add("m", NOISY(Noisy it("+", "-");));
  OK(jitney_module_link(module));
  OK(jitney_module_link(module));
  SAME_TEXT(take_notes(), "+");
}

TEST(removal_runs_every_kind_of_destructor) {
  jitney_module *module = add("m", NOISY(
    extern "C" int atexit(void (*)());
    Noisy global("+global", "-global");
    __attribute__((destructor)) static void fini() { note("fini"); }
    static void late() { note("late"); }
    static void handler() { note("handler"); atexit(late); }
    extern "C" int f() { static Noisy local("+local", "-local"); return atexit(handler); }));
  EQUAL(call("f"), 0);
  OK(jitney_module_remove(module));
  SAME_TEXT(take_notes(), "+global +local handler late -local -global fini");
  EQUAL(live_bytes() + statistic(JITNEY_STATISTIC_SYMBOLS) + statistic(JITNEY_STATISTIC_MODULES), 0);
  FAILS(try_lookup("f"), SYMBOL_NOT_FOUND, "'f'");
  end_session();
  SAME_TEXT(take_notes(), "");
}

TEST(removal_withdraws_fork_and_quick_exit_handlers) {
  jitney_module *module = add("m", C(int pthread_atfork(void (*)(void), void *, void *), at_quick_exit(void (*)(void));
                                     static void trap(void) { __builtin_trap(); }
                                     int f(void) { return pthread_atfork(trap, 0, 0) + at_quick_exit(trap); }));
  EQUAL(call("f"), 0);
  OK(jitney_module_remove(module));
  int status;
  if (!fork()) quick_exit(0);
  CHECK(wait(&status) > 0 && status == 0);
}

TEST(exit_runs_destructors) {
  add("m", C(void _exit(int); __attribute__((destructor)) static void fini(void) { _exit(77); } int f(void) { return 0; }));
  int status;
  if (!fork()) exit(call("f"));
  CHECK(wait(&status) > 0 && WIFEXITED(status));
  EQUAL(WEXITSTATUS(status), 77);
}

TEST(what_is_in_use_cannot_be_removed) {
  jitney_module *base = add("base", NOISY(Noisy it("+", "-"); extern "C" int base() { return 1; }));
  jitney_module *user = add("user", C(int base(void); int user(void) { return base(); }));
  EQUAL(call("user"), 1);
  FAILS(jitney_module_remove(base), IN_USE, "module 'user' is still bound to module 'base'");
  EQUAL(call("user") + call("base"), 2);
  SAME_TEXT(take_notes(), "+");
  OK(jitney_module_remove(user));
  OK(jitney_module_remove(base));
  SAME_TEXT(take_notes(), "-");
}

TEST(an_unlinked_dependant_binds_to_the_replacement) {
  jitney_module *old = add("old", C(int base(void) { return 1; }));
  add("user", C(int base(void); int user(void) { return base(); }));
  EQUAL(call("base"), 1);
  OK(jitney_module_remove(old));
  add("new", C(int base(void) { return 2; }));
  EQUAL(call("user"), 2);
}

TEST(a_cycle_is_removed_as_a_set) {
  jitney_module *cycle[] = {add("a", C(int b(void); int a(void) { return b(); } int c(void) { return 3; })),
                            add("b", C(int c(void); int b(void) { return c(); })), NULL};
  EQUAL(call("a"), 3);
  FAILS(jitney_module_remove(cycle[0]), IN_USE, "'b'");
  FAILS(jitney_module_remove(cycle[1]), IN_USE, "'a'");
  cycle[2] = cycle[0];
  OK(jitney_session_remove_modules(session(), cycle, 3));
  EQUAL(live_bytes(), 0);
}

static jitney_error *decline(void *user_data, jitney_library *library, const char *name) {
  (void)user_data, (void)library, (void)name;
  return NULL;
}

TEST(removing_a_library) {
  jitney_library *library = new_library("plugin");
  add_to(library, "m", NOISY(Noisy it("+", "-"); extern "C" int f() { return 4; }));
  OK(jitney_library_add_generator(library, decline, "generator", (jitney_destructor)note));
  OK(jitney_library_set_link_order(main_library(), &library, 1));
  jitney_module *user = add("user", C(int f(void); int user(void) { return f(); }));
  EQUAL(call("user"), 4);
  FAILS(jitney_library_remove(library), IN_USE, "'user'");
  OK(jitney_module_remove(user));
  OK(jitney_library_remove(library));
  SAME_TEXT(take_notes(), "+ - generator");
  EQUAL(live_bytes() + statistic(JITNEY_STATISTIC_MODULES), 0);
  FAILS(try_lookup("f"), SYMBOL_NOT_FOUND, "'f'");
  CHECK(!jitney_session_find_library(session(), "plugin") && new_library("plugin"));
  FAILS(jitney_library_remove(main_library()), INVALID_ARGUMENT, "main library");
}

/* A module with a global of its own, which shares an inline function and that function's static object. */
static Blob sharer(const char *flags, const char *name) {
  const char *shared = SOURCE(
    struct Counter { int count = 0; Counter() { note("+shared"); } ~Counter() { note("-shared"); } };
    inline int next() { static Counter counter; return ++counter.count; });
  return noisy(flags, format("%s static Noisy own(\"+%s\", \"-%s\"); extern \"C\" int %s() { return next(); }", shared, name, name, name));
}

TEST(a_shared_weak_definition_lives_until_its_last_user_goes) {
  jitney_module *a = add("a", sharer("-O0", "a")), *b = add("b", sharer("-O0", "b"));
  EQUAL(call("a"), 1);
  EQUAL(call("b"), 2);
  OK(jitney_module_remove(a));
  SAME_TEXT(take_notes(), "+a +shared +b -a");
  FAILS(try_lookup("a"), SYMBOL_NOT_FOUND, "'a'");
  EQUAL(call("b"), 3);
  a = add("a again", sharer("-O0", "a"));
  EQUAL(call("a"), 4);
  OK(jitney_module_remove(b));
  OK(jitney_module_remove(a));
  SAME_TEXT(take_notes(), "+a -b -a -shared");
  EQUAL(live_bytes() + statistic(JITNEY_STATISTIC_SYMBOLS), 0);
}

TEST(a_shared_object_outlives_the_module_that_constructed_it) {
  jitney_module *a = add("a", sharer("-O2", "a")), *b = add("b", sharer("-O2", "b"));
  OK(jitney_module_link(a));
  EQUAL(call("b"), 1);
  OK(jitney_module_remove(b));
  SAME_TEXT(take_notes(), "+a +b +shared -b");
  EQUAL(call("a"), 2);
  OK(jitney_module_remove(a));
  SAME_TEXT(take_notes(), "-shared -a");
  EQUAL(live_bytes(), 0);
}

TEST(a_lingering_module_keeps_what_it_calls) {
  jitney_module *base = add("base", C(int base(void) { return 5; }));
  jitney_module *holder = add("holder", C(int base(void); __attribute__((weak)) int shared(void) { return base(); }));
  jitney_module *user = add("user", C(int shared(void); int user(void) { return shared(); }));
  EQUAL(call("user"), 5);
  OK(jitney_module_remove(holder));
  FAILS(jitney_module_remove(base), IN_USE, "'user' is still bound to module 'base'");
  EQUAL(call("user"), 5);
  OK(jitney_session_remove_modules(session(), (jitney_module *[]){base, user}, 2));
  EQUAL(live_bytes(), 0);
}

TEST(a_weak_function_that_is_in_use_keeps_its_modules_objects) {
  const char *declarations[] = {"int shared();", "__attribute__((weak)) int shared() { return 0; }"};
  for (size_t i = 0; i < COUNT(declarations); i++) {
    jitney_module *holder = add("holder", NOISY(static Noisy own("+", "-"); __attribute__((weak)) int shared() { return *own.end; }));
    jitney_module *user = add("user", noisy("", format("%s extern \"C\" int user() { return shared(); }", declarations[i])));
    EQUAL(call("user"), '-');
    OK(jitney_module_remove(holder));
    SAME_TEXT(take_notes(), "+");
    OK(jitney_module_remove(user));
    SAME_TEXT(take_notes(), "-");
    EQUAL(live_bytes(), 0);
  }
}

static Blob versioned(const char *name, int version) {
  return noisy("", format("inline int common() { try { throw 1; } catch (...) { return 0; } }"
                          "inline int %s_version() { static Noisy it(\"+\", \"-\"); return %d; }"
                          "extern \"C\" int %s() { return common() + %s_version(); }", name, version, name, name));
}

TEST(only_the_weak_definitions_that_are_in_use_linger) {
  jitney_module *old = add("old", versioned("f", 1));
  add("other", versioned("other", 0));
  EQUAL(call("f"), 1);
  lookup("other");
  OK(jitney_module_remove(old));
  add("new", versioned("f", 2));
  EQUAL(call("f"), 2);
  SAME_TEXT(take_notes(), "+ - +");
}

TEST(sharing_an_inline_function_does_not_link_its_first_definer) {
  add("unrelated", NOISY(Noisy it("+", "-"); inline int common() { return 3; } int missing(); int g() { return common() + missing(); }));
  add("wanted", CXX(inline int common() { return 3; } extern "C" int f() { return common(); }));
  EQUAL(call("f"), 3);
  SAME_TEXT(take_notes(), "");
}

TEST(a_shared_array_outlives_the_module_that_constructed_it) {
  const char *source = SOURCE(struct Item { int value = 1; ~Item() { note("~"); } };
                              __attribute__((always_inline)) inline int first() { static Item items[2]; return items[0].value; }
                              extern "C" int %s() { return first(); });
  jitney_module *a = add("a", noisy("", format(source, "a"))), *b = add("b", noisy("", format(source, "b")));
  OK(jitney_module_link(a));
  EQUAL(call("b"), 1);
  OK(jitney_module_remove(b));
  SAME_TEXT(take_notes(), "");
  OK(jitney_module_remove(a));
  SAME_TEXT(take_notes(), "~ ~");
  EQUAL(live_bytes(), 0);
}

static void use_session_once_more(void *name) { note(format("%d", call(name))); }

TEST(a_generators_destructor_may_call_the_session) {
  add("m", C(int f(void) { return 4; }));
  OK(jitney_library_add_generator(main_library(), decline, "f", use_session_once_more));
  end_session();
  SAME_TEXT(take_notes(), "4");
}

static jitney_error *remove_own_library(void *unused, jitney_library *library, const char *name) {
  OK(jitney_library_remove(library));
  SAME_TEXT(jitney_library_name(library), "doomed");
  return jitney_library_define(library, name, (uint64_t)unused, NULL);
}

TEST(a_library_may_go_while_its_generator_runs) {
  jitney_library *order[] = {new_library("doomed"), new_library("next")};
  OK(jitney_library_add_generator(order[0], remove_own_library, NULL, NULL));
  add_to(order[1], "m", C(int f(void) { return 4; }));
  OK(jitney_library_set_link_order(main_library(), order, 2));
  EQUAL(call("f"), 4);
}

jitney_module *running_module;

void reenter(void) {
  note(format("%d", call("other") + call("self")));
  FAILS(jitney_module_remove(running_module), IN_USE, "being started");
}

void leave(void) { note(format("%d", call("other"))); }

TEST(constructors_and_destructors_may_call_the_session) {
  add("other", C(int other(void) { return 1; }));
  running_module = add("m", C(void reenter(void), leave(void); int self(void) { return 2; }
                              __attribute__((constructor)) static void start(void) { reenter(); }
                              __attribute__((destructor)) static void stop(void) { leave(); }));
  EQUAL(call("self"), 2);
  end_session();
  SAME_TEXT(take_notes(), "3 1");
}
