//! Where a name is looked for, and in what order.

use std::ffi::CStr;
use std::sync::Arc;

use super::{Contents, Entry, Generator, LibraryId, ModuleId, Scope, Symbols};
use crate::session::unit::{Unit, Units};

/// Where to look for a name, which depends on who wants it.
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

/// What [`Symbols::probe`] makes of a name.
pub enum Probe {
    Ready(u64),
    /// It is defined, but has no address to hand out.
    Unready,
    /// Only a search can tell.
    Unknown,
}

impl SearchOrder {
    pub(in crate::session) fn reference(unit: &Unit, is_weak: bool) -> SearchOrder {
        SearchOrder::Reference { scope: unit.scope, library: unit.library, is_weak }
    }
}

impl Symbols {
    /// Searches for a name, passing over the generators whose serial numbers `was_asked` accepts.
    pub fn search<'a>(
        &'a self,
        units: &'a Units,
        order: &SearchOrder,
        name: &[u8],
        was_asked: &dyn Fn(u64) -> bool,
    ) -> Option<Found<'a>> {
        // As in a system linker, a weak reference pulls no member.
        let pulls_members = !matches!(order, SearchOrder::Reference { is_weak: true, .. });
        let search = Search { symbols: self, units, name, pulls_members, was_asked };
        match *order {
            SearchOrder::Library(library) => search.library_and_link_order(library),
            SearchOrder::Module(module) => search.module(module),
            SearchOrder::Libraries(ref libraries) => {
                libraries.iter().find_map(|&(library, sees_hidden)| search.library(library, sees_hidden))
            }
            SearchOrder::Reference { scope, library, .. } => {
                if let Scope::Private(module) = scope
                    && let Some(found) = search.scope(scope, &[module])
                {
                    return Some(found);
                }
                search.library_and_link_order(library).or_else(|| search.library(self.libraries.process(), false))
            }
        }
    }

    pub fn search_without_generators<'a>(
        &'a self,
        units: &'a Units,
        library: LibraryId,
        name: &CStr,
    ) -> Option<Found<'a>> {
        self.search(units, &SearchOrder::Library(library), name.to_bytes(), &|_| true)
    }

    /// Most names are in the first library of the order, and then one probe of the table settles it.
    #[inline(always)]
    pub fn probe(&self, order: &SearchOrder, name: &[u8]) -> Probe {
        let library = match order {
            SearchOrder::Library(library) => *library,
            SearchOrder::Libraries(libraries) => match libraries[..] {
                [(library, true), ..] => library,
                _ => return Probe::Unknown,
            },
            _ => return Probe::Unknown,
        };
        match self.table.find(Scope::Library(library), name) {
            // A removed library's weak definitions may linger in the table.
            Some(entry) if self.libraries.get(library).is_some() => {
                entry.ready_address().map_or(Probe::Unready, Probe::Ready)
            }
            _ => Probe::Unknown,
        }
    }
}

/// A search for one name.
struct Search<'a, 'b> {
    symbols: &'a Symbols,
    units: &'a Units,
    name: &'b [u8],
    pulls_members: bool,
    was_asked: &'b dyn Fn(u64) -> bool,
}

impl<'a> Search<'a, '_> {
    fn library_and_link_order(&self, id: LibraryId) -> Option<Found<'a>> {
        if let Some(found) = self.library(id, true) {
            return Some(found);
        }
        self.symbols.libraries.get(id)?.link_order.iter().find_map(|&next| self.library(next, false))
    }

    fn library(&self, id: LibraryId, sees_hidden: bool) -> Option<Found<'a>> {
        let library = self.symbols.libraries.get(id)?;
        match self.scope(Scope::Library(id), library.archives()) {
            Some(Found::Defined(entry)) if !sees_hidden && entry.winner().symbol(self.units).is_hidden => None,
            Some(found) => Some(found),
            None => {
                let (serial, generator) = library.generators.iter().find(|(serial, _)| !(self.was_asked)(*serial))?;
                Some(Found::Generator { library: id, serial: *serial, generator, sees_hidden })
            }
        }
    }

    #[inline]
    fn scope(&self, scope: Scope, archives: &[ModuleId]) -> Option<Found<'a>> {
        match self.symbols.table.find(scope, self.name) {
            Some(entry) => Some(Found::Defined(entry)),
            None if self.pulls_members => archives.iter().find_map(|&archive| self.unpulled_member(archive)),
            None => None,
        }
    }

    fn unpulled_member(&self, archive: ModuleId) -> Option<Found<'a>> {
        let members = self.symbols.modules.get(archive)?.members()?;
        let index = members.archive.definer(self.name)?;
        (!members.is_pulled[index as usize]).then_some(Found::Member { archive, index })
    }

    /// Where the module's own definition has lost or was left out, the answer is the winner, which its code uses too.
    fn module(&self, id: ModuleId) -> Option<Found<'a>> {
        let module = self.symbols.modules.get(id)?;
        let entry = self.symbols.table.find(module.scope(id), self.name);
        if let Some(entry) = entry {
            let has_won = module.is_private || self.units[entry.winner().unit].module == id;
            let stands_in = || {
                let own = module.unlisted.as_ref().filter(|unlisted| unlisted.has(self.name));
                own.is_some_and(|it| it.pin_of(self.name) == Some(entry.winner()))
                    || module.spared_definitions().contains(&entry.winner())
            };
            if has_won || stands_in() || module.units.iter().any(|&unit| entry.has_rival(self.units[unit].serial)) {
                return Some(Found::Defined(entry));
            }
        }
        match module.contents {
            Contents::Script(ref parts) => parts.iter().find_map(|&part| self.module(part)),
            Contents::SharedLibrary { generator: serial, .. } if entry.is_none() && !(self.was_asked)(serial) => {
                let generators = &self.symbols.libraries.get(module.library)?.generators;
                let (_, generator) = generators.iter().find(|(other, _)| *other == serial)?;
                Some(Found::Generator { library: module.library, serial, generator, sees_hidden: true })
            }
            _ => self.unpulled_member(id),
        }
    }
}
