use std::ffi::{CStr, c_char};
use std::sync::{Arc, Mutex};

use hashbrown::HashMap;

use super::arguments::{array, give, output, required, string, take_back};
use super::error::{guard, jitney_error};
use super::library::jitney_library;
use super::module::jitney_module;
use super::options::jitney_session_options;
use crate::compile::{data_layout, host_target};
use crate::error::{Result, error};
use crate::memory::Segment;
use crate::os::{Arch, lock};
use crate::session::{LibraryId, ModuleId, Removed, SessionOptions, Statistic};
use crate::tier::{Event, Runtime, TierOptions};
use crate::timing::Phase;

/// One JIT, with its libraries, modules and memory.
pub struct jitney_session {
    pub(super) session: Runtime,
    /// The handles that the host has been given.
    pub(super) libraries: Mutex<HashMap<LibraryId, Arc<jitney_library>>>,
    main_library: *mut jitney_library,
}

/// A figure about a session: one of the `JITNEY_STATISTIC_` values.
pub type jitney_statistic = u32;

/// Live modules of IR, objects and archives, linked or not.
pub const JITNEY_STATISTIC_MODULES: jitney_statistic = 1;
/// Defined names, apart from those found in the process by default.
pub const JITNEY_STATISTIC_SYMBOLS: jitney_statistic = 2;
/// Live bytes of code.
pub const JITNEY_STATISTIC_CODE_BYTES: jitney_statistic = 3;
/// Live bytes of constants and unwind tables.
pub const JITNEY_STATISTIC_READ_ONLY_BYTES: jitney_statistic = 4;
/// Live bytes of variables.
pub const JITNEY_STATISTIC_DATA_BYTES: jitney_statistic = 5;
/// Time spent parsing and checking inputs. Times are totals over all threads.
pub const JITNEY_STATISTIC_READ_NANOSECONDS: jitney_statistic = 6;
/// Time spent optimizing IR.
pub const JITNEY_STATISTIC_OPTIMIZE_NANOSECONDS: jitney_statistic = 7;
/// Time spent generating code from IR.
pub const JITNEY_STATISTIC_CODEGEN_NANOSECONDS: jitney_statistic = 8;
/// Time spent allocating and relocating.
pub const JITNEY_STATISTIC_LINK_NANOSECONDS: jitney_statistic = 9;
/// Time spent in constructors.
pub const JITNEY_STATISTIC_CONSTRUCTOR_NANOSECONDS: jitney_statistic = 10;
/// Modules that the baseline compiler has compiled by itself so far.
pub const JITNEY_STATISTIC_BASELINE_MODULES: jitney_statistic = 11;
/// Modules that it has left to LLVM, wholly or in part; `jitney_session_fallback_reason` says why.
pub const JITNEY_STATISTIC_FALLBACKS: jitney_statistic = 12;
/// Functions that have been compiled at their first call.
pub const JITNEY_STATISTIC_LAZY_FUNCTIONS: jitney_statistic = 13;
/// Versions that tiered modules have got from being reoptimized.
pub const JITNEY_STATISTIC_REOPTIMIZATIONS: jitney_statistic = 14;
/// Loops that have got optimized code to move to while they run.
pub const JITNEY_STATISTIC_LOOP_REPLACEMENTS: jitney_statistic = 15;
/// Modules whose object came from the cache.
pub const JITNEY_STATISTIC_CACHE_HITS: jitney_statistic = 16;
/// Modules that were looked for there in vain.
pub const JITNEY_STATISTIC_CACHE_MISSES: jitney_statistic = 17;
/// Times that a hot function of a tiered module has stayed in version 1; `jitney_session_stuck_function` says why.
pub const JITNEY_STATISTIC_STUCK_FUNCTIONS: jitney_statistic = 18;

impl jitney_session {
    fn library_handle(&self, id: LibraryId, name: &CStr) -> *mut jitney_library {
        let mut libraries = lock(&self.libraries);
        Arc::as_ptr(libraries.entry(id).or_insert_with(|| Arc::new(jitney_library::new(self, id, name)))).cast_mut()
    }

    /// Null if the module was removed.
    pub(super) fn module_handle(&self, library: LibraryId, id: ModuleId) -> *mut jitney_module {
        let library = lock(&self.libraries).get(&library).cloned().filter(|_| self.session.has_module(id));
        library.map_or(std::ptr::null_mut(), |library| library.module_handle(id))
    }

    pub(super) fn forget_modules(&self, removed: Removed) {
        let libraries = lock(&self.libraries);
        for (library, id) in removed {
            if let Some(library) = libraries.get(&library) {
                library.forget_module(id);
            }
        }
    }

