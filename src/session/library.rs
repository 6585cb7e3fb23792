//! Libraries: names, link orders, absolute symbols and generators.

use std::ffi::CStr;
use std::sync::Arc;

use super::state::{Contents, Library, LibraryId, ModuleId, State};
use super::unit::{Scope, Stage};
use super::{Generator, Session};
use crate::error::Result;
use crate::link::SymbolList;

impl Session {
    /// Makes an empty library. Its name must be new.
    pub fn create_library(&self, name: &[u8]) -> Result<LibraryId> {
        self.write().create_library(name)
    }

    /// The library of a name.
    pub fn find_library(&self, name: &[u8]) -> Option<LibraryId> {
        self.read().library_names.get(name).copied()
    }

    /// Sets the libraries that are searched after this one. What is already linked stays as it is.
    pub fn set_link_order(&self, library: LibraryId, mut order: Vec<LibraryId>) -> Result<()> {
        order.retain(|&other| other != library);
        self.write().library_mut(library)?.link_order = order;
        Ok(())
    }

    /// Adds a generator after the library's earlier ones.
    pub fn add_generator(&self, library: LibraryId, generator: impl Generator + 'static) -> Result<()> {
        let generator = Arc::new(generator);
        let mut state = self.write();
        let serial = state.next_serial();
        state.library_mut(library)?.generators.push((serial, generator));
        Ok(())
    }

    /// Defines symbols at fixed addresses, as a module of their own.
    pub fn define(&self, library: LibraryId, symbols: SymbolList) -> Result<ModuleId> {
        let count = symbols.len();
        let mut state = self.write();
        let module = state.insert_module(library, None, false, Contents::AbsoluteSymbols)?;
        state.insert_unit(module, None, symbols, Stage::Ready).inspect_err(|_| drop(state.take_module(module)))?;
        if library == state.process_library {
            state.totals.process_symbols += u64::from(count);
        }
        Ok(module)
    }

    /// Whether the library itself has a definition now. Nothing is pulled, generated or compiled.
    pub fn defines(&self, library: LibraryId, name: &CStr) -> bool {
        self.read().symbols.find(Scope::Library(library), name.to_bytes()).is_some()
    }
}

impl State {
    /// Forgets a library, but not its modules. Link orders that still name it pass over it.
    pub fn take_library(&mut self, id: LibraryId) -> Option<Library> {
        let library = self.libraries.remove(id)?;
        self.library_names.remove(&library.name);
        Some(library)
    }
}
