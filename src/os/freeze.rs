//! Stops threads of ours for good, where that does no harm, because the process is exiting.
//!
//! One of LLVM's passes may take minutes and cannot be cut short, and it would crash on what `exit` destroys. So its
//! thread is sent a signal whose handler never returns. In the C library the thread may hold a lock that `exit` needs,
//! such as `malloc`'s, so the handler stays only if it has interrupted LLVM's own code. Otherwise it is sent again.
//!
//! The signal is one that Linux never sends and programs do not use. Its handler is installed only during `exit`.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::background::run_between_forks;
use super::{finally, lock, thread_number};

const SIGNAL: c_int = libc::SIGSTKFLT;

/// The threads that may be frozen, by the kernel's numbers.
static THREADS: Mutex<Vec<i32>> = Mutex::new(Vec::new());
static FROZEN: AtomicUsize = AtomicUsize::new(0);
static CODE_START: AtomicU64 = AtomicU64::new(0);
static CODE_END: AtomicU64 = AtomicU64::new(0);

/// Runs `work`, during which this thread may be frozen anywhere in `code`. That is the same for all threads.
pub(super) fn allowing<T>(code: Range<u64>, work: impl FnOnce() -> T) -> T {
    CODE_START.store(code.start, SeqCst);
    CODE_END.store(code.end, SeqCst);
    let own = thread_number();
    run_between_forks(|| lock(&THREADS).push(own));
    change_mask(libc::SIG_UNBLOCK);
    finally(work, || {
        change_mask(libc::SIG_BLOCK);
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
    FROZEN.store(0, SeqCst);
}

/// Says whether all the others are frozen, and if not makes another attempt.
pub(super) fn try_all() -> bool {
    let Ok(threads) = THREADS.try_lock() else { return false };
    let own = thread_number();
    let others = || threads.iter().filter(|&&thread| thread != own);
    if others().count() == FROZEN.load(SeqCst) {
        return true;
    }
    // SAFETY: the handler is safe anywhere, and a thread leaves the list before it ends.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = stay_if_harmless as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        libc::sigaction(SIGNAL, &action, std::ptr::null_mut());
        for &thread in others() {
            libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, SIGNAL);
        }
    }
    false
}

extern "C" fn stay_if_harmless(_signal: c_int, _info: *mut c_void, context: &libc::ucontext_t) {
    #[cfg(target_arch = "x86_64")]
    let interrupted_at = context.uc_mcontext.gregs[libc::REG_RIP as usize] as u64;
    if (CODE_START.load(SeqCst)..CODE_END.load(SeqCst)).contains(&interrupted_at) {
        FROZEN.fetch_add(1, SeqCst);
        loop {
            // SAFETY: no preconditions.
            unsafe { libc::pause() };
        }
    }
}
