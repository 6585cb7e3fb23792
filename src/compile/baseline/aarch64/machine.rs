//! The instructions that [`Inst::Machine`](crate::compile::baseline::lir::Inst::Machine) stands for.
//!
//! Its opcode is the instruction without its registers, and its immediate is a [`Form`], which says where those go.

use super::Lowering;
use super::encode::LR;
use super::select::Selector;
use crate::compile::baseline::lir::Class::{self, Integer, Vector};
use crate::compile::baseline::lir::{Effect, Inst, Operand, Var, run};

#[derive(Clone, Copy)]
pub enum Form {
    /// From one, two or three vector registers. The third is an addend.
    Plain,
    FromInteger,
    /// The first operand is also the result, and one or two vector registers follow.
    Accumulate,
    /// The same with an integer.
    Insert,
    /// No result, from an integer and an address.
    Store,
    /// It works on x30 alone.
    OnLink,
}

impl Form {
    /// From an instruction's immediate.
    pub fn of(immediate: u8) -> Form {
        [Form::Plain, Form::FromInteger, Form::Accumulate, Form::Insert, Form::Store, Form::OnLink]
            [usize::from(immediate)]
    }

    /// The class of its sources.
    pub fn reads(self) -> Class {
        if matches!(self, Form::Plain | Form::Accumulate) { Vector } else { Integer }
    }
}

impl Lowering<'_> {
    /// Adds an instruction that has no effect but its result.
    pub fn emit(&mut self, opcode: u32, form: Form, class: Class, operands: &[Operand]) -> Operand {
        self.machine(opcode, form as u8, Effect::None, Some(class), operands)
    }

    /// The same from vectors to a vector.
    pub fn on_vectors(&mut self, opcode: u32, operands: &[Operand]) -> Operand {
        self.emit(opcode, Form::Plain, Vector, operands)
    }

    /// The same where the first operand is also the result.
    pub fn onto_vector(&mut self, opcode: u32, operands: &[Operand]) -> Operand {
        self.emit(opcode, Form::Accumulate, Vector, operands)
    }

    /// The opcode and the operands that an operand has just been made with.
    pub fn making_of(&self, operand: Operand) -> Option<(u32, &[Operand])> {
        let Inst::Machine { opcode, first, count, .. } = *self.recent_definition(operand) else { return None };
        Some((opcode, &self.function.operands[run(first, count)]))
    }

    /// Notes that a new integer has only so many bits.
    pub fn with_bits(&mut self, operand: Operand, bits: u8) -> Operand {
        if let Operand::Var(var) = operand {
            self.function.variables[var as usize].bits = bits;
        }
        operand
    }
}

impl Selector {
    pub(super) fn machine(&mut self, opcode: u32, form: u8, to: Option<Var>, operands: &[Operand]) {
        let (registers, form) = (&mut self.registers, Form::of(form));
        let (kept, sources) = operands.split_at(matches!(form, Form::Accumulate | Form::Insert).into());
        let [first, second, third] =
            [0, 1, 2].map(|index| sources.get(index).map_or(0, |&it| registers.read(it, form.reads())));
        let Some(to) = to else { return registers.code.emit(opcode, first, second, 0) };
        let result = match *kept {
            [kept] => registers.take(kept, Vector),
            _ => registers.result(registers.class_of(to)),
        };
        if let Form::OnLink = form {
            registers.code.copy_register(LR, first);
            registers.code.put(opcode);
            registers.code.copy_register(result, LR);
        } else {
            registers.code.emit_with(opcode, result, [first, second], third);
        }
        registers.define(to, result);
    }
}
