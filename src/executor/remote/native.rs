//! A remote executor that has Jitney's own service, `services/modules.rs`.

use std::ffi::{CStr, CString};
use std::ops::Range;

use super::{Peer, segments_of, stage};
use crate::error::{Result, error};
use crate::executor::wire::{Bytes, Status, names};
use crate::executor::{Executor, Finalizer, Inheritance, Process, Registrars, Stop, SymbolSource, Writer};
use crate::memory::{Backing, Block, Heap, Pages, PerSegment, Segment, Shape, Window};
use crate::os::Forks;

pub struct NativeExecutor {
    heap: Heap<Service>,
    registrars: Registrars,
}

struct Service {
    peer: Peer,
    instance: u64,
}

impl NativeExecutor {
    pub fn new(peer: Peer, instance: u64) -> Result<NativeExecutor> {
        let address = |name| peer.bootstrap.address(name);
        let registrars = Registrars {
            at_exit: address(names::AT_EXIT)?,
            at_quick_exit: address(names::AT_QUICK_EXIT)?,
            at_fork: address(names::AT_FORK)?,
            at_thread_exit: address(names::AT_THREAD_EXIT)?,
            thread_address: address(names::THREAD_ADDRESS)?,
            thread_offset: address(names::THREAD_OFFSET)?,
            owner: 0,
        };
        Ok(NativeExecutor { registrars, heap: Heap::new(Service { peer, instance }) })
    }
}

// Giving memory back can fail only if the executor is gone, and its memory with it.
impl Backing for Service {
    fn page_size(&self) -> u64 {
        self.peer.page_size
    }

    fn forks(&self) -> Forks {
        Forks::default()
    }

    fn map_slab(&self, area_size: u64, window: Window) -> Result<u64> {
        let reply = self.peer.call(names::MAP_SLAB, (self.instance, area_size, window.start..window.end))?;
        self.peer.mapped(reply, self.peer.page_size)
    }

    fn map_pages(&self, size: u64, align: u64, window: Window) -> Result<u64> {
        self.peer
            .mapped(self.peer.call(names::MAP_PAGES, (self.instance, size, align, window.start..window.end))?, align)
    }

    fn unmap(&self, start: u64) {
        self.peer.call::<()>(names::UNMAP, (self.instance, start)).ok();
    }

    fn discard(&self, pages: Range<u64>) {
        self.peer.call::<()>(names::DISCARD, (self.instance, pages)).ok();
    }
}

impl Executor for NativeExecutor {
    fn process(&self) -> &dyn Process {
        &self.heap.backing().peer
    }

    fn allocate(&self, shapes: &PerSegment<Shape>, window: Window, pages: Pages) -> Result<Block> {
        self.heap.allocate(shapes, window, pages)
    }

    unsafe fn load(
        &self,
        block: &Block,
        shapes: &PerSegment<Shape>,
        unwind_table: Range<u64>,
        write: Writer,
    ) -> Result<()> {
        let (Service { peer, instance }, buffers) = (self.heap.backing(), stage(shapes, write)?);
        let segments = segments_of(block, &buffers);
        peer.call::<Status>(names::LOAD, (instance, segments.as_slice(), unwind_table, block.is_packed()))?.0
    }

    fn show_debugger(&self, block: &Block, object: Vec<u8>) -> Result<()> {
        let Service { peer, instance } = self.heap.backing();
        peer.call(names::SHOW_DEBUGGER, (instance, block.starts()[Segment::Code], Bytes(&object)))
    }

    fn free(&self, block: Block) {
        let Service { peer, instance } = self.heap.backing();
        peer.call::<()>(names::UNLOAD, (instance, &block.segments()[Segment::Code], &block.segments()[Segment::Data]))
            .ok();
        self.heap.free(block);
    }

    fn registrars(&self, block: &Block) -> Registrars {
        Registrars { owner: block.start(), ..self.registrars }
    }

    fn start(&self, constructors: &[u64], finalizers: &[Finalizer]) -> Result<()> {
        let Service { peer, instance } = self.heap.backing();
        let finalizers: Vec<_> = finalizers.iter().map(|it| (it.handle, it.function)).collect();
        peer.call::<Status>(names::START, (instance, constructors, finalizers))?.0
    }

    fn stop(&self, Stop { modules, heirs, shared }: &Stop) -> Result<Vec<Inheritance>> {
        let Service { peer, instance } = self.heap.backing();
        let inherited = peer.call::<Result<Vec<(u64, u64)>>>(names::STOP, (instance, modules, heirs, shared))??;
        Ok(inherited.into_iter().map(|(from, heir)| Inheritance { from, heir }).collect())
    }

    fn open_library(&self, path: &CStr) -> Result<u64> {
        let Service { peer, instance } = self.heap.backing();
        let opened: Result<u64> = peer.call(names::OPEN_LIBRARY, (instance, CString::from(path)))?;
        opened.map_err(|failure| error!(Io, "{failure}"))
    }

    fn find_symbols(&self, source: SymbolSource, names: &[CString]) -> Result<Vec<Option<u64>>> {
        let Service { peer, instance } = self.heap.backing();
        peer.call(names::FIND_SYMBOLS, (instance, source.library(), names))?
    }
}
