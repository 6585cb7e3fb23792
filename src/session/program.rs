//! Tells an executor that the main library's modules are a program, and what they define.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::sync::Arc;

use super::state::State;
use super::symbols::{Contents, Found, Scope};
use super::unit::UnitId;
use super::{Listener, Loaded, Session};
use crate::error::Result;
use crate::executor::program::{ProgramSymbol, ProgramSymbols, Role};
use crate::executor::{ALLOCATION_FUNCTIONS, SymbolSource};
use crate::link::{Strength, SymbolState};
use crate::memory::{Block, Segment};

impl Session {
    /// Has the executor show what is linked from now on as a program's own. The next link must be of the program.
    ///
    /// An internal function whose name ends in `part_suffix` is shown as part of the function without it.
    pub fn export_program(&self, part_suffix: &'static [u8]) {
        self.add_listener(Arc::new(Exporter { part_suffix }));
    }

    /// Whether a module of the main library, or a member of its archives, replaces an allocation function.
    pub fn may_replace_allocator(&self) -> bool {
        ALLOCATION_FUNCTIONS.iter().any(|(name, _)| self.has_symbol(self.main_library, name))
    }

    /// The allocation functions, of C or of C++, that only the main library's archives replace.
    ///
    /// Lazy code would pull those at a first call, when it is too late to change the process's allocator.
    pub fn archived_allocator(&self) -> Vec<CString> {
        let state = self.read();
        let find = |name: &CStr| state.symbols.search_without_generators(&state.units, self.main_library, name);
        let names = ALLOCATION_FUNCTIONS.iter().map(|(name, _)| *name);
        let (of_cpp, of_c): (Vec<_>, Vec<_>) = names.partition(|name| name.to_bytes().starts_with(b"_Z"));
        let mut archived = Vec::new();
        for names in [of_c, of_cpp] {
            if !names.iter().any(|name| matches!(find(name), Some(Found::Defined(_)))) {
                archived.extend(names.into_iter().filter(|name| find(name).is_some()).map(CString::from));
            }
        }
        archived
    }

    /// Has the main library's modules use a shared library's copy of each inline variable that both have, such as a
    /// static of an inline function. There must be only one, and the library's constructors have already used theirs.
    pub fn share_inline_variables(&self) -> Result<()> {
        let state = self.read();
        let mut handles = Vec::new();
        for module in state.symbols.modules.iter() {
            if let Contents::SharedLibrary { handle, .. } = module.contents {
                handles.push(handle);
            }
        }
        if handles.is_empty() {
            return Ok(());
        }
        let mut names = inline_variables(&state, Scope::Library(self.main_library));
        drop(state);
        for handle in handles {
            if names.is_empty() {
                break;
            }
            let found = self.find_symbols(SymbolSource::Library(handle), names.iter().map(CString::as_c_str))?;
            for index in 0..found.len() {
                names.remove(found.c_name(index));
            }
            if !found.is_empty() {
                self.define(self.main_library, found)?;
            }
        }
        Ok(())
    }
}

/// Those that no other kind of definition has overridden.
fn inline_variables(state: &State, scope: Scope) -> BTreeSet<CString> {
    let mut names = BTreeSet::new();
    for unit in state.units.values().filter(|unit| unit.scope == scope) {
        for ((name, symbol), index) in unit.symbols.iter().zip(0..) {
            // Virtual tables and type information hold no state, and some code reaches them only by short addresses.
            let is_variable = !symbol.is_function && !name.starts_with(b"_ZT");
            if symbol.is_interchangeable
                && is_variable
                && !symbol.is_hidden
                && let Some(winner) = state.symbols.table.winner(scope, name)
                && winner.symbol(&state.units).is_interchangeable
            {
                names.insert(unit.symbols.c_name(index).into());
            }
        }
    }
    names
}

struct Exporter {
    part_suffix: &'static [u8],
}

impl Listener for Exporter {
    fn loaded(&self, _: &Session, _: &Loaded) -> Result<()> {
        Ok(())
    }

    fn group_loaded(&self, session: &Session, group: &[Loaded]) -> Result<()> {
        let state = session.read();
        let mut symbols = ProgramSymbols::default();
        for loaded in group {
            if state.units[loaded.unit].scope == Scope::Library(session.main_library) {
                self.list_symbols(&state, loaded.unit, &mut symbols);
            }
        }
        drop(state);
        session.executor.add_program_symbols(symbols)
    }
}

impl Exporter {
    fn list_symbols(&self, state: &State, id: UnitId, list: &mut ProgramSymbols) {
        let unit = &state.units[id];
        let starts = unit.block.as_ref().map_or_else(Default::default, Block::starts);
        let has_lost = |name| state.symbols.table.winner(unit.scope, name).is_none_or(|winner| winner.unit != id);
        for (name, symbol) in unit.symbols.iter() {
            let is_function = symbol.is_function || symbol.location.segment == Some(Segment::Code);
            let (name, role) = match symbol.state {
                SymbolState::Internal if is_function => {
                    (name.strip_suffix(self.part_suffix).unwrap_or(name), Role::Body)
                }
                SymbolState::Internal | SymbolState::Withdrawn => continue,
                _ if symbol.is_hidden && !symbol.is_preemptible(name) => continue,
                _ if symbol.strength != Strength::Strong && has_lost(name) => continue,
                _ if symbol.is_thread_local => (name, Role::ThreadLocal),
                _ if symbol.is_interchangeable => (name, Role::Copy),
                _ => (name, Role::Export),
            };
            let start = symbol.location.address(&starts);
            list.push(name, ProgramSymbol { addresses: start..start.saturating_add(symbol.size), is_function, role });
        }
    }
}
