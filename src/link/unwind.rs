//! What the linker changes in `.eh_frame`, and adds to it.
//!
//! The table is a run of records, each led by its length. A *CIE* holds what many functions have in common. An *FDE*
//! points back to one, and has the rules that find the caller's frame from each instruction of one function.

use std::ops::Range;

use gimli::{DW_EH_PE_pcrel, DW_EH_PE_sdata4};

use super::Cpu;

/// The size of the CIE that a module's detours share.
const CIE_SIZE: usize = 20;
/// What comes before the rules in a detour's FDE.
const FDE_HEADER_SIZE: u64 = 17;

/// Rewrites each CIE of version 4 as version 3, since LLVM's libunwind reads no later one.
///
/// The only difference is two bytes, the sizes of an address and of a segment selector. A LEB128 number follows them,
/// and it is padded to take their place, so that nothing else moves.
pub fn downgrade_cies(mut table: &mut [u8]) {
    while let Some((length, rest)) = table.split_first_chunk_mut()
        && let Some((record, rest)) = rest.split_at_mut_checked(u32::from_le_bytes(*length) as usize)
    {
        if let [0, 0, 0, 0, version @ 4, fields @ ..] = record
            && let Some(augmentation_end) = memchr::memchr(0, fields)
            && let Some(changed @ &mut [8, 0, code_alignment @ ..0x80]) =
                fields[augmentation_end + 1..].first_chunk_mut()
        {
            (*version, *changed) = (3, [code_alignment | 0x80, 0x80, 0]);
        }
        table = rest;
    }
}

/// The most that the FDE of a detour of this size takes.
pub fn detour_frame_size(cpu: &dyn Cpu, detour_size: u64) -> u64 {
    (FDE_HEADER_SIZE + cpu.detour_rules_size(detour_size)).next_multiple_of(4)
}

/// The room for the FDEs that take `frames_size`, with their CIE.
pub fn room_for_detours(frames_size: u64) -> u64 {
    if frames_size == 0 { 0 } else { CIE_SIZE as u64 + frames_size }
}

/// Writes the FDEs of detours into the zeros at the end of a table. What it leaves of those ends the table.
pub struct DetourFrames<'a> {
    room: &'a mut [u8],
    address: u64,
    return_column: u8,
    used: usize,
}

impl<'a> DetourFrames<'a> {
    /// `room` is empty if the module has no table, and then nothing is written.
    pub fn new(room: &'a mut [u8], address: u64, cpu: &dyn Cpu) -> Self {
        DetourFrames { room, address, return_column: cpu.return_column(), used: 0 }
    }

    /// Returns `None` if the FDE does not fit, or cannot reach its code.
    pub fn add(&mut self, code: Range<u64>, rules: &[u8]) -> Option<()> {
        if self.room.is_empty() {
            return Some(());
        }
        if self.used == 0 {
            let version = 1;
            let alignment_factors = [1, 1];
            let encoding = DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0;
            self.append(&[&[0; 4], &[version], b"zR\0", &alignment_factors, &[self.return_column], &[1, encoding]])?;
        }
        let distance_to_cie = u32::try_from(self.used + 4).ok()?;
        let distance_to_code =
            i32::try_from(code.start.wrapping_sub(self.address + self.used as u64 + 8) as i64).ok()?;
        let size = (code.end - code.start) as u32;
        let no_augmentation = [0];
        let words = [distance_to_cie, distance_to_code as u32, size].map(u32::to_le_bytes);
        self.append(&[words.as_flattened(), &no_augmentation, rules])
    }

    /// Zeros pad the record, and are rules that do nothing.
    fn append(&mut self, fields: &[&[u8]]) -> Option<()> {
        let content = fields.concat();
        let length = content.len().next_multiple_of(4);
        let record = self.room.get_mut(self.used..self.used + 4 + length)?;
        record[..4].copy_from_slice(&(length as u32).to_le_bytes());
        record[4..][..content.len()].copy_from_slice(&content);
        self.used += record.len();
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cie_of_version_4_is_changed() {
        let cie = |version: u8, fields: [u8; 3]| {
            [&[12, 0, 0, 0, 0, 0, 0, 0, version, b'z', 0], &fields[..], &[0x78, 16]].concat()
        };
        let fde = [12, 0, 0, 0, 20, 0, 0, 0, 4, 0, 8, 0, 1, 0, 0, 0];
        let cut_short = [99, 0, 0, 0, 0, 0, 0, 0, 4, 0, 8, 0, 1];
        let mut table = [&cie(1, [8, 0, 1])[..], &fde, &cie(4, [8, 0, 1]), &cut_short].concat();
        downgrade_cies(&mut table);
        assert_eq!(table, [&cie(1, [8, 0, 1])[..], &fde, &cie(3, [0x81, 0x80, 0]), &cut_short].concat());
    }
}
