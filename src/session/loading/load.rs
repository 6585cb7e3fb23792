//! Links a group of claimed units, runs their constructors and publishes them: all of them, or none.

use smallvec::SmallVec;

use super::constructors::Schedule;
use super::group::shapes_of;
use super::placement::Windows;
use super::{Group, Member, PerMember};
use crate::error::{Error, Result};
use crate::executor::Helpers;
use crate::limits::Limit;
use crate::link::{Addresses, Location, Placement, Routines, Symbol};
use crate::memory::{Block, Pages, PerSegment};
use crate::os::{ThreadId, holding};
use crate::session::extension::OnLinked;
use crate::session::lifetime::{self, Dependency};
use crate::session::lookup::unlock_and_resume;
use crate::session::state::State;
use crate::session::unit::{UnitList, UnitState, cut_short};
use crate::session::{Loaded, Locked, QueryResult, Session};
use crate::timing::Phase;

/// A failure with the position of the member to blame.
type Blamed = (usize, Error);

/// This thread's hold on a group. If it is dropped before the outcome is recorded, the members fail.
struct Load<'a> {
    session: &'a Session,
    group: Group,
    /// One for each member, and then perhaps the common block, until the units have them.
    blocks: PerMember<Block>,
    /// Of those blocks.
    addresses: PerMember<Addresses>,
    /// Of the members.
    routines: PerMember<Routines>,
    is_over: bool,
}

/// Returns the group's answers.
#[inline]
pub fn load(session: &Session, group: Group) -> Result<QueryResult> {
    let (blocks, addresses, routines) = Default::default();
    holding(Load { session, group, blocks, addresses, routines, is_over: false }, |load| {
        let outcome = load.run();
        load.is_over = true;
        outcome
    })
}

