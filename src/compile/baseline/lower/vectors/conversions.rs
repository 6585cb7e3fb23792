//! Conversions between vectors of one length.

use super::Direction::{Right, SignedRight};
use super::Packed::*;
use super::Sign::{self, Signed, Unsigned};
use super::{Format, Range, Vector};
use crate::compile::baseline::lir::{Class, Operand};
use crate::compile::baseline::lower::{Builder, Scalar, ones};

const I32: Scalar = Scalar::Integer(32);

impl Builder {
    /// Extends or truncates integers.
    pub fn resize_vector(&mut self, vector: &Vector, bits: u8, sign: Sign) -> Option<Vector> {
        let (from, element) = (vector.bits(), Scalar::Integer(bits));
        if bits == from {
            return Some(Vector { element, ..vector.clone() });
        } else if let Some(mut numbers) = self.numbers_of(vector) {
            let extension =
                |number: u64| if sign == Signed && number >> (from - 1) != 0 { !ones(from) as u64 } else { 0 };
            numbers.iter_mut().for_each(|number| *number |= extension(*number));
            return Some(self.constant_vector(element, &numbers));
        } else if bits < from {
            let truncated = self.convert_natively(vector, element, sign).or_else(|| self.truncate_vector(vector, bits));
            return Some(truncated?.within(vector.range));
        }
        let extended = self.convert_natively(vector, element, sign).or_else(|| {
            let doubled = self.double_width(vector, sign)?;
            self.resize_vector(&doubled, bits, sign)
        });
        Some(extended?.within(vector.range.read_as(from, sign)))
    }

    /// Interleaves the elements with their upper halves.
    fn double_width(&mut self, vector: &Vector, sign: Sign) -> Option<Vector> {
        let upper = match sign {
            Signed if Range::MASK.contains(vector.range) => vector.clone(),
            Signed if !vector.range.is_natural() => {
                self.vector_operation(ShiftBy(SignedRight, vector.bits() - 1), [vector])?
            }
            _ => self.repeated_like(vector, 0),
        };
        let (both, count) = ([vector.clone(), upper], vector.count);
        let source = self.sources_in(&both);
        let interleaved =
            self.collect_elements(vector.element, 2 * count, |index| source(index % 2 * count + index / 2));
        Some(interleaved.cast(Scalar::Integer(2 * vector.bits())).within(vector.range.read_as(vector.bits(), sign)))
    }

    /// Narrowing saturates, and so truncates only what fits. A shuffle does anything, but takes longer for many pieces.
    fn truncate_vector(&mut self, vector: &Vector, bits: u8) -> Option<Vector> {
        let (from, ratio) = (vector.bits(), usize::from(vector.bits() / bits));
        if from == 64 {
            let halved = self.low_parts(vector, 32).within(vector.range);
            return self.resize_vector(&halved, bits, Signed);
        }
        let mut signs = [Signed, Unsigned].into_iter().filter(|&sign| vector.range.fits(bits, sign));
        if let Some(narrowed) = signs.find_map(|sign| self.saturate_vector(vector, bits, sign)) {
            return Some(narrowed);
        } else if vector.pieces.len() == 1 && ratio == 2 {
            return Some(self.low_parts(vector, bits));
        }
        let low_bits = self.repeated_like(vector, ones(bits) as u64);
        let masked = self.vector_operation(And, [vector, &low_bits])?;
        self.saturate_vector(&masked, bits, Unsigned).or_else(|| Some(self.low_parts(vector, bits)))
    }

    fn low_parts(&mut self, vector: &Vector, bits: u8) -> Vector {
        let (parts, ratio) = ([vector.cast(Scalar::Integer(bits))], usize::from(vector.bits() / bits));
        let source = self.sources_in(&parts);
        self.collect_elements(Scalar::Integer(bits), vector.count, |index| source(ratio * index))
    }

