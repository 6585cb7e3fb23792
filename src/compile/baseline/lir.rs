//! The low-level IR: a list of instructions on variables that each fit a register.
//!
//! With it, wide integers, vectors and aggregates are lowered once for every CPU.
//!
//! Each variable is defined once, before its uses, except those that [`Inst::Assign`] sets. An integer is always
//! zero-extended from its width. A `float` has 32 bits that count, and anything above them.
//!
//! Where an instruction is not `wide`, it reads the low 32 bits of its operands, or a `float` rather than a `double`.

use std::ops::Range;

use foldhash::fast::FixedState;
use indexmap::IndexSet;

use crate::compile::counters::Fragment;
pub use crate::ir::Ordering;
use crate::link::builder::{SectionId, SymbolId};

pub type Var = u32;
pub type Label = u32;
/// A CPU's number for one of its registers, of either class.
pub type Register = u8;

/// The registers that a variable lives in or that an instruction wants, and how much of one counts.
///
/// Any instruction can read an operand in any class. It gets the low bytes, with anything above them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Debug)]
pub enum Class {
    #[default]
    Integer,
    Float,
    Vector,
    WideVector,
}

impl Class {
    /// In bytes.
    pub fn size(self) -> u8 {
        [8, 8, 16, 32][self as usize]
    }

    /// All but integers share their registers.
    pub fn bank(self) -> usize {
        usize::from(self != Class::Integer)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    Var(Var),
    /// As a vector, it has zeros above.
    Constant(u64),
    /// A constant vector, by its position in [`Function::literals`].
    Literal(u32),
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
    /// The upper half of the unsigned product. These two are always wide.
    MultiplyHigh,
    SignedMultiplyHigh,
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
    /// The left if it is less, or greater, and otherwise the right.
    FloatLesser,
    FloatGreater,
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
    /// These three only where the CPU has them. With no bit set, the first two give the width.
    LeadingZeros,
    TrailingZeros,
    CountOnes,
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
    /// Compares with zero the bits that both operands have set.
    CommonBits,
    Float,
    /// The operands are the frame addresses of two `long double`s.
    Extended,
}

/// A value that a call or a return puts in a register.
#[derive(Clone, Copy)]
pub struct Argument {
    pub register: Register,
    pub value: Operand,
    /// How much of the register counts.
    pub class: Class,
}

impl Argument {
    /// An integer or a float.
    #[inline]
    pub fn scalar(register: Register, value: Operand) -> Argument {
        Argument { register, value, class: Class::Float }
    }
}

/// Where an exception from a call goes, and its first action in the function's catch table, counted from one.
#[derive(Clone, Copy)]
pub struct Unwind {
    pub pad: Label,
    pub action: u32,
}

/// With a plain tag, and each result at one offset, the passes decode it faster.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Inst {
    Nothing,
    Label(Label),
    /// Names what a register holds at the entry, after a call or at a landing pad. These come before all else there.
    Incoming {
        to: Var,
        register: Register,
    },
    Copy {
        to: Var,
        from: Operand,
    },
    /// Sets a variable that stands for a phi or an `alloca`.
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
        /// A guess at how often it jumps, in 256 times.
        chance: u8,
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
    /// Follows a volatile load, or a volatile store of a vector. It counts as a use, so that the load stays.
    Keep(Operand),
    /// Of 1, 2, 4, 8, 16 or 32 bytes, at any alignment. One that is unused must go: PostgreSQL has such loads through null pointers.
    Load {
        size: u8,
        class: Class,
        to: Var,
        address: Address,
    },
    Store {
        size: u8,
        from: Operand,
        address: Address,
    },
    /// These three are atomic. `to` gets the old value, with anything above it.
    Exchange {
        size: u8,
        ordering: Ordering,
        to: Var,
        pointer: Operand,
        value: Operand,
    },
    FetchAdd {
        size: u8,
        ordering: Ordering,
        to: Var,
        pointer: Operand,
        value: Operand,
    },
    CompareExchange {
        size: u8,
        ordering: Ordering,
        to: Var,
        pointer: Operand,
        expected: Operand,
        value: Operand,
    },
    Fence(Ordering),
    /// Room on the stack, aligned to 16 bytes.
    Allocate {
        to: Var,
        size: Operand,
    },
    SaveStack {
        to: Var,
    },
    RestoreStack(Operand),
    /// With a run of [`Function::arguments`]. The registers that the callee need not preserve are lost.
    Call {
        count: u8,
        is_tail: bool,
        first: u32,
        callee: Operand,
        unwind: Option<Unwind>,
    },
    Return {
        first: u32,
        count: u8,
    },
    /// Counts an iteration, at a label. It has the offset of its site in [`Function::table`].
    Count(u32),
    /// Adds one to a probe in that table.
    Probe(u32),
    /// The next call through a pointer is to count its callee in these buckets.
    ProbeCallee(u32),
    Trap,
    Breakpoint,
    /// An instruction of the CPU's own that uses no register of ours, perhaps on a place in the frame.
    Native {
        code: [u8; 2],
        slot: Option<i32>,
    },
    /// An instruction that only the CPU's own code understands, on a run of [`Function::operands`].
    Machine {
        opcode: u32,
        immediate: u8,
        effect: Effect,
        to: Option<Var>,
        first: u32,
        count: u8,
    },
    /// A run of [`Function::inline_code`] that is entered like a callee, but overwrites only some registers.
    Inline {
        code: (u32, u32),
        first: u32,
        count: u8,
        /// A bit for each, those of its arguments and results too.
        clobbers: u64,
    },
}

