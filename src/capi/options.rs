use std::ffi::{c_char, c_void};

use super::arguments::{array, give, output, required_mut, string, take_back};
use super::error::{guard, jitney_error};
use crate::compile::CompilerKind;
use crate::error::{Result, error};
use crate::executor::Launch;
use crate::executor::wire::Secret;
use crate::session::{ModuleOptions, SessionOptions};
use crate::tier::{Thresholds, TierOptions};

/// Settings for `jitney_session_new`. Any number of calls may read them at once, and none keeps them.
#[derive(Default)]
pub struct jitney_session_options(pub(super) SessionOptions, pub(super) TierOptions);

impl jitney_session_options {
    /// For a callback that tiering would call from a thread of its own, which the host must have asked for.
    pub(super) fn keep_to_hosts_threads(&mut self) {
        self.1.is_default = false;
    }
}

/// Settings for adding a module. Any number of calls may read them at once, and none keeps them.
#[derive(Default)]
pub struct jitney_module_options(pub(super) ModuleOptions);

/// What generates code from IR: one of the `JITNEY_COMPILER_` values.
pub type jitney_compiler = u32;

/// LLVM, after its IR passes.
pub const JITNEY_COMPILER_LLVM: jitney_compiler = 1;
/// Jitney's own, which is far quicker. It runs no passes, whatever the optimization level.
pub const JITNEY_COMPILER_BASELINE: jitney_compiler = 2;
/// The baseline compiler first, and LLVM at the optimization level for what turns out to be hot.
pub const JITNEY_COMPILER_TIERED: jitney_compiler = 3;

fn compiler_kind_of(compiler: jitney_compiler) -> Result<CompilerKind> {
    match compiler {
        JITNEY_COMPILER_LLVM => Ok(CompilerKind::Llvm),
        JITNEY_COMPILER_BASELINE => Ok(CompilerKind::Baseline),
        JITNEY_COMPILER_TIERED => Ok(CompilerKind::Tiered),
        _ => Err(error!(InvalidArgument, "{compiler} is not a JITNEY_COMPILER_ value")),
    }
}

/// Makes session options with the defaults. The caller frees them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_new(out: *mut *mut jitney_session_options) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        unsafe { output(out, "out") }?.write(give(jitney_session_options::default()));
        Ok(())
    })
}

/// Frees session options. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_free(options: *mut jitney_session_options) {
    // SAFETY: the API's contract.
    drop(unsafe { take_back(options) });
}

/// Sets how much IR is optimized, from 0 to 3 as in `-O0` to `-O3`. The default is 2. Unless a compiler is set too,
/// setting a level chooses LLVM.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_optimization_level(
    options: *mut jitney_session_options,
    level: u32,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        unsafe { required_mut(options, "options") }?.0.compile.level = Some(level.try_into()?);
        Ok(())
    })
}

/// Sets what compiles IR. By default it is tiered. The default is LLVM instead:
///
/// - for a module that has an optimization level, passes, a control such as a code model or a hook, or an inlinable
///   runtime in its library;
/// - in a session with gdb, or with an executor that cannot run tiered code;
/// - in a session with a listener, a memory mapper, an unwind registrar or callbacks for the cache, since tiering
///   calls those from a thread of its own.
///
/// A Jitney that has no LLVM uses the baseline compiler unless LLVM is set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_compiler(
    options: *mut jitney_session_options,
    compiler: jitney_compiler,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        unsafe { required_mut(options, "options") }?.0.compile.compiler = Some(compiler_kind_of(compiler)?);
        Ok(())
    })
}

/// Sets whether what the baseline compiler does not take of a module goes to LLVM at level 0, as it does by default. If
/// not, compiling it fails with `JITNEY_ERROR_UNSUPPORTED` and names the construct. This holds only where a compiler
/// is set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_fallback(
    options: *mut jitney_session_options,
    enabled: bool,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        unsafe { required_mut(options, "options") }?.0.compile.allows_fallback = Some(enabled);
        Ok(())
    })
}

