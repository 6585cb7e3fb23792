//! The intrinsics and the conversions of integers of over 128 bits.

use super::{Builder, Overflowing, Scalar, Shift, Value, Wide, Words, ZERO, ones};
use crate::compile::baseline::lir::Binary::*;
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Domain, Relation};

impl Builder {
    /// The wrapped result, and whether it is not the true one.
    pub fn wide_overflow(&mut self, how: Overflowing, a: &Wide, b: &Wide) -> (Wide, Operand) {
        let Overflowing { operation, is_signed } = how;
        if operation == ShiftLeft {
            let result = self.wide_arithmetic(ShiftLeft, a, b);
            let restored = self.wide_arithmetic(if is_signed { SignedShiftRight } else { ShiftRight }, &result, b);
            return (result, self.wide_compare(Relation::DIFFERENT, false, &restored, a));
        }
        let enough = a.bits + if operation == Multiply { a.bits } else { 1 };
        let [x, y] = [a, b].map(|it| self.wide_resize(it, enough, is_signed));
        let exact = self.wide_arithmetic(operation, &x, &y);
        let result = self.wide_resize(&exact, a.bits, false);
        let restored = self.wide_resize(&result, enough, is_signed);
        (result, self.wide_compare(Relation::DIFFERENT, false, &restored, &exact))
    }

    pub fn wide_saturating(&mut self, how: Overflowing, a: &Wide, b: &Wide) -> Wide {
        let ((result, overflows), [least, greatest]) =
            (self.wide_overflow(how, a, b), self.wide_limits(a.bits, how.is_signed));
        let is_low = if how.is_signed { self.wide_sign(a) } else { Constant((how.operation == Subtract).into()) };
        let limit = self.wide_select(is_low, &least, &greatest);
        self.wide_select(overflows, &limit, &result)
    }

    fn wide_limits(&mut self, bits: u32, is_signed: bool) -> [Wide; 2] {
        let all = self.wrap(bits, std::iter::repeat(Constant(u64::MAX)));
        let greatest = self.wide_shift(ShiftRight, &all, Constant(is_signed.into()));
        [self.wide_arithmetic(Xor, &all, &greatest), greatest]
    }

    /// Counts zeros from the left end or the right.
    pub fn wide_zeros(&mut self, from: Shift, a: &Wide) -> Operand {
        // From the limb that matters least to the one that matters most.
        (0..a.limbs.len()).fold(Constant(a.bits.into()), |otherwise, step| {
            let index = if from == Shift::Left { step } else { a.limbs.len() - 1 - step };
            let (limb, start) = (a.limbs[index], 64 * index as u64);
            let beyond = if from == Shift::Left { u64::from(a.bits).wrapping_sub(start + 64) } else { start };
            let within = self.count_zeros(from, 64, limb.into()).low;
            let count = self.binary(Add, true, within, Constant(beyond));
            let has_bit = self.compare(Relation::DIFFERENT, Domain::Unsigned, true, limb, ZERO);
            self.select(has_bit, count.into(), otherwise.into()).low
        })
    }

    pub fn wide_ones(&mut self, a: &Wide) -> Operand {
        a.limbs.iter().fold(ZERO, |sum, &limb| {
            let count = self.count_ones(limb.into());
            self.binary(Add, true, sum, count.low)
        })
    }

    /// Reverses the bytes, and if asked the bits in each.
    pub fn wide_reverse(&mut self, a: &Wide, within_bytes: bool) -> Wide {
        let limbs = a.limbs.iter().rev().map(|&limb| self.reverse(64, limb.into(), within_bytes).low);
        let whole = Wide::from_limbs(a.bits.next_multiple_of(64), limbs);
        Wide { bits: a.bits, ..self.wide_shift(ShiftRight, &whole, Constant((whole.bits - a.bits).into())) }
    }

    /// Shifts `high` and `low` as one number, and gives the half that the bits move towards.
    pub fn wide_funnel(&mut self, towards: Shift, high: &Wide, low: &Wide, count: &Wide) -> Wide {
        let (bits, width) = (high.bits, Constant(high.bits.into()));
        let count = self.wide_arithmetic(Remainder, count, &Wide::new(bits, width)).limbs[0];
        let count = if towards == Shift::Left { self.binary(Subtract, true, width, count) } else { count };
        let [high, low] = [high, low].map(|it| self.wide_resize(it, 2 * bits, false));
        let high = self.wide_shift(ShiftLeft, &high, width);
        let both = self.wide_arithmetic(Or, &high, &low);
        let shifted = self.wide_shift(ShiftRight, &both, count);
        self.wide_resize(&shifted, bits, false)
    }

