//! Where code lives and runs. The session reaches it only through [`Executor`].

mod destructors;
mod host_symbols;
mod local;
mod unwind;

use std::ffi::{CStr, CString};
use std::ops::Range;

pub use local::LocalExecutor;

use crate::error::Result;
use crate::memory::{Block, PerSegment, Shape, Window};

/// Writes a module's content, given a zeroed buffer for the filled part of each segment.
pub type Writer<'a> = &'a mut dyn FnMut(PerSegment<&mut [u8]>) -> Result<()>;

/// A process that can hold and run code. A module is known to it by its *handle*: the start of its block.
pub trait Executor: Send + Sync {
    /// Finds room for a module.
    fn allocate(&self, shapes: &PerSegment<Shape>, window: Window) -> Result<Block>;

    /// Fills a new block, makes it executable and registers the `.eh_frame` at `unwind_table`, unless that is empty.
    ///
    /// # Safety
    /// The block came from this executor's `allocate` with these shapes, and this is its only load.
    unsafe fn load(
        &self,
        block: &Block,
        shapes: &PerSegment<Shape>,
        unwind_table: Range<u64>,
        write: Writer,
    ) -> Result<()>;

    /// Takes a block back, loaded or not.
    fn free(&self, block: Block);

    /// The function that modules call in place of `__cxa_atexit`, with their handle as its third argument.
    fn at_exit_function(&self) -> u64;

    /// Records the finalizers of loaded modules, then calls their constructors in order.
    fn start(&self, constructors: &[u64], finalizers: &[Finalizer]) -> Result<()>;

    /// Runs the destructors of some modules, and returns the modules that inherited one instead.
    fn stop(&self, request: &Stop) -> Result<Vec<Inheritance>>;

    /// Loads a shared library until the executor ends.
    fn open_library(&self, path: &CStr) -> Result<SymbolSource>;

    /// The address of each name that the source has.
    fn find_symbols(&self, source: SymbolSource, names: &[CString]) -> Result<Vec<Option<u64>>>;

    /// Calls `int main(int, char **, char **)`.
    fn run_main(&self, main: u64, arguments: &[CString]) -> Result<i32>;
}

/// Symbols that the executor has without being sent them.
#[derive(Clone, Copy, Debug)]
pub enum SymbolSource {
    /// The process, then the libraries that a compiler driver links by default.
    Process,
    /// One library from [`Executor::open_library`].
    Library(u64),
}

/// An entry of a module's `.fini_array`.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Finalizer {
    pub handle: u64,
    pub function: u64,
}

/// The modules to stop, and the objects that must outlive them.
#[derive(Default, Debug)]
pub struct Stop {
    /// The handles of the modules.
    pub modules: Vec<u64>,
    /// The sorted handles of those that stay loaded, for the sake of a shared weak definition.
    pub lingering: Vec<u64>,
    /// Weak variables that stay in use, sorted, each with the handle of the module that holds it.
    pub shared: Vec<(Range<u64>, u64)>,
}

/// A destructor that one module registered now waits for another module to stop.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Inheritance {
    pub from: u64,
    pub heir: u64,
}
