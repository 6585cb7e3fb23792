//! Stops threads of ours for good, where that does no harm, because the process is exiting.
//!
//! One of LLVM's passes may take minutes and cannot be cut short, and it would crash on what `exit` destroys. So its
//! thread is sent a signal whose handler never returns. In the C library the thread may hold a lock that `exit` needs,
//! such as `malloc`'s, so the handler stays only if it has interrupted LLVM's own code. Otherwise it is sent again.
//!
//! The signal is one that Linux never sends and programs do not use. Its handler is installed only during `exit`.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::background::{self, run_between_forks};
use super::{bystanders, cpu, finally, lock, thread_number};

const SIGNAL: c_int = libc::SIGSTKFLT;

/// The threads that may be frozen, by the kernel's numbers.
static THREADS: Mutex<Vec<i32>> = Mutex::new(Vec::new());
static CODE_START: AtomicU64 = AtomicU64::new(0);
static CODE_END: AtomicU64 = AtomicU64::new(0);

thread_local!(static IS_LISTED: Cell<bool> = const { Cell::new(false) });

/// Says where LLVM's code is.
pub fn allow_within(code: Range<u64>) {
    CODE_START.store(code.start, SeqCst);
    CODE_END.store(code.end, SeqCst);
}

/// Runs `work`, during which this thread may be frozen there. Not if it is the host's: an exit handler may join it.
pub fn allowing<T>(work: impl FnOnce() -> T) -> T {
    if !bystanders::is_one() || IS_LISTED.replace(true) {
        return work();
    }
    let own = thread_number();
    run_between_forks(|| lock(&THREADS).push(own));
    change_mask(libc::SIG_UNBLOCK);
    finally(work, || {
        change_mask(libc::SIG_BLOCK);
        IS_LISTED.set(false);
        run_between_forks(|| lock(&THREADS).retain(|&thread| thread != own));
    })
}

fn change_mask(how: c_int) {
    // SAFETY: zeros are an empty set.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigaddset(&mut set, SIGNAL);
        libc::pthread_sigmask(how, &set, std::ptr::null_mut());
    }
}

/// For a forked child, which has none of them.
pub(super) fn forget_all() {
    if let Ok(mut threads) = THREADS.try_lock() {
        threads.clear();
    }
}

/// Makes one attempt at each of the others.
pub(super) fn try_all() {
    let Ok(threads) = THREADS.try_lock() else { return };
    let own = thread_number();
    // SAFETY: the handler is safe anywhere, and a thread leaves the list before it ends.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = stay_if_harmless as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        for &thread in threads.iter().filter(|&&thread| thread != own) {
            libc::sigaction(SIGNAL, &action, std::ptr::null_mut());
            libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, SIGNAL);
        }
    }
}

extern "C" fn stay_if_harmless(_signal: c_int, _info: *mut c_void, context: &libc::ucontext_t) {
    if (CODE_START.load(SeqCst)..CODE_END.load(SeqCst)).contains(&cpu::interrupted_at(context)) {
        background::leave_for_good();
        loop {
            // SAFETY: no preconditions.
            unsafe { libc::pause() };
        }
    }
}
