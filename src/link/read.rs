//! Reads an object: its symbols, and what its relocations will need.

use std::num::NonZeroU32;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{Rela as _, Sym};

use super::bounds::bounded_section;
use super::cpu::{Formula, Relocation, STUB_SIZE, cpu_of};
use super::elf::{Elf, RawSymbol, Rela, damaged};
use super::layout::{Layout, Loaded, Role, SectionMap};
use super::object::{Meaning, Referent, Tables, describe_relocation, referent_index};
use super::runtime::Runtime;
use super::{Import, Location, Object, Reach, Strength, Symbol, SymbolList, crel, unwind};
use crate::error::{Result, error};
use crate::executor::fixed_variable;
use crate::limits::{Limit, Limits};
use crate::memory::{Segment, Shape};
use crate::os::{Arch, Buffer};

impl Object {
    /// Checks an ELF file that is to run on `arch`. Returns it with the symbols that it defines.
    ///
    /// With `supplies_runtime`, the names in `runtime.rs` are made here and not imported.
    /// `fix_thread_block` may give its thread-locals, from their initial content, a fixed offset from the thread pointer.
    pub fn read(
        bytes: Buffer,
        arch: Arch,
        limits: &Limits,
        supplies_runtime: bool,
        fix_thread_block: &dyn Fn(&[u8], Shape) -> Option<i64>,
    ) -> Result<(Box<Object>, SymbolList)> {
        let file = Elf::open_for(&bytes, Some(arch))?;
        limits.check(Limit::ModuleBytes, bytes.len() as u64)?;
        limits.check(Limit::Sections, file.sections.len() as u64)?;
        limits.check(Limit::Symbols, file.symbols.len() as u64)?;
        if let Some(expanded) = crel::expand(&file, limits)? {
            return Object::read(expanded.into(), arch, limits, supplies_runtime, fix_thread_block);
        }
        // It is large, so it is filled in where it will stay.
        let mut object = Box::new(Object {
            bytes: Vec::new().into(),
            arch,
            layout: Layout::default(),
            referents: Vec::with_capacity(file.symbols.len()),
            tables: Tables::default(),
            runtime: Runtime::default(),
            imports: SymbolList::default(),
            copies: Vec::new(),
            available: Vec::new(),
            must_be_low: false,
            uses_thread_locals: false,
            uses_bounds: false,
        });
        let sections = object.layout.add_sections(&file)?;
        object.layout.try_fixing_thread_block(&bytes, fix_thread_block);
        let mut reader =
            Reader { file, sections, object: &mut object, exports: SymbolList::default(), supplies_runtime };
        reader.read_symbols()?;
        reader.choose_thread_base();
        reader.scan_relocations()?;
        reader.read_groups()?;
        let mut exports = reader.exports;
        let Object { layout, tables, .. } = &mut *object;
        tables.detour_frames = layout.close_unwind_table(unwind::room_for_detours(tables.detour_frames_size))?;
        tables.got = layout.append(Segment::ReadOnly, u64::from(tables.slot_count) * 8, 8)?;
        tables.stubs = layout.append(Segment::Code, u64::from(tables.stub_count) * STUB_SIZE, STUB_SIZE)?;
        tables.detours = layout.append(Segment::Code, tables.detours_size, STUB_SIZE)?;
        exports.shrink_to_fit();
        let alignments = Segment::ALL.map(|segment| layout.shapes[segment].align);
        limits.check(Limit::Alignment, alignments.into_iter().fold(layout.thread_block.shape.align, u64::max))?;
        object.bytes = bytes;
        Ok((object, exports))
    }
}

pub(super) struct Reader<'a> {
    pub file: Elf<'a>,
    pub sections: SectionMap,
    pub object: &'a mut Object,
    pub exports: SymbolList,
    supplies_runtime: bool,
}

