//! One module's unwind table, registered by itself.
//!
//! That should take one call of `__register_frame`, but libgcc can lose what it is given, in two ways.
//!
//! It skips the FDE of a function that starts at a multiple of 4 GiB: it sees 32 zero bits, and takes the entry for one
//! that the linker discarded.
//!
//! And from version 13 it keeps ranges of code in a B-tree, whose separators stay when the ranges that caused them go.
//! In some releases a new range that spans such a separator is found only below it (GCC PR 119151). Any JIT in the
//! process can leave one, so we ask whether the end of the range is found. If it is, it stays so, because new
//! separators fall between ranges.
//!
//! Either way the code gets [`Bucket`]s instead, one from each separator to the next. libgcc takes a bucket's range from
//! a dummy, and searches an array that we supply, whose functions may start anywhere and span several buckets.

use std::ops::Range;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::Registrar;
use super::bucket::Bucket;
use super::frames::Frame;
use super::system::{__deregister_frame, __register_frame, DummyTable, Kind, find_fde};
use crate::error::{Result, error};

/// A registration, undone on drop.
pub enum Table {
    /// What `__register_frame` got: for libgcc the table, and for LLVM's libunwind each entry.
    Own(SmallVec<[u64; 1]>),
    Buckets(Box<[Bucket]>),
    Hosts(Arc<dyn Registrar>, u64),
}

impl Table {
    /// Registers the table that starts at an address, and has these frames.
    ///
    /// # Safety
    /// The table is well formed, ends with a zero word, and does not change until this is dropped.
    pub(super) unsafe fn register(start: u64, frames: &mut [Frame]) -> Result<Table> {
        let kind = Kind::of_process();
        // SAFETY: the caller's promise.
        unsafe {
            if kind == Kind::Entries {
                return Ok(Table::of_parts(frames.iter().map(|frame| frame.entry).collect()));
            }
            if !frames.iter().any(|frame| frame.code.start as u32 == 0) {
                let table = Table::of_parts(smallvec![start]);
                let is_found = |frame: &Frame| find_fde(frame.code.end - 1) != 0;
                if kind == Kind::List || frames.iter().max_by_key(|frame| frame.code.start).is_none_or(is_found) {
                    return Ok(table);
                }
            }
            Table::of_buckets(frames)
        }
    }

    unsafe fn of_parts(parts: SmallVec<[u64; 1]>) -> Table {
        for &part in parts.iter() {
            // SAFETY: as for `register`.
            unsafe { __register_frame(part) };
        }
        Table::Own(parts)
    }

    #[cold]
    unsafe fn of_buckets(frames: &mut [Frame]) -> Result<Table> {
        frames.sort_unstable_by_key(|frame| frame.code.start);
        let mut rest = frames.first().map_or(0, |it| it.code.start)..frames.last().map_or(0, |it| it.code.end);
        let mut buckets = Vec::new();
        while !rest.is_empty() {
            let span = rest.start..first_lost_address(&rest);
            let mut bucket = Bucket::register(span.clone())
                .ok_or_else(|| error!(Unsupported, "the process's unwinder cannot find code at {:#x}", span.start))?;
            // SAFETY: as for `register`. The code has not run, so no thread searches for it.
            unsafe { bucket.insert(span.start, frames.iter().filter(|frame| frame.overlaps(&span))) };
            buckets.push(bucket);
            rest.start = span.end;
        }
        Ok(Table::Buckets(buckets.into()))
    }
}

/// How far one registration of `code` would be found: up to its end, or to a separator. Its first byte always is.
fn first_lost_address(code: &Range<u64>) -> u64 {
    DummyTable::while_registered(code.clone(), |table| {
        let mut found = code.start;
        let mut lost = code.end;
        while lost - found > 1 {
            let middle = found.midpoint(lost);
            *if find_fde(middle) == table.fde() { &mut found } else { &mut lost } = middle;
        }
        lost
    })
}

impl Drop for Table {
    fn drop(&mut self) {
        match self {
            Table::Own(parts) => {
                for &part in parts.iter() {
                    // SAFETY: each was registered, once.
                    unsafe { __deregister_frame(part) };
                }
            }
            Table::Buckets(buckets) => drop(std::mem::take(buckets)),
            Table::Hosts(registrar, table) => registrar.deregister(*table),
        }
    }
}
