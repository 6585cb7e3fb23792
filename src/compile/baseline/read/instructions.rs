//! The instructions that compute or touch memory. Constant expressions come here too.

use super::llvm::{self, kind, opcode, ordering, type_kind};
use super::types::{Shape, is_packed, sized};
use super::{Lanes, Reader};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Binary, Inst, Relation};
use crate::compile::baseline::lower::{Builder, Extreme, Scalar, Update, Value, Words};
use crate::compile::baseline::{Result, refuse};

impl Reader {
    pub(super) fn operation(&mut self, it: llvm::Value, code: u32) -> Result<Lanes> {
        use Binary::*;
        let integers = |this: &mut Reader, operation| {
            this.map(it, |b, scalar, [x, y]| b.arithmetic(operation, scalar.bits(), x, y))
        };
        let floats = |this: &mut Reader, operation| {
            this.map(it, |b, scalar, [x, y]| b.float_arithmetic(operation, scalar, x, y))
        };
        match code {
            opcode::LOAD => self.read_load(it),
            opcode::CALL => self.read_call(it, None),
            opcode::GEP => self.read_element_address(it),
            opcode::ADD => integers(self, Add),
            opcode::SUB => integers(self, Subtract),
            opcode::MUL => integers(self, Multiply),
            opcode::UDIV => integers(self, Divide),
            opcode::SDIV => integers(self, SignedDivide),
            opcode::UREM => integers(self, Remainder),
            opcode::SREM => integers(self, SignedRemainder),
            opcode::SHL => integers(self, ShiftLeft),
            opcode::LSHR => integers(self, ShiftRight),
            opcode::ASHR => integers(self, SignedShiftRight),
            opcode::AND => integers(self, And),
            opcode::OR => integers(self, Or),
            opcode::XOR => integers(self, Xor),
            opcode::FADD => floats(self, FloatAdd),
            opcode::FSUB => floats(self, FloatSubtract),
            opcode::FMUL => floats(self, FloatMultiply),
            opcode::FDIV => floats(self, FloatDivide),
            opcode::FREM => {
                self.map(it, |b, scalar, [x, y]| b.call_maths("fmod", scalar, &[(scalar, x), (scalar, y)], scalar))
            }
            opcode::FNEG => self.map(it, |b, scalar, [x]| b.negate(scalar, x)),
            opcode::ICMP => {
                const UNSIGNED: [Relation; 4] =
                    [Relation::GREATER, Relation::AT_LEAST, Relation::LESS, Relation::AT_MOST];
                let (relation, is_signed) = match it.integer_predicate() {
                    32 => (Relation::EQUAL, false),
                    33 => (Relation::DIFFERENT, false),
                    predicate => (UNSIGNED[(predicate as usize + 2) % 4], predicate >= 38),
                };
                self.map(it, |b, scalar, [x, y]| b.compare_integers(relation, is_signed, scalar.bits(), x, y).into())
            }
            opcode::FCMP => {
                let relation = Relation(it.float_predicate() as u8);
                self.map(it, |b, scalar, [x, y]| b.compare_floats(relation, scalar, x, y).into())
            }
            opcode::TRUNC
            | opcode::ZEXT
            | opcode::SEXT
            | opcode::PTR_TO_INT
            | opcode::PTR_TO_ADDR
            | opcode::INT_TO_PTR => {
                self.convert(it, |b, x, from, to| b.resize(x, from.bits(), to.bits(), code == opcode::SEXT))
            }
            opcode::FP_TRUNC | opcode::FP_EXT => self.convert(it, Builder::resize_float),
            opcode::FP_TO_SI | opcode::FP_TO_UI => {
                self.convert(it, |b, x, from, to| b.float_to_integer(x, from, to.bits(), code == opcode::FP_TO_SI))
            }
            opcode::SI_TO_FP | opcode::UI_TO_FP => {
                self.convert(it, |b, x, from, to| b.integer_to_float(x, from.bits(), code == opcode::SI_TO_FP, to))
            }
            opcode::BITCAST => self.read_bitcast(it),
            // No value here is ever poison: each has some bits, and keeps them.
            opcode::FREEZE => self.operand(it, 0),
            opcode::SELECT => {
                let (length, step) = (self.shape(it)?.length, u32::from(self.shape(it.operand(0))?.length > 1));
                let [condition, x, y] = self.operands(it)?;
                Ok(self.each_lane(length, |this, lane| {
                    this.builder.select(this.lane(condition, lane * step).low, this.lane(x, lane), this.lane(y, lane))
                }))
            }
            opcode::EXTRACT_VALUE => {
                Ok(self.operand(it, 0)? + self.types.first_lane(it.operand(0).its_type(), it.indices())?)
            }
            opcode::INSERT_VALUE => {
                let ([whole, part], first) = (self.operands(it)?, self.types.first_lane(it.its_type(), it.indices())?);
                let (length, replaced) = (self.shape(it)?.length, first..first + self.shape(it.operand(1))?.length);
                Ok(self.each_lane(length, |this, lane| {
                    if replaced.contains(&lane) { this.lane(part, lane - first) } else { this.lane(whole, lane) }
                }))
            }
            opcode::EXTRACT_ELEMENT => {
                let (length, [vector, index]) = (self.shape(it.operand(0))?.length, self.operands(it)?);
                let element = (0..length)
                    .fold(Value::ZERO, |otherwise, lane| self.if_at(index, lane, self.lane(vector, lane), otherwise));
                Ok(self.keep(element))
            }
            opcode::INSERT_ELEMENT => {
                let (length, [vector, element, index]) = (self.shape(it)?.length, self.operands(it)?);
                Ok(self.each_lane(length, |this, lane| {
                    this.if_at(index, lane, this.lane(element, 0), this.lane(vector, lane))
                }))
            }
            opcode::SHUFFLE if it.kind() == kind::INSTRUCTION => {
                let (length, half, [x, y]) =
                    (self.shape(it)?.length, self.shape(it.operand(0))?.length, self.operands(it)?);
                Ok(self.each_lane(length, |this, lane| match u32::try_from(it.mask_element(lane)) {
                    Ok(source) if source < half => this.lane(x, source),
                    Ok(source) => this.lane(y, source - half),
                    Err(_) => Value::ZERO,
                }))
            }
            opcode::VA_ARG => {
                let (list, scalar) = (self.scalar(it, 0)?.low, super::scalar_of(it.its_type())?);
                self.builder.next_variadic(list, scalar).map(|value| self.keep(value))
            }
            opcode::FENCE => {
                self.builder.push(Inst::Fence);
                Ok(0)
            }
            opcode::CMPXCHG => {
                let (bits, lanes) = (self.atomic_scalar(it, it.operand(1))?.bits(), self.operands(it)?);
                let [pointer, expected, new] = lanes.map(|lanes| self.lane(lanes, 0).low);
                let (old, is_replaced) = self.builder.compare_exchange(bits, pointer, expected, new);
                Ok(self.each_lane(2, |_, lane| if lane == 0 { old } else { is_replaced }.into()))
            }
            opcode::ATOMIC_RMW => {
                let (update, scalar) = (update_of(it.update_kind())?, self.atomic_scalar(it, it)?);
                let (pointer, operand) = (self.scalar(it, 0)?.low, self.scalar(it, 1)?);
                let old = self.builder.update_atomically(update, scalar, pointer, operand);
                Ok(self.keep(old))
            }
            _ => refuse(format_args!("the instruction {}", it.describe())),
        }
    }

