//! Looking up names and linking modules.
//!
//! A name that is ready costs one probe of the symbol table. Any other lookup is a `Walk` over the units that the name
//! needs (`walk.rs`, `visit.rs`). `run.rs` does the work that the walk asks for, and `claim.rs` ends it by taking the
//! units for `loading/` to link.
//!
//! The lookup of one name in one small object allocates nothing, so the lists here keep their first items inline.

mod checks;
mod claim;
mod dispatch;
mod generator_calls;
mod hints;
mod lists;
mod query;
mod run;
mod visit;
mod waiting;
mod walk;

use std::ffi::{CStr, CString};
use std::sync::Arc;

pub use self::dispatch::{Dispatcher, MaterializationTask};
pub use self::generator_calls::{GeneratorCalls, LookupId};
pub use self::hints::name_distance;
pub use self::query::{Continuation, LookupName, PerName, Query, QueryResult, SymbolName};
pub use self::run::{abandon_all, run, unlock_and_resume};
pub use self::waiting::{Sleep, Waiting, check_worker};
use super::loading::ConstructorOrder;
use super::state::State;
use super::symbols::{Found, Probe};
use super::{LibraryId, ModuleId, SearchOrder, Session};
use crate::error::{Error, Result};
use crate::os::ThreadId;

impl Session {
    /// The address of a name in a library or its link order. What it needs is compiled, linked and constructed.
    #[inline(always)]
    pub fn lookup(&self, library: LibraryId, name: &CStr) -> Result<u64> {
        self.lookup_from(&SearchOrder::Library(library), name)
    }

    /// The same for a name that a module defines, private or not.
    pub fn lookup_in_module(&self, module: ModuleId, name: &CStr) -> Result<u64> {
        self.lookup_from(&SearchOrder::Module(module), name)
    }

    /// The same in any search order.
    #[inline(always)]
    pub fn lookup_from(&self, order: &SearchOrder, name: &CStr) -> Result<u64> {
        let probe = match self.state.read_briefly() {
            Some(state) => state.symbols.probe(order, name.to_bytes()),
            None => Probe::Unknown,
        };
        match probe {
            Probe::Ready(address) => Ok(address),
            Probe::Unready => run::run_for_name(self, order, name),
            Probe::Unknown => self.search_or_run(order, name),
        }
    }

    #[inline(never)]
    fn search_or_run(&self, order: &SearchOrder, name: &CStr) -> Result<u64> {
        match self.ready_address(order, name) {
            Some(address) => Ok(address),
            None => run::run_for_name(self, order, name),
        }
    }

    /// What a lookup would give, if it would have nothing to do.
    pub fn ready_address(&self, order: &SearchOrder, name: &CStr) -> Option<u64> {
        let search = |state: &State| match state.symbols.search(&state.units, order, name.to_bytes(), &|_| false)? {
            Found::Defined(entry) => entry.ready_address(),
            _ => None,
        };
        match self.state.read_briefly() {
            Some(state) => search(&state),
            None => search(&self.read()),
        }
    }

    /// The address of every name, or an error and nothing linked.
    pub fn lookup_many(&self, library: LibraryId, names: Vec<CString>) -> Result<Vec<u64>> {
        run(self, Query::of_required(library, &names)).map(addresses)
    }

    /// The same, without waiting for another thread.
    pub fn lookup_many_then(
        &self,
        library: LibraryId,
        names: Vec<CString>,
        then: impl FnOnce(Result<Vec<u64>>) + Send + Sync + 'static,
    ) {
        let query = Query::of_required(library, &{ names });
        self.lookup_then(query, Box::new(|outcome| then(outcome.map(addresses))));
    }

    /// Starts a lookup that never waits for a materializer or a suspended generator. Whichever thread ends the last
    /// such wait goes on with it, and calls `continuation`.
    pub fn lookup_then(&self, query: Query, continuation: Continuation) {
        run::start(self, query, continuation);
    }

    /// Gives the answer of a generator that suspended a lookup, and goes on with that lookup on this thread.
    pub fn continue_lookup(&self, lookup: LookupId, answer: Result<()>) {
        run::answer(self, lookup, answer);
    }

    /// Links a module now, after whatever it needs.
    pub fn link_module(&self, module: ModuleId) -> Result<()> {
        let mut query = Query::new(SearchOrder::Module(module), []);
        query.modules.push(module);
        run(self, query)?;
        Ok(())
    }

    /// Links modules as a system linker would: their constructors run in the order that they were added. Returns the
    /// addresses of `entries`, which are names in the main library that join the link.
    pub fn link_program(&self, modules: Vec<ModuleId>, entries: Vec<CString>) -> Result<Vec<u64>> {
        let mut query = Query::of_required(self.main_library, &entries);
        query.modules = modules.into();
        query.constructor_order = ConstructorOrder::AsAdded;
        run(self, query).map(addresses)
    }

    /// The causes for which units have failed since the last call; see [`super::Policies::reports_causes_separately`].
    pub fn take_failures(&self) -> Vec<Error> {
        std::mem::take(&mut self.write().failures)
    }

    /// With `None`, a lookup compiles what it needs by itself.
    pub fn set_dispatcher(&self, dispatcher: Option<Arc<Dispatcher>>) {
        let _dropped_after_unlocking = self.write().waiting.tasks.set_dispatcher(dispatcher);
    }

    /// Signs up to be woken when a thread calls [`Session::wake_waiters`]. Gives `None` if that would deadlock.
    ///
    /// This is for work that is done once while other threads wait, and that can start lookups or be started by a
    /// constructor. Only the session sees all of such a circle.
    pub fn wait_for_thread(&self, worker: ThreadId) -> Option<Sleep> {
        let state = &mut *self.write();
        state.waiting.sleep_on_thread(&state.units, worker)
    }

    /// Wakes the threads that wait for this one.
    pub fn wake_waiters(&self) {
        self.write().waiting.wake_for_this_thread();
    }
}

fn addresses(answers: QueryResult) -> Vec<u64> {
    answers.iter().flatten().map(|symbol| symbol.location.offset).collect()
}
