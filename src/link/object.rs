//! Reads an object: its symbols, and what its relocations will need.

use std::num::NonZeroU32;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{Rela as _, Sym};

use super::cpu::{Formula, Relocation};
use super::elf::{Elf, RawSymbol, Rela, damaged};
use super::layout::{Layout, Loaded, SectionMap};
use super::runtime::Runtime;
use super::{Cpu, Host, Location, Strength, Symbol, SymbolList};
use crate::error::{Result, error};
use crate::memory::{PerSegment, Segment, Shape};
use crate::os::Buffer;

/// A checked object, laid out and waiting for addresses.
pub struct Object {
    pub(super) bytes: Buffer,
    pub(super) layout: Layout,
    /// One for each symbol of the file.
    pub(super) referents: Vec<Referent>,
    pub(super) tables: Tables,
    pub(super) runtime: Runtime,
    imports: SymbolList<Import>,
    must_be_low: bool,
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
    /// Within [`Cpu::REACH`] of the module.
    Near,
    /// Below [`Cpu::LOW_LIMIT`].
    Low,
}

/// What a relocation's symbol stands for, and the table entries made for it, counted from one.
#[derive(Clone, Copy)]
pub(super) struct Referent {
    pub meaning: Meaning,
    pub is_thread_local: bool,
    /// For a thread-local, the first of a pair.
    pub slot: Option<NonZeroU32>,
    pub stub: Option<NonZeroU32>,
}

impl Referent {
    /// The room that a relocation may need for a detour, or zero if it cannot take one.
    pub fn detour_size(&self, section: &Loaded, Relocation { formula, field }: Relocation) -> u64 {
        match formula {
            _ if section.segment != Segment::Code => 0,
            Formula::Relative if !field.is_full_width() && matches!(self.meaning, Meaning::Import(_)) => {
                Host::DETOUR_SIZES.0
            }
            Formula::ThreadOffset => Host::DETOUR_SIZES.1,
            _ => 0,
        }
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

/// The GOT, the stubs, and room for a detour for each instruction that might need one.
#[derive(Default)]
pub(super) struct Tables {
    pub got: Location,
    pub stubs: Location,
    pub detours: Location,
    detours_size: u64,
    slot_count: u32,
    stub_count: u32,
}

impl Object {
    /// Checks an ELF file. Returns it with the symbols that it defines.
    pub fn read(bytes: Buffer) -> Result<(Object, SymbolList)> {
        let file = Elf::open(&bytes)?;
        let (layout, sections) = Layout::of_sections(&file)?;
        let object = Object {
            bytes: Vec::new().into(),
            layout,
            referents: Vec::with_capacity(file.symbols.len()),
            tables: Tables::default(),
            runtime: Runtime::default(),
            imports: SymbolList::default(),
            must_be_low: false,
        };
        let mut reader = Reader { file, sections, object, exports: SymbolList::default() };
        reader.read_symbols()?;
        reader.scan_relocations()?;
        let Reader { mut object, mut exports, .. } = reader;
        let Object { layout, tables, .. } = &mut object;
        tables.got = layout.append(Segment::ReadOnly, u64::from(tables.slot_count) * 8, 8)?;
        tables.stubs = layout.append(Segment::Code, u64::from(tables.stub_count) * Host::STUB_SIZE, Host::STUB_SIZE)?;
        tables.detours = layout.append(Segment::Code, tables.detours_size, Host::STUB_SIZE)?;
        exports.shrink_to_fit();
        Ok((Object { bytes, ..object }, exports))
    }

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

    /// Whether its code needs the executor's [`crate::executor::Registrars`], and so may leave something to undo.
    pub fn registers_callbacks(&self) -> bool {
        self.runtime.registers_callbacks() || self.uses_thread_locals()
    }

    pub(super) fn uses_thread_locals(&self) -> bool {
        self.referents.iter().any(|referent| referent.is_thread_local)
    }

    /// The addresses of its `.eh_frame`, once its segments start at `starts`.
    pub fn unwind_table(&self, starts: &PerSegment<u64>) -> Range<u64> {
        let (start, offsets) = (starts[Segment::ReadOnly], &self.layout.unwind_table);
        start + offsets.start..start + offsets.end
    }

    /// For messages: the first function or variable that refers to an import.
    #[cold]
    pub fn describe_user_of(&self, import: u32) -> Option<String> {
        let refers_to_import = |rela: &&Rela| {
            let referent = self.referents.get(rela.r_sym(LE, false) as usize);
            matches!(referent, Some(Referent { meaning: Meaning::Import(index), .. }) if *index == import)
        };
        self.layout.sections.iter().find_map(|section| {
            let rela = section.relocations(&self.bytes).iter().find(refers_to_import)?;
            Some(Elf::open(&self.bytes).ok()?.describe_place(section.index as usize, rela.r_offset(LE)))
        })
    }
}

/// The symbol that a relocation is applied with.
pub(super) fn referent_index(rela: &Rela, formula: Formula) -> usize {
    if formula == Formula::BlockPairRelative { 0 } else { rela.r_sym(LE, false) as usize }
}

/// For messages: a relocation's type and symbol.
#[cold]
pub(super) fn describe_relocation(file: &Elf, rela: &Rela) -> String {
    let kind = rela.r_type(LE, false);
    let name = Host::relocation_name(kind).map_or_else(|| format!("type {}", kind.0), str::to_owned);
    format!("relocation {name} against {}", file.describe_symbol(rela.r_sym(LE, false) as usize))
}

struct Reader<'a> {
    file: Elf<'a>,
    sections: SectionMap,
    object: Object,
    exports: SymbolList,
}

impl Reader<'_> {
    fn read_symbols(&mut self) -> Result<()> {
        for (index, symbol) in self.file.symbols.symbols().iter().enumerate() {
            let meaning = match index {
                // The null symbol stands in for the start of the thread-local block, if there is one.
                0 if self.object.layout.thread_block.image.segment.is_some() => {
                    self.object.layout.add_thread_local(0, None).map(Meaning::Own)
                }
                0 => Ok(Meaning::Own(Location::default())),
                _ if symbol.is_undefined(LE) => self.read_reference(index, symbol),
                _ => self.read_definition(index, symbol),
            };
            let meaning = meaning.map_err(|error| error.within(self.file.describe_symbol(index)))?;
            let is_thread_local = match meaning {
                Meaning::Import(import) => self.object.imports[import].is_thread_local,
                _ => self.object.layout.thread_block.offset_of(index).is_some(),
            };
            self.object.referents.push(Referent { meaning, is_thread_local, slot: None, stub: None });
        }
        Ok(())
    }

