use std::ffi::c_char;
use std::sync::Arc;

use super::arguments::{give, output, required, string};
use super::buffer::jitney_buffer;
use super::error::{guard, jitney_error};
use super::session::jitney_session;
use crate::engine::Registry;
use crate::error::Result;

/// Names for function pointers, to send work to a process where addresses differ. Any number of threads may use it.
pub struct jitney_registry {
    // Pointers to this are pointers to a `Registry`, so that `jitney run` can lend out its own.
    _opaque: [u8; 0],
}

/// # Safety
/// The API's contract.
unsafe fn table<'a>(registry: *mut jitney_registry) -> Result<&'a Registry> {
    // SAFETY: the caller's promise.
    unsafe { required(registry.cast(), "registry") }
}

/// Makes a registry for a session in this process. It can name the functions of the modules that are added from now
/// on, and forgets them when they are removed. The caller frees it, before or after the session.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_registry_new(
    session: *mut jitney_session,
    out: *mut *mut jitney_registry,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (handle, out) = unsafe { (required(session, "session")?, output(out, "out")?) };
        out.write(Arc::into_raw(Registry::new(&handle.session)?).cast_mut().cast());
        Ok(())
    })
}

/// Frees a registry. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_registry_free(registry: *mut jitney_registry) {
    if !registry.is_null() {
        // SAFETY: the API's contract.
        drop(unsafe { Arc::from_raw(registry.cast::<Registry>()) });
    }
}

/// Gives a function a name, which is copied. If the name was registered before, the first address stays; and an address
/// is called by its first name. A name for JIT code goes when that code does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_registry_register(
    registry: *mut jitney_registry,
    name: *const c_char,
    address: u64,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { table(registry)?.register(string(name, "name")?, address) })
}

/// Loads a shared library as `dlopen` does, until the session is freed, and lets its names be found.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_registry_add_shared_library(
    registry: *mut jitney_registry,
    path: *const c_char,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { table(registry)?.add_shared_library(string(path, "path")?).map(drop) })
}

/// Finds a name among those that were registered, the internal functions of linked modules, the main library as by
/// `jitney_library_lookup`, the added shared libraries and the process, in that order. Fails with
/// `JITNEY_ERROR_SYMBOL_NOT_FOUND` if none has it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_registry_lookup(
    registry: *mut jitney_registry,
    name: *const c_char,
    address: *mut u64,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (registry, name, address) =
            unsafe { (table(registry)?, string(name, "name")?, output(address, "address")?) };
        address.write(registry.find(name)?);
        Ok(())
    })
}

/// Gives a name that leads back to exactly this address, in a buffer that the caller frees. A JIT function that a
/// lookup would not find has one that is the same in every process that added the same bytes. An address that nothing
/// knows gets a name that is of no use to another process; `is_local`, unless it is NULL, says whether this is one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_registry_name_of(
    registry: *mut jitney_registry,
    address: u64,
    name: *mut *mut jitney_buffer,
    is_local: *mut bool,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let registry = table(registry)?;
        let out = output(name, "name")?;
        let name = registry.name_of(address)?;
        if let Ok(is_local) = output(is_local, "is_local") {
            is_local.write(Registry::is_local(&name));
        }
        out.write(give(jitney_buffer::new(name.into_bytes())));
        Ok(())
    })
}
