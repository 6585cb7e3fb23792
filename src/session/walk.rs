//! Works out what a lookup needs. A resumable state machine that runs only under the session's lock.
//!
//! The walk follows imports from unit to unit with a work list. Where it cannot go on (a unit is not compiled, a
//! generator has not been asked) it notes a task and goes on elsewhere. It then hands out the tasks one [`Step`] at a
//! time, to be done without the lock, and resumes where it was stalled.
//!
//! Anything can change while the lock is released, so a walk that was ever interrupted is done over from the start.
//! By then everything is compiled and defined, and the second pass normally runs straight through. Only such a clean
//! pass *claims* its units, all in one go. No thread therefore holds some units while it waits for others, and a
//! lookup that fails or is abandoned before that point has nothing to undo but the archive members that it pulled.

use std::collections::VecDeque;
use std::ffi::{CStr, CString};

use hashbrown::{HashMap, HashSet};
use indexmap::IndexSet;
use smallvec::SmallVec;

use super::claim::Reached;
use super::dispatch::MaterializationTask;
use super::family::Route;
use super::generator::GeneratorRequest;
use super::group::{ConstructorOrder, Group, PerImport, PerMember};
use super::materialization::{Materialization, Materializer};
use super::search::{Found, SearchOrder};
use super::state::{Contents, LibraryId, ModuleId, State, UnitId};
use super::symbol_table::Definition;
use super::unit::{Scope, Stage};
use super::waiting::{InboxId, Sleep};
use crate::error::{Result, error};
use crate::link::{Import, Offer, Symbol};
use crate::os::ThreadId;

/// What a lookup is to make ready.
pub struct Query {
    /// Where the names are looked for.
    pub origin: SearchOrder,
    /// What is looked for.
    pub names: Vec<LookupName>,
    /// Only for generators to see: the host looks for the names as `dlsym` would, not as a linker.
    pub is_like_dlsym: bool,
    /// Every unit of these, and every member of those that are archives.
    pub(super) modules: Vec<ModuleId>,
    pub(super) annex: Option<UnitId>,
    pub(super) order: ConstructorOrder,
}

/// A name to look for.
#[allow(missing_docs)]
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct LookupName {
    pub name: CString,
    /// It is no error if nothing defines it.
    pub is_weak: bool,
}

/// For each of a goal's names, its symbol with an absolute location.
pub type QueryResult = PerName<Option<Symbol>>;

/// One item for each of a goal's names. Most goals have a single one.
pub type PerName<T> = SmallVec<[T; 1]>;

pub type Continuation = Box<dyn FnOnce(Result<QueryResult>) + Send + Sync>;

impl Query {
    /// A goal of names alone.
    pub fn new(origin: SearchOrder, names: Vec<LookupName>) -> Query {
        Query {
            origin,
            names,
            is_like_dlsym: false,
            modules: Vec::new(),
            annex: None,
            order: ConstructorOrder::DependenciesFirst,
        }
    }
}

impl LookupName {
    pub(super) fn required(name: CString) -> LookupName {
        LookupName { name, is_weak: false }
    }
}

/// What to do, without the lock, before advancing again.
pub enum Step {
    Materialize(Box<dyn Materializer>, Materialization),
    Pull {
        archive: ModuleId,
        index: u32,
    },
    /// Put [`Walk::question`] to its generator.
    Ask,
    /// In place of waiting: compile what the dispatcher has not got to.
    Help(MaterializationTask),
    Wait(Sleep),
    /// In place of waiting: put the walk aside, before the lock is released, in its inbox.
    Block(InboxId),
    /// The last step.
    Link(Group),
}

enum Task {
    /// Materialize the unit.
    Unit(UnitId),
    /// Pull the member that defines a name, if that is still the way to get it.
    PullFor(SearchOrder, CString),
    Pull {
        archive: ModuleId,
        index: u32,
    },
}

#[derive(Clone, Copy)]
enum Node {
    Query,
    Unit(UnitId),
}

