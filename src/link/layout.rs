//! Gives each section an offset in one of the three segments.
//!
//! ```text
//! read-only:  sections, constructor tables | image of the thread-local block | records | .eh_frame, detours' frames | GOT
//! code:       sections | thunks, stubs, detours
//! data:       sections | zero-filled sections | common symbols | zero-filled sections of the large code model
//! ```

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::SectionHeader;
use smallvec::{SmallVec, smallvec};

use super::cpu::{self, Formula, Relocation, cpu_of};
use super::elf::{Elf, Rela, Section, damaged, extent};
use super::thread_locals::ThreadBlock;
use super::{AVAILABLE_CODE, AVAILABLE_DATA, Location};
use crate::error::{Result, error};
use crate::memory::{PerSegment, Segment, Shape, align_up};
use crate::os::Arch;

/// A section that takes memory.
pub struct Loaded {
    /// Its index in the file.
    pub index: u32,
    pub arch: Arch,
    pub segment: Segment,
    pub offset: u64,
    pub size: u64,
    /// Where its bytes are in the file; empty if they are all zero.
    pub content: Range<usize>,
    /// Where its `Rela` entries are in the file.
    pub relocations: Range<usize>,
    pub is_comdat: bool,
    /// If so, its offset is within the block's image, or for zeros as if the image went on.
    pub is_thread_local: bool,
    pub role: Role,
    /// It belongs to a COMDAT group of which another module's copy is used.
    pub has_lost: bool,
    /// Its offsets in "the module's thread-local block" count from the thread pointer.
    pub counts_from_thread_pointer: bool,
}

/// What a section is for, where that matters to the linker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    Routines,
    /// `.init` or `.fini`: instructions that a system linker pastes into the middle of one function.
    Fragment {
        is_constructor: bool,
    },
    /// Data whose name is a C identifier, so that it has bounds and may be moved.
    Named,
    UnwindTable,
    /// `.gcc_except_table`, which says what each function catches.
    CatchTables,
    /// See `available.rs`.
    Available,
}

impl Loaded {
    pub fn location(&self) -> Location {
        Location::new(self.segment, self.offset)
    }

    /// How to apply one of its relocations.
    ///
    /// With `-fno-pic`, exception tables have 32 bits for the addresses of a personality routine and of types, which
    /// are mostly in libstdc++. A stub will do for the first. The types are made indirect, as with `-fPIC`.
    #[inline]
    pub fn describe(&self, rela: &Rela) -> Option<Relocation> {
        let relocation @ Relocation { formula, field } = cpu::describe(self.arch, rela.r_type(LE, false))?;
        let formula = match self.role {
            _ if formula == Formula::BlockOffset && self.counts_from_thread_pointer => Formula::ThreadOffset,
            _ if formula != Formula::Absolute || field.is_full_width() => formula,
            Role::UnwindTable => Formula::StubAbsolute,
            Role::CatchTables => Formula::SlotAbsolute,
            _ => formula,
        };
        Some(Relocation { formula, ..relocation })
    }

    pub fn relocations<'a>(&self, file: &'a [u8]) -> &'a [Rela] {
        object::pod::slice_from_all_bytes(&file[self.relocations.clone()]).unwrap_or_default()
    }
}

/// An array of constructors or finalizers in the read-only segment.
pub struct RoutineTable {
    /// The position of its section.
    pub section: usize,
    pub is_constructors: bool,
    pub priority: u32,
    /// The old `.ctors` and `.dtors` are in the opposite order to `.init_array` and `.fini_array`.
    pub is_reversed: bool,
}

#[derive(Default)]
pub struct Layout {
    pub shapes: PerSegment<Shape>,
    pub sections: Vec<Loaded>,
    pub routine_tables: Vec<RoutineTable>,
    /// Offsets in the read-only segment, with the terminator.
    pub unwind_table: Range<u64>,
    pub thread_block: ThreadBlock,
    /// The symbols that lie outside their sections: the place of each one's section, and its own.
    pub outside_symbols: Vec<(Location, Location)>,
    /// Offsets in the code. Only a very large module has any; see `islands.rs`.
    pub islands: Vec<Range<u64>>,
}

