//! The integer intrinsics: overflow, saturation, counting and moving bits.

use super::{Builder, Value, ZERO, ones};
use crate::compile::baseline::lir::Binary::{self, *};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Relation, Unary};

/// An operation that can leave the range of its type.
#[derive(Clone, Copy)]
pub struct Overflowing {
    /// `Add`, `Subtract`, `Multiply` or `ShiftLeft`.
    pub operation: Binary,
    pub is_signed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shift {
    Left,
    Right,
}

impl Builder {
    fn differs(&mut self, bits: u8, a: Value, b: Value) -> Operand {
        self.compare_integers(Relation::DIFFERENT, false, bits, a, b)
    }

    /// The wrapped result, and whether it is not the true one.
    pub fn with_overflow(&mut self, how: Overflowing, bits: u8, a: Value, b: Value) -> (Value, Operand) {
        let Overflowing { operation, is_signed } = how;
        let result = self.arithmetic(operation, bits, a, b);
        let overflows = match (operation, is_signed) {
            (Add, false) => self.compare_integers(Relation::LESS, false, bits, result, a),
            (Subtract, false) => self.compare_integers(Relation::LESS, false, bits, a, b),
            (Add | Subtract, true) => {
                let first = self.arithmetic(Xor, bits, a, result);
                let second = self.arithmetic(Xor, bits, b, if operation == Add { result } else { a });
                let both = self.arithmetic(And, bits, first, second);
                self.is_negative(both, bits)
            }
            (ShiftLeft, _) => {
                let restored = self.arithmetic(if is_signed { SignedShiftRight } else { ShiftRight }, bits, result, b);
                self.differs(bits, restored, a)
            }
            _ if bits <= 64 => {
                let double = if bits <= 32 { 64 } else { 128 };
                let [a, b, wrapped] = [a, b, result].map(|value| self.resize(value, bits, double, is_signed));
                let exact = self.arithmetic(Multiply, double, a, b);
                self.differs(double, exact, wrapped)
            }
            // There is no wider type, so divide again. That misses only -1 times the least number.
            _ => {
                let is_nonzero = self.differs(bits, a, Value::ZERO);
                let divisor = self.select(is_nonzero, a, Value::constant(1, bits));
                let quotient = self.arithmetic(if is_signed { SignedDivide } else { Divide }, bits, result, divisor);
                let is_wrong = self.differs(bits, quotient, b);
                let is_wrong = self.binary(And, false, is_nonzero, is_wrong);
                let signs = [a, b, result].map(|value| if is_signed { self.is_negative(value, bits) } else { ZERO });
                let all_negative = signs.into_iter().fold(Constant(1), |all, sign| self.binary(And, false, all, sign));
                self.binary(Or, false, is_wrong, all_negative)
            }
        };
        (result, overflows)
    }

    pub fn saturating(&mut self, how: Overflowing, bits: u8, a: Value, b: Value) -> Value {
        let (result, overflows) = self.with_overflow(how, bits, a, b);
        let limit = if how.is_signed {
            let is_negative = self.is_negative(a, bits);
            self.select(is_negative, Value::constant(1 << (bits - 1), bits), Value::constant(ones(bits - 1), bits))
        } else {
            Value::constant(if how.operation == Subtract { 0 } else { u128::MAX }, bits)
        };
        self.select(overflows, limit, result)
    }

    pub fn absolute(&mut self, bits: u8, value: Value) -> Value {
        let negated = self.arithmetic(Subtract, bits, Value::ZERO, value);
        let is_negative = self.is_negative(value, bits);
        self.select(is_negative, negated, value)
    }

    /// Counts zeros from the left end or the right.
    pub fn count_zeros(&mut self, from: Shift, bits: u8, value: Value) -> Value {
        if bits <= 64
            && let Some(count) = self.count_in_word(from, bits, value.low)
        {
            return count.into();
        }
        // From the half that matters least to the one that matters most.
        let halves =
            if from == Shift::Left { [(value.low, 0), (value.high, 64)] } else { [(value.high, 64), (value.low, 0)] };
        halves.into_iter().filter(|(half, _)| *half != ZERO).fold(
            Constant(bits.into()).into(),
            |otherwise, (half, start)| {
                let index =
                    self.unary(if from == Shift::Left { Unary::HighestBit } else { Unary::LowestBit }, true, half);
                let count = match from {
                    Shift::Left => self.binary(Subtract, true, Constant(u64::from(bits) - 1 - start), index),
                    Shift::Right => self.binary(Add, true, index, Constant(start)),
                };
                let has_bit = self.differs(64, half.into(), Value::ZERO);
                self.select(has_bit, count.into(), otherwise)
            },
        )
    }

