//! What x86-64 offers to `lower/vectors/`: SSE2 to AVX2.
//!
//! A 256-bit register is two *halves* of 128 bits, and few instructions move anything from one to the other. AVX without
//! AVX2 has no integer instructions for it, so there it serves only to pass vectors. AVX-512 serves for no more than that.

mod elements;
pub(super) mod instructions;
mod loops;
mod operations;
mod shuffles;

use self::instructions::Instruction;
pub use self::loops::tighten_loops;
use super::machine::Encoding;
use super::{Features, Lowering};
use crate::compile::baseline::lir::{Class, Inst, Operand, run};
use crate::compile::baseline::lower::Scalar;

pub fn widest(features: Features) -> Class {
    if features.has(Features::AVX2) { Class::WideVector } else { Class::Vector }
}

impl Lowering<'_> {
    pub fn fuses(&self, scalar: Scalar) -> bool {
        match scalar {
            Scalar::Float | Scalar::Double => self.function.features.x86_64.has(Features::FUSED_MULADD),
            Scalar::Half => self.function.features.x86_64.has(Features::FUSED_MULADD | Features::AVX512FP16),
            _ => false,
        }
    }
}

impl Instruction {
    /// At the length that a class needs.
    fn for_class(self, class: Class) -> Encoding {
        if class == Class::WideVector { self.encoding.long() } else { self.encoding }
    }
}

impl Lowering<'_> {
    fn offers(&self, instruction: Instruction) -> bool {
        self.function.features.x86_64.has(instruction.features)
    }

    /// Adds an instruction whose result is as long as its operands.
    fn apply(&mut self, instruction: Instruction, class: Class, operands: &[Operand], immediate: u8) -> Operand {
        self.emit(instruction.for_class(class), class, operands, immediate)
    }

    /// The same unless it has just been added. The pieces of one shuffle often begin with the same steps.
    fn share(&mut self, encoding: Encoding, class: Class, operands: &[Operand], immediate: u8) -> Operand {
        let recent = self.recent_instructions().iter().rev();
        let earlier = recent.take_while(|inst| !matches!(inst, Inst::Assign { .. })).find_map(|inst| match *inst {
            Inst::Machine { opcode, immediate: its, to: Some(to), first, count, .. }
                if (opcode, its) == (encoding.0, immediate)
                    && self.function.operands[run(first, count)] == *operands =>
            {
                Some(Operand::Var(to))
            }
            _ => None,
        });
        earlier.unwrap_or_else(|| self.emit(encoding, class, operands, immediate))
    }

    /// The two operands of an operand's definition, if that is this instruction and in this block.
    fn operands_of(&self, encoding: Encoding, operand: Operand) -> Option<[Operand; 2]> {
        let Inst::Machine { opcode, first, count, .. } = *self.recent_definition(operand) else { return None };
        self.function.operands[run(first, count)].try_into().ok().filter(|_| opcode == encoding.0)
    }
}
