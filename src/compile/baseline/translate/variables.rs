//! The variables that stand for a phi or a promoted `alloca`.

use super::shapes::Shape;
use super::{Lanes, Translator};
use crate::compile::baseline::Result;
use crate::compile::baseline::lower::{Value, ZERO};
use crate::ir;

impl Translator<'_, '_> {
    /// What [`Translator::variables`] gave, as lanes to assign one by one, and how many those are.
    #[inline]
    pub(super) fn targets(&mut self, variables: Lanes, shape: Shape) -> (Lanes, u32) {
        (variables, shape.length)
    }

    /// What those lanes are to get from a value.
    #[inline]
    pub(super) fn sources(&mut self, _variables: Lanes, value: ir::Value) -> Result<Lanes> {
        self.value(value)
    }

    /// The value that they have now.
    #[inline]
    pub(super) fn read_variables(&mut self, variables: Lanes, shape: Shape) -> Lanes {
        self.each_lane(shape.length, |this, lane| {
            let Value { low, high } = this.lane(variables, lane);
            Value { low: this.builder.copy(low), high: if high == ZERO { ZERO } else { this.builder.copy(high) } }
        })
    }
}
