//! What is done to a module's IR when it is added, and how it is compiled later.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use super::{Controls, IrModule};
use crate::error::Result;

/// A packed entry point is named with this and its function's name.
const PACKED_PREFIX: &[u8] = b"jitney_packed_";

/// Changes a valid module.
pub type Transform = dyn Fn(&IrModule) -> Result<()> + Send + Sync;

/// The steps, in their order. By default there are none.
#[derive(Clone, Default)]
pub struct Recipe {
    /// The host's own.
    pub transform: Option<Arc<Transform>>,
    /// The functions that get a packed entry point.
    pub entries: Vec<CString>,
    /// Whether every exported function that can have one does.
    pub packs_all: bool,
    /// What every function is compiled for, in place of its own choice or the host's.
    pub cpu: Option<CString>,
    /// Such as `+avx2,-fma`, after those that a function has anyway.
    pub features: Option<CString>,
    /// In the syntax of `opt -passes`, in place of the optimization level's.
    pub passes: Option<CString>,
    /// For LLVM.
    pub controls: Controls,
}

impl Recipe {
    /// This, and for what it leaves open the defaults'. Entry points are each module's own.
    pub fn or(self, defaults: &Recipe) -> Recipe {
        Recipe {
            transform: self.transform.or_else(|| defaults.transform.clone()),
            cpu: self.cpu.or_else(|| defaults.cpu.clone()),
            features: self.features.or_else(|| defaults.features.clone()),
            passes: self.passes.or_else(|| defaults.passes.clone()),
            controls: self.controls.or(&defaults.controls),
            ..self
        }
    }

    /// Whether the code may need more than this machine has.
    pub fn chooses_cpu(&self) -> bool {
        self.cpu.is_some() || self.features.is_some()
    }
}

/// The name of a function's packed entry point.
pub fn packed_name(function: &CStr) -> CString {
    CString::new([PACKED_PREFIX, function.to_bytes()].concat()).unwrap_or_default()
}
