//! Thread-local variables.
//!
//! A module's `.tdata` and `.tbss` form a block of which each thread gets a copy. ELF has four ways to reach it. In
//! the two dynamic models, and with TLS descriptors, code passes a pair of words in the GOT to a function. In the two
//! exec models it assumes a fixed offset from the thread pointer, which only the C library's start-up can arrange.
//!
//! Here each thread-local symbol stands for a record that the executor understands (`executor/thread_locals`), and
//! every pair is the executor's descriptor function and such a record. Exec-model instructions take a detour that
//! calls the same function.

use super::layout::{Layout, Loaded};
use super::{Location, Placement};
use crate::error::Result;
use crate::memory::{Segment, Shape};

/// The words of a variable's record, and of the block's template.
const RECORD: u64 = 3 * 8;
const TEMPLATE: u64 = 5 * 8;

/// A module's thread-local block.
#[derive(Default)]
pub struct ThreadBlock {
    pub shape: Shape,
    /// The initial content, in the read-only segment.
    pub image: Location,
    /// The index of each symbol in the block, in order, with its offset there and its record.
    variables: Vec<(usize, u64, Location)>,
    /// The template, and the word where the executor keeps the block's slot number.
    shared: Option<(Location, Location)>,
}

impl Layout {
    /// Makes the record of a symbol in a thread-local section, or with `None` of the start of the block.
    pub fn add_thread_local(&mut self, symbol: usize, place: Option<(usize, u64)>) -> Result<Location> {
        if self.thread_block.shared.is_none() {
            self.thread_block.shared =
                Some((self.append(Segment::ReadOnly, TEMPLATE, 8)?, self.append(Segment::Data, 8, 8)?));
        }
        let in_block = |section: &Loaded| section.offset - self.thread_block.image.offset;
        let offset = place.map_or(0, |(section, offset)| in_block(&self.sections[section]).wrapping_add(offset));
        let record = self.append(Segment::ReadOnly, RECORD, 8)?;
        self.thread_block.variables.push((symbol, offset, record));
        Ok(record)
    }
}

impl ThreadBlock {
    /// Where a symbol is in the block, if it is.
    pub fn offset_of(&self, symbol: usize) -> Option<u64> {
        Some(self.variables[self.variables.binary_search_by_key(&symbol, |(index, ..)| *index).ok()?].1)
    }

    pub fn emit(&self, placement: &Placement, read_only: &mut [u8]) {
        let Some((template, slot)) = self.shared else { return };
        let address = |location: Location| location.address(&placement.starts);
        write_words(read_only, template, &[address(self.image), self.shape.filled, self.shape.size, self.shape.align]);
        for &(_, offset, record) in &self.variables {
            write_words(read_only, record, &[address(slot), offset, address(template)]);
        }
    }
}

pub fn write_words(segment: &mut [u8], at: Location, words: &[u64]) {
    let (room, _) = segment[at.offset as usize..].as_chunks_mut();
    room.iter_mut().zip(words).for_each(|(bytes, word)| *bytes = word.to_le_bytes());
}