pub struct Walk {
    goal: Query,
    pass: Pass,
    tasks: VecDeque<Task>,
    questions: Vec<GeneratorRequest>,
    /// By the generator's serial number. Each is asked for a name once in a lookup.
    asked: HashMap<u64, HashSet<Box<[u8]>>>,
    /// The unit whose source was last called.
    materializing: Option<UnitId>,
    /// From when it first has to wait.
    pub inbox: Option<InboxId>,
    /// The archive members that this lookup made into units.
    pub pulled: Vec<UnitId>,
    /// Takes the outcome, if no thread is to wait for it.
    pub continuation: Option<Continuation>,
}

/// One pass over the graph.
#[derive(Default)]
struct Pass {
    to_visit: VecDeque<Node>,
    stalled: Vec<Node>,
    was_interrupted: bool,
    /// The units that others have, and that it watches.
    awaited: IndexSet<UnitId, foldhash::fast::RandomState>,
    /// [`State::splits`] at the start. A split may have moved what is wanted out of a unit that was reached.
    splits: u64,
    /// The units that are not yet usable, with their positions in `reached`.
    positions: HashMap<UnitId, usize>,
    reached: PerMember<Reached>,
    /// The definitions of the goal's names.
    answers: PerName<Option<Definition>>,
}

impl Walk {
    pub fn new(goal: Query, continuation: Option<Continuation>) -> Box<Walk> {
        let (tasks, questions, asked, materializing, inbox, pulled) = Default::default();
        let pass = Pass { to_visit: VecDeque::from([Node::Query]), ..Pass::default() };
        Box::new(Walk { goal, pass, tasks, questions, asked, materializing, inbox, pulled, continuation })
    }

    pub fn advance(&mut self, state: &mut State) -> Result<Step> {
        if let Some(unit) = self.materializing.take()
            && state
                .units
                .get(unit)
                .is_some_and(|it| matches!(it.stage, Stage::Compiling(by) if by == ThreadId::current()))
        {
            state.units[unit].stage = Stage::Promised;
            state.wake_sleepers(unit);
        }
        if !self.pass.was_interrupted {
            self.pass.splits = state.splits;
        }
        let moved = self.inbox.map(|inbox| std::mem::take(&mut state.waiting.inboxes[inbox].moved));
        moved.into_iter().flatten().for_each(|unit| self.pass.stop_awaiting(unit));
        loop {
            while let Some(node) = self.pass.to_visit.pop_front() {
                match self.visit(state, node) {
                    Err(_) if self.pass.splits != state.splits => self.pass.restart(state),
                    outcome => outcome?,
                }
            }
            if let Some(step) = self.next_task(state) {
                self.pass.was_interrupted = true;
                return Ok(step);
            }
            match (self.pass.awaited.last().copied(), self.inbox) {
                _ if !self.pass.stalled.is_empty() => self.pass.to_visit.extend(self.pass.stalled.drain(..)),
                (Some(_), _) if self.pass.splits != state.splits => self.pass.restart(state),
                (Some(unit), _) if self.continuation.is_none() && state.would_deadlock(unit) => {
                    self.pass.stop_awaiting(unit)
                }
                (Some(unit), Some(inbox)) => {
                    self.pass.was_interrupted = true;
                    if self.continuation.is_some() {
                        return Ok(Step::Block(inbox));
                    }
                    let idle = self.pass.awaited.iter().rev().find(|unit| state.waiting.errands.contains_key(*unit));
                    return Ok(match idle {
                        Some(&idle) => Step::Help(MaterializationTask(idle)),
                        None => Step::Wait(state.sleep_on(unit, Some(inbox))),
                    });
                }
                _ if self.pass.was_interrupted => self.pass.restart(state),
                _ => {
                    let Pass { reached, positions, answers, .. } = std::mem::take(&mut self.pass);
                    return state.claim(reached, positions, &answers, self.goal.order).map(Step::Link);
                }
            }
        }
    }

    /// What [`Step::Ask`] refers to.
    pub fn question(&mut self) -> Option<&mut GeneratorRequest> {
        self.questions.last_mut()
    }

