//! Chooses the instructions for arithmetic, comparisons and memory.

use object::elf;

use super::encode::{Arithmetic, Assembler, Condition, LEA, Place, RAX, RBP, RCX, RDX, RSP, frame, op, sized, sse};
use crate::compile::baseline::lir::{Address, Binary, Class, Domain, Operand, Register, Relation, Unary, Var};
use crate::compile::baseline::registers::{Allocator, Moves};

/// A constant that an instruction of this width can hold.
fn immediate(operand: Operand, wide: bool) -> Option<i32> {
    let Operand::Constant(number) = operand else { return None };
    if wide { i32::try_from(number as i64).ok() } else { Some(number as i32) }
}

impl Allocator<Assembler> {
    /// An operand in a register, or in its slot if that saves a load.
    #[inline]
    pub(super) fn place(&mut self, operand: Operand, class: Class) -> Place {
        self.slot_to_use(operand).map_or_else(|| Place::Register(self.read(operand, class)), frame)
    }

    #[inline]
    pub(super) fn address(&mut self, Address { base, index, displacement }: Address) -> Place {
        let index = index.map(|(index, scale)| (self.read(Operand::Var(index), Class::Integer), scale));
        match base {
            Operand::Frame(offset) if let Some(sum) = offset.checked_add(displacement) => {
                Place::Memory(RBP, index, sum)
            }
            Operand::Outgoing(offset) if displacement == 0 => Place::Memory(RSP, index, offset),
            Operand::Symbol(symbol, offset) if index.is_none() && displacement == 0 => {
                Place::Symbol(symbol, offset, elf::R_X86_64_PC32)
            }
            _ => Place::Memory(self.read(base, Class::Integer), index, displacement),
        }
    }

    pub(super) fn load_address(&mut self, to: Var, address: Address) {
        let (place, register) = (self.address(address), self.result(Class::Integer));
        self.code.emit(LEA, register, place);
        self.define(to, register);
    }

    #[inline]
    pub(super) fn load(&mut self, to: Var, size: u8, class: Class, address: Address) {
        let (place, register) = (self.address(address), self.result(class));
        self.code.load(size, register, place);
        self.define(to, register);
    }

    #[inline]
    pub(super) fn store_to(&mut self, place: Place, size: u8, from: Operand) {
        match immediate(from, size == 8) {
            Some(number) => self.code.store_immediate(size, place, number),
            None => {
                let register = if size < 4 { self.read(from, Class::Integer) } else { self.read_any(from) };
                self.code.store(size, place, register);
            }
        }
    }

    pub(super) fn assign(&mut self, to: Var, from: Operand) {
        if from != Operand::Var(to) {
            let place = frame(self.reassign(to));
            self.store_to(place, 8, from);
        }
    }

    pub(super) fn binary(&mut self, operation: Binary, wide: bool, to: Var, left: Operand, right: Operand) {
        use Binary::*;
        let commutes = matches!(operation, Add | Multiply | And | Or | Xor);
        let is_better_swapped =
            matches!(left, Operand::Constant(_)) || (self.dies_in_register(right) && !self.dies_in_register(left));
        let (left, right) = if commutes && is_better_swapped { (right, left) } else { (left, right) };
        let register = match operation {
            Add => self.arithmetic(Arithmetic::Add, wide, left, right),
            Subtract => self.arithmetic(Arithmetic::Subtract, wide, left, right),
            And => self.arithmetic(Arithmetic::And, wide, left, right),
            Or => self.arithmetic(Arithmetic::Or, wide, left, right),
            Xor => self.arithmetic(Arithmetic::Xor, wide, left, right),
            Multiply if let Some(factor) = immediate(right, wide) => {
                let (place, register) = (self.place(left, Class::Integer), self.result(Class::Integer));
                self.code.emit_with(op(0x69, wide), register, place, factor, 4); // imul
                register
            }
            Multiply => self.in_place(op(0x0faf, wide), Class::Integer, left, right), // imul
            MultiplyHigh | Divide | Remainder | SignedDivide | SignedRemainder => {
                self.in_rdx_rax(operation, wide, left, right)
            }
            RotateLeft => self.shift(0, wide, left, right),
            ShiftLeft => self.shift(4, wide, left, right),
            ShiftRight => self.shift(5, wide, left, right),
            SignedShiftRight => self.shift(7, wide, left, right),
            FloatAdd => self.in_place(sse(0x0f58, wide), Class::Float, left, right),
            FloatMultiply => self.in_place(sse(0x0f59, wide), Class::Float, left, right),
            FloatSubtract => self.in_place(sse(0x0f5c, wide), Class::Float, left, right),
            FloatDivide => self.in_place(sse(0x0f5e, wide), Class::Float, left, right),
        };
        self.define(to, register);
    }

