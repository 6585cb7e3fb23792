//! Integer arithmetic, comparison and resizing, at any width up to 128 bits.

use super::{Builder, Scalar, Value, ZERO, ones};
use crate::compile::baseline::lir::Binary::{self, *};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Domain, Relation, Unary};

impl Builder {
    /// Clears all but the low bits, of up to 64.
    pub fn mask(&mut self, from: Operand, bits: u8) -> Operand {
        match (from, bits) {
            _ if self.significant_bits(from) <= bits => from,
            (Constant(number), _) => Constant(number & ones(bits) as u64),
            (_, 8 | 16 | 32) => self.unary(Unary::ZeroExtend(bits), false, from),
            _ => self.binary(And, bits > 32, from, Constant(ones(bits) as u64)),
        }
    }

    /// Copies the highest of some low bits into those above, up to 32 or 64.
    pub fn spread_sign(&mut self, from: Operand, bits: u8, wide: bool) -> Operand {
        let width = if wide { 64 } else { 32 };
        match from {
            _ if bits == width || self.significant_bits(from) < bits => from,
            Constant(number) => Constant(((number << (64 - bits)) as i64 >> (64 - bits)) as u64 & ones(width) as u64),
            _ if matches!(bits, 8 | 16 | 32) => self.unary(Unary::SignExtend(bits), wide, from),
            _ => {
                let count = Constant((width - bits).into());
                let raised = self.binary(ShiftLeft, wide, from, count);
                self.binary(SignedShiftRight, wide, raised, count)
            }
        }
    }

    /// Clears all but the low bits, of up to 128.
    pub fn truncate(&mut self, value: Value, bits: u8) -> Value {
        if bits <= 64 {
            self.mask(value.low, bits).into()
        } else {
            Value { high: self.mask(value.high, bits - 64), ..value }
        }
    }

    pub fn resize(&mut self, value: Value, from: u8, to: u8, is_signed: bool) -> Value {
        match () {
            _ if to < from => self.truncate(value, to),
            _ if to == from || !is_signed => value,
            _ if to <= 64 => {
                let spread = self.spread_sign(value.low, from, to > 32);
                self.mask(spread, to).into()
            }
            _ if from <= 64 => {
                let low = self.spread_sign(value.low, from, true);
                let high = self.binary(SignedShiftRight, true, low, Constant(63));
                self.truncate(Value { low, high }, to)
            }
            _ => {
                let high = self.spread_sign(value.high, from - 64, true);
                self.truncate(Value { high, ..value }, to)
            }
        }
    }

    pub fn arithmetic(&mut self, operation: Binary, bits: u8, left: Value, right: Value) -> Value {
        if bits > 64 {
            let result = self.pair_arithmetic(operation, bits, left, right);
            return if matches!(operation, And | Or | Xor) { result } else { self.truncate(result, bits) };
        }
        let (wide, mut left, mut right) = (bits > 32, left.low, right.low);
        if matches!(operation, SignedDivide | SignedRemainder | SignedShiftRight) {
            left = self.spread_sign(left, bits, wide);
        }
        if bits < 32 && matches!(operation, Add | Subtract | Multiply) {
            (left, right) = (self.low_bits(left, bits), self.low_bits(right, bits));
        }
        let result = match operation {
            Multiply => self.multiply(wide, left, right),
            Divide | Remainder => self.divide(operation, wide, left, right),
            SignedDivide | SignedRemainder => {
                right = self.spread_sign(right, bits, wide);
                self.divide(operation, wide, left, right)
            }
            _ => self.binary(operation, wide, left, right),
        };
        let stays_in_range = bits == 32 || matches!(operation, And | Or | Xor | Divide | Remainder | ShiftRight);
        if stays_in_range { result } else { self.mask(result, bits) }.into()
    }

    pub(super) fn multiply(&mut self, wide: bool, left: Operand, right: Operand) -> Operand {
        match right {
            Constant(factor) if factor.is_power_of_two() => {
                self.binary(ShiftLeft, wide, left, Constant(factor.ilog2().into()))
            }
            _ => self.binary(Multiply, wide, left, right),
        }
    }

