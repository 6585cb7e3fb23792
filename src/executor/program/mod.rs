//! Gives a process over to one program, as `jitney run` does with itself or with its executor.
//!
//! A linked program is the first object in the loader's list. Its definitions prevail over those of the shared
//! libraries, and `dlsym` and `dl_iterate_phdr` begin with it. Here the first object is Jitney, and the loader knows
//! nothing of modules. So Jitney's programs export *stand-ins* for the functions that would show this, and the loader
//! binds every library to those, whenever it is loaded. A host has no stand-ins, and none of this applies to it.
//!
//! | File | Job |
//! |---|---|
//! | `side.rs` | Whether a thread is working for the program or for Jitney, which share the C and C++ libraries |
//! | `allocator.rs`, `blocks.rs` | The stand-ins for `malloc` and `new` |
//! | `loader.rs`, `image.rs` | Those for `dlsym` and its kin, and what they tell of the modules |
//! | `libraries.rs` | Binds the libraries to the program's other definitions, such as `opterr` |
//! | `forks.rs` | Keeps a `fork` from catching a stand-in with a lock held |

pub mod allocator;
mod blocks;
mod forks;
mod image;
pub(super) mod libraries;
pub mod loader;
mod next;
pub mod side;

use std::cell::{Cell, OnceCell};
use std::ffi::{CStr, CString};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use self::image::image;
pub use self::image::{ProgramSymbol, ProgramSymbols, Role};
use self::side::Side;
use crate::error::Result;
use crate::memory::PerSegment;
use crate::os::{self, Library, SavedErrno, Signals};

/// The program's `argv[0]`, once there is a program.
static NAME: OnceLock<CString> = OnceLock::new();
static IS_LINKED: AtomicBool = AtomicBool::new(false);

/// The first thing that the `main` of a process with stand-ins does.
pub fn prepare() {
    side::prepare();
    loader::prepare();
    forks::prepare();
}

/// Says that the modules that come from now on are a program. `signals` are those that it would have inherited.
pub(super) fn begin(name: &CStr, signals: Option<Signals>) {
    if side::has_stand_ins() && NAME.get().is_none() {
        libraries::begin();
        os::set_program_name(NAME.get_or_init(|| name.into()));
        if let Some(signals) = signals {
            signals.install();
        }
    }
}

pub(super) fn has_begun() -> bool {
    NAME.get().is_some()
}

/// Loads a library. A program's are global, as if it had been linked with them.
pub(super) fn open_library(path: &CStr) -> Result<Arc<Library>, String> {
    if has_begun() {
        as_program(|| Library::open_globally(path)).map(Arc::new).inspect(libraries::add)
    } else {
        Library::open(path).map(Arc::new)
    }
}

/// Runs `load`, and counts the libraries that it loads as Jitney's and not as the program's.
pub fn load_for_jitney<T>(load: impl FnOnce() -> T) -> T {
    if !has_begun() {
        return load();
    }
    as_jitney(|| {
        let before = os::loaded_libraries();
        let outcome = load();
        libraries::add_jitneys(os::loaded_libraries().into_iter().filter(|path| !before.contains(path)));
        outcome
    })
}

/// Notes where a module's segments are.
#[inline]
pub(super) fn add_block(segments: &PerSegment<Range<u64>>) {
    if has_begun() {
        image().add_block(segments);
    }
}

/// Forgets a module, by its code and its data.
#[inline]
pub(super) fn remove_block(code: &Range<u64>, data: &Range<u64>) {
    if has_begun() {
        image().remove_block(code, data);
    }
}

/// Takes the symbols of modules that are linked and have not run. The first call has the program's own allocator.
pub(super) fn add_symbols(symbols: ProgramSymbols) -> Result<()> {
    if !has_begun() {
        return Ok(());
    }
    let is_first = !IS_LINKED.swap(true, Ordering::Relaxed);
    let hashes = image().add_symbols(symbols);
    if is_first {
        settle_allocator();
        libraries::note_thread_locals();
        os::clear_float_flags();
    }
    if is_first || !hashes.is_empty() { libraries::bind(&hashes) } else { Ok(()) }
}

/// Gives the process the allocator of the program as it is now, or of one of its libraries. Only the first call counts.
///
/// Until then each allocation costs a little more, so whoever knows early that no module has one calls this.
pub fn settle_allocator() {
    let shared = OnceCell::new();
    let shared_allocators = || {
        let found = libraries::with_allocators();
        if !found.is_empty() {
            allocator::keep_from_loader();
        }
        found
    };
    allocator::settle(|name| {
        let own = image().export(name.to_bytes()).filter(|export| export.is_function).map(|export| export.address);
        own.or_else(|| libraries::find_in(shared.get_or_init(shared_allocators), name))
    });
}

/// Runs some of the program, or of any JIT code.
#[inline]
pub fn as_program<T>(work: impl FnOnce() -> T) -> T {
    if side::has_stand_ins() && !has_begun() {
        // A controller that runs code without a word of a program has none.
        allocator::settle(|_| None);
    }
    side::on(Side::Program, work)
}

/// Runs Jitney's own work in the midst of the program's, which then finds `errno` and `dlerror` as it left them.
/// The program does not expect to be cancelled there.
#[inline]
pub fn as_jitney<T>(work: impl FnOnce() -> T) -> T {
    let _errno = SavedErrno::new();
    side::on(Side::Jitney, || os::without_cancellation(|| loader::keeping_error(work)))
}

/// Runs a constructor or `main`. A program's `errno` is zero for the first, and passes from each to the next.
pub(super) fn run_entry<T>(work: impl FnOnce() -> T) -> T {
    thread_local!(static ERRNO: Cell<i32> = const { Cell::new(0) });
    let _hosts = SavedErrno::new();
    libraries::make_thread_locals();
    os::set_errno(if has_begun() { ERRNO.get() } else { 0 });
    let outcome = as_program(work);
    if has_begun() {
        ERRNO.set(os::errno());
    }
    outcome
}
