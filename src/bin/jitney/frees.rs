//! Stands in for `free` and `realloc` in the whole process, so that an allocator sees what libraries give back for the
//! program. `getline` moves its buffer, for one, and libstdc++ frees strings that inline code made.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

use jitney::engine::notice_free;

unsafe extern "C" {
    fn __libc_free(block: *mut c_void);
    fn __libc_realloc(block: *mut c_void, size: usize) -> *mut c_void;
}

/// The function that the process would have had, which may be a preloaded allocator's.
#[inline]
fn next(found: &AtomicUsize, name: &CStr, libcs: usize) -> usize {
    if found.load(Ordering::Relaxed) == 0 {
        // `dlsym` may call it.
        found.store(libcs, Ordering::Relaxed);
        // SAFETY: the name is a C string.
        found.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) } as usize, Ordering::Relaxed);
    }
    found.load(Ordering::Relaxed)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    notice_free(block as u64);
    let next = next(&NEXT, c"free", __libc_free as *const () as usize);
    // SAFETY: it is a `free`, and gets what this one got.
    unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(*mut c_void)>(next)(block) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    notice_free(block as u64);
    let next = next(&NEXT, c"realloc", __libc_realloc as *const () as usize);
    // SAFETY: it is a `realloc`, and gets what this one got.
    unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void>(next)(block, size) }
}
