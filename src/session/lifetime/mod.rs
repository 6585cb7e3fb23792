//! Removing modules.
//!
//! When a unit is removed, its strong symbols go and its destructors run. Usually its memory goes too. But C++ modules
//! share inline functions and their variables, and all use one copy. So a removed unit *lingers* while a live one can
//! reach it, and keeps offering the weak definitions that are in use. `dependencies.rs` records who can reach whom, and
//! `collect.rs` frees the rest.

mod collect;
mod dependencies;
mod destructors;
mod ownership;
mod release;

use smallvec::SmallVec;

pub use self::collect::collect;
pub use self::dependencies::{Dependencies, Dependency, bind, bind_to_symbol, share_weak_uses, unbind, unbind_from};
pub use self::ownership::Ownership;
use super::lookup::{self, check_worker, unlock_and_resume};
use super::state::State;
use super::unit::{UnitId, UnitList, UnitState};
use super::{LibraryId, Locked, ModuleId, Session};
use crate::error::{Result, error};
use crate::executor::Stop;
use crate::os::finally;

/// The modules that a removal took.
pub type Removed = SmallVec<[(LibraryId, ModuleId); 1]>;

/// What a removal was asked to take.
#[derive(Clone, Copy)]
enum Removal<'a> {
    Modules(&'a [ModuleId]),
    /// Those of these that are still there.
    Remaining(&'a [ModuleId]),
    ModulesOf(LibraryId),
    Library(LibraryId),
}

impl Session {
    /// Removes modules together, so they may need each other. Fails, changing nothing, if another needs one of them.
    pub fn remove_modules(&self, modules: &[ModuleId]) -> Result<Removed> {
        remove(self, Removal::Modules(modules))
    }

    /// The same, but passes over those that are gone already.
    pub fn remove_remaining(&self, modules: &[ModuleId]) -> Result<Removed> {
        remove(self, Removal::Remaining(modules))
    }

    /// Removes a library's modules.
    pub fn clear_library(&self, library: LibraryId) -> Result<Removed> {
        remove(self, Removal::ModulesOf(library))
    }

    /// Removes a library with its modules and generators.
    pub fn remove_library(&self, library: LibraryId) -> Result<Removed> {
        if library == self.main_library {
            return Err(error!(InvalidArgument, "the main library cannot be removed"));
        }
        remove(self, Removal::Library(library))
    }

    /// Makes a module go when another does.
    pub fn transfer(&self, module: ModuleId, owner: ModuleId) -> Result<()> {
        let mut state = self.write();
        state.symbols.modules.require(module)?;
        state.symbols.modules.require(owner)?;
        state.ownership.transfer(module, owner)
    }

    /// Runs every destructor, as at the end of a program, and then drops the host's callbacks.
    /// The session still works meanwhile, for any of them may use it.
    pub fn wind_down(&self) {
        // Each of those can add more of either.
        while run_all_destructors(self) || drop_callbacks(self) {}
    }
}

fn remove(session: &Session, removal: Removal) -> Result<Removed> {
    let (mut state, modules, units) = lock_when_idle(session, removal)?;
    if state.policies.protects_modules_in_use {
        dependencies::check_unneeded(&state, &units)?;
    }
    // Dropping these three can run a host's code or free much IR, so it waits until the lock is released.
    let mut earlier_states = SmallVec::<[UnitState; 1]>::new();
    for &unit in &units {
        let earlier = dependencies::mark_removed(&mut state, unit);
        if earlier.awaits_delivery() {
            state.waiting.wake(unit);
        }
        earlier_states.push(earlier);
    }
    let _library = match removal {
        Removal::Library(library) => state.symbols.libraries.remove(library),
        _ => None,
    };
    let mut taken = SmallVec::<[_; 1]>::new();
    let mut removed = Removed::new();
    let mut redefiners = Vec::new();
    for &id in &modules {
        if let Some(module) = state.symbols.remove_module(id) {
            if module.unlisted.is_some() {
                let redefiner = state.symbols.libraries.get(module.library).and_then(|it| it.redefiner.clone());
                redefiners.extend(redefiner.map(|redefiner| (redefiner, id)));
            }
            state.ownership.forget(id);
            removed.push((module.library, id));
            taken.push(module);
        }
    }
    let has_woken = state.waiting.has_runnable();
    let tell_others = || {
        redefiners.into_iter().for_each(|(redefiner, module)| redefiner.forget(session, module));
        if has_woken {
            unlock_and_resume(session, session.write());
        }
    };
    finally(|| collect(session, state, units.clone(), units), tell_others);
    Ok(removed)
}

type ModuleList = SmallVec<[ModuleId; 1]>;

/// Waits until no thread is working on what is to go. Returns the modules, and their units in order.
fn lock_when_idle<'a>(session: &'a Session, removal: Removal) -> Result<(Locked<'a>, ModuleList, UnitList)> {
    loop {
        let mut state = session.write();
        let (modules, units) = extent_of(&state, removal)?;
        let Some(&busy) = units.iter().find(|&&unit| is_busy(&state, unit)) else { return Ok((state, modules, units)) };
        if state.waiting.would_deadlock(&state.units, busy) {
            return Err(error!(InUse, "cannot remove {} while it is being started", state.describe(busy)));
        }
        check_worker(&state, busy)?;
        let sleep = state.waiting.sleep_on_unit(busy, None);
        drop(state);
        sleep.wait();
    }
}

