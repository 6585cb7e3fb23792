//! Which blocks JIT code holds.
//!
//! The memory itself is the process's. Blocks pass between JIT code and shared libraries in both directions, so no other
//! memory would be safe.

use std::cell::Cell;
use std::sync::Mutex;

use hashbrown::HashMap;

use crate::os::{Forks, SavedErrno, lock};

/// What an allocator has counted.
#[allow(missing_docs)]
#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub allocations: u64,
    pub allocated_bytes: u64,
    pub live_blocks: u64,
    pub live_bytes: u64,
    pub peak_bytes: u64,
}

#[derive(Clone, Copy)]
pub struct Block {
    pub size: u64,
    /// The return address of the call that made it.
    pub caller: u64,
    serial: u64,
}

pub struct Heap {
    capacity: u64,
    state: Mutex<State>,
    forks: u32,
}

#[derive(Default)]
struct State {
    blocks: HashMap<u64, Block>,
    figures: Figures,
    /// For allocations that are under way.
    reserved: u64,
}

/// Room that is held until an allocation has succeeded, failed or thrown.
pub struct Reservation<'a>(&'a Heap, u64);

impl Heap {
    pub fn new(capacity: u64) -> Heap {
        Heap { capacity, state: Mutex::default(), forks: Forks::current().as_child }
    }

    /// Does nothing for this file's own calls of `free`, or in a forked child, where the lock may be held for good.
    fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> Option<T> {
        thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
        if Forks::current().as_child != self.forks || IS_INSIDE.replace(true) {
            return None;
        }
        let _errno = SavedErrno::new();
        let result = work(&mut lock(&self.state));
        IS_INSIDE.set(false);
        Some(result)
    }

    pub fn reserve(&self, size: u64) -> Option<Reservation<'_>> {
        let fits = |state: &mut State| {
            let wanted = state.reserved.checked_add(size)?;
            (wanted.checked_add(state.figures.live_bytes)? <= self.capacity).then(|| state.reserved = wanted)
        };
        self.with(fits).unwrap_or(Some(())).map(|()| Reservation(self, size))
    }

    /// Must come before the block is freed, since another thread may then get its address.
    pub fn forget(&self, address: u64) -> Option<Block> {
        self.with(|state| state.remove(address)).flatten()
    }

    /// Undoes that.
    pub fn restore(&self, address: u64, block: Block) {
        self.with(|state| state.insert(address, block));
    }

    pub fn figures(&self) -> Figures {
        self.with(|state| Figures { live_blocks: state.blocks.len() as u64, ..state.figures }).unwrap_or_default()
    }

    pub fn live_blocks(&self) -> Vec<Block> {
        let mut blocks = self.with(|state| Vec::from_iter(state.blocks.values().copied())).unwrap_or_default();
        blocks.sort_by_cached_key(|block| block.serial);
        blocks
    }
}

impl State {
    fn remove(&mut self, address: u64) -> Option<Block> {
        let block = self.blocks.remove(&address)?;
        self.figures.live_bytes -= block.size;
        Some(block)
    }

    /// A block that is there already was freed unnoticed.
    fn insert(&mut self, address: u64, block: Block) {
        self.remove(address);
        self.blocks.insert(address, block);
        self.figures.live_bytes += block.size;
        self.figures.peak_bytes = self.figures.peak_bytes.max(self.figures.live_bytes);
    }
}

impl Reservation<'_> {
    pub fn record(mut self, address: u64, caller: u64) {
        let size = std::mem::take(&mut self.1);
        self.0.with(|state| {
            state.reserved -= size;
            state.figures.allocations += 1;
            state.figures.allocated_bytes = state.figures.allocated_bytes.saturating_add(size);
            state.insert(address, Block { size, caller, serial: state.figures.allocations });
        });
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        if self.1 > 0 {
            self.0.with(|state| state.reserved -= self.1);
        }
    }
}
