//! Copies and fills memory: a little with loads and stores, and more with the C library.

use super::memory::{Words, pieces};
use super::{Builder, POINTER, Scalar, ZERO};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Binary, Class, Domain, Inst, Relation};

/// The longest copy or fill that is written out.
const LONGEST: u64 = 256;

/// What is asked of a copy or a fill beyond its result.
#[derive(Clone, Copy, Default)]
pub struct Manner {
    pub may_overlap: bool,
    /// No byte is touched twice.
    pub is_volatile: bool,
    /// It calls nothing: it may be the C library's own code.
    pub is_inline: bool,
}

/// The offsets and sizes of accesses of up to `widest` bytes. If the last may overlap the one before, it takes fewer.
fn accesses(size: u64, widest: u64, is_exact: bool) -> impl Iterator<Item = (u64, u8)> + Clone {
    let step = 1 << size.clamp(1, widest).ilog2();
    let overlapping = (0..size.div_ceil(step)).map(move |index| ((index * step).min(size - step), step as u8));
    pieces(size).take_while(move |_| is_exact).chain(overlapping.take_while(move |_| !is_exact))
}

fn class_for(size: u8) -> Class {
    if size == 16 { Class::Vector } else { Class::Integer }
}

impl Builder {
    pub fn copy_memory(&mut self, to: Operand, from: Operand, size: Operand, may_overlap: bool) {
        self.copy_in_manner(to, from, size, Manner { may_overlap, ..Manner::default() });
    }

    pub fn copy_in_manner(&mut self, to: Operand, from: Operand, size: Operand, manner: Manner) {
        match size {
            Constant(size) if manner.may_overlap && size <= LONGEST / 4 => {
                let accesses = accesses(size, 16, manner.is_volatile);
                let loaded =
                    accesses.clone().map(|(offset, size)| self.load_piece(from, offset, size, class_for(size)));
                for ((offset, size), piece) in accesses.zip(Words::from_iter(loaded)) {
                    self.store_piece(to, offset, size, piece);
                }
            }
            Constant(size) if !manner.may_overlap && size <= LONGEST => {
                for (offset, size) in accesses(size, 16, manner.is_volatile) {
                    let piece = self.load_piece(from, offset, size, class_for(size));
                    self.store_piece(to, offset, size, piece);
                }
            }
            _ if manner.is_inline => self.store_each_byte(to, size, |this, index| {
                let source = this.index(from, index, 1);
                this.load(Scalar::Integer(8), source).low
            }),
            _ => {
                let arguments = [to, from, size].map(|argument| (POINTER, argument.into()));
                self.call_runtime(if manner.may_overlap { "memmove" } else { "memcpy" }, &arguments, POINTER);
            }
        }
    }

    pub fn fill_memory(&mut self, to: Operand, byte: Operand, size: Operand, manner: Manner) {
        let (filler, accesses) = match (byte, size) {
            (Constant(byte), Constant(size @ 16..=LONGEST)) if !manner.is_volatile => {
                let from = self.literal(&[byte as u8; 16]);
                (self.define_as(Class::Vector, 64, |to| Inst::Copy { to, from }), accesses(size, 16, false))
            }
            (_, Constant(size @ ..=LONGEST)) => {
                (self.multiply(true, byte, Constant(u64::MAX / 255)), accesses(size, 8, manner.is_volatile))
            }
            _ if manner.is_inline => return self.store_each_byte(to, size, |_, _| byte),
            _ => {
                self.call_runtime("memset", &[to, byte, size].map(|it| (POINTER, it.into())), POINTER);
                return;
            }
        };
        accesses.for_each(|(offset, size)| self.store_piece(to, offset, size, filler));
    }

    fn store_each_byte(&mut self, to: Operand, size: Operand, byte_at: impl FnOnce(&mut Self, Operand) -> Operand) {
        let (counter, start, end) = (self.variable(Class::Integer, 64), self.label(), self.label());
        let index = Operand::Var(counter);
        self.push(Inst::Assign { to: counter, from: ZERO });
        self.place(start);
        let is_done = self.compare(Relation::EQUAL, Domain::Unsigned, true, index, size);
        self.branch(is_done, true, end);
        let (byte, target) = (byte_at(self, index), self.index(to, index, 1));
        self.store_piece(target, 0, 1, byte);
        let next = self.binary(Binary::Add, true, index, Constant(1));
        self.push(Inst::Assign { to: counter, from: next });
        self.jump(start);
        self.place(end);
    }
}
