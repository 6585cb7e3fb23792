//! Floating point. What the CPU's base instruction set lacks is a call to the C library.

use smallvec::SmallVec;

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
    /// The compiler's library names its functions by the *modes* of their operands.
    fn mode(self) -> &'static str {
        match self {
            Scalar::Half => "hf",
            Scalar::Brain => "bf",
            Scalar::Float => "sf",
            Scalar::Double => "df",
            Scalar::Extended => "xf",
            Scalar::Quadruple => "tf",
            Scalar::Integer(..=64) => "di",
            Scalar::Integer(_) => "ti",
        }
    }

    /// How many bits lie below the exponent, and the exponent's bias.
    pub(super) fn format(self) -> (u8, i32) {
        match self {
            Scalar::Half => (10, 15),
            Scalar::Brain => (7, 127),
            Scalar::Float => (23, 127),
            Scalar::Extended => (64, 16383),
            Scalar::Quadruple => (112, 16383),
            _ => (52, 1023),
        }
    }

    /// The bits of a power of two, or of infinity if it is too large.
    pub(super) fn power_of_two(self, exponent: i32) -> u128 {
        let (fraction, bias) = self.format();
        // An x87 number stores its leading one.
        ((exponent + bias).clamp(1, 2 * bias + 1) as u128) << fraction | u128::from(self == Scalar::Extended) << 63
    }

    /// The tests for a number that saturates to the greatest integer of some width, to the least, and to zero.
    pub(super) fn saturating_bounds(self, bits: u32, is_signed: bool) -> [(Relation, Value); 3] {
        let end = self.power_of_two(bits as i32 - i32::from(is_signed));
        [
            (Relation::AT_LEAST, self.constant(end)),
            (Relation::AT_MOST, self.constant(if is_signed { end | self.sign() } else { 0 })),
            (Relation::UNORDERED, Value::ZERO),
        ]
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
            Scalar::Half | Scalar::Brain => {
                let [left, right] = [left, right].map(|it| self.promote(scalar, it));
                let result = self.float_arithmetic(operation, Scalar::Float, left, right);
                self.demote(scalar, result)
            }
            Scalar::Extended => self.extended_arithmetic(operation, left, right),
            Scalar::Quadruple => {
                let name = match operation {
                    FloatAdd => "__addtf3",
                    FloatSubtract => "__subtf3",
                    FloatMultiply => "__multf3",
                    _ => "__divtf3",
                };
                self.call_runtime(name, &[(scalar, left), (scalar, right)], scalar)
            }
            _ => self.binary(operation, scalar == Scalar::Double, left.low, right.low).into(),
        }
    }

    pub fn square_root(&mut self, scalar: Scalar, value: Value) -> Value {
        match scalar {
            Scalar::Extended => self.extended_square_root(value),
            Scalar::Quadruple => self.call_maths("sqrt", scalar, &[(scalar, value)], scalar),
            _ => {
                let value = self.promote(scalar, value);
                let root = self.unary(Unary::SquareRoot, scalar == Scalar::Double, value.low);
                self.demote(scalar, root.into())
            }
        }
    }

    /// Calls the version of a maths function that is for `scalar`.
    pub fn call_maths(&mut self, name: &str, scalar: Scalar, arguments: &[(Scalar, Value)], result: Scalar) -> Value {
        // A `float` cannot hold the sum that this one rounds.
        let is_in_double = (name, scalar) == ("fma", Scalar::Half);
        let working = if is_in_double { Scalar::Double } else { scalar.promoted() };
        let name = match working {
            _ if name == "powi" => ["__powi", working.mode(), "2"].concat(),
            Scalar::Float => [name, "f"].concat(),
            Scalar::Extended => [name, "l"].concat(),
            Scalar::Quadruple => [name, self.function.architecture.quadruple_suffix].concat(),
            _ => name.into(),
        };
        let widened = |ty: Scalar| if ty == scalar { working } else { ty };
        let arguments = arguments.iter().map(|&(ty, value)| (widened(ty), self.resize_float(value, ty, widened(ty))));
        let arguments: SmallVec<[_; 3]> = arguments.collect();
        let value = self.call_runtime(&name, &arguments, widened(result));
        self.resize_float(value, widened(result), result)
    }

    pub fn compare_floats(&mut self, relation: Relation, scalar: Scalar, left: Value, right: Value) -> Operand {
        match (relation.0, scalar) {
            (0 | 15, _) => Constant((relation.0 == 15).into()),
            (_, Scalar::Extended) => {
                let [left, right] =
                    [(0, left), (1, right)].map(|(slot, it)| Operand::Frame(self.stash(slot, scalar, it)));
                self.compare(relation, Domain::Extended, false, left, right)
            }
            (_, Scalar::Quadruple) => self.compare_quadruples(relation, left, right),
            _ => {
                let [left, right] = [left, right].map(|it| self.promote(scalar, it));
                self.compare(relation, Domain::Float, scalar == Scalar::Double, left.low, right.low)
            }
        }
    }

    /// Each function gives a number that relates to zero as the operands do, and not so if they are unordered.
    fn compare_quadruples(&mut self, relation: Relation, left: Value, right: Value) -> Operand {
        let (name, relation) = match relation {
            Relation(8..) => {
                let opposite = self.compare_quadruples(Relation(relation.0 ^ 15), left, right);
                return self.binary(Xor, false, opposite, Constant(1));
            }
            Relation::DIFFERENT => {
                let [less, greater] =
                    [Relation::LESS, Relation::GREATER].map(|it| self.compare_quadruples(it, left, right));
                return self.binary(Or, false, less, greater);
            }
            Relation::EQUAL => ("__eqtf2", relation),
            Relation::GREATER => ("__gttf2", relation),
            Relation::AT_LEAST => ("__getf2", relation),
            Relation::LESS => ("__lttf2", relation),
            Relation::AT_MOST => ("__letf2", relation),
            _ => ("__unordtf2", Relation::EQUAL),
        };
        let order = self.call_runtime(name, &[left, right].map(|it| (Scalar::Quadruple, it)), Scalar::Integer(32));
        self.compare(relation, Domain::Signed, false, order.low, ZERO)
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
    pub fn extreme(&mut self, extreme: Extreme, scalar: Scalar, a: Value, b: Value) -> Value {
        if scalar.is_short_float() {
            let [a, b] = [a, b].map(|it| self.promote(scalar, it));
            let result = self.extreme(extreme, Scalar::Float, a, b);
            return self.demote(scalar, result);
        }
        let Extreme { relation, propagates_nan } = extreme;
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
        let quiet = infinity | 1 << (scalar.format().0 - if scalar == Scalar::Extended { 2 } else { 1 });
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
            _ if from == to => value,
            (Scalar::Half | Scalar::Brain, _) => {
                let float = self.promote(from, value);
                self.resize_float(float, Scalar::Float, to)
            }
            (_, Scalar::Half | Scalar::Brain) => {
                let float = if from == Scalar::Float { value } else { self.round_to_odd(value, from) };
                self.demote(to, float)
            }
            (Scalar::Quadruple, _) | (_, Scalar::Quadruple) => {
                let verb = if to == Scalar::Quadruple { "__extend" } else { "__trunc" };
                self.call_runtime(&[verb, from.mode(), to.mode(), "2"].concat(), &[(from, value)], to)
            }
            (Scalar::Extended, _) | (_, Scalar::Extended) => self.convert_extended(value, from, to),
            _ => self.unary(Unary::ResizeFloat, to == Scalar::Double, value.low).into(),
        }
    }

    pub fn integer_to_float(&mut self, value: Value, bits: u8, is_signed: bool, to: Scalar) -> Value {
        if to == Scalar::Brain && bits <= 64 && self.function.architecture.rounds_to_brain_once {
            let word = self.resize(value, bits, 64, is_signed).low;
            let short = self.shorten_to_odd(word, is_signed);
            let double = self.integer_to_float(short.into(), 64, is_signed, Scalar::Double);
            return self.resize_float(double, Scalar::Double, to);
        } else if to.is_short_float() {
            let float = self.integer_to_float(value, bits, is_signed, Scalar::Float);
            return self.demote(to, float);
        } else if bits > 64 || to == Scalar::Quadruple {
            let from = Scalar::Integer(bits.next_multiple_of(64));
            let name = ["__float", if is_signed { "" } else { "un" }, from.mode(), to.mode()].concat();
            let value = self.resize(value, bits, from.bits(), is_signed);
            return self.call_runtime(&name, &[(from, value)], to);
        }
        let convert = |this: &mut Self, from: Operand| match to {
            Scalar::Extended => this.convert_extended(from.into(), Scalar::Integer(64), to),
            _ => this.unary(Unary::IntegerToFloat, to == Scalar::Double, from).into(),
        };
        let value = self.resize(value, bits, 64, is_signed);
        if is_signed || self.significant_bits(value.low) < 64 {
            return convert(self, value.low);
        }
        let is_large = self.binary(ShiftRight, true, value.low, Constant(63));
        if to == Scalar::Extended {
            let plain = convert(self, value.low);
            let large = self.float_arithmetic(FloatAdd, to, plain, to.constant(to.power_of_two(64)));
            return self.select(is_large, large, plain);
        }
        // A large one is halved, with the lost bit kept so that it rounds the same way. The factor is one or two.
        let (half, odd) =
            (self.binary(ShiftRight, true, value.low, is_large), self.binary(And, true, value.low, is_large));
        let half = self.binary(Or, true, half, odd);
        let (half, step) =
            (convert(self, half), self.binary(ShiftLeft, true, is_large, Constant(to.format().0.into())));
        let factor = self.binary(Add, true, step, Constant(to.power_of_two(0) as u64));
        self.float_arithmetic(FloatMultiply, to, half, factor.into())
    }

    pub fn float_to_integer(&mut self, value: Value, from: Scalar, bits: u8, is_signed: bool) -> Value {
        let (value, from) = (self.promote(from, value), from.promoted());
        if bits > 64 || from == Scalar::Quadruple {
            let to = Scalar::Integer(bits.next_multiple_of(64));
            let name = ["__fix", if is_signed { "" } else { "uns" }, from.mode(), to.mode()].concat();
            let converted = self.call_runtime(&name, &[(from, value)], to);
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
        let (value, from) = (self.promote(from, value), from.promoted());
        let greatest = ones(bits - u8::from(is_signed));
        let limits = from.saturating_bounds(bits.into(), is_signed).into_iter().zip([greatest, !greatest, 0]);
        let converted = self.float_to_integer(value, from, bits, is_signed);
        limits.fold(converted, |otherwise, ((relation, limit), result)| {
            let holds = self.compare_floats(relation, from, value, limit);
            self.select(holds, Value::constant(result, bits), otherwise)
        })
    }
}
