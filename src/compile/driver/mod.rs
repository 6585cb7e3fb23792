//! The compile driver: a source and its options in, ELF bytes out.
//!
//! It works in two halves, since a module's symbols are wanted when it is added and its code perhaps never.
//!
//! 1. [`Driver::prepare`] gives the object at once if the helper process or the cache has it. Otherwise it checks the
//!    IR, changes it as the options say, and gives a [`Job`], which can list the module's symbols.
//! 2. [`Driver::run`] takes a job to the baseline compiler or to LLVM, and puts the object in the cache.
//!
//! `default.rs` chooses a compiler for a host that has named none, and `cross.rs` compiles for another CPU.
//! `direct.rs` is the short way, for a module that needs nothing of LLVM, and `lazy.rs` the same a function at a time.
//! `parts.rs` has both compilers share a module. `tiered.rs` makes version 1 of a tiered module, and `stored.rs` keeps it.
//! `pieces.rs` compiles the parts of a module whose functions change while it runs, and `unchanged.rs` serves LLVM's own
//! APIs.

mod cross;
mod default;
mod direct;
mod fallbacks;
mod inlining;
mod lazy;
mod optimizer;
mod parts;
mod pieces;
mod reading;
mod stored;
mod tiered;
mod unchanged;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use self::direct::{Compiled, Direct};
pub use self::fallbacks::BaselineCounts;
pub use self::inlining::InlineLibrary;
pub use self::lazy::LazyModule;
pub use self::optimizer::{Optimizer, Order, serve_as_optimizer};
use self::parts::compile_in_parts;
use self::reading::read_options;
pub use self::stored::ListedPiece;
pub use self::tiered::{Original, WholeModule};
pub use self::unchanged::HostMachine;
use super::baseline::{Part, Refusal, Target};
use super::cache::{Cache, Key, Store};
use super::review::{self, Review};
use super::{CompileOptions, Compiler, CompilerKind, DebugInfo, Helper, IrModule, OptimizationLevel};
use crate::error::{Result, error};
use crate::limits::{Limit, Limits};
use crate::link::{SymbolList, with_cpu_note};
use crate::os::{Headroom, require_cpu_features};
use crate::statistics::{self, Figure};
use crate::timing::{Phase, Timers};

/// Compiles IR, on any number of threads.
pub struct Driver {
    llvm: Compiler,
    cache: Option<Cache>,
    helper: Option<Helper>,
    limits: Limits,
    headroom: Headroom,
    may_use_thread: bool,
    debug_info: DebugInfo,
    timers: Arc<Timers>,
    baseline_counts: BaselineCounts,
    is_tiered_by_default: AtomicBool,
}

/// What holds for every module of a driver.
pub struct DriverOptions {
    /// Where objects are kept.
    pub cache: Option<Arc<dyn Store>>,
    /// What compiles, in place of this process.
    pub helper: Option<Helper>,
    /// How much it takes on.
    pub limits: Limits,
    /// Whether memory has to be checked for.
    pub headroom: Headroom,
    /// Whether the baseline compiler may start one for a large module.
    pub may_use_thread: bool,
    /// How much debug information a debugger or a profiler has a use for.
    pub debug_info: DebugInfo,
    /// Where its time is added up.
    pub timers: Arc<Timers>,
}

/// IR as a host gives it.
#[derive(Clone)]
pub enum Source<'a> {
    /// Text or bitcode.
    Bytes(&'a [u8]),
    /// It is changed in place.
    Module(IrModule),
}

/// What the first half gives.
#[allow(clippy::large_enum_variant, reason = "it is taken apart at once")]
pub enum Prepared {
    /// Nothing is left to do.
    Object(Vec<u8>),
    /// For [`Driver::run`].
    Job(Job),
}

/// Checked IR that is yet to be compiled.
pub struct Job {
    work: Work,
    options: CompileOptions,
    /// Where in the cache its object goes.
    key: Option<Key>,
}

