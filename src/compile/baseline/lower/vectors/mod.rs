//! Vectors in vector registers, for any CPU.
//!
//! A [`Vector`] is a run of *pieces*, each a register. A long one is split, and a short one, or the end of a long one,
//! leaves the rest of its register undefined. A vector of `i1` is a *mask*: integers with all bits set or all clear, as
//! wide as the comparison that made them. Masks are resized only where two widths meet.
//!
//! The CPU's code has the methods of [`Builder`] with `native` in their names. Whatever operation it lacks is composed of
//! others here, and a function that can do neither gives `None`. Its caller then takes the vector apart into scalars.
//! Instructions that were added on the way go unused and are dropped, as are those of a longer way that a later
//! instruction finds a short cut around.

mod conversions;
mod elements;
mod floats;
mod integers;
mod masks;
mod memory;
mod operations;
mod patterns;
mod ranges;
mod shifts;
mod shuffles;

use smallvec::SmallVec;

pub use self::elements::Origins;
pub use self::memory::{Indices, leaves_memory};
pub use self::operations::{Direction, Packed, Rounding, Sign};
pub use self::patterns::{Pattern, Pick};
pub use self::ranges::Range;
use super::{Builder, Scalar, ones};
use crate::compile::baseline::lir::{Class, Inst, Operand, Var};

pub type Pieces = SmallVec<[Operand; 4]>;

#[derive(Clone)]
pub struct Vector {
    /// Of 8, 16, 32 or 64 bits.
    pub element: Scalar,
    pub count: usize,
    pub pieces: Pieces,
    /// Of its elements, as signed integers.
    pub range: Range,
}

/// How an operation sees a register. In [`Class::Float`] there is one element.
#[derive(Clone, Copy)]
pub struct Format {
    pub element: Scalar,
    pub class: Class,
}

/// For so many bytes, of up to 32.
pub fn class_for(size: usize) -> Class {
    if size > 16 { Class::WideVector } else { Class::Vector }
}

impl Format {
    pub fn bits(self) -> u8 {
        self.element.bits()
    }

    /// Of an element, in bytes.
    pub fn size(self) -> usize {
        usize::from(self.bits() / 8)
    }

    /// Of the elements in a register.
    pub fn count(self) -> usize {
        if self.class == Class::Float { 1 } else { usize::from(self.class.size()) / self.size() }
    }

    /// The same register as integers of some width.
    pub fn integers(self, bits: u8) -> Format {
        Format { element: Scalar::Integer(bits), ..self }
    }

    fn all_ones(self) -> u64 {
        ones(self.bits()) as u64
    }

    fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }
}

impl Vector {
    pub fn new(element: Scalar, count: usize, pieces: Pieces) -> Vector {
        Vector { element, count, pieces, range: Range::of(element.bits(), Sign::Signed) }
    }

    pub fn bits(&self) -> u8 {
        self.element.bits()
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.count * usize::from(self.bits() / 8)
    }

    /// The same bytes as other elements.
    pub fn cast(&self, element: Scalar) -> Vector {
        Vector::new(element, self.size() / usize::from(element.bits() / 8), self.pieces.clone())
    }

    /// With the knowledge that its elements are in a range, unless that is more than they can hold.
    pub fn within(self, range: Range) -> Vector {
        let whole = Range::of(self.bits(), Sign::Signed);
        Vector { range: if whole.contains(range) { range } else { whole }, ..self }
    }
}

impl Builder {
    /// Of the pieces of a vector of so many bytes.
    pub fn piece_class(&self, size: usize) -> Class {
        if size > 16 { self.widest_vector() } else { Class::Vector }
    }

    pub fn format_of(&self, vector: &Vector) -> Format {
        Format { element: vector.element, class: self.piece_class(vector.size()) }
    }

    /// For each piece of a vector of so many bytes, the first of those that it has and their number.
    pub fn spans(&self, size: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
        let step = usize::from(self.piece_class(size).size());
        (0..size).step_by(step).map(move |start| (start, step.min(size - start)))
    }

    /// The piece that has a byte of a vector, and its position there.
    fn locate(&self, vector: &Vector, byte: usize) -> (Operand, usize) {
        let step = usize::from(self.piece_class(vector.size()).size());
        (vector.pieces[byte / step], byte % step)
    }

