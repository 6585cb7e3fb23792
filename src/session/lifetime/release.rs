//! Removal for a host whose handles go in any order, and cannot fail: a module that is *released* while others are bound to it stays
//! whole, and goes with the last of them.

use std::ffi::CStr;

use hashbrown::HashSet;

use super::{Dependency, ModuleList, Removal, bind, extent_of};
use crate::error::{Code, Named, Result, error};
use crate::link::SymbolList;
use crate::session::state::State;
use crate::session::symbols::{Contents, Found, Module};
use crate::session::unit::{UnitId, UnitState};
use crate::session::{ModuleId, SearchOrder, Session};

impl Session {
    /// Removes a module as soon as no other needs it.
    pub fn release(&self, module: ModuleId) -> Result<()> {
        self.write().symbols.modules.require_mut(module)?.is_released = true;
        let mut candidates = ModuleList::from_slice(&[module]);
        while let Some(candidate) = candidates.pop() {
            let Some((group, needed)) = unneeded_group(&self.read(), candidate) else { continue };
            match self.remove_remaining(&group) {
                Ok(_) => candidates.extend(needed),
                // Another thread has just linked against one, and will come back to it.
                Err(failure) if failure.code() == Code::InUse => {}
                Err(failure) => return Err(failure),
            }
        }
        Ok(())
    }

    /// Like [`Session::lookup_in_module`], but the address holds for as long as the module, even if it is that of another's
    /// definition, to which a weak one has lost.
    pub fn lookup_for_good(&self, module: ModuleId, name: &CStr) -> Result<u64> {
        let address = self.lookup_in_module(module, name)?;
        let state = &mut *self.write();
        let found = state.symbols.search(&state.units, &SearchOrder::Module(module), name.to_bytes(), &|_| true);
        match found {
            Some(Found::Defined(entry)) if entry.ready_address() == Some(address) => {
                let winner = entry.winner().unit;
                if state.units[winner].module != module {
                    hold(state, module, winner)?;
                }
                Ok(address)
            }
            _ => Err(error!(InUse, "the definition of {} was removed during its lookup", Named(name.to_bytes()))),
        }
    }
}

/// Keeps a unit alive for a module, whose own units may never be linked, with an empty module that goes when it does.
fn hold(state: &mut State, module: ModuleId, unit: UnitId) -> Result<()> {
    let is_holder = |user: UnitId| state.ownership.owner_of(state.units[user].module) == Some(module);
    if state.units[unit].dependencies.dependants().any(is_holder) {
        return Ok(());
    }
    let holder = Module::new(state.symbols.modules.require(module)?.library, Contents::AbsoluteSymbols);
    let (holder, its_unit) =
        state.symbols.insert_with_unit(&mut state.units, holder, SymbolList::default(), UnitState::Ready)?;
    bind(&mut state.units, its_unit, unit, Dependency::Strong);
    state.ownership.transfer(holder, module)
}

/// A module and all that depend on it, if each of them is released. Also gives the released modules that those are bound to.
fn unneeded_group(state: &State, first: ModuleId) -> Option<(ModuleList, ModuleList)> {
    let module_of = |unit: UnitId| {
        let module = state.units[unit].module;
        state.ownership.owner_of(module).unwrap_or(module)
    };
    // A unit that lingers has none.
    let is_released = |module| state.symbols.modules.get(module).map(|it| it.is_released);
    let (mut group, mut needed) = (ModuleList::from_slice(&[first]), ModuleList::new());
    let mut seen = HashSet::new();
    let mut next = 0;
    while let Some(&member) = group.get(next) {
        for unit in extent_of(state, Removal::Modules(&[member])).ok()?.1 {
            let dependencies = &state.units[unit].dependencies;
            for user in dependencies.strong_dependants().map(module_of).filter(|&user| user != first) {
                match is_released(user) {
                    Some(false) => return None,
                    Some(true) if seen.insert(user) => group.push(user),
                    _ => {}
                }
            }
            let others = dependencies.needs().iter().map(|&it| module_of(it)).filter(|&it| it != member);
            needed.extend(others.filter(|&it| is_released(it) == Some(true)));
        }
        next += 1;
    }
    Some((group, needed))
}
