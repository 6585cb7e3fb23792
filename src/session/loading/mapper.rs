//! Memory that a host maps. Each module gets one mapping, so that its segments are within reach of each other.

use std::ops::Range;
use std::sync::Arc;

use super::Allocator;
use crate::error::{Result, error};
use crate::executor::HostMemory;
use crate::memory::{PerSegment, Segment, Shape};
use crate::os::{self, Protection};

/// Maps whole pages.
///
/// # Safety
/// What `map` gives is writable, and used by nothing else until it is unmapped.
pub unsafe trait Mapper: Send + Sync {
    /// Returns the address of new pages.
    fn map(&self, size: u64) -> Result<u64>;

    /// Changes the protection of some of them.
    fn protect(&self, pages: Range<u64>, protection: Protection) -> Result<()>;

    /// Takes back all that one call of `map` gave.
    fn unmap(&self, pages: Range<u64>);
}

struct Mapped {
    mapper: Arc<dyn Mapper>,
    pages: Range<u64>,
    segments: PerSegment<Range<u64>>,
}

pub(super) fn allocator(mapper: Arc<dyn Mapper>) -> Box<Allocator> {
    Box::new(move |_, shapes| Some(allocate(&mapper, shapes)))
}

fn allocate(mapper: &Arc<dyn Mapper>, shapes: &PerSegment<Shape>) -> Result<Box<dyn HostMemory>> {
    let page = os::page_size();
    // A block is known by its read-only part, so that is never empty.
    let size_of = |segment| shapes[segment].size.max((segment == Segment::ReadOnly).into());
    let align_of = |segment: Segment| shapes[segment].align.max(page);
    let size = Segment::ALL.iter().map(|&it| align_of(it) - page + size_of(it).next_multiple_of(page)).sum();
    let start = mapper.map(size)?;
    let mut mapped =
        Mapped { mapper: mapper.clone(), pages: start..start.wrapping_add(size), segments: PerSegment::default() };
    if start == 0 || !start.is_multiple_of(page) || mapped.pages.is_empty() {
        return Err(error!(OutOfMemory, "the host's mapper gave {start:#x}, which is not the start of its pages"));
    }
    let mut next = start;
    for segment in Segment::ALL {
        let start = next.next_multiple_of(align_of(segment));
        next = start + size_of(segment);
        mapped.segments[segment] = start..next;
    }
    Ok(Box::new(mapped))
}

// SAFETY: the mapper's contract.
unsafe impl HostMemory for Mapped {
    fn segments(&self) -> PerSegment<Range<u64>> {
        self.segments.clone()
    }

    fn finalize(&self) -> Result<()> {
        for segment in [Segment::ReadOnly, Segment::Code].into_iter().filter(|&it| !self.segments[it].is_empty()) {
            let Range { start, end } = self.segments[segment];
            self.mapper.protect(start..end.next_multiple_of(os::page_size()), segment.protection())?;
        }
        Ok(())
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        self.mapper.unmap(self.pages.clone());
    }
}
