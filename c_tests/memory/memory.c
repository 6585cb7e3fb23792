/* Where code goes, and that its memory comes back. */
#include "support/test.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static Blob template(void) { return C(static int calls; int f_000000(void) { return ++calls; }); }

static jitney_module *link_copy(Blob object, int index) {
  char name[16];
  snprintf(name, sizeof name, "f_%06d", index);
  Blob copy = renamed(object, "f_000000", name);
  jitney_module *module;
  OK(jitney_library_add(main_library(), copy.bytes, copy.size, NULL, &module));
  free(copy.bytes);
  EQUAL(call(name), 1);
  return module;
}

/* A session's first module gets pages of its own, so tests of shared ones begin with this. */
static void use_up_the_first_block(void) { OK(jitney_module_remove(link_copy(template(), 0))); }

static Blob with_padding(const char *name, int bytes) {
  return compile("gcc -c -x c", format("const char %s_constant[%d] = \"c\"; int %s_variable = 1; int %s(void) { return 1; }",
                                       name, bytes, name, name));
}

TEST(each_segment_has_its_protection_and_no_page_is_writable_code) {
  use_up_the_first_block();
  add("small", with_padding("small", 10));
  add("large", with_padding("large", 1 << 20));
  SAME_TEXT(format("%s %s %s", permissions(lookup("small")), permissions(lookup("small_constant")), permissions(lookup("small_variable"))),
            "r-xs r--s rw-p");
  SAME_TEXT(format("%s %s %s", permissions(lookup("large")), permissions(lookup("large_constant")), permissions(lookup("large_variable"))),
            "r-xp r--p rw-p");
  CHECK(permissions((char *)lookup("small") - 8)[0] == 'r' && permissions((char *)lookup("large") - 8)[0] == 'r');
  shell(format("! grep ' rwx' /proc/%d/maps", getpid()));
}

TEST(small_modules_share_pages_and_give_them_back) {
  use_up_the_first_block();
  enum { MODULES = 30000 };
  static jitney_module *modules[MODULES];
  Blob object = template();
  long mappings = mapping_count();
  for (int i = 0; i < MODULES; i++) modules[i] = link_copy(object, i);
  CHECK(mapping_count() - mappings < 40);
  long full = memory_kib("Pss_Shmem");
  CHECK(full > MODULES * 64 / 1024 && full < MODULES * 256 / 1024);
  for (int i = 1; i < MODULES; i += 2) OK(jitney_module_remove(modules[i]));
  for (int i = 2; i < MODULES; i += 2) OK(jitney_module_remove(modules[i]));
  CHECK(memory_kib("Pss_Shmem") < 100);
  EQUAL(call("f_000000"), 2);
}

TEST(freed_space_is_reused_and_starts_clean) {
  use_up_the_first_block();
  Blob object = template();
  jitney_module *first = link_copy(object, 0);
  link_copy(object, 1);
  void *address = lookup("f_000000");
  OK(jitney_module_remove(first));
  link_copy(object, 2);
  CHECK(lookup("f_000002") == address);
}

TEST(a_session_leaves_no_mapping_or_descriptor) {
  use_up_the_first_block();
  Blob small = template(), large = with_padding("large", 1 << 20);
  int free_descriptor = dup(0);
  close(free_descriptor);
  link_copy(small, 0);
  add("large", large);
  void *addresses[] = {lookup("f_000000"), lookup("large")};
  EQUAL(dup(0), free_descriptor);
  end_session();
  CHECK(!*permissions(addresses[0]) && !*permissions(addresses[1]));
  shell(format("! grep jitney.*deleted /proc/%d/maps", getpid()));
}

TEST(alignment_is_honoured_and_untouched_zeros_are_free) {
  add("a", C(char pad; _Alignas(512) char small[3] = {1};));
  add("b", C(_Alignas(1 << 22) char aligned[8] = {1}; char zeros[1 << 30];));
  long before = memory_kib("Rss");
  EQUAL((uintptr_t)lookup("small") % 512 + (uintptr_t)lookup("aligned") % (1 << 22), 0);
  EQUAL(((char *)lookup("zeros"))[(1 << 30) - 1], 0);
  CHECK(memory_kib("Rss") - before < 16 << 10);
}

TEST(a_failed_mapping_is_an_error_and_can_be_retried) {
  add("small", template());
  add("huge", C(char zeros[1 << 30]; int f_000000(void); int f(void) { return zeros[9] + f_000000(); }));
  struct rlimit original;
  long pages;
  CHECK(!getrlimit(RLIMIT_AS, &original) && fscanf(fopen("/proc/self/statm", "r"), "%ld", &pages) == 1);
  CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){pages * getpagesize() + (64 << 20), original.rlim_max}));
  FAILS(try_lookup("f"), OUT_OF_MEMORY, "cannot map", "Cannot allocate memory", "'huge'");
  EQUAL(live_bytes(), 0);
  CHECK(!setrlimit(RLIMIT_AS, &original));
  EQUAL(call("f"), 1);
}

