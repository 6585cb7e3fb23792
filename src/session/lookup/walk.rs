//! Works out what a lookup needs. A resumable state machine that runs only under the session's lock.
//!
//! The walk follows imports from unit to unit with a work list, which takes linear time and constant stack however long
//! the chain. Where it cannot go on (a unit is not compiled, a generator has not been asked) it notes a task and goes
//! on elsewhere. It then hands out the tasks one [`Step`] at a time, to be done without the lock, and resumes where it
//! was stalled.
//!
//! Anything can change while the lock is released, so a walk that was ever interrupted is done over from the start.
//! By then everything is compiled and defined, and the second pass normally runs straight through. Only such a clean
//! pass *claims* its units, all in one go. No thread therefore holds some units while it waits for others, and a
//! lookup that fails or is abandoned before that point has nothing to undo but the archive members that it pulled.

use std::collections::VecDeque;
use std::ffi::{CStr, CString};

use hashbrown::HashSet;
use indexmap::IndexSet;

use super::lists::{ReachedUnits, WorkList};
use super::visit::Visit;
use super::waiting::{InboxId, Sleep};
use super::{Continuation, MaterializationTask, PerName, Query, claim};
use crate::error::Result;
use crate::link::SymbolState;
use crate::os::ThreadId;
use crate::session::loading::Group;
use crate::session::state::State;
use crate::session::symbols::{Definition, Found, Scope};
use crate::session::unit::{UnitId, UnitState};
use crate::session::{GeneratorRequest, IdMap, Materialization, Materializer, ModuleId, SearchOrder};

/// What to do, without the lock, before advancing again.
pub enum Step {
    Materialize(Box<dyn Materializer>, Materialization),
    Pull {
        archive: ModuleId,
        index: u32,
    },
    /// Put [`Walk::request`] to its generator.
    Generate,
    /// In place of waiting: compile what the dispatcher has not got to.
    Help(MaterializationTask),
    Wait(Sleep),
    /// In place of waiting: put the walk aside, before the lock is released, in its inbox.
    Block(InboxId),
    /// Nothing is missing, so call [`Walk::claim`] before the lock is released.
    Claim,
}

pub struct Walk {
    query: Query,
    pass: Pass,
    backlog: Backlog,
    /// The unit whose materializer was last called.
    materializing: Option<UnitId>,
    /// From when it first has to wait.
    pub inbox: Option<InboxId>,
    /// The archive members that this lookup made into units.
    pub pulled: Vec<UnitId>,
    /// Takes the outcome, if no thread is to wait for it.
    pub continuation: Option<Continuation>,
}

#[derive(Clone, Copy)]
pub enum Node {
    Query,
    Unit(UnitId),
}

/// One pass over the graph.
pub struct Pass {
    pub to_visit: WorkList<Node>,
    pub reached: ReachedUnits,
    /// The definitions of the query's names.
    pub answers: PerName<Option<Definition>>,
    /// To be visited again when the backlog is done.
    stalled: Vec<Node>,
    /// The units that others are working on, and that it watches.
    awaited: IndexSet<UnitId, foldhash::fast::FixedState>,
    was_interrupted: bool,
    /// [`State::split_count`] at the start. A split may have moved what is wanted out of a unit that was reached.
    split_count: u64,
}

/// The work that has to be done without the lock.
#[derive(Default)]
pub struct Backlog {
    pub tasks: VecDeque<Task>,
    pub requests: Vec<GeneratorRequest>,
    /// By the generator's serial number. Each is asked for a name once in a lookup.
    asked: IdMap<u64, HashSet<Box<[u8]>>>,
}

pub enum Task {
    Materialize(UnitId),
    /// Pull the member that defines a name, if that is still the way to get it.
    PullFor(SearchOrder, CString),
    Pull {
        archive: ModuleId,
        index: u32,
    },
}

