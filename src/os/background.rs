//! Keeps work that a program knows nothing about out of the way of its `fork` and its `exit`.
//!
//! A child inherits the locks that other threads hold, but not the threads. And `exit` runs LLVM's static destructors
//! while other threads go on. So a `fork` waits for the work that holds locks, and `exit` for all of it.

use std::cell::Cell;
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

static RUNNING: AtomicUsize = AtomicUsize::new(0);
static LOCKING: AtomicUsize = AtomicUsize::new(0);
static FORKING: AtomicUsize = AtomicUsize::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// This thread's part of `RUNNING`.
    static OWN: Cell<usize> = const { Cell::new(0) };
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
    wait_until(Duration::from_secs(2), || LOCKING.load(SeqCst) == 0);
}

extern "C" fn in_parent() {
    FORKING.fetch_sub(1, SeqCst);
}

extern "C" fn in_child() {
    FORKING.store(0, SeqCst);
    LOCKING.store(0, SeqCst);
    RUNNING.store(OWN.get(), SeqCst);
}

/// Polls, for waits that are rare and where no lock can be trusted.
pub fn wait_until(limit: Duration, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() && start.elapsed() < limit {
        std::thread::sleep(Duration::from_micros(200));
    }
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
    if !is_exiting() {
        work();
    }
    OWN.set(OWN.get() - 1);
    RUNNING.fetch_sub(1, SeqCst);
}

/// Runs brief `work` that takes locks.
pub fn run_between_forks<T>(work: impl FnOnce() -> T) -> T {
    wait_until(Duration::MAX, || {
        LOCKING.fetch_add(1, SeqCst);
        let is_clear = FORKING.load(SeqCst) == 0;
        LOCKING.fetch_sub(usize::from(!is_clear), SeqCst);
        is_clear
    });
    let result = work();
    LOCKING.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1)).ok();
    result
}
