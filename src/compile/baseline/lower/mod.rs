//! Writes the low-level IR for operations on LLVM's scalars. It knows neither LLVM's data structures nor a CPU.

mod bits;
mod floats;
mod halves;
mod integers;
mod memory;
mod scalars;
mod wide;
mod wide_bits;

use hashbrown::HashMap;

pub use self::bits::{Overflowing, Shift};
pub use self::floats::Extreme;
pub use self::memory::{Update, Words};
pub use self::scalars::{POINTER, Scalar, Value, ZERO, ones};
pub use self::wide::Wide;
use super::lir::{Address, Binary, Domain, Function, Inst, LARGEST_FRAME, Label, Life, Operand, Relation, Unary, Var};
use super::target::Entry;
use super::{Result, refuse};
use crate::link::builder::{ObjectBuilder, SymbolId};

/// A constant operand as a signed number.
fn signed(number: u64, wide: bool) -> i64 {
    if wide { number as i64 } else { (number as i32).into() }
}

#[derive(Default)]
pub struct Builder {
    pub function: Function,
    pub object: ObjectBuilder,
    /// The functions of the C library and the compiler's that have been called.
    pub runtime: HashMap<String, SymbolId>,
    pub entry: Entry,
    /// For each variable, the position of its instruction.
    definitions: Vec<u32>,
    /// The position of the last label.
    block_start: u32,
    /// The variable that is one exactly when the condition holds.
    condition: Option<Var>,
    /// Frame slots of 16 bytes, whose content lasts for one operation.
    scratch: Vec<i32>,
}

impl Builder {
    pub fn begin_function(&mut self) {
        self.function.clear();
        self.definitions.clear();
        self.scratch.clear();
        // No use is then at position zero.
        self.push(Inst::Nothing);
        self.block_start = 0;
    }

    #[inline]
    pub fn push(&mut self, inst: Inst) {
        self.condition = None;
        self.function.insts.push(inst);
    }

    /// Adds an instruction that defines a new variable.
    #[inline]
    pub fn define(&mut self, inst: impl FnOnce(Var) -> Inst) -> Operand {
        let var = self.definitions.len() as Var;
        self.definitions.push(self.function.insts.len() as u32);
        self.function.lives.push(Life::default());
        self.push(inst(var));
        Operand::Var(var)
    }

    /// A variable for [`Inst::Assign`].
    pub fn phi(&mut self) -> Var {
        self.definitions.push(0);
        self.function.lives.push(Life { is_global: true, ..Life::default() });
        self.definitions.len() as Var - 1
    }

    /// A variable with the operand's present value.
    pub fn copy(&mut self, from: Operand) -> Operand {
        self.define(|to| Inst::Copy { to, from })
    }

    pub fn label(&mut self) -> Label {
        self.function.references.push(0);
        self.function.references.len() as Label - 1
    }

    /// Counts one more way to reach a label.
    pub fn refer(&mut self, label: Label) -> Label {
        self.function.references[label as usize] += 1;
        label
    }

    pub fn place(&mut self, label: Label) {
        if self.function.insts.pop_if(|last| matches!(*last, Inst::Jump(target) if target == label)).is_some() {
            self.function.references[label as usize] -= 1;
        }
        self.block_start = self.function.insts.len() as u32;
        self.push(Inst::Label(label));
    }

    pub fn jump(&mut self, target: Label) {
        self.refer(target);
        self.push(Inst::Jump(target));
    }

    /// Jumps if a boolean is `when`.
    pub fn branch(&mut self, boolean: Operand, when: bool, target: Label) {
        self.test(boolean);
        self.refer(target);
        self.push(Inst::Branch { when, target });
    }

    /// Makes the condition that of a boolean. If that was just computed, it is already, and the boolean may go unused.
    fn test(&mut self, boolean: Operand) {
        if self.condition.map(Operand::Var) != Some(boolean) {
            let (relation, domain) = (Relation::DIFFERENT, Domain::Unsigned);
            self.push(Inst::Compare { relation, domain, wide: false, left: boolean, right: ZERO });
        }
    }

    fn remember_condition(&mut self, boolean: Operand) {
        self.condition = if let Operand::Var(var) = boolean { Some(var) } else { None };
    }

    pub fn compare(
        &mut self,
        relation: Relation,
        domain: Domain,
        wide: bool,
        left: Operand,
        right: Operand,
    ) -> Operand {
        if let (Domain::Unsigned | Domain::Signed, Operand::Constant(left), Operand::Constant(right)) =
            (domain, left, right)
        {
            let order = match domain {
                Domain::Signed => signed(left, wide).cmp(&signed(right, wide)),
                _ => left.cmp(&right),
            };
            let outcome = [Relation::LESS, Relation::EQUAL, Relation::GREATER][(order as i8 + 1) as usize];
            return Operand::Constant((relation.0 & outcome.0 != 0).into());
        }
        self.push(Inst::Compare { relation, domain, wide, left, right });
        let boolean = self.define(|to| Inst::Flag { to });
        self.remember_condition(boolean);
        boolean
    }

    pub fn select(&mut self, boolean: Operand, if_true: Value, if_false: Value) -> Value {
        if let Operand::Constant(boolean) = boolean {
            return if boolean != 0 { if_true } else { if_false };
        }
        let mut half = |if_true, if_false| {
            if if_true == if_false {
                return if_true;
            }
            self.test(boolean);
            let chosen = self.define(|to| Inst::Select { to, if_true, if_false });
            self.remember_condition(boolean);
            chosen
        };
        Value { low: half(if_true.low, if_false.low), high: half(if_true.high, if_false.high) }
    }

