use std::ffi::{OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;

use super::arguments::{array, give, null, output, required, required_mut, string, take_back};
use super::buffer::jitney_buffer;
use super::error::{from_host, guard, jitney_error};
use super::generator::{UserData, jitney_destructor};
use super::library::LLVMOpaqueModule;
use super::options::{jitney_module_options, jitney_session_options};
use super::session::{jitney_session, jitney_session_free, jitney_session_new};
use crate::compile::IrModule;
use crate::engine::{Engine, EngineInput, EngineOptions, lookup_packed};
use crate::error::Result;
use crate::session::{ModuleId, ModuleOptions};

/// A packed entry point. It calls its function with the values that `args[0]` and those after it point to, and stores
/// any result through the next pointer. They are the parameters as the IR has them, except that the pointer for a
/// `byval` one is to the struct itself, and that an `sret` one counts as the result. Exceptions pass through.
pub type jitney_packed_function = Option<unsafe extern "C" fn(args: *mut *mut c_void)>;

/// Gets an engine's session before the module is added, as for making a registry or a host context. It may return an
/// error from `jitney_error_new`.
pub type jitney_engine_setup =
    Option<unsafe extern "C" fn(user_data: *mut c_void, session: *mut jitney_session) -> *mut jitney_error>;

/// Settings for making an engine. Any number of calls may read them at once.
#[derive(Default)]
pub struct jitney_engine_options {
    session: jitney_session_options,
    module: jitney_module_options,
    own: EngineOptions,
    setup: Option<(jitney_engine_setup, UserData)>,
}

/// One module, linked and constructed in a session of its own, in this process.
pub struct jitney_engine {
    session: *mut jitney_session,
    module: ModuleId,
    entry: jitney_packed_function,
    object: Option<jitney_buffer>,
}

impl Drop for jitney_engine {
    fn drop(&mut self) {
        // SAFETY: the session is the engine's.
        unsafe { jitney_session_free(self.session) };
    }
}

fn packed(address: u64) -> jitney_packed_function {
    // SAFETY: zero is none, and calling the rest is unsafe.
    unsafe { std::mem::transmute::<u64, jitney_packed_function>(address) }
}

/// Makes engine options with the defaults. The caller frees them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_engine_options_new(out: *mut *mut jitney_engine_options) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { output(out, "out") }.map(|out| _ = out.write(give(jitney_engine_options::default()))))
}

/// Frees engine options. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_engine_options_free(options: *mut jitney_engine_options) {
    // SAFETY: the API's contract.
    drop(unsafe { take_back(options) });
}

/// The part of the options that is for the session: the compiler and its level, process symbols, the memory mapper, the
/// cache, gdb and perf. It may be changed, but not freed. NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_engine_options_session(
    options: *mut jitney_engine_options,
) -> *mut jitney_session_options {
    // SAFETY: the API's contract.
    unsafe { options.as_mut() }.map_or(std::ptr::null_mut(), |options| &mut options.session)
}

/// Likewise the part for the module: the passes, the transform, the CPU, and more entry points.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_engine_options_module(
    options: *mut jitney_engine_options,
) -> *mut jitney_module_options {
    // SAFETY: the API's contract.
    unsafe { options.as_mut() }.map_or(std::ptr::null_mut(), |options| &mut options.module)
}

/// Adds a set of `count` names, which are copied, and their addresses. Of several for one name the first wins. They come
/// after the module's own definitions, and before the process's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_engine_options_add_bindings(
    options: *mut jitney_engine_options,
    names: *const *const c_char,
    addresses: *const u64,
    count: usize,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let options = required_mut(options, "options")?;
        let addresses = array(addresses, count, "addresses")?;
        let names = array(names, count, "names")?.iter().map(|&name| string(name, "names[i]"));
        for (name, &address) in names.collect::<Result<Vec<_>>>()?.into_iter().zip(addresses) {
            options.own.bindings.entry(name.into()).or_insert(address);
        }
        Ok(())
    })
}

/// Sets whether IR is compiled as by `jitney_session_compile`, and the object kept for `jitney_engine_object`. The
/// default is off.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_engine_options_set_keep_object(
    options: *mut jitney_engine_options,
    enabled: bool,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required_mut(options, "options") }.map(|options| options.own.keeps_object = enabled))
}

