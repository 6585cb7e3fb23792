// Checks that callee-saved registers survive a return, a throw and a longjmp through the functions of unwinding.cpp.

#include <setjmp.h>
#include <stdio.h>

typedef long Function(long);
Function keep_values, catch_within, catch_after_cleanup, catch_in_aligned_frame, jump_within, jump_from_aligned_frame;
long catch_natively(long);

// Calls a function with a mark in each callee-saved register. Returns a bit for each one that changed.
long changed_registers(Function *function, long argument, long *result);
#ifdef __aarch64__
#define SAVED "19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29"
__asm__(
    ".pushsection .text\n"
    ".globl changed_registers\n"
    "changed_registers:\n"
    "  stp x2, x30, [sp, -16]!\n"
    "  .irp r, " SAVED "\n str x\\r, [sp, -16]!\n mov x\\r, 0x5a00 + \\r\n .endr\n"
    "  mov x2, x0\n mov x0, x1\n blr x2\n mov x1, x0\n mov x0, 0\n"
    "  .irp r, " SAVED "\n"
    "    mov x2, 0x5a00 + \\r\n cmp x\\r, x2\n add x0, x0, x0\n cinc x0, x0, ne\n ldr x\\r, [sp, 16 * (29 - \\r)]\n"
    "  .endr\n"
    "  add sp, sp, 16 * 11\n ldp x2, x30, [sp], 16\n str x1, [x2]\n"
    "  ret\n"
    ".popsection");
#else
__asm__(
    ".pushsection .text\n"
    ".globl changed_registers\n"
    "changed_registers:\n"
    "  .set mark, 0x5a5a00\n"
    "  .irp r, rbx, rbp, r12, r13, r14, r15\n push %\\r\n mov $mark, %\\r\n .set mark, mark + 1\n .endr\n"
    "  push %rdx\n mov %rdi, %rax\n mov %rsi, %rdi\n call *%rax\n pop %rdx\n mov %rax, (%rdx)\n"
    "  xor %eax, %eax\n"
    "  .irp r, r15, r14, r13, r12, rbp, rbx\n .set mark, mark - 1\n"
    "    add %eax, %eax\n cmp $mark, %\\r\n setne %cl\n or %cl, %al\n pop %\\r\n"
    "  .endr\n"
    "  ret\n"
    ".popsection");
#endif

long opaque(long value) { return value * 3 + 1; }

// Jumps with other values in the callee-saved registers.
void jump(jmp_buf *buffer) {
#ifdef __aarch64__
  __asm__ volatile(".irp r, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28\n mov x\\r, -1\n .endr" ::
                       : "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28");
#else
  __asm__ volatile(".irp r, rbx, r12, r13, r14, r15\n mov $-1, %%\\r\n .endr" ::: "rbx", "r12", "r13", "r14", "r15");
#endif
  longjmp(*buffer, 1);
}

static void report(const char *name, Function *function) {
  long result, changed = changed_registers(function, 7, &result);
  printf("%s gives %ld, changed registers: %#lx\n", name, result, changed);
}

#define REPORT(function) report(#function, function)

int main(void) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  REPORT(keep_values);
  REPORT(catch_within);
  REPORT(catch_after_cleanup);
  REPORT(catch_in_aligned_frame);
  REPORT(catch_natively);
  REPORT(jump_within);
  REPORT(jump_from_aligned_frame);
  return 0;
}
