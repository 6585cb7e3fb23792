use std::ffi::{CString, c_char};

use super::arguments::{give, string, take_back};
use crate::error::{Code, Error, Result, catch};

/// Why a call failed: one of the `JITNEY_ERROR_` values. Later releases may add more.
pub type jitney_code = u32;

/// An argument is NULL, out of range, or does not fit with another.
pub const JITNEY_ERROR_INVALID_ARGUMENT: jitney_code = 1;
/// A file, a folder, a shared library or a program could not be used.
pub const JITNEY_ERROR_IO: jitney_code = 2;
/// The input is a damaged object or archive, or nothing that Jitney recognises.
pub const JITNEY_ERROR_INVALID_OBJECT: jitney_code = 3;
/// The IR does not parse or verify, or is bitcode from a newer LLVM.
pub const JITNEY_ERROR_INVALID_IR: jitney_code = 4;
/// The input was made for another CPU or operating system.
pub const JITNEY_ERROR_WRONG_TARGET: jitney_code = 5;
/// The input is valid, but uses something that Jitney cannot link.
pub const JITNEY_ERROR_UNSUPPORTED: jitney_code = 6;
/// The call needs LLVM, and this build has none.
pub const JITNEY_ERROR_NO_LLVM: jitney_code = 7;
/// Valid IR could not be compiled, for instance because of its inline assembly.
pub const JITNEY_ERROR_COMPILE_FAILED: jitney_code = 8;
/// Nothing defines a name that the host looked up.
pub const JITNEY_ERROR_SYMBOL_NOT_FOUND: jitney_code = 9;
/// Nothing defines a name that a module needs.
pub const JITNEY_ERROR_UNDEFINED_SYMBOL: jitney_code = 10;
/// A name is defined twice in one library.
pub const JITNEY_ERROR_DUPLICATE_SYMBOL: jitney_code = 11;
/// A reference cannot reach its target from anywhere that the module could be placed.
pub const JITNEY_ERROR_RELOCATION_OUT_OF_RANGE: jitney_code = 12;
/// Memory could not be allocated, mapped or protected.
pub const JITNEY_ERROR_OUT_OF_MEMORY: jitney_code = 13;
/// Something else still needs what the call would remove or overwrite.
pub const JITNEY_ERROR_IN_USE: jitney_code = 14;
/// A callback of the host's failed, with an error from `jitney_error_new`.
pub const JITNEY_ERROR_HOST: jitney_code = 15;
/// A bug in Jitney.
pub const JITNEY_ERROR_INTERNAL: jitney_code = 16;
/// A wrapper function or an action reported a failure, or returned something malformed.
pub const JITNEY_ERROR_CALL_FAILED: jitney_code = 17;
/// The executor or controller crashed, exited, hung up or broke the protocol. The connection is over.
pub const JITNEY_ERROR_DISCONNECTED: jitney_code = 18;
/// A compile helper or the executor missed a deadline. An executor's connection is then over.
pub const JITNEY_ERROR_TIMED_OUT: jitney_code = 19;
/// A module, or the session with it, is over one of the `JITNEY_LIMIT_` limits.
pub const JITNEY_ERROR_OVER_LIMIT: jitney_code = 20;

/// A failure, owned by whoever receives it. It does not refer to its session.
pub struct jitney_error {
    code: Code,
    message: CString,
    symbols: Vec<CString>,
}

impl From<Error> for jitney_error {
    fn from(error: Error) -> Self {
        let message = CString::new(error.to_string().replace('\0', "\\0")).unwrap_or_default();
        let symbols = error.symbols().iter().filter_map(|name| CString::new(&name[..]).ok()).collect();
        jitney_error { code: error.code(), message, symbols }
    }
}

/// Runs the body of an API function, and keeps a panic from crossing into C.
#[inline]
pub fn guard(body: impl FnOnce() -> Result<()>) -> *mut jitney_error {
    catch(body).map_or_else(|failure| give(failure.into()), |()| std::ptr::null_mut())
}

/// The outcome of a host's callback.
///
/// # Safety
/// The error is null or the caller's to consume.
pub unsafe fn from_host(error: *mut jitney_error) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { take_back(error) }.map_or(Ok(()), |error| Err(Error::new(error.code, error.message.to_string_lossy())))
}

/// Makes an error with the code `JITNEY_ERROR_HOST`, for a callback to return. The message is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_error_new(message: *const c_char) -> *mut jitney_error {
    // SAFETY: the API's contract.
    let message = unsafe { string(message, "message") }.unwrap_or(c"a callback failed");
    give(jitney_error { code: Code::Host, message: message.into(), symbols: Vec::new() })
}

/// The error's code, or 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_error_code(error: *const jitney_error) -> jitney_code {
    // SAFETY: the API's contract.
    unsafe { error.as_ref() }.map_or(0, |error| match error.code {
        Code::InvalidArgument => JITNEY_ERROR_INVALID_ARGUMENT,
        Code::Io => JITNEY_ERROR_IO,
        Code::InvalidObject => JITNEY_ERROR_INVALID_OBJECT,
        Code::InvalidIr => JITNEY_ERROR_INVALID_IR,
        Code::WrongTarget => JITNEY_ERROR_WRONG_TARGET,
        Code::Unsupported => JITNEY_ERROR_UNSUPPORTED,
        Code::NoLlvm => JITNEY_ERROR_NO_LLVM,
        Code::CompileFailed => JITNEY_ERROR_COMPILE_FAILED,
        Code::SymbolNotFound => JITNEY_ERROR_SYMBOL_NOT_FOUND,
        Code::UndefinedSymbol => JITNEY_ERROR_UNDEFINED_SYMBOL,
        Code::DuplicateSymbol => JITNEY_ERROR_DUPLICATE_SYMBOL,
        Code::RelocationOutOfRange => JITNEY_ERROR_RELOCATION_OUT_OF_RANGE,
        Code::OutOfMemory => JITNEY_ERROR_OUT_OF_MEMORY,
        Code::InUse => JITNEY_ERROR_IN_USE,
        Code::Host => JITNEY_ERROR_HOST,
        Code::Internal => JITNEY_ERROR_INTERNAL,
        Code::CallFailed => JITNEY_ERROR_CALL_FAILED,
        Code::Disconnected => JITNEY_ERROR_DISCONNECTED,
        Code::TimedOut => JITNEY_ERROR_TIMED_OUT,
        Code::OverLimit => JITNEY_ERROR_OVER_LIMIT,
    })
}

/// The root cause, then where it happened; a line for each if there are several. Valid until the error is freed.
/// Empty for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_error_message(error: *const jitney_error) -> *const c_char {
    // SAFETY: the API's contract.
    unsafe { error.as_ref() }.map_or(c"", |error| &error.message).as_ptr()
}

/// The name, as an object has it, of a symbol that the error says is missing or defined twice. Indices go from 0 through
/// all of those, even the ones that the message has no room for; past the end the result is NULL. Valid until the error
/// is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_error_symbol(error: *const jitney_error, index: usize) -> *const c_char {
    // SAFETY: the API's contract.
    unsafe { error.as_ref() }.and_then(|error| error.symbols.get(index)).map_or(std::ptr::null(), |name| name.as_ptr())
}

/// Frees an error. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_error_free(error: *mut jitney_error) {
    // SAFETY: the API's contract.
    drop(unsafe { take_back(error) });
}