    fn read_reference(&mut self, index: usize, symbol: &RawSymbol) -> Result<Meaning> {
        let Object { layout, runtime, imports, .. } = &mut self.object;
        let name = self.file.symbol_name(symbol)?;
        if name == b"_GLOBAL_OFFSET_TABLE_" {
            return Ok(Meaning::Got);
        } else if name == b"_TLS_MODULE_BASE_" {
            return layout.add_thread_local(index, None).map(Meaning::Own);
        } else if let Some(location) = runtime.provide(name, layout)? {
            return Ok(Meaning::Own(location));
        }
        let import = Import {
            is_weak: symbol.is_weak(),
            is_used: false,
            has_own_copy: false,
            is_thread_local: symbol.st_type() == elf::STT_TLS,
            reach: Reach::Any,
        };
        imports.push(name, import).map(Meaning::Import)
    }

    fn read_definition(&mut self, index: usize, symbol: &RawSymbol) -> Result<Meaning> {
        let (value, size) = (symbol.st_value(LE), symbol.st_size(LE));
        let binding = if symbol.st_bind() == elf::STB_GLOBAL { Strength::Strong } else { Strength::Weak };
        let mut is_interchangeable = false;
        let (mut location, strength) = match self.file.section_of(index, symbol)? {
            Some(section) => {
                let Some(position) = self.sections.get(section) else { return Ok(Meaning::Absent) };
                let section = &self.object.layout.sections[position];
                if value > section.size && !symbol.is_local() {
                    return Err(damaged("a symbol lies outside its section"));
                }
                // Every module keeps its copy of a COMDAT group. All of them use the symbols of one.
                is_interchangeable = section.is_comdat;
                let strength = if section.is_comdat { Strength::Weak } else { binding };
                match section.is_thread_local {
                    true => (self.object.layout.add_thread_local(index, Some((position, value)))?, strength),
                    false => (Location::new(section.segment, section.offset.wrapping_add(value)), strength),
                }
            }
            None if symbol.is_absolute(LE) => (Location { segment: None, offset: value }, binding),
            // The value of a common symbol is its alignment.
            None => (self.object.layout.append(Segment::Data, size, value)?, Strength::Common),
        };
        if symbol.st_type() == elf::STT_GNU_IFUNC {
            location = self.object.runtime.add_indirect_function(location, &mut self.object.layout)?;
        }
        if symbol.is_local() {
            return Ok(Meaning::Own(location));
        }
        let name = self.file.symbol_name(symbol)?;
        if name == b"__gnu_lto_slim" {
            return Err(error!(Unsupported, "the object holds only GCC's LTO code; compile with -ffat-lto-objects"));
        }
        // Nearly every C++ object has these, and sharing them would tie unrelated modules together.
        if is_interchangeable && (name.starts_with(b"DW.ref.") || name == b"__clang_call_terminate") {
            return Ok(Meaning::Own(location));
        }
        let is_hidden = matches!(symbol.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL);
        let is_function = matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC);
        let is_thread_local = self.object.layout.thread_block.offset_of(index).is_some();
        self.exports.push(
            name,
            Symbol { location, size, strength, is_interchangeable, is_hidden, is_thread_local, is_function },
        )?;
        Ok(if strength == Strength::Strong { Meaning::Own(location) } else { Meaning::Replaceable })
    }

    /// Checks every relocation, so that emitting can fail only on range, and counts GOT slots and stubs.
    fn scan_relocations(&mut self) -> Result<()> {
        let sections = std::mem::take(&mut self.object.layout.sections);
        for section in &sections {
            for rela in section.relocations(self.file.bytes) {
                self.scan(section, rela).map_err(|error| {
                    error.within(self.file.describe_place(section.index as usize, rela.r_offset(LE)))
                })?;
            }
        }
        self.object.layout.sections = sections;
        Ok(())
    }

    fn scan(&mut self, section: &Loaded, rela: &Rela) -> Result<()> {
        let Reader { file, object: Object { layout, referents, imports, tables, must_be_low, .. }, .. } = self;
        let unsupported = |why: &str| error!(Unsupported, "{} {why}", describe_relocation(file, rela));
        let relocation @ Relocation { formula, field } =
            Host::describe(rela.r_type(LE, false)).ok_or_else(|| unsupported("is not supported"))?;
        if rela.r_offset(LE).saturating_add(field.size() as u64) > section.content.len() as u64 {
            return Err(damaged("a relocation lies outside its section"));
        }
        let index = referent_index(rela, formula);
        let referent = referents.get_mut(index).ok_or_else(|| damaged("a relocation's symbol does not exist"))?;
        let reach = match formula {
            Formula::Relative if !field.is_full_width() => Reach::Near,
            Formula::Absolute if !field.is_full_width() => Reach::Low,
            _ => Reach::Any,
        };
        match (formula, referent.meaning) {
            (Formula::None, _) => return Ok(()),
            (Formula::Size, _) if file.symbols.symbols()[index].is_undefined(LE) => {
                return Err(unsupported("needs the size of another module's symbol"));
            }
            (Formula::Size, _) => return Ok(()),
            _ if formula.is_thread_local() != referent.is_thread_local => {
                return Err(damaged(format_args!(
                    "{} mixes thread-local and ordinary use",
                    describe_relocation(file, rela)
                )));
            }
            (Formula::BlockOffset, _) => {
                return layout
                    .thread_block
                    .offset_of(index)
                    .map(drop)
                    .ok_or_else(|| unsupported("needs the offset of another module's variable"));
            }
            (_, Meaning::Absent) => {
                return Err(damaged(format_args!("{} is used but not loaded", file.describe_symbol(index))));
            }
            (_, Meaning::Replaceable) => {
                let name = file.symbol_name(&file.symbols.symbols()[index])?;
                let import = Import {
                    is_weak: false,
                    is_used: true,
                    has_own_copy: true,
                    is_thread_local: referent.is_thread_local,
                    reach,
                };
                referent.meaning = Meaning::Import(imports.push(name, import)?);
            }
            (_, Meaning::Import(import)) => {
                let import = &mut imports[import];
                (import.is_used, import.reach) = (true, import.reach.max(reach));
            }
            (_, Meaning::Own(Location { segment: None, .. })) => {}
            (_, Meaning::Own(_) | Meaning::Got) => *must_be_low |= reach == Reach::Low,
        }
        tables.detours_size += referent.detour_size(section, relocation);
        let is_in_module = matches!(referent.meaning, Meaning::Own(Location { segment: Some(_), .. }));
        let (entry, count, needed) = match formula {
            Formula::Branch if !is_in_module => (&mut referent.stub, &mut tables.stub_count, 1),
            Formula::SlotRelative | Formula::RelaxableSlotRelative | Formula::SlotOffset => {
                (&mut referent.slot, &mut tables.slot_count, 1)
            }
            _ if formula.is_thread_local() => (&mut referent.slot, &mut tables.slot_count, 2),
            _ => return Ok(()),
        };
        if entry.is_none() {
            *entry = NonZeroU32::new(*count + 1);
            *count += needed;
        }
        Ok(())
    }
}
