//! Shifts. A CPU may lack those of bytes, the signed ones of 64 bits, and any with a count for each element.

use smallvec::SmallVec;

use super::Direction::{self, Left, Right, SignedRight};
use super::Packed::*;
use super::{Format, Sign};
use crate::compile::baseline::lir::Operand;
use crate::compile::baseline::lower::{Builder, Shift as Side, ZERO};

impl Builder {
    pub(super) fn shift_by(&mut self, direction: Direction, format: Format, x: Operand, count: u8) -> Option<Operand> {
        let (bits, operation) = (format.bits(), ShiftBy(direction, count));
        if count == 0 || count >= bits || x == ZERO {
            return Some(x);
        } else if direction == Right && self.constant_bytes(x).is_some() {
            return self.packed(operation, format, &[x]);
        } else if let Some(shifted) = self.native(operation, format, &[x]) {
            return Some(shifted);
        }
        match direction {
            SignedRight if count == bits - 1 && self.has_native(Greater(Sign::Signed), format) => {
                self.native(Greater(Sign::Signed), format, &[ZERO, x])
            }
            SignedRight if count == 63 => {
                let halves = self.signs(format.integers(32), x)?;
                Some(self.rearrange(format.class.size().into(), 4, |at| Some((halves, at | 4))))
            }
            SignedRight => self.signed_from_unsigned(format, x, |this, x| this.shift_by(Right, format, x, count)),
            _ if bits == 8 => {
                let shifted = self.shift_by(direction, format.integers(16), x, count)?;
                self.packed_with(And, format, shifted, if direction == Left { 0xff << count } else { 0xff >> count })
            }
            _ => None,
        }
    }

    /// Flipping the sign where it has landed, and subtracting that bit, spreads it.
    fn signed_from_unsigned(
        &mut self,
        format: Format,
        x: Operand,
        shift: impl Fn(&mut Self, Operand) -> Option<Operand>,
    ) -> Option<Operand> {
        let sign = self.repeated(format, format.sign_bit());
        let (shifted, sign) = (shift(self, x)?, shift(self, sign)?);
        let flipped = self.packed(Xor, format, &[shifted, sign])?;
        self.packed(Subtract, format, &[flipped, sign])
    }

    /// For counts that are known to be equal.
    pub fn shift_alike(
        &mut self,
        direction: Direction,
        format: Format,
        x: Operand,
        counts: Operand,
    ) -> Option<Operand> {
        if self.has_native(Shift(direction), format) || !self.has_native(ShiftAll(direction), format) {
            return self.shift_each(direction, format, x, counts);
        }
        self.shift_all(direction, format, x, (counts, 0))
    }

    /// By the count at some byte of a register.
    fn shift_all(
        &mut self,
        direction: Direction,
        format: Format,
        x: Operand,
        count: (Operand, usize),
    ) -> Option<Operand> {
        let count = self.rearrange(8, format.size(), |at| Some(if at == 0 { count } else { (ZERO, 0) }));
        self.native(ShiftAll(direction), format, &[x, count])
    }

    pub(super) fn shift_each(
        &mut self,
        direction: Direction,
        format: Format,
        x: Operand,
        counts: Operand,
    ) -> Option<Operand> {
        if let Some(count) = self.repeated_in(format, counts) {
            self.shift_by(direction, format, x, count.min(64) as u8)
        } else if let Some(shifted) = self.native(Shift(direction), format, &[x, counts]) {
            Some(shifted)
        } else if direction == Left
            && self.has_native(Multiply, format)
            && let Some(counts) = self.numbers_in(format, counts)
        {
            let factors: SmallVec<[u64; 16]> = counts.map(|count| 1 << (count % 64)).collect();
            let factors = self.constant_piece(format, |index| factors[index]);
            self.native(Multiply, format, &[x, factors])
        } else if format.bits() < 32 {
            self.shift_in_steps(direction, format, x, counts)
        } else if direction == SignedRight && !self.has_native(ShiftAll(direction), format) {
            self.signed_from_unsigned(format, x, |this, x| this.shift_each(Right, format, x, counts))
        } else {
            let size = format.size();
            let shifted = (0..format.count()).map(|index| self.shift_all(direction, format, x, (counts, index * size)));
            let shifted: SmallVec<[Operand; 4]> = shifted.collect::<Option<_>>()?;
            Some(self.rearrange(format.class.size().into(), size, |at| Some((shifted[at / size], at))))
        }
    }

    /// One step for each bit of the counts.
    fn shift_in_steps(
        &mut self,
        direction: Direction,
        format: Format,
        mut x: Operand,
        counts: Operand,
    ) -> Option<Operand> {
        for step in (0..format.bits().ilog2()).map(|bit| 1 << bit) {
            let bit = self.packed_with(And, format, counts, step.into())?;
            let (stays, shifted) =
                (self.packed(Equal, format, &[bit, ZERO])?, self.shift_by(direction, format, x, step)?);
            x = self.blend(format, stays, x, shifted)?;
        }
        Some(x)
    }

    /// Shifts `high` and `low` as one number, by counts modulo the width, and gives the part on that side.
    pub fn funnel_packed(&mut self, side: Side, format: Format, [high, low, counts]: [Operand; 3]) -> Option<Operand> {
        let ((kept, forwards), (entering, backwards)) = match side {
            Side::Left => ((high, Left), (low, Right)),
            Side::Right => ((low, Right), (high, Left)),
        };
        let (bits, last) = (format.bits(), self.repeated(format, (format.bits() - 1).into()));
        let counts = self.packed(And, format, &[counts, last])?;
        let entered = match self.repeated_in(format, counts) {
            Some(0) => ZERO,
            Some(count) => self.shift_by(backwards, format, entering, bits - count as u8)?,
            // In two steps, since there is no shift by the width.
            None => {
                let (stepped, rest) =
                    (self.shift_by(backwards, format, entering, 1)?, self.packed(Xor, format, &[counts, last])?);
                self.shift_each(backwards, format, stepped, rest)?
            }
        };
        let shifted = self.shift_each(forwards, format, kept, counts)?;
        self.packed(Or, format, &[shifted, entered])
    }
}
