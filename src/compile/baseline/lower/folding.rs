//! Adds single operations, unless what is known of their operands makes them needless or simpler.

use super::{Builder, ZERO};
use crate::compile::baseline::lir::Binary::{self, *};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Address, Class, Inst, Unary};

/// A constant operand as a signed number.
pub fn signed(number: u64, wide: bool) -> i64 {
    if wide { number as i64 } else { (number as i32).into() }
}

/// Lowering wide and odd integers leaves many constants, and a branch on one has a dead side.
#[inline]
fn fold(operation: Binary, wide: bool, left: Operand, right: Operand) -> Option<Operand> {
    let (width, all) = if wide { (64, u64::MAX) } else { (32, u32::MAX.into()) };
    match (operation, left, right) {
        (Add | Or | Xor, ZERO, other) | (Add | Subtract | Or | Xor, other, ZERO) => Some(other),
        (And | Multiply, _, ZERO) | (And | Multiply | ShiftLeft | ShiftRight, ZERO, _) => Some(ZERO),
        (ShiftLeft | ShiftRight | SignedShiftRight, _, Constant(count)) if count % width == 0 => Some(left),
        (_, Constant(left), Constant(right)) => match operation {
            And => Some(left & right),
            Or => Some(left | right),
            Xor => Some(left ^ right),
            Add => Some(left.wrapping_add(right)),
            Subtract => Some(left.wrapping_sub(right)),
            Multiply => Some(left.wrapping_mul(right)),
            Divide => (left & all).checked_div(right & all),
            Remainder => (left & all).checked_rem(right & all),
            SignedDivide => signed(left, wide).checked_div(signed(right, wide)).map(i64::cast_unsigned),
            SignedRemainder => signed(left, wide).checked_rem(signed(right, wide)).map(i64::cast_unsigned),
            SignedShiftRight => Some((signed(left, wide) >> (right % width)).cast_unsigned()),
            ShiftLeft => Some(left << (right % width)),
            ShiftRight => Some((left & all) >> (right % width)),
            _ => None,
        }
        .map(|number| Constant(number & all)),
        _ => None,
    }
}

impl Builder {
    pub fn binary(&mut self, operation: Binary, wide: bool, left: Operand, right: Operand) -> Operand {
        if let Some(folded) = fold(operation, wide, left, right) {
            return folded;
        }
        let is_bitwise = matches!(operation, And | Or | Xor);
        // The sign of a float is changed where the float is.
        let is_on_float = is_bitwise
            && self.class_of(left) == Class::Float
            && !matches!(self.class_of(right), Class::Integer if matches!(right, Operand::Var(_)));
        if is_on_float
            || matches!(operation, FloatAdd | FloatSubtract | FloatMultiply | FloatDivide | FloatLesser | FloatGreater)
        {
            return self.define_as(Class::Float, 64, |to| Inst::Binary { operation, wide, to, left, right });
        }
        let width = if wide { 64 } else { 32 };
        let (a, b) = (self.significant_bits(left).min(width), self.significant_bits(right).min(width));
        let bits = match (operation, right) {
            (And, _) => a.min(b),
            (Or | Xor, _) => a.max(b),
            (Add, _) => a.max(b) + 1,
            (Multiply, _) => a + b,
            (ShiftLeft, Constant(count)) => a + count as u8 % width,
            (ShiftRight, Constant(count)) => a.saturating_sub(count as u8 % width),
            (ShiftRight | Divide | Remainder, _) => a,
            _ => width,
        };
        let (operation, left, right) = match (operation, right) {
            (Subtract, Constant(number)) => (Add, left, Constant(number.wrapping_neg())),
            (ShiftLeft | ShiftRight | SignedShiftRight | RotateLeft, _) => {
                (operation, left, self.low_bits(right, width.ilog2() as u8))
            }
            (Add, _) if wide => match self.scaled_sum(left, right).or_else(|| self.scaled_sum(right, left)) {
                Some(address) => {
                    return self.define_as(Class::Integer, bits.min(width), |to| Inst::Address { to, address });
                }
                None => (operation, left, right),
            },
            _ => (operation, left, right),
        };
        let (left, right) = if wide { (left, right) } else { (self.low_bits(left, 32), self.low_bits(right, 32)) };
        self.define_as(Class::Integer, bits.min(width), |to| Inst::Binary { operation, wide, to, left, right })
    }

    /// A sum whose second part is shifted as an address can be.
    fn scaled_sum(&self, base: Operand, scaled: Operand) -> Option<Address> {
        match (base, *self.recent_definition(scaled)) {
            (
                Operand::Var(_),
                Inst::Binary {
                    operation: ShiftLeft,
                    wide: true,
                    left: Operand::Var(index),
                    right: Constant(shift @ ..4),
                    ..
                },
            ) => Some(Address { base, index: Some((index, shift as u8)), displacement: 0 }),
            _ => None,
        }
    }

    pub fn unary(&mut self, operation: Unary, wide: bool, from: Operand) -> Operand {
        let (class, bits, from) = match operation {
            Unary::ZeroExtend(bits) => (Class::Integer, bits, self.low_bits(from, bits)),
            Unary::SignExtend(bits) => (Class::Integer, if wide { 64 } else { 32 }, self.low_bits(from, bits)),
            Unary::LeadingZeros | Unary::TrailingZeros | Unary::CountOnes => (Class::Integer, 7, from),
            Unary::SquareRoot | Unary::IntegerToFloat | Unary::ResizeFloat => (Class::Float, 64, from),
            _ => (Class::Integer, if wide || operation != Unary::SwapBytes { 64 } else { 32 }, from),
        };
        self.define_as(class, bits, |to| Inst::Unary { operation, wide, to, from })
    }

    /// An operand with the same low bits, for a user that reads no others.
    #[inline]
    pub fn low_bits(&self, operand: Operand, bits: u8) -> Operand {
        let source = match *self.recent_definition(operand) {
            Inst::Unary { operation: Unary::ZeroExtend(kept) | Unary::SignExtend(kept), from, .. } if kept >= bits => {
                from
            }
            Inst::Binary { operation: And, wide, left, right: Constant(mask), .. }
                if mask.trailing_ones() >= bits.into() && (wide || bits <= 32) =>
            {
                left
            }
            _ => return operand,
        };
        if self.class_of(source) == Class::Integer { source } else { operand }
    }
}
