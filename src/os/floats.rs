//! The thread's floating-point flags.

/// Lowers every flag. The rounding mode and the traps stay. `feclearexcept` would make every process load libm.
#[cfg(target_arch = "x86_64")]
pub fn clear_float_flags() {
    // SAFETY: only the flags change, which Rust does not rely on, and the word is writable.
    unsafe {
        std::arch::asm!("fnclex", "stmxcsr [{0}]", "and dword ptr [{0}], -64", "ldmxcsr [{0}]", in(reg) &mut 0u32)
    };
}
