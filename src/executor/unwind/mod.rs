//! Tells the unwinder about JIT code, so that exceptions and backtraces can cross it.

mod bucket;
mod frames;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use smallvec::{SmallVec, smallvec};

use self::bucket::Bucket;
use self::frames::Frame;
use super::raw::bytes_at;
use crate::error::{Result, error};
use crate::os::lock;

/// The code that one [`Bucket`] covers. A throw visits each bucket above its own, and a change may copy one.
const BUCKET_SPAN: u64 = 128 << 10;

unsafe extern "C" {
    fn __register_frame(table: u64);
    fn __deregister_frame(table: u64);
}

/// Is given unwind tables in place of the process's unwinder.
pub trait Registrar: Send + Sync {
    /// The table is well formed, and stays until it is deregistered.
    fn register(&self, table: Range<u64>, code: Range<u64>) -> Result<()>;

    /// Takes the start of one that was registered.
    fn deregister(&self, table: u64);
}

/// The registrations of one executor, all undone on drop.
pub(super) struct Unwinder {
    registrations: Mutex<Registrations>,
    registrar: Option<Arc<dyn Registrar>>,
}

#[derive(Default)]
struct Registrations {
    /// For packed modules, by address divided by [`BUCKET_SPAN`].
    buckets: BTreeMap<u64, Bucket>,
    /// For the others, by the start of their code.
    tables: BTreeMap<u64, Table>,
    /// The bucket that was emptied last is kept, so that adding and removing a module in turn registers nothing.
    spare: Option<u64>,
}

impl Registrations {
    fn replace_spare(&mut self, spare: Option<u64>) {
        if let Some(earlier) = std::mem::replace(&mut self.spare, spare).filter(|&it| Some(it) != spare)
            && self.buckets.get(&earlier).is_some_and(Bucket::is_empty)
        {
            self.buckets.remove(&earlier);
        }
    }
}

/// A whole `.eh_frame`, registered in the ordinary way.
pub(super) enum Table {
    /// What `__register_frame` got: for libgcc the table, and for LLVM's libunwind each entry.
    Own(SmallVec<[u64; 1]>),
    Hosts(Arc<dyn Registrar>, u64),
}

impl Table {
    /// # Safety
    /// The table is well formed, ends with a zero word, and does not change until this is dropped.
    pub unsafe fn register(table: Range<u64>) -> Table {
        let parts = if bucket::takes_whole_tables() {
            smallvec![table.start]
        } else {
            // SAFETY: the caller's promise.
            let bytes = unsafe { bytes_at(table.start, (table.end - table.start) as usize) };
            let frames = frames::read(bytes, table.start, &(0..u64::MAX));
            frames.unwrap_or_default().iter().map(|frame| frame.entry).collect()
        };
        // SAFETY: the caller's promise.
        parts.iter().for_each(|&part| unsafe { __register_frame(part) });
        Table::Own(parts)
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        match self {
            // SAFETY: each was registered, once.
            Table::Own(parts) => parts.iter().for_each(|&part| unsafe { __deregister_frame(part) }),
            Table::Hosts(registrar, table) => registrar.deregister(*table),
        }
    }
}

impl Unwinder {
    pub fn new(registrar: Option<Arc<dyn Registrar>>) -> Unwinder {
        Unwinder { registrations: Mutex::default(), registrar }
    }

    /// Checks and registers the unwind table of some code. After a failure, call [`Unwinder::remove`].
    ///
    /// # Safety
    /// The table is readable, ends with a zero word, and does not change until its code is removed.
    pub unsafe fn add(&self, table: Range<u64>, code: Range<u64>, is_packed: bool) -> Result<()> {
        if table.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        let bytes = unsafe { bytes_at(table.start, (table.end - table.start) as usize) };
        let mut frames = frames::read(bytes, table.start, &code)?;
        if frames.is_empty() {
            return Ok(());
        }
        if let Some(registrar) = &self.registrar {
            registrar.register(table.clone(), code.clone())?;
            lock(&self.registrations).tables.insert(code.start, Table::Hosts(registrar.clone(), table.start));
            return Ok(());
        }
        let mut registrations = lock(&self.registrations);
        if !is_packed || !bucket::is_supported() {
            // SAFETY: the table is well formed, and stays until it is deregistered.
            registrations.tables.insert(code.start, unsafe { Table::register(table) });
            return Ok(());
        }
        frames.sort_unstable_by_key(|frame| frame.code.start);
        for index in bucket_indices(&code) {
            let span = index * BUCKET_SPAN..(index + 1) * BUCKET_SPAN;
            let bucket = match registrations.buckets.entry(index) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(
                    Bucket::register(span.start).ok_or_else(|| error!(OutOfMemory, "the unwinder is out of memory"))?,
                ),
            };
            let overlaps = |frame: &&Frame| frame.code.start < span.end && span.start < frame.code.end;
            // SAFETY: the frames are well formed, and stay until they are removed.
            unsafe { bucket.insert(code.start, frames.iter().filter(overlaps)) };
        }
        Ok(())
    }

    /// Forgets some code. Afterwards no unwinding thread reads its table.
    pub fn remove(&self, code: Range<u64>) {
        let mut registrations = lock(&self.registrations);
        let table = (!code.is_empty()).then(|| registrations.tables.remove(&code.start));
        if !matches!(table, Some(None)) {
            // The host's registrar is called with no lock held.
            return drop(registrations);
        }
        for index in bucket_indices(&code) {
            let Some(bucket) = registrations.buckets.get_mut(&index) else { continue };
            bucket.remove(&code);
            if bucket.is_empty() {
                registrations.replace_spare(Some(index));
            }
        }
    }

    /// Call before unmapping a slab: even an empty bucket would hide the frames of what is mapped there next.
    pub fn drop_spare(&self) {
        lock(&self.registrations).replace_spare(None);
    }
}

fn bucket_indices(code: &Range<u64>) -> Range<u64> {
    code.start / BUCKET_SPAN..code.end.div_ceil(BUCKET_SPAN)
}