/// Sets what is called for each engine that is made, or with NULL nothing. On success `user_data` is passed to
/// `destructor`, unless that is NULL, when the options no longer use it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_engine_options_set_setup(
    options: *mut jitney_engine_options,
    setup: jitney_engine_setup,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let options = unsafe { required_mut(options, "options") }?;
        options.setup = Some((setup, UserData::owned(user_data, destructor)));
        Ok(())
    })
}

/// `name` is the module's, unless the options have one.
///
/// # Safety
/// The API's contract.
unsafe fn make(
    (input, name): (EngineInput, Option<&[u8]>),
    entry: *const c_char,
    options: *const jitney_engine_options,
    out: *mut *mut jitney_engine,
) -> Result<()> {
    let defaults = jitney_engine_options::default();
    let mut session = std::ptr::null_mut();
    // SAFETY: the caller's promise, and the session is new.
    unsafe {
        let entry = string(entry, "entry").ok();
        let options = options.as_ref().unwrap_or(&defaults);
        let out = output(out, "out")?;
        from_host(jitney_session_new(&options.session, &mut session))?;
        let mut handle = jitney_engine { session, module: ModuleId::default(), entry: None, object: None };
        if let Some((Some(setup), user_data)) = &options.setup {
            from_host(setup(user_data.get(), session))?;
        }
        let name = options.module.0.name.as_deref().or(name).map(Into::into);
        let module_options = ModuleOptions { name, ..options.module.0.clone() };
        let Engine { module, entry, object } =
            Engine::new(&(*session).session, input, entry, &options.own, module_options)?;
        handle.module = module;
        handle.entry = entry.and_then(packed);
        handle.object = object.map(jitney_buffer::new);
        out.write(give(handle));
    }
    Ok(())
}

/// Makes an engine from text IR, bitcode or a saved object, which stay the caller's. `entry` names the function for
/// `jitney_engine_entry`; an object must have been compiled with that entry point. `entry` and `options` may be NULL.
/// The caller frees the engine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_engine_new(
    bytes: *const c_void,
    size: usize,
    entry: *const c_char,
    options: *const jitney_engine_options,
    out: *mut *mut jitney_engine,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { make((EngineInput::Bytes(array(bytes.cast(), size, "bytes")?), None), entry, options, out) })
}

/// Like `jitney_engine_new` for a file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_engine_new_from_file(
    path: *const c_char,
    entry: *const c_char,
    options: *const jitney_engine_options,
    out: *mut *mut jitney_engine,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let path = string(path, "path")?.to_bytes();
        make((EngineInput::File(OsStr::from_bytes(path).as_ref()), Some(path)), entry, options, out)
    })
}

/// Like `jitney_engine_new` for an `LLVMModuleRef`, as for `jitney_session_compile_llvm_module`: it stays the caller's,
/// but is changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_engine_new_from_llvm_module(
    module: *mut LLVMOpaqueModule,
    entry: *const c_char,
    options: *const jitney_engine_options,
    out: *mut *mut jitney_engine,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let module = if module.is_null() { Err(null("module")) } else { IrModule::borrow(module.cast()) };
        make((EngineInput::Module(module?), None), entry, options, out)
    })
}

/// Frees an engine, as `jitney_session_free` does its session. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_engine_free(engine: *mut jitney_engine) {
    // SAFETY: the API's contract.
    drop(unsafe { take_back(engine) });
}

/// The entry point that the engine was made with, valid as long as the engine. NULL if there was none, and for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_engine_entry(engine: *const jitney_engine) -> jitney_packed_function {
    // SAFETY: the API's contract.
    unsafe { engine.as_ref() }?.entry
}

/// The packed entry point of any function that has one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_engine_lookup_entry(
    engine: *mut jitney_engine,
    function: *const c_char,
    out: *mut jitney_packed_function,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let engine = required(engine, "engine")?;
        let function = string(function, "function")?;
        let out = output(out, "out")?;
        out.write(packed(lookup_packed(&(*engine.session).session, engine.module, function)?));
        Ok(())
    })
}

/// The engine's session, which has the module in its main library. The engine owns it. NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_engine_session(engine: *mut jitney_engine) -> *mut jitney_session {
    // SAFETY: the API's contract.
    unsafe { engine.as_ref() }.map_or(std::ptr::null_mut(), |engine| engine.session)
}

/// The object, which the engine owns. NULL unless the options said to keep it, and for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_engine_object(engine: *const jitney_engine) -> *const jitney_buffer {
    // SAFETY: the API's contract.
    unsafe { engine.as_ref() }.and_then(|engine| engine.object.as_ref()).map_or(std::ptr::null(), |object| object)
}
