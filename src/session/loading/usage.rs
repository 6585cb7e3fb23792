//! How much memory a session has in its executor.

use crate::memory::{Block, PerSegment, Segment};

#[derive(Default)]
pub struct MemoryUse {
    loaded: PerSegment<u64>,
    /// For the groups that are being linked.
    reserved: u64,
}

/// Bytes that count against the session's limit while they are being linked.
#[derive(Default)]
pub struct Reservation {
    bytes: u64,
    /// What the session had when this was made, this included.
    pub total: u64,
}

impl MemoryUse {
    pub fn loaded(&self, segment: Segment) -> u64 {
        self.loaded[segment]
    }

    pub(super) fn reserve(&mut self, bytes: u64) -> Reservation {
        self.reserved = self.reserved.wrapping_add(bytes);
        Reservation { bytes, total: self.reserved.saturating_add(self.loaded.0.iter().sum()) }
    }

    /// Does nothing the second time.
    pub(super) fn release(&mut self, reservation: &mut Reservation) {
        self.reserved = self.reserved.wrapping_sub(std::mem::take(&mut reservation.bytes));
    }

    pub(super) fn add(&mut self, block: &Block) {
        for segment in Segment::ALL {
            self.loaded[segment] += block.size(segment);
        }
    }

    pub fn subtract(&mut self, block: &Block) {
        for segment in Segment::ALL {
            self.loaded[segment] -= block.size(segment);
        }
    }
}
