//! Arithmetic on integers of over 128 bits.
//!
//! Such a number is a list of *limbs* of 64 bits, the lowest first, with the spare bits of the last one clear. Most
//! operations are written out limb by limb. Products and quotients would then take quadratic room, so they are loops.

use super::{Builder, Scalar, Value, Words, ZERO};
use crate::compile::baseline::lir::Binary::{self, *};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Domain, Inst, Relation};

/// A product of up to so many limbs is not a loop.
const MOST_UNROLLED: usize = 4;

/// An integer of any width.
#[derive(Clone)]
pub struct Wide {
    pub bits: u32,
    pub limbs: Words,
}

impl Wide {
    /// From a scalar of up to 128 bits, or a constant that fits.
    pub fn new(bits: u32, value: impl Into<Value>) -> Wide {
        let Value { low, high } = value.into();
        Wide::from_limbs(bits, [low, high])
    }

    /// Missing limbs are zero, and further ones are dropped.
    pub fn from_limbs(bits: u32, limbs: impl IntoIterator<Item = Operand>) -> Wide {
        let limbs = limbs.into_iter().chain(std::iter::repeat(ZERO));
        Wide { bits, limbs: limbs.take(bits.div_ceil(64) as usize).collect() }
    }

    /// Its low 128 bits.
    pub fn value(&self) -> Value {
        Value { low: self.limbs[0], high: self.limbs.get(1).copied().unwrap_or(ZERO) }
    }

    fn top(&self) -> Operand {
        self.limbs[self.limbs.len() - 1]
    }

    /// How many bits of the last limb count.
    fn top_bits(&self) -> u8 {
        ((self.bits - 1) % 64 + 1) as u8
    }
}

impl Builder {
    /// As [`Wide::from_limbs`], for limbs whose spare bits may be set.
    pub fn wrap(&mut self, bits: u32, limbs: impl IntoIterator<Item = Operand>) -> Wide {
        let mut wide = Wide::from_limbs(bits, limbs);
        let last = wide.limbs.len() - 1;
        wide.limbs[last] = self.mask(wide.top(), wide.top_bits());
        wide
    }

    pub fn wide_resize(&mut self, a: &Wide, bits: u32, is_signed: bool) -> Wide {
        if !is_signed || bits <= a.bits {
            return self.wrap(bits, a.limbs.iter().copied());
        }
        let (limbs, filler) = self.sign_extended(a);
        self.wrap(bits, limbs.into_iter().chain(std::iter::repeat(filler)))
    }

    /// Its limbs with the sign in the spare bits, and what any further limb would be.
    fn sign_extended(&mut self, a: &Wide) -> (Words, Operand) {
        let (mut limbs, top) = (a.limbs.clone(), self.spread_sign(a.top(), a.top_bits(), true));
        limbs[a.limbs.len() - 1] = top;
        (limbs, self.binary(SignedShiftRight, true, top, Constant(63)))
    }

    pub fn wide_sign(&mut self, a: &Wide) -> Operand {
        self.binary(ShiftRight, true, a.top(), Constant((a.top_bits() - 1).into()))
    }

    pub fn wide_select(&mut self, boolean: Operand, if_true: &Wide, if_false: &Wide) -> Wide {
        let limbs = if_true.limbs.iter().zip(&if_false.limbs);
        Wide::from_limbs(if_true.bits, limbs.map(|(&x, &y)| self.select(boolean, x.into(), y.into()).low))
    }

    pub fn negate_if(&mut self, boolean: Operand, a: &Wide) -> Wide {
        if boolean == ZERO {
            return a.clone();
        }
        let negated = self.wide_arithmetic(Subtract, &Wide::new(a.bits, ZERO), a);
        self.wide_select(boolean, &negated, a)
    }

    pub fn wide_compare(&mut self, relation: Relation, is_signed: bool, a: &Wide, b: &Wide) -> Operand {
        if matches!(relation, Relation::EQUAL | Relation::DIFFERENT) {
            let difference = self.wide_arithmetic(Xor, a, b);
            let any = difference.limbs.iter().fold(ZERO, |any, &limb| self.binary(Or, true, any, limb));
            return self.compare(relation, Domain::Unsigned, true, any, ZERO);
        }
        // The highest limbs that differ decide.
        let if_equal = Constant((relation.0 & Relation::EQUAL.0).into());
        (0..a.limbs.len()).fold(if_equal, |by_lower, index| {
            let (x, y, is_top) = (a.limbs[index], b.limbs[index], index + 1 == a.limbs.len());
            let bits = if is_top { a.top_bits() } else { 64 };
            let by_these = self.compare_integers(relation, is_signed && is_top, bits, x.into(), y.into());
            let is_tie = self.compare(Relation::EQUAL, Domain::Unsigned, true, x, y);
            self.select(is_tie, by_lower.into(), by_these.into()).low
        })
    }

