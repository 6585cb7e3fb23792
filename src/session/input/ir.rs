//! The session's use of the compile driver.

use std::sync::{Arc, Mutex, OnceLock};

use super::NewUnit;
use crate::compile::{
    CompileOptions, DebugInfo, Driver, DriverOptions, InlineLibrary, Job, Prepared, Source, digest_of,
};
use crate::error::{Result, error};
use crate::os::{Headroom, lock};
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
        Inputs { driver, defaults: options.compile.clone(), inlinable: Mutex::default(), layer: OnceLock::new() }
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

pub fn add(
    session: &Session,
    library: LibraryId,
    source: Source,
    when: Compilation,
    options: &ModuleOptions,
    compile_options: CompileOptions,
) -> Result<ModuleId> {
    // A static function is named after its module as that was added. Its own code would not tell two apart that use
    // different variables, and differs between compilers.
    let options = if compile_options.names_functions {
        &ModuleOptions { digest: Some(digest_of(&source.bytes())), ..options.clone() }
    } else {
        options
    };
    let prepared = session.driver().prepare(source, compile_options).map_err(|failure| options.blame(failure))?;
    add_prepared(session, library, prepared, when, options)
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
    let module = add(session, library, Source::Module(module), Compilation::OnDemand, options, compile_options)?;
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
