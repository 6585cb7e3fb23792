//! The intrinsics on vectors, and those on one float that the instructions for vectors serve best.

use super::super::intrinsics::Combining;
use super::{Lanes, Translator};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Binary, Relation};
use crate::compile::baseline::lower::vectors::{Format, Packed, Rounding, Sign};
use crate::compile::baseline::lower::{Builder, Shift, ZERO, ones};
use crate::ir::{self, Operation};

/// For an intrinsic of two vectors of integers, or a reduction.
pub fn integer_operation(name: &str) -> Option<Packed> {
    let sign = Sign::of(name.starts_with('s'));
    Some(match name {
        "add" => Packed::Add,
        "mul" => Packed::Multiply,
        "and" => Packed::And,
        "or" => Packed::Or,
        "xor" => Packed::Xor,
        "smin" | "umin" => Packed::Minimum(sign),
        "smax" | "umax" => Packed::Maximum(sign),
        "sadd.sat" | "uadd.sat" => Packed::SaturatingAdd(sign),
        "ssub.sat" | "usub.sat" => Packed::SaturatingSubtract(sign),
        _ => return None,
    })
}

fn rounding(name: &str) -> Option<Rounding> {
    Some(match name {
        "floor" => Rounding::Down,
        "ceil" => Rounding::Up,
        "trunc" => Rounding::ToZero,
        "roundeven" => Rounding::ToEven,
        "rint" => Rounding::Current,
        "nearbyint" => Rounding::CurrentQuietly,
        _ => return None,
    })
}

impl Translator<'_, '_> {
    /// The operands of `it` are only the arguments.
    pub(in super::super) fn packed_intrinsic(&mut self, it: Operation, name: &str) -> Option<Lanes> {
        match name {
            "fma" => self.on_registers(it, Builder::multiply_add),
            "round" => self.on_registers(it, |b, format, [x]| b.round_away(format, x)),
            "minnum" => self.on_registers(it, |b, format, [x, y]| b.extreme_number(Relation::LESS, format, x, y)),
            "maxnum" => self.on_registers(it, |b, format, [x, y]| b.extreme_number(Relation::GREATER, format, x, y)),
            _ => match (rounding(name), Combining::named(name)) {
                (Some(rounding), _) => {
                    self.on_registers(it, |b, format, [x]| b.packed(Packed::Round(rounding), format, &[x]))
                }
                (_, Some(Combining::Extreme(extreme))) => {
                    self.on_registers(it, |b, format, [x, y]| b.packed_extreme(extreme, format, x, y))
                }
                _ if self.is_on_vectors(it) => self.vector_intrinsic(it, name),
                _ => None,
            },
        }
    }

    fn vector_intrinsic(&mut self, it: Operation, name: &str) -> Option<Lanes> {
        let side = |is_left| if is_left { Shift::Left } else { Shift::Right };
        match name {
            "fabs" => self.on_registers(it, |b, format, [x]| b.packed_magnitude(format, x)),
            "copysign" => self.on_registers(it, |b, format, [x, y]| b.copy_packed_sign(format, x, y)),
            "sqrt" => self.on_registers(it, |b, format, [x]| b.packed(Packed::SquareRoot, format, &[x])),
            "fmuladd" => self.on_registers(it, |b, format, [x, y, z]| {
                b.packed(Packed::Multiply, format, &[x, y])
                    .and_then(|product| b.packed(Packed::Add, format, &[product, z]))
            }),
            "abs" => match self.distance_idiom(it.operands[0]) {
                Some(vector) => Some(self.keep_vector(vector)),
                None => self.on_registers(it, |b, format, [x]| b.packed(Packed::Absolute, format, &[x])),
            },
            "ptrmask" => self.on_registers(it, |b, format, [x, y]| b.packed(Packed::And, format, &[x, y])),
            "ctpop" => self.on_registers(it, |b, format, [x]| b.count_packed_ones(format, x)),
            "ctlz" | "cttz" => {
                self.on_registers(it, |b, format, [x]| b.count_packed_zeros(side(name == "ctlz"), format, x))
            }
            "bswap" | "bitreverse" => {
                self.on_registers(it, |b, format, [x]| b.reverse_packed(format, x, name == "bitreverse"))
            }
            "fshl" | "fshr" => {
                self.on_registers(it, |b, format, operands| b.funnel_packed(side(name == "fshl"), format, operands))
            }
            _ => {
                if let Some(operation) = integer_operation(name) {
                    let result =
                        self.numbers(it).and_then(|[x, y]| self.builder.vector_arithmetic(operation, &x, &y))?;
                    return Some(self.keep_vector(result));
                }
                let total =
                    self.reduction(name.strip_prefix("vector.reduce.").and_then(integer_operation)?, it.operands[0])?;
                Some(self.keep(total))
            }
        }
    }

    /// Works piece by piece on the first operands, which are vectors or single floats of the result's type.
    fn on_registers<const N: usize>(
        &mut self,
        it: Operation,
        operation: impl Fn(&mut Builder, Format, [Operand; N]) -> Option<Operand>,
    ) -> Option<Lanes> {
        let shape = self.shape_of_type(it.ty).ok()?;
        if shape.is_scalar() {
            let (format, operands) = (Format::of_scalar(shape.scalar)?, self.words(it).ok()?);
            let result = operation(self.builder, format, operands)?;
            return Some(self.keep(result));
        }
        let result =
            self.numbers::<N>(it).and_then(|vectors| self.builder.each_piece(vectors.each_ref(), operation))?;
        Some(self.keep_vector(result))
    }

    fn reduction(&mut self, operation: Packed, value: ir::Value) -> Option<Operand> {
        let vector = self.vector(value)?;
        if !self.is_mask(value) {
            return self.builder.reduce(operation, &vector);
        }
        let [bits] = *self.builder.mask_to_bits(&vector)? else { return None };
        let (relation, other) = match operation {
            Packed::Add | Packed::Xor => {
                let count = self.builder.count_ones(bits.into());
                return Some(self.builder.binary(Binary::And, false, count.low, Constant(1)));
            }
            Packed::Or | Packed::Maximum(Sign::Unsigned) | Packed::Minimum(Sign::Signed) => (Relation::DIFFERENT, ZERO),
            _ => (Relation::EQUAL, Constant(ones(vector.count as u8) as u64)),
        };
        Some(self.builder.compare_integers(relation, false, vector.count as u8, bits.into(), other.into()))
    }
}
