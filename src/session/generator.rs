//! Generators: symbols that are supplied when they are first needed.

use std::any::Any;
use std::ffi::{CStr, CString};
use std::sync::{Arc, OnceLock};

use super::state::UnitId;
use super::unit::Stage;
use super::{LibraryId, LookupId, LookupName, ModuleId, Session};
use crate::error::Result;
use crate::executor::{SymbolSource, THREAD_LOCAL_TAG, find_dispatch_symbol};
use crate::link::{Symbol, SymbolList};

/// Supplies symbols that a library lacks.
pub trait Generator: Send + Sync {
    /// Defines whichever of the names it can. Called with no lock held, perhaps on several threads.
    fn generate(&self, session: &Session, question: &GeneratorRequest) -> Result<()>;
}

/// The names that one lookup asks of one generator.
pub struct GeneratorRequest {
    /// Where to define them.
    pub library: LibraryId,
    /// Each once, by name.
    pub wanted: Vec<LookupName>,
    /// Whether hidden definitions would do.
    pub sees_hidden: bool,
    /// From [`super::Query::is_like_dlsym`]; never for a module's references.
    pub is_like_dlsym: bool,
    /// For [`Session::continue_lookup`].
    pub ticket: LookupId,
    /// The generator's own, for what must be freed even if it leaves by `longjmp`. It lasts until the answer.
    pub scratch: OnceLock<Box<dyn Any + Send + Sync>>,
    pub(super) generator: Arc<dyn Generator>,
    pub(super) serial: u64,
    /// The first unit that refers to one of the names.
    pub(super) asker: Option<UnitId>,
    /// Set if the lookup is suspended, to whether the question is then to be put again.
    pub(super) suspension: OnceLock<bool>,
}

impl GeneratorRequest {
    /// The names alone.
    pub fn names(&self) -> impl Iterator<Item = &CStr> {
        self.wanted.iter().map(|wanted| &*wanted.name)
    }

    /// Defines what the generator has found, if anything.
    pub fn answer(&self, session: &Session, symbols: SymbolList) -> Result<()> {
        if symbols.is_empty() { Ok(()) } else { session.define(self.library, symbols).map(drop) }
    }

    /// Makes the lookup wait, after the generator has returned, for [`Session::continue_lookup`].
    pub fn suspend(&self) {
        self.suspension.get_or_init(|| false);
    }

    /// The same, but the generator is then asked again for what is still missing.
    pub fn postpone(&self) {
        self.suspension.get_or_init(|| true);
    }
}

/// Supplies the symbols of the executor's process, or of one of its shared libraries.
pub struct SourceGenerator(pub SymbolSource);

impl Generator for SourceGenerator {
    fn generate(&self, session: &Session, question: &GeneratorRequest) -> Result<()> {
        question.answer(session, session.find_symbols(self.0, question.names())?)
    }
}

/// Supplies the symbols of a shared library that was added as a module. They go when it does.
pub(super) struct SharedLibraryGenerator {
    pub handle: u64,
    pub module: ModuleId,
}

impl Generator for SharedLibraryGenerator {
    fn generate(&self, session: &Session, question: &GeneratorRequest) -> Result<()> {
        let symbols = session.find_symbols(SymbolSource::Library(self.handle), question.names())?;
        let mut state = session.write();
        if !symbols.is_empty() && state.modules.contains_key(self.module) {
            state.insert_unit(self.module, None, symbols, Stage::Ready)?;
        }
        Ok(())
    }
}

/// Supplies the function through which JIT code calls the host's handlers.
pub(super) struct DispatchGenerator;

impl Generator for DispatchGenerator {
    fn generate(&self, session: &Session, question: &GeneratorRequest) -> Result<()> {
        let bootstrap = session.executor().process().bootstrap();
        let addresses = question.names().map(|name| find_dispatch_symbol(bootstrap, name));
        question.answer(session, found(question.names(), addresses)?)
    }
}

impl Session {
    /// Those of the names that the executor has, as absolute symbols.
    pub fn find_symbols<'a>(&self, source: SymbolSource, names: impl Iterator<Item = &'a CStr>) -> Result<SymbolList> {
        let names: Vec<CString> = names.map(Into::into).collect();
        found(names.iter().map(|name| &**name), self.executor.find_symbols(source, &names)?)
    }
}

fn found<'a>(
    names: impl Iterator<Item = &'a CStr>,
    addresses: impl IntoIterator<Item = Option<u64>>,
) -> Result<SymbolList> {
    let mut symbols = SymbolList::default();
    for (name, address) in names.zip(addresses) {
        if let Some(address) = address {
            let is_thread_local = address & THREAD_LOCAL_TAG != 0;
            symbols
                .push(name.to_bytes(), Symbol { is_thread_local, ..Symbol::absolute(address & !THREAD_LOCAL_TAG) })?;
        }
    }
    Ok(symbols)
}
