//! Removing modules.
//!
//! A removed unit is *retired*: its strong symbols go and its destructors run. Usually its memory goes too. But C++
//! modules share inline functions and their variables, and all use one copy. So a retired unit *lingers* while a live
//! one can reach it, and keeps offering the weak definitions that are in use. Lingering units may need each other in
//! cycles, so they are collected by tracing, which visits only the retired units near the ones that changed.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

use super::bonds::{Bond, EVERY_SYMBOL};
use super::state::{LibraryId, ModuleId, State, UnitId};
use super::symbol_table::Definition;
use super::unit::{Stage, Unit};
use super::{Locked, Session};
use crate::error::{Result, error};
use crate::executor::{Inheritance, Stop};
use crate::link::Strength;
use crate::memory::Segment;
use crate::os::finally;

/// The modules that a removal took.
pub type Removed = SmallVec<[(LibraryId, ModuleId); 1]>;

/// Most removals are of one module with one unit.
pub(super) type Units = SmallVec<[UnitId; 2]>;

impl Session {
    /// Removes modules together, so they may need each other. Fails, changing nothing, if another needs one of them.
    pub fn remove_modules(&self, modules: &[ModuleId]) -> Result<Removed> {
        self.remove(modules, None, false)
    }

    /// Makes a module go when another does.
    pub fn transfer(&self, module: ModuleId, owner: ModuleId) -> Result<()> {
        let mut state = self.write();
        state.module(module).and(state.module(owner))?;
        if std::iter::successors(Some(owner), |owner| state.owners.get(owner).copied()).any(|it| it == module) {
            return Err(error!(InvalidArgument, "a module cannot be transferred to itself, or to one that it owns"));
        }
        state.disown(module);
        state.owners.insert(module, owner);
        state.possessions.entry(owner).or_default().insert(module);
        Ok(())
    }

    /// Removes a library with its modules and generators.
    pub fn remove_library(&self, library: LibraryId) -> Result<Removed> {
        if library == self.main_library {
            return Err(error!(InvalidArgument, "the main library cannot be removed"));
        }
        self.remove(&[], Some(library), true)
    }

    /// Removes a library's modules.
    pub fn clear_library(&self, library: LibraryId) -> Result<Removed> {
        self.remove(&[], Some(library), false)
    }

    fn remove(&self, modules: &[ModuleId], library: Option<LibraryId>, with_library: bool) -> Result<Removed> {
        let (mut state, modules, units) = loop {
            let mut state = self.write();
            let mut modules = state.with_parts(modules)?;
            if let Some(library) = library {
                modules.extend(state.library(library)?.modules.iter().copied());
            }
            let (mut units, mut next) = (Units::new(), 0);
            while let Some(&module) = modules.get(next) {
                units.extend_from_slice(&state.module(module)?.units);
                for &owned in state.possessions.get(&module).into_iter().flatten() {
                    modules.extend(state.with_parts(&[owned])?);
                }
                next += 1;
            }
            units.sort_unstable();
            units.dedup();
            // A source can lose its unit, and has to if it is the one that removes it.
            let is_busy = |unit: &&UnitId| match state.units[**unit].stage {
                Stage::Compiling(_) => state.policies.protects_modules_in_use && !state.would_deadlock(**unit),
                ref stage => stage.worker().is_some(),
            };
            match units.iter().find(is_busy) {
                None => break (state, modules, units),
                Some(&busy) if state.would_deadlock(busy) => {
                    return Err(error!(InUse, "cannot remove {} while it is being started", state.describe(busy)));
                }
                Some(&busy) => {
                    state.check_worker(busy)?;
                    let sleep = state.sleep_on(busy, None);
                    drop(state);
                    sleep.wait();
                }
            }
        };
        if state.policies.protects_modules_in_use {
            state.check_unneeded(&units)?;
        }
        // Dropping these can run a host's code or free much IR, so it waits until the lock is released.
        let stages: SmallVec<[Stage; 1]> = units.iter().map(|&unit| state.retire(unit)).collect();
        let _library = library.filter(|_| with_library).and_then(|library| state.take_library(library));
        let taken: SmallVec<[_; 1]> = modules.iter().filter_map(|&id| Some((state.take_module(id)?, id))).collect();
        units.iter().zip(&stages).filter(|(_, stage)| stage.is_promised()).for_each(|(&unit, _)| state.wake(unit));
        let has_woken = !state.waiting.runnable.is_empty();
        finally(|| self.sweep(state, units.clone(), units), || _ = has_woken.then(|| self.release(self.write())));
        Ok(taken.iter().map(|(module, id)| (module.library, *id)).collect())
    }

