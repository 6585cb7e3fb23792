//! Loads, stores and atomics, and the packing of scalars into bits.

use smallvec::SmallVec;

use super::{Builder, Scalar, Value, ZERO};
use crate::compile::baseline::lir::Binary::{self, *};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Class, Inst, Ordering, Relation};

/// A string of bits, 64 to a word, from the lowest.
pub type Words = SmallVec<[Operand; 4]>;

/// What an atomic update does with the old value and its operand.
#[derive(Clone, Copy)]
pub enum Update {
    Exchange,
    Arithmetic(Binary),
    NotAnd,
    /// Keeps the one that stands in this relation to the other, as signed numbers or not.
    Prefer(Relation, bool),
    Float(Binary),
    FloatExtreme(super::Extreme),
    /// Counts up to the operand and then from zero, or down to zero and then from the operand.
    Wrapping(Binary),
    /// Subtracts if it can. If not, the result is zero when this is set, and else unchanged.
    TrySubtract(bool),
}

/// The offsets and sizes of the accesses that cover some bytes.
pub fn pieces(size: u64) -> impl Iterator<Item = (u64, u8)> + Clone {
    let piece = move |offset: u64| (offset < size).then(|| (offset, 1 << (size - offset).min(8).ilog2()));
    std::iter::successors(piece(0), move |&(offset, size)| piece(offset + u64::from(size)))
}

impl Builder {
    #[inline(always)]
    pub fn load_piece(&mut self, pointer: Operand, offset: u64, size: u8, class: Class) -> Operand {
        let pointer = if offset == 0 { pointer } else { self.offset(pointer, offset as i64) };
        let address = self.address(pointer);
        self.define_as(class, 8 * size.min(8), |to| Inst::Load { to, size, class, address })
    }

    #[inline(always)]
    pub fn store_piece(&mut self, pointer: Operand, offset: u64, size: u8, from: Operand) {
        let pointer = if offset == 0 { pointer } else { self.offset(pointer, offset as i64) };
        let from = if size < 8 { self.low_bits(from, 8 * size) } else { from };
        self.push(Inst::Store { from, size, address: self.address(pointer) });
    }

    #[inline(always)]
    pub fn load(&mut self, scalar: Scalar, pointer: Operand) -> Value {
        match scalar {
            Scalar::Integer(bits @ (8 | 16 | 32 | 64)) => self.load_piece(pointer, 0, bits / 8, Class::Integer).into(),
            Scalar::Float | Scalar::Double => self.load_piece(pointer, 0, scalar.bits() / 8, Class::Float).into(),
            _ => {
                let words = self.load_words(pointer, scalar.bits().div_ceil(8).into());
                self.unpack(&words, 0, scalar)
            }
        }
    }

    #[inline(always)]
    pub fn store(&mut self, scalar: Scalar, pointer: Operand, value: Value) {
        match scalar.bits() {
            bits @ (1 | 8 | 16 | 32 | 64) => self.store_piece(pointer, 0, bits.div_ceil(8), value.low),
            bits => self.store_words(pointer, bits.div_ceil(8).into(), &[value.low, value.high]),
        }
    }

    /// Stores to a scratch slot, and returns its offset.
    pub fn stash(&mut self, index: usize, scalar: Scalar, value: Value) -> i32 {
        let slot = self.scratch(index);
        self.store(scalar, Operand::Frame(slot), value);
        slot
    }

    pub fn load_words(&mut self, pointer: Operand, size: u64) -> Words {
        let mut words = Words::new();
        for (offset, size) in pieces(size) {
            let piece = self.load_piece(pointer, offset, size, Class::Integer);
            self.deposit(&mut words, 8 * offset, 8 * size, piece);
        }
        words
    }

    pub fn store_words(&mut self, pointer: Operand, size: u64, words: &[Operand]) {
        for (offset, size) in pieces(size) {
            let word = words.get(offset as usize / 8).copied().unwrap_or(ZERO);
            let piece = self.binary(ShiftRight, true, word, Constant(8 * offset));
            self.store_piece(pointer, offset, size, piece);
        }
    }

    /// Puts a scalar at a position where the bits are still zero.
    pub fn pack(&mut self, words: &mut Words, position: u64, scalar: Scalar, value: Value) {
        let (value, bits) = (self.bits_of(scalar, value), scalar.bits());
        self.deposit(words, position, bits.min(64), value.low);
        if bits > 64 {
            self.deposit(words, position + 64, bits - 64, value.high);
        }
    }

