use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::Arc;

use super::arguments::{give, null, output, required, required_mut, string, take_back};
use super::error::{from_host, guard, jitney_error};
use super::execution::jitney_kernel;
use super::generator::{UserData, jitney_destructor};
use super::library::jitney_library;
use crate::engine::{AllocatorKind, Diagnostic, HostContext, HostOptions, Leak};
use crate::error::{Result, error};
use crate::executor::call_with_pointer;

/// Settings for `jitney_host_context_new`. Any number of calls may read them at once.
#[derive(Default)]
pub struct jitney_host_context_options(HostOptions);

/// An allocator and a work queue for the modules of a library in this process. Any number of threads may use it.
pub struct jitney_host_context(HostContext);

/// What serves `malloc`, its family and `new`: one of the `JITNEY_ALLOCATOR_` values. The memory is always the
/// process's own, so any library may free it.
pub type jitney_allocator = u32;

/// The process's own functions, with nothing counted.
pub const JITNEY_ALLOCATOR_MALLOC: jitney_allocator = 1;
/// Counts, and fails past a capacity.
pub const JITNEY_ALLOCATOR_FIXED_SIZE: jitney_allocator = 2;
/// Counts.
pub const JITNEY_ALLOCATOR_PROFILED: jitney_allocator = 3;
/// Counts, and knows the function that made each block.
pub const JITNEY_ALLOCATOR_LEAK_CHECK: jitney_allocator = 4;

/// Something that an allocator counts: one of the `JITNEY_HOST_STATISTIC_` values.
pub type jitney_host_statistic = u32;

/// Blocks that have been allocated so far.
pub const JITNEY_HOST_STATISTIC_ALLOCATIONS: jitney_host_statistic = 1;
/// The sum of their sizes.
pub const JITNEY_HOST_STATISTIC_ALLOCATED_BYTES: jitney_host_statistic = 2;
/// Those that have not been freed.
pub const JITNEY_HOST_STATISTIC_LIVE_BLOCKS: jitney_host_statistic = 3;
/// The sum of their sizes.
pub const JITNEY_HOST_STATISTIC_LIVE_BYTES: jitney_host_statistic = 4;
/// The most that this has been.
pub const JITNEY_HOST_STATISTIC_PEAK_BYTES: jitney_host_statistic = 5;

/// Is told of an error that a kernel reports, on the kernel's thread. The strings last until it returns.
pub type jitney_kernel_error_handler = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        file: *const c_char,
        line: u32,
        column: u32,
        code: i32,
        message: *const c_char,
    ),
>;

/// Makes the host's part of a fresh execution, for `jitney_execution_data`, and may set what frees it when the execution
/// has ended. It may return an error from `jitney_error_new`, and the function is then not run.
pub type jitney_execution_maker = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        name: *const c_char,
        data: *mut *mut c_void,
        destructor: *mut jitney_destructor,
    ) -> *mut jitney_error,
>;

/// Is told of a live block. `function` made it; it is NULL if that is not known, and lasts until this returns.
pub type jitney_leak_visitor = Option<unsafe extern "C" fn(user_data: *mut c_void, size: u64, function: *const c_char)>;

/// Makes host options with the defaults. The caller frees them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_host_context_options_new(
    out: *mut *mut jitney_host_context_options,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        unsafe { output(out, "out") }?.write(give(jitney_host_context_options::default()));
        Ok(())
    })
}

/// Frees host options. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_host_context_options_free(options: *mut jitney_host_context_options) {
    // SAFETY: the API's contract.
    drop(unsafe { take_back(options) });
}

/// Sets the allocator. The default is `JITNEY_ALLOCATOR_MALLOC`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_host_context_options_set_allocator(
    options: *mut jitney_host_context_options,
    allocator: jitney_allocator,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        unsafe { required_mut(options, "options") }?.0.allocator = match allocator {
            JITNEY_ALLOCATOR_MALLOC => AllocatorKind::Malloc,
            JITNEY_ALLOCATOR_FIXED_SIZE => AllocatorKind::FixedSize,
            JITNEY_ALLOCATOR_PROFILED => AllocatorKind::Profiled,
            JITNEY_ALLOCATOR_LEAK_CHECK => AllocatorKind::LeakCheck,
            _ => return Err(error!(InvalidArgument, "{allocator} is not a JITNEY_ALLOCATOR_ value")),
        };
        Ok(())
    })
}

/// Sets the live bytes that the fixed-size allocator allows. The default is 1 GiB.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_host_context_options_set_capacity(
    options: *mut jitney_host_context_options,
    bytes: u64,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required_mut(options, "options") }.map(|options| options.0.capacity = bytes))
}

/// Sets how many threads may run tasks; they live only while there is work. With 0, a kernel's task runs when it is
/// awaited or its function has returned. So it does by default, but once this is set, the context also becomes the
/// session's work queue and dispatcher, in place of any other.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_host_context_options_set_threads(
    options: *mut jitney_host_context_options,
    count: u32,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required_mut(options, "options") }.map(|options| options.0.threads = Some(count)))
}

