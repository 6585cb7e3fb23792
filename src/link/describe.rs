//! What debuggers and profilers are told about a linked object.

use std::mem::offset_of;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::Sym;

use super::Object;
use super::elf::{Elf, Section};
use crate::error::Result;
use crate::memory::PerSegment;

impl Object {
    /// The object file with each section's address filled in. A debugger applies the relocations itself.
    pub fn with_addresses(&self, starts: &PerSegment<u64>) -> Result<Vec<u8>> {
        let table = Elf::open(&self.bytes)?.section_table_offset;
        let mut copy = self.bytes.to_vec();
        for section in self.layout.sections.iter().filter(|section| !section.is_thread_local) {
            let field = table + section.index as usize * size_of::<Section>() + offset_of!(Section, sh_addr);
            copy[field..][..8].copy_from_slice(&(starts[section.segment] + section.offset).to_le_bytes());
        }
        Ok(copy)
    }

    /// The name and addresses of each function, local ones included.
    pub fn functions(&self, starts: &PerSegment<u64>) -> Result<Vec<(&[u8], Range<u64>)>> {
        let (file, sections) = (Elf::open(&self.bytes)?, &self.layout.sections);
        let mut functions = Vec::new();
        for (index, symbol) in file.symbols.iter().enumerate().filter(|(_, symbol)| symbol.st_type() == elf::STT_FUNC) {
            let position = |index| sections.binary_search_by_key(&index, |section| section.index as usize).ok();
            if let Some(position) = file.section_of(index, symbol)?.and_then(position) {
                let start = (starts[sections[position].segment] + sections[position].offset)
                    .saturating_add(symbol.st_value(LE));
                functions.push((file.symbol_name(symbol)?, start..start.saturating_add(symbol.st_size(LE))));
            }
        }
        Ok(functions)
    }
}