/// Sections that go after the others of their segment, in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Late {
    ThreadData,
    ThreadZeros,
    Zeros,
    LargeZeros,
}

/// For each section of the file, its position in [`Layout::sections`] if it is loaded.
pub struct SectionMap(SmallVec<[Option<u32>; 16]>);

impl SectionMap {
    pub fn get(&self, index: usize) -> Option<usize> {
        self.0.get(index).copied().flatten().map(|position| position as usize)
    }
}

impl Layout {
    /// Fills an empty self.
    pub fn add_sections(&mut self, file: &Elf) -> Result<SectionMap> {
        self.sections = Vec::with_capacity(file.sections.len());
        let mut map = SectionMap(smallvec![None; file.sections.len()]);
        let mut late = SmallVec::<[_; 4]>::new();
        for (index, section) in file.sections.iter().enumerate() {
            if section.sh_flags(LE).contains(elf::SHF_ALLOC) {
                let position = self.sections.len();
                let lateness = self.add(file, index, section).map_err(|e| e.within(file.describe_section(index)))?;
                if let Some(lateness) = lateness {
                    late.push((lateness, position, extent(section)));
                }
                map.0[index] = Some(position as u32);
            } else if section.sh_type(LE) == elf::SHT_NOTE {
                super::cpu_note::check(file, section)?;
            } else if section.sh_flags(LE).contains(elf::SHF_EXECINSTR)
                && file.section_name(section)? == b".note.GNU-stack"
            {
                return Err(error!(
                    Unsupported,
                    "the object needs an executable stack, as pointers to nested functions do"
                ));
            }
        }
        self.shapes[Segment::Data].filled = self.shapes[Segment::Data].size;
        late.sort_unstable();
        for (lateness, position, (size, align)) in late {
            self.sections[position].offset = match lateness {
                Late::ThreadData | Late::ThreadZeros => {
                    self.append_thread_section(size, align, lateness == Late::ThreadData)?
                }
                Late::Zeros | Late::LargeZeros => self.append(Segment::Data, size, align)?.offset,
            };
        }
        self.attach_relocations(file, &map)?;
        self.find_plain_groups(file, &map)?;
        self.add_islands(file.bytes, cpu_of(file.arch))?;
        Ok(map)
    }

