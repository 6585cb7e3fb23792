//! Conversions of a vector's elements. An instruction changes their width by a factor of two at most.

use super::instructions::*;
use super::on_elements;
use crate::compile::baseline::aarch64::Lowering;
use crate::compile::baseline::aarch64::encode::float;
use crate::compile::baseline::lir::Operand;
use crate::compile::baseline::lower::Scalar::{self, Double, Float, Half, Integer};
use crate::compile::baseline::lower::vectors::{Format, Pieces, Sign, Vector};

/// The first instruction on the way, and the elements that it gives.
fn step(from: Scalar, to: Scalar, sign: Sign) -> Option<(u32, Scalar)> {
    let by_sign = |signed, unsigned| if sign == Sign::Signed { signed } else { unsigned };
    Some(match (from, to) {
        (Integer(bits), Integer(_) | Float | Double) if bits < to.bits() => {
            (by_sign(SSHLL, USHLL) | u32::from(bits) << 16, Integer(2 * bits))
        }
        (Integer(bits), Integer(_)) if bits > to.bits() => (on_elements(XTN, bits / 2), Integer(bits / 2)),
        (Integer(bits), Float | Double) if bits == to.bits() => (float(by_sign(SCVTF, UCVTF), bits == 64), to),
        (Float, Integer(32)) | (Double, Integer(32 | 64)) => {
            (float(by_sign(FCVTZS, FCVTZU), from == Double), Integer(from.bits()))
        }
        (Half, Float) => (FCVTL, Float),
        (Float, Double | Integer(64)) => (float(FCVTL, true), Double),
        (Float, Half) | (Double, Float) => (float(FCVTN, from == Double), to),
        _ => return None,
    })
}

impl Lowering<'_> {
    pub fn convert_natively(&mut self, vector: &Vector, to: Scalar, sign: Sign) -> Option<Vector> {
        let (opcode, element) = step(vector.element, to, sign)?;
        let pieces: Pieces = if element.bits() < vector.bits() {
            vector.pieces.chunks(2).map(|pair| self.narrow(opcode, vector.bits(), pair)).collect()
        } else {
            let halves = if element.bits() > vector.bits() { &[0, UPPER][..] } else { &[0] };
            let parts = vector.pieces.iter().flat_map(|&piece| halves.iter().map(move |half| (opcode | half, piece)));
            let count = (vector.count * usize::from(element.bits())).div_ceil(128);
            parts.take(count).map(|(opcode, piece)| self.on_vectors(opcode, &[piece])).collect()
        };
        let converted = Vector::new(element, vector.count, pieces);
        if element == to { Some(converted) } else { self.convert_natively(&converted, to, sign) }
    }

    pub fn native_narrowing(&mut self, from: Format, sign: Sign, operands: [Operand; 2]) -> Option<Operand> {
        let opcode = on_elements(if sign == Sign::Signed { SQXTN } else { SQXTUN }, from.bits() / 2);
        Some(self.narrow(opcode, from.bits(), &operands))
    }

    /// Puts one or two registers of elements of so many bits into one. It takes in a shift to the right that they have had.
    fn narrow(&mut self, opcode: u32, bits: u8, registers: &[Operand]) -> Operand {
        let (half, mut sources) = (bits / 2, [registers[0], registers[registers.len() - 1]]);
        let is = |plain| opcode == on_elements(plain, half);
        // No bit that a shift by up to half brings in is kept, so only saturation minds which kind it is.
        let with_shift = [(XTN, USHR, SHRN), (XTN, SSHR, SHRN), (SQXTN, SSHR, SQSHRN), (SQXTUN, SSHR, SQSHRUN)]
            .into_iter()
            .filter(|&(plain, ..)| is(plain))
            .find_map(|(_, shift, both)| {
                let [low, high] = sources.map(|it| self.unshifted(shift, bits, it));
                let ((low, count), (high, _)) = low.zip(high).filter(|(low, high)| low.1 == high.1 && low.1 <= half)?;
                Some((both, count, [low, high]))
            });
        let opcode = match with_shift {
            Some((SHRN, count, unshifted)) if count == half => {
                return self.on_vectors(on_elements(UZP2, half), &unshifted);
            }
            Some((both, count, unshifted)) => {
                sources = unshifted;
                both | u32::from(bits - count) << 16
            }
            None if is(XTN) => return self.on_vectors(on_elements(UZP1, half), &sources),
            None => opcode,
        };
        let low = self.on_vectors(opcode, &sources[..1]);
        if registers.len() == 1 { low } else { self.onto_vector(opcode | UPPER, &[low, sources[1]]) }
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
