//! Keeps a program's reserve from costing its threads any stack.
//!
//! glibc takes a thread's static thread-local storage out of the stack that was asked for, so with a reserve a small
//! stack overflows or is refused. A program that carries one therefore stands in for `pthread_create`, and asks for that
//! much more. A stack that the caller supplies cannot grow. Its thread is made on one from glibc, which holds the
//! storage, and moves to the caller's for the length of its function.

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use libc::{pthread_attr_t as Attributes, pthread_t as Thread};

use super::cpu;
use crate::os::without_cancellation;

/// The size of the reserve that a program carries.
pub const RESERVE_SIZE: usize = 32 << 10;
/// The reserve, and a page for the thread-locals of Jitney and its libraries.
const OVERHEAD: usize = RESERVE_SIZE + (4 << 10);

unsafe extern "C" {
    fn pthread_getattr_default_np(attributes: *mut Attributes) -> c_int;
    fn pthread_attr_getdetachstate(attributes: *const Attributes, state: *mut c_int) -> c_int;
}

/// The functions that the process would have had.
#[repr(C)]
struct Next {
    create: unsafe extern "C" fn(*mut Thread, *const Attributes, usize, usize) -> c_int,
    describe: unsafe extern "C" fn(Thread, *mut Attributes) -> c_int,
    /// These two came with glibc 2.32.
    get_signal_mask: Option<unsafe extern "C" fn(*const Attributes, *mut libc::sigset_t) -> c_int>,
    set_signal_mask: Option<unsafe extern "C" fn(*mut Attributes, *const libc::sigset_t) -> c_int>,
}

fn next() -> &'static Next {
    static NEXT: OnceLock<Next> = OnceLock::new();
    // SAFETY: the names are C strings, and the C library has functions of these types by them.
    NEXT.get_or_init(|| unsafe {
        let find = |name: &CStr| libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
        // Those that may be missing go first, so that a later call clears their error.
        let get = find(c"pthread_attr_getsigmask_np");
        let set = find(c"pthread_attr_setsigmask_np");
        std::mem::transmute::<[*mut libc::c_void; 4], Next>([
            find(c"pthread_create"),
            find(c"pthread_getattr_np"),
            get,
            set,
        ])
    })
}

/// Looks the C library's functions up now, so that making a thread never waits for the loader.
pub fn prepare() {
    next();
}

/// The lowest address and the size of a stack.
type Stack = (usize, usize);

thread_local!(static SUPPLIED_STACK: Cell<Option<Stack>> = const { Cell::new(None) });

/// `pthread_create`.
///
/// # Safety
/// As for that.
pub unsafe fn create(thread: *mut Thread, attributes: *const Attributes, function: usize, argument: usize) -> c_int {
    // SAFETY: the caller's promise. The copy shares what the attributes point to, so it is only read, and not destroyed.
    unsafe {
        let Some(&(mut copy)) = attributes.as_ref() else {
            return with_attributes(pthread_getattr_default_np, |defaults| {
                create(thread, defaults, function, argument)
            });
        };
        let mut start = std::ptr::null_mut();
        let mut size = 0;
        libc::pthread_attr_getstack(&copy, &mut start, &mut size);
        // glibc keeps the top of the stack, which is null unless one is supplied.
        if (start as usize).wrapping_add(size) != 0 {
            return create_on((start as usize, size), thread, &copy, function, argument);
        }
        libc::pthread_attr_getstacksize(&copy, &mut size);
        libc::pthread_attr_setstacksize(&mut copy, size.saturating_add(OVERHEAD));
        (next().create)(thread, &copy, function, argument)
    }
}

/// `thrd_create`, which in glibc does not go through the symbol `pthread_create`.
///
/// # Safety
/// As for that.
pub unsafe fn create_for_c11(thread: *mut Thread, function: usize, argument: usize) -> c_int {
    let success = 0;
    let failure = 2;
    let no_memory = 3;
    // SAFETY: the caller's promise. `thrd_join` reads only the `int` in the function's result.
    match unsafe { create(thread, std::ptr::null(), function, argument) } {
        0 => success,
        libc::ENOMEM => no_memory,
        _ => failure,
    }
}