    /// Records a section and places it, unless it has to come late.
    fn add(&mut self, file: &Elf, index: usize, section: &Section) -> Result<Option<Late>> {
        let (flags, (size, align)) = (section.sh_flags(LE), extent(section));
        let is_zeros = section.sh_type(LE) == elf::SHT_NOBITS;
        let is_thread_local = flags.contains(elf::SHF_TLS);
        let name = file.section_name(section)?;
        // ld puts these among the code, whatever their flags.
        let is_code = flags.contains(elf::SHF_EXECINSTR) || is_part_of(name, b".text");
        let routines = RoutineTable::named(name).filter(|_| !is_thread_local && !is_code);
        // Relocation happens before protection, so what is writable only for the loader's sake need not be.
        let is_constant = (!flags.contains(elf::SHF_WRITE) && (is_code || !is_zeros))
            || routines.is_some()
            || is_part_of(name, b".data.rel.ro");
        let role = match name {
            b".init" | b".fini" if is_code => Role::Fragment { is_constructor: name == b".init" },
            AVAILABLE_CODE | AVAILABLE_DATA if !is_thread_local => Role::Available,
            _ if is_thread_local || is_code => Role::Plain,
            _ if routines.is_some() => Role::Routines,
            b".eh_frame" => Role::UnwindTable,
            _ if is_part_of(name, b".gcc_except_table") => Role::CatchTables,
            [b'.', ..] | [] => Role::Plain,
            _ => Role::Named,
        };
        let (segment, late) = match () {
            _ if is_thread_local => {
                (Segment::ReadOnly, Some(if is_zeros { Late::ThreadZeros } else { Late::ThreadData }))
            }
            _ if is_code && !is_constant => return Err(error!(Unsupported, "writable code is not supported")),
            _ if is_code => (Segment::Code, None),
            _ if is_constant || role == Role::UnwindTable => (Segment::ReadOnly, None),
            _ if !is_zeros || role == Role::Named => (Segment::Data, None),
            _ if cpu_of(file.arch).is_large_section(flags) => (Segment::Data, Some(Late::LargeZeros)),
            _ => (Segment::Data, Some(Late::Zeros)),
        };
        let content = content_of(file, section)?;
        let offset = match late {
            Some(_) => 0,
            None if role == Role::UnwindTable => 0,
            // With a byte on either side, a symbol at its edge cannot be taken for a neighbour's when it moves.
            None if role == Role::Named => {
                self.append(segment, 1, 1)?;
                self.append(segment, size.saturating_add(1), align)?.offset
            }
            None if matches!(role, Role::Fragment { .. }) => {
                let (opening, closing) = cpu_of(file.arch).fragment_frame();
                self.append(segment, opening.len() as u64, 1)?;
                self.append(segment, size.saturating_add(closing.len() as u64), align)?.offset
            }
            None => self.append(segment, size, align)?.offset,
        };
        if let Some(table) = routines {
            self.routine_tables.push(RoutineTable { section: self.sections.len(), ..table });
        }
        let is_comdat = flags.contains(elf::SHF_GROUP);
        self.sections.push(Loaded {
            index: index as u32,
            arch: file.arch,
            segment,
            offset,
            size,
            content,
            relocations: 0..0,
            is_comdat,
            is_thread_local,
            role,
            has_lost: false,
            counts_from_thread_pointer: false,
        });
        Ok(late)
    }

    /// A group without the COMDAT flag only keeps its sections together, and no copy of it is dropped.
    fn find_plain_groups(&mut self, file: &Elf, map: &SectionMap) -> Result<()> {
        for section in file.sections.iter().filter(|section| section.sh_type(LE) == elf::SHT_GROUP) {
            let Some((flags, members)) = section.group(LE, file.bytes).map_err(damaged)? else { continue };
            if flags.contains(elf::GRP_COMDAT) {
                continue;
            }
            for position in members.iter().filter_map(|member| map.get(member.get(LE) as usize)) {
                self.sections[position].is_comdat = false;
            }
        }
        Ok(())
    }

    fn attach_relocations(&mut self, file: &Elf, map: &SectionMap) -> Result<()> {
        for section in file.sections.iter() {
            let kind = section.sh_type(LE);
            if !matches!(kind, elf::SHT_RELA | elf::SHT_REL) {
                continue;
            }
            let Some(position) = map.get(section.sh_info(LE) as usize) else { continue };
            if kind != elf::SHT_RELA {
                return Err(error!(Unsupported, "relocation sections of type {kind:?} are not supported"));
            }
            let target = &mut self.sections[position];
            let entries = content_of(file, section)?;
            if entries.len() % size_of::<Rela>() != 0 || !target.relocations.is_empty() {
                return Err(damaged("malformed relocations").within(file.describe_section(target.index as usize)));
            }
            target.relocations = entries;
        }
        Ok(())
    }

    /// Makes room at the end of a segment.
    pub fn append(&mut self, segment: Segment, size: u64, align: u64) -> Result<Location> {
        let shape = &mut self.shapes[segment];
        let offset = grow(shape, size, align)?;
        if segment != Segment::Data {
            shape.filled = shape.size;
        }
        Ok(Location::new(segment, offset))
    }

