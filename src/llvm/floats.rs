//! The thread's floating-point environment: its rounding mode, its traps and its flags.

use std::ffi::c_int;
use std::ptr;

/// More room than `fenv_t` needs on any CPU.
type Environment = [u64; 8];

const DEFAULT: *const Environment = ptr::without_provenance(usize::MAX);

#[link(name = "m")]
unsafe extern "C" {
    fn fegetenv(environment: *mut Environment) -> c_int;
    fn fesetenv(environment: *const Environment) -> c_int;
}

/// Runs `work` in the environment that a program starts with, and then puts the thread's own back.
pub fn with_default_floats<T>(work: impl FnOnce() -> T) -> T {
    let mut own = Environment::default();
    // SAFETY: there is room for it, and the default is the one that Rust assumes.
    unsafe { (fegetenv(&mut own), fesetenv(DEFAULT)) };
    let outcome = work();
    // SAFETY: it is the one that the caller had.
    unsafe { fesetenv(&own) };
    outcome
}
