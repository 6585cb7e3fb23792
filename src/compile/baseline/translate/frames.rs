//! The intrinsics that look at frames and at the sizes of objects.

use super::Translator;
use crate::compile::baseline::lir::Operand;
use crate::compile::baseline::lower::{POINTER, Value};
use crate::compile::baseline::{Result, refuse, target};
use crate::ir::Operation;

impl Translator<'_, '_> {
    /// `llvm.frameaddress` or `llvm.returnaddress`.
    pub(super) fn outer_frame(&mut self, it: Operation, wants_return: bool) -> Result<Operand> {
        if !self.module.is_zero(it.operands[0]) {
            return refuse("the address of an outer frame");
        }
        Ok(if wants_return { self.builder.load(POINTER, target::RETURN_ADDRESS).low } else { Operand::Frame(0) })
    }

    /// The size is unknown: the least that it may be, or the most.
    pub(super) fn object_size(&mut self, it: Operation) -> Result<Operand> {
        let bits = self.module.types.bits(it.ty);
        if bits > 64 {
            return refuse("an object's size of over 64 bits");
        }
        Ok(Value::constant(if self.module.is_zero(it.operands[1]) { u128::MAX } else { 0 }, bits as u8).low)
    }
}
