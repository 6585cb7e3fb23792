//! `.eh_frame`. A CPU's code writes each function's rules, with distances in bytes and offsets in units of -8 bytes.

use gimli::{DW_CFA_advance_loc, DW_CFA_advance_loc4};
use object::elf;

use super::catch_tables::{INDIRECT_RELATIVE, RELATIVE};
use super::code::Code;
use super::target::Architecture;
use super::{Result, refuse};
use crate::link::builder::{ObjectBuilder, SectionId, SymbolId};

/// A place in a section.
type At = (SectionId, u64);

#[derive(Default)]
pub struct UnwindTable {
    section: Option<SectionId>,
    /// The offset of the common entry (CIE) for each personality routine, and for none.
    common_entries: Vec<(Option<SymbolId>, u64)>,
}

impl UnwindTable {
    /// `catches` is a pointer to the personality routine, and the function's catch table.
    pub fn add(
        &mut self,
        object: &mut ObjectBuilder,
        code: &Code,
        at: At,
        catches: Option<(SymbolId, At)>,
    ) -> Result<()> {
        let kind = Architecture(object.arch).unwind_section;
        self.section = self.section.or_else(|| object.section(b".eh_frame", kind, elf::SHF_ALLOC));
        let Some(id) = self.section else { return refuse("a section named .eh_frame") };
        let common = self.common_entry(object, id, catches.map(|(personality, _)| personality));
        let start = begin_entry(object, id, |start| (start + 4 - common) as u32);
        append_distance(object, id, at);
        object[id].append(&code.size.to_le_bytes(), 1);
        object[id].append(&[if catches.is_some() { 4 } else { 0 }], 1);
        catches.inspect(|&(_, table)| append_distance(object, id, table));

        object[id].append(&code.unwind_rules, 1);
        end_entry(object, id, start);
        Ok(())
    }

    fn common_entry(&mut self, object: &mut ObjectBuilder, id: SectionId, personality: Option<SymbolId>) -> u64 {
        if let Some(&(_, offset)) = self.common_entries.iter().find(|(known, _)| *known == personality) {
            return offset;
        }
        let cpu = Architecture(object.arch);
        let (start, table) = (begin_entry(object, id, |_| 0), &mut object[id]);
        // The version, what the extra data holds, the units of code and of offsets, and the return address's register.
        table.append(if personality.is_some() { b"\x01zPLR\0" } else { b"\x01zR\0" }, 1);
        table.append(&[1, 0x78, cpu.return_column], 1);
        match personality {
            Some(pointer) => {
                let data = table.append(&[7, INDIRECT_RELATIVE, 0, 0, 0, 0, RELATIVE, RELATIVE], 1);
                table.relocate(data + 2, cpu.relative, pointer, 0);
            }
            None => _ = table.append(&[1, RELATIVE], 1),
        }
        table.append(cpu.rules_on_entry, 1);
        end_entry(object, id, start);
        self.common_entries.push((personality, start));
        start
    }
}

/// An entry begins with its length, and then the distance back to its common entry, or zero if it is one.
fn begin_entry(object: &mut ObjectBuilder, id: SectionId, link: impl FnOnce(u64) -> u32) -> u64 {
    let start = object[id].reserve(4, 8);
    object[id].append(&link(start).to_le_bytes(), 1);
    start
}

fn end_entry(object: &mut ObjectBuilder, id: SectionId, start: u64) {
    let length = (object[id].reserve(0, 8) - start - 4) as u32;
    object[id].bytes[start as usize..][..4].copy_from_slice(&length.to_le_bytes());
}

fn append_distance(object: &mut ObjectBuilder, id: SectionId, (section, offset): At) {
    let (field, symbol) = (object[id].reserve(4, 1), object.section_symbol(section));
    let relative = Architecture(object.arch).relative;
    object[id].relocate(field, relative, symbol, offset as i64);
}

/// Says that the rules which follow hold from so many bytes further on.
#[inline]
pub fn advance(rules: &mut Vec<u8>, distance: u32) {
    match distance {
        ..64 => rules.push(DW_CFA_advance_loc.0 | distance as u8),
        _ => rules.extend([DW_CFA_advance_loc4.0].into_iter().chain(distance.to_le_bytes())),
    }
}
