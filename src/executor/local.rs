//! The executor that is this process.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::unwind::Unwinder;
use super::{Executor, Finalizer, Inheritance, Stop, SymbolSource, Writer, destructors, host_symbols};
use crate::error::{Quoted, Result, error};
use crate::memory::{Block, Heap, LocalBacking, PerSegment, Segment, Shape, Window};
use crate::os::{Library, lock};

/// Runs code in the calling process.
pub struct LocalExecutor {
    // Dropped in this order: the unwinder reads the heap's memory.
    unwinder: Unwinder,
    heap: Heap<LocalBacking>,
    libraries: Mutex<Vec<Arc<Library>>>,
    /// The arguments of every `main` so far. Programs keep pointers to them, and destructors read those.
    arguments: Mutex<Vec<Arguments>>,
}

/// An `argv`: writable strings, and the addresses of them followed by zero.
struct Arguments {
    _strings: Vec<Vec<u8>>,
    pointers: Vec<usize>,
}

impl Default for LocalExecutor {
    fn default() -> Self {
        LocalExecutor {
            unwinder: Unwinder::default(),
            heap: Heap::new(LocalBacking::default()),
            libraries: Mutex::default(),
            arguments: Mutex::default(),
        }
    }
}

/// Calls a function with the parameters that the C library gives to `main` and to constructors.
///
/// # Safety
/// `function` is loaded code that takes those parameters, or the first few. `argv` has `argc` strings, then null.
unsafe fn call_with_arguments(function: u64, argc: usize, argv: *mut usize) -> c_int {
    type Main = extern "C" fn(c_int, *mut usize, *mut *mut c_char) -> c_int;
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    // SAFETY: the caller's promise. `environ` is only read.
    unsafe { std::mem::transmute::<u64, Option<Main>>(function).map_or(0, |main| main(argc as c_int, argv, environ)) }
}

impl Executor for LocalExecutor {
    fn allocate(&self, shapes: &PerSegment<Shape>, window: Window) -> Result<Block> {
        self.heap.allocate(shapes, window)
    }

    unsafe fn load(
        &self,
        block: &Block,
        shapes: &PerSegment<Shape>,
        unwind_table: Range<u64>,
        write: Writer,
    ) -> Result<()> {
        let filled = PerSegment::from_fn(|segment| shapes[segment].filled);
        // SAFETY: the caller's promise.
        unsafe { self.heap.backing().fill(block.segments(), filled, write) }?;
        // SAFETY: the table lies in the block, which stays unchanged until `free` has removed it.
        unsafe { self.unwinder.add(unwind_table, block.segments()[Segment::Code].clone(), block.is_packed()) }
    }

    fn free(&self, block: Block) {
        self.unwinder.remove(block.segments()[Segment::Code].clone());
        self.heap.free(block);
    }

    fn at_exit_function(&self) -> u64 {
        destructors::at_exit as *const () as u64
    }

    fn start(&self, constructors: &[u64], finalizers: &[Finalizer]) -> Result<()> {
        static NO_ARGUMENTS: [usize; 1] = [0];
        finalizers.iter().copied().for_each(destructors::register_finalizer);
        for &constructor in constructors {
            // SAFETY: the host asked for the module to run, and its `.init_array` names this function.
            unsafe { call_with_arguments(constructor, 0, NO_ARGUMENTS.as_ptr().cast_mut()) };
        }
        Ok(())
    }

    fn stop(&self, request: &Stop) -> Result<Vec<Inheritance>> {
        Ok(destructors::stop(request))
    }

    fn open_library(&self, path: &CStr) -> Result<SymbolSource> {
        let library = Library::open(path)
            .map_err(|cause| error!(Io, "{cause}, while loading shared library {}", Quoted(path.to_bytes())))?;
        let mut libraries = lock(&self.libraries);
        libraries.push(Arc::new(library));
        Ok(SymbolSource::Library(libraries.len() as u64 - 1))
    }

    fn find_symbols(&self, source: SymbolSource, names: &[CString]) -> Result<Vec<Option<u64>>> {
        let SymbolSource::Library(index) = source else {
            return Ok(names.iter().map(|name| host_symbols::find(name)).collect());
        };
        let library = lock(&self.libraries).get(index as usize).cloned();
        let library = library.ok_or_else(|| error!(InvalidArgument, "no shared library has the handle {index}"))?;
        Ok(names.iter().map(|name| library.find(name)).collect())
    }

    fn run_main(&self, main: u64, arguments: &[CString]) -> Result<i32> {
        let mut strings: Vec<Vec<u8>> = arguments.iter().map(|text| text.as_bytes_with_nul().to_vec()).collect();
        let pointers = strings.iter_mut().map(|text| text.as_mut_ptr() as usize).chain([0]).collect();
        let argv = lock(&self.arguments).push_mut(Arguments { _strings: strings, pointers }).pointers.as_mut_ptr();
        // SAFETY: the host says that this is a `main`, and the arguments last as long as the executor.
        Ok(unsafe { call_with_arguments(main, arguments.len(), argv) })
    }
}
