//! The executor that is this process.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::ops::Range;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::debugger::Registration;
use super::dispatch::{Dispatcher, Handlers};
use super::doorbell::Watcher;
use super::unwind::{Registrar, Unwinder};
use super::wire::{WrapperResult, call_wrapper};
use super::{
    Bootstrap, DumpedFunction, Executor, Finalizer, Handler, Helpers, HostMemory, Inheritance, Process, Stop,
    SymbolSource, Upcalls, Writer, destructors, host_symbols, jitdump, program, raw, thread_locals, upcall,
};
use crate::error::{Quoted, Result, error};
use crate::memory::{Backing, Block, Heap, LocalBacking, Pages, PerSegment, Segment, Shape, Window};
use crate::os::{self, Arch, Library, background, lock};

/// Runs code in the calling process.
pub struct LocalExecutor {
    // Dropped in this order: the unwinder reads the heap's memory.
    pub(super) watcher: Watcher,
    pub(super) unwinder: Unwinder,
    /// By the start of each module's code.
    debug_objects: Mutex<BTreeMap<u64, Registration>>,
    heap: Heap<LocalBacking>,
    has_allocated: AtomicBool,
    /// By the starts of a block's segments. One start alone may be used again; see [`HostMemory::registers_frames`].
    host_memory: Mutex<BTreeMap<[u64; 3], Arc<dyn HostMemory>>>,
    /// Whether what modules register with `atexit` is ever run.
    runs_exit_handlers: bool,
    libraries: Mutex<Vec<Arc<Library>>>,
    handlers: Arc<Handlers>,
    bootstrap: Bootstrap,
    dispatcher: Arc<Dispatcher>,
}

impl LocalExecutor {
    /// An executor with no code. It maps nothing until it is used.
    pub fn new(runs_exit_handlers: bool, registrar: Option<Arc<dyn Registrar>>) -> Result<LocalExecutor> {
        let handlers = Arc::<Handlers>::default();
        let mut bootstrap = Bootstrap::default();
        let dispatching = handlers.clone();
        let dispatcher =
            Arc::<Dispatcher>::from(Dispatcher::new(move |tag, arguments| dispatching.call(tag, arguments)));
        dispatcher.announce(&mut bootstrap)?;
        let (debug_objects, has_allocated, host_memory, libraries) = Default::default();
        let heap = Heap::new(LocalBacking::default());
        Ok(LocalExecutor {
            watcher: Watcher::default(),
            unwinder: Unwinder::new(registrar),
            debug_objects,
            heap,
            has_allocated,
            host_memory,
            runs_exit_handlers,
            libraries,
            handlers,
            bootstrap,
            dispatcher,
        })
    }

    pub(super) fn backing(&self) -> &LocalBacking {
        self.heap.backing()
    }

    /// Forgets what refers to a module's memory, before that is reused.
    pub(super) fn unload(&self, code: Range<u64>, data: Range<u64>) {
        lock(&self.debug_objects).remove(&code.start);
        program::remove_block(&code, &data);
        self.unwinder.remove(code);
        thread_locals::release(data, |_| true);
    }

    /// Gives a slab, or a large module's pages, back to the system.
    pub(super) fn unmap(&self, start: u64) {
        self.unwinder.drop_spare();
        self.backing().unmap(start);
    }
}

impl Drop for LocalExecutor {
    fn drop(&mut self) {
        thread_locals::release(0..u64::MAX, |address| self.backing().contains(address));
        for memory in lock(&self.host_memory).values() {
            thread_locals::release(memory.segments()[Segment::Data].clone(), |_| true);
        }
    }
}

impl Executor for LocalExecutor {
    fn process(&self) -> &dyn Process {
        self
    }

    fn allocate(&self, shapes: &PerSegment<Shape>, window: Window, pages: Pages) -> Result<Block> {
        // A slab costs twice as much to make as a few pages, and many sessions never have a second module.
        let is_first = !self.has_allocated.load(Ordering::Relaxed);
        if is_first {
            self.has_allocated.store(true, Ordering::Relaxed);
        }
        self.heap.allocate(shapes, window, if is_first { Pages::Private } else { pages })
    }

    fn adopt(&self, memory: Box<dyn HostMemory>) -> Result<Block> {
        let block = Block::of_host(memory.segments());
        lock(&self.host_memory).insert(block.starts().0, memory.into());
        Ok(block)
    }

    unsafe fn load(
        &self,
        block: &Block,
        shapes: &PerSegment<Shape>,
        unwind_table: Range<u64>,
        write: Writer,
    ) -> Result<()> {
        let filled = PerSegment::from_fn(|segment| shapes[segment].filled);
        // SAFETY: the caller's promise, and `free` forgets the table first.
        unsafe {
            match block.is_hosts().then(|| lock(&self.host_memory).get(&block.starts().0).cloned()).flatten() {
                Some(memory) => {
                    write(PerSegment::from_fn(|it| {
                        &mut raw::zeroed(block.segments()[it].clone())[..filled[it] as usize]
                    }))?;
                    memory.finalize()?;
                    os::flush_instruction_cache(block.segments()[Segment::Code].clone());
                    os::synchronize_cores();
                    if memory.registers_frames() {
                        return Ok(());
                    }
                }
                None => self.backing().fill(block.segments(), filled, write)?,
            }
            program::add_block(block.segments());
            self.unwinder.add(unwind_table, block.segments()[Segment::Code].clone(), block.is_packed())
        }
    }

    fn show_debugger(&self, code_start: u64, object: Vec<u8>) -> Result<()> {
        lock(&self.debug_objects).insert(code_start, Registration::new(object));
        Ok(())
    }

