//! Groups of instructions that a CPU has one for. IR can say "a saturating sum of bytes" or "a mean" only the long way, in
//! wider elements. That way has been translated by the time its end is recognized, and then goes unused.

use super::super::instructions::predicate;
use super::Translator;
use super::intrinsics::integer_operation;
use crate::compile::baseline::lir::Relation;
use crate::compile::baseline::lower::vectors::{Packed, Range, Sign, Vector};
use crate::ir::{Opcode, Operation, Value};

const SIGNS: [Sign; 2] = [Sign::Unsigned, Sign::Signed];

impl<'a> Translator<'a, '_> {
    /// The instruction that a value is, if it has this opcode and is in this block. From further away, its operands would
    /// be kept alive in its place.
    pub(super) fn made_by(&self, opcode: Opcode, value: Value) -> Option<Operation<'a>> {
        let is_near = value.is_local() && self.body.block(self.flow.current).contains(&value.index());
        is_near.then(|| self.body.operation(value.index())).filter(|it| it.opcode == opcode)
    }

    pub(super) fn operands_of(&self, opcode: Opcode, value: Value) -> Option<[Value; 2]> {
        self.made_by(opcode, value)?.operands.try_into().ok()
    }

    /// Whether a shuffle has made all its elements equal.
    pub(super) fn is_splat(&self, value: Value) -> bool {
        let made = value.is_local().then(|| self.body.operation(value.index()));
        made.is_some_and(|it| it.opcode == Opcode::ShuffleVector && self.module.is_zero(it.operands[2]))
    }

    /// What each element of a constant is, as a signed number.
    fn only_number(&mut self, value: Value) -> Option<i128> {
        self.module.constant(value).and_then(|_| self.vector(value))?.range.only()
    }

    /// The vector of so many bits that a value is an extension of.
    pub(super) fn unextended(&mut self, value: Value, bits: u8, sign: Sign) -> Option<Vector> {
        match self.made_by(if sign == Sign::Signed { Opcode::SExt } else { Opcode::ZExt }, value) {
            Some(it) if self.is_mask(it.operands[0]) => None,
            Some(it) => self.vector(it.operands[0]).filter(|vector| vector.bits() == bits),
            None => {
                let constant = self.module.constant(value).and_then(|_| self.vector(value))?;
                constant.range.fits(bits, sign).then(|| self.builder.resize_vector(&constant, bits, sign))?
            }
        }
    }

    /// Applies an operation to what two values are extensions of.
    fn on_unextended(&mut self, operation: Packed, [x, y]: [Value; 2], bits: u8, sign: Sign) -> Option<Vector> {
        let (x, y) = (self.unextended(x, bits, sign)?, self.unextended(y, bits, sign)?);
        self.builder
            .has_native(operation, self.builder.format_of(&x))
            .then(|| self.builder.vector_operation(operation, [&x, &y]))?
    }

    /// A `select` between the two values that its condition compares.
    fn as_extreme(&self, select: Operation) -> Option<(Packed, [Value; 2])> {
        let &[condition, x, y] = select.operands else { return None };
        let comparison = self.made_by(Opcode::ICmp, condition).or_else(|| self.made_by(Opcode::FCmp, condition))?;
        let is_on_integers = comparison.opcode == Opcode::ICmp;
        let (relation, is_signed) =
            if is_on_integers { predicate(comparison.variant) } else { (Relation(comparison.variant), true) };
        let relation = match *comparison.operands {
            [left, right] if [left, right] == [x, y] => relation,
            [left, right] if [left, right] == [y, x] => relation.mirrored(),
            _ => return None,
        };
        // Equal floats can differ.
        match (relation, is_on_integers) {
            (Relation::LESS, _) | (Relation::AT_MOST, true) => Some((Packed::Minimum(Sign::of(is_signed)), [x, y])),
            (Relation::GREATER, _) | (Relation::AT_LEAST, true) => Some((Packed::Maximum(Sign::of(is_signed)), [x, y])),
            _ => None,
        }
    }

    pub(super) fn extreme_idiom(&mut self, select: Operation) -> Option<Vector> {
        let (operation, [x, y]) = self.as_extreme(select).filter(|(_, [x, _])| !self.is_mask(*x))?;
        let (x, y) = (self.vector(x)?, self.vector(y)?);
        if self.made_by(Opcode::ICmp, select.operands[0]).is_some() {
            self.builder.vector_arithmetic(operation, &x, &y)
        } else {
            self.builder.vector_operation(operation, [&x, &y])
        }
    }

    /// The value that this one is limited to a constant of, and the range that the limit leaves it.
    fn unlimited(&mut self, value: Value) -> Option<(Value, Range)> {
        let (operation, [x, limit]) = match self.made_by(Opcode::Call, value) {
            Some(call) => (integer_operation(self.intrinsic_name(call)?)?, call.arguments().try_into().ok()?),
            None => self
                .as_extreme(self.made_by(Opcode::Select, value)?)
                .filter(|_| self.module.types.is_integer(self.module.types.scalar(self.type_of(value))))?,
        };
        let (x, limit) = if x.is_local() { (x, limit) } else { (limit, x) };
        let (limit, all) = (self.only_number(limit)?, Range::of(64, Sign::Signed));
        match operation {
            Packed::Minimum(sign) if sign == Sign::Signed || (limit >= 0 && self.vector(x)?.range.is_natural()) => {
                Some((x, Range { most: limit, ..all }))
            }
            Packed::Maximum(Sign::Signed) => Some((x, Range { least: limit, ..all })),
            _ => None,
        }
    }

    /// A value that is being truncated to so many bits.
    pub(super) fn narrowing_idiom(&mut self, value: Value, bits: u8) -> Option<Vector> {
        if bits == 1 {
            return None;
        }
        self.saturation(value, bits).or_else(|| self.shifted_down(value, bits))
    }

    fn saturation(&mut self, value: Value, bits: u8) -> Option<Vector> {
        let (mut inner, mut limits) = self.unlimited(value)?;
        if let Some((innermost, more)) = self.unlimited(inner) {
            (inner, limits) = (innermost, limits.intersection(more));
        }
        let vector = self.vector(inner)?;
        let left = vector.range.intersection(limits);
        let sign = SIGNS
            .into_iter()
            .find(|&sign| left.least <= left.most && left == vector.range.intersection(Range::of(bits, sign)))?;
        // These cannot have overflowed in the wider elements.
        let sums = [(Opcode::Add, Packed::SaturatingAdd(sign)), (Opcode::Sub, Packed::SaturatingSubtract(sign))];
        sums.into_iter()
            .find_map(|(opcode, operation)| self.on_unextended(operation, self.operands_of(opcode, inner)?, bits, sign))
            .or_else(|| self.builder.saturate_vector(&vector, bits, sign))
    }

    /// A mean, or the upper half of a product.
    fn shifted_down(&mut self, value: Value, bits: u8) -> Option<Vector> {
        let [shifted, count] =
            self.operands_of(Opcode::LShr, value).or_else(|| self.operands_of(Opcode::AShr, value))?;
        let count = self.only_number(count)?;
        if count == bits.into() {
            let factors = self.operands_of(Opcode::Mul, shifted)?;
            return SIGNS
                .into_iter()
                .find_map(|sign| self.on_unextended(Packed::MultiplyHigh(sign), factors, bits, sign));
        }
        let [left, right] = self.operands_of(Opcode::Add, shifted).filter(|_| count == 1)?;
        let ([x, y], z) = self
            .operands_of(Opcode::Add, left)
            .zip(Some(right))
            .or(self.operands_of(Opcode::Add, right).zip(Some(left)))?;
        let (_, terms) = [(z, [x, y]), (y, [x, z])].into_iter().find(|&(one, _)| self.only_number(one) == Some(1))?;
        self.on_unextended(Packed::Average, terms, bits, Sign::Unsigned)
    }

    /// The magnitude of this value, if it is the difference of two that were extended.
    pub(super) fn distance_idiom(&mut self, value: Value) -> Option<Vector> {
        let ([x, y], wide) = (self.operands_of(Opcode::Sub, value)?, self.vector(value)?);
        let extension = self.made_by(Opcode::ZExt, x).or_else(|| self.made_by(Opcode::SExt, x))?;
        let (bits, sign) =
            (self.shape(extension.operands[0]).ok()?.scalar.bits(), Sign::of(extension.opcode == Opcode::SExt));
        if !matches!(bits, 8 | 16 | 32) {
            return None;
        } else if let Some(distance) = self.on_unextended(Packed::Distance(sign), [x, y], bits, sign) {
            return self.builder.resize_vector(&distance, wide.bits(), Sign::Unsigned);
        } else if wide.pieces.len() == 1 {
            return None;
        }
        let operation = Packed::SaturatingSubtract(Sign::Unsigned);
        let [above, below] = [[x, y], [y, x]].map(|it| self.on_unextended(operation, it, bits, Sign::Unsigned));
        let distance = self.builder.vector_operation(Packed::Or, [&above?, &below?])?;
        self.builder.resize_vector(&distance, wide.bits(), Sign::Unsigned)
    }
}
