//! Chooses the instructions for arithmetic.
//!
//! A shift, a product, an extension or a load is *folded* if its only user comes next and has room for it. It then writes
//! nothing, and the registers of its operands stay locked for that user.

use super::access::{Access, Place};
use super::encode::*;
use super::immediates::{bitmask, twelve_bits};
use crate::compile::baseline::allocate::Allocator;
use crate::compile::baseline::lir::Class::{Float, Integer};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Binary, Domain, Inst, Register, Unary, Var};

/// What a variable that has not been computed stands for.
#[derive(Clone, Copy)]
pub enum Folded {
    Shifted(Register, Shift, u8),
    Product([Register; 2]),
    Extended(Register, Extension),
    Loaded(Place),
}

/// Writes the blocks of a function.
#[derive(Default)]
pub struct Selector {
    pub registers: Allocator<Assembler>,
    /// What the last comparison has set, for a select and for a branch.
    pub condition: Condition,
    pub test: Test,
    pub folded: Option<(Var, Folded)>,
    pub has_lse: bool,
    /// See [`Inst::ProbeCallee`].
    pub buckets: Option<u32>,
}

/// For a sum with a constant: its immediate, and whether that is of the constant's negation.
pub fn summand(operand: Operand, wide: bool) -> Option<(u32, bool)> {
    let Constant(number) = operand else { return None };
    let number = if wide { number as i64 } else { (number as i32).into() };
    twelve_bits(number.unsigned_abs()).map(|immediate| (immediate, number < 0))
}

fn width(wide: bool) -> u64 {
    if wide { 64 } else { 32 }
}

fn shift_of(operation: Binary) -> Option<Shift> {
    match operation {
        Binary::ShiftLeft => Some(Shift::Left),
        Binary::ShiftRight => Some(Shift::Right),
        Binary::SignedShiftRight => Some(Shift::SignedRight),
        _ => None,
    }
}

