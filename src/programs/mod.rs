//! The programs `jitney` and `jitney-executor`, but for what must be in an executable, which is in `bin/`.
//!
//! To Cargo a program is a user of the library like any other. So their code is on this side, where the layers can be
//! private, and this module shows `bin/` the little that it needs. It is no part of the API.

pub mod command;
mod compile;
mod exec;
pub mod executor;
mod reading;
mod run;

use std::cell::UnsafeCell;
use std::ffi::{CString, OsString, c_int};
use std::os::unix::ffi::OsStringExt;
use std::thread::LocalKey;

use crate::error::Result;
use crate::executor::donate_thread_storage;
use crate::executor::stacks::{self, RESERVE_SIZE};

/// Where the stand-ins go.
pub mod targets {
    pub use crate::executor::program::{allocator, loader, side};
    pub use crate::executor::stacks;
}

/// The exit status of Jitney's own failures, which few programs use for theirs.
const FAILURE: c_int = 125;

/// Room for modules' thread-locals. A program that declares it must make its threads through `stacks.rs`.
#[repr(C, align(64))]
pub struct ThreadReserve(UnsafeCell<[u8; RESERVE_SIZE]>);

impl ThreadReserve {
    /// For a `const` thread-local.
    #[allow(clippy::new_without_default)]
    pub const fn new() -> ThreadReserve {
        let mut bytes = [0; RESERVE_SIZE];
        // This makes the linker give it an image.
        bytes[0] = 1;
        ThreadReserve(UnsafeCell::new(bytes))
    }

    fn donate(reserve: &'static LocalKey<ThreadReserve>) -> Result<()> {
        stacks::prepare();
        let start = reserve.with(|reserve| reserve.0.get() as u64);
        // SAFETY: nothing else can reach the bytes.
        unsafe { donate_thread_storage(start..start + RESERVE_SIZE as u64) }
    }
}

/// Arguments come from C strings, so none has a zero byte.
fn c_string(argument: OsString) -> CString {
    CString::new(argument.into_vec()).unwrap_or_default()
}