    /// Works piece by piece on vectors of one size. The result has the first one's elements.
    pub fn each_piece<const N: usize>(
        &mut self,
        vectors: [&Vector; N],
        mut operation: impl FnMut(&mut Builder, Format, [Operand; N]) -> Option<Operand>,
    ) -> Option<Vector> {
        let (first, format) = (vectors[0], self.format_of(vectors[0]));
        if vectors.iter().any(|it| it.pieces.len() != first.pieces.len()) {
            return None;
        }
        let pieces = (0..first.pieces.len()).map(|index| operation(self, format, vectors.map(|it| it.pieces[index])));
        Some(Vector::new(first.element, first.count, pieces.collect::<Option<_>>()?))
    }

    /// The last few of this block, which is as far as a search goes.
    pub fn recent_instructions(&self) -> &[Inst] {
        const MOST: usize = 48;
        let block = &self.function.insts[self.block_start as usize..];
        &block[block.len().saturating_sub(MOST)..]
    }

    pub fn as_variable(&mut self, operand: Operand, class: Class) -> Var {
        let Operand::Var(var) = operand else {
            let copy = self.define_as(class, 64, |to| Inst::Copy { to, from: operand });
            return self.as_variable(copy, class);
        };
        var
    }

    /// A constant of so many bytes.
    pub fn bytes(&mut self, size: usize, mut byte: impl FnMut(usize) -> u8) -> Operand {
        self.literal(&std::array::from_fn::<u8, 32, _>(|at| if at < size { byte(at) } else { 0 }))
    }

    pub fn constant_bytes(&self, operand: Operand) -> Option<[u8; 32]> {
        match operand {
            Operand::Literal(index) => Some(self.function.literals[index as usize]),
            Operand::Constant(number) => Some(std::array::from_fn(|at| number.unbounded_shr(8 * at as u32) as u8)),
            _ => None,
        }
    }

    /// A constant register, from the element at each index.
    fn constant_piece(&mut self, format: Format, element: impl Fn(usize) -> u64) -> Operand {
        if format.class == Class::Float {
            return Operand::Constant(element(0));
        }
        let mut bytes = [0; 32];
        for (index, place) in bytes.chunks_mut(format.size()).take(format.count()).enumerate() {
            place.copy_from_slice(&element(index).to_le_bytes()[..format.size()]);
        }
        self.literal(&bytes)
    }

    /// A constant register whose elements are all the same.
    pub fn repeated(&mut self, format: Format, element: u64) -> Operand {
        self.constant_piece(format, |_| element)
    }

    /// The elements of a constant register.
    fn numbers_in(&self, format: Format, operand: Operand) -> Option<impl Iterator<Item = u64> + use<>> {
        let (bytes, size) = (self.constant_bytes(operand)?, format.size());
        let number =
            move |index| bytes[index * size..][..size].iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
        Some((0..format.count()).map(number))
    }

    /// The inverse of [`Builder::repeated`].
    pub fn repeated_in(&self, format: Format, operand: Operand) -> Option<u64> {
        let mut numbers = self.numbers_in(format, operand)?;
        let first = numbers.next()?;
        numbers.all(|number| number == first).then_some(first)
    }

    /// The last element fills the rest of its register, so that equal elements make a register of equal elements.
    pub fn constant_vector(&mut self, element: Scalar, numbers: &[u64]) -> Vector {
        let (count, size) = (numbers.len(), usize::from(element.bits() / 8));
        let format = Format { element, class: self.piece_class(count * size) };
        let pieces = numbers.chunks(format.count());
        let pieces = pieces.map(|numbers| self.constant_piece(format, |index| numbers[index.min(numbers.len() - 1)]));
        Vector::new(element, count, pieces.collect()).within(Range::around(numbers, element.bits()))
    }

    /// A constant with a vector's elements and length.
    pub fn repeated_like(&mut self, vector: &Vector, number: u64) -> Vector {
        let piece = self.repeated(self.format_of(vector), number);
        let pieces = SmallVec::from_elem(piece, vector.pieces.len());
        Vector::new(vector.element, vector.count, pieces).within(Range::around(&[number], vector.bits()))
    }

    /// The elements of a constant.
    pub fn numbers_of(&self, vector: &Vector) -> Option<SmallVec<[u64; 32]>> {
        let mut numbers = SmallVec::new();
        for &piece in &vector.pieces {
            numbers.extend(self.numbers_in(self.format_of(vector), piece)?);
        }
        numbers.truncate(vector.count);
        Some(numbers)
    }
}
