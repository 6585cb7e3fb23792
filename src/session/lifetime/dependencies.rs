//! Which unit is bound to which, and what that allows a removal to do.

use std::collections::BTreeMap;
use std::ops::Range;

use hashbrown::HashSet;
use smallvec::SmallVec;

use crate::error::{Result, error};
use crate::link::Strength;
use crate::session::IdMap;
use crate::session::state::State;
use crate::session::symbols::Definition;
use crate::session::unit::{UnitId, UnitList, UnitState, Units};

/// What a dependant needs of a unit, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependency {
    /// Only that its memory stays. So it is for weak definitions that the dependant has copies of: those refer to
    /// whatever the unit's need, so it is bound to that by itself.
    Memory,
    /// A weak definition that it has no copy of, and so perhaps anything that the unit has or needs.
    Borrowed,
    /// A strong definition. The unit cannot be removed first.
    Strong,
}

/// One unit's edges in the graph.
#[derive(Default)]
pub struct Dependencies {
    /// The units that it is bound to.
    needs: UnitList,
    /// The units that are bound to it.
    dependants: BTreeMap<UnitId, Dependency>,
    /// Present once it uses or offers a shared weak definition, or has a pin.
    weak: Option<Box<WeakUses>>,
}

/// Counts the users of weak definitions, so that a removed unit offers each only for as long as it is used.
#[derive(Default)]
struct WeakUses {
    /// The weak definitions of others that this unit uses.
    uses: Vec<Definition>,
    /// By the index of this unit's symbol, the other units that use it.
    users: IdMap<u32, u32>,
    /// What its code means by the names of a REPL. It is kept here since the unit may linger without its module.
    pins: Vec<Definition>,
}

/// The index that a borrower uses as well, which stands for all of a unit's symbols.
const EVERY_SYMBOL: u32 = u32::MAX;

impl Dependencies {
    pub fn needs(&self) -> &[UnitId] {
        &self.needs
    }

    pub fn pins(&self) -> &[Definition] {
        self.weak.as_ref().map_or(&[], |weak| &weak.pins)
    }

    /// The unit must be bound to it too.
    pub fn add_pin(&mut self, definition: Definition) {
        self.weak.get_or_insert_default().pins.push(definition);
    }

    pub fn is_needed(&self) -> bool {
        !self.dependants.is_empty()
    }

    pub(super) fn dependants(&self) -> impl Iterator<Item = UnitId> {
        self.dependants.keys().copied()
    }

    /// Those that keep it from being removed.
    pub(super) fn strong_dependants(&self) -> impl Iterator<Item = UnitId> {
        self.dependants.iter().filter(|(_, dependency)| **dependency == Dependency::Strong).map(|(&unit, _)| unit)
    }

    /// The weak definitions of others that the unit uses.
    pub(super) fn weak_uses(&self) -> impl Iterator<Item = Definition> {
        self.weak.iter().flat_map(|weak| &weak.uses).copied().filter(|used| used.index != EVERY_SYMBOL)
    }

    /// Whether another module uses a weak definition of the unit's that it has no copy of.
    pub(super) fn is_borrowed(&self) -> bool {
        self.has_users(EVERY_SYMBOL)
    }

    fn has_users(&self, index: u32) -> bool {
        self.weak.as_ref().and_then(|weak| weak.users.get(&index)).is_some_and(|&users| users > 0)
    }
}

/// Records that a unit needs another.
pub fn bind(units: &mut Units, dependant: UnitId, needed: UnitId, dependency: Dependency) {
    if dependant == needed {
        return;
    }
    let dependants = &mut units[needed].dependencies.dependants;
    if let Some(earlier) = dependants.get_mut(&dependant) {
        *earlier = dependency.max(*earlier);
    } else {
        dependants.insert(dependant, dependency);
        units[dependant].dependencies.needs.push(needed);
    }
}

/// Records that a unit's code refers to a definition.
pub fn bind_to_symbol(state: &mut State, dependant: UnitId, definition: Definition, has_own_copy: bool) {
    let needed = definition.unit;
    if dependant == needed || state.units[needed].library == state.symbols.libraries.process() {
        return;
    }
    let keeper = if has_own_copy { None } else { keeper_of(state, dependant, definition) };
    let units = &mut state.units;
    if let Some(keeper) = keeper {
        bind(units, dependant, keeper, Dependency::Borrowed);
    }
    let symbol = definition.symbol(units);
    // Two weak functions that are not inline may have nothing in common but their name.
    let has_own_copy = (has_own_copy || keeper.is_some()) && (symbol.is_interchangeable || !symbol.is_function);
    if let (Some(own), Some(other)) = (&units[dependant].part, &units[needed].part)
        && own.base() == other.base()
    {
        bind(units, dependant, needed, Dependency::Borrowed);
    } else if symbol.strength == Strength::Strong || !state.policies.protects_modules_in_use {
        bind(units, dependant, needed, Dependency::Strong);
    } else if has_own_copy {
        bind(units, dependant, needed, Dependency::Memory);
        start_using(units, dependant, definition);
    } else {
        bind(units, dependant, needed, Dependency::Borrowed);
        start_using(units, dependant, definition);
        start_using(units, dependant, Definition { unit: needed, index: EVERY_SYMBOL });
    }
}

