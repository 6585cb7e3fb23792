//! The module options that change IR when it is added or compiled.

use std::ffi::{CString, c_char, c_void};
use std::sync::Arc;

use super::arguments::{required_mut, string};
use super::error::{from_host, guard, jitney_error};
use super::generator::{UserData, jitney_destructor};
use super::library::LLVMOpaqueModule;
use super::options::jitney_module_options;
use crate::compile::{CompileOptions, IrModule, Transform};

/// Changes an `LLVMModuleRef`, which stays Jitney's. It may return an error from `jitney_error_new`.
pub type jitney_transform =
    Option<unsafe extern "C" fn(user_data: *mut c_void, module: *mut LLVMOpaqueModule) -> *mut jitney_error>;

pub(super) fn transform_of(
    transform: jitney_transform,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> Option<Arc<Transform>> {
    let data = UserData::owned(user_data, destructor);
    let transform = transform?;
    // SAFETY: the API's contract.
    Some(Arc::new(move |module: &IrModule| unsafe { from_host(transform(data.get(), module.raw().cast())) }))
}

/// Sets what is called on IR before anything else is done to it, or with NULL nothing. The IR is then parsed even if
/// the cache has its object. On success `user_data` is passed to `destructor`, unless that is NULL, when the options
/// and the modules that were added with them no longer use it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_transform(
    options: *mut jitney_module_options,
    transform: jitney_transform,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let options = unsafe { required_mut(options, "options") }?;
        options.0.compile.transform = transform_of(transform, user_data, destructor);
        Ok(())
    })
}

/// Gives an exported function of the IR a packed entry point, named `jitney_packed_` and its name; see
/// `jitney_packed_function`. Adding the module fails if there is no such function, or if it is variadic.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_add_entry(
    options: *mut jitney_module_options,
    function: *const c_char,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (options, function) = unsafe { (required_mut(options, "options")?, string(function, "function")?) };
        options.0.compile.entries.push(function.into());
        Ok(())
    })
}

/// Sets whether every exported function that can have a packed entry point gets one. The default is off.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_all_entries(
    options: *mut jitney_module_options,
    enabled: bool,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required_mut(options, "options") }.map(|options| options.0.compile.packs_all = enabled))
}

/// # Safety
/// The API's contract.
unsafe fn set_text(
    options: *mut jitney_module_options,
    text: *const c_char,
    place: fn(&mut CompileOptions) -> &mut Option<CString>,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the caller's promise.
        let (options, text) = unsafe { (required_mut(options, "options")?, string(text, "text").ok()) };
        *place(&mut options.0.compile) = text.map(Into::into);
        Ok(())
    })
}

/// Sets the CPU that every function is compiled for, such as "x86-64-v3", "znver4" or "native". Features that a function
/// names itself stay on. With NULL, the default, it is the function's own `target-cpu`, or else this machine's.
///
/// Here and in the next two functions the text is copied, and checked when a module is added.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_cpu(
    options: *mut jitney_module_options,
    cpu: *const c_char,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe { set_text(options, cpu, |options| &mut options.cpu) }
}

/// Turns CPU features on or off for every function, as in "+avx2,-fma". NULL, the default, changes none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_cpu_features(
    options: *mut jitney_module_options,
    features: *const c_char,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe { set_text(options, features, |options| &mut options.features) }
}

/// Sets LLVM passes, written as for `opt -passes`, that run when the module is added, whatever compiles it. They take
/// the place of the optimization level's, except for what tiering or a lazy first call optimizes. "" means none, and
/// NULL, the default, the level's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_passes(
    options: *mut jitney_module_options,
    passes: *const c_char,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe { set_text(options, passes, |options| &mut options.passes) }
}
