//! The nodes of a module's metadata and the references among them, as a reader finds them.

use std::ops::Range;

use super::class::*;
use super::{Class, Shape};
use crate::error::{Result, error};
use crate::ir::{invalid, unknown};

/// LLVM recurses along references, and the usual stack of 8 MiB holds somewhat more.
const DEEPEST: u32 = 20_000;

/// The default is a node that has been mentioned and not defined.
#[derive(Clone, Default)]
pub struct Node {
    class: Class,
    /// In its chain.
    next: Option<u64>,
    /// Which of the graph's references are its own.
    members: Range<usize>,
    /// The steps of the longest path from it that has been found.
    depth: u32,
    is_on_path: bool,
}

impl Node {
    /// One that refers to no other.
    pub fn leaf(class: Class) -> Node {
        Node { class, ..Node::default() }
    }
}

/// Nodes by their numbers. A body's come after the module's.
#[derive(Default)]
pub struct Graph {
    nodes: Vec<Node>,
    module_nodes: usize,
    /// Those that are yet to be checked, each with the classes that will do.
    references: Vec<(u64, Class)>,
}

impl Graph {
    /// Gives its number.
    pub fn push(&mut self, node: Node) -> u64 {
        self.nodes.push(node);
        self.nodes.len() as u64 - 1
    }

    /// Defines one that was pushed as a default.
    pub fn set(&mut self, number: u64, node: Node) {
        self.nodes[number as usize] = node;
    }

    /// Notes a reference, to a node that may come later.
    pub fn expect(&mut self, number: u64, classes: Class) {
        self.references.push((number, classes));
    }

    pub fn tuple(&mut self, members: impl IntoIterator<Item = Option<u64>>) -> Node {
        let (start, mut class) = (self.references.len(), TUPLE);
        for member in members {
            match member {
                Some(number) => self.expect(number, ANY & !TUPLE_WITH_NULL),
                None => class = TUPLE_WITH_NULL,
            }
        }
        Node { members: start..self.references.len(), ..Node::leaf(class) }
    }

    /// `values` has an item for each field, which is ignored for a number.
    pub fn debug_node(
        &mut self,
        shape: &Shape,
        is_distinct: bool,
        mut values: impl Iterator<Item = Option<u64>>,
    ) -> Result<Node> {
        let (start, mut next) = (self.references.len(), None);
        for (name, field) in shape.fields {
            match values.next().flatten().filter(|_| field.classes != 0) {
                Some(number) => {
                    self.expect(number, field.classes);
                    next = next.or(field.is_chain.then_some(number));
                }
                None if field.is_required => return invalid!("a {} has no {name}", shape.name),
                None => {}
            }
        }
        let other_form = if is_distinct { DECLARATION } else { DEFINITION };
        Ok(Node { class: shape.class & !other_form, next, members: start..self.references.len(), ..Node::default() })
    }

    /// Checks the module's own nodes.
    pub fn finish_module(&mut self) -> Result<()> {
        self.check()?;
        self.module_nodes = self.nodes.len();
        Ok(())
    }

    /// Forgets those of the last body.
    pub fn begin_body(&mut self) {
        self.nodes.truncate(self.module_nodes);
        self.references.clear();
    }

    /// Checks what has come since the module's nodes.
    pub fn check(&mut self) -> Result<()> {
        // An annotation may come after its list.
        self.classify_tuples();
        self.classify_tuples();
        if let Some(&(number, _)) = self.references.iter().find(|it| !self.is_of(it.0, it.1)) {
            if self.is_of(number, TUPLE_WITH_NULL) {
                return unknown!("metadata that has a null where that is unusual");
            }
            return invalid!("a node of metadata is missing, or is not of the class that its user needs");
        }
        self.check_chains()?;
        self.check_depth()
    }

    fn new_nodes(&self) -> Range<usize> {
        self.module_nodes..self.nodes.len()
    }

