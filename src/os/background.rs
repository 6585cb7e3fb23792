//! Keeps work that a program knows nothing about out of the way of its `fork` and its `exit`.
//!
//! A child inherits the locks that other threads hold, but not the threads. And `exit` runs LLVM's static destructors
//! while other threads go on. So a `fork` waits for the work that holds locks, and `exit` for all of it.

use std::cell::Cell;
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use super::finally;

static RUNNING: AtomicUsize = AtomicUsize::new(0);
static LOCKING: AtomicUsize = AtomicUsize::new(0);
static FORKING: AtomicUsize = AtomicUsize::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// This thread's part of `RUNNING`.
    static OWN: Cell<usize> = const { Cell::new(0) };
    static HAS_WAITED_IN_VAIN: Cell<bool> = const { Cell::new(false) };
    static MAIN_THREAD_END: MainThreadEnd = const { MainThreadEnd };
}

/// `exit` destroys its thread's locals before anything else, even the statics that LLVM makes after our `atexit`.
struct MainThreadEnd;

impl Drop for MainThreadEnd {
    fn drop(&mut self) {
        before_exit();
    }
}

/// Ends the work for good. Whoever learns first that the process is exiting calls it.
pub extern "C" fn before_exit() {
    IS_EXITING.store(true, SeqCst);
    wait_until(Duration::MAX, || RUNNING.load(SeqCst) <= OWN.get());
}

/// The work may be waiting for this very thread, so there is a limit.
extern "C" fn before_fork() {
    FORKING.fetch_add(1, SeqCst);
    HAS_WAITED_IN_VAIN.set(!wait_until(Duration::from_secs(2), || LOCKING.load(SeqCst) == 0));
}

extern "C" fn in_parent() {
    FORKING.fetch_sub(1, SeqCst);
}

extern "C" fn in_child() {
    // A lock may now be held for good, so this child does no such work.
    IS_EXITING.fetch_or(HAS_WAITED_IN_VAIN.get(), SeqCst);
    FORKING.store(0, SeqCst);
    LOCKING.store(0, SeqCst);
    RUNNING.store(OWN.get(), SeqCst);
}

/// Polls, for waits that are rare and where no lock can be trusted. Says whether the condition came to hold.
pub fn wait_until(limit: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !holds() {
        if start.elapsed() >= limit {
            return false;
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    true
}

/// To be called by the threads that cause such work, before they do.
pub fn prepare() {
    static REGISTERED: Once = Once::new();
    // SAFETY: the handlers only touch atomics and sleep, and the library is never unloaded.
    REGISTERED.call_once(|| unsafe {
        libc::atexit(before_exit);
        libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
    });
    if super::thread_number() as u32 == std::process::id() {
        MAIN_THREAD_END.try_with(|_| ()).ok();
    }
}

/// Whether work should end as soon as it can.
pub fn is_exiting() -> bool {
    IS_EXITING.load(SeqCst)
}

/// Runs `work`, unless the process is exiting.
pub fn run_before_exit(work: impl FnOnce()) {
    RUNNING.fetch_add(1, SeqCst);
    OWN.set(OWN.get() + 1);
    let end = || {
        OWN.set(OWN.get() - 1);
        RUNNING.fetch_sub(1, SeqCst);
    };
    finally(|| (!is_exiting()).then(work), end);
}

/// Runs `work` that takes locks. It is brief, or calls [`let_forks_pass`] now and then.
pub fn run_between_forks<T>(work: impl FnOnce() -> T) -> T {
    hold_off_forks();
    finally(work, admit_forks)
}

/// For work of [`run_between_forks`], when it holds no lock that a child could need.
pub fn let_forks_pass() {
    if FORKING.load(SeqCst) != 0 {
        admit_forks();
        hold_off_forks();
    }
}

fn hold_off_forks() {
    wait_until(Duration::MAX, || {
        LOCKING.fetch_add(1, SeqCst);
        let is_clear = FORKING.load(SeqCst) == 0;
        LOCKING.fetch_sub(usize::from(!is_clear), SeqCst);
        is_clear
    });
}

fn admit_forks() {
    LOCKING.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1)).ok();
}
