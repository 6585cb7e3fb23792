use std::ffi::{c_char, c_void};

use super::arguments::{array, output, string};
use super::error::{guard, jitney_error};
use crate::executor::wire::{WrapperResult, call_wrapper};

/// The first half of a `jitney_wrapper_result`.
#[repr(C)]
pub union jitney_wrapper_data {
    pub pointer: *mut c_char,
    pub bytes: [c_char; 8],
}

/// What a wrapper function returns, laid out as in LLVM. Up to 8 bytes are in `data.bytes`, and more are behind
/// `data.pointer`, from `malloc`. With a size of 0, a pointer that is not NULL is a failure's message, from `malloc`.
/// Whoever receives one frees it.
#[repr(C)]
pub struct jitney_wrapper_result {
    pub data: jitney_wrapper_data,
    pub size: usize,
}

impl From<WrapperResult> for jitney_wrapper_result {
    fn from(result: WrapperResult) -> Self {
        // SAFETY: the two have one layout.
        unsafe { std::mem::transmute(result) }
    }
}

impl jitney_wrapper_result {
    /// # Safety
    /// It follows the convention, and is the caller's to free.
    pub(super) unsafe fn into_owned(self) -> WrapperResult {
        // SAFETY: the two have one layout.
        unsafe { std::mem::transmute(self) }
    }
}

/// # Safety
/// The API's contract.
unsafe fn borrow<'a>(result: *const jitney_wrapper_result) -> Option<&'a WrapperResult> {
    // SAFETY: the two have one layout.
    unsafe { result.cast::<WrapperResult>().as_ref() }
}

/// A result with a copy of some bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_wrapper_result_new(bytes: *const c_void, size: usize) -> jitney_wrapper_result {
    // SAFETY: the API's contract.
    unsafe { array(bytes.cast(), size, "bytes") }.map_or_else(WrapperResult::failure, WrapperResult::new).into()
}

/// A result that is a failure, with a copy of the message. Between processes it arrives as an empty result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_wrapper_result_new_failure(message: *const c_char) -> jitney_wrapper_result {
    // SAFETY: the API's contract.
    WrapperResult::failure(unsafe { string(message, "message") }.unwrap_or(c"failed").to_string_lossy()).into()
}

/// The result's `size` bytes, valid until it is moved or freed. NULL for NULL or a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_wrapper_result_bytes(result: *const jitney_wrapper_result) -> *const c_void {
    // SAFETY: the API's contract.
    unsafe { borrow(result) }.and_then(|result| result.get().ok()).map_or(std::ptr::null(), |it| it.as_ptr().cast())
}

/// Frees what a result holds, and leaves it empty. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_wrapper_result_free(result: *mut jitney_wrapper_result) {
    // SAFETY: the API's contract, and the two have one layout.
    if let Some(result) = unsafe { result.cast::<WrapperResult>().as_mut() } {
        *result = WrapperResult::new(&[]);
    }
}

/// Calls `jitney_wrapper_result function(const char *arguments, size_t size)` in this process. A result that is a
/// failure becomes an error; otherwise the caller frees `out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_wrapper_call(
    function: u64,
    arguments: *const c_void,
    size: usize,
    out: *mut jitney_wrapper_result,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let out = output(out, "out")?;
        let result = call_wrapper(function, array(arguments.cast(), size, "arguments")?);
        result.bytes()?;
        out.write(result.into());
        Ok(())
    })
}
