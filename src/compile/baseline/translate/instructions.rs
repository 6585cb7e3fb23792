//! The instructions that compute or touch memory. Constant expressions come here too.

use super::shapes::{Shape, is_packed, scalar_of};
use super::{Lanes, Translator};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Binary, Inst, Relation};
use crate::compile::baseline::lower::Passing;
use crate::compile::baseline::lower::{Builder, Scalar, Value, Words};
use crate::compile::baseline::{Result, refuse};
use crate::ir::{Opcode, Operation, Ordering, Type, TypeKind};

impl Translator<'_, '_> {
    #[inline]
    pub(super) fn operation(&mut self, it: Operation) -> Result<Lanes> {
        // The types up to `i64` are the common scalars.
        let is_common = |this: &Self| it.operands.first().is_none_or(|&first| this.type_of(first) <= Type::I64);
        match it.opcode {
            Opcode::GetElementPtr if it.ty == Type::POINTER => self.get_element_ptr(it),
            _ if it.ty <= Type::I64 && is_common(self) => self.on_scalars(it),
            _ if self.is_on_vectors(it) => self.vector_instruction(it),
            _ => self.lane_by_lane(it),
        }
    }

    pub(super) fn lane_by_lane(&mut self, it: Operation) -> Result<Lanes> {
        let wide = if self.is_on_wide(it) { self.wide_operation(it)? } else { None };
        wide.map_or_else(|| self.on_scalars(it), Ok)
    }

