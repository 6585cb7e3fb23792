//! Turns LLVM's fatal errors into ordinary ones; see `fatal.cpp`.

use std::ffi::{CStr, c_void};

use crate::interface::{Buffer, Failure};

unsafe extern "C" {
    fn jitney_llvm_survive(
        work: extern "C-unwind" fn(*mut c_void),
        context: *mut c_void,
        message: *mut u8,
        capacity: usize,
    ) -> bool;
}

/// Makes a call into LLVM.
///
/// # Safety
/// `call` holds nothing with a destructor, since it may be left by `longjmp`. After a fatal failure, nothing that it
/// worked on is used again.
pub unsafe fn survive<T>(call: impl Fn() -> T) -> Result<T, Failure> {
    extern "C-unwind" fn run(work: *mut c_void) {
        // SAFETY: it is the pointer below.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
    }
    let mut result = None;
    let mut message = [0; 1024];
    let mut work: &mut dyn FnMut() = &mut || result = Some(call());
    // SAFETY: the caller's promise, and the message has that much room.
    unsafe { jitney_llvm_survive(run, (&raw mut work).cast(), message.as_mut_ptr(), message.len()) };
    result.ok_or_else(|| {
        let reason = CStr::from_bytes_until_nul(&message).unwrap_or_default().to_string_lossy();
        Failure { message: Buffer::new(format!("{} (a fatal error in LLVM)", reason.trim_end())), is_fatal: true }
    })
}
