//! The options of a session and of a module. Those that bear on compiling are in `compile/options.rs`.

use std::ffi::CString;
use std::path::PathBuf;
use std::sync::Arc;

use hashbrown::HashSet;

use super::Mapper;
use crate::compile::cache::Store;
use crate::compile::{CompileOptions, Digest, Helper, SymbolTypes};
use crate::error::{Error, Quoted};
use crate::executor::wire::Secret;
use crate::executor::{Launch, Registrar};
use crate::limits::Limits;

/// Where JITs differ. The default is what Jitney's own API does.
#[derive(Clone, Copy)]
pub struct Policies {
    /// Whether IFUNC resolvers run.
    pub runs_resolvers: bool,
    /// Whether constructors and finalizers run.
    pub runs_constructors: bool,
    /// Whether `atexit` handlers run.
    pub runs_exit_handlers: bool,
    /// Whether a name that is defined again means the new definition from then on. If not, that is an error.
    pub later_definitions_win: bool,
    /// Whether a module cannot be removed while another is bound to it. If it can, its memory still waits for them.
    pub protects_modules_in_use: bool,
    /// Whether a unit that could not be linked is tried again by the next lookup. If not, it has failed for good.
    pub retries_failed_links: bool,
    /// Whether a lookup says only that a unit has failed, and leaves the cause to [`super::Session::take_failures`].
    pub reports_causes_separately: bool,
    /// Whether a generator is asked for the imports of several units at once. Its error is then blamed on the first.
    pub batches_generator_requests: bool,
    /// Whether a weak definition can no longer be overridden once its unit is being compiled, and not only once it is
    /// being linked.
    pub binds_weak_symbols_early: bool,
    /// Whether an object fails that lacks a strong symbol which was declared for it. If not, the symbol is withdrawn.
    pub requires_declared_symbols: bool,
    /// Whether a name that an extension imports, and its base did not, is looked for only in the process. Linking an
    /// extension then asks no generator and no materializer of the host's. The process also supplies a few of the
    /// compiler's routines, such as `memmove`, to any object that finds them nowhere else.
    pub confines_extensions: bool,
    /// Whether the linker makes `__dso_handle`, `atexit` and their like for each object. If not, they are imported.
    pub supplies_runtime: bool,
}

impl Default for Policies {
    fn default() -> Self {
        Policies {
            runs_resolvers: true,
            runs_constructors: true,
            runs_exit_handlers: true,
            later_definitions_win: false,
            protects_modules_in_use: true,
            retries_failed_links: true,
            reports_causes_separately: false,
            batches_generator_requests: true,
            binds_weak_symbols_early: false,
            requires_declared_symbols: false,
            confines_extensions: false,
            supplies_runtime: true,
        }
    }
}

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
    /// Whether [`super::Session::describe_address`] works.
    pub indexes_addresses: bool,
    /// Whether [`super::Session::symbol_type`] works.
    pub keeps_types: bool,
    /// Whether it is an error to load anything that would run code unasked: a constructor, a finalizer or a resolver.
    pub refuses_constructors: bool,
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
    /// Whether a large module may be compiled with the help of a second thread.
    pub may_use_thread: bool,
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
            keeps_types: false,
            refuses_constructors: false,
            arguments: Vec::new(),
            cache: None,
            mapper: None,
            unwind_registrar: None,
            limits: Limits::default(),
            helper: None,
            may_use_thread: false,
        }
    }
}

/// How one module is treated.
#[derive(Clone, Default)]
pub struct ModuleOptions {
    /// For messages.
    pub name: Option<Box<[u8]>>,
    /// Its symbols are found only through the module.
    pub is_private: bool,
    /// Where it is compiled otherwise than the session says.
    pub compile: CompileOptions,
    /// Where the libraries that a linker script names are looked for, before the system's folders.
    pub library_folders: Vec<PathBuf>,
    /// For a module that the host compiles.
    pub cache_key: Option<Box<[u8]>>,
    /// The session fills it in for IR, if a listener needs names.
    pub digest: Option<Digest>,
    /// The session fills it in for text or bitcode that may say where in the source a symbol is.
    pub ir: Option<Arc<[u8]>>,
    /// The session fills it in for IR, if it keeps types.
    pub types: Option<Arc<SymbolTypes>>,
    /// The names of its definitions that go in no table. See `redefinition.rs`.
    pub unlisted: Option<Arc<HashSet<Box<[u8]>>>>,
}

impl ModuleOptions {
    /// Names the module in an error about it.
    pub fn blame(&self, failure: Error) -> Error {
        match &self.name {
            Some(name) => failure.within(format_args!("module {}", Quoted(name))),
            None => failure,
        }
    }
}
