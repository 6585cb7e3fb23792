//! Which definition of an allocation function a module's reference gets.
//!
//! The shared libraries are bound to the process's allocator before any module exists. A module that called its own
//! `free` on what their `strdup` returned would corrupt both heaps. So its definition is *preempted* by the process's,
//! as that of a library from `dlopen` is. Under `jitney run` the process's are stand-ins, which lead back to the
//! program's own; see `executor/program/allocator.rs`.

use super::{Contents, Definition, LibraryId, Scope, Symbols};
use crate::executor::is_allocation_function;
use crate::session::unit::Units;

impl Symbols {
    /// Whether a definition that was found for this name gives way to the process's.
    #[inline]
    pub fn is_preemptible(&self, units: &Units, name: &[u8], definition: Definition) -> bool {
        if !is_allocation_function(name) {
            return false;
        }
        match self.contents_of(units, definition) {
            Some(Contents::AbsoluteSymbols) => false,
            // The kind of a shared library's symbol is not known, and its unit has no block.
            Some(Contents::SharedLibrary { .. }) => true,
            _ => definition.symbol(units).is_preemptible(name),
        }
    }

    /// What the host has given a library's modules in place of one of the process's allocation functions.
    pub fn hosts_allocation_function(&self, units: &Units, id: LibraryId, name: &[u8]) -> Option<Definition> {
        let absolute_in = |&library: &LibraryId| {
            let winner = self.table.winner(Scope::Library(library), name)?;
            matches!(self.contents_of(units, winner), Some(Contents::AbsoluteSymbols)).then_some(winner)
        };
        let library = self.libraries.get(id)?;
        absolute_in(&id)
            .or_else(|| self.table.winner(Scope::Private(library.allocator?), name))
            .or_else(|| library.link_order.iter().find_map(absolute_in))
    }

    fn contents_of(&self, units: &Units, definition: Definition) -> Option<&Contents> {
        Some(&self.modules.get(units[definition.unit].module)?.contents)
    }
}
