//! Comparisons, and the branches and selects that depend on them.
//!
//! A comparison gives a boolean variable. A branch on that repeats the comparison instead of testing the variable, which
//! then usually goes unused. A branch on a conjunction becomes two branches.

use super::folding::signed;
use super::{Builder, Value, ZERO};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Binary, Class, Domain, Inst, Label, Relation};

/// Of a branch, in 256 times.
const EVEN: u8 = 128;
const UNLIKELY: u8 = 96;

impl Builder {
    #[inline]
    pub fn compare(
        &mut self,
        relation: Relation,
        mut domain: Domain,
        mut wide: bool,
        mut left: Operand,
        mut right: Operand,
    ) -> Operand {
        if let (Domain::Unsigned | Domain::Signed, Constant(left), Constant(right)) = (domain, left, right) {
            let order = match domain {
                Domain::Signed => signed(left, wide).cmp(&signed(right, wide)),
                _ => left.cmp(&right),
            };
            let outcome = [Relation::LESS, Relation::EQUAL, Relation::GREATER][(order as i8 + 1) as usize];
            return Constant((relation.0 & outcome.0 != 0).into());
        }
        if domain == Domain::Unsigned && right == ZERO && matches!(relation, Relation::EQUAL | Relation::DIFFERENT) {
            match *self.recent_definition(left) {
                _ if relation == Relation::DIFFERENT && self.significant_bits(left) == 1 && self.is_condition(left) => {
                    return left;
                }
                Inst::Binary { operation: Binary::And, wide: its, left: x, right: y, .. }
                    if (wide || !its) && self.class_of(left) == Class::Integer =>
                {
                    (domain, wide, left, right) = (Domain::CommonBits, its, x, y);
                }
                _ => {}
            }
        }
        if !wide && matches!(domain, Domain::Unsigned | Domain::Signed) {
            (left, right) = (self.low_bits(left, 32), self.low_bits(right, 32));
        }
        self.push(Inst::Compare { relation, domain, wide, left, right });
        self.condition_as_boolean()
    }

    /// Of the instruction that has just set the condition.
    #[inline]
    pub fn condition_as_boolean(&mut self) -> Operand {
        let boolean = self.define_as(Class::Integer, 1, |to| Inst::Flag { to });
        self.remember_condition(boolean);
        boolean
    }

    /// Jumps if a boolean is `when`.
    pub fn branch(&mut self, boolean: Operand, when: bool, target: Label) {
        const MOST_LEVELS: u32 = 3;
        self.branch_within(MOST_LEVELS, boolean, when, target);
    }

    /// The same with a chance of one's own. See [`Inst::Branch`].
    pub fn branch_with_chance(&mut self, boolean: Operand, when: bool, chance: u8, target: Label) {
        self.test(boolean);
        self.refer(target);
        self.push(Inst::Branch { when, chance, target });
    }

    fn branch_within(&mut self, levels: u32, boolean: Operand, when: bool, target: Label) {
        let (definition, position) = self.definition(boolean);
        match *definition {
            _ if levels == 0 => {}
            Inst::Binary { operation: Binary::Xor, left, right: Constant(1), .. }
                if self.significant_bits(left) == 1 =>
            {
                return self.branch_within(levels - 1, left, !when, target);
            }
            Inst::Binary { operation: operation @ (Binary::And | Binary::Or), left, right, .. }
                if (position > self.block_start || levels < 3)
                    && self.is_condition(left)
                    && self.is_condition(right) =>
            {
                // One operand decides if it is this.
                let decisive = operation == Binary::Or;
                let otherwise = (when != decisive).then(|| self.label());
                self.branch_within(levels - 1, left, decisive, otherwise.unwrap_or(target));
                self.branch_within(levels - 1, right, when, target);
                return otherwise.into_iter().for_each(|label| self.place(label));
            }
            _ => {}
        }
        // Numbers are seldom equal, or negative.
        let chance = match self.comparison_of(boolean) {
            Some(Inst::Compare { domain: Domain::CommonBits, .. }) => EVEN,
            Some(
                Inst::Compare { relation: Relation::EQUAL, .. }
                | Inst::Compare { relation: Relation::LESS, right: ZERO, .. },
            ) => UNLIKELY,
            Some(
                Inst::Compare { relation: Relation::DIFFERENT, .. }
                | Inst::Compare { relation: Relation::GREATER, right: ZERO, .. },
            ) => !UNLIKELY,
            _ => EVEN,
        };
        self.branch_with_chance(boolean, when, if when { chance } else { !chance }, target);
    }

