//! The entry points that JIT code calls for a thread-local, on x86-64.
//!
//! Both get the address of two words, the second of which is the variable. The TLS descriptor function takes it in
//! %rax, returns the offset from the thread pointer there, and must leave every other register alone, vectors included.

use std::arch::{asm, global_asm, naked_asm};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::executor::registers;

// Rust's own thread-locals take a call to reach, which would overwrite registers.
global_asm!(
    ".pushsection .tbss.jitney_thread_table, \"awT\", @nobits",
    ".globl jitney_thread_table",
    ".hidden jitney_thread_table",
    ".balign 8",
    "jitney_thread_table: .zero 8",
    ".popsection",
);

pub(super) fn entry_points() -> (u64, u64) {
    registers::prepare();
    (get_address as *const () as u64, get_offset as *const () as u64)
}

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
extern "C" fn get_address() {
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
extern "C" fn get_offset() {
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
        call_preserving = sym registers::call_preserving,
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

fn table() -> *mut *const AtomicU64 {
    let offset: u64;
    // SAFETY: it only reads the GOT.
    unsafe { asm!("mov {}, [rip + jitney_thread_table@gottpoff]", out(reg) offset, options(nostack, pure, readonly)) };
    thread_pointer().wrapping_add(offset) as _
}

/// Static storage is one run just below the thread pointer, and holds at least our table and `errno`.
pub(super) fn is_in_static_storage(address: u64) -> bool {
    // SAFETY: no preconditions.
    let errno = unsafe { libc::__errno_location() };
    (errno as u64).min(table() as u64) <= address && address < thread_pointer()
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

/// This thread's table, by slot. It lasts until the thread ends.
pub(super) fn entries<'a>() -> &'a [AtomicU64] {
    // SAFETY: it is this thread's own variable, and a table begins with the number of its entries.
    unsafe {
        let table = *table();
        table.as_ref().map_or(&[], |length| std::slice::from_raw_parts(table.add(1), length.load(Relaxed) as usize))
    }
}

pub(super) fn set_table(entries: *const AtomicU64) {
    // SAFETY: it is this thread's own variable.
    unsafe { *table() = entries };
}
