//! Removing modules.
//!
//! A removed unit is *retired*: its strong symbols go and its destructors run. Usually its memory goes too. But C++
//! modules share inline functions and their variables, and all use the first copy. So a retired unit *lingers* while
//! a live one can reach it, and keeps offering its weak definitions. Lingering units may need each other in cycles,
//! so they are collected by tracing, which visits only the retired units near the ones that changed.

use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

use super::state::{LibraryId, ModuleId, State, UnitId};
use super::symbol_table::{Definition, Entry};
use super::unit::{Bond, Stage, Unit};
use super::{Locked, Session};
use crate::error::{Result, error};
use crate::executor::{Inheritance, Stop};
use crate::link::Strength;
use crate::memory::Segment;

impl Session {
    /// Removes modules together, so they may need each other. Fails, changing nothing, if another needs one of them.
    pub fn remove_modules(&self, modules: &[ModuleId]) -> Result<()> {
        self.remove(modules, None)
    }

    /// Removes a library with its modules and generators.
    pub fn remove_library(&self, library: LibraryId) -> Result<()> {
        if library == self.main_library {
            return Err(error!(InvalidArgument, "the main library cannot be removed"));
        }
        self.remove(&[], Some(library))
    }

    fn remove(&self, modules: &[ModuleId], library: Option<LibraryId>) -> Result<()> {
        let (mut state, modules, units) = loop {
            let mut state = self.write();
            let mut modules = SmallVec::<[ModuleId; 1]>::from_slice(modules);
            if let Some(library) = library {
                modules.extend(state.library(library)?.modules.iter().copied());
            }
            let mut units = Vec::new();
            for &module in &modules {
                units.extend(&state.module(module)?.units);
            }
            units.sort_unstable();
            units.dedup();
            match units.iter().find(|&&unit| state.units[unit].stage.worker().is_some()) {
                None => break (state, modules, units),
                Some(&busy) if state.would_deadlock(busy) => {
                    return Err(error!(InUse, "cannot remove {} while it is being started", state.describe(busy)));
                }
                Some(&busy) => {
                    let sleep = state.sleep_on(busy);
                    drop(state);
                    sleep.wait();
                }
            }
        };
        state.check_unneeded(&units)?;
        // Dropping these can run a host's code or free much IR, so it waits until the lock is released.
        let _stages: SmallVec<[Stage; 1]> = units.iter().map(|&unit| state.retire(unit)).collect();
        let _library = library.and_then(|library| state.take_library(library));
        let _modules: SmallVec<[_; 1]> = modules.iter().map(|&module| state.take_module(module)).collect();
        self.sweep(state, units.clone(), units);
        Ok(())
    }

