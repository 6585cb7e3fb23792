/* Functions that are compiled at their first call. */
#include "tiering.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

TEST(only_what_is_called_is_compiled) {
  Blob ir = C_IR(__attribute__((noinline)) static int twice(int x) { return 2 * x; }
                 int never(int x) { return -x; } int f(int x) { return x < 0 ? never(x) : twice(x) + 1; });
  EACH_COMPILER(compiler) EITHER(remote) {
    START(compiler, .lazy = true, .remote = remote);
    jitney_module *module = add("m", ir);
    void *f = lookup("f");
    EQUAL(STATISTIC(LAZY_FUNCTIONS), 0);
    EQUAL(call_with("f", 3) + call_with("f", 4), 16);
    EQUAL(STATISTIC(LAZY_FUNCTIONS), 2);
    CHECK(lookup("f") == f && version(module) == 1);
    REMOVE_ALL(module);
  }
}

TEST(the_modules_choice_wins) {
  const char *ir = "define i32 @f() { ret i32 7 }";
  EITHER(lazy) {
    jitney_module_options *options;
    OK(jitney_module_options_new(&options));
    OK(jitney_module_options_set_lazy(options, lazy));
    START(JITNEY_COMPILER_LLVM, .lazy = !lazy);
    OK(jitney_library_add(main_library(), ir, strlen(ir), options, NULL));
    jitney_module_options_free(options);
    EQUAL(call("f"), 7);
    EQUAL(STATISTIC(LAZY_FUNCTIONS), lazy);
  }
}