enum Work {
    /// In LLVM's memory.
    Module {
        module: IrModule,
        /// Others go on using it, so it must not be changed.
        is_shared: bool,
        /// The baseline compiler has had it already.
        refusal: Option<Box<Refusal>>,
    },
    /// The baseline compiler has had the last word.
    Attempted(Compiled),
    /// Version 1 of a module that can have no other, and what it defines.
    Plain(SymbolList, Vec<u8>),
    Lazy(Arc<LazyModule>),
    Whole(Arc<WholeModule>),
}

/// The IR of a job, for a caller that splits it and so does not run the job.
pub enum Splittable<'a> {
    /// For [`super::Split`].
    Module(&'a IrModule),
    /// It is split already.
    Lazy(&'a Arc<LazyModule>),
    /// It is tiered, and need not be split.
    Whole(&'a WholeModule),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Run,
    /// The object may be loaded by another process, on another CPU.
    Save,
}

/// A hash of a module as it was given, which is the same in every process.
pub type Digest = [u8; 16];

/// The digest of some bytes.
pub fn digest_of(bytes: &[u8]) -> Digest {
    let hash = blake3::hash(bytes);
    std::array::from_fn(|index| hash.as_bytes()[index])
}

impl Source<'_> {
    /// Its text or bitcode.
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Source::Bytes(bytes) => Cow::Borrowed(bytes),
            Source::Module(module) => module.bitcode().into(),
        }
    }
}

impl Job {
    /// What the object will define.
    pub fn symbols(&self) -> Result<SymbolList> {
        match &self.work {
            Work::Module { module, .. } => module.symbols(),
            Work::Attempted(compiled) => Ok(compiled.symbols.clone()),
            Work::Plain(symbols, _) => Ok(symbols.clone()),
            Work::Lazy(lazy) => Ok(lazy.exported.clone()),
            Work::Whole(whole) => Ok(whole.exported.clone()),
        }
    }

    /// The object, if the baseline compiler has made it already and it is the module's only one.
    pub fn object(&self) -> Option<&[u8]> {
        match &self.work {
            Work::Attempted(Compiled { object: Ok(object), .. }) | Work::Plain(_, object) => Some(object),
            _ => None,
        }
    }

    /// The text or bitcode, if that is kept anyway.
    pub fn kept_bytes(&self) -> Option<Arc<[u8]>> {
        let Work::Whole(whole) = &self.work else { return None };
        match &whole.original {
            Original::Bytes(bytes) => Some(bytes.clone()),
            _ => None,
        }
    }

    /// Whether the module has assembly outside its functions. [`Job::symbols`] misses what that defines.
    pub fn has_assembly(&self) -> bool {
        matches!(&self.work, Work::Module { module, .. } if module.has_assembly())
    }

    /// There is none if it has been compiled whole.
    pub fn splittable(&self) -> Option<Splittable<'_>> {
        match &self.work {
            Work::Module { module, .. } => Some(Splittable::Module(module)),
            Work::Attempted(_) | Work::Plain(..) => None,
            Work::Lazy(lazy) => Some(Splittable::Lazy(lazy)),
            Work::Whole(whole) => Some(Splittable::Whole(whole)),
        }
    }

    /// What it will be compiled with.
    pub fn options(&self) -> &CompileOptions {
        &self.options
    }
}

impl Driver {
    /// This touches no LLVM, since a session may never be given IR.
    pub fn new(options: DriverOptions) -> Driver {
        let DriverOptions { cache, helper, limits, headroom, may_use_thread, debug_info, timers } = options;
        Driver {
            llvm: Compiler::default(),
            cache: cache.map(Cache::new),
            helper,
            limits,
            headroom,
            may_use_thread,
            debug_info,
            timers,
            baseline_counts: BaselineCounts::default(),
            is_tiered_by_default: AtomicBool::new(false),
        }
    }

    /// The first half, for code that is to run on this machine.
    pub fn prepare(&self, source: Source, options: CompileOptions) -> Result<Prepared> {
        self.prepare_with(None, source, options)
    }

