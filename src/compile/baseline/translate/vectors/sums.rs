//! Vectors of which only the sum matters, as in a loop that adds things up.
//!
//! Their elements may be added to each other early, and the CPU has instructions that do so on the way.

use smallvec::SmallVec;

use super::Translator;
use crate::compile::baseline::lower::Scalar;
use crate::compile::baseline::lower::vectors::{Packed, Sign, Vector};
use crate::ir::{Opcode, Operation, Value};

impl Translator<'_, '_> {
    /// For an addition that is only summed up, a vector with the same sum as this operand.
    pub(super) fn summed_term(&mut self, term: Value) -> Option<Vector> {
        let call = self.made_by(Opcode::Call, term).filter(|&call| self.intrinsic_name(call) == Some("abs"))?;
        let [x, y] =
            self.operands_of(Opcode::Sub, call.arguments()[0])?.map(|it| self.unextended(it, 8, Sign::Unsigned));
        let (word, wide) = (Scalar::Integer(64), self.vector(term)?);
        // Eight distances must fit one element.
        if self.is_mask(term) || wide.element.bits() < 16 || !wide.count.is_multiple_of(8) || self.is_observed(term) {
            return None;
        }
        let sums = self.builder.vector_operation(Packed::SumOfDistances, [&x?.cast(word), &y?.cast(word)])?;
        let (zeros, count) = (self.builder.repeated_like(&sums, 0), sums.count);
        let indices: SmallVec<[_; 16]> = (0..wide.size() / 8).map(|index| Some(index.min(count))).collect();
        Some(self.builder.shuffle(&[sums, zeros], &indices).cast(wide.element))
    }

    pub(super) fn intrinsic_name(&self, call: Operation) -> Option<&'static str> {
        Some(self.module[call.operands[0].as_global()?].intrinsic?.name)
    }

    /// Whether anything depends on more than the sum of a local value's elements.
    fn is_observed(&mut self, value: Value) -> bool {
        if self.vectors.are_observed.is_empty() {
            self.vectors.are_observed = self.find_observed();
        }
        self.vectors.are_observed[value.index() as usize]
    }

    /// Additions and phis observe their operands only if they are observed themselves.
    fn find_observed(&self) -> Vec<bool> {
        let (body, count) = (self.body, self.body.instructions.len());
        let hands_on = |it: Operation| matches!(it.opcode, Opcode::Add | Opcode::Phi);
        let sums = |it: Operation| it.opcode == Opcode::Call && self.intrinsic_name(it) == Some("vector.reduce.add");
        let mut observers =
            Vec::from_iter((0..count as u32).map(|it| body.operation(it)).filter(|&it| !hands_on(it) && !sums(it)));
        let mut are_observed = vec![false; count];
        while let Some(observer) = observers.pop() {
            for position in observer.operands.iter().filter(|it| it.is_local()).map(|it| it.index()) {
                if !std::mem::replace(&mut are_observed[position as usize], true) && hands_on(body.operation(position))
                {
                    observers.push(body.operation(position));
                }
            }
        }
        are_observed
    }
}
