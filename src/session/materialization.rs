//! Symbols that are made when they are first needed.
//!
//! A [`Materializer`] stands behind a unit until a lookup reaches it. The source then gets a [`Materialization`], and keeps it in one
//! of three ways: with an object, with addresses, or by handing the unit to another source. It may do so at once, or
//! later and on any thread, and it may first split the promise into several. Lookups wait meanwhile.

use std::sync::Arc;

use hashbrown::HashMap;

use super::state::{Contents, LibraryId, ModuleId, State, UnitId};
use super::symbol_table::{Definition, Entry};
use super::unit::{Scope, Stage, cut_short};
use super::{Locked, Session};
use crate::error::{Error, Quoted, Result, error};
use crate::link::{Location, Object, Offer, Strength, SymbolList};
use crate::os::on_escape;

/// Is told the name of a weak symbol that has lost to another definition, and so is no longer to be made.
pub type OnDiscard = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// Something that can make a unit's symbols.
pub trait Materializer: Send + Sync {
    /// Keeps the promise, now or later. Called with no lock held.
    fn materialize(self: Box<Self>, session: &Session, materialization: Materialization);

    /// A short cut, tried first and under the session's lock: the object that its symbols were read from.
    fn take_object(&mut self) -> Option<Box<Object>> {
        None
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
    /// Adds a module whose symbols a source will make. The source is taken only on success.
    ///
    /// A weak symbol that loses before it is made is discarded: it does not come back when the winner is removed.
    pub fn add_source(
        &self,
        library: LibraryId,
        name: Option<Box<[u8]>>,
        symbols: SymbolList,
        source: &mut Option<Box<dyn Materializer>>,
    ) -> Result<ModuleId> {
        let mut state = self.write();
        let module = state.insert_module(library, name, false, Contents::Code)?;
        let unit = state.insert_unit(module, None, symbols, Stage::Promised);
        let unit = unit.inspect_err(|_| drop(state.take_module(module)))?;
        state.units[unit].stage = source.take().map_or(Stage::Promised, Stage::Source);
        discard_losers(state, unit, 0);
        Ok(module)
    }

    /// Gives a source its promise, which is broken if the source does not return.
    pub(super) fn materialize(&self, source: Box<dyn Materializer>, materialization: Materialization) {
        on_escape(
            || source.materialize(self, materialization),
            || self.deliver(materialization, Err(cut_short("compilation"))),
        );
    }

    /// The symbols that are still to be made.
    pub fn promised_symbols(&self, materialization: Materialization) -> SymbolList {
        let (state, mut symbols) = (self.read(), SymbolList::default());
        let all = state
            .units
            .get(materialization.unit)
            .filter(|unit| unit.stage.is_promised())
            .into_iter()
            .flat_map(|unit| unit.symbols.iter());
        // Fewer names than a list already holds always fit.
        all.filter(|(_, symbol)| symbol.offer != Offer::Withdrawn)
            .for_each(|(name, symbol)| drop(symbols.push(name, *symbol)));
        symbols
    }

    /// Adds symbols to a promise.
    pub fn promise_more(&self, materialization: Materialization, symbols: &SymbolList) -> Result<()> {
        let mut state = self.pending(materialization)?;
        let first = state.units[materialization.unit].symbols.len();
        symbols
            .iter()
            .try_for_each(|(name, symbol)| state.units[materialization.unit].symbols.push(name, *symbol).map(drop))?;
        if let Err(duplicate) = state.define_symbols(materialization.unit, first) {
            (first..first + symbols.len())
                .for_each(|index| state.give_up(Definition { unit: materialization.unit, index }));
            return Err(duplicate);
        }
        discard_losers(state, materialization.unit, first);
        Ok(())
    }

    /// Moves some symbols to a promise of their own.
    pub fn split<'a>(
        &self,
        materialization: Materialization,
        names: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Materialization> {
        let mut state = self.pending(materialization)?;
        let moved = names.map(|name| state.promised(materialization, name)).collect::<Result<Vec<_>>>()?;
        let mut symbols = SymbolList::default();
        for definition in moved {
            let own = &state.units[materialization.unit].symbols;
            if own[definition.index].offer != Offer::Withdrawn {
                symbols.push(own.name(definition.index), own[definition.index])?;
                state.give_up(definition);
            }
        }
        let unit = state.insert_unit(materialization.module, None, symbols, Stage::Promised)?;
        state.splits += 1;
        state.wake(materialization.unit);
        self.release(state);
        Ok(Materialization { unit, ..materialization })
    }

    /// Keeps a promise with another source, which is asked when a lookup needs the unit: at once if one already does.
    pub fn hand_over(&self, materialization: Materialization, source: Box<dyn Materializer>) {
        let Ok(state) = self.pending(materialization) else { return };
        if state.units[materialization.unit].symbols.iter().any(|(_, symbol)| symbol.offer == Offer::Requested) {
            drop(state);
            return self.materialize(source, materialization);
        }
        self.keep(state, materialization, Stage::Source(source));
    }

    /// Keeps a promise with an object, or breaks it. The object may define more symbols than were promised.
    pub fn deliver(&self, materialization: Materialization, object: Result<(Object, SymbolList)>) {
        let Ok(mut state) = self.pending(materialization) else { return };
        let object = object.map_err(|failure| failure.within(state.describe(materialization.unit)));
        let stage = match object
            .and_then(|(object, symbols)| state.reconcile(materialization.unit, &symbols).map(|()| object))
        {
            Ok(object) => Stage::Compiled(Box::new(object)),
            Err(failure) => Stage::Failed(state.record_failure(materialization.unit, failure)),
        };
        self.keep(state, materialization, stage);
    }

    /// Keeps a promise with the object that its symbols were read from.
    pub fn deliver_as_promised(&self, materialization: Materialization, object: Box<Object>) {
        self.pending(materialization).map(|state| self.keep(state, materialization, Stage::Compiled(object))).ok();
    }

    /// Gives promised symbols their addresses.
    pub fn resolve<'a>(
        &self,
        materialization: Materialization,
        addresses: impl Iterator<Item = (&'a [u8], u64)>,
    ) -> Result<()> {
        let mut state = self.pending(materialization)?;
        for (name, address) in addresses {
            let Definition { unit, index } = state.promised(materialization, name)?;
            state.units[unit].symbols[index].location = Location { segment: None, offset: address };
        }
        Ok(())
    }

    /// Keeps a promise with the addresses that it was given. They are handed out once what they need is ready too.
    pub fn complete<'a>(
        &self,
        materialization: Materialization,
        needs: impl Iterator<Item = (LibraryId, &'a [u8])>,
    ) -> Result<()> {
        let state = self.pending(materialization)?;
        let mut unready = Vec::new();
        for (library, name) in needs {
            let unit = state.definer(library, name)?;
            unready.extend((!state.units[unit].stage.is_usable()).then(|| (library, name.into())));
        }
        self.keep(
            state,
            materialization,
            if unready.is_empty() { Stage::Ready } else { Stage::Resolved(unready.into()) },
        );
        Ok(())
    }

    /// Breaks a promise, if it is still open, for a reason that the host knows.
    pub fn give_up(&self, materialization: Materialization) {
        let Ok(state) = self.pending(materialization) else { return };
        let failure = error!(CompileFailed, "{} was not made", state.describe(materialization.unit));
        self.keep(state, materialization, Stage::Failed(failure));
    }

    fn pending(&self, materialization: Materialization) -> Result<Locked<'_>> {
        let state = self.write();
        let is_pending = state.units.get(materialization.unit).is_some_and(|unit| unit.stage.is_promised());
        is_pending.then_some(state).ok_or_else(|| error!(InvalidArgument, "the symbols were removed or already made"))
    }

