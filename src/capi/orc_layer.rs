use std::ffi::c_void;

use crate::engine::lljit;

/// What `jitney_orc.hpp` calls Jitney through, or NULL if that header is of a later release. It is of no other use.
#[unsafe(no_mangle)]
pub extern "C" fn jitney_orc_calls(version: u32) -> *const c_void {
    if version == lljit::VERSION { (&raw const lljit::CALLS).cast() } else { std::ptr::null() }
}
