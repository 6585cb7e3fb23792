//! Which blocks dominate which: `a` dominates `b` if every way from the entry to `b` leads through `a`.
//!
//! This is Lengauer and Tarjan's algorithm, in its simple form, with stacks of its own in place of recursion. A depth-first
//! search numbers the blocks. A block's *semidominator* is the earliest block from which a way leads to it through later
//! blocks only, and its immediate dominator follows from those. The tree of immediate dominators is then numbered so that
//! each block's descendants are a range, which makes a question two comparisons.

/// The edges of a graph whose nodes are numbered from 0.
#[derive(Default)]
pub struct Edges {
    /// Where each node's neighbours begin, and then where the last one's end.
    starts: Vec<u32>,
    neighbours: Vec<u32>,
}

impl Edges {
    /// Each node's neighbours keep the order in which they come.
    pub fn fill(&mut self, nodes: u32, edges: impl DoubleEndedIterator<Item = (u32, u32)> + Clone) {
        self.starts.clear();
        self.starts.resize(nodes as usize + 1, 0);
        for (node, _) in edges.clone() {
            self.starts[node as usize] += 1;
        }
        let mut total = 0;
        for end in &mut self.starts {
            total += *end;
            *end = total;
        }
        self.neighbours.resize(total as usize, 0);
        for (node, neighbour) in edges.rev() {
            self.starts[node as usize] -= 1;
            self.neighbours[self.starts[node as usize] as usize] = neighbour;
        }
    }

    pub fn of(&self, node: u32) -> &[u32] {
        &self.neighbours[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }

    fn nodes(&self) -> usize {
        self.starts.len() - 1
    }
}

const NONE: u32 = u32::MAX;

/// A block that can be reached. Every field but the first is a position in the order of the search.
#[derive(Clone, Copy)]
struct Node {
    block: u32,
    parent: u32,
    semidominator: u32,
    dominator: u32,
    /// In the forest of nodes that have been dealt with, whose paths are shortened as they are walked.
    ancestor: u32,
    /// The node with the earliest semidominator on the way up to `ancestor`.
    best: u32,
    /// A list of the nodes whose semidominator this is.
    first_waiting: u32,
    next_waiting: u32,
    /// Its descendants in the dominator tree, itself included, have the numbers `number..number + descendants`.
    number: u32,
    descendants: u32,
}

#[derive(Default)]
pub struct Dominators {
    nodes: Vec<Node>,
    /// By block.
    positions: Vec<u32>,
    stack: Vec<(u32, u32)>,
}

impl Dominators {
    pub fn is_reachable(&self, block: u32) -> bool {
        self.positions[block as usize] != NONE
    }

    /// Every block dominates itself, and one that cannot be reached.
    pub fn dominates(&self, a: u32, b: u32) -> bool {
        let node = |block: u32| self.nodes.get(self.positions[block as usize] as usize);
        match (node(a), node(b)) {
            (Some(a), Some(b)) => b.number.wrapping_sub(a.number) < a.descendants,
            (_, b) => b.is_none(),
        }
    }

    /// Block 0 is the entry.
    pub fn compute(&mut self, successors: &Edges, predecessors: &Edges) {
        self.search(successors);
        for position in (1..self.nodes.len()).rev() {
            let Node { block, parent, .. } = self.nodes[position];
            let mut semidominator = parent;
            for &source in predecessors.of(block) {
                if self.is_reachable(source) {
                    let best = self.best_above(self.positions[source as usize]);
                    semidominator = semidominator.min(self.nodes[best as usize].semidominator);
                }
            }
            let next_waiting =
                std::mem::replace(&mut self.nodes[semidominator as usize].first_waiting, position as u32);
            self.nodes[position] = Node { semidominator, next_waiting, ancestor: parent, ..self.nodes[position] };

            let mut waiting = std::mem::replace(&mut self.nodes[parent as usize].first_waiting, NONE);
            while waiting != NONE {
                let best = self.best_above(waiting);
                let is_bypassed = self.nodes[best as usize].semidominator < parent;
                self.nodes[waiting as usize].dominator = if is_bypassed { best } else { parent };
                waiting = self.nodes[waiting as usize].next_waiting;
            }
        }
        for position in 1..self.nodes.len() {
            let Node { dominator, semidominator, .. } = self.nodes[position];
            if dominator != semidominator {
                self.nodes[position].dominator = self.nodes[dominator as usize].dominator;
            }
        }
        self.number_tree();
    }