/// Sets whether IR is checked when it is added, as it is by default. Invalid IR that is not checked may crash the
/// process. Unless LLVM compiles it, a lazy function of text or bitcode is read and checked at its first call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_verification(
    options: *mut jitney_session_options,
    enabled: bool,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        unsafe { required_mut(options, "options") }?.0.compile.verifies = Some(enabled);
        Ok(())
    })
}

/// Sets whether each function of an IR module is compiled and linked at its first call, on the calling thread. The
/// default is off. See `jitney_session_set_lazy_failure_handler`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_lazy(
    options: *mut jitney_session_options,
    enabled: bool,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required_mut(options, "options") }.map(|options| options.0.compile.is_lazy = Some(enabled)))
}

/// Sets how many calls make a tiered function hot, and how many iterations a loop. Neither may be 0. By default there are
/// no fixed counts, and code is optimized when the time that it has taken pays for that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_tier_thresholds(
    options: *mut jitney_session_options,
    calls: u64,
    iterations: u64,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let jitney_session_options(_, tiering) = unsafe { required_mut(options, "options") }?;
        if calls == 0 || iterations == 0 {
            return Err(error!(InvalidArgument, "a threshold must be at least 1"));
        }
        tiering.thresholds = Some(Thresholds { calls, iterations });
        Ok(())
    })
}

/// Sets whether a thread of the session's watches for hot code, as one does by default from the first tiered module on.
/// If not, hot code calls into Jitney, and its thread does the work or submits it before it goes on. Such code must not
/// run in a signal handler or in a child of `vfork`, and needs the stack that LLVM does. Jitney then starts no helper
/// process, and the baseline compiler no second thread for a large module.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_background_thread(
    options: *mut jitney_session_options,
    enabled: bool,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required_mut(options, "options") }.map(|options| options.1.uses_thread = enabled))
}

/// Sets whether a module's references that no library defines resolve in the process, libm, libstdc++ and the
/// compiler's helper functions. They do by default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_process_symbols(
    options: *mut jitney_session_options,
    enabled: bool,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        unsafe { required_mut(options, "options") }?.0.uses_process_symbols = enabled;
        Ok(())
    })
}

/// Makes the session run its code in another process. `executor` is a program to start, such as "jitney-executor" or
/// LLVM 22's "llvm-jitlink-executor", or the address of one that is listening: "tcp:[HOST:]PORT" or "unix:PATH".
/// NULL, the default, means this process. Unless there is a secret, one that is listening must be on this machine, and
/// belong to this user or root.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_executor(
    options: *mut jitney_session_options,
    executor: *const c_char,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (options, executor) = unsafe { (required_mut(options, "options")?, string(executor, "executor").ok()) };
        options.0.executor = executor.map(Launch::parse).transpose()?;
        Ok(())
    })
}

/// Sets the secret of an executor that is listening: 16 bytes or more that nobody can guess, which are not kept. Each
/// side proves that it has the secret, which then admits any user and any address. Nothing is encrypted. With a size of
/// 0, the default, there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_executor_secret(
    options: *mut jitney_session_options,
    secret: *const c_void,
    size: usize,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (options, secret) = unsafe { (required_mut(options, "options")?, array(secret.cast(), size, "secret")?) };
        options.0.executor_secret = (size > 0).then(|| Secret::new(secret)).transpose()?;
        Ok(())
    })
}

/// Sets whether gdb is told about each module, with any debug information that it has. Modules then share no pages.
/// The default is off.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_gdb(
    options: *mut jitney_session_options,
    enabled: bool,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required_mut(options, "options") }.map(|options| options.0.uses_gdb = enabled))
}

/// Sets whether each function is appended to /tmp/perf-PID.map, where perf looks for the names of JIT code. Modules
/// then share no pages. The default is off.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_perf_map(
    options: *mut jitney_session_options,
    enabled: bool,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required_mut(options, "options") }.map(|options| options.0.writes_perf_map = enabled))
}

