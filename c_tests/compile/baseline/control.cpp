// The native side of baseline_control.py. It prints what each generated function observes, then what it returns.

#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <unistd.h>

// Leaves nothing useful in the registers that a callee may change.
static inline void scramble() {
#ifdef __aarch64__
  asm volatile(
      ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17\n mov x\\n, -0x5eed\n .endr\n"
      ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31\n"
      " movi v\\n\\().16b, 0xff\n .endr"
      :
      :
      : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17",
        "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25",
        "v26", "v27", "v28", "v29", "v30", "v31");
#else
  asm volatile(
      ".irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n mov $-0x5eed, %%\\r\n .endr\n"
      ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n pcmpeqd %%xmm\\n, %%xmm\\n\n .endr\n"
      ".rept 8\n fld1\n .endr\n .rept 8\n fstp %%st(0)\n .endr"
      :
      :
      : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5",
        "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "st", "st(1)", "st(2)",
        "st(3)", "st(4)", "st(5)", "st(6)", "st(7)");
#endif
}

static int function;
static uint64_t input;

extern "C" {

extern uint64_t (*const functions[])(uint64_t);

void observe(int block, uint64_t hash) {
  printf("@f%d(%lu) in b%d: %016lx\n", function, input, block, hash);
  if ((uintptr_t)__builtin_frame_address(0) % 16) puts("the stack is misaligned");
  scramble();
}

uint64_t combine(int count, ...) {
  va_list rest;
  va_start(rest, count);
  uint64_t hash = 0;
  while (count--) hash = hash * 31 + va_arg(rest, uint64_t);
  va_end(rest);
  scramble();
  return hash;
}

uint64_t throw_if_odd(uint64_t value) {
  scramble();
  if (value % 2) throw value;
  return value / 2;
}

void fill(uint8_t *bytes, uint64_t size, uint64_t alignment, uint64_t seed) {
  if ((uintptr_t)bytes % alignment) printf("@f%d: an alloca is not aligned to %lu\n", function, alignment);
  for (uint64_t n = 0; n < size; n++) bytes[n] = seed + n * 7;
  scramble();
}

uint64_t digest(const uint8_t *bytes, uint64_t size) {
  uint64_t hash = 0;
  for (uint64_t n = 0; n < size; n++) hash = hash * 31 + bytes[n];
  scramble();
  return hash;
}
}

int main() {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  alarm(30);
  for (; functions[function]; function++)
    for (input = 0; input < 4; input++) {
      printf("@f%d(%lu) starts\n", function, input);
      printf("@f%d(%lu) returns %016lx\n", function, input, functions[function](input));
    }
}
