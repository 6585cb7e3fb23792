//! The blocks of the low-level IR: its edges, its loops, how often each block runs, and the order to lay them out in.
//!
//! The instructions come in reverse post-order, so an edge closes a loop exactly when it leads backwards, and one pass
//! forwards sees a block after all that leads into it from outside its own loop.
//!
//! Frequencies are guesses. They decide which variables get registers and which jumps are taken, never what is right.

use std::collections::BinaryHeap;
use std::ops::Range;

use super::lir::{Function, Inst, Label, indices, run};

/// How often a loop is taken to repeat.
const ITERATIONS: f32 = 8.0;
/// The share of an edge that leads to a trap or a landing pad.
const RARE: f32 = 1.0 / 2048.0;
/// Sums of frequencies stay exact enough within these.
const FREQUENCIES: Range<f32> = 1e-6..1e9;
const NO_BLOCK: u32 = u32::MAX;

#[derive(Clone, Default)]
pub struct Block {
    /// Of its instructions. There may be none.
    pub positions: Range<u32>,
    /// For each entry into the function. Zero if nothing is known to reach it.
    pub frequency: f32,
    /// Only traps and exceptions lead here.
    pub is_rare: bool,
    pub is_header: bool,
    /// It is the header of a loop that holds others.
    pub has_inner_loop: bool,
    /// How many loops it is in.
    depth: u32,
    /// The header of the innermost loop around it, which for a header is not its own.
    parent: u32,
    /// Every way on from it ends in a trap.
    is_doomed: bool,
    successors: Range<u32>,
    predecessors: Range<u32>,
    /// The edges that have to be laid out before it.
    waiting: u32,
}

#[derive(Clone, Copy)]
struct Edge {
    to: u32,
    share: f32,
}

#[derive(Default)]
pub struct Flow {
    pub blocks: Vec<Block>,
    /// By label, for those that are referred to.
    labelled: Vec<u32>,
    edges: Vec<Edge>,
    sources: Vec<u32>,
    /// By block, for one step of the analysis at a time.
    marks: Vec<u32>,
    stack: Vec<u32>,
    ready: BinaryHeap<(u64, u32)>,
}

impl Flow {
    pub fn analyse(&mut self, function: &Function) {
        let hub = self.cut(function);
        self.edges.clear();
        if self.blocks.len() == 1 {
            self.blocks[0].frequency = 1.0;
            return;
        }
        self.link(function, hub);
        self.find_loops();
        self.weigh();
    }

    pub fn block_of(&self, label: Label) -> u32 {
        self.labelled[label as usize]
    }

    /// By block, whether its address is taken or it is a landing pad.
    pub fn indirect_targets(&self, function: &Function) -> Vec<bool> {
        let pads = function.insts.iter().filter_map(|inst| match inst {
            Inst::Call { unwind, .. } => unwind.map(|unwind| unwind.pad),
            _ => None,
        });
        let mut are_targets = vec![false; self.blocks.len()];
        for label in function.label_symbols.iter().map(|it| it.1).chain(pads) {
            are_targets[self.block_of(label) as usize] = true;
        }
        are_targets
    }

    #[inline]
    pub fn predecessors(&self, block: u32) -> &[u32] {
        &self.sources[indices(&self.blocks[block as usize].predecessors)]
    }

    pub fn successors(&self, block: u32) -> impl Iterator<Item = u32> {
        self.edges[indices(&self.blocks[block as usize].successors)].iter().map(|edge| edge.to)
    }

