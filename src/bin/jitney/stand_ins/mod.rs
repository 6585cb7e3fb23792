//! The names that `jitney` and `jitney-executor` take over in their whole process.
//!
//! `executor/program/mod.rs` and `executor/thread_locals/stacks.rs` say why. They are here and not in the library,
//! where they would take over a host's too.

use std::ffi::c_int;

use jitney::programs::ThreadReserve;
use jitney::programs::targets::{allocator, side, stacks};
use libc::{pthread_attr_t, pthread_t};

thread_local! {
    pub static THREAD_RESERVE: ThreadReserve = const { ThreadReserve::new() };
}

#[global_allocator]
static ALLOCATOR: allocator::RustAllocator = allocator::RustAllocator;

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    how: *const pthread_attr_t,
    routine: usize,
    argument: usize,
) -> c_int {
    // SAFETY: it gets what this one got.
    unsafe { side::pass_on(routine, argument, |routine, argument| stacks::create(thread, how, routine, argument)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(thread: *mut pthread_t, routine: usize, argument: usize) -> c_int {
    // SAFETY: as above.
    unsafe { side::pass_on(routine, argument, |routine, argument| stacks::create_for_c11(thread, routine, argument)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_getattr_np(thread: pthread_t, attributes: *mut pthread_attr_t) -> c_int {
    // SAFETY: as above.
    side::without_programs_allocator(|| unsafe { stacks::describe(thread, attributes) })
}

/// Defines a global function from instructions, for those that depend on their caller's address or registers.
macro_rules! export {
    ($name:ident, [$($instruction:literal),*], $($operand:tt)*) => {
        std::arch::global_asm!(
            ".pushsection .text.stand_ins, \"ax\"",
            ".p2align 4",
            concat!(".globl ", stringify!($name)),
            concat!(".type ", stringify!($name), ", @function"),
            concat!(stringify!($name), ":"),
            ".cfi_startproc",
            $($instruction,)*
            ".cfi_endproc",
            concat!(".size ", stringify!($name), ", . - ", stringify!($name)),
            ".popsection",
            $($operand)*
        );
    };
}

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod cpu;
