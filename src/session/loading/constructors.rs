//! The order in which a group's constructors and finalizers run.

use super::{Group, Member, Target};
use crate::executor::Finalizer;
use crate::link::{Initializer, Routines};
use crate::memory::Block;

/// The order of members whose constructors have one priority.
#[derive(Clone, Copy)]
pub enum ConstructorOrder {
    DependenciesFirst,
    AsAdded,
}

pub struct Schedule {
    /// In the order to run them.
    pub constructors: Vec<u64>,
    /// In the reverse of theirs.
    pub finalizers: Vec<Finalizer>,
}

impl Schedule {
    /// `routines` and `blocks` are those of the members. Gives `None` if there is nothing to run.
    pub fn of(group: &Group, routines: &[Routines], blocks: &[Block]) -> Option<Schedule> {
        if routines.iter().all(|it| it.constructors.is_empty() && it.finalizers.is_empty()) {
            return None;
        }
        let mut order: Vec<usize> = (0..group.members.len()).collect();
        order.sort_unstable_by_key(|&position| group.members[position].serial);
        if let ConstructorOrder::DependenciesFirst = group.constructor_order {
            order = dependencies_first(&group.members, &order);
        }
        let mut constructors: Vec<Initializer> = Vec::new();
        let mut finalizers: Vec<(u64, Initializer)> = Vec::new();
        for position in order {
            constructors.extend(&routines[position].constructors);
            finalizers.extend(routines[position].finalizers.iter().map(|it| (blocks[position].start(), *it)));
        }
        constructors.sort_by_cached_key(|constructor| constructor.priority);
        finalizers.sort_by_cached_key(|(_, finalizer)| finalizer.priority);
        Some(Schedule {
            constructors: constructors.iter().map(|it| it.function).collect(),
            finalizers: finalizers.iter().map(|&(handle, it)| Finalizer { handle, function: it.function }).collect(),
        })
    }
}

/// A depth-first post-order, with its own stack because chains can be long.
fn dependencies_first(members: &[Member], roots: &[usize]) -> Vec<usize> {
    let mut order = Vec::with_capacity(members.len());
    let mut is_seen = vec![false; members.len()];
    let mut stack = Vec::new();
    for &root in roots {
        if is_seen[root] {
            continue;
        }
        is_seen[root] = true;
        stack.push((root, members[root].targets.iter()));
        while let Some((position, targets)) = stack.last_mut() {
            match targets.next() {
                // The common block is no member.
                Some(&Target::Member(needed, _)) if is_seen.get(needed) == Some(&false) => {
                    is_seen[needed] = true;
                    stack.push((needed, members[needed].targets.iter()));
                }
                Some(_) => {}
                None => {
                    order.push(*position);
                    stack.pop();
                }
            }
        }
    }
    order
}
