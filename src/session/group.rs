//! Links a group of claimed units, runs their constructors and publishes them: all of them, or none.

use smallvec::SmallVec;

use super::bonds::Bond;
use super::listener::{Listeners, Loaded};
use super::placement::Windows;
use super::removal::Units;
use super::state::{ModuleId, State, UnitId};
use super::unit::{Stage, Unit, cut_short};
use super::walk::PerName;
use super::{Phase, QueryResult, Session};
use crate::error::{Error, Result};
use crate::executor::{Finalizer, Helpers};
use crate::link::{Addresses, Bounds, Initializer, Location, Object, Placement, Routines, Symbol, SymbolList};
use crate::memory::{Block, Pages, PerSegment, Segment, Shape, Window};
use crate::os::{ThreadId, holding};

/// The units that one lookup links together. They may refer to each other in cycles.
pub struct Group {
    pub members: Vec<Member>,
    /// Units that have addresses already, and were waiting for the members.
    pub resolved: Vec<UnitId>,
    pub order: ConstructorOrder,
    /// What the lookup asked for.
    pub answers: PerName<Option<(Symbol, Target)>>,
    pub bounds: Option<Box<Bounds>>,
    pub listeners: Listeners,
}

pub struct Member {
    pub unit: UnitId,
    pub module: ModuleId,
    pub serial: u64,
    pub object: Box<Object>,
    /// One for each of the object's imports.
    pub targets: PerImport<Target>,
    /// The handle that its destructors are registered with, if not its own.
    pub owner: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum Target {
    Address(u64),
    /// A place in the member at this position, which has no address yet. After the last comes the common block.
    Member(usize, Location),
}

/// The order of members whose constructors have one priority.
#[derive(Clone, Copy)]
pub enum ConstructorOrder {
    DependenciesFirst,
    AsAdded,
}

impl Target {
    fn address(self, placed: &[Addresses]) -> u64 {
        match self {
            Target::Address(address) => address,
            Target::Member(position, location) => placed[position].of(location),
        }
    }
}

/// One item for each member. Most groups have a single one.
pub type PerMember<T> = SmallVec<[T; 1]>;

/// One item for each of an object's imports, of which a small one has few.
pub type PerImport<T> = SmallVec<[T; 2]>;

/// A failure with the position of the member to blame.
type Blamed = (usize, Error);

/// This thread's hold on a group. If it is dropped before the outcome is recorded, the members fail.
struct Claim<'a> {
    session: &'a Session,
    /// Its members go once the outcome is recorded.
    group: Group,
    /// Those that no unit has yet.
    blocks: PerMember<Block>,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if !self.group.members.is_empty() {
            let (mut state, failure) = (self.session.write(), cut_short("linking or construction"));
            self.group.members.iter().for_each(|member| state.fail_claimed(member.unit, &failure));
            self.session.release(state);
            self.blocks.drain(..).for_each(|block| self.session.executor.free(block));
        }
    }
}

impl Session {
    /// Returns the group's answers.
    pub(super) fn link_group(&self, group: Group) -> Result<QueryResult> {
        let blocks = PerMember::with_capacity(group.members.len());
        holding(Claim { session: self, group, blocks }, |Claim { group, blocks, .. }| {
            let outcome = self.link_claimed(group, blocks);
            group.members.clear();
            outcome
        })
    }

