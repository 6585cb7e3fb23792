//! The session's use of the compile driver.

use std::cell::Cell;
use std::sync::{Arc, Mutex, OnceLock};

use super::NewUnit;
use super::copies::Sparing;
use crate::compile::places::has_debug_info;
use crate::compile::{
    CompileOptions, CompilerKind, DebugInfo, Driver, DriverOptions, InlineLibrary, Job, Prepared, Review, Source,
    SymbolTypes, declarations, digest_of,
};
use crate::error::{Result, error};
use crate::ir::Module;
use crate::os::{Arch, Headroom, holding, lock};
use crate::session::unit::UnitState;
use crate::session::{LibraryId, Materialization, Materializer, ModuleId, ModuleOptions, Session, SessionOptions};
use crate::timing::Timers;

/// When IR is compiled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compilation {
    /// When one of its symbols is first needed.
    OnDemand,
    /// Before the call returns. The session keeps no reference to the IR.
    Now,
}

/// Adds checked IR in a way of its own, or leaves it to the session with `None`.
pub type IrLayer = dyn Fn(LibraryId, &Job, Compilation, &ModuleOptions) -> Result<Option<ModuleId>> + Send + Sync;

/// What a session needs in order to take IR.
pub struct Inputs {
    driver: Driver,
    defaults: CompileOptions,
    pub(super) keeps_types: bool,
    inlinable: Mutex<Vec<InlinableModule>>,
    layer: OnceLock<Box<IrLayer>>,
}

struct InlinableModule {
    library: LibraryId,
    module: ModuleId,
    bodies: Arc<InlineLibrary>,
}

impl Inputs {
    pub fn new(options: &SessionOptions, headroom: Headroom, timers: Arc<Timers>) -> Inputs {
        let driver = Driver::new(DriverOptions {
            cache: options.cache.clone(),
            helper: options.helper.clone(),
            limits: options.limits,
            headroom,
            may_use_thread: options.may_use_thread,
            debug_info: match options {
                SessionOptions { uses_gdb: true, .. } => DebugInfo::Full,
                SessionOptions { jitdump_folder: Some(_), .. } => DebugInfo::Lines,
                _ => DebugInfo::Ignored,
            },
            timers,
        });
        Inputs {
            driver,
            defaults: options.compile.clone(),
            keeps_types: options.keeps_types,
            inlinable: Mutex::default(),
            layer: OnceLock::new(),
        }
    }

    pub(super) fn driver(&self) -> &Driver {
        &self.driver
    }

    pub(super) fn set_layer(&self, layer: Box<IrLayer>) {
        self.layer.get_or_init(|| layer);
    }
}

impl Materializer for Job {
    fn materialize(self: Box<Self>, session: &Session, materialization: Materialization) {
        let object = session.driver().run(*self).and_then(|bytes| session.read_object(|| Ok(bytes.into())));
        materialization.deliver(session, object);
    }

    fn has_local(&self, name: &[u8], budget: usize) -> bool {
        self.object().is_some_and(|object| crate::link::has_local(object, name, budget))
    }
}

/// A module's own options, filled in with the session's.
pub fn compile_options(session: &Session, library: LibraryId, own: &CompileOptions) -> CompileOptions {
    let mut options = own.or(&session.inputs.defaults);
    options.names_functions = session.read().listeners.need_names();
    let mut inlinable = lock(&session.inputs.inlinable);
    inlinable.retain(|it| session.has_module(it.module));
    options.inline_libraries =
        inlinable.iter().filter(|it| it.library == library).map(|it| it.bodies.clone()).collect();
    options
}

/// Adds IR after its library has had its say. See `compile/review.rs`.
pub fn add(
    session: &Session,
    library: LibraryId,
    source: Source,
    when: Compilation,
    options: &ModuleOptions,
) -> Result<ModuleId> {
    let mut compile = compile_options(session, library, &options.compile);
    let state = session.read();
    let redefiner = state.symbols.libraries.get(library).and_then(|it| it.redefiner.clone());
    let redefiner = redefiner.filter(|_| !options.is_private);
    // Where a module can be removed from under others, each needs its own copies.
    let has_copies = state.symbols.has_had_copies && state.policies.protects_modules_in_use;
    drop(state);
    if session.arch() != Arch::HOST {
        let types = session.inputs.keeps_types.then(|| session.driver().list_types(session.arch(), &source)).flatten();
        let options = &ModuleOptions { types: types.map(Arc::new), ..options.clone() };
        let object = compile_for_other_cpu(session, source, compile, redefiner.is_some());
        return add_prepared(
            session,
            library,
            Prepared::Object(object.map_err(|it| options.blame(it))?),
            when,
            options,
        );
    }
    if redefiner.is_some() {
        if compile.is_swappable {
            return Err(options.blame(error!(InvalidArgument, "a REPL's input cannot be swappable")));
        }
        (compile.is_interposable, compile.is_lazy) = (true, Some(false));
    }
    // A lazy module compiles no copy anyway, and a hook may keep the object for another session.
    let must_be_whole = options.is_private || compile.is_lazy() || compile.is_swappable || compile.has_output_hooks();
    let may_spare = has_copies && !must_be_whole;
    holding(Sparing::new(session, library), |sparing| {
        let as_input = Cell::new(None);
        let review = |module: &Module| {
            let input = redefiner.as_deref().map(|redefiner| {
                let declared = declarations(module);
                (session.outdated_copies(library, redefiner, module, &declared), declared)
            });
            let is_outdated = |name: &[u8]| input.as_ref().is_some_and(|(outdated, _)| outdated.contains(name));
            let left_out = if may_spare { sparing.review(module, &is_outdated) } else { Vec::new() };
            as_input.set(input);
            left_out
        };
        let review = (may_spare || redefiner.is_some()).then_some(&review as _);
        let (prepared, mut options) = prepare(session, review, source, options, compile)?;
        let Some(redefiner) = redefiner else {
            return add_prepared(session, library, prepared, when, &options).inspect(|&module| sparing.give_to(module));
        };
        let unread = || options.blame(error!(Unsupported, "a REPL's input has types that only LLVM can read"));
        let (mut unlisted, declared) = as_input.take().ok_or_else(unread)?;
        unlisted.extend(declared.iter().filter(|it| it.is_definition).map(|it| it.name.clone()));
        options.unlisted = Some(Arc::new(unlisted));
        // Should it fail, nothing may be left that refers to a module of the host's.
        let module = add_prepared(session, library, prepared, Compilation::Now, &options)?;
        sparing.give_to(module);
        redefiner.admit(session, module, declared).map(|()| module)
    })
}

