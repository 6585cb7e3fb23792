//! Threads of Jitney's that a program is not to notice.
//!
//! A *bystander* takes no signal, and does not count as one of the program's threads. That matters when `main` ends with
//! `pthread_exit`: the C library then calls `exit` for the last thread to end, but a bystander may never end. Nothing
//! tells of the end of the other threads, so from then on one more bystander, the *closer*, counts them now and then
//! and calls `exit` itself. While the first thread lives there is no closer, and so no cost.

use std::cell::Cell;
use std::ffi::c_void;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::thread::Builder;
use std::time::Duration;

use super::{BlockedSignals, Forks, SignalMask, Thread, thread_count, thread_number};

/// What LLVM and a program's exit handlers expect.
const STACK_SIZE: usize = 8 << 20;

/// Their number in the low half, which may lag behind the kernel's but is never ahead, and above it a count of changes.
static CENSUS: AtomicU64 = AtomicU64::new(0);
const CHANGE: u64 = 1 << 32;
/// Their number again, which may be ahead of the kernel's: a thread is in it before it starts.
static PRESENCES: AtomicU32 = AtomicU32::new(0);

// Each holds a process ID, so that it is false in a forked child.
static WILL_HEAR_OF_MAINS_END: AtomicU32 = AtomicU32::new(0);
static HAS_CLOSER: AtomicU32 = AtomicU32::new(0);

static MAY_EXIT_RAW: AtomicBool = AtomicBool::new(false);

thread_local!(static IS_ONE: Cell<bool> = const { Cell::new(false) });

/// Whether the calling thread is one.
pub fn is_one() -> bool {
    IS_ONE.get()
}

/// For a forked child, which has none of them.
pub(super) fn forget_all() {
    CENSUS.store(u64::from(is_one()), SeqCst);
    PRESENCES.store(u32::from(is_one()), SeqCst);
}

/// Starts one, which allocates nothing unless `work` does.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    let thread = count_in(|presence| Thread::spawn(STACK_SIZE, move || presence.during(work)))?;
    listen_for_mains_end();
    if WILL_HEAR_OF_MAINS_END.load(SeqCst) != std::process::id() {
        start_closer();
    }
    Ok(thread)
}

/// Has `start` make one from a builder. The new thread does all its work in [`Presence::during`].
pub fn spawn_with<H>(start: impl FnOnce(Builder, Presence) -> io::Result<H>) -> io::Result<H> {
    count_in(|presence| start(Builder::new().name("jitney".to_owned()).stack_size(STACK_SIZE), presence))
}

fn count_in<H>(start: impl FnOnce(Presence) -> io::Result<H>) -> io::Result<H> {
    // From now on a child calls `forget_all`.
    Forks::current();
    let _inherited = BlockedSignals::new();
    PRESENCES.fetch_add(1, SeqCst);
    start(Presence(())).inspect(|_| _ = CENSUS.fetch_add(CHANGE + 1, SeqCst))
}

/// A thread's place in the count.
pub struct Presence(());

impl Presence {
    /// Gives it up when `work` ends.
    pub fn during<T>(self, work: impl FnOnce() -> T) -> T {
        IS_ONE.set(true);
        super::finally(work, || _ = CENSUS.fetch_add(CHANGE - 1, SeqCst))
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        PRESENCES.fetch_sub(1, SeqCst);
    }
}

/// Whether all threads but one are bystanders, if `/proc` says. The first thread is counted even after it has ended.
pub fn are_all_but_one() -> Option<bool> {
    let before = CENSUS.load(SeqCst);
    let threads = thread_count()?;
    Some(CENSUS.load(SeqCst) == before && threads == u64::from(before as u32) + 1)
}

/// Says that the first thread is a program's, which may end it with the `exit` system call, as freestanding code does.
/// Nothing tells of that, so from now on a bystander that would sleep for ever has to look.
pub fn expect_raw_exit() {
    MAY_EXIT_RAW.store(true, SeqCst);
}

/// Ends the process if that has happened and only bystanders are left. Otherwise gives how soon to ask again.
pub fn follow_raw_exit() -> Option<Duration> {
    if !MAY_EXIT_RAW.load(SeqCst) || WILL_HEAR_OF_MAINS_END.load(SeqCst) != std::process::id() {
        return None;
    }
    // Until the link has gone with the first thread, nothing is opened that the program could notice.
    if std::fs::metadata("/proc/self/exe").is_err()
        && are_all_but_one() == Some(true)
        && let Some(status) = status_of_first_thread()
        && WILL_HEAR_OF_MAINS_END.load(SeqCst) != 0
    {
        // SAFETY: no preconditions. The program has asked for no exit handlers.
        unsafe { libc::_exit(status) };
    }
    Some(Duration::from_millis(500))
}

/// If it has ended. After the name come its state, and as the 50th field its status in the form that `wait` gives.
fn status_of_first_thread() -> Option<i32> {
    let line = std::fs::read("/proc/self/stat").ok()?;
    let line = String::from_utf8_lossy(&line);
    let fields = Vec::from_iter(line.rsplit_once(')')?.1.split_whitespace());
    (*fields.first()? == "Z").then_some(libc::WEXITSTATUS(fields.get(49)?.parse().ok()?))
}

/// The loader usually runs this on the first thread, which a host may never use for Jitney again.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = listen_for_mains_end;

/// `pthread_exit` runs the destructors of keys, and `exit` does not.
extern "C" fn listen_for_mains_end() {
    extern "C" fn at_end(_: *mut c_void) {
        WILL_HEAR_OF_MAINS_END.store(0, SeqCst);
        if PRESENCES.load(SeqCst) != 0 {
            start_closer();
        }
    }
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let process = std::process::id();
    if thread_number() as u32 != process {
        return;
    }
    let mut key = 0;
    // SAFETY: `key` is writable, the library is never unloaded, and the value is only there to be other than null.
    unsafe {
        if let Some(key) = *KEY.get_or_init(|| (libc::pthread_key_create(&mut key, Some(at_end)) == 0).then_some(key))
            && libc::pthread_setspecific(key, std::ptr::dangling()) == 0
        {
            WILL_HEAR_OF_MAINS_END.store(process, SeqCst);
        }
    }
}

fn start_closer() {
    let process = std::process::id();
    let mask = SignalMask::current();
    if HAS_CLOSER.swap(process, SeqCst) != process
        && count_in(|presence| Thread::spawn(STACK_SIZE, move || presence.during(|| close_when_alone(mask)))).is_err()
    {
        HAS_CLOSER.store(0, SeqCst);
    }
}

/// Returns when there is no other bystander, since the C library can then do without it.
fn close_when_alone(mask: SignalMask) {
    const LONGEST_PAUSE: Duration = Duration::from_millis(100);
    let process = std::process::id();
    let is_needed = || PRESENCES.load(SeqCst) != 1;
    let mut pause = Duration::from_millis(1);
    loop {
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
        // That link goes with the first thread.
        if are_all_but_one() == Some(true) && std::fs::read_link("/proc/self/exe").is_err() {
            mask.install();
            // SAFETY: the program has no thread left that could be calling it too.
            unsafe { libc::exit(0) };
        }
        if !is_needed() {
            // Whoever starts a bystander just now has either seen this store, or is seen after it.
            HAS_CLOSER.store(0, SeqCst);
            if !is_needed() || HAS_CLOSER.swap(process, SeqCst) == process {
                return;
            }
        }
    }
}
