//! What kernels call.

use std::ffi::{c_char, c_void};

use super::arguments::{give, null, output, required, string, take_back};
use super::error::{guard, jitney_error};
use crate::engine::{Diagnostic, Execution, Job};
use crate::executor::call_with_pointer;

/// One run of a function under a host context, with the tasks that it enqueues. Any thread may use it until all of those
/// have ended.
pub struct jitney_execution {
    // Pointers to this are pointers to an `Execution`.
    _opaque: [u8; 0],
}

/// A task that was enqueued and is yet to be awaited.
pub struct jitney_job(Job);

/// A function or a task. An exception that leaves it calls `std::terminate`.
pub type jitney_kernel = Option<unsafe extern "C" fn(argument: *mut c_void)>;

/// The execution of the function or task that the calling thread is in, or NULL.
#[unsafe(no_mangle)]
pub extern "C" fn jitney_execution_current() -> *mut jitney_execution {
    Execution::current().cast_mut().cast()
}

/// What the host's execution maker gave. NULL if there is none, and for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_execution_data(execution: *const jitney_execution) -> *mut c_void {
    // SAFETY: the API's contract.
    unsafe { execution.cast::<Execution>().as_ref() }.map_or(0, |execution| execution.data) as *mut c_void
}

/// Has the work queue call `task(argument)`. If `out` is not NULL it gets a job, which the caller must await once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_execution_enqueue(
    execution: *mut jitney_execution,
    task: jitney_kernel,
    argument: *mut c_void,
    out: *mut *mut jitney_job,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let execution = required(execution.cast::<Execution>(), "execution")?;
        let task = task.ok_or_else(|| null("task"))? as usize as u64;
        let argument = argument as usize;
        let job = execution.enqueue(move || call_with_pointer(task, argument));
        if let Ok(out) = output(out, "out") {
            out.write(give(jitney_job(job)));
        }
        Ok(())
    })
}

/// Returns when the job's task has ended, and frees the job. If the task has not begun, this thread runs it. NULL is
/// ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_job_await(job: *mut jitney_job) {
    // SAFETY: the API's contract.
    if let Some(job) = unsafe { take_back(job) } {
        job.0.wait();
    }
}

/// Reports an error at a place in the kernel's source, with a code of the kernel's own choosing. The kernel goes on, but
/// its run fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_execution_report_error(
    execution: *mut jitney_execution,
    file: *const c_char,
    line: u32,
    column: u32,
    code: i32,
    message: *const c_char,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let file = string(file, "file")?;
        let message = string(message, "message")?;
        required(execution.cast::<Execution>(), "execution")?.report(&Diagnostic { file, line, column, code, message });
        Ok(())
    })
}
