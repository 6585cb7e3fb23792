//! LLVM's memory buffers, which hold objects.

use std::ffi::CString;
use std::ptr::NonNull;

use inkwell::llvm_sys::LLVMMemoryBuffer;
use inkwell::llvm_sys::core::{
    LLVMCreateMemoryBufferWithMemoryRangeCopy, LLVMDisposeMemoryBuffer, LLVMGetBufferSize, LLVMGetBufferStart,
};
use jitney::os::Buffer;

unsafe extern "C" {
    /// In `glue.cpp`.
    fn jitney_orc_buffer_name(buffer: *mut LLVMMemoryBuffer, size: &mut usize) -> *const u8;
}

/// An `LLVMMemoryBufferRef` that is ours.
#[repr(transparent)]
pub struct MemoryBuffer(NonNull<LLVMMemoryBuffer>);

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
        let mut size = 0;
        // SAFETY: the buffer holds its name.
        unsafe {
            let name = jitney_orc_buffer_name(self.0.as_ptr(), &mut size);
            if size == 0 { &[] } else { std::slice::from_raw_parts(name, size) }
        }
    }
}

impl AsRef<[u8]> for MemoryBuffer {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the buffer holds its bytes.
        unsafe {
            let (start, size) = (LLVMGetBufferStart(self.0.as_ptr()), LLVMGetBufferSize(self.0.as_ptr()));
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