    /// Runs the destructors of the units that were `just_removed`, and frees what is unreachable near `changed`.
    pub(super) fn sweep<'a>(&'a self, mut state: Locked<'a>, mut just_removed: Vec<UnitId>, mut changed: Vec<UnitId>) {
        loop {
            let garbage = state.unreachable(&changed);
            garbage.iter().for_each(|&unit| state.withdraw_weak_symbols(unit));
            let mut stopping = std::mem::take(&mut just_removed);
            stopping.extend(&garbage);
            if !stopping.iter().any(|&unit| state.units[unit].has_destructors) {
                let blocks: SmallVec<[_; 1]> =
                    garbage.iter().filter_map(|&unit| state.free_unit(unit)?.block).collect();
                drop(state);
                return blocks.into_iter().for_each(|block| self.executor.free(block));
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

    /// Runs every destructor, as at the end of a program. The session still works meanwhile, for they may use it.
    pub fn run_all_destructors(&self) {
        loop {
            let take =
                |unit: &mut Box<Unit>| std::mem::take(&mut unit.has_destructors).then(|| unit.handle()).flatten();
            let modules: Vec<u64> = self.write().units.values_mut().filter_map(take).collect();
            if modules.is_empty() || self.executor.stop(&Stop { modules, ..Stop::default() }).is_err() {
                return;
            }
        }
    }
}

impl State {
    /// Records that one unit's code refers to another's.
    pub fn bind(&mut self, dependant: UnitId, needed: UnitId, bond: Bond) {
        if dependant == needed || self.units[needed].library == self.process_library {
            return;
        }
        let dependants = &mut self.units[needed].dependants;
        match dependants.get_mut(&dependant) {
            Some(earlier) => *earlier = bond.max(*earlier),
            None => {
                dependants.insert(dependant, bond);
                self.units[dependant].needs.push(needed);
            }
        }
    }

    /// Forgets what a unit refers to, and returns it.
    pub fn unbind(&mut self, dependant: UnitId) -> SmallVec<[UnitId; 2]> {
        let needs = std::mem::take(&mut self.units[dependant].needs);
        for &needed in &needs {
            self.units.get_mut(needed).map(|needed| needed.dependants.remove(&dependant));
        }
        needs
    }

    /// `units` is sorted.
    fn check_unneeded(&self, units: &[UnitId]) -> Result<()> {
        let objects = |&(dependant, bond): &(&UnitId, &Bond)| {
            *bond == Bond::Strong
                && !self.units[*dependant].stage.is_removed()
                && units.binary_search(dependant).is_err()
        };
        for &unit in units {
            if let Some((&dependant, _)) = self.units[unit].dependants.iter().find(objects) {
                let (dependant, unit) = (self.describe(dependant), self.describe(unit));
                return Err(error!(InUse, "{dependant} is still bound to {unit}, which therefore cannot be removed"));
            }
        }
        Ok(())
    }

    /// Withdraws all but the weak definitions that others may share. Returns the stage that the unit was in.
    fn retire(&mut self, id: UnitId) -> Stage {
        let unit = &self.units[id];
        for ((name, symbol), index) in unit.symbols.iter().zip(0..) {
            let definition = Definition { unit: id, index };
            if symbol.strength == Strength::Strong
                || self.symbols.find(unit.scope, name).map(Entry::winner) != Some(definition)
            {
                self.symbols.withdraw(&self.units, definition);
            }
        }
        std::mem::replace(&mut self.units[id].stage, Stage::Retired)
    }

    fn withdraw_weak_symbols(&mut self, unit: UnitId) {
        let symbols = &self.units[unit].symbols;
        for index in (0..symbols.len()).filter(|&index| symbols[index].strength != Strength::Strong) {
            self.symbols.withdraw(&self.units, Definition { unit, index });
        }
    }

    /// The retired units, among `changed` and what those need, that no live unit can reach.
    fn unreachable(&self, changed: &[UnitId]) -> Vec<UnitId> {
        let is_retired = |unit: &UnitId| self.units.get(*unit).is_some_and(|unit| matches!(unit.stage, Stage::Retired));
        let dependants = |unit: UnitId| self.units[unit].dependants.keys();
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

    /// Marks units as stopping, and describes them to the executor. Also returns the unit of each handle in the request.
    fn begin_stopping(&mut self, stopping: &[UnitId], garbage: &[UnitId]) -> (Stop, HashMap<u64, UnitId>) {
        let garbage: HashSet<UnitId> = garbage.iter().copied().collect();
        let (mut request, mut by_handle) = (Stop::default(), HashMap::new());
        let mut survivors = HashSet::new();
        for &id in stopping {
            let unit = &mut self.units[id];
            unit.stage = Stage::Stopping;
            let Some(handle) = unit.handle().filter(|_| unit.has_destructors) else { continue };
            by_handle.insert(handle, id);
            request.modules.push(handle);
            // The code of a lingering unit still runs, and may register more.
            unit.has_destructors = !garbage.contains(&id);
            request.lingering.extend(unit.has_destructors.then_some(handle));
            survivors.extend(unit.needs.iter().chain([&id]).filter(|unit| !garbage.contains(*unit)));
        }
        for id in survivors {
            let unit = &self.units[id];
            let Some(handle) = unit.handle() else { continue };
            by_handle.insert(handle, id);
            for ((_, symbol), index) in unit.symbols.iter().zip(0..) {
                if symbol.strength != Strength::Strong && symbol.location.segment == Some(Segment::Data) {
                    let start = unit.address_of(index);
                    request.shared.push((start..start.saturating_add(symbol.size.max(1)), handle));
                }
            }
        }
        request.lingering.sort_unstable();
        request.shared.sort_unstable_by_key(|(variable, _)| variable.start);
        (request, by_handle)
    }

    fn free_unit(&mut self, id: UnitId) -> Option<Box<Unit>> {
        self.unbind(id);
        let unit = self.units.remove(id)?;
        unit.block.iter().for_each(|block| self.totals.subtract(block));
        Some(unit)
    }
}
