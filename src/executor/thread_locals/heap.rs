//! Memory that a signal handler can get while its thread is inside `malloc`.

use std::alloc::Layout;
use std::ptr::NonNull;
use std::sync::Mutex;

use allocator_api2::alloc::{AllocError, Allocator};
use dlmalloc::Dlmalloc;

use crate::os::lock;

/// Takes its pages straight from the kernel. It is only used under the registry's lock, so it never waits for its own.
#[derive(Clone, Copy)]
pub struct Heap;

static HEAP: Mutex<Dlmalloc> = Mutex::new(Dlmalloc::new());

impl Heap {
    /// Starts afresh, and leaves what was allocated where it is.
    ///
    /// # Safety
    /// No other thread runs, and none of that is freed afterwards.
    pub unsafe fn abandon() {
        // SAFETY: the caller's promise.
        unsafe { (&raw const HEAP).cast_mut().write(Mutex::new(Dlmalloc::new())) };
    }
}

// SAFETY: all copies are one allocator, which gets back the layout that it was given.
unsafe impl Allocator for Heap {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        // SAFETY: a layout's alignment is a power of two.
        let start = NonNull::new(unsafe { lock(&HEAP).malloc(layout.size(), layout.align()) });
        start.map(|start| NonNull::slice_from_raw_parts(start, layout.size())).ok_or(AllocError)
    }

    unsafe fn deallocate(&self, start: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { lock(&HEAP).free(start.as_ptr(), layout.size(), layout.align()) }
    }
}
