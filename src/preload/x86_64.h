// The part of interposing that depends on the CPU.
#pragma once

#define DLSYM_VERSION "GLIBC_2.2.5"

// Which of a C++ method's first two arguments is `this`, if its result goes through memory. Here that place comes first.
#define THIS_BESIDE_RESULT(first, second) ((void)(first), second)

// Defines a function that calls `route(&data, caller, second_argument, first_argument)`, and jumps to the address that this
// gives. The function there finds its arguments and its return address as they were. None may take floating-point arguments.
#define DEFINE_ROUTED(name, route, data)                      \
  __asm__(".pushsection .text\n"                              \
          ".globl " #name "\n"                                \
          ".type " #name ", @function\n"                      \
          #name ":\n"                                         \
          "  .cfi_startproc\n"                                \
          "  endbr64\n"                                       \
          "  lea " #data "(%rip), %r10\n"                     \
          "  lea " #route "(%rip), %r11\n"                    \
          "  jmp route_and_jump\n"                            \
          "  .cfi_endproc\n"                                  \
          ".size " #name ", . - " #name "\n"                  \
          ".popsection")

// The code that those share.
#define DEFINE_ROUTE_AND_JUMP()                                                     \
  __asm__(".pushsection .text\n"                                                    \
          ".globl route_and_jump\n"                                                 \
          ".hidden route_and_jump\n"                                                \
          "route_and_jump:\n"                                                       \
          "  .cfi_startproc\n"                                                      \
          "  .irp saved, rdi, rsi, rdx, rcx, r8, r9, rax\n" /* rax aligns */        \
          "    push %\\saved\n"                                                     \
          "    .cfi_adjust_cfa_offset 8\n"                                          \
          "  .endr\n"                                                               \
          "  mov %rdi, %rcx\n"                                                      \
          "  mov %rsi, %rdx\n"                                                      \
          "  mov 56(%rsp), %rsi\n"                                                  \
          "  mov %r10, %rdi\n"                                                      \
          "  call *%r11\n"                                                          \
          "  mov %rax, %r11\n"                                                      \
          "  .irp saved, rax, r9, r8, rcx, rdx, rsi, rdi\n"                         \
          "    pop %\\saved\n"                                                      \
          "    .cfi_adjust_cfa_offset -8\n"                                         \
          "  .endr\n"                                                               \
          "  jmp *%r11\n"                                                           \
          "  .cfi_endproc\n"                                                        \
          ".popsection")
