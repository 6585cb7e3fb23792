/* Sessions whose code runs in another process, and hosts that are that process. */
#include "support/test.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *const OURS = PROGRAMS "/jitney-executor", *const LLVMS = "llvm-jitlink-executor-22";

static jitney_error *try_start(const char *executor) {
  jitney_session_options *options;
  jitney_session *started;
  OK(jitney_session_options_new(&options));
  jitney_error *error = jitney_session_options_set_executor(options, executor);
  if (!error && !(error = jitney_session_new(options, &started))) use_session(started);
  jitney_session_options_free(options);
  return error;
}

/* NULL is this process. */
#define ON(...) \
  for (const char *executors[] = {__VA_ARGS__}, **executor = executors; \
       executor < executors + COUNT(executors) && (OK(try_start(*executor)), true); executor++, end_session())

static jitney_error *try_call(const char *name) { return jitney_session_call_function(session(), (uint64_t)lookup(name), 0, NULL); }

static int call_with(const char *name, int argument) {
  int32_t result;
  OK(jitney_session_call_function(session(), (uint64_t)lookup(name), argument, &result));
  return result;
}

static Blob pic(const char *language, const char *source) { return compile(format("gcc -fPIC -c -x %s", language), source); }
#define PIC_C(...) pic("c", #__VA_ARGS__)

/* Lets JIT code call note() in the host, wherever it runs. */
static jitney_wrapper_result note_handler(void *unused, const void *text, size_t size) {
  note(strndup(text, size));
  return jitney_wrapper_result_new(unused, 0);
}

#define DISPATCH SOURCE(typedef struct { long data; unsigned long size; } Result; extern char __orc_rt_jit_dispatch_ctx; \
                        Result __orc_rt_jit_dispatch(void *, long, const void *, unsigned long);)

static void add_note(void) {
  OK(jitney_session_set_wrapper_handler(session(), 1, note_handler, NULL, NULL));
  add("note", pic("c", DISPATCH SOURCE(void note(const char *text) {
    __orc_rt_jit_dispatch(&__orc_rt_jit_dispatch_ctx, 1, text, __builtin_strlen(text)); })));
}

TEST(calls_and_memory) {
  ON(OURS, LLVMS, NULL) {
    add("m", PIC_C(int getpid(void); char text[9] = "abcdefgh"; int pid(void) { return getpid(); }
                   int negate(int x) { return -x; } int main(int argc, char **argv) { return -argc * argv[1][0]; }
                   typedef struct { char bytes[8]; unsigned long size; } Result;
                   Result last(const char *bytes, unsigned long size) { return (Result){{bytes[size - 1]}, 1}; }));
    EQUAL(call_with("pid", 0), *executor ? jitney_session_executor_pid(session()) : getpid());
    EQUAL(call_with("negate", 5), -5);
    int32_t status;
    OK(jitney_session_run_main(session(), (uint64_t)lookup("main"), (const char *[]){"name", "\3"}, 2, &status));
    EQUAL(status, -6);
    char copy[9];
    OK(jitney_session_write_memory(session(), (uint64_t)lookup("text") + 2, "XY", 2));
    OK(jitney_session_read_memory(session(), (uint64_t)lookup("text"), sizeof copy, copy));
    SAME_TEXT(copy, "abXYefgh");
    enum { LARGE = 5 << 20 };
    jitney_wrapper_result result;
    OK(jitney_session_call_wrapper(session(), (uint64_t)lookup("last"), memset(malloc(LARGE), 'z', LARGE), LARGE, &result));
    CHECK(result.size == 1 && *(const char *)jitney_wrapper_result_bytes(&result) == 'z');
    FAILS(jitney_session_call_function(session(), 0, 0, NULL), INVALID_ARGUMENT, "'function' is NULL");
  }
}

