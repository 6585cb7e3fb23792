//! `.eh_frame`. Every function's frame is found from %rbp, but for its first and last instructions.

use gimli::{
    DW_CFA_advance_loc, DW_CFA_advance_loc4, DW_CFA_def_cfa, DW_CFA_def_cfa_offset, DW_CFA_def_cfa_register,
    DW_CFA_offset, DW_CFA_remember_state, DW_CFA_restore, DW_CFA_restore_state,
};
use object::elf;

use super::layout::Code;
use crate::compile::baseline::allocate::each;
use crate::compile::baseline::catch_tables::{INDIRECT_RELATIVE, RELATIVE, unsigned};
use crate::compile::baseline::{Result, refuse};
use crate::link::builder::{ObjectBuilder, SectionId, SymbolId};

/// DWARF's numbers for registers.
const RBP: u8 = 6;
const RSP: u8 = 7;
const RETURN_ADDRESS: u8 = 16;

/// Offsets are in units of -8 bytes.
const ON_ENTRY: [u8; 5] = [DW_CFA_def_cfa.0, RSP, 8, DW_CFA_offset.0 | RETURN_ADDRESS, 1];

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
        self.section = self.section.or_else(|| object.section(b".eh_frame", elf::SHT_X86_64_UNWIND, elf::SHF_ALLOC));
        let Some(id) = self.section else { return refuse("a section named .eh_frame") };
        let common = self.common_entry(object, id, catches.map(|(personality, _)| personality));
        let start = begin_entry(object, id, |start| (start + 4 - common) as u32);
        append_distance(object, id, at);
        object[id].append(&code.size.to_le_bytes(), 1);
        object[id].append(&[if catches.is_some() { 4 } else { 0 }], 1);
        catches.inspect(|&(_, table)| append_distance(object, id, table));

        describe(&mut object[id].bytes, code);
        end_entry(object, id, start);
        Ok(())
    }

    fn common_entry(&mut self, object: &mut ObjectBuilder, id: SectionId, personality: Option<SymbolId>) -> u64 {
        if let Some(&(_, offset)) = self.common_entries.iter().find(|(known, _)| *known == personality) {
            return offset;
        }
        let (start, table) = (begin_entry(object, id, |_| 0), &mut object[id]);
        // The version, what the extra data holds, the units of code and of offsets, and the return address's register.
        table.append(if personality.is_some() { b"\x01zPLR\0" } else { b"\x01zR\0" }, 1);
        table.append(&[1, 0x78, RETURN_ADDRESS], 1);
        match personality {
            Some(pointer) => {
                let data = table.append(&[7, INDIRECT_RELATIVE, 0, 0, 0, 0, RELATIVE, RELATIVE], 1);
                table.relocate(data + 2, super::RELATIVE, pointer, 0);
            }
            None => _ = table.append(&[1, RELATIVE], 1),
        }
        table.append(&ON_ENTRY, 1);
        end_entry(object, id, start);
        self.common_entries.push_mut((personality, start)).1
    }
}

/// The registers that a function preserves have the same numbers in DWARF as in instructions.
fn describe(rules: &mut Vec<u8>, Code { frame, epilogues, .. }: &Code) {
    let mut described = 0;
    let mut advance = |rules: &mut Vec<u8>, to: u32| match to - std::mem::replace(&mut described, to) {
        distance @ ..64 => rules.push(DW_CFA_advance_loc.0 | distance as u8),
        distance => rules.extend([DW_CFA_advance_loc4.0].into_iter().chain(distance.to_le_bytes())),
    };
    advance(rules, frame.start + 1); // push %rbp
    rules.extend([DW_CFA_def_cfa_offset.0, 16, DW_CFA_offset.0 | RBP, 2]);
    advance(rules, frame.start + 4); // mov %rsp, %rbp
    rules.extend([DW_CFA_def_cfa_register.0, RBP]);
    if frame.preserved != 0 {
        advance(rules, frame.end_of_saves);
    }
    for (register, index) in each(frame.preserved).zip(3..) {
        rules.push(DW_CFA_offset.0 | register);
        unsigned(rules, u64::from(frame.locals / 8) + index);
    }
    for epilogue in epilogues {
        advance(rules, epilogue.start);
        rules.extend([DW_CFA_remember_state.0, DW_CFA_def_cfa.0, RSP, 8, DW_CFA_restore.0 | RBP]);
        rules.extend(each(frame.preserved).map(|register| DW_CFA_restore.0 | register));
        advance(rules, epilogue.end);
        rules.push(DW_CFA_restore_state.0);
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
    object[id].relocate(field, super::RELATIVE, symbol, offset as i64);
}