/* Defines any name that starts with "spoil", and on the way overwrites what a first call has to preserve. */
static jitney_error *spoil(void *unused, jitney_library *library, const char *name) {
  (void)unused;
  if (strncmp(name, "spoil", 5)) return NULL;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx"))
    __asm__ volatile("vzeroall" ::: "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
                     "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
#else
  __asm__ volatile(".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movi v\\n\\().2d, 0; .endr" ::: "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7");
#endif
  errno = EBADF;
  return jitney_library_define(library, name, 1, NULL);
}

/* The module's `int check(int)` makes first calls, and returns 42 if their arguments arrived. */
static void check_first_calls(Blob ir) {
  EACH_COMPILER(compiler) EITHER(remote) {
    START(compiler, .lazy = true, .remote = remote);
    OK(jitney_library_add_generator(main_library(), spoil, NULL, NULL));
    add("m", ir);
    EQUAL(call_with("check", 1), 42);
  }
}

TEST(scalar_arguments_and_errno_survive) {
  check_first_calls(compile(UNOPTIMIZED " -x c", "#include <errno.h>\n#include <stdarg.h>\n" SOURCE(
    extern char spoil1, spoil2, spoil3; char *volatile sink;
    typedef struct { long a, b, c; } Large;
    __attribute__((noinline)) Large fixed(long a, long b, long c, long d, long e, long f, double p, double q, double r,
                                          double s, double t, double u, double v, double w, double x, long double y) {
      sink = &spoil1;
      return (Large){a == 1 && b == 2 && c == 3 && d == 4 && e == 5 && f == 6,
                     p == 1 && q == 2 && r == 3 && s == 4 && t == 5 && u == 6 && v == 7 && w == 8, x == 9 && y == 10};
    }
    __attribute__((noinline)) int variadic(int count, ...) {
      va_list list;
      int right = 0;
      sink = &spoil2;
      va_start(list, count);
      for (int i = 1; i <= count; i++) right += va_arg(list, int) == i && va_arg(list, double) == -i;
      va_end(list);
      return right;
    }
    __attribute__((noinline)) int last_error(void) { return sink = &spoil3, errno; }
    int check(int one) {
      Large got = fixed(one, 2, 3, 4, 5, 6, one, 2, 3, 4, 5, 6, 7, 8, 9, 10);
      if (!got.a || !got.b || !got.c) return 1;
      if (variadic(9, 1, -1., 2, -2., 3, -3., 4, -4., 5, -5., 6, -6., 7, -7., 8, -8., 9, -9.) != 9) return 2;
      errno = EDOM;
      return last_error() == EDOM ? 42 : 3;
    })));
}

TEST(vector_arguments_survive) {
  const char *source = SOURCE(
    typedef int Vector __attribute__((vector_size(4 * LANES))); extern char spoil; char *volatile sink;
    __attribute__((noinline)) Vector mix(Vector a, Vector b, Vector c, Vector d, Vector e, Vector f, Vector g, Vector h) {
      return sink = &spoil, a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h;
    }
    int check(int one) {
      Vector v;
      for (int i = 0; i < LANES; i++) v[i] = one + i;
      v = mix(v, 2 * v, 3 * v, 4 * v, 5 * v, 6 * v, 7 * v, 8 * v);
      for (int i = 0; i < LANES; i++) if (v[i] != 204 * (one + i)) return i;
      return 42;
    });
  check_first_calls(compile(UNOPTIMIZED " -DLANES=4 -x c", source));
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx")) check_first_calls(compile(UNOPTIMIZED " -DLANES=8 -mavx -x c", source));
  if (__builtin_cpu_supports("avx512f")) check_first_calls(compile(UNOPTIMIZED " -DLANES=16 -mavx512f -x c", source));
#endif
}

TEST(the_static_chain_survives) {
  check_first_calls(text("define i32 @nested(i32* nest %chain) noinline { %x = load i32, i32* %chain  ret i32 %x }\n"
                         "define i32 @check(i32) { %slot = alloca i32  store i32 42, i32* %slot\n"
                         "  %x = call i32 @nested(i32* nest %slot)  ret i32 %x }"));
}

enum { RACERS = 4, RACES = 20 };
static pthread_barrier_t starting_line;

static void *race(void *unused) {
  for (int i = 0; i < RACES; i++) {
    uint64_t f = (uint64_t)lookup(format("f%d", i));
    int32_t result;
    pthread_barrier_wait(&starting_line);
    OK(jitney_session_call_function(session(), f, 100, &result));
    EQUAL(result, 100 + i);
  }
  return unused;
}

TEST(concurrent_first_calls_compile_once) {
  char *ir = "";
  for (int i = 0; i < RACES; i++) ir = format("%1$sdefine i32 @f%2$d(i32 %%x) { %%y = add i32 %%x, %2$d  ret i32 %%y }\n", ir, i);
  CHECK(!pthread_barrier_init(&starting_line, NULL, RACERS));
  EACH_COMPILER(compiler) EITHER(remote) {
    START(compiler, .lazy = true, .remote = remote);
    jitney_module *module = add("m", text(ir));
    pthread_t threads[RACERS];
    for (int i = 0; i < RACERS; i++) CHECK(!pthread_create(&threads[i], NULL, race, NULL));
    for (int i = 0; i < RACERS; i++) CHECK(!pthread_join(threads[i], NULL));
    EQUAL(STATISTIC(LAZY_FUNCTIONS), RACES);
    REMOVE_ALL(module);
  }
}

static uint64_t use_substitute(void *substitute, const char *function, const jitney_error *error) {
  EQUAL(jitney_error_code(error), JITNEY_ERROR_UNDEFINED_SYMBOL);
  CHECK(strstr(jitney_error_message(error), "'missing'"));
  note(function);
  return (uint64_t)lookup(substitute);
}

TEST(a_failure_goes_to_the_handler_and_the_next_call_tries_again) {
  Blob ir = C_IR(int missing(int); int needy(int x) { return missing(x) + 1; } int negate(int x) { return -x; });
  Blob supplier = C(int missing(int x) { return 2 * x; });
  EACH_COMPILER(compiler) EITHER(remote) {
    START(compiler, .lazy = true, .remote = remote);
    OK(jitney_session_set_lazy_failure_handler(session(), use_substitute, "negate", (jitney_destructor)note));
    jitney_module *module = add("m", ir);
    EQUAL(call_with("needy", 5), -5);
    EQUAL(call_with("needy", 6), -6);
    jitney_module *late = add("late", supplier);
    EQUAL(call_with("needy", 7), 15);
    SAME_TEXT(take_notes(), "needy needy");
    OK(jitney_session_set_lazy_failure_handler(session(), NULL, NULL, NULL));
    SAME_TEXT(take_notes(), "negate");
    FAILS(jitney_module_remove(late), IN_USE, "'m'");
    REMOVE_ALL(module, late);
  }
}

TEST(a_failure_with_no_handler_is_printed_before_the_trap) {
  Blob ir = C_IR(int missing(void); int needy(void) { return missing(); });
  int status;
  if (!fork()) {
    START(.lazy = true);
    add("m", ir);
    CHECK(freopen("errors", "w", stderr) && !prctl(PR_SET_DUMPABLE, 0));
    _exit(call("needy"));
  }
  CHECK(wait(&status) > 0 && WTERMSIG(status) == SIGILL);
  const char *errors = read_blob("errors").bytes;
  CHECK(strstr(errors, "'missing'") && strstr(errors, "the first call of 'needy'"));
}

TEST(constructors_their_threads_and_destructors_make_first_calls) {
  Blob ir = compile(UNOPTIMIZED " -x c", "#include <pthread.h>\n#include <stdlib.h>\n" SOURCE(
    void note(const char *); int f(void) { return 1; }
    __attribute__((noinline)) static void early(void) { note("constructor"); }
    __attribute__((noinline)) static void late(void) { note("destructor"); }
    static void *worker(void *text) { return note(text), text; }
    static void handler(void) { note("atexit"); }
    __attribute__((constructor)) static void begin(void) {
      pthread_t thread;
      early(), atexit(handler), pthread_create(&thread, 0, worker, "thread"), pthread_join(thread, 0);
    }
    __attribute__((destructor)) static void end(void) { late(); }));
  EACH_COMPILER(compiler) EITHER(is_removed) {
    START(compiler, .lazy = true);
    jitney_module *module = add("m", ir);
    EQUAL(call("f"), 1);
    SAME_TEXT(take_notes(), "constructor thread");
    if (is_removed) REMOVE_ALL(module);
    else end_session();
    SAME_TEXT(take_notes(), "atexit destructor");
  }
}

TEST(a_first_call_links_what_it_needs) {
  Blob even = C_IR(int odd(int); int even(int n) { return n ? odd(n - 1) : 1; });
  Blob odd = C_IR(void note(const char *); int even(int); int odd(int n) { return n ? even(n - 1) : 0; }
                  __attribute__((constructor)) static void begin(void) { note(even(2) ? "ready" : "wrong"); });
  EACH_COMPILER(compiler) {
    START(compiler, .lazy = true);
    jitney_module *a = add("even", even), *b = add("odd", odd);
    EQUAL(call_with("even", 10) - call_with("even", 7), 1);
    SAME_TEXT(take_notes(), "ready");
    REMOVE_ALL(a, b);
  }
}

TEST(functions_share_variables_and_agree_on_addresses) {
  Blob ir = C_IR(static int count = 10; static __thread int local = 100; static const char name[] = "name";
                 static int hidden(void) { return 1; } int alias(void) __attribute__((alias("bump")));
                 int bump(void) { return ++count + ++local; }
                 int peek(void) { int bumped = alias(); return bumped + count + local; }
                 const void *table[] = {hidden, bump, name, &count};
                 int agree(void) { return table[0] == hidden && table[1] == bump && table[2] == name && table[3] == &count; });
  EACH_COMPILER(compiler) EITHER(remote) {
    START(compiler, .lazy = true, .remote = remote);
    jitney_module *module = add("m", ir);
    EQUAL(call_with("peek", 0), 2 * 112);
    EQUAL(call_with("agree", 0), 1);
    CHECK(lookup("alias") == lookup("bump"));
    REMOVE_ALL(module);
  }
}

TEST(exceptions_cross_first_calls_and_local_statics_end_with_the_module) {
  Blob ir = CXX_IR(extern "C" void note(const char *);
                   namespace { struct Noisy { const char *name; ~Noisy() { note(name); } }; }
                   __attribute__((noinline)) static void thrower(int x) { static Noisy it{"static"}; throw x + 1; }
                   __attribute__((noinline)) static void middle(int x) { Noisy it{"frame"}; thrower(x); }
                   extern "C" int f(int x) { try { middle(x); } catch (int caught) { return caught; } return 0; });
  EACH_COMPILER(compiler) {
    START(compiler, .lazy = true);
    jitney_module *module = add("m", ir);
    EQUAL(call_with("f", 1) + call_with("f", 2), 5);
    OK(jitney_module_release_code(module, UINT64_MAX));
    EQUAL(call_with("f", 3), 4);
    SAME_TEXT(take_notes(), "frame frame frame");
    REMOVE_ALL(module);
    SAME_TEXT(take_notes(), "static");
  }
}

TEST(a_shared_inline_function_outlives_the_module_that_supplied_it) {
  const char *source = SOURCE(extern "C" void note(const char *); struct Shared { int count = 0; ~Shared() { note("~"); } };
                              __attribute__((noinline)) inline int next() { static Shared it; return ++it.count; }
                              __attribute__((noinline)) inline int scale(int x) { return 10 * x; }
                              extern "C" int %s(int scaled) { return scaled ? scale(next()) : next(); });
  Blob a = compile(UNOPTIMIZED " -x c++", format(source, "a")), b = compile(UNOPTIMIZED " -x c++", format(source, "b"));
  EACH_COMPILER(compiler) EITHER(has_b_run) {
    START(compiler, .lazy = true);
    jitney_module *first = add("a", a), *second = add("b", b);
    EQUAL(call_with("a", 0), 1);
    OK(jitney_module_link(second));
    if (has_b_run) EQUAL(call_with("b", 0), 2);
    OK(jitney_module_remove(first));
    EQUAL(call_with("b", 1), 20 + 10 * has_b_run);
    SAME_TEXT(take_notes(), "");
    REMOVE_ALL(second);
    SAME_TEXT(take_notes(), "~");
  }
}

TEST(private_modules_keep_to_their_own_names) {
  const char *source = "@value = global i32 %d\ndefine i32 @g() noinline { %%x = load i32, i32* @value  ret i32 %%x }\n"
                       "define i32 @f() { %%x = call i32 @g()  ret i32 %%x }";
  EACH_COMPILER(compiler) {
    START(compiler, .lazy = true);
    jitney_module *public = add("public", text(format(source, 1)));
    jitney_module *a = add_private(text(format(source, 20))), *b = add_private(text(format(source, 300)));
    EQUAL(call_in_module(a, "f") + call_in_module(b, "f") + call("f"), 321);
    EQUAL(STATISTIC(LAZY_FUNCTIONS), 6);
    REMOVE_ALL(public, a, b);
  }
}

static jmp_buf escape;

static jitney_error *jump_out(void *unused, jitney_library *library, const char *name) {
  (void)unused, (void)library;
  if (!strcmp(name, "missing")) longjmp(escape, 1);
  return NULL;
}

static uint64_t jump_from_handler(void *unused, const char *function, const jitney_error *error) {
  (void)unused, (void)function, (void)error;
  longjmp(escape, 1);
}

static void call_and_be_thrown_out(const char *name) {
  if (!setjmp(escape)) fail(__FILE__, __LINE__, "%s returned %d", name, call(name));
}

static void *call_on_thread(void *name) { return (void *)(intptr_t)call_with(name, 0); }

static pthread_t begin_call(const char *name) {
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, call_on_thread, (void *)name));
  return thread;
}

