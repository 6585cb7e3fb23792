//! The operations that treat each element of a register alike.

use super::{Format, Range, Vector};
use crate::compile::baseline::lir::{Operand, Relation};
use crate::compile::baseline::lower::{Builder, Scalar, ZERO};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Signed,
    Unsigned,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Left,
    Right,
    SignedRight,
}

/// Of a float to a whole number. All but `Current` leave the flag for an inexact result as it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    ToEven,
    Down,
    Up,
    ToZero,
    Current,
    CurrentQuietly,
}

/// A comparison gives a mask. A shift by the width or more gives anything.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packed {
    Add,
    Subtract,
    Multiply,
    /// Of floats.
    Divide,
    And,
    /// The first operand is the one that is inverted.
    AndNot,
    Or,
    Xor,
    SaturatingAdd(Sign),
    SaturatingSubtract(Sign),
    MultiplyHigh(Sign),
    /// The whole product of the elements' low halves.
    MultiplyHalves(Sign),
    /// That of their signed low halves, plus that of their high halves.
    MultiplyPairs,
    /// Between the unsigned bytes of an element and those of the other.
    SumOfDistances,
    /// The magnitude of the difference, as an unsigned number.
    Distance(Sign),
    /// Unsigned, and rounded up.
    Average,
    Absolute,
    /// Floats count as signed, and give the second operand if they are equal or unordered.
    Minimum(Sign),
    Maximum(Sign),
    Equal,
    Greater(Sign),
    /// Of floats.
    Compare(Relation),
    SquareRoot,
    Round(Rounding),
    /// Each element by its own count.
    Shift(Direction),
    /// All by the count in the low 64 bits of the second operand.
    ShiftAll(Direction),
    ShiftBy(Direction, u8),
    /// The second operand where the third, a mask, is set. Elsewhere the first.
    Blend,
    /// The first operand plus the product of the others, rounded once.
    MultiplyAdd {
        negates_product: bool,
        negates_addend: bool,
    },
}

impl Sign {
    pub fn of(is_signed: bool) -> Sign {
        if is_signed { Sign::Signed } else { Sign::Unsigned }
    }
}

impl Builder {
    /// Adds an operation: as the CPU's instruction if it has one, and else composed of others.
    pub fn packed(&mut self, operation: Packed, format: Format, operands: &[Operand]) -> Option<Operand> {
        use Packed::*;
        match (operation, operands) {
            (And, &[ZERO, _] | &[_, ZERO]) => return Some(ZERO),
            (Or | Xor | AndNot, &[ZERO, only]) | (Or | Xor, &[only, ZERO]) => return Some(only),
            (And, &[x, y]) => {
                for (x, y) in [(x, y), (y, x)] {
                    if let Some(x) = self.inverted(format, x) {
                        return self.packed(AndNot, format, &[x, y]);
                    }
                }
            }
            _ => {}
        }
        if matches!(operation, And | Xor | AndNot | ShiftBy(..))
            && let Some(folded) = self.fold_packed(operation, format, operands)
        {
            return Some(folded);
        }
        match (operation, operands) {
            (Blend, &[if_false, if_true, mask]) => return self.blend(format, mask, if_true, if_false),
            (Shift(direction), &[x, counts]) => return self.shift_each(direction, format, x, counts),
            (ShiftBy(direction, count), &[x]) => return self.shift_by(direction, format, x, count),
            _ => {}
        }
        if let Some(result) = self.native(operation, format, operands) {
            return Some(result);
        }
        match (operation, operands) {
            (Compare(relation), &[x, y]) => self.compose_comparison(relation, format, x, y),
            _ if matches!(format.element, Scalar::Integer(_)) => self.compose(operation, format, operands),
            _ => None,
        }
    }

    /// The same with a second operand whose elements are one constant.
    pub(super) fn packed_with(
        &mut self,
        operation: Packed,
        format: Format,
        x: Operand,
        number: u64,
    ) -> Option<Operand> {
        let y = self.repeated(format, number);
        self.packed(operation, format, &[x, y])
    }

    /// The same on whole vectors of one type.
    pub fn vector_operation<const N: usize>(&mut self, operation: Packed, vectors: [&Vector; N]) -> Option<Vector> {
        self.each_piece(vectors, |builder, format, operands| builder.packed(operation, format, &operands))
    }

    /// The same for two vectors of integers. It uses their ranges, and gives the result one.
    pub fn vector_arithmetic(&mut self, operation: Packed, x: &Vector, y: &Vector) -> Option<Vector> {
        let are_natural = x.range.is_natural() && y.range.is_natural();
        let operation = match operation {
            Packed::Minimum(_) if are_natural => self.with_either_sign(Packed::Minimum, x),
            Packed::Maximum(_) if are_natural => self.with_either_sign(Packed::Maximum, x),
            _ => operation,
        };
        let result = match operation {
            Packed::Multiply => self.vector_product(x, y)?,
            _ => self.vector_operation(operation, [x, y])?,
        };
        Some(match Range::after(operation, x.bits(), x.range, y.range) {
            Some(range) => result.within(range),
            None => result,
        })
    }

    fn with_either_sign(&mut self, operation: fn(Sign) -> Packed, vector: &Vector) -> Packed {
        operation(Sign::of(!self.has_native(operation(Sign::Unsigned), self.format_of(vector))))
    }

    /// Compositions apply these to operands that may well be constants.
    fn fold_packed(&mut self, operation: Packed, format: Format, operands: &[Operand]) -> Option<Operand> {
        let (left, right) = (self.numbers_in(format, operands[0])?, self.numbers_in(format, *operands.last()?)?);
        let mut results = [0; 32];
        for (result, (x, y)) in results.iter_mut().zip(left.zip(right)) {
            *result = match operation {
                Packed::And => x & y,
                Packed::AndNot => !x & y,
                Packed::Xor => x ^ y,
                Packed::ShiftBy(Direction::Right, count) => x.unbounded_shr(count.into()),
                _ => return None,
            };
        }
        Some(self.constant_piece(format, |index| results[index]))
    }

    pub(super) fn invert(&mut self, format: Format, x: Operand) -> Option<Operand> {
        self.inverted(format, x).or_else(|| self.packed_with(Packed::Xor, format, x, format.all_ones()))
    }

    /// What an operand has just been made of by [`Builder::invert`].
    fn inverted(&mut self, format: Format, operand: Operand) -> Option<Operand> {
        let [x, y] = self.native_operands(Packed::Xor, format, operand)?;
        (self.repeated_in(format, y) == Some(format.all_ones())).then_some(x)
    }

    pub(super) fn blend(
        &mut self,
        format: Format,
        mask: Operand,
        if_true: Operand,
        if_false: Operand,
    ) -> Option<Operand> {
        if let Some(opposite) = self.inverted(format.integers(format.bits()), mask) {
            return self.blend(format, opposite, if_false, if_true);
        } else if self.has_native(Packed::Blend, format) && if_true != ZERO && if_false != ZERO {
            return self.native(Packed::Blend, format, &[if_false, if_true, mask]);
        }
        let chosen = self.packed(Packed::And, format, &[if_true, mask])?;
        let rest = if if_false == ZERO { ZERO } else { self.packed(Packed::AndNot, format, &[mask, if_false])? };
        self.packed(Packed::Or, format, &[chosen, rest])
    }
}
