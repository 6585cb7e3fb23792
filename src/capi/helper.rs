use std::ffi::{c_char, c_int};

use super::arguments::string;
use crate::compile::{Helper, rewrite, serve_as_optimizer};
use crate::error::{catch, error};

/// Not for hosts. Jitney starts `bin/jitney` of its install to optimize hot code, and to have LLVM read unknown IR. An install
/// that is short of room, such as Python's wheel, has a program there that only passes its two arguments to this, and exits
/// with the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitney_helper_main(task: *const c_char, llvm_major: u32) -> c_int {
    // SAFETY: the API's contract.
    let outcome = catch(|| match unsafe { string(task, "task") }?.to_bytes() {
        b"optimize" => serve_as_optimizer(llvm_major),
        b"rewrite" => rewrite::serve(llvm_major),
        _ => Err(error!(InvalidArgument, "the task is neither 'optimize' nor 'rewrite'")),
    });
    let Err(failure) = outcome else { return 0 };
    eprintln!("jitney: {failure}");
    Helper::status_for(failure.code()).unwrap_or(1)
}
