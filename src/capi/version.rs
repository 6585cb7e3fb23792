use std::ffi::{CStr, c_char};

use crate::compile::llvm::llvm_version;

/// Jitney's version, such as "1.0.0". A static string.
#[unsafe(no_mangle)]
pub extern "C" fn jitney_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The version of LLVM that Jitney uses, such as "22.1.8", or NULL if it has none. A static string. This loads LLVM.
#[unsafe(no_mangle)]
pub extern "C" fn jitney_llvm_version() -> *const c_char {
    llvm_version().map_or(std::ptr::null(), CStr::as_ptr)
}
