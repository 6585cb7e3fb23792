//! Floating point. What the CPU's base instruction set lacks is a call to the C library.

use super::{Builder, Scalar, Value, ZERO, ones};
use crate::compile::baseline::lir::Binary::{self, *};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Domain, Relation, Unary};

/// A minimum or a maximum.
#[derive(Clone, Copy)]
pub struct Extreme {
    /// Of the result to the other operand.
    pub relation: Relation,
    /// Whether one NaN makes the result a NaN, rather than the other operand.
    pub propagates_nan: bool,
}

impl Scalar {
    /// Picks the name of a library function for `float`, `double` or `long double`.
    pub fn pick<T>(self, float: T, double: T, extended: T) -> T {
        match self {
            Scalar::Float => float,
            Scalar::Extended => extended,
            _ => double,
        }
    }

    /// The bits of a power of two, or of infinity if it is too large.
    fn power_of_two(self, exponent: i32) -> u128 {
        let (fraction, bias) = self.pick((23, 127), (52, 1023), (64, 16383));
        // An x87 number stores its leading one.
        ((exponent + bias).clamp(1, 2 * bias + 1) as u128) << fraction | self.pick(0, 0, 1 << 63)
    }

    fn sign(self) -> u128 {
        1 << (self.bits() - 1)
    }

    fn constant(self, bits: u128) -> Value {
        Value::constant(bits, self.bits())
    }
}

impl Builder {
    pub fn float_arithmetic(&mut self, operation: Binary, scalar: Scalar, left: Value, right: Value) -> Value {
        match scalar {
            Scalar::Extended => self.extended_arithmetic(operation, left, right),
            _ => self.binary(operation, scalar == Scalar::Double, left.low, right.low).into(),
        }
    }

    pub fn square_root(&mut self, scalar: Scalar, value: Value) -> Value {
        match scalar {
            Scalar::Extended => self.extended_square_root(value),
            _ => self.unary(Unary::SquareRoot, scalar == Scalar::Double, value.low).into(),
        }
    }

    /// Calls the version of a maths function that is for `scalar`.
    pub fn call_maths(&mut self, name: &str, scalar: Scalar, arguments: &[(Scalar, Value)], result: Scalar) -> Value {
        self.call_runtime(&[name, scalar.pick("f", "", "l")].concat(), arguments, result)
    }

    pub fn compare_floats(&mut self, relation: Relation, scalar: Scalar, left: Value, right: Value) -> Operand {
        match (relation.0, scalar) {
            (0 | 15, _) => Constant((relation.0 == 15).into()),
            (_, Scalar::Extended) => {
                let [left, right] =
                    [(0, left), (1, right)].map(|(slot, it)| Operand::Frame(self.stash(slot, scalar, it)));
                self.compare(relation, Domain::Extended, false, left, right)
            }
            _ => self.compare(relation, Domain::Float, scalar == Scalar::Double, left.low, right.low),
        }
    }

    /// A scalar as an integer of its width.
    pub fn bits_of(&mut self, scalar: Scalar, value: Value) -> Value {
        if scalar == Scalar::Float { self.truncate(value, 32) } else { value }
    }

    pub fn negate(&mut self, scalar: Scalar, value: Value) -> Value {
        self.arithmetic(Xor, scalar.bits(), value, scalar.constant(scalar.sign()))
    }

    pub fn magnitude(&mut self, scalar: Scalar, value: Value) -> Value {
        self.arithmetic(And, scalar.bits(), value, scalar.constant(!scalar.sign()))
    }

    pub fn copy_sign(&mut self, scalar: Scalar, value: Value, signed: Value) -> Value {
        let sign = self.arithmetic(And, scalar.bits(), signed, scalar.constant(scalar.sign()));
        let magnitude = self.magnitude(scalar, value);
        self.arithmetic(Or, scalar.bits(), magnitude, sign)
    }

    /// Negative zero counts as less than zero.
    pub fn extreme(
        &mut self,
        Extreme { relation, propagates_nan }: Extreme,
        scalar: Scalar,
        a: Value,
        b: Value,
    ) -> Value {
        let of_equals = self.arithmetic(if relation == Relation::LESS { Or } else { And }, scalar.bits(), a, b);
        let (if_a_is_nan, if_b_is_nan) = if propagates_nan { (a, b) } else { (b, a) };
        let cases = [
            (relation, a, b, a),
            (Relation::EQUAL, a, b, of_equals),
            (Relation::UNORDERED, b, b, if_b_is_nan),
            (Relation::UNORDERED, a, a, if_a_is_nan),
        ];
        cases.into_iter().fold(b, |otherwise, (relation, left, right, result)| {
            let holds = self.compare_floats(relation, scalar, left, right);
            self.select(holds, result, otherwise)
        })
    }

