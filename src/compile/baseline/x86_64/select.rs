//! Chooses the instructions for arithmetic.

use super::encode::{Arithmetic, Assembler, Condition, Opcode, Place, RAX, RCX, RDX, op, sse};
use super::memory::FoldedLoad;
use super::{Features, Lowering};
use crate::compile::baseline::allocate::Allocator;
use crate::compile::baseline::lir::Class::{Float, Integer};
use crate::compile::baseline::lir::{Binary, Class, Operand, Register, Unary, Var};

/// Writes the blocks of a function.
#[derive(Default)]
pub struct Selector {
    pub registers: Allocator<Assembler>,
    /// What the last comparison has set.
    pub condition: Condition,
    pub folded: Option<FoldedLoad>,
    pub moves_stack: bool,
    pub uses_upper_halves: bool,
    /// See [`super::super::lir::Inst::ProbeCallee`].
    pub buckets: Option<u32>,
}

/// A constant that an instruction of this width can hold.
pub fn immediate(operand: Operand, wide: bool) -> Option<i32> {
    let Operand::Constant(number) = operand else { return None };
    if wide { i32::try_from(number as i64).ok() } else { Some(number as i32) }
}

/// Of an operand, in bytes.
pub fn size(wide: bool) -> u8 {
    if wide { 8 } else { 4 }
}

impl Lowering<'_> {
    pub fn has_unary(&self, operation: Unary) -> bool {
        self.function.features.x86_64.has(match operation {
            Unary::LeadingZeros => Features::LZCNT,
            Unary::TrailingZeros => Features::BMI,
            Unary::CountOnes => Features::POPCNT,
            _ => Features::NONE,
        })
    }
}

impl Selector {
    pub(super) fn has(&self, features: Features) -> bool {
        self.registers.code.features.has(features)
    }

    pub(super) fn binary(&mut self, operation: Binary, wide: bool, to: Var, left: Operand, right: Operand) {
        use Binary::*;
        self.registers.code.keeps_flags = false;
        let is_swapped = matches!(operation, Add | Multiply | And | Or | Xor) && self.is_better_second(left, right);
        let (left, right) = if is_swapped { (right, left) } else { (left, right) };
        let register = match operation {
            Add => self.add(wide, left, right),
            Subtract if left == Operand::Constant(0) && !self.is_folded(right) => {
                self.in_place(op(0xf7, wide), 3, right)
            } // neg
            Subtract => self.arithmetic(Arithmetic::Subtract, wide, left, right),
            // andps, orps and xorps
            And | Or | Xor if self.registers.class_of(to) != Integer => self.float(
                op(0x0f54 + u32::from(operation != And) * 2 + u32::from(operation == Xor), false),
                16,
                left,
                right,
            ),
            And => self.arithmetic(Arithmetic::And, wide, left, right),
            Or => self.arithmetic(Arithmetic::Or, wide, left, right),
            Xor => self.arithmetic(Arithmetic::Xor, wide, left, right),
            Multiply => self.multiply(wide, left, right),
            MultiplyHigh | SignedMultiplyHigh | Divide | Remainder | SignedDivide | SignedRemainder => {
                self.in_rdx_rax(operation, wide, left, right)
            }
            RotateLeft => self.shift(0, None, wide, left, right),
            ShiftLeft => self.shift(4, Some(0x66), wide, left, right),
            ShiftRight => self.shift(5, Some(0xf2), wide, left, right),
            SignedShiftRight => self.shift(7, Some(0xf3), wide, left, right),
            FloatAdd => self.float(sse(0x0f58, wide), size(wide), left, right),
            FloatMultiply => self.float(sse(0x0f59, wide), size(wide), left, right),
            FloatSubtract => self.float(sse(0x0f5c, wide), size(wide), left, right),
            FloatLesser => self.float(sse(0x0f5d, wide), size(wide), left, right),
            FloatDivide => self.float(sse(0x0f5e, wide), size(wide), left, right),
            FloatGreater => self.float(sse(0x0f5f, wide), size(wide), left, right),
        };
        self.registers.define(to, register);
    }

