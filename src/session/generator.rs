//! Generators: symbols that are supplied when they are first needed.

use std::ffi::CString;

use super::unit::Stage;
use super::{LibraryId, ModuleId, Session};
use crate::error::Result;
use crate::executor::{SymbolSource, THREAD_LOCAL_TAG, find_dispatch_symbol};
use crate::link::{Symbol, SymbolList};

/// Supplies symbols that a library lacks.
pub trait Generator: Send + Sync {
    /// Defines whichever of `names` it can in `library`. Called with no lock held, perhaps on several threads.
    fn generate(&self, session: &Session, library: LibraryId, names: &[CString]) -> Result<()>;
}

/// Supplies the symbols of the executor's process, or of one of its shared libraries.
pub struct SourceGenerator(pub SymbolSource);

impl Generator for SourceGenerator {
    fn generate(&self, session: &Session, library: LibraryId, names: &[CString]) -> Result<()> {
        define_found(session, library, names, session.executor().find_symbols(self.0, names)?)
    }
}

/// Supplies the symbols of a shared library that was added as a module. They go when it does.
pub(super) struct SharedLibraryGenerator {
    pub handle: u64,
    pub module: ModuleId,
}

impl Generator for SharedLibraryGenerator {
    fn generate(&self, session: &Session, _: LibraryId, names: &[CString]) -> Result<()> {
        let symbols = found(names, session.executor().find_symbols(SymbolSource::Library(self.handle), names)?)?;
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
    fn generate(&self, session: &Session, library: LibraryId, names: &[CString]) -> Result<()> {
        let bootstrap = session.executor().process().bootstrap();
        define_found(session, library, names, names.iter().map(|name| find_dispatch_symbol(bootstrap, name)))
    }
}

fn define_found(
    session: &Session,
    library: LibraryId,
    names: &[CString],
    addresses: impl IntoIterator<Item = Option<u64>>,
) -> Result<()> {
    let symbols = found(names, addresses)?;
    if symbols.is_empty() { Ok(()) } else { session.define(library, symbols).map(drop) }
}

fn found(names: &[CString], addresses: impl IntoIterator<Item = Option<u64>>) -> Result<SymbolList> {
    let mut symbols = SymbolList::default();
    for (name, address) in names.iter().zip(addresses) {
        if let Some(address) = address {
            let is_thread_local = address & THREAD_LOCAL_TAG != 0;
            symbols
                .push(name.as_bytes(), Symbol { is_thread_local, ..Symbol::absolute(address & !THREAD_LOCAL_TAG) })?;
        }
    }
    Ok(symbols)
}
