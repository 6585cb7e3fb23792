//! Which definition each name has, in every scope of the session.
//!
//! One hash table serves all scopes, so a private module costs no table of its own. An entry is one cache line, and
//! for a short name it holds all that the lookup of a ready symbol needs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry as Slot;
use slotmap::Key as _;
use smallvec::SmallVec;

use super::{LibraryId, ModuleId, is_sparse};
use crate::link::{Strength, Symbol};
use crate::session::unit::{UnitId, Units};

/// The namespace that a unit's symbols are defined in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Library(LibraryId),
    Private(ModuleId),
}

/// One symbol of one unit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Definition {
    pub unit: UnitId,
    pub index: u32,
}

#[derive(Default)]
pub struct SymbolTable {
    entries: HashTable<Entry>,
    hasher: RandomState,
}

pub struct Entry {
    scope: Scope,
    name: SmallVec<[u8; 16]>,
    winner: Definition,
    /// The winner's, or `NOT_READY`.
    address: u64,
    /// The other definitions, which move up if the winner is removed. Few names have any.
    #[allow(clippy::box_collection)]
    rivals: Option<Box<BTreeMap<Precedence, Definition>>>,
}

/// A symbol that really has this address merely takes the slow path.
const NOT_READY: u64 = u64::MAX;

type Key<'a> = (Scope, &'a [u8]);

/// ELF's rules as an order, least first: strong, then the largest common, then weak; among equals, the earliest.
type Precedence = (Strength, Reverse<u64>, u64, u32);

#[inline(always)]
fn hash(state: &RandomState, (scope, name): Key) -> u64 {
    let mut hasher = state.build_hasher();
    hasher.write(name);
    hasher.write_u64(match scope {
        Scope::Library(library) => library.data().as_ffi(),
        Scope::Private(module) => !module.data().as_ffi(),
    });
    hasher.finish()
}

impl Definition {
    #[inline]
    pub fn symbol(self, units: &Units) -> &Symbol {
        &units[self.unit].symbols[self.index]
    }

    pub fn name(self, units: &Units) -> &[u8] {
        units[self.unit].symbols.name(self.index)
    }

    fn key(self, units: &Units) -> Key<'_> {
        let unit = &units[self.unit];
        (unit.scope, unit.symbols.name(self.index))
    }

    fn precedence(self, units: &Units) -> Precedence {
        let unit = &units[self.unit];
        let symbol = &unit.symbols[self.index];
        let size = if symbol.strength == Strength::Common { symbol.size } else { 0 };
        (symbol.strength, Reverse(size), unit.serial, self.index)
    }

    fn address(self, units: &Units) -> u64 {
        let unit = &units[self.unit];
        // A thread-local has no one address, as the slow path explains.
        let symbol = &unit.symbols[self.index];
        if unit.state().is_usable() && !symbol.is_thread_local && !symbol.has_no_address {
            unit.address_of(self.index)
        } else {
            NOT_READY
        }
    }
}

impl Entry {
    pub fn winner(&self) -> Definition {
        self.winner
    }

    /// The winner's address, if it can be handed out.
    pub fn ready_address(&self) -> Option<u64> {
        (self.address != NOT_READY).then_some(self.address)
    }

    /// Whether the unit with this serial number has a definition that lost.
    pub fn has_rival(&self, serial: u64) -> bool {
        let weak = |index| (Strength::Weak, Reverse(0), serial, index);
        self.rivals.as_ref().is_some_and(|rivals| {
            let mut commons = rivals.keys().take_while(|rival| rival.0 < Strength::Weak);
            rivals.range(weak(0)..=weak(u32::MAX)).next().is_some() || commons.any(|rival| rival.2 == serial)
        })
    }

    /// The definitions that lost.
    pub fn rivals(&self) -> impl Iterator<Item = Definition> {
        self.rivals.iter().flat_map(|rivals| rivals.values().copied())
    }

    /// The common symbols among them.
    pub fn common_rivals(&self) -> impl Iterator<Item = Definition> {
        let rivals = self.rivals.iter().flat_map(|rivals| rivals.iter());
        rivals.take_while(|(precedence, _)| precedence.0 < Strength::Weak).map(|(_, rival)| *rival)
    }

