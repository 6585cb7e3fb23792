//! Which operations on a register the CPU has an instruction for, or a few.

use super::instructions::*;
use super::on_elements;
use crate::compile::baseline::aarch64::Lowering;
use crate::compile::baseline::aarch64::encode::float;
use crate::compile::baseline::aarch64::machine::Form;
use crate::compile::baseline::lir::{Binary, Class, Operand, Relation};
use crate::compile::baseline::lower::Scalar;
use crate::compile::baseline::lower::vectors::Direction::{Left, Right, SignedRight};
use crate::compile::baseline::lower::vectors::Packed::{self, *};
use crate::compile::baseline::lower::vectors::Sign::{self, Signed, Unsigned};
use crate::compile::baseline::lower::vectors::{Format, Rounding};

fn by_sign(sign: Sign, signed: u32, unsigned: u32) -> u32 {
    if sign == Signed { signed } else { unsigned }
}

/// For an operation that is one instruction, with its operands in their order.
fn opcode_for(operation: Packed, format: Format) -> Option<u32> {
    let (bits, is_one) = (format.bits(), format.class == Class::Float);
    let shift = |opcode: u32, count: u8| Some(opcode | u32::from(count) << 16);
    let opcode = match (operation, format.element) {
        (And, _) => return Some(AND),
        (Or, _) => return Some(ORR),
        (Xor, _) => return Some(EOR),
        (ShiftBy(Left, count), Scalar::Integer(_)) => return shift(SHL, bits + count),
        (ShiftBy(Right, count), Scalar::Integer(_)) => return shift(USHR, 2 * bits - count),
        (ShiftBy(SignedRight, count), Scalar::Integer(_)) => return shift(SSHR, 2 * bits - count),
        (Add, Scalar::Integer(_)) => ADD,
        (Subtract, Scalar::Integer(_)) => SUB,
        (Absolute, Scalar::Integer(_)) => ABS,
        (Equal, Scalar::Integer(_)) => CMEQ,
        (Greater(sign), Scalar::Integer(_)) => by_sign(sign, CMGT, CMHI),
        (SaturatingAdd(sign), Scalar::Integer(_)) => by_sign(sign, SQADD, UQADD),
        (SaturatingSubtract(sign), Scalar::Integer(_)) => by_sign(sign, SQSUB, UQSUB),
        (Shift(Left), Scalar::Integer(_)) => USHL,
        (Multiply, Scalar::Integer(..=32)) => MUL,
        (Distance(sign), Scalar::Integer(..=32)) => by_sign(sign, SABD, UABD),
        (Average, Scalar::Integer(..=32)) => URHADD,
        (Minimum(sign), Scalar::Integer(..=32)) => by_sign(sign, SMIN, UMIN),
        (Maximum(sign), Scalar::Integer(..=32)) => by_sign(sign, SMAX, UMAX),
        (_, Scalar::Float | Scalar::Double) => return float_opcode(operation, is_one).map(|it| float(it, bits == 64)),
        _ => return None,
    };
    Some(on_elements(opcode, bits))
}

fn float_opcode(operation: Packed, is_one: bool) -> Option<u32> {
    let [for_all, for_one] = match operation {
        Round(Rounding::ToEven) => [FRINTN, FRINTN_ONE],
        Round(Rounding::Down) => [FRINTM, FRINTM_ONE],
        Round(Rounding::Up) => [FRINTP, FRINTP_ONE],
        Round(Rounding::ToZero) => [FRINTZ, FRINTZ_ONE],
        Round(Rounding::Current) => [FRINTX, FRINTX_ONE],
        Round(Rounding::CurrentQuietly) => [FRINTI, FRINTI_ONE],
        Compare(Relation::EQUAL) => [FCMEQ, FCMEQ | FIRST_ONLY],
        Compare(Relation::GREATER) => [FCMGT, FCMGT | FIRST_ONLY],
        Compare(Relation::AT_LEAST) => [FCMGE, FCMGE | FIRST_ONLY],
        _ if is_one => return None,
        Add => return Some(FADD),
        Subtract => return Some(FSUB),
        Multiply => return Some(FMUL),
        Divide => return Some(FDIV),
        SquareRoot => return Some(FSQRT),
        _ => return None,
    };
    Some(if is_one { for_one } else { for_all })
}

