//! Each thread's table from slots to its blocks, where the CPU's entry points find it.

use std::arch::global_asm;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::cpu::{table_offset, thread_pointer};

// Rust's own thread-locals take a call to reach, which would overwrite registers.
global_asm!(
    ".pushsection .tbss.jitney_thread_table, \"awT\", @nobits",
    ".globl jitney_thread_table",
    ".hidden jitney_thread_table",
    ".balign 8",
    "jitney_thread_table: .zero 8",
    ".popsection",
);

fn table() -> *mut *const AtomicU64 {
    thread_pointer().wrapping_add(table_offset()) as _
}

/// Static storage is one run on one side of the thread pointer, and holds at least our table and `errno`.
pub(super) fn is_in_static_storage(address: u64) -> bool {
    // SAFETY: no preconditions.
    let errno = unsafe { libc::__errno_location() };
    let is_before = |known: u64| (known.min(thread_pointer())..=known.max(thread_pointer())).contains(&address);
    is_before(errno as u64) || is_before(table() as u64)
}

/// This thread's table, by slot. It lasts until the thread ends.
pub(super) fn entries<'a>() -> &'a [AtomicU64] {
    // SAFETY: it is this thread's own variable, and a table begins with the number of its entries.
    unsafe {
        let table = *table();
        table.as_ref().map_or(&[], |length| std::slice::from_raw_parts(table.add(1), length.load(Relaxed) as usize))
    }
}

pub(super) fn set_table(entries: *const AtomicU64) {
    // SAFETY: it is this thread's own variable.
    unsafe { *table() = entries };
}
