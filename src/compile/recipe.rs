//! What is done to a module's IR when it is added, before any compiler sees it.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use super::IrModule;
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
}

impl Recipe {
    /// Whether the code may need more than this machine has.
    pub fn chooses_cpu(&self) -> bool {
        self.cpu.is_some() || self.features.is_some()
    }
}

/// The name of a function's packed entry point.
pub fn packed_name(function: &CStr) -> CString {
    CString::new([PACKED_PREFIX, function.to_bytes()].concat()).unwrap_or_default()
}