    /// Folds constants. Lowering wide and odd integers leaves many, and a branch on one has a dead side.
    pub fn binary(&mut self, operation: Binary, wide: bool, left: Operand, right: Operand) -> Operand {
        use Binary::*;
        let (width, all) = if wide { (64, u64::MAX) } else { (32, u32::MAX.into()) };
        let folded = match (operation, left, right) {
            (Add | Or | Xor, ZERO, other) | (Add | Subtract | Or | Xor, other, ZERO) => Some(other),
            (And | Multiply, _, ZERO) | (And | Multiply | ShiftLeft | ShiftRight, ZERO, _) => Some(ZERO),
            (ShiftLeft | ShiftRight | SignedShiftRight, _, Operand::Constant(count)) if count % width == 0 => {
                Some(left)
            }
            (_, Operand::Constant(left), Operand::Constant(right)) => match operation {
                And => Some(left & right),
                Or => Some(left | right),
                Xor => Some(left ^ right),
                Add => Some(left.wrapping_add(right)),
                Subtract => Some(left.wrapping_sub(right)),
                Multiply => Some(left.wrapping_mul(right)),
                Divide => (left & all).checked_div(right & all),
                Remainder => (left & all).checked_rem(right & all),
                SignedDivide => signed(left, wide).checked_div(signed(right, wide)).map(i64::cast_unsigned),
                SignedRemainder => signed(left, wide).checked_rem(signed(right, wide)).map(i64::cast_unsigned),
                SignedShiftRight => Some((signed(left, wide) >> (right % width)).cast_unsigned()),
                ShiftLeft => Some(left << (right % width)),
                ShiftRight => Some((left & all) >> (right % width)),
                _ => None,
            }
            .map(|number| Operand::Constant(number & all)),
            _ => None,
        };
        folded.unwrap_or_else(|| self.define(|to| Inst::Binary { operation, wide, to, left, right }))
    }

    pub fn unary(&mut self, operation: Unary, wide: bool, from: Operand) -> Operand {
        self.define(|to| Inst::Unary { operation, wide, to, from })
    }

    /// A pointer as an address. If this block computed it, the computation is folded in, and may then go unused.
    #[inline]
    pub fn address(&self, pointer: Operand) -> Address {
        if let Operand::Var(var) = pointer
            && let position = self.definitions[var as usize]
            && position > self.block_start
            && let Inst::Address { address, .. } = self.function.insts[position as usize]
        {
            return address;
        }
        Address { base: pointer, index: None, displacement: 0 }
    }

    #[inline]
    pub fn offset(&mut self, pointer: Operand, bytes: i64) -> Operand {
        // Small enough that the linker's and the frame's own offsets can still be added.
        let sum = |earlier: i32| i32::try_from(bytes.checked_add(earlier.into())?).ok();
        let is_small = bytes.unsigned_abs() < 1 << 23;
        let address = self.address(pointer);
        match pointer {
            _ if bytes == 0 => pointer,
            Operand::Constant(number) => Operand::Constant(number.wrapping_add_signed(bytes)),
            Operand::Frame(offset) if is_small && let Some(sum) = sum(offset) => Operand::Frame(sum),
            Operand::Outgoing(offset) if is_small && let Some(sum) = sum(offset) => Operand::Outgoing(sum),
            Operand::Symbol(symbol, offset)
                if let Some(sum) = sum(offset).filter(|sum| sum.unsigned_abs() < 1 << 23) =>
            {
                Operand::Symbol(symbol, sum)
            }
            Operand::Var(_) if let Some(displacement) = sum(address.displacement) => {
                self.define(|to| Inst::Address { to, address: Address { displacement, ..address } })
            }
            _ => self.binary(Binary::Add, true, pointer, Operand::Constant(bytes as u64)),
        }
    }

    /// `pointer + index * scale`
    pub fn index(&mut self, pointer: Operand, index: Operand, scale: u64) -> Operand {
        let (index, shift) = match scale {
            1 | 2 | 4 | 8 => (index, scale.ilog2() as u8),
            _ => (self.binary(Binary::Multiply, true, index, Operand::Constant(scale)), 0),
        };
        let Operand::Var(index) = (if let Operand::Var(_) = index { index } else { self.copy(index) }) else {
            unreachable!()
        };
        let address = Some(self.address(pointer)).filter(|address| address.index.is_none());
        let (base, displacement) = address.map_or((pointer, 0), |address| (address.base, address.displacement));
        self.define(|to| Inst::Address { to, address: Address { base, index: Some((index, shift)), displacement } })
    }

    /// Room in the frame.
    pub fn allocate(&mut self, size: u64, align: u64) -> Result<Operand> {
        // The frame pointer is aligned to 16 bytes. For more there is slack to round up in.
        let end = size.max(1).saturating_add(align.saturating_sub(16)).saturating_add(self.function.frame_size.into());
        if end > LARGEST_FRAME {
            return refuse("a frame of over 1 GiB");
        }
        self.function.frame_size = end.next_multiple_of(align.min(16)) as u32;
        Ok(self.align_up(Operand::Frame(-(self.function.frame_size as i32)), align))
    }

    /// For a pointer that is aligned to 16 bytes, or to `align` if that is less.
    pub fn align_up(&mut self, pointer: Operand, align: u64) -> Operand {
        if align <= 16 {
            return pointer;
        }
        let end = self.offset(pointer, align as i64 - 1);
        self.binary(Binary::And, true, end, Operand::Constant(align.wrapping_neg()))
    }

    /// The frame offset of one of the scratch slots.
    pub fn scratch(&mut self, index: usize) -> i32 {
        while self.scratch.len() <= index {
            self.function.frame_size = (self.function.frame_size + 16).next_multiple_of(16);
            self.scratch.push(-(self.function.frame_size as i32));
        }
        self.scratch[index]
    }
}