    /// Each lane is one of the operands' scalars.
    fn on_scalars(&mut self, it: Operation) -> Result<Lanes> {
        use Binary::*;
        let integers =
            |this: &mut Self, operation| this.map(it, |b, scalar, [x, y]| b.arithmetic(operation, scalar.bits(), x, y));
        let floats =
            |this: &mut Self, operation| this.map(it, |b, scalar, [x, y]| b.float_arithmetic(operation, scalar, x, y));
        match it.opcode {
            Opcode::GetElementPtr => self.get_element_ptr(it),
            Opcode::Add => integers(self, Add),
            Opcode::Sub => integers(self, Subtract),
            Opcode::Mul => integers(self, Multiply),
            Opcode::UDiv => integers(self, Divide),
            Opcode::SDiv => integers(self, SignedDivide),
            Opcode::URem => integers(self, Remainder),
            Opcode::SRem => integers(self, SignedRemainder),
            Opcode::Shl => integers(self, ShiftLeft),
            Opcode::LShr => integers(self, ShiftRight),
            Opcode::AShr => integers(self, SignedShiftRight),
            Opcode::And => integers(self, And),
            Opcode::Or => integers(self, Or),
            Opcode::Xor => integers(self, Xor),
            Opcode::FAdd => floats(self, FloatAdd),
            Opcode::FSub => floats(self, FloatSubtract),
            Opcode::FMul => floats(self, FloatMultiply),
            Opcode::FDiv => floats(self, FloatDivide),
            Opcode::FRem => {
                self.map(it, |b, scalar, [x, y]| b.call_maths("fmod", scalar, &[(scalar, x), (scalar, y)], scalar))
            }
            Opcode::FNeg => self.map(it, |b, scalar, [x]| b.negate(scalar, x)),
            Opcode::ICmp => {
                let (relation, is_signed) = predicate(it.variant);
                self.map(it, |b, scalar, [x, y]| b.compare_integers(relation, is_signed, scalar.bits(), x, y).into())
            }
            Opcode::FCmp => {
                let relation = Relation(it.variant);
                self.map(it, |b, scalar, [x, y]| b.compare_floats(relation, scalar, x, y).into())
            }
            Opcode::Trunc | Opcode::ZExt | Opcode::SExt | Opcode::PtrToInt | Opcode::PtrToAddr | Opcode::IntToPtr => {
                self.convert(it, |b, x, from, to| b.resize(x, from.bits(), to.bits(), it.opcode == Opcode::SExt))
            }
            Opcode::FpTrunc | Opcode::FpExt => self.convert(it, Builder::resize_float),
            Opcode::FpToSi | Opcode::FpToUi => {
                self.convert(it, |b, x, from, to| b.float_to_integer(x, from, to.bits(), it.opcode == Opcode::FpToSi))
            }
            Opcode::SiToFp | Opcode::UiToFp => {
                self.convert(it, |b, x, from, to| b.integer_to_float(x, from.bits(), it.opcode == Opcode::SiToFp, to))
            }
            Opcode::BitCast => self.bitcast(it),
            // No value here is ever poison: each has some bits, and keeps them.
            Opcode::Freeze => self.value(it.operands[0]),
            Opcode::Select => {
                let (length, step) =
                    (self.shape_of_type(it.ty)?.length, u32::from(self.shape(it.operands[0])?.length > 1));
                let [condition, x, y] = self.operands(it)?;
                Ok(self.each_lane(length, |this, lane| {
                    this.builder.select(this.lane(condition, lane * step).low, this.lane(x, lane), this.lane(y, lane))
                }))
            }
            Opcode::ExtractValue => Ok(self.value(it.operands[0])?
                + self.shapes.first_lane(self.module, self.type_of(it.operands[0]), &it.operands[1..])?),
            Opcode::InsertValue => {
                let ([whole, part], first) =
                    (self.operands(it)?, self.shapes.first_lane(self.module, it.ty, &it.operands[2..])?);
                let (length, replaced) =
                    (self.shape_of_type(it.ty)?.length, first..first + self.shape(it.operands[1])?.length);
                Ok(self.each_lane(length, |this, lane| {
                    if replaced.contains(&lane) { this.lane(part, lane - first) } else { this.lane(whole, lane) }
                }))
            }
            Opcode::ExtractElement => {
                let (length, [vector, index]) = (self.shape(it.operands[0])?.length, self.operands(it)?);
                let element = (0..length)
                    .fold(Value::ZERO, |otherwise, lane| self.if_at(index, lane, self.lane(vector, lane), otherwise));
                Ok(self.keep(element))
            }
            Opcode::InsertElement => {
                let (length, [vector, element, index]) = (self.shape_of_type(it.ty)?.length, self.operands(it)?);
                Ok(self.each_lane(length, |this, lane| {
                    this.if_at(index, lane, this.lane(element, 0), this.lane(vector, lane))
                }))
            }
            Opcode::ShuffleVector => {
                let (length, half, [x, y]) =
                    (self.shape_of_type(it.ty)?.length, self.shape(it.operands[0])?.length, self.operands(it)?);
                Ok(self.each_lane(length, |this, lane| {
                    match this.module.vector_element(it.operands[2], lane).map(|it| it as u32) {
                        Some(source) if source < half => this.lane(x, source),
                        Some(source) => this.lane(y, source - half),
                        None => Value::ZERO,
                    }
                }))
            }
            Opcode::VaArg => self.variadic_argument(it),
            Opcode::Fence | Opcode::CmpXchg | Opcode::AtomicRmw => self.atomic(it),
            _ => refuse(format_args!("the instruction {}", it.opcode.keyword())),
        }
    }

    #[inline]
    pub(super) fn operands<const N: usize>(&mut self, it: Operation) -> Result<[Lanes; N]> {
        let mut all = [0; N];
        for (lanes, &operand) in all.iter_mut().zip(&it.operands[..N]) {
            *lanes = self.value(operand)?;
        }
        Ok(all)
    }

    /// Works lane by lane on the first operands, which are scalars or vectors of one length.
    #[inline]
    pub(super) fn map<const N: usize>(
        &mut self,
        it: Operation,
        mut operation: impl FnMut(&mut Builder, Scalar, [Value; N]) -> Value,
    ) -> Result<Lanes> {
        let (Shape { length, scalar, .. }, operands) = (self.shape(it.operands[0])?, self.operands::<N>(it)?);
        Ok(self.each_lane(length, |this, lane| {
            let operands = operands.map(|lanes| this.lane(lanes, lane));
            operation(this.builder, scalar, operands)
        }))
    }

