//! An object between reading and emitting.

use std::num::NonZeroU32;
use std::ops::Range;

use object::LittleEndian as LE;
use object::read::elf::Rela as _;

use super::cpu::{Formula, Relocation, cpu_of};
use super::elf::{Elf, Rela};
use super::layout::{Layout, Loaded};
use super::runtime::Runtime;
use super::{Location, Symbol, SymbolList};
use crate::error::Result;
use crate::memory::{PerSegment, Segment, Shape};
use crate::os::{Arch, Buffer};

/// A checked object, laid out and waiting for addresses.
pub struct Object {
    pub(super) bytes: Buffer,
    pub(super) arch: Arch,
    pub(super) layout: Layout,
    /// One for each symbol of the file.
    pub(super) referents: Vec<Referent>,
    pub(super) tables: Tables,
    pub(super) runtime: Runtime,
    pub(super) imports: SymbolList<Import>,
    /// The position of each section that counts only if its COMDAT group wins, with the import that names the group.
    pub(super) copies: Vec<(usize, u32)>,
    /// The imports that it has a copy of, in order, and where those are. See `available.rs`.
    pub(super) available: Vec<(u32, Location)>,
    pub(super) must_be_low: bool,
    pub(super) uses_thread_locals: bool,
    pub(super) uses_bounds: bool,
}

/// A name whose address the session supplies. The object's own weak definitions are among these, since they can lose.
#[derive(Clone, Copy, Debug)]
pub struct Import {
    /// It is zero if nothing defines it, and pulls no archive member.
    pub is_weak: bool,
    /// A relocation refers to it. Otherwise it only pulls an archive member.
    pub is_used: bool,
    /// The object has a weak definition of its own.
    pub has_own_copy: bool,
    /// It is used as a thread-local variable.
    pub is_thread_local: bool,
    /// The shortest reach among those relocations.
    pub reach: Reach,
}

/// Where a reference can reach, from the longest to the shortest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Reach {
    /// Anywhere, if need be through a stub or the GOT.
    Any,
    /// Within [`super::REACH`] of the module.
    Near,
    /// Within that of address zero.
    Low,
}

/// What a relocation's symbol stands for, and the table entries made for it, counted from one.
#[derive(Clone, Copy)]
pub(super) struct Referent {
    pub meaning: Meaning,
    pub is_thread_local: bool,
    /// For a thread-local, the first of three: its pair, then its offset from the thread pointer if that is fixed.
    pub slot: Option<NonZeroU32>,
    pub stub: Option<NonZeroU32>,
}

impl Referent {
    /// The room that a relocation may need for a detour, or zero if it cannot take one.
    pub fn detour_size(&self, section: &Loaded, relocation @ Relocation { formula, field }: Relocation) -> u64 {
        let may_not_fit = match (formula, self.meaning) {
            (Formula::Relative | Formula::Absolute, Meaning::Import(_))
            | (Formula::Relative, Meaning::Own(Location { segment: None, .. })) => !field.is_full_width(),
            (_, Meaning::Own(Location { segment: None, .. })) => false,
            _ => matches!(formula, Formula::ThreadOffset | Formula::ThreadSlotRelative),
        };
        if may_not_fit && section.segment == Segment::Code { cpu_of(section.arch).detour_size(relocation) } else { 0 }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Own(Location),
    Import(u32),
    /// `_GLOBAL_OFFSET_TABLE_`, whose place is not known until all slots are counted.
    Got,
    /// A weak definition, until a relocation makes it an import.
    Replaceable,
    /// It is in a section that is not loaded.
    Absent,
}

/// The GOT, the stubs and the detours. Each reference that might need one has room, so that the layout is known before
/// any address is.
#[derive(Default)]
pub(super) struct Tables {
    pub got: Location,
    pub stubs: Location,
    pub detours: Location,
    pub detours_size: u64,
    /// Offsets in the read-only segment, at the end of the unwind table.
    pub detour_frames: Range<u64>,
    pub detour_frames_size: u64,
    pub slot_count: u32,
    pub stub_count: u32,
}

impl Object {
    /// The memory that it needs.
    pub fn shapes(&self) -> &PerSegment<Shape> {
        &self.layout.shapes
    }

