//! `long double`. Its values live as integers, and visit the x87 stack, by way of the frame, for one operation each.

use super::Lowering;
use crate::compile::baseline::lir::{Binary, Inst, Operand};
use crate::compile::baseline::lower::{Scalar, Value};

/// The opcode and its extension for loading a scalar, and for storing and popping one.
fn moves_of(scalar: Scalar) -> [[u8; 2]; 2] {
    match scalar {
        Scalar::Float => [[0xd9, 0], [0xd9, 3]],    // flds, fstps
        Scalar::Double => [[0xdd, 0], [0xdd, 3]],   // fldl, fstpl
        Scalar::Extended => [[0xdb, 5], [0xdb, 7]], // fldt, fstpt
        _ => [[0xdf, 5], [0xdf, 7]],                // fildll, fistpll
    }
}

impl Lowering<'_> {
    pub(super) fn push_x87(&mut self, scalar: Scalar, value: Value) {
        let slot = Some(self.stash(0, scalar, value));
        self.push(Inst::Native { code: moves_of(scalar)[0], slot });
    }

    pub(super) fn pop_x87(&mut self, scalar: Scalar) -> Value {
        let slot = self.scratch(0);
        self.push(Inst::Native { code: moves_of(scalar)[1], slot: Some(slot) });
        self.load(scalar, Operand::Frame(slot))
    }

    pub fn extended_arithmetic(&mut self, operation: Binary, left: Value, right: Value) -> Value {
        self.push_x87(Scalar::Extended, left);
        self.push_x87(Scalar::Extended, right);
        // Each leaves %st(1) op %st(0).
        let code = match operation {
            Binary::FloatAdd => [0xde, 0xc1],
            Binary::FloatSubtract => [0xde, 0xe9],
            Binary::FloatMultiply => [0xde, 0xc9],
            _ => [0xde, 0xf9],
        };
        self.push(Inst::Native { code, slot: None });
        self.pop_x87(Scalar::Extended)
    }

    pub fn extended_square_root(&mut self, value: Value) -> Value {
        self.push_x87(Scalar::Extended, value);
        self.push(Inst::Native { code: [0xd9, 0xfa], slot: None }); // fsqrt
        self.pop_x87(Scalar::Extended)
    }

    pub fn convert_extended(&mut self, value: Value, from: Scalar, to: Scalar) -> Value {
        const STORE_CONTROL: [u8; 2] = [0xd9, 7];
        const LOAD_CONTROL: [u8; 2] = [0xd9, 5];
        const TOWARDS_ZERO: Operand = Operand::Constant(0xc00);
        self.push_x87(from, value);
        if !matches!(to, Scalar::Integer(_)) {
            return self.pop_x87(to);
        }
        let (word, saved) = (Scalar::Integer(16), self.scratch(1));
        self.push(Inst::Native { code: STORE_CONTROL, slot: Some(saved) });
        let control = self.load(word, Operand::Frame(saved));
        let control = self.binary(Binary::Or, false, control.low, TOWARDS_ZERO);
        let slot = Some(self.stash(2, word, control.into()));
        self.push(Inst::Native { code: LOAD_CONTROL, slot });
        let integer = self.pop_x87(to);
        self.push(Inst::Native { code: LOAD_CONTROL, slot: Some(saved) });
        integer
    }
}
