/* One session used from many threads. */
#include "support/test.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 8 };

static pthread_barrier_t barrier;

static void on_threads(long count, void *(*work)(void *index)) {
  pthread_t threads[count];
  session();
  CHECK(!pthread_barrier_init(&barrier, NULL, count));
  for (long i = 0; i < count; i++) CHECK(!pthread_create(&threads[i], NULL, work, (void *)i));
  for (long i = 0; i < count; i++) CHECK(!pthread_join(threads[i], NULL));
}

static void *enter_ring(void *index) {
  pthread_barrier_wait(&barrier);
  EQUAL(((int (*)(int))lookup(format("ring%ld", (long)index)))(THREADS), THREADS);
  return NULL;
}

TEST(threads_that_enter_one_cycle_all_see_it_constructed_once) {
  for (int i = 0; i < THREADS; i++) {
    char *source = format("int usleep(unsigned), ring%d(int); static volatile int starts;"
                          "__attribute__((constructor)) static void start(void) { usleep(2000); starts++; }"
                          "int ring%d(int n) { return n ? starts + ring%d(n - 1) : 0; }", (i + 1) % THREADS, i, (i + 1) % THREADS);
    add("ring", compile(i % 2 ? CLANG " -c -emit-llvm -x c" : "gcc -c -x c", source));
  }
  on_threads(THREADS, enter_ring);
}

void look_across(const char *name) {
  pthread_barrier_wait(&barrier);
  note(format("%d", call(name)));
}

static void *start_side(void *index) { return lookup(index ? "left" : "right"); }

TEST(constructors_that_need_each_other_do_not_deadlock) {
  const char *side = "void look_across(const char *); int %s(void) { return 1; }"
                     "__attribute__((constructor)) static void start(void) { look_across(\"%s\"); }";
  add("left", compile("gcc -c -x c", format(side, "left", "right")));
  add("right", compile("gcc -c -x c", format(side, "right", "left")));
  on_threads(2, start_side);
  SAME_TEXT(take_notes(), "1 1");
}

static Blob shared_input;

static jitney_error *generate_slowly(void *user_data, jitney_library *library, const char *name) {
  (void)user_data;
  usleep(5000);
  return strcmp(name, "generated") ? NULL : try_add(library, "generated", shared_input, NULL);
}

static void *call_generated(void *unused) {
  pthread_barrier_wait(&barrier);
  EQUAL(call("generated"), 3);
  return unused;
}

TEST(threads_may_race_for_a_generated_symbol_and_an_archive_member) {
  Blob member = C(int atoi(const char *); int member(void) { return atoi("3"); });
  add("lib.a", archive("rcs", &member, 1));
  shared_input = C(int member(void); int generated(void) { return member(); });
  OK(jitney_library_add_generator(main_library(), generate_slowly, NULL, NULL));
  on_threads(THREADS, call_generated);
  EQUAL(statistic(JITNEY_STATISTIC_MODULES), 2);
}

/* Each thread keeps a few modules alive and replaces them at random, so that their unwind entries interleave. */
static void *churn(void *index) {
  jitney_module *live[16] = {0};
  unsigned seed = (long)index;
  for (int round = 0; round < 2000; round++) {
    int slot = rand_r(&seed) % COUNT(live);
    char *name = format("f_%02ld_%02d", (long)index, slot);
    if (live[slot]) {
      EQUAL(call(name), 5);
      OK(jitney_module_remove(live[slot]));
    }
    live[slot] = add(name, renamed(shared_input, "f_00_00", name));
    EQUAL(call(name), 5);
  }
  for (size_t slot = 0; slot < COUNT(live); slot++) OK(jitney_module_remove(live[slot]));
  return NULL;
}

TEST(threads_throw_while_others_add_and_remove) {
  jitney_module *base = add("base", CXX(void thrower(int value) { throw value; }));
  shared_input = CXX(void thrower(int); inline void shared() { thrower(5); }
                     extern "C" int f_00_00() { try { shared(); } catch (int value) { return value; } return 0; });
  on_threads(THREADS, churn);
  OK(jitney_module_remove(base));
  EQUAL(live_bytes() + statistic(JITNEY_STATISTIC_SYMBOLS), 0);
}

static pthread_barrier_t constructing;
void hold_constructor(void) { pthread_barrier_wait(&constructing), pthread_barrier_wait(&constructing); }

static void *look_up_held(void *name) { return lookup(name); }

TEST(a_forked_child_does_not_wait_for_a_thread_that_it_lacks) {
  jitney_module *held = add("held", C(void hold_constructor(void); int f(void) { return 1; }
                                      __attribute__((constructor)) static void begin(void) { hold_constructor(); }));
  add("other", C(int g(void) { return 2; }));
  pthread_t thread;
  CHECK(!pthread_barrier_init(&constructing, NULL, 2) && !pthread_create(&thread, NULL, look_up_held, "f"));
  pthread_barrier_wait(&constructing);
  if (!fork()) {
    alarm(20);
    FAILS(try_lookup("f"), IN_USE, "'held'", "forked");
    FAILS(jitney_module_remove(held), IN_USE, "'held'", "forked");
    EQUAL(call("g"), 2);
    end_session();
    _exit(0);
  }
  int status;
  CHECK(wait(&status) > 0 && status == 0);
  pthread_barrier_wait(&constructing);
  CHECK(!pthread_join(thread, NULL) && call("f") == 1);
}
