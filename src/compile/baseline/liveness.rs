//! Finds where each variable dies, and drops the instructions whose results nobody uses.
//!
//! Code is cut into *regions* at each label that something jumps to, so a region has one entry and may have many exits.
//! A variable that stays in its region can live in a register alone. Any other is *global*: it has a slot in the frame
//! for the whole function. That takes no sets and no fixed point, so the cost is linear however many values are live.

use super::lir::{Function, Inst, Operand};

pub fn analyse(Function { insts, lives, references, arguments, .. }: &mut Function) {
    let (mut region, mut is_condition_needed) = (0, false);
    for (position, inst) in insts.iter_mut().enumerate().rev() {
        let pure_result = inst.pure_result();
        let is_dead = match *inst {
            Inst::Compare { .. } => !std::mem::take(&mut is_condition_needed),
            _ => pure_result.is_some_and(|result| lives[result as usize].last_use == 0),
        };
        if is_dead {
            *inst = Inst::Nothing;
            continue;
        }
        match *inst {
            Inst::Label(label) => region += u32::from(references[label as usize] > 0),
            Inst::Flag { .. } | Inst::Select { .. } | Inst::Branch { .. } => is_condition_needed = true,
            _ => {}
        }
        if let Some(result) = pure_result.or(inst.effect_result()) {
            let life = &mut lives[result as usize];
            life.is_global |= life.last_use != 0 && life.region != region;
        }
        inst.for_each_operand(arguments, |operand| {
            if let Operand::Var(var) = operand
                && let life = &mut lives[var as usize]
                && life.last_use == 0
            {
                (life.last_use, life.region) = (position as u32, region);
            }
        });
    }
}
