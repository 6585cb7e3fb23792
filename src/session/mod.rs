//! Libraries, modules and symbols: what to compile and link when, and what may be removed.
//!
//! A host adds *modules* to *libraries*. A module owns *units*, each of which is compiled and linked as a whole: an
//! object has one, an archive one for each member that was pulled. Dependencies are tracked between units.
//!
//! All of it is one [`State`] behind one lock, which is held only for bookkeeping. A thread marks the units that it
//! will work on, lets go of the lock to compile, link or run their code, and takes it again to record the outcome.
//! The lock is sharded, so that threads that only look up ready symbols write to no common cache line.

mod address_index;
mod admission;
mod bonds;
mod checks;
mod claim;
mod compiling;
mod dispatch;
mod family;
mod file;
mod generator;
mod group;

mod library;
mod listener;
mod lookup;
mod mapper;
mod materialization;
mod module;
mod placement;
mod preemption;

mod program;
mod removal;
mod search;
mod state;
mod statistics;
mod symbol_table;
mod tools;
mod unit;
mod waiting;
mod walk;

use std::ffi::CString;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crossbeam_utils::sync::{ShardedLock, ShardedLockReadGuard, ShardedLockWriteGuard};
use slotmap::SlotMap;

pub use self::address_index::{AddressIndex, AddressInfo};

pub use self::dispatch::{Dispatcher, MaterializationTask};
pub use self::family::{Annex, AnnexId, FamilyId, Keepsake, NewFamily};
pub use self::file::find_library;
use self::generator::DispatchGenerator;
pub use self::generator::{Generator, GeneratorRequest, SourceGenerator};

pub use self::listener::{Listener, Loaded};
pub use self::lookup::LookupId;
pub use self::mapper::Mapper;
pub use self::materialization::{Materialization, Materializer, OnDiscard};
pub use self::module::{Compilation, ModuleOptions};

pub use self::removal::Removed;
pub use self::search::SearchOrder;
use self::state::State;
pub use self::state::{LibraryId, ModuleId};
pub use self::statistics::Statistic;
pub use self::waiting::Sleep;
pub use self::walk::{LookupName, Query, QueryResult};
use crate::compile::cache::Store;
use crate::compile::{CompileOptions, Digest, Driver, DriverOptions, Helper, InlineLibrary, Job};
use crate::error::{Result, error};
use crate::executor::wire::Secret;
use crate::executor::{Executor, HostMemory, Launch, LocalExecutor, Registrar, SymbolSource};
use crate::limits::Limits;
use crate::memory::{PerSegment, Shape};
use crate::os::Headroom;
use crate::timing::{Phase, Timers};

/// Where JITs differ. Jitney's API has all of these on, and LLVM's ORC only the first.
#[derive(Clone, Copy)]
pub struct Policies {
    /// Whether IFUNC resolvers run.
    pub runs_resolvers: bool,
    /// Whether constructors, finalizers and `atexit` handlers run.
    pub runs_constructors: bool,
    /// Whether a module cannot be removed while another is bound to it. If it can, its memory still waits for them.
    pub protects_modules_in_use: bool,
    /// Whether a unit that could not be linked is tried again. If not, see [`Session::take_failures`].
    pub retries_after_failure: bool,
}

impl Default for Policies {
    fn default() -> Self {
        Policies {
            runs_resolvers: true,
            runs_constructors: true,
            protects_modules_in_use: true,
            retries_after_failure: true,
        }
    }
}

/// Allocates a module's memory in place of the executor, or declines to.
pub type Allocator = dyn Fn(ModuleId, &PerSegment<Shape>) -> Option<Result<Box<dyn HostMemory>>> + Send + Sync;

/// Adds valid IR whose settings want stubs, or declines to.
pub type Splitter = dyn Fn(LibraryId, &Job, Compilation, &ModuleOptions) -> Result<Option<ModuleId>> + Send + Sync;

/// How a session behaves.
#[derive(Clone)]
pub struct SessionOptions {
    /// What it does where JITs differ.
    pub policies: Policies,
    /// For modules that do not choose their own.
    pub compile: CompileOptions,
    /// Whether what no library defines is looked for in the process.
    pub uses_process_symbols: bool,
    /// `None` to run code in this process.
    pub executor: Option<Launch>,
    /// What an executor that is connected to must know too.
    pub executor_secret: Option<Secret>,
    /// Whether gdb is told about each module.
    pub uses_gdb: bool,
    /// Whether each function is listed for perf.
    pub writes_perf_map: bool,
    /// Where to write each function's code and lines for perf.
    pub jitdump_folder: Option<CString>,
    /// Whether [`Session::describe_address`] works.
    pub indexes_addresses: bool,
    /// What constructors get in place of the process's own arguments.
    pub arguments: Vec<CString>,
    /// Where compiled objects are kept.
    pub cache: Option<Arc<dyn Store>>,
    /// What maps the memory for modules, in place of the executor.
    pub mapper: Option<Arc<dyn Mapper>>,
    /// What is given the unwind tables, in place of the process's unwinder.
    pub unwind_registrar: Option<Arc<dyn Registrar>>,

