//! The entry of the `jitney-executor` program.

// The Rust runtime's `main` would ignore SIGPIPE and catch SIGSEGV, and the code being run would inherit both.
#![no_main]

#[path = "jitney/stand_ins/mod.rs"]
mod stand_ins;

#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    jitney::programs::executor::main(&stand_ins::THREAD_RESERVE)
}