impl Walk {
    #[inline]
    pub fn new(query: Query, continuation: Option<Continuation>) -> Walk {
        let pass = Pass {
            to_visit: WorkList::of(Node::Query),
            reached: ReachedUnits::default(),
            answers: PerName::new(),
            stalled: Vec::new(),
            awaited: IndexSet::default(),
            was_interrupted: false,
            split_count: 0,
        };
        let backlog = Backlog::default();
        Walk { query, pass, backlog, materializing: None, inbox: None, pulled: Vec::new(), continuation }
    }

    pub fn advance(&mut self, state: &mut State) -> Result<Step> {
        self.catch_up(state);
        loop {
            while let Some(node) = self.pass.to_visit.pop() {
                match self.visit(state, node) {
                    Err(_) if self.pass.is_outdated(state) => self.pass.restart(state),
                    outcome => outcome?,
                }
            }
            if let Some(step) = self.next_task(state) {
                self.pass.was_interrupted = true;
                return Ok(step);
            }
            if !self.pass.stalled.is_empty() {
                self.pass.revisit_stalled();
            } else if let (Some(&unit), Some(inbox)) = (self.pass.awaited.last(), self.inbox) {
                if let Some(step) = self.wait_for(state, unit, inbox) {
                    self.pass.was_interrupted = true;
                    return Ok(step);
                }
            } else if self.pass.was_interrupted {
                self.pass.restart(state);
            } else {
                return Ok(Step::Claim);
            }
        }
    }

    /// The end of the walk.
    pub fn claim(&mut self, state: &mut State) -> Result<Group> {
        claim::claim(state, &mut self.pass.reached, &self.pass.answers, self.query.constructor_order)
    }

    /// What [`Step::Generate`] refers to.
    pub fn request(&mut self) -> Option<&mut GeneratorRequest> {
        self.backlog.requests.last_mut()
    }

    /// Ends a [`Step::Generate`]. The generator is not asked for those names again.
    pub fn close_request(&mut self) {
        if let Some(request) = self.backlog.requests.pop() {
            let names = request.names().map(|name| name.to_bytes().into());
            self.backlog.asked.entry(request.serial).or_default().extend(names);
        }
    }

    /// Ends it as if it had never been made.
    pub fn cancel_request(&mut self) {
        self.backlog.requests.pop();
    }

    /// Takes note of what has happened since the last step.
    fn catch_up(&mut self, state: &mut State) {
        if let Some(id) = self.materializing.take()
            && let Some(unit) = state.units.get_mut(id)
            && matches!(unit.state(), UnitState::Materializing(thread) if *thread == ThreadId::current())
        {
            unit.enter(UnitState::Pending);
            state.waiting.wake_sleepers(id);
        }
        if !self.pass.was_interrupted {
            self.pass.split_count = state.split_count;
        }
        if let Some(inbox) = self.inbox {
            for unit in state.waiting.take_moved_units(inbox) {
                self.pass.stop_awaiting(unit);
            }
        }
    }

    fn visit(&mut self, state: &mut State, node: Node) -> Result<()> {
        if let Node::Unit(id) = node {
            let Some(unit) = state.units.get_mut(id) else { return Ok(()) };
            unit.take_ready_object();
            if let Some(stubs) = unit.part.as_ref().map(|part| part.stubs()) {
                self.prefer_own_copies(state, stubs);
            }
            self.prefer_own_copies(state, id);
        }
        let has_thread = self.continuation.is_none();
        let outcome = Visit::run(state, &self.query, &mut self.pass, &mut self.backlog, node, has_thread)?;
        if let Some(unit) = outcome.awaited {
            let inbox = *self.inbox.get_or_insert_with(|| state.waiting.open_inbox());
            self.pass.awaited.insert(unit);
            state.waiting.watch(unit, inbox);
        }
        if outcome.is_stalled {
            self.pass.stalled.push(node);
        }
        for &Definition { unit, index } in &outcome.requested {
            state.units[unit].symbols[index].state = SymbolState::Requested;
        }
        Ok(())
    }

