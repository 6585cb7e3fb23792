//! Generators: symbols that are supplied when they are first needed.

use std::any::Any;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::{LibraryId, ModuleId};
use crate::error::Result;
use crate::executor::{SymbolSource, THREAD_LOCAL_TAG, find_dispatch_symbol};
use crate::link::{Symbol, SymbolList};
use crate::session::unit::{UnitId, UnitState};
use crate::session::{LookupId, LookupName, Session};

/// Supplies symbols that a library lacks.
pub trait Generator: Send + Sync {
    /// Defines whichever of the names it can. Called with no lock held, perhaps on several threads.
    fn generate(&self, session: &Session, request: &GeneratorRequest) -> Result<()>;
}

/// The names that one lookup asks of one generator.
pub struct GeneratorRequest {
    /// Where to define them.
    pub library: LibraryId,
    /// Each once, by name.
    pub wanted: Vec<LookupName>,
    /// Whether hidden definitions would do.
    pub sees_hidden: bool,
    /// From [`crate::session::Query::is_like_dlsym`]; never for a module's references.
    pub is_like_dlsym: bool,
    /// For [`Session::continue_lookup`].
    pub lookup: LookupId,
    /// The generator's own, for what must be freed even if it leaves by `longjmp`. It lasts until the answer.
    pub scratch: OnceLock<Box<dyn Any + Send + Sync>>,
    pub(in crate::session) generator: Arc<dyn Generator>,
    pub(in crate::session) serial: u64,
    /// The first unit that refers to one of the names.
    pub(in crate::session) importer: Option<UnitId>,
    pub(in crate::session) is_suspended: AtomicBool,
}

impl GeneratorRequest {
    /// The names alone.
    pub fn names(&self) -> impl Iterator<Item = &CStr> {
        self.wanted.iter().map(|wanted| &*wanted.name)
    }

    /// Defines what the generator has found, if anything.
    pub fn answer(&self, session: &Session, symbols: SymbolList) -> Result<()> {
        if !symbols.is_empty() {
            session.define(self.library, symbols)?;
        }
        Ok(())
    }

    /// Makes the lookup wait, after the generator has returned, for [`Session::continue_lookup`]. Until then the
    /// generator is not called again, and other lookups that need it wait too.
    pub fn suspend(&self) {
        self.is_suspended.store(true, Ordering::Relaxed);
    }
}

/// Supplies the symbols of the executor's process, or of one of its shared libraries.
pub struct SourceGenerator(pub SymbolSource);

impl Generator for SourceGenerator {
    fn generate(&self, session: &Session, request: &GeneratorRequest) -> Result<()> {
        request.answer(session, session.find_symbols(self.0, request.names())?)
    }
}

/// Supplies the symbols of a shared library that was added as a module. They go when it does.
pub struct SharedLibraryGenerator {
    pub handle: u64,
    pub module: ModuleId,
}

impl Generator for SharedLibraryGenerator {
    fn generate(&self, session: &Session, request: &GeneratorRequest) -> Result<()> {
        let symbols = session.find_symbols(SymbolSource::Library(self.handle), request.names())?;
        let state = &mut *session.write();
        if !symbols.is_empty() && state.symbols.modules.get(self.module).is_some() {
            state.symbols.insert_unit(&mut state.units, self.module, None, symbols, UnitState::Ready)?;
        }
        Ok(())
    }
}

/// Supplies the function through which JIT code calls the host's handlers.
pub struct DispatchGenerator;

impl Generator for DispatchGenerator {
    fn generate(&self, session: &Session, request: &GeneratorRequest) -> Result<()> {
        let bootstrap = session.executor().process().bootstrap();
        let addresses = request.names().map(|name| find_dispatch_symbol(bootstrap, name));
        request.answer(session, absolute_symbols(request.names(), addresses)?)
    }
}

/// Those of the names that have an address.
pub fn absolute_symbols<'a>(
    names: impl Iterator<Item = &'a CStr>,
    addresses: impl IntoIterator<Item = Option<u64>>,
) -> Result<SymbolList> {
    let mut symbols = SymbolList::default();
    for (name, address) in names.zip(addresses) {
        let Some(address) = address else { continue };
        let is_thread_local = address & THREAD_LOCAL_TAG != 0;
        symbols.push(name.to_bytes(), Symbol { is_thread_local, ..Symbol::absolute(address & !THREAD_LOCAL_TAG) })?;
    }
    Ok(symbols)
}