    /// With the CPU's own instruction, if it has one, or where a bit beyond the number can stop the search.
    fn count_in_word(&mut self, from: Shift, bits: u8, word: Operand) -> Option<Operand> {
        let operation = if from == Shift::Left { Unary::LeadingZeros } else { Unary::TrailingZeros };
        match (from, self.has_unary(operation)) {
            (Shift::Left, true) => {
                let count = self.unary(operation, bits > 32, word);
                Some(self.binary(Subtract, false, count, Constant(u64::from(if bits > 32 { 64 } else { 32 } - bits))))
            }
            (Shift::Right, true) if matches!(bits, 32 | 64) => Some(self.unary(operation, bits == 64, word)),
            (Shift::Right, _) if bits < 64 => {
                let stopped = self.binary(Or, true, word, Constant(1 << bits));
                Some(self.unary(Unary::LowestBit, true, stopped))
            }
            _ => None,
        }
    }

    /// The same for a number that is not zero.
    pub fn count_zeros_of_nonzero(&mut self, from: Shift, bits: u8, value: Value) -> Value {
        match from {
            _ if bits > 64 || self.has_unary(Unary::LeadingZeros) => self.count_zeros(from, bits, value),
            Shift::Right => {
                let index = self.unary(Unary::LowestBit, bits > 32, value.low);
                self.mask(index, bits).into()
            }
            Shift::Left => {
                let (index, last) =
                    (self.unary(Unary::HighestBit, bits > 32, value.low), Constant(u64::from(bits) - 1));
                let count = if bits.is_power_of_two() {
                    self.binary(Xor, false, index, last)
                } else {
                    self.binary(Subtract, false, last, index)
                };
                self.mask(count, bits).into()
            }
        }
    }

    pub fn count_ones(&mut self, value: Value) -> Value {
        let [low, high] = [value.low, value.high].map(|mut word| {
            if word == ZERO {
                return ZERO;
            } else if self.has_unary(Unary::CountOnes) {
                return self.unary(Unary::CountOnes, true, word);
            }
            for (step, mask) in STEPS {
                let (even, odd) = self.deal(word, step, mask);
                word = self.binary(Add, true, even, odd);
            }
            // The top byte of this product is the sum of all bytes.
            let sums = self.binary(Multiply, true, word, Constant(u64::MAX / 255));
            self.binary(ShiftRight, true, sums, Constant(56))
        });
        self.binary(Add, true, low, high).into()
    }

    /// The even and the odd groups of `step` bits, both in the even places.
    fn deal(&mut self, word: Operand, step: u64, mask: u64) -> (Operand, Operand) {
        let shifted = self.binary(ShiftRight, true, word, Constant(step));
        (self.binary(And, true, word, Constant(mask)), self.binary(And, true, shifted, Constant(mask)))
    }

    /// Reverses the bytes, and if asked the bits in each.
    pub fn reverse(&mut self, bits: u8, value: Value, within_bytes: bool) -> Value {
        if bits == 32 && !within_bytes {
            return self.unary(Unary::SwapBytes, false, value.low).into();
        }
        let [high, low] = [value.low, value.high].map(|mut word| {
            if word == ZERO {
                return ZERO;
            }
            for (step, mask) in STEPS.into_iter().filter(|_| within_bytes) {
                let (even, odd) = self.deal(word, step, mask);
                let raised = self.binary(ShiftLeft, true, even, Constant(step));
                word = self.binary(Or, true, raised, odd);
            }
            self.unary(Unary::SwapBytes, true, word)
        });
        let (width, reversed) = if bits <= 64 { (64, high.into()) } else { (128, Value { low, high }) };
        self.arithmetic(ShiftRight, width, reversed, Value::constant((width - bits).into(), width))
    }

    /// Shifts `high` and `low` as one number, and gives the half that the bits move towards.
    pub fn funnel(&mut self, towards: Shift, bits: u8, high: Value, low: Value, count: Value) -> Value {
        if high == low && matches!(bits, 32 | 64) {
            let count = if towards == Shift::Left { count.low } else { self.binary(Subtract, false, ZERO, count.low) };
            return self.binary(RotateLeft, bits == 64, high.low, count).into();
        } else if bits == 1 {
            return if towards == Shift::Left { high } else { low };
        }
        let count = self.arithmetic(Remainder, bits, count, Value::constant(bits.into(), bits));
        let rest = self.binary(Subtract, false, Constant(u64::from(bits) - 1), count.low).into();
        let ((forwards, kept), (backwards, entering)) = match towards {
            Shift::Left => ((ShiftLeft, high), (ShiftRight, low)),
            Shift::Right => ((ShiftRight, low), (ShiftLeft, high)),
        };
        let kept = self.arithmetic(forwards, bits, kept, count);
        let entering = self.arithmetic(backwards, bits, entering, Value::constant(1, bits));
        let entering = self.arithmetic(backwards, bits, entering, rest);
        self.arithmetic(Or, bits, kept, entering)
    }
}

/// The sizes of groups within a byte, each with the mask of the even groups.
const STEPS: [(u64, u64); 3] = [(1, u64::MAX / 3), (2, u64::MAX / 5), (4, u64::MAX / 17)];
