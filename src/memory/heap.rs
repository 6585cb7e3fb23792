//! The packing allocator: decides where each module goes.
//!
//! Giving a module pages of its own costs 12 KiB, three mappings and several system calls, so small modules share
//! *slabs*. A slab is one reserved range with an area for each segment, which keeps a module's code near its data.
//! Its read-only and code areas are views of a file that is also mapped, elsewhere, for writing. Adding a module
//! therefore changes no protection, and no address is ever both writable and executable.
//!
//! A large module is faster in private pages, protected once, and gets a reservation of its own.
//!
//! A slab's file stays shared across `fork`. The child never allocates from an inherited slab, and the parent never
//! reuses a block that was live at the fork. Either unmaps the slab when its own last block there goes.
//!
//! This file only tracks which addresses are in use. A [`Backing`] does the mapping, in whichever process runs the code.

use std::ops::Range;
use std::sync::Mutex;

use super::free_space::FreeSpace;
use super::{PerSegment, Segment, Shape, Window};
use crate::error::Result;
use crate::os::{Forks, lock};

/// A module with more than this in one segment is large.
const LARGEST_PACKED_SEGMENT: u64 = 256 << 10;
/// Each new slab doubles the capacity, with areas between these sizes.
const SMALLEST_AREA: u64 = 1 << 20;
const LARGEST_AREA: u64 = 32 << 20;

/// The multiple of 4 GiB within `code`, if any. libgcc skips the unwind entry of a function that starts there.
/// `executor/unwind/table.rs` makes up for that, but LLVM's executor and a host's registrar do not.
fn blind_spot(code: &Range<u64>) -> Option<u64> {
    code.start.checked_next_multiple_of(1 << 32).filter(|address| code.contains(address))
}

/// The system calls behind a [`Heap`].
pub trait Backing {
    /// The page size where the code runs.
    fn page_size(&self) -> u64;
    /// The forks of the process where the code runs.
    fn forks(&self) -> Forks;
    /// Maps a slab of three consecutive areas and returns its start.
    fn map_slab(&self, area_size: u64, window: Window) -> Result<u64>;
    /// Maps zeroed pages for one large module and returns their start.
    fn map_pages(&self, size: u64, align: u64, window: Window) -> Result<u64>;
    /// Unmaps what either function above returned.
    fn unmap(&self, start: u64);
    /// Returns unused pages of a slab to the system.
    fn discard(&self, pages: Range<u64>);
}

/// Whether a block may share its pages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pages {
    /// It does if it is small.
    Any,
    /// It gets private, anonymous pages of its own.
    Private,
}

/// The memory of one module. It cannot be cloned, so holding it is owning that memory.
#[derive(Debug)]
pub struct Block {
    segments: PerSegment<Range<u64>>,
    kind: BlockKind,
}

#[derive(Clone, Copy, Debug)]
enum BlockKind {
    /// With the count of forks when it was allocated.
    Slab(u32),
    OwnPages,
    Host,
}

impl Block {
    /// A block that no heap knows.
    pub fn of_host(segments: PerSegment<Range<u64>>) -> Block {
        Block { segments, kind: BlockKind::Host }
    }

    /// Whether it came from [`Block::of_host`].
    pub fn is_hosts(&self) -> bool {
        matches!(self.kind, BlockKind::Host)
    }

    /// The addresses of each segment.
    pub fn segments(&self) -> &PerSegment<Range<u64>> {
        &self.segments
    }

    /// The first address of each segment.
    pub fn starts(&self) -> PerSegment<u64> {
        PerSegment::from_fn(|segment| self.segments[segment].start)
    }

    /// Its lowest address, which no other live block has.
    pub fn start(&self) -> u64 {
        self.segments[Segment::ReadOnly].start
    }

    /// The bytes in one segment.
    pub fn size(&self, segment: Segment) -> u64 {
        self.segments[segment].end - self.segments[segment].start
    }

    /// Whether it shares its pages with other blocks.
    pub fn is_packed(&self) -> bool {
        matches!(self.kind, BlockKind::Slab(_))
    }
}

/// Allocates [`Block`]s from a [`Backing`].
pub struct Heap<B> {
    backing: B,
    /// Oldest first. They grow, so there are few.
    slabs: Mutex<Vec<Slab>>,
}

