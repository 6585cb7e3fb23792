//! Errors belong to libLLVM, so they cross as text. Each begins with ORC's words for it, which hosts look for.

use std::ffi::{CStr, CString};

use jitney::error::{Code, Error, Escaped, Result, catch};

use crate::host::{LLVMCreateStringError, LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};

const DUPLICATE: &str = "Duplicate definition of symbol";

fn message_of(failure: &Error) -> CString {
    let names: Vec<String> = failure.symbols().iter().map(|name| Escaped(name).to_string()).collect();
    let message = match failure.code() {
        Code::SymbolNotFound | Code::UndefinedSymbol if !names.is_empty() => {
            format!("Symbols not found: [ {} ]", names.join(", "))
        }
        Code::DuplicateSymbol if !names.is_empty() => format!("{DUPLICATE} '{}': {failure}", names[0]),
        Code::CompileFailed if !names.is_empty() => {
            format!("Failed to materialize symbols: {{ {} }}: {failure}", names.join(", "))
        }
        _ => failure.to_string(),
    };
    CString::new(message.replace('\0', "\\0")).unwrap_or_default()
}

/// Names the symbols that were wanted, if the failure is that they could not be made.
#[cold]
pub fn with_failed_symbols<'a>(failure: Error, names: impl IntoIterator<Item = &'a [u8]>) -> Error {
    if failure.code() == Code::CompileFailed { names.into_iter().fold(failure, Error::about) } else { failure }
}

/// An error for the host to own.
#[cold]
pub fn give(failure: &Error) -> LLVMErrorRef {
    // SAFETY: it copies the message.
    unsafe { LLVMCreateStringError(message_of(failure).as_ptr()) }
}

/// The outcome of a host's callback.
///
/// # Safety
/// The error is null or the caller's to consume.
pub unsafe fn take(failure: LLVMErrorRef) -> Result<()> {
    if failure.is_null() {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    let message = unsafe {
        let text = LLVMGetErrorMessage(failure);
        let message = CStr::from_ptr(text).to_string_lossy().into_owned();
        LLVMDisposeErrorMessage(text);
        message
    };
    // The session forgives a generator that another thread was quicker than.
    Err(Error::new(if message.starts_with(DUPLICATE) { Code::DuplicateSymbol } else { Code::Host }, message))
}

/// Runs the body of an API function, and keeps a panic from crossing into C.
#[inline]
pub fn guard(body: impl FnOnce() -> Result<()>) -> LLVMErrorRef {
    catch(body).map_or_else(|failure| give(&failure), |()| std::ptr::null_mut())
}
