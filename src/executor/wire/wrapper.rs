//! The calling convention of wrapper functions: `WrapperResult f(const char *arguments, size_t size)`.

use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Decode, Encode, decode, encode};
use crate::error::{Result, error};

const INLINE: usize = size_of::<usize>();

/// Up to eight bytes inline, more from `malloc`, or with a size of zero an error message from `malloc`.
/// JIT code makes and frees these too.
#[repr(C)]
pub struct WrapperResult {
    data: [u8; INLINE],
    size: usize,
}

impl WrapperResult {
    /// A copy of some bytes.
    pub fn new(bytes: &[u8]) -> WrapperResult {
        if bytes.len() > INLINE {
            return WrapperResult::allocated(bytes, bytes.len());
        }
        let mut data = [0; INLINE];
        data[..bytes.len()].copy_from_slice(bytes);
        WrapperResult { data, size: bytes.len() }
    }

    /// A failure of the call itself, as opposed to an error value that the function returns.
    pub fn failure(message: impl std::fmt::Display) -> WrapperResult {
        WrapperResult::allocated(format!("{message}\0").as_bytes(), 0)
    }

    /// Without memory the result is empty, which callers cannot decode and so treat as a failure.
    fn allocated(bytes: &[u8], size: usize) -> WrapperResult {
        // SAFETY: the copy goes into an allocation of its size.
        unsafe {
            let copy = libc::malloc(bytes.len()).cast::<u8>();
            if copy.is_null() {
                return WrapperResult::new(&[]);
            }
            copy.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            WrapperResult { data: (copy as usize).to_ne_bytes(), size }
        }
    }

    fn pointer(&self) -> Option<*mut u8> {
        let pointer = usize::from_ne_bytes(self.data) as *mut u8;
        (!(1..=INLINE).contains(&self.size) && !pointer.is_null()).then_some(pointer)
    }

    /// The bytes, or the message of a failure.
    pub fn get(&self) -> Result<&[u8], &CStr> {
        match self.pointer() {
            None => Ok(self.data.get(..self.size).unwrap_or_default()),
            // SAFETY: the convention says that this is a C string.
            Some(message) if self.size == 0 => Err(unsafe { CStr::from_ptr(message.cast()) }),
            // SAFETY: the convention says that it has this many bytes.
            Some(bytes) => Ok(unsafe { std::slice::from_raw_parts(bytes, self.size) }),
        }
    }

    /// The same with the failure as an error.
    pub fn bytes(&self) -> Result<&[u8]> {
        self.get().map_err(|message| error!(CallFailed, "{}", message.to_string_lossy()))
    }
}

impl Drop for WrapperResult {
    fn drop(&mut self) {
        if let Some(pointer) = self.pointer() {
            // SAFETY: the convention says that the pointer is from `malloc` and the holder's.
            unsafe { libc::free(pointer.cast()) };
        }
    }
}

/// Calls a wrapper function of this process.
///
/// # Safety
/// `function` is zero or a wrapper function that is safe to call with these arguments.
pub unsafe fn call_wrapper(function: u64, arguments: &[u8]) -> WrapperResult {
    type Wrapper = extern "C" fn(*const u8, usize) -> WrapperResult;
    // SAFETY: the caller's promise.
    match unsafe { std::mem::transmute::<u64, Option<Wrapper>>(function) } {
        Some(function) => function(arguments.as_ptr(), arguments.len()),
        None => WrapperResult::failure("the wrapper function's address is zero"),
    }
}

/// The body of a wrapper function: decodes, calls and encodes.
///
/// # Safety
/// `arguments` has `size` bytes.
pub unsafe fn answer<'a, A: Decode<'a>, R: Encode>(
    arguments: *const u8,
    size: usize,
    body: impl FnOnce(A) -> R,
) -> WrapperResult {
    // SAFETY: the caller's promise.
    let arguments = if size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(arguments, size) } };
    match catch_unwind(AssertUnwindSafe(|| decode(arguments).map(|arguments| encode(&body(arguments))))) {
        Ok(Some(result)) => WrapperResult::new(&result),
        Ok(None) => WrapperResult::failure("the wrapper function's arguments are truncated or malformed"),
        Err(_) => WrapperResult::failure("a bug in Jitney"),
    }
}