    fn link_claimed(&self, group: &mut Group, blocks: &mut PerMember<Block>) -> Result<QueryResult> {
        let load = || {
            let booking = self.book(group.size()).map_err(|failure| (0, failure))?;
            let placed = self.allocate(group, blocks)?;
            self.require_headroom(0).map_err(|failure| (0, failure))?;
            self.load(group, blocks, &placed).map(|routines| (placed, routines, booking))
        };
        let (placed, routines, booking) = match self.timers.time(Phase::Link, load) {
            Ok(loaded) => loaded,
            Err((position, failure)) => {
                blocks.drain(..).for_each(|block| self.executor.free(block));
                return Err(self.abandon(std::mem::take(&mut group.members), position, failure));
            }
        };
        let located = |(symbol, target): (Symbol, Target)| Symbol {
            location: Symbol::absolute(target.address(&placed)).location,
            ..symbol
        };
        let answers = group.answers.iter().map(|answer| answer.map(located)).collect();
        let (constructors, finalizers) = group.schedule(&routines, blocks);
        let has_routines = !constructors.is_empty() || !finalizers.is_empty();
        let needs_start = has_routines || !group.listeners.is_empty();

        let (mut state, mut blocks, mut news) = (self.write(), blocks.drain(..), Vec::new());
        for (((member, routines), addresses), block) in
            group.members.iter().zip(&routines).zip(&placed).zip(&mut blocks)
        {
            state.totals.add(&block);
            if !group.listeners.is_empty() {
                let (unit, segments) = (&state.units[member.unit], block.segments().clone());
                let (library, module, name) = (unit.library, unit.module, state.name_of(unit));
                let digest = state.modules.get(module).and_then(|module| module.digest);
                let has_stubs = unit.kinship.as_ref().is_some_and(|kinship| kinship.family.stubs == member.unit);
                news.push(Loaded {
                    library,
                    module,
                    unit: member.unit,
                    name,
                    digest,
                    has_stubs,
                    object: &member.object,
                    addresses,
                    segments,
                });
            }
            let unit = &mut state.units[member.unit];
            unit.has_destructors =
                (member.object.needs_helpers() && member.owner.is_none()) || !routines.finalizers.is_empty();
            unit.block = Some(block);
            addresses.settle(&mut unit.symbols);
            state.set_stage(member.unit, if needs_start { Stage::Starting(ThreadId::current()) } else { Stage::Ready });
        }
        blocks.for_each(|common| state.keep_common_block(group, common));
        drop(booking);
        for &unit in &group.resolved {
            if state.units.get(unit).is_some_and(|unit| matches!(unit.stage, Stage::Resolved(_))) {
                state.set_stage(unit, Stage::Ready);
            }
        }
        self.release(state);

        if needs_start {
            let announce = |loaded| group.listeners.iter().try_for_each(|listener| listener.loaded(self, loaded));
            let construct = || self.executor.start(&constructors, &finalizers, &self.arguments);
            let outcome = (news.iter().try_for_each(announce))
                .and_then(|()| group.listeners.iter().try_for_each(|listener| listener.group_loaded(self, &news)))
                .and_then(|()| if has_routines { self.timers.time(Phase::Construct, construct) } else { Ok(()) });
            let mut state = self.write();
            for member in &group.members {
                state.set_stage(member.unit, outcome.clone().map_or_else(Stage::Failed, |()| Stage::Ready));
            }
            self.release(state);
            outcome?;
        }
        Ok(answers)
    }

    /// Finds a block for each member, and then for the sections that they have in common, if any.
    fn allocate(&self, group: &Group, blocks: &mut PerMember<Block>) -> Result<PerMember<Addresses>, Blamed> {
        let mut windows = Windows::of(group);
        let pages = if group.listeners.iter().any(|it| it.needs_private_pages()) { Pages::Private } else { Pages::Any };
        for (position, shapes) in group.shapes().enumerate() {
            let window = windows.of_member(position);
            let module = group.members.get(position).unwrap_or(&group.members[0]).module;
            let block = match self.allocator.get().and_then(|allocate| allocate(module, shapes)) {
                Some(memory) => memory.and_then(|memory| self.executor.adopt(memory)),
                None => match self.executor.allocate(shapes, window, pages) {
                    // The linker may still reach its targets from elsewhere, and if not, it names the symbol.
                    Err(_) if window != Window::ANYWHERE => self.executor.allocate(shapes, Window::ANYWHERE, pages),
                    placed => placed,
                },
            };
            blocks.push(block.map_err(|failure| (position, failure))?);
            windows.record(position, &blocks[position]);
        }
        let mut placed: PerMember<Addresses> = blocks.iter().map(|block| block.starts().into()).collect();
        if let Some((bounds, common)) = group.bounds.as_ref().zip(blocks.get(group.members.len())) {
            bounds.movers().for_each(|mover| bounds.place(mover, &mut placed[mover], &common.starts()));
        }
        Ok(placed)
    }

