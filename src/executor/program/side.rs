//! Whom a thread is working for.
//!
//! A call from inside the C library does not say on whose behalf it is made, so each thread keeps that in a variable.
//! It changes where Jitney calls the program and where the program calls Jitney. A new thread takes its maker's.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use super::libraries;
use crate::os::BlockedSignals;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Program,
    Jitney,
    /// The process's allocator is taking a block of Jitney's back, and may call its other functions to do so.
    Allocator,
}

thread_local! {
    /// The threads that the C library makes for itself, as for timers, are the program's.
    static SIDE: Cell<Side> = const { Cell::new(Side::Program) };
}

static HAS_STAND_INS: AtomicBool = AtomicBool::new(false);

pub(super) fn prepare() {
    HAS_STAND_INS.store(true, Ordering::Relaxed);
    SIDE.set(Side::Jitney);
}

/// For the end of Jitney's `main`. What `exit` runs is the program's, but for destructors that only free.
pub fn leave_to_program() {
    SIDE.set(Side::Program);
}

#[inline]
pub(super) fn has_stand_ins() -> bool {
    HAS_STAND_INS.load(Ordering::Relaxed)
}

#[inline]
pub(super) fn current() -> Side {
    SIDE.get()
}

/// In a host it touches no thread-local, since the first touch in a shared library may allocate.
#[inline]
pub(super) fn on<T>(side: Side, work: impl FnOnce() -> T) -> T {
    let _restore = has_stand_ins().then(|| RestoreSide(SIDE.replace(side)));
    work()
}

/// For a call of the C library that allocates with a lock held that a first call needs.
pub fn without_programs_allocator<T>(call: impl FnOnce() -> T) -> T {
    on(Side::Jitney, call)
}

struct RestoreSide(Side);

impl Drop for RestoreSide {
    #[inline]
    fn drop(&mut self) {
        SIDE.set(self.0);
    }
}

/// Makes a thread on this one's side, given a `create` that takes a start routine and its argument.
///
/// Rust's runtime allocates on a new thread before any code of ours could say whose that is. A program's
/// thread may need its libraries' thread-locals first.
///
/// # Safety
/// As for `pthread_create`, whose status `create` returns.
pub unsafe fn pass_on(routine: usize, argument: usize, create: impl FnOnce(usize, usize) -> c_int) -> c_int {
    type Routine = unsafe extern "C-unwind" fn(usize) -> usize;
    unsafe extern "C-unwind" fn begin(start: *mut (Side, usize, usize)) -> usize {
        let signals = BlockedSignals::new();
        SIDE.set(Side::Jitney);
        // SAFETY: it is the box from below.
        let (side, routine, argument) = *unsafe { Box::from_raw(start) };
        if side == Side::Program {
            libraries::make_thread_locals();
            SIDE.set(side);
        }
        drop(signals);
        // SAFETY: it is a routine with its argument.
        unsafe { std::mem::transmute::<usize, Routine>(routine)(argument) }
    }
    if current() == Side::Program && !libraries::have_thread_locals() {
        return create(routine, argument);
    }
    let start = Box::into_raw(Box::new((current(), routine, argument)));
    let failure = create(begin as *const () as usize, start as usize);
    if failure != 0 {
        // SAFETY: there is no thread to take it.
        drop(unsafe { Box::from_raw(start) });
    }
    failure
}
