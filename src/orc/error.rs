//! Errors belong to libLLVM, so they cross as text. Each begins with ORC's words for it, which hosts look for.

use std::ffi::{CStr, CString, c_char};

use inkwell::llvm_sys::error::{LLVMCreateStringError, LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use jitney::compile::LLVM_VERSION;
use jitney::error::{Code, Error, Escaped, Result, catch, error};
use jitney::os::{self, Library};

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
pub fn wanting<'a>(failure: Error, names: impl IntoIterator<Item = &'a [u8]>) -> Error {
    if failure.code() == Code::CompileFailed { names.into_iter().fold(failure, Error::about) } else { failure }
}

/// An error for the host to own.
#[cold]
pub fn give(failure: &Error) -> LLVMErrorRef {
    type Create = unsafe extern "C" fn(*const c_char) -> LLVMErrorRef;
    // A host of another LLVM can read only that one's errors.
    let theirs = other_llvm().and_then(|path| Library::loaded(&path)?.find(c"LLVMCreateStringError"));
    // SAFETY: every LLVM gives the function this type, and it copies the message.
    unsafe {
        theirs.map_or(LLVMCreateStringError as Create, |it| std::mem::transmute::<u64, Create>(it))(
            message_of(failure).as_ptr(),
        )
    }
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

/// Fails if the process has an LLVM of another major version, whose objects we could not use.
pub fn check_llvm() -> Result<()> {
    let Some(path) = other_llvm() else { return Ok(()) };
    let (ours, theirs, path) = (our_major(), major_of(&path).unwrap_or_default(), path.to_string_lossy());
    Err(error!(
        WrongTarget,
        "libjitney-orc was built for LLVM {ours}, but this process has LLVM {theirs} ({path}); \
         build Jitney with -DJITNEY_LLVM={theirs}"
    ))
}

fn other_llvm() -> Option<CString> {
    os::loaded_libraries().into_iter().find(|path| major_of(path).is_some_and(|major| major != our_major()))
}

fn our_major() -> u32 {
    LLVM_VERSION.and_then(|version| first_number(version.to_str().ok()?)).unwrap_or_default()
}

/// From a name such as `libLLVM-14.so.1` or `libLLVM.so.22.1`.
fn major_of(path: &CStr) -> Option<u32> {
    let name = path.to_str().ok()?.rsplit('/').next()?;
    first_number(name.strip_prefix("libLLVM-").or_else(|| name.strip_prefix("libLLVM.so."))?)
}

fn first_number(text: &str) -> Option<u32> {
    text.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}
