//! Thread-local variables.
//!
//! A module's `.tdata` and `.tbss` form a block of which each thread gets a copy. ELF has four ways to reach it. In
//! the two dynamic models, and with TLS descriptors, code passes a pair of words in the GOT to a function. In the two
//! exec models it assumes a fixed offset from the thread pointer, which only the C library's start-up can arrange.
//!
//! Here each thread-local symbol stands for a word that the executor understands (`executor/thread_locals`), and every
//! pair is the executor's descriptor function and such a word. If the executor has room in its reserve, the word holds
//! a fixed offset. If not, it points to a record, and exec-model instructions take a detour that calls that function.

use super::layout::{Layout, Loaded};
use super::{Addresses, Location};
use crate::error::Result;
use crate::executor::fixed_variable;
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
    /// Its offset from the thread pointer, if that is the same on every thread.
    fixed_at: Option<i64>,
    /// The index of each symbol in the block, in order, with its offset there and what it stands for.
    variables: Vec<(usize, u64, Location)>,
    /// The template, and the word where the executor keeps the block's slot number.
    shared: Option<(Location, Location)>,
}

impl Layout {
    /// Offers the block to `fix`, unless its content depends on addresses.
    pub fn try_fixing_thread_block(&mut self, file: &[u8], fix: &dyn Fn(&[u8], Shape) -> Option<i64>) {
        const MORE_THAN_ANY_RESERVE: u64 = 16 << 20;
        let ThreadBlock { shape, image, .. } = self.thread_block;
        let sections = self.sections.iter().filter(|section| section.is_thread_local && !section.content.is_empty());
        if !(1..MORE_THAN_ANY_RESERVE).contains(&shape.size) || sections.clone().any(|it| !it.relocations.is_empty()) {
            return;
        }
        let mut content = vec![0; shape.filled as usize];
        for section in sections {
            let bytes = &file[section.content.clone()];
            content[(section.offset - image.offset) as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        self.thread_block.fixed_at = fix(&content, shape);
    }

    /// What a symbol in a thread-local section stands for, or with `None` the start of the block.
    pub fn add_thread_local(&mut self, symbol: usize, place: Option<(usize, u64)>) -> Result<Location> {
        let in_block = |section: &Loaded| section.offset - self.thread_block.image.offset;
        let offset = place.map_or(0, |(section, offset)| in_block(&self.sections[section]).wrapping_add(offset));
        let variable = match self.thread_block.fixed_at {
            Some(start) => Location { segment: None, offset: fixed_variable(start.wrapping_add_unsigned(offset)) },
            None => {
                if self.thread_block.shared.is_none() {
                    self.thread_block.shared =
                        Some((self.append(Segment::ReadOnly, TEMPLATE, 8)?, self.append(Segment::Data, 8, 8)?));
                }
                self.append(Segment::ReadOnly, RECORD, 8)?
            }
        };
        self.thread_block.variables.push((symbol, offset, variable));
        Ok(variable)
    }
}

impl ThreadBlock {
    /// Where a symbol is in the block, if it is.
    pub fn offset_of(&self, symbol: usize) -> Option<u64> {
        Some(self.variables[self.variables.binary_search_by_key(&symbol, |(index, ..)| *index).ok()?].1)
    }

    pub fn emit(&self, addresses: &Addresses, read_only: &mut [u8]) {
        let Some((template, slot)) = self.shared else { return };
        let address = |location: Location| addresses.of(location);
        write_words(read_only, template, &[address(self.image), self.shape.filled, self.shape.size, self.shape.align]);
        for &(_, offset, record) in &self.variables {
            write_words(read_only, record, &[address(slot), offset, address(template)]);
        }
    }
}

pub fn write_words(segment: &mut [u8], at: Location, words: &[u64]) {
    let (room, _) = segment[at.offset as usize..].as_chunks_mut();
    for (bytes, word) in room.iter_mut().zip(words) {
        *bytes = word.to_le_bytes();
    }
}
