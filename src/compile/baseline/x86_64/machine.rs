//! The instructions that [`Inst::Machine`](crate::compile::baseline::lir::Inst::Machine) stands for.

use super::select::Selector;
use crate::compile::baseline::lir::{Operand, Var};

impl Selector {
    pub(super) fn machine(&mut self, _opcode: u32, _immediate: u8, _to: Option<Var>, _operands: &[Operand]) {
        unreachable!("nothing makes one")
    }

    /// Whether the instruction can read a variable of `size` bytes from memory at any alignment. If it says so, it must
    /// get that operand from [`Selector::place`].
    pub(super) fn machine_folds(&self, _opcode: u32, _operands: &[Operand], _loaded: Var, _size: u8) -> bool {
        false
    }
}
