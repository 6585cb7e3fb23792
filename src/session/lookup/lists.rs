//! A walk's two lists. Neither allocates while it is short, and both stay linear when they are long.

use smallvec::SmallVec;

use crate::session::IdMap;
use crate::session::loading::{PerImport, PerMember};
use crate::session::symbols::Definition;
use crate::session::unit::UnitId;

/// First in, first out.
pub struct WorkList<T> {
    items: SmallVec<[T; 4]>,
    /// Those before this position are taken.
    next: usize,
}

impl<T: Copy> WorkList<T> {
    pub fn of(first: T) -> Self {
        let mut items = SmallVec::new();
        items.push(first);
        WorkList { items, next: 0 }
    }

    pub fn push(&mut self, item: T) {
        self.items.push(item);
    }

    pub fn pop(&mut self) -> Option<T> {
        let item = *self.items.get(self.next)?;
        self.next += 1;
        if self.next == self.items.len() {
            self.clear();
        }
        Some(item)
    }

    pub fn clear(&mut self) {
        self.items.clear();
        self.next = 0;
    }
}

/// A unit that is not yet usable, with the definitions of its imports.
pub struct Reached {
    pub unit: UnitId,
    pub imports: PerImport<Option<Definition>>,
}

/// The units that a walk has reached, each once and in order.
#[derive(Default)]
pub struct ReachedUnits {
    list: PerMember<Reached>,
    /// The positions of all but the first few, which are quicker to search.
    later: IdMap<UnitId, usize>,
}

const SEARCHED: usize = 4;

impl ReachedUnits {
    #[inline]
    pub fn position(&self, unit: UnitId) -> Option<usize> {
        let early = self.list.iter().take(SEARCHED).position(|reached| reached.unit == unit);
        early.or_else(|| self.later.get(&unit).copied())
    }

    /// Says whether the unit is new.
    pub fn insert(&mut self, unit: UnitId) -> bool {
        let is_new = self.position(unit).is_none();
        if is_new {
            self.push(Reached { unit, imports: PerImport::new() });
        }
        is_new
    }

    pub fn set_imports(&mut self, unit: UnitId, imports: PerImport<Option<Definition>>) {
        if let Some(position) = self.position(unit) {
            self.list[position].imports = imports;
        }
    }

    pub fn retain(&mut self, keeps: impl Fn(UnitId) -> bool) {
        if self.list.iter().all(|reached| keeps(reached.unit)) {
            return;
        }
        for reached in std::mem::take(self).list {
            if keeps(reached.unit) {
                self.push(reached);
            }
        }
    }

    pub fn clear(&mut self) {
        self.list.clear();
        self.later.clear();
    }

    fn push(&mut self, reached: Reached) {
        if self.list.len() >= SEARCHED {
            self.later.insert(reached.unit, self.list.len());
        }
        self.list.push(reached);
    }
}

impl std::ops::Deref for ReachedUnits {
    type Target = [Reached];

    fn deref(&self) -> &[Reached] {
        &self.list
    }
}

#[cfg(test)]
mod tests {
    use slotmap::SlotMap;

    use super::*;

    #[test]
    fn work_comes_out_in_the_order_that_it_went_in() {
        let mut list = WorkList::of(1);
        let mut order = Vec::new();
        while let Some(node) = list.pop() {
            order.push(node);
            for child in [2 * node, 2 * node + 1].into_iter().filter(|&child| child < 20) {
                list.push(child);
            }
        }
        assert_eq!(order, Vec::from_iter(1..20));
    }

    #[test]
    fn positions_hold_on_both_sides_of_the_searched_part() {
        let mut ids = SlotMap::with_key();
        let units: Vec<UnitId> = (0..3 * SEARCHED).map(|_| ids.insert(())).collect();
        let mut reached = ReachedUnits::default();
        assert!(units.iter().all(|&unit| reached.insert(unit)));
        assert!(!units.iter().any(|&unit| reached.insert(unit)));
        reached.retain(|unit| unit != units[0]);
        for (position, &unit) in units.iter().enumerate() {
            assert_eq!(reached.position(unit), position.checked_sub(1));
        }
    }
}