    /// Guesses how many instructions run for a call, and for each time that an [`Inst::Count`] does.
    pub fn estimate_work(&self, function: &Function) -> (u32, Vec<u32>) {
        let (mut of_call, mut by_header) = (0.0, Vec::new());
        for (block, index) in self.blocks.iter().zip(0..) {
            let work = block.frequency * block.positions.len() as f32;
            match if block.is_header { index } else { block.parent } {
                NO_BLOCK => of_call += work,
                header => {
                    by_header.resize(self.blocks.len(), 0.0);
                    by_header[header as usize] += work / self.blocks[header as usize].frequency.max(FREQUENCIES.start);
                }
            }
        }
        let mut of_iterations = Vec::new();
        for (block, work) in self.blocks.iter().zip(by_header) {
            let counts = function.insts[indices(&block.positions)].iter().filter(|it| matches!(it, Inst::Count(_)));
            of_iterations.extend(counts.map(|_| work as u32));
        }
        (of_call as u32, of_iterations)
    }

    /// Gives the *hub*: an empty block that all indirect jumps pass through, so that their edges are not a product.
    fn cut(&mut self, function: &Function) -> Option<u32> {
        self.blocks.clear();
        self.labelled.clear();
        self.labelled.resize(function.references.len(), NO_BLOCK);
        let (mut start, mut hub) = (0, None);
        let mut end_block = |blocks: &mut Vec<Block>, end: u32, even_if_empty: bool| {
            if end > start || even_if_empty {
                blocks.push(Block { positions: start..end, parent: NO_BLOCK, ..Block::default() });
            }
            start = end;
        };
        for (inst, position) in function.insts.iter().zip(0..) {
            match *inst {
                Inst::Label(label) if function.references[label as usize] > 0 => {
                    end_block(&mut self.blocks, position, false);
                    self.labelled[label as usize] = self.blocks.len() as u32;
                }
                Inst::JumpTo(_) if hub.is_none() => {
                    end_block(&mut self.blocks, position + 1, false);
                    hub = Some(self.blocks.len() as u32);
                    end_block(&mut self.blocks, position + 1, true);
                }
                Inst::Branch { .. }
                | Inst::Jump(_)
                | Inst::Table { .. }
                | Inst::JumpTo(_)
                | Inst::Return { .. }
                | Inst::Trap => {
                    end_block(&mut self.blocks, position + 1, false);
                }
                Inst::Call { is_tail, unwind, .. } if is_tail || unwind.is_some() => {
                    end_block(&mut self.blocks, position + 1, false);
                }
                _ => {}
            }
        }
        end_block(&mut self.blocks, function.insts.len() as u32, false);
        hub
    }

    fn link(&mut self, function: &Function, hub: Option<u32>) {
        let Flow { blocks, labelled, edges, sources, marks, .. } = self;
        let count = blocks.len() as u32;
        marks.clear();
        marks.resize(blocks.len(), NO_BLOCK);
        for index in 0..count {
            let (first, last) =
                (edges.len() as u32, &function.insts[blocks[index as usize].positions.end as usize - 1]);
            let mut add = |to: u32, share: f32| {
                if to < count && std::mem::replace(&mut marks[to as usize], index) != index {
                    edges.push(Edge { to, share });
                }
            };
            let block_of = |label: Label| labelled[label as usize];
            match *last {
                _ if hub == Some(index) => function.label_symbols.iter().for_each(|it| add(block_of(it.1), 1.0)),
                Inst::JumpTo(_) => hub.into_iter().for_each(|hub| add(hub, 1.0)),
                Inst::Branch { chance, target, .. } => {
                    add(block_of(target), f32::from(chance) + 0.5);
                    add(index + 1, 255.5 - f32::from(chance));
                }
                Inst::Jump(target) => add(block_of(target), 1.0),
                Inst::Table { first, count, .. } => {
                    function.table_targets[run(first, count)].iter().for_each(|&target| add(block_of(target), 1.0));
                }
                Inst::Call { unwind: Some(unwind), .. } => {
                    add(block_of(unwind.pad), RARE * RARE);
                    add(index + 1, 1.0);
                }
                Inst::Trap => blocks[index as usize].is_doomed = true,
                Inst::Return { .. } | Inst::Call { is_tail: true, .. } => {}
                _ => add(index + 1, 1.0),
            }
            blocks[index as usize].successors = first..edges.len() as u32;
        }

        // The predecessors, by a counting sort.
        edges.iter().for_each(|edge| blocks[edge.to as usize].predecessors.end += 1);
        let mut next = 0;
        for block in blocks.iter_mut() {
            let length = std::mem::replace(&mut block.predecessors, next..next).end;
            next += length;
        }
        sources.resize(edges.len(), 0);
        for index in 0..count {
            for edge in &edges[indices(&blocks[index as usize].successors)] {
                let to = &mut blocks[edge.to as usize];
                sources[to.predecessors.end as usize] = index;
                to.predecessors.end += 1;
                to.is_header |= edge.to <= index;
            }
        }
    }