    /// Of the operands of an operation that commutes: the second may be a constant or in memory, and stays as it is.
    fn is_better_second(&self, operand: Operand, other: Operand) -> bool {
        let registers = &self.registers;
        matches!(operand, Operand::Constant(_))
            || self.is_folded(operand)
            || (registers.can_overwrite(other) && !registers.can_overwrite(operand))
    }

    /// An instruction with one operand, by its opcode's extension.
    fn in_place(&mut self, opcode: Opcode, extension: u8, operand: Operand) -> Register {
        let register = self.registers.take(operand, Integer);
        self.registers.code.emit(opcode, extension, Place::Register(register));
        register
    }

    fn two_address(&mut self, opcode: Opcode, class: Class, size: u8, left: Operand, right: Operand) -> Register {
        let (place, register) = (self.place(right, class, size), self.registers.take(left, class));
        self.registers.code.emit(opcode, register, place);
        register
    }

    fn float(&mut self, opcode: Opcode, size: u8, left: Operand, right: Operand) -> Register {
        if !self.has(Features::AVX) {
            return self.two_address(opcode, Float, size, left, right);
        }
        let (place, source) = (self.place(right, Float, size), self.registers.read(left, Float));
        let register = self.registers.result(Float);
        self.registers.code.emit_vex(opcode, false, register, source, place, None);
        register
    }

    fn arithmetic(&mut self, operation: Arithmetic, wide: bool, left: Operand, right: Operand) -> Register {
        let Some(number) = immediate(right, wide) else {
            return self.two_address(op((operation as u32) << 3 | 3, wide), Integer, size(wide), left, right);
        };
        let register = self.registers.take(left, Integer);
        self.registers.code.arithmetic_immediate(operation, size(wide), Place::Register(register), number);
        register
    }

    /// `lea` adds into a third register.
    fn add(&mut self, wide: bool, left: Operand, right: Operand) -> Register {
        let (registers, number) = (&mut self.registers, immediate(right, wide));
        let are_at_hand =
            registers.is_in_register(left, Integer) && (number.is_some() || registers.is_in_register(right, Integer));
        if !are_at_hand || registers.can_overwrite(left) {
            return self.arithmetic(Arithmetic::Add, wide, left, right);
        }
        let (base, index) =
            (registers.read(left, Integer), number.is_none().then(|| (registers.read(right, Integer), 0)));
        self.load_address(wide, Place::Memory(base, index, number.unwrap_or(0)))
    }

    fn load_address(&mut self, wide: bool, place: Place) -> Register {
        let register = self.registers.result(Integer);
        self.registers.code.emit(op(0x8d, wide), register, place);
        register
    }

    fn multiply(&mut self, wide: bool, left: Operand, right: Operand) -> Register {
        match immediate(right, wide) {
            Some(factor @ (3 | 5 | 9)) => {
                let source = self.registers.read(left, Integer);
                self.load_address(wide, Place::Memory(source, Some((source, factor.ilog2() as u8)), 0))
            }
            Some(factor) => {
                let (place, register) = (self.place(left, Integer, size(wide)), self.registers.result(Integer));
                self.registers.code.emit_with(op(0x69, wide), register, place, factor, 4); // imul
                register
            }
            None => self.two_address(op(0x0faf, wide), Integer, size(wide), left, right), // imul
        }
    }

    /// `extension` names the classic instruction, and `prefix` that of BMI2, which takes its count from any register.
    fn shift(&mut self, extension: u8, prefix: Option<u8>, wide: bool, value: Operand, count: Operand) -> Register {
        match (count, prefix) {
            (Operand::Constant(count), _) => {
                let register = self.registers.take(value, Integer);
                self.registers.code.emit_with(op(0xc1, wide), extension, Place::Register(register), count as i32, 1);
                register
            }
            (_, Some(prefix)) if self.has(Features::BMI2) => {
                let (count, place) = (self.registers.read(count, Integer), self.place(value, Integer, size(wide)));
                let register = self.registers.result(Integer);
                self.registers.code.emit_vex(
                    op(0x0f38f7, wide).with_prefix(prefix),
                    false,
                    register,
                    count,
                    place,
                    None,
                );
                register
            }
            _ => {
                self.registers.claim(RCX);
                self.registers.read_into(RCX, count, Integer);
                self.in_place(op(0xd3, wide), extension, value)
            }
        }
    }

