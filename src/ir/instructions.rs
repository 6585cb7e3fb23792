//! Values, instructions and the body of a function.
//!
//! An instruction's operands are a run of one array: its values first, and then its blocks.
//!
//! | Instruction | Values | Blocks |
//! |---|---|---|
//! | `call`, `invoke`, `callbr` | the callee, the arguments | none; normal and unwind; the default and the others |
//! | `br` | none, or the condition | the target, or those for true and false |
//! | `switch` | the value, each case's number | the default, each case's target |
//! | `phi` | each edge's value | each edge's source |
//! | `extractvalue`, `insertvalue` | as in text, with the indices as `i32` constants | |
//! | `alloca` | the count | |
//! | `landingpad` | its clauses. One that is an array is a filter | |
//!
//! The others have their operands in the order of text. Flags such as `nsw`, `inbounds` and `fast` only permit what is
//! never done here, and every synchronization scope is taken for the whole system, so none of those is kept.

use std::ops::{Deref, Range};

use super::attributes::Attributes;
use super::types::Type;
use super::{GlobalId, invalid};
use crate::error::Result;

/// An operand: an index, and which table that is into.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Value(pub(super) u32);

/// A [`Value`], taken apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueKind {
    /// An argument or a result, by its index in [`Body::instructions`].
    Local(u32),
    /// By its index among the module's constants.
    Constant(u32),
    /// The address of a global.
    Global(GlobalId),
    /// By its position in the function.
    Block(u32),
}

#[allow(missing_docs)]
impl Value {
    /// No table may be longer.
    pub(super) const MOST: usize = 1 << 30;

    #[inline]
    pub const fn local(index: u32) -> Value {
        Value(index << 2)
    }

    #[inline]
    pub(super) const fn constant(index: u32) -> Value {
        Value(index << 2 | 1)
    }

    #[inline]
    pub const fn global(global: GlobalId) -> Value {
        Value(global.0 << 2 | 2)
    }

    #[inline]
    pub const fn block(index: u32) -> Value {
        Value(index << 2 | 3)
    }

    #[inline]
    pub fn kind(self) -> ValueKind {
        match self.0 & 3 {
            0 => ValueKind::Local(self.index()),
            1 => ValueKind::Constant(self.index()),
            2 => ValueKind::Global(GlobalId(self.index())),
            _ => ValueKind::Block(self.index()),
        }
    }

    #[inline]
    pub fn index(self) -> u32 {
        self.0 >> 2
    }

    #[inline]
    pub fn is_local(self) -> bool {
        self.0 & 3 == 0
    }

    #[inline]
    pub fn is_block(self) -> bool {
        self.0 & 3 == 3
    }

    #[inline]
    pub fn as_global(self) -> Option<GlobalId> {
        (self.0 & 3 == 2).then_some(GlobalId(self.index()))
    }
}

macro_rules! opcodes {
    ($($name:ident $keyword:literal)*) => {
        /// What an instruction does.
        #[allow(missing_docs)]
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
        pub enum Opcode { $($name,)* }

        impl Opcode {
            /// Its word in text.
            pub fn keyword(self) -> &'static str {
                match self { $(Opcode::$name => const { ascii($keyword) },)* }
            }

            #[inline]
            pub(super) fn named(word: &[u8]) -> Option<Opcode> {
                match word { $($keyword => Some(Opcode::$name),)* _ => None }
            }
        }
    };
}

const fn ascii(word: &[u8]) -> &str {
    match std::str::from_utf8(word) {
        Ok(word) => word,
        Err(_) => panic!("a keyword is ASCII"),
    }
}

// The groups are ranges, which the methods below test for.
opcodes! {
    Ret b"ret" Br b"br" Switch b"switch" IndirectBr b"indirectbr" Invoke b"invoke" CallBr b"callbr" Resume b"resume"
    Unreachable b"unreachable"

    Add b"add" Sub b"sub" Mul b"mul" UDiv b"udiv" SDiv b"sdiv" URem b"urem" SRem b"srem" Shl b"shl" LShr b"lshr"
    AShr b"ashr" And b"and" Or b"or" Xor b"xor"

    FAdd b"fadd" FSub b"fsub" FMul b"fmul" FDiv b"fdiv" FRem b"frem"

    Trunc b"trunc" ZExt b"zext" SExt b"sext" FpToUi b"fptoui" FpToSi b"fptosi" UiToFp b"uitofp" SiToFp b"sitofp"
    FpTrunc b"fptrunc" FpExt b"fpext" PtrToInt b"ptrtoint" IntToPtr b"inttoptr" BitCast b"bitcast"
    AddrSpaceCast b"addrspacecast" PtrToAddr b"ptrtoaddr"

    FNeg b"fneg" ICmp b"icmp" FCmp b"fcmp" Select b"select" Freeze b"freeze" Phi b"phi" Call b"call" VaArg b"va_arg"
    LandingPad b"landingpad" Alloca b"alloca" Load b"load" Store b"store" GetElementPtr b"getelementptr" Fence b"fence"
    CmpXchg b"cmpxchg" AtomicRmw b"atomicrmw" ExtractValue b"extractvalue" InsertValue b"insertvalue"
    ExtractElement b"extractelement" InsertElement b"insertelement" ShuffleVector b"shufflevector"

    // A function's body begins with one for each parameter. No word of text spells it.
    Argument b"(argument)"
}

