//! What debuggers and profilers are told about a linked object.

use std::mem::offset_of;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::Sym;

use super::elf::{Elf, RawSymbol, Section};
use super::{Addresses, Object};
use crate::error::Result;
use crate::os::Buffer;

/// A function or variable, local or not.
#[allow(missing_docs)]
pub struct Definition<'a> {
    pub name: &'a [u8],
    pub addresses: Range<u64>,
    pub is_function: bool,
}

impl Object {
    /// The object file as it was given, but with any compact relocations expanded.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The same, in place of the object.
    pub fn into_bytes(self) -> Buffer {
        self.bytes
    }

    /// The index and address of each section that is in memory.
    pub fn section_addresses(&self, addresses: &Addresses) -> impl Iterator<Item = (u32, u64)> {
        let sections = self.layout.sections.iter().filter(|section| !section.is_thread_local);
        sections.map(|section| (section.index, addresses.of(section.location())))
    }

    /// The object file with each section's address filled in. A debugger applies the relocations itself.
    pub fn with_addresses(&self, addresses: &Addresses) -> Result<Vec<u8>> {
        let table = Elf::open(&self.bytes)?.section_table_offset;
        let mut copy = self.bytes.to_vec();
        for (index, address) in self.section_addresses(addresses) {
            let field = table + index as usize * size_of::<Section>() + offset_of!(Section, sh_addr);
            copy[field..][..8].copy_from_slice(&address.to_le_bytes());
        }
        Ok(copy)
    }

    /// The functions and variables in its sections, in the file's order.
    pub fn definitions(&self, addresses: &Addresses) -> Result<Vec<Definition<'_>>> {
        let file = Elf::open(&self.bytes)?;
        let mut definitions = Vec::new();
        for (index, symbol) in file.symbols.iter().enumerate() {
            let is_function = matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC);
            if (is_function || symbol.st_type() == elf::STT_OBJECT)
                && let Some(rest) = self.rest_of_section(&file, index, symbol, addresses)
            {
                let addresses = rest.start..rest.end.min(rest.start.saturating_add(symbol.st_size(LE)));
                definitions.push(Definition { name: file.symbol_name(symbol)?, addresses, is_function });
            }
        }
        Ok(definitions)
    }

    /// The addresses from a symbol to the end of its section, if that is in memory.
    pub(super) fn rest_of_section(
        &self,
        file: &Elf,
        index: usize,
        symbol: &RawSymbol,
        addresses: &Addresses,
    ) -> Option<Range<u64>> {
        let sections = &self.layout.sections;
        let index = file.section_of(index, symbol).ok()??;
        let section = &sections[sections.binary_search_by_key(&index, |section| section.index as usize).ok()?];
        let start = addresses.of(section.location());
        let offset = symbol.st_value(LE);
        (offset <= section.size && !section.is_thread_local).then(|| start + offset..start + section.size)
    }
}
