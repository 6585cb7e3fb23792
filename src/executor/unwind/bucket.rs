//! One libgcc registration that many modules share.
//!
//! Up to version 12, libgcc keeps registrations in a linked list. Every throw in the process walks it, as does every
//! deregistration, and the first throw sorts it by insertion. With a registration per module, a million modules
//! would stall that throw for hours.
//!
//! The caller provides the memory for libgcc's record of a registration. On first use libgcc hangs a sorted array
//! of FDE pointers on the record, and from then on only searches it. So a bucket registers a one-entry table, has
//! it sorted, and swaps in an array of its own that it keeps up to date. libgcc holds its mutex while it searches.
//! We cannot take that mutex, so the array changes only by stores that keep it sorted or by being replaced, and a lookup
//! of our own serves as the barrier after which no thread sees the old content. A removed entry is overwritten with a
//! copy of its neighbour, and such copies are the room for later ones. A search may see those stores in any order: each
//! leaves its entry on the same side of every function that can be running.
//!
//! This leans on the layout of a record, so each bucket checks that its record reads as expected before it writes there.
//! Later versions keep a tree and search it with no lock, so there is no barrier. With those, modules share no bucket,
//! and one that a module has to itself (`table.rs`) is filled once, before its code runs.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::frames::Frame;
use super::system::{DummyTable, find_fde};

unsafe extern "C" {
    fn __register_frame_info(table: u64, record: *const Record);
    fn __deregister_frame_info(table: u64) -> *const Record;
}

/// libgcc's `struct object`, with room to spare.
#[repr(C)]
#[derive(Default)]
struct Record {
    lowest_pc: AtomicU64,
    bases: [AtomicU64; 2],
    array: AtomicU64,
    flags: AtomicU64,
    rest: [AtomicU64; 11],
}

const SORTED: u64 = 1 << 0;
/// Makes libgcc read each entry's pointer encoding from its own CIE.
const MIXED_ENCODING: u64 = 1 << 2;

/// libgcc's `struct fde_vector`: the registered table, a count, then the entries.
type Array = Box<[AtomicU64]>;
const COUNT: usize = 1;
const HEADER: usize = 2;

/// Answers for its range, and in a list for all addresses from there up to the next registration.
pub struct Bucket {
    registered: Box<(Record, DummyTable)>,
    /// libgcc's own array, which it frees on deregistration.
    displaced_array: Option<u64>,
    array: Array,
    /// The code address of each entry in `array`.
    starts: Vec<u64>,
}

/// Whether libgcc finds an entry outside the range that a bucket registered. The two bytes at `start` are not code.
pub(super) fn answers_beyond_its_range(start: u64) -> bool {
    let table = DummyTable::new(start + 1..start + 2);
    Bucket::register(start..start + 1).is_some_and(|mut bucket| {
        let frame = Frame { code: start + 1..start + 2, entry: table.fde() };
        // SAFETY: the table is well formed and outlives the bucket.
        unsafe { bucket.insert(frame.code.start, [frame].iter()) };
        find_fde(start + 1) == table.fde()
    })
}

/// Returns once every search that began earlier has ended. The highest address is the quickest to look up.
fn wait_for_searches() {
    find_fde(u64::MAX);
}