/// A module takes along what it lists as a linker script, and what was transferred to it.
fn extent_of(state: &State, removal: Removal) -> Result<(ModuleList, UnitList)> {
    let all = &state.symbols.modules;
    let mut modules = match removal {
        Removal::Modules(modules) => all.with_parts(modules)?,
        Removal::Remaining(modules) => {
            let remaining: ModuleList = modules.iter().copied().filter(|&module| all.get(module).is_some()).collect();
            all.with_parts(&remaining)?
        }
        Removal::ModulesOf(library) | Removal::Library(library) => {
            state.symbols.libraries.require(library)?.modules().into()
        }
    };
    let mut units = UnitList::new();
    let mut next = 0;
    while let Some(&module) = modules.get(next) {
        units.extend_from_slice(&all.require(module)?.units);
        for owned in state.ownership.owned_by(module) {
            modules.extend(all.with_parts(&[owned])?);
        }
        next += 1;
    }
    units.sort_unstable();
    units.dedup();
    Ok((modules, units))
}

fn is_busy(state: &State, unit: UnitId) -> bool {
    match state.units[unit].state() {
        // A materializer can lose its unit, and has to if it is the one that removes it.
        UnitState::Materializing(_) => {
            state.policies.protects_modules_in_use && !state.waiting.would_deadlock(&state.units, unit)
        }
        other => other.worker().is_some(),
    }
}

/// Says whether there was any.
fn run_all_destructors(session: &Session) -> bool {
    let mut modules = Vec::new();
    for unit in session.write().units.values_mut() {
        if std::mem::take(&mut unit.has_destructors) {
            modules.extend(unit.handle());
        }
    }
    if modules.is_empty() {
        return false;
    }
    // If the executor is gone, there is nothing left to destroy.
    _ = session.executor.stop(&Stop { modules, ..Stop::default() });
    true
}

/// Says whether there was any. Each is dropped with no lock held.
fn drop_callbacks(session: &Session) -> bool {
    let listeners = std::mem::take(&mut session.write().listeners);
    for listener in listeners.iter() {
        let loaded: Vec<u64> = session.read().units.values().filter_map(|unit| unit.handle()).collect();
        for &block_start in loaded.iter().rev() {
            listener.unloaded(block_start);
        }
    }
    let tasks = std::mem::take(&mut session.write().waiting.tasks);
    drop(tasks);
    let had_lookups = lookup::abandon_all(session);
    let generators = session.write().symbols.libraries.take_generators();
    let had_handlers = session.executor.process().remove_handlers();
    had_handlers || had_lookups || !generators.is_empty() || !listeners.is_empty()
}
