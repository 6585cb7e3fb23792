//! Adds a finished object to one that is under construction, much as `ld -r` would.
//!
//! Sections of one name are joined, since debuggers read only the first `.eh_frame` or `.debug_info`.

use object::LittleEndian as LE;
use object::elf::{self, SectionFlags};
use object::read::elf::{Rela, SectionHeader, Sym};

use super::{ObjectBuilder, Place, SectionId, SymbolId};
use crate::error::{Result, error};
use crate::link::elf::{Elf, RawSymbol, Section, damaged, extent};

/// These only allow a linker to merge or drop what is in a section, and need fields that a builder does not write.
const DROPPED_FLAGS: u64 = elf::SHF_MERGE.0 | elf::SHF_STRINGS.0 | elf::SHF_LINK_ORDER.0;

struct Absorber<'a> {
    object: &'a mut ObjectBuilder,
    file: Elf<'a>,
    /// Where each of the file's sections has gone.
    sections: Vec<Option<(SectionId, u64)>>,
    /// What each of its symbols has become. There is none for a section's own.
    symbols: Vec<Option<SymbolId>>,
}

impl ObjectBuilder {
    /// `find` gives the symbol that a name means here, if any. It is also told whether the other object defines the name.
    /// A symbol that is local here stays so. After a failure the builder is of no use.
    pub fn absorb(
        &mut self,
        bytes: &[u8],
        find: impl FnMut(&mut ObjectBuilder, &[u8], bool) -> Option<SymbolId>,
    ) -> Result<()> {
        let file = Elf::open(bytes)?;
        let sections = vec![None; file.sections.len()];
        let mut absorber = Absorber { object: self, file, sections, symbols: Vec::new() };
        absorber.name_symbols(find)?;
        absorber.add_sections()?;
        absorber.place_symbols()?;
        absorber.add_relocations()
    }
}

impl Absorber<'_> {
    fn name_symbols(
        &mut self,
        mut find: impl FnMut(&mut ObjectBuilder, &[u8], bool) -> Option<SymbolId>,
    ) -> Result<()> {
        for (index, symbol) in self.file.symbols.iter().enumerate() {
            if index == 0 || matches!(symbol.st_type(), elf::STT_SECTION | elf::STT_FILE) {
                self.symbols.push(None);
                continue;
            }
            let (name, is_defined) = (self.file.symbol_name(symbol)?, !symbol.is_undefined(LE));
            let known = find(self.object, name, is_defined);
            let id = known.unwrap_or_else(|| self.object.symbol(name));
            let ours = &mut self.object[id];
            if known.is_none() || is_defined {
                (ours.kind, ours.size) = (symbol.st_type(), symbol.st_size(LE));
                if ours.binding != elf::STB_LOCAL {
                    (ours.binding, ours.visibility) = (symbol.st_bind(), symbol.st_visibility());
                }
            }
            self.symbols.push(Some(id));
        }
        Ok(())
    }

    fn add_sections(&mut self) -> Result<()> {
        // A group comes before its members.
        let mut groups = vec![None; self.sections.len()];
        for (index, section) in self.file.sections.iter().enumerate() {
            if let Some((flags, members)) = section.group(LE, self.file.bytes).map_err(damaged)? {
                let signature = self.symbols.get(section.sh_info(LE) as usize).copied().flatten();
                for member in members.iter().filter(|_| flags.contains(elf::GRP_COMDAT)) {
                    *groups.get_mut(member.get(LE) as usize).ok_or_else(|| damaged("a group is malformed"))? =
                        signature;
                }
            } else if self.is_kept(section)? {
                self.sections[index] = Some(self.add_section(section, groups[index])?);
            }
        }
        Ok(())
    }

    /// What a note says of all the code in one object need not hold for the other's.
    fn is_kept(&self, section: &Section) -> Result<bool> {
        let flags = section.sh_flags(LE);
        match self.file.section_name(section)? {
            b".note.GNU-stack" if flags.contains(elf::SHF_EXECINSTR) => Err(error!(Unsupported, "an executable stack")),
            b".note.GNU-stack" | b".note.gnu.property" => Ok(false),
            _ => Ok(flags.contains(elf::SHF_ALLOC) || matches!(section.sh_type(LE), elf::SHT_PROGBITS | elf::SHT_NOTE)),
        }
    }

    fn add_section(&mut self, section: &Section, group: Option<SymbolId>) -> Result<(SectionId, u64)> {
        let (name, kind, (size, align)) = (self.file.section_name(section)?, section.sh_type(LE), extent(section));
        let flags = SectionFlags(section.sh_flags(LE).0 & !DROPPED_FLAGS & !elf::SHF_GROUP.0);
        let id = match group {
            Some(signature) => self.object.group_section(signature, name, kind, flags),
            None => self.object.section(name, kind, flags),
        };
        let id = id.ok_or_else(|| error!(Unsupported, "a section with two uses or among too many"))?;
        // Padding would read as the end of an unwind table.
        let align = if name == b".eh_frame" { 1 } else { align.max(1) };
        let offset = match kind {
            elf::SHT_NOBITS => self.object[id].reserve(size, align),
            _ => self.object[id].append(section.data(LE, self.file.bytes).map_err(damaged)?, align),
        };
        Ok((id, offset))
    }

    fn place_symbols(&mut self) -> Result<()> {
        for (index, symbol) in self.file.symbols.iter().enumerate() {
            let Some(id) = self.symbols[index].filter(|_| !symbol.is_undefined(LE)) else { continue };
            self.object[id].place = if symbol.is_common(LE) {
                Place::Common(symbol.st_value(LE))
            } else {
                let (section, start) = self.section_of(index, symbol)?;
                Place::In(section, start.wrapping_add(symbol.st_value(LE)))
            };
        }
        Ok(())
    }

    /// The signature of a group may be a symbol in the group's own section. It is moved to the first member.
    fn section_of(&self, index: usize, symbol: &RawSymbol) -> Result<(SectionId, u64)> {
        let found = self.file.section_of(index, symbol)?.and_then(|position| {
            let members = self.file.sections.iter().nth(position)?.group(LE, self.file.bytes).ok()?;
            let position = members.and_then(|(_, all)| all.first()).map_or(position, |first| first.get(LE) as usize);
            *self.sections.get(position)?
        });
        found.ok_or_else(|| error!(Unsupported, "{} in no ordinary section", self.file.describe_symbol(index)))
    }

    fn add_relocations(&mut self) -> Result<()> {
        for table in self.file.sections.iter() {
            let Some((entries, _)) = table.rela(LE, self.file.bytes).map_err(damaged)? else { continue };
            let Some(&Some((section, start))) = self.sections.get(table.sh_info(LE) as usize) else { continue };
            for rela in entries {
                let (symbol, offset) = self.referent(rela.r_sym(LE, false) as usize)?;
                let addend = rela.r_addend(LE).wrapping_add_unsigned(offset);
                self.object[section].relocate(start + rela.r_offset(LE), rela.r_type(LE, false), symbol, addend);
            }
        }
        Ok(())
    }

    /// A symbol, and how far from it the file's symbol is.
    fn referent(&mut self, index: usize) -> Result<(SymbolId, u64)> {
        let symbol = self.file.symbols.symbols().get(index).ok_or_else(|| damaged("a relocation has no symbol"))?;
        match self.symbols[index] {
            Some(id) => Ok((id, 0)),
            None => self.section_of(index, symbol).map(|(section, start)| (self.object.section_symbol(section), start)),
        }
    }
}
