//! Finds the small innermost loops of the low-level IR, so that a CPU's code can add instructions before them and in them.

use std::ops::Range;

use smallvec::SmallVec;

use super::lir::{Class, Function, Inst, Var, Variable};

/// An instruction, and the position that it is to go before.
pub type Insertion = (usize, Inst);

/// Visits each loop of up to so many instructions, with the position of the one way into it, and its own positions.
#[inline]
pub fn add_to_loops(
    function: &mut Function,
    longest: usize,
    mut visit: impl FnMut(&mut Function, usize, Range<usize>, &mut Vec<Insertion>),
) {
    let (mut insertions, mut position) = (Vec::new(), 0);
    while position < function.insts.len() {
        let Some((entry, end)) = loop_at(function, position, longest) else {
            position += 1;
            continue;
        };
        visit(function, entry, position..end, &mut insertions);
        position = end;
    }
    if !insertions.is_empty() {
        insert(function, insertions);
    }
}

/// An innermost loop that begins here, and has no call and one way in. Gives the position of that, and the loop's end.
#[inline]
fn loop_at(function: &Function, start: usize, longest: usize) -> Option<(usize, usize)> {
    let (Inst::Label(head), before) = (function.insts[start], &function.insts[..start]) else { return None };
    // Of the ways to the labels so far, those that do not come from inside.
    let (mut labels, mut targets, mut from_outside) = (SmallVec::<[_; 8]>::new(), SmallVec::<[_; 8]>::new(), 0);
    for (inst, position) in function.insts[start..].iter().take(longest).zip(start..) {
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
                    (1, Inst::Jump(_)) => start - 1 - before.iter().rev().take(longest).position(is_entry)?,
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

/// For an insertion to define. That is filled in later.
pub fn new_variable(function: &mut Function, class: Class) -> Var {
    function.variables.push(Variable { class, bits: 64, is_opaque: false, definition: 1 });
    function.variables.len() as Var - 1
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