    fn in_rdx_rax(&mut self, operation: Binary, wide: bool, left: Operand, right: Operand) -> Register {
        self.registers.claim(RDX);
        self.registers.claim(RAX);
        self.registers.read_into(RAX, left, Integer);
        let (place, code) = (self.place(right, Integer, size(wide)), &mut self.registers.code);
        let extension = match operation {
            Binary::MultiplyHigh => 4,       // mul
            Binary::SignedMultiplyHigh => 5, // imul
            Binary::Divide | Binary::Remainder => {
                code.load_number(RDX, 0);
                6 // div
            }
            _ => {
                code.put(&[0x48, 0x99][usize::from(!wide)..]); // cqto or cltd
                7 // idiv
            }
        };
        code.emit(op(0xf7, wide), extension, place);
        if matches!(operation, Binary::Divide | Binary::SignedDivide) { RAX } else { RDX }
    }

    pub(super) fn unary(&mut self, operation: Unary, wide: bool, to: Var, from: Operand) {
        let counting = |code| (op(code, wide).with_prefix(0xf3), size(wide));
        let (opcode, size) = match operation {
            Unary::SwapBytes => {
                let register = self.registers.take(from, Integer);
                self.registers.code.put(&[0x40 | u8::from(wide) << 3 | register >> 3, 0x0f, 0xc8 | register & 7]); // bswap
                return self.registers.define(to, register);
            }
            Unary::ZeroExtend(8) => (op(0x0fb6, false).on_bytes(), 1),
            Unary::ZeroExtend(16) => (op(0x0fb7, false), 2),
            Unary::ZeroExtend(_) => (op(0x8b, false), 4),
            Unary::SignExtend(8) => (op(0x0fbe, wide).on_bytes(), 1),
            Unary::SignExtend(16) => (op(0x0fbf, wide), 2),
            Unary::SignExtend(_) => (op(0x63, true), 4),
            Unary::HighestBit => (op(0x0fbd, wide), size(wide)),
            // Where there is no `tzcnt`, it is taken for `bsf`, which is slower on some CPUs that have both.
            Unary::LowestBit | Unary::TrailingZeros => counting(0x0fbc),
            Unary::LeadingZeros => counting(0x0fbd),
            Unary::CountOnes => counting(0x0fb8),
            Unary::SquareRoot => return self.convert(sse(0x0f51, wide), Float, Float, to, from),
            Unary::ResizeFloat => return self.convert(sse(0x0f5a, !wide), Float, Float, to, from),
            Unary::IntegerToFloat => return self.convert(sse(0x0f2a, wide).wide(), Integer, Float, to, from),
            Unary::FloatToInteger => return self.convert(sse(0x0f2c, wide).wide(), Float, Integer, to, from),
        };
        let (place, register) = (self.place(from, Integer, size), self.registers.result(Integer));
        self.registers.code.emit(opcode, register, place);
        self.registers.define(to, register);
    }

    /// These keep the rest of a vector register that they write, and so would wait for whatever wrote that.
    fn convert(&mut self, opcode: Opcode, from_class: Class, class: Class, to: Var, from: Operand) {
        let registers = &mut self.registers;
        let source = if from_class == class { registers.take(from, class) } else { registers.read(from, from_class) };
        let register = if from_class == class { source } else { registers.result(class) };
        if from_class == Integer {
            registers.code.emit_sse(op(0x0f57, false), register, register, Place::Register(register)); // xorps
        }
        registers.code.emit_sse(opcode, register, if class == Float { register } else { 0 }, Place::Register(source));
        registers.define(to, register);
    }
}
