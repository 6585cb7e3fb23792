//! A set of blocks of memory, as one bit for each address at which one could begin.
//!
//! It is consulted inside `malloc` and `free`, on any thread and across `fork`, so it takes no lock. The bits are the
//! leaves of a tree like a page table, whose nodes are made on demand and never freed. A bit needs no ordering
//! of its own: a thread asks only about a block that has been handed to it, which orders all that came before.

use std::alloc::{Layout, handle_alloc_error};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use crate::os::Mapping;

/// No allocator aligns a block to less.
const GRANULE: usize = 8;
/// The entries of a node. Three levels cover 48 bits of address.
const FAN_OUT: usize = 1 << 13;

type Leaf = [AtomicU64; FAN_OUT];
type Branch = [AtomicPtr<Leaf>; FAN_OUT];

pub struct BlockSet([AtomicPtr<Branch>; FAN_OUT]);

/// The index at each level, and the bit.
#[inline]
fn path(block: usize) -> ([usize; 3], u64) {
    let word = block / GRANULE / 64;
    let bit = block / GRANULE % 64;
    ([word / FAN_OUT / FAN_OUT, word / FAN_OUT, word].map(|index| index % FAN_OUT), 1 << bit)
}

impl BlockSet {
    pub const fn new() -> BlockSet {
        BlockSet([const { AtomicPtr::new(null_mut()) }; FAN_OUT])
    }

    #[inline]
    pub fn insert(&self, block: usize) {
        let ([top, middle, word], bit) = path(block);
        // SAFETY: zeros are a valid node of either kind.
        let leaf = unsafe { child_or_new(&child_or_new(&self.0[top])[middle]) };
        leaf[word].fetch_or(bit, Relaxed);
    }

    #[inline]
    pub fn remove(&self, block: usize) {
        if let Some((word, bit)) = self.place_of(block) {
            word.fetch_and(!bit, Relaxed);
        }
    }

    #[inline]
    pub fn contains(&self, block: usize) -> bool {
        self.place_of(block).is_some_and(|(word, bit)| word.load(Relaxed) & bit != 0)
    }

    #[inline]
    fn place_of(&self, block: usize) -> Option<(&AtomicU64, u64)> {
        let ([top, middle, word], bit) = path(block);
        Some((&child(&child(&self.0[top])?[middle])?[word], bit))
    }
}

#[inline]
fn child<Node>(entry: &AtomicPtr<Node>) -> Option<&Node> {
    // SAFETY: an entry is null, or a node that is never freed.
    unsafe { entry.load(Acquire).as_ref() }
}

/// # Safety
/// Zeros are a valid `Node`.
#[inline]
unsafe fn child_or_new<Node>(entry: &AtomicPtr<Node>) -> &Node {
    child(entry).unwrap_or_else(|| {
        // Few of its pages are ever touched, but `calloc` would clear them all.
        let layout = Layout::new::<Node>();
        let pages = Mapping::anywhere(layout.size() as u64, 1).unwrap_or_else(|_| handle_alloc_error(layout));
        let new = pages.range().start as *mut Node;
        // Of two nodes that are made at once, the one that was never shared is unmapped.
        let node = entry.compare_exchange(null_mut(), new, AcqRel, Acquire).err().unwrap_or_else(|| {
            std::mem::forget(pages);
            new
        });
        // SAFETY: the caller's promise, and it stays mapped.
        unsafe { &*node }
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn agrees_with_a_hash_set() {
        static SET: BlockSet = BlockSet::new();
        let mut random = fastrand::Rng::with_seed(1);
        let mut model = HashSet::new();
        // Neighbours on both sides of the edge of a word, a leaf, a branch and the address space.
        let edges = [1 << 9, 1 << 22, 1 << 35, 3 << 35, (1 << 47) - 256];
        for _ in 0..20_000 {
            let block = edges[random.usize(..edges.len())] - 256 + GRANULE * random.usize(..64);
            assert_eq!(SET.contains(block), model.contains(&block), "{block:#x}");
            if random.bool() {
                SET.insert(block);
                model.insert(block);
            } else {
                SET.remove(block);
                model.remove(&block);
            }
        }
    }
}
