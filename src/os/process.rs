//! Who is running: this thread, and this side of a `fork`.

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

/// Names a live thread. Unlike `std::thread::current`, it costs a host's thread no allocation or destructor.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct ThreadId(libc::pthread_t);

impl ThreadId {
    /// The calling thread.
    pub fn current() -> ThreadId {
        // SAFETY: no preconditions.
        ThreadId(unsafe { libc::pthread_self() })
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

/// The C library's `environ`.
pub fn environment() -> *mut *mut std::ffi::c_char {
    unsafe extern "C" {
        static mut environ: *mut *mut std::ffi::c_char;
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

/// Ends the process without running anything more.
pub fn exit_at_once(status: i32) -> ! {
    // SAFETY: no preconditions.
    unsafe { libc::_exit(status) }
}

/// The user whose rights this process has.
pub fn user_id() -> u32 {
    // SAFETY: no preconditions.
    unsafe { libc::geteuid() }
}
