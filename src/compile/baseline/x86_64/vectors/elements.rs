//! Moves single elements, and halves of 256-bit registers, in and out.

use super::instructions::*;
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Binary, Class, Inst};
use crate::compile::baseline::lower::vectors::Format;
use crate::compile::baseline::lower::{Scalar, ZERO};
use crate::compile::baseline::x86_64::Lowering;
use crate::compile::baseline::x86_64::machine::Encoding;

/// The bytes of a half.
pub const HALF: usize = 16;

impl Lowering<'_> {
    pub fn half(&mut self, whole: Operand, index: usize) -> Operand {
        if let Some(bytes) = self.constant_bytes(whole) {
            self.literal(&bytes[HALF * index..][..HALF])
        } else if self.class_of(whole) != Class::WideVector {
            // Its upper half is undefined.
            whole
        } else if let Some(halves) = self.operands_of(VINSERTF128.encoding, whole) {
            halves[index]
        } else if let Some(loaded) = self.load_again(whole, HALF * index, HALF as u8, Class::Vector) {
            loaded
        } else if index == 0 {
            whole
        } else {
            self.share(VEXTRACTF128.encoding, Class::Vector, &[whole], 1)
        }
    }

    pub fn join_halves(&mut self, low: Operand, high: Operand) -> Operand {
        match (self.constant_bytes(low), self.constant_bytes(high)) {
            (Some(low), Some(high)) => self.literal(&[&low[..HALF], &high[..HALF]].concat()),
            _ => self.share(VINSERTF128.encoding, Class::WideVector, &[low, high], 1),
        }
    }

    /// Adds an instruction whose result is an integer of so many bits.
    pub(super) fn emit_integer(&mut self, encoding: Encoding, bits: u8, operand: Operand, immediate: u8) -> Operand {
        let result = self.emit(encoding, Class::Integer, &[operand], immediate);
        self.function.variables.last_mut().into_iter().for_each(|variable| variable.bits = bits);
        result
    }

    pub fn native_element(&mut self, element: Scalar, whole: Operand, at: usize) -> Operand {
        let (bits, size) = (element.bits(), usize::from(element.bits() / 8));
        let (half, at) = (self.half(whole, at / HALF), at % HALF);
        let instruction = [PEXTRB, PEXTRW, PEXTRD, PEXTRQ][size.ilog2() as usize];
        let is_float = matches!(element, Scalar::Float | Scalar::Double);
        if !is_float && self.offers(instruction) && (at != 0 || bits < 32) {
            return self.emit_integer(instruction.encoding, bits, half, (at / size) as u8);
        } else if bits == 8 {
            let word = self.native_element(Scalar::Integer(16), half, at & !1);
            let byte = self.binary(Binary::ShiftRight, false, word, Constant(8 * (at as u64 & 1)));
            return self.mask(byte, 8);
        }
        let from = self.rearrange(size, size, |_| Some((half, at)));
        if is_float {
            self.define_as(Class::Float, 64, |to| Inst::Copy { to, from })
        } else {
            self.emit_integer(if bits == 32 { MOVD_OUT } else { MOVQ_OUT }.encoding, bits, from, 0)
        }
    }

    pub fn native_vector_of(&mut self, element: Scalar, value: Operand) -> Operand {
        if matches!(value, Constant(_)) || self.class_of(value) != Class::Integer {
            return value;
        }
        let size = element.bits() / 8;
        let loaded = if size >= 4 { self.load_again(value, 0, size, Class::Vector) } else { None };
        loaded.unwrap_or_else(|| self.apply(if size == 8 { MOVQ_IN } else { MOVD_IN }, Class::Vector, &[value], 0))
    }

    pub fn native_insertion(&mut self, format: Format, whole: Operand, at: usize, value: Operand) -> Operand {
        if format.class == Class::WideVector {
            let (mut halves, index) = ([0, 1].map(|index| self.half(whole, index)), at / HALF);
            let narrow = Format { class: Class::Vector, ..format };
            halves[index] = self.native_insertion(narrow, halves[index], at % HALF, value);
            let has_upper_half = !matches!(whole, Operand::Var(_)) || self.class_of(whole) == Class::WideVector;
            return if index == 0 && !has_upper_half { halves[0] } else { self.join_halves(halves[0], halves[1]) };
        }
        let (size, is_in_vector) = (format.size(), self.class_of(value) != Class::Integer);
        let (instruction, index) = ([PINSRB, PINSRW, PINSRD, PINSRQ][size.ilog2() as usize], (at / size) as u8);
        if self.offers(instruction) && (size < 4 || !is_in_vector) && value != ZERO {
            return self.apply(instruction, Class::Vector, &[whole, value], index);
        } else if self.offers(INSERTPS) && size == 4 && is_in_vector && at != 0 {
            return self.apply(INSERTPS, Class::Vector, &[whole, value], index << 4);
        }
        let value = self.native_vector_of(format.element, value);
        self.rearrange(HALF, size, |byte| Some(if byte == at { (value, 0) } else { (whole, byte) }))
    }
}
