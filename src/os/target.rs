//! This machine, as a target triple.

use std::ffi::CStr;

/// What LLVM calls it.
#[cfg(target_arch = "x86_64")]
pub const TRIPLE: &CStr = c"x86_64-pc-linux-gnu";

/// Whether a triple has this CPU, and either Linux with ordinary pointers or no system in particular.
pub fn runs_here(triple: &str) -> bool {
    let mut parts = triple.split('-');
    let is_linux = triple.contains("-linux") && !triple.ends_with("32");
    parts.next() == Some(std::env::consts::ARCH)
        && (is_linux || parts.all(|part| ["unknown", "pc", "none", "elf", ""].contains(&part)))
}