impl<B: Backing> Heap<B> {
    /// An empty heap. It maps nothing until it is used.
    pub fn new(backing: B) -> Self {
        Heap { backing, slabs: Mutex::default() }
    }

    /// What the blocks are mapped by, and written through.
    pub fn backing(&self) -> &B {
        &self.backing
    }

    /// Finds room for a module inside `window`.
    pub fn allocate(&self, shapes: &PerSegment<Shape>, window: Window, pages: Pages) -> Result<Block> {
        let mut shapes = *shapes;
        shapes[Segment::ReadOnly].size = shapes[Segment::ReadOnly].size.max(1);
        let is_small = shapes.0.iter().all(|shape| shape.size + shape.align <= LARGEST_PACKED_SEGMENT);
        // Where a slab cannot be had (no room in the window, no memory files), a few private pages may still work.
        match (is_small && pages == Pages::Any).then(|| self.pack(&shapes, window)).flatten() {
            Some(block) => Ok(block),
            None => self.allocate_pages(&shapes, window),
        }
    }

    fn pack(&self, shapes: &PerSegment<Shape>, window: Window) -> Option<Block> {
        let forks = self.backing.forks();
        let mut slabs = lock(&self.slabs);
        let mut capacity = 0;
        for slab in slabs.iter_mut().filter(|slab| slab.is_usable(forks) && window.holds(slab.start, slab.size())) {
            if let Some(block) = slab.allocate(shapes, forks) {
                return Some(block);
            }
            capacity += slab.area_size;
        }
        let area_size = capacity.clamp(SMALLEST_AREA, LARGEST_AREA);
        let start = self.backing.map_slab(area_size, window).ok()?;
        slabs.push(Slab::new(start, area_size, forks));
        slabs.last_mut()?.allocate(shapes, forks)
    }

    fn allocate_pages(&self, shapes: &PerSegment<Shape>, window: Window) -> Result<Block> {
        let page_size = self.backing.page_size();
        let mut size = 0u64;
        let offsets = PerSegment::from_fn(|segment| {
            let offset = size.next_multiple_of(shapes[segment].align);
            size = (offset + shapes[segment].size).next_multiple_of(page_size);
            offset
        });
        let align = shapes.0.iter().fold(page_size, |align, shape| align.max(shape.align));
        let map = || {
            let start = self.backing.map_pages(size, align, window)?;
            let segments = PerSegment::from_fn(|segment| {
                let start = start + offsets[segment];
                start..start + shapes[segment].size
            });
            Ok(Block { segments, kind: BlockKind::OwnPages })
        };
        let block = map()?;
        if blind_spot(&block.segments[Segment::Code]).is_none() {
            return Ok(block);
        }
        // The first mapping holds its place meanwhile, so the second lands elsewhere.
        let elsewhere = map();
        self.backing.unmap(block.start());
        elsewhere
    }

    /// Takes a block back.
    pub fn free(&self, block: Block) {
        self.free_with(block, |start| self.backing.unmap(start));
    }

    /// The same, calling `unmap` in place of [`Backing::unmap`].
    pub fn free_with(&self, block: Block, unmap: impl Fn(u64)) {
        let BlockKind::Slab(packed_at) = block.kind else {
            return unmap(block.start());
        };
        let forks = self.backing.forks();
        let mut slabs = lock(&self.slabs);
        let Some(slab) = slabs.iter_mut().find(|slab| slab.contains(block.start())) else { return };
        slab.live_blocks -= 1;
        if slab.is_usable(forks) && packed_at == forks.all {
            for segment in Segment::ALL {
                slab.areas[segment].free(block.segments[segment].clone(), &self.backing);
            }
        } else {
            slab.has_lost_space = true;
        }
        if slab.live_blocks > 0 {
            return;
        }
        // The slab that was emptied last is kept, so that adding and removing a module in turn maps nothing.
        let kept = slab.start;
        let is_spare = |slab: &mut Slab| slab.live_blocks == 0 && (slab.start != kept || slab.has_lost_space);
        for slab in slabs.extract_if(.., is_spare) {
            unmap(slab.start);
        }
    }
}

struct Slab {
    start: u64,
    area_size: u64,
    areas: PerSegment<Area>,
    live_blocks: usize,
    created: Forks,
    /// Some freed block is still seen by the other side of a fork.
    has_lost_space: bool,
}