    /// How much it takes on.
    pub limits: Limits,
    /// What compiles IR, in place of this process.
    pub helper: Option<Helper>,
}

impl Default for SessionOptions {
    fn default() -> Self {
        SessionOptions {
            policies: Policies::default(),
            compile: CompileOptions::default(),
            uses_process_symbols: true,
            executor: None,
            executor_secret: None,
            uses_gdb: false,
            writes_perf_map: false,
            jitdump_folder: None,
            indexes_addresses: false,
            arguments: Vec::new(),
            cache: None,
            mapper: None,
            unwind_registrar: None,

            limits: Limits::default(),
            helper: None,
        }
    }
}

/// One JIT. Every method may be called from any thread, and from code that the session is running.
pub struct Session {
    /// Dropped first, which waits for the handlers that may still be using the rest.
    executor: Box<dyn Executor>,
    state: ShardedLock<State>,
    /// Lookups that are waiting for a generator.
    parked: Mutex<SlotMap<LookupId, lookup::Parked>>,
    main_library: LibraryId,
    defaults: CompileOptions,
    timers: Arc<Timers>,
    driver: Driver,
    inline_libraries: Mutex<Vec<(LibraryId, ModuleId, Arc<InlineLibrary>)>>,
    address_index: Option<Arc<AddressIndex>>,
    arguments: Vec<CString>,
    policies: Policies,
    limits: Limits,
    /// Bytes that are being linked, and are not in the totals yet.
    booked: AtomicU64,
    headroom: Headroom,
    is_in_process: bool,
    allocator: OnceLock<Box<Allocator>>,
    splitter: OnceLock<Box<Splitter>>,
}

impl Session {
    /// A session with an empty library named `main`.
    pub fn new(options: &SessionOptions) -> Result<Session> {
        let headroom = Headroom::of_process();
        headroom.require(0)?;
        let timers = Arc::<Timers>::default();
        let executor = match &options.executor {
            Some(_) if options.mapper.is_some() || options.unwind_registrar.is_some() => {
                return Err(error!(InvalidArgument, "another process sees to its memory and its unwinder itself"));
            }
            Some(launch) => launch.open(options.executor_secret.as_ref())?,
            None => Box::new(LocalExecutor::new(options.policies.runs_constructors, options.unwind_registrar.clone())?),
        };
        let mut state = State::new(options.policies);
        let process = state.process_library;
        let session = Session {
            main_library: state.create_library(b"main")?,
            state: ShardedLock::new(state),
            parked: Mutex::default(),
            defaults: options.compile.clone(),
            driver: Driver::new(DriverOptions {
                cache: options.cache.clone(),
                helper: options.helper.clone(),
                limits: options.limits,
                headroom,
                keeps_debug_info: options.uses_gdb || options.jitdump_folder.is_some(),
                timers: timers.clone(),
            }),
            timers,
            inline_libraries: Mutex::default(),
            address_index: options.indexes_addresses.then(Arc::default),
            arguments: options.arguments.clone(),
            policies: options.policies,
            limits: options.limits,
            booked: AtomicU64::new(0),
            headroom,
            is_in_process: options.executor.is_none(),
            allocator: OnceLock::new(),
            splitter: OnceLock::new(),
            executor,
        };
        if let Some(mapper) = options.mapper.clone() {
            session.set_allocator(Box::new(move |_, shapes| Some(mapper::allocate(&mapper, shapes))));
        }
        session.add_tools(options)?;
        session.address_index.iter().for_each(|index| session.add_listener(index.clone()));
        session.add_generator(process, DispatchGenerator)?;
        if options.uses_process_symbols {
            session.add_generator(process, SourceGenerator(SymbolSource::Process))?;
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

    /// Whether its code runs in this process.
    pub fn is_in_process(&self) -> bool {
        self.is_in_process
    }

    /// Fails unless its code runs in this process. `what` is the thing that needs that.
    pub fn require_in_process(&self, what: &str) -> Result<()> {
        self.is_in_process
            .then_some(())
            .ok_or_else(|| error!(Unsupported, "{what} needs code that runs in this process"))
    }

    /// Has the host asked first for each module's memory. Only the first call counts.
    pub fn set_allocator(&self, allocator: Box<Allocator>) {
        self.allocator.get_or_init(|| allocator);
    }

    /// Lets modules be lazy, swappable or tiered. Only the first call counts.
    pub fn set_splitter(&self, splitter: Box<Splitter>) {
        self.splitter.get_or_init(|| splitter);
    }

    /// What [`SessionOptions::arguments`] gave.
    pub fn arguments(&self) -> &[CString] {
        &self.arguments
    }

    fn read(&self) -> ShardedLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> Locked<'_> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }
}

type Locked<'a> = ShardedLockWriteGuard<'a, State>;

impl Drop for Session {
    fn drop(&mut self) {
        self.wind_down();
    }
}