static intptr_t end_call(pthread_t thread) {
  void *result;
  CHECK(!pthread_join(thread, &result));
  return (intptr_t)result;
}

static jitney_error *give_object(void *object, uint64_t version, jitney_buffer **out) {
  (void)version;
  return jitney_buffer_new(((Blob *)object)->bytes, ((Blob *)object)->size, out);
}

/* Adds one lazy function, as IR or as an object of the host's. */
static jitney_module *add_lazy(bool is_object, const char *name, const char *source) {
  if (!is_object) return add(name, compile(UNOPTIMIZED " -x c", source));
  static Blob object;
  jitney_module_options *options;
  jitney_module *module;
  object = compile("gcc -c -x c", source);
  OK(jitney_module_options_new(&options));
  OK(jitney_module_options_set_lazy(options, true));
  OK(jitney_library_add_source(main_library(), &name, NULL, 1, give_object, &object, NULL, options, &module));
  jitney_module_options_free(options);
  return module;
}

static int forty(void) { return 40; }

TEST(a_first_call_may_be_left_by_longjmp) {
  EITHER(is_object) EITHER(by_handler) EITHER(tries_again) {
    START(JITNEY_COMPILER_BASELINE, .lazy = true);
    if (by_handler) OK(jitney_session_set_lazy_failure_handler(session(), jump_from_handler, NULL, NULL));
    else OK(jitney_library_add_generator(main_library(), jump_out, NULL, NULL));
    jitney_module *module = add_lazy(is_object, "f", "int missing(void); int f(void) { return missing() + 2; }");
    call_and_be_thrown_out("f");
    call_and_be_thrown_out("f");
    if (tries_again) {
      OK(jitney_library_define(main_library(), "missing", (uint64_t)forty, NULL));
      EQUAL(end_call(begin_call("f")), 42);
    }
    REMOVE_ALL(module);
    end_session();
  }
}

