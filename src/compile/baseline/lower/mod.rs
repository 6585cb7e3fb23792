//! Writes the low-level IR for operations on LLVM's scalars. It knows neither LLVM's data structures nor a CPU.

mod addresses;
mod bits;
mod calls;
mod conditions;
mod copies;
mod division;
mod floats;
mod folding;
mod halves;
mod integers;
mod members;
mod memory;
mod scalars;
pub mod vectors;
mod wide;
mod wide_bits;

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use hashbrown::HashMap;

pub use self::bits::{Overflowing, Shift};
pub use self::calls::{CallStyle, Convention, Passed, Passing, Tail};
pub use self::copies::Manner;
pub use self::floats::Extreme;
pub use self::memory::{Update, Words};
pub use self::scalars::{POINTER, Scalar, Value, ZERO, ones};
pub use self::wide::Wide;
use super::lir::{
    Argument, Binary, Class, Effect, Function, Inst, LARGEST_FRAME, Label, Operand, Register, Var, Variable,
};
use super::target::Entry;
use super::{Result, refuse};
use crate::link::builder::{ObjectBuilder, SymbolId};

#[derive(Default)]
pub struct Builder {
    pub function: Function,
    pub object: ObjectBuilder,
    /// The functions of the C library and the compiler's that have been called.
    pub runtime: HashMap<String, SymbolId>,
    pub entry: Entry,
    /// The position of the last label.
    block_start: u32,
    /// That of the last [`Inst::Count`].
    last_count: u32,
    /// The variable that is one exactly when the condition holds.
    condition: Option<Var>,
    /// Frame slots of 16 bytes, whose content lasts for one operation.
    scratch: Vec<i32>,
    origins: vectors::Origins,
}

/// A builder, with the methods that one CPU's code adds to it. The parameter is any type of that CPU's.
pub struct Lowering<'b, Cpu>(&'b mut Builder, PhantomData<Cpu>);

impl<'b, Cpu> Lowering<'b, Cpu> {
    #[inline]
    pub fn on(builder: &'b mut Builder) -> Self {
        Lowering(builder, PhantomData)
    }
}

impl<Cpu> Deref for Lowering<'_, Cpu> {
    type Target = Builder;

    #[inline]
    fn deref(&self) -> &Builder {
        self.0
    }
}

impl<Cpu> DerefMut for Lowering<'_, Cpu> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Builder {
        self.0
    }
}

impl Builder {
    pub fn begin_function(&mut self) {
        self.function.clear();
        self.scratch.clear();
        self.origins.clear();
        // No use is then at position zero.
        self.push(Inst::Nothing);
        (self.block_start, self.last_count) = (0, 0);
    }

    #[inline(always)]
    pub fn push(&mut self, inst: Inst) {
        self.condition = None;
        self.function.insts.push(inst);
    }

    /// Adds an instruction that defines a new integer variable.
    #[inline(always)]
    pub fn define(&mut self, inst: impl FnOnce(Var) -> Inst) -> Operand {
        self.define_as(Class::Integer, 64, inst)
    }

    /// The same in any class. See [`Variable::bits`], which counts only for an integer.
    #[inline(always)]
    pub fn define_as(&mut self, class: Class, bits: u8, inst: impl FnOnce(Var) -> Inst) -> Operand {
        let var = self.variable(class, bits);
        self.function.variables[var as usize].definition = self.function.insts.len() as u32;
        self.push(inst(var));
        Operand::Var(var)
    }

    /// A variable for [`Inst::Assign`].
    #[inline(always)]
    pub fn variable(&mut self, class: Class, bits: u8) -> Var {
        let bits = if class == Class::Integer { bits } else { 64 };
        self.function.variables.push(Variable { class, bits, is_opaque: false, definition: 0 });
        self.function.variables.len() as Var - 1
    }

    /// The same for any integer of up to 64 bits.
    pub fn phi(&mut self) -> Var {
        self.variable(Class::Integer, 64)
    }

    /// A variable with the operand's present value.
    #[inline]
    pub fn copy(&mut self, from: Operand) -> Operand {
        self.define_as(self.class_of(from), self.significant_bits(from), |to| Inst::Copy { to, from })
    }

