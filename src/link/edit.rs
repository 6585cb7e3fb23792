//! Changes a finished object that one of Jitney's compilers has made.
//!
//! Nothing in the file moves. What grows is written again at its end, and so are the section headers.

use std::mem::offset_of;
use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionFlags, SectionType, SymbolBind};
use object::pod::{Pod, bytes_of_slice, slice_from_all_bytes_mut};
use object::read::elf::{FileHeader, SectionHeader, Sym};

use super::elf::{Elf, RawSymbol, Rela, Section, damaged};
use super::{SymbolList, cpu_of};
use crate::error::{Quoted, Result, error};

/// How the table of [`Editor::add_address_table`] begins.
pub const ADDRESS_TABLE_MAGIC: &[u8; 16] = b"jitney addresses";

/// An object, with its section headers apart until [`Editor::finish`].
pub struct Editor {
    bytes: Vec<u8>,
    sections: Vec<Section>,
    /// The indices of those two sections.
    section_names: usize,
    symbols: usize,
}

/// Where in an object the content of its last section is, if that has this name.
pub fn last_section(object: &[u8], name: &[u8]) -> Option<Range<usize>> {
    let sections = FileHeader64::<LE>::parse(object).and_then(|file| file.sections(LE, object)).ok()?;
    let last = sections.iter().last().filter(|last| sections.section_name(LE, last) == Ok(name))?;
    let start = last.sh_offset(LE) as usize;
    Some(start..start + last.data(LE, object).ok()?.len())
}

impl Editor {
    /// Fails if it is no object.
    pub fn new(bytes: Vec<u8>) -> Result<Editor> {
        let file = Elf::open(&bytes)?;
        let names = FileHeader64::<LE>::parse(&*bytes).and_then(|it| it.shstrndx(LE, &*bytes)).map_err(damaged)?;
        let (sections, symbols) = (file.sections.iter().copied().collect(), file.symbols.section().0);
        Ok(Editor { bytes, sections, section_names: names as usize, symbols })
    }

    /// Adds a last section, whose content is the concatenation of `parts`. Gives the content's offset in the file.
    pub fn add_section(
        &mut self,
        name: &[u8],
        kind: SectionType,
        flags: SectionFlags,
        parts: &[&[u8]],
    ) -> Result<usize> {
        let name = self.extend(self.section_names, &[name, b"\0"].concat())?;
        let mut section = self.sections[self.section_names];
        let content = self.append(parts);
        section.sh_name.set(LE, name);
        section.sh_type.set(LE, kind);
        section.sh_flags.set(LE, flags);
        section.sh_offset.set(LE, content.start as u64);
        section.sh_size.set(LE, content.len() as u64);
        section.sh_addralign.set(LE, 4);
        self.sections.push(section);
        Ok(content.start)
    }

    /// Makes local the global definitions that have one of some names, and gives their number. They become the last of
    /// the local symbols, since ELF wants those before all others.
    pub fn make_local(&mut self, names: &HashSet<&[u8]>) -> Result<u32> {
        let file = Elf::open(&self.bytes)?;
        let is_chosen = |symbol: &RawSymbol| {
            symbol.st_bind() == elf::STB_GLOBAL
                && !symbol.is_undefined(LE)
                && file.symbol_name(symbol).is_ok_and(|name| names.contains(name))
        };
        let (mut local, mut chosen, mut rest) = (Vec::new(), Vec::new(), Vec::new());
        for (index, symbol) in file.symbols.iter().enumerate() {
            match symbol.st_bind() {
                elf::STB_LOCAL => local.push(index),
                _ if is_chosen(symbol) => chosen.push(index),
                _ => rest.push(index),
            }
        }
        self.reorder_symbols(&[&local[..], &chosen, &rest].concat())?;
        let end = local.len() + chosen.len();
        self.bind(local.len()..end, elf::STB_LOCAL)?;
        self.sections[self.symbols].sh_info.set(LE, end as u32);
        Ok(chosen.len() as u32)
    }

    /// Undoes [`Editor::make_local`], given its result.
    pub fn make_global(&mut self, count: u32) -> Result<()> {
        let end = self.sections[self.symbols].sh_info(LE);
        let start = end.checked_sub(count).ok_or_else(|| damaged("it has too few local symbols"))?;
        self.sections[self.symbols].sh_info.set(LE, start);
        self.bind(start as usize..end as usize, elf::STB_GLOBAL)
    }

