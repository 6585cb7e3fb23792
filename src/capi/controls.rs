//! The module options that steer and watch LLVM.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::arguments::required_mut;
use super::error::{guard, jitney_error};
use super::generator::{UserData, jitney_destructor};
use super::options::{jitney_module_options, jitney_session_options};
use super::preparation::{jitney_transform, transform_of};
use crate::compile::{CodeModel, CompileOptions, Observer, Relocation, VectorLibrary};
use crate::error::{Result, error};

/// How code refers to addresses: one of the `JITNEY_RELOCATION_` values.
pub type jitney_relocation_model = u32;

/// As with `-fPIC`.
pub const JITNEY_RELOCATION_PIC: jitney_relocation_model = 1;
/// As with `-fno-pic`.
pub const JITNEY_RELOCATION_STATIC: jitney_relocation_model = 2;

/// As for `-mcmodel`: one of the `JITNEY_CODE_MODEL_` values.
pub type jitney_code_model = u32;

/// A module takes at most 2 GiB.
pub const JITNEY_CODE_MODEL_SMALL: jitney_code_model = 1;
/// Its large variables may take more.
pub const JITNEY_CODE_MODEL_MEDIUM: jitney_code_model = 2;
/// Nothing is assumed.
pub const JITNEY_CODE_MODEL_LARGE: jitney_code_model = 3;

/// Functions such as `sin` for whole vectors: one of the `JITNEY_VECTOR_LIBRARY_` values.
pub type jitney_vector_library = u32;

/// glibc's, which is found like libm.
pub const JITNEY_VECTOR_LIBRARY_LIBMVEC: jitney_vector_library = 1;
/// Intel's, which the host has to supply.
pub const JITNEY_VECTOR_LIBRARY_SVML: jitney_vector_library = 2;

/// Is shown text, which a zero follows, or an object. The bytes last until it returns.
pub type jitney_observer = Option<unsafe extern "C" fn(user_data: *mut c_void, bytes: *const c_char, size: usize)>;

/// # Safety
/// The API's contract.
unsafe fn change(
    options: *mut jitney_module_options,
    change: impl FnOnce(&mut CompileOptions) -> Result<()>,
) -> *mut jitney_error {
    // SAFETY: the caller's promise.
    guard(|| change(&mut unsafe { required_mut(options, "options") }?.0.compile))
}

/// # Safety
/// The API's contract.
unsafe fn set(options: *mut jitney_module_options, set: impl FnOnce(&mut CompileOptions)) -> *mut jitney_error {
    // SAFETY: the caller's promise.
    guard(|| unsafe { required_mut(options, "options") }.map(|options| set(&mut options.0.compile)))
}

fn choice<T: Copy>(value: u32, choices: &[(u32, T)], prefix: &str) -> Result<Option<T>> {
    let chosen = choices.iter().find(|(its, _)| *its == value);
    chosen.map(|&(_, it)| Some(it)).ok_or_else(|| error!(InvalidArgument, "{value} is not a {prefix} value"))
}

fn observer_of(
    observer: jitney_observer,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> Option<Arc<Observer>> {
    let data = UserData::owned(user_data, destructor);
    let observer = observer?;
    // SAFETY: the API's contract.
    Some(Arc::new(move |bytes| unsafe { observer(data.get(), [bytes, b"\0"].concat().as_ptr().cast(), bytes.len()) }))
}

/// Makes the transform, the CPU and its features, the passes and the controls of `defaults`, as they are now, hold for
/// all IR whose own options do not set them, and for the members of archives. NULL, the default, means none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_module_defaults(
    options: *mut jitney_session_options,
    defaults: *const jitney_module_options,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (options, defaults) = unsafe { (required_mut(options, "options")?, defaults.as_ref()) };
        let inherited = defaults.map(|defaults| CompileOptions::default().or(&defaults.0.compile));
        options.0.compile = options.0.compile.choice_of_compiler_with(inherited.unwrap_or_default());
        Ok(())
    })
}

