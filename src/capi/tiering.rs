//! Lazy, swappable and tiered modules.

use std::ffi::{c_char, c_void};

use super::arguments::{array, give, output, required, string, take_back};
use super::error::{guard, jitney_error};
use super::library::{LLVMOpaqueModule, jitney_library};
use super::module::jitney_module;
use super::session::jitney_session;
use crate::compile::{IrModule, Source};
use crate::tier::Caller;

/// A thread that runs a session's code, and says when it is in none.
pub struct jitney_caller(Caller);

/// Defines a name as a stub that jumps to an address, and gives a module for `jitney_module_redirect`. Removing the
/// module undoes this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_library_define_redirectable(
    library: *mut jitney_library,
    name: *const c_char,
    address: u64,
    out: *mut *mut jitney_module,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (library, name, out) =
            unsafe { (required(library, "library")?, string(name, "name")?, output(out, "out")?) };
        out.write(library.module_handle(library.session().define_redirectable(
            library.id,
            name.to_bytes(),
            address,
        )?));
        Ok(())
    })
}

/// Sends later calls of a redirectable symbol, or of a swappable module's function, to an address. Other threads may
/// be calling it. The module is linked first, if it was not. Nothing keeps the code at that address from being removed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_redirect(
    module: *mut jitney_module,
    name: *const c_char,
    address: u64,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (module, name) = unsafe { (required(module, "module")?, string(name, "name")?) };
        module.session().redirect(module.id, name.to_bytes(), address)
    })
}

/// Makes a new version of a swappable module from text IR or bitcode, whose bytes stay the caller's. Its functions
/// replace those of the same names, static ones too, and must have their types. Other threads may be calling them, and
/// see each change on its own. The module is linked first, if it was not.
///
/// A variable whose name the module has is that variable, unless it is a local constant. Whatever else the IR defines
/// is seen by no other module, and goes with this version's code. Its constructors and destructors do not run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_replace(
    module: *mut jitney_module,
    bytes: *const c_void,
    size: usize,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (module, bytes) = unsafe { (required(module, "module")?, array(bytes.cast(), size, "bytes")?) };
        module.session().replace(module.id, Source::Bytes(bytes))
    })
}

/// Like `jitney_module_replace` for an `LLVMModuleRef`, made with the same LLVM library that Jitney uses. It is copied,
/// and stays the caller's. No other thread may use its context during the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_replace_llvm_module(
    module: *mut jitney_module,
    replacement: *mut LLVMOpaqueModule,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let module = required(module, "module")?;
        let _ = required(replacement, "replacement")?;
        module.session().replace(module.id, Source::Module(IrModule::borrow(replacement.cast())?))
    })
}

/// The number that hooks know a tiered, lazy or swappable module by. A session never gives one twice.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_unit_id(module: *mut jitney_module, id: *mut u64) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (module, id) = unsafe { (required(module, "module")?, output(id, "id")?) };
        id.write(module.session().identify(module.id)?.0);
        Ok(())
    })
}

/// The version of such a module: 1 at first, and one more after each reoptimization or replacement.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_version(module: *mut jitney_module, version: *mut u64) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (module, version) = unsafe { (required(module, "module")?, output(version, "version")?) };
        version.write(module.session().identify(module.id)?.1);
        Ok(())
    })
}

/// Requests that all functions of a tiered module be reoptimized, after linking it if it was not. That is a task like
/// any other, so a failure goes to the error reporter. The request is ignored if the module no longer has `version`
/// when its turn comes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_reoptimize(module: *mut jitney_module, version: u64) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required(module, "module") }.and_then(|module| module.session().reoptimize(module.id, version)))
}

/// Frees the module's replaced code of `version` and earlier, or with `UINT64_MAX` all. No thread may be in that code.
/// Version 1 of a module that is not lazy shares its memory with the variables, and stays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_release_code(module: *mut jitney_module, version: u64) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required(module, "module") }.and_then(|module| module.session().release_code(module.id, version)))
}

/// The name of a function that became hot and has stayed in version 1, and in `reason`, unless that is NULL, why.
/// Indices go from 0 in the order that they were found; past the end the result is NULL. The session keeps the first
/// 1,000 distinct pairs, even of modules that have been removed, and the strings last as long as it does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_stuck_function(
    session: *mut jitney_session,
    index: usize,
    reason: *mut *const c_char,
) -> *const c_char {
    // SAFETY: the API's contract.
    let (session, reason) = unsafe { (session.as_ref(), output(reason, "reason").ok()) };
    let log = session.map(|handle| handle.session.stuck_functions()).filter(|log| index < log.count());
    let Some((name, why)) = log.and_then(|log| log.get(index)) else { return std::ptr::null() };
    if let Some(reason) = reason {
        reason.write(why.as_ptr());
    }
    name.as_ptr()
}

/// Makes a caller, which the host frees. Once a session has one, every thread that runs its code must have one, and
/// replaced code is freed when each has quiesced since, or been freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_caller_new(
    session: *mut jitney_session,
    out: *mut *mut jitney_caller,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (handle, out) = unsafe { (required(session, "session")?, output(out, "out")?) };
        out.write(give(jitney_caller(handle.session.add_caller())));
        Ok(())
    })
}

/// Says that no JIT code is on the stack of the caller's thread. It takes no lock unless code was replaced since the
/// last time, and then may free that. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_caller_quiesce(caller: *mut jitney_caller) {
    // SAFETY: the API's contract.
    unsafe { take_back(guard(|| required(caller, "caller").map(|caller| caller.0.quiesce()))) };
}

/// Says that the caller's thread is done with JIT code, and frees the caller, before or after its session. NULL is
/// ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_caller_free(caller: *mut jitney_caller) {
    // SAFETY: the API's contract.
    unsafe {
        take_back(guard(|| {
            take_back(caller);
            Ok(())
        }))
    };
}