    unsafe fn append_to_jitdump(&self, folder: &CStr, functions: &[DumpedFunction]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { jitdump::append(folder, functions) }
    }

    fn fix_thread_block(&self, content: &[u8], shape: Shape) -> Option<i64> {
        thread_locals::fix_block(content, shape)
    }

    fn free(&self, block: Block) {
        let (code, data) = (block.segments()[Segment::Code].clone(), block.segments()[Segment::Data].clone());
        let memory = block.is_hosts().then(|| lock(&self.host_memory).remove(&block.starts().0)).flatten();
        if memory.as_ref().is_some_and(|memory| memory.registers_frames()) {
            // Other code may be at those addresses by now, so the unwinder is left alone.
            lock(&self.debug_objects).remove(&code.start);
            return thread_locals::release(data, |_| true);
        }
        self.unload(code, data);
        if !block.is_hosts() {
            self.heap.free_with(block, |start| self.unmap(start));
        }
    }

    fn helpers(&self, block: &Block) -> Helpers {
        extern "C" fn ignore() -> i32 {
            0
        }
        let helpers = destructors::helpers(block.start());
        if self.runs_exit_handlers { helpers } else { Helpers { at_exit: ignore as *const () as u64, ..helpers } }
    }

    fn upcalls(&self) -> Option<Upcalls> {
        Some(Upcalls::new(std::ptr::from_ref(&*self.dispatcher) as u64))
    }

    fn watch(&self) -> Result<Option<u64>> {
        let dispatcher = self.dispatcher.clone();
        Ok(Some(self.watcher.start(move || background::run_between_forks(|| upcall::tell_of_doorbell(&dispatcher)))))
    }

    fn start(&self, constructors: &[u64], finalizers: &[Finalizer], arguments: &[CString]) -> Result<()> {
        for &finalizer in finalizers {
            destructors::register_finalizer(finalizer);
        }
        for &constructor in constructors {
            // SAFETY: the host asked for the module to run, and its `.init_array` names this function.
            unsafe { raw::call_as_constructor(constructor, arguments) };
        }
        Ok(())
    }

    fn stop(&self, request: &Stop) -> Result<Vec<Inheritance>> {
        Ok(destructors::stop(request))
    }

    fn begin_program(&self, name: &CStr) -> Result<()> {
        program::begin(name, None);
        Ok(())
    }

    fn add_program_symbols(&self, symbols: program::ProgramSymbols) -> Result<()> {
        program::add_symbols(symbols)
    }

    fn open_library(&self, path: &CStr) -> Result<u64> {
        let library = program::open_library(path)
            .map_err(|cause| error!(Io, "{cause}, while loading shared library {}", Quoted(path.to_bytes())))?;
        let mut libraries = lock(&self.libraries);
        libraries.push(library);
        Ok(libraries.len() as u64 - 1)
    }

    fn find_symbols(&self, source: SymbolSource, names: &[CString]) -> Result<Vec<Option<u64>>> {
        let library = source.library().map(|index| {
            let library = lock(&self.libraries).get(index as usize).cloned();
            library.ok_or_else(|| error!(InvalidArgument, "no shared library has the handle {index}"))
        });
        let library = library.transpose()?;
        let find = |name: &CString| {
            library.as_ref().map_or_else(|| host_symbols::find(name), |library| host_symbols::find_in(library, name))
        };
        let mut addresses: Vec<_> = names.iter().map(find).collect();
        thread_locals::describe_foreign(&mut addresses);
        Ok(addresses)
    }
}

impl Process for LocalExecutor {
    fn arch(&self) -> Arch {
        Arch::HOST
    }

    fn bootstrap(&self) -> &Bootstrap {
        &self.bootstrap
    }

    fn id(&self) -> Option<i32> {
        None
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        None
    }

    fn set_timeout(&self, timeout: Option<Duration>) -> Result<()> {
        timeout
            .map_or(Ok(()), |_| Err(error!(Unsupported, "only code in another process can be stopped at a deadline")))
    }

    fn set_handler(&self, tag: u64, handler: Option<Handler>) -> Result<()> {
        self.handlers.set(tag, handler);
        Ok(())
    }

    fn remove_handlers(&self) -> bool {
        self.handlers.clear()
    }

    unsafe fn run_main(&self, function: u64, arguments: &[CString]) -> Result<i32> {
        // SAFETY: the caller's promise.
        Ok(unsafe { raw::call_as_main(function, arguments) })
    }

    unsafe fn call_function(&self, function: u64, argument: i32) -> Result<i32> {
        // SAFETY: the caller's promise.
        Ok(unsafe { raw::call_with_int(function, argument) })
    }

    unsafe fn call_wrapper(&self, function: u64, arguments: &[u8]) -> Result<WrapperResult> {
        // SAFETY: the caller's promise.
        let result = unsafe { call_wrapper(function, arguments) };
        result.bytes()?;
        Ok(result)
    }

    unsafe fn read_memory(&self, range: Range<u64>, receive: &mut dyn FnMut(&[u8])) -> Result<()> {
        // SAFETY: the caller's promise.
        receive(unsafe { raw::bytes_at(range.start, (range.end - range.start) as usize) });
        Ok(())
    }

    unsafe fn write_memory(&self, address: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { raw::write_bytes(address, bytes) };
        Ok(())
    }

    unsafe fn write_pointers(&self, writes: &[(u64, u64)]) -> Result<()> {
        for &(address, value) in writes {
            // SAFETY: the caller's promise.
            unsafe { AtomicU64::from_ptr(address as *mut u64) }.store(value, Ordering::SeqCst);
        }
        Ok(())
    }
}
