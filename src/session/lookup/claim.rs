//! The end of a walk: checks what it reached, and takes that for this thread to link.

use super::PerName;
use super::checks::check_imports;
use super::lists::{Reached, ReachedUnits};
use crate::error::{Error, Result, catch};
use crate::link::{Bounds, Strength};
use crate::session::extension::remember_bindings;
use crate::session::lifetime::{self, Dependency};
use crate::session::loading::{ConstructorOrder, Group, Member, PerImport, PerMember, Target};
use crate::session::state::State;
use crate::session::symbols::Definition;
use crate::session::unit::{UnitState, Units};

/// Marks the units as being linked, and records what each is bound to.
pub fn claim(
    state: &mut State,
    reached: &mut ReachedUnits,
    answers: &[Option<Definition>],
    constructor_order: ConstructorOrder,
) -> Result<Group> {
    let mut resolved = Vec::new();
    for &Reached { unit, .. } in reached.iter() {
        if matches!(state.units[unit].state(), UnitState::Resolved(_)) {
            resolved.push(unit);
        }
    }
    // A unit that this thread is initializing was reached, but is linked already.
    reached.retain(|unit| state.units[unit].state().object().is_some());
    for unit in reached.iter() {
        settle_competition(state, unit)?;
    }
    let bounds = section_bounds(&state.units, reached)?;
    if let Err(failure) = check_imports(state, reached, bounds.as_deref()) {
        return Err(fail_unsatisfied(state, reached, bounds.as_deref(), failure));
    }

    let mut located = PerName::new();
    for answer in answers {
        located.push(answer.map(|it| (*it.symbol(&state.units), target_of(&state.units, reached, it))));
    }
    let mut members = PerMember::with_capacity(reached.len());
    let take_all = || {
        for unit in reached.iter() {
            if let Some(member) = take_member(state, unit, reached, bounds.as_deref()) {
                members.push(member);
            }
        }
        Ok(())
    };
    if let Err(panic) = catch(take_all) {
        for &Reached { unit, .. } in reached.iter() {
            state.fail_claimed(unit, &panic);
        }
        return Err(panic);
    }
    Ok(Group::new(state, members, resolved, located, bounds, constructor_order))
}

/// Where a failure is recorded for a unit, each that lacks an import gets its own.
#[cold]
fn fail_unsatisfied(state: &mut State, reached: &[Reached], bounds: Option<&Bounds>, of_all: Error) -> Error {
    if state.policies.retries_failed_links && !state.policies.reports_causes_separately {
        return of_all;
    }
    let fail = |one: &Reached| {
        check_imports(state, std::slice::from_ref(one), bounds).map_err(|failure| state.fail_link(one.unit, failure))
    };
    Error::join(reached.iter().map(fail)).err().unwrap_or(of_all)
}

fn target_of(units: &Units, reached: &ReachedUnits, definition: Definition) -> Target {
    match reached.position(definition.unit) {
        Some(position) => Target::Member(position, definition.symbol(units).location),
        None => Target::Address(units[definition.unit].address_of(definition.index)),
    }
}

#[inline]
fn take_member(state: &mut State, member: &Reached, all: &ReachedUnits, bounds: Option<&Bounds>) -> Option<Member> {
    let id = member.unit;
    let object = state.units[id].begin_linking()?;
    let mut targets = PerImport::with_capacity(member.imports.len());
    for ((name, import), &definition) in object.imports().iter().zip(&member.imports) {
        if let Some(bounds) = bounds
            && let Some((holder, location)) = bounds.find(name)
        {
            for &contributor in bounds.contributors(name) {
                lifetime::bind(&mut state.units, id, all[contributor].unit, Dependency::Strong);
            }
            targets.push(Target::Member(holder.unwrap_or(all.len()), location));
        } else if let Some(definition) = definition {
            lifetime::bind_to_symbol(state, id, definition, import.has_own_copy);
            targets.push(target_of(&state.units, all, definition));
        } else {
            targets.push(Target::Address(0));
        }
    }
    remember_bindings(&mut state.units, id, &object, &member.imports);
    // An extension's destructors are its base's.
    let mut owner = None;
    if object.needs_helpers()
        && let Some(base) = state.units[id].extended_base()
    {
        state.units[base].has_destructors = true;
        owner = state.units[base].handle();
        lifetime::share_weak_uses(state, id, base);
    }
    let unit = &state.units[id];
    Some(Member { unit: id, module: unit.module, serial: unit.serial, object, targets, owner })
}

/// Tells an object which of its COMDAT groups lost, and aligns its common symbols for those that lost to them.
fn settle_competition(state: &mut State, &Reached { unit: id, ref imports }: &Reached) -> Result<()> {
    let State { units, symbols, .. } = state;
    if let Some((object, _)) = units[id].object_mut() {
        object.drop_lost_copies(|import| imports[import as usize].is_some_and(|winner| winner.unit == id));
    }
    for index in 0..units[id].symbols.len() {
        let unit = &units[id];
        if unit.symbols[index].strength != Strength::Common {
            continue;
        }
        let Some(entry) = symbols.table.find(unit.scope, unit.symbols.name(index)) else { continue };
        let bits = entry.common_rivals().map(|rival| rival.symbol(units).alignment_bits).max().unwrap_or(0);
        if bits > unit.symbols[index].alignment_bits
            && let Some((object, own_symbols)) = units[id].object_mut()
        {
            object.realign(&mut own_symbols[index], bits)?;
        }
    }
    Ok(())
}

fn section_bounds(units: &Units, reached: &[Reached]) -> Result<Option<Box<Bounds>>> {
    let objects = reached.iter().filter_map(|it| units[it.unit].state().object()).enumerate();
    if !objects.clone().any(|(_, object)| object.uses_bounds()) {
        return Ok(None);
    }
    let mut as_added: Vec<_> = objects.collect();
    as_added.sort_unstable_by_key(|&(position, _)| units[reached[position].unit].serial);
    Ok(Some(Box::new(Bounds::of(&as_added)?)))
}
