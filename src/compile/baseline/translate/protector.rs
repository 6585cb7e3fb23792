//! The stack protector.

use super::Translator;
use crate::compile::baseline::Result;
use crate::ir::GlobalId;

impl Translator<'_, '_> {
    /// Comes after the parameters have been read, and before any `alloca` has its place.
    pub(super) fn protect_frame(&mut self, _function: GlobalId) -> Result<()> {
        self.builder.entry.canary = None;
        Ok(())
    }

    /// Comes before a return, and before a call that may become a jump.
    pub(super) fn check_canary(&mut self) {}
}
