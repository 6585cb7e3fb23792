//! Integer instructions that also do what their operands have just had done to them. That then usually goes unused.
//!
//! A *long* one extends half the elements of both its sources first, and a *wide* one those of its second. Two bits of the
//! opcode, its *variant*, say which half, and whether with their sign. Others add a product or a shifted number to the
//! register of their result.

use super::instructions::*;
use super::on_elements;
use crate::compile::baseline::aarch64::Lowering;
use crate::compile::baseline::lir::Operand;
use crate::compile::baseline::lower::vectors::{Format, Packed, Range, Sign};

const VARIANT: u32 = UPPER | UNSIGNED;

fn sign_of(variant: u32) -> Sign {
    Sign::of(variant & UNSIGNED == 0)
}

impl Lowering<'_> {
    /// For a format of integers.
    pub(super) fn fuse(&mut self, operation: Packed, format: Format, x: Operand, y: Operand) -> Option<Operand> {
        let bits = format.bits();
        match operation {
            Packed::Add => (self.accumulate(false, bits, x, y).or_else(|| self.accumulate(false, bits, y, x)))
                .or_else(|| self.extend_and_add(false, format, x, y))
                .or_else(|| self.extend_and_add(false, format, y, x)),
            Packed::Subtract => self.accumulate(true, bits, x, y).or_else(|| self.extend_and_add(true, format, x, y)),
            Packed::Multiply | Packed::MultiplyHalves(_) => [[x, y], [y, x]].into_iter().find_map(|[x, y]| {
                let (first, variant) = self.unextended(bits, x)?;
                if operation != Packed::Multiply && operation != Packed::MultiplyHalves(sign_of(variant)) {
                    return None;
                }
                let second = self.narrower(format, variant, y)?;
                Some(self.on_vectors(on_elements(SMULL, bits / 2) | variant, &[first, second]))
            }),
            _ => None,
        }
    }

    /// For a term that is a product, or a shift to the right.
    fn accumulate(&mut self, subtracts: bool, bits: u8, sum: Operand, term: Operand) -> Option<Operand> {
        let [same, long] = if subtracts { [MLS, SMLSL] } else { [MLA, SMLAL] };
        match self.making_of(term)? {
            (opcode, &[x, y]) if opcode == on_elements(MUL, bits) => {
                Some(self.onto_vector(on_elements(same, bits), &[sum, x, y]))
            }
            (opcode, &[x, y]) if bits > 8 && opcode & !VARIANT == on_elements(SMULL, bits / 2) => {
                Some(self.onto_vector(on_elements(long, bits / 2) | opcode & VARIANT, &[sum, x, y]))
            }
            (opcode, _) if !subtracts => {
                let (x, _) = self.unshifted(SSHR | opcode & UNSIGNED, bits, term)?;
                Some(self.onto_vector(opcode ^ SSHR ^ SSRA, &[sum, x]))
            }
            _ => None,
        }
    }

    /// For a second operand that is an extension.
    fn extend_and_add(&mut self, subtracts: bool, format: Format, x: Operand, y: Operand) -> Option<Operand> {
        let (second, variant) = self.unextended(format.bits(), y)?;
        let [long, wide] = if subtracts { [SSUBL, SSUBW] } else { [SADDL, SADDW] };
        let (opcode, first) = self.narrower(format, variant, x).map_or((wide, x), |first| (long, first));
        Some(self.on_vectors(on_elements(opcode, format.bits() / 2) | variant, &[first, second]))
    }

    /// What elements of so many bits have just been extended from, and the variant.
    fn unextended(&self, bits: u8, operand: Operand) -> Option<(Operand, u32)> {
        let (opcode, &[source]) = self.making_of(operand)? else { return None };
        (opcode & !VARIANT == SSHLL | u32::from(bits / 2) << 16).then_some((source, opcode & VARIANT))
    }

    /// What this variant would make an operand of.
    fn narrower(&mut self, format: Format, variant: u32, operand: Operand) -> Option<Operand> {
        let (bits, half) = (format.bits(), format.integers(format.bits() / 2));
        match self.repeated_in(format, operand) {
            Some(number) => {
                Range::around(&[number], bits).fits(half.bits(), sign_of(variant)).then(|| self.repeated(half, number))
            }
            None => self.unextended(bits, operand).filter(|it| it.1 == variant).map(|it| it.0),
        }
    }

    /// What elements of so many bits have just been made of by [`SSHR`] or [`USHR`], and the count.
    pub(super) fn unshifted(&self, shift: u32, bits: u8, operand: Operand) -> Option<(Operand, u8)> {
        let (opcode, &[source]) = self.making_of(operand)? else { return None };
        let count = (2 * bits).wrapping_sub((opcode >> 16) as u8);
        (opcode & !(0x7f << 16) == shift && (1..bits).contains(&count)).then_some((source, count))
    }
}