impl Load<'_> {
    fn run(&mut self) -> Result<QueryResult> {
        let session = self.session;
        if let Err((culprit, failure)) = session.timers.time(Phase::Link, || self.link()) {
            return Err(self.undo(culprit, failure));
        }
        let schedule = Schedule::of(&self.group, &self.routines, &self.blocks);
        let mut state = session.write();
        let take_hook = |member: &Member| {
            let of_part = state.units[member.unit].part.as_mut().and_then(|part| part.on_linked.take());
            of_part.or_else(|| state.symbols.modules.get_mut(member.module)?.unlisted.as_mut()?.on_linked.take())
        };
        let hooks = Vec::from_iter(self.group.members.iter().filter_map(take_hook));
        if schedule.is_none() && hooks.is_empty() && self.group.listeners.is_empty() {
            self.record(&mut state, || UnitState::Ready);
            unlock_and_resume(session, state);
        } else {
            self.initialize(state, hooks, schedule)?;
        }
        Ok(self.answers())
    }

    fn link(&mut self) -> Result<(), Blamed> {
        if self.group.members.is_empty() {
            return Ok(());
        }
        self.session.limits.check(Limit::SessionBytes, self.group.reservation.total).map_err(|failure| (0, failure))?;
        self.allocate()?;
        self.session.headroom.require(0).map_err(|failure| (0, failure))?;
        self.emit_common_sections()?;
        for position in 0..self.group.members.len() {
            let routines = self.emit(position).map_err(|failure| (position, failure))?;
            self.routines.push(routines);
        }
        Ok(())
    }

    fn allocate(&mut self) -> Result<(), Blamed> {
        let Session { loader, executor, .. } = self.session;
        let Group { members, bounds, listeners, .. } = &self.group;
        let pages = if listeners.need_private_pages() { Pages::Private } else { Pages::Any };
        let mut windows = Windows::of(&self.group);
        for (position, shapes) in shapes_of(members, bounds.as_deref()).enumerate() {
            let module = members.get(position).unwrap_or(&members[0]).module;
            let block = loader.allocate(&**executor, module, shapes, windows.of_member(position), pages);
            let block = block.map_err(|failure| (position, failure))?;
            windows.record(position, &block);
            self.addresses.push(block.starts().into());
            self.blocks.push(block);
        }
        if let (Some(bounds), Some(common)) = (bounds, self.blocks.get(members.len())) {
            for mover in bounds.movers() {
                bounds.place(mover, &mut self.addresses[mover], &common.starts());
            }
        }
        Ok(())
    }

    fn import_addresses(&self, member: &Member) -> SmallVec<[u64; 8]> {
        member.targets.iter().map(|target| target.address(&self.addresses)).collect()
    }

    fn emit_common_sections(&self) -> Result<(), Blamed> {
        let Some(bounds) = &self.group.bounds else { return Ok(()) };
        let (Some(shapes), Some(common)) = (bounds.shapes(), self.blocks.last()) else { return Ok(()) };
        let mut culprit = 0;
        let mut write = |mut buffers: PerSegment<&mut [u8]>| {
            for position in bounds.movers() {
                culprit = position;
                let member = &self.group.members[position];
                let imports = &self.import_addresses(member);
                let placement =
                    Placement { addresses: &self.addresses[position], imports, helpers: Helpers::default() };
                member.object.emit_moved(&placement, &mut buffers)?;
            }
            Ok(())
        };
        // SAFETY: the block was allocated for these shapes.
        unsafe { self.session.executor.load(common, shapes, 0..0, &mut write) }.map_err(|failure| (culprit, failure))
    }

    /// Copies and relocates one member.
    fn emit(&self, position: usize) -> Result<Routines> {
        let executor = &self.session.executor;
        let member @ Member { object, .. } = &self.group.members[position];
        let block = &self.blocks[position];
        let addresses = &self.addresses[position];
        let mut helpers = if object.needs_helpers() { executor.helpers(block) } else { Helpers::default() };
        helpers.owner = member.owner.unwrap_or(helpers.owner);
        let placement = Placement { addresses, imports: &self.import_addresses(member), helpers };
        let mut routines = Routines::default();
        let mut write = |buffers: PerSegment<&mut [u8]>| {
            routines = object.emit(&placement, buffers)?;
            Ok(())
        };
        // SAFETY: the block was allocated for these shapes.
        unsafe { executor.load(block, object.shapes(), object.unwind_table(&addresses.starts), &mut write) }?;
        self.session.loader.select_routines(&mut routines)?;
        Ok(routines)
    }

    /// Gives the units their blocks, and moves them on.
    fn record(&mut self, state: &mut State, next: impl Fn() -> UnitState) {
        state.memory.release(&mut self.group.reservation);
        let mut blocks = self.blocks.drain(..);
        for ((position, member), block) in self.group.members.iter().enumerate().zip(&mut blocks) {
            state.memory.add(&block);
            let unit = &mut state.units[member.unit];
            let may_register_destructors = member.object.needs_helpers() && member.owner.is_none();
            unit.has_destructors = may_register_destructors || !self.routines[position].finalizers.is_empty();
            unit.block = Some(block);
            self.addresses[position].settle(&mut unit.symbols);
            state.advance(member.unit, next());
        }
        if let Some(common) = blocks.next() {
            keep_common_block(state, &self.group, common);
        }
        for &unit in &self.group.resolved {
            if state.units.get(unit).is_some_and(|unit| matches!(unit.state(), UnitState::Resolved(_))) {
                state.advance(unit, UnitState::Ready);
            }
        }
    }

    /// Tells the listeners, calls the hooks and runs the constructors. Other threads wait meanwhile.
    #[inline(never)]
    fn initialize(&mut self, mut state: Locked, hooks: Vec<OnLinked>, schedule: Option<Schedule>) -> Result<()> {
        let session = self.session;
        self.record(&mut state, || UnitState::Initializing(ThreadId::current()));
        let mut events = Vec::new();
        if !self.group.listeners.is_empty() {
            for (member, addresses) in self.group.members.iter().zip(&self.addresses) {
                events.extend(Loaded::of(&state, member.unit, &member.object, addresses));
            }
        }
        unlock_and_resume(session, state);

        let announced = self.group.listeners.announce_loaded(session, &events);
        let mut outcome = announced.and_then(|()| hooks.into_iter().try_for_each(|hook| hook(session)));
        if let (Ok(()), Some(Schedule { constructors, finalizers })) = (&outcome, schedule) {
            let construct = || session.executor.start(&constructors, &finalizers, session.loader.arguments());
            outcome = session.timers.time(Phase::Construct, construct);
        }

        let mut state = session.write();
        for member in &self.group.members {
            let next = match &outcome {
                Ok(()) => UnitState::Ready,
                Err(failure) => UnitState::Failed(failure.clone()),
            };
            state.advance(member.unit, next);
        }
        unlock_and_resume(session, state);
        outcome
    }

    fn answers(&self) -> QueryResult {
        let mut answers = QueryResult::new();
        for answer in &self.group.answers {
            answers.push(answer.map(|(symbol, target)| Symbol {
                location: Location { segment: None, offset: target.address(&self.addresses) },
                ..symbol
            }));
        }
        answers
    }

    /// Puts the members back as they were before the claim, so that a later lookup can try again.
    #[cold]
    fn undo(&mut self, culprit: usize, failure: Error) -> Error {
        self.free_blocks();
        let members = std::mem::take(&mut self.group.members);
        let culprit = members.get(culprit).unwrap_or(&members[0]).unit;
        let mut state = self.session.write();
        state.memory.release(&mut self.group.reservation);
        let failure = failure.within(state.describe(culprit));
        let mut released = UnitList::new();
        for member in members {
            released.extend(lifetime::unbind(&mut state, member.unit));
            state.advance(member.unit, UnitState::Compiled(member.object));
        }
        let failure = state.fail_link(culprit, failure);
        lifetime::collect(self.session, state, UnitList::new(), released);
        unlock_and_resume(self.session, self.session.write());
        failure
    }

    #[cold]
    fn fail_members(&mut self) {
        let failure = cut_short("linking or construction");
        let mut state = self.session.write();
        state.memory.release(&mut self.group.reservation);
        for member in &self.group.members {
            state.fail_claimed(member.unit, &failure);
        }
        unlock_and_resume(self.session, state);
        self.free_blocks();
    }

    fn free_blocks(&mut self) {
        for block in self.blocks.drain(..) {
            self.session.executor.free(block);
        }
    }
}

impl Drop for Load<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.is_over {
            self.fail_members();
        }
    }
}

/// Makes the common block a unit that is already removed, so that it stays for as long as a section in it lives. Each
/// member can then still be removed by itself.
fn keep_common_block(state: &mut State, group: &Group, block: Block) {
    state.memory.add(&block);
    let first = &state.units[group.members[0].unit];
    let mut unit = first.sibling(first.serial, UnitState::Removed);
    unit.block = Some(block);
    let common = state.units.insert(unit);
    for mover in group.bounds.iter().flat_map(|bounds| bounds.movers()) {
        lifetime::bind(&mut state.units, group.members[mover].unit, common, Dependency::Memory);
    }
}