    /// Copies and relocates everything.
    fn load(&self, group: &Group, blocks: &[Block], placed: &[Addresses]) -> Result<PerMember<Routines>, Blamed> {
        let imports_of =
            |member: &Member| -> SmallVec<[u64; 8]> { member.targets.iter().map(|it| it.address(placed)).collect() };
        if let Some(bounds) = &group.bounds
            && let Some((shapes, common)) = bounds.shapes().zip(blocks.last())
        {
            let mut culprit = 0;
            let mut write = |mut buffers: PerSegment<&mut [u8]>| {
                bounds.movers().try_for_each(|position| {
                    let (member, addresses) = (&group.members[position], &placed[position]);
                    let placement = Placement { addresses, imports: &imports_of(member), helpers: Helpers::default() };
                    culprit = position;
                    member.object.emit_moved(&placement, &mut buffers)
                })
            };
            // SAFETY: the block was allocated for these shapes.
            unsafe { self.executor.load(common, shapes, 0..0, &mut write) }.map_err(|failure| (culprit, failure))?;
        }
        let load_member = |(position, member @ Member { object, .. }): (usize, &Member)| {
            let (block, addresses) = (&blocks[position], &placed[position]);
            let helpers = if object.needs_helpers() { self.executor.helpers(block) } else { Helpers::default() };
            let helpers = Helpers { owner: member.owner.unwrap_or(helpers.owner), ..helpers };
            let placement = Placement { addresses, imports: &imports_of(member), helpers };
            let mut routines = Routines::default();
            let mut write =
                |buffers: PerSegment<&mut [u8]>| object.emit(&placement, buffers).map(|emitted| routines = emitted);
            // SAFETY: the block was allocated for these shapes.
            unsafe { self.executor.load(block, object.shapes(), object.unwind_table(&addresses.starts), &mut write) }
                .map_err(|failure| (position, failure))?;
            if !self.policies.runs_constructors {
                routines.constructors.retain(|it| it.priority.is_none() && self.policies.runs_resolvers);
                routines.finalizers.clear();
            }
            Ok(routines)
        };
        group.members.iter().enumerate().map(load_member).collect()
    }

    /// Puts the members back as they were before the claim, so that a later lookup can try again.
    #[cold]
    fn abandon(&self, members: Vec<Member>, culprit: usize, failure: Error) -> Error {
        let mut state = self.write();
        let culprit = members.get(culprit).unwrap_or(&members[0]).unit;
        let failure = failure.within(state.describe(culprit));
        let mut released = Units::new();
        for member in members {
            released.extend(state.unbind(member.unit));
            state.set_stage(member.unit, Stage::Compiled(member.object));
        }
        let failure = state.condemn(culprit, failure);
        self.sweep(state, Units::new(), released);
        self.release(self.write());
        failure
    }
}

impl State {
    /// Makes the common block a unit that is already removed, so that it lingers for as long as a section in it lives.
    fn keep_common_block(&mut self, group: &Group, block: Block) {
        self.totals.add(&block);
        let Unit { module, library, scope, serial, .. } = *self.units[group.members[0].unit];
        let unit = Unit::new(module, None, library, scope, serial, SymbolList::default(), Stage::Retired);
        let common = self.units.insert(Box::new(Unit { block: Some(block), ..unit }));
        for mover in group.bounds.iter().flat_map(|bounds| bounds.movers()) {
            self.bind(group.members[mover].unit, common, Bond::Shared);
        }
    }
}

impl Group {
    fn shapes(&self) -> impl Iterator<Item = &PerSegment<Shape>> {
        self.members.iter().map(|member| member.object.shapes()).chain(self.bounds.iter().flat_map(|it| it.shapes()))
    }

    /// Saturates, far beyond any memory.
    fn size(&self) -> u64 {
        let sizes = self.shapes().flat_map(|shapes| Segment::ALL.map(|segment| shapes[segment].size));
        sizes.fold(0, |sum, size| (sum + size).min(1 << 56))
    }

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
            (!std::mem::replace(is_seen.get_mut(position)?, true))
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
