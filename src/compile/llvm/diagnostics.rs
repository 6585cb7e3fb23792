//! Catches LLVM's diagnostics. Left alone, LLVM prints them, and exits the process after an error.

use std::ffi::{CStr, c_char, c_void};

use inkwell::llvm_sys::LLVMDiagnosticSeverity;
use inkwell::llvm_sys::core::{
    LLVMContextGetDiagnosticContext, LLVMContextGetDiagnosticHandler, LLVMContextSetDiagnosticHandler,
    LLVMDisposeMessage, LLVMGetDiagInfoDescription, LLVMGetDiagInfoSeverity,
};
use inkwell::llvm_sys::prelude::{LLVMContextRef, LLVMDiagnosticInfoRef};

/// What LLVM has reported.
#[derive(Default)]
pub struct Diagnostics {
    pub first_error: Option<String>,
    pub warnings: Vec<String>,
}

/// Runs `work`, and returns with its result what LLVM reported in `context` meanwhile.
///
/// The context is live and used by this thread alone. It may be the host's, so its own handler is put back.
pub fn capture<T>(context: LLVMContextRef, work: impl FnOnce() -> T) -> (T, Diagnostics) {
    extern "C" fn keep(diagnostic: LLVMDiagnosticInfoRef, kept: *mut c_void) {
        // SAFETY: LLVM passes a live diagnostic, and the pointer that was given to it below.
        unsafe {
            let (kept, text) =
                (&mut *kept.cast::<Diagnostics>(), || take_message(LLVMGetDiagInfoDescription(diagnostic)));
            match LLVMGetDiagInfoSeverity(diagnostic) {
                LLVMDiagnosticSeverity::LLVMDSError => _ = kept.first_error.get_or_insert_with(text),
                LLVMDiagnosticSeverity::LLVMDSWarning => kept.warnings.push(text()),
                _ => {}
            }
        }
    }
    let mut kept = Diagnostics::default();
    // SAFETY: the context is live, and our handler is removed before `kept` goes.
    let result = unsafe {
        let (handler, its_data) = (LLVMContextGetDiagnosticHandler(context), LLVMContextGetDiagnosticContext(context));
        LLVMContextSetDiagnosticHandler(context, Some(keep), (&raw mut kept).cast());
        let result = work();
        LLVMContextSetDiagnosticHandler(context, handler, its_data);
        result
    };
    (result, kept)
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
