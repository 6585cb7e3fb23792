use std::sync::Arc;
use std::time::Duration;

use super::error::guard;
use super::{Input, Library, Module, ModuleOptions, Result, SessionOptions, Signature};
use crate::compile::llvm;
use crate::memory::Segment;
use crate::session::Statistic;
use crate::tier::Event;
use crate::timing::Phase;

/// One JIT, with its libraries and their modules.
///
/// Any number of threads may use it at once, and clones share it. It ends when they, and all its libraries and modules, have been
/// dropped, so a struct can hold a session and its modules side by side.
#[derive(Clone, Debug)]
pub struct Session {
    main: Library,
}

/// What a session holds and has done.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Statistics {
    /// Live modules, linked or not.
    pub modules: u64,
    /// Live bytes of code.
    pub code_bytes: u64,
    /// Live bytes of variables, constants and unwind tables.
    pub data_bytes: u64,
    /// Time spent reading, optimizing, generating code and linking, over all threads.
    pub compile_time: Duration,
    /// Modules that the baseline compiler has compiled by itself.
    pub baseline_modules: u64,
    /// Modules that it has left to LLVM, wholly or in part.
    pub fallbacks: u64,
    /// Times that LLVM has given a tiered module optimized code.
    pub reoptimizations: u64,
    /// Modules whose code came from the cache.
    pub cache_hits: u64,
    /// Modules that were looked for there in vain.
    pub cache_misses: u64,
}

impl Session {
    /// Makes a session with the default options, and one empty library.
    pub fn new() -> Result<Session> {
        Session::with_options(&SessionOptions::default())
    }

    /// The same with other options.
    pub fn with_options(options: &SessionOptions) -> Result<Session> {
        llvm::leave_install();
        let runtime = Arc::new(guard(|| options.start())?);
        Ok(Session { main: Library { id: runtime.main_library(), runtime } })
    }

    /// The library that every session has.
    pub fn main_library(&self) -> &Library {
        &self.main
    }

    /// Makes an empty library, with a name that the session does not have yet. It lasts as long as the session.
    pub fn create_library(&self, name: &str) -> Result<Library> {
        let runtime = self.main.runtime.clone();
        Ok(Library { id: guard(|| runtime.create_library(name.as_bytes()))?, runtime })
    }

    /// [`Library::add`] for the main library.
    pub fn add<'a>(&self, input: impl Into<Input<'a>>) -> Result<Module> {
        self.main.add(input)
    }

    /// [`Library::add_with`] for the main library.
    pub fn add_with<'a>(&self, input: impl Into<Input<'a>>, options: &ModuleOptions) -> Result<Module> {
        self.main.add_with(input, options)
    }

    /// [`Library::define`] for the main library.
    pub fn define(&self, name: &str, function: impl Signature) -> Result<()> {
        self.main.define(name, function)
    }

    /// The figures as they are now.
    pub fn statistics(&self) -> Statistics {
        let runtime = &self.main.runtime;
        let bytes = |segment| runtime.statistic(Statistic::Bytes(segment));
        let phases = [Phase::Read, Phase::Optimize, Phase::GenerateCode, Phase::Link];
        let nanoseconds = phases.map(|phase| runtime.statistic(Statistic::Nanoseconds(phase)));
        Statistics {
            modules: runtime.statistic(Statistic::Modules),
            code_bytes: bytes(Segment::Code),
            data_bytes: bytes(Segment::Data) + bytes(Segment::ReadOnly),
            compile_time: Duration::from_nanos(nanoseconds.iter().sum()),
            baseline_modules: runtime.statistic(Statistic::BaselineModules),
            fallbacks: runtime.statistic(Statistic::Fallbacks),
            reoptimizations: runtime.count_of(Event::Reoptimization),
            cache_hits: runtime.statistic(Statistic::CacheHits),
            cache_misses: runtime.statistic(Statistic::CacheMisses),
        }
    }
}

/// Loads the process's [back end](crate#llvm) and gives the version of its LLVM, such as `22.1.8`. The error says why there is
/// none, in which case hot code is not optimized.
///
/// ```
/// match jitney::llvm_version() {
///     Ok(version) => println!("LLVM {version} optimizes hot code"),
///     Err(error) => println!("{error}"),
/// }
/// ```
pub fn llvm_version() -> Result<String> {
    llvm::leave_install();
    guard(|| Ok(llvm::llvm_version()?.to_string_lossy().into_owned()))
}
