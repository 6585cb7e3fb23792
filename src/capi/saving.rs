//! Objects that outlast a session: compiled for the host to save, or kept in a cache.

use std::ffi::{CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use super::arguments::{array, give, null, output, required, required_mut, string, take_back};
use super::buffer::jitney_buffer;
use super::error::{guard, jitney_error};
use super::generator::{UserData, jitney_destructor};
use super::library::LLVMOpaqueModule;
use super::options::{jitney_module_options, jitney_session_options};
use super::session::jitney_session;
use crate::compile::cache::{Folder, Store};
use crate::compile::{IrModule, Source};
use crate::error::Result;
use crate::session::ModuleOptions;

/// Returns the bytes that were put under a key, in a buffer that Jitney then owns, or NULL. They are checked, so they
/// may be damaged; but they get executed, so they must come from a place that is trusted.
pub type jitney_cache_getter =
    Option<unsafe extern "C" fn(user_data: *mut c_void, key: *const c_char) -> *mut jitney_buffer>;

/// Keeps a copy of some bytes under a key of 64 hexadecimal digits, or does not.
pub type jitney_cache_putter =
    Option<unsafe extern "C" fn(user_data: *mut c_void, key: *const c_char, bytes: *const c_void, size: usize)>;

struct HostStore(jitney_cache_getter, jitney_cache_putter, UserData);

impl Store for HostStore {
    fn get(&self, name: &str) -> Option<Vec<u8>> {
        // SAFETY: the API's contract.
        unsafe { take_back(self.0?(self.2.get(), CString::new(name).ok()?.as_ptr())) }.map(|buffer| buffer.into_bytes())
    }

    fn put(&self, name: &str, entry: &[u8]) {
        if let Some((put, name)) = self.1.zip(CString::new(name).ok()) {
            // SAFETY: the API's contract.
            unsafe { put(self.2.get(), name.as_ptr(), entry.as_ptr().cast(), entry.len()) };
        }
    }
}

/// Makes the session keep what it compiles in a folder, which processes may share, and look there before it parses IR.
/// A tiered module is kept with what has been optimized of it; lazy and swappable modules are not kept.
/// `capacity` is in bytes, and 0 means 1 GiB.
///
/// The folder is made now. If it cannot be, or is full or read-only, modules are compiled all the same. One that other
/// users can write to is refused with `JITNEY_ERROR_IO`. NULL, the default, means no cache.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_cache_folder(
    options: *mut jitney_session_options,
    folder: *const c_char,
    capacity: u64,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (options, folder) = unsafe { (required_mut(options, "options")?, string(folder, "folder").ok()) };
        let capacity = if capacity == 0 { Folder::DEFAULT_CAPACITY } else { capacity };
        let folder = folder.map(|path| Folder::open(OsStr::from_bytes(path.to_bytes()).as_ref(), capacity));
        options.0.cache = folder.transpose()?.map(|folder| Arc::new(folder) as _);
        Ok(())
    })
}

/// Like `jitney_session_options_set_cache_folder`, and in its place, for a cache of the host's. Either callback may be
/// NULL, and both may run on several threads at once. On success `user_data` is passed to `destructor`, unless that is
/// NULL, when the options and the sessions that were made with them no longer use it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_cache(
    options: *mut jitney_session_options,
    get: jitney_cache_getter,
    put: jitney_cache_putter,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let options = unsafe { required_mut(options, "options") }?;
        let store = HostStore(get, put, UserData::owned(user_data, destructor));
        options.0.cache = (get.is_some() || put.is_some()).then(|| Arc::new(store) as _);
        if options.0.cache.is_some() {
            options.keep_to_hosts_threads();
        }
        Ok(())
    })
}

/// # Safety
/// The API's contract.
unsafe fn compile<'a>(
    session: *mut jitney_session,
    ir: impl FnOnce() -> Result<Source<'a>>,
    options: *const jitney_module_options,
    out: *mut *mut jitney_buffer,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the caller's promise.
        let (handle, options, out) = unsafe { (required(session, "session")?, options.as_ref(), output(out, "out")?) };
        let object = handle.session.compile(ir()?, options.map_or(&ModuleOptions::default(), |options| &options.0))?;
        out.write(give(jitney_buffer::new(object)));
        Ok(())
    })
}

/// Compiles text IR or bitcode to an ordinary ELF object, and adds nothing to the session. The object lists the CPU
/// features that it needs, and adding it on a CPU without them fails with `JITNEY_ERROR_WRONG_TARGET`. What would be
/// tiered, lazy or swappable is compiled whole. `options` may be NULL. The caller frees the buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_compile(
    session: *mut jitney_session,
    bytes: *const c_void,
    size: usize,
    options: *const jitney_module_options,
    out: *mut *mut jitney_buffer,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe { compile(session, || array(bytes.cast(), size, "bytes").map(Source::Bytes), options, out) }
}

/// Like `jitney_session_compile` for an `LLVMModuleRef`, made with the same LLVM library that Jitney uses. The module
/// stays the caller's, but is changed. No other thread may use its context during the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_compile_llvm_module(
    session: *mut jitney_session,
    module: *mut LLVMOpaqueModule,
    options: *const jitney_module_options,
    out: *mut *mut jitney_buffer,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe {
        let borrow = || if module.is_null() { Err(null("module")) } else { IrModule::borrow(module.cast()) };
        compile(session, || borrow().map(Source::Module), options, out)
    }
}
