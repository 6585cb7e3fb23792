//! The session options for input that is not trusted.

use std::ffi::c_char;
use std::time::Duration;

use super::arguments::{required_mut, string};
use super::error::{guard, jitney_error};
use super::options::jitney_session_options;
use crate::compile::Helper;
use crate::error::error;
use crate::limits::Limit;
use crate::os::Budget;

/// Something that a session limits: one of the `JITNEY_LIMIT_` values.
pub type jitney_limit = u32;

/// The size of an input, or of an object that is made from it. The default is 4 GiB.
pub const JITNEY_LIMIT_MODULE_BYTES: jitney_limit = 1;
/// The sections of an object. The default is 2^24.
pub const JITNEY_LIMIT_SECTIONS: jitney_limit = 2;
/// The symbols of an object. The default is 2^26.
pub const JITNEY_LIMIT_SYMBOLS: jitney_limit = 3;
/// The alignment of a section or a common symbol. The default is 1 GiB.
pub const JITNEY_LIMIT_ALIGNMENT: jitney_limit = 4;
/// The depth of brackets in text IR, and of linker scripts that name each other. The default is 256.
pub const JITNEY_LIMIT_NESTING: jitney_limit = 5;
/// The live code and data of all modules, touched or not. The default is 1 TiB.
pub const JITNEY_LIMIT_SESSION_BYTES: jitney_limit = 6;

/// Sets the most that is allowed of something. Adding or linking a module that has more fails with
/// `JITNEY_ERROR_OVER_LIMIT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_limit(
    options: *mut jitney_session_options,
    limit: jitney_limit,
    most: u64,
) -> *mut jitney_error {
    guard(|| {
        let limit = match limit {
            JITNEY_LIMIT_MODULE_BYTES => Limit::ModuleBytes,
            JITNEY_LIMIT_SECTIONS => Limit::Sections,
            JITNEY_LIMIT_SYMBOLS => Limit::Symbols,
            JITNEY_LIMIT_ALIGNMENT => Limit::Alignment,
            JITNEY_LIMIT_NESTING => Limit::Nesting,
            JITNEY_LIMIT_SESSION_BYTES => Limit::SessionBytes,
            _ => return Err(error!(InvalidArgument, "{limit} is not a JITNEY_LIMIT_ value")),
        };
        // SAFETY: the API's contract.
        unsafe { required_mut(options, "options") }?.0.limits.set(limit, most);
        Ok(())
    })
}

/// Has a new process compile each IR module as it is added, so that the session itself never parses IR. `program` is
/// "jitney" or a path to it, and may have LLVM where this library has none. NULL, the default, means no helper.
///
/// A module that takes more `milliseconds` fails with `JITNEY_ERROR_TIMED_OUT`. One that takes more `bytes` of memory or
/// crashes LLVM fails with `JITNEY_ERROR_COMPILE_FAILED`. For either number, 0 means no limit. Modules are compiled as by
/// `jitney_session_compile`, but never cached. A swappable or inlinable module is refused, as are a transform and the
/// hooks on optimized IR and on assembly.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_compile_helper(
    options: *mut jitney_session_options,
    program: *const c_char,
    milliseconds: u64,
    bytes: u64,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let (options, program) = unsafe { (required_mut(options, "options")?, string(program, "program").ok()) };
        let time = if milliseconds == 0 { Duration::MAX } else { Duration::from_millis(milliseconds) };
        let budget = Budget { time, bytes: if bytes == 0 { u64::MAX } else { bytes } };
        options.0.helper = program.map(|program| Helper { program: program.into(), budget });
        Ok(())
    })
}

/// Sets whether linking and removal run the modules' IFUNC resolvers, constructors and destructors, as they do by
/// default. If not, none of a module's code runs until the host calls it, and an IFUNC must not be called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_session_options_set_constructors(
    options: *mut jitney_session_options,
    enabled: bool,
) -> *mut jitney_error {
    guard(|| {
        // SAFETY: the API's contract.
        let policies = &mut unsafe { required_mut(options, "options") }?.0.policies;
        (policies.runs_constructors, policies.runs_resolvers) = (enabled, enabled);
        Ok(())
    })
}
