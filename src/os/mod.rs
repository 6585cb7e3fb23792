//! Thin safe wrappers of system calls.

mod arch;
pub mod background;
mod buffer;
pub mod bystanders;
mod child;
mod command;
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod cpu;
mod cpu_features;
mod escape;
mod file;
mod filter;
pub mod freeze;
pub mod futex;
mod headroom;
mod hidden_child;
mod library;
mod mapping;
mod new_code;
mod peer;
mod per_process;
mod process;
mod references;
mod resources;
mod shared_memory;
mod start;
pub mod stream;
mod target;
mod thread;
mod thread_blocks;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use arch::Arch;
pub use buffer::Buffer;
pub use child::Child;
pub use command::{Command, end_as};
pub use cpu::floats::{clear_float_flags, with_default_floats};
pub use cpu_features::{CPU_FEATURES, CpuFeature, require_cpu_features};
pub use escape::{finally, holding, on_escape, without_cancellation};
pub use file::{append, open_own_file, replace_file};
pub use filter::{Budget, Ending, Filtered, forked_filter, private_bytes, run_filter};
pub use headroom::{Headroom, trim_heap};
pub use hidden_child::{HiddenChild, OwnDescriptors, allows_hidden_children, become_expendable, with_own_descriptors};
pub use library::{
    Library, addresses_of_library_at, find_global_symbol, find_name, library_at, load_count, loaded_libraries,
    loader_addresses, own_file,
};
pub use mapping::{Mapping, Protection, memory_file, page_size, prefault};
pub use new_code::{flush_instruction_cache, synchronize_cores};
pub use peer::peer_user;
pub use per_process::PerProcess;
use process::thread_count;
pub use process::{
    BlockedSignals, Forks, SavedErrno, SignalMask, ThreadId, arguments, decide_exit_status, environment, exit_at_once,
    exit_thread_at_once, flush_and_exit, in_forked_children, now, peak_resident_size, peek, random_bytes,
    thread_number, trusted_variable, user_id,
};
pub use references::Reference;
pub use resources::{core_count, file_size_limit};
use resources::{is_memory_limited, resource_limit};
pub use shared_memory::SharedName;
pub use start::{Signals, errno, set_errno, set_program_name};
pub use target::{DATA_LAYOUT, TRIPLE, library_folders, runs_here};
pub use thread::Thread;
pub use thread_blocks::{ThreadBlock, library_thread_block, library_thread_blocks};

/// Locks a mutex. A panic was already reported as an error by the call it ended, so poison is ignored.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