/// `pthread_getattr_np`, from which a collector learns what stack to scan.
///
/// # Safety
/// As for that.
pub unsafe fn describe(thread: Thread, attributes: *mut Attributes) -> c_int {
    // SAFETY: the caller's promise. A program's thread-local is at one distance from every thread's handle.
    unsafe {
        let distance = thread.wrapping_sub(libc::pthread_self()) as usize;
        let supplied = (SUPPLIED_STACK.with(Cell::as_ptr) as usize).wrapping_add(distance) as *const Option<Stack>;
        match ((next().describe)(thread, attributes), *supplied) {
            (0, Some((start, size))) => libc::pthread_attr_setstack(attributes, start as _, size),
            (status, _) => status,
        }
    }
}

/// What a thread with a supplied stack starts from. Its creator keeps this until the thread has read it.
struct Start {
    stack: Stack,
    function: usize,
    argument: usize,
    is_read: MaybeUninit<libc::sem_t>,
}

unsafe fn create_on(stack: Stack, thread: *mut Thread, given: &Attributes, function: usize, argument: usize) -> c_int {
    unsafe extern "C-unwind" fn begin(start: *mut Start) -> usize {
        // SAFETY: `start` lasts until the semaphore is posted, and the stack is this thread's.
        unsafe {
            let stack = (*start).stack;
            let function = (*start).function;
            let argument = (*start).argument;
            SUPPLIED_STACK.set(Some(stack));
            libc::sem_post((&raw mut (*start).is_read).cast());
            cpu::call_on_stack(argument, function, stack.0 + stack.1)
        }
    }
    let start = &mut Start { stack, function, argument, is_read: MaybeUninit::uninit() } as *mut Start;
    // SAFETY: as for `create`.
    unsafe {
        let is_read = (&raw mut (*start).is_read).cast();
        libc::sem_init(is_read, 0, 0);
        let status = with_attributes(libc::pthread_attr_init, |attributes| {
            copy_all_but_stack(given, attributes);
            // The thread's destructors run there.
            libc::pthread_attr_setstacksize(attributes, stack.1.saturating_add(OVERHEAD));
            (next().create)(thread, attributes, begin as *const () as usize, start as usize)
        });
        // Making a thread is no cancellation point.
        without_cancellation(|| while status == 0 && libc::sem_wait(is_read) != 0 {});
        status
    }
}

/// Calls `work` with attributes that `make` has made, unless that fails.
unsafe fn with_attributes(
    make: unsafe extern "C" fn(*mut Attributes) -> c_int,
    work: impl FnOnce(*mut Attributes) -> c_int,
) -> c_int {
    let mut attributes = MaybeUninit::uninit();
    // SAFETY: `make` initializes them.
    unsafe {
        if let failure @ 1.. = make(attributes.as_mut_ptr()) {
            return failure;
        }
        let status = work(attributes.as_mut_ptr());
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        status
    }
}

/// No function takes a stack out of attributes that have one.
unsafe fn copy_all_but_stack(from: &Attributes, to: *mut Attributes) {
    // SAFETY: both are initialized, and zeros are a value of each type.
    unsafe {
        let (mut number, mut priority, mut mask, mut cpus) = std::mem::zeroed();
        pthread_attr_getdetachstate(from, &mut number);
        libc::pthread_attr_setdetachstate(to, number);
        libc::pthread_attr_getinheritsched(from, &mut number);
        libc::pthread_attr_setinheritsched(to, number);
        libc::pthread_attr_getschedpolicy(from, &mut number);
        libc::pthread_attr_setschedpolicy(to, number);
        libc::pthread_attr_getschedparam(from, &mut priority);
        libc::pthread_attr_setschedparam(to, &priority);
        if let (Some(get), Some(set)) = (next().get_signal_mask, next().set_signal_mask)
            && get(from, &mut mask) == 0
        {
            set(to, &mask);
        }
        // Attributes that name no CPUs read as naming all.
        if libc::pthread_attr_getaffinity_np(from, size_of::<libc::cpu_set_t>(), &mut cpus) == 0
            && libc::CPU_COUNT(&cpus) < libc::CPU_SETSIZE
        {
            libc::pthread_attr_setaffinity_np(to, size_of_val(&cpus), &cpus);
        }
    }
}