TEST(a_limit_on_file_size_raises_no_signal) {
  use_up_the_first_block();
  Blob object = template();
  CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, 4096}));
  link_copy(object, 0);
}

static void link_small_and_large(Blob small, Blob large) {
  add("small", small);
  add("large", large);
  EQUAL(call("small") + call("large"), 2);
}

static void forbid_pages_to_become_executable(void) {
  enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };
  CHECK(!prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0));
}

static void refuse_memory_files(void) {
  struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_memfd_create, 0, 1),
                                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(rules), rules}));
}

TEST(code_runs_where_pages_may_not_become_executable) {
  use_up_the_first_block();
  Blob small = with_padding("small", 10), large = with_padding("large", 1 << 20);
  forbid_pages_to_become_executable();
  link_small_and_large(small, large);
}

TEST(code_runs_where_memory_files_are_refused) {
  use_up_the_first_block();
  Blob small = with_padding("small", 10), large = with_padding("large", 1 << 20);
  refuse_memory_files();
  link_small_and_large(small, large);
  SAME_TEXT(permissions(lookup("small")), "r-xp");
}

TEST(code_runs_under_both_restrictions) {
  use_up_the_first_block();
  Blob small = with_padding("small", 10), large = with_padding("large", 1 << 20);
  forbid_pages_to_become_executable();
  refuse_memory_files();
  link_small_and_large(small, large);
}

TEST(the_slab_that_was_used_last_is_the_one_that_stays) {
  use_up_the_first_block();
  static int far_from_the_libraries;
  OK(jitney_module_remove(link_copy(template(), 0)));
  OK(jitney_library_define(main_library(), "variable", (uint64_t)&far_from_the_libraries, NULL));
  jitney_module *module = add("m", C(extern int variable; int f(void) { return variable; }));
  void *address = lookup("f");
  OK(jitney_module_remove(module));
  SAME_TEXT(permissions(address), "r-xs");
}

TEST(after_fork_neither_side_sees_the_other_change_code) {
  use_up_the_first_block();
  Blob one = C(int one(void) { return 1; }), two = C(int two(void) { return 2; }), six = C(int six(void) { return 6; });
  jitney_module *inherited = add("one", one);
  EQUAL(call("one"), 1);
  int to_child[2], to_parent[2], status;
  char byte = 0;
  CHECK(!pipe(to_child) && !pipe(to_parent));
  if (!fork()) {
    CHECK(read(to_child[0], &byte, 1) == 1);
    add("six", six);
    EQUAL(call("one") + call("six"), 7);
    OK(jitney_module_remove(inherited));
    _exit(0);
  }
  OK(jitney_module_remove(inherited));
  add("two", two);
  EQUAL(call("two"), 2);
  CHECK(write(to_child[1], &byte, 1) == 1 && wait(&status) > 0 && status == 0);
  EQUAL(call("two"), 2);
}

enum { CHAIN = 20000 };

static void *run_chain(void *modules) {
  EQUAL(((int (*)(int))lookup("f_000000"))(0), CHAIN);
  OK(jitney_session_remove_modules(session(), modules, CHAIN));
  return NULL;
}

TEST(a_long_chain_needs_little_stack) {
  static jitney_module *modules[CHAIN];
  Blob link = compile("gcc -O2 -c -x c", SOURCE(static volatile int step; int g_______(int);
                                                __attribute__((constructor)) static void start(void) { step = 1; }
                                                int f_______(int x) { return g_______(x + step); }));
  for (int i = 0; i < CHAIN; i++)
    modules[i] = add("link", renamed(renamed(link, "f_______", format("f_%06d", i)), "g_______", format("f_%06d", i + 1)));
  OK(jitney_library_define(main_library(), format("f_%06d", CHAIN), (uint64_t)abs, NULL));
  pthread_attr_t small_stack;
  pthread_t thread;
  CHECK(!pthread_attr_init(&small_stack) && !pthread_attr_setstacksize(&small_stack, 256 << 10));
  CHECK(!pthread_create(&thread, &small_stack, run_chain, modules) && !pthread_join(thread, NULL));
  EQUAL(live_bytes(), 0);
}

static _Thread_local long allocations;
void *__libc_malloc(size_t size);

void *malloc(size_t size) {
  allocations++;
  return __libc_malloc(size);
}

TEST(looking_up_a_ready_symbol_allocates_nothing) {
  jitney_module *module = link_copy(template(), 0);
  long before = allocations;
  CHECK(before > 0);
  EQUAL(call("f_000000"), 2);
  EQUAL(call_in_module(module, "f_000000"), 3);
  EQUAL(allocations, before);
}
