//! Moves single elements in and out.

use super::at_element;
use super::instructions::{DUP_ONE, INS, INS_INTEGER, UMOV, UPPER};
use crate::compile::baseline::aarch64::Lowering;
use crate::compile::baseline::aarch64::machine::Form;
use crate::compile::baseline::lir::{Class, Inst, Operand};
use crate::compile::baseline::lower::Scalar;
use crate::compile::baseline::lower::vectors::Format;

impl Lowering<'_> {
    /// No register has more than one.
    pub fn half(&self, whole: Operand, _: usize) -> Operand {
        whole
    }

    pub fn native_element(&mut self, element: Scalar, whole: Operand, at: usize) -> Operand {
        let size = usize::from(element.bits() / 8);
        match element {
            Scalar::Float | Scalar::Double if at == 0 => {
                self.define_as(Class::Float, 64, |to| Inst::Copy { to, from: whole })
            }
            Scalar::Float | Scalar::Double => {
                self.emit(at_element(DUP_ONE, size, at), Form::Plain, Class::Float, &[whole])
            }
            _ => {
                let opcode = at_element(if size == 8 { UMOV | UPPER } else { UMOV }, size, at);
                let integer = self.emit(opcode, Form::Plain, Class::Integer, &[whole]);
                self.with_bits(integer, element.bits())
            }
        }
    }

    pub fn native_vector_of(&mut self, element: Scalar, value: Operand) -> Operand {
        if matches!(value, Operand::Constant(_)) || self.class_of(value) != Class::Integer {
            return value;
        }
        let loaded = self.load_again(value, 0, element.bits() / 8, Class::Vector);
        loaded.unwrap_or_else(|| self.define_as(Class::Vector, 64, |to| Inst::Copy { to, from: value }))
    }

    pub fn native_insertion(&mut self, format: Format, whole: Operand, at: usize, value: Operand) -> Operand {
        let (opcode, form) =
            if self.class_of(value) == Class::Integer { (INS_INTEGER, Form::Insert) } else { (INS, Form::Accumulate) };
        self.emit(at_element(opcode, format.size(), at), form, Class::Vector, &[whole, value])
    }
}