    /// From the innermost loop out, each by walking back from its latches. A loop that is done counts as its header.
    fn find_loops(&mut self) {
        let Flow { blocks, sources, marks: outermost, stack, .. } = self;
        if !blocks.iter().any(|block| block.is_header) {
            return;
        }
        outermost.iter_mut().zip(0..).for_each(|(mark, index)| *mark = index);
        for header in (0..blocks.len() as u32).rev() {
            if !blocks[header as usize].is_header {
                continue;
            }
            stack.extend_from_slice(&sources[indices(&blocks[header as usize].predecessors)]);
            while let Some(mut block) = stack.pop() {
                while let above = outermost[block as usize]
                    && above != block
                {
                    outermost[block as usize] = outermost[above as usize];
                    block = above;
                }
                if block > header {
                    (outermost[block as usize], blocks[block as usize].parent) = (header, header);
                    blocks[header as usize].has_inner_loop |= blocks[block as usize].is_header;
                    stack.extend_from_slice(&sources[indices(&blocks[block as usize].predecessors)]);
                }
            }
        }
        for index in 0..blocks.len() {
            let around = blocks.get(blocks[index].parent as usize).map_or(0, |header| header.depth);
            blocks[index].depth = around + u32::from(blocks[index].is_header);
        }
    }

    fn weigh(&mut self) {
        let Flow { blocks, edges, .. } = self;
        for index in (0..blocks.len()).rev() {
            let out = &edges[indices(&blocks[index].successors)];
            blocks[index].is_doomed |= !out.is_empty() && out.iter().all(|edge| blocks[edge.to as usize].is_doomed);
            blocks[index].is_rare = index > 0;
        }
        blocks[0].frequency = 1.0;
        for index in 0..blocks.len() {
            // A loop with many exits would otherwise give off more than went in.
            let most = blocks.get(blocks[index].parent as usize).map_or(1.0, |header| header.frequency);
            let block = &mut blocks[index];
            if block.frequency == 0.0 {
                continue;
            }
            let repeats = if block.is_header { ITERATIONS } else { 1.0 };
            block.frequency = (block.frequency.min(most) * repeats).clamp(FREQUENCIES.start, FREQUENCIES.end);
            let Block { frequency, depth, is_rare, .. } = *block;
            let out = &mut edges[indices(&block.successors)];
            let mut total = 0.0;
            for edge in out.iter_mut() {
                let to = &blocks[edge.to as usize];
                let is_exit = to.depth - u32::from(to.is_header && edge.to as usize > index) < depth;
                edge.share *= if to.is_doomed {
                    RARE
                } else if is_exit {
                    1.0 / ITERATIONS
                } else {
                    1.0
                };
                total += edge.share;
            }
            let is_choice = out.len() == 2;
            for edge in out.iter().filter(|edge| edge.to as usize > index) {
                let (to, share) = (&mut blocks[edge.to as usize], edge.share / total);
                to.frequency += frequency * share;
                to.is_rare &= is_rare || (is_choice && share < 8.0 * RARE);
                to.waiting += u32::from(!is_rare);
            }
            if let [first, second] = out
                && first.share > second.share
            {
                std::mem::swap(first, second);
            }
        }
    }

