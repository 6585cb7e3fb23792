//! Integer operations that a CPU may have no instruction for. Every CPU adds, subtracts and does logic at any width.

use super::Direction::{Left, Right, SignedRight};
use super::Packed::{self, *};
use super::Sign::{self, Signed, Unsigned};
use super::{Format, Range, Vector};
use crate::compile::baseline::lir::{Operand, Relation};
use crate::compile::baseline::lower::division::reciprocal;
use crate::compile::baseline::lower::{Builder, Shift as Side, ZERO, ones};

impl Builder {
    pub(super) fn compose(&mut self, operation: Packed, format: Format, operands: &[Operand]) -> Option<Operand> {
        let (x, y) = (operands[0], *operands.last()?);
        match operation {
            Multiply => self.compose_product(format, x, y),
            MultiplyHigh(sign) => self.high_product(sign, format, x, y),
            SaturatingAdd(Unsigned) => {
                let room = self.invert(format, y)?;
                let limited = self.packed(Minimum(Unsigned), format, &[x, room])?;
                self.packed(Add, format, &[limited, y])
            }
            SaturatingSubtract(Unsigned) => {
                let limited = self.packed(Maximum(Unsigned), format, &[x, y])?;
                self.packed(Subtract, format, &[limited, y])
            }
            SaturatingAdd(Signed) => self.saturate_signed(Add, format, x, y),
            SaturatingSubtract(Signed) => self.saturate_signed(Subtract, format, x, y),
            Absolute => {
                let signs = self.signs(format, x)?;
                self.negate_where(format, signs, x)
            }
            Minimum(sign) | Maximum(sign) => {
                let is_greater = self.packed(Greater(sign), format, &[x, y])?;
                if operation == Maximum(sign) {
                    self.blend(format, is_greater, x, y)
                } else {
                    self.blend(format, is_greater, y, x)
                }
            }
            Equal if format.bits() == 64 => {
                let halves = self.packed(Equal, format.integers(32), &[x, y])?;
                let swapped = self.rearrange(format.class.size().into(), 4, |at| Some((halves, at ^ 4)));
                self.packed(And, format, &[halves, swapped])
            }
            Greater(Unsigned) => {
                let x = self.packed_with(Xor, format, x, format.sign_bit())?;
                let y = self.packed_with(Xor, format, y, format.sign_bit())?;
                self.packed(Greater(Signed), format, &[x, y])
            }
            // The sign of `y - x`, unless the operands' signs differ. Then that of `y`.
            Greater(Signed) if format.bits() == 64 => {
                let (difference, unlike) =
                    (self.packed(Subtract, format, &[y, x])?, self.packed(Xor, format, &[x, y])?);
                let if_alike = self.packed(AndNot, format, &[unlike, difference])?;
                let if_unlike = self.packed(AndNot, format, &[x, y])?;
                let either = self.packed(Or, format, &[if_alike, if_unlike])?;
                self.signs(format, either)
            }
            _ => None,
        }
    }

    /// A mask of the negative elements.
    pub(super) fn signs(&mut self, format: Format, x: Operand) -> Option<Operand> {
        self.shift_by(SignedRight, format, x, format.bits() - 1)
    }

    fn negate_where(&mut self, format: Format, mask: Operand, x: Operand) -> Option<Operand> {
        let inverted = self.packed(Xor, format, &[x, mask])?;
        self.packed(Subtract, format, &[inverted, mask])
    }

    fn saturate_signed(&mut self, operation: Packed, format: Format, x: Operand, y: Operand) -> Option<Operand> {
        let result = self.packed(operation, format, &[x, y])?;
        let (unlike, changed) = (self.packed(Xor, format, &[x, y])?, self.packed(Xor, format, &[x, result])?);
        let overflows = self.packed(if operation == Add { AndNot } else { And }, format, &[unlike, changed])?;
        let (overflows, is_negative) = (self.signs(format, overflows)?, self.signs(format, x)?);
        let limit = self.packed_with(Xor, format, is_negative, format.sign_bit() - 1)?;
        self.blend(format, overflows, limit, result)
    }

    /// Gives a mask.
    pub fn compare_vectors(&mut self, relation: Relation, sign: Sign, x: &Vector, y: &Vector) -> Option<Vector> {
        let sign = if x.range.is_natural() && y.range.is_natural() { Signed } else { sign };
        let mask = self.each_piece([x, y], |builder, format, [x, y]| {
            let (x, y) = if matches!(relation, Relation::LESS | Relation::AT_LEAST) { (y, x) } else { (x, y) };
            let (test, is_inverted) = match relation {
                Relation::EQUAL | Relation::DIFFERENT => ((Equal, x, y), relation == Relation::DIFFERENT),
                _ if sign == Unsigned
                    && !builder.has_native(Greater(Unsigned), format)
                    && builder.has_native(Minimum(Unsigned), format) =>
                {
                    let least = builder.packed(Minimum(Unsigned), format, &[x, y])?;
                    ((Equal, least, x), matches!(relation, Relation::LESS | Relation::GREATER))
                }
                _ => ((Greater(sign), x, y), matches!(relation, Relation::AT_LEAST | Relation::AT_MOST)),
            };
            let mask = builder.packed(test.0, format, &[test.1, test.2])?;
            if is_inverted { builder.invert(format, mask) } else { Some(mask) }
        });
        Some(mask?.within(Range::MASK))
    }