    /// Converts the leading 128 bits, with the last one set if any after it is, and scales that.
    pub fn wide_to_float(&mut self, a: &Wide, is_signed: bool, to: Scalar) -> Value {
        let (real, sign) = (to.promoted(), if is_signed { self.wide_sign(a) } else { ZERO });
        let magnitude = self.negate_if(sign, a);
        let (leading, trailing) = (self.wide_zeros(Shift::Left, &magnitude), self.wide_zeros(Shift::Right, &magnitude));
        let excess = self.binary(Subtract, true, Constant(u64::from(a.bits) - 128), leading);
        let dropped = self.prefer(Relation::GREATER, true, 64, excess.into(), Value::ZERO).low;
        let kept = self.wide_shift(ShiftRight, &magnitude, dropped).value();
        let is_inexact = self.compare(Relation::LESS, Domain::Unsigned, true, trailing, dropped);
        let kept = Value { low: self.binary(Or, true, kept.low, is_inexact), ..kept };
        let rounded = self.integer_to_float(kept, 128, false, real);

        let ((fraction, bias), bits) = (real.format(), real.bits());
        let exponent = self.binary(Add, true, dropped, Constant(bias as u64));
        let exponent = self.prefer(Relation::LESS, false, 64, exponent.into(), Constant(2 * bias as u64 + 1).into());
        let mut scale = Words::new();
        self.pack(&mut scale, 0, Scalar::Integer(fraction), Value::constant(real.power_of_two(0), fraction));
        self.pack(&mut scale, fraction.into(), Scalar::Integer(bits - fraction - 1), exponent);
        self.pack(&mut scale, u64::from(bits) - 1, Scalar::Integer(1), sign.into());
        let scale = self.unpack(&scale, 0, real);
        let result = self.float_arithmetic(FloatMultiply, real, rounded, scale);
        self.demote(to, result)
    }

    /// Shifts the significand by the exponent.
    pub fn float_to_wide(&mut self, value: Value, from: Scalar, bits: u32) -> Wide {
        let (value, real) = (self.promote(from, value), from.promoted());
        let (Value { low, high }, (fraction, bias)) = (self.bits_of(real, value), real.format());
        let exponent = self.unpack(&[low, high], fraction.into(), Scalar::Integer(real.bits() - fraction - 1));
        let sign = self.unpack(&[low, high], u64::from(real.bits()) - 1, Scalar::Integer(1));
        let point = fraction - u8::from(real == Scalar::Extended);
        let stored = self.arithmetic(And, 128, Value { low, high }, Value::constant(ones(point), 128));
        let significand = self.arithmetic(Or, 128, stored, Value::constant(1 << point, 128));

        let count = self.binary(Subtract, true, exponent.low, Constant(bias as u64));
        let raised = self.wide_shift(ShiftLeft, &Wide::new(bits + u32::from(point), significand), count);
        let whole = self.wide_shift(ShiftRight, &raised, Constant(point.into()));
        let (whole, is_fraction) = (self.wide_resize(&whole, bits, false), self.is_negative(count.into(), 64));
        let magnitude = self.wide_select(is_fraction, &Wide::new(bits, ZERO), &whole);
        self.negate_if(sign.low, &magnitude)
    }

    pub fn float_to_saturated_wide(&mut self, value: Value, from: Scalar, bits: u32, is_signed: bool) -> Wide {
        let (value, real) = (self.promote(from, value), from.promoted());
        let (converted, [least, greatest]) = (self.float_to_wide(value, real, bits), self.wide_limits(bits, is_signed));
        let [above, below, unordered] = real.saturating_bounds(bits, is_signed);
        let cases = [(above, greatest), (below, least), (unordered, Wide::new(bits, ZERO))];
        cases.into_iter().fold(converted, |otherwise, ((relation, bound), result)| {
            let holds = self.compare_floats(relation, real, value, bound);
            self.wide_select(holds, &result, &otherwise)
        })
    }
}
