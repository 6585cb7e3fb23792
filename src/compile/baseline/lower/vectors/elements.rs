//! Single elements: into vectors, and out of them.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::{Format, Pieces, Range, Vector};
use crate::compile::baseline::Result;
use crate::compile::baseline::lir::{Binary, Class, Inst, Operand, Var};
use crate::compile::baseline::lower::{Builder, Scalar, Words, ZERO};

/// For the scalars that were elements: the register, the position in it, and the bits. A vector that is taken apart for a call
/// or an aggregate, and put together again in the same block, then costs nothing.
pub type Origins = HashMap<Var, (Operand, usize, u8)>;

/// What a vector of so many bytes is moved in, to and from integers.
fn word_for(size: usize) -> Scalar {
    Scalar::Integer(if size > 4 { 64 } else { 32 })
}

impl Builder {
    pub fn element_of(&mut self, vector: &Vector, index: usize) -> Operand {
        let size = vector.bits() / 8;
        let (piece, at) = self.locate(vector, index * usize::from(size));
        self.element_in(vector.element, piece, at)
    }

    /// The one that begins at a byte of a register.
    pub(super) fn element_in(&mut self, element: Scalar, piece: Operand, at: usize) -> Operand {
        let format = Format { element, class: Class::WideVector };
        if let Some(number) = self.numbers_in(format, piece).and_then(|mut numbers| numbers.nth(at / format.size())) {
            return Operand::Constant(number);
        }
        let class = Format::of_scalar(element).map_or(Class::Integer, |format| format.class);
        let loaded = self.load_again(piece, at, format.size() as u8, class);
        let value = loaded.unwrap_or_else(|| self.native_element(element, piece, at));
        if let Operand::Var(var) = value {
            self.origins.insert(var, (piece, at, format.bits()));
        }
        value
    }

    pub fn with_element(&mut self, vector: &Vector, index: usize, value: Operand) -> Vector {
        let (format, mut pieces) = (self.format_of(vector), vector.pieces.clone());
        let piece = &mut pieces[index / format.count()];
        *piece = self.native_insertion(format, *piece, index % format.count() * format.size(), value);
        Vector::new(vector.element, vector.count, pieces)
    }

    /// A vector of which only the first element is defined.
    pub fn beginning_with(&mut self, element: Scalar, count: usize, value: Operand) -> Vector {
        let (first, size) = (self.native_vector_of(element, value), count * usize::from(element.bits() / 8));
        Vector::new(element, count, self.spans(size).map(|_| first).collect())
    }

    pub fn assemble(&mut self, element: Scalar, values: &[Operand]) -> Vector {
        let unit = usize::from(element.bits() / 8);
        let numbers =
            values.iter().map(|&value| if let Operand::Constant(number) = value { Some(number) } else { None });
        if let Some(numbers) = numbers.collect::<Option<SmallVec<[u64; 32]>>>() {
            return self.constant_vector(element, &numbers);
        }
        let spans = self.spans(values.len() * unit);
        let pieces = spans.map(|(start, size)| self.assemble_piece(element, &values[start / unit..][..size / unit]));
        Vector::new(element, values.len(), pieces.collect())
    }

    fn assemble_piece(&mut self, element: Scalar, values: &[Operand]) -> Operand {
        let format = Format { element, class: Class::Vector };
        let source = |value| match value {
            Operand::Var(_) if matches!(self.recent_definition(value), Inst::Nothing) => None,
            Operand::Var(var) => self.origins.get(&var).filter(|it| it.2 == format.bits()).map(|it| (it.0, it.1)),
            Operand::Constant(_) => Some((value, 0)),
            _ => None,
        };
        let (unit, sources) = (format.size(), values.iter().map(|&value| source(value)));
        if let Some(sources) = sources.collect::<Option<SmallVec<[_; 8]>>>() {
            return self.rearrange(values.len() * unit, unit, |at| Some(sources[at / unit]));
        } else if values.len() > format.count() {
            let (low, high) = values.split_at(format.count());
            let (low, high) = (self.assemble_piece(element, low), self.assemble_piece(element, high));
            return self.join_halves(low, high);
        }
        let first = self.native_vector_of(element, values[0]);
        let rest = values.iter().enumerate().skip(1);
        rest.fold(first, |piece, (index, &value)| self.native_insertion(format, piece, index * unit, value))
    }

    /// Its bits, with anything above them.
    pub fn vector_to_words(&mut self, vector: &Vector) -> Words {
        let word = word_for(vector.size());
        let words = Vector::new(word, vector.size().div_ceil(8), vector.pieces.clone());
        (0..words.count).map(|index| self.element_of(&words, index)).collect()
    }

    pub fn vector_from_words(&mut self, element: Scalar, count: usize, words: &[Operand]) -> Vector {
        let word = word_for(count * usize::from(element.bits() / 8));
        Vector::new(element, count, self.assemble(word, words).pieces)
    }

    /// For an index that is not constant. One that is out of range gives any element.
    pub fn element_at(&mut self, vector: &Vector, index: Operand) -> Result<Operand> {
        let (_, place) = self.in_memory(vector, index)?;
        Ok(self.load(vector.element, place).low)
    }

    pub fn with_element_at(&mut self, vector: &Vector, index: Operand, value: Operand) -> Result<Vector> {
        let (start, place) = self.in_memory(vector, index)?;
        self.store(vector.element, place, value.into());
        Ok(self.load_vector(vector.element, vector.count, start))
    }

    /// Copies a vector to the frame. Gives its address, and that of an element.
    fn in_memory(&mut self, vector: &Vector, index: Operand) -> Result<(Operand, Operand)> {
        let (count, unit) = (vector.count.next_power_of_two() as u64, u64::from(vector.bits() / 8));
        let start = self.allocate(count * unit, 16)?;
        self.store_vector(vector, start);
        let index = self.binary(Binary::And, false, index, Operand::Constant(count - 1));
        Ok((start, self.index(start, index, unit)))
    }

    /// Variables that a vector can be assigned to, piece by piece.
    pub fn vector_variables(&mut self, element: Scalar, count: usize) -> Vector {
        let size = count * usize::from(element.bits() / 8);
        let class = self.piece_class(size);
        Vector::new(
            element,
            count,
            self.spans(size).map(|_| Operand::Var(self.variable(class, 64))).collect::<Pieces>(),
        )
    }

    /// A mask from booleans.
    pub fn assemble_mask(&mut self, bits: u8, booleans: &[Operand]) -> Vector {
        let spread: SmallVec<[_; 32]> = booleans.iter().map(|&it| self.spread_boolean(it, bits)).collect();
        self.assemble(Scalar::Integer(bits), &spread).within(Range::MASK)
    }

    /// As an element of a mask.
    pub fn spread_boolean(&mut self, boolean: Operand, bits: u8) -> Operand {
        self.arithmetic(Binary::Subtract, bits, ZERO.into(), boolean.into()).low
    }
}