TEST(constructors_exceptions_and_removal) {
  ON(OURS, LLVMS, NULL) {
    add_note();
    const char *noisy = SOURCE(extern "C" void note(const char *); namespace { struct Noisy {
      Noisy() { note("+%1$s"); } ~Noisy() { note("-%1$s"); } } it; } %2$s);
    jitney_module *user = add("user", pic("c++", format(noisy, "user", SOURCE(
      void thrower(int); __attribute__((destructor)) static void fini() { note("fini"); }
      extern "C" int f(int x) { try { thrower(x); } catch (int caught) { return caught; } return 0; }))));
    jitney_module *base = add("base", pic("c++", format(noisy, "base", "extern const char large[1 << 20] = {1}; void thrower(int x) { throw x + 1; }")));
    add("needy", PIC_C(int missing(void); int needy(void) { return missing(); }));
    FAILS(try_lookup("needy"), UNDEFINED_SYMBOL, "'missing'");
    EQUAL(call_with("f", 6), 7);
    FAILS(jitney_module_remove(base), IN_USE, "'user'");
    OK(jitney_session_remove_modules(session(), (jitney_module *[]){base, user}, 2));
    OK(jitney_module_link(add("last", pic("c++", format(noisy, "last", "")))));
    end_session();
    SAME_TEXT(take_notes(), "+base +user -user -base fini +last -last");
  }
}

TEST(a_shared_object_outlives_the_module_that_constructed_it) {
  const char *source = SOURCE(extern "C" void note(const char *); struct Shared { int count = 0; ~Shared() { note("~"); } };
                              __attribute__((always_inline)) inline int next() { static Shared it; return ++it.count; }
                              extern "C" int %s() { return next(); });
  ON(OURS, LLVMS) {
    add_note();
    jitney_module *a = add("a", pic("c++", format(source, "a"))), *b = add("b", pic("c++", format(source, "b")));
    OK(jitney_module_link(a));
    EQUAL(call_with("b", 0), 1);
    OK(jitney_module_remove(b));
    EQUAL(call_with("a", 0), 2);
    SAME_TEXT(take_notes(), "");
    OK(jitney_module_remove(a));
    SAME_TEXT(take_notes(), "~");
  }
}

TEST(thread_locals_need_our_executor) {
  OK(try_start(LLVMS));
  add("m", PIC_C(__thread int local; int f(void) { return local; }));
  FAILS(try_lookup("f"), UNSUPPORTED, "thread-local", "'m'");
}

TEST(shared_libraries_load_in_the_executor) {
  Blob shared = compile("gcc -shared -fPIC -x c", "int from_so(int x) { return 2 * x; }");
  ON(OURS, LLVMS) {
    FAILS(jitney_library_add_shared_library_generator(main_library(), "./absent.so"), IO, "absent.so");
    OK(jitney_library_add_shared_library_generator(main_library(), format("./%s", shared.path)));
    EQUAL(call_with("from_so", 4), 8);
    shell(format("! grep %s /proc/%d/maps", shared.path, getpid()));
  }
}

static jitney_wrapper_result link_and_call(void *name, const void *argument, size_t size) {
  long result = call_with(name, *(const int *)argument);
  return jitney_wrapper_result_new(&result, size);
}

TEST(a_constructors_handler_may_look_up_the_constructors_module) {
  ON(OURS, NULL) {
    OK(jitney_session_set_wrapper_handler(session(), 2, link_and_call, "next", NULL));
    add("m", pic("c", DISPATCH SOURCE(
      static int got = 41; int next(int n) { return n + 1; } int f(void) { return got; }
      __attribute__((constructor)) static void begin(void) {
        got = __orc_rt_jit_dispatch(&__orc_rt_jit_dispatch_ctx, 2, &got, sizeof got).data;
      })));
    EQUAL(call_with("f", 0), 42);
  }
}