/// Sets how hard LLVM's code generator tries, from 0 to 3, apart from the IR passes. The default is the optimization
/// level. This is the first of the *controls*, which end with `jitney_module_options_set_warning_handler`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_codegen_level(
    options: *mut jitney_module_options,
    level: u32,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe { change(options, |options| level.try_into().map(|level| options.codegen_level = Some(level))) }
}

/// Sets the relocation model. The default is PIC. The baseline compiler's code, and tiered, lazy and swappable code, is
/// always PIC and of the small model.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_relocation_model(
    options: *mut jitney_module_options,
    model: jitney_relocation_model,
) -> *mut jitney_error {
    let models = [(JITNEY_RELOCATION_PIC, Relocation::Pic), (JITNEY_RELOCATION_STATIC, Relocation::Static)];
    let chosen = choice(model, &models, "JITNEY_RELOCATION_");
    // SAFETY: the API's contract.
    unsafe { change(options, |options| chosen.map(|model| options.relocation = model)) }
}

/// Sets the code model. The default is the small one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_code_model(
    options: *mut jitney_module_options,
    model: jitney_code_model,
) -> *mut jitney_error {
    let models = [
        (JITNEY_CODE_MODEL_SMALL, CodeModel::Small),
        (JITNEY_CODE_MODEL_MEDIUM, CodeModel::Medium),
        (JITNEY_CODE_MODEL_LARGE, CodeModel::Large),
    ];
    let chosen = choice(model, &models, "JITNEY_CODE_MODEL_");
    // SAFETY: the API's contract.
    unsafe { change(options, |options| chosen.map(|model| options.code_model = model)) }
}

/// Sets whether every product may be fused with a sum, if the CPU can, or none may. By default the IR says which.
/// `llvm.fma` is always fused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_fused_multiply_add(
    options: *mut jitney_module_options,
    enabled: bool,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe { set(options, |options| options.fuses = Some(enabled)) }
}

/// Sets the library that vectorized loops may call for functions such as `sin`. By default there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_vector_library(
    options: *mut jitney_module_options,
    library: jitney_vector_library,
) -> *mut jitney_error {
    let libraries =
        [(JITNEY_VECTOR_LIBRARY_LIBMVEC, VectorLibrary::Libmvec), (JITNEY_VECTOR_LIBRARY_SVML, VectorLibrary::Svml)];
    let chosen = choice(library, &libraries, "JITNEY_VECTOR_LIBRARY_");
    // SAFETY: the API's contract.
    unsafe { change(options, |options| chosen.map(|library| options.vector_library = library)) }
}

/// Sets what is called on IR after its passes, just before LLVM generates code from it, or with NULL nothing. It may
/// change the IR, but must keep its symbols. A module in a context of the host's has been copied to another by then.
///
/// Here and in the next three functions, the callback runs on whichever thread compiles, for each piece of a tiered or
/// lazy module too, and `user_data` is kept as for `jitney_module_options_set_transform`. A module that has one of the
/// three hooks does not use the cache.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_optimized_hook(
    options: *mut jitney_module_options,
    hook: jitney_transform,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe { set(options, |options| options.on_optimized = transform_of(hook, user_data, destructor)) }
}

/// Sets what is shown the assembly of the code that LLVM generates, which it then does twice.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_assembly_hook(
    options: *mut jitney_module_options,
    hook: jitney_observer,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe { set(options, |options| options.on_assembly = observer_of(hook, user_data, destructor)) }
}

/// Sets what is shown each object that either compiler makes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_object_hook(
    options: *mut jitney_module_options,
    hook: jitney_observer,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe { set(options, |options| options.on_object = observer_of(hook, user_data, destructor)) }
}

/// Sets what is shown each warning of LLVM's passes and code generator. By default they are dropped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_warning_handler(
    options: *mut jitney_module_options,
    handler: jitney_observer,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    unsafe { set(options, |options| options.on_warning = observer_of(handler, user_data, destructor)) }
}
