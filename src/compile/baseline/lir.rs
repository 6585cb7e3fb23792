//! The low-level IR: a list of instructions on variables of up to 64 bits.
//!
//! With it, wide integers, vectors and aggregates are lowered once for every CPU.
//!
//! Each variable is defined once, before its uses, except those that [`Inst::Assign`] sets. An integer is always
//! zero-extended from its width. A `float` has 32 bits that count, and anything above them.
//!
//! Where an instruction is not `wide`, it reads the low 32 bits of its operands, or a `float` rather than a `double`.

use std::ops::Range;

use crate::link::builder::{SectionId, SymbolId};

pub type Var = u32;
pub type Label = u32;
/// A CPU's number for one of its registers, of either class.
pub type Register = u8;

/// Only says which registers an instruction wants. A value moves between them as needed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Integer,
    Float,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    Var(Var),
    Constant(u64),
    /// An address, from the frame pointer.
    Frame(i32),
    /// An address among the stack arguments of the next call.
    Outgoing(i32),
    /// An address near the code. As a callee it may be far.
    Symbol(SymbolId, i32),
}

#[derive(Clone, Copy)]
pub struct Address {
    pub base: Operand,
    /// With the logarithm of its scale, up to 3.
    pub index: Option<(Var, u8)>,
    pub displacement: i32,
}

/// Shifts take their count modulo the width.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    /// The upper half of the unsigned product.
    MultiplyHigh,
    Divide,
    Remainder,
    SignedDivide,
    SignedRemainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    SignedShiftRight,
    RotateLeft,
    FloatAdd,
    FloatSubtract,
    FloatMultiply,
    FloatDivide,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unary {
    /// From 8, 16 or 32 bits.
    ZeroExtend(u8),
    SignExtend(u8),
    SwapBytes,
    /// The index of the highest bit that is set. Anything if none is.
    HighestBit,
    LowestBit,
    SquareRoot,
    /// From and to a signed integer of 64 bits.
    IntegerToFloat,
    FloatToInteger,
    /// From the other size of float.
    ResizeFloat,
}

/// Which outcomes of a comparison make it true.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Relation(pub u8);

impl Relation {
    pub const EQUAL: Relation = Relation(1);
    pub const GREATER: Relation = Relation(2);
    pub const AT_LEAST: Relation = Relation(3);
    pub const LESS: Relation = Relation(4);
    pub const AT_MOST: Relation = Relation(5);
    pub const DIFFERENT: Relation = Relation(6);
    pub const UNORDERED: Relation = Relation(8);

