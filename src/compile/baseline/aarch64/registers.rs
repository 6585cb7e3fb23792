//! What the allocator needs to know of AArch64.
//!
//! x18 is left to the platform. A callee preserves only the low halves of v8 to v15, which is no use to a variable of any
//! class, so those are left alone too.

use super::encode::{Assembler, FP, IP1, SP, V0, V31};
use crate::compile::baseline::allocate::Cpu;
use crate::compile::baseline::lir::{Class, Inst, Operand, Register};

impl Cpu for Assembler {
    const BANKS: [u64; 2] = [0xffff | Self::PRESERVED, 0x7fff_00ff << V0];
    /// All but x12 to x15, and v27 to v30.
    const HOMES: u64 = !(0xf << 12 | 0xf << (V0 + 27));
    /// x19 to x28.
    const PRESERVED: u64 = 0x3ff << 19;
    const SPARES: [Register; 2] = [IP1, V31];

    #[inline]
    fn clobbers(&self, inst: &Inst) -> u64 {
        match *inst {
            Inst::ThreadAddress { .. } => 1,
            Inst::Inline { clobbers, .. } => clobbers,
            _ => 0,
        }
    }

    #[inline]
    fn copy(&mut self, to: Register, from: Register, _: Class) {
        self.copy_register(to, from);
    }

    fn spill(&mut self, slot: i32, from: Register, class: Class) {
        self.store(size_in(from, class), from, self.slots.place(slot, class));
    }

    fn reload(&mut self, to: Register, slot: i32, class: Class) {
        self.load(size_in(to, class), to, self.slots.place(slot, class));
    }

    fn materialize(&mut self, to: Register, operand: Operand, _: Class) {
        match (operand, to >= V0) {
            (Operand::Literal(index), _) => self.load_literal(to, index),
            (Operand::Constant(number), true) => self.load_float(to, number),
            (Operand::Constant(number), false) => self.load_number(to, number),
            (_, true) => {
                self.materialize(IP1, operand, Class::Integer);
                self.copy_register(to, IP1);
            }
            (Operand::Frame(offset), _) => self.add_number(to, FP, offset.into()),
            (Operand::Outgoing(offset), _) => self.add_number(to, SP, offset.into()),
            (Operand::Symbol(symbol, offset), _) => self.load_symbol(to, symbol, offset),
            (Operand::Var(_), _) => unreachable!("the allocator moves variables"),
        }
    }
}

/// The bytes of a variable that a register has room for.
fn size_in(register: Register, class: Class) -> u8 {
    if register < V0 { 8 } else { class.size() }
}
