//! Which unit is bound to which, and what that allows a removal to do.

use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

use super::state::{State, UnitId};
use super::symbol_table::{Definition, Entry};
use super::unit::Stage;
use crate::error::{Result, error};
use crate::link::Strength;

/// How a dependant is tied to a unit, from the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bond {
    /// It uses weak definitions that it has copies of. Its copies refer to whatever those need, so it is bound to that
    /// by itself, and needs only the unit's memory to stay.
    Shared,
    /// It uses a weak definition that it has no copy of, so it may need anything that the unit has or needs.
    Borrowed,
    /// It uses a strong definition. The unit cannot be removed first.
    Strong,
}

/// Counts the users of weak definitions, so that a removed unit offers each only for as long as it is used.
#[derive(Default)]
pub struct Sharing {
    /// The weak definitions of others that this unit uses.
    pub uses: Vec<Definition>,
    /// By the index of this unit's symbol, the other units that use it.
    users: HashMap<u32, u32>,
}

/// The index that a borrower uses as well, which stands for all of a unit's symbols.
pub const EVERY_SYMBOL: u32 = u32::MAX;

impl State {
    /// Records that a unit's code refers to a definition.
    pub fn bind_to_symbol(&mut self, dependant: UnitId, definition: Definition, has_own_copy: bool) {
        let Definition { unit: needed, index } = definition;
        if dependant == needed || self.units[needed].library == self.process_library {
            return;
        }
        let family = |unit: UnitId| self.units[unit].kinship.as_ref().map(|kinship| kinship.family.root);
        if family(dependant).is_some() && family(dependant) == family(needed) {
            return self.bind(dependant, needed, Bond::Borrowed);
        }
        let symbol = &self.units[needed].symbols[index];
        // Two weak functions that are not inline may have nothing in common but their name.
        let has_own_copy = has_own_copy && (symbol.is_interchangeable || !symbol.is_function);
        let (bond, used) = match symbol.strength {
            _ if !self.policies.protects_modules_in_use => (Bond::Strong, &[][..]),
            Strength::Strong => (Bond::Strong, &[][..]),
            _ if has_own_copy => (Bond::Shared, &[index][..]),
            _ => (Bond::Borrowed, &[index, EVERY_SYMBOL][..]),
        };
        self.bind(dependant, needed, bond);
        for &index in used {
            self.units[dependant].sharing.get_or_insert_default().uses.push(Definition { unit: needed, index });
            *self.units[needed].sharing.get_or_insert_default().users.entry(index).or_default() += 1;
        }
    }

    /// Records that a unit needs another's memory.
    pub fn bind(&mut self, dependant: UnitId, needed: UnitId, bond: Bond) {
        let dependants = &mut self.units[needed].dependants;
        match dependants.get_mut(&dependant) {
            Some(earlier) => *earlier = bond.max(*earlier),
            None if dependant == needed => {}
            None => {
                dependants.insert(dependant, bond);
                self.units[dependant].needs.push(needed);
            }
        }
    }

    /// Forgets what a unit refers to, and returns it.
    pub fn unbind(&mut self, dependant: UnitId) -> SmallVec<[UnitId; 2]> {
        let uses = self.units[dependant].sharing.as_mut().map(|sharing| std::mem::take(&mut sharing.uses));
        uses.into_iter().flatten().for_each(|definition| self.stop_using(definition));
        let needs = std::mem::take(&mut self.units[dependant].needs);
        for &needed in &needs {
            self.units.get_mut(needed).map(|needed| needed.dependants.remove(&dependant));
        }
        needs
    }

    fn stop_using(&mut self, Definition { unit, index }: Definition) {
        let Some(sharing) = self.units.get_mut(unit).and_then(|holder| holder.sharing.as_mut()) else { return };
        let users = sharing.users.entry(index).or_insert(1);
        *users -= 1;
        if *users == 0 && self.units[unit].stage.is_removed() {
            let all = 0..self.units[unit].symbols.len();
            self.withdraw_unused(unit, if index == EVERY_SYMBOL { all } else { index..index + 1 });
        }
    }

    /// Withdraws all of a unit's symbols but the weak ones that others use. Returns the stage that it was in.
    pub fn retire(&mut self, unit: UnitId) -> Stage {
        self.withdraw_unused(unit, 0..self.units[unit].symbols.len());
        std::mem::replace(&mut self.units[unit].stage, Stage::Retired)
    }

    fn withdraw_unused(&mut self, unit: UnitId, indices: std::ops::Range<u32>) {
        let holder = &self.units[unit];
        let is_used =
            |index| holder.sharing.as_ref().and_then(|it| it.users.get(&index)).is_some_and(|&users| users > 0);
        for definition @ Definition { index, .. } in indices.map(|index| Definition { unit, index }) {
            let is_weak = holder.symbols[index].strength != Strength::Strong;
            if !(is_weak && (is_used(index) || is_used(EVERY_SYMBOL)) && self.is_offered(definition)) {
                self.symbols.withdraw(&self.units, definition);
            }
        }
    }

    /// Whether another module uses a weak definition of the unit's that it has no copy of.
    pub fn is_borrowed(&self, unit: UnitId) -> bool {
        self.units[unit].sharing.as_ref().and_then(|it| it.users.get(&EVERY_SYMBOL)).is_some_and(|&users| users > 0)
    }

    /// Whether a definition is the one that its name has now.
    pub fn is_offered(&self, definition: Definition) -> bool {
        let unit = &self.units[definition.unit];
        self.symbols.find(unit.scope, unit.symbols.name(definition.index)).map(Entry::winner) == Some(definition)
    }

    /// Fails if a unit that stays uses a strong definition of `leaving`, itself or through what it has borrowed from
    /// removed units. `leaving` is sorted.
    pub fn check_unneeded(&self, leaving: &[UnitId]) -> Result<()> {
        let mut seen = HashSet::new();
        for &unit in leaving {
            let mut work = SmallVec::<[_; 4]>::from_slice(&[(unit, Bond::Strong)]);
            while let Some((needed, loosest)) = work.pop() {
                for (&user, _) in self.units[needed].dependants.iter().filter(|(_, bond)| **bond >= loosest) {
                    let is_live = !self.units[user].stage.is_removed() && self.units[user].parent().is_none();
                    if is_live && leaving.binary_search(&user).is_err() {
                        let (user, unit) = (self.describe(user), self.describe(unit));
                        return Err(error!(
                            InUse,
                            "{user} is still bound to {unit}, which therefore cannot be removed"
                        ));
                    }
                    work.extend(seen.insert(user).then_some((user, Bond::Borrowed)));
                }
            }
        }
        Ok(())
    }
}