    pub(super) fn in_place(
        &mut self,
        opcode: super::encode::Opcode,
        class: Class,
        left: Operand,
        right: Operand,
    ) -> Register {
        let (place, register) = (self.place(right, class), self.take(left, class));
        self.code.emit(opcode, register, place);
        register
    }

    fn arithmetic(&mut self, operation: Arithmetic, wide: bool, left: Operand, right: Operand) -> Register {
        let Some(number) = immediate(right, wide) else {
            return self.in_place(op((operation as u16) << 3 | 3, wide), Class::Integer, left, right);
        };
        let register = self.take(left, Class::Integer);
        self.code.arithmetic_immediate(operation, wide, Place::Register(register), number);
        register
    }

    fn shift(&mut self, extension: u8, wide: bool, value: Operand, count: Operand) -> Register {
        if let Operand::Constant(count) = count {
            let register = self.take(value, Class::Integer);
            self.code.emit_with(op(0xc1, wide), extension, Place::Register(register), count as i32, 1);
            return register;
        }
        self.claim(RCX);
        self.read_into(RCX, count);
        let register = self.take(value, Class::Integer);
        self.code.emit(op(0xd3, wide), extension, Place::Register(register));
        register
    }

    fn in_rdx_rax(&mut self, operation: Binary, wide: bool, left: Operand, right: Operand) -> Register {
        self.claim(RAX);
        self.claim(RDX);
        self.read_into(RAX, left);
        let place = self.place(right, Class::Integer);
        let extension = match operation {
            Binary::MultiplyHigh => 4, // mul
            Binary::Divide | Binary::Remainder => {
                self.code.arithmetic(Arithmetic::Xor, false, RDX, Place::Register(RDX));
                6 // div
            }
            _ => {
                self.code.put(&[0x48, 0x99][usize::from(!wide)..]); // cqto or cltd
                7 // idiv
            }
        };
        self.code.emit(op(0xf7, wide), extension, place);
        if matches!(operation, Binary::Divide | Binary::SignedDivide) { RAX } else { RDX }
    }

    pub(super) fn unary(&mut self, operation: Unary, wide: bool, to: Var, from: Operand) {
        use Class::{Float, Integer};
        let (opcode, source, class) = match operation {
            Unary::SwapBytes => {
                let register = self.take(from, Integer);
                self.code.put(&[0x40 | u8::from(wide) << 3 | register >> 3, 0x0f, 0xc8 | register & 7]); // bswap
                return self.define(to, register);
            }
            Unary::ZeroExtend(8) => (op(0x0fb6, false).on_bytes(), Integer, Integer),
            Unary::ZeroExtend(16) => (op(0x0fb7, false), Integer, Integer),
            Unary::ZeroExtend(_) => (op(0x8b, false), Integer, Integer),
            Unary::SignExtend(8) => (op(0x0fbe, wide).on_bytes(), Integer, Integer),
            Unary::SignExtend(16) => (op(0x0fbf, wide), Integer, Integer),
            Unary::SignExtend(_) => (op(0x63, true), Integer, Integer),
            Unary::HighestBit => (op(0x0fbd, wide), Integer, Integer),
            Unary::LowestBit => (op(0x0fbc, wide), Integer, Integer),
            Unary::SquareRoot => (sse(0x0f51, wide), Float, Float),
            Unary::ResizeFloat => (sse(0x0f5a, !wide), Float, Float),
            Unary::IntegerToFloat => (sse(0x0f2a, wide).wide(), Integer, Float),
            Unary::FloatToInteger => (sse(0x0f2c, wide).wide(), Float, Integer),
        };
        let (place, register) = (self.place(from, source), self.result(class));
        if operation == Unary::IntegerToFloat {
            // It keeps the rest of its register, and would wait for whatever wrote that.
            self.code.materialize(register, Operand::Constant(0));
        }
        self.code.emit(opcode, register, place);
        self.define(to, register);
    }

