// The inline assembly of common headers. It prints what does not change from run to run.

#include <cpuid.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <valgrind/valgrind.h>

#define SHOW(value) printf("%s = %llx\n", #value, (unsigned long long)(value))

typedef int Vector __attribute__((vector_size(16)));
static volatile uint64_t seed = 0x0123456789abcdef;

static void barriers(void) {
  uint64_t word = seed, other = ~seed;
  double real = (double)word;
  unsigned char byte = 7;
  Vector vector = {1, 2, 3, (int)word};
  __asm__ volatile("" ::: "memory");
  __asm__ volatile("" : "+r"(word), "+x"(real), "+q"(byte));
  __asm__ volatile("" : "=r"(word), "=r"(other) : "1"(word), "0"(other));
  __asm__ volatile("# a comment\n\t/* and another */" : "+x"(vector));
  __asm__ volatile("" : "+r,m"(other) : : "memory");
  __asm__ volatile("" : "=a"(byte) : "a"((unsigned char)(byte + 1)));
  __asm__ volatile("" : "+g"(word) : "r"(&other), "m"(real), "i"(3));
  SHOW(word), SHOW(other), SHOW(real), SHOW(byte), SHOW(vector[3]);
  __asm__ volatile("pause");
  __asm__ volatile(" rep; nop\t\t\t\n");
  __asm__ volatile("rep nop; nop" ::: "memory");
  __asm__ volatile("mfence\n\tlfence\n\tsfence" ::: "memory");
  __asm__ volatile("lock; addl $0,0(%%rsp)" ::: "memory", "cc");
  __asm__ volatile("lock orq $0, (%%rsp)" ::: "memory", "cc");
  __asm__(".p2align 5");
}

// Its many variables live across instructions that overwrite registers.
static void processor(void) {
  uint64_t v0 = seed, v1 = seed * 3, v2 = seed * 5, v3 = seed * 7, v4 = seed * 9, v5 = seed * 11, v6 = seed * 13;
  unsigned a, b, c, d, low, high, later_low, later_high;
  __cpuid(0, a, b, c, d);
  SHOW(a), SHOW(b), SHOW(c), SHOW(d), SHOW(__get_cpuid_max(0x80000000, NULL));
  __cpuid_count(7, 0, a, b, c, d);
  SHOW(b);
  __asm__ volatile("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(1), "c"(0));
  SHOW(a), SHOW(d);
  if (c & bit_OSXSAVE) {
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    __asm__ volatile(".byte 0x0f, 0x01, 0xd0" : "=a"(a) : "c"(0) : "edx");
    SHOW(low), SHOW(high), SHOW(a);
  }
  __asm__ volatile("cpuid; rdtsc" : "=a"(low), "=d"(high) : "a"(0) : "rbx", "rcx");
  __asm__ volatile("rdtscp" : "=a"(later_low), "=d"(later_high) : : "rcx");
  SHOW(((uint64_t)later_high << 32 | later_low) - ((uint64_t)high << 32 | low) - 1 < 1ull << 40);
  __asm__ volatile("nop" : : : "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10",
                   "r11", "r12", "r13", "r14", "r15");
  SHOW(v0 ^ v1 ^ v2 ^ v3 ^ v4 ^ v5 ^ v6), SHOW(RUNNING_ON_VALGRIND);
  unsigned short control;
  __asm__ volatile("fnstcw %0" : "=m"(control));
  __asm__ volatile("fldcw %0" : : "m"(control));
  __asm__ volatile("stmxcsr %0" : "=m"(a));
  SHOW(control), SHOW(a & ~63u);
}

static void bytes(void) {
  uint64_t wide = seed;
  uint32_t word = (uint32_t)seed;
  uint16_t half = (uint16_t)seed;
  __asm__("bswap %0" : "+r"(wide));
  __asm__("bswapl %0" : "=r"(word) : "0"(word));
  __asm__("rorw $8, %w0" : "=r"(half) : "0"(half) : "cc");
  SHOW(wide), SHOW(word), SHOW(half);
}

#define ATOMICS(type, suffix)                                                                                  \
  for (int round = 0; round < 2; round++) {                                                                    \
    volatile type cell = (type)seed;                                                                           \
    type old = 1, expected = (type)(seed + round);                                                             \
    char is_done;                                                                                              \
    __asm__ volatile("lock\n cmpxchg" suffix " %4,%5\n setz %2\n"                                              \
                     : "=a"(expected), "=m"(cell), "=q"(is_done)                                               \
                     : "a"(expected), "r"((type)77), "m"(cell)                                                 \
                     : "memory", "cc");                                                                        \
    SHOW(expected), SHOW(is_done), SHOW(cell);                                                                 \
    __asm__ volatile("lock cmpxchg %3, %1" : "+a"(expected), "+m"(cell), "=@ccz"(round_ended) : "r"((type)5)); \
    SHOW(expected), SHOW(round_ended), SHOW(cell);                                                             \
    __asm__ volatile("lock\n xchg" suffix " %0,%1\n" : "+q"(old), "+m"(cell) : : "memory", "cc");              \
    SHOW(old), SHOW(cell);                                                                                     \
    __asm__ volatile("lock\n xadd" suffix " %0,%1\n" : "=q"(old), "=m"(cell) : "0"((type)-3), "m"(cell));      \
    SHOW(old), SHOW(cell);                                                                                     \
  }

static void atomics(void) {
  int round_ended;
  ATOMICS(uint8_t, "b")
  ATOMICS(uint16_t, "w")
  ATOMICS(uint32_t, "l")
  ATOMICS(uint64_t, "q")
}

static volatile sig_atomic_t traps;

static void count_trap(int number) { traps += number == SIGTRAP; }

int main(void) {
  barriers(), processor(), bytes(), atomics();
  signal(SIGTRAP, count_trap);
  __asm__ volatile("int3");
  __asm__ volatile("int $3");
  SHOW(traps);
  if (!traps) __asm__ volatile("ud2");
  return 0;
}
