//! Compiling on the host's threads, and lookups that do not wait for it.

use std::ffi::{CString, c_char, c_void};
use std::sync::Arc;

use super::arguments::{array, give, null, required, string};
use super::error::{guard, jitney_error};
use super::generator::{UserData, jitney_destructor};
use super::hooks::{jitney_task, jitney_work_queue};
use super::library::jitney_library;
use super::session::jitney_session;
use crate::error::Result;

/// Gets the outcome of `jitney_library_lookup_async`: an error that it then owns, or NULL and an address for each name.
/// The array lasts until it returns.
pub type jitney_lookup_callback =
    Option<unsafe extern "C" fn(user_data: *mut c_void, error: *mut jitney_error, addresses: *const u64, count: usize)>;

/// Lets lookups compile modules at the same time: each that one needs becomes a task for `dispatcher`, which may also
/// run it at once. A lookup that would have to wait first compiles those that have not begun, so it does not depend on a
/// free thread. NULL, the default, means that a lookup compiles them in turn. The session owns `user_data` as for
/// `jitney_session_set_work_queue`. A task that is run after its session has been freed does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_set_dispatcher(
    session: *mut jitney_session,
    dispatcher: jitney_work_queue,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let handle = required(session, "session")?;
        let data = UserData::owned(user_data, destructor);
        handle
            .session
            .dispatch_with(dispatcher.map(|it| Arc::new(move |work| it(data.get(), give(jitney_task(work)))) as _));
        Ok(())
    })
}

/// Like `jitney_library_lookup_many`, but never waits for another thread. Unless this call fails, `callback` is called
/// once: before it returns, or by the thread that ends the last compilation, which then also links and runs the
/// constructors. Without a dispatcher the caller compiles. If the session is freed first, the callback gets an error.
/// The callback is part of a task, which `exit` and `jitney_session_free` wait for: it must not free the session.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_lookup_async(
    library: *mut jitney_library,
    names: *const *const c_char,
    count: usize,
    callback: jitney_lookup_callback,
    user_data: *mut c_void,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let library = required(library, "library")?;
        let callback = callback.ok_or_else(|| null("callback"))?;
        let names = array(names, count, "names")?.iter().map(|&name| string(name, "names[i]").map(CString::from));
        let data = UserData::new(user_data);
        library.session().lookup_many_then(library.id, names.collect::<Result<_>>()?, move |outcome| match outcome {
            Ok(addresses) => callback(data.get(), std::ptr::null_mut(), addresses.as_ptr(), addresses.len()),
            Err(failure) => callback(data.get(), give(failure.into()), std::ptr::null(), 0),
        });
        Ok(())
    })
}