    /// Returns the condition under which the relation holds.
    pub(super) fn compare(
        &mut self,
        relation: Relation,
        domain: Domain,
        wide: bool,
        left: Operand,
        right: Operand,
    ) -> Condition {
        if matches!(domain, Domain::Float | Domain::Extended) {
            return self.compare_floats(relation, domain, wide, left, right);
        }
        let (relation, left, right) = match left {
            Operand::Constant(_) => (relation.mirrored(), right, left),
            _ => (relation, left, right),
        };
        match immediate(right, wide) {
            Some(number) => {
                let place = self.place(left, Class::Integer);
                self.code.arithmetic_immediate(Arithmetic::Compare, wide, place, number);
            }
            None => {
                let (place, register) = (self.place(right, Class::Integer), self.read(left, Class::Integer));
                self.code.arithmetic(Arithmetic::Compare, wide, register, place);
            }
        }
        // Those that include "greater" are the negations of those that do not.
        let is_negated = relation.0 & Relation::GREATER.0 != 0;
        let condition = match (Relation(if is_negated { relation.0 ^ 7 } else { relation.0 }), domain) {
            (Relation::EQUAL, _) => Condition::EQUAL,
            (Relation::LESS, Domain::Signed) => Condition::LESS,
            (Relation::LESS, _) => Condition::BELOW,
            (_, Domain::Signed) => Condition::NOT_GREATER,
            _ => Condition::NOT_ABOVE,
        };
        condition.negated_if(is_negated)
    }

    /// An unordered pair sets the flags for equal, below and parity all at once.
    fn compare_floats(
        &mut self,
        relation: Relation,
        domain: Domain,
        wide: bool,
        left: Operand,
        right: Operand,
    ) -> Condition {
        let is_negated = relation.0 & Relation::UNORDERED.0 == 0;
        let or_unordered = Relation(if is_negated { relation.0 ^ 7 } else { relation.0 & 7 });
        let (or_unordered, left, right) = match or_unordered {
            Relation::GREATER | Relation::AT_LEAST => (or_unordered.mirrored(), right, left),
            _ => (or_unordered, left, right),
        };
        if let (Domain::Extended, Operand::Frame(left), Operand::Frame(right)) = (domain, left, right) {
            [right, left].into_iter().for_each(|slot| self.code.emit(op(0xdb, false), 5, frame(slot))); // fldt
            self.code.put(&[0xdf, 0xe9, 0xdd, 0xd8]); // fucomip; fstp %st
        } else {
            let (place, register) = (self.place(right, Class::Float), self.read(left, Class::Float));
            self.code.emit(op(0x0f2e, false).with_prefix(if wide { 0x66 } else { 0 }), register, place); // ucomis
        }
        let condition = match or_unordered {
            Relation::EQUAL => Condition::EQUAL,
            Relation::LESS => Condition::BELOW,
            Relation::AT_MOST => Condition::NOT_ABOVE,
            Relation::DIFFERENT => {
                self.code.skip_if(Condition::PARITY.negated_if(true), |code| code.put(&[0x48, 0x85, 0xe4])); // test %rsp, %rsp
                Condition::EQUAL.negated_if(true)
            }
            _ => Condition::PARITY,
        };
        condition.negated_if(is_negated)
    }

    pub(super) fn flag(&mut self, to: Var, Condition(code): Condition) {
        let register = self.temporary(Class::Integer);
        self.code.materialize(register, Operand::Constant(0));
        self.code.emit(op(0x0f90 | u16::from(code), false).on_bytes(), 0, Place::Register(register)); // setcc
        self.define(to, register);
    }

    /// `xchg` or `xadd` by its opcode.
    pub(super) fn exchange(&mut self, code: u16, to: Var, size: u8, pointer: Operand, value: Operand) {
        let (pointer, register) = (self.read(pointer, Class::Integer), self.take(value, Class::Integer));
        self.code.put(&[0xf0]); // lock
        self.code.emit(sized(code, size), register, Place::Memory(pointer, None, 0));
        self.define(to, register);
    }

    pub(super) fn compare_exchange(&mut self, to: Var, size: u8, pointer: Operand, expected: Operand, value: Operand) {
        self.claim(RAX);
        self.read_into(RAX, expected);
        let (pointer, value) = (self.read(pointer, Class::Integer), self.read(value, Class::Integer));
        self.code.put(&[0xf0]); // lock
        self.code.emit(sized(0x0fb1, size), value, Place::Memory(pointer, None, 0)); // cmpxchg
        self.define(to, RAX);
    }
}
