//! Writes a small ELF object, for the code that Jitney generates itself.

mod absorb;

use foldhash::fast::FixedState;
use indexmap::IndexSet;
use object::elf::{self, RelocationType, SectionFlags, SectionType, SymbolBind, SymbolType, SymbolVisibility};

use crate::os::Arch;

/// Names a section of one builder.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct SectionId(u16);

/// Names a symbol of one builder.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct SymbolId(u32);

/// A section under construction.
pub struct OutputSection {
    name: u32,
    kind: SectionType,
    flags: SectionFlags,
    align: u64,
    /// Its content. Zero-filled sections have only a size.
    pub bytes: Vec<u8>,
    zeros: u64,
    symbol: Option<SymbolId>,
    /// The signature of its COMDAT group.
    group: Option<SymbolId>,
    relocations: Vec<(u64, RelocationType, SymbolId, i64)>,
}

/// Where a symbol is.
#[derive(Clone, Copy)]
pub enum Place {
    /// In another module.
    Undefined,
    /// At an offset in a section.
    In(SectionId, u64),
    /// Wherever the linker finds room with this alignment.
    Common(u64),
}

/// A symbol under construction. It starts undefined and global.
#[allow(missing_docs)]
pub struct OutputSymbol {
    name: u32,
    pub place: Place,
    pub size: u64,
    pub kind: SymbolType,
    pub binding: SymbolBind,
    pub visibility: SymbolVisibility,
}

/// Sections and symbols, until they are written out.
pub struct ObjectBuilder {
    /// What its code is for.
    pub arch: Arch,
    sections: Vec<OutputSection>,
    symbols: Vec<OutputSymbol>,
    /// Of both sections and symbols.
    names: Vec<u8>,
}

const HEADER_SIZE: usize = 64;
const ENTRY_SIZE: u64 = 24;
/// The offsets of the names that every object has.
const FIXED_NAMES: &[u8] = b"\0.symtab\0.strtab\0.note.GNU-stack\0.group\0";
const SYMTAB: u32 = 1;
const STRTAB: u32 = 9;
const STACK_NOTE: u32 = 17;
const GROUP: u32 = 33;
/// Each section's name follows this, so that one string names its relocations too.
const RELA: &[u8] = b".rela";

impl Default for ObjectBuilder {
    fn default() -> Self {
        ObjectBuilder::new(Arch::HOST)
    }
}

impl ObjectBuilder {
    /// The most sections that a builder takes. It finds one by comparing names.
    const MOST_SECTIONS: usize = 1000;

    /// An empty one.
    pub fn new(arch: Arch) -> ObjectBuilder {
        let mut names = Vec::with_capacity(256);
        names.extend_from_slice(FIXED_NAMES);
        ObjectBuilder { arch, sections: Vec::with_capacity(8), symbols: Vec::with_capacity(16), names }
    }

    /// The section of a name, which is made at its first use. `None` if it has other flags, or there are too many.
    pub fn section(&mut self, name: &[u8], kind: SectionType, flags: SectionFlags) -> Option<SectionId> {
        self.section_in(None, name, kind, flags)
    }

    /// Like [`ObjectBuilder::section`], but in a COMDAT group: it is dropped if another object's `signature` wins.
    pub fn group_section(
        &mut self,
        signature: SymbolId,
        name: &[u8],
        kind: SectionType,
        flags: SectionFlags,
    ) -> Option<SectionId> {
        self.section_in(Some(signature), name, kind, flags | elf::SHF_GROUP)
    }

    fn section_in(
        &mut self,
        group: Option<SymbolId>,
        name: &[u8],
        kind: SectionType,
        flags: SectionFlags,
    ) -> Option<SectionId> {
        let has_name =
            |it: &OutputSection| self.names[it.name as usize..].strip_prefix(name).is_some_and(|it| it[0] == 0);
        if let Some(index) = self.sections.iter().position(|it| it.group == group && has_name(it)) {
            return ((self.sections[index].kind, self.sections[index].flags) == (kind, flags))
                .then_some(SectionId(index as u16));
        }
        self.names.extend_from_slice(RELA);
        let name = self.add_name(name);
        let bytes = Vec::new();
        let relocations = Vec::new();
        self.sections.push(OutputSection {
            name,
            kind,
            flags,
            align: 1,
            bytes,
            zeros: 0,
            symbol: None,
            group,
            relocations,
        });
        (self.sections.len() <= Self::MOST_SECTIONS).then(|| SectionId(self.sections.len() as u16 - 1))
    }

