//! Atomic accesses and fences.

use super::shapes::scalar_of;
use super::{Lanes, Translator};
use crate::compile::baseline::lir::{Binary, Inst, Relation};
use crate::compile::baseline::lower::{Extreme, Scalar, Update};
use crate::compile::baseline::{Result, refuse};
use crate::ir::{Opcode, Operation, Ordering, Type};

impl Translator<'_, '_> {
    /// A `fence`, a `cmpxchg` or an `atomicrmw`.
    pub(super) fn atomic(&mut self, it: Operation) -> Result<Lanes> {
        match it.opcode {
            Opcode::CmpXchg => {
                let (bits, lanes) = (self.atomic_scalar(it, self.type_of(it.operands[1]))?.bits(), self.operands(it)?);
                let [pointer, expected, new] = lanes.map(|lanes| self.lane(lanes, 0).low);
                let (old, is_replaced) = self.builder.compare_exchange(bits, pointer, expected, new);
                Ok(self.each_lane(2, |_, lane| if lane == 0 { old } else { is_replaced }.into()))
            }
            Opcode::AtomicRmw => {
                let (update, scalar) = (update_of(it.variant)?, self.atomic_scalar(it, it.ty)?);
                let (pointer, operand) = (self.scalar(it.operands[0])?.low, self.scalar(it.operands[1])?);
                let old = self.builder.update_atomically(update, scalar, pointer, operand);
                Ok(self.keep(old))
            }
            _ => {
                self.builder.push(Inst::Fence);
                Ok(0)
            }
        }
    }

    pub(super) fn atomic_load(&mut self, it: Operation) -> Result<Lanes> {
        let (scalar, pointer) = (self.atomic_scalar(it, it.ty)?, self.scalar(it.operands[0])?.low);
        let value = self.builder.load(scalar, pointer);
        self.builder.push(Inst::Keep(value.low));
        Ok(self.keep(value))
    }

    pub(super) fn atomic_store(&mut self, it: Operation) -> Result<()> {
        let scalar = self.atomic_scalar(it, self.type_of(it.operands[0]))?;
        let (value, pointer) = (self.scalar(it.operands[0])?, self.scalar(it.operands[1])?.low);
        if it.ordering == Ordering::SequentiallyConsistent {
            self.builder.update_atomically(Update::Exchange, scalar, pointer, value);
        } else {
            self.builder.store(scalar, pointer, value);
        }
        Ok(())
    }

    /// A type as a scalar, if an access of it can be atomic with one instruction.
    fn atomic_scalar(&mut self, access: Operation, ty: Type) -> Result<Scalar> {
        let scalar = scalar_of(self.module, ty)?;
        let is_possible = matches!(scalar.bits(), 8 | 16 | 32 | 64) && access.align() >= u64::from(scalar.bits() / 8);
        if is_possible { Ok(scalar) } else { refuse("an atomic access that is unaligned or of over 64 bits") }
    }
}

/// By LLVM's number for an `atomicrmw` operation.
fn update_of(number: u8) -> Result<Update> {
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
