//! Guards that hold however a frame is left: by returning, by a panic, or by `longjmp`.
//!
//! A host's generator may leave by `longjmp`, and its lookup may be nested in any work that calls out: a constructor,
//! a first call, a compile hook. The jump runs no destructor, so whatever that work has claimed would stay claimed. But
//! glibc keeps a list of cleanups for each thread, by which `pthread_once` survives the same, and `longjmp` runs those
//! that lie in the frames that it skips. Joining the list takes a few stores.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

/// glibc's `struct _pthread_cleanup_buffer`.
type Cleanup = MaybeUninit<[usize; 4]>;

unsafe extern "C" {
    fn _pthread_cleanup_push(cleanup: *mut Cleanup, routine: unsafe extern "C" fn(*mut c_void), argument: *mut c_void);
    fn _pthread_cleanup_pop(cleanup: *mut Cleanup, runs_routine: c_int);
}

struct Listed(*mut Cleanup);

impl Drop for Listed {
    fn drop(&mut self) {
        // SAFETY: it is this thread's latest, since those of deeper frames went with them.
        unsafe { _pthread_cleanup_pop(self.0, 0) };
    }
}

/// Lends `guard` to `work` and then drops it, even if `work` is left by `longjmp`. Other values on the way then leak.
#[inline]
pub fn holding<G, T>(guard: G, work: impl FnOnce(&mut G) -> T) -> T {
    unsafe extern "C" fn release<G>(slot: *mut c_void) {
        // SAFETY: the slot's frame is still there, and those that borrowed it will never go on.
        drop(unsafe { (*slot.cast::<Option<G>>()).take() });
    }
    let (mut held, mut cleanup) = (None, Cleanup::uninit());
    let (slot, cleanup): (*mut Option<G>, _) = (&raw mut held, &raw mut cleanup);
    // SAFETY: both stay where they are until the cleanup is off the list again.
    unsafe {
        _pthread_cleanup_push(cleanup, release::<G>, slot.cast());
        let _listed = Listed(cleanup);
        work((*slot).insert(guard))
    }
}

struct Deferred<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> Drop for Deferred<F> {
    fn drop(&mut self) {
        if let Some(action) = self.0.take() {
            action();
        }
    }
}

/// Runs `work`, and then `end` however that was left.
#[inline]
pub fn finally<T>(work: impl FnOnce() -> T, end: impl FnOnce()) -> T {
    holding(Deferred(Some(end)), |_| work())
}

/// Runs `work`, and `undo` only if that does not return.
#[inline]
pub fn on_escape<T>(work: impl FnOnce() -> T, undo: impl FnOnce()) -> T {
    holding(Deferred(Some(undo)), |undo| {
        let result = work();
        undo.0 = None;
        result
    })
}