    /// Names what a register holds at the entry, after a call or at a landing pad.
    #[inline]
    pub fn incoming_as(&mut self, class: Class, register: Register) -> Operand {
        self.define_as(class, 64, |to| Inst::Incoming { to, register })
    }

    /// A constant vector of up to 32 bytes.
    pub fn literal(&mut self, bytes: &[u8]) -> Operand {
        if bytes.iter().all(|&byte| byte == 0) {
            return ZERO;
        }
        let padded = std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0));
        Operand::Literal(self.function.literals.insert_full(padded).0 as u32)
    }

    /// Adds an [`Inst::Machine`]. With no class, it has no result and gives zero.
    pub fn machine(
        &mut self,
        opcode: u32,
        immediate: u8,
        effect: Effect,
        class: Option<Class>,
        operands: &[Operand],
    ) -> Operand {
        let (first, count) = (self.function.operands.len() as u32, operands.len() as u8);
        self.function.operands.extend_from_slice(operands);
        let inst = |to| Inst::Machine { opcode, immediate, effect, to, first, count };
        let Some(class) = class else {
            self.push(inst(None));
            return ZERO;
        };
        self.define_as(class, 64, |to| inst(Some(to)))
    }

    /// Adds an [`Inst::Inline`]. Its results are to be named at once, by [`Builder::incoming_as`].
    pub fn inline(&mut self, code: &[u8], arguments: &[Argument], clobbers: u64) {
        let Function { inline_code, arguments: all, .. } = &mut self.function;
        let (start, first) = (inline_code.len() as u32, all.len() as u32);
        inline_code.extend_from_slice(code);
        all.extend_from_slice(arguments);
        let clobbers = arguments.iter().fold(clobbers, |set, argument| set | 1 << argument.register);
        self.push(Inst::Inline { code: (start, code.len() as u32), first, count: arguments.len() as u8, clobbers });
    }

    #[inline]
    pub fn class_of(&self, operand: Operand) -> Class {
        if let Operand::Var(var) = operand { self.function.variables[var as usize].class } else { Class::Integer }
    }

    /// All bits from this one up are known to be zero.
    #[inline]
    pub fn significant_bits(&self, operand: Operand) -> u8 {
        match operand {
            Operand::Var(var) => self.function.variables[var as usize].bits,
            Operand::Constant(number) => 64 - number.leading_zeros() as u8,
            _ => 64,
        }
    }

    /// Keeps the users of a variable from reading what it was made of. A pointer that steps through a loop must not keep
    /// its old value alive.
    pub fn make_opaque(&mut self, operand: Operand) {
        if let Operand::Var(var) = operand {
            self.function.variables[var as usize].is_opaque = true;
        }
    }

    /// The instruction that defines an operand, with its position. Its operands still have their values, since it dominates
    /// this place. So a user can be made to read those, and the instruction may then go unused.
    #[inline(always)]
    pub fn definition(&self, operand: Operand) -> (&Inst, u32) {
        let Operand::Var(var) = operand else { return (&Inst::Nothing, 0) };
        let Variable { definition, is_opaque, .. } = self.function.variables[var as usize];
        let position = if is_opaque || definition < self.last_count { 0 } else { definition };
        (&self.function.insts[position as usize], position)
    }

    /// The same if it is in this block, so that no variable is made to live much longer.
    #[inline(always)]
    pub fn recent_definition(&self, operand: Operand) -> &Inst {
        let (inst, position) = self.definition(operand);
        if position > self.block_start { inst } else { &Inst::Nothing }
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

    /// Counts at a label that has just been placed. A continuation may take over there, and gets only the variables of the
    /// IR's values. So from here on, none of those is looked through.
    pub fn count(&mut self, label: Label, site: u32) {
        // Even if no jump comes back, only homes may hold anything here.
        self.refer(label);
        self.last_count = self.function.insts.len() as u32;
        self.push(Inst::Count(site));
    }

    pub fn jump(&mut self, target: Label) {
        self.refer(target);
        self.push(Inst::Jump(target));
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
