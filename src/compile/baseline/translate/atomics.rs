//! Atomic accesses and fences.
//!
//! What the CPU cannot do in one instruction goes to libatomic, as from LLVM's code, so that both take the same locks.

use super::shapes::scalar_of;
use super::{Lanes, Translator};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::{Binary, Inst, Relation};
use crate::compile::baseline::lower::{Extreme, POINTER, Scalar, Update, Value};
use crate::compile::baseline::{Result, refuse};
use crate::ir::{self, Opcode, Operation, Ordering, Type};

/// C's `memory_order_seq_cst`.
const STRONGEST_ORDER: Operand = Constant(5);

/// What is accessed.
#[derive(Clone, Copy)]
struct Cell {
    pointer: Operand,
    scalar: Scalar,
    means: Means,
    ordering: Ordering,
}

#[derive(Clone, Copy)]
enum Means {
    Word,
    Pair,
    /// With room in the frame for two values.
    Library([Operand; 2]),
}

impl Translator<'_, '_> {
    /// A `fence`, a `cmpxchg` or an `atomicrmw`.
    pub(super) fn atomic(&mut self, it: Operation) -> Result<Lanes> {
        match it.opcode {
            Opcode::CmpXchg => {
                let cell = self.cell(it, it.operands[0], self.type_of(it.operands[1]))?;
                let (expected, new) = (self.scalar(it.operands[1])?, self.scalar(it.operands[2])?);
                let (old, is_replaced) = self.compare_exchange(cell, expected, new);
                Ok(self.each_lane(2, |_, lane| if lane == 0 { old } else { is_replaced.into() }))
            }
            Opcode::AtomicRmw => {
                let (cell, operand) = (self.cell(it, it.operands[0], it.ty)?, self.scalar(it.operands[1])?);
                let old = self.update(cell, update_of(it.variant)?, operand);
                Ok(self.keep(old))
            }
            _ => {
                self.builder.push(Inst::Fence(it.ordering));
                Ok(0)
            }
        }
    }

    pub(super) fn atomic_load(&mut self, it: Operation) -> Result<Lanes> {
        let Cell { pointer, scalar, means, ordering } = self.cell(it, it.operands[0], it.ty)?;
        let value = match means {
            Means::Word if ordering.acquires() => self.builder.load_acquiring(scalar, pointer),
            Means::Word => self.builder.load(scalar, pointer),
            Means::Pair => self.builder.load_pair_atomically(pointer),
            Means::Library([room, _]) => {
                self.call_libatomic("__atomic_load", scalar, &[pointer, room, STRONGEST_ORDER]);
                self.builder.load(scalar, room)
            }
        };
        self.builder.push(Inst::Keep(value.low));
        Ok(self.keep(value))
    }

    pub(super) fn atomic_store(&mut self, it: Operation) -> Result<()> {
        let (cell, value) =
            (self.cell(it, it.operands[1], self.type_of(it.operands[0]))?, self.scalar(it.operands[0])?);
        match cell.means {
            Means::Word if it.ordering.releases() => {
                self.builder.store_releasing(cell.scalar, it.ordering, cell.pointer, value)
            }
            Means::Word => self.builder.store(cell.scalar, cell.pointer, value),
            _ => _ = self.update(cell, Update::Exchange, value),
        }
        Ok(())
    }

    fn cell(&mut self, access: Operation, pointer: ir::Value, ty: Type) -> Result<Cell> {
        let (scalar, pointer) = (scalar_of(self.module, ty)?, self.scalar(pointer)?.low);
        let means = match (scalar.bits(), access.align() >= u64::from(scalar.bits() / 8)) {
            (8 | 16 | 32 | 64, true) => Means::Word,
            (128, true) if self.builder.has_atomic_pairs() => Means::Pair,
            (16 | 32 | 64 | 128, _) => Means::Library([self.builder.allocate(16, 16)?, self.builder.allocate(16, 16)?]),
            (bits, _) => return refuse(format_args!("an atomic access of {bits} bits")),
        };
        Ok(Cell { pointer, scalar, means, ordering: access.strongest_ordering() })
    }

    /// Gives the old value, and whether it was replaced.
    fn compare_exchange(
        &mut self,
        Cell { pointer, scalar, means, ordering }: Cell,
        expected: Value,
        new: Value,
    ) -> (Value, Operand) {
        match means {
            Means::Word => {
                let (old, is_replaced) =
                    self.builder.compare_exchange(scalar.bits(), ordering, pointer, expected.low, new.low);
                (old.into(), is_replaced)
            }
            Means::Pair => {
                let old = self.builder.compare_exchange_pair(pointer, expected, new);
                (old, self.builder.compare_integers(Relation::EQUAL, false, 128, old, expected))
            }
            Means::Library([old_room, new_room]) => {
                self.builder.store(scalar, old_room, expected);
                self.builder.store(scalar, new_room, new);
                let arguments = [pointer, old_room, new_room, STRONGEST_ORDER, STRONGEST_ORDER];
                let is_replaced = self.call_libatomic("__atomic_compare_exchange", scalar, &arguments);
                (self.builder.load(scalar, old_room), is_replaced)
            }
        }
    }

    /// Gives the old value.
    fn update(&mut self, cell: Cell, update: Update, operand: Value) -> Value {
        if let Means::Word = cell.means {
            return self.builder.update_atomically(update, cell.scalar, cell.ordering, cell.pointer, operand);
        }
        // If this load is torn, the exchange fails.
        let retry = self.builder.label();
        self.builder.place(retry);
        let old = self.builder.load(cell.scalar, cell.pointer);
        let new = self.builder.updated(update, cell.scalar, old, operand);
        let (_, is_done) = self.compare_exchange(cell, old, new);
        self.builder.branch(is_done, false, retry);
        old
    }

    /// Its functions for any size take that first.
    fn call_libatomic(&mut self, name: &str, scalar: Scalar, arguments: &[Operand]) -> Operand {
        let size = Constant(u64::from(scalar.bits() / 8));
        let arguments = Vec::from_iter([size].iter().chain(arguments).map(|&it| (POINTER, it.into())));
        self.builder.call_runtime(name, &arguments, Scalar::Integer(1)).low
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
