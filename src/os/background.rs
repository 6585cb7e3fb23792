//! Keeps work that a program knows nothing about out of the way of its `fork` and its `exit`.
//!
//! A child inherits the locks that other threads hold, but not the threads. So a `fork` waits for the work that takes
//! the session's locks, such as linking, which is brief. It never waits for the optimizer. If LLVM was at work in this
//! process, the child may have inherited one of its locks, and does not use it in the background.
//!
//! `exit` runs LLVM's static destructors while other threads go on. So it ends the work, and [`super::freeze`] stops the
//! threads of ours that are in the middle of a pass.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::thread::LocalKey;
use std::time::{Duration, Instant};

use super::{Library, finally, find_global_symbol, freeze, futex};

/// The longest that ending a session or the process waits for work that can be left behind.
pub const GRACE: Duration = Duration::from_millis(25);
/// Work that is brief may still be starved, or be waiting in a callback for the very thread that waits for it.
const PATIENCE: Duration = Duration::from_secs(2);

/// The threads that are doing some kind of work. A thread that is in it several times over counts once.
struct Activity {
    threads: AtomicUsize,
    is_own: &'static LocalKey<Cell<bool>>,
}

static TASKS: Activity = Activity { threads: AtomicUsize::new(0), is_own: &IS_IN_TASK };
static LOCKING: Activity = Activity { threads: AtomicUsize::new(0), is_own: &IS_LOCKING };
static IN_LLVM: Activity = Activity { threads: AtomicUsize::new(0), is_own: &IS_IN_LLVM };

static FORKING: AtomicUsize = AtomicUsize::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
static MAY_LACK_LOCKS: AtomicBool = AtomicBool::new(false);
static MAY_LACK_LLVM: AtomicBool = AtomicBool::new(false);
/// Changes whenever a condition of [`wait_for`] may have.
static NEWS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static IS_IN_TASK: Cell<bool> = const { Cell::new(false) };
    static IS_LOCKING: Cell<bool> = const { Cell::new(false) };
    static IS_IN_LLVM: Cell<bool> = const { Cell::new(false) };
    static HAS_WAITED_IN_VAIN: Cell<bool> = const { Cell::new(false) };
    static MAIN_THREAD_END: MainThreadEnd = const { MainThreadEnd };
}

impl Activity {
    /// Says whether this thread is in it, and returns what was said before.
    fn set(&self, is_in: bool) -> bool {
        let was_in = self.is_own.replace(is_in);
        match (was_in, is_in) {
            (false, true) => _ = self.threads.fetch_add(1, SeqCst),
            (true, false) => _ = self.threads.fetch_sub(1, SeqCst),
            _ => {}
        }
        was_in
    }

    fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        let was_in = self.set(true);
        finally(work, || _ = self.set(was_in))
    }

    fn has_others(&self) -> bool {
        self.threads.load(SeqCst) > usize::from(self.is_own.get())
    }

    fn forget_others(&self) {
        self.threads.store(self.is_own.get().into(), SeqCst);
    }
}

/// `exit` destroys its thread's locals before anything else, even what the host registers after our `atexit`.
struct MainThreadEnd;

impl Drop for MainThreadEnd {
    fn drop(&mut self) {
        before_exit();
    }
}

/// Ends the work for good. Whoever learns first that the process is exiting calls it.
pub extern "C" fn before_exit() {
    if IS_EXITING.swap(true, SeqCst) {
        return;
    }
    announce();
    // A hook had better end by itself, since it may hold a lock of the host's.
    wait_until(GRACE, || !TASKS.has_others());
    let are_stopped = |activity: &Activity| {
        freeze::try_all();
        !activity.has_others()
    };
    wait_until(GRACE / 4, || are_stopped(&TASKS));
    // This takes long only for a thread of the host's, which has to get to the end of a pass.
    wait_until(5 * PATIENCE, || are_stopped(&IN_LLVM));
}

/// For a thread that is being frozen.
pub(super) fn leave_for_good() {
    TASKS.set(false);
    IN_LLVM.set(false);
}

extern "C" fn before_fork() {
    FORKING.fetch_add(1, SeqCst);
    HAS_WAITED_IN_VAIN.set(!wait_until(PATIENCE, || !LOCKING.has_others()));
}

extern "C" fn in_parent() {
    FORKING.fetch_sub(1, SeqCst);
}

