//! One visit to a node of the graph: finds the definitions that it refers to, and notes what stands in their way.

use std::ffi::CStr;

use smallvec::SmallVec;

use super::walk::{Backlog, Node, Pass, Task};
use super::{LookupName, PerName, Query, check_worker, checks};
use crate::error::{Result, error};
use crate::link::{Object, SymbolState};
use crate::session::extension::Route;
use crate::session::loading::PerImport;
use crate::session::state::State;
use crate::session::symbols::{Contents, Definition, Found};
use crate::session::unit::{Unit, UnitId, UnitState};
use crate::session::{GeneratorRequest, LibraryId, SearchOrder};

/// What the baseline compiler calls in places where LLVM has instructions, so that a host may never have supplied it.
const ROUTINES: [&CStr; 13] = [
    c"memcpy",
    c"memmove",
    c"memset",
    c"__divti3",
    c"__udivti3",
    c"__modti3",
    c"__umodti3",
    c"__powisf2",
    c"__powidf2",
    c"lrint",
    c"lrintf",
    c"llrint",
    c"llrintf",
];

pub struct Visit<'a> {
    state: &'a State,
    query: &'a Query,
    pass: &'a mut Pass,
    backlog: &'a mut Backlog,
    node: Node,
    /// Whether a thread is waiting for the lookup, so that it can deadlock.
    has_thread: bool,
    outcome: Outcome,
}

#[derive(Default)]
pub struct Outcome {
    /// The node must be visited again when the backlog is done.
    pub is_stalled: bool,
    /// The node itself, if it is a unit that another is working on.
    pub awaited: Option<UnitId>,
    /// The symbols that it needs and that are yet to be made.
    pub requested: SmallVec<[Definition; 2]>,
}

