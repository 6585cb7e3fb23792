//! Tightens small loops of vector instructions, which are most often held back by their loads and their length.
//!
//! A constant that is used several times gets a variable before the loop. A load that one instruction uses is repeated right
//! before that, where it becomes an operand. The first one then usually goes unused.

use std::ops::Range;

use smallvec::SmallVec;

use crate::compile::baseline::lir::{Class, Function, Inst, Operand, Var, Variable, run};
use crate::compile::baseline::lower::vectors::leaves_memory;
use crate::compile::baseline::x86_64::Features;

/// In instructions, the unused ones too. A longer loop needs its registers for other things.
const LONGEST_LOOP: usize = 160;
const MOST_CONSTANTS: usize = 6;

/// An instruction, and the position that it is to go before.
type Insertion = (usize, Inst);

pub fn tighten_loops(function: &mut Function) {
    if function.operands.is_empty() {
        return;
    }
    let (mut insertions, mut position) = (Vec::new(), 0);
    while position < function.insts.len() {
        let Some((entry, end)) = loop_at(function, position) else {
            position += 1;
            continue;
        };
        hoist_constants(function, entry, position..end, &mut insertions);
        if function.features.x86_64.has(Features::AVX) {
            sink_loads(function, position..end, &mut insertions);
        }
        position = end;
    }
    if !insertions.is_empty() {
        insert(function, insertions);
    }
}

/// An innermost loop that begins here, and has no call and one way in. Gives the position of that, and the loop's end.
fn loop_at(function: &Function, start: usize) -> Option<(usize, usize)> {
    let (Inst::Label(head), before) = (function.insts[start], &function.insts[..start]) else { return None };
    // Of the ways to the labels so far, those that do not come from inside.
    let (mut labels, mut targets, mut from_outside) = (SmallVec::<[_; 8]>::new(), SmallVec::<[_; 8]>::new(), 0);
    for (inst, position) in function.insts[start..].iter().take(LONGEST_LOOP).zip(start..) {
        match *inst {
            Inst::Label(label) => {
                labels.push(label);
                let from_inside = targets.iter().filter(|&&target| target == label).count();
                from_outside += function.references[label as usize] as usize - from_inside;
            }
            Inst::Jump(target) | Inst::Branch { target, .. } if target == head => {
                let is_entry = |inst: &Inst| matches!(*inst, Inst::Jump(target) if target == head);
                let entry = match (from_outside - 1, before.last()?) {
                    (0, _) => start,
                    (1, Inst::Jump(_)) => start - 1 - before.iter().rev().take(LONGEST_LOOP).position(is_entry)?,
                    _ => return None,
                };
                return Some((entry, position + 1));
            }
            Inst::Jump(target) | Inst::Branch { target, .. } if !labels.contains(&target) => targets.push(target),
            Inst::Jump(_) | Inst::Branch { .. } | Inst::Call { .. } => return None,
            _ => {}
        }
        if from_outside == 0 {
            return None;
        }
    }
    None
}

/// The operands of its machine instructions, each by the position of that and its own in [`Function::operands`].
fn machine_operands(function: &Function, body: Range<usize>) -> Vec<(usize, usize)> {
    let operands = |position| match function.insts[position] {
        Inst::Machine { first, count, .. } => run(first, count).rev(),
        _ => (0..0).rev(),
    };
    body.flat_map(|position| operands(position).map(move |index| (position, index))).collect()
}

/// Its definition is filled in later.
fn new_variable(function: &mut Function, class: Class) -> Var {
    function.variables.push(Variable { class, bits: 64, is_opaque: false, definition: 1 });
    function.variables.len() as Var - 1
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

fn insert(function: &mut Function, mut insertions: Vec<Insertion>) {
    insertions.sort_by_key(|&(before, _)| before);
    for (position, _) in &mut function.marks {
        *position += insertions.partition_point(|&(before, _)| before < *position as usize) as u32;
    }
    let (mut insts, mut start) = (Vec::with_capacity(function.insts.len() + insertions.len()), 0);
    for (before, inst) in insertions {
        insts.extend_from_slice(&function.insts[start..before]);
        insts.push(inst);
        start = before;
    }
    insts.extend_from_slice(&function.insts[start..]);
    for (inst, position) in insts.iter().zip(0..).filter(|(inst, _)| !matches!(inst, Inst::Assign { .. })) {
        inst.result().inspect(|&var| function.variables[var as usize].definition = position);
    }
    function.insts = insts;
}