    fn key(&self) -> Key<'_> {
        (self.scope, &self.name)
    }

    #[inline(always)]
    fn has_key(&self, (scope, name): Key) -> bool {
        if self.scope != scope || self.name.len() != name.len() {
            return false;
        }
        // Two words cover such a name, and take less than a call of `memcmp`.
        if (8..=16).contains(&name.len()) {
            return self.name.first_chunk::<8>() == name.first_chunk()
                && self.name.last_chunk::<8>() == name.last_chunk();
        }
        *self.name == *name
    }

    /// Returns the previous winner.
    fn set_winner(&mut self, units: &Units, winner: Definition) -> Definition {
        self.address = winner.address(units);
        std::mem::replace(&mut self.winner, winner)
    }
}

impl SymbolTable {
    /// The number of names.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn reserve(&mut self, additional: usize) {
        self.entries.reserve(additional, |entry| hash(&self.hasher, entry.key()));
    }

    #[inline(always)]
    pub fn find(&self, scope: Scope, name: &[u8]) -> Option<&Entry> {
        let key = (scope, name);
        self.entries.iter_hash(hash(&self.hasher, key)).find(|entry| entry.has_key(key))
    }

    pub fn winner(&self, scope: Scope, name: &[u8]) -> Option<Definition> {
        self.find(scope, name).map(Entry::winner)
    }

    /// Whether a definition is the one that its name has now.
    pub fn is_winner(&self, units: &Units, definition: Definition) -> bool {
        let (scope, name) = definition.key(units);
        self.winner(scope, name) == Some(definition)
    }

    /// Enters a definition, or returns the earlier one that it conflicts with.
    pub fn define(
        &mut self,
        units: &Units,
        new: Definition,
        is_bound: impl Fn(UnitId) -> bool,
    ) -> Result<(), Definition> {
        let key @ (scope, name) = new.key(units);
        let rehash = |entry: &Entry| hash(&self.hasher, entry.key());
        let entry = match self.entries.entry(hash(&self.hasher, key), |entry| entry.has_key(key), rehash) {
            Slot::Occupied(slot) => slot.into_mut(),
            Slot::Vacant(slot) => {
                let name = SmallVec::from_slice(name);
                let address = new.address(units);
                slot.insert(Entry { scope, name, winner: new, address, rivals: None });
                return Ok(());
            }
        };
        let old = entry.winner;
        let is_bound = is_bound(old.unit);
        let conflicts = match (old.symbol(units).strength, new.symbol(units).strength) {
            (Strength::Strong, new) => new == Strength::Strong,
            (_, Strength::Strong) => is_bound,
            (_, Strength::Common) => is_bound && new.symbol(units).size > old.symbol(units).size,
            (_, Strength::Weak) => false,
        };
        if conflicts {
            return Err(old);
        }
        let wins = !is_bound && new.precedence(units) < old.precedence(units);
        let loser = if wins { entry.set_winner(units, new) } else { new };
        entry.rivals.get_or_insert_default().insert(loser.precedence(units), loser);
        Ok(())
    }

    /// Makes an interchangeable definition the winner in place of an equal one whose unit is unbound and `is_unneeded`.
    pub fn prefer(&mut self, units: &Units, definition: Definition, is_unneeded: impl Fn(UnitId) -> bool) {
        let key = definition.key(units);
        let Some(entry) = self.entries.find_mut(hash(&self.hasher, key), |entry| entry.has_key(key)) else { return };
        let holder = &units[entry.winner.unit];
        if holder.symbols[entry.winner.index].is_interchangeable
            && !holder.state().is_bound()
            && is_unneeded(entry.winner.unit)
            && let Some(rivals) = &mut entry.rivals
            && rivals.remove(&definition.precedence(units)).is_some()
        {
            rivals.insert(entry.winner.precedence(units), entry.winner);
            entry.set_winner(units, definition);
        }
    }

    /// Puts a definition in the place of the winner of its name.
    pub fn replace(&mut self, units: &Units, winner: Definition, new: Definition) {
        if let Some(entry) =
            self.entries.find_mut(hash(&self.hasher, winner.key(units)), |entry| entry.winner == winner)
        {
            entry.set_winner(units, new);
        }
    }

    /// Records the addresses of a unit that has become usable.
    pub fn publish(&mut self, units: &Units, unit: UnitId) {
        for definition in (0..units[unit].symbols.len()).map(|index| Definition { unit, index }) {
            let its_hash = hash(&self.hasher, definition.key(units));
            if let Some(entry) = self.entries.find_mut(its_hash, |entry| entry.winner == definition) {
                entry.address = definition.address(units);
            }
        }
    }

    /// Takes a definition out, if it is in.
    pub fn withdraw(&mut self, units: &Units, definition: Definition) {
        let key = definition.key(units);
        let Ok(mut slot) = self.entries.find_entry(hash(&self.hasher, key), |entry| entry.has_key(key)) else {
            return;
        };
        let entry = slot.get_mut();
        if entry.winner != definition {
            if let Some(rivals) = &mut entry.rivals {
                rivals.remove(&definition.precedence(units));
            }
        } else if let Some((_, next)) = entry.rivals.as_mut().and_then(|rivals| rivals.pop_first()) {
            entry.set_winner(units, next);
        } else {
            slot.remove();
            self.shrink_if_sparse();
        }
    }

    fn shrink_if_sparse(&mut self) {
        if is_sparse(self.len(), self.entries.capacity()) {
            self.entries.shrink_to(2 * self.len(), |entry| hash(&self.hasher, entry.key()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::SymbolList;
    use crate::session::unit::{Unit, UnitState};

    /// Units that each define `x`, at the address of their number.
    #[derive(Default)]
    struct Contest {
        table: SymbolTable,
        units: Units,
    }

    impl Contest {
        fn scope() -> Scope {
            Scope::Library(LibraryId::default())
        }

        fn enter(&mut self, strength: Strength, size: u64, is_winner_bound: bool) -> Option<Definition> {
            let serial = self.units.len() as u64 + 1;
            let mut symbols = SymbolList::default();
            symbols.push(b"x", Symbol { strength, size, ..Symbol::absolute(serial) }).unwrap();
            let (module, library) = Default::default();
            let unit = self.units.insert(Unit::new(module, library, Self::scope(), serial, symbols, UnitState::Ready));
            let definition = Definition { unit, index: 0 };
            self.table.define(&self.units, definition, |_| is_winner_bound).ok().map(|()| definition)
        }

        fn address(&self) -> Option<u64> {
            self.table.find(Self::scope(), b"x")?.ready_address()
        }
    }

    #[test]
    fn rivals_move_up_in_elfs_order() {
        let mut contest = Contest::default();
        let entrants = [(Strength::Weak, 0), (Strength::Common, 4), (Strength::Weak, 0)];
        for (strength, size) in entrants.into_iter().chain([(Strength::Strong, 0), (Strength::Common, 8)]) {
            contest.enter(strength, size, false).unwrap();
        }
        let mut order = Vec::new();
        while let Some(winner) = contest.table.winner(Contest::scope(), b"x") {
            order.extend(contest.address());
            contest.table.withdraw(&contest.units, winner);
        }
        assert_eq!(order, [4, 5, 2, 1, 3]);
    }

    #[test]
    fn an_entry_has_only_its_own_name_at_any_length() {
        let scope = Contest::scope();
        let winner = Definition { unit: UnitId::default(), index: 0 };
        for length in 1..40 {
            let name = vec![b'a'; length];
            let entry = Entry { scope, name: name[..].into(), winner, address: NOT_READY, rivals: None };
            assert!(entry.has_key((scope, &name)));
            assert!(!entry.has_key((scope, &name[1..])));
            assert!(!entry.has_key((Scope::Private(ModuleId::default()), &name)));
            for position in 0..length {
                let mut other = name.clone();
                other[position] = b'b';
                assert!(!entry.has_key((scope, &other)), "byte {position} of {length}");
            }
        }
    }

    #[test]
    fn a_bound_definition_is_never_overridden() {
        let mut contest = Contest::default();
        contest.enter(Strength::Weak, 4, false).unwrap();
        assert!(contest.enter(Strength::Strong, 4, true).is_none());
        assert!(contest.enter(Strength::Common, 8, true).is_none());
        assert!(contest.enter(Strength::Common, 4, true).is_some());
        assert_eq!(contest.address(), Some(1));
    }
}
