//! The kinds of scalar, and a scalar as operands.

use crate::compile::baseline::lir::Operand;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scalar {
    /// Of 1 to 128 bits. Pointers are among these.
    Integer(u8),
    Half,
    /// `bfloat`.
    Brain,
    Float,
    Double,
    /// `long double`, kept as its 80 bits.
    Extended,
    /// `fp128`.
    Quadruple,
}

/// One scalar. If it has no more than 64 bits, `high` is zero.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Value {
    pub low: Operand,
    pub high: Operand,
}

pub const ZERO: Operand = Operand::Constant(0);
pub const POINTER: Scalar = Scalar::Integer(64);

impl Scalar {
    pub fn bits(self) -> u8 {
        match self {
            Scalar::Integer(bits) => bits,
            Scalar::Half | Scalar::Brain => 16,
            Scalar::Float => 32,
            Scalar::Double => 64,
            Scalar::Extended => 80,
            Scalar::Quadruple => 128,
        }
    }
}

impl Value {
    pub const ZERO: Value = Value { low: ZERO, high: ZERO };

    /// The low `bits` of a number.
    pub fn constant(number: u128, bits: u8) -> Value {
        let number = number & ones(bits);
        Value { low: Operand::Constant(number as u64), high: Operand::Constant((number >> 64) as u64) }
    }

    pub fn as_constant(self) -> Option<u128> {
        let (Operand::Constant(low), Operand::Constant(high)) = (self.low, self.high) else { return None };
        Some(u128::from(high) << 64 | u128::from(low))
    }
}

impl From<Operand> for Value {
    fn from(low: Operand) -> Value {
        Value { low, high: ZERO }
    }
}

/// A number whose low `bits` are set.
pub fn ones(bits: u8) -> u128 {
    u128::MAX.unbounded_shr(128 - u32::from(bits))
}