    fn pair_arithmetic(&mut self, operation: Binary, bits: u8, a: Value, b: Value) -> Value {
        let is_signed = matches!(operation, SignedDivide | SignedRemainder | SignedShiftRight);
        let a = self.resize(a, bits, 128, is_signed);
        let mut divide = |name| {
            let (scalar, b) = (Scalar::Integer(128), self.resize(b, bits, 128, is_signed));
            self.call_runtime(name, &[(scalar, a), (scalar, b)], scalar)
        };
        match operation {
            Divide => return divide("__udivti3"),
            Remainder => return divide("__umodti3"),
            SignedDivide => return divide("__divti3"),
            SignedRemainder => return divide("__modti3"),
            ShiftLeft | ShiftRight | SignedShiftRight => return self.shift_pair(operation, a, b.low),
            _ => {}
        }
        let low = self.binary(operation, true, a.low, b.low);
        let high = match operation {
            Add | Subtract => {
                let (smaller, larger) = if operation == Add { (low, a.low) } else { (a.low, b.low) };
                let carry = self.compare(Relation::LESS, Domain::Unsigned, true, smaller, larger);
                let high = self.binary(operation, true, a.high, b.high);
                self.binary(operation, true, high, carry)
            }
            Multiply => [(MultiplyHigh, a.low, b.low), (Multiply, a.low, b.high), (Multiply, a.high, b.low)]
                .into_iter()
                .fold(ZERO, |sum, (operation, left, right)| {
                    let product = self.binary(operation, true, left, right);
                    self.binary(Add, true, sum, product)
                }),
            _ => self.binary(operation, true, a.high, b.high),
        };
        Value { low, high }
    }

    fn shift_pair(&mut self, operation: Binary, value: Value, count: Operand) -> Value {
        // Bits leave the `source` half and enter the other.
        let is_left = operation == ShiftLeft;
        let (source, other) = if is_left { (value.low, value.high) } else { (value.high, value.low) };
        let (forwards, backwards) = if is_left { (ShiftLeft, ShiftRight) } else { (ShiftRight, ShiftLeft) };
        let shifted = self.binary(operation, true, source, count);
        // In two steps, because a shift by 64 is one by nothing.
        let (stepped, rest) =
            (self.binary(backwards, true, source, Constant(1)), self.binary(Xor, true, count, Constant(63)));
        let (crossing, staying) =
            (self.binary(backwards, true, stepped, rest), self.binary(forwards, true, other, count));
        let joined = self.binary(Or, true, crossing, staying);
        let filler =
            if operation == SignedShiftRight { self.binary(operation, true, source, Constant(63)) } else { ZERO };
        let pair = |source, other| {
            if is_left { Value { low: source, high: other } } else { Value { low: other, high: source } }
        };
        let is_far = self.compare(Relation::AT_LEAST, Domain::Unsigned, true, count, Constant(64));
        self.select(is_far, pair(filler, shifted), pair(shifted, joined))
    }

    pub fn compare_integers(&mut self, relation: Relation, is_signed: bool, bits: u8, a: Value, b: Value) -> Operand {
        if bits <= 64 {
            let (wide, domain) = (bits > 32, if is_signed { Domain::Signed } else { Domain::Unsigned });
            let [left, right] = [a.low, b.low].map(|it| if is_signed { self.spread_sign(it, bits, wide) } else { it });
            return self.compare(relation, domain, wide, left, right);
        }
        if matches!(relation, Relation::EQUAL | Relation::DIFFERENT) {
            let difference = self.arithmetic(Xor, bits, a, b);
            let either = self.binary(Or, true, difference.low, difference.high);
            return self.compare(relation, Domain::Unsigned, true, either, ZERO);
        }
        let by_low = self.compare(relation, Domain::Unsigned, true, a.low, b.low);
        let by_high = self.compare_integers(relation, is_signed, bits - 64, a.high.into(), b.high.into());
        let is_tie = self.compare(Relation::EQUAL, Domain::Unsigned, true, a.high, b.high);
        self.select(is_tie, by_low.into(), by_high.into()).low
    }

    /// The first if it stands in that relation to the second, and else the second.
    pub fn prefer(&mut self, relation: Relation, is_signed: bool, bits: u8, a: Value, b: Value) -> Value {
        let holds = self.compare_integers(relation, is_signed, bits, a, b);
        self.select(holds, a, b)
    }

    pub fn is_negative(&mut self, value: Value, bits: u8) -> Operand {
        self.compare_integers(Relation::LESS, true, bits, value, Value::ZERO)
    }
}