    /// Runs the destructors of the units that were `just_removed`, and frees what is unreachable near `changed`.
    /// If a destructor never returns, the units stay `Stopping`: nobody waits for those, and their memory is kept.
    pub(super) fn sweep<'a>(&'a self, mut state: Locked<'a>, mut just_removed: Units, mut changed: Units) {
        loop {
            let garbage = state.unreachable(&changed);
            garbage.iter().for_each(|&unit| state.withdraw_weak_symbols(unit));
            let mut stopping = std::mem::take(&mut just_removed);
            // What was borrowed may use any of its unit's objects, so they last until that is garbage.
            stopping.retain(|unit| !state.is_borrowed(*unit));
            stopping.extend_from_slice(&garbage);
            if !stopping.iter().any(|&unit| state.units[unit].has_destructors) {
                let freed: SmallVec<[_; 1]> = garbage.iter().filter_map(|&unit| state.free_unit(unit)).collect();
                let listeners = state.listeners.clone();
                drop(state);
                for block in freed.into_iter().filter_map(|unit| unit.block) {
                    listeners.iter().for_each(|listener| listener.unloaded(block.start()));
                    self.executor.free(block);
                }
                return;
            }
            // A destructor can pass to another unit, which then keeps its first owner alive. So trace again afterwards.
            stopping.sort_unstable();
            stopping.dedup();
            let (request, by_handle) = state.begin_stopping(&stopping, &garbage);
            drop(state);
            // If the executor is gone, so is the code, and there is nothing left to destroy.
            let inheritances = self.executor.stop(&request).unwrap_or_default();
            state = self.write();
            stopping.iter().for_each(|&unit| state.units[unit].stage = Stage::Retired);
            for Inheritance { from, heir } in inheritances {
                if let (Some(&from), Some(&heir)) = (by_handle.get(&from), by_handle.get(&heir)) {
                    state.units[heir].has_destructors = true;
                    state.bind(heir, from, Bond::Shared);
                }
            }
            changed = stopping;
        }
    }

    /// Runs every destructor, as at the end of a program, and then drops the host's callbacks.
    /// The session still works meanwhile, for any of them may use it.
    pub fn wind_down(&self) {
        loop {
            let take =
                |unit: &mut Box<Unit>| std::mem::take(&mut unit.has_destructors).then(|| unit.handle()).flatten();
            let modules: Vec<u64> = self.write().units.values_mut().filter_map(take).collect();
            if !modules.is_empty() {
                // If the executor is gone, there is nothing left to destroy.
                self.executor.stop(&Stop { modules, ..Stop::default() }).ok();
                continue;
            }
            let listeners = std::mem::take(&mut self.write().listeners);
            for listener in &listeners {
                let loaded: Vec<u64> = self.read().units.values().filter_map(|unit| unit.handle()).collect();
                loaded.into_iter().rev().for_each(|block_start| listener.unloaded(block_start));
            }
            self.set_dispatcher(None);
            let errands = std::mem::take(&mut self.write().waiting.errands);
            drop(errands);
            let had_lookups = self.abandon_lookups();
            // The newest library's go first.
            let mut generators: Vec<_> =
                self.write().libraries.values_mut().map(|it| std::mem::take(&mut it.generators)).collect();
            generators.retain(|of_library| !of_library.is_empty());
            generators.reverse();
            let had_callbacks = had_lookups || !(generators.is_empty() && listeners.is_empty());
            if !self.executor.process().remove_handlers() && !had_callbacks {
                return;
            }
        }
    }
}

impl State {
    fn withdraw_weak_symbols(&mut self, unit: UnitId) {
        let symbols = &self.units[unit].symbols;
        for index in (0..symbols.len()).filter(|&index| symbols[index].strength != Strength::Strong) {
            self.symbols.withdraw(&self.units, Definition { unit, index });
        }
    }