    /// Adds a symbol.
    pub fn symbol(&mut self, name: &[u8]) -> SymbolId {
        let name = if name.is_empty() { 0 } else { self.add_name(name) };
        let kind = elf::STT_NOTYPE;
        let binding = elf::STB_GLOBAL;
        let visibility = elf::STV_DEFAULT;
        self.symbols.push(OutputSymbol { name, place: Place::Undefined, size: 0, kind, binding, visibility });
        SymbolId(self.symbols.len() as u32 - 1)
    }

    /// The symbol that stands for the start of a section.
    pub fn section_symbol(&mut self, section: SectionId) -> SymbolId {
        if let Some(id) = self[section].symbol {
            return id;
        }
        let id = self.symbol(b"");
        (self[id].place, self[id].kind, self[id].binding) = (Place::In(section, 0), elf::STT_SECTION, elf::STB_LOCAL);
        *self[section].symbol.insert(id)
    }

    fn add_name(&mut self, name: &[u8]) -> u32 {
        let offset = self.names.len();
        self.names.extend_from_slice(name);
        self.names.push(0);
        offset as u32
    }

    /// The indices in the file of a group's sections and of their relocations, given those of the first of each kind.
    fn members_of(&self, signature: SymbolId, first: u32, first_relocations: u32) -> impl Iterator<Item = u32> {
        let mut next_relocations = first_relocations..;
        self.sections.iter().zip(first..).flat_map(move |(section, index)| {
            let relocations = if section.relocations.is_empty() { None } else { next_relocations.next() };
            [Some(index), relocations].into_iter().flatten().filter(move |_| section.group == Some(signature))
        })
    }

    /// The file.
    pub fn finish(self) -> Vec<u8> {
        let room =
            |it: &OutputSection| it.bytes.len() + it.relocations.len() * ENTRY_SIZE as usize + 2 * HEADER_SIZE + 16;
        let tables = self.names.len() + self.symbols.len() * ENTRY_SIZE as usize + 6 * HEADER_SIZE;
        let mut file = File(Vec::with_capacity(self.sections.iter().map(room).sum::<usize>() + tables));
        file.0.resize(HEADER_SIZE, 0);
        let mut headers = File(Vec::with_capacity((2 * self.sections.len() + 4) * HEADER_SIZE));
        headers.0.resize(HEADER_SIZE, 0);

        // ELF wants the local symbols first, and the groups before their sections.
        let with_locality =
            |is_local| self.symbols.iter().enumerate().filter(move |it| (it.1.binding == elf::STB_LOCAL) == is_local);
        let in_order = with_locality(true).chain(with_locality(false));
        let mut indices = vec![0; self.symbols.len()];
        for ((id, _), index) in in_order.clone().zip(1u32..) {
            indices[id] = index;
        }
        let signatures: IndexSet<SymbolId, FixedState> = self.sections.iter().filter_map(|it| it.group).collect();
        let first_section = signatures.len() as u16 + 1;
        let symbol_table = u32::from(first_section) + self.sections.len() as u32;
        let plain = |kind| (kind, SectionFlags(0));

        for signature in signatures {
            let start = file.append(&elf::GRP_COMDAT.0.to_le_bytes());
            file.0
                .extend(self.members_of(signature, first_section.into(), symbol_table + 3).flat_map(u32::to_le_bytes));
            let links = (symbol_table, indices[signature.0 as usize]);
            headers.section(GROUP, plain(elf::SHT_GROUP), file.since(start), links, (4, 4));
        }
        for section in &self.sections {
            let start = file.append(&section.bytes);
            let extent = (start, section.size());
            headers.section(section.name, (section.kind, section.flags), extent, (0, 0), (section.align, 0));
        }

        let start = file.append(&[0; ENTRY_SIZE as usize]);
        for (_, symbol) in in_order {
            let (section, value) = match symbol.place {
                Place::Undefined => (0, 0),
                Place::In(SectionId(section), offset) => (first_section + section, offset),
                Place::Common(align) => (elf::SHN_COMMON.0, align),
            };
            let info = u64::from(symbol.binding.0 << 4 | symbol.kind.0);
            let other = u64::from(symbol.visibility.0);
            file.words(&[
                u64::from(symbol.name) | info << 32 | other << 40 | u64::from(section) << 48,
                value,
                symbol.size,
            ]);
        }
        let links = (symbol_table + 1, with_locality(true).count() as u32 + 1);
        headers.section(SYMTAB, plain(elf::SHT_SYMTAB), file.since(start), links, (8, ENTRY_SIZE));
        let start = file.append(&self.names);
        headers.section(STRTAB, plain(elf::SHT_STRTAB), file.since(start), (0, 0), (1, 0));
        headers.section(STACK_NOTE, plain(elf::SHT_PROGBITS), (start, 0), (0, 0), (1, 0));

        let numbered = self.sections.iter().zip(u32::from(first_section)..);
        for (section, index) in numbered.filter(|(section, _)| !section.relocations.is_empty()) {
            let start = file.append(&[]);
            for &(offset, kind, SymbolId(symbol), addend) in &section.relocations {
                file.words(&[offset, u64::from(indices[symbol as usize]) << 32 | u64::from(kind.0), addend as u64]);
            }
            let name = section.name - RELA.len() as u32;
            let flags = elf::SHF_INFO_LINK | section.flags & elf::SHF_GROUP;
            headers.section(name, (elf::SHT_RELA, flags), file.since(start), (symbol_table, index), (8, ENTRY_SIZE));
        }

        let table = file.append(&headers.0);
        let count = (headers.0.len() / HEADER_SIZE) as u64;
        let identity = u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0"); // 64-bit, little-endian, version 1
        let kind = u64::from(elf::ET_REL.0) | u64::from(self.arch.elf_machine().0) << 16 | 1 << 32;
        let sections = (HEADER_SIZE as u64) << 16 | count << 32 | u64::from(symbol_table + 1) << 48;
        let header = [identity, 0, kind, 0, 0, table, (HEADER_SIZE as u64) << 32, sections];
        file.0[..HEADER_SIZE].copy_from_slice(header.map(u64::to_le_bytes).as_flattened());
        file.0
    }
}

