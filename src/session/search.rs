//! Where a name is looked for, and in what order.

use std::sync::Arc;

use super::Generator;
use super::state::{Contents, LibraryId, ModuleId, State};
use super::symbol_table::{Definition, Entry};
use super::unit::{Scope, Unit};

/// Who wants a name.
#[derive(Clone)]
pub enum SearchOrder {
    /// The host, of a library: that library, then its link order.
    Library(LibraryId),
    /// The host, of one module: only what that module defines.
    Module(ModuleId),
    /// The host, of exactly these libraries, each with whether its hidden symbols count.
    Libraries(Arc<[(LibraryId, bool)]>),
    /// A unit: its own scope, its library, that library's link order, and last the process.
    #[doc(hidden)]
    Reference { scope: Scope, library: LibraryId, is_weak: bool },
}

/// The first thing in the search order that has the name, or might.
pub enum Found<'a> {
    Defined(&'a Entry),
    Member { archive: ModuleId, index: u32 },
    Generator { library: LibraryId, serial: u64, generator: &'a Arc<dyn Generator>, sees_hidden: bool },
}

impl SearchOrder {
    pub(super) fn reference(unit: &Unit, is_weak: bool) -> SearchOrder {
        SearchOrder::Reference { scope: unit.scope, library: unit.library, is_weak }
    }
}

impl State {
    /// Searches for a name, passing over the generators whose serial numbers `was_asked` accepts.
    #[inline]
    pub fn search(&self, origin: &SearchOrder, name: &[u8], was_asked: impl Fn(u64) -> bool) -> Option<Found<'_>> {
        let pulls = !matches!(origin, SearchOrder::Reference { is_weak: true, .. });
        let is_hidden = |Definition { unit, index }| self.units[unit].symbols[index].is_hidden;
        let search_library = |id: LibraryId, sees_hidden: bool| {
            let library = self.libraries.get(id)?;
            match self.search_scope(Scope::Library(id), &library.archives, name, pulls) {
                Some(Found::Defined(entry)) if !sees_hidden && is_hidden(entry.winner()) => None,
                Some(found) => Some(found),
                None => {
                    let (serial, generator) = library.generators.iter().find(|(serial, _)| !was_asked(*serial))?;
                    Some(Found::Generator { library: id, serial: *serial, generator, sees_hidden })
                }
            }
        };
        let (first, process) = match *origin {
            SearchOrder::Module(module) => return self.search_module(module, name, &was_asked),
            SearchOrder::Libraries(ref order) => return order.iter().find_map(|&(id, all)| search_library(id, all)),
            SearchOrder::Library(library) => (library, None),
            SearchOrder::Reference { scope, library, .. } => {
                if let Scope::Private(module) = scope
                    && let Some(found) = self.search_scope(scope, &[module], name, pulls)
                {
                    return Some(found);
                }
                (library, Some(self.process_library))
            }
        };
        search_library(first, true).or_else(|| {
            let link_order = self.libraries.get(first).into_iter().flat_map(|library| &library.link_order);
            link_order.copied().chain(process).find_map(|id| search_library(id, false))
        })
    }

    #[inline(always)]
    fn search_scope(&self, scope: Scope, archives: &[ModuleId], name: &[u8], pulls: bool) -> Option<Found<'_>> {
        match self.symbols.find(scope, name) {
            Some(entry) => Some(Found::Defined(entry)),
            None => archives.iter().filter(|_| pulls).find_map(|&archive| self.unpulled_definer(archive, name)),
        }
    }

    fn unpulled_definer(&self, archive: ModuleId, name: &[u8]) -> Option<Found<'_>> {
        let members = self.modules.get(archive)?.members()?;
        let index = members.archive.definer(name).filter(|&index| !members.is_pulled[index as usize])?;
        Some(Found::Member { archive, index })
    }

    /// Where the module's own definition is weak and has lost, the answer is the winner, which its code uses too.
    fn search_module(&self, id: ModuleId, name: &[u8], was_asked: &dyn Fn(u64) -> bool) -> Option<Found<'_>> {
        let module = self.modules.get(id)?;
        let has_lost = |entry: &Entry| module.units.iter().any(|&unit| entry.has_rival(self.units[unit].serial));
        match (self.symbols.find(module.scope(id), name), &module.contents) {
            (Some(entry), _)
                if module.is_private || self.units[entry.winner().unit].module == id || has_lost(entry) =>
            {
                Some(Found::Defined(entry))
            }
            (_, Contents::Script(parts)) => parts.iter().find_map(|&part| self.search_module(part, name, was_asked)),
            (None, &Contents::SharedLibrary { generator: serial, .. }) if !was_asked(serial) => {
                let (_, generator) = self.libraries.get(module.library)?.generators.iter().find(|it| it.0 == serial)?;
                Some(Found::Generator { library: module.library, serial, generator, sees_hidden: true })
            }
            _ => self.unpulled_definer(id, name),
        }
    }
}