    #[inline]
    pub(super) fn operands<const N: usize>(&mut self, it: llvm::Value) -> Result<[Lanes; N]> {
        let mut all = [0; N];
        for (lanes, index) in all.iter_mut().zip(0..) {
            *lanes = self.operand(it, index)?;
        }
        Ok(all)
    }

    /// Works lane by lane on the first operands, which are scalars or vectors of one length.
    #[inline]
    pub(super) fn map<const N: usize>(
        &mut self,
        it: llvm::Value,
        mut operation: impl FnMut(&mut Builder, Scalar, [Value; N]) -> Value,
    ) -> Result<Lanes> {
        let (Shape { length, scalar, .. }, operands) = (self.shape(it.operand(0))?, self.operands::<N>(it)?);
        Ok(self.each_lane(length, |this, lane| {
            let operands = operands.map(|lanes| this.lane(lanes, lane));
            operation(&mut this.builder, scalar, operands)
        }))
    }

    #[inline]
    pub(super) fn convert(
        &mut self,
        it: llvm::Value,
        convert: impl Fn(&mut Builder, Value, Scalar, Scalar) -> Value,
    ) -> Result<Lanes> {
        let to = self.shape(it)?.scalar;
        self.map(it, |builder, from, [value]| convert(builder, value, from, to))
    }

