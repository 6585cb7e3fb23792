/* Redirectable symbols, and modules that go with an owner. None of this needs LLVM. */
#include "support/test.h"

#include <pthread.h>
#include <sched.h>

static int one(void) { return 1; }
static int two(void) { return 2; }

static jitney_module *redirectable(const char *name, void *target) {
  jitney_module *module;
  OK(jitney_library_define_redirectable(main_library(), name, (uint64_t)target, &module));
  return module;
}

TEST(linked_callers_and_saved_addresses_follow_a_redirect) {
  jitney_module *module = redirectable("f", one);
  jitney_module *user = add("user", C(int f(void); int (*saved)(void) = f; int g(void) { return 10 * f() + saved(); }));
  int (*f)(void) = lookup("f");
  EQUAL(100 * f() + call("g"), 111);
  OK(jitney_module_redirect(module, "f", (uint64_t)two));
  EQUAL(100 * f() + call("g"), 222);
  CHECK(lookup("f") == f && *(void **)lookup("saved") == f);
  FAILS(jitney_module_remove(module), IN_USE, "'user'");
  OK(jitney_session_remove_modules(session(), (jitney_module *[]){module, user}, 2));
  FAILS(try_lookup("f"), SYMBOL_NOT_FOUND, "'f'");
  EQUAL(live_bytes(), 0);
}

TEST(a_redirect_may_precede_the_first_lookup) {
  OK(jitney_module_redirect(redirectable("f", one), "f", (uint64_t)two));
  EQUAL(call("f"), 2);
}

TEST(a_stub_passes_every_argument_on) {
  char buffer[64];
  redirectable("print", sprintf);
  ((int (*)(char *, const char *, ...))lookup("print"))(buffer, "%d%d%d%d%d %g %Lg", 1, 2, 3, 4, 5, 6.5, 7.5L);
  SAME_TEXT(buffer, "12345 6.5 7.5");
}

static bool is_refused(jitney_error *error) {
  jitney_code code = jitney_error_code(error);
  jitney_error_free(error);
  return code == JITNEY_ERROR_INVALID_ARGUMENT || code == JITNEY_ERROR_SYMBOL_NOT_FOUND;
}

TEST(only_a_modules_own_redirectable_symbols_can_be_redirected) {
  jitney_module *module = redirectable("f", one), *fixed = add("fixed", C(int g(void) { return 1; }));
  redirectable("h", one);
  FAILS(jitney_library_define_redirectable(main_library(), "g", (uint64_t)two, &module), DUPLICATE_SYMBOL, "'g'");
  CHECK(is_refused(jitney_module_redirect(module, "h", (uint64_t)two)));
  CHECK(is_refused(jitney_module_redirect(fixed, "g", (uint64_t)two)));
  FAILS(jitney_module_redirect(module, NULL, (uint64_t)two), INVALID_ARGUMENT, "NULL");
  EQUAL(call("f") + call("g") + call("h"), 3);
}

static _Atomic int last_result;

static void *call_until_zero(void *f) {
  while ((last_result = ((int (*)(void))f)())) CHECK(last_result == 1 || last_result == 2);
  return NULL;
}

TEST(a_calling_thread_sees_one_target_or_the_other) {
  /* The host's code and the JIT's are far apart, so half of one address with half of the other would crash. */
  add("targets", C(int far_two(void) { return 2; } int zero(void) { return 0; }));
  void *targets[] = {one, lookup("far_two")};
  jitney_module *module = redirectable("f", one);
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, call_until_zero, lookup("f")));
  while (last_result != 1) sched_yield();
  for (int i = 0; i < 100000; i++) OK(jitney_module_redirect(module, "f", (uint64_t)targets[i % 2]));
  OK(jitney_module_redirect(module, "f", (uint64_t)lookup("zero")));
  CHECK(!pthread_join(thread, NULL));
}

TEST(a_redirect_reaches_the_executor) {
  jitney_session_options *options;
  jitney_session *remote;
  OK(jitney_session_options_new(&options));
  OK(jitney_session_options_set_executor(options, PROGRAMS "/jitney-executor"));
  OK(jitney_session_new(options, &remote));
  jitney_session_options_free(options);
  use_session(remote);
  add("targets", C(int next(int x) { return x + 1; } int negate(int x) { return -x; }));
  jitney_module *module = redirectable("f", lookup("next"));
  uint64_t f = (uint64_t)lookup("f");
  int32_t before, after;
  OK(jitney_session_call_function(remote, f, 5, &before));
  OK(jitney_module_redirect(module, "f", (uint64_t)lookup("negate")));
  OK(jitney_session_call_function(remote, f, 5, &after));
  CHECK(before == 6 && after == -5);
}

/* It defines `int NAME(void)`, and notes its name when it goes. */
static jitney_module *noisy(const char *name, const char *result) {
  jitney_module *module = add(name, compile("gcc -c -x c", format(SOURCE(
    void note(const char *); int a(void), b(void); int %1$s(void) { return %2$s; }
    __attribute__((destructor)) static void end(void) { note("%1$s"); }), name, result)));
  OK(jitney_module_link(module));
  return module;
}

TEST(transferred_modules_go_with_their_owner) {
  jitney_module *a = noisy("a", "1"), *b = noisy("b", "a() + 1"), *c = noisy("c", "b() + 1");
  OK(jitney_module_transfer(a, b));
  OK(jitney_module_transfer(b, c));
  OK(jitney_module_transfer(redirectable("f", one), a));
  EQUAL(call_in_module(a, "a") + call("c") + call("f"), 5);
  OK(jitney_module_remove(c));
  SAME_TEXT(take_notes(), "c b a");
  FAILS(try_lookup("f"), SYMBOL_NOT_FOUND, "'f'");
  EQUAL(live_bytes() + statistic(JITNEY_STATISTIC_MODULES), 0);
}

TEST(a_module_has_one_owner_and_may_go_before_it) {
  jitney_module *a = noisy("a", "1"), *b = noisy("b", "2"), *first = noisy("first", "3"), *second = noisy("second", "4");
  OK(jitney_module_transfer(a, first));
  OK(jitney_module_transfer(a, second));
  OK(jitney_module_transfer(b, second));
  OK(jitney_module_remove(first));
  OK(jitney_module_remove(b));
  SAME_TEXT(take_notes(), "first b");
  OK(jitney_session_remove_modules(session(), (jitney_module *[]){second, a}, 2));
  SAME_TEXT(take_notes(), "second a");
  EQUAL(live_bytes(), 0);
}

TEST(an_owner_stays_while_what_it_owns_is_in_use) {
  jitney_module *a = noisy("a", "1"), *owner = noisy("owner", "2"), *user = noisy("user", "a()");
  OK(jitney_module_transfer(a, owner));
  FAILS(jitney_module_remove(owner), IN_USE, "'user'");
  EQUAL(call("owner") + call("user"), 3);
  OK(jitney_module_remove(user));
  end_session();
  SAME_TEXT(take_notes(), "user owner a");
}

TEST(ownership_has_no_cycles) {
  jitney_module *a = redirectable("a", one), *b = redirectable("b", one), *c = redirectable("c", one);
  OK(jitney_module_transfer(a, b));
  OK(jitney_module_transfer(b, c));
  FAILS(jitney_module_transfer(a, a), INVALID_ARGUMENT, "");
  FAILS(jitney_module_transfer(c, a), INVALID_ARGUMENT, "");
  OK(jitney_module_remove(a));
  EQUAL(call("b") + call("c"), 2);
}
