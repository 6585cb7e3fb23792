//! Puts a function's blocks together, in the order that `order.rs` finds. The literals follow the code.
//!
//! A test of one bit reaches 32 KiB, any other conditional branch 1 MiB, and a plain one 128 MiB. A conditional branch that
//! may fall short becomes its opposite, over a plain one.

use super::counters::{self, COUNT_SIZE};
use super::encode::{Assembler, B, BR, Fixup, IP0, RET, Test};
use super::frame::{Frame, LONGEST_EPILOGUE};
use crate::compile::baseline::catch_tables::CallSite;
use crate::compile::baseline::code::Code;
use crate::compile::baseline::flow::Flow;
use crate::compile::baseline::lir::{Function, Unwind, indices};
use crate::compile::baseline::order::{self, Fragment, Order, Piece};
use crate::compile::baseline::unwind::advance;
use crate::compile::baseline::{Result, refuse};

/// A call anywhere in it must still reach a veneer outside it.
const LARGEST_FUNCTION: u64 = 64 << 20;
/// Of the jumps that end a block.
const LONGEST_BRANCH: u32 = 12;

pub type Exit = order::Exit<Test>;

/// A function as it is put together.
#[derive(Default)]
pub struct Draft {
    pub assembler: Assembler,
    pub code: Code,
    /// The offset that the last rules for unwinding hold from.
    described: u32,
}

impl Draft {
    pub fn begin(&mut self, function: &Function) {
        self.assembler.begin(function);
        let Code { relocations, unwind_rules, call_sites, labels, rows, .. } = &mut self.code;
        relocations.clear();
        unwind_rules.clear();
        call_sites.clear();
        labels.clear();
        rows.clear();
        self.described = 0;
    }

    /// For rules that hold from here on.
    pub fn rules(&mut self) -> &mut Vec<u8> {
        let distance = self.assembler.here() - std::mem::replace(&mut self.described, self.assembler.here());
        if distance > 0 {
            advance(&mut self.code.unwind_rules, distance);
        }
        &mut self.code.unwind_rules
    }
}

#[derive(Default)]
pub struct Layout {
    pub order: Order<Test>,
    /// By block: its offset if every jump were long, and its true offset.
    bounds: Vec<u32>,
    offsets: Vec<u32>,
}

impl Layout {
    /// `draft` has the prologue.
    pub fn join(
        &mut self,
        body: &Assembler,
        function: &Function,
        flow: &mut Flow,
        frame: &Frame,
        draft: &mut Draft,
    ) -> Result<()> {
        self.order.arrange(flow, if function.counted.is_some() { COUNT_SIZE } else { 0 });
        if self.measure() > LARGEST_FUNCTION {
            return refuse("a function of over 64 MiB");
        }
        self.offsets.clear();
        self.offsets.resize(self.order.fragments.len(), 0);
        for index in 0..self.order.pieces.len() {
            self.write(self.order.pieces[index], body, frame, draft);
        }
        if counters::close(draft, function, frame) && self.finish(function, flow, draft) {
            Ok(())
        } else {
            refuse("a function whose code cannot reach its end")
        }
    }

    /// Two places are never further apart than their bounds. Gives that of the end.
    fn measure(&mut self) -> u64 {
        self.bounds.resize(self.order.fragments.len(), 0);
        let mut bound = 0;
        for &Piece { block, copies, .. } in &self.order.pieces {
            self.bounds[block as usize] = bound as u32;
            let mut exit = Exit::None;
            for fragment in self.order.way_from(block).take(1 + copies).map(|it| &self.order.fragments[it as usize]) {
                (bound, exit) = (bound + fragment.bytes.len() as u64, fragment.exit);
            }
            let is_end = matches!(exit, Exit::Return | Exit::TailCall(_));
            bound += u64::from(if is_end { LONGEST_EPILOGUE } else { LONGEST_BRANCH });
        }
        bound
    }