    /// # Safety
    /// The API's contract for an array of modules.
    unsafe fn modules<'a>(&self, modules: *const *mut jitney_module, count: usize) -> Result<Vec<&'a jitney_module>> {
        let ours = |module: &'a jitney_module| {
            if std::ptr::eq(module.library().owner(), self) {
                Ok(module)
            } else {
                Err(error!(InvalidArgument, "a module belongs to another session"))
            }
        };
        // SAFETY: the caller's promise.
        unsafe { array(modules, count, "modules")?.iter().map(|&it| ours(required(it, "modules[i]")?)).collect() }
    }
}

/// Makes a session with one empty library, "main". `options` may be NULL. The caller frees the session.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_new(
    options: *const jitney_session_options,
    out: *mut *mut jitney_session,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (options, out) = unsafe { (options.as_ref(), output(out, "out")?) };
        let tiering = options.map_or_else(TierOptions::default, |options| options.1);
        let session = Runtime::new(options.map_or(&SessionOptions::default(), |options| &options.0), tiering)?;
        let main = session.main_library();
        let handle = give(jitney_session { session, libraries: Mutex::default(), main_library: std::ptr::null_mut() });
        // SAFETY: nothing else has the new handle yet.
        unsafe { (*handle).main_library = (*handle).library_handle(main, c"main") };
        out.write(handle);
        Ok(())
    })
}

/// Runs every module's destructors, then frees the session with all its code and handles. NULL is ignored.
/// No other thread may be using the session or running its code, but tasks may be running: they are cut short.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_free(session: *mut jitney_session) {
    // SAFETY: the API's contract. Destructors may still use the handle, so they run before it is taken back.
    unsafe {
        take_back(guard(|| {
            if let Some(handle) = session.as_ref() {
                handle.session.close();
            }
            take_back(session);
            Ok(())
        }));
    }
}

/// The library "main", which lasts as long as the session. NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_main_library(session: *mut jitney_session) -> *mut jitney_library {
    // SAFETY: the API's contract.
    unsafe { session.as_ref() }.map_or(std::ptr::null_mut(), |session| session.main_library)
}

/// Makes an empty library with a name that the session does not have yet. The session owns it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_create_library(
    session: *mut jitney_session,
    name: *const c_char,
    out: *mut *mut jitney_library,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (handle, name, out) =
            unsafe { (required(session, "session")?, string(name, "name")?, output(out, "out")?) };
        out.write(handle.library_handle(handle.session.create_library(name.to_bytes())?, name));
        Ok(())
    })
}

/// The library of that name, or NULL if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_find_library(
    session: *mut jitney_session,
    name: *const c_char,
) -> *mut jitney_library {
    // SAFETY: the API's contract.
    let arguments = unsafe { session.as_ref().zip(string(name, "name").ok()) };
    let find = |(handle, name): (&jitney_session, &CStr)| {
        Some(handle.library_handle(handle.session.find_library(name.to_bytes())?, name))
    };
    arguments.and_then(find).unwrap_or_default()
}

/// Links modules now, as a system linker would link them into a program: constructors of equal priority run in the
/// order that the modules were added. All are linked, or none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_link_modules(
    session: *mut jitney_session,
    modules: *const *mut jitney_module,
    count: usize,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let handle = unsafe { required(session, "session") }?;
        // SAFETY: the API's contract.
        let ids = unsafe { handle.modules(modules, count) }?.iter().map(|module| module.id).collect();
        handle.session.link_program(ids, Vec::new()).map(drop)
    })
}

/// Like `jitney_module_remove` for several modules at once, which may be bound to each other. All are removed, or none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_remove_modules(
    session: *mut jitney_session,
    modules: *const *mut jitney_module,
    count: usize,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let handle = unsafe { required(session, "session") }?;
        // SAFETY: the API's contract.
        let modules = unsafe { handle.modules(modules, count) }?;
        let given = Removed::from_iter(modules.iter().map(|module| (module.library().id, module.id)));
        // A REPL's input may have gone by itself.
        handle.forget_modules(handle.session.remove_remaining(&Vec::from_iter(given.iter().map(|&(_, id)| id)))?);
        handle.forget_modules(given);
        Ok(())
    })
}

