//! Promotes to variables the `alloca`s that are only loaded and stored whole. Unoptimized IR is mostly those.
//!
//! The low-level IR lets a variable be assigned many times, so no phi has to be placed. A store is an assignment, and a
//! load is a copy, which the allocator removes again unless a store comes while it is still needed.

use super::{Lanes, Translator};
use crate::compile::baseline::Result;
use crate::compile::baseline::lir::{Inst, Operand};
use crate::compile::baseline::lower::Value;
use crate::ir::{self, Opcode, Operation};

/// Anything larger is better off in memory.
const LARGEST_PROMOTED: u64 = 64;

/// What is special about a local value.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub enum Role {
    #[default]
    Plain,
    /// An `alloca` whose lanes are those of its content.
    Promoted,
    /// A phi gets it.
    FeedsPhi,
}

impl Translator<'_, '_> {
    pub(super) fn find_promotable(&mut self) {
        let (module, body) = (self.module, self.body);
        self.flow.roles.clear();
        self.flow.roles.resize(body.instructions.len(), Role::Plain);
        let mut candidates = 0;
        for position in body.block(0) {
            let it = body.operation(position);
            if it.opcode == Opcode::Alloca
                && module.number(it.operands[0]) == Some(1)
                && module.types.size(it.named_type) <= LARGEST_PROMOTED
                && self.shape_of_type(it.named_type).is_ok()
            {
                self.flow.roles[position as usize] = Role::Promoted;
                candidates += 1;
            }
        }
        for position in body.block(0).start..body.instructions.len() as u32 {
            if candidates == 0 {
                break;
            }
            let it = body.operation(position);
            for (index, &operand) in it.operands.iter().enumerate() {
                if self.is_promoted(operand) && !self.leaves_promotable(it, index, operand) {
                    self.flow.roles[operand.index() as usize] = Role::Plain;
                    candidates -= 1;
                }
            }
        }
    }

    #[inline]
    fn leaves_promotable(&self, user: Operation, index: usize, alloca: ir::Value) -> bool {
        let accessed = match (user.opcode, index) {
            (Opcode::Load, _) => user.ty,
            (Opcode::Store, 1) => self.type_of(user.operands[0]),
            (Opcode::Call, _) => {
                let intrinsic = user.operands[0].as_global().and_then(|callee| self.module[callee].intrinsic);
                return intrinsic.is_some_and(|intrinsic| intrinsic.name.starts_with("lifetime."));
            }
            _ => return false,
        };
        !user.is_volatile && accessed == self.body.instructions[alloca.index() as usize].named_type
    }

    #[inline(always)]
    pub(super) fn is_promoted(&self, pointer: ir::Value) -> bool {
        pointer.is_local() && self.flow.roles[pointer.index() as usize] == Role::Promoted
    }

    /// It starts as zero, so that even a load that comes before any store gives a value of its type.
    pub(super) fn promote(&mut self, alloca: Operation) -> Result<Lanes> {
        let shape = self.shape_of_type(alloca.named_type)?;
        let variables = self.variables(shape);
        let (to, length) = self.targets(variables, shape);
        (0..length).for_each(|lane| self.assign_lane(self.lane(to, lane), Value::ZERO));
        Ok(variables)
    }

    #[inline]
    pub(super) fn load_promoted(&mut self, load: Operation) -> Result<Lanes> {
        let shape = self.shape_of_type(load.ty)?;
        Ok(self.read_variables(self.values[load.operands[0].index() as usize], shape))
    }

    #[inline]
    pub(super) fn store_promoted(&mut self, store: Operation) -> Result<()> {
        let (shape, variables) = (self.shape(store.operands[0])?, self.values[store.operands[1].index() as usize]);
        let ((to, length), from) = (self.targets(variables, shape), self.sources(variables, store.operands[0])?);
        (0..length).for_each(|lane| self.assign_lane(self.lane(to, lane), self.lane(from, lane)));
        Ok(())
    }

    #[inline]
    fn assign_lane(&mut self, to: Value, from: Value) {
        self.assign(to.low, from.low);
        self.assign(to.high, from.high);
    }

    /// The high half of a scalar that has none is no variable.
    #[inline]
    pub(super) fn assign(&mut self, to: Operand, from: Operand) {
        if let Operand::Var(to) = to {
            self.builder.push(Inst::Assign { to, from });
        }
    }
}
