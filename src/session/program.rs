//! Tells an executor that the main library's modules are a program, and what they define.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::sync::Arc;

use super::search::Found;
use super::state::{Contents, LibraryId, Module, State, UnitId};
use super::unit::Scope;
use super::{Listener, Loaded, SearchOrder, Session};
use crate::compile::split::LOOP_SUFFIX;
use crate::error::Result;
use crate::executor::program::{ProgramSymbol, ProgramSymbols, Role};
use crate::executor::{ALLOCATION_FUNCTIONS, SymbolSource};
use crate::link::{Offer, Strength};
use crate::memory::{Block, Segment};

struct Exporter;

impl Listener for Exporter {
    fn loaded(&self, _: &Session, _: &Loaded) -> Result<()> {
        Ok(())
    }

    fn group_loaded(&self, session: &Session, group: &[Loaded]) -> Result<()> {
        let (state, mut symbols) = (session.read(), ProgramSymbols::default());
        let units = group.iter().map(|loaded| loaded.unit);
        let is_public = |&unit: &UnitId| state.units[unit].scope == Scope::Library(session.main_library);
        units.filter(is_public).for_each(|unit| state.list_program_symbols(unit, &mut symbols));
        drop(state);
        session.executor.add_program_symbols(symbols)
    }
}

impl Session {
    /// Has the executor show what is linked from now on as a program's own. The next link must be of the program.
    pub fn export_program(&self) {
        self.add_listener(Arc::new(Exporter));
    }

    /// Whether a module of the main library, or a member of its archives, replaces an allocation function.
    pub fn may_replace_allocator(&self) -> bool {
        let state = self.read();
        ALLOCATION_FUNCTIONS.iter().any(|(name, _)| state.find_without_asking(self.main_library, name).is_some())
    }

    /// The allocation functions, of C or of C++, that only the main library's archives replace.
    ///
    /// Lazy code would pull those at a first call, when it is too late to change the process's allocator.
    pub fn archived_allocator(&self) -> Vec<CString> {
        let state = self.read();
        let find = |name| state.find_without_asking(self.main_library, name);
        let names = ALLOCATION_FUNCTIONS.iter().map(|(name, _)| *name);
        let (of_cpp, of_c): (Vec<_>, Vec<_>) = names.partition(|name| name.to_bytes().starts_with(b"_Z"));
        let is_left_to_archives = |names: &Vec<_>| !names.iter().any(|&it| matches!(find(it), Some(Found::Defined(_))));
        let names = [of_c, of_cpp].into_iter().filter(is_left_to_archives).flatten();
        names.filter(|&name| find(name).is_some()).map(CString::from).collect()
    }

    /// Has the main library's modules use a shared library's copy of each inline variable that both have, such as a
    /// static of an inline function. There must be only one, and the library's constructors have already used theirs.
    pub fn share_inline_variables(&self) -> Result<()> {
        let (state, scope) = (self.read(), Scope::Library(self.main_library));
        let handle_of = |module: &Module| match module.contents {
            Contents::SharedLibrary { handle, .. } => Some(handle),
            _ => None,
        };
        let libraries: Vec<u64> = state.modules.values().filter_map(|module| handle_of(module)).collect();
        let mut names = BTreeSet::<CString>::new();
        for unit in state.units.values().filter(|unit| !libraries.is_empty() && unit.scope == scope) {
            // Virtual tables and type information hold no state, and some code reaches them only by short addresses.
            let is_shared = |&index: &u32| {
                let (name, symbol) = (unit.symbols.name(index), &unit.symbols[index]);
                symbol.is_interchangeable && !symbol.is_function && !symbol.is_hidden && !name.starts_with(b"_ZT")
            };
            names.extend((0..unit.symbols.len()).filter(is_shared).map(|index| unit.symbols.c_name(index).into()));
        }
        let is_open = |name: &CString| {
            let winner = state.symbols.find(scope, name.to_bytes()).map(|entry| entry.winner());
            winner.is_some_and(|it| state.units[it.unit].symbols[it.index].is_interchangeable)
        };
        names.retain(is_open);
        drop(state);
        for handle in libraries {
            if names.is_empty() {
                break;
            }
            let found = self.find_symbols(SymbolSource::Library(handle), names.iter().map(|name| &**name))?;
            (0..found.len()).for_each(|index| _ = names.remove(found.c_name(index)));
            if !found.is_empty() {
                self.define(self.main_library, found)?;
            }
        }
        Ok(())
    }
}

impl State {
    fn find_without_asking(&self, library: LibraryId, name: &CStr) -> Option<Found<'_>> {
        self.search(&SearchOrder::Library(library), name.to_bytes(), |_| true)
    }

    fn list_program_symbols(&self, id: UnitId, list: &mut ProgramSymbols) {
        let unit = &self.units[id];
        let starts = unit.block.as_ref().map_or_else(Default::default, Block::starts);
        let has_lost = |name| self.symbols.find(unit.scope, name).is_none_or(|entry| entry.winner().unit != id);
        for (name, symbol) in unit.symbols.iter() {
            let is_function = symbol.is_function || symbol.location.segment == Some(Segment::Code);
            let (name, role) = match symbol.offer {
                Offer::Internal if is_function => (name.strip_suffix(LOOP_SUFFIX).unwrap_or(name), Role::Body),
                Offer::Internal | Offer::Withdrawn => continue,
                _ if symbol.is_hidden && !symbol.is_preemptible(name) => continue,
                _ if symbol.strength != Strength::Strong && has_lost(name) => continue,
                _ if symbol.is_thread_local => (name, Role::ThreadLocal),
                _ => (name, if symbol.is_interchangeable { Role::Copy } else { Role::Export }),
            };
            let start = symbol.location.address(&starts);
            list.push(name, ProgramSymbol { addresses: start..start.saturating_add(symbol.size), is_function, role });
        }
    }
}
