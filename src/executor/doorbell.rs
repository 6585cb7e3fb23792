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
//!
//! Each session has its own flags. The bell and the watcher are the process's, since a host may have thousands of sessions.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use crate::os::{Headroom, PerProcess, Thread, bystanders, futex, lock};

/// Code has its layout built in.
#[repr(C)]
struct Bell {
    rung: AtomicU32,
    is_asleep: AtomicU32,
}

static BELL: Bell = Bell { rung: AtomicU32::new(0), is_asleep: AtomicU32::new(0) };
static WATCH: PerProcess<Watch> = PerProcess::new();

/// A session's part.
#[repr(C)]
pub struct Doorbell {
    bell: &'static Bell,
    flags: [AtomicU64; Doorbell::FLAG_COUNT / 8],
}

impl Doorbell {
    /// Where the address is that code rings at.
    pub const BELL: u64 = offset_of!(Doorbell, bell) as u64;
    /// Where the flags begin. Each is a byte, which whoever answers clears.
    pub const FLAGS: u64 = offset_of!(Doorbell, flags) as u64;
    /// Modules share them, so that the doorbell never grows or moves.
    pub const FLAG_COUNT: usize = 1024;
}

/// The watcher, which lives for as long as there is a listener.
#[derive(Default)]
struct Watch {
    /// It is locked first, and never by the watcher but in an answer.
    thread: Mutex<Option<Thread>>,
    /// By the address of the doorbell.
    listeners: Mutex<BTreeMap<u64, Arc<Listener>>>,
    is_stopping: AtomicU32,
}

struct Listener {
    doorbell: Arc<Doorbell>,
    /// It is locked while it runs, and `None` once the listener is leaving.
    answer: Mutex<Option<Box<dyn Fn() + Send>>>,
}

impl Watch {
    /// The watcher's life.
    fn run(&self) {
        const SHORTEST_NAP: Duration = Duration::from_micros(500);
        const LONGEST_NAP: Duration = Duration::from_millis(8);
        let mut nap = SHORTEST_NAP;
        while self.is_stopping.load(SeqCst) == 0 {
            if BELL.rung.swap(0, SeqCst) == 0 {
                self.sleep();
                nap = SHORTEST_NAP;
                continue;
            }
            if has_room_to_optimize() {
                self.answer();
            }
            futex::wait(&self.is_stopping, 0, Some(nap));
            nap = LONGEST_NAP.min(2 * nap);
        }
    }

    fn answer(&self) {
        let has_flag = |listener: &&Arc<Listener>| listener.doorbell.flags.iter().any(|word| word.load(SeqCst) != 0);
        let flagged = Vec::from_iter(lock(&self.listeners).values().filter(has_flag).cloned());
        for listener in flagged {
            lock(&listener.answer).iter().for_each(|answer| answer());
        }
    }

    fn sleep(&self) {
        BELL.is_asleep.store(1, SeqCst);
        if self.is_stopping.load(SeqCst) == 0 {
            futex::wait(&BELL.rung, 0, bystanders::follow_raw_exit());
        }
        BELL.is_asleep.store(0, SeqCst);
    }
}

/// Whether the process's limits, as they are now, leave enough for a few threads with their stacks and arenas. What
/// those take the program would lack, and a small allocation that fails ends it. This allocates nothing.
pub fn has_room_to_optimize() -> bool {
    Headroom::of_process().has(384 << 20)
}

/// A session's claim on the watcher, and its doorbell once that is wanted.
#[derive(Default)]
pub(super) struct Watcher(OnceLock<Arc<Doorbell>>);

impl Watcher {
    /// Gives the doorbell's address. Unless this process listens to it already, `answer` is called for its rings from now on.
    /// If there is no room for a thread, code rings in vain until the next call.
    pub fn start(&self, answer: impl Fn() + Send + 'static) -> u64 {
        let doorbell =
            self.0.get_or_init(|| Arc::new(Doorbell { bell: &BELL, flags: [const { AtomicU64::new(0) }; _] }));
        let (address, watch) = (Arc::as_ptr(doorbell) as u64, WATCH.get());
        let mut thread = lock(&watch.thread);
        let listener = || Arc::new(Listener { doorbell: doorbell.clone(), answer: Mutex::new(Some(Box::new(answer))) });
        lock(&watch.listeners).entry(address).or_insert_with(listener);
        if thread.is_none() && has_room_to_optimize() {
            watch.is_stopping.store(0, SeqCst);
            *thread = bystanders::spawn(|| watch.run()).ok();
        }
        address
    }

    /// Returns when no answer is under way, and if this was the last listener, when the thread has ended. The doorbell stays.
    pub fn stop(&self) {
        let Some(doorbell) = self.0.get() else { return };
        let (address, watch) = (Arc::as_ptr(doorbell) as u64, WATCH.get());
        let Some(listener) = lock(&watch.listeners).get(&address).cloned() else { return };
        lock(&listener.answer).take();
        let mut thread = lock(&watch.thread);
        lock(&watch.listeners).remove(&address);
        if let Some(thread) = thread.take_if(|_| lock(&watch.listeners).is_empty()) {
            watch.is_stopping.store(1, SeqCst);
            BELL.rung.store(1, SeqCst);
            futex::wake(&BELL.rung);
            futex::wake(&watch.is_stopping);
            thread.join();
        }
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
    fn ring(doorbell: &Doorbell) {
        doorbell.flags[100].store(1, SeqCst);
        doorbell.bell.rung.store(1, SeqCst);
        if doorbell.bell.is_asleep.load(SeqCst) != 0 {
            futex::wake(&doorbell.bell.rung);
        }
    }

    #[test]
    fn no_ring_is_lost_or_misdirected_whether_the_watcher_sleeps_or_naps() {
        let (watchers, (answered, answers)) = (<[Arc<Watcher>; 3]>::default(), channel());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let which = random.usize(..3);
            let (watcher, answered) = (watchers[which].clone(), answered.clone());
            watchers[which].start(move || {
                watcher.0.get().unwrap().flags[100].store(0, SeqCst);
                answered.send(which).unwrap();
            });
            std::thread::sleep(Duration::from_micros(random.u64(0..3000)));
            ring(watchers[which].0.get().unwrap());
            assert_eq!(answers.recv_timeout(Duration::from_secs(20)), Ok(which));
            watchers[random.usize(..3)].stop();
        }
        watchers.iter().for_each(|watcher| watcher.stop());
        drop(answered);
        assert!(answers.recv().is_err());
    }
}
