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
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") first, in("rsi") second, in("rdx") third, in("r10") fourth, in("r8") 0_usize,
            out("rcx") _, out("r11") _,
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
            "syscall",
            "test rax, rax",
            "jnz 2f",
            "mov rdi, r13",
            "call r12",
            "mov rdi, rax",
            "mov eax, {exit}",
            "syscall",
            "2:",
            exit = const libc::SYS_exit,
            inlateout("rax") libc::SYS_clone as isize => result,
            in("rdi") flags as usize, in("rsi") stack_top, in("r12") function, in("r13") argument,
            out("rcx") _, out("r11") _,
            options(nostack),
        );
    }
    result
}
