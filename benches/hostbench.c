/* Parallel compiles, and the cost of an inlinable runtime. Every workload checks its result.
 *
 *   hostbench parallel WORKERS | inlinable FUNCTIONS      prints "name value" pairs on one line
 */
#include "workload.h"
#include <jitney.h>
#include <unistd.h>

static void check(jitney_error *error) {
  if (error) die(jitney_error_message(error));
}

static jitney_session *new_session(void) {
  jitney_session_options *options;
  jitney_session *session;
  check(jitney_session_options_new(&options));
  check(jitney_session_options_set_compiler(options, JITNEY_COMPILER_LLVM));
  check(jitney_session_new(options, &session));
  jitney_session_options_free(options);
  return session;
}

/* The work queue is a pipe of tasks. */
static int queue[2];

static void enqueue(void *user_data, jitney_task *task) {
  (void)user_data;
  if (write(queue[1], &task, sizeof task) != sizeof task) die("cannot enqueue a task");
}

static void *work(void *unused) {
  for (jitney_task *task; read(queue[0], &task, sizeof task) == sizeof task;) jitney_task_run(task);
  return unused;
}

enum { MODULES = 16, LOOPS = 40 };

/* The function NAME sums an array LOOPS times, each time in a loop of its own and with the next factor. */
static Blob module_of_loops(const char *name) {
  Blob ir;
  FILE *text = open_memstream(&ir.bytes, &ir.size);
  for (int i = 0; i < LOOPS; i++)
    fprintf(text,
            "define internal i64 @loop%d(ptr %%array, i64 %%count) noinline {\n"
            "entry: br label %%body\n"
            "body: %%i = phi i64 [0, %%entry], [%%next, %%body]  %%sum = phi i64 [0, %%entry], [%%more, %%body]\n"
            "  %%place = getelementptr i64, ptr %%array, i64 %%i  %%value = load i64, ptr %%place\n"
            "  %%term = mul i64 %%value, %d  %%more = add i64 %%sum, %%term  %%next = add i64 %%i, 1\n"
            "  %%goes_on = icmp ult i64 %%next, %%count  br i1 %%goes_on, label %%body, label %%end\n"
            "end: ret i64 %%more\n}\n",
            i, i + 1);
  fprintf(text, "define i64 @%s(ptr %%array, i64 %%count) {\n  %%sum0 = add i64 0, 0\n", name);
  for (int i = 0; i < LOOPS; i++)
    fprintf(text, "  %%of%d = call i64 @loop%d(ptr %%array, i64 %%count)  %%sum%d = add i64 %%sum%d, %%of%d\n", i, i,
            i + 1, i, i);
  fprintf(text, "  ret i64 %%sum%d\n}\n", LOOPS);
  fclose(text);
  return ir;
}

/* The thread that looks up compiles too, so one worker makes two threads. Adding the modules is in the time. */
static void bench_parallel(int workers) {
  jitney_session *session = new_session();
  jitney_library *library = jitney_session_main_library(session);
  if (pipe(queue)) die("cannot make a pipe");
  for (int i = 0; i < workers; i++) pthread_create(&(pthread_t){0}, NULL, work, NULL);
  if (workers) check(jitney_session_set_dispatcher(session, enqueue, NULL, NULL));
  char room[MODULES][16];
  const char *names[MODULES];
  Blob modules[MODULES];
  for (int i = 0; i < MODULES; i++) name_of(room[i], i), modules[i] = module_of_loops(names[i] = room[i]);

  uint64_t addresses[MODULES];
  double start = now_us();
  for (int i = 0; i < MODULES; i++) check(jitney_library_add(library, modules[i].bytes, modules[i].size, NULL, NULL));
  check(jitney_library_lookup_many(library, names, MODULES, addresses));
  printf("us %.0f\n", now_us() - start);
  for (int i = 0; i < MODULES; i++)
    if (((long (*)(long *, long))addresses[i])((long[]){1, 2, 3}, 3) != 3 * LOOPS * (LOOPS + 1)) die("a wrong sum");
}

/* Each module calls two functions of the runtime, and is optimized at -O2. */
static void bench_inlinable(int functions) {
  enum { ROUNDS = 500 };
  jitney_library *library = jitney_session_main_library(new_session());
  Blob ir;
  FILE *text = open_memstream(&ir.bytes, &ir.size);
  for (int i = 0; i < functions; i++)
    fprintf(text, "define i64 @plus%d(i64 %%x) { %%y = add i64 %%x, %d  ret i64 %%y }\n", i, i);
  fclose(text);
  jitney_module *runtime;
  check(jitney_library_add_inlinable(library, ir.bytes, ir.size, NULL, &runtime));

  double start = now_us();
  for (int i = 0; i < ROUNDS; i++) {
    char name[16], module[256];
    int first = i * 7919 % functions, second = (first + 1) % functions;
    name_of(name, i);
    int size = snprintf(module, sizeof module,
                        "declare i64 @plus%d(i64)  declare i64 @plus%d(i64)  define i64 @%s(i64 %%x) {\n"
                        "  %%y = call i64 @plus%d(i64 %%x)  %%z = call i64 @plus%d(i64 %%y)  ret i64 %%z\n}",
                        first, second, name, first, second);
    uint64_t address;
    check(jitney_library_add(library, module, size, NULL, NULL));
    check(jitney_library_lookup(library, name, &address));
    if (((long (*)(long))address)(1) != 1 + first + second) die("a wrong sum");
  }
  printf("us %.1f\n", (now_us() - start) / ROUNDS);
  uint64_t size;
  check(jitney_module_size(runtime, &size));
  if (size) die("a call was not inlined");
}

int main(int argc, char **argv) {
  if (argc != 3) die("usage: hostbench (parallel WORKERS | inlinable FUNCTIONS)");
  if (!strcmp(argv[1], "parallel"))
    bench_parallel(atoi(argv[2]));
  else if (!strcmp(argv[1], "inlinable"))
    bench_inlinable(atoi(argv[2]));
  else
    die("unknown workload");
  return 0;
}
