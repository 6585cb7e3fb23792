use std::ffi::c_void;

use super::arguments::array;
use super::error::{guard, jitney_error};
use crate::executor::donate_thread_storage;

/// Gives static thread-local storage to all sessions of this process, for good. Thread-locals that fit there are as
/// fast as the host's own. `storage` is the calling thread's copy of an array that nothing else uses, in the program or
/// in a library that stays loaded:
///
///     static __thread char reserve[16384] __attribute__((aligned(64), tls_model("initial-exec"))) = {1};
///
/// Without the initializer, it can hold only variables that start as zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_thread_storage_donate(storage: *mut c_void, size: usize) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let storage = array(storage.cast::<u8>(), size, "storage")?.as_ptr_range();
        donate_thread_storage(storage.start as u64..storage.end as u64)
    })
}
