//! The entry of the `jitney` program.

// The Rust runtime's `main` would ignore SIGPIPE and catch SIGSEGV, and the program being run would inherit both.
#![no_main]

mod stand_ins;

#[unsafe(no_mangle)]
extern "C-unwind" fn main() -> std::ffi::c_int {
    jitney::programs::command::main(&stand_ins::THREAD_RESERVE)
}
