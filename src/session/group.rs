//! Links a group of claimed units, runs their constructors and publishes them: all of them, or none.

use super::placement::Windows;
use super::state::UnitId;
use super::unit::Stage;
use super::{Phase, Session};
use crate::error::{Error, Result};
use crate::executor::{Finalizer, Registrars};
use crate::link::{Initializer, Location, Object, Placement, Routines};
use crate::memory::{Block, PerSegment, Window};
use crate::os::ThreadId;

/// The units that one lookup links together. They may refer to each other in cycles.
pub struct Group {
    pub members: Vec<Member>,
    pub order: ConstructorOrder,
    /// What the lookup asked for.
    pub answers: Vec<Target>,
}

pub struct Member {
    pub unit: UnitId,
    pub serial: u64,
    pub object: Box<Object>,
    /// One for each of the object's imports.
    pub targets: Vec<Target>,
}

#[derive(Clone, Copy)]
pub enum Target {
    Address(u64),
    /// A place in the member at this position, which has no address yet.
    Member(usize, Location),
}

/// The order of members whose constructors have one priority.
#[derive(Clone, Copy)]
pub enum ConstructorOrder {
    DependenciesFirst,
    AsAdded,
}

impl Target {
    fn address(self, blocks: &[Block]) -> u64 {
        match self {
            Target::Address(address) => address,
            Target::Member(position, location) => location.address(&blocks[position].starts()),
        }
    }
}

impl Session {
    /// Returns the addresses of the group's answers.
    pub(super) fn link_group(&self, group: Group) -> Result<Vec<u64>> {
        let mut blocks = Vec::with_capacity(group.members.len());
        let routines = match self.clocks.time(Phase::Link, || self.load(&group, &mut blocks)) {
            Ok(routines) => routines,
            Err((position, failure)) => {
                blocks.into_iter().for_each(|block| self.executor.free(block));
                return Err(self.abandon(group, position, failure));
            }
        };
        let answers = group.answers.iter().map(|target| target.address(&blocks)).collect();
        let (constructors, finalizers) = group.schedule(&routines, &blocks);
        let has_routines = !constructors.is_empty() || !finalizers.is_empty();

        let mut state = self.write();
        for ((member, block), routines) in group.members.iter().zip(blocks).zip(&routines) {
            state.totals.add(&block);
            let unit = &mut state.units[member.unit];
            unit.has_destructors = member.object.registers_callbacks() || !routines.finalizers.is_empty();
            unit.block = Some(block);
            state
                .set_stage(member.unit, if has_routines { Stage::Starting(ThreadId::current()) } else { Stage::Ready });
        }

        drop(state);
        if has_routines {
            let outcome = self.clocks.time(Phase::Construct, || self.executor.start(&constructors, &finalizers));
            let mut state = self.write();
            for member in &group.members {
                state.set_stage(member.unit, outcome.clone().map_or_else(Stage::Failed, |()| Stage::Ready));
            }

            outcome?;
        }
        Ok(answers)
    }

    /// Allocates every member, then relocates each. A failure comes with the position of its member.
    fn load(&self, group: &Group, blocks: &mut Vec<Block>) -> Result<Vec<Routines>, (usize, Error)> {
        let mut windows = Windows::of(&group.members);
        for (position, member) in group.members.iter().enumerate() {
            let (shapes, window) = (member.object.shapes(), windows.of_member(position));
            let block = match self.executor.allocate(shapes, window, self.tools.pages()) {
                // The linker may still reach its targets from elsewhere, and if not, it names the symbol.
                Err(_) if window != Window::ANYWHERE => {
                    self.executor.allocate(shapes, Window::ANYWHERE, self.tools.pages())
                }
                placed => placed,
            };
            windows.record(position, blocks.push_mut(block.map_err(|failure| (position, failure))?));
        }
        let load_member = |(position, (Member { object, targets, .. }, block)): (usize, (&Member, &Block))| {
            let imports: Vec<u64> = targets.iter().map(|target| target.address(blocks)).collect();
            let registrars =
                if object.registers_callbacks() { self.executor.registrars(block) } else { Registrars::default() };
            let placement = Placement { starts: block.starts(), imports: &imports, registrars };
            let mut routines = Routines::default();
            let unwind_table = object.unwind_table(&placement.starts);
            let mut write =
                |buffers: PerSegment<&mut [u8]>| object.emit(&placement, buffers).map(|emitted| routines = emitted);
            // SAFETY: the block was allocated above for these shapes.
            unsafe { self.executor.load(block, object.shapes(), unwind_table, &mut write) }
                .and_then(|()| self.tools.announce(&*self.executor, object, block))
                .map_err(|failure| (position, failure))?;
            Ok(routines)
        };
        group.members.iter().zip(blocks.iter()).enumerate().map(load_member).collect()
    }

    /// Puts the members back as they were before the claim, so that a later lookup can try again.
    #[cold]
    fn abandon(&self, group: Group, culprit: usize, failure: Error) -> Error {
        let mut state = self.write();
        let failure = failure.within(state.describe(group.members[culprit].unit));
        let mut released = Vec::new();
        for member in group.members {
            released.extend(state.unbind(member.unit));
            state.set_stage(member.unit, Stage::Compiled(member.object));
        }

        self.sweep(state, Vec::new(), released);
        failure
    }
}

impl Group {
    /// The constructors in the order to run them, and the finalizers in the reverse of theirs.
    fn schedule(&self, routines: &[Routines], blocks: &[Block]) -> (Vec<u64>, Vec<Finalizer>) {
        if routines.iter().all(|it| it.constructors.is_empty() && it.finalizers.is_empty()) {
            return Default::default();
        }
        let order = self.member_order();
        let by_priority = |list: fn(&Routines) -> &[Initializer]| {
            let of_member =
                |&position: &usize| list(&routines[position]).iter().map(move |routine| (position, *routine));
            let mut all: Vec<_> = order.iter().flat_map(of_member).collect();
            all.sort_by_key(|(_, routine)| routine.priority);
            all.into_iter().map(|(position, routine)| (blocks[position].start(), routine.function))
        };
        (
            by_priority(|routines| &routines.constructors).map(|(_, function)| function).collect(),
            by_priority(|routines| &routines.finalizers)
                .map(|(handle, function)| Finalizer { handle, function })
                .collect(),
        )
    }

    fn member_order(&self) -> Vec<usize> {
        let mut as_added: Vec<usize> = (0..self.members.len()).collect();
        as_added.sort_unstable_by_key(|&position| self.members[position].serial);
        if let ConstructorOrder::AsAdded = self.order {
            return as_added;
        }
        // A depth-first post-order, with its own stack because chains can be long.
        let mut order = Vec::with_capacity(as_added.len());
        let mut is_seen = vec![false; as_added.len()];
        let mut enter = |position: usize| {
            (!std::mem::replace(&mut is_seen[position], true))
                .then(|| (position, self.members[position].targets.iter()))
        };
        let mut stack = Vec::new();
        for root in as_added {
            stack.extend(enter(root));
            while let Some((position, targets)) = stack.last_mut() {
                match targets.next() {
                    Some(&Target::Member(needed, _)) => stack.extend(enter(needed)),
                    Some(Target::Address(_)) => {}
                    None => {
                        order.push(*position);
                        stack.pop();
                    }
                }
            }
        }
        order
    }
}
