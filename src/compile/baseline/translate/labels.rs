//! Whether the addresses of a function's labels stay within it, as with `goto *table[opcode]` and a static table.
//!
//! Only then can the function have a second body, since each must jump to its own labels.

use super::Translator;
use crate::ir::{Constant, GlobalKind, Opcode, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Holds {
    Label,
    /// A pointer into a table of them.
    Place,
}

impl Translator<'_, '_> {
    /// Goes back from each indirect jump to labels and tables, and then looks for any other use of what it has passed.
    pub(super) fn lets_labels_out(&self) -> bool {
        let (body, positions) = (self.body, 0..self.body.instructions.len() as u32);
        let mut holds = vec![None; body.instructions.len()];
        let jumps = positions.clone().map(|it| body.operation(it)).filter(|it| it.opcode == Opcode::IndirectBr);
        let mut work = Vec::from_iter(jumps.map(|jump| (jump.operands[0], Holds::Label)));
        while let Some((value, wanted)) = work.pop() {
            if !value.is_local() {
                if self.held_by_constant(value) != Some(wanted) && !self.module.is_undefined(value) {
                    return true;
                }
            } else if holds[value.index() as usize].replace(wanted).is_none() {
                let it = body.operation(value.index());
                match (it.opcode, wanted) {
                    (Opcode::Phi, Holds::Label) => work.extend(it.values().iter().map(|&from| (from, wanted))),
                    (Opcode::Select, Holds::Label) => work.extend(it.operands[1..].iter().map(|&from| (from, wanted))),
                    (Opcode::Load, Holds::Label) => work.push((it.operands[0], Holds::Place)),
                    (Opcode::BitCast, _) | (Opcode::GetElementPtr, Holds::Place) => work.push((it.operands[0], wanted)),
                    _ => return true,
                }
            }
        }
        let is_followed = |&operand: &Value| match operand.is_local() {
            true => holds[operand.index() as usize].is_some(),
            false => self.held_by_constant(operand).is_some(),
        };
        let mut others = positions.filter(|&it| holds[it as usize].is_none()).map(|it| body.operation(it));
        others.any(|it| it.opcode != Opcode::IndirectBr && it.values().iter().any(is_followed))
    }

    fn held_by_constant(&self, mut constant: Value) -> Option<Holds> {
        let module = self.module;
        let is_label = |&value: &Value| matches!(module.constant(value), Some(Constant::BlockAddress(..)));
        while let Some(Constant::Expression(expression)) = module.constant(constant) {
            constant = expression.operation().operands[0];
        }
        let Some(table) = constant.as_global().map(|id| &module[id]) else {
            return is_label(&constant).then_some(Holds::Label);
        };
        let members = table.initializer.filter(|_| table.kind == GlobalKind::Variable && table.linkage.is_local());
        // Looking no further keeps this linear, and a table that is missed only makes its function look tied.
        let first = module.members(members?).iter().take(256).find(|&&member| !module.is_zero(member));
        first.is_some_and(is_label).then_some(Holds::Place)
    }
}