impl Visit<'_> {
    #[inline]
    pub fn run(
        state: &State,
        query: &Query,
        pass: &mut Pass,
        backlog: &mut Backlog,
        node: Node,
        has_thread: bool,
    ) -> Result<Outcome> {
        let mut visit = Visit { state, query, pass, backlog, node, has_thread, outcome: Outcome::default() };
        match node {
            Node::Query => visit.query()?,
            Node::Unit(unit) => visit.unit(unit)?,
        }
        Ok(visit.outcome)
    }

    /// Nothing is compiled until every name is found.
    fn query(&mut self) -> Result<()> {
        let query = self.query;
        let mut answers = PerName::new();
        for wanted in &query.names {
            answers.push(self.resolve(&query.order, &wanted.name, wanted.is_weak));
        }
        if self.outcome.is_stalled {
            return Ok(());
        }
        checks::check_answers(self.state, query, &answers)?;
        for &answer in answers.iter().flatten() {
            self.request(answer);
        }
        self.pass.answers = answers;
        if let Some(extension) = query.extension {
            self.reach(extension);
        }
        if query.modules.is_empty() { Ok(()) } else { self.whole_modules() }
    }

    fn whole_modules(&mut self) -> Result<()> {
        let modules = &self.state.symbols.modules;
        for (position, id) in modules.with_parts(&self.query.modules)?.into_iter().enumerate() {
            let module = &modules[id];
            // The archives that a script lists are only searched.
            if position >= self.query.modules.len() && !matches!(module.contents, Contents::Code) {
                continue;
            }
            for &unit in &module.units {
                self.reach(unit);
            }
            let Some(members) = module.members() else { continue };
            for (&is_pulled, index) in members.is_pulled.iter().zip(0..) {
                if !is_pulled {
                    self.stall(Task::Pull { archive: id, index });
                }
            }
        }
        Ok(())
    }

    fn unit(&mut self, id: UnitId) -> Result<()> {
        let state = self.state;
        match state.units[id].state() {
            UnitState::Declared(_) => self.stall(Task::Materialize(id)),
            UnitState::Compiled(object) => self.imports(id, object),
            UnitState::Resolved(needs) => {
                for (library, name) in needs {
                    self.reach(state.symbols.definer(&state.units, *library, name)?);
                }
            }
            UnitState::Materializing(_) | UnitState::Pending | UnitState::Linking(_) | UnitState::Initializing(_) => {
                self.busy_unit(id)?;
            }
            UnitState::Failed(failure) => return Err(failure.clone()),
            UnitState::Ready | UnitState::Removed | UnitState::Finalizing => {}
        }
        Ok(())
    }

    /// For a unit that another lookup or a materializer has.
    fn busy_unit(&mut self, id: UnitId) -> Result<()> {
        let state = self.state;
        if self.is_initializing_with_base(id) {
            return Ok(());
        }
        if !self.has_thread || !state.waiting.would_deadlock(&state.units, id) {
            check_worker(state, id)?;
            self.outcome.awaited = Some(id);
            return Ok(());
        }
        match state.units[id].state() {
            // As with `dlopen`, a constructor may use what is linked but not yet constructed.
            UnitState::Initializing(_) => Ok(()),
            _ => Err(error!(InUse, "{} is needed in order to produce it", state.describe(id))),
        }
    }

    /// Whether a unit's constructors may be running below the call that wants the extension, so that it cannot wait.
    fn is_initializing_with_base(&self, unit: UnitId) -> bool {
        let units = &self.state.units;
        let Some(base) = self.query.extension.and_then(|extension| units[extension].extended_base()) else {
            return false;
        };
        match (units[base].state(), units[unit].state()) {
            (UnitState::Initializing(bases), UnitState::Initializing(its)) => bases == its,
            _ => false,
        }
    }

    fn imports(&mut self, id: UnitId, object: &Object) {
        let units = &self.state.units;
        let mut definitions = PerImport::with_capacity(object.imports().len() as usize);
        let mut is_any_missing = false;
        let unlisted = self.state.symbols.modules.get(units[id].module).and_then(|module| module.unlisted.as_deref());
        for index in 0..object.imports().len() {
            let import = &object.imports()[index];
            let pinned = unlisted.and_then(|unlisted| unlisted.pin_of(object.imports().name(index)));
            let found = self.resolve_import(&units[id], object.imports().c_name(index), import.is_weak, pinned);
            is_any_missing |= found.is_none() && import.is_used && !import.is_weak;
            definitions.push(found);
        }
        // Nothing is compiled for a unit that may yet fail to link.
        let is_in_doubt = is_any_missing && !object.uses_bounds();
        for &definition in definitions.iter().flatten() {
            if !(is_in_doubt && units[definition.unit].state().is_declared()) {
                self.request(definition);
            }
        }
        self.pass.reached.set_imports(id, definitions);
    }

    fn resolve_import(
        &mut self,
        unit: &Unit,
        name: &CStr,
        is_weak: bool,
        pinned: Option<Definition>,
    ) -> Option<Definition> {
        let state = self.state;
        let confinement = unit.extended_base().and(state.symbols.libraries.for_extensions());
        let mut search = |name, is_weak, only: Option<LibraryId>| {
            let order = match only {
                Some(library) => SearchOrder::Libraries([(library, false)].into()),
                None => SearchOrder::reference(unit, is_weak),
            };
            let earlier = unit.part.as_ref().and_then(|part| part.earlier_binding(&state.units, name, is_weak));
            earlier.unwrap_or_else(|| self.resolve(&order, name, is_weak))
        };
        let found = match pinned.map(Route::To).or_else(|| unit.part.as_ref()?.route(&state.units, name)) {
            None => search(name, is_weak, confinement).or_else(|| self.resolve_routine(name, is_weak))?,
            Some(Route::Elsewhere(name)) => search(name, is_weak, confinement)?,
            Some(Route::To(definition)) => definition,
            Some(Route::Contested(name, own)) => search(name, true, None).unwrap_or(own),
            Some(Route::Available(name, own)) => search(name, false, confinement).unwrap_or(own),
        };
        if state.symbols.is_preemptible(&state.units, name.to_bytes(), found) {
            return Some(self.preempt(unit.library, name, found));
        }
        Some(found)
    }

    /// The process's, for an import that nothing else has.
    #[cold]
    fn resolve_routine(&mut self, name: &CStr, is_weak: bool) -> Option<Definition> {
        let process = self.state.symbols.libraries.for_extensions()?;
        if is_weak || self.outcome.is_stalled || !ROUTINES.contains(&name) {
            return None;
        }
        self.resolve(&SearchOrder::Libraries([(process, false)].into()), name, false)
    }

    /// What a reference gets in place of a preemptible definition, whose unit is linked all the same.
    #[cold]
    fn preempt(&mut self, library: LibraryId, name: &CStr, preempted: Definition) -> Definition {
        self.request(preempted);
        let State { symbols, units, .. } = self.state;
        let process = SearchOrder::Libraries([(symbols.libraries.process(), false)].into());
        match self.resolve(&process, name, true) {
            Some(of_process) => {
                symbols.hosts_allocation_function(units, library, name.to_bytes()).unwrap_or(of_process)
            }
            None => preempted,
        }
    }

    /// `None` if nothing has the name, or if the visit is stalled until something may.
    fn resolve(&mut self, order: &SearchOrder, name: &CStr, is_weak: bool) -> Option<Definition> {
        match self.backlog.search(self.state, order, name)? {
            Found::Defined(entry) => return Some(entry.winner()),
            Found::Member { .. } => self.stall(Task::PullFor(order.clone(), name.to_owned())),
            Found::Generator { library, serial, generator, sees_hidden } => {
                let importer = match self.node {
                    Node::Query => None,
                    Node::Unit(unit) => Some(unit),
                };
                let position = self.request_to_join(serial, importer).unwrap_or_else(|| {
                    self.backlog.requests.push(GeneratorRequest {
                        library,
                        wanted: Vec::new(),
                        sees_hidden,
                        is_like_dlsym: self.query.is_like_dlsym && importer.is_none(),
                        lookup: Default::default(),
                        scratch: Default::default(),
                        generator: generator.clone(),
                        serial,
                        importer,
                        is_suspended: false.into(),
                    });
                    self.backlog.requests.len() - 1
                });
                self.backlog.requests[position].wanted.push(LookupName { name: name.into(), is_weak });
                self.outcome.is_stalled = true;
            }
        }
        None
    }

    /// The position of a request to this generator that can take one more name.
    fn request_to_join(&self, generator: u64, importer: Option<UnitId>) -> Option<usize> {
        for (position, request) in self.backlog.requests.iter().enumerate().rev() {
            if request.importer != importer && !self.state.policies.batches_generator_requests {
                break;
            }
            if request.serial == generator {
                return Some(position);
            }
        }
        None
    }

    fn request(&mut self, definition: Definition) {
        let unit = &self.state.units[definition.unit];
        let is_unmade = unit.state().is_declared() || unit.state().awaits_delivery();
        if is_unmade && unit.symbols[definition.index].state != SymbolState::Internal {
            self.outcome.requested.push(definition);
        }
        self.reach(definition.unit);
    }

    fn reach(&mut self, unit: UnitId) {
        if !self.state.units[unit].state().is_usable() && self.pass.reached.insert(unit) {
            self.pass.to_visit.push(Node::Unit(unit));
        }
    }

    fn stall(&mut self, task: Task) {
        self.backlog.tasks.push_back(task);
        self.outcome.is_stalled = true;
    }
}