static void *look_up_in_vain(void *name) {
  FAILS(try_lookup(name), HOST, "longjmp", "'m'");
  return NULL;
}

TEST(a_constructor_that_is_left_by_longjmp_fails_its_module) {
  Blob ir = C_IR(int missing(void); int value; int f(void) { return value; }
                 __attribute__((constructor)) static void begin(void) { value = missing(); });
  START(JITNEY_COMPILER_BASELINE, .lazy = true);
  OK(jitney_library_add_generator(main_library(), jump_out, NULL, NULL));
  jitney_module *module = add("m", ir);
  call_and_be_thrown_out("f");
  pthread_t other;
  CHECK(!pthread_create(&other, NULL, look_up_in_vain, "f") && !pthread_join(other, NULL));
  REMOVE_ALL(module);
  end_session();
}

/* Fibers are made with `makecontext` and then switched with `longjmp`, as QEMU's are. */
static struct Fiber {
  const char *function;
  jmp_buf place;
  int result;
  char stack[1 << 20];
} fibers[2], *running;

static void yield(void) {
  if (!setjmp(running->place)) longjmp(escape, 1);
}

static void run_fiber(void) {
  int result = call(running->function);
  running->result = result;
  longjmp(escape, 1);
}

static void switch_to(struct Fiber *fiber, const char *function_to_begin) {
  ucontext_t context;
  running = fiber;
  if (setjmp(escape)) return;
  if (!function_to_begin) longjmp(fiber->place, 1);
  fiber->function = function_to_begin, fiber->result = 0;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = sizeof fiber->stack};
  makecontext(&context, run_fiber, 0);
  setcontext(&context);
}

