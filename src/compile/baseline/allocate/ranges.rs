//! The exact positions at which a global variable lives.
//!
//! From each block that needs the variable from before, the search goes back through predecessors until it meets a block
//! that mentions it. That costs as much as the range is large, and all ranges together can be a product of variables and
//! blocks. So there is a budget, in proportion to the function, and a variable that comes too late gets no range.

use std::ops::Range;

use super::liveness::{Liveness, Span};
use crate::compile::baseline::flow::Flow;
use crate::compile::baseline::lir::{Function, Inst, Var};

/// How many variables may live at the average position.
const BUDGET_FOR_EACH_POSITION: usize = 256;

/// The positions of instructions *after* which a variable lives. So one may begin where another has its last use.
pub type Segment = Range<u32>;

/// Where one variable lives.
#[derive(Clone)]
pub struct LiveRange {
    /// A run of [`Ranges::segments`], in no order.
    pub segments: Range<usize>,
    pub length: u32,
}

/// A block, with what the search has found there. Variables count from one.
#[derive(Clone, Copy)]
struct Visit {
    start: u32,
    end: u32,
    /// The variable that the block mentions, and from where that would live on to the end.
    mentioned: Var,
    last_mention: u32,
    /// The variable that lives at its end.
    live_out: Var,
}

#[derive(Default)]
pub struct Ranges {
    pub segments: Vec<Segment>,
    pub budget: usize,
    visits: Vec<Visit>,
    own_spans: Vec<Span>,
    /// The blocks at whose start the variable lives.
    stack: Vec<u32>,
}

impl Ranges {
    pub fn reset(&mut self, function: &Function, flow: &Flow) {
        self.segments.clear();
        self.visits.clear();
        self.visits.extend(flow.blocks.iter().map(|block| {
            let Range { start, end } = block.positions;
            Visit { start, end, mentioned: 0, last_mention: 0, live_out: 0 }
        }));
        self.budget = if function.can_return_twice { 0 } else { BUDGET_FOR_EACH_POSITION * function.insts.len() };
    }

    /// Gives nothing if the budget is spent. An assignment that nothing reads is dropped.
    #[inline(never)]
    pub fn find(&mut self, var: Var, liveness: &Liveness, function: &mut Function, flow: &Flow) -> Option<LiveRange> {
        const COST_OF_AN_EDGE: usize = 4;
        if self.budget == 0 {
            return None;
        }
        let Ranges { segments, visits, stack, own_spans, budget } = self;
        own_spans.clear();
        let (visits, first, stamp) = (&mut visits[..], segments.len(), var + 1);
        // Blocks are often met in the reverse of their order, and then make one segment.
        let (mut open, mut length, mut edges) = (0..0, 0, 0);
        let mut add = |start: u32, end: u32| {
            length += end - start;
            if end == open.start {
                open.start = start;
            } else if let closed = std::mem::replace(&mut open, start..end)
                && !closed.is_empty()
            {
                segments.push(closed);
            }
        };
        let span_at = |index: u32| (index != 0).then(|| liveness.spans[index as usize]);
        let spans = std::iter::successors(span_at(liveness.lives[var as usize].spans), |span| span_at(span.next));

        // They come in the order of their positions, and are searched from in the reverse.
        for span @ Span { block, definition, last_use, .. } in spans {
            let visit = &mut visits[block as usize];
            (visit.mentioned, visit.last_mention) = (stamp, definition.max(last_use));
            own_spans.push(span);
        }
        for &Span { block, definition, last_use, .. } in own_spans.iter().rev().filter(|span| span.last_use != 0) {
            add(if definition == 0 { visits[block as usize].start } else { definition }, last_use);
            let mut next = (definition == 0).then_some(block);
            while let Some(entered) = next.take().or_else(|| stack.pop()) {
                let predecessors = flow.predecessors(entered);
                edges += predecessors.len();
                for &block in predecessors.iter().rev() {
                    let visit = &mut visits[block as usize];
                    if std::mem::replace(&mut visit.live_out, stamp) == stamp {
                        continue;
                    } else if visit.mentioned == stamp {
                        add(visit.last_mention, visit.end);
                    } else {
                        add(visit.start, visit.end);
                        stack.extend(next.replace(block));
                    }
                }
            }
        }
        for &Span { block, definition, .. } in own_spans.iter().filter(|span| span.last_use == 0) {
            match &mut function.insts[definition as usize] {
                _ if visits[block as usize].live_out == stamp => {}
                inst @ &mut Inst::Assign { from, .. } => *inst = Inst::Keep(from),
                _ => add(definition, definition + 1),
            }
        }
        segments.push(open);
        *budget = budget.saturating_sub(length as usize + COST_OF_AN_EDGE * edges);
        Some(LiveRange { segments: first..segments.len(), length })
    }
}
