//! The page-level memory manager: reserve, initialize, deinitialize, release.
//!
//! A *reservation* is a range of writable pages. Initializing turns some of them into a *region*: it copies
//! content, sets protections and runs *finalize* actions, such as registering unwind tables. Each of those may have
//! a *dealloc* action that undoes it when the region goes.
//!
//! Protection is per page, so a region owns every page that it touches. A request is checked and its pages claimed
//! under the lock, before a byte is written. Actions may call back in, so they run without the lock, and meanwhile
//! the region is *busy*: present, but not yet anyone's to deinitialize or release.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::Window;
use crate::error::{Error, Result, error};
use crate::os::{self, Mapping, Protection, lock};

/// Something to run when a region comes or goes.
pub type Action = Box<dyn FnOnce() -> Result<()> + Send>;

/// An action and its undoing. Either may be absent.
#[allow(missing_docs)]
pub struct ActionPair {
    pub finalize: Option<Action>,
    pub dealloc: Option<Action>,
}

/// What a segment should hold.
#[derive(Clone, Copy)]
pub enum Content<'a> {
    /// These bytes, then zeros.
    Bytes(&'a [u8]),
    /// Whatever was written to the reservation beforehand.
    InPlace,
}

/// One part of a region.
#[allow(missing_docs)]
#[derive(Clone, Copy)]
pub struct SegmentRequest<'a> {
    pub address: u64,
    pub size: u64,
    pub protection: Protection,
    pub content: Content<'a>,
}

/// Owns reservations and their regions. Dropping it releases them all.
#[derive(Default)]
pub struct MemoryManager {
    allows_writable_code: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    reservations: BTreeMap<u64, Arc<Mapping>>,
    /// By key: the lowest address of the region's segments.
    regions: BTreeMap<u64, Region>,
    /// The pages of all regions, start to end.
    claimed: BTreeMap<u64, u64>,
    initialized_count: u64,
    empty_reservations: u64,
}

struct Region {
    reservation: Arc<Mapping>,
    spans: Vec<Span>,
    /// `None` while the region is busy.
    teardown: Option<Teardown>,
}

/// Consecutive pages with one protection.
#[derive(Clone)]
struct Span {
    pages: Range<u64>,
    protection: Protection,
}

/// What is left in the pages of a region that goes.
#[derive(Clone, Copy)]
enum Keep {
    Content,
    Nothing,
}

struct Teardown {
    serial: u64,
    actions: Vec<Action>,
}

impl MemoryManager {
    /// A manager with nothing reserved. Unless told otherwise, it refuses segments that are writable and executable.
    pub fn new(allows_writable_code: bool) -> MemoryManager {
        MemoryManager { allows_writable_code, state: Mutex::default() }
    }

    /// Reserves at least `size` bytes anywhere. An empty reservation, which `lli` makes, has the base zero.
    pub fn reserve(&self, size: u64) -> Result<u64> {
        if size == 0 {
            lock(&self.state).empty_reservations += 1;
            return Ok(0);
        }
        self.reserve_within(size, os::page_size(), Window::ANYWHERE)
    }

    /// Reserves at least `size` bytes of zeroed, writable pages inside `window` and returns their base.
    pub fn reserve_within(&self, size: u64, align: u64, window: Window) -> Result<u64> {
        let Some(size) = size.checked_next_multiple_of(os::page_size()) else {
            return Err(error!(OutOfMemory, "cannot reserve {size} bytes"));
        };
        window.map(size, align).map(|mapping| self.adopt(mapping))
    }

    /// Makes writable pages a reservation, and returns its base.
    pub fn adopt(&self, mapping: Mapping) -> u64 {
        let base = mapping.range().start;
        lock(&self.state).reservations.insert(base, Arc::new(mapping));
        base
    }

    /// Whether an address is reserved.
    pub fn contains(&self, address: u64) -> bool {
        lock(&self.state).reservation_of(address).is_some()
    }

    /// Makes a region and returns its key. On failure the pages are writable and free again.
    pub fn initialize(&self, segments: &[SegmentRequest], actions: Vec<ActionPair>) -> Result<u64> {
        let spans = self.spans_of(segments)?;
        let (key, reservation) = lock(&self.state).claim(segments, &spans)?;
        let outcome = write_region(&reservation, segments, &spans).and_then(|()| finalize(actions));
        let mut state = lock(&self.state);
        let actions = outcome.inspect_err(|_| state.forget(key, Keep::Content))?;
        state.initialized_count += 1;
        let serial = state.initialized_count;
        state.regions.entry(key).and_modify(|region| region.teardown = Some(Teardown { serial, actions }));
        Ok(key)
    }

