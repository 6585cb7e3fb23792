//! LLVM's intrinsic functions.

use super::shapes::Shape;
use super::{Lanes, Translator};
use crate::compile::baseline::lir::Binary::{self, *};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Inst, Relation};
use crate::compile::baseline::lower::{Builder, Extreme, Manner, Overflowing, POINTER, Scalar, Shift, Value};
use crate::compile::baseline::{Result, refuse};
use crate::ir::Operation;

/// An operation on two scalars that also has a reduction.
#[derive(Clone, Copy)]
pub enum Combining {
    Integer(Binary),
    Float(Binary),
    Prefer(Relation, bool),
    Extreme(Extreme),
}

impl Combining {
    pub fn named(name: &str) -> Option<Combining> {
        let extreme = |relation, propagates_nan| Combining::Extreme(Extreme { relation, propagates_nan });
        Some(match name {
            "add" => Combining::Integer(Add),
            "mul" => Combining::Integer(Multiply),
            "and" => Combining::Integer(And),
            "or" => Combining::Integer(Or),
            "xor" => Combining::Integer(Xor),
            "fadd" => Combining::Float(FloatAdd),
            "fmul" => Combining::Float(FloatMultiply),
            "smin" | "umin" => Combining::Prefer(Relation::LESS, name == "smin"),
            "smax" | "umax" => Combining::Prefer(Relation::GREATER, name == "smax"),
            "minnum" | "minimumnum" | "fmin" => extreme(Relation::LESS, false),
            "maxnum" | "maximumnum" | "fmax" => extreme(Relation::GREATER, false),
            "minimum" | "fminimum" => extreme(Relation::LESS, true),
            "maximum" | "fmaximum" => extreme(Relation::GREATER, true),
            _ => return None,
        })
    }

    fn apply(self, builder: &mut Builder, scalar: Scalar, x: Value, y: Value) -> Value {
        match self {
            Combining::Integer(operation) => builder.arithmetic(operation, scalar.bits(), x, y),
            Combining::Float(operation) => builder.float_arithmetic(operation, scalar, x, y),
            Combining::Prefer(relation, is_signed) => builder.prefer(relation, is_signed, scalar.bits(), x, y),
            Combining::Extreme(extreme) => builder.extreme(extreme, scalar, x, y),
        }
    }
}

/// From a name such as "sadd".
pub fn overflowing(name: &str) -> Option<Overflowing> {
    let (sign, operation) = name.split_at_checked(1)?;
    let known = [("add", Add), ("sub", Subtract), ("mul", Multiply), ("shl", ShiftLeft)];
    Some(Overflowing { operation: known.iter().find(|it| it.0 == operation)?.1, is_signed: sign == "s" })
}

/// Whether an intrinsic that has no result only tells something to an optimizer or a debugger.
pub fn is_marker(name: &str) -> bool {
    matches!(
        name,
        "dbg.declare"
            | "dbg.value"
            | "dbg.label"
            | "dbg.assign"
            | "lifetime.start"
            | "lifetime.end"
            | "assume"
            | "donothing"
            | "sideeffect"
            | "invariant.end"
            | "experimental.noalias.scope.decl"
            | "var.annotation"
    )
}

impl Translator<'_, '_> {
    /// The operands of `it` are only the arguments.
    pub(super) fn intrinsic(&mut self, it: Operation, name: &str) -> Result<Lanes> {
        match name {
            _ if is_marker(name) => {}
            "prefetch" | "fake.use" | "va_end" => {}
            "memcpy" | "memmove" | "memcpy.inline" | "memset" | "memset.inline" => {
                let ([to, source, size], is_volatile) = (self.words(it)?, !self.module.is_zero(it.operands[3]));
                let manner =
                    Manner { may_overlap: name == "memmove", is_volatile, is_inline: name.ends_with(".inline") };
                let work = if name.starts_with("memset") { Builder::fill_memory } else { Builder::copy_in_manner };
                work(self.builder, to, source, size, manner);
            }
            "va_start" => self.words(it).and_then(|[list]| self.builder.start_variadic(list))?,
            "va_copy" => self.words(it).map(|[to, from]| {
                self.builder.copy_memory(to, from, Constant(self.builder.function.architecture.va_list_size), false)
            })?,
            "stackrestore" => self.words(it).map(|[saved]| self.builder.push(Inst::RestoreStack(saved)))?,
            "trap" | "ubsantrap" => self.builder.push(Inst::Trap),
            "debugtrap" => self.builder.push(Inst::Breakpoint),
            _ if name.starts_with("masked.") => return self.masked_access(it, &name["masked.".len()..]),
            _ => return self.valued_intrinsic(it, name),
        }
        Ok(0)
    }

    /// Operands of up to 64 bits.
    pub(super) fn words<const N: usize>(&mut self, it: Operation) -> Result<[Operand; N]> {
        Ok(self.operands(it)?.map(|lanes| self.lane(lanes, 0).low))
    }

