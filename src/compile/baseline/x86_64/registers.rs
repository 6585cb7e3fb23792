//! What the allocator needs to know of x86-64.

use object::elf;

use super::Features;
use super::encode::{Assembler, LEA, POP, PUSH, Place, R10, R11, RAX, RBP, RBX, RCX, RDX, RSP, XMM0, frame, op};
use crate::compile::baseline::allocate::Cpu;
use crate::compile::baseline::lir::Binary::*;
use crate::compile::baseline::lir::{Class, Inst, Operand, Register};

const XMM15: Register = XMM0 + 15;

impl Cpu for Assembler {
    const BANKS: [u64; 2] = [0xffff & !(1 << RSP | 1 << RBP), 0xffff << XMM0];
    /// Some instructions want %rax or %xmm0 in particular.
    const HOMES: u64 = !(1 << RAX | 1 << R10 | 1 << R11 | 1 << XMM0 | 0b111 << (XMM15 - 2));
    const PRESERVED: u64 = 1 << RBX | 0xf000;
    const SPARES: [Register; 2] = [R11, XMM15];

    #[inline]
    fn clobbers(&self, inst: &Inst) -> u64 {
        match *inst {
            Inst::Binary { operation, right, .. } => match operation {
                MultiplyHigh | SignedMultiplyHigh | Divide | Remainder | SignedDivide | SignedRemainder => 1 << RDX,
                _ if matches!(right, Operand::Constant(_)) => 0,
                ShiftLeft | ShiftRight | SignedShiftRight if !self.features.has(Features::BMI2) => 1 << RCX,
                RotateLeft => 1 << RCX,
                _ => 0,
            },
            Inst::Inline { clobbers, .. } => clobbers,
            _ => 0,
        }
    }

    #[inline]
    fn copy(&mut self, to: Register, from: Register, class: Class) {
        self.copy_register(to, from, class);
    }

    fn spill(&mut self, slot: i32, from: Register, class: Class) {
        self.store(class.size(), frame(slot), from);
    }

    fn reload(&mut self, to: Register, slot: i32, class: Class) {
        self.load(class.size(), to, frame(slot));
    }

    fn materialize(&mut self, to: Register, operand: Operand, class: Class) {
        match (operand, to >= XMM0) {
            (Operand::Literal(index), _) => self.load(class.size(), to, Assembler::literal(index)),
            (Operand::Constant(0), true) => self.emit_sse(op(0x0f57, false), to, to, Place::Register(to)), // xorps
            (Operand::Constant(number), true) => {
                let place = self.constant(number);
                self.load(8, to, place);
            }
            (Operand::Constant(number), false) => self.load_number(to, number),
            // An address as a float is too rare to keep a register free for.
            (_, true) => {
                self.in_opcode(PUSH, RAX);
                self.materialize(RAX, operand, Class::Integer);
                self.copy_register(to, RAX, class);
                self.in_opcode(POP, RAX);
            }
            (Operand::Frame(offset), _) => self.emit(LEA, to, frame(offset)),
            (Operand::Outgoing(offset), _) => self.emit(LEA, to, Place::Memory(RSP, None, offset)),
            (Operand::Symbol(symbol, offset), _) => {
                self.emit(LEA, to, Place::Symbol(symbol, offset, elf::R_X86_64_PC32))
            }
            (Operand::Var(_), _) => unreachable!("the allocator moves variables"),
        }
    }
}
