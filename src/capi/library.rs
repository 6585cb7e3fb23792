use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex};

use hashbrown::HashMap;

use super::arguments::{array, null, output, required, string};
use super::error::{guard, jitney_error};
use super::module::jitney_module;
use super::options::jitney_module_options;
use super::session::jitney_session;
use crate::compile::{IrModule, Source};
use crate::error::{Result, error};
use crate::link::{Symbol, SymbolList};
use crate::os::lock;
use crate::session::{Compilation, LibraryId, ModuleId, ModuleOptions, Session};
use crate::tier::Runtime;

/// A namespace of symbols, like a shared library. Its session owns it.
pub struct jitney_library {
    owner: *const jitney_session,
    pub(super) id: LibraryId,
    name: CString,
    /// The handles that the host has been given.
    modules: Mutex<HashMap<ModuleId, Arc<jitney_module>>>,
}

// SAFETY: the pointer is to a session, which is thread-safe.
unsafe impl Send for jitney_library {}
// SAFETY: as above.
unsafe impl Sync for jitney_library {}

/// What `LLVMModuleRef` points to.
pub struct LLVMOpaqueModule;

/// What happens to an LLVM module's context: one of the `JITNEY_CONTEXT_` values.
pub type jitney_context_ownership = u32;

/// Jitney takes the context too, with any other module in it, and disposes of both when it has no more use for them.
pub const JITNEY_CONTEXT_HANDED_OVER: jitney_context_ownership = 1;
/// The context stays the host's. Jitney compiles or copies the module, and disposes of it, before the call returns.
pub const JITNEY_CONTEXT_KEPT: jitney_context_ownership = 2;

impl jitney_library {
    pub(super) fn new(owner: &jitney_session, id: LibraryId, name: &CStr) -> Self {
        jitney_library { owner, id, name: name.into(), modules: Mutex::default() }
    }

    pub(super) fn owner(&self) -> &jitney_session {
        // SAFETY: a session outlives the handles that it owns.
        unsafe { &*self.owner }
    }

    pub(super) fn session(&self) -> &Runtime {
        &self.owner().session
    }

    pub(super) fn module_handle(&self, id: ModuleId) -> *mut jitney_module {
        Arc::as_ptr(lock(&self.modules).entry(id).or_insert_with(|| Arc::new(jitney_module::new(self, id)))).cast_mut()
    }

    pub(super) fn forget_module(&self, id: ModuleId) {
        lock(&self.modules).remove(&id);
    }
}

/// What every function that adds a module does around the adding.
///
/// # Safety
/// The API's contract.
pub(super) unsafe fn add_module(
    library: *mut jitney_library,
    options: *const jitney_module_options,
    out: *mut *mut jitney_module,
    add: impl FnOnce(&Session, LibraryId, &ModuleOptions) -> Result<ModuleId>,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the caller's promise.
        let (library, options) = unsafe { (required(library, "library")?, options.as_ref()) };
        let options = match options {
            Some(options) => &options.0,
            None => &ModuleOptions::default(),
        };
        let id = add(library.session(), library.id, options)?;
        if !out.is_null() {
            // SAFETY: the caller's promise.
            unsafe { out.write(library.module_handle(id)) };
        }
        Ok(())
    })
}

/// The library's name, valid as long as the library. NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_name(library: *const jitney_library) -> *const c_char {
    // SAFETY: the API's contract.
    unsafe { library.as_ref() }.map_or(std::ptr::null(), |library| library.name.as_ptr())
}

/// Sets the libraries that are searched, in order, after this one. Their own link orders are not followed, and their
/// hidden symbols are not seen. Modules that are already linked stay as they are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_set_link_order(
    library: *mut jitney_library,
    libraries: *const *mut jitney_library,
    count: usize,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (library, libraries) = unsafe { (required(library, "library")?, array(libraries, count, "libraries")?) };
        // SAFETY: the API's contract.
        let id_of = |&other: &*mut jitney_library| match unsafe { required(other, "libraries[i]") }? {
            other if other.owner == library.owner => Ok(other.id),
            _ => Err(error!(InvalidArgument, "a library belongs to another session")),
        };
        library.session().set_link_order(library.id, libraries.iter().map(id_of).collect::<Result<_>>()?)
    })
}

/// Adds text IR, bitcode, an object or an archive, told apart by content. The bytes stay the caller's, at any
/// alignment. They are checked now, and linked when a lookup needs them; an archive gives only the members that are
/// needed. IR gets its first code now, unless LLVM is its compiler or it is lazy. `options` and `out` may be NULL.
/// The session owns the module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_add(
    library: *mut jitney_library,
    bytes: *const c_void,
    size: usize,
    options: *const jitney_module_options,
    out: *mut *mut jitney_module,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe {
        add_module(library, options, out, |session, library, options| {
            session.add(library, array(bytes.cast(), size, "bytes")?, options)
        })
    }
}

/// Like `jitney_library_add` for a file, which may also be a thin archive, a shared library, or a linker script
/// that lists libraries. The module is named after it, unless the options give a name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_add_file(
    library: *mut jitney_library,
    path: *const c_char,
    options: *const jitney_module_options,
    out: *mut *mut jitney_module,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe {
        add_module(library, options, out, |session, library, options| {
            session.add_file(library, OsStr::from_bytes(string(path, "path")?.to_bytes()).as_ref(), options)
        })
    }
}

