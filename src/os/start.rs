//! What a program finds when it starts.

use std::ffi::{CStr, c_char, c_int};

/// This thread's.
pub fn errno() -> c_int {
    // SAFETY: it is this thread's own variable.
    unsafe { *libc::__errno_location() }
}

/// Sets this thread's.
pub fn set_errno(value: c_int) {
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = value };
}

/// Sets the name that `error`, `warn`, `assert` and `syslog` print.
pub fn set_program_name(path: &'static CStr) {
    unsafe extern "C" {
        static mut program_invocation_name: *const c_char;
        static mut program_invocation_short_name: *const c_char;
    }
    let file = &path[memchr::memrchr(b'/', path.to_bytes()).map_or(0, |slash| slash + 1)..];
    // SAFETY: the C library lets a program set them, and the text stays.
    unsafe { (program_invocation_name, program_invocation_short_name) = (path.as_ptr(), file.as_ptr()) };
}

/// What `exec` passes on of the handling of signals, with signal 1 as the lowest bit.
#[allow(missing_docs)]
#[derive(Clone, Copy)]
pub struct Signals {
    pub ignored: u64,
    pub blocked: u64,
}

impl Signals {
    /// Those of the calling thread.
    pub fn current() -> Signals {
        // SAFETY: any bytes are a set or an action, and these calls only read the state.
        unsafe {
            let mut mask = std::mem::zeroed();
            let mut action = std::mem::zeroed::<libc::sigaction>();
            libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut mask);
            Signals {
                ignored: bits(|signal| {
                    libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
                }),
                blocked: bits(|signal| libc::sigismember(&mask, signal) == 1),
            }
        }
    }

    /// Ignores and blocks them too.
    pub fn install(&self) {
        // SAFETY: no handler is installed, and a signal that cannot be ignored or blocked is passed over.
        unsafe {
            let mut mask = std::mem::zeroed();
            for signal in members(self.ignored) {
                libc::signal(signal, libc::SIG_IGN);
            }
            for signal in members(self.blocked) {
                libc::sigaddset(&mut mask, signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &mask, std::ptr::null_mut());
        }
    }
}

fn bits(mut has: impl FnMut(c_int) -> bool) -> u64 {
    (1..=64).filter(|&signal| has(signal)).map(|signal| 1 << (signal - 1)).sum()
}

fn members(bits: u64) -> impl Iterator<Item = c_int> {
    (1..=64).filter(move |signal| bits >> (signal - 1) & 1 == 1)
}
