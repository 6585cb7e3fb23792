//! Room for veneers and detours in the middle of code that is longer than a branch reaches.
//!
//! A module's stubs and detours normally follow its code. In a larger module the sections are divided into runs that
//! a branch can cross, with an *island* on either side of each. A call that falls short goes to a *veneer*, which is a stub
//! on the nearest island. As with a system linker, no island can be in the middle of a section.

use std::ops::Range;

use hashbrown::HashSet;
use object::LittleEndian as LE;
use object::read::elf::Rela as _;

use super::cpu::{Cpu, Formula, STUB_SIZE};
use super::layout::{Layout, Role};
use crate::error::Result;
use crate::memory::Segment;

impl Layout {
    /// Moves the sections of code apart, if they need islands. Nothing else may be in their segment yet.
    pub fn add_islands(&mut self, file: &[u8], cpu: &dyn Cpu) -> Result<()> {
        // The other half of the reach is left for what is on the islands.
        let longest_run = cpu.branch_reach().map_or(u64::MAX, |reach| reach / 2);
        if self.shapes[Segment::Code].size <= longest_run {
            return Ok(());
        }
        let shores = self.divide_code(longest_run);
        let sizes = self.measure_islands(&shores, file, cpu);
        let mut shifts = Vec::new();
        let mut shift = 0;
        for (shore, size) in shores.iter().zip(sizes) {
            // Each section keeps its alignment.
            let size = size.next_multiple_of(self.shapes[Segment::Code].align.max(STUB_SIZE));
            self.append(Segment::Code, size, 1)?;
            self.islands.push(shore.start + shift..shore.start + shift + size);
            shift += size;
            shifts.push(shift);
        }
        for section in self.sections.iter_mut().filter(|section| section.segment == Segment::Code) {
            section.offset += shifts[shores.partition_point(|shore| shore.start <= section.offset) - 1];
        }
        Ok(())
    }

    /// Where the islands go, as empty ranges.
    fn divide_code(&self, longest_run: u64) -> Vec<Range<u64>> {
        let mut shores = vec![0];
        let mut run_start = 0;
        // A fragment has instructions of ours just before it.
        for section in self.sections.iter().filter(|it| it.segment == Segment::Code && it.role == Role::Plain) {
            if section.offset > run_start && section.offset + section.size - run_start > longest_run {
                run_start = section.offset;
                shores.push(run_start);
            }
        }
        shores.push(self.shapes[Segment::Code].size);
        shores.into_iter().map(|shore| shore..shore).collect()
    }

    /// Each has room for all that might be needed, and for aligning that.
    fn measure_islands(&self, shores: &[Range<u64>], file: &[u8], cpu: &dyn Cpu) -> Vec<u64> {
        let mut sizes = vec![STUB_SIZE; shores.len()];
        let mut veneers = HashSet::new();
        for section in self.sections.iter().filter(|section| section.segment == Segment::Code) {
            for rela in section.relocations(file) {
                let Some(relocation) = section.describe(rela) else { continue };
                let island = nearest(shores, section.offset.saturating_add(rela.r_offset(LE)));
                let target = (island, rela.r_sym(LE, false), rela.r_addend(LE));
                sizes[island] += match relocation.formula {
                    Formula::Branch if veneers.insert(target) => STUB_SIZE,
                    _ => cpu.detour_size(relocation),
                };
            }
        }
        sizes
    }
}

/// The position of the island that is nearest to an offset in the code. There is at least one.
pub fn nearest(islands: &[Range<u64>], offset: u64) -> usize {
    let next = islands.partition_point(|island| island.start <= offset);
    match (next.checked_sub(1), islands.get(next)) {
        (Some(last), Some(ahead)) if ahead.start - offset <= offset.saturating_sub(islands[last].end) => next,
        (last, _) => last.unwrap_or(0),
    }
}
