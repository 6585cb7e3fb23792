//! Binds a program's shared libraries to the program's definitions.
//!
//! A library reaches even its own variables and functions through slots that the loader fills, so that a program can
//! define them instead. That is how `int opterr = 0;` silences `getopt`. The loader did not know the program, so the
//! slots for its names are filled again here.
//!
//! Jitney uses some of the same libraries, and must not end up in the program's `strlen`. In those, a function's slot
//! gets a *switch*, which goes by the thread's side.

use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::image::{Export, image};
use super::side::{self, Side};
use super::{allocator, forks};
use crate::error::{Quoted, Result, error};
use crate::executor::{Reentry, cpu, host_symbols, reentry_function};
use crate::os::{self, Library, Reference, lock};

/// What a compiler driver links with.
const RUNTIMES: [&CStr; 4] = [c"libc.so.6", c"libm.so.6", c"libgcc_s.so.1", c"libstdc++.so.6"];

/// Those that the program was given, in order.
static GIVEN: Mutex<Vec<Arc<Library>>> = Mutex::new(Vec::new());
/// The paths of those that were there before the program, or that came with LLVM.
static JITNEYS: Mutex<Vec<CString>> = Mutex::new(Vec::new());
/// The loader's count of the libraries that it has ever loaded, when they were last bound. Zero before that.
static BOUND_AT: AtomicU64 = AtomicU64::new(0);
/// The program's libraries that have thread-locals, each after the loader's number for those.
static WITH_THREAD_LOCALS: OnceLock<Vec<(u64, Arc<Library>)>> = OnceLock::new();

pub fn begin() {
    *lock(&JITNEYS) = os::loaded_libraries();
}

/// The runtimes are left out, since the program has as much of a claim to those.
pub fn add_jitneys(paths: impl Iterator<Item = CString>) {
    let paths: Vec<_> = paths.filter(|path| !is_runtime(path)).collect();
    forks::held_off(|| lock(&JITNEYS).extend(paths));
}

fn is_runtime(path: &CStr) -> bool {
    let name = path.to_bytes().rsplit(|&byte| byte == b'/').next();
    RUNTIMES.iter().any(|runtime| Some(runtime.to_bytes()) == name)
}

pub fn add(library: &Arc<Library>) {
    lock(&GIVEN).push(library.clone());
}

fn given() -> Vec<Arc<Library>> {
    forks::held_off(|| lock(&GIVEN).clone())
}

/// To be called when the program has all the libraries that it would have been linked with.
pub fn note_thread_locals() {
    let numbered = |library: Arc<Library>| Some((library.thread_block_number()?, library));
    WITH_THREAD_LOCALS
        .get_or_init(|| if given().is_empty() { Vec::new() } else { programs().filter_map(numbered).collect() });
}

pub fn have_thread_locals() -> bool {
    WITH_THREAD_LOCALS.get().is_some_and(|them| !them.is_empty())
}

/// A linked program's threads start with its libraries' thread-locals. Here the loader would allocate them at their
/// first use, which may be in a signal handler.
pub fn make_thread_locals() {
    for &(number, _) in WITH_THREAD_LOCALS.get().into_iter().flatten() {
        _ = os::library_thread_block(number);
    }
}

/// A library's own definition, and not that of a runtime which it needs.
pub fn find_in(libraries: &[Arc<Library>], name: &CStr) -> Option<u64> {
    libraries.iter().find_map(|library| library.find(name).filter(|&it| !host_symbols::is_runtimes(name, it)))
}

/// What follows the program in a linked program's scope, but not in the loader's.
pub fn find(name: &CStr) -> Option<u64> {
    let find_default = || if os::find_global_symbol(name).is_none() { host_symbols::find_loaded(name) } else { None };
    find_in(&given(), name).or_else(find_default)
}

/// The given libraries that replace the allocator.
pub fn with_allocators() -> Vec<Arc<Library>> {
    let replaces = |library: &Arc<Library>| {
        [c"malloc", c"_Znwm"].into_iter().any(|name| find_in(std::slice::from_ref(library), name).is_some())
    };
    given().into_iter().filter(replaces).collect()
}

/// The libraries that the program would have been linked with, but for those that these need.
fn linked() -> Vec<Arc<Library>> {
    RUNTIMES.into_iter().filter_map(Library::loaded).map(Arc::new).chain(given()).collect()
}

/// The libraries that were loaded for the program, or by it.
fn programs() -> impl Iterator<Item = Arc<Library>> {
    let paths = os::loaded_libraries().into_iter().filter(|path| !is_jitneys(path));
    paths.filter_map(|path| Library::loaded(&path)).map(Arc::new)
}

fn is_jitneys(path: &CStr) -> bool {
    forks::held_off(|| lock(&JITNEYS).iter().any(|it| **it == *path))
}

/// A linker exports a program's name only if one of the libraries that it was given knows that name.
fn is_exported(name: &CStr) -> bool {
    linked().iter().any(|library| library.find(name).is_some())
}