/// Reads one figure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_statistic(
    session: *mut jitney_session,
    statistic: jitney_statistic,
    value: *mut u64,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (handle, value) = unsafe { (required(session, "session")?, output(value, "value")?) };
        let of_session = |statistic| handle.session.statistic(statistic);
        value.write(match statistic {
            JITNEY_STATISTIC_MODULES => of_session(Statistic::Modules),
            JITNEY_STATISTIC_SYMBOLS => of_session(Statistic::Symbols),
            JITNEY_STATISTIC_CODE_BYTES => of_session(Statistic::Bytes(Segment::Code)),
            JITNEY_STATISTIC_READ_ONLY_BYTES => of_session(Statistic::Bytes(Segment::ReadOnly)),
            JITNEY_STATISTIC_DATA_BYTES => of_session(Statistic::Bytes(Segment::Data)),
            JITNEY_STATISTIC_READ_NANOSECONDS => of_session(Statistic::Nanoseconds(Phase::Read)),
            JITNEY_STATISTIC_OPTIMIZE_NANOSECONDS => of_session(Statistic::Nanoseconds(Phase::Optimize)),
            JITNEY_STATISTIC_CODEGEN_NANOSECONDS => of_session(Statistic::Nanoseconds(Phase::GenerateCode)),
            JITNEY_STATISTIC_LINK_NANOSECONDS => of_session(Statistic::Nanoseconds(Phase::Link)),
            JITNEY_STATISTIC_CONSTRUCTOR_NANOSECONDS => of_session(Statistic::Nanoseconds(Phase::Construct)),
            JITNEY_STATISTIC_BASELINE_MODULES => of_session(Statistic::BaselineModules),
            JITNEY_STATISTIC_FALLBACKS => of_session(Statistic::Fallbacks),
            JITNEY_STATISTIC_LAZY_FUNCTIONS => handle.session.count_of(Event::FirstCall),
            JITNEY_STATISTIC_REOPTIMIZATIONS => handle.session.count_of(Event::Reoptimization),
            JITNEY_STATISTIC_LOOP_REPLACEMENTS => handle.session.count_of(Event::LoopReplacement),
            JITNEY_STATISTIC_CACHE_HITS => of_session(Statistic::CacheHits),
            JITNEY_STATISTIC_CACHE_MISSES => of_session(Statistic::CacheMisses),
            JITNEY_STATISTIC_STUCK_FUNCTIONS => handle.session.stuck_functions().count() as u64,
            _ => return Err(error!(InvalidArgument, "there is no statistic {statistic}")),
        });
        Ok(())
    })
}

/// A construct for which the baseline compiler has left modules to LLVM, such as "inline assembly", and in `count`,
/// unless that is NULL, how many. Indices go from 0 in the order that they were met; past the end the result is NULL.
/// The string lasts as long as the session.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_fallback_reason(
    session: *mut jitney_session,
    index: usize,
    count: *mut u64,
) -> *const c_char {
    // SAFETY: the API's contract.
    let (session, count) = unsafe { (session.as_ref(), output(count, "count").ok()) };
    let Some((reason, modules)) = session.and_then(|it| it.session.driver().baseline_counts().fallback_reason(index))
    else {
        return std::ptr::null();
    };
    if let Some(count) = count {
        count.write(modules);
    }
    reason.as_ptr()
}

/// # Safety
/// The API's contract.
unsafe fn describe_target(
    session: *mut jitney_session,
    out: *mut *const c_char,
    property: fn(Arch) -> Result<&'static CStr>,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the caller's promise.
        let (session, out) = unsafe { (required(session, "session")?, output(out, "out")?) };
        out.write(property(session.session.arch())?.as_ptr());
        Ok(())
    })
}

/// The LLVM target triple that the session runs code for. The string lasts as long as the session.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_triple(
    session: *mut jitney_session,
    out: *mut *const c_char,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe { describe_target(session, out, |arch| Ok(arch.triple())) }
}

/// The data layout that IR is compiled with. The string lasts as long as the session.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_data_layout(
    session: *mut jitney_session,
    out: *mut *const c_char,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe {
        describe_target(session, out, |arch| if arch == Arch::HOST { data_layout() } else { Ok(arch.data_layout()) })
    }
}

/// The CPU that IR is compiled for, such as "znver3". The string lasts as long as the session. Needs LLVM.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_cpu(
    session: *mut jitney_session,
    out: *mut *const c_char,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe { describe_target(session, out, |_| Ok(&host_target()?.cpu)) }
}

/// That CPU's features, such as "+avx2,-avx512f". The string lasts as long as the session. Needs LLVM.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_cpu_features(
    session: *mut jitney_session,
    out: *mut *const c_char,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe { describe_target(session, out, |_| Ok(&host_target()?.features)) }
}
