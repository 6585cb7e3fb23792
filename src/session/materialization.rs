//! Symbols that are made when they are first needed.
//!
//! A [`Materializer`] stands behind a unit until a lookup reaches it. It is then given a [`Materialization`], which it
//! ends in one of four ways: with an object, with addresses, with another materializer, or by failing. It may do so at
//! once, or later and on any thread, and it may first split the materialization into several. Lookups wait meanwhile.
//!
//! ORC's materialization units and Jitney's own IR are both this one mechanism.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::lookup::unlock_and_resume;
use super::state::State;
use super::symbols::{Contents, Definition, Module};
use super::unit::{UnitId, UnitState, cut_short};
use super::{LibraryId, Locked, ModuleId, Session};
use crate::error::{Named, Result, error};
use crate::link::{Location, Object, Strength, SymbolList, SymbolState};
use crate::os::on_escape;

/// Is told the name of a weak symbol that has lost to another definition, and so is no longer to be made.
pub type OnDiscard = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// Something that can make a unit's symbols.
pub trait Materializer: Send + Sync {
    /// Ends the materialization, now or later. Called with no lock held.
    fn materialize(self: Box<Self>, session: &Session, materialization: Materialization);

    /// A short cut, tried first and under the session's lock: the object that its symbols were read from.
    fn take_object(&mut self) -> Option<Box<Object>> {
        None
    }

    /// For messages, and under the session's lock: whether about `budget` of its symbols show a local one of some name.
    fn has_local(&self, _name: &[u8], _budget: usize) -> bool {
        false
    }

    /// Whom to tell of its discarded symbols.
    fn on_discard(&self) -> Option<OnDiscard> {
        None
    }
}

/// The duty to make a unit's symbols. Its module may be removed meanwhile, and then everything fails that needs it.
#[allow(missing_docs)]
#[derive(Clone, Copy)]
pub struct Materialization {
    pub(super) unit: UnitId,
    pub library: LibraryId,
    pub module: ModuleId,
}

impl Session {
    /// Like [`Session::add_materializer`], but a weak symbol that loses before it is made is discarded: it does not
    /// come back when the winner is removed. The materializer is taken only on success.
    pub fn add_discardable(
        &self,
        library: LibraryId,
        name: Option<Box<[u8]>>,
        symbols: SymbolList,
        materializer: &mut Option<Box<dyn Materializer>>,
    ) -> Result<ModuleId> {
        let mut module = Module::new(library, Contents::Code);
        module.name = name;
        let mut locked = self.write();
        let state = &mut *locked;
        let (module, unit) = state.symbols.insert_with_unit(&mut state.units, module, symbols, UnitState::Pending)?;
        if let Some(materializer) = materializer.take() {
            state.units[unit].enter(UnitState::Declared(materializer));
        }
        discard_losers(locked, unit, 0);
        Ok(module)
    }
}

impl Materialization {
    /// Calls a materializer. The unit fails if that does not return.
    pub(super) fn run(self, session: &Session, materializer: Box<dyn Materializer>) {
        on_escape(|| materializer.materialize(session, self), || self.deliver(session, Err(cut_short("compilation"))));
    }

    /// The symbols that are still to be made.
    pub fn symbols(self, session: &Session) -> SymbolList {
        let state = session.read();
        let mut symbols = SymbolList::default();
        let Some(unit) = state.units.get(self.unit).filter(|unit| unit.state().awaits_delivery()) else {
            return symbols;
        };
        for (name, symbol) in unit.symbols.iter().filter(|(_, symbol)| symbol.state != SymbolState::Withdrawn) {
            // Fewer names than a list already holds always fit.
            _ = symbols.push(name, *symbol);
        }
        symbols
    }

    /// The names that it was to make, and that another unit has got.
    pub fn discarded(self, session: &Session) -> HashSet<Box<[u8]>> {
        let state = session.read();
        let symbols = state.units.get(self.unit).into_iter().flat_map(|unit| unit.symbols.iter());
        symbols.filter(|(_, symbol)| symbol.state == SymbolState::Withdrawn).map(|(name, _)| name.into()).collect()
    }

