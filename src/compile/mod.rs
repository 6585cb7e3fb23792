//! IR to ELF bytes. The only layer that names LLVM.

#[cfg_attr(not(feature = "llvm"), path = "no_llvm.rs")]
mod llvm;

use std::ffi::CString;

pub use llvm::{Compiler, IrModule, LLVM_VERSION, host_target};
#[cfg(feature = "llvm")]
pub use llvm::{IrContext, new_machine};

use crate::error::{Result, error};

/// How hard the compiler tries.
#[allow(missing_docs)]
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum OptimizationLevel {
    O0,
    O1,
    #[default]
    O2,
    O3,
}

impl TryFrom<u32> for OptimizationLevel {
    type Error = crate::error::Error;

    fn try_from(level: u32) -> Result<Self> {
        let known = [Self::O0, Self::O1, Self::O2, Self::O3].get(level as usize).copied();
        known.ok_or_else(|| error!(InvalidArgument, "the optimization level is {level}, but must be 0 to 3"))
    }
}

/// The machine that IR is compiled for, in LLVM's terms.
#[allow(missing_docs)]
pub struct Target {
    pub data_layout: CString,
    pub cpu: CString,
    pub features: CString,
}