    /// From the lowest, the bits of `classes` are: signalling and quiet NaN, then negative infinite, normal, subnormal
    /// and zero, then those four positive and in reverse.
    pub fn is_in_class(&mut self, scalar: Scalar, value: Value, classes: u128) -> Operand {
        let (bits, infinity) = (scalar.bits(), scalar.power_of_two(1 << 20));
        let quiet = infinity | 1 << scalar.pick(22, 51, 62);
        let (value, magnitude) = (self.bits_of(scalar, value), self.magnitude(scalar, value));
        let is_negative = self.is_negative(value, bits);
        // Each class begins at a magnitude. The last that is reached decides.
        let starts = [
            (0, 5, 6),
            (1, 4, 7),
            (scalar.power_of_two(-(1 << 20)), 3, 8),
            (infinity, 2, 9),
            (infinity + 1, 0, 0),
            (quiet, 1, 1),
        ];
        let decided = starts.into_iter().fold(Value::ZERO, |otherwise, (start, negative, positive)| {
            let [if_negative, if_positive] = [negative, positive].map(|class| Value::constant(classes >> class, 1));
            let answer = self.select(is_negative, if_negative, if_positive);
            let is_reached = self.compare_integers(Relation::AT_LEAST, false, bits, magnitude, scalar.constant(start));
            self.select(is_reached, answer, otherwise)
        });
        decided.low
    }

    pub fn resize_float(&mut self, value: Value, from: Scalar, to: Scalar) -> Value {
        match (from, to) {
            (Scalar::Extended, _) | (_, Scalar::Extended) => self.convert_extended(value, from, to),
            _ => self.unary(Unary::ResizeFloat, to == Scalar::Double, value.low).into(),
        }
    }

    pub fn integer_to_float(&mut self, value: Value, bits: u8, is_signed: bool, to: Scalar) -> Value {
        if bits > 64 {
            let name = ["__float", if is_signed { "" } else { "un" }, "ti", to.pick("sf", "df", "xf")].concat();
            let value = self.resize(value, bits, 128, is_signed);
            return self.call_runtime(&name, &[(Scalar::Integer(128), value)], to);
        }
        let convert = |this: &mut Self, from: Operand| match to {
            Scalar::Extended => this.convert_extended(from.into(), Scalar::Integer(64), to),
            _ => this.unary(Unary::IntegerToFloat, to == Scalar::Double, from).into(),
        };
        let value = self.resize(value, bits, 64, is_signed);
        let plain = convert(self, value.low);
        if is_signed || bits < 64 {
            return plain;
        }
        let large = if to == Scalar::Extended {
            self.float_arithmetic(FloatAdd, to, plain, to.constant(to.power_of_two(64)))
        } else {
            // Halved, with the lost bit kept so that it rounds the same way.
            let (half, odd) = (self.binary(ShiftRight, true, value.low, Constant(1)), self.mask(value.low, 1));
            let half = self.binary(Or, true, half, odd);
            let half = convert(self, half);
            self.float_arithmetic(FloatAdd, to, half, half)
        };
        let is_large = self.is_negative(value, 64);
        self.select(is_large, large, plain)
    }

    pub fn float_to_integer(&mut self, value: Value, from: Scalar, bits: u8, is_signed: bool) -> Value {
        if bits > 64 {
            let name = ["__fix", if is_signed { "" } else { "uns" }, from.pick("sf", "df", "xf"), "ti"].concat();
            let converted = self.call_runtime(&name, &[(from, value)], Scalar::Integer(128));
            return self.truncate(converted, bits);
        }
        let convert = |this: &mut Self, value: Value| match from {
            Scalar::Extended => this.convert_extended(value, from, Scalar::Integer(64)),
            _ => this.unary(Unary::FloatToInteger, from == Scalar::Double, value.low).into(),
        };
        let plain = convert(self, value);
        if is_signed || bits < 64 {
            return self.truncate(plain, bits);
        }
        let half_range = from.constant(from.power_of_two(63));
        let excess = self.float_arithmetic(FloatSubtract, from, value, half_range);
        let excess = convert(self, excess);
        let large = self.binary(Xor, true, excess.low, Constant(1 << 63));
        let is_large = self.compare_floats(Relation::AT_LEAST, from, value, half_range);
        self.select(is_large, large.into(), plain)
    }

    pub fn float_to_saturated(&mut self, value: Value, from: Scalar, bits: u8, is_signed: bool) -> Value {
        let magnitude_bits = bits - u8::from(is_signed);
        let (end, greatest) = (from.power_of_two(magnitude_bits.into()), ones(magnitude_bits));
        let limits = [
            (Relation::AT_LEAST, from.constant(end), greatest),
            (Relation::AT_MOST, from.constant(if is_signed { end | from.sign() } else { 0 }), !greatest),
            (Relation::UNORDERED, ZERO.into(), 0),
        ];
        let converted = self.float_to_integer(value, from, bits, is_signed);
        limits.into_iter().fold(converted, |otherwise, (relation, limit, result)| {
            let holds = self.compare_floats(relation, from, value, limit);
            self.select(holds, Value::constant(result, bits), otherwise)
        })
    }
}
