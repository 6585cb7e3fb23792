//! How LLVM optimizes a module and generates its code, beyond the level, and who watches it do so.

use std::sync::Arc;

use super::{OptimizationLevel, Transform};

/// Is shown some bytes or text.
pub type Observer = dyn Fn(&[u8]) + Send + Sync;

/// Each is `None` unless the host has chosen.
#[derive(Clone, Default)]
pub struct Controls {
    /// In place of the optimization level.
    pub codegen_level: Option<OptimizationLevel>,
    /// By default position-independent.
    pub relocation: Option<Relocation>,
    /// By default small.
    pub code_model: Option<CodeModel>,
    /// Whether every product may be fused with a sum, or none. By default the IR says which.
    pub fuses: Option<bool>,
    /// What vectorized loops may call.
    pub vector_library: Option<VectorLibrary>,
    /// Gets the IR just before LLVM generates code from it.
    pub on_optimized: Option<Arc<Transform>>,
    /// Gets that code as text.
    pub on_assembly: Option<Arc<Observer>>,
    /// Gets each object, from whichever compiler.
    pub on_object: Option<Arc<Observer>>,
    /// Gets each of LLVM's warnings.
    pub on_warning: Option<Arc<Observer>>,
}

/// How code refers to addresses.
#[derive(Clone, Copy, PartialEq, Eq, Default, clap::ValueEnum)]
pub enum Relocation {
    /// It can go anywhere
    #[default]
    Pic,
    /// It holds absolute addresses
    Static,
}

/// How far apart code and data may be.
#[derive(Clone, Copy, PartialEq, Eq, Default, clap::ValueEnum)]
pub enum CodeModel {
    /// A module takes at most 2 GiB
    #[default]
    Small,
    /// Its large variables may take more
    Medium,
    /// Nothing is assumed
    Large,
}

/// Functions such as `sin`, for whole vectors.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum VectorLibrary {
    /// glibc's
    Libmvec,
    /// Intel's, which has to be supplied
    Svml,
}

impl Controls {
    /// These, and for those that are not set the defaults'.
    pub fn or(self, defaults: &Controls) -> Controls {
        let defaults = defaults.clone();
        Controls {
            codegen_level: self.codegen_level.or(defaults.codegen_level),
            relocation: self.relocation.or(defaults.relocation),
            code_model: self.code_model.or(defaults.code_model),
            fuses: self.fuses.or(defaults.fuses),
            vector_library: self.vector_library.or(defaults.vector_library),
            on_optimized: self.on_optimized.or(defaults.on_optimized),
            on_assembly: self.on_assembly.or(defaults.on_assembly),
            on_object: self.on_object.or(defaults.on_object),
            on_warning: self.on_warning.or(defaults.on_warning),
        }
    }

    /// Whether a hook would miss a compilation that the cache made needless.
    pub fn are_watched(&self) -> bool {
        self.on_optimized.is_some() || self.on_assembly.is_some() || self.on_object.is_some()
    }

    /// Those that the code depends on, for a cache's key.
    pub fn as_bytes(&self) -> [u8; 5] {
        [
            self.codegen_level.map(|it| it as u8),
            self.relocation.map(|it| it as u8),
            self.code_model.map(|it| it as u8),
            self.fuses.map(u8::from),
            self.vector_library.map(|it| it as u8),
        ]
        .map(|choice| choice.unwrap_or(u8::MAX))
    }
}
