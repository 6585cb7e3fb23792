//! The end of a walk: checks what it reached, and takes that for this thread to link.

use hashbrown::HashMap;

use super::bonds::Bond;
use super::group::{ConstructorOrder, Group, Member, PerImport, PerMember, Target};
use super::state::{State, UnitId};
use super::symbol_table::Definition;
use super::unit::Stage;
use crate::error::{Error, Result, catch};
use crate::link::{Bounds, Import, Strength};
use crate::os::ThreadId;

/// A unit that is not yet usable, with the definitions of its imports.
pub type Reached = (UnitId, PerImport<Option<Definition>>);

impl State {
    /// Marks the units as being linked, and records what each is bound to. `positions` indexes `reached`.
    pub fn claim(
        &mut self,
        mut reached: PerMember<Reached>,
        mut positions: HashMap<UnitId, usize>,
        answers: &[Option<Definition>],
        order: ConstructorOrder,
    ) -> Result<Group> {
        let is_resolved = |unit: &UnitId| matches!(self.units[*unit].stage, Stage::Resolved(_));
        let resolved = reached.iter().map(|(unit, _)| *unit).filter(is_resolved).collect();
        // A unit that this thread is starting was reached, but is linked already.
        reached.retain(|(unit, _)| self.units[*unit].stage.object().is_some());
        if positions.len() != reached.len() {
            positions = reached.iter().zip(0..).map(|((unit, _), position)| (*unit, position)).collect();
        }
        for (unit, definitions) in &reached {
            self.settle_competition(*unit, definitions)?;
        }
        let bounds = self.section_bounds(&reached)?;
        if let Err(failure) = self.check_imports(&reached, bounds.as_deref()) {
            if self.policies.retries_after_failure {
                return Err(failure);
            }
            Error::join(reached.chunks(1).map(|one| {
                self.check_imports(one, bounds.as_deref()).map_err(|failure| self.condemn(one[0].0, failure))
            }))?;
        }

        let answer = |it: Definition| (self.units[it.unit].symbols[it.index], self.target(Some(it), &positions));
        let answers = answers.iter().map(|definition| definition.map(answer)).collect();
        let members = catch(|| Ok(self.take_members(&reached, &positions, bounds.as_deref())));
        let members = members.inspect_err(|failure| reached.iter().for_each(|it| self.fail_claimed(it.0, failure)))?;
        Ok(Group { members, resolved, order, answers, bounds, listeners: self.listeners.clone() })
    }

    /// Fails a unit, if this thread is still working on it.
    pub fn fail_claimed(&mut self, unit: UnitId, failure: &Error) {
        if self.units.get(unit).is_some_and(|it| it.stage.worker() == Some(ThreadId::current())) {
            let failure = failure.clone().within(self.describe(unit));
            self.set_stage(unit, Stage::Failed(failure));
        }
    }

    fn target(&self, definition: Option<Definition>, positions: &HashMap<UnitId, usize>) -> Target {
        let Some(Definition { unit, index }) = definition else { return Target::Address(0) };
        match positions.get(&unit) {
            Some(&position) => Target::Member(position, self.units[unit].symbols[index].location),
            None => Target::Address(self.units[unit].address_of(index)),
        }
    }

    fn take_members(
        &mut self,
        reached: &[Reached],
        positions: &HashMap<UnitId, usize>,
        bounds: Option<&Bounds>,
    ) -> Vec<Member> {
        let mut members = Vec::with_capacity(reached.len());
        for (unit, definitions) in reached {
            let (serial, linking) = (self.units[*unit].serial, Stage::Linking(ThreadId::current()));
            let Stage::Compiled(object) = std::mem::replace(&mut self.units[*unit].stage, linking) else { continue };
            let bind = |((name, import), &definition): ((&[u8], &Import), &Option<Definition>)| {
                if let Some(bounds) = bounds
                    && let Some((holder, location)) = bounds.find(name)
                {
                    bounds.contributors(name).iter().for_each(|&it| self.bind(*unit, reached[it].0, Bond::Strong));
                    return Target::Member(holder.unwrap_or(reached.len()), location);
                }
                definition.inspect(|&definition| self.bind_to_symbol(*unit, definition, import.has_own_copy));
                self.target(definition, positions)
            };
            let targets = object.imports().iter().zip(definitions).map(bind).collect();
            let parent = self.units[*unit].parent().filter(|_| object.needs_helpers());
            parent.inspect(|&root| self.units[root].has_destructors = true);
            let (module, owner) = (self.units[*unit].module, parent.and_then(|root| self.units[root].handle()));
            members.push(Member { unit: *unit, module, serial, object, targets, owner });
        }
        members
    }

    /// Tells an object which of its COMDAT groups lost, and aligns its common symbols for those that lost to them.
    fn settle_competition(&mut self, id: UnitId, definitions: &[Option<Definition>]) -> Result<()> {
        let unit = &mut *self.units[id];
        let Stage::Compiled(object) = &mut unit.stage else { return Ok(()) };
        object.drop_lost_copies(|import| definitions[import as usize].is_some_and(|winner| winner.unit == id));
        for index in 0..self.units[id].symbols.len() {
            let unit = &self.units[id];
            if unit.symbols[index].strength == Strength::Common
                && let Some(entry) = self.symbols.find(unit.scope, unit.symbols.name(index))
                && let Some(bits) =
                    entry.common_rivals().map(|it| self.units[it.unit].symbols[it.index].alignment_bits).max()
                && bits > unit.symbols[index].alignment_bits
                && let unit = &mut *self.units[id]
                && let Stage::Compiled(object) = &mut unit.stage
            {
                object.realign(&mut unit.symbols[index], bits)?;
            }
        }
        Ok(())
    }

    fn section_bounds(&self, reached: &[Reached]) -> Result<Option<Box<Bounds>>> {
        let objects = reached.iter().filter_map(|(unit, _)| self.units[*unit].stage.object()).enumerate();
        if !objects.clone().any(|(_, object)| object.uses_bounds()) {
            return Ok(None);
        }
        let mut as_added: Vec<_> = objects.collect();
        as_added.sort_unstable_by_key(|&(position, _)| self.units[reached[position].0].serial);
        Bounds::of(&as_added).map(|bounds| Some(Box::new(bounds)))
    }
}
