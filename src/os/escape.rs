//! Guards that hold however a frame is left: by returning, by a panic, or by `longjmp`.
//!
//! A host's generator may leave by `longjmp`, and its lookup may be nested in any work that calls out: a constructor,
//! a first call, a compile hook. The jump runs no destructor, so whatever that work has claimed would stay claimed. But
//! glibc keeps a list of cleanups for each thread, by which `pthread_once` survives the same, and `longjmp` runs those
//! that lie in the frames that it skips. Joining the list takes a few stores.
//!
//! The list knows only one stack. A fiber that yields by `longjmp` would have its cleanups run and then go on, and
//! fibers leave their frames in any order. So a guard joins only on the stack that its thread was made with.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering};

/// glibc's `struct _pthread_cleanup_buffer`.
type Cleanup = MaybeUninit<[usize; 4]>;

unsafe extern "C" {
    fn _pthread_cleanup_push(cleanup: *mut Cleanup, routine: unsafe extern "C" fn(*mut c_void), argument: *mut c_void);
    fn _pthread_cleanup_pop(cleanup: *mut Cleanup, runs_routine: c_int);
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
}

struct Listed(*mut Cleanup);

impl Drop for Listed {
    fn drop(&mut self) {
        // SAFETY: it is this thread's latest, since those of deeper frames went with them.
        unsafe { _pthread_cleanup_pop(self.0, 0) };
    }
}

fn is_on_threads_stack(address: usize) -> bool {
    /// The kernel leaves twice this free for the first thread's stack, whose bounds would take a read of `/proc`.
    const NEAR_FIRST_STACK: usize = 64 << 20;
    thread_local!(static STACK: Cell<Option<(usize, usize)>> = const { Cell::new(None) });
    static FIRST_TOP: AtomicUsize = AtomicUsize::new(0);
    let mut first_top = FIRST_TOP.load(Ordering::Relaxed);
    if first_top == 0 {
        // SAFETY: no preconditions. Those bytes are at the top of the first stack.
        first_top = unsafe { libc::getauxval(libc::AT_RANDOM) } as usize;
        FIRST_TOP.store(first_top, Ordering::Relaxed);
    }
    first_top.wrapping_sub(address) < NEAR_FIRST_STACK || {
        STACK.set(STACK.get().or_else(threads_stack));
        STACK.get().is_none_or(|(start, size)| address.wrapping_sub(start) < size)
    }
}

/// Its lowest address and its size.
#[cold]
fn threads_stack() -> Option<(usize, usize)> {
    let mut attributes = MaybeUninit::uninit();
    let mut start = std::ptr::null_mut();
    let mut size = 0;
    // SAFETY: the attributes are used only once they are made.
    unsafe {
        (libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0).then(|| {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            (start as usize, size)
        })
    }
}

/// Lends `guard` to `work` and then drops it, even if `work` is left by `longjmp`. Other values on the way then leak.
#[inline]
pub fn holding<G, T>(guard: G, work: impl FnOnce(&mut G) -> T) -> T {
    unsafe extern "C" fn release<G>(slot: *mut c_void) {
        // SAFETY: the slot's frame is still there, and those that borrowed it will never go on.
        drop(unsafe { (*slot.cast::<Option<G>>()).take() });
    }
    let mut held = None;
    let mut cleanup = Cleanup::uninit();
    let (slot, cleanup): (*mut Option<G>, _) = (&raw mut held, &raw mut cleanup);
    // SAFETY: both stay where they are until the cleanup is off the list again.
    unsafe {
        let _listed = is_on_threads_stack(cleanup as usize).then(|| {
            _pthread_cleanup_push(cleanup, release::<G>, slot.cast());
            Listed(cleanup)
        });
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

/// Runs `work` with no cancellation point in it. A request stays pending until the caller comes to one.
#[inline]
pub fn without_cancellation<T>(work: impl FnOnce() -> T) -> T {
    const DISABLE: c_int = 1;
    let mut before = 0;
    // SAFETY: `before` is writable, and then holds a state.
    unsafe {
        pthread_setcancelstate(DISABLE, &mut before);
        finally(work, || _ = pthread_setcancelstate(before, std::ptr::null_mut()))
    }
}
