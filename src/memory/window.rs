//! Placing memory where its code can reach what it refers to.

use crate::error::{Result, error};
use crate::os::Mapping;

/// The addresses that a piece of memory may occupy.
#[allow(missing_docs)]
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Window {
    pub start: u64,
    pub end: u64,
}

impl Window {
    /// No constraint.
    pub const ANYWHERE: Window = Window { start: 0, end: u64::MAX };

    /// If a huge reservation does not fit, only this much of its start must be inside. Compilers reach the rest by other means.
    const CONSTRAINED_SIZE: u64 = 512 << 20;

    /// Everything within `reach` bytes of `address`.
    pub fn around(address: u64, reach: u64) -> Window {
        Window { start: address.saturating_sub(reach), end: address.saturating_add(reach) }
    }

    /// What both windows allow, if anything.
    pub fn intersection(self, other: Window) -> Option<Window> {
        let both = Window { start: self.start.max(other.start), end: self.end.min(other.end) };
        (both.start < both.end).then_some(both)
    }

    /// Whether `size` bytes at `start` are acceptable.
    pub fn holds(self, start: u64, size: u64) -> bool {
        self.start <= start && start.saturating_add(size.min(Self::CONSTRAINED_SIZE)) <= self.end
    }

    /// Maps private, writable pages inside the window. `size` is whole pages and `align` a power of two.
    pub(super) fn map(self, size: u64, align: u64) -> Result<Mapping> {
        let anywhere = Mapping::anywhere(size, align)
            .map_err(|cause| error!(OutOfMemory, "cannot map {size} bytes of memory: {cause}"))?;
        if self.holds(anywhere.range().start, size) {
            return Ok(anywhere);
        }
        drop(anywhere);
        self.places(size, align).find_map(|start| Mapping::at(start, size)).ok_or_else(|| {
            error!(OutOfMemory, "cannot map {size} bytes: no free addresses from {:#x} to {:#x}", self.start, self.end)
        })
    }

    /// A bounded list of places to try. The middle is nearest to the targets. Below it comes first, because above
    /// a program its heap grows, and above the libraries the stack.
    fn places(self, size: u64, align: u64) -> impl Iterator<Item = u64> {
        const TRIES_EACH_WAY: u64 = 2048;
        const SMALLEST_STEP: u64 = 1 << 20;
        let step = SMALLEST_STEP.max(align);
        let middle = self.start.midpoint(self.end) / step * step;
        let below = (1..=TRIES_EACH_WAY).filter_map(move |count| middle.checked_sub(count.checked_mul(step)?));
        let above = (0..TRIES_EACH_WAY).rev().filter_map(move |count| middle.checked_add(count.checked_mul(step)?));
        let inside = below.clone().chain(above.clone()).filter(move |start| start.saturating_add(size) <= self.end);
        // What sticks out begins just above the middle if it can, which leaves room for small neighbours.
        let sticking_out = above.rev().chain(below).filter(move |start| start.saturating_add(size) > self.end);
        inside.chain(sticking_out).filter(move |&start| start != 0 && self.holds(start, size))
    }
}
