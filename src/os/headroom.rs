//! A small allocation that fails ends the process. So where one can fail, work begins only with memory to spare.

use super::{Mapping, is_memory_limited};
use crate::error::{Result, error};

/// Checks for spare memory, in a process that has a limit on it.
#[derive(Clone, Copy)]
pub struct Headroom {
    is_limited: bool,
}

impl Headroom {
    /// Reads the limits as they are now.
    pub fn of_process() -> Headroom {
        Headroom { is_limited: is_memory_limited() }
    }

    /// Fails unless that many bytes, and a margin for Jitney's own tables, can still be mapped.
    #[inline]
    pub fn require(self, bytes: u64) -> Result<()> {
        if !self.is_limited {
            return Ok(());
        }
        probe(bytes).map_err(|cause| error!(OutOfMemory, "the process is too near its limit of memory: {cause}"))
    }

    /// The same, for a caller that cannot afford an error's allocation.
    pub fn has(self, bytes: u64) -> bool {
        !self.is_limited || probe(bytes).is_ok()
    }
}

/// Gives the system what `malloc` has free.
pub fn trim_heap() {
    // SAFETY: no preconditions.
    unsafe { libc::malloc_trim(0) };
}

fn probe(bytes: u64) -> std::io::Result<()> {
    const MARGIN: u64 = 2 << 20;
    Mapping::anywhere((bytes + MARGIN).next_multiple_of(MARGIN), 1).map(drop)
}