    pub fn unpack(&mut self, words: &[Operand], position: u64, scalar: Scalar) -> Value {
        let bits = scalar.bits();
        let low = self.extract(words, position, bits.min(64));
        Value { low, high: if bits > 64 { self.extract(words, position + 64, bits - 64) } else { ZERO } }
    }

    fn deposit(&mut self, words: &mut Words, position: u64, bits: u8, field: Operand) {
        let (index, shift) = (position as usize / 64, position % 64);
        words.resize(words.len().max((position + u64::from(bits)).div_ceil(64) as usize), ZERO);
        let raised = self.binary(ShiftLeft, true, field, Constant(shift));
        words[index] = self.binary(Or, true, words[index], raised);
        if shift + u64::from(bits) > 64 {
            words[index + 1] = self.binary(ShiftRight, true, field, Constant(64 - shift));
        }
    }

    fn extract(&mut self, words: &[Operand], position: u64, bits: u8) -> Operand {
        let (index, shift) = (position as usize / 64, position % 64);
        let mut field = self.binary(ShiftRight, true, words[index], Constant(shift));
        if shift + u64::from(bits) > 64 {
            let rest = self.binary(ShiftLeft, true, words[index + 1], Constant(64 - shift));
            field = self.binary(Or, true, field, rest);
        }
        self.mask(field, bits)
    }

    /// For a scalar of 1, 2, 4 or 8 bytes. Returns the old value, and whether it was replaced.
    pub fn compare_exchange(
        &mut self,
        bits: u8,
        ordering: Ordering,
        pointer: Operand,
        expected: Operand,
        value: Operand,
    ) -> (Operand, Operand) {
        let old = self.define(|to| Inst::CompareExchange { to, size: bits / 8, ordering, pointer, expected, value });
        let old = self.mask(old, bits);
        (old, self.compare_integers(Relation::EQUAL, false, bits, old.into(), expected.into()))
    }

    /// For a scalar of 1, 2, 4 or 8 bytes. Returns the old value.
    pub fn update_atomically(
        &mut self,
        update: Update,
        scalar: Scalar,
        ordering: Ordering,
        pointer: Operand,
        operand: Value,
    ) -> Value {
        let (bits, size) = (scalar.bits(), scalar.bits() / 8);
        let old = match update {
            Update::Exchange => self.define(|to| Inst::Exchange { to, size, ordering, pointer, value: operand.low }),
            Update::Arithmetic(operation @ (Add | Subtract)) => {
                let value = self.binary(operation, true, ZERO, operand.low);
                self.define(|to| Inst::FetchAdd { to, size, ordering, pointer, value })
            }
            _ => {
                let retry = self.label();
                self.place(retry);
                let old = self.load(Scalar::Integer(bits), pointer);
                let new = self.updated(update, scalar, old, operand);
                let (_, is_done) = self.compare_exchange(bits, ordering, pointer, old.low, new.low);
                self.branch(is_done, false, retry);
                return old;
            }
        };
        self.mask(old, bits).into()
    }

    pub fn updated(&mut self, update: Update, scalar: Scalar, old: Value, operand: Value) -> Value {
        let bits = scalar.bits();
        match update {
            Update::Exchange => operand,
            Update::Arithmetic(operation) => self.arithmetic(operation, bits, old, operand),
            Update::NotAnd => {
                let both = self.arithmetic(And, bits, old, operand);
                self.arithmetic(Xor, bits, both, Value::constant(u128::MAX, bits))
            }
            Update::Prefer(relation, is_signed) => self.prefer(relation, is_signed, bits, old, operand),
            Update::Float(operation) => self.float_arithmetic(operation, scalar, old, operand),
            Update::FloatExtreme(extreme) => self.extreme(extreme, scalar, old, operand),
            Update::Wrapping(operation) => {
                let stepped = self.arithmetic(operation, bits, old, Value::constant(1, bits));
                let (tested, restart) = if operation == Add { (old, Value::ZERO) } else { (stepped, operand) };
                let wraps = self.compare_integers(Relation::AT_LEAST, false, bits, tested, operand);
                self.select(wraps, restart, stepped)
            }
            Update::TrySubtract(saturates) => {
                let difference = self.arithmetic(Subtract, bits, old, operand);
                let can = self.compare_integers(Relation::AT_LEAST, false, bits, old, operand);
                self.select(can, difference, if saturates { Value::ZERO } else { old })
            }
        }
    }
}