impl OutputSection {
    /// Its bytes so far.
    pub fn size(&self) -> u64 {
        self.bytes.len() as u64 + self.zeros
    }

    /// Appends zeroed room, and returns its offset. `align` is a power of two.
    pub fn reserve(&mut self, size: u64, align: u64) -> u64 {
        let offset = self.size().next_multiple_of(align);
        self.align = self.align.max(align);
        match self.kind {
            elf::SHT_NOBITS => self.zeros = offset + size,
            _ => self.bytes.resize((offset + size) as usize, 0),
        }
        offset
    }

    /// Appends bytes, and returns their offset.
    pub fn append(&mut self, bytes: &[u8], align: u64) -> u64 {
        let offset = self.reserve(0, align);
        self.bytes.extend_from_slice(bytes);
        offset
    }

    /// Has the linker patch a place.
    pub fn relocate(&mut self, offset: u64, kind: RelocationType, symbol: SymbolId, addend: i64) {
        self.relocations.push((offset, kind, symbol, addend));
    }
}

macro_rules! index_by {
    ($id:ty, $field:ident, $output:ty) => {
        impl std::ops::Index<$id> for ObjectBuilder {
            type Output = $output;

            fn index(&self, id: $id) -> &$output {
                &self.$field[id.0 as usize]
            }
        }

        impl std::ops::IndexMut<$id> for ObjectBuilder {
            fn index_mut(&mut self, id: $id) -> &mut $output {
                &mut self.$field[id.0 as usize]
            }
        }
    };
}
index_by!(SectionId, sections, OutputSection);
index_by!(SymbolId, symbols, OutputSymbol);

struct File(Vec<u8>);

impl File {
    /// Returns the offset, which is a multiple of eight.
    fn append(&mut self, bytes: &[u8]) -> u64 {
        let start = self.0.len().next_multiple_of(8);
        self.0.resize(start, 0);
        self.0.extend_from_slice(bytes);
        start as u64
    }

    fn since(&self, start: u64) -> (u64, u64) {
        (start, self.0.len() as u64 - start)
    }

    fn words<const N: usize>(&mut self, words: &[u64; N]) {
        self.0.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
    }

    fn section(
        &mut self,
        name: u32,
        (kind, flags): (SectionType, SectionFlags),
        (offset, size): (u64, u64),
        (link, info): (u32, u32),
        (align, entry_size): (u64, u64),
    ) {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        self.words(&[pair(name, kind.0), flags.0, 0, offset, size, pair(link, info), align, entry_size]);
    }
}