    /// Narrows signed integers, with saturation to the range of a `sign`. Only if the CPU has instructions for it.
    pub fn saturate_vector(&mut self, vector: &Vector, bits: u8, sign: Sign) -> Option<Vector> {
        let (mut format, mut pieces) = (self.format_of(vector), vector.pieces.clone());
        if let ([whole], Class::WideVector) = (&*pieces, format.class) {
            (format.class, pieces) =
                (Class::Vector, [0, 1].map(|index| self.half(*whole, index)).into_iter().collect());
        }
        let half = vector.bits() / 2;
        let step = if half == bits { sign } else { Signed };
        let pairs = pieces.chunks(2).map(|pair| self.native_narrowing(format, step, [pair[0], pair[pair.len() - 1]]));
        let narrowed = Vector::new(Scalar::Integer(half), vector.count, pairs.collect::<Option<_>>()?);
        if half == bits { Some(narrowed) } else { self.saturate_vector(&narrowed, bits, sign) }
    }

    pub fn resize_floats(&mut self, vector: &Vector, to: Scalar) -> Option<Vector> {
        match (vector.element, to) {
            (Scalar::Half, Scalar::Double) => {
                self.resize_floats(vector, Scalar::Float).and_then(|floats| self.resize_floats(&floats, to))
            }
            _ => self.convert_natively(vector, to, Signed),
        }
    }

    pub fn integers_to_floats(&mut self, vector: &Vector, sign: Sign, to: Scalar) -> Option<Vector> {
        if vector.range.read_as(vector.bits(), sign).fits(32, Signed) {
            let integers = self.resize_vector(vector, 32, sign)?;
            return self.convert_natively(&integers, to, Signed);
        } else if let Some(floats) = self.convert_natively(vector, to, sign) {
            return Some(floats);
        }
        match (vector.bits(), to) {
            // Both halves convert exactly, so only their sum rounds.
            (32, Scalar::Float) => self.each_piece([&vector.cast(to)], |builder, floats, [x]| {
                let format = floats.integers(32);
                let halves = [builder.shift_by(Right, format, x, 16)?, builder.packed_with(And, format, x, 0xffff)?];
                let [high, low] = halves.map(|half| builder.native_conversion(format, to, Signed, half));
                let high = builder.packed_with(Multiply, floats, high?, to.power_of_two(16) as u64)?;
                builder.packed(Add, floats, &[high, low?])
            }),
            (_, Scalar::Double) => {
                let integers = self.resize_vector(vector, 64, sign)?.cast(to);
                self.each_piece([&integers], |builder, format, [x]| builder.long_to_double(format, x, sign))
            }
            _ => None,
        }
    }

    /// Each half becomes the fraction of a `double` whose last place has the right weight. Taking the leading ones away again
    /// is exact, so only the sum rounds. A signed upper half is first made positive, by adding 2^63 to the number.
    fn long_to_double(&mut self, format: Format, x: Operand, sign: Sign) -> Option<Operand> {
        let (integers, bias) = (format.integers(64), if sign == Signed { 1 << 31 } else { 0 });
        let [low_one, high_one] = [52, 84].map(|exponent| Scalar::Double.power_of_two(exponent) as u64);
        let (low, high) =
            (self.packed_with(And, integers, x, ones(32) as u64)?, self.shift_by(Right, integers, x, 32)?);
        let low = self.packed_with(Or, integers, low, low_one)?;
        let high = self.packed_with(Xor, integers, high, high_one | bias)?;
        let high = self.packed_with(Subtract, format, high, high_one | bias | 1 << 20)?;
        self.packed(Add, format, &[high, low])
    }

    pub fn floats_to_integers(&mut self, vector: &Vector, sign: Sign, bits: u8) -> Option<Vector> {
        if bits >= 32
            && let Some(integers) = self.convert_natively(vector, Scalar::Integer(bits), sign)
        {
            return Some(integers);
        }
        let plain = (bits <= 32).then(|| self.convert_natively(vector, I32, Signed))??;
        if bits < 32 {
            // What does not fit is poison, and may as well saturate.
            return self.saturate_vector(&plain, bits, sign).or_else(|| self.truncate_vector(&plain, bits));
        }
        // From 2^31 on, the plain conversion gives just that bit.
        let half_range = self.repeated_like(vector, vector.element.power_of_two(31) as u64);
        let excess = self.vector_operation(Subtract, [vector, &half_range])?;
        let excess = self.convert_natively(&excess, I32, Signed)?;
        self.each_piece([&plain, &excess], |builder, format, [plain, excess]| {
            let is_large = builder.signs(format, plain)?;
            let rest = builder.packed(And, format, &[excess, is_large])?;
            builder.packed(Or, format, &[plain, rest])
        })
    }
}
