//! Chooses the registers of loads and stores.

use super::access::{Base, Place};
use super::encode::{Assembler, Extension, FP, SP, ZR};
use super::select::{Folded, Selector};
use crate::compile::baseline::allocate::Allocator;
use crate::compile::baseline::lir::{Address, Class, Inst, Operand, Unary, Var};

impl Selector {
    #[inline]
    pub(super) fn address(&mut self, Address { base, index, displacement }: Address) -> Place {
        let index = index.map(|(index, scale)| match self.unfold(Operand::Var(index)) {
            Some(Folded::Extended(register, extension)) => (register, extension, scale),
            _ => (self.registers.read(Operand::Var(index), Class::Integer), Extension::None, scale),
        });
        let (base, offset) = match base {
            Operand::Frame(offset) => (Base::Register(FP), offset),
            Operand::Outgoing(offset) => (Base::Register(SP), offset),
            Operand::Symbol(symbol, offset) => (Base::Symbol(symbol, offset), 0),
            _ => (Base::Register(self.registers.read(base, Class::Integer)), 0),
        };
        Place { base, index, offset: i64::from(offset) + i64::from(displacement) }
    }

    /// One whose sign is extended next is folded.
    #[inline]
    pub(super) fn load(&mut self, to: Var, size: u8, class: Class, address: Address, rest: &[Inst], position: u32) {
        let place = self.address(address);
        if let Some(&Inst::Unary { operation: Unary::SignExtend(bits), wide, .. }) = self.only_user(to, rest, position)
            && bits == 8 * size.min(8)
            && (wide || bits < 32)
        {
            self.folded = Some((to, Folded::Loaded(place)));
            return;
        }
        let register = self.registers.result(class);
        self.registers.code.load(size, register, place);
        self.registers.define(to, register);
    }
}

impl Allocator<Assembler> {
    #[inline]
    pub(super) fn store(&mut self, place: Place, size: u8, from: Operand) {
        let register = match from {
            _ if size == 16 || self.is_in_register(from, Class::Vector) => self.read(from, Class::Vector),
            Operand::Constant(0) => ZR,
            _ => self.read(from, Class::Integer),
        };
        self.code.store(size, register, place);
    }
}
