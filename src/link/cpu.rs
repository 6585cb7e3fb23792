//! What the linker needs to know about a CPU.
//!
//! Relocations are data. A CPU maps each type to a formula and a field, and shared code does the rest. Formulas use
//! the psABI's letters: S is the symbol's address, A the addend, P the place being patched, Z the symbol's size,
//! GOT the module's table of addresses, and G the symbol's offset in that table.

use std::ops::Range;

use object::elf::{Machine, RelocationType, SectionFlags};

use super::builder::{OutputSection, SymbolId};

/// One instruction set.
pub trait Cpu {
    /// The `e_machine` of its objects.
    const MACHINE: Machine;
    /// Marks a section that short references never reach into.
    const LARGE_SECTION: SectionFlags;
    /// The relocation that makes a pointer.
    const POINTER_RELOCATION: RelocationType;
    /// The size and alignment of a stub.
    const STUB_SIZE: u64;
    /// The most that the other kinds of generated code take, a multiple of `STUB_SIZE`.
    const THUNK_SIZE: u64;
    /// The instructions that make a function of those between them.
    const FRAGMENT_FRAME: (&[u8], &[u8]);
    /// How far a short reference to data reaches, less a margin for addends.
    const REACH: u64;
    /// Short absolute references reach the addresses below this.
    const LOW_LIMIT: u64;
    /// The DWARF column of the return address.
    const RETURN_COLUMN: u8;

    /// How to apply a relocation type, or `None` if it is not supported.
    fn describe(kind: RelocationType) -> Option<Relocation>;

    /// The name of a relocation type, for messages.
    fn relocation_name(kind: RelocationType) -> Option<&'static str>;

    /// Tries to turn a load from the GOT at `offset` into a direct reference, `S + A - P` away.
    fn relax_got_load(section: &mut [u8], offset: usize, addend: i64, distance: i64) -> bool;

    /// The most that a detour takes for a relocation of this kind: a multiple of `STUB_SIZE`.
    fn detour_size(formula: Formula) -> u64;

    /// The most that the unwind rules of a detour of that size take.
    fn detour_rules_size(detour_size: u64) -> u64;

    /// Tries to rewrite an instruction whose short reference is out of range. `search_from` is the start of an
    /// instruction at or before it.
    fn take_detour(section: &mut [u8], search_from: usize, detour: Detour) -> Option<WrittenDetour>;

    /// Writes code that jumps to any address.
    fn write_stub(stub: &mut [u8], target: u64);

    /// Writes code that jumps to `target` with `owner` as the arguments at up to two positions, counted from zero.
    fn write_owner_thunk(thunk: &mut [u8], arguments: &[usize], owner: u64, target: u64);

    /// Writes code that jumps to the address in `slot`.
    fn write_slot_stub(thunk: &mut [u8], slot: u64);

    /// Appends code that jumps to the address at the start of a record, which is at an offset from a symbol. It leaves
    /// the record's address where the executor's re-entry function expects it.
    fn write_record_stub(code: &mut OutputSection, record: (SymbolId, u64));

    /// Writes a function that calls `resolver` and stores its result in `slot`.
    fn write_slot_filler(thunk: &mut [u8], resolver: u64, slot: u64);
}

/// Room for code that does the work of one instruction, whose field is too short for it.
pub struct Detour<'a> {
    pub code: &'a mut [u8],
    /// Where that code will run.
    pub address: u64,
    pub section_address: u64,
    /// The relocation's offset in the section.
    pub field: usize,
    pub wanted: Wanted,
}

/// A detour that was written.
pub struct WrittenDetour {
    /// Where the instruction is in its section.
    pub instruction: Range<usize>,
    /// Where its copy is in the detour.
    pub copy: Range<usize>,
    /// The DWARF call frame instructions that lead from the detour back to the instruction.
    pub rules: Vec<u8>,
}

/// What the instruction of a detour is to use.
#[derive(Clone, Copy)]
pub enum Wanted {
    /// S + A
    Address(u64),
    /// The offset from the thread pointer of the variable whose pair of GOT words is here.
    ThreadOffset { pair: u64, addend: i64 },
}

/// How to apply one type of relocation.
#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub formula: Formula,
    pub field: Field,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Formula {
    /// Changes nothing.
    None,
    /// S + A
    Absolute,
    /// S + A - P
    Relative,
    /// S + A - P, through a stub if that is too far.
    Branch,
    /// GOT + G + A - P
    SlotRelative,
    /// The same, in an instruction that may be rewritten to use S directly.
    RelaxableSlotRelative,
    /// S + A, or the address of a stub if S is outside the module.
    StubAbsolute,
    /// GOT + G + A
    SlotAbsolute,
    /// G + A
    SlotOffset,
    /// S + A - GOT
    FromGot,
    /// GOT + A - P
    GotRelative,
    /// Z + A
    Size,
    /// Like `SlotRelative`, for the pair of words that describes a thread-local.
    PairRelative,
    /// The same for the start of the module's own thread-local block.
    BlockPairRelative,
    /// The symbol's offset in that block, plus A.
    BlockOffset,
    /// The symbol's offset from the thread pointer, plus A. It takes a detour unless that offset is fixed.
    ThreadOffset,
    /// Like `SlotRelative`, for a slot that holds that offset. It takes a detour likewise.
    ThreadSlotRelative,
}

/// A little-endian integer in a section, by its size in bytes.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Field {
    Signed(u8),
    Unsigned(u8),
    /// The value may be read either way.
    Either(u8),
}

impl Field {
    pub fn size(self) -> usize {
        let (Field::Signed(size) | Field::Unsigned(size) | Field::Either(size)) = self;
        size.into()
    }

    /// Whether it holds every address.
    pub fn is_full_width(self) -> bool {
        self.size() == size_of::<u64>()
    }

    pub fn holds(self, value: i64) -> bool {
        let unused_bits = 64 - 8 * self.size() as u32;
        let signed = value.unbounded_shl(unused_bits).unbounded_shr(unused_bits) == value;
        let unsigned = (value as u64).leading_zeros() >= unused_bits;
        match self {
            Field::Signed(_) => signed,
            Field::Unsigned(_) => unsigned,
            Field::Either(_) => signed || unsigned,
        }
    }
}

impl Formula {
    pub fn is_thread_local(self) -> bool {
        matches!(
            self,
            Formula::PairRelative
                | Formula::BlockPairRelative
                | Formula::BlockOffset
                | Formula::ThreadOffset
                | Formula::ThreadSlotRelative
        )
    }
}