    pub fn wide_arithmetic(&mut self, operation: Binary, a: &Wide, b: &Wide) -> Wide {
        let limbs = match operation {
            Add | Subtract => self.with_carries(operation, &a.limbs, &b.limbs).0,
            Multiply => self.product(&a.limbs, &b.limbs),
            ShiftLeft | ShiftRight | SignedShiftRight => return self.wide_shift(operation, a, b.limbs[0]),
            Divide => return self.divide_wide(a, b).0,
            Remainder => return self.divide_wide(a, b).1,
            SignedDivide | SignedRemainder => {
                let (sign_a, sign_b) = (self.wide_sign(a), self.wide_sign(b));
                let (a, b) = (self.negate_if(sign_a, a), self.negate_if(sign_b, b));
                let ((quotient, remainder), signs_differ) =
                    (self.divide_wide(&a, &b), self.binary(Xor, false, sign_a, sign_b));
                return if operation == SignedDivide {
                    self.negate_if(signs_differ, &quotient)
                } else {
                    self.negate_if(sign_a, &remainder)
                };
            }
            _ => a.limbs.iter().zip(&b.limbs).map(|(&x, &y)| self.binary(operation, true, x, y)).collect(),
        };
        self.wrap(a.bits, limbs)
    }

    /// Adds or subtracts two limbs, and tells whether that wrapped around.
    pub fn with_carry(&mut self, operation: Binary, x: Operand, y: Operand) -> (Operand, Operand) {
        let result = self.binary(operation, true, x, y);
        if y == ZERO || (x == ZERO && operation == Add) {
            return (result, ZERO);
        }
        let (smaller, larger) = if operation == Add { (result, x) } else { (x, y) };
        (result, self.compare(Relation::LESS, Domain::Unsigned, true, smaller, larger))
    }

    /// The same for lists of limbs.
    fn with_carries(&mut self, operation: Binary, a: &[Operand], b: &[Operand]) -> (Words, Operand) {
        let mut carry = ZERO;
        let limbs = a.iter().zip(b).map(|(&x, &y)| {
            let (partial, first) = self.with_carry(operation, x, y);
            let (limb, second) = self.with_carry(operation, partial, carry);
            carry = self.binary(Or, false, first, second);
            limb
        });
        (limbs.collect(), carry)
    }

    /// The low half of it.
    fn product(&mut self, a: &[Operand], b: &[Operand]) -> Words {
        let mut sum = Words::from_elem(ZERO, a.len());
        let significant = b.iter().rposition(|&limb| limb != ZERO).map_or(0, |last| last + 1);
        if significant <= MOST_UNROLLED {
            (0..significant).for_each(|row| self.add_multiple(&mut sum[row..], a, b[row]));
            return sum;
        }
        // Horner's rule: the sum and `b` both move up by a limb in each round.
        let mut state = [sum, b[..significant].into()];
        self.repeat(significant as u32, &mut state, |this, [sum, b]| {
            let factor = b[significant - 1];
            for limbs in [&mut *sum, b] {
                limbs.rotate_right(1);
                limbs[0] = ZERO;
            }
            this.add_multiple(sum, a, factor);
        });
        let [sum, _] = state;
        sum
    }

    fn add_multiple(&mut self, sum: &mut [Operand], a: &[Operand], factor: Operand) {
        let mut carry = ZERO;
        for (total, &limb) in sum.iter_mut().zip(a) {
            let low = self.binary(Multiply, true, limb, factor);
            let high =
                if limb == ZERO || factor == ZERO { ZERO } else { self.binary(MultiplyHigh, true, limb, factor) };
            let (partial, first) = self.with_carry(Add, low, carry);
            let (new, second) = self.with_carry(Add, *total, partial);
            let carries = self.binary(Add, true, first, second);
            (*total, carry) = (new, self.binary(Add, true, high, carries));
        }
    }

    /// The unsigned quotient and remainder.
    fn divide_wide(&mut self, a: &Wide, b: &Wide) -> (Wide, Wide) {
        if b.limbs[1..].iter().all(|&limb| limb == ZERO) {
            return self.divide_by_limb(a, b.limbs[0]);
        }
        // Long division. The dividend's bits move up into the remainder, and the quotient's follow them.
        let length = a.limbs.len();
        let mut state = [a.limbs.iter().copied().chain(std::iter::repeat_n(ZERO, length)).collect()];
        self.repeat(64 * length as u32, &mut state, |this, [both]| {
            // The remainder has no more bits than there have been rounds, so none is lost.
            *both = this.shift_bits(ShiftLeft, both, ZERO, Constant(1));
            let (difference, borrow) = this.with_carries(Subtract, &both[length..], &b.limbs);
            let fits = this.binary(Xor, false, borrow, Constant(1));
            both[0] = this.binary(Or, true, both[0], fits);
            for (limb, reduced) in both[length..].iter_mut().zip(difference) {
                *limb = this.select(fits, reduced.into(), (*limb).into()).low;
            }
        });
        let (quotient, remainder) = state[0].split_at(length);
        (self.wrap(a.bits, quotient.iter().copied()), self.wrap(a.bits, remainder.iter().copied()))
    }