static jitney_error *yield_and_define(void *unused, jitney_library *library, const char *name) {
  (void)unused;
  if (strncmp(name, "late_", 5)) return NULL;
  yield();
  return jitney_library_define(library, name, (uint64_t)forty, NULL);
}

static void *take_turns(void *unused) {
  switch_to(&fibers[0], "f"), switch_to(&fibers[1], "g");
  for (int turn = 0; !fibers[0].result || !fibers[1].result; turn ^= 1)
    if (!fibers[turn].result) switch_to(&fibers[turn], NULL);
  return unused;
}

TEST(a_fiber_may_yield_in_a_constructor_or_a_first_call) {
  const char *source = SOURCE(
    void yield(void); int late_%1$s(void); static int two; int %1$s(void) { return late_%1$s() + two; }
    __attribute__((constructor)) static void begin(void) { yield(), two = 2; });
  Blob f = compile(UNOPTIMIZED " -x c", format(source, "f")), g = compile(UNOPTIMIZED " -x c", format(source, "g"));
  EITHER(lazy) EITHER(on_thread) {
    START(JITNEY_COMPILER_BASELINE, .lazy = lazy);
    OK(jitney_library_define(main_library(), "yield", (uint64_t)yield, NULL));
    OK(jitney_library_add_generator(main_library(), yield_and_define, NULL, NULL));
    add("f", f), add("g", g);
    pthread_t thread;
    if (on_thread) CHECK(!pthread_create(&thread, NULL, take_turns, NULL) && !pthread_join(thread, NULL));
    else take_turns(NULL);
    EQUAL(fibers[0].result + fibers[1].result, 84);
    end_session();
  }
}

TEST(constructors_on_two_threads_make_first_calls_into_each_others_modules) {
  /* Each constructor calls a function that needs the other's module. One begins later, and then finds it claimed. */
  const char *source = SOURCE(
    int usleep(unsigned), shared(void); extern _Atomic int arrived; static int got; int %1$s(void) { return got; }
    __attribute__((constructor)) static void begin(void) {
      for (arrived++; arrived < 2;) usleep(1000);
      usleep(%2$d), got = shared();
    });
  Blob counter = C(_Atomic int arrived;);
  Blob early = compile(UNOPTIMIZED " -x c", format(source, "early", 0));
  Blob late = compile(UNOPTIMIZED " -x c", format(source, "late", 100000));
  EITHER(is_object) EITHER(remote) {
    START(JITNEY_COMPILER_BASELINE, .lazy = true, .remote = remote);
    add("counter", counter), add("early", early), add("late", late);
    add_lazy(is_object, "shared", "int early(void), late(void); int shared(void) { return 42 + (early() & late() & 0); }");
    lookup("arrived"), lookup("shared");
    pthread_t first = begin_call("early"), second = begin_call("late");
    EQUAL(end_call(first), 42);
    EQUAL(end_call(second), 42);
  }
}

TEST(a_constructor_is_called_back_from_another_lazy_module) {
  Blob caller = C_IR(int relay(void); static int got; int base(void) { return 41; } int f(void) { return got; }
                     __attribute__((constructor)) static void begin(void) { got = relay(); });
  Blob relay = C_IR(int base(void); int relay(void) { return base() + 1; });
  EITHER(remote) {
    START(JITNEY_COMPILER_BASELINE, .lazy = true, .remote = remote);
    add("caller", caller), add("relay", relay);
    EQUAL(call_with("f", 0), 42);
  }
}
