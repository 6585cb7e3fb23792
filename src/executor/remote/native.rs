//! A remote executor that has Jitney's own service, `services/modules.rs`.

use std::ffi::{CStr, CString};
use std::ops::Range;

use super::{Peer, segments_of, stage};
use crate::error::{Result, error};
use crate::executor::program::ProgramSymbols;
use crate::executor::wire::{Bytes, Decode, Encode, Status, names};
use crate::executor::{
    DumpedFunction, Executor, Finalizer, Helpers, Inheritance, Process, Stop, SymbolSource, Upcalls, Writer,
};
use crate::memory::{Backing, Block, Heap, Pages, PerSegment, Segment, Shape, Window};
use crate::os::{Forks, Signals};

pub struct NativeExecutor {
    heap: Heap<Service>,
    helpers: Helpers,
}

struct Service {
    peer: Peer,
    instance: u64,
}

impl NativeExecutor {
    pub fn new(peer: Peer, instance: u64) -> Result<NativeExecutor> {
        let address = |name| peer.bootstrap.address(name);
        let helpers = Helpers {
            at_exit: address(names::AT_EXIT)?,
            at_quick_exit: address(names::AT_QUICK_EXIT)?,
            at_fork: address(names::AT_FORK)?,
            at_thread_exit: address(names::AT_THREAD_EXIT)?,
            thread_address: address(names::THREAD_ADDRESS)?,
            thread_offset: address(names::THREAD_OFFSET)?,
            resolver_arguments: address(names::RESOLVER_ARGUMENTS).unwrap_or(0),
            owner: 0,
        };
        Ok(NativeExecutor { helpers, heap: Heap::new(Service { peer, instance }) })
    }

    fn call<R: for<'a> Decode<'a>>(&self, function: &str, arguments: impl Encode) -> Result<R> {
        self.heap.backing().call(function, arguments)
    }

    /// For a function that an older executor lacks.
    fn call_if_offered<R: for<'a> Decode<'a>>(&self, function: &str, arguments: impl Encode) -> Option<Result<R>> {
        self.process().bootstrap().address(function).is_ok().then(|| self.call(function, arguments))
    }
}

impl Service {
    fn call<R: for<'a> Decode<'a>>(&self, function: &str, arguments: impl Encode) -> Result<R> {
        self.peer.call(function, (self.instance, arguments))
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
        let reply = self.call(names::MAP_SLAB, (area_size, window.start..window.end))?;
        self.peer.mapped(reply, self.peer.page_size)
    }

    fn map_pages(&self, size: u64, align: u64, window: Window) -> Result<u64> {
        self.peer.mapped(self.call(names::MAP_PAGES, (size, align, window.start..window.end))?, align)
    }

    fn unmap(&self, start: u64) {
        self.call::<()>(names::UNMAP, start).ok();
    }

    fn discard(&self, pages: Range<u64>) {
        self.call::<()>(names::DISCARD, pages).ok();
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
        let buffers = stage(shapes, write)?;
        self.call::<Status>(names::LOAD, (segments_of(block, &buffers).as_slice(), unwind_table, block.is_packed()))?.0
    }

    fn show_debugger(&self, code_start: u64, object: Vec<u8>) -> Result<()> {
        self.call(names::SHOW_DEBUGGER, (code_start, Bytes(&object)))
    }

    unsafe fn append_to_jitdump(&self, folder: &CStr, functions: &[DumpedFunction]) -> Result<()> {
        let Status(appended) = self.call(names::APPEND_TO_JITDUMP, (CString::from(folder), functions))?;
        appended.map_err(|failure| error!(Io, "{failure}"))
    }

    fn fix_thread_block(&self, content: &[u8], shape: Shape) -> Option<i64> {
        self.call(names::FIX_THREAD_BLOCK, (Bytes(content), shape.size, shape.align)).ok()?
    }

    fn free(&self, block: Block) {
        self.call::<()>(names::UNLOAD, (&block.segments()[Segment::Code], &block.segments()[Segment::Data])).ok();
        self.heap.free(block);
    }

    fn helpers(&self, block: &Block) -> Helpers {
        Helpers { owner: block.start(), ..self.helpers }
    }

    fn upcalls(&self) -> Option<Upcalls> {
        let address = |name| self.process().bootstrap().address(name).ok();
        let context = address(names::DISPATCH_CONTEXT)?;
        let reenter = address(names::REENTER)?;
        Some(Upcalls {
            context,
            reenter,
            resolve: address(names::RESOLVE_STUB)?,
            notify: address(names::NOTIFY).unwrap_or(0),
        })
    }

    fn watch(&self) -> Result<Option<u64>> {
        let context = self.process().bootstrap().address(names::DISPATCH_CONTEXT)?;
        let address = self.call_if_offered(names::WATCH, context).transpose()?;
        address.map(|address| self.heap.backing().peer.mapped(Ok(address), 8)).transpose()
    }

    fn start(&self, constructors: &[u64], finalizers: &[Finalizer], arguments: &[CString]) -> Result<()> {
        let finalizers: Vec<_> = finalizers.iter().map(|it| (it.handle, it.function)).collect();
        self.call::<Status>(names::START, (constructors, finalizers, arguments))?.0
    }

    fn stop(&self, Stop { modules, heirs, shared }: &Stop) -> Result<Vec<Inheritance>> {
        let inherited = self.call::<Result<Vec<(u64, u64)>>>(names::STOP, (modules, heirs, shared))??;
        Ok(inherited.into_iter().map(|(from, heir)| Inheritance { from, heir }).collect())
    }

    fn begin_program(&self, name: &CStr) -> Result<()> {
        let Signals { ignored, blocked } = Signals::current();
        self.call_if_offered(names::BEGIN_PROGRAM, (CString::from(name), ignored, blocked)).unwrap_or(Ok(()))
    }

    fn add_program_symbols(&self, symbols: ProgramSymbols) -> Result<()> {
        self.call_if_offered::<Status>(names::ADD_PROGRAM_SYMBOLS, symbols).map_or(Ok(()), |status| status?.0)
    }

    fn open_library(&self, path: &CStr) -> Result<u64> {
        self.call::<Result<u64>>(names::OPEN_LIBRARY, CString::from(path))?.map_err(|failure| error!(Io, "{failure}"))
    }

    fn find_symbols(&self, source: SymbolSource, names: &[CString]) -> Result<Vec<Option<u64>>> {
        self.call(names::FIND_SYMBOLS, (source.library(), names))?
    }
}
