//! What the linker needs to know about a CPU.
//!
//! Relocations are data. A CPU maps each type to a formula and a field, and shared code does the rest. Formulas use
//! the psABI's letters: S is the symbol's address, A the addend, P the place being patched, Z the symbol's size,
//! GOT the module's table of addresses, and G the symbol's offset in that table.

use std::ops::Range;

use object::elf::{RelocationType, SectionFlags};

use super::aarch64::{self, AArch64};
use super::builder::{OutputSection, SymbolId};
use super::x86_64::{self, X86_64};
use crate::os::Arch;

/// The size and alignment of a stub.
pub const STUB_SIZE: u64 = 16;
/// The most that a thunk takes, a multiple of `STUB_SIZE`.
pub const THUNK_SIZE: u64 = 32;
/// How far a short reference to data reaches, less a margin for addends. An absolute one reaches that far from zero.
pub const REACH: u64 = (2 << 30) - (16 << 20);

/// The linker's part for an instruction set.
pub fn cpu_of(arch: Arch) -> &'static dyn Cpu {
    match arch {
        Arch::X86_64 => &X86_64,
        Arch::AArch64 => &AArch64,
    }
}

/// How to apply a relocation type, or `None` if it is not supported. It is apart from [`Cpu`] so that it can be inlined.
#[inline]
pub fn describe(arch: Arch, kind: RelocationType) -> Option<Relocation> {
    match arch {
        Arch::X86_64 => x86_64::describe(kind),
        Arch::AArch64 => aarch64::describe(kind),
    }
}

/// One instruction set.
pub trait Cpu {
    /// The relocation that makes a pointer.
    fn pointer_relocation(&self) -> RelocationType;

    /// Whether a section with these flags is one that short references never reach into.
    fn is_large_section(&self, _flags: SectionFlags) -> bool {
        false
    }

    /// The instructions that make a function of those between them.
    fn fragment_frame(&self) -> (&'static [u8], &'static [u8]);

    /// How far a call reaches, if that is less than [`REACH`].
    fn branch_reach(&self) -> Option<u64> {
        None
    }

    /// The DWARF column in which a detour has its return address.
    fn return_column(&self) -> u8;

    /// Tries to turn a load from the GOT at `offset` into a direct reference, `S + A - P` away.
    fn relax_got_load(&self, _section: &mut [u8], _offset: usize, _addend: i64, _distance: i64) -> bool {
        false
    }

    /// The most that a detour takes for a relocation: a multiple of [`STUB_SIZE`], and zero if it cannot take one.
    fn detour_size(&self, relocation: Relocation) -> u64;

    /// The most that the unwind rules of a detour of that size take.
    fn detour_rules_size(&self, detour_size: u64) -> u64;

    /// Rewrites instructions, which are in order, in a segment of code that will run at `start`. For each it returns the
    /// DWARF call frame instructions that lead from the detour back to it. It stops at one that it cannot rewrite.
    fn take_detours(&self, code: &mut [u8], start: u64, detours: &[Detour]) -> Vec<Vec<u8>>;

    /// Writes code that jumps to any address.
    fn write_stub(&self, stub: &mut [u8], target: u64);

    /// Writes code that jumps to `target` with `owner` as the arguments at up to two positions, counted from zero.
    fn write_owner_thunk(&self, thunk: &mut [u8], arguments: &[usize], owner: u64, target: u64);

    /// Writes code that jumps to the address in `slot`.
    fn write_slot_stub(&self, thunk: &mut [u8], slot: u64);

    /// Appends code that jumps to the address at the start of a record, which is at an offset from a symbol. It leaves
    /// the record's address where the executor's re-entry function expects it.
    fn write_record_stub(&self, code: &mut OutputSection, record: (SymbolId, u64));

    /// Whether the resolver of an indirect function is told what the CPU has.
    fn resolvers_take_arguments(&self) -> bool {
        false
    }

    /// The most that a slot's filler takes.
    fn slot_filler_size(&self) -> u64 {
        THUNK_SIZE
    }

    /// Writes a function that calls `resolver` and stores its result in `slot`. Any arguments are at `arguments`, unless
    /// that is zero.
    fn write_slot_filler(&self, filler: &mut [u8], resolver: u64, arguments: u64, slot: u64);
}

/// An instruction whose field is too short, and room for code that does its work. Ranges are in the segment of code.
pub struct Detour {
    pub section: Range<usize>,
    /// Of the field, in the section.
    pub offset: usize,
    pub field: Field,
    pub wanted: Wanted,
    pub room: Range<usize>,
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
    /// G + A, plus the offset of the GOT in its 4 KiB.
    SlotFromGotPage,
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

/// Where the value goes: a little-endian integer, by its size in bytes, or some bits of an instruction.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Field {
    Signed(u8),
    Unsigned(u8),
    /// The value may be read either way.
    Either(u8),
    AArch64(aarch64::Immediate),
}

impl Field {
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Field::Signed(size) | Field::Unsigned(size) | Field::Either(size) => size.into(),
            Field::AArch64(_) => size_of::<u32>(),
        }
    }

    /// Whether it puts no limit on an address.
    #[inline]
    pub fn is_full_width(self) -> bool {
        match self {
            Field::AArch64(immediate) => immediate.is_full_width(),
            _ => self.size() == size_of::<u64>(),
        }
    }

    /// Whether an addend counts from the symbol itself, even if the reference is to its GOT slot or its stub.
    pub fn adds_to_symbol(self) -> bool {
        matches!(self, Field::AArch64(_))
    }

    /// Whether it is one of several steps to a thread-local's offset, and another of them takes any detour.
    pub fn leaves_detour_to_another(self) -> bool {
        matches!(self, Field::AArch64(immediate) if immediate.leaves_detour_to_another())
    }

    /// Puts a value at the start of `bytes`, which will be at `place`. Returns false if it does not fit.
    #[inline(always)]
    pub fn write(self, bytes: &mut [u8], value: i64, place: u64) -> bool {
        let unused_bits = 64 - 8 * self.size() as u32;
        let signed = || value.unbounded_shl(unused_bits).unbounded_shr(unused_bits) == value;
        let unsigned = || (value as u64).leading_zeros() >= unused_bits;
        let content = match self {
            Field::Signed(_) => signed().then_some(value),
            Field::Unsigned(_) => unsigned().then_some(value),
            Field::Either(_) => (signed() || unsigned()).then_some(value),
            Field::AArch64(immediate) => bytes
                .first_chunk()
                .and_then(|&it| immediate.encode(u32::from_le_bytes(it), value, place))
                .map(i64::from),
        };
        let Some(content) = content.map(i64::to_le_bytes) else { return false };
        match self.size() {
            // By far the commonest. With its length a constant, the copy is one store.
            4 => bytes[..4].copy_from_slice(&content[..4]),
            size => bytes[..size].copy_from_slice(&content[..size]),
        }
        true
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
