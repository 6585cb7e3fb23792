//! The floats of 16 bits: `half` and `bfloat`.
//!
//! Each operation widens its operands to `float` and rounds its result back, as LLVM does. For the basic operations
//! that is exact, since a `float` has over twice their precision.
//!
//! Conversions that the CPU lacks are written out. The functions that LLVM calls for them are missing from libgcc before version 12 for
//! `half` and 13 for `bfloat`, and older copies of compiler-rt pass their operands in other registers.

use super::{Builder, Scalar, Value};
use crate::compile::baseline::lir::Binary::{self, *};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Domain, Relation};

/// These are the bits of `float`s.
const INFINITY: u64 = 0x7f80_0000;
const QUIET: u64 = 0x40_0000;
const LEAST_NORMAL_HALF: u64 = (127 - 14) << 23;
/// Its last place is worth the least `half`.
const ONE_HALF: u64 = (127 - 1) << 23;
/// What the exponent of a `half` grows by in a `float`.
const REBIAS: u64 = (127 - 15) << 23;
/// How many more bits of fraction a `float` has than a `half`.
const EXTRA_BITS: u64 = 13;

impl Scalar {
    #[inline]
    pub fn is_short_float(self) -> bool {
        matches!(self, Scalar::Half | Scalar::Brain)
    }

    /// The type that its arithmetic is done in.
    #[inline]
    pub fn promoted(self) -> Scalar {
        if self.is_short_float() { Scalar::Float } else { self }
    }
}

impl Builder {
    /// To [`Scalar::promoted`].
    pub fn promote(&mut self, scalar: Scalar, value: Value) -> Value {
        match scalar {
            Scalar::Half if self.converts_halves() => self.widen_half(value.low).into(),
            Scalar::Half => self.half_to_float(value.low).into(),
            Scalar::Brain => self.with(ShiftLeft, value.low, 16).into(),
            _ => value,
        }
    }

    /// From [`Scalar::promoted`].
    pub fn demote(&mut self, scalar: Scalar, value: Value) -> Value {
        match scalar {
            Scalar::Half if self.converts_halves() => self.narrow_to_half(value.low).into(),
            Scalar::Half => self.float_to_half(value.low).into(),
            Scalar::Brain => self.float_to_brain(value.low).into(),
            _ => value,
        }
    }

    /// Converts to a `float` that can be rounded once more, with the result of a single rounding: an inexact one is cut
    /// towards zero, and has its last bit set.
    pub(super) fn round_to_odd(&mut self, value: Value, from: Scalar) -> Value {
        let nearest = self.resize_float(value, from, Scalar::Float);
        let restored = self.resize_float(nearest, Scalar::Float, from);
        let [restored, value] = [restored, value].map(|it| self.magnitude(from, it));
        let is_above = self.compare_floats(Relation::GREATER, from, restored, value);
        let is_inexact = self.compare_floats(Relation::DIFFERENT, from, restored, value);
        let cut = self.binary(Subtract, false, nearest.low, is_above);
        self.binary(Or, false, cut, is_inexact).into()
    }

    /// The same from an integer of 64 bits to one that a `double` holds exactly. A large one loses its low 11 bits.
    pub(super) fn shorten_to_odd(&mut self, word: Operand, is_signed: bool) -> Operand {
        let lost = self.with(And, word, 0x7ff);
        let carried = self.with(Add, lost, 0x7ff);
        let sticky = self.binary(Or, true, word, carried);
        let odd = self.binary(And, true, sticky, Constant(!0x7ff));
        let magnitude = if is_signed { self.absolute(64, word.into()).low } else { word };
        let is_large = self.compare(Relation::GREATER, Domain::Unsigned, true, magnitude, Constant(1 << 53));
        self.choose(is_large, odd, word)
    }

    fn half_to_float(&mut self, half: Operand) -> Operand {
        let (sign, magnitude) = (self.with(And, half, 0x8000), self.with(And, half, 0x7fff));
        let aligned = self.with(ShiftLeft, magnitude, EXTRA_BITS);
        let normal = self.with(Add, aligned, REBIAS);
        // No operand here is subnormal itself, so this works where those are flushed to zero.
        let raised = self.with(Or, magnitude, ONE_HALF);
        let subnormal = self.with(FloatSubtract, raised, ONE_HALF);
        let subnormal = self.with(And, subnormal, 0x7fff_ffff);
        let nan = self.with(Or, aligned, INFINITY | QUIET);
        let ranges = [(0x400, normal), (0x7c00, Constant(INFINITY)), (0x7c01, nan)];
        let (unsigned, sign) = (self.by_range(magnitude, subnormal, &ranges), self.with(ShiftLeft, sign, 16));
        self.binary(Or, false, unsigned, sign)
    }

    fn float_to_half(&mut self, float: Operand) -> Operand {
        let (upper, magnitude) = (self.with(ShiftRight, float, 16), self.with(And, float, 0x7fff_ffff));
        let raised = self.with(FloatAdd, magnitude, ONE_HALF);
        let subnormal = self.with(Subtract, raised, ONE_HALF);
        let rebiased = self.with(Subtract, magnitude, REBIAS);
        let normal = self.round_off(rebiased, EXTRA_BITS);
        let payload = self.with(ShiftRight, magnitude, EXTRA_BITS);
        let payload = self.with(And, payload, 0x1ff);
        let nan = self.with(Or, payload, 0x7e00);
        let ranges = [(LEAST_NORMAL_HALF, normal), ((127 + 16) << 23, Constant(0x7c00)), (INFINITY + 1, nan)];
        let (unsigned, sign) = (self.by_range(magnitude, subnormal, &ranges), self.with(And, upper, 0x8000));
        self.binary(Or, false, unsigned, sign)
    }

    fn float_to_brain(&mut self, float: Operand) -> Operand {
        let (rounded, quiet) = (self.round_off(float, 16), self.with(Or, float, QUIET));
        let (nan, magnitude) = (self.with(ShiftRight, quiet, 16), self.with(And, float, 0x7fff_ffff));
        self.by_range(magnitude, rounded, &[(INFINITY + 1, nan)])
    }

    /// Drops low bits. A tie goes to the even number.
    fn round_off(&mut self, number: Operand, dropped: u64) -> Operand {
        let kept = self.with(ShiftRight, number, dropped);
        let (is_odd, biased) = (self.with(And, kept, 1), self.with(Add, number, (1 << (dropped - 1)) - 1));
        let biased = self.binary(Add, false, biased, is_odd);
        self.with(ShiftRight, biased, dropped)
    }

    /// The result of the last range whose start the key has reached, or else `below`.
    fn by_range(&mut self, key: Operand, below: Operand, ranges: &[(u64, Operand)]) -> Operand {
        ranges.iter().fold(below, |otherwise, &(start, result)| {
            let is_reached = self.compare(Relation::AT_LEAST, Domain::Unsigned, false, key, Constant(start));
            self.select(is_reached, result.into(), otherwise.into()).low
        })
    }

    /// An operation of 32 bits with a constant.
    fn with(&mut self, operation: Binary, left: Operand, right: u64) -> Operand {
        self.binary(operation, false, left, Constant(right))
    }
}
