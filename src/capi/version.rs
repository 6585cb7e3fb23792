use std::ffi::{CStr, c_char};

use crate::compile::LLVM_VERSION;

/// Jitney's version, such as "1.0.0". A static string.
#[unsafe(no_mangle)]
pub extern "C" fn jitney_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The version of LLVM that Jitney was built with, such as "22.1.8", or NULL if it has none. A static string.
#[unsafe(no_mangle)]
pub extern "C" fn jitney_llvm_version() -> *const c_char {
    LLVM_VERSION.map_or(std::ptr::null(), CStr::as_ptr)
}
