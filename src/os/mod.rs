//! Thin safe wrappers of system calls.

mod buffer;
mod library;
mod mapping;
mod process;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use buffer::Buffer;
pub use library::{Library, find_global_symbol};
pub use mapping::{Mapping, Protection, flush_instruction_cache, memory_file, page_size, prefault};
pub use process::{Forks, ThreadId};

/// Locks a mutex. A panic was already reported as an error by the call it ended, so poison is ignored.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
