//! LLVM's ORC C API on Jitney's session. It translates, and selects ORC's policies.
//!
//! | ORC | Here |
//! |---|---|
//! | LLJIT, ExecutionSession and the two transform layers | one [`jit::Jit`] around a session and its tiers |
//! | JITDylib | a library |
//! | ResourceTracker | a list of modules |
//! | MaterializationUnit | symbols with a materializer |
//! | MaterializationResponsibility | a materialization |
//!
//! LLVM's headers document each function, and are "the API's contract" in the `SAFETY` comments. A parameter's type
//! says who owns it: a `Box` or a [`pool::Name`] changes hands, and a reference does not. A `&'static` is to something
//! that its JIT owns, and so really lasts until that is disposed of, as the contract has it.
//!
//! One library serves every major version. It exports the functions of all, and where a function's parameters have
//! changed, it reads only those that the host's version has.

#![allow(non_snake_case)]

mod buffer;
mod dump;
mod dylib;
mod error;
mod generator;
mod host;
mod ir;
mod jit;
mod layer;
mod lazy;
mod listener;
mod lookup;
mod memory;
mod pool;
mod responsibility;
mod symbols;
mod target;
mod tracker;
mod unit;

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;

/// A pointer of the host's, which it lets any thread use.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Opaque(*mut c_void);

// SAFETY: the API's contract.
unsafe impl Send for Opaque {}
// SAFETY: as above.
unsafe impl Sync for Opaque {}

/// Where a result goes.
type Out<'a, T> = &'a mut MaybeUninit<T>;

/// A C string that lasts for the call.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    fn get(&self) -> &CStr {
        // SAFETY: only hosts make these, and by the API's contract.
        if self.0.is_null() { c"" } else { unsafe { CStr::from_ptr(self.0) } }
    }
}

/// Takes the elements of an array, but not its memory.
///
/// # Safety
/// It has `count` elements, which the caller gives up.
unsafe fn take_all<T>(array: *const T, count: usize) -> Vec<T> {
    // SAFETY: the caller's promise.
    (0..count).map(|index| unsafe { array.add(index).read() }).collect()
}
