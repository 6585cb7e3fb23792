//! Which definition of an allocation function a module's reference gets.
//!
//! The shared libraries are bound to the process's allocator before any module exists. A module that called its own
//! `free` on what their `strdup` returned would corrupt both heaps. So its definition is *preempted* by the process's,
//! as that of a library from `dlopen` is. Under `jitney run` the process's are stand-ins, which lead back to the
//! program's own; see `executor/program/allocator.rs`.

use super::Session;
use super::state::{Contents, LibraryId, ModuleId, State};
use super::symbol_table::Definition;
use super::unit::Scope;
use crate::error::Result;
use crate::executor::is_allocation_function;

impl Session {
    /// Has the allocation functions of a private module, and not the process's, preempt those of a library's modules.
    pub fn preempt_with(&self, library: LibraryId, allocator: Option<ModuleId>) -> Result<()> {
        self.write().library_mut(library).map(|library| library.allocator = allocator)
    }
}

impl State {
    /// Whether a definition that was found for this name gives way to the process's.
    #[inline]
    pub(super) fn is_preemptible(&self, name: &[u8], definition: Definition) -> bool {
        is_allocation_function(name) && !self.is_hosts(definition) && {
            let unit = &self.units[definition.unit];
            // The kind of a shared library's symbol is not known, and its unit has no block.
            let is_shared =
                self.modules.get(unit.module).is_some_and(|it| matches!(it.contents, Contents::SharedLibrary { .. }));
            is_shared || unit.symbols[definition.index].is_preemptible(name)
        }
    }

    /// What the host has given a library's modules in place of one of the process's allocation functions.
    pub(super) fn hosts_definition(&self, id: LibraryId, name: &[u8]) -> Option<Definition> {
        let library = self.libraries.get(id)?;
        let winner = |scope| self.symbols.find(scope, name).map(|entry| entry.winner());
        let absolute = |&library: &LibraryId| winner(Scope::Library(library)).filter(|&it| self.is_hosts(it));
        absolute(&id)
            .or_else(|| winner(Scope::Private(library.allocator?)))
            .or_else(|| library.link_order.iter().find_map(absolute))
    }

    fn is_hosts(&self, definition: Definition) -> bool {
        let module = self.modules.get(self.units[definition.unit].module);
        module.is_some_and(|module| matches!(module.contents, Contents::AbsoluteSymbols))
    }
}