    /// Runs the dealloc actions of each region, last key first, and makes its pages usable again.
    pub fn deinitialize(&self, keys: &[u64]) -> Result<()> {
        Error::join(keys.iter().rev().map(|&key| {
            let teardown = match lock(&self.state).regions.get_mut(&key) {
                Some(region) => region.teardown.take().ok_or_else(|| busy(key))?,
                None => return Err(error!(InvalidArgument, "no region was initialized at {key:#x}")),
            };
            let outcome = undo(teardown.actions);
            lock(&self.state).forget(key, Keep::Nothing);
            outcome
        }))
    }

    /// Unmaps each reservation, last base first, after running its regions' dealloc actions, newest region first.
    pub fn release(&self, bases: &[u64]) -> Result<()> {
        Error::join(bases.iter().rev().map(|&base| {
            let mut state = lock(&self.state);
            if base == 0 && state.empty_reservations > 0 {
                state.empty_reservations -= 1;
                return Ok(());
            }
            let (_mapped_until_the_end, teardowns) = state.remove_reservation(base)?;
            drop(state);
            tear_down(teardowns)
        }))
    }

    /// Releases everything. No region's pages go until every dealloc action has run, newest region first.
    pub fn shutdown(&self) -> Result<()> {
        let mut state = lock(&self.state);
        state.empty_reservations = 0;
        let bases: Vec<u64> = state.reservations.keys().copied().collect();
        let mut mappings = Vec::new();
        let mut teardowns = Vec::new();
        let removed = Error::join(bases.into_iter().map(|base| {
            let (mapping, its_teardowns) = state.remove_reservation(base)?;
            mappings.push(mapping);
            teardowns.extend(its_teardowns);
            Ok(())
        }));
        drop(state);
        Error::join([removed, tear_down(teardowns)])
    }

    /// Checks what can be checked without the lock, and works out which pages get which protection.
    fn spans_of(&self, segments: &[SegmentRequest]) -> Result<Vec<Span>> {
        let page_size = os::page_size();
        let mut sorted = segments.to_vec();
        sorted.sort_by_cached_key(|segment| segment.address);
        let mut spans: Vec<Span> = Vec::new();
        let mut previous_end = 0;
        for SegmentRequest { address, size, protection, content } in sorted {
            let refuse = |why: &str| error!(InvalidArgument, "the segment at {address:#x} {why}");
            let Some(pages_end) = address.checked_add(size).and_then(|end| end.checked_next_multiple_of(page_size))
            else {
                return Err(refuse("runs past the end of the address space"));
            };
            if matches!(content, Content::Bytes(bytes) if bytes.len() as u64 > size) {
                return Err(refuse("has more content than size"));
            } else if protection.write && protection.execute && !self.allows_writable_code {
                return Err(refuse("is both writable and executable, which needs an explicit option"));
            } else if !protection.read {
                return Err(refuse("is not readable"));
            } else if size == 0 {
                continue;
            } else if address < previous_end {
                return Err(refuse("overlaps another of the same request"));
            }
            previous_end = address + size;
            let pages = address / page_size * page_size..pages_end;
            match spans.last_mut() {
                Some(last) if pages.start <= last.pages.end && last.protection == protection => {
                    last.pages.end = pages.end;
                }
                Some(last) if pages.start < last.pages.end => {
                    return Err(refuse("shares a page with a segment of another protection"));
                }
                _ => spans.push(Span { pages, protection }),
            }
        }
        Ok(spans)
    }
}

impl Drop for MemoryManager {
    fn drop(&mut self) {
        // An owner that wants to hear of failed actions calls `shutdown` first.
        let _ = self.shutdown();
    }
}

impl State {
    fn reservation_of(&self, address: u64) -> Option<&Arc<Mapping>> {
        let (_, reservation) = self.reservations.range(..=address).next_back()?;
        reservation.range().contains(&address).then_some(reservation)
    }

    /// Records a busy region, if its segments lie in one reservation and its pages are free.
    fn claim(&mut self, segments: &[SegmentRequest], spans: &[Span]) -> Result<(u64, Arc<Mapping>)> {
        let Some(key) = segments.iter().map(|segment| segment.address).min() else {
            return Err(error!(InvalidArgument, "the request has no segments"));
        };
        let Some(reservation) = self.reservation_of(key).cloned() else {
            return Err(error!(InvalidArgument, "the segment at {key:#x} is outside every reservation"));
        };
        if let Some(long) = segments.iter().find(|segment| segment.address + segment.size > reservation.range().end) {
            return Err(error!(InvalidArgument, "the segment at {:#x} ends outside the reservation", long.address));
        }
        let is_claimed =
            |pages: &Range<u64>| self.claimed.range(..pages.end).next_back().is_some_and(|(_, &end)| end > pages.start);
        let clash = spans.iter().find(|span| is_claimed(&span.pages)).map(|span| span.pages.start);
        if let Some(address) = clash.or(self.regions.contains_key(&key).then_some(key)) {
            return Err(error!(InUse, "the segment at {address:#x} overlaps the pages of a live region"));
        }
        self.claimed.extend(spans.iter().map(|span| (span.pages.start, span.pages.end)));
        self.regions.insert(key, Region { reservation: reservation.clone(), spans: spans.to_vec(), teardown: None });
        Ok((key, reservation))
    }

