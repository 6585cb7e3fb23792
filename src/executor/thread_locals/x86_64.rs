//! The entry points that JIT code calls for a thread-local, on x86-64.
//!
//! Both get the address of two words, the second of which is the variable. The TLS descriptor function takes it in
//! %rax, returns the offset from the thread pointer there, and must leave every other register alone, vectors included.

use std::arch::{asm, naked_asm};

use crate::executor::cpu::call_preserving;

/// From the variable in %rdi to its offset in %rax, by way of %rsi. A miss goes to the next label 2.
macro_rules! find_offset {
    () => {
        "mov %rdi, %rax
        sar $1, %rax
        jc 1f                   # it is fixed
        mov jitney_thread_table@gottpoff(%rip), %rsi
        mov %fs:(%rsi), %rsi
        test %rsi, %rsi
        jz 2f
        mov (%rdi), %rax
        mov (%rax), %rax        # its slot
        cmp (%rsi), %rax
        jae 2f
        mov 8(%rsi, %rax, 8), %rax
        test %rax, %rax
        jz 2f
        add 8(%rdi), %rax
        1:"
    };
}

#[unsafe(naked)]
pub(super) extern "C" fn get_address() {
    naked_asm!(
        ".balign 64",
        ".cfi_startproc",
        "mov %rdi, %rdx",
        "mov 8(%rdi), %rdi",
        find_offset!(),
        "add %fs:0, %rax",
        "ret",
        "2: mov %rdx, %rax",
        "call {get_offset}",
        "jmp 1b",
        ".cfi_endproc",
        get_offset = sym get_offset,
        options(att_syntax),
    )
}

#[unsafe(naked)]
pub(super) extern "C" fn get_offset() {
    naked_asm!(
        ".balign 64",
        ".cfi_startproc",
        "push %rdi; .cfi_adjust_cfa_offset 8",
        "push %rsi; .cfi_adjust_cfa_offset 8",
        "mov 8(%rax), %rdi",
        find_offset!(),
        "pop %rsi; .cfi_adjust_cfa_offset -8",
        "pop %rdi; .cfi_adjust_cfa_offset -8",
        "ret; .cfi_adjust_cfa_offset 16",
        "2: lea {first_access}(%rip), %rax",
        "call {call_preserving}",
        "jmp 1b",
        ".cfi_endproc",
        call_preserving = sym call_preserving,
        first_access = sym super::first_access,
        options(att_syntax),
    )
}

pub(super) fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer at the start of what it points to.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, pure, readonly)) };
    pointer
}

/// From the thread pointer.
pub(super) fn table_offset() -> u64 {
    let offset;
    // SAFETY: it only reads the GOT.
    unsafe { asm!("mov {}, [rip + jitney_thread_table@gottpoff]", out(reg) offset, options(nostack, pure, readonly)) };
    offset
}

/// Calls `function(argument)` with the stack pointer at `top`, in a way that can be unwound.
#[unsafe(naked)]
pub(super) unsafe extern "C-unwind" fn call_on_stack(argument: usize, function: usize, top: usize) -> usize {
    naked_asm!(
        ".cfi_startproc",
        "push %rbp; .cfi_adjust_cfa_offset 8; .cfi_offset %rbp, -16",
        "mov %rsp, %rbp; .cfi_def_cfa_register %rbp",
        "and $-16, %rdx",
        "mov %rdx, %rsp",
        "call *%rsi",
        "leave; .cfi_def_cfa %rsp, 8; .cfi_restore %rbp",
        "ret",
        ".cfi_endproc",
        options(att_syntax),
    )
}
