//! Which compiler a module gets if the host has named none.
//!
//! That is tiering, unless the host has asked for something that only LLVM's compiling the whole module at once gives.

use std::sync::atomic::Ordering;

use super::Driver;
use crate::compile::{CompileOptions, CompilerKind, DebugInfo, llvm};

impl Driver {
    /// Says whether its user can take tiered modules that the host has not asked for. At first it cannot.
    pub fn set_tiered_by_default(&self, is_tiered: bool) {
        self.is_tiered_by_default.store(is_tiered, Ordering::Relaxed);
    }

    pub(super) fn choose_compiler(&self, options: &mut CompileOptions) {
        options.do_without_missing_llvm();
        // Only LLVM describes variables to a debugger.
        let may_be_tiered = self.is_tiered_by_default.load(Ordering::Relaxed) && self.debug_info != DebugInfo::Full;
        if options.compiler.is_none() && may_be_tiered && !options.steers_llvm() {
            // Turning the fallback off is for a compiler that the host has named.
            (options.compiler, options.allows_fallback) = (Some(CompilerKind::Tiered), None);
        }
    }
}

impl CompileOptions {
    /// For a module that is to have only one version.
    pub fn forgo_tiers(&mut self) {
        self.do_without_missing_llvm();
        self.compiler = Some(self.compiler().without_tiers());
    }

    /// Where no LLVM is installed, the baseline compiler takes all that has not asked for LLVM by name.
    fn do_without_missing_llvm(&mut self) {
        if matches!(self.compiler, None | Some(CompilerKind::Tiered)) && llvm::expected_major().is_none() {
            self.compiler = Some(CompilerKind::Baseline);
        }
    }

    /// Whether they say how LLVM is to work, or want to see what it makes.
    fn steers_llvm(&self) -> bool {
        let steers_passes = self.level.is_some()
            || self.passes.is_some()
            || self.vector_library.is_some()
            || !self.inline_libraries.is_empty();
        let steers_code_generator = self.codegen_level.is_some()
            || self.relocation.is_some()
            || self.code_model.is_some()
            || self.fuses.is_some();
        steers_passes || steers_code_generator || self.calls_host()
    }
}