    /// The sections with content come first, so the image is one run of the read-only segment.
    fn append_thread_section(&mut self, size: u64, align: u64, has_content: bool) -> Result<u64> {
        if self.thread_block.image.segment.is_none() {
            self.thread_block.image = self.append(Segment::ReadOnly, 0, 1)?;
        }
        let offset = grow(&mut self.thread_block.shape, size, align)?;
        if has_content {
            let Shape { size, filled, .. } = self.thread_block.shape;
            self.append(Segment::ReadOnly, size - filled, 1)?;
            self.thread_block.shape.filled = size;
        }
        Ok(self.thread_block.image.offset + offset)
    }

    /// Places `.eh_frame`. Nothing else may join the read-only segment until [`Layout::close_unwind_table`].
    pub fn open_unwind_table(&mut self) -> Result<()> {
        for position in 0..self.sections.len() {
            if self.sections[position].role == Role::UnwindTable {
                self.sections[position].offset = self.append_unwind_table(self.sections[position].size)?;
            }
        }
        Ok(())
    }

    /// Ends the table, if there is one, with room for more entries and a zero word. Returns that room.
    pub fn close_unwind_table(&mut self, room: u64) -> Result<Range<u64>> {
        if self.unwind_table.is_empty() {
            return Ok(0..0);
        }
        let start = self.append_unwind_table(room + size_of::<u32>() as u64)?;
        Ok(start..start + room)
    }

    /// The parts of the table follow each other directly, since padding would read as its end.
    fn append_unwind_table(&mut self, size: u64) -> Result<u64> {
        let is_first = self.unwind_table.is_empty();
        let offset = self.append(Segment::ReadOnly, size, if is_first { 8 } else { 1 })?.offset;
        self.unwind_table = if is_first { offset } else { self.unwind_table.start }..offset + size;
        Ok(offset)
    }
}

/// Makes room at the end of a shape, and returns its offset.
#[inline]
pub fn grow(shape: &mut Shape, size: u64, align: u64) -> Result<u64> {
    let align = align.max(1);
    if !align.is_power_of_two() || align > Shape::MAX_SIZE {
        return Err(damaged(format_args!("impossible alignment {align}")));
    }
    let offset = align_up(shape.size, align);
    if offset.saturating_add(size) > Shape::MAX_SIZE {
        return Err(damaged(format_args!("impossible size {size}")));
    }
    shape.size = offset + size;
    shape.align = shape.align.max(align);
    Ok(offset)
}

/// Whether ld would put a section in `output`. So `.data.rel.ro.local` is part of `.data.rel.ro`, and `.data.rel.root` not.
pub fn is_part_of(name: &[u8], output: &[u8]) -> bool {
    matches!(name.strip_prefix(output), Some([] | [b'.', ..]))
}

fn content_of(file: &Elf, section: &Section) -> Result<Range<usize>> {
    let Some((start, size)) = section.file_range(LE) else { return Ok(0..0) };
    let end = start.checked_add(size).filter(|&end| end <= file.bytes.len() as u64);
    Ok(start as usize..end.ok_or_else(|| damaged("a section ends outside the file"))? as usize)
}

impl RoutineTable {
    /// What a section of this name holds, such as `.init_array` or `.dtors.00101`.
    fn named(name: &[u8]) -> Option<RoutineTable> {
        const HIGHEST: u32 = 65535;
        let (suffix, is_constructors, is_reversed) = match name.get(1)? {
            b'i' => (name.strip_prefix(b".init_array")?, true, false),
            b'f' => (name.strip_prefix(b".fini_array")?, false, false),
            b'p' => (name.strip_prefix(b".preinit_array")?, true, false),
            b'c' => (name.strip_prefix(b".ctors")?, true, true),
            b'd' => (name.strip_prefix(b".dtors")?, false, true),
            _ => return None,
        };
        let priority = match suffix {
            [] if name == b".preinit_array" => 0,
            [] => HIGHEST + 1,
            [b'.', digits @ ..] => match std::str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok()) {
                Some(number) if is_reversed => HIGHEST.saturating_sub(number),
                Some(number) => number,
                None => HIGHEST + 1,
            },
            _ => return None,
        };
        Some(RoutineTable { section: 0, is_constructors, priority, is_reversed })
    }
}
