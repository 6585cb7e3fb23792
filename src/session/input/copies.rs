//! Spares a module its copies of the inline functions, templates and vtables that its library has linked already.
//!
//! A module that keeps a copy is bound, once it is linked, to the definition that won and to all that its own copy refers
//! to. One that is spared the copy needs the same from the moment of that decision. So a *keeper*, a unit with no
//! content, is bound in its place. The keeper then joins the module, and goes with it.

use std::cell::Cell;

use crate::compile::copies;
use crate::ir::{GlobalId, Module};
use crate::link::{Strength, SymbolList};
use crate::session::lifetime::{self, bind_to_symbol};
use crate::session::state::State;
use crate::session::symbols::{Definition, Found, Scope};
use crate::session::unit::{Unit, UnitId, UnitList, UnitState};
use crate::session::{LibraryId, ModuleId, SearchOrder, Session};

/// What a module has been spared.
pub struct Spared {
    pub keeper: UnitId,
    /// The definitions that stand in for its own.
    pub definitions: Vec<Definition>,
}

/// The same for a module that is being compiled. It lets go of them when it is dropped.
pub struct Sparing<'a> {
    session: &'a Session,
    library: LibraryId,
    spared: Cell<Option<Box<Spared>>>,
}

impl Sparing<'_> {
    pub fn new(session: &Session, library: LibraryId) -> Sparing<'_> {
        Sparing { session, library, spared: Cell::new(None) }
    }

    /// Gives the definitions that the module is to leave out.
    pub fn review(&self, module: &Module, is_outdated: &dyn Fn(&[u8]) -> bool) -> Vec<GlobalId> {
        let mut copies = copies(module);
        copies.retain(|&id| !is_outdated(module[id].symbol_name()));
        if copies.is_empty() {
            return copies;
        }
        let mut state = self.session.write();
        let mut definitions = Vec::new();
        copies.retain(|&id| {
            if !module[id].is_own() {
                return self.linked_definition(&state, module, id).is_some();
            }
            let found = self.linked_copy(&state, module, id);
            definitions.extend(found);
            found.is_some()
        });
        let spared = (!copies.is_empty()).then(|| self.keep(&mut state, module, &copies, definitions));
        drop(state);
        self.release(self.spared.replace(spared));
        copies
    }

    /// Hands them over to the module, now that it is in the session.
    pub fn give_to(&self, id: ModuleId) {
        let Some(spared) = self.spared.take() else { return };
        let state = &mut *self.session.write();
        let Some(module) = state.symbols.modules.get_mut(id) else { return self.spared.set(Some(spared)) };
        state.units[spared.keeper].module = id;
        module.units.push(spared.keeper);
        module.spared = Some(spared);
    }

    /// One that is not linked will not do: it might never link, and would bring its module's constructors along.
    fn linked_copy(&self, state: &State, module: &Module, id: GlobalId) -> Option<Definition> {
        let winner = state.symbols.table.winner(Scope::Library(self.library), module[id].symbol_name())?;
        let symbol = winner.symbol(&state.units);
        // The baseline compiler's objects have no groups, so their copies may be known only as weak.
        let is_alike = symbol.strength == Strength::Weak && symbol.is_thread_local == module[id].is_thread_local;
        (is_alike && state.units[winner.unit].state().is_usable()).then_some(winner)
    }

    /// What a reference would get, if that is known and linked.
    fn linked_definition(&self, state: &State, module: &Module, id: GlobalId) -> Option<Definition> {
        let order =
            SearchOrder::Reference { scope: Scope::Library(self.library), library: self.library, is_weak: true };
        match state.symbols.search(&state.units, &order, module[id].symbol_name(), &|_| true)? {
            Found::Defined(entry) => Some(entry.winner()).filter(|it| state.units[it.unit].state().is_usable()),
            _ => None,
        }
    }

    fn keep(
        &self,
        state: &mut State,
        module: &Module,
        copies: &[GlobalId],
        definitions: Vec<Definition>,
    ) -> Box<Spared> {
        let (library, serial) = (self.library, state.symbols.next_serial());
        let (nobody, scope) = (ModuleId::default(), Scope::Library(library));
        let keeper = Unit::new(nobody, library, scope, serial, SymbolList::default(), UnitState::Ready);
        let keeper = state.units.insert(keeper);
        for &definition in &definitions {
            bind_to_symbol(state, keeper, definition, true);
        }
        // A function that was only `available_externally` must now stay where it is.
        for &id in copies.iter().filter(|&&id| !module[id].is_own()) {
            if let Some(definition) = self.linked_definition(state, module, id) {
                bind_to_symbol(state, keeper, definition, false);
            }
        }
        // Whatever the other copies refer to is among the module's declarations. It is linked, and something is bound to it.
        for &id in module.globals().iter().filter(|&&id| !module[id].is_own() && !definitions.is_empty()) {
            if let Some(definition) = self.linked_definition(state, module, id)
                && state.units[definition.unit].dependencies.is_needed()
            {
                bind_to_symbol(state, keeper, definition, false);
            }
        }
        Box::new(Spared { keeper, definitions })
    }

    fn release(&self, spared: Option<Box<Spared>>) {
        let Some(spared) = spared else { return };
        let mut state = self.session.write();
        state.units[spared.keeper].enter(UnitState::Removed);
        lifetime::collect(self.session, state, UnitList::new(), UnitList::from_slice(&[spared.keeper]));
    }
}

impl Drop for Sparing<'_> {
    fn drop(&mut self) {
        self.release(self.spared.take());
    }
}
