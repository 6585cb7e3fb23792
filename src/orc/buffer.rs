//! LLVM's memory buffers, which hold objects.

use std::ffi::{CString, c_void};
use std::ptr::NonNull;

use jitney::compile::llvm::backend;
use jitney::os::Buffer;

use crate::host::{
    self, LLVMCreateMemoryBufferWithMemoryRangeCopy, LLVMDisposeMemoryBuffer, LLVMGetBufferSize, LLVMGetBufferStart,
};

/// An `LLVMMemoryBufferRef` that is ours.
#[repr(transparent)]
pub struct MemoryBuffer(NonNull<c_void>);

// SAFETY: it is immutable.
unsafe impl Send for MemoryBuffer {}
// SAFETY: as above.
unsafe impl Sync for MemoryBuffer {}

impl MemoryBuffer {
    pub fn copy_of(bytes: &[u8], name: &[u8]) -> Option<MemoryBuffer> {
        let name = CString::new(name).unwrap_or_default();
        // SAFETY: both are copied.
        NonNull::new(unsafe {
            LLVMCreateMemoryBufferWithMemoryRangeCopy(bytes.as_ptr().cast(), bytes.len(), name.as_ptr())
        })
        .map(MemoryBuffer)
    }

    pub fn name(&self) -> &[u8] {
        if host::check().is_err() {
            return &[];
        }
        // SAFETY: the buffer is of the back end's LLVM, and holds its name.
        unsafe { (backend().buffer_name)(self.0.as_ptr()) }.get()
    }
}

impl AsRef<[u8]> for MemoryBuffer {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the buffer holds its bytes.
        unsafe {
            let start = LLVMGetBufferStart(self.0.as_ptr());
            let size = LLVMGetBufferSize(self.0.as_ptr());
            if size == 0 { &[] } else { std::slice::from_raw_parts(start.cast(), size) }
        }
    }
}

impl From<MemoryBuffer> for Buffer {
    fn from(buffer: MemoryBuffer) -> Buffer {
        // SAFETY: a memory buffer's bytes neither move nor change.
        unsafe { Buffer::holding(buffer) }
    }
}

impl Drop for MemoryBuffer {
    fn drop(&mut self) {
        // SAFETY: it is ours.
        unsafe { LLVMDisposeMemoryBuffer(self.0.as_ptr()) };
    }
}