impl Reader<'_> {
    fn read_symbols(&mut self) -> Result<()> {
        // The unwind table has no place yet, because it comes after what the other symbols add to its segment.
        let mut in_unwind_table = smallvec::SmallVec::<[_; 2]>::new();
        for (index, symbol) in self.file.symbols.symbols().iter().enumerate() {
            let meaning = match index {
                // The null symbol stands in for the start of the thread-local block, if there is one.
                0 if self.object.layout.thread_block.image.segment.is_some() => {
                    self.object.layout.add_thread_local(0, None).map(Meaning::Own)
                }
                0 => Ok(Meaning::Own(Location::default())),
                _ if symbol.is_undefined(LE) => self.read_reference(index, symbol),
                _ if self.is_in_unwind_table(index, symbol) => {
                    in_unwind_table.push((index, symbol));
                    Ok(Meaning::Absent)
                }
                _ => self.read_definition(index, symbol),
            };
            let meaning = meaning.map_err(|error| error.within(self.file.describe_symbol(index)))?;
            let is_thread_local = match meaning {
                Meaning::Import(import) => self.object.imports[import].is_thread_local,
                _ => self.object.layout.thread_block.offset_of(index).is_some(),
            };
            self.object.uses_thread_locals |= is_thread_local;
            self.object.referents.push(Referent { meaning, is_thread_local, slot: None, stub: None });
        }
        self.object.layout.open_unwind_table()?;
        for (index, symbol) in in_unwind_table {
            self.object.referents[index].meaning = self.read_definition(index, symbol)?;
        }
        Ok(())
    }

    fn is_in_unwind_table(&self, index: usize, symbol: &RawSymbol) -> bool {
        let position = self.file.section_of(index, symbol).ok().flatten().and_then(|it| self.sections.get(it));
        position.is_some_and(|position| self.object.layout.sections[position].role == Role::UnwindTable)
    }

    fn read_reference(&mut self, index: usize, symbol: &RawSymbol) -> Result<Meaning> {
        let Object { layout, runtime, imports, uses_bounds, .. } = self.object;
        let name = self.file.symbol_name(symbol)?;
        if name == b"_GLOBAL_OFFSET_TABLE_" {
            return Ok(Meaning::Got);
        } else if name == b"_TLS_MODULE_BASE_" {
            return layout.add_thread_local(index, None).map(Meaning::Own);
        } else if self.supplies_runtime
            && let Some(location) = runtime.provide(name, layout)?
        {
            return Ok(Meaning::Own(location));
        }
        *uses_bounds |= bounded_section(name).is_some();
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
        let value = symbol.st_value(LE);
        let size = symbol.st_size(LE);
        let binding = if symbol.st_bind() == elf::STB_GLOBAL { Strength::Strong } else { Strength::Weak };
        let mut is_interchangeable = false;
        let (mut location, strength) = match self.file.section_of(index, symbol)? {
            Some(section) => {
                let Some(position) = self.sections.get(section) else { return Ok(Meaning::Absent) };
                let section = &self.object.layout.sections[position];
                let location = Location::new(section.segment, section.offset.wrapping_add(value));
                // An alias may be any distance from what it is an alias of.
                if value > section.size && !section.is_thread_local {
                    self.object.layout.outside_symbols.push((section.location(), location));
                }
                if section.role == Role::Available && symbol.is_weak() {
                    return self.object.import_available(self.file.symbol_name(symbol)?, location);
                }
                // Every module keeps its copy of a COMDAT group. All of them use the symbols of one.
                is_interchangeable = section.is_comdat;
                let strength = if section.is_comdat { Strength::Weak } else { binding };
                if section.is_thread_local {
                    (self.object.layout.add_thread_local(index, Some((position, value)))?, strength)
                } else {
                    (location, strength)
                }
            }
            None if symbol.is_absolute(LE) => (Location { segment: None, offset: value }, binding),
            // The value of a common symbol is its alignment.
            None => (self.object.layout.append(Segment::Data, size, value)?, Strength::Common),
        };
        if symbol.st_type() == elf::STT_GNU_IFUNC {
            location =
                self.object.runtime.add_indirect_function(location, cpu_of(self.file.arch), &mut self.object.layout)?;
        }
        if symbol.is_local() {
            return Ok(Meaning::Own(location));
        }
        let name = self.file.symbol_name(symbol)?;
        if name == b"__gnu_lto_slim" {
            return Err(error!(
                Unsupported,
                "the object holds only GCC's LTO code; compile without -flto, or with -ffat-lto-objects"
            ));
        }
        // Nearly every C++ object has these, and sharing them would tie unrelated modules together.
        if is_interchangeable && (name.starts_with(b"DW.ref.") || name == b"__clang_call_terminate") {
            return Ok(Meaning::Own(location));
        }
        let is_hidden = matches!(symbol.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL);
        let is_function = matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC);
        let is_thread_local = self.object.layout.thread_block.offset_of(index).is_some();
        let alignment_bits = if strength == Strength::Common { value.max(1).ilog2() as u8 } else { 0 };
        let mut export = Symbol {
            location,
            size,
            strength,
            alignment_bits,
            is_interchangeable,
            is_hidden,
            is_thread_local,
            is_function,
            ..Symbol::absolute(0)
        };
        self.exports.push(name, export)?;
        // `name@@version` is the default version, so it serves the plain name too.
        if let Some(end) = memchr::memchr(b'@', name).filter(|&at| name[at..].starts_with(b"@@")) {
            export.strength = Strength::Weak;
            self.exports.push(&name[..end], export)?;
        }
        let is_final = strength == Strength::Strong && !export.is_preemptible(name);
        Ok(if is_final { Meaning::Own(location) } else { Meaning::Replaceable })
    }

    /// Local-dynamic code takes all hidden thread-locals to be in one block, since a system linker would join them. If one
    /// may be another module's, that block is made to begin at the thread pointer, as when such a linker relaxes the code.
    fn choose_thread_base(&mut self) {
        let Reader { file, object: Object { layout, referents, uses_thread_locals: true, .. }, .. } = self else {
            return;
        };
        let may_be_anothers = |section: &Loaded, rela: &Rela| {
            let meaning = referents.get(rela.r_sym(LE, false) as usize).map(|referent| referent.meaning);
            section.describe(rela).is_some_and(|relocation| relocation.formula == Formula::BlockOffset)
                && matches!(meaning, Some(Meaning::Import(_) | Meaning::Replaceable))
        };
        if !layout.sections.iter().any(|it| it.relocations(file.bytes).iter().any(|rela| may_be_anothers(it, rela))) {
            return;
        }
        for section in &mut layout.sections {
            section.counts_from_thread_pointer = true;
        }
        let meaning = Meaning::Own(Location { segment: None, offset: fixed_variable(0) });
        for (index, (symbol, referent)) in file.symbols.iter().zip(referents).enumerate() {
            if index == 0 || file.symbol_name(symbol).is_ok_and(|name| name == b"_TLS_MODULE_BASE_") {
                *referent = Referent { meaning, is_thread_local: true, ..*referent };
            }
        }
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
            section.describe(rela).ok_or_else(|| unsupported("is not supported"))?;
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
        *must_be_low |= matches!(formula, Formula::StubAbsolute | Formula::SlotAbsolute);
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
            (_, Meaning::Replaceable) => import_own_copy(file, index, referent, imports, reach)?,
            (_, Meaning::Import(import)) => {
                let import = &mut imports[import];
                import.is_used = true;
                import.reach = import.reach.max(reach);
            }
            (_, Meaning::Own(Location { segment: None, .. })) => {}
            (_, Meaning::Own(_) | Meaning::Got) => *must_be_low |= reach == Reach::Low,
        }
        if let size @ 1.. = referent.detour_size(section, relocation) {
            tables.detours_size += if layout.islands.is_empty() { size } else { 0 };
            tables.detour_frames_size += unwind::detour_frame_size(cpu_of(section.arch), size);
        }
        let is_in_module = matches!(referent.meaning, Meaning::Own(Location { segment: Some(_), .. }));
        let (entry, count, needed) = match formula {
            Formula::Branch | Formula::StubAbsolute if !is_in_module => (&mut referent.stub, &mut tables.stub_count, 1),
            Formula::SlotRelative
            | Formula::RelaxableSlotRelative
            | Formula::SlotOffset
            | Formula::SlotFromGotPage
            | Formula::SlotAbsolute => (&mut referent.slot, &mut tables.slot_count, 1),
            _ if formula.is_thread_local() => (&mut referent.slot, &mut tables.slot_count, 3),
            _ => return Ok(()),
        };
        if field.adds_to_symbol()
            && rela.r_addend(LE) != 0
            && !matches!(formula, Formula::Branch | Formula::ThreadOffset)
        {
            return Err(unsupported("has an addend, which is not supported"));
        }
        if entry.is_none() {
            *entry = NonZeroU32::new(*count + 1);
            *count += needed;
        }
        Ok(())
    }
}

/// Makes a weak definition an import, since another module's may be the one to use.
pub(super) fn import_own_copy(
    file: &Elf,
    index: usize,
    referent: &mut Referent,
    imports: &mut SymbolList<Import>,
    reach: Reach,
) -> Result<()> {
    let name = file.symbol_name(&file.symbols.symbols()[index])?;
    let is_thread_local = referent.is_thread_local;
    let import = Import { is_weak: false, is_used: true, has_own_copy: true, is_thread_local, reach };
    referent.meaning = Meaning::Import(imports.push(name, import)?);
    Ok(())
}
