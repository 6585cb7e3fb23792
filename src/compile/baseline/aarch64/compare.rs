//! Comparisons, and the instructions that use their condition.

use super::encode::{ADDS, ANDS, CSEL, CSINC, Condition, FCCMP, FCMP, FCMP_ZERO, FCSEL, SUBS, Test, ZR, float, sized};
use super::immediates::bitmask;
use super::select::{Selector, summand};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Class, Domain, Relation, Var};

impl Selector {
    /// `is_for_branch` says that nothing else will look at the condition.
    #[inline]
    pub(super) fn compare(
        &mut self,
        relation: Relation,
        domain: Domain,
        wide: bool,
        [left, right]: [Operand; 2],
        is_for_branch: bool,
    ) {
        let is_swapped = matches!(left, Constant(_)) || self.is_folded(left);
        let (relation, left, right) =
            if is_swapped { (relation.mirrored(), right, left) } else { (relation, left, right) };
        if is_for_branch && let Some(test) = self.test_in_branch(relation, domain, wide, left, right) {
            self.test = test;
            return;
        }
        self.condition = match domain {
            Domain::Float | Domain::Extended => self.compare_floats(relation, wide, left, right),
            _ => self.compare_integers(relation, domain, wide, left, right),
        };
        self.test = Test::flags(self.condition);
    }

    /// A branch can itself test a register for zero, or one bit of it.
    #[inline]
    fn test_in_branch(
        &mut self,
        relation: Relation,
        domain: Domain,
        wide: bool,
        left: Operand,
        right: Operand,
    ) -> Option<Test> {
        let Constant(number) = right else { return None };
        let (number, sign) = if wide { (number as i64, 63) } else { ((number as i32).into(), 31) };
        let (bit, is_negated) = match (domain, relation, number) {
            (Domain::Unsigned | Domain::Signed, Relation::EQUAL | Relation::DIFFERENT, 0) => {
                (None, relation != Relation::EQUAL)
            }
            (Domain::Signed, Relation::LESS, 0) | (Domain::Signed, Relation::AT_MOST, -1) => (Some(sign), true),
            (Domain::Signed, Relation::AT_LEAST, 0) | (Domain::Signed, Relation::GREATER, -1) => (Some(sign), false),
            (Domain::CommonBits, ..) if number.count_ones() == 1 => {
                (Some(number.trailing_zeros()), relation != Relation::EQUAL)
            }
            _ => return None,
        };
        let register = self.registers.read(left, Class::Integer);
        Some(bit.map_or(Test::zero(register, wide), |bit| Test::clear(register, bit)).negated_if(is_negated))
    }

    #[inline]
    fn compare_integers(
        &mut self,
        relation: Relation,
        domain: Domain,
        wide: bool,
        left: Operand,
        right: Operand,
    ) -> Condition {
        let (is_test, first) = (domain == Domain::CommonBits, self.registers.read(left, Class::Integer));
        if is_test
            && let Constant(number) = right
            && let Some(mask) = bitmask(number, wide)
        {
            self.registers.code.logic_with(sized(ANDS, wide), ZR, first, mask);
        } else if !is_test && let Some((immediate, is_negated)) = summand(right, wide) {
            self.registers.code.sum_with(sized(if is_negated { ADDS } else { SUBS }, wide), ZR, first, immediate);
        } else {
            let second = self.shifted_source(right, wide);
            self.registers.code.shifted(sized(if is_test { ANDS } else { SUBS }, wide), ZR, first, second);
        }
        // Those that include "greater" are the negations of those that do not.
        let is_negated = relation.0 & Relation::GREATER.0 != 0;
        let condition = match (Relation(if is_negated { relation.0 ^ 7 } else { relation.0 }), domain) {
            (Relation::EQUAL, _) => Condition::EQ,
            (Relation::LESS, Domain::Signed) => Condition::LT,
            (Relation::LESS, _) => Condition::LO,
            (_, Domain::Signed) => Condition::LE,
            _ => Condition::LS,
        };
        condition.negated_if(is_negated)
    }

    /// An unordered pair sets the flags for carry and overflow.
    fn compare_floats(&mut self, relation: Relation, wide: bool, left: Operand, right: Operand) -> Condition {
        const ZERO_FLAG: u8 = 4;
        let is_negated = relation.0 & Relation::UNORDERED.0 != 0;
        let ordered = Relation(if is_negated { relation.0 ^ 15 } else { relation.0 });
        let first = self.registers.read(left, Class::Float);
        if right == Constant(0) && ordered != Relation::DIFFERENT {
            self.registers.code.emit(float(FCMP_ZERO, wide), 0, first, 0);
        } else {
            let (second, code) = (self.registers.read(right, Class::Float), &mut self.registers.code);
            code.emit(float(FCMP, wide), 0, first, second);
            // No one condition stands for this, so an unordered pair is made to look equal.
            if ordered == Relation::DIFFERENT {
                code.emit(Condition::VC.within(float(FCCMP, wide)), ZERO_FLAG, first, second);
            }
        }
        let condition = match ordered {
            Relation::EQUAL => Condition::EQ,
            Relation::GREATER => Condition::GT,
            Relation::AT_LEAST => Condition::GE,
            Relation::LESS => Condition::MI,
            Relation::AT_MOST => Condition::LS,
            Relation::DIFFERENT => Condition::NE,
            _ => Condition::VC,
        };
        condition.negated_if(is_negated)
    }

    pub(super) fn flag(&mut self, to: Var) {
        let register = self.registers.result(Class::Integer);
        self.registers.code.emit(self.condition.negated_if(true).within(CSINC), register, ZR, ZR);
        self.registers.define(to, register);
    }

    pub(super) fn select(&mut self, to: Var, if_true: Operand, if_false: Operand) {
        let class = self.registers.class_of(to);
        let (opcode, condition, first, second) = match (class, if_true, if_false) {
            (Class::Integer, Constant(1), other) | (Class::Integer, other, Constant(1)) => {
                (sized(CSINC, true), self.condition.negated_if(if_true == Constant(1)), self.source(other, true), ZR)
            }
            (Class::Integer, ..) => {
                (sized(CSEL, true), self.condition, self.source(if_true, true), self.source(if_false, true))
            }
            (Class::Float, ..) => (
                float(FCSEL, true),
                self.condition,
                self.registers.read(if_true, class),
                self.registers.read(if_false, class),
            ),
            _ => {
                let (source, register) = (self.registers.read(if_true, class), self.registers.take(if_false, class));
                let otherwise = Test::flags(self.condition.negated_if(true));
                self.registers.code.skip_if(otherwise, |code| code.copy_register(register, source));
                return self.registers.define(to, register);
            }
        };
        let register = self.registers.result(class);
        self.registers.code.emit(condition.within(opcode), register, first, second);
        self.registers.define(to, register);
    }
}