    fn divide_by_limb(&mut self, a: &Wide, divisor: Operand) -> (Wide, Wide) {
        if let Constant(number) = divisor
            && number.is_power_of_two()
        {
            let remainder = self.binary(And, true, a.limbs[0], Constant(number - 1));
            return (self.wide_shift(ShiftRight, a, Constant(number.ilog2().into())), Wide::new(a.bits, remainder));
        }
        let (mut quotient, mut remainder, pair) = (a.clone(), ZERO, Scalar::Integer(128));
        for limb in quotient.limbs.iter_mut().rev() {
            let dividend = Value { low: *limb, high: remainder };
            *limb = self.call_runtime("__udivti3", &[(pair, dividend), (pair, divisor.into())], pair).low;
            let taken = self.binary(Multiply, true, *limb, divisor);
            remainder = self.binary(Subtract, true, dividend.low, taken);
        }
        (quotient, Wide::new(a.bits, remainder))
    }

    /// By whole limbs, in a step for each bit of their number, and then by the rest.
    pub fn wide_shift(&mut self, operation: Binary, a: &Wide, count: Operand) -> Wide {
        let (mut limbs, filler) =
            if operation == SignedShiftRight { self.sign_extended(a) } else { (a.limbs.clone(), ZERO) };
        let direction = if operation == ShiftLeft { ShiftLeft } else { ShiftRight };
        for step in (0..).map(|bit| 1 << bit).take_while(|&step| step < a.limbs.len()) {
            let (bit, before) = (self.binary(And, true, count, Constant(64 * step as u64)), limbs.clone());
            let is_set = self.compare(Relation::DIFFERENT, Domain::Unsigned, true, bit, ZERO);
            for (index, limb) in limbs.iter_mut().enumerate() {
                let moved = source_of(direction, &before, index, step).unwrap_or(filler);
                *limb = self.select(is_set, moved.into(), (*limb).into()).low;
            }
        }
        let limbs = self.shift_bits(direction, &limbs, filler, count);
        self.wrap(a.bits, limbs)
    }

    /// By the count modulo 64.
    fn shift_bits(&mut self, direction: Binary, limbs: &[Operand], filler: Operand, count: Operand) -> Words {
        let backwards = if direction == ShiftLeft { ShiftRight } else { ShiftLeft };
        let rest = self.binary(Xor, true, count, Constant(63));
        let shifted = (0..limbs.len()).map(|index| {
            let neighbour = source_of(direction, limbs, index, 1).unwrap_or(filler);
            let entering = match count {
                Constant(count) if count % 64 == 0 => ZERO,
                Constant(count) => self.binary(backwards, true, neighbour, Constant(64 - count % 64)),
                // In two steps, because a shift by 64 is one by nothing.
                _ => [Constant(1), rest].into_iter().fold(neighbour, |it, by| self.binary(backwards, true, it, by)),
            };
            let count = if let Constant(count) = count { Constant(count % 64) } else { count };
            let staying = self.binary(direction, true, limbs[index], count);
            self.binary(Or, true, staying, entering)
        });
        shifted.collect()
    }

    /// Writes a loop of at least one round, whose `body` changes the state.
    fn repeat<const N: usize>(
        &mut self,
        rounds: u32,
        state: &mut [Words; N],
        body: impl FnOnce(&mut Self, &mut [Words; N]),
    ) {
        let (counter, start) = (self.phi(), self.label());
        let phis = Vec::from_iter(state.iter().flatten().map(|_| self.phi()));
        let assign = |this: &mut Self, remaining: Operand, state: &[Words; N]| {
            this.push(Inst::Assign { to: counter, from: remaining });
            phis.iter().zip(state.iter().flatten()).for_each(|(&to, &from)| this.push(Inst::Assign { to, from }));
        };
        assign(self, Constant(rounds.into()), state);
        self.place(start);
        // The body works on copies, so that the assignments can be made in any order.
        state.iter_mut().flatten().zip(&phis).for_each(|(limb, &phi)| *limb = self.copy(Operand::Var(phi)));
        body(self, state);
        let count = self.copy(Operand::Var(counter));
        let (remaining, end) = (self.binary(Subtract, false, count, Constant(1)), self.label());
        let is_done = self.compare(Relation::EQUAL, Domain::Unsigned, false, remaining, ZERO);
        self.branch_with_chance(is_done, true, 0, end);
        assign(self, remaining, state);
        self.jump(start);
        self.place(end);
    }
}

/// The limb that a shift by so many limbs brings to an index.
fn source_of(direction: Binary, limbs: &[Operand], index: usize, step: usize) -> Option<Operand> {
    limbs.get(if direction == ShiftLeft { index.checked_sub(step)? } else { index + step }).copied()
}
