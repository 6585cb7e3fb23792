//! What must happen between writing code and running it.
//!
//! On AArch64 a store does not reach the instruction cache, and a core may have fetched what was at an address before.
//! So the writer first flushes the range, which acts on every core's cache, and then makes every core discard what it has
//! fetched. Only after that may the address be published. Code is never changed later: a stub is redirected by a store
//! to its slot, which is data.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use super::{SavedErrno, cpu};

/// The first step. Free on CPUs whose caches are coherent.
pub fn flush_instruction_cache(code: Range<u64>) {
    unsafe extern "C" {
        fn __clear_cache(start: *mut c_void, end: *mut c_void);
    }
    // SAFETY: cache maintenance changes no memory.
    unsafe { __clear_cache(code.start as *mut c_void, code.end as *mut c_void) };
}

/// The second step, which interrupts those of the process's threads that are running. It is a full memory barrier on
/// each too. A kernel or a sandbox may have no way to do it, and then the flush has to do.
pub fn synchronize_cores() {
    /// Each with the command that allows it. The second is older, and promises only the barrier, but its interrupt has
    /// the same effect.
    const COMMANDS: [(c_int, c_int); 2] = [
        (libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE, libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE),
        (libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED, libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED),
    ];
    if cpu::HAS_COHERENT_FETCH {
        return;
    }
    let _errno = SavedErrno::new();
    // SAFETY: the call takes no memory.
    let succeeds = |command: c_int| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } == 0;
    for (barrier, registration) in COMMANDS {
        if succeeds(barrier) || (succeeds(registration) && succeeds(barrier)) {
            return;
        }
    }
}
