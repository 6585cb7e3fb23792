use std::path::PathBuf;
use std::sync::Arc;

use crate::compile::cache::Folder;
use crate::compile::{self, CompilerKind};
use crate::error::{Result, error};
use crate::session;
use crate::tier::{Runtime, Thresholds, TierOptions};

/// What generates code from IR.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compiler {
    /// The baseline compiler first, and LLVM for what turns out to be hot. With no LLVM it is the baseline compiler alone.
    Tiered,
    /// Jitney's own, which is far quicker than LLVM and does not optimize.
    Baseline,
    /// LLVM, after its IR passes. It needs [a back end](crate#llvm).
    Llvm,
}

/// How hard LLVM tries, as in `-O0` to `-O3`.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptimizationLevel {
    O0,
    O1,
    O2,
    O3,
}

impl Compiler {
    fn translated(self) -> CompilerKind {
        match self {
            Compiler::Tiered => CompilerKind::Tiered,
            Compiler::Baseline => CompilerKind::Baseline,
            Compiler::Llvm => CompilerKind::Llvm,
        }
    }
}

impl OptimizationLevel {
    fn translated(self) -> compile::OptimizationLevel {
        use compile::OptimizationLevel::*;
        [O0, O1, O2, O3][self as usize]
    }
}

/// Settings for [`Session::with_options`](crate::Session::with_options).
///
/// ```
/// use jitney::{Compiler, Session, SessionOptions};
///
/// let options = SessionOptions::new().compiler(Compiler::Baseline).process_symbols(false);
/// let session = Session::with_options(&options)?;
/// # Ok::<(), jitney::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct SessionOptions {
    session: session::SessionOptions,
    tiering: TierOptions,
    cache: Option<PathBuf>,
}

impl Default for SessionOptions {
    fn default() -> Self {
        let session = session::SessionOptions { keeps_types: true, refuses_constructors: true, ..Default::default() };
        SessionOptions { session, tiering: TierOptions::default(), cache: None }
    }
}

impl SessionOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what compiles IR. The default is [`Compiler::Tiered`].
    pub fn compiler(mut self, compiler: Compiler) -> Self {
        self.session.compile.compiler = Some(compiler.translated());
        self
    }

    /// Sets how much LLVM optimizes. The default is `O2`. Unless a compiler is set too, this chooses LLVM where there is one.
    pub fn optimization_level(mut self, level: OptimizationLevel) -> Self {
        self.session.compile.level = Some(level.translated());
        self
    }

    /// Sets how many calls make a tiered function hot, and how many iterations a loop. Neither may be 0. By default code is
    /// optimized when the time that it has taken pays for that.
    pub fn tier_thresholds(mut self, calls: u64, iterations: u64) -> Self {
        self.tiering.thresholds = Some(Thresholds { calls, iterations });
        self
    }

    /// Keeps up to 1 GiB of compiled code in a folder that processes can share. One that other users can write to is refused.
    pub fn cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache = Some(folder.into());
        self
    }

    /// Sets whether names that no module defines are looked for in the process and the C, C++ and maths libraries, as they are
    /// by default. Rust's own functions are not found there: [define](crate::Library::define) them.
    pub fn process_symbols(mut self, enabled: bool) -> Self {
        self.session.uses_process_symbols = enabled;
        self
    }

    /// Sets whether gdb is told about each module. The default is off.
    pub fn gdb(mut self, enabled: bool) -> Self {
        self.session.uses_gdb = enabled;
        self
    }

    /// Sets whether each function is listed in `/tmp/perf-PID.map`, for perf. The default is off.
    pub fn perf_map(mut self, enabled: bool) -> Self {
        self.session.writes_perf_map = enabled;
        self
    }

    /// Lets the session run code that nobody has called: a module's constructors and IFUNC resolvers when it is linked, its
    /// destructors when it is removed, and a shared library's constructors when it is added. By default a module that has any
    /// fails to link, and a shared library is refused, both with [`ErrorKind::Unsupported`](crate::ErrorKind::Unsupported).
    ///
    /// # Safety
    /// All such code, in every module of a session that is made with these options, must be safe to run at those times.
    pub unsafe fn allow_constructors(mut self) -> Self {
        self.session.refuses_constructors = false;
        self
    }

    pub(super) fn start(&self) -> Result<Runtime> {
        if self.tiering.thresholds.is_some_and(|it| it.calls == 0 || it.iterations == 0) {
            return Err(error!(InvalidArgument, "a threshold must be at least 1"));
        }
        let cache = self.cache.as_ref().map(|path| Folder::open(path, Folder::DEFAULT_CAPACITY)).transpose()?;
        let cache = cache.map(|folder| Arc::new(folder) as _);
        Runtime::new(&session::SessionOptions { cache, ..self.session.clone() }, self.tiering)
    }
}

/// Settings for [`Library::add_with`](crate::Library::add_with).
///
/// ```
/// let session = jitney::Session::new()?;
/// let options = jitney::ModuleOptions::new().name("query").private(true);
/// let first = session.add_with("define i32 @run() { ret i32 1 }", &options)?;
/// let second = session.add_with("define i32 @run() { ret i32 2 }", &options)?;
/// assert_ne!(first.address("run")?, second.address("run")?);
/// # Ok::<(), jitney::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct ModuleOptions(pub(super) session::ModuleOptions);

impl ModuleOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the name that messages call the module by. It need not be unique.
    pub fn name(mut self, name: &str) -> Self {
        self.0.name = Some(name.as_bytes().into());
        self
    }

    /// Sets whether the module's symbols are hidden from other modules, and so free to repeat their names. The default is off.
    pub fn private(mut self, enabled: bool) -> Self {
        self.0.is_private = enabled;
        self
    }

    /// Sets what compiles the module's IR. The default is the session's choice.
    pub fn compiler(mut self, compiler: Compiler) -> Self {
        self.0.compile.compiler = Some(compiler.translated());
        self
    }

    /// Like [`SessionOptions::optimization_level`] for one module. The default is the session's level.
    pub fn optimization_level(mut self, level: OptimizationLevel) -> Self {
        self.0.compile.level = Some(level.translated());
        self
    }

    /// Sets whether [`Module::replace`](crate::Module::replace) works, which needs [a back end](crate#llvm). The default is off.
    pub fn swappable(mut self, enabled: bool) -> Self {
        self.0.compile.is_swappable = enabled;
        self
    }
}
