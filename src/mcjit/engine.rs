//! One engine: a library of the session, and what has been added to it.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering};

use hashbrown::HashMap;
use jitney::compile::llvm::interface::{Bytes, ModuleRef};
use jitney::compile::llvm::{IrContext, IrModule, backend};
use jitney::compile::{CompileOptions, CompilerKind, Source};
use jitney::error::{Error, Result, catch};
use jitney::executor::Stop;
use jitney::memory::Segment;
use jitney::os::finally;
use jitney::session::{Compilation, LibraryId, Listener, Loaded, ModuleId, ModuleOptions, SearchOrder, Session};
use jitney::statistics;
use jitney::tier::Runtime;

use crate::imports::{Imports, Unbound};
use crate::interface::Host;
use crate::leases::{self, Lease, Tenant};

pub struct Engine {
    pub runtime: &'static Runtime,
    pub host: Host,
    pub library: LibraryId,
    options: CompileOptions,
    /// Never borrowed while the host runs, since that may call back.
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    /// All that the engine has in the session, in the order that they were made.
    libraries: Vec<LibraryId>,
    unlinked: Vec<ModuleId>,
    unbound: Vec<Unbound>,
    /// What each of the host's modules has become.
    modules: HashMap<ModuleRef, ModuleId>,
    /// MCJIT finds local symbols too, which is how constructors are run. The latest of a name comes last.
    definitions: HashMap<Vec<u8>, Vec<(ModuleId, u64)>>,
    /// The start of each block.
    blocks: Vec<u64>,
    leases: Vec<Lease>,
}

thread_local! {
    static LINKING: Cell<*const Engine> = const { Cell::new(std::ptr::null()) };
}

/// Gives `work` the engine that this thread is linking for. The session's callbacks reach the host only in this way, so
/// the threads that link optimized code never do.
pub fn with_linking<T>(work: impl FnOnce(&Engine) -> T) -> Option<T> {
    // SAFETY: `Engine::link` borrows the engine for as long as it is in the cell.
    unsafe { LINKING.get().as_ref() }.map(work)
}

fn new_library(session: &Session) -> Result<LibraryId> {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    session.create_library(format!("MCJIT {}", COUNT.fetch_add(1, Ordering::Relaxed)).as_bytes())
}

impl Engine {
    pub fn new(options: CompileOptions, host: Host) -> Result<Engine> {
        let runtime = crate::runtime()?;
        leases::collect()?;
        let library = new_library(runtime)?;
        let state = State { libraries: vec![library], ..State::default() };
        Ok(Engine { runtime, host, library, options, state: state.into() })
    }

    /// Says whether `work` succeeds. MCJIT's calls return no errors, so the engine keeps the message.
    pub fn attempt(&self, work: impl FnOnce() -> Result<()>) -> bool {
        catch(work).inspect_err(|failure| self.report(failure)).is_ok()
    }

    pub fn report(&self, failure: &Error) {
        (self.host.fail)(self.host.context, Bytes::new(failure.to_string().as_bytes()));
    }

    pub fn is_tiered(&self) -> bool {
        self.options.compiler() == CompilerKind::Tiered
    }

    /// # Safety
    /// The module is of the back end's LLVM, and nothing else uses its context during the call.
    pub unsafe fn add_module(&self, raw: ModuleRef, verifies: bool, is_stored: bool) -> Result<()> {
        // SAFETY: the caller's promise. The session keeps no reference to IR that it compiles at once.
        let module =
            unsafe { IrModule::unchecked(raw, IrContext::new((backend().describe_module)(raw).context, false), false) };
        let mut options = self.module_options();
        options.name = Some(module.name().into());
        options.compile.verifies = Some(verifies);
        let (session, source) = (self.runtime, Source::Module(module));
        let added = if is_stored {
            let object = statistics::compiling(|| session.compile_to_store(source, &options))?;
            (self.host.store)(self.host.context, raw, Bytes::new(&object));
            session.add(self.library, &object, &options)?
        } else {
            statistics::compiling(|| session.add_ir(self.library, source, Compilation::Now, &options))?
        };
        self.record(raw, added);
        Ok(())
    }

    pub fn add_object(&self, source: ModuleRef, object: &[u8]) -> Result<()> {
        self.record(source, self.runtime.add(self.library, object, &self.module_options())?);
        Ok(())
    }

    fn module_options(&self) -> ModuleOptions {
        ModuleOptions { compile: self.options.clone(), ..ModuleOptions::default() }
    }

    fn record(&self, source: ModuleRef, module: ModuleId) {
        let state = &mut *self.state.borrow_mut();
        state.unlinked.push(module);
        if !source.is_null() {
            state.modules.insert(source, module);
        }
    }

