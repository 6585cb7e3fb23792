//! Bounds on the elements of a vector. Vectorized C is full of small numbers in wide elements, which have cheaper ways to be
//! multiplied and truncated.

use super::{Direction, Packed, Sign};

/// Both ends are included.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Range {
    pub least: i128,
    pub most: i128,
}

impl Range {
    pub const MASK: Range = Range { least: -1, most: 0 };

    /// Of a type.
    pub fn of(bits: u8, sign: Sign) -> Range {
        let least = if sign == Sign::Signed { -1 << (bits - 1) } else { 0 };
        Range { least, most: least + (1 << bits) - 1 }
    }

    /// Of some signed integers of a width.
    pub fn around(numbers: &[u64], bits: u8) -> Range {
        let signed = numbers.iter().map(|number| (number << (64 - bits)).cast_signed() >> (64 - bits));
        Range { least: signed.clone().min().unwrap_or(0).into(), most: signed.max().unwrap_or(0).into() }
    }

    pub fn contains(self, other: Range) -> bool {
        self.least <= other.least && other.most <= self.most
    }

    pub fn fits(self, bits: u8, sign: Sign) -> bool {
        Range::of(bits, sign).contains(self)
    }

    pub fn is_natural(self) -> bool {
        self.least >= 0
    }

    /// Its one number, if it has no more.
    pub fn only(self) -> Option<i128> {
        (self.least == self.most).then_some(self.least)
    }

    pub fn union(self, other: Range) -> Range {
        Range { least: self.least.min(other.least), most: self.most.max(other.most) }
    }

    /// Its least is above its most if they have nothing in common.
    pub fn intersection(self, other: Range) -> Range {
        Range { least: self.least.max(other.least), most: self.most.min(other.most) }
    }

    /// Of the same bits, of some width, as numbers with a sign or without.
    pub fn read_as(self, bits: u8, sign: Sign) -> Range {
        if self.fits(bits, sign) { self } else { Range::of(bits, sign) }
    }

    /// Of an operation on elements of some width, if it does not overflow.
    pub fn after(operation: Packed, bits: u8, x: Range, y: Range) -> Option<Range> {
        let both =
            |combine: fn(i128, i128) -> i128| Range { least: combine(x.least, y.least), most: combine(x.most, y.most) };
        let (unsigned_x, unsigned_y) = (x.read_as(bits, Sign::Unsigned), y.read_as(bits, Sign::Unsigned));
        let count = y.only().filter(|count| (0..bits.into()).contains(count));
        Some(match operation {
            Packed::Add => both(|x, y| x + y),
            Packed::Subtract => Range { least: x.least - y.most, most: x.most - y.least },
            Packed::Multiply => {
                let corners = [x.least * y.least, x.least * y.most, x.most * y.least, x.most * y.most];
                Range { least: corners.into_iter().min()?, most: corners.into_iter().max()? }
            }
            Packed::Minimum(Sign::Signed) => both(i128::min),
            Packed::Maximum(Sign::Signed) => both(i128::max),
            Packed::And | Packed::Minimum(Sign::Unsigned) if x.is_natural() || y.is_natural() => {
                Range { least: 0, most: unsigned_x.most.min(unsigned_y.most) }
            }
            Packed::And | Packed::Or | Packed::Xor => {
                let all = x.union(y);
                let most = (all.most.max(!all.least).cast_unsigned() + 1).next_power_of_two().cast_signed() - 1;
                Range { least: if all.is_natural() { 0 } else { !most }, most }
            }
            Packed::Maximum(Sign::Unsigned) | Packed::Minimum(Sign::Unsigned) => x.union(y),
            Packed::Shift(Direction::Left) => Range { least: x.least << count?, most: x.most << count? },
            Packed::Shift(Direction::Right) => {
                Range { least: unsigned_x.least >> count?, most: unsigned_x.most >> count? }
            }
            Packed::Shift(Direction::SignedRight) => Range { least: x.least >> count?, most: x.most >> count? },
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_is_in_the_range_that_its_operands_give() {
        use Packed::*;
        type Reference = fn(i8, i8) -> i8;
        let operations: [(Packed, Reference); 13] = [
            (Add, i8::wrapping_add),
            (Subtract, i8::wrapping_sub),
            (Multiply, i8::wrapping_mul),
            (And, |x, y| x & y),
            (Or, |x, y| x | y),
            (Xor, |x, y| x ^ y),
            (Minimum(Sign::Signed), i8::min),
            (Maximum(Sign::Signed), i8::max),
            (Minimum(Sign::Unsigned), |x, y| (x as u8).min(y as u8) as i8),
            (Maximum(Sign::Unsigned), |x, y| (x as u8).max(y as u8) as i8),
            (Shift(Direction::Left), |x, y| x << y),
            (Shift(Direction::Right), |x, y| (x as u8 >> y) as i8),
            (Shift(Direction::SignedRight), |x, y| x >> y),
        ];
        let (mut random, mut narrowed) = (fastrand::Rng::with_seed(1), [0; 13]);
        for round in 0..100_000 {
            let [x, y] = [(); 2].map(|()| [(); 3].map(|()| random.i8(..) >> random.u8(..8)));
            let (y, (operation, compute)) = (if random.bool() { [y[0]; 3] } else { y }, operations[round % 13]);
            let [x_range, y_range] = [x, y].map(|numbers| Range::around(&numbers.map(|it| it as u64), 8));
            if let Some(range) = Range::after(operation, 8, x_range, y_range).filter(|it| it.fits(8, Sign::Signed)) {
                let result = compute(x[0], y[0]).into();
                assert!((range.least..=range.most).contains(&result), "operation {} of {x:?} and {y:?}", round % 13);
                narrowed[round % 13] += 1;
            }
        }
        assert!(narrowed.iter().all(|&count| count > 100));
    }
}
