//! Turns LLVM's fatal errors into ordinary ones; see `fatal.cpp`.

use std::ffi::{CStr, c_void};

use super::IrContext;
use crate::error::{Result, error};

unsafe extern "C" {
    fn jitney_llvm_survive(
        work: extern "C-unwind" fn(*mut c_void),
        context: *mut c_void,
        message: *mut u8,
        capacity: usize,
    ) -> bool;
}

impl IrContext {
    /// Makes a call into LLVM. After a fatal error nothing in the context is used or freed again.
    ///
    /// # Safety
    /// `call` holds nothing with a destructor, since it may be left by `longjmp`. It works on this context alone, which
    /// holds nothing of anyone else's.
    pub(super) unsafe fn survive<T>(&self, call: impl Fn() -> T) -> Result<T> {
        extern "C-unwind" fn run(work: *mut c_void) {
            // SAFETY: it is the pointer below.
            unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        }
        let (mut result, mut message) = (None, [0; 1024]);
        let mut work: &mut dyn FnMut() = &mut || result = Some(call());
        // SAFETY: the caller's promise, and the message has that much room.
        unsafe { jitney_llvm_survive(run, (&raw mut work).cast(), message.as_mut_ptr(), message.len()) };
        result.ok_or_else(|| {
            self.abandon();
            let reason = CStr::from_bytes_until_nul(&message).unwrap_or_default().to_string_lossy();
            error!(CompileFailed, "{} (a fatal error in LLVM)", reason.trim_end())
        })
    }
}
