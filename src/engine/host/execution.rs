//! One run of a function, with the tasks that it enqueues and the errors that they report.

use std::cell::Cell;
use std::ffi::CStr;
use std::fmt::{self, Display};
use std::sync::{Arc, Mutex, Weak};

use super::queue::{self, Queue};
use super::{ErrorHandler, HostContext};
use crate::error::{Escaped, Result, error};
use crate::executor::program::{as_jitney, as_program};
use crate::os::lock;

thread_local! {
    /// With whether the thread is in the function itself, and not in a task.
    static CURRENT: Cell<(*const Execution, bool)> = const { Cell::new((std::ptr::null(), false)) };
    static EARLY_END: EarlyEnd = const { EarlyEnd };
}

/// Drains the tasks of a function that calls `exit`, which destroys its thread's locals before anything else. A task
/// that does so cannot wait, since the others may be awaiting it.
struct EarlyEnd;

impl Drop for EarlyEnd {
    fn drop(&mut self) {
        if let (execution, true) = CURRENT.get() {
            // SAFETY: the function has not returned, so its execution is still there.
            if let Some(execution) = unsafe { execution.as_ref() } {
                execution.queue.drain(execution.group);
            }
        }
    }
}

/// Lasts until its function and all its tasks have ended.
pub struct Execution {
    this: Weak<Execution>,
    queue: Arc<Queue>,
    group: u64,
    error_handler: Option<Arc<ErrorHandler>>,
    first_error: Mutex<Option<String>>,
    /// The host's pointer.
    pub data: usize,
}

/// An error that a kernel reports.
#[allow(missing_docs)]
pub struct Diagnostic<'a> {
    pub file: &'a CStr,
    pub line: u32,
    pub column: u32,
    /// The kernel's own.
    pub code: i32,
    pub message: &'a CStr,
}

/// A task that can be awaited, even after its execution.
pub struct Job(Arc<Queue>, u64);

impl HostContext {
    /// Runs `function` in a fresh execution, and then what is left of that one's tasks. Gives the first error that any
    /// of them reported beside the result.
    pub fn run<T>(&self, name: &CStr, function: impl FnOnce() -> T) -> Result<(T, Result<()>)> {
        let (data, dispose) = self.options.data_maker.as_ref().map(|make| make(name)).transpose()?.unzip();
        let execution = Arc::new_cyclic(|this| Execution {
            this: this.clone(),
            queue: self.queue.clone(),
            group: queue::new_id(),
            error_handler: self.options.error_handler.clone(),
            first_error: Mutex::default(),
            data: data.unwrap_or(0),
        });
        // A program may end its first thread with `pthread_exit`, and leave the others using this.
        let execution = std::mem::ManuallyDrop::new(execution);
        let result = execution.enter(true, function);
        self.queue.drain(execution.group);
        if let Some(dispose) = dispose {
            dispose();
        }
        let first_error = lock(&std::mem::ManuallyDrop::into_inner(execution).first_error).take();
        Ok((result, first_error.map_or(Ok(()), |text| Err(error!(CallFailed, "{text}")))))
    }
}

impl Execution {
    /// That of the function or task which this thread is in, or null.
    pub fn current() -> *const Execution {
        CURRENT.get().0
    }

    fn enter<T>(&self, is_function: bool, work: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace((self, is_function));
        let result = work();
        CURRENT.set(outer);
        result
    }

    /// Adds a task.
    pub fn enqueue(&self, work: impl FnOnce() + Send + 'static) -> Job {
        // Registered now, and so destroyed before the thread-locals that the function has used so far.
        as_jitney(|| EARLY_END.try_with(|_| ()).ok());
        let work = || as_program(work);
        let this = self.this.upgrade();
        let work = move || {
            if let Some(execution) = this {
                execution.enter(false, work);
            }
        };
        Job(self.queue.clone(), self.queue.submit(self.group, Box::new(work)))
    }

    /// Makes the run fail, though it goes on.
    pub fn report(&self, diagnostic: &Diagnostic) {
        lock(&self.first_error).get_or_insert_with(|| diagnostic.to_string());
        if let Some(handler) = &self.error_handler {
            handler(diagnostic);
        }
    }
}

impl Job {
    /// Returns when the task has ended.
    pub fn wait(self) {
        self.0.wait_for(self.1);
    }
}

impl Display for Diagnostic<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Diagnostic { file, line, column, message, .. } = self;
        write!(
            formatter,
            "{}:{line}:{column}: runtime error: {}",
            Escaped(file.to_bytes()),
            Escaped(message.to_bytes())
        )
    }
}