impl Opcode {
    /// Whether it ends a block.
    #[inline]
    pub fn is_terminator(self) -> bool {
        self <= Opcode::Unreachable
    }

    /// Whether it makes one integer of two.
    #[inline]
    pub fn is_integer_arithmetic(self) -> bool {
        (Opcode::Add..=Opcode::Xor).contains(&self)
    }

    /// Whether it makes one float of two.
    #[inline]
    pub fn is_float_arithmetic(self) -> bool {
        (Opcode::FAdd..=Opcode::FRem).contains(&self)
    }

    /// Whether it converts a value to another type.
    #[inline]
    pub fn is_cast(self) -> bool {
        (Opcode::Trunc..=Opcode::PtrToAddr).contains(&self)
    }
}

/// What other threads may see of an access.
#[allow(missing_docs)]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum Ordering {
    NotAtomic,
    Unordered,
    Monotonic,
    Acquire,
    Release,
    AcquireRelease,
    SequentiallyConsistent,
}

impl Ordering {
    /// Whether later accesses stay after it.
    pub fn acquires(self) -> bool {
        matches!(self, Ordering::Acquire | Ordering::AcquireRelease | Ordering::SequentiallyConsistent)
    }

    /// Whether earlier accesses stay before it.
    pub fn releases(self) -> bool {
        matches!(self, Ordering::Release | Ordering::AcquireRelease | Ordering::SequentiallyConsistent)
    }

    /// Each with its keyword, in the order of the variants, which is that of bitcode's numbers.
    pub(super) const ALL: [(Ordering, &str); 7] = [
        (Ordering::NotAtomic, ""),
        (Ordering::Unordered, "unordered"),
        (Ordering::Monotonic, "monotonic"),
        (Ordering::Acquire, "acquire"),
        (Ordering::Release, "release"),
        (Ordering::AcquireRelease, "acq_rel"),
        (Ordering::SequentiallyConsistent, "seq_cst"),
    ];

    pub(super) fn numbered(number: u64) -> Result<Ordering> {
        match Ordering::ALL.get(number as usize) {
            Some(&(ordering, _)) => Ok(ordering),
            None => invalid!("there is no atomic ordering {number}"),
        }
    }
}

/// The [`Instruction::variant`] of a call.
pub mod tail {
    /// The callee needs nothing of its caller's frame.
    pub const TAIL: u8 = 1;
    /// The call has to be a jump.
    pub const MUST_TAIL: u8 = 2;
    /// It must not be one.
    pub const NO_TAIL: u8 = 3;
}

/// The predicates of `fcmp`, by number.
pub(super) const FLOAT_PREDICATES: [&str; 16] =
    ["false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq", "ugt", "uge", "ult", "ule", "une", "true"];

/// The predicates of `icmp`, whose numbers begin at [`FIRST_INTEGER_PREDICATE`].
pub(super) const INTEGER_PREDICATES: [&str; 10] = ["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"];
pub(super) const FIRST_INTEGER_PREDICATE: u8 = 32;

/// The operations of `atomicrmw`, by number.
pub(super) const UPDATES: [&str; 21] = [
    "xchg",
    "add",
    "sub",
    "and",
    "nand",
    "or",
    "xor",
    "max",
    "min",
    "umax",
    "umin",
    "fadd",
    "fsub",
    "fmax",
    "fmin",
    "uinc_wrap",
    "udec_wrap",
    "usub_cond",
    "usub_sat",
    "fmaximum",
    "fminimum",
];

