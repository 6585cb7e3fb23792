//! Loads and stores of vectors: whole, under a mask, and from many addresses. None touches a byte that the IR does not.

use super::{Format, Packed, Pieces, Vector, class_for};
use crate::compile::baseline::lir::{Address, Class, Effect, Inst, Operand};
use crate::compile::baseline::lower::{Builder, Scalar};

/// The addresses `base + (index << shift)`, for each of some signed integers of 32 or 64 bits.
pub struct Indices {
    pub base: Operand,
    pub vector: Vector,
    pub shift: u8,
}

/// Splits so many bytes into powers of two, the largest first. Each has its offset.
fn chunks(size: usize) -> impl Iterator<Item = (usize, u8)> {
    (0..6).rev().filter(move |bit| size >> bit & 1 != 0).map(move |bit| (size >> (bit + 1) << (bit + 1), 1 << bit))
}

impl Builder {
    pub fn load_vector(&mut self, element: Scalar, count: usize, pointer: Operand) -> Vector {
        let spans = self.spans(count * usize::from(element.bits() / 8));
        Vector::new(element, count, spans.map(|(start, size)| self.load_bytes(pointer, start, size)).collect())
    }

    /// Up to 32, into one register.
    fn load_bytes(&mut self, pointer: Operand, start: usize, size: usize) -> Operand {
        if (17..32).contains(&size) {
            let (low, high) = (self.load_bytes(pointer, start, 16), self.load_bytes(pointer, start + 16, size - 16));
            return self.join_halves(low, high);
        }
        chunks(size).fold(pointer, |piece, (at, size)| {
            if at == 0 && size >= 4 {
                return self.load_piece(pointer, start as u64, size, class_for(size.into()));
            }
            let (element, value) =
                (Scalar::Integer(8 * size), self.load_piece(pointer, (start + at) as u64, size, Class::Integer));
            if at == 0 {
                self.native_vector_of(element, value)
            } else {
                self.native_insertion(Format { element, class: Class::Vector }, piece, at, value)
            }
        })
    }

    pub fn store_vector(&mut self, vector: &Vector, pointer: Operand) {
        for (&piece, (start, size)) in vector.pieces.iter().zip(self.spans(vector.size())) {
            for (at, size) in chunks(size) {
                let value = match size {
                    // The variable tells the CPU's code that a register of this class is in use.
                    32 => Operand::Var(self.as_variable(piece, Class::WideVector)),
                    16 => piece,
                    8 => self.element_in(Scalar::Double, piece, at),
                    4 => self.element_in(Scalar::Float, piece, at),
                    _ => self.element_in(Scalar::Integer(8 * size), piece, at),
                };
                self.store_piece(pointer, (start + at) as u64, size, value);
            }
        }
    }

    /// Whether the last instruction is the load of an operand.
    pub fn is_just_loaded(&self, operand: Operand) -> bool {
        matches!(self.function.insts.last(), Some(&Inst::Load { to, .. }) if operand == Operand::Var(to))
    }

    /// If an operand has just been loaded, loads a part of it alone. That is cheaper than moving the part down, and often
    /// becomes the operand of its user.
    pub fn load_again(&mut self, operand: Operand, offset: usize, size: u8, class: Class) -> Option<Operand> {
        let (&Inst::Load { size: loaded, address, .. }, position) = self.definition(operand) else { return None };
        let since = &self.function.insts[position as usize..];
        if offset + usize::from(size) > loaded.into()
            || since.len() > self.recent_instructions().len()
            || !since.iter().all(leaves_memory)
        {
            return None;
        }
        let address = Address { displacement: address.displacement.checked_add(offset as i32)?, ..address };
        Some(self.define_as(class, 8 * size.min(8), |to| Inst::Load { to, size, class, address }))
    }

    /// A mask of some width, with nothing set beyond its end.
    fn exact_mask(&mut self, mask: &Vector, bits: u8) -> Option<Vector> {
        let mut mask = self.resize_mask(mask, bits)?;
        let (format, size) = (self.format_of(&mask), self.spans(mask.size()).last()?.1);
        if size < format.class.size().into() {
            let (last, inside) = (mask.pieces.last_mut()?, self.bytes(size, |_| 0xff));
            *last = self.packed(Packed::And, format, &[*last, inside])?;
        }
        Some(mask)
    }

    fn address_at(&mut self, pointer: Operand, offset: usize) -> Address {
        let pointer = self.offset(pointer, offset as i64);
        self.address(pointer)
    }

    /// The elements outside the mask are zero.
    pub fn load_masked(&mut self, element: Scalar, pointer: Operand, mask: &Vector) -> Option<Vector> {
        let mask = self.has_masked_accesses(element).then(|| self.exact_mask(mask, element.bits()))??;
        let (format, spans) = (self.format_of(&mask), self.spans(mask.size()));
        let pieces = mask.pieces.iter().zip(spans).map(|(&piece, (start, _))| {
            let address = self.address_at(pointer, start);
            self.native_masked_load(format, address, piece)
        });
        Some(Vector::new(element, mask.count, pieces.collect()))
    }

    pub fn store_masked(&mut self, vector: &Vector, pointer: Operand, mask: &Vector) -> Option<()> {
        let mask = self.has_masked_accesses(vector.element).then(|| self.exact_mask(mask, vector.bits()))??;
        for (index, (start, _)) in self.spans(mask.size()).enumerate() {
            let address = self.address_at(pointer, start);
            self.native_masked_store(self.format_of(&mask), address, mask.pieces[index], vector.pieces[index]);
        }
        Some(())
    }

    /// The elements outside the mask are those of `kept`.
    pub fn gather(&mut self, indices: &Indices, mask: &Vector, kept: &Vector) -> Option<Vector> {
        let (element, count, index_bits) = (kept.element, kept.count, indices.vector.bits());
        let mask = self.has_gather(element).then(|| self.resize_mask(mask, element.bits()))??;
        let widest = usize::from(index_bits.max(element.bits()) / 8);
        let format = Format { element, class: self.piece_class(count * widest) };
        let (each, mut gathered) = (usize::from(format.class.size()) / widest, Pieces::new());
        for first in (0..count).step_by(each) {
            let [index, mut mask, kept] = [&indices.vector, &mask, kept].map(|it| self.register_of(it, first, each));
            if count - first < each {
                let inside = self.bytes((count - first) * format.size(), |_| 0xff);
                mask = self.packed(Packed::And, format.integers(8), &[mask, inside])?;
            }
            let index = Some((self.as_variable(index, format.class), indices.shift));
            gathered.push(self.native_gather(
                format,
                index_bits,
                Address { base: indices.base, index, displacement: 0 },
                [mask, kept],
            ));
        }
        Some(self.vector_in(element, count, &gathered, each))
    }
}

/// Whether a load can be moved from before an instruction to after it. A volatile one is followed by [`Inst::Keep`].
pub fn leaves_memory(inst: &Inst) -> bool {
    match *inst {
        Inst::Load { .. } | Inst::Address { .. } | Inst::Copy { .. } | Inst::Binary { .. } | Inst::Unary { .. } => true,
        Inst::Compare { .. } | Inst::Flag { .. } | Inst::Select { .. } => true,
        Inst::Machine { effect, .. } => effect != Effect::Other,
        _ => false,
    }
}