/// Binds the libraries to names that the program has just come to define, given their GNU hashes.
pub fn bind(hashes: &[u32]) -> Result<()> {
    let is_first = BOUND_AT.compare_exchange(0, os::load_count(), Ordering::Relaxed, Ordering::Relaxed).is_ok();
    let libraries = linked().into_iter().filter(|library| is_jitneys(library.path())).chain(programs());
    libraries
        .filter(|library| is_unwinder_to_bind(library) || library.may_refer_to(hashes))
        .try_for_each(|library| bind_library(&library, |name| is_first || is_exported(name)))
}

/// Binds those that the program has opened since. There is nobody to tell of a failure.
pub fn bind_new_libraries() {
    let count = forks::held_off(os::load_count);
    if BOUND_AT.load(Ordering::Relaxed) != 0 && BOUND_AT.swap(count, Ordering::Relaxed) != count {
        for library in programs() {
            _ = bind_library(&library, is_exported);
        }
    }
}

/// The unwinder allocates only to sort the tables of JIT code, and with a lock held that linking needs.
fn is_unwinder_to_bind(library: &Library) -> bool {
    allocator::is_replaced() && library.path().to_bytes().ends_with(b"/libgcc_s.so.1")
}

fn bind_library(library: &Library, is_exported: impl Fn(&CStr) -> bool) -> Result<()> {
    let is_unwinder = is_unwinder_to_bind(library);
    // LLVM uses the runtimes, and may yet be loaded.
    let is_jitneys = is_jitneys(library.path()) || is_runtime(library.path());
    let mut found: Vec<(Reference, Export)> = Vec::new();
    let references = library.references();
    let mut image = image();
    for reference in references {
        let export = match reference.name.to_bytes() {
            b"malloc" if is_unwinder => Some(Export {
                address: allocator::jitneys_malloc as *const () as u64,
                is_function: true,
                is_thread_local: false,
                binds_libraries: true,
            }),
            name => image.export(name).filter(|it| it.binds_libraries),
        };
        // A variable `index` or `y1` is no replacement for the function.
        let export = export.filter(|export| reference.is_function.is_none_or(|it| it == export.is_function));
        found.extend(export.map(|export| (reference, export)));
    }
    drop(image);
    for (reference, export) in found.into_iter().filter(|(reference, _)| is_exported(reference.name)) {
        let needs_switch = is_jitneys && export.is_function && reference.name != c"malloc";
        let address = if needs_switch { switch(library, reference.name, export.address)? } else { export.address };
        // SAFETY: it is a definition of that name and kind, which lasts as long as the process.
        unsafe { rebind(library, &reference, address) }?;
    }
    Ok(())
}

/// # Safety
/// As for [`Reference::bind`].
unsafe fn rebind(library: &Library, reference: &Reference, address: u64) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { reference.bind(address) }.map_err(|cause| {
        let name = Quoted(reference.name.to_bytes());
        let path = Quoted(library.path().to_bytes());
        error!(Unsupported, "cannot bind {path} to the program's {name}: {cause}")
    })
}

/// Laid out as a lazy stub's record is, since that is a way to decide where a call goes with no register disturbed.
#[repr(C)]
struct Switch {
    reenter: u64,
    choose: Reentry,
    programs: u64,
    jitneys: u64,
}

pub const MOST_SWITCHES: usize = 512;

/// The address of each one's record.
pub static SWITCHES: [AtomicU64; MOST_SWITCHES] = [const { AtomicU64::new(0) }; MOST_SWITCHES];

/// A function that is the program's on its side, and on Jitney's what the library has had so far.
fn switch(library: &Library, name: &CStr, programs: u64) -> Result<u64> {
    unsafe extern "C" fn choose(record: u64) -> u64 {
        // SAFETY: a switch passes its own record.
        let switch = unsafe { &*(record as *const Switch) };
        if side::current() == Side::Program { switch.programs } else { switch.jitneys }
    }
    static NAMES: Mutex<Vec<CString>> = Mutex::new(Vec::new());
    // The slot may not be filled yet. With no definition the reference is weak, and Jitney takes it for absent.
    let Some(jitneys) = os::find_global_symbol(name).or_else(|| library.find(name)) else { return Ok(0) };
    let mut names = lock(&NAMES);
    let index = names.iter().position(|it| **it == *name).unwrap_or(names.len());
    if index == names.len() {
        let too_many =
            || error!(Unsupported, "the program replaces over {MOST_SWITCHES} functions of the C and C++ libraries");
        let record = Box::new(Switch { reenter: reentry_function(), choose, programs, jitneys });
        SWITCHES.get(index).ok_or_else(too_many)?.store(Box::into_raw(record) as u64, Ordering::Release);
        names.push(name.into());
    }
    Ok(cpu::switch_code as *const () as u64 + index as u64 * cpu::SWITCH_CODE_SIZE)
}
