//! Libraries, modules and symbols: what to compile and link when, and what may be removed.
//!
//! A host adds *modules* to *libraries*. A module owns *units*, each of which is compiled and linked as a whole: an
//! object has one, an archive one for each member that was pulled. Dependencies are tracked between units.
//!
//! All of it is one [`State`] behind one lock, which is held only for bookkeeping. A thread marks the units that it
//! will work on, lets go of the lock to compile, link or run their code, and takes it again to record the outcome.
//! The lock is sharded, so that threads that only look up ready symbols write to no common cache line.

mod bonds;
mod checks;
mod generator;
mod group;
mod input;
mod library;
mod lookup;
mod module;
mod placement;
mod removal;
mod search;
mod state;
mod statistics;
mod symbol_table;
mod tools;
mod unit;
mod waiting;
mod walk;

use std::sync::{Mutex, PoisonError};

use crossbeam_utils::sync::{ShardedLock, ShardedLockReadGuard, ShardedLockWriteGuard};
use slotmap::SlotMap;

use self::generator::DispatchGenerator;
pub use self::generator::{Generator, SourceGenerator};
pub use self::module::{Compilation, ModuleOptions};
use self::state::State;
pub use self::state::{LibraryId, ModuleId};
pub use self::statistics::{Phase, Statistic};
use crate::compile::{Compiler, OptimizationLevel};
use crate::error::Result;
use crate::executor::{Executor, Launch, LocalExecutor, SymbolSource};

/// How a session behaves.
#[derive(Clone)]
pub struct SessionOptions {
    /// For modules that do not choose their own.
    pub optimization_level: OptimizationLevel,
    /// Whether what no library defines is looked for in the process.
    pub uses_process_symbols: bool,
    /// `None` to run code in this process.
    pub executor: Option<Launch>,
    /// Whether gdb is told about each module.
    pub uses_gdb: bool,
    /// Whether each function is listed for perf.
    pub writes_perf_map: bool,
}

impl Default for SessionOptions {
    fn default() -> Self {
        SessionOptions {
            optimization_level: OptimizationLevel::default(),
            uses_process_symbols: true,
            executor: None,
            uses_gdb: false,
            writes_perf_map: false,
        }
    }
}

/// One JIT. Every method may be called from any thread, and from code that the session is running.
pub struct Session {
    /// Dropped first, which waits for the handlers that may still be using the rest.
    executor: Box<dyn Executor>,
    state: ShardedLock<State>,
    /// Lookups that are waiting for a generator.
    parked: Mutex<SlotMap<lookup::Ticket, Box<walk::Walk>>>,
    main_library: LibraryId,
    optimization_level: OptimizationLevel,
    clocks: statistics::Clocks,
    compiler: Compiler,
    tools: tools::Tools,
}

impl Session {
    /// A session with an empty library named `main`.
    pub fn new(options: &SessionOptions) -> Result<Session> {
        let executor = match &options.executor {
            Some(launch) => launch.open()?,
            None => Box::new(LocalExecutor::new()?),
        };
        let mut state = State::new();
        let process = state.process_library;
        let session = Session {
            main_library: state.create_library(b"main")?,
            state: ShardedLock::new(state),
            parked: Mutex::default(),
            optimization_level: options.optimization_level,
            clocks: statistics::Clocks::default(),
            compiler: Compiler::default(),
            tools: tools::Tools::new(options, &*executor)?,
            executor,
        };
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