    /// The same for a module whose library has a say. It has none in an object that goes in the cache.
    pub fn prepare_with(&self, review: Review, source: Source, options: CompileOptions) -> Result<Prepared> {
        let hosts = self.cache.is_some().then(|| options.clone());
        match (self.prepare_for(Purpose::Run, review, source, options)?, hosts) {
            (Prepared::Object(object), Some(hosts)) => {
                Ok(self.restore(&object, || hosts)?.unwrap_or(Prepared::Object(object)))
            }
            (prepared, _) => Ok(prepared),
        }
    }

    /// The second half.
    pub fn run(&self, job: Job) -> Result<Vec<u8>> {
        let key = job.key;
        let object = self.generate(job)?;
        self.store(key, &object);
        Ok(object)
    }

    /// Both halves, for an object that can be saved. It lists the CPU features that it needs, and has no stubs.
    pub fn compile(&self, source: Source, mut options: CompileOptions) -> Result<Vec<u8>> {
        options.forgo_tiers();
        options.is_lazy = Some(false);
        options.is_swappable = false;
        options.names_functions = true;
        let object = match self.prepare_for(Purpose::Save, None, source, options)? {
            Prepared::Object(object) => object,
            Prepared::Job(job) => {
                let key = job.key;
                let features = match &job.work {
                    Work::Module { module, .. } => module.needed_features()?,
                    Work::Attempted(compiled) => compiled.features.clone(),
                    Work::Plain(..) | Work::Lazy(_) | Work::Whole(_) => {
                        return Err(error!(Internal, "a module that is saved has stubs"));
                    }
                };
                let object = with_cpu_note(self.generate(job)?, &features)?;
                self.store(key, &object);
                object
            }
        };
        self.limits.check(Limit::ModuleBytes, object.len() as u64)?;
        Ok(object)
    }

    /// One version of an object that the host compiles, unless the cache has it under the host's key. It is cached only
    /// if `check` accepts it.
    pub fn compile_foreign(
        &self,
        hosts_key: Option<&[u8]>,
        version: u64,
        compile: impl FnOnce() -> Result<Vec<u8>>,
        check: impl Fn(&[u8]) -> Result<()>,
    ) -> Result<Vec<u8>> {
        let key = match (&self.cache, hosts_key) {
            (Some(_), Some(hosts_key)) => Some(Key::foreign(hosts_key, version)),
            _ => None,
        };
        if let Some(object) = self.find_in_cache(key)
            && check(&object).is_ok()
        {
            return Ok(object);
        }
        let object = self.timers.time(Phase::GenerateCode, compile)?;
        check(&object)?;
        self.store(key, &object);
        Ok(object)
    }

    /// Runs LLVM's standard passes.
    pub fn optimize(&self, module: &IrModule, level: OptimizationLevel, options: &CompileOptions) -> Result<()> {
        self.timers.time(Phase::Optimize, || {
            let mut passes = format!("default<{level:?}>");
            // The dead side of such a branch may name what exists nowhere.
            if level == OptimizationLevel::O0 && module.may_branch_on_constants() {
                passes.push_str(",function(lower-expect,lower-constant-intrinsics,sccp)");
            }
            self.llvm.run_passes(module, level, &passes, options)
        })
    }

    /// Whether a module's debug information is kept.
    pub fn keeps_debug_info(&self) -> bool {
        self.debug_info != DebugInfo::Ignored
    }

    /// What became of the modules that the baseline compiler was given.
    pub fn baseline_counts(&self) -> &BaselineCounts {
        &self.baseline_counts
    }

    /// How often the cache had an object, and how often not.
    pub fn cache_hits_and_misses(&self) -> (u64, u64) {
        self.cache.as_ref().map_or((0, 0), Cache::hits_and_misses)
    }
}

