//! Frees the removed units that no live one can reach.
//!
//! They may need each other in cycles, so they are found by tracing. That visits only the removed units near the ones
//! that changed.

use hashbrown::HashSet;
use smallvec::SmallVec;

use super::{destructors, unbind};
use crate::link::Strength;
use crate::session::state::State;
use crate::session::symbols::Definition;
use crate::session::unit::{UnitId, UnitList, UnitState, Units};
use crate::session::{Locked, Session};

/// Runs the destructors of the units that were `just_removed`, and frees what is unreachable near `changed`.
pub fn collect<'a>(session: &'a Session, mut state: Locked<'a>, mut just_removed: UnitList, mut changed: UnitList) {
    loop {
        let garbage = unreachable(&state.units, &changed);
        for &unit in &garbage {
            withdraw_weak_symbols(&mut state, unit);
        }
        let mut finalizing = std::mem::take(&mut just_removed);
        // What was borrowed may use any of its unit's objects, so they last until that is garbage.
        finalizing.retain(|unit| !state.units[*unit].dependencies.is_borrowed());
        finalizing.extend_from_slice(&garbage);
        if !finalizing.iter().any(|&unit| state.units[unit].has_destructors) {
            return free(session, state, &garbage);
        }
        finalizing.sort_unstable();
        finalizing.dedup();
        state = destructors::run(session, state, &finalizing, &garbage);
        // A destructor can pass to another unit, which then keeps its first owner alive. So trace again.
        changed = finalizing;
    }
}

fn withdraw_weak_symbols(State { units, symbols, .. }: &mut State, unit: UnitId) {
    for index in 0..units[unit].symbols.len() {
        let definition = Definition { unit, index };
        if definition.symbol(units).strength != Strength::Strong {
            symbols.table.withdraw(units, definition);
        }
    }
}

fn free(session: &Session, mut state: Locked, garbage: &[UnitId]) {
    let mut freed = SmallVec::<[_; 1]>::new();
    for &id in garbage {
        unbind(&mut state, id);
        let Some(unit) = state.units.remove(id) else { continue };
        if let Some(block) = &unit.block {
            state.memory.subtract(block);
        }
        freed.push(unit);
    }
    let listeners = state.listeners.clone();
    drop(state);
    for mut unit in freed {
        let block = unit.block.take();
        drop(unit);
        if let Some(block) = block {
            listeners.announce_unloaded(block.start());
            session.executor.free(block);
        }
    }
}

/// The removed units, among `changed` and what those need, that no live unit can reach.
fn unreachable(units: &Units, changed: &[UnitId]) -> UnitList {
    let is_removed = |unit: UnitId| units.get(unit).is_some_and(|unit| matches!(unit.state(), UnitState::Removed));
    let dependants = |unit: UnitId| units[unit].dependencies.dependants();
    let needs = |unit: UnitId| units[unit].dependencies.needs();
    // The usual case is one unit with no removed neighbour, which needs no tracing and so no allocation.
    if let &[unit] = changed
        && is_removed(unit)
        && dependants(unit).next().is_none()
        && !needs(unit).iter().copied().any(is_removed)
    {
        return UnitList::from_slice(changed);
    }
    // Suspect every removed unit in reach that has no live dependant of its own.
    let mut suspects = HashSet::new();
    let mut work = changed.to_vec();
    while let Some(unit) = work.pop() {
        if !suspects.contains(&unit) && is_removed(unit) && dependants(unit).all(is_removed) {
            suspects.insert(unit);
            work.extend(needs(unit));
        }
    }
    // Clear those that something else needs, and in turn what they need.
    work.extend(suspects.iter().filter(|&&unit| dependants(unit).any(|dependant| !suspects.contains(&dependant))));
    while let Some(unit) = work.pop() {
        if suspects.remove(&unit) {
            work.extend(needs(unit));
        }
    }
    suspects.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::lifetime::{Dependency, bind};
    use crate::session::symbols::Scope;
    use crate::session::unit::Unit;

    /// Compares tracing near a change with marking the whole graph, as random graphs lose one unit at a time.
    #[test]
    fn tracing_near_a_change_finds_all_the_garbage_and_no_more() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut state = State::new(Default::default());
            let (module, library) = Default::default();
            let new = || Unit::new(module, library, Scope::Library(library), 1, Default::default(), UnitState::Ready);
            let mut live: Vec<UnitId> = (0..10).map(|_| state.units.insert(new())).collect();
            for _ in 0..random.usize(..25) {
                bind(&mut state.units, live[random.usize(..10)], live[random.usize(..10)], Dependency::Memory);
            }
            while let Some(removed) = live.pop() {
                state.units[removed].enter(UnitState::Removed);
                let garbage = unreachable(&state.units, &[removed]);
                for &unit in &garbage {
                    unbind(&mut state, unit);
                    state.units.remove(unit);
                }
                let mut marked = HashSet::new();
                let mut work = live.clone();
                while let Some(unit) = work.pop() {
                    if marked.insert(unit) {
                        work.extend(state.units[unit].dependencies.needs());
                    }
                }
                assert_eq!(marked, state.units.keys().collect::<HashSet<_>>());
            }
        }
    }
}