    /// Ends a [`Step::Ask`]. The generator is not asked for those names again, unless `ask_again` is set.
    pub fn close_question(&mut self, ask_again: bool) {
        if let Some(question) = self.questions.pop().filter(|_| !ask_again) {
            self.asked.entry(question.serial).or_default().extend(question.names().map(|name| name.to_bytes().into()));
        }
    }

    fn visit(&mut self, state: &mut State, node: Node) -> Result<()> {
        if let Node::Unit(unit) = node {
            if let Some(Stage::Source(source)) = state.units.get_mut(unit).map(|unit| &mut unit.stage)
                && let Some(object) = source.take_object()
            {
                state.units[unit].stage = Stage::Compiled(object);
            }
            let kinship = state.units.get(unit).and_then(|unit| unit.kinship.as_ref());
            for holder in kinship.map(|kinship| kinship.family.stubs).into_iter().chain([unit]) {
                self.prefer_own_copies(state, holder);
            }
        }
        let mut visit =
            Visit { state, walk: self, node, is_stalled: false, is_awaited: false, requested: SmallVec::new() };
        match node {
            Node::Query => visit.goal()?,
            Node::Unit(unit) => visit.unit(unit)?,
        }
        let Visit { is_stalled, is_awaited, requested, .. } = visit;
        if let (Node::Unit(unit), true) = (node, is_awaited) {
            let inbox = *self.inbox.get_or_insert_with(|| state.waiting.inboxes.insert(Default::default()));
            self.pass.awaited.insert(unit);
            state.watch(unit, inbox);
        }
        self.pass.stalled.extend(is_stalled.then_some(node));
        for Definition { unit, index } in requested {
            state.units[unit].symbols[index].offer = Offer::Requested;
        }
        Ok(())
    }

    /// A unit that has its own copy of an inline function must not drag in another unit merely for being older.
    fn prefer_own_copies(&self, state: &mut State, unit: UnitId) {
        let Some(symbols) = state.units.get(unit).filter(|it| it.stage.object().is_some()).map(|it| &it.symbols) else {
            return;
        };
        for index in (0..symbols.len()).filter(|&index| symbols[index].is_interchangeable) {
            state
                .symbols
                .prefer(&state.units, Definition { unit, index }, |holder| !self.pass.positions.contains_key(&holder));
        }
    }

    /// The next task that another thread, or an earlier task, has not made needless.
    fn next_task(&mut self, state: &mut State) -> Option<Step> {
        while let Some(task) = self.tasks.pop_front() {
            let step = match task {
                Task::Unit(unit) => self.work_on(state, unit),
                Task::Pull { archive, index } => Some(Step::Pull { archive, index }),
                Task::PullFor(origin, name) => match self.search(state, &origin, &name) {
                    Some(Found::Member { archive, index }) => Some(Step::Pull { archive, index }),
                    _ => None,
                },
            };
            if step.is_some() {
                return step;
            }
        }
        loop {
            let GeneratorRequest { wanted, serial, library, .. } = self.questions.last_mut()?;
            let (asked, scope) = (self.asked.get(serial), Scope::Library(*library));
            let is_settled =
                |name: &[u8]| asked.is_some_and(|it| it.contains(name)) || state.symbols.find(scope, name).is_some();
            wanted.sort_unstable();
            wanted.dedup_by(|later, earlier| later.name == earlier.name);
            wanted.retain(|it| !is_settled(it.name.as_bytes()));
            if !wanted.is_empty() {
                return Some(Step::Ask);
            }
            self.questions.pop();
        }
    }

    /// Takes a unit to materialize it, unless another has done so.
    fn work_on(&mut self, state: &mut State, id: UnitId) -> Option<Step> {
        let unit = state.units.get_mut(id)?;
        match std::mem::replace(&mut unit.stage, Stage::Compiling(ThreadId::current())) {
            Stage::Source(source) => {
                self.materializing = Some(id);
                return Some(Step::Materialize(
                    source,
                    Materialization { unit: id, library: unit.library, module: unit.module },
                ));
            }
            other => unit.stage = other,
        }
        None
    }