    #[inline]
    pub(super) fn convert(
        &mut self,
        it: Operation,
        convert: impl Fn(&mut Builder, Value, Scalar, Scalar) -> Value,
    ) -> Result<Lanes> {
        let to = self.shape_of_type(it.ty)?.scalar;
        self.map(it, |builder, from, [value]| convert(builder, value, from, to))
    }

    /// `value` if a vector's index is this lane.
    fn if_at(&mut self, index: Lanes, lane: u32, value: Value, otherwise: Value) -> Value {
        let (index, lane) = (self.lane(index, 0).low.into(), Constant(lane.into()).into());
        let is_there = self.builder.compare_integers(Relation::EQUAL, false, 64, index, lane);
        self.builder.select(is_there, value, otherwise)
    }

    fn bitcast(&mut self, it: Operation) -> Result<Lanes> {
        let (from, to) = (self.shape(it.operands[0])?, self.shape_of_type(it.ty)?);
        if from.length == to.length && !self.is_on_wide(it) {
            return self.map(
                it,
                |builder, from, [value]| if from == to.scalar { value } else { builder.bits_of(from, value) },
            );
        }
        let words = self.value(it.operands[0]).map(|lanes| self.pack(from, lanes))?;
        Ok(self.unpack(to, &words))
    }

    pub(super) fn pack(&mut self, shape: Shape, lanes: Lanes) -> Words {
        let (mut words, mut position) = (Words::new(), 0);
        for lane in 0..shape.length {
            let (scalar, value) = (self.shapes.lane(shape, lane).scalar, self.lane(lanes, lane));
            self.builder.pack(&mut words, position, scalar, value);
            position += u64::from(scalar.bits());
        }
        words
    }

    pub(super) fn unpack(&mut self, shape: Shape, words: &Words) -> Lanes {
        let mut end = 0;
        self.each_lane(shape.length, |this, lane| {
            let (scalar, position) = (this.shapes.lane(shape, lane).scalar, end);
            end += u64::from(scalar.bits());
            this.builder.unpack(words, position, scalar)
        })
    }

    fn variadic_argument(&mut self, it: Operation) -> Result<Lanes> {
        let list = self.scalar(it.operands[0])?.low;
        self.builder.next_variadic(list, scalar_of(self.module, it.ty)?).map(|value| self.keep(value))
    }

    #[inline(always)]
    pub(super) fn load(&mut self, it: Operation) -> Result<Lanes> {
        let (shape, pointer) = (self.shape_of_type(it.ty)?, self.scalar(it.operands[0])?.low);
        if it.ordering != Ordering::NotAtomic {
            return self.atomic_load(it);
        }
        let lanes = if shape.is_scalar() {
            let value = self.builder.load(shape.scalar, pointer);
            self.keep(value)
        } else if let Some(vector) = self.load_vector(it, pointer) {
            return Ok(vector);
        } else if shape.is_packed {
            let words = self.builder.load_words(pointer, self.module.types.bits(it.ty).div_ceil(8));
            self.unpack(shape, &words)
        } else {
            self.passed.clear();
            self.pass(shape, Passing::Plain, None);
            self.builder.load_members(self.passed, pointer);
            self.each_lane(shape.length, |this, lane| this.passed[lane as usize].value)
        };
        if it.is_volatile {
            for &Value { low, high } in &self.lanes[lanes as usize..] {
                [low, high].into_iter().for_each(|half| self.builder.push(Inst::Keep(half)));
            }
        }
        Ok(lanes)
    }

    #[inline]
    pub(super) fn store(&mut self, it: Operation) -> Result<()> {
        if it.ordering != Ordering::NotAtomic {
            return self.atomic_store(it);
        }
        let stored = it.operands[0];
        let (shape, pointer) = (self.shape(stored)?, self.scalar(it.operands[1])?.low);
        if shape.fits_vector_registers && self.store_vector(it, pointer).is_some() {
            return Ok(());
        }
        let lanes = self.value(stored)?;
        if shape.is_scalar() {
            self.builder.store(shape.scalar, pointer, self.lane(lanes, 0));
        } else if shape.is_packed {
            let words = self.pack(shape, lanes);
            self.builder.store_words(pointer, self.module.types.bits(self.type_of(stored)).div_ceil(8), &words);
        } else {
            self.passed.clear();
            self.pass(shape, Passing::Plain, Some(lanes));
            self.builder.store_members(self.passed, pointer);
        }
        Ok(())
    }