    /// `value` if a vector's index is this lane.
    fn if_at(&mut self, index: Lanes, lane: u32, value: Value, otherwise: Value) -> Value {
        let (index, lane) = (self.lane(index, 0).low.into(), Constant(lane.into()).into());
        let is_there = self.builder.compare_integers(Relation::EQUAL, false, 64, index, lane);
        self.builder.select(is_there, value, otherwise)
    }

    fn read_bitcast(&mut self, it: llvm::Value) -> Result<Lanes> {
        let (from, to) = (self.shape(it.operand(0))?, self.shape(it)?);
        if from.length == to.length {
            return self.map(
                it,
                |builder, from, [value]| if from == to.scalar { value } else { builder.bits_of(from, value) },
            );
        }
        let words = self.operand(it, 0).map(|lanes| self.pack(from, lanes))?;
        Ok(self.unpack(to, &words))
    }

    fn pack(&mut self, Shape { length, scalar, .. }: Shape, lanes: Lanes) -> Words {
        let mut words = Words::new();
        for lane in 0..length {
            let value = self.lane(lanes, lane);
            self.builder.pack(&mut words, u64::from(lane) * u64::from(scalar.bits()), scalar, value);
        }
        words
    }

    fn unpack(&mut self, Shape { length, scalar, .. }: Shape, words: &Words) -> Lanes {
        self.each_lane(length, |this, lane| {
            this.builder.unpack(words, u64::from(lane) * u64::from(scalar.bits()), scalar)
        })
    }

    /// The type of `value`, if `access` can be atomic with one instruction.
    fn atomic_scalar(&mut self, access: llvm::Value, value: llvm::Value) -> Result<Scalar> {
        let scalar = super::scalar_of(value.its_type())?;
        let is_possible = matches!(scalar.bits(), 8 | 16 | 32 | 64) && access.align() >= u32::from(scalar.bits() / 8);
        if is_possible { Ok(scalar) } else { refuse("an atomic access that is unaligned or of over 64 bits") }
    }

    #[inline]
    fn read_load(&mut self, it: llvm::Value) -> Result<Lanes> {
        let (shape, pointer) = (self.shape(it)?, self.scalar(it, 0)?.low);
        if it.ordering() != ordering::NOT_ATOMIC {
            self.atomic_scalar(it, it)?;
        }
        let lanes = if shape.is_packed {
            let words = self.builder.load_words(pointer, packed_size(shape));
            self.unpack(shape, &words)
        } else {
            self.each_lane(shape.length, |this, lane| {
                let lane = this.types.lane(shape, lane);
                let pointer = this.builder.offset(pointer, lane.offset.into());
                this.builder.load(lane.scalar, pointer)
            })
        };
        if it.is_volatile().holds() {
            for &Value { low, high } in &self.lanes[lanes as usize..] {
                [low, high].into_iter().for_each(|half| self.builder.push(Inst::Keep(half)));
            }
        }
        Ok(lanes)
    }

    #[inline]
    pub(super) fn read_store(&mut self, it: llvm::Value) -> Result<()> {
        let stored = it.operand(0);
        let (shape, lanes, pointer, order) =
            (self.shape(stored)?, self.value(stored)?, self.scalar(it, 1)?.low, it.ordering());
        if order != ordering::NOT_ATOMIC {
            self.atomic_scalar(it, stored)?;
        }
        if order == ordering::SEQUENTIALLY_CONSISTENT {
            let value = self.lane(lanes, 0);
            self.builder.update_atomically(Update::Exchange, shape.scalar, pointer, value);
        } else if shape.is_packed {
            let words = self.pack(shape, lanes);
            self.builder.store_words(pointer, packed_size(shape), &words);
        } else {
            for index in 0..shape.length {
                let (lane, value) = (self.types.lane(shape, index), self.lane(lanes, index));
                let pointer = self.builder.offset(pointer, lane.offset.into());
                self.builder.store(lane.scalar, pointer, value);
            }
        }
        Ok(())
    }