    fn keep(&self, mut state: Locked, materialization: Materialization, stage: Stage) {
        state.set_stage(materialization.unit, stage);
        self.release(state);
    }
}

/// Settles the competitions of a unit's symbols from `first` on, and tells the losers once the lock is released.
fn discard_losers(mut state: Locked, unit: UnitId, first: u32) {
    let (mut notices, mut losers) = (Vec::new(), Vec::new());
    for index in first..state.units[unit].symbols.len() {
        let (new, holder) = (Definition { unit, index }, &state.units[unit]);
        let Some(entry) = state.symbols.find(holder.scope, holder.symbols.name(index)) else { continue };
        let is_unmade = |rival: &Definition| *rival == new || matches!(state.units[rival.unit].stage, Stage::Source(_));
        for loser in entry.rivals().filter(is_unmade).collect::<Vec<_>>() {
            state.give_up(loser);
            let holder = &state.units[loser.unit];
            if let Stage::Source(source) = &holder.stage
                && let Some(on_discard) = source.on_discard()
            {
                notices.push((on_discard, holder.symbols.name(loser.index).to_vec()));
                losers.push(loser.unit);
            }
        }
    }
    losers.sort_unstable();
    losers.dedup();
    losers.retain(|&loser| state.units[loser].symbols.iter().all(|(_, symbol)| symbol.offer == Offer::Withdrawn));
    let _dropped_after_unlocking: Vec<_> =
        losers.into_iter().map(|loser| std::mem::replace(&mut state.units[loser].stage, Stage::Ready)).collect();
    drop(state);
    notices.into_iter().for_each(|(on_discard, name)| on_discard(&name));
}

