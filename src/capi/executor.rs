//! What a host does in its session's executor, wherever that is.

use std::ffi::{CString, c_char, c_void};
use std::sync::Arc;
use std::time::Duration;

use super::arguments::{array, null, output, required, string};
use super::bootstrap::jitney_bootstrap;
use super::error::{guard, jitney_error};
use super::generator::{UserData, jitney_destructor};
use super::session::jitney_session;
use super::wrapper::jitney_wrapper_result;
use crate::error::{Result, error};
use crate::executor::{Handler, Process};

/// Answers a call that JIT code made through `__orc_rt_jit_dispatch`. Jitney frees the result.
pub type jitney_wrapper_handler = Option<
    unsafe extern "C" fn(user_data: *mut c_void, arguments: *const c_void, size: usize) -> jitney_wrapper_result,
>;

/// # Safety
/// The API's contract.
unsafe fn process<'a>(session: *mut jitney_session) -> Result<&'a dyn Process> {
    // SAFETY: the caller's promise.
    Ok(unsafe { required(session, "session") }?.session.executor().process())
}

/// A null address is the one bad address that can be recognised.
fn nonzero(address: u64, name: &str) -> Result<u64> {
    if address == 0 { Err(null(name)) } else { Ok(address) }
}

/// Calls `int function(int argc, char **argv)` in the executor with copies of the `count` arguments, the first of
/// which is the program's name. The copies last as long as the process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_run_main(
    session: *mut jitney_session,
    function: u64,
    arguments: *const *const c_char,
    count: usize,
    result: *mut i32,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let process = process(session)?;
        let result = output(result, "result")?;
        let arguments =
            array(arguments, count, "arguments")?.iter().map(|&it| string(it, "arguments[i]").map(CString::from));
        result.write(process.run_main(nonzero(function, "function")?, &arguments.collect::<Result<Vec<_>>>()?)?);
        Ok(())
    })
}

/// Calls `int function(int)` in the executor. The function may also take or return nothing; `result` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_call_function(
    session: *mut jitney_session,
    function: u64,
    argument: i32,
    result: *mut i32,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let returned = process(session)?.call_function(nonzero(function, "function")?, argument)?;
        if let Ok(result) = output(result, "result") {
            result.write(returned);
        }
        Ok(())
    })
}

/// Like `jitney_wrapper_call`, in the executor. In another process, a failure arrives as an empty result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_call_wrapper(
    session: *mut jitney_session,
    function: u64,
    arguments: *const c_void,
    size: usize,
    out: *mut jitney_wrapper_result,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let process = process(session)?;
        let arguments = array(arguments.cast(), size, "arguments")?;
        let out = output(out, "out")?;
        out.write(process.call_wrapper(nonzero(function, "function")?, arguments)?.into());
        Ok(())
    })
}

/// Copies bytes out of the executor. A bad address crashes it, as it would any program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_read_memory(
    session: *mut jitney_session,
    address: u64,
    size: usize,
    buffer: *mut c_void,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let process = process(session)?;
        if size == 0 {
            return Ok(());
        }
        output(buffer.cast::<u8>(), "buffer")?;
        let end = address.checked_add(size as u64).ok_or_else(|| error!(InvalidArgument, "the range wraps around"))?;
        let mut copy = |bytes: &[u8]| buffer.cast::<u8>().copy_from(bytes.as_ptr(), size);
        process.read_memory(nonzero(address, "address")?..end, &mut copy)
    })
}

/// Copies bytes into the executor's writable memory. A bad address crashes it, as it would any program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_write_memory(
    session: *mut jitney_session,
    address: u64,
    bytes: *const c_void,
    size: usize,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        process(session)?.write_memory(nonzero(address, "address")?, array(bytes.cast(), size, "bytes")?)
    })
}

/// Sets the handler that JIT code reaches with `__orc_rt_jit_dispatch(&__orc_rt_jit_dispatch_ctx, tag, arguments,
/// size)`, in place of any earlier one; NULL removes it. On success the session owns `user_data`, and passes it to
/// `destructor`, unless that is NULL, when the handler goes. If the executor is another process, this starts a thread
/// that listens to it, and each call of a handler gets a thread of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_set_wrapper_handler(
    session: *mut jitney_session,
    tag: u64,
    handler: jitney_wrapper_handler,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let process = unsafe { process(session) }?;
        let user_data = Arc::new(UserData::new(user_data));
        let captured = user_data.clone();
        let handler = handler.map(|handler| -> Handler {
            // SAFETY: the API's contract.
            Arc::new(move |bytes| unsafe { handler(captured.get(), bytes.as_ptr().cast(), bytes.len()).into_owned() })
        });
        process.set_handler(tag, handler).map(|()| user_data.own(destructor))
    })
}

/// Limits how long each later call into an executor in another process may take, constructors and linking included.
/// 0, the default, means no limit. A call that is late fails with `JITNEY_ERROR_TIMED_OUT` and ends the connection; an
/// executor that the session started is killed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_set_executor_timeout(
    session: *mut jitney_session,
    milliseconds: u64,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { process(session) }?.set_timeout((milliseconds > 0).then(|| Duration::from_millis(milliseconds))))
}

/// The process ID of the executor if the session started one, and otherwise 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_executor_pid(session: *mut jitney_session) -> i32 {
    // SAFETY: the API's contract.
    unsafe { process(session) }.ok().and_then(Process::id).unwrap_or(0)
}

/// The symbols and values that the executor announced. The session owns them. NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_bootstrap(session: *mut jitney_session) -> *const jitney_bootstrap {
    // SAFETY: the API's contract.
    unsafe { process(session) }.map_or(std::ptr::null(), |process| std::ptr::from_ref(process.bootstrap()).cast())
}