    pub(super) fn read_alloca(&mut self, it: llvm::Value, is_in_entry: bool) -> Result<()> {
        self.shape(it)?;
        let (size, align) = (self.types.layout.size_of(sized(it.allocated_type())?), u64::from(it.align()));
        let pointer = match self.scalar(it, 0)?.low {
            Constant(count) if is_in_entry && it.operand(0).kind() == kind::INTEGER => {
                self.builder.allocate(size.saturating_mul(count), align)?
            }
            count => {
                let size = self.builder.binary(Binary::Multiply, true, count, Constant(size));
                let size = self.builder.binary(Binary::Add, true, size, Constant(align.saturating_sub(16)));
                let room = self.builder.define(|to| Inst::Allocate { to, size });
                self.builder.align_up(room, align)
            }
        };
        let lanes = self.keep(pointer);
        self.values.insert(it, lanes);
        Ok(())
    }

    #[inline]
    fn read_element_address(&mut self, it: llvm::Value) -> Result<Lanes> {
        let (length, base) = (self.shape(it)?.length, self.operand(it, 0)?);
        if length == 1 {
            return self.element_address(it, 0, self.lane(base, 0).low).map(|address| self.keep(address));
        }
        let step = u32::from(self.shape(it.operand(0))?.length > 1);
        let addresses = (0..length).map(|lane| self.element_address(it, lane, self.lane(base, lane * step).low));
        let addresses = addresses.collect::<Result<Vec<_>>>()?;
        Ok(self.each_lane(length, |_, lane| addresses[lane as usize].into()))
    }

    /// Applies the indices of one lane of a `getelementptr`.
    pub(super) fn element_address(&mut self, it: llvm::Value, lane: u32, mut pointer: Operand) -> Result<Operand> {
        let (layout, mut indexed, mut offset) = (self.types.layout, sized(it.indexed_type())?, 0i64);
        for position in 1..it.operand_count() {
            let index = it.operand(position);
            let (shape, lanes) = (self.shape(index)?, self.value(index)?);
            let index =
                self.builder.resize(self.lane(lanes, lane.min(shape.length - 1)), shape.scalar.bits(), 64, true).low;
            let bytes = match (index, if position == 1 { type_kind::VOID } else { indexed.kind() }) {
                (Constant(field), type_kind::STRUCT) => {
                    let bytes = layout.offset_of(indexed, field as u32);
                    indexed = indexed.field(field as u32);
                    bytes
                }
                (_, type_kind::VECTOR) if is_packed(indexed)? => {
                    return refuse("a pointer into a vector of odd elements");
                }
                (_, what) => {
                    indexed = if what == type_kind::VOID { indexed } else { indexed.element() };
                    match index {
                        Constant(0) => 0,
                        Constant(count) => count.wrapping_mul(layout.size_of(indexed)),
                        _ => {
                            pointer = self.builder.index(pointer, index, layout.size_of(indexed));
                            0
                        }
                    }
                }
            };
            offset = offset.wrapping_add_unsigned(bytes);
        }
        Ok(self.builder.offset(pointer, offset))
    }
}

fn packed_size(shape: Shape) -> u64 {
    (u64::from(shape.length) * u64::from(shape.scalar.bits())).div_ceil(8)
}

/// By LLVM's number for an `atomicrmw` operation.
fn update_of(number: u32) -> Result<Update> {
    let extreme = |relation, propagates_nan| Update::FloatExtreme(Extreme { relation, propagates_nan });
    Ok(match number {
        0 => Update::Exchange,
        1 => Update::Arithmetic(Binary::Add),
        2 => Update::Arithmetic(Binary::Subtract),
        3 => Update::Arithmetic(Binary::And),
        4 => Update::NotAnd,
        5 => Update::Arithmetic(Binary::Or),
        6 => Update::Arithmetic(Binary::Xor),
        7 | 9 => Update::Prefer(Relation::GREATER, number == 7),
        8 | 10 => Update::Prefer(Relation::LESS, number == 8),
        11 => Update::Float(Binary::FloatAdd),
        12 => Update::Float(Binary::FloatSubtract),
        13 | 19 => extreme(Relation::GREATER, number == 19),
        14 | 20 => extreme(Relation::LESS, number == 20),
        15 => Update::Wrapping(Binary::Add),
        16 => Update::Wrapping(Binary::Subtract),
        17 | 18 => Update::TrySubtract(number == 18),
        _ => return refuse(format_args!("the atomicrmw operation {number}")),
    })
}
