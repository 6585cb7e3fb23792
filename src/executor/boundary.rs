//! Where a program's stack ends, as far as exceptions go.
//!
//! An exception that leaves `main` or a constructor must find no handler, so that the C++ runtime reports it and calls
//! `std::terminate`. But further up are Jitney's frames that catch panics. So those functions are called from a frame
//! whose personality routine ends the search. Debuggers, `backtrace` and `pthread_exit` still get past it.

use std::ffi::c_int;

pub extern "C" fn personality(_version: c_int, actions: c_int) -> c_int {
    const SEARCH_PHASE: c_int = 1;
    const SEARCH_FAILED: c_int = 3;
    const CONTINUE_UNWINDING: c_int = 8;
    if actions & SEARCH_PHASE != 0 { SEARCH_FAILED } else { CONTINUE_UNWINDING }
}
