//! Conversions of a register's elements. An instruction changes their width by a factor of two at most.

use super::instructions::*;
use super::on_elements;
use crate::compile::baseline::aarch64::Lowering;
use crate::compile::baseline::aarch64::encode::float;
use crate::compile::baseline::aarch64::machine::Form;
use crate::compile::baseline::lir::{Class, Operand};
use crate::compile::baseline::lower::Scalar::{self, Double, Float, Half, Integer};
use crate::compile::baseline::lower::vectors::{Format, Sign};

/// The first instruction on the way, and the elements that it gives.
fn step(from: Scalar, to: Scalar, sign: Sign) -> Option<(u32, Scalar)> {
    let by_sign = |signed, unsigned| if sign == Sign::Signed { signed } else { unsigned };
    Some(match (from, to) {
        (Integer(bits), Integer(_) | Float | Double) if bits < to.bits() => {
            (by_sign(SSHLL, USHLL) | u32::from(bits) << 16, Integer(2 * bits))
        }
        (Integer(bits), Float | Double) if bits == to.bits() => (float(by_sign(SCVTF, UCVTF), bits == 64), to),
        (Float, Integer(32)) | (Double, Integer(32 | 64)) => {
            (float(by_sign(FCVTZS, FCVTZU), from == Double), Integer(from.bits()))
        }
        (Half, Float) | (Float, Double) => (float(FCVTL, from == Float), to),
        (Float, Half) | (Double, Float) => (float(FCVTN, from == Double), to),
        _ => return None,
    })
}

impl Lowering<'_> {
    pub fn has_native_conversion(&self, from: Scalar, to: Scalar, sign: Sign) -> bool {
        step(from, to, sign).is_some()
    }

    pub fn native_conversion(&mut self, from: Format, to: Scalar, sign: Sign, operand: Operand) -> Option<Operand> {
        let (opcode, element) = step(from.element, to, sign)?;
        let converted = self.on_vectors(opcode, &[operand]);
        match (element, to) {
            _ if element == to => Some(converted),
            (Integer(64), Integer(32)) => Some(self.on_vectors(on_elements(XTN, 32), &[converted])),
            _ => self.native_conversion(Format { element, ..from }, to, sign, converted),
        }
    }

    pub fn native_narrowing(&mut self, from: Format, sign: Sign, [low, high]: [Operand; 2]) -> Option<Operand> {
        let opcode = on_elements(if sign == Sign::Signed { SQXTN } else { SQXTUN }, from.bits() / 2);
        let half = self.on_vectors(opcode, &[low]);
        Some(self.emit(opcode | UPPER, Form::Accumulate, Class::Vector, &[half, high]))
    }

    /// Each negative element becomes its own bit, and all are added up.
    pub fn native_signs(&mut self, format: Format, operand: Operand) -> Option<Operand> {
        let (size, mask) = (format.size(), self.on_vectors(on_elements(CMLT_ZERO, format.bits()), &[operand]));
        let weights = self.bytes(16, |at| if at % size == 0 { 1 << (at / size % 8) } else { 0 });
        let mut bits = self.on_vectors(AND, &[mask, weights]);
        if size == 1 {
            // Sixteen bits need words, whose upper bytes come from the upper half.
            bits = self.rearrange(16, 1, |at| Some((bits, at / 2 + at % 2 * 8)));
        }
        let sum =
            self.on_vectors(if size == 8 { ADDP_DOUBLES } else { on_elements(ADDV, format.bits().max(16)) }, &[bits]);
        let signs = self.native_element(Integer(16), sum, 0);
        Some(self.with_bits(signs, format.count() as u8))
    }
}
