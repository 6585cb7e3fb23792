//! The session's lock: a reader-writer lock with a faster way in for the lookup of a ready symbol.
//!
//! Readers of an ordinary lock all write to its one cache line, so two threads look up no faster than one. A lock for
//! each thread would cure that, but a writer would have to take them all. Here a brief reader only raises a flag on a
//! line of its own and then checks for a writer. A writer raises its flag and then waits until the readers' are down.
//! Each side stores before it loads, so at least one sees the other. A reader that does takes the ordinary lock.
//!
//! No thread owns a flag. One that finds its flag raised by another uses the next from then on, so busy threads spread
//! out, and a thread that ends has nothing to give back.

use std::cell::{Cell, UnsafeCell};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use crate::os::without_cancellation;

/// How many brief readers there can be at once. A writer has to look at every flag.
const READER_FLAGS: usize = 8;

thread_local!(static CHOSEN_FLAG: Cell<usize> = const { Cell::new(0) });

/// Like `RwLock`, it is not reentrant, and stays held in a forked child if another thread held it. It is never
/// poisoned, since a panic was already reported as an error by the call that it ended.
pub struct StateLock<T> {
    lock: RwLock<()>,
    is_writing: CachePadded<AtomicBool>,
    is_reading: [CachePadded<AtomicBool>; READER_FLAGS],
    value: UnsafeCell<T>,
}

// SAFETY: it gives access as `RwLock` does.
unsafe impl<T: Send + Sync> Sync for StateLock<T> {}

pub struct BriefGuard<'a, T> {
    owner: &'a StateLock<T>,
    _flag: Raised<'a>,
}

pub struct ReadGuard<'a, T> {
    owner: &'a StateLock<T>,
    _lock: RwLockReadGuard<'a, ()>,
}

pub struct WriteGuard<'a, T> {
    owner: &'a StateLock<T>,
    /// Dropped before the lock is.
    _flag: Raised<'a>,
    _lock: RwLockWriteGuard<'a, ()>,
}

struct Raised<'a>(&'a AtomicBool);

impl Drop for Raised<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.store(false, Ordering::Release);
    }
}

impl<T> StateLock<T> {
    pub fn new(value: T) -> Self {
        let (lock, is_writing, is_reading) = Default::default();
        StateLock { lock, is_writing, is_reading, value: UnsafeCell::new(value) }
    }

    /// For work that is brief and never blocks, since a writer polls until it ends. Gives `None` if the caller has
    /// to use [`StateLock::read`].
    #[inline(always)]
    pub fn read_briefly(&self) -> Option<BriefGuard<'_, T>> {
        let chosen = CHOSEN_FLAG.get() % READER_FLAGS;
        let flag = &self.is_reading[chosen];
        if flag.swap(true, Ordering::SeqCst) {
            CHOSEN_FLAG.set(chosen + 1);
            return None;
        }
        let guard = BriefGuard { owner: self, _flag: Raised(flag) };
        if self.is_writing.load(Ordering::SeqCst) {
            return None;
        }
        Some(guard)
    }

    pub fn read(&self) -> ReadGuard<'_, T> {
        ReadGuard { owner: self, _lock: self.lock.read().unwrap_or_else(PoisonError::into_inner) }
    }

    pub fn write(&self) -> WriteGuard<'_, T> {
        let lock = self.lock.write().unwrap_or_else(PoisonError::into_inner);
        self.is_writing.store(true, Ordering::SeqCst);
        for flag in &self.is_reading {
            if flag.load(Ordering::SeqCst) {
                wait_until_down(flag);
            }
        }
        WriteGuard { owner: self, _flag: Raised(&self.is_writing), _lock: lock }
    }
}

/// A reader that stays for long has lost its core, perhaps to this very thread.
#[cold]
fn wait_until_down(flag: &AtomicBool) {
    const SPINS: u32 = 200;
    let mut polls = 0;
    while flag.load(Ordering::SeqCst) {
        if polls < SPINS {
            polls += 1;
            std::hint::spin_loop();
        } else {
            // Sleeping is a cancellation point, and locking is none.
            without_cancellation(|| std::thread::sleep(Duration::from_micros(20)));
        }
    }
}

impl<T> Deref for BriefGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: there was no writer when the flag was raised, and the next waits for the flag.
        unsafe { &*self.owner.value.get() }
    }
}

impl<T> Deref for ReadGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: every writer takes the lock that this holds.
        unsafe { &*self.owner.value.get() }
    }
}

impl<T> Deref for WriteGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this keeps out other writers and both kinds of reader.
        unsafe { &*self.owner.value.get() }
    }
}

impl<T> DerefMut for WriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as above.
        unsafe { &mut *self.owner.value.get() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_brief_reader_and_a_writer_keep_each_other_out() {
        let lock = StateLock::new(0);
        let writer = lock.write();
        assert_eq!(lock.read_briefly().map(|value| *value), None);
        drop(writer);
        let has_written = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let was_disturbed = lock.read_briefly().map(|_guard| {
                scope.spawn(|| {
                    *lock.write() += 1;
                    has_written.store(true, Ordering::SeqCst);
                });
                while !lock.is_writing.load(Ordering::SeqCst) && !has_written.load(Ordering::SeqCst) {
                    std::thread::yield_now();
                }
                std::thread::sleep(Duration::from_millis(20));
                has_written.load(Ordering::SeqCst)
            });
            assert_eq!(was_disturbed, Some(false));
        });
        assert_eq!(lock.read_briefly().map(|value| *value), Some(1));
    }

    #[test]
    fn readers_that_meet_move_apart_until_every_flag_is_raised() {
        let lock = StateLock::new(0);
        let enter = || (0..READER_FLAGS).find_map(|_| lock.read_briefly());
        let mut readers: Vec<_> = (0..READER_FLAGS).map_while(|_| enter()).collect();
        assert_eq!(readers.len(), READER_FLAGS);
        assert!(enter().is_none());
        readers.remove(3);
        assert!(enter().is_some());
    }

    #[test]
    fn no_reader_sees_half_a_change() {
        let lock = StateLock::new([0u64; 32]);
        let is_whole = |words: &[u64; 32]| words.iter().all(|word| std::hint::black_box(*word) == words[0]);
        std::thread::scope(|scope| {
            for _ in 0..READER_FLAGS + 2 {
                scope.spawn(|| {
                    for round in 0..20_000 {
                        if round % 50 == 0 {
                            for word in lock.write().iter_mut() {
                                *word += 1;
                            }
                        }
                        assert!(lock.read_briefly().map_or_else(|| is_whole(&lock.read()), |words| is_whole(&words)));
                    }
                });
            }
        });
        assert_eq!(*lock.read(), [400 * (READER_FLAGS as u64 + 2); 32]);
    }
}