    /// Pairs the index of each import whose name is a prefix and that of a definition with the definition's.
    pub fn imports_of_own(&self, prefix: &[u8]) -> Result<Vec<(u32, u32)>> {
        let file = Elf::open(&self.bytes)?;
        let named = |is_import| {
            let chosen = file.symbols.iter().zip(0..).filter(move |(symbol, _)| symbol.is_undefined(LE) == is_import);
            chosen.filter_map(|(symbol, index)| Some((file.symbol_name(symbol).ok()?, index)))
        };
        let imports: HashMap<_, _> =
            named(true).filter_map(|(name, index)| Some((name.strip_prefix(prefix)?, index))).collect();
        Ok(named(false).filter_map(|(name, index)| Some((*imports.get(name)?, index))).collect())
    }

    /// Gives each symbol of a pair the other's name.
    pub fn exchange_names(&mut self, pairs: &[(u32, u32)]) -> Result<()> {
        let symbols = self.entries::<RawSymbol>(self.symbols)?;
        for &(one, other) in pairs {
            let [one, other] = symbols.get_disjoint_mut([one as usize, other as usize]).map_err(damaged)?;
            std::mem::swap(&mut one.st_name, &mut other.st_name);
        }
        Ok(())
    }

    /// Gives a name to each local symbol that has none. LLVM's RuntimeDyld finds even those by their names.
    pub fn name_local_symbols(&mut self) -> Result<()> {
        let strings = self.sections[self.symbols].sh_link(LE) as usize;
        let start = self.sections[strings].sh_size(LE) as usize;
        let mut names = Vec::new();
        for (index, symbol) in self.entries::<RawSymbol>(self.symbols)?.iter_mut().enumerate().skip(1) {
            if symbol.st_name(LE) == 0 && symbol.st_type() != elf::STT_SECTION {
                symbol.st_name.set(LE, (start + names.len()) as u32);
                names.extend(format!(".Ljitney.{index}\0").bytes());
            }
        }
        if !names.is_empty() {
            self.extend(strings, &names)?;
        }
        Ok(())
    }

    /// Takes a prefix off the names of the local symbols that have it.
    pub fn strip_local_prefix(&mut self, prefix: &[u8]) -> Result<()> {
        let file = Elf::open(&self.bytes)?;
        let has_prefix = |it: &RawSymbol| it.is_local() && file.symbol_name(it).is_ok_and(|it| it.starts_with(prefix));
        let are_chosen = Vec::from_iter(file.symbols.iter().map(has_prefix));
        for (symbol, _) in self.entries::<RawSymbol>(self.symbols)?.iter_mut().zip(are_chosen).filter(|it| it.1) {
            symbol.st_name.set(LE, symbol.st_name(LE) + prefix.len() as u32);
        }
        Ok(())
    }

    /// Has whichever linker places the object say where it put things. The section of the function or variable `anchor` gets
    /// a table at its end, with the address of each symbol that is global or among `locals`. Gives the table's distance
    /// from the anchor, and its names.
    pub fn add_address_table(&mut self, anchor: &[u8], locals: &HashSet<&[u8]>) -> Result<(u64, SymbolList<()>)> {
        let file = Elf::open(&self.bytes)?;
        let pointer = cpu_of(file.arch).pointer_relocation();
        let (mut names, mut listed, mut place) = (SymbolList::default(), Vec::new(), None);
        for (index, symbol) in file.symbols.iter().enumerate().skip(1) {
            let name = file.symbol_name(symbol)?;
            if name == anchor && !symbol.is_undefined(LE) {
                place = file.section_of(index, symbol)?.map(|section| (section, symbol.st_value(LE)));
            }
            if (!symbol.is_local() || locals.contains(name)) && name != b"_GLOBAL_OFFSET_TABLE_" {
                names.push(name, ())?;
                listed.push(index as u32);
            }
        }
        let has_content =
            |&(it, _): &(usize, _)| self.sections.get(it).is_some_and(|it| it.sh_type(LE) == elf::SHT_PROGBITS);
        let (section, offset) =
            place.filter(has_content).ok_or_else(|| error!(Unsupported, "the empty {}", Quoted(anchor)))?;
        let table = [&ADDRESS_TABLE_MAGIC[..], &vec![0; listed.len() * size_of::<u64>()]].concat();
        let start = u64::from(self.extend(section, &table)?);

        let mut relocations = vec![0; listed.len() * size_of::<Rela>()];
        let entries =
            slice_from_all_bytes_mut::<Rela>(&mut relocations).map_err(|()| damaged("a table has half an entry"))?;
        let words = (start + ADDRESS_TABLE_MAGIC.len() as u64..).step_by(size_of::<u64>());
        for ((rela, symbol), word) in entries.iter_mut().zip(listed).zip(words) {
            rela.r_offset.set(LE, word);
            rela.set_r_info(LE, false, symbol, pointer);
        }
        let added = self.sections.len();
        self.add_section(b".rela.jitney.addresses", elf::SHT_RELA, elf::SHF_INFO_LINK, &[&relocations])?;
        self.sections[added].sh_link.set(LE, self.symbols as u32);
        self.sections[added].sh_info.set(LE, section as u32);
        self.sections[added].sh_entsize.set(LE, size_of::<Rela>() as u64);
        self.sections[added].sh_addralign.set(LE, 8);
        Ok((start.wrapping_sub(offset), names))
    }