impl Lowering<'_> {
    pub fn has_native(&self, operation: Packed, format: Format) -> bool {
        let is_real = matches!(format.element, Scalar::Float | Scalar::Double);
        match (operation, format.element) {
            (AndNot | Blend, _) | (Shift(_), Scalar::Integer(_)) => true,
            (MultiplyHigh(_), Scalar::Integer(..=32)) | (MultiplyHalves(_), Scalar::Integer(64)) => true,
            (Compare(Relation(1..15)) | Minimum(Signed) | Maximum(Signed) | MultiplyAdd { .. }, _) if is_real => true,
            _ => opcode_for(operation, format).is_some(),
        }
    }

    pub fn native(&mut self, operation: Packed, format: Format, operands: &[Operand]) -> Option<Operand> {
        let (bits, class) = (format.bits(), format.class);
        if let (Scalar::Integer(_), &[x, y]) = (format.element, operands)
            && let Some(fused) = self.fuse(operation, format, x, y)
        {
            return Some(fused);
        } else if let Some(opcode) = opcode_for(operation, format) {
            return Some(self.emit(opcode, Form::Plain, class, operands));
        }
        Some(match (operation, operands) {
            _ if !self.has_native(operation, format) => return None,
            (AndNot, &[inverted, other]) => self.emit(BIC, Form::Plain, class, &[other, inverted]),
            (Blend, &[if_false, if_true, mask]) => self.emit(BSL, Form::Accumulate, class, &[mask, if_true, if_false]),
            // A negative count shifts to the right.
            (Shift(direction), &[x, counts]) => {
                let counts = self.on_vectors(on_elements(NEG, bits), &[counts]);
                self.on_vectors(on_elements(if direction == Right { USHL } else { SSHL }, bits), &[x, counts])
            }
            (MultiplyHigh(sign), _) => {
                let opcode = on_elements(by_sign(sign, SMULL, UMULL), bits);
                let products = [opcode, opcode | UPPER].map(|opcode| self.on_vectors(opcode, operands));
                self.on_vectors(on_elements(UZP2, bits), &products)
            }
            (MultiplyHalves(sign), &[x, y]) => {
                let halves = [x, y].map(|it| self.on_vectors(on_elements(XTN, 32), &[it]));
                self.on_vectors(on_elements(if sign == Unsigned { UMULL } else { SMULL }, 32), &halves)
            }
            (Compare(relation), &[x, y]) => self.compare_packed(relation, format, x, y)?,
            (Minimum(_) | Maximum(_), &[x, y]) => {
                let is_least = matches!(operation, Minimum(_));
                if class == Class::Float {
                    return Some(self.binary(
                        if is_least { Binary::FloatLesser } else { Binary::FloatGreater },
                        bits == 64,
                        x,
                        y,
                    ));
                }
                let is_first =
                    self.native(Compare(Relation::GREATER), format, &if is_least { [y, x] } else { [x, y] })?;
                self.native(Blend, format, &[y, x, is_first])?
            }
            (MultiplyAdd { negates_product, negates_addend }, &[addend, x, y]) if class == Class::Float => {
                let opcode =
                    [[FMADD, FNMSUB], [FMSUB, FNMADD]][usize::from(negates_product)][usize::from(negates_addend)];
                self.emit(float(opcode, bits == 64), Form::Plain, class, &[x, y, addend])
            }
            (MultiplyAdd { negates_product, negates_addend }, &[addend, x, y]) => {
                let addend = if negates_addend { self.on_vectors(float(FNEG, bits == 64), &[addend]) } else { addend };
                self.emit(
                    float(if negates_product { FMLS } else { FMLA }, bits == 64),
                    Form::Accumulate,
                    class,
                    &[addend, x, y],
                )
            }
            _ => return None,
        })
    }

    /// For the relations that have no instruction. Every instruction gives false for an unordered pair.
    fn compare_packed(&mut self, relation: Relation, format: Format, x: Operand, y: Operand) -> Option<Operand> {
        match relation {
            Relation::LESS | Relation::AT_MOST => self.native(Compare(relation.mirrored()), format, &[y, x]),
            Relation(8..) => {
                let opposite = self.native(Compare(Relation(relation.0 ^ 15)), format, &[x, y])?;
                Some(self.emit(NOT, Form::Plain, format.class, &[opposite]))
            }
            _ => {
                let parts = [Relation::LESS, Relation(relation.0 ^ Relation::LESS.0)];
                let [less, rest] = parts.map(|part| self.native(Compare(part), format, &[x, y]));
                self.native(Or, format, &[less?, rest?])
            }
        }
    }

    pub fn native_operands(&self, operation: Packed, format: Format, operand: Operand) -> Option<[Operand; 2]> {
        let (opcode, operands) = self.making_of(operand)?;
        operands.try_into().ok().filter(|_| opcode_for(operation, format) == Some(opcode))
    }

    pub fn has_masked_accesses(&self, _: Scalar) -> bool {
        false
    }

    pub fn has_gather(&self, _: Scalar) -> bool {
        false
    }
}
