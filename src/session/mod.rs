//! Libraries, modules and symbols: what to compile and link when, and what may be removed.
//!
//! A host adds *modules* to *libraries*. A module owns *units*, each of which is compiled and linked as a whole: an
//! object has one, an archive one for each member that was pulled. Dependencies are tracked between units.
//!
//! | Folder | Its job | Owns |
//! |---|---|---|
//! | `input/` | Makes modules of bytes and files | `Inputs` |
//! | `unit/` | A unit and its states | `Unit` |
//! | `symbols/` | Which definition each name has | `Symbols` |
//! | `lookup/` | Finds what a name needs, and waits for other threads | `Waiting`, `GeneratorCalls` |
//! | `loading/` | Gives units memory, relocates them and runs their constructors | `Loader`, `MemoryUse` |
//! | `listeners/` | Tells gdb, perf and the host where code is | `Listeners` |
//! | `lifetime/` | Removes modules, and frees what nothing can reach | `Dependencies`, `Ownership` |
//!
//! What they share is one `State` behind one lock, which is never held for long. A thread marks the units that it will
//! work on, lets go of the lock to compile, link or run their code, and takes it again to record the outcome.

mod extension;
mod input;
mod lifetime;
mod listeners;
mod loading;
mod lock;
mod lookup;
mod materialization;
mod options;
mod program;
mod redefinition;
mod state;
mod statistics;
mod symbols;
mod unit;

use std::ffi::CString;
use std::sync::Arc;

pub use self::extension::{BaseId, ExtensibleModule, Extension, ExtensionId, Prefixes, UserData};
use self::input::Inputs;
pub use self::input::{Compilation, IrLayer, find_library};
pub use self::lifetime::{Dependency, Removed};
pub use self::listeners::{AddressIndex, AddressInfo, Listener, Loaded};
use self::loading::Loader;
pub use self::loading::{Allocator, Mapper};
use self::lock::{ReadGuard, StateLock, WriteGuard};
use self::lookup::GeneratorCalls;
pub use self::lookup::{
    Dispatcher, LookupId, LookupName, MaterializationTask, Query, QueryResult, Sleep, SymbolName, name_distance,
};
pub use self::materialization::{Materialization, Materializer, OnDiscard};
pub use self::options::{ModuleOptions, Policies, SessionOptions};
pub use self::redefinition::{Redefiner, SymbolId};
use self::state::State;
pub use self::statistics::Statistic;
use self::symbols::DispatchGenerator;
pub use self::symbols::{Generator, GeneratorRequest, LibraryId, ModuleId, SearchOrder, SourceGenerator};
use crate::error::{Result, error};
use crate::executor::{Executor, LocalExecutor, SymbolSource};
use crate::limits::Limits;
use crate::os::{Arch, Headroom};
use crate::timing::Timers;

/// One JIT. Every method may be called from any thread, and from code that the session is running.
pub struct Session {
    /// Dropped first, which waits for the handlers that may still be using the rest.
    executor: Box<dyn Executor>,
    state: StateLock<State>,
    generator_calls: GeneratorCalls,
    inputs: Inputs,
    loader: Loader,
    address_index: Option<Arc<AddressIndex>>,
    main_library: LibraryId,
    limits: Limits,
    headroom: Headroom,
    timers: Arc<Timers>,
    is_in_process: bool,
}

type Locked<'a> = WriteGuard<'a, State>;

/// A map whose keys the session has made itself, so that its hash needs no random seed.
type IdMap<K, V> = hashbrown::HashMap<K, V, foldhash::fast::FixedState>;

impl Session {
    /// A session with an empty library named `main`.
    pub fn new(options: &SessionOptions) -> Result<Session> {
        let headroom = Headroom::of_process();
        headroom.require(0)?;
        let executor = open_executor(options)?;
        let timers = Arc::<Timers>::default();
        let mut state = State::new(options.policies);
        let process_library = state.symbols.libraries.process();
        let for_extensions =
            options.policies.confines_extensions.then(|| state.symbols.libraries.create_for_extensions());
        let main_library = state.symbols.libraries.create(b"main")?;
        let session = Session {
            executor,
            state: StateLock::new(state),
            generator_calls: GeneratorCalls::default(),
            inputs: Inputs::new(options, headroom, timers.clone()),
            loader: Loader::new(options),
            address_index: options.indexes_addresses.then(Arc::default),
            main_library,
            limits: options.limits,
            headroom,
            timers,
            is_in_process: options.executor.is_none(),
        };
        listeners::add_built_in(&session, options)?;
        session.add_generator(process_library, DispatchGenerator)?;
        if options.uses_process_symbols {
            session.add_generator(process_library, SourceGenerator(SymbolSource::Process))?;
        }
        if let Some(library) = for_extensions {
            session.add_generator(library, SourceGenerator(SymbolSource::Process))?;
        }
        Ok(session)
    }

    /// The library that every session has.
    pub fn main_library(&self) -> LibraryId {
        self.main_library
    }

    /// Where the session's code runs.
    pub fn executor(&self) -> &dyn Executor {
        &*self.executor
    }

    /// The instruction set of that code.
    pub fn arch(&self) -> Arch {
        self.executor.process().arch()
    }

    /// Whether its code runs in this process.
    pub fn is_in_process(&self) -> bool {
        self.is_in_process
    }

    /// Fails unless its code runs in this process. `what` is the thing that needs that.
    pub fn require_in_process(&self, what: &str) -> Result<()> {
        if !self.is_in_process {
            return Err(error!(Unsupported, "{what} needs code that runs in this process"));
        }
        Ok(())
    }

    /// What [`SessionOptions::limits`] gave.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// What [`SessionOptions::arguments`] gave.
    pub fn arguments(&self) -> &[CString] {
        self.loader.arguments()
    }

    fn read(&self) -> ReadGuard<'_, State> {
        self.state.read()
    }

    fn write(&self) -> Locked<'_> {
        self.state.write()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.wind_down();
    }
}

fn open_executor(options: &SessionOptions) -> Result<Box<dyn Executor>> {
    let Some(launch) = &options.executor else {
        return Ok(Box::new(LocalExecutor::new(
            options.policies.runs_exit_handlers,
            options.unwind_registrar.clone(),
        )?));
    };
    if options.mapper.is_some() || options.unwind_registrar.is_some() {
        return Err(error!(InvalidArgument, "another process sees to its memory and its unwinder itself"));
    }
    launch.open(options.executor_secret.as_ref())
}
