//! Catches LLVM's diagnostics. Left alone, LLVM prints them, and exits the process after an error.

use std::ffi::{CStr, c_char, c_void};

use inkwell::llvm_sys::LLVMDiagnosticSeverity;
use inkwell::llvm_sys::core::{
    LLVMContextGetDiagnosticContext, LLVMContextGetDiagnosticHandler, LLVMContextSetDiagnosticHandler,
    LLVMDisposeMessage, LLVMGetDiagInfoDescription, LLVMGetDiagInfoSeverity,
};
use inkwell::llvm_sys::prelude::{LLVMContextRef, LLVMDiagnosticInfoRef};

use crate::interface::{Buffer, Failure};

/// What LLVM has reported.
#[derive(Default)]
pub struct Diagnostics {
    first_error: Option<String>,
    pub warnings: Vec<String>,
}

impl Diagnostics {
    /// An error that LLVM has reported fails the work, and is the cause of any other failure.
    pub fn judge<T>(self, outcome: Result<T, Failure>) -> Result<T, Failure> {
        let Some(cause) = self.first_error else { return outcome };
        let is_fatal = outcome.is_err_and(|failure| failure.is_fatal);
        Err(Failure { message: Buffer::new(cause), is_fatal })
    }
}

/// Runs `work`, and returns with its result what LLVM reported in `context` meanwhile.
///
/// # Safety
/// The context is live and used by this thread alone. It may be the host's, so its own handler is put back.
pub unsafe fn capture<T>(context: LLVMContextRef, work: impl FnOnce() -> T) -> (T, Diagnostics) {
    extern "C" fn keep(diagnostic: LLVMDiagnosticInfoRef, kept: *mut c_void) {
        // SAFETY: LLVM passes a live diagnostic, and the pointer that was given to it below.
        unsafe {
            let kept = &mut *kept.cast::<Diagnostics>();
            let text = || take_message(LLVMGetDiagInfoDescription(diagnostic));
            match LLVMGetDiagInfoSeverity(diagnostic) {
                LLVMDiagnosticSeverity::LLVMDSError if kept.first_error.is_none() => kept.first_error = Some(text()),
                LLVMDiagnosticSeverity::LLVMDSWarning => kept.warnings.push(text()),
                _ => {}
            }
        }
    }
    let mut kept = Diagnostics::default();
    // SAFETY: the caller's promise, and our handler is removed before `kept` goes.
    let result = unsafe {
        let handler = LLVMContextGetDiagnosticHandler(context);
        let its_data = LLVMContextGetDiagnosticContext(context);
        LLVMContextSetDiagnosticHandler(context, Some(keep), (&raw mut kept).cast());
        let result = work();
        LLVMContextSetDiagnosticHandler(context, handler, its_data);
        result
    };
    (result, kept)
}

/// One that leaves LLVM's objects sound.
pub fn failure(message: &str) -> Failure {
    Failure { message: Buffer::new(String::from(message.trim_end())), is_fatal: false }
}

/// # Safety
/// `message` is a string that LLVM allocated and the caller owns.
pub unsafe fn take_message(message: *mut c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().trim_end().to_owned();
        LLVMDisposeMessage(message);
        text
    }
}
