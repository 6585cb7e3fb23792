//! The extensions of the instruction set that compiled code can depend on.

use std::ffi::CStr;

pub use super::cpu::features::CPU_FEATURES;
use crate::error::{Escaped, Result, error};

/// One of them.
pub struct CpuFeature {
    /// As LLVM calls it. Saved objects hold these names, so none may ever be dropped.
    pub name: &'static CStr,
    /// On this machine.
    pub is_present: fn() -> bool,
}

/// Fails, with their names, if this CPU lacks any of the features. One that is not known counts as lacking.
pub fn require_cpu_features<'a>(names: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    let is_present = |name| CPU_FEATURES.iter().any(|it| it.name.to_bytes() == name && (it.is_present)());
    let missing: Vec<String> = names.filter(|&name| !is_present(name)).map(|name| Escaped(name).to_string()).collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(error!(WrongTarget, "the code needs CPU features that this machine lacks: {}", missing.join(", ")))
}
