//! Thin safe wrappers of system calls.

mod buffer;
mod child;
mod library;
mod mapping;
mod process;
mod shared_memory;
pub mod stream;
mod target;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use buffer::Buffer;
pub use child::Child;
pub use library::{Library, find_global_symbol, library_thread_block, library_thread_blocks};
pub use mapping::{Mapping, Protection, flush_instruction_cache, memory_file, page_size, prefault};
pub use process::{Forks, SavedErrno, ThreadId, environment, exit_at_once, user_id};
pub use shared_memory::SharedName;
pub use target::{TRIPLE, runs_here};

/// Locks a mutex. A panic was already reported as an error by the call it ended, so poison is ignored.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
