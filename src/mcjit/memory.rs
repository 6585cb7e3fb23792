//! Memory from the host's manager. A module asks for one section of each kind, however many its object has.
//!
//! Writable data of tiered code is the exception. Its counters and slots are used by other threads, and a manager frees
//! memory without a word, so that segment is the session's.
//!
//! A module's segments must be within reach of each other. MCJIT's code has the large model, so no manager sees to
//! that. Where they are not, the whole module is in the session's memory, and only its lease is in the host's.

use std::ops::Range;

use jitney::error::{Result, error};
use jitney::executor::HostMemory;
use jitney::link::REACH;
use jitney::memory::{Block, Pages, PerSegment, Segment, Shape, Window};
use jitney::session::{ModuleId, Session};

use crate::engine::{Engine, with_linking};
use crate::interface::{Extent, Host};
use crate::leases::Lease;

struct Allocation {
    session: &'static Session,
    segments: PerSegment<Range<u64>>,
    /// Has the writable data, if the host has not.
    own: Option<Block>,
}

/// The session's allocator. It declines for an engine with no manager, and for optimized code.
pub fn allocate(module: ModuleId, shapes: &PerSegment<Shape>) -> Option<Result<Box<dyn HostMemory>>> {
    let allocation = with_linking(|engine| allocate_for(engine, module, shapes))?.transpose()?;
    Some(allocation.map(|it| Box::new(it) as _))
}

fn allocate_for(engine: &Engine, module: ModuleId, shapes: &PerSegment<Shape>) -> Result<Option<Allocation>> {
    let (session, host) = (&**engine.runtime, engine.host);
    if !host.has_memory_manager {
        return Ok(None);
    }
    // An object from a cache may be tiered when the engine is not.
    let has_own_data = shapes[Segment::Data].size > 0 && (engine.is_tiered() || session.user_data(module)?.is_some());
    let mut extents = PerSegment::from_fn(|it| Extent { size: shapes[it].size, align: shapes[it].align.max(16) });
    // A block is known by its read-only part, so that is never empty.
    extents[Segment::ReadOnly].size = shapes[Segment::ReadOnly].size.max(1) + Lease::SIZE;
    if has_own_data {
        extents[Segment::Data].size = 0;
    }
    (host.reserve)(host.context, &extents);
    let mut segments = PerSegment::<Range<u64>>::default();
    for segment in [Segment::Code, Segment::ReadOnly, Segment::Data] {
        segments[segment] = ask(&host, segment, extents[segment])?;
    }
    segments[Segment::ReadOnly].end -= Lease::SIZE;
    // SAFETY: those bytes were asked for in addition, and nothing has protected them yet.
    engine.hold(unsafe { Lease::write(segments[Segment::ReadOnly].end) }?);

    // Any two places in it are within reach of each other.
    let window = Window::around(segments[Segment::ReadOnly].start, REACH / 2);
    if !segments.0.iter().all(|it| it.is_empty() || window.holds(it.start, it.end - it.start)) {
        return Ok(None);
    }
    let mut own = None;
    if has_own_data {
        let only_data = PerSegment::from_fn(|it| if it == Segment::Data { shapes[it] } else { Shape::default() });
        let Ok(block) = session.executor().allocate(&only_data, window, Pages::Any) else { return Ok(None) };
        segments[Segment::Data] = own.insert(block).segments()[Segment::Data].clone();
    }
    Ok(Some(Allocation { session, segments, own }))
}

fn ask(host: &Host, segment: Segment, extent @ Extent { size, align }: Extent) -> Result<Range<u64>> {
    if size == 0 {
        return Ok(0..0);
    }
    let start = (host.allocate)(host.context, segment.into(), extent);
    match start.checked_add(size) {
        Some(end) if start != 0 && start.is_multiple_of(align) => Ok(start..end),
        _ => Err(error!(OutOfMemory, "the host's memory manager gave no {size} bytes aligned to {align}")),
    }
}

// SAFETY: the session uses the host's segments only while it links, which is while the engine has its manager.
unsafe impl HostMemory for Allocation {
    fn segments(&self) -> PerSegment<Range<u64>> {
        self.segments.clone()
    }

    /// A manager finalizes all its sections at once, so `Announcer` has it do that for a whole group.
    fn finalize(&self) -> Result<()> {
        Ok(())
    }

    fn registers_frames(&self) -> bool {
        true
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.own.take().into_iter().for_each(|block| self.session.executor().free(block));
    }
}