impl Bucket {
    /// An empty bucket, or `None` if the unwinder did not treat its record as libgcc does.
    pub(super) fn register(code: Range<u64>) -> Option<Bucket> {
        let start = code.start;
        let registered = Box::new((Record::default(), DummyTable::new(code)));
        let mut bucket = Bucket { registered, displaced_array: None, array: Array::default(), starts: Vec::new() };
        let (record, table) = &*bucket.registered;
        // SAFETY: both are boxed, and dropping the bucket deregisters them.
        unsafe { __register_frame_info(table.address(), record) };
        // A search that finds nothing makes libgcc sort every new registration.
        wait_for_searches();
        if find_fde(start) != table.fde()
            || record.lowest_pc.load(Acquire) != start
            || record.flags.load(Acquire) & SORTED == 0
        {
            return None;
        }
        let array = record.array.load(Acquire);
        // SAFETY: a sorted record points to an array, here of one entry.
        if unsafe { (array as *const [u64; 3]).read() } != [table.address(), 1, table.fde()] {
            return None;
        }
        record.flags.fetch_or(MIXED_ENCODING, Release);
        bucket.displaced_array = Some(array);
        bucket.rebuild(0, std::iter::empty());
        Some(bucket)
    }

    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    /// Adds the sorted frames of the module whose code begins at `code_start`.
    ///
    /// # Safety
    /// Each entry is a well-formed FDE until it is removed.
    pub(super) unsafe fn insert<'a>(
        &mut self,
        code_start: u64,
        frames: impl DoubleEndedIterator<Item = &'a Frame> + Clone,
    ) {
        let at = self.position(code_start);
        let count = frames.clone().count();
        let length = self.starts.len();
        let are_copies = |run: Option<&[u64]>| run.is_some_and(|run| run.first() == run.last());
        if at == length && HEADER + length + count <= self.array.len() {
            self.starts.resize(length + count, 0);
            for (frame, slot) in frames.zip(at..) {
                self.set(slot, frame.code.start, frame.entry);
            }
            self.array[COUNT].store((length + count) as u64, Release);
        } else if at > count && are_copies(self.starts.get(at - count - 1..at)) {
            for (frame, slot) in frames.rev().zip((0..at).rev()) {
                self.set(slot, frame.code.start, frame.entry);
            }
        } else if are_copies(self.starts.get(at..=at + count)) {
            for (frame, slot) in frames.zip(at..) {
                self.set(slot, frame.code.start, frame.entry);
            }
        } else {
            self.rebuild(at, frames);
        }
    }

    /// Removes the frames that begin within `code`.
    pub fn remove(&mut self, code: &Range<u64>) {
        let removed = self.position(code.start)..self.position(code.end);
        let entry = |slot: usize| (self.starts[slot], self.array[HEADER + slot].load(Relaxed));
        if removed.is_empty() {
            return;
        } else if removed.end == self.starts.len() {
            self.starts.truncate(removed.start);
            self.array[COUNT].store(removed.start as u64, Release);
        } else if let Some((start, entry)) = removed.start.checked_sub(1).map(entry) {
            for slot in removed {
                self.set(slot, start, entry);
            }
        } else {
            let (start, entry) = entry(removed.end);
            for slot in removed.rev() {
                self.set(slot, start, entry);
            }
        }
        wait_for_searches();
    }

    fn position(&self, address: u64) -> usize {
        // Most modules come after all the others.
        if self.starts.last().is_none_or(|&last| last < address) {
            return self.starts.len();
        }
        self.starts.partition_point(|&start| start < address)
    }

    fn set(&mut self, slot: usize, start: u64, entry: u64) {
        self.starts[slot] = start;
        self.array[HEADER + slot].store(entry, Release);
    }

    /// Publishes a new array with `frames` put in at a position, with no copies, and with some room to grow.
    fn rebuild<'a>(&mut self, at: usize, frames: impl Iterator<Item = &'a Frame>) {
        let (record, table) = &*self.registered;
        let old = self.starts.iter().zip(self.array.iter().skip(HEADER)).map(|(start, it)| (*start, it.load(Relaxed)));
        let new = frames.map(|frame| (frame.code.start, frame.entry));
        let mut entries: Vec<(u64, u64)> = old.clone().take(at).chain(new).chain(old.skip(at)).collect();
        entries.dedup();
        let words = [table.address(), entries.len() as u64].into_iter().chain(entries.iter().map(|(_, entry)| *entry));
        let array = words.chain(std::iter::repeat_n(0, entries.len() / 4 + 16)).map(AtomicU64::new).collect();
        self.starts = entries.iter().map(|(start, _)| *start).collect();
        let _searched_until_the_wait_ends = std::mem::replace(&mut self.array, array);
        record.array.store(self.array.as_ptr() as u64, Release);
        wait_for_searches();
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        let (record, table) = &*self.registered;
        if let Some(array) = self.displaced_array {
            record.array.store(array, Release);
        }
        // SAFETY: the table was registered, and the record is again as libgcc left it. This waits for searches too.
        unsafe { __deregister_frame_info(table.address()) };
    }
}