/// Only the baseline compiler can, and it does the whole module at once, even if that was to be tiered.
fn compile_for_other_cpu(
    session: &Session,
    source: Source,
    options: CompileOptions,
    is_repls: bool,
) -> Result<Vec<u8>> {
    let arch = session.arch();
    if options.is_lazy() || options.is_swappable || is_repls {
        return Err(error!(Unsupported, "code for {arch} cannot be lazy or redefined from {}", Arch::HOST));
    }
    let compiler = options.compiler.filter(|&it| it == CompilerKind::Llvm).or(Some(CompilerKind::Baseline));
    session.driver().cross_compile(arch, &source.bytes(), CompileOptions { compiler, ..options })
}

/// Also gives the module's options, with what the session fills in.
fn prepare(
    session: &Session,
    review: Review,
    source: Source,
    options: &ModuleOptions,
    compile: CompileOptions,
) -> Result<(Prepared, ModuleOptions)> {
    // A static function is named after its module as that was added. Its own code would not tell two apart that use
    // different variables, and differs between compilers.
    let digest = compile.names_functions.then(|| digest_of(&source.bytes())).or(options.digest);
    let bytes = if let Source::Bytes(bytes) = source { Some(bytes) } else { None };
    let prepared = if session.inputs.keeps_types {
        prepare_with_types(session.driver(), review, source, compile)
    } else {
        session.driver().prepare_with(review, source, compile).map(|prepared| (prepared, None))
    };
    let (prepared, types) = prepared.map_err(|failure| options.blame(failure))?;
    let ir = match &prepared {
        Prepared::Job(job) => job.kept_bytes().or_else(|| bytes.filter(|it| has_debug_info(it)).map(Arc::from)),
        Prepared::Object(_) => None,
    };
    Ok((prepared, ModuleOptions { digest, ir, types: types.map(Arc::new), ..options.clone() }))
}

/// The types are noted while the globals are under review. A cached or lazy module has none, and is read once more.
fn prepare_with_types(
    driver: &Driver,
    review: Review,
    source: Source,
    options: CompileOptions,
) -> Result<(Prepared, Option<SymbolTypes>)> {
    let types = Cell::new(None);
    let note_types = |module: &Module| {
        types.set(Some(SymbolTypes::of(module)));
        review.map_or_else(Vec::new, |review| review(module))
    };
    let prepared = driver.prepare_with(Some(&note_types), source.clone(), options)?;
    Ok((prepared, types.take().or_else(|| driver.list_types(Arch::HOST, &source))))
}

pub fn add_prepared(
    session: &Session,
    library: LibraryId,
    prepared: Prepared,
    when: Compilation,
    options: &ModuleOptions,
) -> Result<ModuleId> {
    if let Some(layer) = session.inputs.layer.get()
        && let Prepared::Job(job) = &prepared
        && let Some(module) = layer(library, job, when, options)?
    {
        return Ok(module);
    }
    unit_of(session, prepared, when).map_err(|failure| options.blame(failure))?.insert(session, library, options)
}

pub fn add_inlinable(session: &Session, library: LibraryId, bytes: &[u8], options: &ModuleOptions) -> Result<ModuleId> {
    let blame = |failure| options.blame(failure);
    if options.is_private || options.compile.is_swappable {
        return Err(blame(error!(InvalidArgument, "what others inline cannot be private or swappable")));
    }
    let mut compile_options = compile_options(session, library, &options.compile);
    let (bodies, module) = session.driver().read_inline_library(bytes, &mut compile_options).map_err(blame)?;
    let (prepared, options) = prepare(session, None, Source::Module(module), options, compile_options)?;
    let module = add_prepared(session, library, prepared, Compilation::OnDemand, &options)?;
    lock(&session.inputs.inlinable).push(InlinableModule { library, module, bodies: Arc::new(bodies) });
    Ok(module)
}

pub fn unit_of(session: &Session, prepared: Prepared, when: Compilation) -> Result<NewUnit> {
    let object = match prepared {
        Prepared::Object(object) => object,
        Prepared::Job(job) if when == Compilation::Now || job.has_assembly() => session.driver().run(job)?,
        Prepared::Job(job) => {
            return Ok(NewUnit { symbols: job.symbols()?, state: UnitState::Declared(Box::new(job)) });
        }
    };
    NewUnit::of_object(session, || Ok(object.into()))
}
