//! Tells the unwinder about JIT code, so that exceptions and backtraces can cross it.

mod bucket;
mod frames;
mod system;
mod table;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use self::bucket::Bucket;
use self::system::Kind;
pub(super) use self::table::Table;
use super::raw::bytes_at;
use crate::error::{Result, error};
use crate::os::lock;

/// The code that one [`Bucket`] covers. A throw visits each bucket above its own, and a change may copy one.
const BUCKET_SPAN: u64 = 128 << 10;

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

/// Registers a table that another linker made. One that we cannot read is left to the unwinder.
///
/// # Safety
/// The table is well formed, ends with a zero word, and does not change until the result is dropped.
pub(super) unsafe fn register_foreign(table: Range<u64>) -> Result<Table> {
    // SAFETY: the caller's promise.
    unsafe {
        let bytes = bytes_at(table.start, (table.end - table.start) as usize);
        Table::register(table.start, &mut frames::read(bytes, table.start, &(0..u64::MAX)).unwrap_or_default())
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
        if !is_packed || Kind::of_process() != Kind::List {
            // SAFETY: the table is well formed, and stays until it is deregistered.
            registrations.tables.insert(code.start, unsafe { Table::register(table.start, &mut frames) }?);
            return Ok(());
        }
        frames.sort_unstable_by_key(|frame| frame.code.start);
        for index in bucket_indices(&code) {
            let span = index * BUCKET_SPAN..(index + 1) * BUCKET_SPAN;
            let bucket = match registrations.buckets.entry(index) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(
                    Bucket::register(span.start..span.start + 1)
                        .ok_or_else(|| error!(OutOfMemory, "the unwinder is out of memory"))?,
                ),
            };
            // SAFETY: the frames are well formed, and stay until they are removed.
            unsafe { bucket.insert(code.start, frames.iter().filter(|frame| frame.overlaps(&span))) };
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