    /// The retired units, among `changed` and what those need, that no live unit can reach.
    fn unreachable(&self, changed: &[UnitId]) -> Units {
        let is_retired = |unit: &UnitId| self.units.get(*unit).is_some_and(|unit| matches!(unit.stage, Stage::Retired));
        let dependants = |unit: UnitId| self.units[unit].dependants.keys();
        // The usual case is one unit with no retired neighbour, which needs no tracing and so no allocation.
        if let &[unit] = changed
            && is_retired(&unit)
            && dependants(unit).next().is_none()
            && !self.units[unit].needs.iter().any(is_retired)
        {
            return Units::from_slice(changed);
        }
        // Suspect every retired unit in reach that has no live dependant of its own.
        let mut suspects = HashSet::new();
        let mut work = changed.to_vec();
        while let Some(unit) = work.pop() {
            if !suspects.contains(&unit) && is_retired(&unit) && dependants(unit).all(is_retired) {
                suspects.insert(unit);
                work.extend(&self.units[unit].needs);
            }
        }
        // Clear those that something else needs, and in turn what they need.
        work.extend(suspects.iter().filter(|&&unit| dependants(unit).any(|dependant| !suspects.contains(dependant))));
        while let Some(unit) = work.pop() {
            if suspects.remove(&unit) {
                work.extend(&self.units[unit].needs);
            }
        }
        suspects.into_iter().collect()
    }

    /// Marks units as stopping, and describes them to the executor. Also returns the unit of each handle.
    fn begin_stopping(&mut self, stopping: &[UnitId], garbage: &[UnitId]) -> (Stop, HashMap<u64, UnitId>) {
        let garbage: HashSet<UnitId> = garbage.iter().copied().collect();
        let (mut request, mut by_handle) = (Stop::default(), HashMap::new());
        // By unit, its weak variables that will still be in use.
        let mut variables: HashMap<UnitId, Vec<Range<u64>>> = HashMap::new();
        for &id in stopping {
            self.units[id].stage = Stage::Stopping;
            let Some(handle) = self.units[id].handle().filter(|_| self.units[id].has_destructors) else { continue };
            by_handle.insert(handle, id);
            request.modules.push(handle);
            // The code of a lingering unit still runs, and may register more.
            self.units[id].has_destructors = !garbage.contains(&id);
            let uses = self.units[id].sharing.iter().flat_map(|sharing| &sharing.uses);
            let holders =
                uses.filter(|used| used.index != EVERY_SYMBOL && self.is_variable(**used)).map(|used| used.unit);
            let mut heir = None;
            for holder in std::iter::once(id).chain(holders).filter(|holder| !garbage.contains(holder)) {
                let its_variables = variables.entry(holder).or_insert_with(|| self.shared_variables(holder));
                heir = heir.or(self.units[holder].handle().filter(|_| !its_variables.is_empty()));
            }
            request.heirs.extend(heir.map(|heir| (handle, heir)));
        }
        for (holder, variables) in variables {
            let Some(handle) = self.units[holder].handle() else { continue };
            by_handle.insert(handle, holder);
            request.shared.extend(variables.into_iter().map(|variable| (variable, handle)));
        }
        request.heirs.sort_unstable();
        request.shared.sort_unstable_by_key(|(variable, _)| variable.start);
        (request, by_handle)
    }

    fn is_variable(&self, Definition { unit, index }: Definition) -> bool {
        let symbol = &self.units[unit].symbols[index];
        symbol.location.segment == Some(Segment::Data) || symbol.is_thread_local
    }

    /// The addresses of the weak variables that a unit offers.
    fn shared_variables(&self, id: UnitId) -> Vec<Range<u64>> {
        let unit = &self.units[id];
        let is_shared = |&index: &u32| {
            let definition = Definition { unit: id, index };
            unit.symbols[index].strength != Strength::Strong
                && self.is_variable(definition)
                && self.is_offered(definition)
        };
        let addresses =
            |index| unit.address_of(index)..unit.address_of(index).saturating_add(unit.symbols[index].size.max(1));
        (0..unit.symbols.len()).filter(is_shared).map(addresses).collect()
    }

    fn free_unit(&mut self, id: UnitId) -> Option<Box<Unit>> {
        self.unbind(id);
        let unit = self.units.remove(id)?;
        unit.block.iter().for_each(|block| self.totals.subtract(block));
        Some(unit)
    }
}
