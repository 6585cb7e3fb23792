//! Puts a function's blocks together.
//!
//! Each block has been written as a *fragment*, without the jump that ends it. So the blocks can now go in any order, a
//! jump to the next costs nothing, one to a block that turned out empty goes straight on, and most others fit two bytes.
//! The jump tables and the constants follow the code.

use std::ops::Range;

use object::elf::RelocationType;

use super::counters::{self, COUNT_SIZE};
use super::encode::{Assembler, Condition, Fixup, Place, R10, op};
use super::frame::Frame;
use crate::compile::baseline::catch_tables::CallSite;
use crate::compile::baseline::flow::Flow;
use crate::compile::baseline::lir::{Findings, Function, Unwind, indices};
use crate::link::builder::SymbolId;

/// A block of up to this many bytes is repeated where that saves a jump to it.
const LONGEST_COPY: usize = 24;
/// For one that ends in an indirect jump, since each copy is also predicted on its own.
const LONGEST_DISPATCH: usize = 64;
const LOOP_ALIGN: u32 = 16;

/// How a fragment ends. The numbers are of blocks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// In a trap.
    None,
    /// In an indirect jump.
    Dispatch,
    Jump(u32),
    /// To the first if the condition holds.
    Branch(Condition, u32, u32),
    Return,
    /// With no symbol, to the address in %r10.
    TailCall(Option<SymbolId>),
}

#[derive(Clone)]
pub struct Fragment {
    /// Of the assembler's.
    pub bytes: Range<u32>,
    pub fixups: Range<u32>,
    pub exit: Exit,
}

/// A finished function.
#[derive(Clone, Default)]
pub struct Code {
    pub assembler: Assembler,
    /// Without the tables and constants.
    pub size: u32,
    pub align: u64,
    pub frame: Frame,
    pub relocations: Vec<(u32, RelocationType, SymbolId, i64)>,
    /// The code that runs after the frame is gone.
    pub epilogues: Vec<Range<u32>>,
    pub call_sites: Vec<CallSite>,
    /// Where each of [`Function::label_symbols`] is.
    pub labels: Vec<(SymbolId, u32)>,
    /// Offsets, each with the instruction of the IR that the code from there on is for.
    pub rows: Vec<(u32, u32)>,
    /// If it counts: where its slot leads at first, and each distance to a rare path with its site.
    pub body: u32,
    pub sites: Vec<(u32, u32)>,
    pub findings: Option<Findings>,
}

/// What a distance in the code leads to.
#[derive(Clone, Copy)]
enum Target {
    Near(u32),
    Far(u32),
    Pool(i32),
    Tables,
}

/// A block in its place.
#[derive(Clone, Copy)]
struct Piece {
    block: u32,
    /// How many of the jumps from it on are replaced by the blocks that they lead to.
    copies: usize,
    /// The block that comes next.
    next: u32,
    is_aligned: bool,
}

#[derive(Default)]
pub struct Layout {
    /// By block.
    pub fragments: Vec<Fragment>,
    order: Vec<u32>,
    pieces: Vec<Piece>,
    /// By block: where a jump to it goes, its offset if every jump were long, and its true offset.
    destinations: Vec<u32>,
    bounds: Vec<u32>,
    offsets: Vec<u32>,
    distances: Vec<(u32, Target)>,
    invokes: Vec<(u32, Unwind)>,
}

impl Layout {
    /// `code` has the prologue.
    pub fn join(&mut self, body: &Assembler, function: &Function, flow: &mut Flow, code: &mut Code) {
        code.relocations.clear();
        code.epilogues.clear();
        code.rows.clear();
        self.skip_empty_blocks();
        self.arrange(flow, if function.counted.is_some() { COUNT_SIZE } else { 0 });
        self.measure();
        self.offsets.clear();
        self.offsets.resize(self.fragments.len(), 0);
        for index in 0..self.pieces.len() {
            self.write(self.pieces[index], body, code);
        }
        counters::close(code, function);
        code.size = code.assembler.here();
        self.finish(body, function, flow, code);
    }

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
    fn arrange(&mut self, flow: &mut Flow, counting: usize) {
        flow.lay_out(&mut self.order);
        self.order.retain(|&block| block == 0 || self.destinations[block as usize] == block);
        self.pieces.clear();
        for (index, &block) in self.order.iter().enumerate() {
            let (next, info) = (self.order.get(index + 1).copied().unwrap_or(u32::MAX), &flow.blocks[block as usize]);
            let copies = if info.is_rare { 0 } else { self.copies_after(block, next, counting) };
            let is_aligned = info.is_header && !info.has_inner_loop && info.frequency >= 2.0;
            self.pieces.push(Piece { block, copies, next, is_aligned });
        }
    }

