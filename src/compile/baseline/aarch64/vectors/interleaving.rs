//! Loads and stores that interleave up to four vectors, as the fields of an array of structures are.
//!
//! Their registers have to be consecutive. So they are fixed, and the allocator puts the variables there where it can.

use super::instructions::{LD4, ST4};
use crate::compile::baseline::aarch64::Lowering;
use crate::compile::baseline::aarch64::encode::{V0, field};
use crate::compile::baseline::lir::{Argument, Class, Operand, Register};
use crate::compile::baseline::lower::Scalar;
use crate::compile::baseline::lower::vectors::Pieces;

/// These are never homes, so they suit what is made just before it is used.
const POINTER: Register = 15;
const FIRST_STORED: Register = V0 + 27;
/// These can be homes. Loads take turns with them, so that the results of one can stay during the next.
const FIRST_LOADED: [Register; 3] = [V0, V0 + 4, V0 + 16];

pub fn encode(opcode: u32, element: Scalar, ways: usize, first: Register) -> [u8; 4] {
    (opcode | (4 - ways as u32) << 14 | (element.bits().ilog2() - 3) << 10 | field(POINTER) << 5 | field(first))
        .to_le_bytes()
}

impl Lowering<'_> {
    pub fn load_interleaved(&mut self, element: Scalar, ways: usize, pointer: Operand) -> Pieces {
        let first = FIRST_LOADED[self.function.inline_code.len() / 4 % FIRST_LOADED.len()];
        self.inline(
            &encode(LD4, element, ways, first),
            &[Argument::scalar(POINTER, pointer)],
            ((1 << ways) - 1) << first,
        );
        (first..).take(ways).map(|register| self.incoming_as(Class::Vector, register)).collect()
    }

    pub fn store_interleaved(&mut self, element: Scalar, registers: &[Operand], pointer: Operand) {
        let stored = registers.iter().zip(FIRST_STORED..);
        let vectors = stored.map(|(&value, register)| Argument { register, value, class: Class::Vector });
        let arguments = Vec::from_iter(vectors.chain([Argument::scalar(POINTER, pointer)]));
        self.inline(&encode(ST4, element, registers.len(), FIRST_STORED), &arguments, 0);
    }
}
