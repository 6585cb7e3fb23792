//! Rearranges the elements of vectors, one piece of the result at a time.

use super::{Pattern, Pick, Pieces, Range, Vector, class_for};
use crate::compile::baseline::lir::Operand;
use crate::compile::baseline::lower::{Builder, Scalar, ZERO};

/// A register and a position in it, in bytes. `None` stands for anything.
pub type Source = Option<(Operand, usize)>;

impl Builder {
    /// A register that begins with `size` bytes. `source` gets the position of each `unit` of them.
    pub fn rearrange(&mut self, size: usize, unit: usize, source: impl Fn(usize) -> Source) -> Operand {
        // Most often it is a register as it is.
        if let Some((first @ Operand::Var(_), 0)) = source(0)
            && (unit..size).step_by(unit).all(|at| source(at) == Some((first, at)))
        {
            return first;
        }
        let (mut picks, mut constants, class) = ([Pick::Any; 32], [None; 32], class_for(size));
        for start in (0..size).step_by(unit) {
            let Some((operand, from)) = source(start) else { continue };
            let bytes =
                self.constant_bytes(operand).map(|bytes| (bytes, bytes[from..][..unit].iter().all(|&it| it == 0)));
            for (to, from) in (start..start + unit).zip(from..) {
                match (operand, bytes) {
                    (Operand::Var(var), _) => picks[to] = Pick::of(var, from),
                    (_, Some((bytes, false))) => constants[to] = Some(bytes[from]),
                    _ => picks[to] = Pick::Zero,
                }
            }
        }
        // The constants become one more source, in which each is already in its place.
        if constants.iter().any(Option::is_some) {
            let literal = self.bytes(size, |at| constants[at].unwrap_or(0));
            if picks.iter().all(|pick| pick.origin().is_none()) {
                return literal;
            }
            let var = self.as_variable(literal, class);
            for (at, pick) in picks.iter_mut().enumerate() {
                if constants[at].is_some() || *pick == Pick::Zero {
                    *pick = Pick::of(var, at);
                }
            }
        }
        self.native_shuffle(&Pattern::new(class.size().into(), |at| picks[at]))
    }

    /// A vector from the source of each element, by its index.
    pub(super) fn collect_elements(
        &mut self,
        element: Scalar,
        count: usize,
        source: impl Fn(usize) -> Source,
    ) -> Vector {
        let unit = usize::from(element.bits() / 8);
        let pieces =
            self.spans(count * unit).map(|(start, size)| self.rearrange(size, unit, |at| source((start + at) / unit)));
        Vector::new(element, count, pieces.collect())
    }

    /// The source of each element of some vectors of one type, as if they were one.
    pub(super) fn sources_in<'v>(&self, vectors: &'v [Vector]) -> impl Fn(usize) -> Source + use<'v> {
        let (format, count) = (self.format_of(&vectors[0]), vectors[0].count);
        let (size, in_piece) = (format.size(), format.count());
        move |index| {
            let (vector, index) = (vectors.get(index / count)?, index % count);
            Some((vector.pieces[index / in_piece], index % in_piece * size))
        }
    }

    /// Picks elements from some vectors of one type. Where there is no index, it gives anything, or a mask's false.
    pub fn shuffle(&mut self, vectors: &[Vector], indices: &[Option<usize>]) -> Vector {
        let range = vectors.iter().fold(vectors[0].range, |range, vector| range.union(vector.range));
        let (source, filler) = (self.sources_in(vectors), Range::MASK.contains(range).then_some((ZERO, 0)));
        let shuffled =
            self.collect_elements(vectors[0].element, indices.len(), |to| indices[to].and_then(&source).or(filler));
        match filler {
            Some(_) => shuffled.within(Range::MASK),
            None if indices.contains(&None) => shuffled,
            None => shuffled.within(range),
        }
    }

    pub fn subvector(&mut self, vector: &Vector, first: usize, count: usize) -> Vector {
        let source = self.sources_in(std::slice::from_ref(vector));
        self.collect_elements(vector.element, count, |index| source(first + index)).within(vector.range)
    }

    /// A register that begins with some elements of a vector. They may be more than a piece has.
    pub fn register_of(&mut self, vector: &Vector, first: usize, count: usize) -> Operand {
        let count = count.min(vector.count - first);
        let unit = usize::from(vector.bits() / 8);
        let (piece, at) = self.locate(vector, first * unit);
        if at != 0
            && count * unit >= 4
            && let size = (count * unit).next_power_of_two()
            && let Some(loaded) = self.load_again(piece, at, size as u8, class_for(size))
        {
            return loaded;
        }
        match *self.subvector(vector, first, count).pieces {
            [low, high] => self.join_halves(low, high),
            ref pieces if count * unit <= 16 => self.half(pieces[0], 0),
            ref pieces => pieces[0],
        }
    }

    /// The vector in some registers, of which each has `each` elements and the last the rest.
    pub fn vector_in(&mut self, element: Scalar, count: usize, registers: &[Operand], each: usize) -> Vector {
        let unit = usize::from(element.bits() / 8);
        self.collect_elements(element, count, |index| Some((registers[index / each], index % each * unit)))
    }

    pub fn splat(&mut self, element: Scalar, count: usize, value: Operand) -> Vector {
        if let Operand::Constant(number) = value {
            return self.constant_vector(element, &vec![number; count]);
        }
        let first = self.native_vector_of(element, value);
        self.collect_elements(element, count, |_| Some((first, 0)))
    }

    /// The same vector, in which even what was undefined stays as it is.
    pub fn freeze(&mut self, vector: &Vector) -> Option<Vector> {
        let format = self.format_of(vector).integers(8);
        // A variable loses whatever lies beyond its class when it is spilled, and a wide one may be looked through to such.
        let pieces = vector.pieces.iter().map(|&piece| match piece {
            Operand::Var(_) => self.native(super::Packed::Or, format, &[piece; 2]),
            _ => Some(piece),
        });
        Some(Vector { pieces: pieces.collect::<Option<Pieces>>()?, ..*vector })
    }
}