    /// The order for the code. A block follows all the usual ways into it, and its likeliest successor follows it if it
    /// can. Loops are finished before they are left, and what is rare comes last.
    pub fn lay_out(&mut self, order: &mut Vec<u32>) {
        const PLACED: u32 = u32::MAX;
        let Flow { blocks, edges, ready, .. } = self;
        order.clear();
        ready.push((0, 0));
        let mut recency = 0;
        while let Some((_, index)) = ready.pop() {
            order.push(index);
            blocks[index as usize].waiting = PLACED;
            for edge in edges[indices(&blocks[index as usize].successors)].iter().filter(|edge| edge.to > index) {
                let to = &mut blocks[edge.to as usize];
                to.waiting -= 1;
                if to.waiting == 0 && !to.is_rare {
                    recency += 1;
                    ready.push((u64::from(to.depth) << 32 | recency, edge.to));
                }
            }
        }
        let is_left = |block: &Block| block.waiting != PLACED && !block.predecessors.is_empty();
        order.extend(blocks.iter().zip(0..).filter(|(block, _)| is_left(block)).map(|(_, index)| index));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each block has two successors, or one, or with none it returns. One that leads to itself alone traps.
    fn flow_of(blocks: &[&[Label]]) -> Flow {
        let mut function = Function { references: vec![1; blocks.len()], ..Function::default() };
        for (&successors, label) in blocks.iter().zip(0..) {
            function.insts.push(Inst::Label(label));
            function.insts.push(match *successors {
                [] => Inst::Return { first: 0, count: 0 },
                [only] if only == label => Inst::Trap,
                [only] => Inst::Jump(only),
                [_next, target, ..] => Inst::Branch { when: true, chance: 128, target },
            });
        }
        let mut flow = Flow::default();
        flow.analyse(&function);
        flow
    }

    fn order_of(blocks: &[&[Label]]) -> Vec<u32> {
        let mut order = Vec::new();
        flow_of(blocks).lay_out(&mut order);
        order
    }

    #[test]
    fn loops_nest_and_multiply() {
        let flow = flow_of(&[&[1], &[2], &[3, 2], &[4, 1], &[]]);
        assert_eq!(Vec::from_iter(flow.blocks.iter().map(|block| block.depth)), [0, 1, 2, 1, 0]);
        assert!(flow.blocks[1].has_inner_loop && !flow.blocks[2].has_inner_loop);
        let frequency = |block: usize| flow.blocks[block].frequency;
        assert_eq!([frequency(1), frequency(2)], [ITERATIONS, ITERATIONS * ITERATIONS]);
        assert!(frequency(3) <= frequency(1) && frequency(4) <= 1.0 && frequency(4) > 0.5);
    }

    #[test]
    fn work_is_that_of_the_innermost_loop_or_else_of_the_call() {
        let mut function = Function { references: vec![1; 2], ..Function::default() };
        function.insts.extend([Inst::Nothing; 10]);
        function.insts.extend([Inst::Label(0), Inst::Count(0), Inst::Branch { when: true, chance: 128, target: 0 }]);
        function.insts.extend([Inst::Nothing; 1000].into_iter().chain([Inst::Return { first: 0, count: 0 }]));
        let mut flow = Flow::default();
        flow.analyse(&function);
        let (of_call, of_iterations) = flow.estimate_work(&function);
        assert!((500..=1011).contains(&of_call) && of_iterations == [3]);
    }

    #[test]
    fn a_loop_is_laid_out_before_its_exit() {
        assert_eq!(order_of(&[&[1], &[2, 3], &[], &[1]]), [0, 1, 3, 2]);
    }

    #[test]
    fn the_way_to_a_trap_comes_last() {
        assert_eq!(order_of(&[&[1, 3], &[2], &[2], &[]]), [0, 3, 1, 2]);
    }

    #[test]
    fn a_loop_with_two_ways_in_loses_no_block() {
        let mut order = order_of(&[&[1, 2], &[2], &[3, 1], &[]]);
        order.sort_unstable();
        assert_eq!(order, [0, 1, 2, 3]);
    }
}
