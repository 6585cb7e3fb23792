//! Static thread-local storage: room at one offset from the thread pointer of every thread.
//!
//! Only the C library can make such room, so Jitney hands out parts of an array that the program declares. A part
//! that was never used is zero on all threads, old and new. Other content has to be written: into the image that new
//! threads are made from, and into each thread that exists, which is safe only when that is the caller alone. For the
//! same reason a part is never reused.

use std::ops::Range;
use std::sync::Mutex;

use super::cpu;
use crate::error::{Result, error};
use crate::executor::{raw, threads};
use crate::memory::Shape;
use crate::os::{self, ThreadBlock, lock};

struct Reserve {
    /// The library's block on the donor's thread. The ranges are there too.
    block: ThreadBlock,
    thread_pointer: u64,
    start: u64,
    unused: Range<u64>,
}

static RESERVES: Mutex<Vec<Reserve>> = Mutex::new(Vec::new());

/// Takes over the calling thread's copy of a variable in static thread-local storage, and so every thread's.
///
/// # Safety
/// Nothing else ever uses the variable, and its library stays loaded.
pub unsafe fn donate_thread_storage(storage: Range<u64>) -> Result<()> {
    let holds_it = |block: &ThreadBlock| block.addresses.start <= storage.start && storage.end <= block.addresses.end;
    let block = os::library_thread_blocks().into_iter().find(holds_it).filter(|block| block.is_static);
    let block = block.ok_or_else(|| error!(InvalidArgument, "the storage is not an initial-exec thread-local"))?;
    let thread_pointer = cpu::thread_pointer();
    let mut reserves = lock(&RESERVES);
    let overlaps = |other: &Reserve| {
        let here = |address: u64| address.wrapping_sub(other.thread_pointer).wrapping_add(thread_pointer);
        here(other.start) < storage.end && storage.start < here(other.unused.end)
    };
    if reserves.iter().any(overlaps) {
        return Err(error!(InvalidArgument, "the storage was donated before"));
    }
    // SAFETY: it lies in a live block.
    let content = unsafe { raw::bytes_at(storage.start, (storage.end - storage.start) as usize) };
    let zeros_start = storage.start + content.iter().rposition(|&byte| byte != 0).map_or(0, |last| last as u64 + 1);
    reserves.push(Reserve { block, thread_pointer, start: storage.start, unused: zeros_start..storage.end });
    Ok(())
}

/// Gives a block that begins with `content` an offset from the thread pointer, if a reserve can take it.
pub fn fix_block(content: &[u8], shape: Shape) -> Option<i64> {
    lock(&RESERVES).iter_mut().find_map(|reserve| reserve.take(content, shape))
}

impl Reserve {
    fn take(&mut self, content: &[u8], Shape { size, align, .. }: Shape) -> Option<i64> {
        let start = self.unused.start.checked_next_multiple_of(align).filter(|_| align <= self.block.align)?;
        let end = start.checked_add(size).filter(|&end| end <= self.unused.end && content.len() as u64 <= size)?;
        let offset = start.wrapping_sub(self.thread_pointer);
        // SAFETY: the donor gave this part away, and no other thread runs or can start meanwhile.
        let write = || unsafe {
            self.block.write_image(start - self.block.addresses.start, content)?;
            raw::write_bytes(cpu::thread_pointer().wrapping_add(offset), content);
            Some(())
        };
        if content.iter().any(|&byte| byte != 0) {
            threads::while_alone(write)??;
        }
        self.unused.start = end;
        Some(offset as i64)
    }
}
