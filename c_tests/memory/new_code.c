/* On AArch64, code must be written, then flushed, then every core synchronized, and only then published. An emulator
   runs code that has skipped a step, and so does most hardware most of the time. So this program stands in for the two
   calls, records them, and checks the order wherever code first becomes reachable. */
#include "support/test.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static struct Flush {
  char *start, *end, *content;
  bool is_synchronized;
} flushes[256];
static int flush_count;

/* A stub's slot, which must not lead to code that is not ready. */
static char *volatile *watched_slot;
/* Commands that the kernel is to lack. */
static int missing_commands;

static void check_ready(const char *code) {
  struct Flush *last = flushes + flush_count;
  do CHECK(last-- > flushes);
  while (code < last->start || code >= last->end);
  CHECK(last->is_synchronized);
  CHECK(!memcmp(last->start, last->content, last->end - last->start));
  if (!strcmp(permissions(code), "r-xs")) {
    struct Flush *writable = last - 1;
    SAME_TEXT(permissions(writable->start), "rw-s");
    CHECK(writable->end - writable->start == last->end - last->start);
    CHECK(!memcmp(writable->content, last->content, last->end - last->start));
  }
}

void clear_cache(char *start, char *end) __asm__("__clear_cache");
void clear_cache(char *start, char *end) {
  CHECK(flush_count < (int)COUNT(flushes));
  flushes[flush_count++] = (struct Flush){start, end, memcpy(malloc(end - start), start, end - start), false};
  ((void (*)(char *, char *))dlsym(RTLD_NEXT, "__clear_cache"))(start, end);
}

long syscall(long number, long a, long b, long c, long d, long e, long f) {
  if (number == SYS_membarrier && a & missing_commands) return errno = EINVAL, -1;
  long result = ((long (*)(long, ...))dlsym(RTLD_NEXT, "syscall"))(number, a, b, c, d, e, f);
  int wanted = missing_commands ? MEMBARRIER_CMD_PRIVATE_EXPEDITED : MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE;
  if (number != SYS_membarrier || a != wanted || result) return result;
  for (struct Flush *it = flushes; it < flushes + flush_count; it++) {
    if (watched_slot && !it->is_synchronized) CHECK(*watched_slot < it->start || *watched_slot >= it->end);
    it->is_synchronized = true;
  }
  return 0;
}

static int runs;

/* JIT code calls this. */
void running(void) { check_ready(__builtin_return_address(0)), runs++; }

static Blob returning(int result) {
  return compile(format("gcc -DRESULT=%d -c -x c", result), SOURCE(
    void running(void); int f(void) { return running(), RESULT; }
    __attribute__((constructor)) static void start(void) { running(); }));
}

/* The first module has pages of its own, and the later ones take turns at one place in a slab. */
static void load_three(void) {
  for (int i = 0; i < 3; i++) {
    jitney_module *module = add("m", returning(i));
    EQUAL(call("f"), i);
    OK(jitney_module_remove(module));
  }
  EQUAL(runs, 6);
}

TEST(new_and_reused_memory) {
  load_three();
  CHECK(flush_count == 5 && flushes[2].start == flushes[4].start);
}

TEST(a_kernel_without_the_best_barrier) {
  missing_commands = MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE | MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE;
  load_three();
}

static jitney_error *map(void *unused, uint64_t size, uint64_t *address) {
  (void)unused;
  *address = (uint64_t)mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return NULL;
}

static jitney_error *protect(void *unused, uint64_t address, uint64_t size, jitney_protection protection) {
  (void)unused;
  CHECK(!mprotect((void *)address, size, PROT_READ | (protection & JITNEY_PROTECTION_EXECUTE ? PROT_EXEC : 0)));
  return NULL;
}

static void unmap(void *unused, uint64_t address, uint64_t size) { (void)unused, munmap((void *)address, size); }

static void start_session(bool has_mapper) {
  jitney_session_options *options;
  jitney_session *made;
  OK(jitney_session_options_new(&options));
  OK(jitney_session_options_set_background_thread(options, false));
  if (has_mapper) OK(jitney_session_options_set_memory_mapper(options, map, protect, unmap, NULL, NULL));
  OK(jitney_session_new(options, &made));
  jitney_session_options_free(options);
  use_session(made);
}

TEST(the_hosts_memory) {
  start_session(true);
  load_three();
}

static jitney_error *finalize(void *code) { return check_ready(code), runs++, NULL; }

TEST(the_memory_manager_before_its_actions) {
  jitney_memory_manager *manager;
  uint64_t base, key;
  OK(jitney_memory_manager_new(0, &manager));
  OK(jitney_memory_manager_reserve(manager, 1 << 16, &base));
  jitney_segment ret = {base, 4, "\xc0\x03\x5f\xd6", 4, JITNEY_PROTECTION_READ | JITNEY_PROTECTION_EXECUTE};
  OK(jitney_memory_manager_initialize(manager, &ret, 1, &(jitney_action_pair){finalize, NULL, (void *)base, NULL}, 1, &key));
  EQUAL(runs, 1);
  jitney_memory_manager_free(manager);
}

/* A stub begins with the `adrp` and the `add` that give its slot's address. */
static void watch(const uint32_t *stub) {
  check_ready((const char *)stub);
  long pages = (int32_t)((stub[0] >> 5 << 2 | (stub[0] >> 29 & 3)) << 11) >> 11;
  watched_slot = (char **)(((uintptr_t)stub & ~0xffful) + pages * 4096 + (stub[1] >> 10 & 0xfff));
}

static jitney_error *compile_version(void *unused, uint64_t version, jitney_buffer **object) {
  (void)unused;
  Blob compiled = returning(version);
  return jitney_buffer_new(compiled.bytes, compiled.size, object);
}

TEST(a_first_call_a_new_version_and_a_redirection_change_only_a_slot) {
  jitney_module_options *options;
  jitney_module *module;
  start_session(false);
  OK(jitney_module_options_new(&options));
  OK(jitney_module_options_set_lazy(options, true));
  OK(jitney_module_options_set_swappable(options, true));
  OK(jitney_module_options_set_compiler(options, JITNEY_COMPILER_TIERED));
  OK(jitney_library_add_source(main_library(), (const char *[]){"f"}, NULL, 1, compile_version, NULL, NULL, options, &module));
  int (*f)(void) = lookup("f");
  watch((void *)f);
  EQUAL(f(), 1);
  OK(jitney_module_reoptimize(module, 1));
  EQUAL(f(), 2);
  uint64_t other;
  OK(jitney_module_lookup(add_private(returning(3)), "f", &other));
  OK(jitney_module_redirect(module, "f", other));
  CHECK(f() == 3 && *watched_slot == (char *)other);
  check_ready((char *)f);
  jitney_module_options_free(options);
}
