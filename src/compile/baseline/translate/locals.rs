//! Promotes to variables the `alloca`s that are only loaded and stored whole. Unoptimized IR is mostly those.
//!
//! The low-level IR lets a variable be assigned many times, so no phi has to be placed. A store is an assignment. A
//! load is a copy, or usually nothing: the variable is *lent* to its users if all is over before the next assignment.

use std::ops::Range;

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

/// What is known of a function's local values.
#[derive(Default)]
pub struct Locals {
    pub roles: Vec<Role>,
    /// The position of each one's last user. It is past all others for one that a phi gets, and only filled in if anything is promoted.
    last_uses: Vec<u32>,
    /// The rest of the current *statement*, from the first position at which a variable may be lent.
    lending: Range<u32>,
}

impl Locals {
    pub fn begin_block(&mut self) {
        self.lending = 0..0;
    }
}

impl Translator<'_, '_> {
    pub(super) fn find_promotable(&mut self) {
        let (module, body) = (self.module, self.body);
        self.flow.locals.roles.clear();
        self.flow.locals.roles.resize(body.instructions.len(), Role::Plain);
        let mut has_candidate = false;
        for position in body.block(0) {
            let it = body.operation(position);
            if it.opcode == Opcode::Alloca
                && module.number(it.operands[0]) == Some(1)
                && module.types.size(it.named_type) <= LARGEST_PROMOTED
                && self.shape_of_type(it.named_type).is_ok()
            {
                self.flow.locals.roles[position as usize] = Role::Promoted;
                has_candidate = true;
            }
        }
        if has_candidate {
            self.find_escapes();
        }
    }

    fn find_escapes(&mut self) {
        let mut locals = std::mem::take(&mut self.flow.locals);
        locals.last_uses.clear();
        locals.last_uses.resize(locals.roles.len(), 0);
        let (roles, last_uses) = (&mut locals.roles[..], &mut locals.last_uses[..]);
        for (it, position) in self.body.operations().zip(0..) {
            for (index, &operand) in it.operands.iter().enumerate().filter(|(_, operand)| operand.is_local()) {
                let used = operand.index() as usize;
                if roles[used] != Role::Promoted {
                    let is_elsewhere = it.opcode == Opcode::Phi || position < operand.index();
                    last_uses[used] = if is_elsewhere { u32::MAX } else { last_uses[used].max(position) };
                } else if !self.leaves_promotable(it, index, operand) {
                    roles[used] = Role::Plain;
                }
            }
        }
        self.flow.locals = locals;
    }

    /// Whether a load may lend its variable. Lowering hands operands on, and looks back through definitions. So nothing
    /// that is computed from here on may be used after the *statement* ends, at the next assignment or call, or with the block.
    #[inline]
    fn may_lend(&mut self, load: u32) -> bool {
        let Locals { last_uses, lending, .. } = &self.flow.locals;
        if load >= lending.end {
            let ends_statement = |&position: &u32| match self.body.instructions[position as usize].opcode {
                Opcode::Store => self.is_promoted(self.body.operation(position).operands[1]),
                // One that returns twice can have an assignment before its second return.
                Opcode::Call => self.calls_a_function(self.body.operation(position)),
                opcode => opcode.is_terminator(),
            };
            let end = (load + 1..).find(ends_statement).unwrap_or(load);
            let outliving = last_uses[load as usize..end as usize].iter().rposition(|&last_use| last_use > end);
            self.flow.locals.lending = outliving.map_or(load, |index| load + index as u32 + 1)..end;
        }
        load >= self.flow.locals.lending.start
    }

    /// An intrinsic or assembly does not, and like any instruction may give a result that is made of its operands.
    #[inline]
    fn calls_a_function(&self, call: Operation) -> bool {
        match call.operands[0].as_global() {
            Some(callee) => !self.module[callee].has_reserved_name(),
            None => !matches!(self.module.constant(call.operands[0]), Some(ir::Constant::Assembly(_))),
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
        pointer.is_local() && self.flow.locals.roles[pointer.index() as usize] == Role::Promoted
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
    pub(super) fn load_promoted(&mut self, load: Operation, position: u32) -> Result<Lanes> {
        let (shape, variables) = (self.shape_of_type(load.ty)?, self.values[load.operands[0].index() as usize]);
        // The parts of anything larger are assigned one by one, so one could be read too late.
        let is_one_variable =
            shape.is_scalar() && shape.scalar.bits() <= 64 && self.module.types.lanes(load.ty).is_none();
        Ok(if is_one_variable && self.may_lend(position) { variables } else { self.read_variables(variables, shape) })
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
