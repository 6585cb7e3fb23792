/* The dispatcher, asynchronous lookups, and asking whether a name is defined. */
#include "support/test.h"

#include <pthread.h>

static jitney_task *tasks[16];
static size_t task_count;

static void keep_task(void *user_data, jitney_task *task) {
  (void)user_data;
  tasks[task_count++] = task;
}

static void run_inline(void *user_data, jitney_task *task) { ++*(int *)user_data, jitney_task_run(task); }
static void *run_task(void *task) { return jitney_task_run(task), NULL; }

static void run_on_a_thread(void *user_data, jitney_task *task) {
  (void)user_data;
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, run_task, task) && !pthread_detach(thread));
}

static const char *NAMES[] = {"f0", "f1", "f2", "f3"};
static Blob objects[4];
static pthread_barrier_t *barrier;
static _Atomic int compiled;

static jitney_error *compile_one(void *index, uint64_t version, jitney_buffer **object) {
  compiled += version;
  if (barrier) pthread_barrier_wait(barrier);
  Blob blob = objects[(size_t)index];
  if (!blob.bytes) return jitney_library_lookup(main_library(), NAMES[(size_t)index], &(uint64_t){0});
  return jitney_buffer_new(blob.bytes, blob.size, object);
}

static jitney_module *modules[4];

static void add_four(void) {
  for (size_t i = 0; i < 4; i++) {
    objects[i] = compile("gcc -c -x c", format("int f%zu(void) { return %zu; }", i, 10 + i));
    OK(jitney_library_add_source(main_library(), &NAMES[i], NULL, 1, compile_one, (void *)i, NULL, NULL, &modules[i]));
  }
}

static void look_up_four(void) {
  uint64_t addresses[4];
  OK(jitney_library_lookup_many(main_library(), NAMES, 4, addresses));
  for (int i = 0; i < 4; i++) EQUAL(((int (*)(void))addresses[i])(), 10 + i);
  EQUAL(compiled, 4);
}

TEST(all_of_a_batch_compile_at_once) {
  pthread_barrier_t all;
  pthread_barrier_init(barrier = &all, NULL, 4);
  OK(jitney_session_set_dispatcher(session(), run_on_a_thread, NULL, NULL));
  add_four(), look_up_four();
}

TEST(a_dispatcher_may_run_tasks_inline) {
  int count = 0;
  OK(jitney_session_set_dispatcher(session(), run_inline, &count, NULL));
  add_four(), look_up_four();
  EQUAL(count, 4);
}

TEST(a_lookup_needs_no_free_thread_and_late_tasks_do_nothing) {
  OK(jitney_session_set_dispatcher(session(), keep_task, NULL, NULL));
  add_four(), look_up_four();
  jitney_task_run(tasks[0]), jitney_task_run(tasks[1]);
  end_session();
  jitney_task_run(tasks[2]), jitney_task_run(tasks[3]);
  CHECK(task_count == 4 && compiled == 4);
}

TEST(a_task_that_needs_its_own_module_fails) {
  OK(jitney_session_set_dispatcher(session(), run_on_a_thread, NULL, NULL));
  add_four(), objects[2].bytes = NULL;
  FAILS(jitney_library_lookup_many(main_library(), NAMES, 4, (uint64_t[4]){0}), IN_USE, "in order to produce it");
  EQUAL(call("f1") + call("f0") + call("f3"), 34);
}

static void hear(void *tag, jitney_error *error, const uint64_t *addresses, size_t count) {
  note(error ? format("%s:error%u", (char *)tag, jitney_error_code(error)) : tag);
  for (size_t i = 0; i < count; i++) note(format("%d", ((int (*)(void))addresses[i])()));
  jitney_error_free(error);
}

TEST(an_asynchronous_lookup_ends_with_its_last_task) {
  add_four();
  OK(jitney_library_lookup_async(main_library(), NAMES, 1, hear, "inline"));
  OK(jitney_library_lookup_async(main_library(), (const char *[]){"absent"}, 1, hear, "absent"));
  SAME_TEXT(take_notes(), "inline 10 absent:error9");
  OK(jitney_session_set_dispatcher(session(), keep_task, NULL, NULL));
  OK(jitney_library_lookup_async(main_library(), NAMES, 4, hear, "all"));
  OK(jitney_library_lookup_async(main_library(), NAMES + 3, 1, hear, "last"));
  CHECK(task_count == 3 && compiled == 1);
  jitney_task_run(tasks[2]), jitney_task_run(tasks[0]);
  SAME_TEXT(take_notes(), "last 13");
  jitney_task_run(tasks[1]);
  SAME_TEXT(take_notes(), "all 10 11 12 13");
}

TEST(the_callback_comes_even_if_the_module_or_the_session_goes) {
  OK(jitney_session_set_dispatcher(session(), keep_task, NULL, NULL));
  add_four();
  OK(jitney_library_lookup_async(main_library(), NAMES, 1, hear, "removed"));
  OK(jitney_library_lookup_async(main_library(), NAMES + 1, 1, hear, "ended"));
  OK(jitney_module_remove(modules[0]));
  jitney_task_run(tasks[0]);
  end_session();
  jitney_task_run(tasks[1]);
  SAME_TEXT(take_notes(), "removed:error9 ended:error1");
  EQUAL(compiled, 0);
}

#if JITNEY_LLVM
TEST(ir_modules_that_need_each_other) {
  OK(jitney_session_set_dispatcher(session(), run_on_a_thread, NULL, NULL));
  add("leaf", text("define i32 @n16() { ret i32 1 }\n define i32 @n17() { ret i32 1 }"));
  for (int i = 0; i < 16; i++)
    add("node", text(format("declare i32 @n%d()\n declare i32 @n%d()\n define i32 @n%d() { %%a = call i32 @n%d()\n"
                            "%%b = call i32 @n%d()\n %%c = add i32 %%a, %%b\n ret i32 %%c }",
                            i + 1, i + 2, i, i + 1, i + 2)));
  EQUAL(call("n0"), 2584);
}
#endif

static jitney_error *never(void *user_data, jitney_library *library, const char *name) {
  (void)user_data, (void)library;
  fail(__FILE__, __LINE__, "the generator was asked for %s", name);
}

TEST(asking_for_a_name_does_no_work) {
  Blob member = C(int in_archive; __attribute__((visibility("hidden"))) int hidden;);
  jitney_library *other = new_library("other");
  add_four(), add("lib.a", archive("rcs", &member, 1));
  add_to(other, "other", C(int in_other; __attribute__((visibility("hidden"))) int secret;));
  OK(jitney_library_set_link_order(main_library(), &other, 1));
  OK(jitney_library_add_generator(main_library(), never, NULL, NULL));
  for (const char **name = (const char *[]){"f0", "in_archive", "in_other", NULL}; *name; name++)
    CHECK(jitney_library_has_symbol(main_library(), *name));
  for (const char **name = (const char *[]){"puts", "secret", "", NULL}; *name; name++)
    CHECK(!jitney_library_has_symbol(main_library(), *name));
  CHECK(!jitney_library_has_symbol(NULL, "f0") && !compiled && !live_bytes());
}

TEST(a_lookup_takes_over_what_another_left_queued) {
  OK(jitney_session_set_dispatcher(session(), keep_task, NULL, NULL));
  add_four();
  OK(jitney_library_lookup_async(main_library(), NAMES, 1, hear, "heard"));
  EQUAL(call("f0"), 10);
  SAME_TEXT(take_notes(), "heard 10");
  for (size_t i = 0; i < task_count; i++) jitney_task_run(tasks[i]);
  EQUAL(compiled, 1);
}
