//! System calls that touch neither the C library nor thread-local storage. A failure is minus its `errno`.

use std::arch::asm;
use std::ffi::{c_int, c_long};

/// # Safety
/// As for that call.
pub unsafe fn system_call(number: c_long, [first, second, third, fourth]: [usize; 4]) -> isize {
    let result;
    // SAFETY: the caller's promise.
    unsafe {
        asm!(
            "svc 0",
            in("x8") number,
            inlateout("x0") first => result, in("x1") second, in("x2") third, in("x3") fourth, in("x4") 0_usize,
            options(nostack),
        );
    }
    result
}

/// Makes a process that calls `function` on another stack and exits with its result. Returns that process's ID.
///
/// # Safety
/// The stack's top is aligned to 16 bytes. With `CLONE_VM` the function uses no thread-local storage, and no signal
/// handler may run there.
pub unsafe fn clone_onto<T>(
    flags: c_int,
    stack_top: *mut u8,
    function: unsafe extern "C" fn(*mut T) -> usize,
    argument: *mut T,
) -> isize {
    let result;
    // SAFETY: the caller's promise. The new process never leaves this code.
    unsafe {
        asm!(
            "svc 0",
            "cbnz x0, 2f",
            "mov x0, x10",
            "blr x9",
            "mov x8, {exit}",
            "svc 0",
            "2:",
            exit = const libc::SYS_exit,
            in("x8") libc::SYS_clone,
            inlateout("x0") flags as usize => result, in("x1") stack_top, in("x9") function, in("x10") argument,
            options(nostack),
        );
    }
    result
}
