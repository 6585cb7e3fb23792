/* AArch64 code whose targets are further away than its instructions reach. */
#include "support/test.h"

#include <signal.h>
#include <sys/auxv.h>
#include <sys/ifunc.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unwind.h>

#define GIB (1l << 30)
#define ASSEMBLY(source) compile("gcc -c -x assembler", source)

static const char *const MODELS[] = {"-O2", "-O2 -fPIC", "-O2 -fpic", "-O0 -fno-pic", "-O2 -fno-pic -mcmodel=large"};

/* Each module is in the middle of 16 GiB that nothing else can have. */
static jitney_error *map_far_from_all(void *unused, uint64_t size, uint64_t *address) {
  (void)unused;
  char *area = mmap(NULL, 16 * GIB + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  CHECK(area != MAP_FAILED && !mprotect(area + 8 * GIB, size, PROT_READ | PROT_WRITE));
  *address = (uint64_t)area + 8 * GIB;
  return NULL;
}

static jitney_error *protect(void *unused, uint64_t address, uint64_t size, jitney_protection protection) {
  (void)unused;
  CHECK(!mprotect((void *)address, size, PROT_READ | (protection & JITNEY_PROTECTION_EXECUTE ? PROT_EXEC : 0)));
  return NULL;
}

static void unmap(void *unused, uint64_t address, uint64_t size) {
  (void)unused;
  CHECK(!munmap((char *)address - 8 * GIB, 16 * GIB + size));
}

static void keep_modules_apart(void) {
  jitney_session_options *options;
  jitney_session *made;
  OK(jitney_session_options_new(&options));
  OK(jitney_session_options_set_memory_mapper(options, map_far_from_all, protect, unmap, NULL, NULL));
  OK(jitney_session_new(options, &made));
  jitney_session_options_free(options);
  use_session(made);
}

long hosts_number = 100;

TEST(modules_8_gib_from_the_host_and_from_each_other_run) {
  for (size_t i = 0; i < COUNT(MODELS); i++) {
    keep_modules_apart();
    const char *command = format("g++ %s -c -x c++", MODELS[i]);
    add("callee", compile(command, SOURCE(
      extern "C" { long table[3] = {1, 2, 3}; __thread int local = 20; void raise_it(int n) { throw n + local; } })));
    add("caller", compile(command, "#include <cstdio>\n" SOURCE(
      extern "C" {
        extern long table[], hosts_number; extern __thread int local; void raise_it(int);
        void *address(int n) { return n ? (void *)raise_it : (void *)&table[2]; }
        int f() {
          table[1] += hosts_number, local++;
          try { raise_it(fileno(stderr)); } catch (int n) { return n + table[1]; }
          return 0;
        }
      })));
    EQUAL(call("f"), 2 + 21 + 102);
    void *(*address)(int) = lookup("address");
    CHECK(address(0) == (long *)lookup("table") + 2 && address(1) == lookup("raise_it"));
    char *places[] = {lookup("f"), lookup("table"), (char *)&hosts_number};
    for (int j = 0; j < 3; j++) CHECK(labs(places[j] - places[(j + 1) % 3]) >= 8 * GIB);
  }
}

TEST(a_distance_in_data_that_is_too_long_is_an_error) {
  keep_modules_apart();
  add("m", ASSEMBLY(".data; .globl distance; distance: .long hosts_number - ."));
  FAILS(try_lookup("distance"), RELOCATION_OUT_OF_RANGE, "R_AARCH64_PREL32", "'hosts_number'");
}

/* Each function adds its own digit on the way from one end of the module to the other, and back. */
static const char *const HOP = ".macro hop name, digit, next\n"
                               "  .section .text.\\name, \"ax\"; .globl \\name; \\name: .cfi_startproc\n"
                               "  str x30, [sp, -16]!; adrp x1, hosts_number; ldr x1, [x1, :lo12:hosts_number]\n"
                               "  mov x2, \\digit; madd x0, x0, x1, x2; bl labs; ldr x30, [sp], 16; b \\next; .cfi_endproc\n"
                               ".endm\n"
                               ".macro gap name; .section .text.\\name, \"ax\", @nobits; .skip 70 << 20; .endm\n";

TEST(calls_cross_a_module_of_over_128_mib) {
  keep_modules_apart();
  add("m", compile("gcc -c -x assembler -Wa,-W",
                   format("%s hop first, 1, last; hop second, 3, middle; gap a; gap b; hop middle, 4, labs; gap c; gap d;"
                          "hop last, 2, second", HOP)));
  CHECK((char *)lookup("last") - (char *)lookup("middle") > 128 << 20);
  EQUAL(((long (*)(long))lookup("first"))(0), 1020304);
}

TEST(each_kind_of_field_is_filled) {
  add("values", ASSEMBLY(".globl wide, negative; wide = 0x1122334455667788; negative = -0x12345678"));
  add("m", ASSEMBLY(
    ".macro function name; .section .text.\\name, \"ax\"; .globl \\name; \\name:; .endm\n"
    ".data; .balign 16; .skip 4080; bytes: .quad 1, 2, 3, 4\n"
    "function loads; adrp x1, bytes + 16; ldr q0, [x1, :lo12:bytes + 16]; mov x0, v0.d[1]\n"
    "  ldrb w2, [x1, :lo12:bytes + 16]; ldrh w3, [x1, :lo12:bytes + 16]; ldr w4, [x1, :lo12:bytes + 24]\n"
    "  add x0, x0, x2; add x0, x0, x3; add x0, x0, x4; ret\n"
    "function moves; movz x0, :abs_g3:wide; movk x0, :abs_g2_nc:wide; movk x0, :abs_g1_nc:wide\n"
    "  movk x0, :abs_g0_nc:wide; ret\n"
    "function signed_moves; movz x0, :abs_g1_s:negative; movk x0, :abs_g0_nc:negative; ret\n"
    "function relative_moves; 1: adr x1, 1b; movz x0, :prel_g1:loads + 4; movk x0, :prel_g0_nc:loads + 8\n"
    "  add x0, x0, x1; ret\n"
    "function branches; mov x0, -7; tbnz x0, 63, onward; udf 0\n"
    "function literal; .balign 8; .quad 30\n"
    "function onward; ldr x1, literal; adr x2, literal; ldr x2, [x2]; sub x0, x0, x1; sub x0, x0, x2; cbnz x0, labs; udf 0"));
  long (*function)(void) = lookup("loads");
  EQUAL(function(), 4 + 3 + 3 + 4);
  EQUAL((function = lookup("moves"))(), 0x1122334455667788);
  EQUAL((function = lookup("signed_moves"))(), -0x12345678);
  EQUAL((function = lookup("relative_moves"))(), lookup("loads"));
  EQUAL((function = lookup("branches"))(), 67);
}

static const char *const THREAD_LOCAL = "\n.section .tdata, \"awT\"; .balign 8; .skip 5000; local: .quad 11, 22\n";

/* No storage is donated, so each of these takes a detour, and the first access calls into Jitney. */
TEST(an_exec_model_access_changes_only_its_own_register) {
  const char *accesses[] = {
      "mrs S, tpidr_el0; add R, S, :tprel_hi12:local + 8, lsl 12; add R, R, :tprel_lo12_nc:local + 8; ldr R, [R]",
      "mrs R, tpidr_el0; add R, R, :tprel_hi12:local + 8, lsl 12; ldr R, [R, :tprel_lo12_nc:local + 8]",
      "mrs S, tpidr_el0; movz R, :tprel_g2:local + 8; movk R, :tprel_g1_nc:local + 8; movk R, :tprel_g0_nc:local + 8; ldr R, [S, R]",
      "mrs S, tpidr_el0; adrp R, :gottprel:local; ldr R, [R, :gottprel_lo12:local]; add R, R, 8; ldr R, [S, R]"};
  const int registers[][2] = {{0, 30}, {30, 0}, {17, 1}};
  for (size_t i = 0; i < COUNT(accesses) * COUNT(registers); i++) {
    const int *chosen = registers[i % COUNT(registers)];
    Blob object = ASSEMBLY(format(
        "R .req x%d; S .req x%d; .globl f; f: stp x19, x30, [sp, -16]!; mov x19, x0\n"
        ".macro each action; .irp n, 0, 1, 2, 3, 8, 9, 15, 16, 17, 18, 30; \\action \\n; .endr; .endm\n"
        ".macro fill n; mov x\\n, 100 + \\n; dup v\\n\\().2d, x\\n; .endm\n"
        ".macro show n; str x\\n, [x19, 16 * \\n]; mov x\\n, v\\n\\().d[1]; str x\\n, [x19, 16 * \\n + 8]; .endm\n"
        "each fill; cmp x0, x1; %s; each show; mrs x0, nzcv; ldp x19, x30, [sp], 16; ret %s",
        chosen[0], chosen[1], accesses[i / COUNT(registers)], THREAD_LOCAL));
    uint64_t f;
    OK(jitney_module_lookup(add_private(object), "f", &f));
    for (int repeat = 0; repeat < 2; repeat++) {
      long seen[31][2] = {0};
      EQUAL(((long (*)(void *))f)(seen), 1l << 31);
      for (int n = 0; n < 31; n++) {
        if (n != chosen[1] && seen[n][1]) EQUAL(seen[n][0], n == chosen[0] ? 22 : 100 + n);
        if (n < 4 || seen[n][0]) EQUAL(seen[n][1], 100 + n);
      }
    }
  }
}

static char *spin_start, *spin_end;
static volatile int samples_in_detours, lost;

static _Unwind_Reason_Code find_caller(struct _Unwind_Context *frame, void *is_found) {
  *(bool *)is_found = _Unwind_GetIP(frame) == *(uintptr_t *)spin_end;
  return *(bool *)is_found ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static void sample(int number, siginfo_t *info, void *context) {
  (void)number, (void)info;
  char *pc = (char *)((ucontext_t *)context)->uc_mcontext.pc;
  if (pc < spin_start || pc > spin_start + 4096) return;
  bool is_found = false;
  _Unwind_Backtrace(find_caller, &is_found);
  lost += !is_found, samples_in_detours += pc >= spin_start + 64;
}

TEST(the_stack_can_be_unwound_from_a_detour) {
  keep_modules_apart();
  /* The function keeps its return address in the link register, and shows it in `caller`. */
  add("m", ASSEMBLY(format(".globl spin, caller; spin: .cfi_startproc; adrp x1, caller; str x30, [x1, :lo12:caller]\n"
                           "1: adrp x1, hosts_number; adrp x2, :gottprel:local; ldr x2, [x2, :gottprel_lo12:local]\n"
                           "ldr w1, [x0]; cmp w1, 200; b.lo 1b; ret; .cfi_endproc; .balign 64\n"
                           ".data; .balign 8; caller: .quad 0 %s", THREAD_LOCAL)));
  spin_start = lookup("spin"), spin_end = lookup("caller");
  sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = sample, .sa_flags = SA_SIGINFO}, NULL);
  void (*spin)(volatile int *) = (void *)spin_start;
  spin(&(int){200});
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
  for (volatile int once = 0; once < 1; once++) spin(&samples_in_detours);
  setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
  EQUAL(lost, 0);
}

