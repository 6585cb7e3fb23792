//! Best-fit allocation within one range of addresses. The bookkeeping lives outside that range.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::align_up;

/// Every piece starts and ends on a multiple of this.
const GRANULE: u64 = 16;

/// The unallocated parts of a range: holes, and the tail above the last piece.
pub(super) struct FreeSpace {
    tail: Range<u64>,
    /// Start to end. No hole touches another, or the tail.
    holes: BTreeMap<u64, u64>,
    /// The same holes as (size, start).
    by_size: BTreeSet<(u64, u64)>,
}

impl FreeSpace {
    pub fn new(range: Range<u64>) -> FreeSpace {
        FreeSpace { tail: range, holes: BTreeMap::new(), by_size: BTreeSet::new() }
    }

    /// Where `size` bytes could go. Pass the answer to [`FreeSpace::take`] to make it so.
    pub fn find(&self, size: u64, align: u64) -> Option<u64> {
        let size = size.next_multiple_of(GRANULE);
        let fits = |free: Range<u64>| Some(align_up(free.start, align)).filter(|at| at + size <= free.end);
        if self.by_size.is_empty() {
            return fits(self.tail.clone());
        }
        let smallest_hole_of = |size| self.by_size.range((size, 0)..).next().map(|&(size, start)| start..start + size);
        // The best fit may be misaligned; a hole with room for the worst padding cannot be.
        smallest_hole_of(size)
            .and_then(fits)
            .or_else(|| smallest_hole_of(size + align).and_then(fits))
            .or_else(|| fits(self.tail.clone()))
    }

    /// Allocates a free piece.
    pub fn take(&mut self, piece: Range<u64>) {
        let end = piece.end.next_multiple_of(GRANULE);
        if piece.is_empty() {
            return;
        }
        if piece.start >= self.tail.start {
            self.add_hole(self.tail.start..piece.start);
            self.tail.start = end;
        } else if let Some(hole) = self.hole_at_or_before(piece.start) {
            self.remove_hole(&hole);
            self.add_hole(hole.start..piece.start);
            self.add_hole(end..hole.end);
        }
    }

    /// Frees a piece that was taken, and returns the free range that it is now part of.
    pub fn give_back(&mut self, piece: Range<u64>) -> Range<u64> {
        let mut merged = piece.start..piece.end.next_multiple_of(GRANULE);
        if let Some(before) = self.hole_at_or_before(merged.start).filter(|hole| hole.end == merged.start) {
            self.remove_hole(&before);
            merged.start = before.start;
        }
        if merged.end == self.tail.start {
            self.tail.start = merged.start;
            return self.tail.clone();
        }
        if let Some(&end) = self.holes.get(&merged.end) {
            self.remove_hole(&(merged.end..end));
            merged.end = end;
        }
        self.add_hole(merged.clone());
        merged
    }

    /// The free parts of `range`.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let holes = self.holes.range(..range.end).rev().map(|(&start, &end)| start..end);
        std::iter::once(self.tail.clone())
            .chain(holes.take_while(move |hole| hole.end > range.start))
            .map(move |free| free.start.max(range.start)..free.end.min(range.end))
            .filter(|free| !free.is_empty())
    }

    fn hole_at_or_before(&self, address: u64) -> Option<Range<u64>> {
        self.holes.range(..=address).next_back().map(|(&start, &end)| start..end)
    }

    #[inline]
    fn add_hole(&mut self, hole: Range<u64>) {
        if !hole.is_empty() {
            self.holes.insert(hole.start, hole.end);
            self.by_size.insert((hole.end - hole.start, hole.start));
        }
    }

    fn remove_hole(&mut self, hole: &Range<u64>) {
        self.holes.remove(&hole.start);
        self.by_size.remove(&(hole.end - hole.start, hole.start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_use_agrees_with_a_map_of_granules() {
        const SPACE: Range<u64> = 4096..4096 + (64 << 10);
        let mut random = fastrand::Rng::with_seed(1);
        let mut space = FreeSpace::new(SPACE);
        let mut taken = BTreeSet::new();
        let mut live: Vec<Range<u64>> = Vec::new();
        for _ in 0..5000 {
            let size = random.u64(1..900);
            let align = 1 << random.u32(0..9);
            if let Some(start) = space.find(size, align).filter(|_| random.u32(0..5) < 3) {
                assert!(start % align == 0 && SPACE.start <= start && start + size <= SPACE.end);
                assert!((start..start + size).step_by(16).all(|granule| taken.insert(granule)));
                space.take(start..start + size);
                live.push(start..start + size);
            } else if !live.is_empty() {
                let piece = live.swap_remove(random.usize(..live.len()));
                for granule in piece.clone().step_by(16) {
                    assert!(taken.remove(&granule));
                }
                assert_eq!(taken.range(space.give_back(piece)).count(), 0);
            }
            let free: u64 = space.within(SPACE).map(|free| free.end - free.start).sum();
            assert_eq!(free + 16 * taken.len() as u64, SPACE.end - SPACE.start);
        }
        for piece in live {
            space.give_back(piece);
        }
        assert_eq!(space.within(SPACE).collect::<Vec<_>>(), [SPACE]);
    }
}