    fn valued_intrinsic(&mut self, it: Operation, name: &str) -> Result<Lanes> {
        let module = self.module;
        let scalar = match name {
            "expect"
            | "expect.with.probability"
            | "threadlocal.address"
            | "annotation"
            | "ptr.annotation"
            | "ssa.copy"
            | "launder.invariant.group"
            | "strip.invariant.group"
            | "arithmetic.fence" => return self.value(it.operands[0]),
            "invariant.start" => Constant(0),
            "is.constant" => Constant(module.number(it.operands[0]).is_some().into()),
            "objectsize" => self.object_size(it)?,
            "eh.typeid.for" => Constant(self.selector_of(it.operands[0])? as u64),
            "stacksave" => self.builder.define(|to| Inst::SaveStack { to }),
            "frameaddress" | "returnaddress" => self.outer_frame(it, name == "returnaddress")?,
            "addressofreturnaddress" => Operand::Frame(self.builder.function.architecture.return_address),
            "load.relative" => {
                let ([table], index_bits) = (self.words(it)?, self.shape(it.operands[1])?.scalar.bits());
                let offset =
                    self.scalar(it.operands[1]).map(|offset| self.builder.resize(offset, index_bits, 64, true))?;
                let entry = self.builder.index(table, offset.low, 1);
                let distance = self.builder.load(Scalar::Integer(32), entry);
                let distance = self.builder.spread_sign(distance.low, 32, true);
                self.builder.index(table, distance, 1)
            }
            _ if self.is_on_wide(it) => return self.wide_intrinsic(it, name),
            "fmuladd" if self.builder.fuses(self.shapes.of(module, it.ty)?.scalar) => {
                return self.valued_intrinsic(it, "fma");
            }
            _ => {
                return match self.packed_intrinsic(it, name) {
                    Some(lanes) => Ok(lanes),
                    None if self.is_on_vectors(it) => {
                        self.arithmetic_intrinsic(it, name).map(|lanes| self.settle(it.ty, lanes))
                    }
                    None => self.arithmetic_intrinsic(it, name),
                };
            }
        };
        Ok(self.keep(scalar))
    }

    fn arithmetic_intrinsic(&mut self, it: Operation, name: &str) -> Result<Lanes> {
        let side = |is_left| if is_left { Shift::Left } else { Shift::Right };
        match name {
            "ptrmask" => self.map(it, |b, _, [x, y]| b.arithmetic(And, 64, x, y)),
            "abs" => self.map(it, |b, scalar, [x]| b.absolute(scalar.bits(), x)),
            "ctpop" => self.map(it, |b, _, [x]| b.count_ones(x)),
            "ctlz" | "cttz" if !self.module.is_zero(it.operands[1]) => {
                self.map(it, |b, scalar, [x]| b.count_zeros_of_nonzero(side(name == "ctlz"), scalar.bits(), x))
            }
            "ctlz" | "cttz" => self.map(it, |b, scalar, [x]| b.count_zeros(side(name == "ctlz"), scalar.bits(), x)),
            "bswap" | "bitreverse" => self.map(it, |b, scalar, [x]| b.reverse(scalar.bits(), x, name == "bitreverse")),
            "fshl" | "fshr" => {
                self.map(it, |b, scalar, [x, y, count]| b.funnel(side(name == "fshl"), scalar.bits(), x, y, count))
            }
            "scmp" | "ucmp" => {
                let bits = self.shape_of_type(it.ty)?.scalar.bits();
                self.map(it, |b, scalar, [x, y]| {
                    let [above, below] = [Relation::GREATER, Relation::LESS]
                        .map(|relation| b.compare_integers(relation, name == "scmp", scalar.bits(), x, y).into());
                    b.arithmetic(Subtract, bits, above, below)
                })
            }
            "fabs" => self.map(it, |b, scalar, [x]| b.magnitude(scalar, x)),
            "sqrt" => self.map(it, |b, scalar, [x]| b.square_root(scalar, x)),
            "copysign" => self.map(it, |b, scalar, [x, y]| b.copy_sign(scalar, x, y)),
            "fmuladd" => self.map(it, |b, scalar, [x, y, z]| {
                let product = b.float_arithmetic(FloatMultiply, scalar, x, y);
                b.float_arithmetic(FloatAdd, scalar, product, z)
            }),
            "is.fpclass" => {
                let Some(classes) = self.module.number(it.operands[1]) else {
                    return refuse("the intrinsic llvm.is.fpclass");
                };
                self.map(it, |b, scalar, [x]| b.is_in_class(scalar, x, classes).into())
            }
            "fptosi.sat" | "fptoui.sat" => {
                self.convert(it, |b, x, from, to| b.float_to_saturated(x, from, to.bits(), name == "fptosi.sat"))
            }
            "floor" | "ceil" | "trunc" | "round" | "roundeven" | "rint" | "nearbyint" | "sin" | "cos" | "tan"
            | "asin" | "acos" | "atan" | "sinh" | "cosh" | "tanh" | "exp" | "exp2" | "exp10" | "log" | "log2"
            | "log10" => self.maths::<1>(it, name),
            "pow" | "atan2" => self.maths::<2>(it, name),
            "fma" => self.maths::<3>(it, name),
            "lround" | "llround" | "lrint" | "llrint" if self.shape_of_type(it.ty)?.scalar.bits() <= 64 => self
                .convert(it, |b, x, from, to| {
                    let long = b.call_maths(name, from, &[(from, x)], Scalar::Integer(64));
                    b.truncate(long, to.bits())
                }),
            "powi" | "ldexp" if self.shape(it.operands[1])?.scalar == Scalar::Integer(32) => self.scaling(it, name),
            "modf" | "frexp" if self.shape_of_type(it.ty)?.length == 2 => self.splitting(it, name),
            "sincos" => self.maths::<1>(it, "sin").and_then(|sines| {
                let (length, cosines) = (self.shape(it.operands[0])?.length, self.maths::<1>(it, "cos")?);
                Ok(self.each_lane(2 * length, |this, lane| {
                    this.lane([sines, cosines][(lane / length) as usize], lane % length)
                }))
            }),
            _ => self.family_intrinsic(it, name),
        }
    }