    /// Links, and binds the functions that were missing.
    pub fn finalize(&self) -> Result<()> {
        self.link()?;
        let unbound = std::mem::take(&mut self.state.borrow_mut().unbound);
        Error::join(unbound.into_iter().map(|function| function.bind(self)))
    }

    pub fn postpone(&self, function: Unbound) {
        self.state.borrow_mut().unbound.push(function);
    }

    /// Links all that has been added, and what the host adds to resolve it.
    pub fn link(&self) -> Result<()> {
        if self.state.borrow().unlinked.is_empty() {
            return Ok(());
        }
        // A library remembers its generator's answers, and MCJIT asks anew each time, so each link has its own.
        let imports = new_library(self.runtime)?;
        self.state.borrow_mut().libraries.push(imports);
        self.runtime.add_generator(imports, Imports)?;
        self.runtime.set_link_order(self.library, vec![imports])?;
        let outer = LINKING.replace(self);
        finally(|| self.link_unlinked(), || LINKING.set(outer))
    }

    fn link_unlinked(&self) -> Result<()> {
        loop {
            let modules = std::mem::take(&mut self.state.borrow_mut().unlinked);
            if modules.is_empty() {
                return Ok(());
            }
            // One module's failure must not take the others along.
            if self.runtime.link_program(modules.clone(), Vec::new()).is_err() {
                Error::join(modules.iter().map(|&module| self.runtime.link_module(module)))?;
            }
        }
    }

    pub fn defines(&self, name: &CStr) -> bool {
        self.runtime.defines(self.library, name) || self.state.borrow().definitions.contains_key(name.to_bytes())
    }

    /// With a module, only what that defines counts.
    pub fn find(&self, source: ModuleRef, name: &CStr) -> Option<u64> {
        let state = self.state.borrow();
        let mut definitions = state.definitions.get(name.to_bytes()).into_iter().flatten().rev();
        if let Some(module) = state.modules.get(&source) {
            return definitions.find(|(its, _)| its == module).map(|&(_, address)| address);
        }
        let order = SearchOrder::Libraries([(self.library, true)].into());
        self.runtime.ready_address(&order, name).or_else(|| definitions.next().map(|&(_, address)| address))
    }

    pub fn hold(&self, lease: Lease) {
        self.state.borrow_mut().leases.push(lease);
    }

    /// The code goes now, unless the host's memory manager has it.
    pub fn dispose(self) -> Result<()> {
        let State { libraries, leases, blocks, .. } = self.state.into_inner();
        // What it has given to `atexit` cannot wait, since nothing says when that memory goes.
        self.runtime.executor().stop(&Stop { modules: blocks, ..Stop::default() })?;
        Tenant { libraries, leases }.release()
    }
}

/// Tells an engine, and through it the host, of what it has linked.
pub struct Announcer;

impl Listener for Announcer {
    fn loaded(&self, _: &Session, loaded: &Loaded) -> Result<()> {
        with_linking(|engine| announce(engine, loaded)).unwrap_or(Ok(()))
    }

    /// This comes before the resolvers of IFUNCs run.
    fn group_loaded(&self, _: &Session, _: &[Loaded]) -> Result<()> {
        with_linking(|Engine { host, .. }| host.has_memory_manager.then(|| (host.finalize)(host.context)));
        Ok(())
    }

    /// One of the host's may be that for gdb.
    fn needs_private_pages(&self) -> bool {
        with_linking(|Engine { host, .. }| (host.has_listeners)(host.context)).unwrap_or(false)
    }
}

fn announce(Engine { host, state, .. }: &Engine, loaded: &Loaded) -> Result<()> {
    let Loaded { object, addresses, module, .. } = *loaded;
    state.borrow_mut().blocks.push(loaded.block_start());
    for definition in object.definitions(addresses)?.iter().filter(|it| !it.name.is_empty()) {
        state
            .borrow_mut()
            .definitions
            .entry_ref(definition.name)
            .or_default()
            .push((module, definition.addresses.start));
    }
    if host.has_memory_manager || (host.has_listeners)(host.context) {
        let placed = object.with_addresses(addresses)?;
        // The session has registered the frames of what is in its own memory.
        let is_hosts =
            state.borrow().leases.iter().rev().any(|it| it.address == loaded.segments[Segment::ReadOnly].end);
        let table = if is_hosts { object.unwind_table(&addresses.starts) } else { 0..0 };
        // SAFETY: the table is part of the block, which has just been written.
        let frames = unsafe { Bytes::from_raw(table.start as *const u8, (table.end - table.start) as usize) };
        (host.loaded)(host.context, loaded.block_start(), Bytes::new(object.bytes()), Bytes::new(&placed), frames);
    }
    Ok(())
}