    fn search(&mut self, successors: &Edges) {
        self.nodes.clear();
        self.positions.clear();
        self.positions.resize(successors.nodes(), NONE);
        self.stack.push((0, 0));
        while let Some((block, parent)) = self.stack.pop() {
            if self.is_reachable(block) {
                continue;
            }
            let position = self.nodes.len() as u32;
            self.positions[block as usize] = position;
            self.nodes.push(Node {
                block,
                parent,
                semidominator: position,
                dominator: 0,
                ancestor: NONE,
                best: position,
                first_waiting: NONE,
                next_waiting: NONE,
                number: 0,
                descendants: 1,
            });
            self.stack.extend(successors.of(block).iter().map(|&next| (next, position)));
        }
    }

    /// The node with the earliest semidominator between this one and the root of its tree in the forest.
    fn best_above(&mut self, position: u32) -> u32 {
        let mut below = position;
        while let Some(above) = self.nodes.get(self.nodes[below as usize].ancestor as usize)
            && above.ancestor != NONE
        {
            let above = self.nodes[below as usize].ancestor;
            self.stack.push((below, above));
            below = above;
        }
        while let Some((below, above)) = self.stack.pop() {
            let (own, Node { best, ancestor, .. }) = (self.nodes[below as usize].best, self.nodes[above as usize]);
            if self.nodes[best as usize].semidominator < self.nodes[own as usize].semidominator {
                self.nodes[below as usize].best = best;
            }
            self.nodes[below as usize].ancestor = ancestor;
        }
        self.nodes[position as usize].best
    }

    /// A dominator comes before those that it dominates, so this needs no search.
    fn number_tree(&mut self) {
        for position in (1..self.nodes.len()).rev() {
            let Node { dominator, descendants, .. } = self.nodes[position];
            // For now, the number is relative to the dominator's.
            self.nodes[position].number = self.nodes[dominator as usize].descendants;
            self.nodes[dominator as usize].descendants += descendants;
        }
        for position in 1..self.nodes.len() {
            self.nodes[position].number += self.nodes[self.nodes[position].dominator as usize].number;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reaches(successors: &Edges, avoided: u32, goal: u32) -> bool {
        let (mut seen, mut work) = (vec![false; successors.nodes()], vec![0]);
        while let Some(block) = work.pop() {
            if block != avoided && !std::mem::replace(&mut seen[block as usize], true) {
                work.extend(successors.of(block));
            }
        }
        seen[goal as usize]
    }

    #[test]
    fn it_agrees_with_the_definition_on_random_graphs() {
        let (mut random, mut dominators) = (fastrand::Rng::with_seed(1), Dominators::default());
        let (mut successors, mut predecessors) = (Edges::default(), Edges::default());
        for _ in 0..2000 {
            let blocks = random.u32(2..14);
            let edges =
                Vec::from_iter((0..random.u32(..3 * blocks)).map(|_| (random.u32(..blocks), random.u32(1..blocks))));
            successors.fill(blocks, edges.iter().copied());
            predecessors.fill(blocks, edges.iter().map(|&(from, to)| (to, from)));
            dominators.compute(&successors, &predecessors);
            for (a, b) in (0..blocks).flat_map(|a| (0..blocks).map(move |b| (a, b))) {
                assert_eq!(dominators.dominates(a, b), !reaches(&successors, a, b), "{a} and {b} in {edges:?}");
            }
        }
    }
}