/// Makes the session write each function's code and source lines to jit-PID.dump in a folder, for `perf inject --jit`.
/// The path is copied. NULL, the default, turns this off.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_jitdump_folder(
    options: *mut jitney_session_options,
    folder: *const c_char,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (options, folder) = unsafe { (required_mut(options, "options")?, string(folder, "folder").ok()) };
        options.0.jitdump_folder = folder.map(Into::into);
        Ok(())
    })
}

/// Sets whether the session keeps the names and addresses of all functions and variables, for
/// `jitney_session_describe_address`. The default is off.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_address_index(
    options: *mut jitney_session_options,
    enabled: bool,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required_mut(options, "options") }.map(|options| options.0.indexes_addresses = enabled))
}

/// Sets whether the session keeps the types that IR gives its symbols, for `jitney_module_symbol_type`. The default is
/// off.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_symbol_types(
    options: *mut jitney_session_options,
    enabled: bool,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required_mut(options, "options") }.map(|options| options.0.keeps_types = enabled))
}

/// Makes module options with the defaults. The caller frees them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_new(out: *mut *mut jitney_module_options) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        unsafe { output(out, "out") }?.write(give(jitney_module_options::default()));
        Ok(())
    })
}

/// Frees module options. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_free(options: *mut jitney_module_options) {
    // SAFETY: the API's contract.
    drop(unsafe { take_back(options) });
}

/// Sets the name that messages call the module by. It is copied, and need not be unique.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_name(
    options: *mut jitney_module_options,
    name: *const c_char,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (options, name) = unsafe { (required_mut(options, "options")?, string(name, "name")?) };
        options.0.name = Some(name.to_bytes().into());
        Ok(())
    })
}

/// Sets whether the module's symbols are private: found only by `jitney_module_lookup`, invisible to other modules,
/// and free to repeat their names. The module still uses its library's symbols. The default is public.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_private(
    options: *mut jitney_module_options,
    is_private: bool,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        unsafe { required_mut(options, "options") }?.0.is_private = is_private;
        Ok(())
    })
}

/// Sets how much the module's IR is optimized, from 0 to 3. The default is the session's level. Unless the module or
/// the session has a compiler set, setting a level chooses LLVM.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_optimization_level(
    options: *mut jitney_module_options,
    level: u32,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        unsafe { required_mut(options, "options") }?.0.compile.level = Some(level.try_into()?);
        Ok(())
    })
}

/// Sets what compiles the module's IR. The default is the session's choice.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_compiler(
    options: *mut jitney_module_options,
    compiler: jitney_compiler,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        unsafe { required_mut(options, "options") }?.0.compile.compiler = Some(compiler_kind_of(compiler)?);
        Ok(())
    })
}

/// Like `jitney_session_options_set_fallback` for one module. The default is the session's choice.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_fallback(
    options: *mut jitney_module_options,
    enabled: bool,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        unsafe { required_mut(options, "options") }?.0.compile.allows_fallback = Some(enabled);
        Ok(())
    })
}

/// Like `jitney_session_options_set_verification` for one module. The default is the session's choice.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_verification(
    options: *mut jitney_module_options,
    enabled: bool,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        unsafe { required_mut(options, "options") }?.0.compile.verifies = Some(enabled);
        Ok(())
    })
}

/// Like `jitney_session_options_set_lazy` for one module. The default is the session's choice.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_lazy(
    options: *mut jitney_module_options,
    enabled: bool,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required_mut(options, "options") }.map(|options| options.0.compile.is_lazy = Some(enabled)))
}

/// Sets whether the functions of an IR module can be replaced and redirected. They are then always called through
/// their stubs, and never inlined. The default is off.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_module_options_set_swappable(
    options: *mut jitney_module_options,
    enabled: bool,
) -> *mut jitney_error {
    // SAFETY: the API's contract.
    guard(|| unsafe { required_mut(options, "options") }.map(|options| options.0.compile.is_swappable = enabled))
}
