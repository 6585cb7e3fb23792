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

#[derive(Clone, Copy, Default)]
struct Visit {
    /// The variable that the block mentions, and the one that lives at its end. Both count from one.
    mentioned: Var,
    live_out: Var,
    /// From where the former would live on to the end.
    last_mention: u32,
}

#[derive(Default)]
pub struct Ranges {
    /// A run for each variable, in no order.
    pub segments: Vec<Segment>,
    pub budget: usize,
    visits: Vec<Visit>,
    /// The blocks at whose start the variable lives.
    stack: Vec<u32>,
}

impl Ranges {
    pub fn reset(&mut self, function: &Function, flow: &Flow) {
        self.segments.clear();
        self.visits.clear();
        self.visits.resize(flow.blocks.len(), Visit::default());
        self.budget = if function.can_return_twice { 0 } else { BUDGET_FOR_EACH_POSITION * function.insts.len() };
    }

    /// Gives a run of the segments, or nothing if the budget is spent. An assignment that nothing reads is dropped.
    pub fn find(
        &mut self,
        var: Var,
        liveness: &Liveness,
        function: &mut Function,
        flow: &Flow,
    ) -> Option<Range<usize>> {
        const COST_OF_AN_EDGE: usize = 4;
        if self.budget == 0 {
            return None;
        }
        let Ranges { segments, visits, stack, .. } = self;
        let (first, stamp, mut cost) = (segments.len(), var + 1, 0);
        let mut add = |segment: Segment| {
            cost += segment.len();
            match segments[first..].last_mut() {
                Some(last) if last.start == segment.end => last.start = segment.start,
                Some(last) if last.end == segment.start => last.end = segment.end,
                _ => segments.push(segment),
            }
        };
        let span_at = |index: u32| (index != 0).then(|| liveness.spans[index as usize]);
        let spans = || std::iter::successors(span_at(liveness.lives[var as usize].spans), |span| span_at(span.next));

        // They come in the order of their positions.
        for Span { block, definition, last_use, .. } in spans() {
            let visit = &mut visits[block as usize];
            (visit.mentioned, visit.last_mention) = (stamp, definition.max(last_use));
            if definition == 0 {
                add(flow.blocks[block as usize].positions.start..last_use);
                stack.push(block);
            } else if last_use != 0 {
                add(definition..last_use);
            }
        }
        let mut edges = 0;
        while let Some(entered) = stack.pop() {
            edges += flow.predecessors(entered).len();
            for &block in flow.predecessors(entered) {
                let (visit, positions) = (&mut visits[block as usize], &flow.blocks[block as usize].positions);
                if std::mem::replace(&mut visit.live_out, stamp) == stamp {
                    continue;
                } else if visit.mentioned == stamp {
                    add(visit.last_mention..positions.end);
                } else {
                    add(positions.clone());
                    stack.push(block);
                }
            }
        }
        for Span { block, definition, .. } in spans().filter(|span| span.last_use == 0) {
            match &mut function.insts[definition as usize] {
                _ if visits[block as usize].live_out == stamp => {}
                inst @ &mut Inst::Assign { from, .. } => *inst = Inst::Keep(from),
                _ => add(definition..definition + 1),
            }
        }
        self.budget = self.budget.saturating_sub(cost + COST_OF_AN_EDGE * edges);
        Some(first..self.segments.len())
    }
}