    /// A block, and those that it goes on to with no choice.
    fn way_from(&self, block: u32) -> impl Iterator<Item = u32> {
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

    /// Two places are never further apart than their bounds.
    fn measure(&mut self) {
        const LONGEST_EPILOGUE: u32 = 23;
        self.bounds.resize(self.fragments.len(), 0);
        let mut bound = 0;
        for &Piece { block, copies, next, is_aligned } in &self.pieces {
            bound += if is_aligned { LOOP_ALIGN - 1 } else { 0 };
            self.bounds[block as usize] = bound;
            let mut exit = Exit::None;
            for fragment in self.way_from(block).take(1 + copies).map(|it| &self.fragments[it as usize]) {
                (bound, exit) = (bound + fragment.bytes.len() as u32, fragment.exit);
            }
            bound += match exit {
                Exit::None | Exit::Dispatch => 0,
                Exit::Jump(target) => 5 * u32::from(target != next),
                Exit::Branch(_, taken, other) => 6 + 5 * u32::from(taken != next && other != next),
                Exit::Return | Exit::TailCall(_) => LONGEST_EPILOGUE,
            };
        }
    }

    fn write(&mut self, Piece { block, copies, next, is_aligned }: Piece, body: &Assembler, code: &mut Code) {
        if is_aligned {
            pad(&mut code.assembler);
        }
        let start = code.assembler.here();
        self.offsets[block as usize] = start;
        let mut exit = Exit::Jump(block);
        for _ in 0..=copies {
            if let Exit::Jump(target) = exit {
                exit = self.write_fragment(target, body, code);
            }
        }
        let out = &mut code.assembler;
        let bound = self.bounds[block as usize] + (out.here() - start);
        match exit {
            Exit::None | Exit::Dispatch => {}
            Exit::Jump(target) if target == next => {}
            Exit::Jump(target) => self.jump(out, None, target, bound),
            Exit::Branch(condition, taken, other) => {
                // If it needs two jumps, the first should be the one that goes on round a loop.
                let is_negated = taken == next
                    || (other != next
                        && self.offsets[taken as usize] <= self.offsets[other as usize]
                        && self.offsets[other as usize] != 0);
                let (taken, other) = if is_negated { (other, taken) } else { (taken, other) };
                self.jump(out, Some(condition.negated_if(is_negated)), taken, bound);
                if other != next {
                    self.jump(out, None, other, bound);
                }
            }
            Exit::Return | Exit::TailCall(_) => {
                code.frame.close(out);
                let start = out.here();
                match exit {
                    Exit::TailCall(Some(symbol)) => out.branch_to_symbol(0xe9, symbol),
                    Exit::TailCall(None) => out.emit(op(0xff, false), 4, Place::Register(R10)),
                    _ => out.bytes.push(0xc3), // ret
                }
                code.epilogues.push(start..out.here());
                if let Some((offset, Fixup::Relocation(kind, symbol, addend))) = out.fixups.pop() {
                    code.relocations.push((offset, kind, symbol, addend));
                }
            }
        }
    }

    fn write_fragment(&mut self, block: u32, body: &Assembler, code: &mut Code) -> Exit {
        let Fragment { bytes, fixups, exit } = &self.fragments[block as usize];
        let start = code.assembler.here();
        code.assembler.put(&body.bytes[indices(bytes)]);
        for &(offset, fixup) in &body.fixups[indices(fixups)] {
            let offset = start + (offset - bytes.start);
            match fixup {
                Fixup::Relocation(kind, symbol, addend) => code.relocations.push((offset, kind, symbol, addend)),
                Fixup::Pool(within) => self.distances.push((offset, Target::Pool(within))),
                Fixup::Tables => self.distances.push((offset, Target::Tables)),
                Fixup::Invoke(unwind) => self.invokes.push((offset, unwind)),
                Fixup::Due(site) => code.sites.push((offset, site)),
                Fixup::Mark(instruction) => {
                    code.rows.pop_if(|last| last.0 == offset);
                    code.rows.push((offset, instruction));
                }
            }
        }
        *exit
    }

    /// `bound` is that of the end of the fragment.
    fn jump(&mut self, out: &mut Assembler, condition: Option<Condition>, target: u32, bound: u32) {
        let is_near = match self.offsets[target as usize] {
            0 => self.bounds[target as usize] - bound <= 127,
            placed => out.here() + 2 - placed <= 128,
        };
        match (is_near, condition) {
            (true, _) => out.put(&[condition.map_or(0xeb, |it| 0x70 | it.0), 0]),
            (false, Some(Condition(code))) => out.put(&[0x0f, 0x80 | code, 0, 0, 0, 0]),
            (false, None) => out.put(&[0xe9, 0, 0, 0, 0]),
        }
        self.distances.push(if is_near {
            (out.here() - 1, Target::Near(target))
        } else {
            (out.here() - 4, Target::Far(target))
        });
    }

    /// A jump table holds distances from the start of all the tables.
    fn finish(&mut self, body: &Assembler, function: &Function, flow: &Flow, code: &mut Code) {
        let offset_of = |label| self.offsets[self.destinations[flow.block_of(label) as usize] as usize];
        let bytes = &mut code.assembler.bytes;
        let align = |bytes: &mut Vec<u8>, align: usize| {
            bytes.resize(bytes.len().next_multiple_of(align), 0xcc);
            bytes.len() as u32
        };
        let tables = align(bytes, if function.table_targets.is_empty() { 1 } else { 4 });
        bytes.extend(
            function.table_targets.iter().flat_map(|&label| offset_of(label).wrapping_sub(tables).to_le_bytes()),
        );
        code.align = if function.literals.is_empty() { 16 } else { 32 };
        let pool = align(
            bytes,
            if function.literals.is_empty() && body.constants.is_empty() { 1 } else { code.align as usize },
        );
        bytes.extend(function.literals.iter().flatten());
        bytes.extend(body.constants.iter().flat_map(|&number| u128::from(number).to_le_bytes()));

        for (at, target) in self.distances.drain(..) {
            let end = match target {
                Target::Near(block) => {
                    bytes[at as usize] = self.offsets[block as usize].wrapping_sub(at + 1) as u8;
                    continue;
                }
                Target::Far(block) => self.offsets[block as usize],
                Target::Pool(offset) => pool.wrapping_add_signed(offset),
                Target::Tables => tables,
            };
            bytes[at as usize..][..4].copy_from_slice(&end.wrapping_sub(at + 4).to_le_bytes());
        }
        code.labels.clear();
        code.labels.extend(function.label_symbols.iter().map(|&(symbol, label)| (symbol, offset_of(label))));
        // The unwinder looks up the byte before a return address.
        let site = |(end, Unwind { pad, action })| CallSite { code: end - 1..end, pad: offset_of(pad), action };
        code.call_sites.clear();
        code.call_sites.extend(self.invokes.drain(..).map(site));
    }
}

/// With as few `nop`s as possible, since they run.
fn pad(out: &mut Assembler) {
    const NOPS: [&[u8]; 8] = [
        &[0x90],
        &[0x66, 0x90],
        &[0x0f, 0x1f, 0x00],
        &[0x0f, 0x1f, 0x40, 0x00],
        &[0x0f, 0x1f, 0x44, 0x00, 0x00],
        &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
        &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
        &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
    ];
    while let gap @ 1.. = out.here().wrapping_neg() % LOOP_ALIGN {
        out.put(NOPS[(gap as usize).min(NOPS.len()) - 1]);
    }
}
