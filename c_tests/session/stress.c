/* Sixteen threads add, look up, call, swap and remove modules that need each other, with callbacks that call back in.
 */
#include "support/test.h"

#include <pthread.h>

enum { THREADS = 16, SLOTS = 12, BROKEN = 10 };

/* Module N needs one with a lower number, or the first and the second each other. The last two need what nothing has.
 */
static struct {
  /* Held to read while its handle or its code is in use, and to write in order to change the handle. */
  pthread_rwlock_t lock;
  jitney_module *module;
  Blob object;
  char name[8];
} slots[SLOTS];

static jitney_module *switchboard, *swappable;
static Blob bodies[2];
static _Atomic long calls, failures, removals, refusals, reentries;
static int rounds;

static int needed_by(int slot) { return slot >= BROKEN ? slot + 1 : slot ? slot / 2 : 1; }
static int one(void) { return 1; }
static int two(void) { return 2; }

static bool tolerate(jitney_error *error) {
  jitney_code code = jitney_error_code(error);
  if (code != JITNEY_ERROR_UNDEFINED_SYMBOL && code != JITNEY_ERROR_SYMBOL_NOT_FOUND && code != JITNEY_ERROR_IN_USE)
    OK(error);
  jitney_error_free(error);
  return !error;
}

/* Constructors, destructors and the listener call this. */
void reenter(void) {
  EQUAL(call("generated"), 1);
  statistic(JITNEY_STATISTIC_MODULES), reentries++;
}

static jitney_error *generate(void *user_data, jitney_library *library, const char *name) {
  (void)user_data;
  if (strcmp(name, "generated")) return reenter(), NULL;
  return jitney_library_define(library, name, (uint64_t)one, NULL);
}

static void listen_to(void *user_data, const jitney_event *event) {
  if (jitney_event_module_name(event) == user_data) reenter();
}

static jitney_error *compile_slot(void *object, uint64_t version, jitney_buffer **out) {
  EQUAL(version, 1), reenter();
  return jitney_buffer_new(((Blob *)object)->bytes, ((Blob *)object)->size, out);
}

static void add_slot(int slot, bool is_source) {
  if (pthread_rwlock_trywrlock(&slots[slot].lock)) return;
  const char *name = slots[slot].name;
  Blob *object = &slots[slot].object;
  jitney_module **module = &slots[slot].module;
  if (!*module && is_source)
    OK(jitney_library_add_source(main_library(), &name, NULL, 1, compile_slot, object, NULL, NULL, module));
  if (!*module) OK(jitney_library_add(main_library(), object->bytes, object->size, NULL, module));
  pthread_rwlock_unlock(&slots[slot].lock);
}

static void call_slot(int slot) {
  uint64_t address;
  pthread_rwlock_rdlock(&slots[slot].lock);
  if (tolerate(jitney_library_lookup(main_library(), slots[slot].name, &address))) {
    CHECK(slot < BROKEN);
    EQUAL(((int (*)(int))address)(2), slot + needed_by(slot) + needed_by(needed_by(slot)));
    calls++;
  } else {
    failures++;
  }
  pthread_rwlock_unlock(&slots[slot].lock);
}

static void remove_slot(int slot) {
  if (pthread_rwlock_trywrlock(&slots[slot].lock)) return;
  if (slots[slot].module && tolerate(jitney_module_remove(slots[slot].module)))
    slots[slot].module = NULL, removals++;
  else
    refusals += !!slots[slot].module;
  pthread_rwlock_unlock(&slots[slot].lock);
}

static void swap_and_call(unsigned choice) {
  OK(jitney_module_redirect(switchboard, "either", (uint64_t)(choice % 2 ? one : two)));
  if (swappable && choice % 8 < 2)
    OK(jitney_module_replace(swappable, bodies[choice % 2].bytes, bodies[choice % 2].size));
  int result = call(swappable ? "swapped" : "either");
  CHECK(result == 1 || result == 2 || result == 11 || result == 12);
}

static void *work(void *seed) {
  unsigned state = (size_t)seed;
  for (int round = 0; round < rounds; round++) {
    int slot = rand_r(&state) % SLOTS, action = rand_r(&state) % 8;
    if (action < 2)
      add_slot(slot, action);
    else if (action < 5)
      call_slot(slot);
    else if (action < 7)
      remove_slot(slot);
    else
      swap_and_call(rand_r(&state));
  }
  return NULL;
}

static void *run_task(void *task) { return jitney_task_run(task), NULL; }

static void dispatch(void *user_data, jitney_task *task) {
  (void)user_data;
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, run_task, task) && !pthread_detach(thread));
}

static void storm(bool has_dispatcher) {
  rounds = getenv("STRESS_ROUNDS") ? atoi(getenv("STRESS_ROUNDS")) : 10000;
  for (int slot = 0; slot < SLOTS; slot++) {
    snprintf(slots[slot].name, sizeof slots[slot].name, "f%d", slot);
    slots[slot].object =
        compile(format("gcc -c -x c -DN=%d -DOWN=f%d -DOTHER=f%d", slot, slot, needed_by(slot)),
                SOURCE(
                    void reenter(void); int OTHER(int); static int number; static __thread int count;
                    __attribute__((constructor)) static void begin(void) { number = N, reenter(); }
                    __attribute__((destructor)) static void end(void) { number = -99, reenter(); } int OWN(int depth) {
                      return count++, number + (depth ? OTHER(depth - 1) : 0);
                    }));
  }
  OK(jitney_library_add_generator(main_library(), generate, NULL, NULL));
  OK(jitney_session_add_listener(session(), listen_to, NULL, NULL));
  OK(jitney_session_set_dispatcher(session(), has_dispatcher ? dispatch : NULL, NULL, NULL));
  OK(jitney_library_define_redirectable(main_library(), "either", (uint64_t)one, &switchboard));
  if (JITNEY_LLVM) {
    jitney_module_options *options;
    OK(jitney_module_options_new(&options));
    OK(jitney_module_options_set_swappable(options, true));
    OK(jitney_module_options_set_compiler(options, JITNEY_COMPILER_BASELINE));
    for (int i = 0; i < 2; i++)
      bodies[i] = text(format(
          "declare i32 @either() define i32 @swapped() { %%x = call i32 @either() %%y = add i32 %%x, %d ret i32 %%y }",
          10 * i));
    OK(jitney_library_add(main_library(), bodies[0].bytes, bodies[0].size, options, &swappable));
    jitney_module_options_free(options);
  }

  pthread_t threads[THREADS];
  for (size_t i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, work, (void *)i));
  for (size_t i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  CHECK(calls && failures && removals && refusals && reentries);

  jitney_module *left[SLOTS + 2] = {switchboard, swappable};
  size_t count = swappable ? 2 : 1;
  for (int slot = 0; slot < SLOTS; slot++)
    if (slots[slot].module) left[count++] = slots[slot].module;
  OK(jitney_session_remove_modules(session(), left, count));
  EQUAL(live_bytes() + statistic(JITNEY_STATISTIC_MODULES), 0);
}

TEST(every_call_returns_and_nothing_is_left) { storm(false); }
TEST(the_same_with_a_dispatcher) { storm(true); }
