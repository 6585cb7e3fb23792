// The part of interposing that depends on the CPU. `x86_64.h` says what each of these is for.
#pragma once

#define DLSYM_VERSION "GLIBC_2.17"

// The place of a result has a register of its own.
#define THIS_BESIDE_RESULT(first, second) ((void)(second), first)

#define DEFINE_ROUTED(name, route, data)                      \
  __asm__(".pushsection .text\n"                              \
          ".balign 4\n"                                       \
          ".globl " #name "\n"                                \
          ".type " #name ", @function\n"                      \
          #name ":\n"                                         \
          "  .cfi_startproc\n"                                \
          "  hint 34\n" /* bti c */                           \
          "  adrp x9, " #data "\n"                            \
          "  add x9, x9, :lo12:" #data "\n"                   \
          "  adrp x10, " #route "\n"                          \
          "  add x10, x10, :lo12:" #route "\n"                \
          "  b route_and_jump\n"                              \
          "  .cfi_endproc\n"                                  \
          ".size " #name ", . - " #name "\n"                  \
          ".popsection")

#define DEFINE_ROUTE_AND_JUMP()                               \
  __asm__(".pushsection .text\n"                              \
          ".balign 4\n"                                       \
          ".globl route_and_jump\n"                           \
          ".hidden route_and_jump\n"                          \
          "route_and_jump:\n"                                 \
          "  .cfi_startproc\n"                                \
          "  stp x8, x30, [sp, -80]!\n"                       \
          "  .cfi_def_cfa_offset 80\n"                        \
          "  .cfi_offset x30, -72\n"                          \
          "  stp x0, x1, [sp, 16]\n"                          \
          "  stp x2, x3, [sp, 32]\n"                          \
          "  stp x4, x5, [sp, 48]\n"                          \
          "  stp x6, x7, [sp, 64]\n"                          \
          "  mov x3, x0\n"                                    \
          "  mov x2, x1\n"                                    \
          "  mov x1, x30\n"                                   \
          "  mov x0, x9\n"                                    \
          "  blr x10\n"                                       \
          "  mov x16, x0\n"                                   \
          "  ldp x0, x1, [sp, 16]\n"                          \
          "  ldp x2, x3, [sp, 32]\n"                          \
          "  ldp x4, x5, [sp, 48]\n"                          \
          "  ldp x6, x7, [sp, 64]\n"                          \
          "  ldp x8, x30, [sp], 80\n"                         \
          "  .cfi_def_cfa_offset 0\n"                         \
          "  .cfi_restore x30\n"                              \
          "  br x16\n"                                        \
          "  .cfi_endproc\n"                                  \
          ".popsection")
