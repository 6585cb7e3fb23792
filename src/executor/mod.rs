//! Where code lives and runs. The session reaches it only through [`Executor`].

mod allocation;
mod bootstrap;
mod boundary;
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod cpu;
mod debugger;
mod destructors;
mod dispatch;
mod doorbell;
mod host_symbols;
mod jitdump;
mod local;
pub mod program;
mod raw;
mod remote;
mod server;
mod services;
mod thread_locals;
mod threads;
mod unwind;
mod upcall;
pub mod wire;

use std::ffi::{CStr, CString};
use std::ops::Range;
use std::process::ExitStatus;
use std::time::Duration;

pub use self::allocation::{ALLOCATION_FUNCTIONS, Form, is_allocation_function};
pub use self::bootstrap::Bootstrap;
pub use self::cpu::pass_caller;
pub use self::dispatch::{Handler, find_dispatch_symbol};
pub use self::doorbell::{Doorbell, has_room_to_optimize};
pub use self::jitdump::DumpedFunction;
pub use self::local::LocalExecutor;
pub use self::raw::call_with_pointer;
pub use self::remote::Launch;
pub use self::server::serve;
pub use self::services::{add_default_services, add_memory_manager, protection_bits, protection_of};
pub use self::thread_locals::{THREAD_LOCAL_TAG, donate_thread_storage, fixed_offset, fixed_variable, stacks};
pub use self::unwind::Registrar;
pub use self::upcall::{DOORBELL_UPCALL, Reentry, UPCALL_TAG, Upcalls, WithCaller, reentry_function};
use self::wire::WrapperResult;
use crate::error::{Result, error};
use crate::memory::{Block, Pages, PerSegment, Shape, Window};
use crate::os::Arch;

/// Writes a module's content, given a zeroed buffer for the filled part of each segment.
pub type Writer<'a> = &'a mut dyn FnMut(PerSegment<&mut [u8]>) -> Result<()>;

/// A process that can hold and run code. A module is known to it by its *handle*: the start of its block.
pub trait Executor: Send + Sync {
    /// What the host can do there besides loading modules.
    fn process(&self) -> &dyn Process;

    /// Finds room for a module.
    fn allocate(&self, shapes: &PerSegment<Shape>, window: Window, pages: Pages) -> Result<Block>;

    /// Makes a block of memory that the host allocated.
    fn adopt(&self, _memory: Box<dyn HostMemory>) -> Result<Block> {
        Err(error!(Unsupported, "code in another process cannot use the host's memory"))
    }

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

    /// Shows gdb the object file of the loaded block whose code starts there, until the block is freed.
    fn show_debugger(&self, code_start: u64, object: Vec<u8>) -> Result<()>;

    /// Adds functions to the executor's jitdump in a folder, which is made at the first call.
    ///
    /// # Safety
    /// Their code is loaded.
    unsafe fn append_to_jitdump(&self, folder: &CStr, functions: &[DumpedFunction]) -> Result<()>;

    /// Gives a block of thread-locals that begins with `content` one offset from every thread's pointer, if it can.
    fn fix_thread_block(&self, content: &[u8], shape: Shape) -> Option<i64>;

    /// Takes a block back, loaded or not.
    fn free(&self, block: Block);

    /// What a module is to call in place of some of the C library's functions.
    fn helpers(&self, block: &Block) -> Helpers;

    /// How code reaches the handler of [`UPCALL_TAG`], if it can.
    fn upcalls(&self) -> Option<Upcalls> {
        None
    }

    /// The address of its [`Doorbell`], if it can have one. From now on a ring leads to [`DOORBELL_UPCALL`].
    fn watch(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Records the finalizers of loaded modules, then calls their constructors in order. Those get `arguments`, or
    /// if there are none the process's own.
    fn start(&self, constructors: &[u64], finalizers: &[Finalizer], arguments: &[CString]) -> Result<()>;

    /// Runs the destructors of some modules, and returns the modules that inherited one instead.
    fn stop(&self, request: &Stop) -> Result<Vec<Inheritance>>;

    /// Gives the process over to a program with this `argv[0]`, if it is one of Jitney's; see [`program`].
    fn begin_program(&self, _name: &CStr) -> Result<()> {
        Ok(())
    }

    /// Tells that process of symbols of the program, before their modules start.
    fn add_program_symbols(&self, _symbols: program::ProgramSymbols) -> Result<()> {
        Ok(())
    }

    /// Loads a shared library until the executor ends, and returns a handle for it.
    fn open_library(&self, path: &CStr) -> Result<u64>;

    /// The address of each name that the source has, with [`THREAD_LOCAL_TAG`] for a thread-local.
    fn find_symbols(&self, source: SymbolSource, names: &[CString]) -> Result<Vec<Option<u64>>>;
}

/// One module's memory from the host's own allocator. Dropping it gives it back.
///
/// # Safety
/// The segments are writable and used by nothing else until it is finalized, and stay until it is dropped.
pub unsafe trait HostMemory: Send + Sync {
    /// Where each segment is. The read-only one is not empty.
    fn segments(&self) -> PerSegment<Range<u64>>;

