//! The entry points that JIT code calls for a thread-local, on AArch64.
//!
//! Both get the address of two words, the second of which is the variable. The TLS descriptor function returns the offset
//! from the thread pointer, and must leave every register but x0 and x30 alone. For a detour, that includes the flags.

use std::arch::{asm, naked_asm};

use crate::executor::cpu::call_preserving;

#[unsafe(naked)]
pub(super) extern "C" fn get_address() {
    naked_asm!(
        ".cfi_startproc",
        "hint 34",
        "mov x1, x30; .cfi_register x30, x1",
        "bl {get_offset}",
        "mov x30, x1; .cfi_restore x30",
        "mrs x1, tpidr_el0",
        "add x0, x0, x1",
        "ret",
        ".cfi_endproc",
        get_offset = sym get_offset,
    )
}

#[unsafe(naked)]
pub(super) extern "C" fn get_offset() {
    naked_asm!(
        ".cfi_startproc",
        "hint 34",
        "ldr x0, [x0, 8]",
        "tbz x0, 0, 1f",
        "asr x0, x0, 1", // it is fixed
        "ret",
        "1: stp x1, x2, [sp, -32]!; .cfi_def_cfa_offset 32; .cfi_offset x1, -32",
        "stp x17, x30, [sp, 16]; .cfi_offset x30, -8",
        "mrs x1, tpidr_el0",
        "adrp x2, :gottprel:jitney_thread_table",
        "ldr x2, [x2, :gottprel_lo12:jitney_thread_table]",
        "ldr x1, [x1, x2]",
        "cbz x1, 2f",
        "ldr x2, [x0]",
        "ldr x2, [x2]", // its slot
        "ldr x17, [x1], 8",
        "sub x17, x2, x17",
        "tbz x17, 63, 2f",
        "ldr x1, [x1, x2, lsl 3]",
        "cbz x1, 2f",
        "ldr x0, [x0, 8]",
        "add x0, x0, x1",
        "b 3f",
        "2: adrp x17, {first_access}; add x17, x17, :lo12:{first_access}",
        "bl {call_preserving}",
        "3: ldp x17, x30, [sp, 16]",
        "ldp x1, x2, [sp], 32; .cfi_def_cfa_offset 0; .cfi_restore x1; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
        call_preserving = sym call_preserving,
        first_access = sym super::first_access,
    )
}

pub(super) fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: it only reads a register.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, pure, readonly)) };
    pointer
}

/// From the thread pointer.
pub(super) fn table_offset() -> u64 {
    let offset;
    // SAFETY: it only reads the GOT.
    unsafe {
        asm!(
            "adrp {0}, :gottprel:jitney_thread_table",
            "ldr {0}, [{0}, :gottprel_lo12:jitney_thread_table]",
            out(reg) offset,
            options(nostack, pure, readonly),
        );
    }
    offset
}

/// Calls `function(argument)` with the stack pointer at `top`, in a way that can be unwound.
#[unsafe(naked)]
pub(super) unsafe extern "C-unwind" fn call_on_stack(argument: usize, function: usize, top: usize) -> usize {
    naked_asm!(
        ".cfi_startproc",
        "hint 34",
        "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8",
        "mov x29, sp; .cfi_def_cfa_register x29",
        "and sp, x2, -16",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], 16; .cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}
