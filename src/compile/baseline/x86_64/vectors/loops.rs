//! Tightens small loops of vector instructions, which are most often held back by their loads and their length.
//!
//! A constant that is used several times gets a variable before the loop. A load that one instruction uses is repeated right
//! before that, where it becomes an operand. The first one then usually goes unused.

use std::ops::Range;

use crate::compile::baseline::lir::{Class, Function, Inst, Operand, run};
use crate::compile::baseline::loops::{Insertion, add_to_loops, new_variable};
use crate::compile::baseline::lower::vectors::leaves_memory;
use crate::compile::baseline::x86_64::Features;

/// In instructions, the unused ones too. A longer loop needs its registers for other things.
const LONGEST_LOOP: usize = 160;
const MOST_CONSTANTS: usize = 6;

pub fn tighten_loops(function: &mut Function) {
    if function.operands.is_empty() {
        return;
    }
    add_to_loops(function, LONGEST_LOOP, |function, entry, body, insertions| {
        hoist_constants(function, entry, body.clone(), insertions);
        if function.features.x86_64.has(Features::AVX) {
            sink_loads(function, body, insertions);
        }
    });
}

/// The operands of its machine instructions, each by the position of that and its own in [`Function::operands`].
fn machine_operands(function: &Function, body: Range<usize>) -> Vec<(usize, usize)> {
    let operands = |position| match function.insts[position] {
        Inst::Machine { first, count, .. } => run(first, count).rev(),
        _ => (0..0).rev(),
    };
    body.flat_map(|position| operands(position).map(move |index| (position, index))).collect()
}

fn hoist_constants(function: &mut Function, entry: usize, body: Range<usize>, insertions: &mut Vec<Insertion>) {
    let places = machine_operands(function, body);
    let mut uses = Vec::from_iter(places.iter().filter_map(|&(_, index)| match function.operands[index] {
        Operand::Literal(literal) => Some((literal, index)),
        _ => None,
    }));
    uses.sort_unstable();
    let mut constants = Vec::from_iter(uses.chunk_by(|a, b| a.0 == b.0).filter(|uses| uses.len() > 1));
    constants.sort_by_key(|uses| std::cmp::Reverse(uses.len()));
    let class = if function.features.x86_64.has(Features::AVX) { Class::WideVector } else { Class::Vector };
    for uses in constants.into_iter().take(MOST_CONSTANTS) {
        let to = new_variable(function, class);
        insertions.push((entry, Inst::Copy { to, from: Operand::Literal(uses[0].0) }));
        uses.iter().for_each(|&(_, index)| function.operands[index] = Operand::Var(to));
    }
}

fn sink_loads(function: &mut Function, body: Range<usize>, insertions: &mut Vec<Insertion>) {
    let (places, mut served) = (machine_operands(function, body.clone()), 0);
    for &(user, index) in &places {
        let operand @ Operand::Var(var) = function.operands[index] else { continue };
        let position = function.variables[var as usize].definition as usize;
        if let Inst::Load { size, class: class @ (Class::Vector | Class::WideVector), address, .. } =
            function.insts[position]
            && (body.start..user).contains(&position)
            && user != served
            && function.insts[position..user].iter().all(leaves_memory)
            && places.iter().filter(|&&(_, other)| function.operands[other] == operand).count() == 1
        {
            let to = new_variable(function, class);
            insertions.push((user, Inst::Load { to, size, class, address }));
            (function.operands[index], served) = (Operand::Var(to), user);
        }
    }
}