impl Selector {
    /// The instruction that comes next among `rest`, if it alone uses a variable.
    #[inline]
    pub(super) fn only_user<'i>(&self, var: Var, rest: &'i [Inst], position: u32) -> Option<&'i Inst> {
        let (user, between) =
            rest.get(..(self.registers.only_use(var)?.checked_sub(position)?) as usize)?.split_last()?;
        between.iter().all(|inst| matches!(inst, Inst::Nothing)).then_some(user)
    }

    #[inline]
    pub(super) fn is_folded(&self, operand: Operand) -> bool {
        self.folded.is_some_and(|(var, _)| operand == Operand::Var(var))
    }

    #[inline]
    pub(super) fn unfold(&mut self, operand: Operand) -> Option<Folded> {
        self.folded.take_if(|(var, _)| operand == Operand::Var(*var)).map(|it| it.1)
    }

    /// A register with an integer, for a field in which 31 reads as zero.
    #[inline]
    pub(super) fn source(&mut self, operand: Operand, wide: bool) -> Register {
        match operand {
            Constant(0) => ZR,
            Constant(number) if !wide => self.registers.read(Constant(number & 0xffff_ffff), Integer),
            _ => self.registers.read(operand, Integer),
        }
    }

    /// The second source of a sum or of logic.
    #[inline]
    pub(super) fn shifted_source(&mut self, operand: Operand, wide: bool) -> (Register, Shift, u8) {
        match self.unfold(operand) {
            Some(Folded::Shifted(register, shift, count)) => (register, shift, count),
            _ => (self.source(operand, wide), Shift::Left, 0),
        }
    }

    /// Folds a shift by a constant or a product, if it can.
    #[inline]
    pub(super) fn defers_binary(
        &mut self,
        operation: Binary,
        wide: bool,
        to: Var,
        [left, right]: [Operand; 2],
        rest: &[Inst],
        position: u32,
    ) -> bool {
        use Binary::*;
        let shift = match (shift_of(operation), right) {
            (Some(shift), Constant(count)) => Some((shift, (count % width(wide)) as u8)),
            _ if operation == Multiply => None,
            _ => return false,
        };
        // With a constant beside it, the user is better off with an immediate.
        let fits = match self.only_user(to, rest, position) {
            Some(&Inst::Binary {
                operation,
                wide: its,
                to: result,
                left: Operand::Var(_),
                right: Operand::Var(second),
            }) if its == wide && self.registers.class_of(result) == Integer => {
                operation == Add
                    || (operation == Subtract && second == to)
                    || (shift.is_some() && matches!(operation, And | Or | Xor))
            }
            Some(&Inst::Compare {
                domain: Domain::Signed | Domain::Unsigned,
                wide: its,
                left: Operand::Var(_),
                right: Operand::Var(_),
                ..
            }) => its == wide && shift.is_some(),
            _ => false,
        };
        if fits {
            let first = self.source(left, wide);
            let folded = match shift {
                Some((shift, count)) => Folded::Shifted(first, shift, count),
                None => Folded::Product([first, self.source(right, wide)]),
            };
            self.folded = Some((to, folded));
        }
        fits
    }

    /// Folds the extension of an index from 32 bits, if it can.
    #[inline]
    pub(super) fn defers_extension(
        &mut self,
        operation: Unary,
        wide: bool,
        to: Var,
        from: Operand,
        rest: &[Inst],
        position: u32,
    ) -> bool {
        let extension = match operation {
            Unary::ZeroExtend(32) => Extension::Word,
            Unary::SignExtend(32) if wide => Extension::SignedWord,
            _ => return false,
        };
        let Some(Inst::Address { address, .. } | Inst::Load { address, .. } | Inst::Store { address, .. }) =
            self.only_user(to, rest, position)
        else {
            return false;
        };
        let fits = self.folded.is_none() && address.index.is_some_and(|(index, _)| index == to);
        if fits {
            self.folded = Some((to, Folded::Extended(self.registers.read(from, Integer), extension)));
        }
        fits
    }

    pub(super) fn binary(&mut self, operation: Binary, wide: bool, to: Var, left: Operand, right: Operand) {
        use Binary::*;
        let is_swapped =
            matches!(operation, Add | And | Or | Xor) && (matches!(left, Constant(_)) || self.is_folded(left));
        let (left, right) = if is_swapped { (right, left) } else { (left, right) };
        let register = match operation {
            Add => self.sum(ADD, wide, left, right),
            Subtract => self.sum(SUB, wide, left, right),
            And | Or | Xor if self.registers.class_of(to) != Integer => self.float_logic(operation, wide, left, right),
            And => self.logic(AND, wide, left, right),
            Or => self.logic(ORR, wide, left, right),
            Xor => self.logic(EOR, wide, left, right),
            Multiply => self.on_integers(sized(MADD, wide) | field(ZR) << 10, wide, left, right),
            MultiplyHigh => self.on_integers(UMULH, true, left, right),
            SignedMultiplyHigh => self.on_integers(SMULH, true, left, right),
            Divide => self.on_integers(sized(UDIV, wide), wide, left, right),
            SignedDivide => self.on_integers(sized(SDIV, wide), wide, left, right),
            Remainder => self.remainder(UDIV, wide, left, right),
            SignedRemainder => self.remainder(SDIV, wide, left, right),
            ShiftLeft => self.shift(Shift::Left, wide, left, right),
            ShiftRight => self.shift(Shift::Right, wide, left, right),
            SignedShiftRight => self.shift(Shift::SignedRight, wide, left, right),
            RotateLeft => self.rotate_left(wide, left, right),
            FloatAdd => self.on_floats(float(FADD, wide), left, right),
            FloatSubtract => self.on_floats(float(FSUB, wide), left, right),
            FloatMultiply => self.on_floats(float(FMUL, wide), left, right),
            FloatDivide => self.on_floats(float(FDIV, wide), left, right),
            FloatLesser => self.float_extreme(Condition::MI, wide, left, right),
            FloatGreater => self.float_extreme(Condition::GT, wide, left, right),
        };
        self.registers.define(to, register);
    }

    fn on_integers(&mut self, opcode: u32, wide: bool, left: Operand, right: Operand) -> Register {
        let (left, right, result) = (self.source(left, wide), self.source(right, wide), self.registers.result(Integer));
        self.registers.code.emit(opcode, result, left, right);
        result
    }

    fn on_floats(&mut self, opcode: u32, left: Operand, right: Operand) -> Register {
        let registers = &mut self.registers;
        let (left, right, result) =
            (registers.read(left, Float), registers.read(right, Float), registers.result(Float));
        registers.code.emit(opcode, result, left, right);
        result
    }

    fn with_shifted(&mut self, opcode: u32, wide: bool, left: Operand, right: Operand) -> Register {
        let (right, left) = (self.shifted_source(right, wide), self.source(left, wide));
        let result = self.registers.result(Integer);
        self.registers.code.shifted(sized(opcode, wide), result, left, right);
        result
    }

    fn sum(&mut self, opcode: u32, wide: bool, left: Operand, right: Operand) -> Register {
        if let Some((_, Folded::Product(factors))) = self.folded {
            self.folded = None;
            let (addend, result) = (self.source(left, wide), self.registers.result(Integer));
            self.registers.code.emit_with(
                sized(if opcode == ADD { MADD } else { MSUB }, wide),
                result,
                factors,
                addend,
            );
            return result;
        }
        let Some((immediate, is_negated)) = summand(right, wide) else {
            return self.with_shifted(opcode, wide, left, right);
        };
        let (from, result) = (self.registers.read(left, Integer), self.registers.result(Integer));
        let opcode = if is_negated { opcode ^ ADD ^ SUB } else { opcode };
        self.registers.code.sum_with(sized(opcode, wide), result, from, immediate);
        result
    }

    fn logic(&mut self, opcode: u32, wide: bool, left: Operand, right: Operand) -> Register {
        if let Constant(number) = right
            && let Some(mask) = bitmask(number, wide)
        {
            let (from, result) = (self.source(left, wide), self.registers.result(Integer));
            self.registers.code.logic_with(sized(opcode, wide), result, from, mask);
            return result;
        }
        match right {
            Constant(number) if opcode == EOR && u64::from(number.trailing_ones()) >= width(wide) => {
                self.with_shifted(ORN, wide, Constant(0), left)
            }
            _ => self.with_shifted(opcode, wide, left, right),
        }
    }

    fn float_logic(&mut self, operation: Binary, wide: bool, left: Operand, right: Operand) -> Register {
        let sign = 1 << (width(wide) - 1);
        let opcode = match operation {
            Binary::Xor if right == Constant(sign) => FNEG,
            Binary::And if right == Constant(sign - 1) => FABS,
            Binary::And => return self.on_floats(AND_VECTOR, left, right),
            Binary::Or => return self.on_floats(ORR_VECTOR, left, right),
            _ => return self.on_floats(EOR_VECTOR, left, right),
        };
        let (from, result) = (self.registers.read(left, Float), self.registers.result(Float));
        self.registers.code.emit(float(opcode, wide), result, from, 0);
        result
    }

    /// `fmin` and `fmax` have other rules for zeros and NaNs.
    fn float_extreme(&mut self, condition: Condition, wide: bool, left: Operand, right: Operand) -> Register {
        let registers = &mut self.registers;
        let (left, right, result) =
            (registers.read(left, Float), registers.read(right, Float), registers.result(Float));
        registers.code.emit(float(FCMP, wide), 0, left, right);
        registers.code.emit(condition.within(float(FCSEL, wide)), result, left, right);
        result
    }

    fn remainder(&mut self, division: u32, wide: bool, left: Operand, right: Operand) -> Register {
        let (left, right, result) = (self.source(left, wide), self.source(right, wide), self.registers.result(Integer));
        self.registers.code.emit(sized(division, wide), IP0, left, right);
        self.registers.code.emit_with(sized(MSUB, wide), result, [IP0, right], left);
        result
    }

    fn shift(&mut self, shift: Shift, wide: bool, value: Operand, count: Operand) -> Register {
        let Constant(count) = count else {
            return self.on_integers(sized(LSLV, wide) | (shift as u32) << 10, wide, value, count);
        };
        let (from, result) = (self.source(value, wide), self.registers.result(Integer));
        self.registers.code.shift_by(shift, wide, result, from, (count % width(wide)) as u8);
        result
    }

    fn rotate_left(&mut self, wide: bool, value: Operand, count: Operand) -> Register {
        if let Constant(count) = count {
            return self.shift(Shift::RotateRight, wide, value, Constant(count.wrapping_neg()));
        }
        let (from, count, result) =
            (self.source(value, wide), self.source(count, wide), self.registers.result(Integer));
        self.registers.code.emit(SUB, IP0, ZR, count);
        self.registers.code.emit(sized(LSLV, wide) | (Shift::RotateRight as u32) << 10, result, from, IP0);
        result
    }

    pub(super) fn unary(&mut self, operation: Unary, wide: bool, to: Var, from: Operand) {
        use Unary::*;
        if let (SignExtend(bits), Some(Folded::Loaded(place))) = (operation, self.unfold(from)) {
            let (result, access) =
                (self.registers.result(Integer), if wide { Access::LoadSignedWide } else { Access::LoadSigned });
            self.registers.code.access(access, bits / 8, result, place);
            return self.registers.define(to, result);
        }
        let class = if matches!(operation, SquareRoot | FloatToInteger | ResizeFloat) { Float } else { Integer };
        let registers = &mut self.registers;
        let (from, result) = (registers.read(from, class), registers.result(registers.class_of(to)));
        let code = &mut registers.code;
        match operation {
            ZeroExtend(32) => code.emit(ORR, result, ZR, from),
            ZeroExtend(bits) => code.bitfield(UBFM, false, result, from, 0, bits - 1),
            SignExtend(bits) => code.bitfield(SBFM, wide, result, from, 0, bits - 1),
            SwapBytes => code.emit(if wide { REV_X } else { REV_W }, result, from, 0),
            LeadingZeros => code.emit(sized(CLZ, wide), result, from, 0),
            HighestBit => {
                code.emit(sized(CLZ, wide), result, from, 0);
                // As a mask, a small number stands for one more than so many low bits.
                code.logic_with(EOR, result, result, width(wide).ilog2() - 1);
            }
            LowestBit | TrailingZeros => {
                code.emit(sized(RBIT, wide), result, from, 0);
                code.emit(sized(CLZ, wide), result, result, 0);
            }
            CountOnes => {
                code.emit(sized(ORR, wide), IP0, ZR, from);
                code.copy_register(V31, IP0);
                code.emit(CNT, V31, V31, 0);
                code.emit(ADDV_BYTES, V31, V31, 0);
                code.copy_register(result, V31);
            }
            SquareRoot => code.emit(float(FSQRT, wide), result, from, 0),
            IntegerToFloat => code.emit(float(SCVTF, wide), result, from, 0),
            FloatToInteger => code.emit(float(FCVTZS, wide), result, from, 0),
            ResizeFloat => code.emit(if wide { FCVT_TO_DOUBLE } else { FCVT_FROM_DOUBLE }, result, from, 0),
        }
        registers.define(to, result);
    }
}
