//! Who is running: this thread, and this side of a `fork`.

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Once, OnceLock};

/// Names a thread. Unlike `std::thread::current`, it costs a host's thread no allocation or destructor.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct ThreadId(u64);

thread_local! {
    /// Zero until it is first asked for.
    static OWN_ID: Cell<u64> = const { Cell::new(0) };
}

static LAST_ID: AtomicU64 = AtomicU64::new(0);
/// In a forked child, what `LAST_ID` was then, and the one thread that came along.
static LAST_ID_AT_FORK: AtomicU64 = AtomicU64::new(0);
static FORKING_ID: AtomicU64 = AtomicU64::new(0);

impl ThreadId {
    /// The calling thread, or the one that it stands in for.
    pub fn current() -> ThreadId {
        if OWN_ID.get() == 0 {
            Forks::current();
            OWN_ID.set(LAST_ID.fetch_add(1, Ordering::SeqCst) + 1);
        }
        ThreadId(OWN_ID.get())
    }

    /// Makes the calling thread stand in for this one, which is blocked until the calling thread's work is done.
    pub fn stand_in(self) {
        OWN_ID.set(self.0);
    }

    /// Whether it is a thread of the process that this one was forked from, and so will never go on here.
    pub fn is_left_behind(self) -> bool {
        self.0 <= LAST_ID_AT_FORK.load(Ordering::SeqCst) && self.0 != FORKING_ID.load(Ordering::SeqCst)
    }
}

/// Counts of the `fork`s since counting began. Two readings differ if one happened in between.
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
pub struct Forks {
    /// Those seen from either side.
    pub all: u32,
    /// Those in which this process was the child.
    pub as_child: u32,
}

static ALL: AtomicU32 = AtomicU32::new(0);
static AS_CHILD: AtomicU32 = AtomicU32::new(0);

impl Forks {
    /// The counts now.
    pub fn current() -> Forks {
        extern "C" fn count() {
            ALL.fetch_add(1, Ordering::SeqCst);
        }
        extern "C" fn count_as_child() {
            AS_CHILD.fetch_add(1, Ordering::SeqCst);
            LAST_ID_AT_FORK.store(LAST_ID.load(Ordering::SeqCst), Ordering::SeqCst);
            FORKING_ID.store(OWN_ID.get(), Ordering::SeqCst);
            super::bystanders::forget_all();
        }
        static COUNTING: Once = Once::new();
        // Counted both before and after, so that no reading taken during a `fork` equals a later one.
        // SAFETY: the handlers only touch atomics, and the C library drops them if Jitney is unloaded.
        COUNTING.call_once(|| unsafe {
            libc::pthread_atfork(Some(count), Some(count), Some(count_as_child));
        });
        Forks { all: ALL.load(Ordering::SeqCst), as_child: AS_CHILD.load(Ordering::SeqCst) }
    }
}

/// Has each forked child call a function, after the handlers that were registered before. Those of [`Forks`] are.
pub fn in_forked_children(handler: extern "C" fn()) {
    Forks::current();
    // SAFETY: the C library drops it if Jitney is unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

/// The kernel's number for the calling thread.
pub fn thread_number() -> i32 {
    // SAFETY: no preconditions. glibc has a function for it only from 2.30 on.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

/// How many threads the process has, if `/proc` says.
pub fn thread_count() -> Option<u64> {
    std::fs::metadata("/proc/self/task").ok()?.nlink().checked_sub(2)
}

/// The signals that a thread does not take.
#[derive(Clone, Copy)]
pub struct SignalMask(libc::sigset_t);

impl SignalMask {
    /// Every signal.
    pub fn everything() -> SignalMask {
        // SAFETY: any bytes are a set.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sigfillset(&mut set);
            SignalMask(set)
        }
    }

    /// The calling thread's.
    pub fn current() -> SignalMask {
        SignalMask::exchange(None)
    }

    /// Makes it the calling thread's, and returns the one before.
    pub fn install(&self) -> SignalMask {
        SignalMask::exchange(Some(&self.0))
    }

    fn exchange(new: Option<&libc::sigset_t>) -> SignalMask {
        let mut old = SignalMask::everything();
        // SAFETY: both sets are valid, or the new one null.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, new.map_or(std::ptr::null(), |it| it), &mut old.0) };
        old
    }
}

/// Keeps every signal from the calling thread until it is dropped.
pub struct BlockedSignals(SignalMask);

impl BlockedSignals {
    #[allow(missing_docs, clippy::new_without_default)]
    pub fn new() -> BlockedSignals {
        BlockedSignals(SignalMask::everything().install())
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        self.0.install();
    }
}

/// The nanoseconds of the monotonic clock.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The bytes at an address, or `None` if they cannot be read. It never faults. The error is a sandbox's refusal.
pub fn peek<const N: usize>(address: u64) -> std::io::Result<Option<[u8; N]>> {
    let mut bytes = [0; N];
    let to = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: N };
    let from = libc::iovec { iov_base: address as *mut _, iov_len: N };
    // SAFETY: the bytes are writable, and the kernel checks the address. The main thread may have ended, so it is not named.
    let count = unsafe { libc::process_vm_readv(thread_number(), &to, 1, &from, 1, 0) };
    match std::io::Error::last_os_error() {
        failure if count < 0 && failure.raw_os_error() != Some(libc::EFAULT) => Err(failure),
        _ => Ok((count == N as isize).then_some(bytes)),
    }
}

