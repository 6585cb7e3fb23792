//! The order of a function's blocks, for any CPU.
//!
//! Each block has been written as a *fragment*, without the jump that ends it. So the blocks can now go in any order, a
//! jump to the next costs nothing, and one to a block that turned out empty goes straight on.

use std::ops::Range;

use super::flow::Flow;
use crate::link::builder::SymbolId;

/// A block of up to this many bytes is repeated where that saves a jump to it.
const LONGEST_COPY: usize = 24;
/// For one that ends in an indirect jump, since each copy is also predicted on its own.
const LONGEST_DISPATCH: usize = 64;

/// How a fragment ends. The numbers are of blocks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit<C> {
    /// In a trap.
    None,
    /// In an indirect jump.
    Dispatch,
    Jump(u32),
    /// To the first if the condition holds.
    Branch(C, u32, u32),
    Return,
    /// With no symbol, to the address in the register that the CPU keeps for it.
    TailCall(Option<SymbolId>),
}

#[derive(Clone)]
pub struct Fragment<C> {
    /// Of the assembler's.
    pub bytes: Range<u32>,
    pub fixups: Range<u32>,
    pub exit: Exit<C>,
}

/// A block in its place.
#[derive(Clone, Copy)]
pub struct Piece {
    pub block: u32,
    /// How many of the jumps from it on are replaced by the blocks that they lead to.
    pub copies: usize,
    /// The block that comes next.
    pub next: u32,
    pub is_aligned: bool,
}

/// `C` is the CPU's condition of a branch.
#[derive(Default)]
pub struct Order<C> {
    /// By block.
    pub fragments: Vec<Fragment<C>>,
    /// By block, where a jump to it goes.
    pub destinations: Vec<u32>,
    pub pieces: Vec<Piece>,
    blocks: Vec<u32>,
}

impl<C: Copy> Order<C> {
    fn skip_empty_blocks(&mut self) {
        // It also ends the search in an empty loop.
        const MOST_STEPS: usize = 4;
        let onward = |&block: &u32| match &self.fragments[block as usize] {
            &Fragment { exit: Exit::Jump(next), ref bytes, ref fixups } if bytes.is_empty() && fixups.is_empty() => {
                Some(next)
            }
            _ => None,
        };
        self.destinations.clear();
        self.destinations.extend((0..self.fragments.len() as u32).map(|block| {
            let mut way = std::iter::successors(Some(block), onward).take(MOST_STEPS);
            way.find(|block| onward(block).is_none()).unwrap_or(block)
        }));
        for fragment in &mut self.fragments {
            let destination = |block: u32| self.destinations[block as usize];
            fragment.exit = match fragment.exit {
                Exit::Jump(target) => Exit::Jump(destination(target)),
                Exit::Branch(condition, taken, other) => {
                    Exit::Branch(condition, destination(taken), destination(other))
                }
                exit => exit,
            };
        }
    }

    /// `counting` is the bytes by which a counter has made each loop's head longer.
    pub fn arrange(&mut self, flow: &mut Flow, counting: usize) {
        self.skip_empty_blocks();
        flow.lay_out(&mut self.blocks);
        self.blocks.retain(|&block| block == 0 || self.destinations[block as usize] == block);
        self.pieces.clear();
        for (index, &block) in self.blocks.iter().enumerate() {
            let (next, info) = (self.blocks.get(index + 1).copied().unwrap_or(u32::MAX), &flow.blocks[block as usize]);
            let copies = if info.is_rare { 0 } else { self.copies_after(block, next, counting) };
            let is_aligned = info.is_header && !info.has_inner_loop && info.frequency >= 2.0;
            self.pieces.push(Piece { block, copies, next, is_aligned });
        }
    }

    /// A block, and those that it goes on to with no choice.
    pub fn way_from(&self, block: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(block), |&block| match self.fragments[block as usize].exit {
            Exit::Jump(target) => Some(target),
            _ => None,
        })
    }

    #[inline]
    fn copies_after(&self, block: u32, next: u32, counting: usize) -> usize {
        const MOST_COPIES: usize = 3;
        let mut length = 0;
        for (target, copies) in self.way_from(block).zip(0..=MOST_COPIES).skip(1).take_while(|it| it.0 != next) {
            let Fragment { bytes, exit, .. } = &self.fragments[target as usize];
            length += bytes.len();
            match exit {
                Exit::Dispatch if length <= LONGEST_DISPATCH + counting => return copies,
                Exit::Return if length <= LONGEST_COPY / 2 => return copies,
                Exit::Branch(..) if length <= LONGEST_COPY + counting && target <= block => return copies,
                _ => {}
            }
        }
        0
    }
}
