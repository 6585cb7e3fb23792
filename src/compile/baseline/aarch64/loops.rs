//! Moves constants out of small loops. No instruction can take one from memory, and few fit in the instruction itself, so
//! each use would cost up to five more.

use smallvec::SmallVec;

use super::machine::Form;
use crate::compile::baseline::lir::Binary::*;
use crate::compile::baseline::lir::{Class, Function, Inst, Operand, Var, run};
use crate::compile::baseline::loops::{add_to_loops, new_variable};

/// In instructions, the unused ones too. A longer loop needs its registers for other things.
const LONGEST_LOOP: usize = 320;
/// By [`Class::bank`].
const MOST_CONSTANTS: [usize; 2] = [6, 14];

pub fn hoist_constants(function: &mut Function) {
    add_to_loops(function, LONGEST_LOOP, |function, entry, body, insertions| {
        let mut hoisted: [SmallVec<[(Operand, Class, Var); 8]>; 2] = Default::default();
        let mut hoist = |function: &mut Function, from: Operand, class: Class| {
            let known = &mut hoisted[class.bank()];
            if let Some(&(.., var)) = known.iter().find(|it| (it.0, it.1) == (from, class)) {
                return Operand::Var(var);
            } else if matches!(from, Operand::Var(_)) || known.len() == MOST_CONSTANTS[class.bank()] {
                return from;
            }
            let to = new_variable(function, class);
            known.push((from, class, to));
            insertions.push((entry, Inst::Copy { to, from }));
            Operand::Var(to)
        };
        for position in body {
            let mut inst = function.insts[position];
            match &mut inst {
                Inst::Machine { immediate, first, count, .. } if Form::of(*immediate).reads() == Class::Vector => {
                    for index in run(*first, *count) {
                        function.operands[index] = hoist(function, function.operands[index], Class::Vector);
                    }
                }
                Inst::Binary {
                    operation: FloatAdd | FloatSubtract | FloatMultiply | FloatDivide, left, right, ..
                } => {
                    [*left, *right] = [*left, *right].map(|it| hoist(function, it, Class::Float));
                }
                Inst::Binary { operation: Multiply | MultiplyHigh | SignedMultiplyHigh, right, .. } => {
                    *right = hoist(function, *right, Class::Integer);
                }
                Inst::Load { address, .. } | Inst::Store { address, .. }
                    if matches!(address.base, Operand::Symbol(..)) =>
                {
                    address.base = hoist(function, address.base, Class::Integer);
                }
                _ => continue,
            }
            function.insts[position] = inst;
        }
    });
}