/// One instruction, or the operator of a constant expression.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Instruction {
    /// What it does.
    pub opcode: Opcode,
    /// A comparison's predicate or an `atomicrmw`'s operation, by LLVM's number; a call's [`tail`] marker; the ordering of
    /// a `cmpxchg` that fails; or 1 for a landing pad that cleans up.
    pub variant: u8,
    /// The logarithm of an access's or an `alloca`'s alignment.
    pub align_bits: u8,
    /// Of an access or a fence.
    pub ordering: Ordering,
    /// Of an access.
    pub is_volatile: bool,
    /// Of a call, by LLVM's number.
    pub convention: u16,
    /// Of its result.
    pub ty: Type,
    /// What an `alloca` makes room for, what a `getelementptr` steps over, or the signature of a call.
    pub named_type: Type,
    /// Of a call.
    pub attributes: Attributes,
    pub(super) first_operand: u32,
    pub(super) operand_count: u32,
}

impl Instruction {
    /// Its ordering. For a `cmpxchg`, one that does whether it fails or not.
    pub fn strongest_ordering(&self) -> Ordering {
        let on_failure = Ordering::ALL.get(usize::from(self.variant)).filter(|_| self.opcode == Opcode::CmpXchg);
        match (self.ordering, on_failure.map(|it| it.0)) {
            (Ordering::Monotonic, Some(Ordering::Acquire)) => Ordering::Acquire,
            (Ordering::Release, Some(Ordering::Acquire)) => Ordering::AcquireRelease,
            (_, Some(strongest @ Ordering::SequentiallyConsistent)) => strongest,
            (own, _) => own,
        }
    }

    #[inline]
    pub(super) fn new(opcode: Opcode, ty: Type) -> Instruction {
        Instruction {
            opcode,
            variant: 0,
            align_bits: 0,
            ordering: Ordering::NotAtomic,
            is_volatile: false,
            convention: 0,
            ty,
            named_type: Type::VOID,
            attributes: Attributes::NONE,
            first_operand: 0,
            operand_count: 0,
        }
    }

    /// In bytes.
    #[inline]
    pub fn align(&self) -> u64 {
        1 << self.align_bits
    }
}

/// The logarithm of an alignment.
#[inline]
pub(super) fn align_bits(align: u64) -> Result<u8> {
    if align.is_power_of_two() && align <= 1 << 32 {
        Ok(align.ilog2() as u8)
    } else {
        invalid!("an alignment must be a power of two up to 4294967296, which {align} is not")
    }
}

/// An instruction or a constant expression, with its operands.
#[derive(Clone, Copy)]
pub struct Operation<'a> {
    /// What it dereferences to.
    pub instruction: &'a Instruction,
    /// Its values, and then its blocks.
    pub operands: &'a [Value],
}

impl Deref for Operation<'_> {
    type Target = Instruction;

    #[inline]
    fn deref(&self) -> &Instruction {
        self.instruction
    }
}

impl<'a> Operation<'a> {
    /// The operands that are not blocks.
    #[inline]
    pub fn values(self) -> &'a [Value] {
        self.split().0
    }

    /// The successors of a terminator, or the sources of a phi.
    #[inline]
    pub fn blocks(self) -> &'a [Value] {
        self.split().1
    }

    /// Of a call.
    #[inline]
    pub fn arguments(self) -> &'a [Value] {
        if self.opcode == Opcode::Call { &self.operands[1..] } else { &self.values()[1..] }
    }

    #[inline]
    fn split(self) -> (&'a [Value], &'a [Value]) {
        self.operands.split_at(self.operands.partition_point(|operand| !operand.is_block()))
    }
}

/// More operands of a call, under a tag.
pub struct Bundle {
    /// The index of the call.
    pub instruction: u32,
    /// What they are for.
    pub tag: Box<[u8]>,
    pub(super) operands: Range<u32>,
}

/// The place in a source file that an instruction comes from.
#[allow(missing_docs)]
#[derive(Clone, Copy)]
pub struct Location {
    pub instruction: u32,
    pub line: u32,
    pub column: u32,
    /// The reader's own; see `origin.rs`.
    pub(super) scope: u32,
}

/// The code of one function. Its buffers are reused for the next.
///
/// A reader sees to it that each index is in range, that each instruction has the operands that its opcode calls for,
/// and that exactly the last instruction of each block is a terminator. Everything else is the checker's to find.
#[derive(Default)]
pub struct Body {
    /// The arguments, and then each block's.
    pub instructions: Vec<Instruction>,
    pub(super) operands: Vec<Value>,
    /// Where each block begins, and then where the last one ends.
    bounds: Vec<u32>,
    /// By instruction.
    pub bundles: Vec<Bundle>,
    /// By instruction.
    pub locations: Vec<Location>,
    /// The operands from here on are those of the next instruction.
    pending: usize,
}