    /// Small factors need less than the full multiplication, which is slow at best.
    pub(super) fn vector_product(&mut self, x: &Vector, y: &Vector) -> Option<Vector> {
        let (half, format) = (x.bits() / 2, self.format_of(x));
        let fit = |sign| x.range.fits(half, sign) && y.range.fits(half, sign);
        if let Some(factor) = y.range.only().filter(|&factor| factor > 0 && factor.count_ones() == 1) {
            self.vector_operation(ShiftBy(Left, factor.ilog2() as u8), [x])
        } else if fit(Signed) && self.has_native(MultiplyPairs, format) {
            let has_zero_halves = x.range.is_natural() || y.range.is_natural();
            self.each_piece([x, y], |builder, format, [x, y]| {
                let y = if has_zero_halves { y } else { builder.packed_with(And, format, y, ones(half) as u64)? };
                builder.packed(MultiplyPairs, format, &[x, y])
            })
        } else {
            let sign =
                [Unsigned, Signed].into_iter().find(|&it| fit(it) && self.has_native(MultiplyHalves(it), format));
            self.vector_operation(sign.map_or(Multiply, MultiplyHalves), [x, y])
        }
    }

    fn compose_product(&mut self, format: Format, x: Operand, y: Operand) -> Option<Operand> {
        if format.bits() < 64 {
            let (pairs, [even, odd]) = self.whole_products(format, x, y)?;
            let (even, odd) = (
                self.packed_with(And, pairs, even, format.all_ones())?,
                self.shift_by(Left, pairs, odd, format.bits())?,
            );
            return self.packed(Or, pairs, &[even, odd]);
        }
        let mut product = self.packed(MultiplyHalves(Unsigned), format, &[x, y])?;
        for (first, second) in [(x, y), (y, x)] {
            let high = self.shift_by(Right, format, first, 32)?;
            if high != ZERO {
                let cross = self.packed(MultiplyHalves(Unsigned), format, &[high, second])?;
                let raised = self.shift_by(Left, format, cross, 32)?;
                product = self.packed(Add, format, &[product, raised])?;
            }
        }
        Some(product)
    }

    /// The unsigned products of the even elements and of the odd ones, in a format of twice the width.
    fn whole_products(&mut self, format: Format, x: Operand, y: Operand) -> Option<(Format, [Operand; 2])> {
        let (bits, pairs) = (format.bits(), format.integers(2 * format.bits()));
        let odd = [self.shift_by(Right, pairs, x, bits)?, self.shift_by(Right, pairs, y, bits)?];
        let (operation, even) = if self.has_native(MultiplyHalves(Unsigned), pairs) {
            (MultiplyHalves(Unsigned), [x, y])
        } else {
            (
                Multiply,
                [
                    self.packed_with(And, pairs, x, format.all_ones())?,
                    self.packed_with(And, pairs, y, format.all_ones())?,
                ],
            )
        };
        Some((pairs, [self.packed(operation, pairs, &even)?, self.packed(operation, pairs, &odd)?]))
    }

    fn high_product(&mut self, sign: Sign, format: Format, x: Operand, y: Operand) -> Option<Operand> {
        if format.bits() == 64 {
            return None;
        }
        let (pairs, [even, odd]) = self.whole_products(format, x, y)?;
        let even = self.shift_by(Right, pairs, even, format.bits())?;
        let odd = self.packed_with(And, pairs, odd, format.all_ones() << format.bits())?;
        let mut high = self.packed(Or, pairs, &[even, odd])?;
        // A negative factor has counted as 2^bits too much.
        for (first, second) in [(x, y), (y, x)].into_iter().filter(|_| sign == Signed) {
            let is_negative = self.signs(format, first)?;
            let excess = self.packed(And, format, &[is_negative, second])?;
            high = self.packed(Subtract, format, &[high, excess])?;
        }
        Some(high)
    }

    /// Only if the divisor is one constant, not zero. `division.rs` has the method.
    pub fn vector_quotient(&mut self, sign: Sign, x: &Vector, divisor: &Vector) -> Option<Vector> {
        let divisor = divisor.range.only().filter(|&it| it > 0 || (it < 0 && sign == Signed))?;
        let magnitude = divisor.unsigned_abs() as u64;
        self.each_piece([x], |builder, format, [x]| match sign {
            Unsigned => builder.unsigned_quotients(format, x, magnitude),
            Signed if divisor > 0 => builder.signed_quotients(format, x, magnitude),
            Signed => builder
                .signed_quotients(format, x, magnitude)
                .and_then(|it| builder.packed(Subtract, format, &[ZERO, it])),
        })
    }