    fn is_of(&self, number: u64, classes: Class) -> bool {
        self.nodes.get(number as usize).is_some_and(|node| node.class & classes != 0)
    }

    fn classify_tuples(&mut self) {
        for tuple in self.new_nodes() {
            if self.nodes[tuple].class & TUPLE == 0 {
                continue;
            }
            let members = &self.references[self.nodes[tuple].members.clone()];
            let are_all = |classes| members.iter().all(|member| self.is_of(member.0, classes));
            let is_annotation = members.len() == 2 && self.is_of(members[0].0, STRING) && are_all(STRING | CONSTANT);
            let fitting = [
                (are_all(TEMPLATE_PARAMETER), TEMPLATE_PARAMETERS),
                (are_all(ANNOTATION), ANNOTATION_LIST),
                (is_annotation, ANNOTATION),
            ];
            self.nodes[tuple].class |= fitting.iter().filter(|it| it.0).map(|it| it.1).sum::<Class>();
        }
    }

    /// A walk marks nodes with where it began. To meet its own mark is a cycle, and an earlier walk has ended well.
    fn check_chains(&self) -> Result<()> {
        let first = self.module_nodes;
        let mut marks = vec![usize::MAX; self.new_nodes().len()];
        for start in self.new_nodes() {
            let mut at = Some(start);
            while let Some(node) = at.filter(|&node| node >= first && marks[node - first] >= start) {
                if std::mem::replace(&mut marks[node - first], start) == start {
                    return Err(error!(OverLimit, "the nesting of scopes or types in debug information has no end"));
                }
                at = self.nodes[node].next.map(|next| next as usize);
            }
        }
        Ok(())
    }

    /// A depth-first search, which uses up each node's members.
    fn check_depth(&mut self) -> Result<()> {
        let mut path = Vec::new();
        for start in self.new_nodes() {
            path.push(start);
            while let Some(&node) = path.last() {
                self.nodes[node].is_on_path = true;
                if let Some(reference) = self.nodes[node].members.next() {
                    path.extend(Some(self.references[reference].0 as usize).filter(|&it| !self.nodes[it].is_on_path));
                    continue;
                }
                path.pop();
                self.nodes[node].is_on_path = false;
                let depth = self.nodes[node].depth + 1;
                if depth > DEEPEST {
                    return Err(error!(OverLimit, "the nesting of metadata is over the limit of {DEEPEST}"));
                } else if let Some(&user) = path.last() {
                    self.nodes[user].depth = self.nodes[user].depth.max(depth);
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chains_may_join_but_not_loop() {
        let chains_end = |next: &[Option<u64>]| {
            let mut graph = Graph::default();
            next.iter().for_each(|&next| _ = graph.push(Node { next, ..Node::leaf(BLOCK) }));
            graph.check().is_ok()
        };
        assert!(chains_end(&[Some(2), Some(2), Some(3), None, Some(0)]));
        assert!(!chains_end(&[Some(0)]));
        assert!(!chains_end(&[None, Some(2), Some(3), Some(2)]));
    }

    #[test]
    fn a_reference_needs_a_node_of_its_class() {
        for (number, is_right) in [(0, false), (1, true), (2, false)] {
            let mut graph = Graph::default();
            graph.expect(number, SCOPE);
            graph.push(Node::leaf(STRING));
            graph.push(Node::leaf(FILE));
            assert_eq!(graph.check().is_ok(), is_right);
        }
    }

    #[test]
    fn depth_is_limited_in_either_order() {
        for length in [DEEPEST, DEEPEST + 1].map(u64::from) {
            for is_forward in [false, true] {
                let mut graph = Graph::default();
                for number in 0..length {
                    let next = if is_forward { Some(number + 1) } else { number.checked_sub(1) };
                    let node = graph.tuple(next.filter(|&next| next < length).map(Some));
                    graph.push(node);
                }
                assert_eq!(graph.check().is_ok(), length == DEEPEST.into());
            }
        }
    }
}
