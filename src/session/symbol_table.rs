//! Which definition each name has, in every scope of the session.
//!
//! One hash table serves all scopes, so a private module costs no table of its own. Names stay in their units.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::BuildHasher;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry as Slot;

use super::state::{UnitId, Units};
use super::unit::Scope;
use crate::link::Strength;

/// One symbol of one unit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Definition {
    pub unit: UnitId,
    pub index: u32,
}

#[derive(Default)]
pub struct SymbolTable {
    entries: HashTable<Entry>,
    hasher: foldhash::fast::RandomState,
}

struct Entry {
    hash: u64,
    winner: Definition,
    /// The other definitions, which move up if the winner is removed. Few names have any.
    #[allow(clippy::box_collection)]
    rivals: Option<Box<BTreeMap<Precedence, Definition>>>,
}

/// ELF's rules as an order, least first: strong, then the largest common, then weak; among equals, the earliest.
type Precedence = (Strength, Reverse<u64>, u64, u32);

impl Definition {
    fn key(self, units: &Units) -> (Scope, &[u8]) {
        let unit = &units[self.unit];
        (unit.scope, unit.symbols.name(self.index))
    }

    fn precedence(self, units: &Units) -> Precedence {
        let unit = &units[self.unit];
        let symbol = &unit.symbols[self.index];
        let size = if symbol.strength == Strength::Common { symbol.size } else { 0 };
        (symbol.strength, Reverse(size), unit.serial, self.index)
    }
}

impl SymbolTable {
    /// The number of names.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn reserve(&mut self, additional: usize) {
        self.entries.reserve(additional, |entry| entry.hash);
    }

    /// The definition that a name has now.
    #[inline]
    pub fn find(&self, units: &Units, scope: Scope, name: &[u8]) -> Option<Definition> {
        let (hash, matches) = self.probe(units, (scope, name));
        self.entries.find(hash, matches).map(|entry| entry.winner)
    }

    /// Enters a definition, or returns the earlier one that it conflicts with.
    pub fn define(&mut self, units: &Units, new: Definition) -> Result<(), Definition> {
        let (hash, matches) = self.probe(units, new.key(units));
        let entry = match self.entries.entry(hash, matches, |entry| entry.hash) {
            Slot::Occupied(slot) => slot.into_mut(),
            Slot::Vacant(slot) => {
                slot.insert(Entry { hash, winner: new, rivals: None });
                return Ok(());
            }
        };
        let old = entry.winner;
        let symbol = |definition: Definition| units[definition.unit].symbols[definition.index];
        let is_bound = units[old.unit].stage.is_bound();
        let conflicts = match (symbol(old).strength, symbol(new).strength) {
            (Strength::Strong, new) => new == Strength::Strong,
            (_, Strength::Strong) => is_bound,
            (_, Strength::Common) => is_bound && symbol(new).size > symbol(old).size,
            (_, Strength::Weak) => false,
        };
        if conflicts {
            return Err(old);
        }
        let wins = !is_bound && new.precedence(units) < old.precedence(units);
        let loser = if wins { std::mem::replace(&mut entry.winner, new) } else { new };
        entry.rivals.get_or_insert_default().insert(loser.precedence(units), loser);
        Ok(())
    }

    /// Takes a definition out, if it is in.
    pub fn withdraw(&mut self, units: &Units, definition: Definition) {
        let (hash, matches) = self.probe(units, definition.key(units));
        let Ok(mut slot) = self.entries.find_entry(hash, matches) else { return };
        let Entry { winner, rivals, .. } = slot.get_mut();
        if *winner != definition {
            rivals.as_mut().and_then(|rivals| rivals.remove(&definition.precedence(units)));
        } else if let Some((_, next)) = rivals.as_mut().and_then(|rivals| rivals.pop_first()) {
            *winner = next;
        } else {
            slot.remove();
            self.shrink_if_sparse();
        }
    }

    fn shrink_if_sparse(&mut self) {
        const WORTH_RETURNING: usize = 4096;
        if self.entries.capacity() > WORTH_RETURNING.max(8 * self.len()) {
            self.entries.shrink_to(2 * self.len(), |entry| entry.hash);
        }
    }

    #[inline]
    fn probe<'a>(&self, units: &'a Units, key: (Scope, &'a [u8])) -> (u64, impl Fn(&Entry) -> bool + use<'a>) {
        let hash = self.hasher.hash_one(key);
        (hash, move |entry: &Entry| entry.hash == hash && entry.winner.key(units) == key)
    }
}