impl Driver {
    fn prepare_for(
        &self,
        purpose: Purpose,
        review: Review,
        mut source: Source,
        mut options: CompileOptions,
    ) -> Result<Prepared> {
        if let Some(helper) = &self.helper {
            return self.compile_in_helper(helper, &source.bytes(), &options).map(Prepared::Object);
        }
        self.choose_compiler(&mut options);
        if purpose == Purpose::Save || self.keeps_debug_info() {
            options.debug_info = DebugInfo::Lines;
        }
        // No key can cover a callback, so the key is of what it makes.
        if let Some(transform) = options.transform.take() {
            let module = self.read(source, &options)?;
            transform(&module)?;
            source = Source::Module(module);
        }
        // With no passes, nothing would inline them.
        if options.compiler() == CompilerKind::Baseline && options.passes.is_none() {
            options.inline_libraries.clear();
        }
        // Stubs that are an object apart hold addresses of this process.
        let is_debugged = options.compiler() == CompilerKind::Tiered && self.debug_info == DebugInfo::Full;
        let has_stubs_apart = options.is_lazy() || options.is_swappable || is_debugged;
        let mut key = None;
        if self.cache.is_some() && !has_stubs_apart && !options.has_output_hooks() && !options.is_interposable {
            key = Some(Key::new(&source.bytes(), &options, purpose == Purpose::Save, self.keeps_debug_info())?);
        }
        if let Some(object) = self.find_module_in_cache(key) {
            return Ok(Prepared::Object(object));
        }
        let review = review.filter(|_| key.is_none());
        if options.wants_stubs() {
            options.relocation = None;
            options.code_model = None;
        }

        if options.compiler() == CompilerKind::Tiered {
            let work = self.prepare_tiered(review, source, &mut options, &mut key)?;
            return self.keep_first_version(Job { work, options, key });
        }
        let mut refusal = None;
        if options.needs_only_baseline() {
            match self.prepare_directly(purpose, review, &mut source, &options)? {
                Direct::Done(work) => return Ok(Prepared::Job(Job { work, options, key })),
                Direct::Refused(reason) => refusal = Some(reason),
                Direct::Deferred => {}
            }
        }
        let module = self.read(source, &options)?;
        let module = self.import_inlinable(module, &options)?;
        options.inline_libraries.clear();
        // The key does not cover files that the assembler would open.
        if key.is_some() && module.includes_files() {
            key = None;
        }
        let module = self.apply_options(purpose, review, module, &options)?;
        Ok(Prepared::Job(Job { work: Work::Module { module, is_shared: false, refusal }, options, key }))
    }

    /// Makes the changes to the IR that the options ask for, whichever compiler it then goes to.
    fn apply_options(
        &self,
        purpose: Purpose,
        review: Review,
        mut module: IrModule,
        options: &CompileOptions,
    ) -> Result<IrModule> {
        if options.passes.is_some() {
            module = module.expendable()?;
        }
        module.allow_preemption();
        if let Some(is_allowed) = options.fuses {
            module.set_fusion(is_allowed);
        }
        if options.packs_all || !options.entries.is_empty() {
            module.add_packed_entries(&options.entries, options.packs_all)?;
        }
        if options.chooses_cpu() || purpose == Purpose::Save {
            module.choose_cpu(options.cpu.as_deref(), options.features.as_deref())?;
        }
        if options.chooses_cpu() && purpose == Purpose::Run {
            require_cpu_features(module.needed_features()?.iter().map(|name| name.to_bytes()))?;
        }
        if options.names_functions {
            module.name_functions();
        }
        let module = review::apply_in_llvm(review, module, read_options(self.limits, false), options)?;
        if let Some(passes) = &options.passes {
            let run = || self.llvm.run_passes(&module, options.level(), &passes.to_string_lossy(), options);
            self.timers.time(Phase::Optimize, run).map_err(|failure| failure.within("the pass pipeline"))?;
        }
        Ok(module)
    }