    /// Makes a busy region's pages plain reserved memory again.
    fn forget(&mut self, key: u64, keep: Keep) {
        let Some(region) = self.regions.remove(&key) else { return };
        for Span { pages, .. } in region.spans {
            // Pages that stay protected stay claimed: writing them for a later request would fault.
            if region.reservation.protect(pages.clone(), Protection::READ_WRITE).is_ok() {
                self.claimed.remove(&pages.start);
            }
            if let Keep::Nothing = keep {
                // Only an economy: initializing never relies on it.
                let _ = region.reservation.discard_private(pages);
            }
        }
    }

    fn remove_reservation(&mut self, base: u64) -> Result<(Arc<Mapping>, Vec<Teardown>)> {
        let Some(mapping) = self.reservations.get(&base).cloned() else {
            return Err(error!(InvalidArgument, "nothing is reserved at {base:#x}"));
        };
        if let Some((&key, _)) = self.regions.range(mapping.range()).find(|(_, region)| region.teardown.is_none()) {
            return Err(busy(key));
        }
        self.reservations.remove(&base);
        self.claimed.extract_if(mapping.range(), |_, _| true).for_each(drop);
        let regions = self.regions.extract_if(mapping.range(), |_, _| true);
        let teardowns = regions.filter_map(|(_, region)| region.teardown).collect();
        Ok((mapping, teardowns))
    }
}

fn busy(key: u64) -> Error {
    error!(InUse, "the region at {key:#x} is being initialized or deinitialized")
}

fn write_region(reservation: &Mapping, segments: &[SegmentRequest], spans: &[Span]) -> Result<()> {
    for segment in segments {
        if let Content::Bytes(bytes) = segment.content {
            // SAFETY: the segment was claimed, so it is writable and this request's alone. The content may overlap it.
            unsafe { std::ptr::copy(bytes.as_ptr(), segment.address as *mut u8, bytes.len()) };
            // SAFETY: as above.
            unsafe { clear(reservation, segment.address + bytes.len() as u64..segment.address + segment.size) };
        }
    }
    for Span { pages, protection } in spans.iter().filter(|span| span.protection != Protection::READ_WRITE) {
        let protect = if protection.execute { Mapping::make_executable } else { Mapping::protect };
        protect(reservation, pages.clone(), *protection)
            .map_err(|cause| error!(OutOfMemory, "cannot protect the pages at {:#x}: {cause}", pages.start))?;
        if protection.execute {
            os::flush_instruction_cache(pages.clone());
            os::synchronize_cores();
        }
    }
    Ok(())
}

/// Zeroes a range, without touching the whole pages of a long one.
///
/// # Safety
/// The range is writable and nothing refers to it.
unsafe fn clear(reservation: &Mapping, range: Range<u64>) {
    const WORTH_A_SYSTEM_CALL: u64 = 64 << 10;
    let page_size = os::page_size();
    let pages = range.start.next_multiple_of(page_size)..range.end / page_size * page_size;
    let discarded =
        pages.start + WORTH_A_SYSTEM_CALL <= pages.end && reservation.replace_with_zeros(pages.clone()).is_ok();
    for part in if discarded { [range.start..pages.start, pages.end..range.end] } else { [range, 0..0] } {
        if !part.is_empty() {
            // SAFETY: the caller's promise.
            unsafe { std::ptr::write_bytes(part.start as *mut u8, 0, (part.end - part.start) as usize) };
        }
    }
}

/// Runs the finalize actions and returns the dealloc actions. If one fails, those before it are undone.
fn finalize(pairs: Vec<ActionPair>) -> Result<Vec<Action>> {
    let mut deallocs = Vec::new();
    for pair in pairs {
        if let Some(Err(failure)) = pair.finalize.map(|action| action()) {
            return Error::join([Err(failure), undo(deallocs)]).map(|()| Vec::new());
        }
        deallocs.extend(pair.dealloc);
    }
    Ok(deallocs)
}

fn undo(deallocs: Vec<Action>) -> Result<()> {
    Error::join(deallocs.into_iter().rev().map(|action| action()))
}

fn tear_down(mut teardowns: Vec<Teardown>) -> Result<()> {
    teardowns.sort_by_cached_key(|teardown| u64::MAX - teardown.serial);
    Error::join(teardowns.into_iter().map(|teardown| undo(teardown.actions)))
}
