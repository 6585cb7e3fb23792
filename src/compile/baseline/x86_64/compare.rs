//! Comparisons, and the instructions that use their condition.

use super::encode::{Arithmetic, Condition, Place, frame, op, sized};
use super::select::{Selector, immediate, size};
use crate::compile::baseline::lir::{Class, Domain, Operand, Relation, Var};

impl Selector {
    /// Gives the condition under which the relation holds.
    #[inline]
    pub(super) fn compare(
        &mut self,
        relation: Relation,
        domain: Domain,
        wide: bool,
        left: Operand,
        right: Operand,
    ) -> Condition {
        let condition = match domain {
            Domain::Float | Domain::Extended => self.compare_floats(relation, domain, wide, left, right),
            _ => self.compare_integers(relation, domain, wide, left, right),
        };
        self.registers.code.keeps_flags = true;
        condition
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
        let is_better_swapped =
            immediate(left, wide).is_some() || (self.is_folded(left) && immediate(right, wide).is_none());
        let (relation, left, right) =
            if is_better_swapped { (relation.mirrored(), right, left) } else { (relation, left, right) };
        let is_test = domain == Domain::CommonBits;
        if let Some(number) = immediate(right, wide) {
            let width = match self.folded {
                _ if is_test && u8::try_from(number).is_ok() => 1,
                Some(load) => load.size.min(size(wide)),
                None => size(wide),
            };
            let (place, code) = (self.place(left, Class::Integer, width), &mut self.registers.code);
            match place {
                _ if is_test => code.emit_with(sized(0xf7, width), 0, place, number, width.min(4)), // test
                Place::Register(register) if number == 0 => code.emit(op(0x85, wide), register, place), // test
                _ => code.arithmetic_immediate(Arithmetic::Compare, width, place, number),
            }
        } else {
            let (place, register) =
                (self.place(right, Class::Integer, size(wide)), self.registers.read(left, Class::Integer));
            self.registers.code.emit(op(if is_test { 0x85 } else { 0x3b }, wide), register, place); // test or cmp
        }
        // Those that include "greater" are the negations of those that do not.
        let is_negated = relation.0 & Relation::GREATER.0 != 0;
        let condition = match (Relation(if is_negated { relation.0 ^ 7 } else { relation.0 }), domain) {
            (Relation::EQUAL, _) => Condition::EQUAL,
            (Relation::LESS, Domain::Signed) => Condition::LESS,
            (Relation::LESS, _) => Condition::BELOW,
            (_, Domain::Signed) => Condition::NOT_GREATER,
            _ => Condition::NOT_ABOVE,
        };
        condition.negated_if(is_negated)
    }

    /// An unordered pair sets the flags for equal, below and parity all at once.
    fn compare_floats(
        &mut self,
        relation: Relation,
        domain: Domain,
        wide: bool,
        left: Operand,
        right: Operand,
    ) -> Condition {
        let is_negated = relation.0 & Relation::UNORDERED.0 == 0;
        let or_unordered = Relation(if is_negated { relation.0 ^ 7 } else { relation.0 & 7 });
        let (or_unordered, left, right) = match or_unordered {
            Relation::GREATER | Relation::AT_LEAST => (or_unordered.mirrored(), right, left),
            _ => (or_unordered, left, right),
        };
        if let (Domain::Extended, Operand::Frame(left), Operand::Frame(right)) = (domain, left, right) {
            [right, left].into_iter().for_each(|slot| self.registers.code.emit(op(0xdb, false), 5, frame(slot))); // fldt
            self.registers.code.put(&[0xdf, 0xe9, 0xdd, 0xd8]); // fucomip; fstp %st
        } else {
            let (place, register) =
                (self.place(right, Class::Float, size(wide)), self.registers.read(left, Class::Float));
            self.registers.code.emit_sse(
                op(0x0f2e, false).with_prefix(if wide { 0x66 } else { 0 }),
                register,
                0,
                place,
            ); // ucomis
        }
        let condition = match or_unordered {
            Relation::EQUAL => Condition::EQUAL,
            Relation::LESS => Condition::BELOW,
            Relation::AT_MOST => Condition::NOT_ABOVE,
            Relation::DIFFERENT => {
                self.registers.code.skip_if(Condition::PARITY.negated_if(true), |code| code.put(&[0x48, 0x85, 0xe4])); // test %rsp, %rsp
                Condition::EQUAL.negated_if(true)
            }
            _ => Condition::PARITY,
        };
        condition.negated_if(is_negated)
    }

    pub(super) fn flag(&mut self, to: Var) {
        let (register, code) = (self.registers.result(Class::Integer), &mut self.registers.code);
        code.load_number(register, 0);
        code.emit(op(0x0f90 | u32::from(self.condition.0), false).on_bytes(), 0, Place::Register(register)); // setcc
        self.registers.define(to, register);
    }

    pub(super) fn select(&mut self, to: Var, if_true: Operand, if_false: Operand) {
        let is_better_swapped = !self.registers.can_overwrite(if_false)
            && (self.registers.can_overwrite(if_true) || !matches!(if_true, Operand::Var(_)));
        let (chosen, kept) = if is_better_swapped { (if_false, if_true) } else { (if_true, if_false) };
        let (condition, class) = (self.condition.negated_if(is_better_swapped), self.registers.class_of(to));
        let register = if class == Class::Integer {
            let (place, register) = (self.place(chosen, class, 8), self.registers.take(kept, class));
            self.registers.code.emit(op(0x0f40 | u32::from(condition.0), true), register, place); // cmov
            register
        } else {
            let (source, register) = (self.registers.read(chosen, class), self.registers.take(kept, class));
            self.registers.code.skip_if(condition.negated_if(true), |code| code.copy_register(register, source, class));
            register
        };
        self.registers.define(to, register);
    }
}
