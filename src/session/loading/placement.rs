//! Decides where the members of a group may go, so that their short references reach.
//!
//! Most code can go anywhere. But gcc by default reaches outside variables such as `stdout` with a short displacement,
//! and code built with `-fno-pic` uses short absolute addresses. Members that refer to each other in those ways form
//! a *cluster*, which has one window. If its demands conflict, being low prevails, then the first target. The linker
//! rewrites the other references or reports them.

use smallvec::SmallVec;

use super::{Group, Member, Target};
use crate::link::{REACH, Reach};
use crate::memory::{Block, Segment, Window};

/// Empty if every member may go anywhere.
pub struct Windows(SmallVec<[Cluster; 2]>);

/// A node of a union-find forest, one for each member. Only a root's window counts.
struct Cluster {
    parent: usize,
    window: Window,
}

impl Windows {
    /// The position after the last member's is that of the group's common block.
    pub fn of(Group { members, bounds, .. }: &Group) -> Windows {
        const LOW: Window = Window { start: 0, end: REACH };
        let is_free = |member: &Member| {
            !member.object.must_be_low() && member.object.imports().iter().all(|(_, import)| import.reach == Reach::Any)
        };
        if bounds.is_none() && members.iter().all(is_free) {
            return Windows(SmallVec::new());
        }
        let mut windows =
            Windows((0..=members.len()).map(|parent| Cluster { parent, window: Window::ANYWHERE }).collect());
        for (position, member) in members.iter().enumerate() {
            if member.object.must_be_low() {
                windows.narrow(position, LOW);
            }
            for ((_, import), target) in member.object.imports().iter().zip(&member.targets) {
                if let (Reach::Near | Reach::Low, &Target::Member(other, _)) = (import.reach, target) {
                    windows.merge(position, other);
                    if import.reach == Reach::Low {
                        windows.narrow(other, LOW);
                    }
                }
            }
        }
        if let Some(bounds) = bounds {
            for mover in bounds.movers() {
                windows.merge(mover, members.len());
            }
        }
        for (position, member) in members.iter().enumerate() {
            for ((_, import), target) in member.object.imports().iter().zip(&member.targets) {
                // A reference of the shortest reach may hide a near one to the same symbol.
                if let (Reach::Near | Reach::Low, &Target::Address(address)) = (import.reach, target) {
                    windows.narrow(position, Window::around(address, REACH));
                }
            }
        }
        windows
    }

    pub fn of_member(&mut self, position: usize) -> Window {
        if self.0.is_empty() {
            return Window::ANYWHERE;
        }
        let root = self.root(position);
        self.0[root].window
    }

    /// Keeps the rest of a member's cluster within reach of it.
    pub fn record(&mut self, position: usize, block: &Block) {
        if self.0.is_empty() {
            return;
        }
        for address in [block.start(), block.segments()[Segment::Data].end] {
            self.narrow(position, Window::around(address, REACH));
        }
    }

    fn narrow(&mut self, position: usize, allowed: Window) {
        let root = self.root(position);
        let window = &mut self.0[root].window;
        *window = window.intersection(allowed).unwrap_or(*window);
    }

    fn merge(&mut self, position: usize, other: usize) {
        let root = self.root(position);
        let other = self.root(other);
        self.0[other].parent = root;
        self.narrow(root, self.0[other].window);
    }

    fn root(&mut self, mut position: usize) -> usize {
        while self.0[position].parent != position {
            self.0[position].parent = self.0[self.0[position].parent].parent;
            position = self.0[position].parent;
        }
        position
    }
}