    fn search<'a>(&self, state: &'a State, origin: &SearchOrder, name: &CStr) -> Option<Found<'a>> {
        let name = name.to_bytes();
        state.search(origin, name, |generator| self.asked.get(&generator).is_some_and(|names| names.contains(name)))
    }
}

impl Pass {
    fn stop_awaiting(&mut self, unit: UnitId) {
        if self.awaited.swap_remove(&unit) {
            self.to_visit.push_back(Node::Unit(unit));
        }
    }

    /// Keeps the allocations.
    fn restart(&mut self, state: &State) {
        (self.was_interrupted, self.splits) = (false, state.splits);
        self.to_visit.clear();
        self.stalled.clear();
        self.awaited.clear();
        self.positions.clear();
        self.reached.clear();
        self.to_visit.push_back(Node::Query);
    }
}

/// One visit to a node. A stalled node is visited again after the tasks.
struct Visit<'a> {
    state: &'a State,
    walk: &'a mut Walk,
    node: Node,
    is_stalled: bool,
    /// It is a unit that another has.
    is_awaited: bool,
    /// The symbols that it needs and that are yet to be made.
    requested: SmallVec<[Definition; 2]>,
}

impl Visit<'_> {
    /// Nothing is compiled until every name is found.
    fn goal(&mut self) -> Result<()> {
        let (origin, names) = (self.walk.goal.origin.clone(), std::mem::take(&mut self.walk.goal.names));
        let answers: PerName<_> = names.iter().map(|it| self.resolve(&origin, &it.name, it.is_weak)).collect();
        self.walk.goal.names = names;
        if self.is_stalled {
            return Ok(());
        }
        self.state.check_answers(&self.walk.goal, &answers)?;
        answers.iter().flatten().for_each(|&answer| self.request(answer));
        self.walk.pass.answers = answers;
        self.walk.goal.annex.inspect(|&annex| self.reach(annex));
        for (position, id) in self.state.with_parts(&self.walk.goal.modules)?.into_iter().enumerate() {
            let module = &self.state.modules[id];
            // The archives that a script lists are only searched.
            if position < self.walk.goal.modules.len() || matches!(module.contents, Contents::Code) {
                module.units.iter().for_each(|&unit| self.reach(unit));
                let members = module.members().into_iter().flat_map(|members| members.is_pulled.iter().zip(0..));
                for (_, index) in members.filter(|(is_pulled, _)| !**is_pulled) {
                    self.stall(Task::Pull { archive: id, index });
                }
            }
        }
        Ok(())
    }

    fn unit(&mut self, id: UnitId) -> Result<()> {
        let Some(unit) = self.state.units.get(id) else { return Ok(()) };
        match &unit.stage {
            Stage::Compiled(object) => {
                let (state, imports) = (self.state, object.imports());
                let resolve = |index| {
                    let mut search =
                        |name, is_weak| self.resolve(&SearchOrder::reference(unit, is_weak), name, is_weak);
                    let found =
                        match unit.kinship.as_ref().and_then(|kinship| state.route(kinship, imports.name(index))) {
                            None => search(imports.c_name(index), imports[index].is_weak),
                            Some(Route::To(definition)) => Some(definition),
                            Some(Route::Contested(name, own)) => search(name, true).or(Some(own)),
                            Some(Route::Available(name, own)) => search(name, false).or(Some(own)),
                        }?;
                    match state.is_preemptible(imports.name(index), found) {
                        true => self.preempt(unit.library, imports.c_name(index), found).or(Some(found)),
                        false => Some(found),
                    }
                };
                let definitions: PerImport<_> = (0..imports.len()).map(resolve).collect();
                // Nothing is compiled for a unit that may yet fail to link.
                let is_missing = |((_, import), found): ((_, &Import), &Option<_>)| {
                    found.is_none() && import.is_used && !import.is_weak
                };
                let is_in_doubt = !object.uses_bounds() && imports.iter().zip(&definitions).any(is_missing);
                for &definition in definitions.iter().flatten() {
                    if !(is_in_doubt && matches!(self.state.units[definition.unit].stage, Stage::Source(_))) {
                        self.request(definition);
                    }
                }
                self.walk.pass.reached[self.walk.pass.positions[&id]].1 = definitions;
            }
            Stage::Resolved(needs) => {
                for (library, name) in needs {
                    self.reach(self.state.definer(*library, name)?);
                }
            }
            Stage::Failed(failure) => return Err(failure.clone()),
            Stage::Ready | Stage::Stopping | Stage::Retired => {}
            Stage::Source(_) => self.stall(Task::Unit(id)),
            _ if self.walk.goal.annex.is_some_and(|annex| self.state.is_starting_with_root_of(annex, id)) => {}
            _ if self.walk.continuation.is_some() || !self.state.would_deadlock(id) => {
                self.state.check_worker(id)?;
                self.is_awaited = true;
            }
            // As with `dlopen`, a constructor may use what is linked but not yet constructed.
            Stage::Starting(_) => {}
            _ => return Err(error!(InUse, "{} is needed in order to produce it", self.state.describe(id))),
        }
        Ok(())
    }

    fn resolve(&mut self, origin: &SearchOrder, name: &CStr, is_weak: bool) -> Option<Definition> {
        match self.walk.search(self.state, origin, name)? {
            Found::Defined(entry) => return Some(entry.winner()),
            Found::Member { .. } => self.stall(Task::PullFor(origin.clone(), name.to_owned())),
            Found::Generator { library, serial, generator, sees_hidden } => {
                self.is_stalled = true;
                let Walk { goal, questions, .. } = self.walk;
                let asker = if let Node::Unit(unit) = self.node { Some(unit) } else { None };
                // Where a generator's error is final, each unit asks for itself, so that no other is to blame.
                let may_join = |it: &&GeneratorRequest| it.asker == asker || self.state.policies.retries_after_failure;
                let question = match questions.iter().rev().take_while(may_join).position(|it| it.serial == serial) {
                    Some(from_end) => questions.iter_mut().nth_back(from_end)?,
                    None => {
                        let (is_like_dlsym, generator) = (goal.is_like_dlsym && asker.is_none(), generator.clone());
                        let (wanted, ticket, scratch, suspension) = Default::default();
                        questions.push_mut(GeneratorRequest {
                            library,
                            wanted,
                            sees_hidden,
                            is_like_dlsym,
                            ticket,
                            scratch,
                            generator,
                            serial,
                            asker,
                            suspension,
                        })
                    }
                };
                question.wanted.push(LookupName { name: name.to_owned(), is_weak });
            }
        }
        None
    }

    /// What a reference gets in place of a preemptible definition, whose unit is linked all the same.
    #[cold]
    fn preempt(&mut self, library: LibraryId, name: &CStr, preempted: Definition) -> Option<Definition> {
        self.request(preempted);
        let process =
            self.resolve(&SearchOrder::Libraries([(self.state.process_library, false)].into()), name, true)?;
        Some(self.state.hosts_definition(library, name.to_bytes()).unwrap_or(process))
    }

    fn request(&mut self, Definition { unit, index }: Definition) {
        if matches!(self.state.units[unit].stage, Stage::Source(_) | Stage::Compiling(_) | Stage::Promised)
            && self.state.units[unit].symbols[index].offer != Offer::Internal
        {
            self.requested.push(Definition { unit, index });
        }
        self.reach(unit);
    }

    fn reach(&mut self, unit: UnitId) {
        let Pass { positions, reached, to_visit, .. } = &mut self.walk.pass;
        if !self.state.units[unit].stage.is_usable() && positions.try_insert(unit, reached.len()).is_ok() {
            reached.push((unit, PerImport::new()));
            to_visit.push_back(Node::Unit(unit));
        }
    }

    fn stall(&mut self, task: Task) {
        self.walk.tasks.push_back(task);
        self.is_stalled = true;
    }
}
