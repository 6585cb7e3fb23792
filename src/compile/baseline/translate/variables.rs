//! The variables that stand for a phi or a promoted `alloca`.

use super::shapes::Shape;
use super::vectors::FIRST_VECTOR;
use super::{Lanes, Translator};
use crate::compile::baseline::Result;
use crate::compile::baseline::lower::{Value, ZERO};
use crate::ir;

impl Translator<'_, '_> {
    /// What [`Translator::variables`] gave, as lanes to assign one by one, and how many those are.
    #[inline]
    pub(super) fn targets(&mut self, variables: Lanes, shape: Shape) -> (Lanes, u32) {
        if variables < FIRST_VECTOR { (variables, shape.length) } else { self.pieces_as_lanes(variables) }
    }

    /// What those lanes are to get from a value.
    #[inline]
    pub(super) fn sources(&mut self, variables: Lanes, value: ir::Value) -> Result<Lanes> {
        if variables < FIRST_VECTOR { self.value(value) } else { self.pieces_for(variables, value) }
    }

    /// The value that they have now.
    #[inline]
    pub(super) fn read_variables(&mut self, variables: Lanes, shape: Shape) -> Lanes {
        if variables >= FIRST_VECTOR {
            return self.copy_vector(variables);
        }
        self.each_lane(shape.length, |this, lane| {
            let Value { low, high } = this.lane(variables, lane);
            Value { low: this.builder.copy(low), high: if high == ZERO { ZERO } else { this.builder.copy(high) } }
        })
    }
}
