//! A child may use `dlsym` and `dladdr` whatever its parent's other threads were doing, since the loader resets its lock.
//! So a `fork` waits until no stand-in holds one of ours.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

use super::image::{Locked, image};

static GATE: RwLock<()> = RwLock::new(());

type Held = (Locked, RwLockWriteGuard<'static, ()>);

thread_local!(static HELD: Cell<Option<ManuallyDrop<Held>>> = const { Cell::new(None) });

/// It comes before any other handler is registered, so none of those runs while the locks are held.
pub fn prepare() {
    extern "C" fn before() {
        let gate = GATE.write().unwrap_or_else(PoisonError::into_inner);
        HELD.set(Some(ManuallyDrop::new((image(), gate))));
    }
    extern "C" fn after() {
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }
    // SAFETY: the handlers are plain functions of the program.
    unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
}

/// For brief work that takes a lock other than the image's. It must not load a library, whose constructor may fork.
pub fn held_off<T>(work: impl FnOnce() -> T) -> T {
    let _gate = GATE.read().unwrap_or_else(PoisonError::into_inner);
    work()
}