impl Slab {
    fn new(start: u64, area_size: u64, created: Forks) -> Slab {
        let areas = PerSegment::from_fn(|segment| {
            let start = start + segment as u64 * area_size;
            let mut free = FreeSpace::new(start..start + area_size);
            if let Some(address) = blind_spot(&(start..start + area_size)).filter(|_| segment == Segment::Code) {
                free.take(address..address + 1);
            }
            Area { free, idle_pages: 0..0 }
        });
        Slab { start, area_size, areas, live_blocks: 0, created, has_lost_space: false }
    }

    fn size(&self) -> u64 {
        self.area_size * Segment::ALL.len() as u64
    }

    fn contains(&self, address: u64) -> bool {
        (self.start..self.start + self.size()).contains(&address)
    }

    fn is_usable(&self, now: Forks) -> bool {
        self.created.as_child == now.as_child
    }

    fn allocate(&mut self, shapes: &PerSegment<Shape>, forks: Forks) -> Option<Block> {
        let mut segments = PerSegment::<Range<u64>>::default();
        for segment in Segment::ALL {
            let Shape { size, align, .. } = shapes[segment];
            let start = self.areas[segment].free.find(size, align)?;
            segments[segment] = start..start + size;
        }
        for segment in Segment::ALL {
            self.areas[segment].free.take(segments[segment].clone());
        }
        self.live_blocks += 1;
        Some(Block { segments, kind: BlockKind::Slab(forks.all) })
    }
}

struct Area {
    free: FreeSpace,
    /// The pages that were emptied last. They are the likeliest to be needed again, so they go back one turn late.
    idle_pages: Range<u64>,
}

impl Area {
    fn free(&mut self, piece: Range<u64>, backing: &impl Backing) {
        if piece.is_empty() {
            return;
        }
        let page_size = backing.page_size();
        let whole_pages =
            |range: Range<u64>| range.start.next_multiple_of(page_size)..range.end / page_size * page_size;
        let touched = piece.start / page_size * page_size..piece.end.next_multiple_of(page_size);
        let free = self.free.give_back(piece);
        let emptied = whole_pages(free.start.max(touched.start)..free.end.min(touched.end));
        if !emptied.is_empty() && emptied != self.idle_pages {
            let earlier = std::mem::replace(&mut self.idle_pages, emptied);
            let still_free = self.free.within(earlier).map(whole_pages).filter(|pages| !pages.is_empty());
            for pages in still_free {
                backing.discard(pages);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use super::*;

    const BOUNDARY: u64 = 7 << 32;

    /// Hands out consecutive addresses, and remembers which are mapped.
    struct Addresses {
        next: Cell<u64>,
        mapped: RefCell<Vec<u64>>,
    }

    impl Backing for Addresses {
        fn page_size(&self) -> u64 {
            4096
        }

        fn forks(&self) -> Forks {
            Forks::current()
        }

        fn map_slab(&self, area_size: u64, window: Window) -> Result<u64> {
            self.map_pages(3 * area_size, 4096, window)
        }

        fn map_pages(&self, size: u64, _: u64, _: Window) -> Result<u64> {
            let start = self.next.replace(self.next.get() + size);
            self.mapped.borrow_mut().push(start);
            Ok(start)
        }

        fn unmap(&self, start: u64) {
            self.mapped.borrow_mut().retain(|&it| it != start);
        }

        fn discard(&self, _: Range<u64>) {}
    }

    #[test]
    fn no_code_lies_on_a_multiple_of_4_gib() -> Result<()> {
        let shapes = PerSegment::from_fn(|_| Shape { size: 4096, filled: 0, align: 16 });
        for (pages, distance, mappings) in
            [(Pages::Any, SMALLEST_AREA, 1), (Pages::Any, SMALLEST_AREA + 8192, 1), (Pages::Private, 4096, 8)]
        {
            let heap = Heap::new(Addresses { next: Cell::new(BOUNDARY - distance), mapped: RefCell::default() });
            for _ in 0..8 {
                assert!(!heap.allocate(&shapes, Window::ANYWHERE, pages)?.segments[Segment::Code].contains(&BOUNDARY));
            }
            assert_eq!(heap.backing.mapped.borrow().len(), mappings);
        }
        Ok(())
    }
}
