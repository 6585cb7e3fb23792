//! Catches LLVM's diagnostics. Left alone, LLVM prints them, and exits the process after an error.

use std::ffi::{CStr, c_char, c_void};

use inkwell::llvm_sys::LLVMDiagnosticSeverity;
use inkwell::llvm_sys::core::{
    LLVMContextGetDiagnosticContext, LLVMContextGetDiagnosticHandler, LLVMContextSetDiagnosticHandler,
    LLVMDisposeMessage, LLVMGetDiagInfoDescription, LLVMGetDiagInfoSeverity,
};
use inkwell::llvm_sys::prelude::{LLVMContextRef, LLVMDiagnosticInfoRef};

/// Runs `work`, and returns with its result the first error that LLVM reported in `context` meanwhile.
///
/// The context is live and used by this thread alone. It may be the host's, so its own handler is put back.
pub fn capture<T>(context: LLVMContextRef, work: impl FnOnce() -> T) -> (T, Option<String>) {
    extern "C" fn keep_first_error(diagnostic: LLVMDiagnosticInfoRef, first_error: *mut c_void) {
        // SAFETY: LLVM passes a live diagnostic, and the pointer that was given to it below.
        unsafe {
            if LLVMGetDiagInfoSeverity(diagnostic) == LLVMDiagnosticSeverity::LLVMDSError {
                let first_error = &mut *first_error.cast::<Option<String>>();
                first_error.get_or_insert_with(|| take_message(LLVMGetDiagInfoDescription(diagnostic)));
            }
        }
    }
    let mut first_error = None;
    // SAFETY: the context is live, and our handler is removed before `first_error` goes.
    let result = unsafe {
        let (handler, its_data) = (LLVMContextGetDiagnosticHandler(context), LLVMContextGetDiagnosticContext(context));
        LLVMContextSetDiagnosticHandler(context, Some(keep_first_error), (&raw mut first_error).cast());
        let result = work();
        LLVMContextSetDiagnosticHandler(context, handler, its_data);
        result
    };
    (result, first_error)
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
