use std::ffi::{CStr, c_char, c_void};

use super::arguments::{array, give, null, output, required, string, take_back};
use super::error::{guard, jitney_error};
use super::memory_manager::jitney_memory_manager;
use crate::error::{Quoted, Result, error};
use crate::executor::wire::{Address, Secret};
use crate::executor::{Bootstrap, add_default_services, add_memory_manager, serve};
use crate::os::stream;

/// The symbols and values that an executor announces to its controller. Any number of threads may read a table, or one
/// may change it. Names and bytes that it gives out last as long as it does.
pub struct jitney_bootstrap {
    // Pointers to this are pointers to a `Bootstrap`, so that a session can lend out its own.
    _opaque: [u8; 0],
}

/// # Safety
/// The API's contract.
unsafe fn table<'a>(bootstrap: *const jitney_bootstrap) -> Result<&'a Bootstrap> {
    // SAFETY: the caller's promise.
    unsafe { required(bootstrap.cast(), "bootstrap") }
}

/// # Safety
/// The API's contract.
unsafe fn table_mut<'a>(bootstrap: *mut jitney_bootstrap) -> Result<&'a mut Bootstrap> {
    // SAFETY: the caller's promise.
    unsafe { bootstrap.cast::<Bootstrap>().as_mut() }.ok_or_else(|| null("bootstrap"))
}

/// Makes an empty table. The caller frees it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_bootstrap_new(out: *mut *mut jitney_bootstrap) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        unsafe { output(out, "out") }?.write(give(Bootstrap::default()).cast());
        Ok(())
    })
}

/// Frees a table with the services that it made, and the code that was loaded through them. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_bootstrap_free(bootstrap: *mut jitney_bootstrap) {
    // SAFETY: the API's contract.
    drop(unsafe { take_back(bootstrap.cast::<Bootstrap>()) });
}

/// Adds a symbol with a new name, such as a wrapper function of the host's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_bootstrap_add_symbol(
    bootstrap: *mut jitney_bootstrap,
    name: *const c_char,
    address: u64,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { table_mut(bootstrap)?.add_symbols(&[(string(name, "name")?.to_bytes(), address)]) })
}

/// Adds a value with a new name. The bytes are copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_bootstrap_add_value(
    bootstrap: *mut jitney_bootstrap,
    name: *const c_char,
    bytes: *const c_void,
    size: usize,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { table_mut(bootstrap)?.add_value(string(name, "name")?, array(bytes.cast(), size, "bytes")?) })
}

/// Adds a memory manager's instance and wrapper functions under LLVM's names. The table keeps the manager alive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_bootstrap_add_memory_manager(
    bootstrap: *mut jitney_bootstrap,
    manager: *mut jitney_memory_manager,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { add_memory_manager(table_mut(bootstrap)?, required(manager, "manager")?.0.clone()) })
}

/// Adds every service of `jitney-executor`, with a new memory manager unless the table has one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_bootstrap_add_default_services(bootstrap: *mut jitney_bootstrap) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| add_default_services(unsafe { table_mut(bootstrap) }?))
}

/// The address of a symbol.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_bootstrap_lookup_symbol(
    bootstrap: *const jitney_bootstrap,
    name: *const c_char,
    address: *mut u64,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        output(address, "address")?.write(table(bootstrap)?.address(string(name, "name")?.to_bytes())?);
        Ok(())
    })
}

/// The bytes of a value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_bootstrap_lookup_value(
    bootstrap: *const jitney_bootstrap,
    name: *const c_char,
    bytes: *mut *const c_void,
    size: *mut usize,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let name = string(name, "name")?;
        let bytes = output(bytes, "bytes")?;
        let size = output(size, "size")?;
        let value = table(bootstrap)?.values().get(name);
        let value =
            value.ok_or_else(|| error!(SymbolNotFound, "there is no bootstrap value {}", Quoted(name.to_bytes())))?;
        bytes.write(value.as_ptr().cast());
        size.write(value.len());
        Ok(())
    })
}

/// The name of the symbol that was added `index`th, counting from 0, or NULL past the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_bootstrap_symbol_name(
    bootstrap: *const jitney_bootstrap,
    index: usize,
) -> *const c_char {
    // SAFETY: the API's contract.
    let symbol = unsafe { table(bootstrap) }.ok().and_then(|table| table.symbols().get_index(index));
    symbol.map_or(std::ptr::null(), |(name, _)| name.as_ptr())
}

/// The name of the value that was added `index`th, counting from 0, or NULL past the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_bootstrap_value_name(
    bootstrap: *const jitney_bootstrap,
    index: usize,
) -> *const c_char {
    // SAFETY: the API's contract.
    let value = unsafe { table(bootstrap) }.ok().and_then(|table| table.values().get_index(index));
    value.map_or(std::ptr::null(), |(name, _)| name.as_ptr())
}

/// Makes this process an executor: announces the table and the dispatch function, then runs whatever the controller
/// sends, on this thread and on others that it starts. When the controller hangs up, it waits for running calls, shuts
/// the table's memory managers down and returns. The descriptors, which may be one socket, stay the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_bootstrap_serve(
    bootstrap: *const jitney_bootstrap,
    input_descriptor: i32,
    output_descriptor: i32,
) -> *mut jitney_error {
    let copy =
        |number| stream::duplicate(number).map_err(|cause| error!(InvalidArgument, "descriptor {number}: {cause}"));
    // SAFETY: the API's contract.
    guard(|| serve(unsafe { table(bootstrap) }?, copy(input_descriptor)?, copy(output_descriptor)?, || ()))
}

/// Like `jitney_bootstrap_serve` for the first connection from this user or root to "unix:PATH", or to
/// "[tcp:][HOST:]PORT" on a loopback address, by default 127.0.0.1. Other connections are turned away meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_bootstrap_listen(
    bootstrap: *const jitney_bootstrap,
    address: *const c_char,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { listen(table(bootstrap)?, string(address, "address")?, None) })
}

/// The same on any address, for the first controller of any user that proves to have the secret, as given to
/// `jitney_session_options_set_executor_secret`. It can then run anything. Nothing is encrypted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_bootstrap_listen_with_secret(
    bootstrap: *const jitney_bootstrap,
    address: *const c_char,
    secret: *const c_void,
    size: usize,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let secret = Secret::new(array(secret.cast(), size, "secret")?)?;
        listen(table(bootstrap)?, string(address, "address")?, Some(&secret))
    })
}

fn listen(table: &Bootstrap, address: &CStr, secret: Option<&Secret>) -> Result<()> {
    let socket = Address::parse(address.to_bytes())?.accept_one(secret, |_| ())?;
    serve(table, socket.try_clone().map_err(|cause| error!(Io, "cannot copy the socket: {cause}"))?, socket, || ())
}