TEST(handlers_may_use_the_session_and_be_called_between_calls) {
  ON(OURS, LLVMS, NULL) {
    add_note();
    OK(jitney_session_set_wrapper_handler(session(), 2, link_and_call, "lazy", (jitney_destructor)note));
    add("lazy", PIC_C(int down(int); int lazy(int n) { return n ? 1 + down(n - 1) : 0; }));
    add("m", pic("c", "#include <pthread.h>\n#include <unistd.h>\n" DISPATCH SOURCE(
      void note(const char *);
      int down(int n) { return __orc_rt_jit_dispatch(&__orc_rt_jit_dispatch_ctx, 2, &n, sizeof n).data; }
      int unhandled(int tag) { return __orc_rt_jit_dispatch(&__orc_rt_jit_dispatch_ctx, tag, "", 0).size; }
      static pthread_t thread;
      static void *later(void *text) { usleep(20000); note(text); return text; }
      int spawn(void) { return pthread_create(&thread, 0, later, "later"); }
      int join(void) { return pthread_join(thread, 0); })));
    EQUAL(call_with("down", 10), 10);
    EQUAL(call_with("unhandled", 99), 0);
    EQUAL(call_with("spawn", 0), 0);
    const char *notes;
    while (!*(notes = take_notes())) usleep(1000);
    SAME_TEXT(notes, "later");
    EQUAL(call_with("join", 0), 0);
    OK(jitney_session_set_wrapper_handler(session(), 2, NULL, NULL, NULL));
    EQUAL(call_with("unhandled", 2), 0);
    end_session();
    SAME_TEXT(take_notes(), "lazy");
  }
}

static Blob template;

static void *link_copies(void *first) {
  for (long i = (long)first; i < (long)first + 500; i++) {
    char *name = format("f_%06ld", i);
    jitney_module *module = add(name, renamed(template, "f_000000", name));
    EQUAL(call_with(name, -i), i);
    if (i % 2) OK(jitney_module_remove(module));
  }
  return NULL;
}

TEST(threads_share_a_connection_and_our_executor_packs_their_modules) {
  template = compile("gcc -fPIC -fno-builtin -c -x c", "int abs(int); int f_000000(int x) { return abs(x); }");
  ON(LLVMS, OURS) {
    pthread_t threads[4];
    for (long i = 0; i < 4; i++) CHECK(!pthread_create(&threads[i], NULL, link_copies, (void *)(1000 * i)));
    for (long i = 0; i < 4; i++) CHECK(!pthread_join(threads[i], NULL));
    if (*executor == OURS) shell(format("test $(wc -l < /proc/%d/maps) -lt 200", jitney_session_executor_pid(session())));
  }
}

static int open_descriptors(void) {
  int count = 0;
  DIR *folder = opendir("/proc/self/fd");
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

static void check_no_child(void) { CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD); }

static void *wait_for_ever(void *outcome) { return *(jitney_error **)outcome = try_call("hang"); }

TEST(a_crash_stays_in_the_executor) {
  Blob trouble = PIC_C(int pause(void), fork(void), sleep(int), close(int); void exit(int), _exit(int), abort(void);
                       int hang(void) { for (;;) pause(); } int fault(void) { return *(volatile int *)8; }
                       int leave(void) { exit(3); } int fine(void) { return 1; }
                       int orphan(void) { if (!fork()) close(1), close(2), sleep(5), _exit(0); abort(); });
  Blob bad_start = PIC_C(int f; __attribute__((constructor)) static void start(void) { __builtin_trap(); });
  struct { const char *function, *message; } cases[] = {
      {"fault", "SIGSEGV"}, {"leave", "exited with status 3"}, {"orphan", "SIGABRT"}, {"kill", "SIGKILL"}, {"f", BY_CPU("SIGILL", "SIGTRAP")}};
  int descriptors = open_descriptors();
  for (size_t i = 0; i < COUNT(cases); i++) ON(OURS, LLVMS) {
    jitney_module *module = add("trouble", trouble);
    add("bad start", bad_start);
    EQUAL(call_with("fine", 0), 1);
    pthread_t waiter;
    jitney_error *pending;
    CHECK(!pthread_create(&waiter, NULL, wait_for_ever, &pending));
    usleep(20000);
    bool is_killed = !strcmp(cases[i].function, "kill"), is_constructor = !strcmp(cases[i].function, "f");
    if (is_killed) CHECK(!kill(jitney_session_executor_pid(session()), SIGKILL));
    else FAILS(is_constructor ? try_lookup("f") : try_call(cases[i].function), DISCONNECTED, cases[i].message);
    CHECK(!pthread_join(waiter, NULL));
    FAILS(pending, DISCONNECTED, cases[i].message);
    FAILS(try_call("fine"), DISCONNECTED, cases[i].message);
    check_no_child();
    OK(jitney_module_remove(module));
  }
  EQUAL(open_descriptors(), descriptors);
}