    /// With the operands the other way round.
    pub fn mirrored(self) -> Relation {
        Relation(self.0 & 9 | (self.0 & 2) << 1 | (self.0 & 4) >> 1)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Domain {
    Unsigned,
    Signed,
    Float,
    /// The operands are the frame addresses of two `long double`s.
    Extended,
}

/// A value that a call or a return puts in a register.
#[derive(Clone, Copy)]
pub struct Argument {
    pub register: Register,
    pub value: Operand,
    /// The value is the frame address of 16 bytes to load.
    pub is_vector: bool,
}

/// Where an exception from a call goes, and its first action in the function's catch table, counted from one.
#[derive(Clone, Copy)]
pub struct Unwind {
    pub pad: Label,
    pub action: u32,
}

#[derive(Clone, Copy)]
pub enum Inst {
    Nothing,
    Label(Label),
    /// Names what a register holds at the entry, after a call or at a landing pad. These come before all else there.
    Incoming {
        to: Var,
        register: Register,
    },
    IncomingVector {
        register: Register,
        slot: i32,
    },
    Copy {
        to: Var,
        from: Operand,
    },
    /// Sets a variable that stands for a phi.
    Assign {
        to: Var,
        from: Operand,
    },
    Binary {
        operation: Binary,
        wide: bool,
        to: Var,
        left: Operand,
        right: Operand,
    },
    Unary {
        operation: Unary,
        wide: bool,
        to: Var,
        from: Operand,
    },
    /// Sets the condition, which lasts over the `Flag`s and `Select`s that follow.
    Compare {
        relation: Relation,
        domain: Domain,
        wide: bool,
        left: Operand,
        right: Operand,
    },
    Flag {
        to: Var,
    },
    Select {
        to: Var,
        if_true: Operand,
        if_false: Operand,
    },
    Branch {
        when: bool,
        target: Label,
    },
    Jump(Label),
    /// To one of a run of [`Function::table_targets`].
    Table {
        index: Operand,
        first: u32,
        count: u32,
    },
    JumpTo(Operand),
    Address {
        to: Var,
        address: Address,
    },
    /// The address of a symbol that may be anywhere.
    FarAddress {
        to: Var,
        symbol: SymbolId,
    },
    ThreadAddress {
        to: Var,
        symbol: SymbolId,
    },
    /// Counts as a use, so that a volatile load stays.
    Keep(Operand),
    /// Of 1, 2, 4 or 8 bytes. One that is unused must go: PostgreSQL has such loads through null pointers.
    Load {
        to: Var,
        size: u8,
        class: Class,
        address: Address,
    },
    Store {
        from: Operand,
        size: u8,
        address: Address,
    },
    /// These three are atomic and sequentially consistent. `to` gets the old value, with anything above it.
    Exchange {
        to: Var,
        size: u8,
        pointer: Operand,
        value: Operand,
    },
    FetchAdd {
        to: Var,
        size: u8,
        pointer: Operand,
        value: Operand,
    },
    CompareExchange {
        to: Var,
        size: u8,
        pointer: Operand,
        expected: Operand,
        value: Operand,
    },
    Fence,
    /// Room on the stack, aligned to 16 bytes.
    Allocate {
        to: Var,
        size: Operand,
    },
    SaveStack {
        to: Var,
    },
    RestoreStack(Operand),
    /// With a run of [`Function::arguments`]. Every register is lost.
    Call {
        callee: Operand,
        first: u32,
        count: u8,
        is_tail: bool,
        unwind: Option<Unwind>,
    },
    Return {
        first: u32,
        count: u8,
    },
    Trap,
    Breakpoint,
    /// An instruction of the CPU's own that uses no register of ours, perhaps on a place in the frame.
    Native {
        code: [u8; 2],
        slot: Option<i32>,
    },
}

/// What [`super::liveness`] finds.
#[derive(Clone, Copy, Default)]
pub struct Life {
    /// The position of its last use, or zero if it has none.
    pub last_use: u32,
    /// The region of that use.
    pub region: u32,
    /// It is used outside the region that defines it.
    pub is_global: bool,
}

#[derive(Default)]
pub struct Function {
    pub insts: Vec<Inst>,
    pub lives: Vec<Life>,
    /// For each label, how many ways lead to it other than from the instruction before.
    pub references: Vec<u32>,
    pub arguments: Vec<Argument>,
    pub table_targets: Vec<Label>,
    /// The symbols that stand for its labels.
    pub label_symbols: Vec<(SymbolId, Label)>,
    /// The bytes below the frame pointer that are taken.
    pub frame_size: u32,
    pub outgoing_size: u32,
    pub outgoing_align: u32,
    /// It calls something like `setjmp`, so a value can be needed again after its last use.
    pub can_return_twice: bool,
    /// What its code may use of the CPU.
    #[allow(dead_code)]
    pub features: super::target::Features,
    pub catches: super::catch_tables::Catches,
}

/// Where a function's code goes.
#[derive(Clone, Copy)]
pub struct Destination {
    pub symbol: SymbolId,
    pub section: SectionId,
    pub align: u64,
}

/// Frames end here, so that offsets in them never overflow.
pub const LARGEST_FRAME: u64 = 1 << 30;

impl Function {
    /// Keeps the allocations.
    pub fn clear(&mut self) {
        self.insts.clear();
        self.lives.clear();
        self.references.clear();
        self.arguments.clear();
        self.table_targets.clear();
        self.label_symbols.clear();
        self.catches = Default::default();
        (self.frame_size, self.outgoing_size, self.outgoing_align, self.can_return_twice) = (0, 0, 16, false);
    }
}

pub fn run(first: u32, count: impl Into<u32>) -> Range<usize> {
    first as usize..(first + count.into()) as usize
}

impl Inst {
    /// What it defines, if that is all it does.
    #[inline]
    pub fn pure_result(&self) -> Option<Var> {
        match *self {
            Inst::Incoming { to, .. }
            | Inst::Copy { to, .. }
            | Inst::Binary { to, .. }
            | Inst::Unary { to, .. }
            | Inst::Flag { to }
            | Inst::Select { to, .. }
            | Inst::Address { to, .. }
            | Inst::FarAddress { to, .. }
            | Inst::ThreadAddress { to, .. }
            | Inst::Load { to, .. }
            | Inst::SaveStack { to } => Some(to),
            _ => None,
        }
    }

    /// What it defines besides having an effect.
    #[inline]
    pub fn effect_result(&self) -> Option<Var> {
        match *self {
            Inst::Exchange { to, .. }
            | Inst::FetchAdd { to, .. }
            | Inst::CompareExchange { to, .. }
            | Inst::Allocate { to, .. } => Some(to),
            _ => None,
        }
    }

    #[inline]
    pub fn for_each_operand(&self, arguments: &[Argument], mut visit: impl FnMut(Operand)) {
        let mut all = |operands: &[Operand]| operands.iter().for_each(|&operand| visit(operand));
        let index = |address: Address| address.index.map_or(Operand::Constant(0), |(index, _)| Operand::Var(index));
        match *self {
            Inst::Copy { from: only, .. }
            | Inst::Assign { from: only, .. }
            | Inst::Unary { from: only, .. }
            | Inst::Table { index: only, .. }
            | Inst::JumpTo(only)
            | Inst::Keep(only)
            | Inst::Allocate { size: only, .. }
            | Inst::RestoreStack(only) => all(&[only]),
            Inst::Binary { left, right, .. }
            | Inst::Compare { left, right, .. }
            | Inst::Select { if_true: left, if_false: right, .. }
            | Inst::Exchange { pointer: left, value: right, .. }
            | Inst::FetchAdd { pointer: left, value: right, .. } => all(&[left, right]),
            Inst::Address { address, .. } | Inst::Load { address, .. } => all(&[address.base, index(address)]),
            Inst::Store { from, address, .. } => all(&[from, address.base, index(address)]),
            Inst::CompareExchange { pointer, expected, value, .. } => all(&[pointer, expected, value]),
            Inst::Call { callee, first, count, .. } => {
                all(&[callee]);
                arguments[run(first, count)].iter().for_each(|argument| all(&[argument.value]));
            }
            Inst::Return { first, count } => arguments[run(first, count)].iter().for_each(|it| all(&[it.value])),
            _ => {}
        }
    }
}
