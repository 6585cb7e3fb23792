//! The intrinsics whose signatures the checker does not know, such as those of one CPU.

use super::{Lanes, Translator};
use crate::compile::baseline::{Result, refuse};
use crate::ir::{self, Operation};

impl Translator<'_, '_> {
    /// The operands of `it` are only the arguments.
    pub(super) fn unchecked_intrinsic(&mut self, _it: Operation, name: &[u8]) -> Result<Lanes> {
        refuse(format_args!("the intrinsic {}", ir::without_types(name).escape_ascii()))
    }
}