    /// A unit that has its own copy of an inline function must not drag in another unit merely for being older.
    fn prefer_own_copies(&self, state: &mut State, id: UnitId) {
        let Some(unit) = state.units.get(id).filter(|unit| unit.state().object().is_some()) else { return };
        let is_unneeded = |holder| self.pass.reached.position(holder).is_none();
        for index in (0..unit.symbols.len()).filter(|&index| unit.symbols[index].is_interchangeable) {
            state.symbols.table.prefer(&state.units, Definition { unit: id, index }, is_unneeded);
        }
    }

    /// The next task that another thread, or an earlier task, has not made needless.
    fn next_task(&mut self, state: &mut State) -> Option<Step> {
        while let Some(task) = self.backlog.tasks.pop_front() {
            match task {
                Task::Materialize(id) => {
                    if let Some(unit) = state.units.get_mut(id)
                        && let Some(materializer) = unit.begin_materializing()
                    {
                        self.materializing = Some(id);
                        let materialization = Materialization { unit: id, library: unit.library, module: unit.module };
                        return Some(Step::Materialize(materializer, materialization));
                    }
                }
                Task::Pull { archive, index } => return Some(Step::Pull { archive, index }),
                Task::PullFor(order, name) => {
                    if let Some(Found::Member { archive, index }) = self.backlog.search(state, &order, &name) {
                        return Some(Step::Pull { archive, index });
                    }
                }
            }
        }
        self.backlog.has_open_request(state).then_some(Step::Generate)
    }

    /// `None` if the walk has something to visit instead.
    fn wait_for(&mut self, state: &mut State, unit: UnitId, inbox: InboxId) -> Option<Step> {
        if self.pass.is_outdated(state) {
            self.pass.restart(state);
            return None;
        }
        if self.continuation.is_some() {
            return Some(Step::Block(inbox));
        }
        if state.waiting.would_deadlock(&state.units, unit) {
            self.pass.stop_awaiting(unit);
            return None;
        }
        match self.pass.awaited.iter().rev().find_map(|&unit| state.waiting.tasks.unbegun(unit)) {
            Some(task) => Some(Step::Help(task)),
            None => Some(Step::Wait(state.waiting.sleep_on_unit(unit, Some(inbox)))),
        }
    }
}

impl Pass {
    fn is_outdated(&self, state: &State) -> bool {
        self.split_count != state.split_count
    }

    fn revisit_stalled(&mut self) {
        for node in self.stalled.drain(..) {
            self.to_visit.push(node);
        }
    }

    fn stop_awaiting(&mut self, unit: UnitId) {
        if self.awaited.swap_remove(&unit) {
            self.to_visit.push(Node::Unit(unit));
        }
    }

    /// Keeps the allocations.
    fn restart(&mut self, state: &State) {
        self.was_interrupted = false;
        self.split_count = state.split_count;
        self.to_visit.clear();
        self.stalled.clear();
        self.awaited.clear();
        self.reached.clear();
        self.to_visit.push(Node::Query);
    }
}

impl Backlog {
    /// Passes over the generators that were asked for the name.
    pub fn search<'a>(&self, state: &'a State, order: &SearchOrder, name: &CStr) -> Option<Found<'a>> {
        let name = name.to_bytes();
        let was_asked = |generator| self.asked.get(&generator).is_some_and(|names| names.contains(name));
        state.symbols.search(&state.units, order, name, &was_asked)
    }

    /// Drops the names and the requests that need no answer any more, until the last request does.
    fn has_open_request(&mut self, state: &State) -> bool {
        while let Some(GeneratorRequest { wanted, serial, library, .. }) = self.requests.last_mut() {
            let asked = self.asked.get(serial);
            let is_settled = |name: &[u8]| {
                asked.is_some_and(|names| names.contains(name))
                    || state.symbols.table.find(Scope::Library(*library), name).is_some()
            };
            wanted.sort_unstable();
            wanted.dedup_by(|later, earlier| later.name == earlier.name);
            wanted.retain(|it| !is_settled(it.name.to_bytes()));
            if !wanted.is_empty() {
                return true;
            }
            self.requests.pop();
        }
        false
    }
}