    /// Whether a boolean comes from comparisons.
    fn is_condition(&self, operand: Operand) -> bool {
        match *self.definition(operand).0 {
            Inst::Flag { .. } => true,
            Inst::Binary { left, right, .. } => [operand, left, right].iter().all(|&it| self.significant_bits(it) == 1),
            _ => false,
        }
    }

    /// The comparison that a boolean comes from, if it can be repeated here.
    fn comparison_of(&self, boolean: Operand) -> Option<Inst> {
        const NEAR: u32 = 32;
        let (Inst::Flag { .. }, position) = self.definition(boolean) else { return None };
        match self.function.insts[position as usize - 1] {
            Inst::Compare { domain: Domain::Extended, .. } => None,
            // From far away it must keep no more variables alive than the boolean would.
            it @ Inst::Compare { right, .. }
                if matches!(right, Constant(_)) || position + NEAR > self.function.insts.len() as u32 =>
            {
                Some(it)
            }
            _ => None,
        }
    }

    /// Makes the condition that of a boolean.
    #[inline]
    fn test(&mut self, boolean: Operand) {
        if self.condition.map(Operand::Var) == Some(boolean) {
            return;
        }
        let (relation, wide) = (Relation::DIFFERENT, false);
        self.push(match (self.comparison_of(boolean), *self.recent_definition(boolean)) {
            (Some(comparison), _) => comparison,
            (_, Inst::Binary { operation: Binary::And, left, right, .. })
                if self.class_of(boolean) == Class::Integer =>
            {
                Inst::Compare { relation, domain: Domain::CommonBits, wide, left, right }
            }
            _ => Inst::Compare { relation, domain: Domain::Unsigned, wide, left: boolean, right: ZERO },
        });
    }

    fn remember_condition(&mut self, boolean: Operand) {
        self.condition = if let Operand::Var(var) = boolean { Some(var) } else { None };
    }

    pub fn select(&mut self, boolean: Operand, if_true: Value, if_false: Value) -> Value {
        Value {
            low: self.choose(boolean, if_true.low, if_false.low),
            high: self.choose(boolean, if_true.high, if_false.high),
        }
    }

    /// Between two operands. The result has the larger of their classes.
    pub fn choose(&mut self, boolean: Operand, if_true: Operand, if_false: Operand) -> Operand {
        let class = self.class_of(if_true).max(self.class_of(if_false));
        self.choose_as(class, boolean, if_true, if_false)
    }

    pub fn choose_as(&mut self, class: Class, boolean: Operand, if_true: Operand, if_false: Operand) -> Operand {
        let bits = self.significant_bits(if_true).max(self.significant_bits(if_false));
        let is_logic = bits == 1 && class == Class::Integer;
        match (boolean, if_true, if_false) {
            (Constant(holds), ..) => return if holds != 0 { if_true } else { if_false },
            _ if if_true == if_false => return if_true,
            (_, Constant(1), other) if is_logic => return self.binary(Binary::Or, false, boolean, other),
            (_, other, ZERO) if is_logic => return self.binary(Binary::And, false, boolean, other),
            _ => {}
        }
        if class == Class::Float
            && let Some(extreme) = self.as_extreme(boolean, if_true, if_false)
        {
            return extreme;
        }
        self.test(boolean);
        let chosen = self.define_as(class, bits, |to| Inst::Select { to, if_true, if_false });
        self.remember_condition(boolean);
        chosen
    }

    /// A choice between the two floats that were compared takes no branch.
    fn as_extreme(&mut self, boolean: Operand, if_true: Operand, if_false: Operand) -> Option<Operand> {
        let Inst::Compare { relation, domain: Domain::Float, wide, left, right } = self.comparison_of(boolean)? else {
            return None;
        };
        let relation = match (left, right) {
            _ if (left, right) == (if_true, if_false) => relation,
            _ if (right, left) == (if_true, if_false) => relation.mirrored(),
            _ => return None,
        };
        let operation = match relation {
            Relation::LESS => Binary::FloatLesser,
            Relation::GREATER => Binary::FloatGreater,
            _ => return None,
        };
        Some(self.binary(operation, wide, if_true, if_false))
    }
}