/// Like `jitney_library_add` for an `LLVMModuleRef`, made with the same LLVM library that Jitney uses; one
/// from another copy is refused with `JITNEY_ERROR_INVALID_ARGUMENT`.
/// On success the module is Jitney's. On failure the module and its context stay the caller's, though the module may
/// have been changed: one that was to be tiered, lazy or swappable can then only be disposed of.
/// No other thread may use the context during the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_add_llvm_module(
    library: *mut jitney_library,
    module: *mut LLVMOpaqueModule,
    context: jitney_context_ownership,
    options: *const jitney_module_options,
    out: *mut *mut jitney_module,
) -> *mut jitney_error {
    let add = |session: &Session, library, options: &ModuleOptions| {
        let when = match context {
            _ if module.is_null() => return Err(null("module")),
            JITNEY_CONTEXT_HANDED_OVER => Compilation::OnDemand,
            JITNEY_CONTEXT_KEPT => Compilation::Now,
            _ => return Err(error!(InvalidArgument, "{context} is not a JITNEY_CONTEXT_ value")),
        };
        // SAFETY: the API's contract.
        let module = unsafe { IrModule::borrow(module.cast()) }.map_err(|failure| options.blame(failure))?;
        let added = session.add_ir(library, Source::Module(module.clone()), when, options);
        added.inspect(|_| module.adopt(context == JITNEY_CONTEXT_HANDED_OVER))
    };
    // SAFETY: the API's contract.
    unsafe { add_module(library, options, out, add) }
}

/// Like `jitney_library_add` for text IR or bitcode that is a runtime for other IR. Until it is removed, each IR module
/// that is added to the library, or compiled with `jitney_session_compile` if that is the main one, gets the bodies that it
/// calls, for LLVM to inline. The runtime is compiled only if a call or a variable is still needed after that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_add_inlinable(
    library: *mut jitney_library,
    bytes: *const c_void,
    size: usize,
    options: *const jitney_module_options,
    out: *mut *mut jitney_module,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe {
        add_module(library, options, out, |session, library, options| {
            session.add_inlinable(library, array(bytes.cast(), size, "bytes")?, options)
        })
    }
}

/// Whether a module of the library or its link order defines a name, be it an archive's member. Nothing is compiled or
/// linked, and no generator or process is asked. False for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_has_symbol(library: *mut jitney_library, name: *const c_char) -> bool {
    // SAFETY: the API's contract.
    let arguments = unsafe { library.as_ref().zip(string(name, "name").ok()) };
    arguments.is_some_and(|(library, name)| library.session().has_symbol(library.id, name))
}

/// Defines a name as a fixed address. If `out` is not NULL it gets a module whose removal undoes this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_define(
    library: *mut jitney_library,
    name: *const c_char,
    address: u64,
    out: *mut *mut jitney_module,
) -> *mut jitney_error {
    if name.is_null() {
        return guard(|| Err(null("name")));
    }
    // SAFETY: the API's contract.
    unsafe { jitney_library_define_many(library, &name, &address, 1, out) }
}

/// Like `jitney_library_define` for `count` names and addresses. All are defined, or none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_define_many(
    library: *mut jitney_library,
    names: *const *const c_char,
    addresses: *const u64,
    count: usize,
    out: *mut *mut jitney_module,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe {
        add_module(library, std::ptr::null(), out, |session, library, _| {
            let mut symbols = SymbolList::default();
            for (&name, &address) in array(names, count, "names")?.iter().zip(array(addresses, count, "addresses")?) {
                symbols.push(string(name, "names[i]")?.to_bytes(), Symbol::absolute(address))?;
            }
            session.define(library, symbols)
        })
    }
}

/// Finds a name in the library or its link order, compiles and links what it needs, and runs those modules'
/// constructors, once. The process is not searched for the name itself, unless a generator does so.
/// For a symbol that is ready, this takes no exclusive lock and allocates nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_lookup(
    library: *mut jitney_library,
    name: *const c_char,
    address: *mut u64,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (library, name, address) =
            unsafe { (required(library, "library")?, string(name, "name")?, output(address, "address")?) };
        address.write(library.session().lookup(library.id, name)?);
        Ok(())
    })
}

/// Like `jitney_library_lookup` for `count` names. If any fails, nothing is linked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_lookup_many(
    library: *mut jitney_library,
    names: *const *const c_char,
    count: usize,
    addresses: *mut u64,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let library = required(library, "library")?;
        if addresses.is_null() && count > 0 {
            return Err(null("addresses"));
        }
        let names = array(names, count, "names")?.iter().map(|&name| string(name, "names[i]").map(CString::from));
        let found = library.session().lookup_many(library.id, names.collect::<Result<_>>()?)?;
        for (index, address) in found.into_iter().enumerate() {
            addresses.add(index).write(address);
        }
        Ok(())
    })
}

/// Removes all the library's modules as `jitney_session_remove_modules` does, then its generators and the library.
/// Its handle and those of its modules are consumed only on success. The main library cannot be removed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_remove(library: *mut jitney_library) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (owner, id) = unsafe { required(library, "library") }.map(|library| (library.owner(), library.id))?;
        owner.forget_modules(owner.session.remove_library(id)?);
        lock(&owner.libraries).remove(&id);
        Ok(())
    })
}
