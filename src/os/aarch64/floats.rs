//! The thread's floating-point flags and modes.

use std::arch::asm;

/// Lowers every flag. The rounding mode and the traps stay. `feclearexcept` would make every process load libm.
pub fn clear_float_flags() {
    // SAFETY: only the flags change, which Rust does not rely on.
    unsafe { asm!("msr fpsr, xzr") };
}

/// Runs `work` with the rounding mode and traps that a program starts with. The host's flags stay as they were too.
pub fn with_default_floats<T>(work: impl FnOnce() -> T) -> T {
    let (modes, flags): (u64, u64);
    // SAFETY: zero is the state that Rust assumes.
    unsafe { asm!("mrs {}, fpcr", "mrs {}, fpsr", "msr fpcr, xzr", out(reg) modes, out(reg) flags) };
    // SAFETY: it is the state that the caller had.
    crate::os::finally(work, move || unsafe { asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) modes, in(reg) flags) })
}
