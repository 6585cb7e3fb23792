//! Making and ending a JIT.

use std::ffi::{CString, c_char};
use std::io::Write;
use std::sync::{Arc, Mutex, OnceLock};

use jitney::engine::Settings;
use jitney::error::{Error, Result};
use jitney::executor::SymbolSource;
use jitney::os::lock;
use jitney::session::{Policies, SearchOrder, SessionOptions, SourceGenerator};
use jitney::tier::{Runtime, TierOptions};

use crate::dylib::Dylib;
use crate::error::{give, guard};
use crate::host::{self, LLVMErrorRef};
use crate::layer::{Layers, ObjectLayer};
use crate::pool::Pool;
use crate::target::{Machine, MachineBuilder};
use crate::{Opaque, Out, ir};

type Reporter = extern "C" fn(Opaque, LLVMErrorRef);
type LayerCreator = extern "C" fn(Opaque, &'static Jit, *const c_char) -> *const ObjectLayer;

/// What ORC does where JITs differ.
const POLICIES: Policies = Policies {
    runs_resolvers: true,
    runs_constructors: false,
    runs_exit_handlers: false,
    later_definitions_win: false,
    protects_modules_in_use: false,
    retries_failed_links: false,
    reports_causes_separately: true,
    batches_generator_requests: false,
    binds_weak_symbols_early: true,
    requires_declared_symbols: true,
    confines_extensions: true,
    supplies_runtime: true,
};

#[derive(Default)]
struct Builder {
    machine: Option<Box<MachineBuilder>>,
    layer_creator: Option<(LayerCreator, Opaque)>,
}

/// The fields go in this order, so that callbacks of the session still find the rest.
pub struct Jit {
    pub session: Runtime,
    pub layers: Layers,
    pub ir_transform: Mutex<Option<(ir::Transform, Opaque)>>,
    pub machine: Machine,
    /// Where `LLVMOrcLLJITLookup` looks: all of the main dylib, and nowhere else.
    pub main_order: SearchOrder,
    /// Oldest first.
    pub dylibs: Mutex<Vec<Arc<Dylib>>>,
    main: OnceLock<&'static Dylib>,
    triple: CString,
    reporter: Mutex<Option<(Reporter, Opaque)>>,
    pub pool: Pool,
}

impl Jit {
    fn new(builder: Builder) -> Result<&'static Jit> {
        let settings = Settings::of_process()?;
        let (triple, machine) = builder.machine.map_or_else(MachineBuilder::default, |it| *it).build()?;
        let options = SessionOptions { policies: POLICIES, uses_process_symbols: false, ..settings.session_options() };
        let session = Runtime::new(&options, TierOptions { needs_helper: true, ..settings.tier_options() })?;
        // From LLVM 17 on, code in the main dylib is linked against the process without asking.
        let process = (host::major() >= 17).then(|| session.create_library(b"<Process Symbols>")).transpose()?;
        if let Some(process) = process {
            session.add_generator(process, SourceGenerator(SymbolSource::Process))?;
            session.set_link_order(session.main_library(), vec![process])?;
        }
        let main_order = SearchOrder::Libraries([(session.main_library(), true)].into());
        let jit = &*Box::leak(Box::new(Jit {
            session,
            layers: Layers::default(),
            ir_transform: Mutex::default(),
            machine,
            main_order,
            dylibs: Mutex::default(),
            main: OnceLock::new(),
            triple,
            reporter: Mutex::default(),
            pool: Pool::default(),
        }));
        if let Some(process) = process {
            jit.adopt_library(process, c"<Process Symbols>");
        }
        jit.main.get_or_init(|| jit.adopt_library(jit.session.main_library(), c"main"));
        let created = builder.layer_creator.map(|(create, context)| create(context, jit, jit.triple.as_ptr()));
        // SAFETY: the creator gives up a layer that it made.
        let layer = created.filter(|layer| !layer.is_null()).map(|layer| unsafe { Arc::from_raw(layer) });
        jit.layers.main.get_or_init(|| layer.unwrap_or_else(|| ObjectLayer::new(jit, None)));
        settings.watch(&jit.session);
        Ok(jit)
    }

    /// Tells the host of a failure that no call can return.
    pub fn report(&self, failure: &Error) {
        let reporter = *lock(&self.reporter);
        match reporter {
            Some((report, context)) => report(context, give(failure)),
            None => drop(writeln!(std::io::stderr(), "JIT session error: {failure}")),
        }
    }

    /// Reports why units have failed. Their lookups say only that they did.
    pub fn report_failures(&self) {
        for failure in self.session.take_failures() {
            self.report(&failure);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcCreateLLJITBuilder() -> Box<Builder> {
    Box::default()
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcDisposeLLJITBuilder(_builder: Option<Box<Builder>>) {}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(builder: &mut Builder, machine: Box<MachineBuilder>) {
    builder.machine = Some(machine);
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(
    builder: &mut Builder,
    create: LayerCreator,
    context: Opaque,
) {
    builder.layer_creator = Some((create, context));
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcCreateLLJIT(out: Out<Option<&Jit>>, builder: Option<Box<Builder>>) -> LLVMErrorRef {
    let out = out.write(None);
    guard(|| {
        host::check()?;
        *out = Some(Jit::new(builder.map_or_else(Builder::default, |builder| *builder))?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcDisposeLLJIT(handle: *mut Jit) -> LLVMErrorRef {
    // SAFETY: the API's contract. Callbacks may still use the handle, so they run before it is taken back.
    guard(|| unsafe {
        let Some(jit) = handle.as_ref() else { return Ok(()) };
        let cleared = Error::join(jit.dylibs().iter().rev().map(|dylib| dylib.clear()));
        jit.session.close();
        drop(Box::from_raw(handle));
        cleared
    })
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcLLJITGetExecutionSession(jit: &Jit) -> &Jit {
    jit
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcLLJITGetMainJITDylib(jit: &Jit) -> Option<&Dylib> {
    jit.main.get().copied()
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcLLJITGetTripleString(jit: &Jit) -> *const c_char {
    jit.triple.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcLLJITGetDataLayoutStr(jit: &Jit) -> *const c_char {
    jit.machine.data_layout.as_ptr()
}

/// ELF has none.
#[unsafe(no_mangle)]
extern "C" fn LLVMOrcLLJITGetGlobalPrefix(_jit: &Jit) -> c_char {
    0
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcExecutionSessionSetErrorReporter(jit: &Jit, report: Reporter, context: Opaque) {
    *lock(&jit.reporter) = Some((report, context));
}