impl Body {
    /// One of [`Body::instructions`], with its operands.
    #[inline]
    pub fn operation(&self, index: u32) -> Operation<'_> {
        let instruction = &self.instructions[index as usize];
        let first = instruction.first_operand as usize;
        Operation { instruction, operands: &self.operands[first..first + instruction.operand_count as usize] }
    }

    /// All of them, in order.
    #[inline]
    pub fn operations(&self) -> impl Iterator<Item = Operation<'_>> {
        self.instructions.iter().map(|instruction| {
            let first = instruction.first_operand as usize;
            Operation { instruction, operands: &self.operands[first..first + instruction.operand_count as usize] }
        })
    }

    /// How many blocks there are.
    #[inline]
    pub fn block_count(&self) -> u32 {
        self.bounds.len() as u32 - 1
    }

    /// The indices of a block's instructions.
    #[inline]
    pub fn block(&self, block: u32) -> Range<u32> {
        self.bounds[block as usize]..self.bounds[block as usize + 1]
    }

    /// The block of an instruction that is not an argument.
    pub fn block_of(&self, instruction: u32) -> u32 {
        self.bounds.partition_point(|&start| start <= instruction) as u32 - 1
    }

    /// A block's last instruction.
    #[inline]
    pub fn terminator(&self, block: u32) -> Operation<'_> {
        self.operation(self.bounds[block as usize + 1] - 1)
    }

    /// Those of one call.
    #[inline]
    pub fn bundles_of(&self, call: u32) -> impl Iterator<Item = &Bundle> {
        let first = self.bundles.partition_point(|bundle| bundle.instruction < call);
        self.bundles[first..].iter().take_while(move |bundle| bundle.instruction == call)
    }

    /// What a bundle holds.
    pub fn bundle_operands(&self, bundle: &Bundle) -> &[Value] {
        &self.operands[bundle.operands.start as usize..bundle.operands.end as usize]
    }

    /// Where an instruction comes from, if the module says so.
    pub fn location(&self, instruction: u32) -> Option<Location> {
        let position = self.locations.binary_search_by_key(&instruction, |it| it.instruction).ok()?;
        Some(self.locations[position])
    }
}

/// How a reader fills it: `begin`, then operands and an instruction by turns, and `finish`.
impl Body {
    pub(super) fn begin(&mut self, parameters: &[Type]) {
        self.instructions.clear();
        self.operands.clear();
        self.bounds.clear();
        self.bundles.clear();
        self.locations.clear();
        self.pending = 0;
        self.instructions.reserve(64);
        self.operands.reserve(128);
        self.instructions.extend(parameters.iter().map(|&ty| Instruction::new(Opcode::Argument, ty)));
        self.bounds.push(parameters.len() as u32);
    }

    /// Whether the next instruction will begin a block.
    #[inline]
    pub(super) fn is_between_blocks(&self) -> bool {
        self.bounds.last() == Some(&(self.instructions.len() as u32))
    }

    /// The operands that have been pushed for the next instruction.
    #[inline]
    pub(super) fn pending_operands(&self) -> &[Value] {
        &self.operands[self.pending..]
    }

    /// Gives those operands to an instruction.
    #[inline]
    pub(super) fn push(&mut self, mut instruction: Instruction) -> Value {
        let index = self.instructions.len() as u32;
        instruction.first_operand = self.pending as u32;
        instruction.operand_count = (self.operands.len() - self.pending) as u32;
        self.pending = self.operands.len();
        self.instructions.push(instruction);
        if instruction.opcode.is_terminator() {
            self.bounds.push(index + 1);
        }
        Value::local(index)
    }

    /// Gives them to a bundle of a call.
    pub(super) fn push_bundle(&mut self, instruction: u32, tag: &[u8]) {
        let operands = self.pending as u32..self.operands.len() as u32;
        self.pending = self.operands.len();
        self.bundles.push(Bundle { instruction, tag: tag.into(), operands });
    }

    /// Of the last instruction.
    pub(super) fn locate(&mut self, line: u32, column: u32, scope: u32) {
        let instruction = (self.instructions.len() as u32).saturating_sub(1);
        self.locations.pop_if(|last| last.instruction == instruction);
        self.locations.push(Location { instruction, line, column, scope });
    }

    pub(super) fn finish(&self) -> Result<()> {
        if self.instructions.len().max(self.operands.len()) >= Value::MOST {
            invalid!("a function has over a billion instructions or operands")
        } else if self.block_count() == 0 || !self.is_between_blocks() {
            invalid!("a function must end with an instruction that ends a block")
        } else {
            Ok(())
        }
    }
}