    pub(super) fn alloca(&mut self, it: Operation, is_in_entry: bool) -> Result<Lanes> {
        self.shape_of_type(it.ty)?;
        let (size, align) = (self.module.types.size(it.named_type), it.align());
        let pointer = match self.scalar(it.operands[0])?.low {
            Constant(count) if is_in_entry && self.module.number(it.operands[0]).is_some() => {
                self.builder.allocate(size.saturating_mul(count), align)?
            }
            count => {
                let size = self.builder.binary(Binary::Multiply, true, count, Constant(size));
                let size = self.builder.binary(Binary::Add, true, size, Constant(align.saturating_sub(16)));
                let room = self.builder.define(|to| Inst::Allocate { to, size });
                self.builder.align_up(room, align)
            }
        };
        Ok(self.keep(pointer))
    }

    #[inline]
    fn get_element_ptr(&mut self, it: Operation) -> Result<Lanes> {
        let (length, base) = (self.shape_of_type(it.ty)?.length, self.value(it.operands[0])?);
        if length == 1 {
            return self.element_address(it, 0, self.lane(base, 0).low).map(|address| self.keep(address));
        }
        let step = u32::from(self.shape(it.operands[0])?.length > 1);
        let addresses = (0..length).map(|lane| self.element_address(it, lane, self.lane(base, lane * step).low));
        let addresses = addresses.collect::<Result<Vec<_>>>()?;
        Ok(self.each_lane(length, |_, lane| addresses[lane as usize].into()))
    }

    /// Applies the indices of one lane of a `getelementptr`.
    pub(super) fn element_address(&mut self, it: Operation, lane: u32, mut pointer: Operand) -> Result<Operand> {
        let (module, mut indexed, mut offset) = (self.module, it.named_type, 0i64);
        for (position, &index) in it.operands[1..].iter().enumerate() {
            let index = match module.number(index) {
                // Every field is named so.
                Some(number @ ..0x8000_0000) if self.type_of(index) == Type::I32 => Constant(number as u64),
                _ => {
                    let (shape, lanes) = (self.shape(index)?, self.value(index)?);
                    let elements = module.types.lanes(self.type_of(index)).unwrap_or(1);
                    let index = self.lane(lanes, shape.length / elements * lane.min(elements - 1));
                    self.builder.resize(index, shape.scalar.bits(), 64, true).low
                }
            };
            match (index, module.types.kind(indexed)) {
                _ if position == 0 => {}
                (Constant(field), TypeKind::Struct { fields, .. }) => {
                    offset = offset.wrapping_add_unsigned(module.types.offsets(indexed)[field as usize]);
                    indexed = fields[field as usize];
                    continue;
                }
                (_, &TypeKind::Array(_, element)) => indexed = element,
                (_, &TypeKind::Vector(_, element)) if !is_packed(module, indexed)? => indexed = element,
                _ => return refuse("a pointer into a vector of odd elements"),
            }
            match index {
                Constant(count) => {
                    offset = offset.wrapping_add_unsigned(count.wrapping_mul(module.types.size(indexed)))
                }
                _ => pointer = self.builder.index(pointer, index, module.types.size(indexed)),
            }
        }
        Ok(self.builder.offset(pointer, offset))
    }
}

/// The relation that an `icmp` tests, and whether it is between signed numbers.
#[inline]
pub fn predicate(number: u8) -> (Relation, bool) {
    const UNSIGNED: [Relation; 4] = [Relation::GREATER, Relation::AT_LEAST, Relation::LESS, Relation::AT_MOST];
    match number {
        32 => (Relation::EQUAL, false),
        33 => (Relation::DIFFERENT, false),
        _ => (UNSIGNED[(number as usize + 2) % 4], number >= 38),
    }
}
