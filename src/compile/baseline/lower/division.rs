//! Division by a constant, as a multiplication.
//!
//! `n / d` is `n * m >> p` for `m = ceil(2^p / d)`, as long as the rounding of `m` adds less than one part in `d` to the
//! product. That holds for all `n` below `2^b` if `m * d - 2^p <= 2^(p - b)`. See Granlund and Montgomery, "Division by
//! Invariant Integers using Multiplication".

use super::folding::signed;
use super::{Builder, ZERO};
use crate::compile::baseline::lir::Binary::{self, *};
use crate::compile::baseline::lir::Operand::{self, Constant};

/// `m` and the least `p` from `least` on, for dividends of `bits` bits. The divisor is below `2^63` and no power of two.
pub(super) fn reciprocal(divisor: u64, bits: u32, least: u32) -> (u128, u32) {
    let (divisor, most) = (u128::from(divisor), least.max(bits + divisor.ilog2() + 1));
    let multiplier = |power: u32| (1u128 << power).div_ceil(divisor);
    let is_close = |&power: &u32| multiplier(power) * divisor - (1 << power) <= 1 << (power - bits);
    let power = (least.max(bits)..most).find(is_close).unwrap_or(most);
    (multiplier(power), power)
}

impl Builder {
    /// Any of the four divisions, on operands that are extended to the width as it needs.
    pub(super) fn divide(&mut self, operation: Binary, wide: bool, dividend: Operand, divisor: Operand) -> Operand {
        let is_signed = matches!(operation, SignedDivide | SignedRemainder);
        let quotient = match (dividend, divisor) {
            (Operand::Var(_), Constant(number)) if operation == Remainder && number.is_power_of_two() => {
                return self.binary(And, wide, dividend, Constant(number - 1));
            }
            (Operand::Var(_), Constant(number @ 1..)) if is_signed => {
                self.signed_quotient(wide, dividend, signed(number, wide))
            }
            (Operand::Var(_), Constant(number)) if number.is_power_of_two() => {
                self.binary(ShiftRight, wide, dividend, Constant(number.ilog2().into()))
            }
            (Operand::Var(_), Constant(number @ 1..0x8000_0000_0000_0000)) => self.unsigned_quotient(dividend, number),
            _ => return self.binary(operation, wide, dividend, divisor),
        };
        if matches!(operation, Divide | SignedDivide) {
            return quotient;
        }
        let product = self.multiply(wide, quotient, divisor);
        self.binary(Subtract, wide, dividend, product)
    }

    fn unsigned_quotient(&mut self, dividend: Operand, divisor: u64) -> Operand {
        let bits = u32::from(self.significant_bits(dividend));
        let (multiplier, power) = reciprocal(divisor, bits, 0);
        if multiplier.ilog2() + bits < 64 && power < 64 {
            let product = self.binary(Multiply, true, dividend, Constant(multiplier as u64));
            return self.binary(ShiftRight, true, product, Constant(power.into()));
        }
        let (multiplier, power) = reciprocal(divisor, bits, 64);
        let high = self.binary(MultiplyHigh, true, Constant(multiplier as u64), dividend);
        if multiplier >> 64 == 0 {
            return self.binary(ShiftRight, true, high, Constant(u64::from(power) - 64));
        }
        // The multiplier's 65th bit adds the dividend once more. Their mean cannot overflow.
        let difference = self.binary(Subtract, true, dividend, high);
        let half = self.binary(ShiftRight, true, difference, Constant(1));
        let mean = self.binary(Add, true, half, high);
        self.binary(ShiftRight, true, mean, Constant(u64::from(power) - 65))
    }

    /// Shifts round down, so a negative dividend needs a correction towards zero.
    fn signed_quotient(&mut self, wide: bool, dividend: Operand, divisor: i64) -> Operand {
        let (width, magnitude) = (if wide { 64 } else { 32 }, divisor.unsigned_abs());
        let sign = self.binary(SignedShiftRight, wide, dividend, Constant(width - 1));
        let quotient = if magnitude == 1 {
            dividend
        } else if magnitude.is_power_of_two() {
            let bias = self.binary(ShiftRight, wide, sign, Constant(width - u64::from(magnitude.ilog2())));
            let biased = self.binary(Add, wide, dividend, bias);
            self.binary(SignedShiftRight, wide, biased, Constant(magnitude.ilog2().into()))
        } else {
            let (multiplier, power) = reciprocal(magnitude, width as u32 - 1, width as u32);
            let product = if wide {
                // A multiplier with its top bit set counts as 2^64 too little.
                let high = self.binary(SignedMultiplyHigh, true, Constant(multiplier as u64), dividend);
                self.binary(Add, true, high, if multiplier >> 63 == 0 { ZERO } else { dividend })
            } else {
                let extended = self.spread_sign(dividend, 32, true);
                self.binary(Multiply, true, extended, Constant(multiplier as u64))
            };
            let floor = self.binary(SignedShiftRight, true, product, Constant(u64::from(power) % 64));
            let quotient = self.binary(Subtract, wide, floor, sign);
            if wide { quotient } else { self.mask(quotient, 32) }
        };
        if divisor < 0 { self.binary(Subtract, wide, ZERO, quotient) } else { quotient }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_reciprocal_is_exact_where_it_is_closest_to_wrong() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let (bits, divisor) = (random.u32(1..=63), (random.u64(..) >> random.u32(1..63)).max(3));
            if divisor.is_power_of_two() {
                continue;
            }
            let (multiplier, power) = super::reciprocal(divisor, bits, 0);
            let greatest = (1u64 << bits) - 1;
            for dividend in [greatest, (greatest - greatest % divisor).saturating_sub(1), random.u64(..=greatest)] {
                assert_eq!(((u128::from(dividend) * multiplier) >> power) as u64, dividend / divisor);
            }
        }
    }
}
