//! Whether this thread is in a signal handler.

use std::ffi::{c_int, c_void};

use super::SignalMask;

type Visit = extern "C" fn(frame: *mut c_void, is_found: &mut bool) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: Visit, is_found: &mut bool) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, was_interrupted: &mut c_int) -> usize;
}

/// A handler runs with its signal blocked, so most threads are cleared at once. The others' stacks are searched for
/// a frame that was interrupted. That misses a handler with `SA_NODEFER`, or one below code with no unwind table.
pub fn is_in_signal_handler() -> bool {
    extern "C" fn visit(frame: *mut c_void, is_found: &mut bool) -> c_int {
        let mut was_interrupted = 0;
        // SAFETY: the unwinder passed the frame.
        unsafe { _Unwind_GetIPInfo(frame, &mut was_interrupted) };
        *is_found = was_interrupted != 0;
        // Anything but zero ends the search.
        was_interrupted
    }
    let mut is_found = false;
    if !SignalMask::current().is_empty() {
        // SAFETY: the function and its argument agree.
        unsafe { _Unwind_Backtrace(visit, &mut is_found) };
    }
    is_found
}