impl State {
    /// The unit of a symbol that another was said to need.
    pub fn definer(&self, library: LibraryId, name: &[u8]) -> Result<UnitId> {
        let unit = self.symbols.find(Scope::Library(library), name).map(|entry| entry.winner().unit);
        (unit.filter(|&unit| !matches!(self.units[unit].stage, Stage::Failed(_))))
            .ok_or_else(|| error!(CompileFailed, "symbol {} is needed, but has failed or is gone", Quoted(name)))
    }

    fn promised(&self, materialization: Materialization, name: &[u8]) -> Result<Definition> {
        let winner = self.symbols.find(self.units[materialization.unit].scope, name).map(Entry::winner);
        (winner.filter(|winner| winner.unit == materialization.unit))
            .ok_or_else(|| error!(InvalidArgument, "symbol {} is not among those to be made", Quoted(name)))
    }

    fn give_up(&mut self, definition: Definition) {
        self.symbols.withdraw(&self.units, definition);
        self.units[definition.unit].symbols[definition.index].offer = Offer::Withdrawn;
    }

    /// Gives a unit's symbols their locations. Code generation can add symbols of its own, and could omit one.
    fn reconcile(&mut self, unit: UnitId, compiled: &SymbolList) -> Result<()> {
        let mut unclaimed: HashMap<&[u8], _> = compiled.iter().collect();
        let promised = self.units[unit].symbols.len();
        for index in 0..promised {
            let symbols = &mut self.units[unit].symbols;
            match unclaimed.remove(symbols.name(index)) {
                Some(actual) => {
                    let symbol = &mut symbols[index];
                    (symbol.location, symbol.is_thread_local) = (actual.location, actual.is_thread_local);
                    // A common symbol's size is its rank in the table.
                    if symbol.strength != Strength::Common {
                        symbol.size = actual.size;
                    }
                }
                None if symbols[index].has_no_address => {}
                None if !self.policies.retries_after_failure
                    && symbols[index].strength == Strength::Strong
                    && symbols[index].offer != Offer::Withdrawn =>
                {
                    return Err(error!(
                        InvalidObject,
                        "the object lacks the promised symbol {}",
                        Quoted(symbols.name(index))
                    ));
                }
                None => self.give_up(Definition { unit, index }),
            }
        }
        for (name, symbol) in compiled.iter().filter(|(name, _)| unclaimed.contains_key(name)) {
            self.units[unit].symbols.push(name, *symbol)?;
        }
        self.define_symbols(unit, promised)
    }

    /// Returns what the lookups that need a failed unit are told.
    fn record_failure(&mut self, unit: UnitId, cause: Error) -> Error {
        if self.policies.retries_after_failure {
            return cause;
        }
        self.failures.push(cause);
        error!(
            CompileFailed,
            "{} has failed",
            self.units.get(unit).map_or_else(|| "a module".into(), |_| self.describe(unit))
        )
    }

    /// Unless the session retries, makes a unit that cannot be linked fail for good. Returns the lookup's error.
    pub fn condemn(&mut self, unit: UnitId, cause: Error) -> Error {
        let failure = self.record_failure(unit, cause);
        if !self.policies.retries_after_failure && self.units.get(unit).is_some_and(|it| it.stage.object().is_some()) {
            self.set_stage(unit, Stage::Failed(failure.clone()));
        }
        failure
    }
}