    /// Takes out the section that [`Editor::add_section`] added last.
    pub fn remove_last_section(&mut self) {
        if let Some(section) = self.sections.pop() {
            self.bytes.truncate(section.sh_offset(LE) as usize);
        }
    }

    /// The file.
    pub fn finish(mut self) -> Vec<u8> {
        let mut sections = std::mem::take(&mut self.sections);
        // A count that does not fit the file's header is in the first section's.
        let count = u16::try_from(sections.len()).ok().filter(|&count| count < elf::SHN_LORESERVE).unwrap_or(0);
        let large_count = if count == 0 { sections.len() as u64 } else { 0 };
        sections[0].sh_size.set(LE, large_count);
        let table = self.append(&[bytes_of_slice(&sections)]).start as u64;
        self.bytes[offset_of!(FileHeader64<LE>, e_shoff)..][..8].copy_from_slice(&table.to_le_bytes());
        self.bytes[offset_of!(FileHeader64<LE>, e_shnum)..][..2].copy_from_slice(&count.to_le_bytes());
        self.bytes
    }

    /// `order` has each symbol's present index, at its new one.
    fn reorder_symbols(&mut self, order: &[usize]) -> Result<()> {
        let symbols = self.entries::<RawSymbol>(self.symbols)?;
        symbols.copy_from_slice(&Vec::from_iter(order.iter().map(|&old| symbols[old])));
        let mut new_indices = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&old, new)| new_indices[old] = new);
        let renumber = |old: u32| new_indices.get(old as usize).copied().ok_or_else(|| damaged("a symbol is missing"));
        for index in 0..self.sections.len() {
            let section = &mut self.sections[index];
            if section.sh_type(LE) == elf::SHT_GROUP {
                section.sh_info.set(LE, renumber(section.sh_info(LE))?);
            } else if section.sh_type(LE) == elf::SHT_RELA {
                for rela in self.entries::<Rela>(index)? {
                    rela.set_r_info(LE, false, renumber(rela.r_sym(LE, false))?, rela.r_type(LE, false));
                }
            }
        }
        Ok(())
    }

    fn bind(&mut self, indices: Range<usize>, binding: SymbolBind) -> Result<()> {
        let symbols = self.entries::<RawSymbol>(self.symbols)?;
        for symbol in symbols.get_mut(indices).ok_or_else(|| damaged("a symbol is missing"))? {
            symbol.set_st_info(binding, symbol.st_type());
        }
        Ok(())
    }

    fn content(&self, section: usize) -> Result<Range<usize>> {
        let section = self.sections.get(section).ok_or_else(|| damaged("a section is missing"))?;
        let start = section.sh_offset(LE) as usize;
        Ok(start..start + section.data(LE, &*self.bytes).map_err(damaged)?.len())
    }

    fn entries<T: Pod>(&mut self, section: usize) -> Result<&mut [T]> {
        let content = self.content(section)?;
        slice_from_all_bytes_mut(&mut self.bytes[content]).map_err(|()| damaged("a table has half an entry"))
    }

    /// Adds to a section, and gives the offset in that.
    fn extend(&mut self, section: usize, more: &[u8]) -> Result<u32> {
        let old = self.content(section)?;
        if old.end != self.bytes.len() {
            self.sections[section].sh_offset.set(LE, self.bytes.len() as u64);
            self.bytes.extend_from_within(old.clone());
        }
        self.bytes.extend_from_slice(more);
        self.sections[section].sh_size.set(LE, (old.len() + more.len()) as u64);
        Ok(old.len() as u32)
    }

    fn append(&mut self, parts: &[&[u8]]) -> Range<usize> {
        let start = self.bytes.len().next_multiple_of(8);
        self.bytes.resize(start, 0);
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        start..self.bytes.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::builder::{ObjectBuilder, Place};
    use crate::link::cpu_of;

    /// A word for each symbol, which holds its address. The last is the signature of the section's group.
    fn sample() -> Vec<u8> {
        let mut object = ObjectBuilder::default();
        let symbols = [&b"import"[..], b"public", b"", b"private"].map(|name| object.symbol(name));
        let data = object.group_section(symbols[3], b".data", elf::SHT_PROGBITS, elf::SHF_ALLOC).unwrap();
        for symbol in symbols {
            let offset = object[data].reserve(8, 8);
            object[data].relocate(offset, cpu_of(crate::os::Arch::HOST).pointer_relocation(), symbol, 0);
            object[symbol].place = if offset == 0 { Place::Undefined } else { Place::In(data, offset) };
        }
        object[symbols[2]].binding = elf::STB_LOCAL;
        object.finish()
    }

    /// The group's signature, and then what each word refers to. A local name is in brackets.
    fn references(object: &[u8]) -> String {
        let file = Elf::open(object).unwrap();
        let section = |kind| file.sections.iter().find(|it| it.sh_type(LE) == kind).unwrap();
        let describe = |index: u32| {
            let symbol = &file.symbols.symbols()[index as usize];
            let name = String::from_utf8_lossy(file.symbol_name(symbol).unwrap());
            assert_eq!(symbol.is_local(), index < section(elf::SHT_SYMTAB).sh_info(LE));
            if symbol.is_local() { format!("[{name}] ") } else { format!("{name} ") }
        };
        let relocations = section(elf::SHT_RELA).rela(LE, object).unwrap().unwrap().0.iter();
        let signature = section(elf::SHT_GROUP).sh_info(LE);
        [signature].into_iter().chain(relocations.map(|it| it.r_sym(LE, false))).map(describe).collect()
    }

    #[test]
    fn only_local_symbols_lose_a_prefix() {
        let mut editor = Editor::new(sample()).unwrap();
        editor.make_local(&[&b"private"[..]].into()).unwrap();
        editor.strip_local_prefix(b"p").unwrap();
        assert_eq!(references(&editor.finish()), "[rivate] import public [] [rivate] ");
    }

    #[test]
    fn an_address_table_follows_its_anchor() {
        let mut editor = Editor::new(sample()).unwrap();
        let locals = [&b"private"[..]].into();
        editor.make_local(&locals).unwrap();
        assert!(editor.add_address_table(b"import", &locals).is_err());
        let (distance, names) = editor.add_address_table(b"public", &locals).unwrap();
        assert_eq!(Vec::from_iter(names.iter().map(|(name, ())| name)), [&b"private"[..], b"import", b"public"]);
        assert_eq!(distance, 24);

        let object = editor.finish();
        let file = Elf::open(&object).unwrap();
        let last = file.sections.iter().last().unwrap();
        let content = file.sections.iter().nth(last.sh_info(LE) as usize).unwrap().data(LE, &*object).unwrap();
        assert_eq!(&content[32..48], ADDRESS_TABLE_MAGIC);
        let offsets = Vec::from_iter(last.rela(LE, &*object).unwrap().unwrap().0.iter().map(|it| it.r_offset.get(LE)));
        assert_eq!((offsets, content.len()), (vec![48, 56, 64], 72));
    }

    #[test]
    fn symbols_become_local_and_global_again() {
        let mut editor = Editor::new(sample()).unwrap();
        assert_eq!(editor.make_local(&[&b"private"[..], b"import", b"absent"].into()).unwrap(), 1);
        editor.name_local_symbols().unwrap();
        editor.add_section(b".last", elf::SHT_PROGBITS, elf::SHF_EXCLUDE, &[b"one ", b"two"]).unwrap();
        let object = editor.finish();
        assert_eq!(references(&object), "[private] import public [.Ljitney.1] [private] ");
        assert_eq!(&object[last_section(&object, b".last").unwrap()], b"one two");

        let mut editor = Editor::new(object).unwrap();
        editor.remove_last_section();
        editor.make_global(1).unwrap();
        let object = editor.finish();
        assert_eq!(references(&object), "private import public [.Ljitney.1] private ");
        assert_eq!(last_section(&object, b".last"), None);
    }
}