extern "C" fn in_child() {
    MAY_LACK_LOCKS.fetch_or(HAS_WAITED_IN_VAIN.get(), SeqCst);
    MAY_LACK_LLVM.fetch_or(IN_LLVM.has_others(), SeqCst);
    FORKING.store(0, SeqCst);
    for activity in [&TASKS, &LOCKING, &IN_LLVM] {
        activity.forget_others();
    }
    freeze::forget_all();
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

/// Sleeps until `find` gives something. It looks again after each [`announce`], and otherwise now and then.
pub fn wait_for<T>(mut find: impl FnMut() -> Option<T>) -> T {
    const PAUSE: Duration = Duration::from_millis(100);
    loop {
        let seen = NEWS.load(SeqCst);
        match find() {
            Some(found) => return found,
            None => admitting_forks(|| futex::wait(&NEWS, seen, Some(PAUSE))),
        }
    }
}

/// Has every [`wait_for`] look again.
pub fn announce() {
    NEWS.fetch_add(1, SeqCst);
    futex::wake(&NEWS);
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

/// Whether this is a forked child in which a session's lock may be held for good.
pub fn may_lack_locks() -> bool {
    MAY_LACK_LOCKS.load(SeqCst)
}

/// The same for a lock of LLVM's.
pub fn may_lack_llvm() -> bool {
    MAY_LACK_LLVM.load(SeqCst)
}

/// Runs `work`, unless the process is exiting. `exit` gives it a moment to end.
pub fn run_task(work: impl FnOnce()) {
    TASKS.during(|| (!is_exiting() && !may_lack_locks()).then(work));
}

/// Keeps [`before_exit`] ahead of a library's static destructors, on whichever thread calls `exit`. Handlers run last to
/// first, and LLVM makes statics as it needs them, so ours is registered again after each. Call this once.
pub fn stay_ahead_of(library: &Library) {
    type Register = unsafe extern "C" fn(usize, usize, usize) -> c_int;
    static REGISTER: AtomicU64 = AtomicU64::new(0);
    unsafe extern "C" fn register_both(destructor: usize, object: usize, owner: usize) -> c_int {
        // SAFETY: it is the C library's function, which gets the library's own call and then one for `before_exit`.
        run_between_forks(|| unsafe {
            let register = std::mem::transmute::<u64, Register>(REGISTER.load(SeqCst));
            let status = register(destructor, object, owner);
            register(before_exit as *const () as usize, 0, 0);
            status
        })
    }
    let name = c"__cxa_atexit";
    let Some(register) = find_global_symbol(name) else { return };
    REGISTER.store(register, SeqCst);
    // SAFETY: the replacement does what the function does, and Jitney is never unloaded.
    unsafe {
        for reference in library.references().filter(|reference| reference.name == name) {
            reference.bind(register_both as *const () as u64).ok();
        }
        libc::atexit(before_exit);
    }
}

/// Runs `work`, which uses LLVM, unless the process is exiting. `exit` goes on only when it has ended or is frozen.
pub fn run_in_llvm<T>(work: impl FnOnce() -> T) -> Option<T> {
    IN_LLVM.during(|| (!is_exiting()).then(|| admitting_forks(|| freeze::allowing(work))))
}

/// The same for an LLVM that only the host can call. It is never frozen, since the host's destructors may wait for it.
pub fn run_in_hosts_llvm<T>(work: impl FnOnce() -> T) -> Option<T> {
    static REGISTERED: Once = Once::new();
    let outcome = IN_LLVM.during(|| (!is_exiting()).then(|| admitting_forks(work)));
    // LLVM has made its statics by now, and handlers run last to first.
    // SAFETY: as in `prepare`.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(before_exit) });
    outcome
}

/// Runs `work` that takes locks. It is brief, apart from what it does in [`admitting_forks`].
pub fn run_between_forks<T>(work: impl FnOnce() -> T) -> T {
    let was_locking = hold_off_forks();
    finally(work, || _ = LOCKING.set(was_locking))
}

/// For a part of such work that may take long, and holds no lock that a child could need.
pub fn admitting_forks<T>(work: impl FnOnce() -> T) -> T {
    let was_locking = LOCKING.set(false);
    finally(work, || _ = was_locking.then(hold_off_forks))
}

/// Returns whether this thread was doing so already.
fn hold_off_forks() -> bool {
    if LOCKING.set(true) {
        return true;
    }
    while FORKING.load(SeqCst) != 0 {
        LOCKING.set(false);
        wait_until(Duration::MAX, || FORKING.load(SeqCst) == 0);
        LOCKING.set(true);
    }
    false
}
