//! Runs the destructors of removed units.
//!
//! A shared variable, such as a static of an inline function, has its destructor registered by whichever unit came to
//! it first. That destructor must outlast the unit if the variable does. So the executor is told which variables stay,
//! and who is to inherit their destructors.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};

use super::{Dependency, bind};
use crate::executor::{Inheritance, Stop};
use crate::link::{Strength, Symbol};
use crate::memory::Segment;
use crate::session::state::State;
use crate::session::symbols::Definition;
use crate::session::unit::{UnitId, UnitState};
use crate::session::{Locked, Session};

/// Unlocks meanwhile. `garbage` are those of the units that nothing can reach.
///
/// If a destructor never returns, the units stay `Finalizing`: nobody waits for those, and their memory is kept.
pub fn run<'a>(session: &'a Session, mut state: Locked<'a>, units: &[UnitId], garbage: &[UnitId]) -> Locked<'a> {
    let (request, by_handle) = begin(&mut state, units, &garbage.iter().copied().collect());
    drop(state);
    // If the executor is gone, so is the code, and there is nothing left to destroy.
    let inheritances = session.executor.stop(&request).unwrap_or_default();
    let mut state = session.write();
    for &unit in units {
        state.units[unit].enter(UnitState::Removed);
    }
    for Inheritance { from, heir } in inheritances {
        if let (Some(&from), Some(&heir)) = (by_handle.get(&from), by_handle.get(&heir)) {
            state.units[heir].has_destructors = true;
            bind(&mut state.units, heir, from, Dependency::Memory);
        }
    }
    state
}

/// Marks units as finalizing, and describes them to the executor. Also returns the unit of each handle.
fn begin(state: &mut State, units: &[UnitId], garbage: &HashSet<UnitId>) -> (Stop, HashMap<u64, UnitId>) {
    let mut request = Stop::default();
    let mut by_handle = HashMap::new();
    // By unit, its weak variables that will still be in use.
    let mut variables: HashMap<UnitId, Vec<Range<u64>>> = HashMap::new();
    for &id in units {
        let unit = &mut state.units[id];
        unit.enter(UnitState::Finalizing);
        let Some(handle) = unit.handle().filter(|_| unit.has_destructors) else { continue };
        by_handle.insert(handle, id);
        request.modules.push(handle);
        // The code of a lingering unit still runs, and may register more.
        unit.has_destructors = !garbage.contains(&id);
        let used = state.units[id].dependencies.weak_uses().filter(|used| is_variable(used.symbol(&state.units)));
        let holders = std::iter::once(id).chain(used.map(|used| used.unit));
        let mut heir = None;
        for holder in holders.filter(|holder| !garbage.contains(holder)) {
            let its_variables = variables.entry(holder).or_insert_with(|| shared_variables(state, holder));
            if heir.is_none() && !its_variables.is_empty() {
                heir = state.units[holder].handle();
            }
        }
        if let Some(heir) = heir {
            request.heirs.push((handle, heir));
        }
    }
    for (holder, variables) in variables {
        let Some(handle) = state.units[holder].handle() else { continue };
        by_handle.insert(handle, holder);
        request.shared.extend(variables.into_iter().map(|variable| (variable, handle)));
    }
    request.heirs.sort_unstable();
    request.shared.sort_by_cached_key(|(variable, _)| variable.start);
    (request, by_handle)
}

fn is_variable(symbol: &Symbol) -> bool {
    symbol.location.segment == Some(Segment::Data) || symbol.is_thread_local
}

/// The addresses of the weak variables that a unit offers.
fn shared_variables(state: &State, id: UnitId) -> Vec<Range<u64>> {
    let unit = &state.units[id];
    let mut variables = Vec::new();
    for index in 0..unit.symbols.len() {
        let symbol = &unit.symbols[index];
        if symbol.strength != Strength::Strong
            && is_variable(symbol)
            && state.symbols.table.is_winner(&state.units, Definition { unit: id, index })
        {
            let start = unit.address_of(index);
            variables.push(start..start.saturating_add(symbol.size.max(1)));
        }
    }
    variables
}