    /// The names that it needs.
    pub fn imports(&self) -> &SymbolList<Import> {
        &self.imports
    }

    /// Whether it has short absolute references to itself, as code built with `-fno-pic` does.
    pub fn must_be_low(&self) -> bool {
        self.must_be_low
    }

    /// Whether its code needs the executor's [`crate::executor::Helpers`], and so may leave something to undo.
    pub fn needs_helpers(&self) -> bool {
        self.runtime.registers_callbacks()
            || self.uses_thread_locals
            || (self.runtime.has_indirect_functions() && cpu_of(self.arch).resolvers_take_arguments())
    }

    /// Whether it can go anywhere, and is ready to run once it has the addresses of its imports.
    pub fn needs_only_addresses(&self) -> bool {
        !(self.needs_helpers() || self.must_be_low || self.uses_bounds || self.runtime.has_indirect_functions())
    }

    /// Whether it refers to the bounds of a section.
    pub fn uses_bounds(&self) -> bool {
        self.uses_bounds
    }

    /// Leaves out the constructors and table entries of its COMDAT groups whose names other modules define.
    pub fn drop_lost_copies(&mut self, is_own: impl Fn(u32) -> bool) {
        for &(position, signature) in &self.copies {
            self.layout.sections[position].has_lost = !is_own(signature);
        }
    }

    /// Moves one of its common symbols to a stricter alignment. It refers to those only through imports.
    pub fn realign(&mut self, common: &mut Symbol, alignment_bits: u8) -> Result<()> {
        common.location = self.layout.append(Segment::Data, common.size, 1 << alignment_bits)?;
        common.alignment_bits = alignment_bits;
        Ok(())
    }

    /// The addresses of its `.eh_frame`, once its segments start at `starts`.
    pub fn unwind_table(&self, starts: &PerSegment<u64>) -> Range<u64> {
        let start = starts[Segment::ReadOnly];
        let offsets = &self.layout.unwind_table;
        start + offsets.start..start + offsets.end
    }

    /// For messages: the first function or variable that refers to an import.
    #[cold]
    pub fn user_of(&self, import: u32) -> Option<User<'_>> {
        let refers_to_import = |rela: &&Rela| {
            let referent = self.referents.get(rela.r_sym(LE, false) as usize);
            matches!(referent, Some(Referent { meaning: Meaning::Import(index), .. }) if *index == import)
        };
        let file = Elf::open(&self.bytes).ok()?;
        self.layout.sections.iter().find_map(|section| {
            let offset = section.relocations(&self.bytes).iter().find(refers_to_import)?.r_offset(LE);
            let index = section.index as usize;
            Some(User {
                name: file.holder_of(index, offset),
                place: format!("{} at offset {offset:#x}", file.describe_section(index)),
                line: self.source_line(Location::new(section.segment, section.offset + offset)),
            })
        })
    }
}

/// Where an object refers to a name.
pub struct User<'a> {
    /// Of the function or variable.
    pub name: Option<&'a [u8]>,
    /// The section and the offset.
    pub place: String,
    /// `FILE:LINE`, if the object has a line table.
    pub line: Option<String>,
}

/// The symbol that a relocation is applied with.
pub(super) fn referent_index(rela: &Rela, formula: Formula) -> usize {
    if formula == Formula::BlockPairRelative { 0 } else { rela.r_sym(LE, false) as usize }
}

/// For messages: a relocation's type and symbol.
#[cold]
pub(super) fn describe_relocation(file: &Elf, rela: &Rela) -> String {
    let kind = rela.r_type(LE, false);
    let name = object::elf::machine_names(file.arch.elf_machine())
        .r
        .name(kind)
        .map_or_else(|| format!("type {}", kind.0), str::to_owned);
    format!("relocation {name} against {}", file.describe_symbol(rela.r_sym(LE, false) as usize))
}
