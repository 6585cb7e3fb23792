//! How LLVM passes vectors.
//!
//! The ABI knows only those that fill a register. For any other, LLVM's rules follow from how it makes types *legal*. A short
//! vector is widened to a register, a long one is split, and odd integers grow until they fill one. Whatever does not
//! become registers in one such step is passed element by element.
//!
//! Code here computes in 256 bits at most. A 512-bit register is put together just before a call or a return, and split
//! just after, with its upper half in the frame meanwhile.

use smallvec::SmallVec;

use super::Passed;
use crate::compile::baseline::lir::{Argument, Class, Inst, Operand, Register};
use crate::compile::baseline::lower::vectors::class_for;
use crate::compile::baseline::lower::{Scalar, Value};
use crate::compile::baseline::x86_64::encode::{Assembler, XMM0};
use crate::compile::baseline::x86_64::machine::{Encoding, Form};
use crate::compile::baseline::x86_64::{Features, Lowering};

/// An [`Argument`] in this register, or one after it, is the frame address of the upper half of %zmm0, or of one after that.
pub const UPPER_HALVES: Register = XMM0 + 16;

/// The shape of each of the registers that a vector is passed in.
#[derive(Clone, Copy)]
pub struct Part {
    element: Scalar,
    /// In bytes.
    pub size: u8,
}

impl Part {
    /// `fp128` goes where a vector would.
    pub const QUADRUPLE: Part = Part { element: Scalar::Integer(64), size: 16 };

    /// `None` if it is passed element by element.
    pub fn of(element: Scalar, count: usize, features: Features) -> Option<Part> {
        let widest =
            [(Features::ZMM, 64), (Features::AVX, 32)].iter().find(|it| features.has(it.0)).map_or(16, |it| it.1);
        let part = |element, size: usize| (16..=widest).contains(&size).then_some(Part { element, size: size as u8 });
        let size = count.next_power_of_two() * usize::from(element.bits()) / 8;
        match (element, element.bits()) {
            _ if count == 1 => None,
            (Scalar::Half | Scalar::Brain, _) if count < 8 => part(element, 16),
            (_, 8 | 16 | 32 | 64) if count.is_power_of_two() => part(element, size.clamp(16, widest)),
            (_, 8 | 16 | 32 | 64) => part(element, size),
            (_, 1) if count == 64 && features.has(Features::AVX512F) => {
                part(Scalar::Integer(8), widest).filter(|_| features.has(Features::AVX512BW))
            }
            (Scalar::Integer(bits), _) if count.is_power_of_two() => [8, 16, 32, 64]
                .into_iter()
                .filter(|&wider| wider > bits)
                .find_map(|wider| part(Scalar::Integer(wider), count * usize::from(wider / 8))),
            _ => None,
        }
    }

    /// Of elements.
    pub fn capacity(self) -> usize {
        usize::from(self.size / (self.element.bits() / 8))
    }

    /// Of its register, or of each half of one of 512 bits.
    pub fn class(self) -> Class {
        class_for(self.size.into())
    }

    /// Of the elements in that class.
    fn each(self) -> usize {
        self.capacity() / usize::from(self.size.div_ceil(32))
    }
}

impl Assembler {
    /// `vextractf64x4` or `vinsertf64x4`, between the upper half of one of the first 512-bit registers and the frame.
    pub fn move_upper_half(&mut self, number: u8, slot: i32, is_store: bool) {
        let (first_source, opcode) = if is_store { (0, 0x1b) } else { (number, 0x1a) };
        self.put(&[0x62, 0xf3, 0xfd ^ first_source << 3, 0x48, opcode, 0x85 | number << 3]);
        self.put(&slot.to_le_bytes());
        self.put(&[1]);
    }
}

impl Lowering<'_> {
    fn slot_for_upper_half(&mut self) -> Operand {
        self.function.frame_size = (self.function.frame_size + 32).next_multiple_of(16);
        Operand::Frame(-(self.function.frame_size as i32))
    }

    /// It must come before any register is named, since that may then be reused.
    pub(super) fn save_upper_half(&mut self, register: Register) -> Operand {
        let slot = self.slot_for_upper_half();
        self.emit_at(
            Encoding::new(0x660f3a1b, Form::UpperHalf).extended(register - XMM0),
            None,
            self.address(slot),
            &[],
        );
        slot
    }

    /// `incoming` has what its register had, and the place of that one's upper half if it has 512 bits.
    pub(super) fn receive_part(&mut self, part: Part, incoming: Value, scalars: &mut [Passed]) {
        let mut registers = [incoming.low; 2];
        if part.size == 64 {
            // Or the allocator would think the register free, before its upper half is saved.
            self.push(Inst::Keep(incoming.low));
            registers[1] = self.load_piece(incoming.high, 0, 32, part.class());
        }
        let vector = self.vector_in(part.element, scalars.len().max(2), &registers, part.each());
        self.fill_in(&vector, scalars);
    }

    pub(super) fn load_part(&mut self, part: Part, place: Operand, scalars: &mut [Passed]) {
        let vector = self.load_vector(part.element, part.capacity(), place);
        self.fill_in(&vector, scalars);
    }

    pub(super) fn send_part(&mut self, part: Part, register: Register, scalars: &[Passed]) -> SmallVec<[Argument; 2]> {
        let (vector, class, each) = (self.passed_as_vector(part.element, scalars), part.class(), part.each());
        let mut arguments =
            SmallVec::from_elem(Argument { register, value: self.register_of(&vector, 0, each), class }, 1);
        if vector.count > each {
            let (slot, upper) = (self.slot_for_upper_half(), self.register_of(&vector, each, each));
            let upper = Operand::Var(self.as_variable(upper, class));
            self.store_piece(slot, 0, 32, upper);
            arguments.push(Argument { register: register - XMM0 + UPPER_HALVES, value: slot, class });
        }
        arguments
    }

    pub(super) fn store_part(&mut self, part: Part, place: Operand, scalars: &[Passed]) {
        let vector = self.passed_as_vector(part.element, scalars);
        self.store_vector(&vector, place);
    }
}
