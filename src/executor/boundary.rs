//! Where a program's stack ends, as far as exceptions go.
//!
//! An exception that leaves `main` or a constructor must find no handler, so that the C++ runtime reports it and calls
//! `std::terminate`. But further up are Jitney's frames that catch panics. So those functions are called from a frame
//! whose personality routine ends the search. Debuggers, `backtrace` and `pthread_exit` still get past it.

use std::ffi::{c_char, c_int};

extern "C" fn personality(_version: c_int, actions: c_int) -> c_int {
    const SEARCH_PHASE: c_int = 1;
    const SEARCH_FAILED: c_int = 3;
    const CONTINUE_UNWINDING: c_int = 8;
    if actions & SEARCH_PHASE != 0 { SEARCH_FAILED } else { CONTINUE_UNWINDING }
}

/// # Safety
/// `function` is code that takes the other parameters, or the first few.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
pub unsafe extern "C-unwind" fn call(first: usize, argv: usize, environment: *mut *mut c_char, function: u64) -> c_int {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, {personality}", // a 32-bit relative address
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call rcx",
        "pop rcx",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_endproc",
        personality = sym personality,
    )
}