/// Sets who is told of each error that a kernel reports, or with NULL nobody.
///
/// Here and in the next function, on success `user_data` is passed to `destructor`, unless that is NULL, when the
/// options and the contexts that were made with them no longer use it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_host_context_options_set_error_handler(
    options: *mut jitney_host_context_options,
    handler: jitney_kernel_error_handler,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let options = required_mut(options, "options")?;
        let data = UserData::owned(user_data, destructor);
        options.0.error_handler = handler.map(|handler| {
            Arc::new(move |it: &Diagnostic| {
                handler(data.get(), it.file.as_ptr(), it.line, it.column, it.code, it.message.as_ptr())
            }) as _
        });
        Ok(())
    })
}

/// Sets what is called before each function runs, or with NULL nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_host_context_options_set_execution_maker(
    options: *mut jitney_host_context_options,
    maker: jitney_execution_maker,
    user_data: *mut c_void,
    destructor: jitney_destructor,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let options = required_mut(options, "options")?;
        let user_data = UserData::owned(user_data, destructor);
        options.0.data_maker = maker.map(|maker| {
            Arc::new(move |name: &CStr| -> Result<(usize, Box<dyn FnOnce()>)> {
                let mut data = std::ptr::null_mut();
                let mut destructor = None;
                from_host(maker(user_data.get(), name.as_ptr(), &mut data, &mut destructor))?;
                Ok((data as usize, Box::new(move || drop(UserData::owned(data, destructor)))))
            }) as _
        });
        Ok(())
    })
}

/// Makes a host context. Its allocator serves the library's modules for as long as they last, so make it before any is
/// linked; it prevails over a `malloc` that they define. `options` may be NULL. The caller frees the context,
/// before or after the session.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_host_context_new(
    library: *mut jitney_library,
    options: *const jitney_host_context_options,
    out: *mut *mut jitney_host_context,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (library, options, out) = unsafe { (required(library, "library")?, options.as_ref(), output(out, "out")?) };
        let options = options.map(|options| options.0.clone()).unwrap_or_default();
        out.write(give(jitney_host_context(HostContext::new(library.session(), library.id, options)?)));
        Ok(())
    })
}

/// Frees a host context. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_host_context_free(host: *mut jitney_host_context) {
    // SAFETY: the API's contract.
    drop(unsafe { take_back(host) });
}

/// Calls `function(argument)` in a fresh execution, and returns when that and all its tasks have ended. The function
/// may be a packed entry point, or take nothing. `name` is for the execution maker. If a kernel reports an error, this
/// fails with `JITNEY_ERROR_CALL_FAILED` and the first such message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_host_context_run(
    host: *mut jitney_host_context,
    name: *const c_char,
    function: jitney_kernel,
    argument: *mut c_void,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let host = required(host, "host")?;
        let name = string(name, "name")?;
        let function = function.ok_or_else(|| null("function"))?;
        host.0.run(name, || call_with_pointer(function as usize as u64, argument as usize))?.1
    })
}

/// Reads one figure of the allocator's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_host_context_statistic(
    host: *mut jitney_host_context,
    statistic: jitney_host_statistic,
    value: *mut u64,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (figures, value) = unsafe { (required(host, "host")?.0.figures(), output(value, "value")?) };
        value.write(match statistic {
            JITNEY_HOST_STATISTIC_ALLOCATIONS => figures.allocations,
            JITNEY_HOST_STATISTIC_ALLOCATED_BYTES => figures.allocated_bytes,
            JITNEY_HOST_STATISTIC_LIVE_BLOCKS => figures.live_blocks,
            JITNEY_HOST_STATISTIC_LIVE_BYTES => figures.live_bytes,
            JITNEY_HOST_STATISTIC_PEAK_BYTES => figures.peak_bytes,
            _ => return Err(error!(InvalidArgument, "{statistic} is not a JITNEY_HOST_STATISTIC_ value")),
        });
        Ok(())
    })
}

/// Calls `visitor` for each live block, the oldest first. The functions are known to the leak-checking allocator, for as
/// long as their modules are there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_host_context_visit_leaks(
    host: *mut jitney_host_context,
    visitor: jitney_leak_visitor,
    user_data: *mut c_void,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe {
        let host = required(host, "host")?;
        let visitor = visitor.ok_or_else(|| null("visitor"))?;
        for Leak { size, function } in host.0.leaks() {
            let function = function.and_then(|name| CString::new(name).ok());
            visitor(user_data, size, function.as_deref().map_or(std::ptr::null(), CStr::as_ptr));
        }
        Ok(())
    })
}

/// Says that a block is about to be freed or moved by the host or by a shared library; otherwise the allocator goes on
/// counting it. Any pointer may be given, even from within a replacement of `free`. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_host_context_notice_free(host: *mut jitney_host_context, block: *const c_void) {
    // SAFETY: the API's contract.
    if let Some(host) = unsafe { host.as_ref() } {
        host.0.notice_free(block as u64);
    }
}
