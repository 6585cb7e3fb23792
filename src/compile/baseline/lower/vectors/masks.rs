//! Vectors of `i1`: how they choose, and how they turn into bits and back.

use smallvec::SmallVec;

use super::Packed::{And, Equal, ShiftBy};
use super::floats::bitwise;
use super::{Direction, Range, Sign, Vector};
use crate::compile::baseline::lir::{Binary, Operand};
use crate::compile::baseline::lower::{Builder, Scalar, Words, ZERO};

impl Builder {
    /// For a mask that no comparison has given a width. It is a guess at the width of what the mask will choose from.
    pub fn usual_mask_bits(&self, count: usize) -> u8 {
        let register_bits = 8 * usize::from(self.widest_vector().size());
        (register_bits / count.next_power_of_two()).clamp(8, 32) as u8
    }

    pub fn resize_mask(&mut self, mask: &Vector, bits: u8) -> Option<Vector> {
        self.resize_vector(mask, bits, Sign::Signed)
    }

    /// Two masks in one width. A constant is free to change.
    pub fn align_masks(&mut self, x: &Vector, y: &Vector) -> Option<[Vector; 2]> {
        let bits = if matches!(x.pieces[0], Operand::Var(_)) { x.bits() } else { y.bits() };
        Some([self.resize_mask(x, bits)?, self.resize_mask(y, bits)?])
    }

    /// From the lowest bit of each element.
    pub fn mask_of_odd(&mut self, vector: &Vector) -> Option<Vector> {
        let raised = self.vector_operation(ShiftBy(Direction::Left, vector.bits() - 1), [vector])?;
        Some(self.each_piece([&raised], |builder, format, [x]| builder.signs(format, x))?.within(Range::MASK))
    }

    pub fn select_elements(&mut self, mask: &Vector, if_true: &Vector, if_false: &Vector) -> Option<Vector> {
        if let Some(choices) = self.numbers_of(mask) {
            let index = |(index, &choice): (usize, &u64)| Some(index + if choice == 0 { mask.count } else { 0 });
            let indices: SmallVec<[_; 32]> = choices.iter().enumerate().map(index).collect();
            return Some(self.shuffle(&[if_true.clone(), if_false.clone()], &indices));
        }
        let mask = self.resize_mask(mask, if_true.bits())?;
        let chosen = self.each_piece([if_true, if_false, &mask], |builder, format, [if_true, if_false, mask]| {
            builder.blend(bitwise(format), mask, if_true, if_false)
        });
        Some(chosen?.within(if_true.range.union(if_false.range)))
    }

    /// A bit for each element, and zeros above.
    pub fn mask_to_bits(&mut self, mask: &Vector) -> Option<Words> {
        let (format, mut words) = (self.format_of(mask), Words::from_elem(ZERO, mask.count.div_ceil(64)));
        for (&piece, first) in mask.pieces.iter().zip((0..).step_by(format.count())) {
            let Some(signs) = self.native_signs(format, piece) else {
                let narrower = self.resize_mask(mask, Some(mask.bits() / 2).filter(|&bits| bits >= 8)?)?;
                return self.mask_to_bits(&narrower);
            };
            let signs = self.mask(signs, format.count().min(mask.count - first) as u8);
            let raised = self.binary(Binary::ShiftLeft, true, signs, Operand::Constant(first as u64 % 64));
            words[first / 64] = self.binary(Binary::Or, true, words[first / 64], raised);
        }
        Some(words)
    }

    /// Each element gets the part of the bits that has its own, and tests that.
    pub fn mask_from_bits(&mut self, count: usize, words: &[Operand]) -> Option<Vector> {
        let bits = self.usual_mask_bits(count);
        let (element, width) = (Scalar::Integer(bits), usize::from(bits));
        let registers: SmallVec<[_; 2]> =
            words.iter().map(|&it| self.native_vector_of(Scalar::Integer(64), it)).collect();
        let parts = self
            .collect_elements(element, count, |index| Some((registers[index / 64], index % 64 / width * width / 8)));
        let own: SmallVec<[u64; 32]> = (0..count).map(|index| 1 << (index % width)).collect();
        let own = self.constant_vector(element, &own);
        let tested = self.vector_operation(And, [&parts, &own])?;
        Some(self.vector_operation(Equal, [&tested, &own])?.within(Range::MASK))
    }
}
