//! Sleeping on a word. Unlike a condition variable it has no lock, which a `fork` or a signal could catch held.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Sleeps if the word still has that value, until it is woken or the time is up. May also return for no reason.
pub fn wait(word: &AtomicU32, expected: u32, limit: Option<Duration>) {
    let limit = limit.map(|it| libc::timespec { tv_sec: it.as_secs() as _, tv_nsec: it.subsec_nanos().into() });
    let limit = limit.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: the word and the time are readable.
    unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, expected, limit) };
}

/// Wakes all who sleep on the word.
pub fn wake(word: &AtomicU32) {
    // SAFETY: no preconditions.
    unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, i32::MAX) };
}
