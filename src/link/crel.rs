//! Compact relocations (CREL), which store each entry as its differences from the one before.
//!
//! A file that has them is expanded once, as it comes in. So the linker and the reader of debug information know only
//! `Rela`, and gdb, which knows no other form, gets a file that it can read.

use object::elf;
use object::read::elf::SectionHeader;
use object::{I64, LittleEndian as LE, U64};

use super::elf::{Elf, Rela, Section, damaged};
use crate::error::{Result, error};
use crate::limits::{Limit, Limits};

/// If the file has compact relocations, a copy of it in which their sections are `SHT_RELA`, with new entries at the end.
pub fn expand(file: &Elf, limits: &Limits) -> Result<Option<Vec<u8>>> {
    let mut tables = file.sections.iter().enumerate().filter(|(_, it)| it.sh_type(LE) == elf::SHT_CREL).peekable();
    if tables.peek().is_none() {
        return Ok(None);
    }
    let mut copy = file.bytes.to_vec();
    copy.resize(copy.len().next_multiple_of(size_of::<u64>()), 0);
    // An entry takes a byte or more, so only tables that overlap can have more than this.
    let mut entries_left = file.bytes.len();
    for (index, table) in tables {
        let Some((entries, _)) = table.crel(LE, file.bytes).map_err(damaged)? else { continue };
        if !entries.is_rela() {
            return Err(error!(Unsupported, "relocations without addends are not supported")
                .within(file.describe_section(index)));
        }
        entries_left = entries_left.checked_sub(entries.len()).ok_or_else(|| damaged("too many relocations"))?;
        let start = copy.len();
        let size = entries.len() * size_of::<Rela>();
        limits.check(Limit::ModuleBytes, (start + size) as u64)?;
        copy.try_reserve(size).map_err(|_| error!(OutOfMemory, "no memory for {size} bytes of relocations"))?;
        for entry in entries {
            let entry = entry.map_err(|cause| damaged(cause).within(file.describe_section(index)))?;
            let rela = Rela {
                r_offset: U64::new(LE, entry.r_offset),
                r_info: Rela::r_info(LE, false, entry.r_sym, entry.r_type),
                r_addend: I64::new(LE, entry.r_addend),
            };
            copy.extend_from_slice(object::bytes_of(&rela));
        }
        let mut header = *table;
        header.sh_type.set(LE, elf::SHT_RELA);
        header.sh_offset.set(LE, start as u64);
        header.sh_size.set(LE, size as u64);
        header.sh_entsize.set(LE, size_of::<Rela>() as u64);
        header.sh_addralign.set(LE, size_of::<u64>() as u64);
        let place = file.section_table_offset + index * size_of::<Section>();
        copy[place..][..size_of::<Section>()].copy_from_slice(object::bytes_of(&header));
    }
    Ok(Some(copy))
}