    /// Chooses the compiler, and falls back to LLVM if the baseline compiler refuses.
    fn generate(&self, job: Job) -> Result<Vec<u8>> {
        let Job { work, options, .. } = job;
        let (module, is_shared, refusal) = match work {
            Work::Module { module, is_shared, refusal } => (module, is_shared, refusal),
            Work::Attempted(Compiled { object: Ok(object), .. }) => return Ok(self.accept(object, &options)),
            Work::Attempted(Compiled { object: Err(refusal), .. }) => return Err(error!(Unsupported, "{refusal}")),
            Work::Plain(_, object) => return Ok(object),
            Work::Lazy(lazy) => return self.compile_without_stubs(&lazy.bytes(), options),
            Work::Whole(whole) => return self.compile_without_stubs(&whole.original.bytes(), options),
        };
        let mut level = options.level();
        if options.compiler() == CompilerKind::Baseline {
            let refusal = match refusal {
                Some(refusal) => refusal,
                None => match self.compile_module(&module, &options)? {
                    Ok(object) => return Ok(self.accept(object, &options)),
                    Err(refusal) => refusal,
                },
            };
            self.require_fallback(&refusal, &options)?;
            self.baseline_counts.add_fallback(&refusal.construct);
            // Whoever chose the baseline compiler wants the code soon.
            level = OptimizationLevel::O0;
            if let Some(object) = self.fall_back_in_part(&module, &refusal, &options)? {
                return Ok(object);
            }
        }
        let module = if is_shared { module.private_copy()? } else { module.expendable()? };
        if options.passes.is_none() {
            self.optimize(&module, level, &options)?;
        }
        self.emit(&module, level, &options)
    }

    /// Gives the object, unless LLVM has to compile all of the module.
    fn fall_back_in_part(
        &self,
        module: &IrModule,
        refusal: &Refusal,
        options: &CompileOptions,
    ) -> Result<Option<Vec<u8>>> {
        let compile = |part: IrModule| {
            if options.debug_info == DebugInfo::Ignored {
                part.strip_debug_info();
            }
            let (part, options) = (part.private_copy()?, CompileOptions { on_object: None, ..options.clone() });
            if options.passes.is_none() {
                self.optimize(&part, OptimizationLevel::O0, &options)?;
            }
            self.emit(&part, OptimizationLevel::O0, &options)
        };
        let baseline = options.for_baseline(Part::Whole, Target::default());
        let object =
            compile_in_parts(module, refusal, read_options(self.limits, false), baseline, &self.timers, compile)?;
        let object = object.map(|joined| joined.object);
        Ok(object.inspect(|object| options.on_object.iter().for_each(|hook| hook(object))))
    }

    fn emit(&self, module: &IrModule, level: OptimizationLevel, options: &CompileOptions) -> Result<Vec<u8>> {
        self.timers.time(Phase::GenerateCode, || self.llvm.emit(module, level, options))
    }

    /// Nothing is cached: only the helper knows its version, and whether the IR takes in other files.
    fn compile_in_helper(&self, helper: &Helper, ir: &[u8], options: &CompileOptions) -> Result<Vec<u8>> {
        self.limits.check(Limit::ModuleBytes, ir.len() as u64)?;
        self.headroom.require(ir.len() as u64)?;
        self.timers.time(Phase::GenerateCode, || helper.compile(ir, options, &self.limits))
    }

    fn find_module_in_cache(&self, key: Option<Key>) -> Option<Vec<u8>> {
        let object = self.find_in_cache(key).filter(|object| !self.is_of_another_maker(object));
        object.inspect(|_| statistics::add(Figure::Cached, 1))
    }

    fn find_in_cache(&self, key: Option<Key>) -> Option<Vec<u8>> {
        let (cache, key) = (self.cache.as_ref()?, key?);
        self.timers.time(Phase::Read, || cache.get(key))
    }

    fn store(&self, key: Option<Key>, object: &[u8]) {
        if let (Some(cache), Some(key)) = (&self.cache, key) {
            cache.put(key, object);
        }
    }
}
