/* Threads make their first use of thread-locals in signal handlers. The arguments are the library, how many pthread
   keys to make before it is opened, and objects with `int touch(void)`, which counts its calls on each thread. */
#include <dlfcn.h>
#include <jitney.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALL(function, ...) ((__typeof__(function) *)dlsym(loaded, #function))(__VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : (fputs(#condition "\n", stderr), abort()))

enum { COPIES = 64, THREADS = 150 };

static void *loaded;
static int (*touch[COPIES])(void);
__thread int hosts;
static __thread volatile int is_in_handler, handled;
static atomic_int is_running;

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), __libc_free(void *);
void *malloc(size_t size) { return CHECK(!is_in_handler), __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return CHECK(!is_in_handler), __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return CHECK(!is_in_handler), __libc_realloc(block, size); }
void free(void *block) { CHECK(!is_in_handler), __libc_free(block); }

/* The thread goes up through the copies, and the handler down, so it interrupts first uses and outgrows their table. */
static void handle(int number) {
  (void)number;
  is_in_handler = 1;
  if (handled < COPIES) touch[COPIES - ++handled]();
  is_in_handler = 0;
}

static void *work(void *starts_in_handler) {
  if (starts_in_handler) raise(SIGUSR1);
  is_running = 1;
  for (int copy = 0; copy < COPIES; copy++) touch[copy]();
  sigset_t all;
  sigfillset(&all), pthread_sigmask(SIG_BLOCK, &all, NULL);
  for (int copy = 0; copy < COPIES; copy++) CHECK(touch[copy]() == 2 + (copy >= COPIES - handled));
  CHECK(hosts == 2 * COPIES + handled);
  is_running = 2;
  return NULL;
}

static void *touch_in_child(void *unused) {
  int status, before = touch[0]();
  if (!fork()) alarm(20), _exit(touch[1]() != 1 || touch[0]() != before + 1);
  CHECK(wait(&status) > 0 && status == 0);
  return unused;
}

int main(int argc, char **argv) {
  pthread_key_t key;
  for (int count = atoi(argv[2]); count; count--) CHECK(!pthread_key_create(&key, NULL));
  jitney_session *session;
  jitney_module_options *options;
  CHECK((loaded = dlopen(argv[1], RTLD_NOW)) && !CALL(jitney_session_new, NULL, &session));
  CHECK(!CALL(jitney_module_options_new, &options) && !CALL(jitney_module_options_set_private, options, true));
  jitney_library *library = CALL(jitney_session_main_library, session);
  for (int copy = 0; copy < COPIES; copy++) {
    jitney_module *module;
    uint64_t address;
    CHECK(!CALL(jitney_library_add_file, library, argv[3 + copy % (argc - 3)], options, &module));
    CHECK(!CALL(jitney_module_lookup, module, "touch", &address));
    (touch[copy] = (int (*)(void))address)();
  }
  signal(SIGUSR1, handle);
  alarm(120);
  struct rusage before, after;
  getrusage(RUSAGE_SELF, &before);
  /* Each thread has a stack of its own, so none takes over another's place. */
  enum { STACK = 128 << 10 };
  char *stacks = aligned_alloc(4096, THREADS * STACK);
  for (long round = 0; round < THREADS; round++) {
    pthread_t thread, forker;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes), pthread_attr_setstack(&attributes, stacks + round * STACK, STACK);
    is_running = 0;
    CHECK(!pthread_create(&thread, &attributes, work, (void *)(round % 2)));
    while (!is_running) sched_yield();
    if (round % 5 == 0) CHECK(!pthread_create(&forker, NULL, touch_in_child, NULL));
    while (is_running == 1) pthread_kill(thread, SIGUSR1), usleep(10);
    CHECK(!pthread_join(thread, NULL) && (round % 5 || !pthread_join(forker, NULL)));
  }
  /* A thread's blocks take 1 MiB. */
  getrusage(RUSAGE_SELF, &after);
  CHECK(after.ru_maxrss - before.ru_maxrss < (THREADS << 10) / 4);
  return 42;
}
