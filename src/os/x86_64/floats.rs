//! The thread's floating-point flags and modes.

/// Lowers every flag. The rounding mode and the traps stay. `feclearexcept` would make every process load libm.
pub fn clear_float_flags() {
    // SAFETY: only the flags change, which Rust does not rely on, and the word is writable.
    unsafe {
        std::arch::asm!("fnclex", "stmxcsr [{0}]", "and dword ptr [{0}], -64", "ldmxcsr [{0}]", in(reg) &mut 0u32)
    };
}

/// Runs `work` with the rounding mode and traps that a program starts with. The host's flags stay as they were too.
pub fn with_default_floats<T>(work: impl FnOnce() -> T) -> T {
    const DEFAULT: u32 = 0x1f80;
    let mut own = 0u32;
    // SAFETY: the first word is writable, and the default is the state that Rust assumes.
    unsafe { std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut own, in(reg) &DEFAULT) };
    // SAFETY: it is the state that the caller had.
    crate::os::finally(work, move || unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &own) })
}