/// What an [`Inst::Machine`] does besides defining a variable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    None,
    /// It sets the condition, like [`Inst::Compare`].
    Condition,
    /// It stays even if nothing uses it.
    Other,
}

#[derive(Clone, Copy)]
pub struct Variable {
    pub class: Class,
    /// All bits from this one up are known to be zero.
    pub bits: u8,
    /// Its users are not to look at its definition.
    pub is_opaque: bool,
    /// The position of its instruction, or zero if [`Inst::Assign`] sets it.
    pub definition: u32,
}

#[derive(Clone, Default)]
pub struct Function {
    pub insts: Vec<Inst>,
    pub variables: Vec<Variable>,
    /// For each label, how many ways lead to it other than from the instruction before.
    pub references: Vec<u32>,
    pub arguments: Vec<Argument>,
    pub operands: Vec<Operand>,
    pub literals: IndexSet<[u8; 32], FixedState>,
    pub inline_code: Vec<u8>,
    pub table_targets: Vec<Label>,
    /// The symbols that stand for its labels.
    pub label_symbols: Vec<(SymbolId, Label)>,
    /// The bytes below the frame pointer that are taken.
    pub frame_size: u32,
    pub outgoing_size: u32,
    pub outgoing_align: u32,
    /// It calls something like `setjmp`, so a value can be needed again after its last use.
    pub can_return_twice: bool,
    /// Each place that an indirect jump or call may lead to must say so, for a CPU that checks.
    pub marks_branch_targets: bool,
    pub wants_marks: bool,
    /// For a line table: positions, each with the instruction of the IR that the code from there on is for.
    pub marks: Vec<(u32, u32)>,
    pub architecture: super::target::Architecture,
    /// What its code may use of the CPU.
    pub features: super::target::Features,
    pub catches: super::catch_tables::Catches,
    /// The variable that has the stack protector's secret, where that is not the thread's.
    pub stack_guard: Option<SymbolId>,
    /// That of its object's counters. A callee in there is a slot to call through.
    pub table: Option<SymbolId>,
    pub counted: Option<Counted>,
    /// What a continuation needs. A fragment with a variable is so many bytes into that one's home.
    pub tracked: Vec<(Fragment, Option<(Var, u8)>)>,
}

/// Of a function that is version 1 of a tiered one.
#[derive(Clone, Copy)]
pub struct Counted {
    /// Among the counted functions of its object.
    pub position: u32,
    /// An offset in the table.
    pub site: u32,
    /// It begins with a jump through its slot.
    pub is_own_stub: bool,
    /// The routines for its entry and for its loops.
    pub when_due: SymbolId,
    pub when_loop_is_due: SymbolId,
    /// For after a continuation: where the frame has the stack protector's canary, and what to call if that has changed.
    pub canary: Option<(i32, SymbolId)>,
}

/// What only code generation finds out about a counted function. See `compile/counters.rs`.
#[derive(Clone, Default)]
pub struct Findings {
    pub size: u32,
    pub work_of_call: u32,
    pub work_of_iterations: Vec<u32>,
    pub whereabouts: Vec<Fragment>,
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
        self.variables.clear();
        self.operands.clear();
        self.literals.clear();
        self.inline_code.clear();
        self.marks.clear();
        self.references.clear();
        self.arguments.clear();
        self.table_targets.clear();
        self.label_symbols.clear();
        self.tracked.clear();
        (self.catches, self.stack_guard, self.table, self.counted) = Default::default();
        (self.frame_size, self.outgoing_size, self.outgoing_align, self.can_return_twice) = (0, 0, 16, false);
        (self.marks_branch_targets, self.wants_marks) = (false, false);
    }
}

pub fn run(first: u32, count: impl Into<u32>) -> Range<usize> {
    first as usize..(first + count.into()) as usize
}

pub fn indices(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Inst {
    /// The variable that it sets.
    #[inline(always)]
    pub fn result(&self) -> Option<Var> {
        match *self {
            Inst::Incoming { to, .. }
            | Inst::Copy { to, .. }
            | Inst::Assign { to, .. }
            | Inst::Binary { to, .. }
            | Inst::Unary { to, .. }
            | Inst::Flag { to }
            | Inst::Select { to, .. }
            | Inst::Address { to, .. }
            | Inst::FarAddress { to, .. }
            | Inst::ThreadAddress { to, .. }
            | Inst::Load { to, .. }
            | Inst::SaveStack { to }
            | Inst::Exchange { to, .. }
            | Inst::FetchAdd { to, .. }
            | Inst::CompareExchange { to, .. }
            | Inst::Allocate { to, .. } => Some(to),
            Inst::Machine { to, .. } => to,
            _ => None,
        }
    }
}
