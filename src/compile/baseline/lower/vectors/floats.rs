//! Operations on floats that take more than one instruction. Those in [`Class::Float`] serve scalars.

use super::Packed::*;
use super::{Format, Rounding, Sign};
use crate::compile::baseline::lir::{Binary, Class, Inst, Operand, Relation};
use crate::compile::baseline::lower::{Builder, Extreme, Scalar, ZERO};

impl Format {
    /// For one `float` or `double`.
    pub fn of_scalar(element: Scalar) -> Option<Format> {
        matches!(element, Scalar::Float | Scalar::Double).then_some(Format { element, class: Class::Float })
    }

    fn is_nan(self, number: u64) -> bool {
        u128::from(number & !self.sign_bit()) > self.element.power_of_two(1 << 20)
    }
}

impl Builder {
    pub(super) fn compose_comparison(
        &mut self,
        relation: Relation,
        format: Format,
        x: Operand,
        y: Operand,
    ) -> Option<Operand> {
        const NEVER: Relation = Relation(0);
        const ALWAYS: Relation = Relation(15);
        const EQUAL_OR_UNORDERED: Relation = Relation(9);
        if let Some(mask) = self.native(Compare(relation.mirrored()), format, &[y, x]) {
            return Some(mask);
        }
        let parts = match relation {
            NEVER => return Some(ZERO),
            ALWAYS => return Some(self.repeated(format, format.all_ones())),
            Relation::DIFFERENT => [Relation::LESS, Relation::GREATER],
            EQUAL_OR_UNORDERED => [Relation::EQUAL, Relation::UNORDERED],
            _ => return None,
        };
        let [first, second] = parts.map(|part| self.packed(Compare(part), format, &[x, y]));
        self.packed(Or, format, &[first?, second?])
    }

    /// These three work on any float that can be an element.
    pub fn negate_packed(&mut self, format: Format, x: Operand) -> Option<Operand> {
        self.packed_with(Xor, bitwise(format), x, format.sign_bit())
    }

    pub fn packed_magnitude(&mut self, format: Format, x: Operand) -> Option<Operand> {
        self.packed_with(And, bitwise(format), x, format.sign_bit() - 1)
    }

    pub fn copy_packed_sign(&mut self, format: Format, x: Operand, signed: Operand) -> Option<Operand> {
        let magnitude = self.packed_magnitude(format, x)?;
        let sign = self.packed_with(And, bitwise(format), signed, format.sign_bit())?;
        self.packed(Or, bitwise(format), &[magnitude, sign])
    }

    /// `x * y + addend`, rounded once. It takes in the negations that its operands have just had.
    pub fn multiply_add(&mut self, format: Format, operands: [Operand; 3]) -> Option<Operand> {
        let [x, y, addend] = operands.map(|it| self.negated(format, it).map_or((it, false), |plain| (plain, true)));
        self.native(
            MultiplyAdd { negates_product: x.1 != y.1, negates_addend: addend.1 },
            format,
            &[addend.0, x.0, y.0],
        )
    }

    fn negated(&mut self, format: Format, operand: Operand) -> Option<Operand> {
        let [x, y] = match *self.recent_definition(operand) {
            Inst::Binary { operation: Binary::Xor, wide, left, right, .. }
                if format.class == Class::Float && wide == (format.bits() == 64) =>
            {
                [left, right]
            }
            _ => self.native_operands(Xor, format, operand)?,
        };
        (self.repeated_in(format, y) == Some(format.sign_bit())).then_some(x)
    }

    /// A tie goes away from zero. Adding a whole half would carry the number just below one half up to one.
    pub fn round_away(&mut self, format: Format, x: Operand) -> Option<Operand> {
        if !self.has_native(Round(Rounding::ToZero), format) {
            return None;
        }
        let almost_half = self.repeated(format, format.element.power_of_two(-1) as u64 - 1);
        let step = self.copy_packed_sign(format, almost_half, x)?;
        let moved = match format.class {
            Class::Float => self.binary(Binary::FloatAdd, format.bits() == 64, x, step),
            _ => self.packed(Add, format, &[x, step])?,
        };
        self.packed(Round(Rounding::ToZero), format, &[moved])
    }

    /// `minnum` or `maxnum`. Of two zeros it gives the one that LLVM's code does.
    pub fn extreme_number(&mut self, relation: Relation, format: Format, x: Operand, y: Operand) -> Option<Operand> {
        let operation = if relation == Relation::LESS { Minimum(Sign::Signed) } else { Maximum(Sign::Signed) };
        let is_number =
            |it| self.numbers_in(format, it).is_some_and(|mut all| all.all(|number| !format.is_nan(number)));
        match (is_number(x), is_number(y)) {
            (_, true) => self.packed(operation, format, &[x, y]),
            (true, _) => self.packed(operation, format, &[y, x]),
            _ => {
                let unless_nan = self.packed(operation, format, &[y, x])?;
                self.replace_where_nan(format, x, y, unless_nan)
            }
        }
    }

    /// Negative zero counts as less than zero.
    pub fn packed_extreme(&mut self, extreme: Extreme, format: Format, x: Operand, y: Operand) -> Option<Operand> {
        let (operation, of_equals) =
            if extreme.relation == Relation::LESS { (Minimum(Sign::Signed), Or) } else { (Maximum(Sign::Signed), And) };
        let both_ways = [self.packed(operation, format, &[x, y])?, self.packed(operation, format, &[y, x])?];
        let unless_nan = self.packed(of_equals, format, &both_ways)?;
        let (if_x_is_nan, if_y_is_nan) = if extreme.propagates_nan { (x, y) } else { (y, x) };
        let unless_x_is_nan = self.replace_where_nan(format, y, if_y_is_nan, unless_nan)?;
        self.replace_where_nan(format, x, if_x_is_nan, unless_x_is_nan)
    }

    fn replace_where_nan(
        &mut self,
        format: Format,
        tested: Operand,
        by: Operand,
        otherwise: Operand,
    ) -> Option<Operand> {
        let is_nan = self.packed(Compare(Relation::UNORDERED), format, &[tested, tested])?;
        self.packed(Blend, format, &[otherwise, by, is_nan])
    }
}

/// Floats of 16 bits have no instructions of their own.
pub(super) fn bitwise(format: Format) -> Format {
    if format.element.is_short_float() { format.integers(16) } else { format }
}
