use std::ffi::c_char;

use super::arguments::{null, output, required, string};
use super::error::{guard, jitney_error};
use super::library::LLVMOpaqueModule;
use super::module::jitney_module;
use super::session::jitney_session;
use crate::tier::Revision;

/// What `LLVMValueRef` points to.
pub struct LLVMOpaqueValue;

/// A tiered module's next version, as a hook sees it. It lasts until the hook returns.
pub struct jitney_revision<'a> {
    pub(super) revision: &'a Revision<'a>,
    pub(super) owner: &'a jitney_session,
}

/// What `jitney_module_unit_id` gives for the module. 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_revision_unit_id(revision: *const jitney_revision) -> u64 {
    // SAFETY: the API's contract.
    unsafe { revision.as_ref() }.map_or(0, |it| it.revision.unit_id())
}

/// The version that is being replaced, which names the old code for `jitney_module_release_code`. 0 in the profiler
/// hook, and for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_revision_version(revision: *const jitney_revision) -> u64 {
    // SAFETY: the API's contract.
    unsafe { revision.as_ref() }.map_or(0, |it| it.revision.version)
}

/// The module. NULL in the profiler hook, and if the module was removed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_revision_module(revision: *const jitney_revision) -> *mut jitney_module {
    // SAFETY: the API's contract.
    let found = unsafe { revision.as_ref() }.and_then(|it| Some((it.owner, it.revision.module()?)));
    found.map_or(std::ptr::null_mut(), |(owner, (library, module))| owner.module_handle(library, module))
}

/// The IR, for the hook to change. It is Jitney's, in a context that nothing else uses. NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_revision_llvm_module(revision: *const jitney_revision) -> *mut LLVMOpaqueModule {
    // SAFETY: the API's contract.
    unsafe { revision.as_ref() }.map_or(std::ptr::null_mut(), |it| it.revision.raw().cast())
}

/// How often a function's first version has been called, and how often its loops have gone round. Threads that count
/// at once may lose some. Both are 0 in the profiler hook.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_revision_counts(
    revision: *const jitney_revision,
    function: *const c_char,
    calls: *mut u64,
    iterations: *mut u64,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let calls = output(calls, "calls")?;
        let iterations = output(iterations, "iterations")?;
        let counts = required(revision, "revision")?.revision.counts(string(function, "function")?.to_bytes())?;
        calls.write(counts.0);
        iterations.write(counts.1);
        Ok(())
    })
}

/// Inserts, before an instruction of the IR, a request to reoptimize all of the module. Code that runs it after this
/// version has been replaced requests nothing, but still makes a call to the host, so guard it with a condition.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_revision_insert_request(
    revision: *mut jitney_revision,
    before: *mut LLVMOpaqueValue,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let revision = required(revision, "revision")?.revision;
        if before.is_null() { Err(null("before")) } else { revision.insert_request(before.cast()) }
    })
}

/// Verifies the IR and runs LLVM's passes on it, at a level from 0 to 3.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_revision_optimize(revision: *mut jitney_revision, level: u32) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required(revision, "revision") }?.revision.optimize(level.try_into()?))
}