TEST(writing_to_a_dead_executor_raises_no_signal) {
  OK(try_start(OURS));
  siginfo_t info;
  int pid = jitney_session_executor_pid(session());
  CHECK(!kill(pid, SIGTERM) && !waitid(P_PID, pid, &info, WEXITED | WNOWAIT));
  FAILS(jitney_session_call_function(session(), 1, 0, NULL), DISCONNECTED, "SIGTERM");
}

TEST(a_late_call_ends_the_executor) {
  Blob spinner = PIC_C(int spin(void) { for (;;); });
  ON(OURS, LLVMS) {
    add("m", spinner);
    lookup("spin");
    OK(jitney_session_set_executor_timeout(session(), 50));
    FAILS(try_call("spin"), TIMED_OUT, "deadline");
    check_no_child();
  }
  /* Sending is covered too. */
  OK(try_start(OURS));
  CHECK(!kill(jitney_session_executor_pid(session()), SIGSTOP));
  OK(jitney_session_set_executor_timeout(session(), 50));
  FAILS(jitney_session_write_memory(session(), 8, calloc(1, 16 << 20), 16 << 20), TIMED_OUT, "deadline");
  check_no_child();
  end_session();
  FAILS(jitney_session_set_executor_timeout(session(), 50), UNSUPPORTED, "another process");
}

TEST(an_executor_that_cannot_start) {
  int descriptors = open_descriptors();
  FAILS(try_start("./absent"), IO, "'./absent'", "No such file");
  FAILS(try_start("false"), DISCONNECTED, "exited with status 1");
  FAILS(try_start("unix:absent"), IO, "cannot connect", "absent");
  FAILS(try_start("tcp:no port"), INVALID_ARGUMENT, "PORT");
  check_no_child();
  EQUAL(open_descriptors(), descriptors);
}

static jitney_wrapper_result twice(const char *bytes, size_t size) {
  if (!size) return jitney_wrapper_result_new_failure("nothing to repeat");
  return jitney_wrapper_result_new(format("%1$.*2$s%1$.*2$s", bytes, (int)size), 2 * size);
}

static uint64_t symbol(const jitney_bootstrap *table, const char *name) {
  uint64_t address;
  OK(jitney_bootstrap_lookup_symbol(table, name, &address));
  return address;
}

TEST(a_table_holds_a_memory_manager_and_the_hosts_wrappers) {
  jitney_bootstrap *table;
  jitney_memory_manager *manager;
  jitney_wrapper_result result;
  OK(jitney_bootstrap_new(&table));
  OK(jitney_memory_manager_new(0, &manager));
  OK(jitney_bootstrap_add_symbol(table, "twice", (uint64_t)twice));
  FAILS(jitney_bootstrap_add_symbol(table, "twice", 1), DUPLICATE_SYMBOL, "'twice'");
  OK(jitney_bootstrap_add_memory_manager(table, manager));
  FAILS(jitney_bootstrap_add_memory_manager(table, manager), DUPLICATE_SYMBOL, "Instance");
  SAME_TEXT(jitney_bootstrap_symbol_name(table, 0), "twice");
  CHECK(jitney_bootstrap_symbol_name(table, 5) && !jitney_bootstrap_symbol_name(table, 6) && !jitney_bootstrap_value_name(table, 0));
  uint64_t request[] = {symbol(table, "__llvm_orc_SimpleExecutorMemoryManager_Instance"), 100}, base;
  uint64_t reserve = symbol(table, "__llvm_orc_SimpleExecutorMemoryManager_reserve_wrapper");
  FAILS(jitney_bootstrap_lookup_symbol(table, "absent", &base), SYMBOL_NOT_FOUND, "'absent'");
  FAILS(jitney_wrapper_call(reserve, request, 15, &result), CALL_FAILED, "truncated");
  FAILS(jitney_wrapper_call((uint64_t)twice, NULL, 0, &result), CALL_FAILED, "nothing to repeat");
  OK(jitney_wrapper_call(reserve, request, sizeof request, &result));
  CHECK(result.size == 9 && result.data.pointer[0] == 1);
  memcpy(&base, result.data.pointer + 1, 8);
  jitney_wrapper_result_free(&result);
  OK(jitney_memory_manager_release(manager, &base, 1));
  jitney_memory_manager_free(manager);
  jitney_bootstrap_free(table);
}

