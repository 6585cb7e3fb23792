//! How hot code gets attention without calling anything, and the thread that gives it, the *watcher*.
//!
//! Code may be in a signal handler or on a tiny stack, and may be left for good at any instruction. So it only sets its
//! module's flag and rings, with two stores and at most one system call:
//!
//! ```text
//! flags[module % FLAG_COUNT] = 1;  rung = 1;  if (is_asleep) futex_wake(&rung);
//! ```
//!
//! Only the watcher writes `is_asleep`, so a ring that is cut short leaves nothing amiss, and code that stays hot rings
//! again. After each answer the watcher naps where no ring wakes it, and those rings cost no system call.

use std::mem::offset_of;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU32};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use crate::os::{Forks, Headroom, Thread, bystanders, futex, lock};

/// Code has its layout built in.
#[repr(C, align(8))]
pub struct Doorbell {
    rung: AtomicU32,
    is_asleep: AtomicU32,
    flags: [AtomicU8; Doorbell::FLAG_COUNT],
    is_stopping: AtomicU32,
}

impl Doorbell {
    /// Where the flags begin. Each is a byte, which whoever answers clears.
    pub const FLAGS: u64 = offset_of!(Doorbell, flags) as u64;
    /// Modules share them, so that the doorbell never grows or moves.
    pub const FLAG_COUNT: usize = 1024;

    /// The watcher's life.
    fn watch(&self, answer: impl Fn()) {
        const SHORTEST_NAP: Duration = Duration::from_micros(500);
        const LONGEST_NAP: Duration = Duration::from_millis(8);
        let mut nap = SHORTEST_NAP;
        while self.is_stopping.load(SeqCst) == 0 {
            if self.rung.swap(0, SeqCst) == 0 {
                self.sleep();
                nap = SHORTEST_NAP;
                continue;
            }
            if has_room_to_optimize() {
                answer();
            }
            futex::wait(&self.is_stopping, 0, Some(nap));
            nap = LONGEST_NAP.min(2 * nap);
        }
    }

    fn sleep(&self) {
        self.is_asleep.store(1, SeqCst);
        if self.is_stopping.load(SeqCst) == 0 {
            futex::wait(&self.rung, 0, bystanders::follow_raw_exit());
        }
        self.is_asleep.store(0, SeqCst);
    }
}

/// Whether the process's limits, as they are now, leave enough for a few threads with their stacks and arenas. What
/// those take the program would lack, and a small allocation that fails ends it. This allocates nothing.
pub fn has_room_to_optimize() -> bool {
    Headroom::of_process().has(384 << 20)
}

/// A doorbell and its thread, each made when it is first wanted.
#[derive(Default)]
pub(super) struct Watcher {
    doorbell: OnceLock<Arc<Doorbell>>,
    /// With [`Forks::as_child`] of the process that has it.
    thread: Mutex<Option<(u32, Thread)>>,
}

impl Watcher {
    /// Gives the doorbell's address. Unless this process has the thread already, it is started with `answer`.
    /// If there is no room for one, code rings in vain until the next call.
    pub fn start(&self, answer: impl Fn() + Send + 'static) -> u64 {
        let doorbell = self.doorbell.get_or_init(|| {
            let (rung, is_asleep, is_stopping) = Default::default();
            Arc::new(Doorbell { rung, is_asleep, flags: [const { AtomicU8::new(0) }; _], is_stopping })
        });
        let process = Forks::current().as_child;
        // Whoever has the lock is starting it, or was when this process was forked. Then `fork` itself may be the caller.
        let Ok(mut thread) = self.thread.try_lock() else { return Arc::as_ptr(doorbell) as u64 };
        std::mem::forget(thread.take_if(|(owner, _)| *owner != process));
        if thread.is_none() && has_room_to_optimize() {
            doorbell.is_stopping.store(0, SeqCst);
            let watched = doorbell.clone();
            *thread = bystanders::spawn(move || watched.watch(answer)).ok().map(|started| (process, started));
        }
        Arc::as_ptr(doorbell) as u64
    }

    /// Returns when the thread has ended. The doorbell stays.
    pub fn stop(&self) {
        let Some(((owner, thread), doorbell)) = lock(&self.thread).take().zip(self.doorbell.get()) else { return };
        if owner != Forks::current().as_child {
            return std::mem::forget(thread);
        }
        doorbell.is_stopping.store(1, SeqCst);
        doorbell.rung.store(1, SeqCst);
        futex::wake(&doorbell.rung);
        futex::wake(&doorbell.is_stopping);
        thread.join();
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.stop();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    /// As `baseline/x86_64/counters.rs` has code do it.
    fn ring(doorbell: &Doorbell, module: u64) {
        doorbell.flags[module as usize % Doorbell::FLAG_COUNT].store(1, SeqCst);
        doorbell.rung.store(1, SeqCst);
        if doorbell.is_asleep.load(SeqCst) != 0 {
            futex::wake(&doorbell.rung);
        }
    }

    #[test]
    fn no_ring_is_lost_whether_the_watcher_sleeps_or_naps() {
        let (watcher, (answered, answers)) = (Watcher::default(), channel());
        watcher.start(move || answered.send(()).unwrap());
        let doorbell = watcher.doorbell.get().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for module in 1000..1100 {
            std::thread::sleep(Duration::from_micros(random.u64(0..3000)));
            ring(doorbell, module);
            answers.recv_timeout(Duration::from_secs(20)).unwrap();
            assert_eq!(doorbell.flags[module as usize % Doorbell::FLAG_COUNT].swap(0, SeqCst), 1);
        }
        watcher.stop();
        assert!(answers.recv().is_err());
    }
}