    /// One whose name has an operation in it, such as `vector.reduce.add` or `sadd.sat`.
    fn family_intrinsic(&mut self, it: Operation, name: &str) -> Result<Lanes> {
        if let Some(combining) = Combining::named(name) {
            self.map(it, |b, scalar, [x, y]| combining.apply(b, scalar, x, y))
        } else if let Some(combining) = name.strip_prefix("vector.reduce.").and_then(Combining::named) {
            // Sums and products of floats go in order from a start value.
            let (start, vector) = (self.value(it.operands[0])?, it.operands[it.operands.len() - 1]);
            let (Shape { length, scalar, .. }, lanes) = (self.shape(vector)?, self.value(vector)?);
            let rest = 2 - it.operands.len() as u32..length;
            let total = rest.fold(self.lane(start, 0), |total, lane| {
                let next = self.lane(lanes, lane);
                combining.apply(self.builder, scalar, total, next)
            });
            Ok(self.keep(total))
        } else if let Some(how) = name.strip_suffix(".sat").and_then(overflowing) {
            self.map(it, |b, scalar, [x, y]| b.saturating(how, scalar.bits(), x, y))
        } else if let Some(how) = name.strip_suffix(".with.overflow").and_then(overflowing) {
            let mut flags = smallvec::SmallVec::<[_; 1]>::new();
            let results = self.map(it, |b, scalar, [x, y]| {
                let (result, overflows) = b.with_overflow(how, scalar.bits(), x, y);
                flags.push(overflows);
                result
            })?;
            self.lanes.extend(flags.into_iter().map(Value::from));
            Ok(results)
        } else {
            refuse(format_args!("the intrinsic llvm.{name}"))
        }
    }

    /// Calls the C library's function of the same name.
    fn maths<const N: usize>(&mut self, it: Operation, name: &str) -> Result<Lanes> {
        self.map(it, |builder, scalar, operands: [Value; N]| {
            builder.call_maths(name, scalar, &operands.map(|it| (scalar, it)), scalar)
        })
    }

    /// The C library returns the second part through a pointer.
    fn splitting(&mut self, it: Operation, name: &str) -> Result<Lanes> {
        let (shape, number) = (self.shape_of_type(it.ty)?, self.scalar(it.operands[0])?);
        let (scalar, second) = (shape.scalar, self.shapes.lane(shape, 1).scalar);
        if second != scalar && second != Scalar::Integer(32) {
            return refuse("an exponent that is not an int");
        }
        let room = self.builder.allocate(16, 16)?;
        let fraction = self.builder.call_maths(name, scalar, &[(scalar, number), (POINTER, room.into())], scalar);
        let stored = self.builder.load(second.promoted(), room);
        let parts = [fraction, self.builder.demote(second, stored)];
        Ok(self.each_lane(2, |_, lane| parts[lane as usize]))
    }

    /// The second operand is an `int`, for all lanes or for each.
    fn scaling(&mut self, it: Operation, name: &str) -> Result<Lanes> {
        let (Shape { length, scalar, .. }, [bases, exponents]) = (self.shape_of_type(it.ty)?, self.operands(it)?);
        let step = u32::from(self.shape(it.operands[1])?.length > 1);
        Ok(self.each_lane(length, |this, lane| {
            let arguments =
                [(scalar, this.lane(bases, lane)), (Scalar::Integer(32), this.lane(exponents, lane * step))];
            this.builder.call_maths(name, scalar, &arguments, scalar)
        }))
    }
}
