//! Puts a function's blocks together.
//!
//! They go in the order that `order.rs` finds, and most jumps between them fit two bytes.
//! The jump tables and the constants follow the code.

use std::ops::Range;

use super::counters::{self, COUNT_SIZE};
use super::encode::{Assembler, Condition, Fixup, Place, R10, op};
use super::frame::Frame;
use crate::compile::baseline::catch_tables::CallSite;
use crate::compile::baseline::code::Code;
use crate::compile::baseline::flow::Flow;
use crate::compile::baseline::lir::{Function, Unwind, indices};
use crate::compile::baseline::order::{self, Fragment, Order, Piece};

const LOOP_ALIGN: u32 = 16;

pub type Exit = order::Exit<Condition>;

/// A function as it is put together.
#[derive(Default)]
pub struct Draft {
    pub assembler: Assembler,
    pub frame: Frame,
    /// The code that runs after the frame is gone.
    pub epilogues: Vec<Range<u32>>,
    /// If it counts: each distance to a rare path, with its site.
    pub sites: Vec<(u32, u32)>,
    pub code: Code,
}

impl Draft {
    /// Completes its code.
    pub fn finish(&mut self) {
        std::mem::swap(&mut self.code.bytes, &mut self.assembler.bytes);
        super::unwind::describe(self);
    }
}

/// What a distance in the code leads to.
#[derive(Clone, Copy)]
enum Target {
    Near(u32),
    Far(u32),
    Pool(i32),
    Tables,
}

#[derive(Default)]
pub struct Layout {
    pub order: Order<Condition>,
    /// By block: its offset if every jump were long, and its true offset.
    bounds: Vec<u32>,
    offsets: Vec<u32>,
    distances: Vec<(u32, Target)>,
    invokes: Vec<(u32, Unwind)>,
}

impl Layout {
    /// `draft` has the prologue.
    pub fn join(&mut self, body: &Assembler, function: &Function, flow: &mut Flow, draft: &mut Draft) {
        draft.code.relocations.clear();
        draft.epilogues.clear();
        draft.code.rows.clear();
        self.order.arrange(flow, if function.counted.is_some() { COUNT_SIZE } else { 0 });
        self.measure();
        self.offsets.clear();
        self.offsets.resize(self.order.fragments.len(), 0);
        for index in 0..self.order.pieces.len() {
            self.write(self.order.pieces[index], body, draft);
        }
        counters::close(draft, function);
        draft.code.size = draft.assembler.here();
        self.finish(body, function, flow, draft);
        draft.finish();
    }

    /// Two places are never further apart than their bounds.
    fn measure(&mut self) {
        const LONGEST_EPILOGUE: u32 = 23;
        self.bounds.resize(self.order.fragments.len(), 0);
        let mut bound = 0;
        for &Piece { block, copies, next, is_aligned } in &self.order.pieces {
            bound += if is_aligned { LOOP_ALIGN - 1 } else { 0 };
            self.bounds[block as usize] = bound;
            let mut exit = Exit::None;
            for fragment in self.order.way_from(block).take(1 + copies).map(|it| &self.order.fragments[it as usize]) {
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

    fn write(&mut self, Piece { block, copies, next, is_aligned }: Piece, body: &Assembler, draft: &mut Draft) {
        if is_aligned {
            pad(&mut draft.assembler);
        }
        let start = draft.assembler.here();
        self.offsets[block as usize] = start;
        let mut exit = Exit::Jump(block);
        for _ in 0..=copies {
            if let Exit::Jump(target) = exit {
                exit = self.write_fragment(target, body, draft);
            }
        }
        let out = &mut draft.assembler;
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
                draft.frame.close(out);
                let start = out.here();
                match exit {
                    Exit::TailCall(Some(symbol)) => out.branch_to_symbol(0xe9, symbol),
                    Exit::TailCall(None) => out.emit(op(0xff, false), 4, Place::Register(R10)),
                    _ => out.bytes.push(0xc3), // ret
                }
                draft.epilogues.push(start..out.here());
                if let Some((offset, Fixup::Relocation(kind, symbol, addend))) = out.fixups.pop() {
                    draft.code.relocations.push((offset, kind, symbol, addend));
                }
            }
        }
    }

    fn write_fragment(&mut self, block: u32, body: &Assembler, draft: &mut Draft) -> Exit {
        let Fragment { bytes, fixups, exit } = &self.order.fragments[block as usize];
        let start = draft.assembler.here();
        draft.assembler.put(&body.bytes[indices(bytes)]);
        for &(offset, fixup) in &body.fixups[indices(fixups)] {
            let offset = start + (offset - bytes.start);
            match fixup {
                Fixup::Relocation(kind, symbol, addend) => draft.code.relocations.push((offset, kind, symbol, addend)),
                Fixup::Pool(within) => self.distances.push((offset, Target::Pool(within))),
                Fixup::Tables => self.distances.push((offset, Target::Tables)),
                Fixup::Invoke(unwind) => self.invokes.push((offset, unwind)),
                Fixup::Due(site) => draft.sites.push((offset, site)),
                Fixup::Mark(instruction) => {
                    draft.code.rows.pop_if(|last| last.0 == offset);
                    draft.code.rows.push((offset, instruction));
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
    fn finish(&mut self, body: &Assembler, function: &Function, flow: &Flow, draft: &mut Draft) {
        let offset_of = |label| self.offsets[self.order.destinations[flow.block_of(label) as usize] as usize];
        let bytes = &mut draft.assembler.bytes;
        let align = |bytes: &mut Vec<u8>, align: usize| {
            bytes.resize(bytes.len().next_multiple_of(align), 0xcc);
            bytes.len() as u32
        };
        let tables = align(bytes, if function.table_targets.is_empty() { 1 } else { 4 });
        bytes.extend(
            function.table_targets.iter().flat_map(|&label| offset_of(label).wrapping_sub(tables).to_le_bytes()),
        );
        draft.code.align = if function.literals.is_empty() { 16 } else { 32 };
        let pool = align(
            bytes,
            if function.literals.is_empty() && body.constants.is_empty() { 1 } else { draft.code.align as usize },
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
        draft.code.labels.clear();
        draft.code.labels.extend(function.label_symbols.iter().map(|&(symbol, label)| (symbol, offset_of(label))));
        // The unwinder looks up the byte before a return address.
        let site = |(end, Unwind { pad, action })| CallSite { code: end - 1..end, pad: offset_of(pad), action };
        draft.code.call_sites.clear();
        draft.code.call_sites.extend(self.invokes.drain(..).map(site));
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
