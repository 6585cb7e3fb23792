use std::ffi::c_void;

use super::arguments::{array, give, output, take_back};
use super::error::{guard, jitney_error};

/// Some bytes, owned by whoever receives them. They do not refer to a session.
pub struct jitney_buffer {
    /// With one more at the end, which is zero.
    bytes: Vec<u8>,
}

impl jitney_buffer {
    pub(super) fn new(mut bytes: Vec<u8>) -> jitney_buffer {
        bytes.push(0);
        jitney_buffer { bytes }
    }

    pub(super) fn into_bytes(mut self) -> Vec<u8> {
        self.bytes.pop();
        self.bytes
    }
}

/// Makes a buffer with a copy of some bytes. The caller frees it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_buffer_new(
    bytes: *const c_void,
    size: usize,
    out: *mut *mut jitney_buffer,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (bytes, out) = unsafe { (array(bytes.cast::<u8>(), size, "bytes")?, output(out, "out")?) };
        out.write(give(jitney_buffer::new(bytes.to_vec())));
        Ok(())
    })
}

/// The bytes, valid as long as the buffer. A zero follows them, so a name can be used as a C string. NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_buffer_bytes(buffer: *const jitney_buffer) -> *const c_void {
    // SAFETY: the API's contract.
    unsafe { buffer.as_ref() }.map_or(std::ptr::null(), |buffer| buffer.bytes.as_ptr().cast())
}

/// Their number, or 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_buffer_size(buffer: *const jitney_buffer) -> usize {
    // SAFETY: the API's contract.
    unsafe { buffer.as_ref() }.map_or(0, |buffer| buffer.bytes.len() - 1)
}

/// Frees a buffer. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_buffer_free(buffer: *mut jitney_buffer) {
    // SAFETY: the API's contract.
    drop(unsafe { take_back(buffer) });
}
