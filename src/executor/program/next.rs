//! The functions that the stand-ins hide.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::executor::cpu::FIRST_GLIBC;

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The loader's `dlsym`.
pub fn dlsym() -> Dlsym {
    static FOUND: AtomicUsize = AtomicUsize::new(0);
    if FOUND.load(Ordering::Relaxed) == 0 {
        // SAFETY: both are C strings.
        let found = unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), FIRST_GLIBC.as_ptr()) };
        FOUND.store(found as usize, Ordering::Relaxed);
    }
    // SAFETY: it is that function.
    unsafe { std::mem::transmute::<usize, Dlsym>(FOUND.load(Ordering::Relaxed)) }
}

/// What the process would have by this name without Jitney's definition, or zero. It may be a preloaded library's.
pub fn find(name: &CStr) -> usize {
    // `dlsym` goes by its return address, so this must not become a jump.
    // SAFETY: the name is a C string.
    std::hint::black_box(unsafe { dlsym()(libc::RTLD_NEXT, name.as_ptr()) }) as usize
}

/// One of the C library's, of the type `F`.
pub struct Next<F>(&'static CStr, AtomicUsize, std::marker::PhantomData<F>);

impl<F: Copy> Next<F> {
    /// # Safety
    /// The C library has a function of this name, and `F` is a pointer to such a function.
    pub const unsafe fn new(name: &'static CStr) -> Self {
        Next(name, AtomicUsize::new(0), std::marker::PhantomData)
    }

    pub fn get(&self) -> F {
        if self.1.load(Ordering::Relaxed) == 0 {
            self.1.store(find(self.0), Ordering::Relaxed);
        }
        // SAFETY: the promise made to `new`.
        unsafe { std::mem::transmute_copy(&self.1.load(Ordering::Relaxed)) }
    }
}