    fn write(&mut self, Piece { block, copies, next, .. }: Piece, body: &Assembler, frame: &Frame, draft: &mut Draft) {
        let out = &mut draft.assembler;
        let (start, mut exit) = (out.here(), Exit::Jump(block));
        self.offsets[block as usize] = start;
        for _ in 0..=copies {
            if let Exit::Jump(target) = exit {
                let Fragment { bytes, fixups, exit: its } = &self.order.fragments[target as usize];
                let shift = out.here().wrapping_sub(bytes.start);
                out.bytes.extend_from_slice(&body.bytes[indices(bytes)]);
                out.fixups.extend(body.fixups[indices(fixups)].iter().map(|it| (it.0.wrapping_add(shift), it.1)));
                exit = *its;
            }
        }
        let jump = |out: &mut Assembler, instruction, target| {
            out.note(Fixup::Jump(target));
            out.put(instruction);
        };
        match exit {
            Exit::None | Exit::Dispatch => {}
            Exit::Jump(target) if target == next => {}
            Exit::Jump(target) => jump(out, B, target),
            Exit::Branch(test, taken, other) => {
                // If it needs two jumps, the first should be the one that goes on round a loop.
                let [at_taken, at_other] = [taken, other].map(|block| self.offsets[block as usize]);
                let is_negated = taken == next || (other != next && at_taken <= at_other && at_other != 0);
                let (taken, other) = if is_negated { (other, taken) } else { (taken, other) };
                let bound = self.bounds[block as usize] + (out.here() - start);
                if bound.abs_diff(self.bounds[taken as usize]) < test.reach() {
                    jump(out, test.negated_if(is_negated).0, taken);
                } else {
                    out.skip_if(test.negated_if(!is_negated), |out| jump(out, B, taken));
                }
                if other != next {
                    jump(out, B, other);
                }
            }
            Exit::Return => frame.close(draft, |out| out.put(RET)),
            Exit::TailCall(Some(symbol)) => frame.close(draft, |out| out.branch_to_symbol(B, symbol)),
            Exit::TailCall(None) => frame.close(draft, |out| out.emit(BR, 0, IP0, 0)),
        }
    }

    /// Fails if something is out of reach. A jump table holds distances from its own start.
    fn finish(&self, function: &Function, flow: &Flow, Draft { assembler: out, code, .. }: &mut Draft) -> bool {
        let offset_of = |label| self.offsets[self.order.destinations[flow.block_of(label) as usize] as usize];
        let (pool, mut reaches, mut has_pool) = (out.here().next_multiple_of(16), true, false);
        for index in 0..out.fixups.len() {
            match out.fixups[index] {
                (at, Fixup::Relocation(kind, symbol, addend)) => code.relocations.push((at, kind, symbol, addend)),
                (at, Fixup::Jump(block)) => reaches &= out.aim(at, self.offsets[block as usize]),
                (at, Fixup::Literal(index)) => (reaches, has_pool) = (reaches & out.aim(at, pool + 16 * index), true),
                (at, Fixup::Entry(label, position)) => {
                    let distance = offset_of(label).wrapping_sub(at - 4 * position);
                    out.bytes[at as usize..][..4].copy_from_slice(&distance.to_le_bytes());
                }
                // The unwinder looks up the byte before a return address.
                (end, Fixup::Invoke(Unwind { pad, action })) => {
                    code.call_sites.push(CallSite { code: end - 4..end, pad: offset_of(pad), action });
                }
                (at, Fixup::Mark(instruction)) => {
                    code.rows.pop_if(|last| last.0 == at);
                    code.rows.push((at, instruction));
                }
                (_, Fixup::Due(_)) => {}
            }
        }
        (code.size, code.align) = (out.here(), 16);
        if has_pool {
            out.bytes.resize(pool as usize, 0);
            out.bytes.extend(function.literals.iter().flat_map(|literal| &literal[..16]));
        }
        code.labels.extend(function.label_symbols.iter().map(|&(symbol, label)| (symbol, offset_of(label))));
        std::mem::swap(&mut code.bytes, &mut out.bytes);
        reaches
    }
}