    /// Declares more symbols that it will make.
    pub fn declare(self, session: &Session, symbols: &SymbolList) -> Result<()> {
        let mut locked = self.lock(session)?;
        let state = &mut *locked;
        let first = state.units[self.unit].symbols.len();
        for (name, symbol) in symbols.iter() {
            state.units[self.unit].symbols.push(name, *symbol)?;
        }
        if let Err(duplicate) = state.symbols.define(&state.units, self.unit, first) {
            for index in first..first + symbols.len() {
                withdraw(state, Definition { unit: self.unit, index });
            }
            return Err(duplicate);
        }
        discard_losers(locked, self.unit, first);
        Ok(())
    }

    /// Moves some symbols to a materialization of their own.
    pub fn split<'a>(self, session: &Session, names: impl Iterator<Item = &'a [u8]>) -> Result<Materialization> {
        let mut locked = self.lock(session)?;
        let state = &mut *locked;
        let moved = names.map(|name| self.find(state, name)).collect::<Result<Vec<_>>>()?;
        let mut symbols = SymbolList::default();
        for definition in moved {
            let symbol = *definition.symbol(&state.units);
            if symbol.state != SymbolState::Withdrawn {
                symbols.push(definition.name(&state.units), symbol)?;
                withdraw(state, definition);
            }
        }
        let unit = state.symbols.insert_unit(&mut state.units, self.module, None, symbols, UnitState::Pending)?;
        state.split_count += 1;
        state.waiting.wake(self.unit);
        unlock_and_resume(session, locked);
        Ok(Materialization { unit, ..self })
    }

    /// Gives symbols their addresses, for [`Materialization::complete`].
    pub fn resolve<'a>(self, session: &Session, addresses: impl Iterator<Item = (&'a [u8], u64)>) -> Result<()> {
        let mut state = self.lock(session)?;
        for (name, address) in addresses {
            let Definition { unit, index } = self.find(&state, name)?;
            state.units[unit].symbols[index].location = Location { segment: None, offset: address };
        }
        Ok(())
    }

    /// Ends it with the addresses that it was given. They are handed out once what they need is ready too.
    pub fn complete<'a>(self, session: &Session, needs: impl Iterator<Item = (LibraryId, &'a [u8])>) -> Result<()> {
        let state = self.lock(session)?;
        let mut unready = Vec::new();
        for (library, name) in needs {
            let unit = state.symbols.definer(&state.units, library, name)?;
            if !state.units[unit].state().is_usable() {
                unready.push((library, name.into()));
            }
        }
        let next = if unready.is_empty() { UnitState::Ready } else { UnitState::Resolved(unready.into()) };
        self.end(session, state, next);
        Ok(())
    }

    /// Ends it with an object or an error. The object may define more symbols than were declared.
    pub fn deliver(self, session: &Session, object: Result<(Box<Object>, SymbolList)>) {
        let Ok(mut state) = self.lock(session) else { return };
        let object = match object {
            Ok((object, symbols)) => reconcile(&mut state, self.unit, &symbols).map(|()| object),
            Err(failure) => Err(failure.within(state.describe(self.unit))),
        };
        let next = match object {
            Ok(object) => UnitState::Compiled(object),
            Err(failure) => UnitState::Failed(state.report_cause(self.unit, failure)),
        };
        self.end(session, state, next);
    }

    /// Ends it with the object that its symbols were read from.
    pub fn deliver_as_declared(self, session: &Session, object: Box<Object>) {
        if let Ok(state) = self.lock(session) {
            self.end(session, state, UnitState::Compiled(object));
        }
    }

    /// Ends it with another materializer, which is called when a lookup needs the unit: at once if one already does.
    pub fn replace(self, session: &Session, materializer: Box<dyn Materializer>) {
        let Ok(state) = self.lock(session) else { return };
        if state.units[self.unit].symbols.iter().any(|(_, symbol)| symbol.state == SymbolState::Requested) {
            drop(state);
            self.run(session, materializer);
        } else {
            self.end(session, state, UnitState::Declared(materializer));
        }
    }

    /// Fails it, unless it has ended, for a reason that the host knows.
    pub fn fail(self, session: &Session) {
        let Ok(state) = self.lock(session) else { return };
        let failure = error!(CompileFailed, "{} was not made", state.describe(self.unit));
        self.end(session, state, UnitState::Failed(failure));
    }

    /// Fails if it has ended.
    pub(super) fn lock(self, session: &Session) -> Result<Locked<'_>> {
        let state = session.write();
        if !state.units.get(self.unit).is_some_and(|unit| unit.state().awaits_delivery()) {
            return Err(error!(InvalidArgument, "the symbols were removed or already made"));
        }
        Ok(state)
    }

    fn end(self, session: &Session, mut state: Locked, next: UnitState) {
        state.advance(self.unit, next);
        unlock_and_resume(session, state);
    }

    fn find(self, state: &State, name: &[u8]) -> Result<Definition> {
        match state.symbols.table.winner(state.units[self.unit].scope, name) {
            Some(winner) if winner.unit == self.unit => Ok(winner),
            _ => Err(error!(InvalidArgument, "symbol {} is not among those to be made", Named(name))),
        }
    }
}

