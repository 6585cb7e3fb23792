//! The host's callbacks for lazy and tiered code.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::arguments::{give, required, take_back};
use super::error::{from_host, guard, jitney_error};
use super::generator::{UserData, jitney_destructor};
use super::revision::jitney_revision;
use super::session::jitney_session;
use crate::tier::{Hooks, Revision, RevisionHook, Task, Work};

/// Work that a session wants done, such as a reoptimization.
pub struct jitney_task(pub(super) Work);

/// Takes a task, to pass it to `jitney_task_run` once: at once or later, on any thread. It is called on a thread of
/// the session's, or with no background thread from within JIT code, and may be called on several threads at once.
pub type jitney_work_queue = Option<unsafe extern "C" fn(user_data: *mut c_void, task: *mut jitney_task)>;

/// Is told that a lazy function could not be compiled or linked, and returns the address that this one call goes to
/// with its arguments. The next call tries again. The name and the error last until it returns.
pub type jitney_lazy_failure_handler =
    Option<unsafe extern "C" fn(user_data: *mut c_void, function: *const c_char, error: *const jitney_error) -> u64>;

/// Is told of a failure that no call can return, on the thread that met it. The error lasts until it returns.
pub type jitney_error_reporter = Option<unsafe extern "C" fn(user_data: *mut c_void, error: *const jitney_error)>;

/// Works on the IR of a tiered module's next version. It may return an error from `jitney_error_new`.
pub type jitney_revision_hook =
    Option<unsafe extern "C" fn(user_data: *mut c_void, revision: *mut jitney_revision) -> *mut jitney_error>;

/// # Safety
/// The API's contract.
unsafe fn set_hook<T: ?Sized>(
    session: *mut jitney_session,
    (user_data, destructor): (*mut c_void, jitney_destructor),
    place: fn(&mut Hooks) -> &mut Option<Arc<T>>,
    make: impl FnOnce(UserData) -> Option<Arc<T>>,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the caller's promise.
        let handle = unsafe { required(session, "session") }?;
        let hook = make(UserData::owned(user_data, destructor));
        handle.session.change_hooks(|hooks| std::mem::replace(place(hooks), hook));
        Ok(())
    })
}

fn revision_hook(
    session: *mut jitney_session,
    hook: jitney_revision_hook,
    data: UserData,
) -> Option<Arc<RevisionHook>> {
    let hook = hook?;
    let session = session as usize;
    // SAFETY: the API's contract, and a session drops its hooks before its handle goes.
    Some(Arc::new(move |revision: &Revision| unsafe {
        from_host(hook(data.get(), &mut jitney_revision { revision, owner: &*(session as *const jitney_session) }))
    }))
}

/// Gives the session's tasks to the host. NULL restores what `jitney_session_options_set_background_thread` chose.
///
/// Here and in the next four functions, the session owns `user_data` on success, and passes it to `destructor`, unless
/// that is NULL, when the callback has been replaced or the session is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_set_work_queue(
    session: *mut jitney_session,
    queue: jitney_work_queue,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe {
        set_hook(
            session,
            (user_data, destructor),
            |hooks| &mut hooks.queue,
            |data| {
                queue.map(|queue| {
                    Arc::new(move |task: Task| queue(data.get(), give(jitney_task(Box::new(|| task.run()))))) as _
                })
            },
        )
    }
}

/// Sets what becomes of a call whose lazy function fails. With NULL, or if the handler returns 0, the call has nowhere
/// to go, and its thread gets `SIGILL`. With NULL the error is first printed on standard error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_set_lazy_failure_handler(
    session: *mut jitney_session,
    handler: jitney_lazy_failure_handler,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe {
        set_hook(
            session,
            (user_data, destructor),
            |hooks| &mut hooks.lazy_failure,
            |data| {
                let handler = handler?;
                Some(Arc::new(move |name, failure| handler(data.get(), name.as_ptr(), &failure.into())))
            },
        )
    }
}

/// Sets who is told when a reoptimization fails, or with NULL nobody. The old version goes on running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_set_error_reporter(
    session: *mut jitney_session,
    reporter: jitney_error_reporter,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe {
        set_hook(
            session,
            (user_data, destructor),
            |hooks| &mut hooks.reporter,
            |data| {
                let reporter = reporter?;
                Some(Arc::new(move |failure| reporter(data.get(), &failure.into())))
            },
        )
    }
}

/// Sets what instruments the first version of the tiered modules that are added from now on. It is called inside the
/// call that adds one, which fails if it does. Such a module still has its counters, but is reoptimized only at a
/// request. NULL restores the thresholds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_set_profiler_hook(
    session: *mut jitney_session,
    hook: jitney_revision_hook,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe {
        set_hook(session, (user_data, destructor), |it| &mut it.profiler, |data| revision_hook(session, hook, data))
    }
}

/// Sets what makes a tiered module's next version. It is called in a task, with a fresh copy of the original functions.
/// Those that it leaves defined are compiled with no further passes, and must keep their types. Those that it leaves
/// declared keep their code. NULL restores the default, which runs LLVM's passes on what is hot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_set_reoptimize_hook(
    session: *mut jitney_session,
    hook: jitney_revision_hook,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe {
        set_hook(session, (user_data, destructor), |it| &mut it.reoptimizer, |data| revision_hook(session, hook, data))
    }
}

/// Runs a task and frees it. If its module or its session is gone, it is only freed. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_task_run(task: *mut jitney_task) {
    // SAFETY: the API's contract.
    unsafe {
        take_back(guard(|| {
            if let Some(task) = take_back(task) {
                task.0();
            }
            Ok(())
        }))
    };
}

/// Returns when no reoptimization is queued or running, or due for code that is hot by now. A task must not call it.
/// In a forked child, code is not optimized until the child has called this or added a tiered module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_wait_for_tasks(session: *mut jitney_session) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required(session, "session") }.map(|handle| handle.session.wait_for_tasks()))
}