/// The keeper of a unit's module, if that is bound to the unit of a weak definition. It then holds all that a copy would.
fn keeper_of(state: &State, unit: UnitId, definition: Definition) -> Option<UnitId> {
    if definition.symbol(&state.units).strength == Strength::Strong {
        return None;
    }
    let keeper = state.symbols.modules.get(state.units[unit].module)?.spared.as_ref()?.keeper;
    state.units[definition.unit].dependencies.dependants.contains_key(&keeper).then_some(keeper)
}

/// Has a base use the weak variables that an extension does. Inlined code may register their destructors in its name.
pub fn share_weak_uses(state: &mut State, extension: UnitId, base: UnitId) {
    let uses = state.units[extension].dependencies.weak_uses().filter(|it| !it.symbol(&state.units).is_function);
    for variable in Vec::from_iter(uses) {
        bind_to_symbol(state, base, variable, true);
    }
}

/// Undoes one [`bind`].
pub fn unbind_from(units: &mut Units, dependant: UnitId, needed: UnitId) {
    units[needed].dependencies.dependants.remove(&dependant);
    units[dependant].dependencies.needs.retain(|other| *other != needed);
}

/// Forgets all that a unit needs, and returns it.
pub fn unbind(state: &mut State, dependant: UnitId) -> UnitList {
    if let Some(weak) = &mut state.units[dependant].dependencies.weak {
        weak.pins.clear();
        for definition in std::mem::take(&mut weak.uses) {
            stop_using(state, definition);
        }
    }
    let needs = std::mem::take(&mut state.units[dependant].dependencies.needs);
    for &needed in &needs {
        if let Some(needed) = state.units.get_mut(needed) {
            needed.dependencies.dependants.remove(&dependant);
        }
    }
    needs
}

/// Withdraws all of a unit's symbols but the weak ones that others use. Returns the state that it was in.
pub fn mark_removed(state: &mut State, unit: UnitId) -> UnitState {
    withdraw_unused(state, unit, 0..state.units[unit].symbols.len());
    state.units[unit].enter(UnitState::Removed)
}

/// Fails if a unit that stays uses a strong definition of `leaving`, itself or through what it has borrowed from
/// removed units. `leaving` is sorted.
pub fn check_unneeded(state: &State, leaving: &[UnitId]) -> Result<()> {
    if leaving.iter().all(|&unit| state.units[unit].dependencies.dependants.is_empty()) {
        return Ok(());
    }
    let mut seen = HashSet::new();
    for &unit in leaving {
        let mut work = SmallVec::<[_; 4]>::from_slice(&[(unit, Dependency::Strong)]);
        while let Some((needed, least)) = work.pop() {
            for (&user, &dependency) in &state.units[needed].dependencies.dependants {
                if dependency < least {
                    continue;
                }
                let is_live = !state.units[user].state().is_removed() && state.units[user].extended_base().is_none();
                if is_live && leaving.binary_search(&user).is_err() {
                    let user = state.describe(user);
                    let unit = state.describe(unit);
                    return Err(error!(InUse, "{user} is still bound to {unit}, which therefore cannot be removed"));
                }
                if seen.insert(user) {
                    work.push((user, Dependency::Borrowed));
                }
            }
        }
    }
    Ok(())
}

fn start_using(units: &mut Units, user: UnitId, definition: Definition) {
    units[user].dependencies.weak.get_or_insert_default().uses.push(definition);
    let users = &mut units[definition.unit].dependencies.weak.get_or_insert_default().users;
    *users.entry(definition.index).or_default() += 1;
}

fn stop_using(state: &mut State, Definition { unit, index }: Definition) {
    let Some(holder) = state.units.get_mut(unit) else { return };
    let Some(weak) = &mut holder.dependencies.weak else { return };
    let users = weak.users.entry(index).or_insert(1);
    *users -= 1;
    if *users == 0 && holder.state().is_removed() {
        let indices = if index == EVERY_SYMBOL { 0..holder.symbols.len() } else { index..index + 1 };
        withdraw_unused(state, unit, indices);
    }
}

fn withdraw_unused(State { units, symbols, .. }: &mut State, unit: UnitId, indices: Range<u32>) {
    let dependencies = &units[unit].dependencies;
    for index in indices {
        let definition = Definition { unit, index };
        let stays = definition.symbol(units).strength != Strength::Strong
            && (dependencies.has_users(index) || dependencies.is_borrowed())
            && symbols.table.is_winner(units, definition);
        if !stays {
            symbols.table.withdraw(units, definition);
        }
    }
}