TEST(a_host_embeds_the_server) {
  Blob object = C(void note(const char *); int f(int x) { return x + 1; } __attribute__((destructor)) static void end(void) { note("end"); });
  if (!fork()) {
    jitney_bootstrap *table;
    OK(jitney_bootstrap_new(&table));
    OK(jitney_bootstrap_add_default_services(table));
    OK(jitney_bootstrap_add_symbol(table, "twice", (uint64_t)twice));
    OK(jitney_bootstrap_add_value(table, "greeting", "hi", 3));
    FAILS(jitney_bootstrap_serve(table, -1, -1), INVALID_ARGUMENT, "descriptor -1");
    OK(jitney_bootstrap_listen(table, "unix:socket"));
    jitney_bootstrap_free(table);
    SAME_TEXT(take_notes(), "end");
    exit(0);
  }
  for (jitney_error *error; (error = try_start("unix:socket")); usleep(1000)) FAILS(error, IO, "cannot connect");
  const jitney_bootstrap *announced = jitney_session_bootstrap(session());
  const void *greeting;
  size_t size;
  jitney_wrapper_result result;
  OK(jitney_bootstrap_lookup_value(announced, jitney_bootstrap_value_name(announced, 0), &greeting, &size));
  CHECK(size == 3 && !strcmp(greeting, "hi"));
  OK(jitney_session_call_wrapper(session(), symbol(announced, "twice"), "hello", 5, &result));
  CHECK(result.size == 10 && !memcmp(jitney_wrapper_result_bytes(&result), "hellohello", 10));
  add("m", object);
  EQUAL(call_with("f", 1), 2);
  end_session();
  int status;
  CHECK(wait(&status) > 0 && status == 0 && access("socket", F_OK));
}

static jitney_error *try_connect(const char *address, const char *secret) {
  jitney_session_options *options;
  jitney_session *made;
  OK(jitney_session_options_new(&options));
  jitney_error *error = jitney_session_options_set_executor_secret(options, secret, strlen(secret));
  OK(jitney_session_options_set_executor(options, address));
  if (!error && !(error = jitney_session_new(options, &made))) use_session(made);
  jitney_session_options_free(options);
  return error;
}

TEST(an_embedded_server_admits_by_secret) {
  const char *secret = "sixteen bytes or more";
  Blob object = C(int f(int x) { return x + 1; });
  if (!fork()) {
    jitney_bootstrap *table;
    OK(jitney_bootstrap_new(&table));
    OK(jitney_bootstrap_add_default_services(table));
    FAILS(jitney_bootstrap_listen(table, "0.0.0.0:0"), INVALID_ARGUMENT, "loopback", "secret");
    FAILS(jitney_bootstrap_listen_with_secret(table, "unix:socket", NULL, 0), INVALID_ARGUMENT, "16 bytes");
    OK(jitney_bootstrap_listen_with_secret(table, "unix:socket", secret, strlen(secret)));
    jitney_bootstrap_free(table);
    exit(0);
  }
  jitney_error *error;
  while (strstr(jitney_error_message(error = try_connect("unix:socket", "")), "cannot connect"))
    jitney_error_free(error), usleep(1000);
  FAILS(error, IO, "a secret is needed");
  FAILS(try_connect("unix:socket", "short"), INVALID_ARGUMENT, "16 bytes");
  FAILS(try_connect("unix:socket", "as long, but another"), IO, "the secret is wrong");
  OK(try_connect("unix:socket", secret));
  add("m", object);
  EQUAL(call_with("f", 1), 2);
  end_session();
  int status;
  CHECK(wait(&status) > 0 && status == 0);
}