fn withdraw(state: &mut State, definition: Definition) {
    state.symbols.table.withdraw(&state.units, definition);
    state.units[definition.unit].symbols[definition.index].state = SymbolState::Withdrawn;
}

/// Settles the competitions of a unit's symbols from `first` on, and tells the losers once the lock is released.
fn discard_losers(mut state: Locked, unit: UnitId, first: u32) {
    let mut notices = Vec::new();
    let mut losing_units = Vec::new();
    for index in first..state.units[unit].symbols.len() {
        let new = Definition { unit, index };
        let Some(entry) = state.symbols.table.find(state.units[unit].scope, new.name(&state.units)) else { continue };
        let is_unmade = |rival: &Definition| *rival == new || state.units[rival.unit].state().is_declared();
        let losers: Vec<Definition> = entry.rivals().filter(is_unmade).collect();
        for loser in losers {
            withdraw(&mut state, loser);
            if let UnitState::Declared(materializer) = state.units[loser.unit].state()
                && let Some(on_discard) = materializer.on_discard()
            {
                notices.push((on_discard, loser.name(&state.units).to_vec()));
                losing_units.push(loser.unit);
            }
        }
    }
    losing_units.sort_unstable();
    losing_units.dedup();
    // Dropping one runs the host's code, so that waits too.
    let mut materializers = Vec::new();
    for unit in losing_units {
        if state.units[unit].symbols.iter().all(|(_, symbol)| symbol.state == SymbolState::Withdrawn) {
            materializers.push(state.units[unit].enter(UnitState::Ready));
        }
    }
    drop(state);
    for (on_discard, name) in notices {
        on_discard(&name);
    }
}

/// Gives a unit's symbols their locations. Code generation can add symbols of its own, and could omit one.
fn reconcile(state: &mut State, unit: UnitId, compiled: &SymbolList) -> Result<()> {
    let mut undeclared: HashMap<&[u8], _> = compiled.iter().collect();
    let declared_count = state.units[unit].symbols.len();
    for index in 0..declared_count {
        let symbols = &mut state.units[unit].symbols;
        if let Some(actual) = undeclared.remove(symbols.name(index)) {
            let symbol = &mut symbols[index];
            symbol.location = actual.location;
            symbol.is_thread_local = actual.is_thread_local;
            // A common symbol's size is its rank in the table.
            if symbol.strength != Strength::Common {
                symbol.size = actual.size;
            }
        } else if !symbols[index].has_no_address {
            let is_offered = !matches!(symbols[index].state, SymbolState::Withdrawn | SymbolState::Internal);
            let is_required = symbols[index].strength == Strength::Strong && is_offered;
            if is_required && state.policies.requires_declared_symbols {
                let name = Named(symbols.name(index));
                return Err(error!(InvalidObject, "the object lacks the declared symbol {name}"));
            }
            withdraw(state, Definition { unit, index });
        }
    }
    for (name, symbol) in compiled.iter().filter(|(name, _)| undeclared.contains_key(name)) {
        state.units[unit].symbols.push(name, *symbol)?;
    }
    state.symbols.define(&state.units, unit, declared_count)
}