    /// Gives the segments their protection.
    fn finalize(&self) -> Result<()>;

    /// Whether the host tells the unwinder of the code itself. Nothing then refers to the memory once it is loaded, so the
    /// host may take back its code and constants before this is dropped.
    fn registers_frames(&self) -> bool {
        false
    }
}

/// Calls and memory in an executor. The unsafe methods are so in one way: each address must be what the method says.
#[allow(clippy::missing_safety_doc)]
pub trait Process {
    /// Its instruction set, which for another process need not be this one's.
    fn arch(&self) -> Arch;

    /// What the executor announced.
    fn bootstrap(&self) -> &Bootstrap;

    /// Its process ID, if the session spawned it.
    fn id(&self) -> Option<i32>;

    /// How it ended, if the session spawned it and it ended by itself.
    fn exit_status(&self) -> Option<ExitStatus>;

    /// Limits each later call. One that takes longer ends the executor.
    fn set_timeout(&self, timeout: Option<Duration>) -> Result<()>;

    /// Sets or removes what answers the dispatch function for a tag.
    fn set_handler(&self, tag: u64, handler: Option<Handler>) -> Result<()>;

    /// Removes every handler, and says whether there was any.
    fn remove_handlers(&self) -> bool;

    /// Calls `int main(int, char **)`.
    unsafe fn run_main(&self, function: u64, arguments: &[CString]) -> Result<i32>;

    /// Calls `int function(int)`.
    unsafe fn call_function(&self, function: u64, argument: i32) -> Result<i32>;

    /// Calls a wrapper function.
    unsafe fn call_wrapper(&self, function: u64, arguments: &[u8]) -> Result<WrapperResult>;

    /// Shows `receive` the bytes of a readable range.
    unsafe fn read_memory(&self, range: Range<u64>, receive: &mut dyn FnMut(&[u8])) -> Result<()>;

    /// Writes to writable memory.
    unsafe fn write_memory(&self, address: u64, bytes: &[u8]) -> Result<()>;

    /// Writes each value to its aligned address, so that running code sees either the old one or the new.
    unsafe fn write_pointers(&self, writes: &[(u64, u64)]) -> Result<()>;
}

/// The functions that keep a module's callbacks and thread-locals. Those for threads are zero if the executor has none.
#[derive(Clone, Copy, Default)]
pub struct Helpers {
    /// Like `__cxa_atexit`.
    pub at_exit: u64,
    /// Like `__cxa_at_quick_exit`.
    pub at_quick_exit: u64,
    /// Like `__register_atfork`.
    pub at_fork: u64,
    /// Like `__cxa_thread_atexit`.
    pub at_thread_exit: u64,
    /// Like `__tls_get_addr`.
    pub thread_address: u64,
    /// The function of a TLS descriptor.
    pub thread_offset: u64,
    /// Where the two arguments are that the resolver of an indirect function gets. Zero if it gets none.
    pub resolver_arguments: u64,
    /// What the module passes to them in place of `__dso_handle`.
    pub owner: u64,
}

/// Symbols that the executor has without being sent them.
#[derive(Clone, Copy, Debug)]
pub enum SymbolSource {
    /// The process, then the libraries that a compiler driver links by default.
    Process,
    /// One library from [`Executor::open_library`].
    Library(u64),
}

impl SymbolSource {
    fn library(self) -> Option<u64> {
        match self {
            SymbolSource::Process => None,
            SymbolSource::Library(handle) => Some(handle),
        }
    }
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
    /// Sorted pairs of a module that may have constructed one of `shared`, and a module that holds one. The second
    /// inherits those destructors of the first whose object is unknown.
    pub heirs: Vec<(u64, u64)>,
    /// Weak variables that stay in use, sorted, each with the handle of the module that holds it.
    pub shared: Vec<(Range<u64>, u64)>,
}

impl Stop {
    fn heir_of(&self, handle: u64) -> Option<u64> {
        self.heirs.get(self.heirs.binary_search_by_key(&handle, |(from, _)| *from).ok()?).map(|(_, heir)| *heir)
    }
}

/// A destructor that one module registered now waits for another module to stop.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Inheritance {
    pub from: u64,
    pub heir: u64,
}