TEST(a_resolver_is_told_what_the_cpu_has) {
  add("m", C(long seen[4]; static int one(void) { return 1; }
             static void *resolve(long first, long *all) {
               seen[0] = first, seen[1] = all[0], seen[2] = all[1], seen[3] = all[2];
               return one;
             }
             int f(void) __attribute__((ifunc("resolve")));));
  EQUAL(call("f"), 1);
  uint64_t expected[] = {getauxval(AT_HWCAP) | _IFUNC_ARG_HWCAP, 24, getauxval(AT_HWCAP), getauxval(AT_HWCAP2)};
  CHECK(!memcmp(lookup("seen"), expected, sizeof expected));
}

TEST(the_best_version_of_a_function_is_chosen) {
  const char *source = SOURCE(
      __attribute__((target_version("sve2"))) int level(void) { return 2; }
      __attribute__((target_version("lse"))) int level(void) { return 1; }
      __attribute__((target_version("default"))) int level(void) { return 0; }
      __attribute__((target_clones("dotprod", "default"))) int cloned(void) { return 10; }
      int f(void) { return level() + cloned() + 100 * !!__builtin_cpu_supports("rcpc"); });
  unsigned long first = getauxval(AT_HWCAP), second = getauxval(AT_HWCAP2);
  int expected = (second & HWCAP2_SVE2 ? 2 : !!(first & HWCAP_ATOMICS)) + 10 + 100 * !!(first & HWCAP_LRCPC);
  for (const char **form = (const char *[]){"-fPIC", "-fno-pic", "-emit-llvm", NULL}; *form; form++)
    EQUAL(call_in_module(add_private(compile(format("clang-22 --rtlib=compiler-rt -Qunused-arguments -O1 %s -c -x c", *form), source)), "f"), expected);
}

