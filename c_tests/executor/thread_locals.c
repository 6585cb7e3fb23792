/* What a program cannot show about thread-locals: older threads, the host's own, and removal. */
#include "support/test.h"

#include <pthread.h>

static const char *const MODELS[] = {"", "-O2 -fPIC", "-O2 -fPIC -mtls-dialect=" BY_CPU("gnu2", "trad"),
                                     "-O2 -fPIC -ftls-model=initial-exec"};

__thread int hosts = 3;
static pthread_barrier_t turn;

static void *old_thread(void *unused) {
  for (size_t i = 0; i < COUNT(MODELS); i++) {
    pthread_barrier_wait(&turn);
    hosts = 20;
    EQUAL(call("f"), 8 + 21);
    EQUAL(hosts, 21);
    pthread_barrier_wait(&turn);
  }
  return unused;
}

TEST(an_older_thread_gets_fresh_variables_from_each_new_module) {
  pthread_t thread;
  CHECK(!pthread_barrier_init(&turn, NULL, 2) && !pthread_create(&thread, NULL, old_thread, NULL));
  for (size_t i = 0; i < COUNT(MODELS); i++) {
    const char *source = SOURCE(extern "C" void note(const char *); extern __thread int hosts;
                                struct Noisy { int count = 7; ~Noisy() { note("~"); } }; thread_local Noisy own;
                                extern "C" int f() { return ++own.count + ++hosts; });
    jitney_module *module = add("m", compile(format("g++ %s -c -x c++", MODELS[i]), source));
    hosts = 3;
    EQUAL(call("f"), 8 + 4);
    pthread_barrier_wait(&turn), pthread_barrier_wait(&turn);
    EQUAL(call("f"), 9 + 5);
    OK(jitney_module_remove(module));
    SAME_TEXT(take_notes(), "~ ~");
    if (i % 2) end_session();
  }
  CHECK(!pthread_join(thread, NULL));
  SAME_TEXT(take_notes(), "");
}

static void *touch(void *unused) {
  EQUAL(call("f"), 1);
  return unused;
}

TEST(blocks_go_with_their_thread_or_module) {
  Blob object = C(static __thread char block[1 << 20]; int f(void) { int was = block[9]; __builtin_memset(block, 1, sizeof block); return was + 1; });
  jitney_module *module = add("m", object);
  long before = memory_kib("Rss");
  for (int i = 0; i < 100; i++) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, touch, NULL) && !pthread_join(thread, NULL));
  }
  for (int i = 0; i < 100; i++) {
    touch(NULL);
    OK(jitney_module_remove(module));
    module = add("m", object);
  }
  CHECK(memory_kib("Rss") - before < 20 << 10);
}

TEST(a_shared_variable_outlives_the_module_that_holds_it) {
  const char *source = "inline thread_local int count; extern \"C\" int %s() { return ++count; }";
  jitney_module *a = add("a", compile("g++ -c -x c++", format(source, "a")));
  add("b", compile("g++ -c -x c++", format(source, "b")));
  EQUAL(call("a"), 1);
  EQUAL(call("b"), 2);
  OK(jitney_module_remove(a));
  EQUAL(call("b"), 3);
}

TEST(a_thread_local_is_not_an_ordinary_symbol) {
  add("definer", C(__thread int local; int global; int f(void) { return local; }));
  add("one", C(extern int local; int one(void) { return local; }));
  add("two", C(extern __thread int global; int two(void) { return global; }));
  EQUAL(call("f"), 0);
  FAILS(try_lookup("local"), UNSUPPORTED, "'local' is thread-local");
  FAILS(try_lookup("one"), UNDEFINED_SYMBOL, "'local' of module 'definer' is thread-local", "module 'one'");
  FAILS(try_lookup("two"), UNDEFINED_SYMBOL, "'global' of module 'definer' is not thread-local", "module 'two'");
}

static __thread char reserve[256] __attribute__((aligned(64))) = {1};

static bool is_in_reserve(const char *function) {
  char *variable = ((char *(*)(void))lookup(function))();
  return reserve <= variable && variable < reserve + sizeof reserve;
}

static void *read_fresh_copies(void *should_wait) {
  if (should_wait) pthread_barrier_wait(&turn);
  EQUAL(call("early"), 5);
  EQUAL(call("late") + call("zero"), 6);
  CHECK(is_in_reserve("early_at") && is_in_reserve("zero_at"));
  return NULL;
}

static void add_variable(const char *name, const char *declaration) {
  add(name, compile("gcc -c -O2 -x c", format("__thread %s; int %s(void) { return %s_value[0]++; }", declaration, name, name)));
  add(name, compile("gcc -c -O2 -fPIC -x c", format("extern __thread int %s_value[]; void *%s_at(void) { return %s_value; }", name, name, name)));
}

TEST(a_donated_reserve_takes_what_every_thread_can_be_given) {
  static char ordinary[8];
  FAILS(jitney_thread_storage_donate(ordinary, sizeof ordinary), INVALID_ARGUMENT, "initial-exec");
  OK(jitney_thread_storage_donate(reserve, sizeof reserve));
  FAILS(jitney_thread_storage_donate(reserve + 8, 8), INVALID_ARGUMENT, "before");
  add_variable("early", "int early_value[] = {5}");
  pthread_t older, newer;
  CHECK(!pthread_barrier_init(&turn, NULL, 2) && !pthread_create(&older, NULL, read_fresh_copies, &turn));
  add_variable("late", "int late_value[] = {6}");
  add_variable("zero", "int zero_value[1]");
  add_variable("large", "int large_value[100]");
  read_fresh_copies(NULL);
  CHECK(!is_in_reserve("late_at") && !is_in_reserve("large_at"));
  pthread_barrier_wait(&turn);
  CHECK(!pthread_create(&newer, NULL, read_fresh_copies, NULL) && !pthread_join(newer, NULL) && !pthread_join(older, NULL));
  EQUAL(call("early") + call("late") + call("zero") + call("large"), 6 + 7 + 1 + 0);
}

TEST(the_address_of_a_weak_one_that_nothing_defines_can_be_taken) {
  const char *source = "extern __thread int absent __attribute__((weak)); int *volatile p; int f(void) { return p = &absent, 7; }";
  EQUAL(call_in_module(add_private(compile("gcc -c -x c", source)), "f"), 7);
  EQUAL(call_in_module(add_private(compile("gcc -fPIC -c -x c", source)), "f"), 7);
}
