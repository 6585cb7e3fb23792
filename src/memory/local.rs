//! A heap's memory in this process, and the way to write it.

use std::collections::BTreeMap;
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::{Backing, Content, MemoryManager, PerSegment, Segment, SegmentRequest, Window};
use crate::error::{Result, error};
use crate::os::{self, Forks, Mapping, lock};

/// Maps slabs and large modules in this process.
#[derive(Default)]
pub struct LocalBacking {
    slabs: Mutex<BTreeMap<u64, Arc<SlabViews>>>,
    pages: MemoryManager,
}

/// A slab as its code sees it, and the writable view of the two areas that its code cannot write.
struct SlabViews {
    running: Mapping,
    writing: Mapping,
}

impl SlabViews {
    fn new(running: Mapping, area_size: u64) -> io::Result<SlabViews> {
        let file = os::memory_file(2 * area_size)?;
        for segment in [Segment::ReadOnly, Segment::Code] {
            let offset = segment as u64 * area_size;
            let start = running.range().start + offset;
            running.overlay(start..start + area_size, segment.protection(), &file, offset)?;
        }
        Ok(SlabViews { writing: Mapping::of_file(&file, 2 * area_size)?, running })
    }

    /// Where `address` is in the writable view. Data is not there: it is private, so that `fork` copies it.
    fn alias(&self, address: u64) -> Option<u64> {
        let writing = self.writing.range();
        Some(writing.start + (address - self.running.range().start)).filter(|alias| *alias < writing.end)
    }
}

impl LocalBacking {
    /// Gives a new block its content and makes it ready to run. `write` gets the first `filled` bytes of each
    /// segment; every byte that it leaves alone is zero.
    ///
    /// # Safety
    /// `segments` are those of a block allocated from this backing, which is filled only once and is not yet in use.
    /// No `filled` exceeds its segment.
    pub unsafe fn fill(
        &self,
        segments: &PerSegment<Range<u64>>,
        filled: PerSegment<u64>,
        write: impl FnOnce(PerSegment<&mut [u8]>) -> Result<()>,
    ) -> Result<()> {
        let size = |segment: Segment| segments[segment].end - segments[segment].start;
        let slab = self.slab_of(segments[Segment::ReadOnly].start);
        write(PerSegment::from_fn(|segment| {
            let start = segments[segment].start;
            let writable = slab.as_ref().and_then(|slab| slab.alias(start)).unwrap_or(start) as *mut MaybeUninit<u8>;
            // SAFETY: the segment is mapped writable there, and by the caller's promise nothing else refers to it.
            let bytes = unsafe { std::slice::from_raw_parts_mut(writable, size(segment) as usize) };
            let filled = filled[segment] as usize;
            match slab {
                Some(_) => bytes.fill(MaybeUninit::new(0)),
                None => os::prefault(&mut bytes[..filled]),
            }
            // SAFETY: new pages are zero, and reused space was cleared just now.
            unsafe { bytes[..filled].assume_init_mut() }
        }))?;
        if let Some(slab) = slab {
            let code = segments[Segment::Code].clone();
            if let Some(alias) = slab.alias(code.start).filter(|_| !code.is_empty()) {
                os::flush_instruction_cache(alias..alias + size(Segment::Code));
                os::flush_instruction_cache(code);
                os::synchronize_cores();
            }
            return Ok(());
        }
        let request = Segment::ALL.map(|segment| SegmentRequest {
            address: segments[segment].start,
            size: size(segment),
            protection: segment.protection(),
            content: Content::InPlace,
        });
        self.pages.initialize(&request, Vec::new()).map(drop)
    }

    /// [`LocalBacking::fill`] with content that is ready.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn copy_in(&self, segments: &PerSegment<Range<u64>>, contents: PerSegment<&[u8]>) -> Result<()> {
        let copy = |mut buffers: PerSegment<&mut [u8]>| {
            for segment in Segment::ALL {
                buffers[segment].copy_from_slice(contents[segment]);
            }
            Ok(())
        };
        // SAFETY: the caller's promise.
        unsafe { self.fill(segments, PerSegment::from_fn(|segment| contents[segment].len() as u64), copy) }
    }

    /// Whether an address is in memory that this mapped.
    pub fn contains(&self, address: u64) -> bool {
        self.slab_of(address).is_some() || self.pages.contains(address)
    }

    fn slab_of(&self, address: u64) -> Option<Arc<SlabViews>> {
        let slabs = lock(&self.slabs);
        let (_, slab) = slabs.range(..=address).next_back()?;
        slab.running.range().contains(&address).then(|| slab.clone())
    }
}

impl Backing for LocalBacking {
    fn page_size(&self) -> u64 {
        os::page_size()
    }

    fn forks(&self) -> Forks {
        Forks::current()
    }

    fn map_slab(&self, area_size: u64, window: Window) -> Result<u64> {
        let running = window.map(area_size * Segment::ALL.len() as u64, os::page_size())?;
        let start = running.range().start;
        let views = SlabViews::new(running, area_size)
            .map_err(|cause| error!(OutOfMemory, "cannot map shared memory for code: {cause}"))?;
        lock(&self.slabs).insert(start, Arc::new(views));
        Ok(start)
    }

    fn map_pages(&self, size: u64, align: u64, window: Window) -> Result<u64> {
        self.pages.reserve_within(size, align, window)
    }

    fn unmap(&self, start: u64) {
        if lock(&self.slabs).remove(&start).is_none() {
            // Only an action can fail a release, and these regions have none.
            let _ = self.pages.release(&[start]);
        }
    }

    fn discard(&self, pages: Range<u64>) {
        let Some(slab) = self.slab_of(pages.start) else { return };
        // Locked memory cannot be discarded. It stays reusable, so there is nothing to report.
        let _ = match slab.alias(pages.start) {
            Some(alias) => slab.writing.discard_shared(alias..alias + (pages.end - pages.start)),
            None => slab.running.discard_private(pages),
        };
    }
}