/// Bytes that nobody can guess.
pub fn random_bytes() -> std::io::Result<[u8; 32]> {
    let mut bytes = [0; 32];
    // SAFETY: the bytes are writable.
    let status = unsafe { libc::getentropy(bytes.as_mut_ptr().cast(), bytes.len()) };
    if status == 0 { Ok(bytes) } else { Err(std::io::Error::last_os_error()) }
}

/// The `argc` and `argv` that the C library gave to Jitney's own constructor, if that has run.
pub fn arguments() -> Option<(c_int, usize)> {
    static ARGUMENTS: OnceLock<(c_int, usize)> = OnceLock::new();
    #[used]
    #[unsafe(link_section = ".init_array")]
    static CONSTRUCTOR: extern "C" fn(c_int, usize) = remember;
    extern "C" fn remember(count: c_int, vector: usize) {
        ARGUMENTS.get_or_init(|| (count, vector));
    }
    ARGUMENTS.get().copied()
}

/// The C library's `environ`.
pub fn environment() -> *mut *mut c_char {
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    // SAFETY: it is only read.
    unsafe { environ }
}

/// Puts `errno` back when it is dropped.
pub struct SavedErrno(i32);

impl SavedErrno {
    /// Saves it.
    #[allow(clippy::new_without_default)]
    pub fn new() -> SavedErrno {
        SavedErrno(std::io::Error::last_os_error().raw_os_error().unwrap_or_default())
    }
}

impl Drop for SavedErrno {
    fn drop(&mut self) {
        // SAFETY: it is this thread's own variable.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

/// Ends the calling thread without running anything more, and wakes whoever joins it.
///
/// # Safety
/// It is the process's first thread, whose stack stays, or nothing refers to its stack.
pub unsafe fn exit_thread_at_once() -> ! {
    loop {
        // SAFETY: the caller's promise.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    }
}

/// Ends the process without running anything more.
pub fn exit_at_once(status: i32) -> ! {
    // SAFETY: no preconditions.
    unsafe { libc::_exit(status) }
}

/// The same, after writing out what the C library has buffered.
pub fn flush_and_exit(status: i32) -> ! {
    // SAFETY: null stands for every stream.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    exit_at_once(status)
}

/// The user whose rights this process has.
pub fn user_id() -> u32 {
    // SAFETY: no preconditions.
    unsafe { libc::geteuid() }
}

/// Has `exit` ask for the status to end with, after the handlers that are registered later. A forked child does not.
pub fn decide_exit_status(decide: impl FnOnce(i32) -> i32 + Send + 'static) {
    type Decide = (u32, Box<dyn FnOnce(i32) -> i32 + Send>);
    unsafe extern "C" {
        #[allow(improper_ctypes, reason = "the argument is only passed back")]
        fn on_exit(handler: extern "C" fn(c_int, Box<Decide>), argument: Box<Decide>) -> c_int;
    }
    extern "C" fn handler(status: c_int, argument: Box<Decide>) {
        let (process, decide) = *argument;
        match (process == std::process::id()).then(|| decide(status)) {
            // SAFETY: glibc lets a handler call it, and goes on with the handlers that are left.
            Some(decided) if decided != status => unsafe { libc::exit(decided) },
            _ => {}
        }
    }
    // SAFETY: the handler gets its argument once.
    unsafe { on_exit(handler, Box::new((std::process::id(), Box::new(decide)))) };
}

/// The most memory that the process has had, in bytes. What `getrusage` says may date from before `exec`.
pub fn peak_resident_size() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next()?.parse::<u64>().ok());
    kib.unwrap_or_default() * 1024
}

/// A variable of the environment, unless the process has more rights than the user who set it.
pub fn trusted_variable(name: &str) -> Option<std::ffi::OsString> {
    // SAFETY: no preconditions.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    std::env::var_os(name).filter(|_| !is_privileged)
}