static void *outline_atomic(const char *operation, int size, const char *ordering) {
  static const char *const USER = "void NNNNNNNNNNNNNNNNNNNNNNNNNNNNNN(void); void *address = NNNNNNNNNNNNNNNNNNNNNNNNNNNNNN;";
  static Blob user;
  if (!user.bytes) user = compile("gcc -c -x c", USER);
  Blob copy = {memcpy(malloc(user.size), user.bytes, user.size), user.size, NULL};
  strcpy(memmem(copy.bytes, copy.size, "NNNN", 4), format("__aarch64_%s%d_%s", operation, size, ordering));
  uint64_t address;
  OK(jitney_module_lookup(add_private(copy), "address", &address));
  return *(void **)address;
}

TEST(every_outline_atomic_is_supplied) {
  const char *orderings[] = {"relax", "acq", "rel", "acq_rel", "sync"};
  const uint64_t old = 0xf1e2d3c4b5a69788, given = 0x8f7e6d5c4b3a29f8;
  const struct { const char *name; uint64_t result; } updates[] = {
      {"swp", given}, {"ldadd", old + given}, {"ldclr", old & ~given}, {"ldeor", old ^ given}, {"ldset", old | given}};
  for (size_t i = 0; i < COUNT(orderings); i++) {
    for (int size = 1; size <= 8; size *= 2) {
      uint64_t mask = -1ul >> (64 - 8 * size), word;
      for (size_t j = 0; j < COUNT(updates); j++) {
        uint64_t (*update)(uint64_t, void *) = outline_atomic(updates[j].name, size, orderings[i]);
        word = old;
        EQUAL(update(given, &word), old & mask);
        EQUAL(word, (old & ~mask) | (updates[j].result & mask));
      }
      uint64_t (*swap_if)(uint64_t, uint64_t, void *) = outline_atomic("cas", size, orderings[i]);
      word = old;
      CHECK(swap_if(given, 0, &word) == (old & mask) && word == old);
      CHECK(swap_if(old ^ ~mask, given, &word) == (old & mask) && word == ((old & ~mask) | (given & mask)));
    }
    __int128 (*swap_if)(__int128, __int128, void *) = outline_atomic("cas", 16, orderings[i]);
    __int128 first = (__int128)5 << 64 | 6, pair = first;
    CHECK(swap_if(6, 1, &pair) == first && swap_if(first - 6, 1, &pair) == first && pair == first);
    CHECK(swap_if(first, -first, &pair) == first && pair == -first);
  }
}