    fn unsigned_quotients(&mut self, format: Format, x: Operand, divisor: u64) -> Option<Operand> {
        if divisor.is_power_of_two() {
            return self.shift_by(Right, format, x, divisor.ilog2() as u8);
        }
        let bits = u32::from(format.bits());
        let (multiplier, power) = reciprocal(divisor, bits, bits);
        let high = self.packed_with(MultiplyHigh(Unsigned), format, x, multiplier as u64)?;
        if multiplier >> bits == 0 {
            return self.shift_by(Right, format, high, (power - bits) as u8);
        }
        let difference = self.packed(Subtract, format, &[x, high])?;
        let half = self.shift_by(Right, format, difference, 1)?;
        let mean = self.packed(Add, format, &[half, high])?;
        self.shift_by(Right, format, mean, (power - bits - 1) as u8)
    }

    /// By a positive divisor.
    fn signed_quotients(&mut self, format: Format, x: Operand, divisor: u64) -> Option<Operand> {
        let (bits, is_negative) = (u32::from(format.bits()), self.signs(format, x)?);
        if divisor.is_power_of_two() {
            let bias = self.packed_with(And, format, is_negative, divisor - 1)?;
            let biased = self.packed(Add, format, &[x, bias])?;
            return self.shift_by(SignedRight, format, biased, divisor.ilog2() as u8);
        }
        let (multiplier, power) = reciprocal(divisor, bits - 1, bits);
        let mut high = self.packed_with(MultiplyHigh(Signed), format, x, multiplier as u64)?;
        if multiplier >> (bits - 1) != 0 {
            high = self.packed(Add, format, &[high, x])?;
        }
        let floor = self.shift_by(SignedRight, format, high, (power - bits) as u8)?;
        self.packed(Subtract, format, &[floor, is_negative])
    }

    /// Adds up ever wider fields.
    pub fn count_packed_ones(&mut self, format: Format, mut x: Operand) -> Option<Operand> {
        let wide = format.integers(64);
        for width in [1, 2, 4, 8, 16, 32].into_iter().take_while(|&width| width < format.bits()) {
            let (shifted, fields) = (self.shift_by(Right, wide, x, width)?, low_fields(width));
            let (low, high) = (self.packed_with(And, wide, x, fields)?, self.packed_with(And, wide, shifted, fields)?);
            x = self.packed(Add, wide, &[low, high])?;
        }
        Some(x)
    }

    pub fn count_packed_zeros(&mut self, side: Side, format: Format, mut x: Operand) -> Option<Operand> {
        let zeros = if matches!(side, Side::Left) {
            for step in 0..format.bits().ilog2() {
                let shifted = self.shift_by(Right, format, x, 1 << step)?;
                x = self.packed(Or, format, &[x, shifted])?;
            }
            self.invert(format, x)?
        } else {
            let below = self.packed_with(Add, format, x, format.all_ones())?;
            self.packed(AndNot, format, &[x, below])?
        };
        self.count_packed_ones(format, zeros)
    }

    /// The bytes of each element, or with `of_bits` the bits.
    pub fn reverse_packed(&mut self, format: Format, x: Operand, of_bits: bool) -> Option<Operand> {
        let (wide, last) = (format.integers(64), format.size() - 1);
        let mut x = self.rearrange(format.class.size().into(), 1, |at| Some((x, at ^ last)));
        for width in [4, 2, 1].into_iter().filter(|_| of_bits) {
            let (low, high) =
                (self.packed_with(And, wide, x, low_fields(width))?, self.shift_by(Right, wide, x, width)?);
            let (raised, lowered) =
                (self.shift_by(Left, wide, low, width)?, self.packed_with(And, wide, high, low_fields(width))?);
            x = self.packed(Or, wide, &[raised, lowered])?;
        }
        Some(x)
    }

    /// Combines all elements, if their number is a power of two.
    pub fn reduce(&mut self, operation: Packed, vector: &Vector) -> Option<Operand> {
        if vector.count == 1 {
            return Some(self.element_of(vector, 0));
        }
        let half = Some(vector.count / 2).filter(|_| vector.count.is_power_of_two())?;
        let (low, high) = (self.subvector(vector, 0, half), self.subvector(vector, half, half));
        self.vector_operation(operation, [&low, &high]).and_then(|combined| self.reduce(operation, &combined))
    }
}

/// Every other field of a width, from the lowest.
fn low_fields(width: u8) -> u64 {
    u64::MAX / ((1 << width) + 1)
}
