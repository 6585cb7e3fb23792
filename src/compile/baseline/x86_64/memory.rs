//! Loads, stores and atomics.
//!
//! A load whose only user comes next is *folded*: it writes nothing, and that instruction reads the memory itself.

use object::elf;

use super::encode::{Assembler, Place, RAX, RBP, RSP, frame, sized};
use super::select::{Selector, immediate, size};
use crate::compile::baseline::allocate::Allocator;
use crate::compile::baseline::lir::{Address, Binary, Class, Domain, Function, Inst, Operand, Unary, Var, run};

#[derive(Clone, Copy)]
pub struct FoldedLoad {
    pub var: Var,
    /// Its registers stay locked.
    pub place: Place,
    pub size: u8,
}

impl Selector {
    /// An operand of which an instruction reads `size` bytes, in memory if that saves a load.
    #[inline]
    pub(super) fn place(&mut self, operand: Operand, class: Class, size: u8) -> Place {
        if let Some(load) = self.folded.take_if(|load| operand == Operand::Var(load.var)) {
            return load.place;
        }
        match operand {
            Operand::Literal(index) => Assembler::literal(index),
            Operand::Constant(number @ 1..) if class != Class::Integer && size <= 16 => {
                self.registers.code.constant(number)
            }
            _ => self
                .registers
                .read_slot(operand, size)
                .map_or_else(|| Place::Register(self.registers.read(operand, class)), frame),
        }
    }

    #[inline]
    pub(super) fn is_folded(&self, operand: Operand) -> bool {
        self.folded.is_some_and(|load| operand == Operand::Var(load.var))
    }

    #[inline]
    pub(super) fn load(
        &mut self,
        function: &Function,
        position: u32,
        to: Var,
        size: u8,
        class: Class,
        address: Address,
    ) {
        let place = self.registers.address(address);
        if let Some(user) = self.registers.only_use(to)
            && function.insts[position as usize + 1..user as usize].iter().all(|inst| matches!(inst, Inst::Nothing))
            && self.folds(function, &function.insts[user as usize], to, size)
        {
            self.folded = Some(FoldedLoad { var: to, place, size });
            return;
        }
        let register = self.registers.result(class);
        self.registers.code.load(size, register, place);
        self.registers.define(to, register);
    }

    /// Whether an instruction will get the variable from [`Selector::place`], and read no more than was loaded.
    fn folds(&self, function: &Function, inst: &Inst, var: Var, loaded: u8) -> bool {
        use Binary::*;
        let is_second = |operand| operand == Operand::Var(var);
        match *inst {
            Inst::Binary { operation, wide, to, left, right } if loaded >= size(wide) => match operation {
                FloatAdd | FloatSubtract | FloatMultiply | FloatDivide | FloatLesser | FloatGreater | Subtract => {
                    is_second(right)
                }
                Add | And | Or | Xor | Multiply => {
                    self.registers.class_of(to) == Class::Integer
                        && [left, right].iter().all(|it| matches!(it, Operand::Var(_)))
                }
                _ => false,
            },
            Inst::Unary { operation: Unary::ZeroExtend(bits) | Unary::SignExtend(bits), .. } => loaded >= bits / 8,
            Inst::Compare { domain: Domain::Float | Domain::Extended, .. } => false,
            Inst::Compare { wide, .. } if loaded >= size(wide) => true,
            // A 16-bit immediate stalls some decoders.
            Inst::Compare {
                domain: Domain::Unsigned | Domain::CommonBits, right: Operand::Constant(number), ..
            } => number < if loaded == 1 { 256 } else { 128 },
            Inst::JumpTo(_) => loaded >= 8,
            Inst::Machine { opcode, first, count, .. } => {
                self.machine_folds(opcode, &function.operands[run(first, count)], var, loaded)
            }
            _ => false,
        }
    }
}

impl Allocator<Assembler> {
    #[inline]
    pub(super) fn address(&mut self, Address { base, index, displacement }: Address) -> Place {
        let index = index.map(|(index, scale)| (self.read(Operand::Var(index), Class::Integer), scale));
        match base {
            Operand::Frame(offset) if offset.checked_add(displacement).is_some() => {
                Place::Memory(RBP, index, offset + displacement)
            }
            Operand::Outgoing(offset) if displacement == 0 => Place::Memory(RSP, index, offset),
            Operand::Symbol(symbol, offset) if index.is_none() && displacement == 0 => {
                Place::Symbol(symbol, offset, elf::R_X86_64_PC32)
            }
            _ => Place::Memory(self.read(base, Class::Integer), index, displacement),
        }
    }

    #[inline]
    pub(super) fn store(&mut self, place: Place, size: u8, from: Operand) {
        let class = match (size, immediate(from, size >= 8)) {
            (..=8, Some(number)) => return self.code.store_immediate(size, place, number),
            (16, _) => Class::Vector,
            (32, _) => Class::WideVector,
            (4 | 8, _) if self.is_in_register(from, Class::Float) => Class::Float,
            _ => Class::Integer,
        };
        let register = self.read(from, class);
        self.code.store(size, place, register);
    }

    /// `xchg` or `xadd` by its opcode.
    pub(super) fn exchange(&mut self, code: u32, to: Var, size: u8, pointer: Operand, value: Operand) {
        let (pointer, register) = (self.read(pointer, Class::Integer), self.take(value, Class::Integer));
        self.code.put(&[0xf0]); // lock
        self.code.emit(sized(code, size), register, Place::Memory(pointer, None, 0));
        self.define(to, register);
    }

    pub(super) fn compare_exchange(&mut self, to: Var, size: u8, pointer: Operand, expected: Operand, value: Operand) {
        self.claim(RAX);
        self.read_into(RAX, expected, Class::Integer);
        let (pointer, value) = (self.read(pointer, Class::Integer), self.read(value, Class::Integer));
        self.code.put(&[0xf0]); // lock
        self.code.emit(sized(0x0fb1, size), value, Place::Memory(pointer, None, 0)); // cmpxchg
        self.define(to, RAX);
    }
}
