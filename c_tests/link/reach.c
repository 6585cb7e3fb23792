/* Default gcc code that refers to variables which are too far apart for any placement. */
#include "support/test.h"

#include <signal.h>
#include <sys/mman.h>
#include <unwind.h>

typedef struct {
  long number;
  int counter;
  signed char byte;
  double real;
  float vector[4] __attribute__((aligned(16)));
  long double wide;
  int (*callback)(int);
} Variables;

static const char *const USER = SOURCE(
  extern struct { long number; int counter; signed char byte; double real; float vector[4] __attribute__((aligned(16)));
                  long double wide; int (*callback)(int); } near, far;
  static inline __attribute__((always_inline)) long exercise(typeof(near) *it, long a, long b) {
    volatile long red_zone[4] = {a, b, 3, 4};
    it->number = it->number * a + b;
    it->byte = -7;
    long expected = it->number, sum = __atomic_fetch_add(&it->counter, 5, __ATOMIC_SEQ_CST);
    __atomic_compare_exchange_n(&it->number, &expected, 9, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    for (int i = 0; i < 4; i++) it->vector[i] += it->real;
    it->wide *= 2;
    return sum + (*(volatile int *)&it->counter > 6 ? a : b) + *(volatile signed char *)&it->byte + red_zone[0] + red_zone[3];
  }
  long on_near(long a, long b) { return exercise(&near, a, b); }
  long on_far(long a, long b) { return exercise(&far, a, b); }
  int calls(int x) { return near.callback(x) + far.callback(x); }
  int tail_call(int x) { return far.callback(x); }
  void *address(void) { return &far.real; });

TEST(instructions_reach_variables_anywhere) {
  const char *flags[] = {"-O0", "-O2", "-O3 -march=native", "-Os", "-O2 -ffunction-sections"};
  static Variables near;
  Variables *far = mmap(NULL, sizeof *far, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(labs((char *)far - (char *)&near) > 1l << 33);
  for (size_t i = 0; i < COUNT(flags); i++, end_session()) {
    near = *far = (Variables){3, 2, 0, 0.5, {1, 2, 3, 4}, 1.25, abs};
    OK(jitney_library_define(main_library(), "near", (uint64_t)&near, NULL));
    OK(jitney_library_define(main_library(), "far", (uint64_t)far, NULL));
    add("user", compile(format("gcc %s -c -x c", flags[i]), USER));
    const char *names[] = {"on_near", "on_far"};
    for (int side = 0; side < 2; side++) {
      Variables *it = side ? far : &near;
      EQUAL(((long (*)(long, long))lookup(names[side]))(10, 20), 2 + 10 - 7 + 10 + 4);
      CHECK(it->number == 9 && it->counter == 7 && it->byte == -7 && it->vector[3] == 4.5 && it->wide == 2.5);
    }
    EQUAL(((int (*)(int))lookup("calls"))(-4) + ((int (*)(int))lookup("tail_call"))(-1), 9);
    CHECK(((void *(*)(void))lookup("address"))() == &far->real);
  }
}

/* This program has its own copy of stderr, because it uses it, but stdin is still in libc. */
TEST(the_standard_streams_are_reached_wherever_each_is) {
  add("m", compile("gcc -O2 -c -x c", "#include <stdio.h>\n"
                   "int f(void) { return 10 * fileno(stderr) + fileno(stdin); } FILE **in(void) { return &stdin; }"));
  EQUAL(call("f"), 20);
  CHECK(labs(((char *(*)(void))lookup("in"))() - (char *)&stderr) > 1l << 33);
}

TEST(code_without_pic_is_placed_low_with_what_it_points_to) {
  add("data", compile("gcc -O2 -fPIC -c -x c", "int table[] = {1, 2, 3};"));
  add("m", compile("gcc -O2 -fno-pic -c -x c", "#include <stdio.h>\n" SOURCE(
    extern int table[]; static const char *const names[] = {"a", "bc"};
    int f(int i) { return table[i] + snprintf(NULL, 0, "%s!", names[i]) + fileno(stderr); } void *address(void) { return table; })));
  EQUAL(((int (*)(int))lookup("f"))(1), 2 + 3 + 2);
  CHECK(((void *(*)(void))lookup("address"))() == lookup("table"));
  add("far", compile("gcc -O2 -fno-pic -c -x c", "int puts(const char *); void *far(void) { return puts; }"));
  CHECK(((void *(*)(void))lookup("far"))() == puts);
  add("short", compile("gcc -c -x assembler", ".data; .globl pointer; pointer: .long puts"));
  FAILS(try_lookup("pointer"), RELOCATION_OUT_OF_RANGE, "'puts'", "-fPIC");
}

static volatile int steps, unwound;

/* Steps through a function, with a known value in %rbx. */
int trace(void *function);
extern char after_traced[];
asm(".text; trace: .cfi_startproc; push %rbx; .cfi_adjust_cfa_offset 8; .cfi_offset %rbx, -16; mov $77, %ebx\n"
    "pushf; orl $0x100, (%rsp); popf; call *%rdi; after_traced: pop %rbx; .cfi_adjust_cfa_offset -8; ret; .cfi_endproc");

static _Unwind_Reason_Code find_trace(struct _Unwind_Context *frame, void *unused) {
  (void)unused;
  if (_Unwind_GetIP(frame) != (uintptr_t)after_traced) return _URC_NO_REASON;
  unwound += _Unwind_GetGR(frame, 3) == 77;
  return _URC_END_OF_STACK;
}

static void step(int number, siginfo_t *info, void *context) {
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  (void)number, (void)info;
  if (registers[REG_RIP] == (greg_t)after_traced) registers[REG_EFL] &= ~0x100;
  else steps++, _Unwind_Backtrace(find_trace, NULL);
}

static int five(void) { return 5; }

TEST(the_stack_can_be_unwound_from_every_instruction_of_a_detour) {
  static void *near;
  void **far = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  near = *far = five;
  OK(jitney_library_define(main_library(), "near", (uint64_t)&near, NULL));
  OK(jitney_library_define(main_library(), "far", (uint64_t)far, NULL));
  add("m", compile("gcc -c -x assembler",
                   ".globl f; f: .cfi_startproc; mov near(%rip), %rsi; mov far(%rip), %rdi\n"
                   "push far(%rip); .cfi_adjust_cfa_offset 8; call *far(%rip); pop %rax; .cfi_adjust_cfa_offset -8\n"
                   "mov local@gottpoff(%rip), %rax; xor %esi, %esi; xor %edi, %edi\n"
                   /* This one names so many registers that it has to borrow %rbx. */
                   "xchg %rbp, %rcx; mov %fs:local@tpoff(%rsi, %rdi), %rbp; mov %rcx, %rbp\n"
                   "jmp *far(%rip); .cfi_endproc\n"
                   ".section .tbss, \"awT\", @nobits; local: .zero 8"));
  EQUAL(call("f"), 5);
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = step, .sa_flags = SA_SIGINFO}, NULL);
  EQUAL(trace(lookup("f")), 5);
  CHECK(steps > 60);
  EQUAL(unwound, steps);
}
