//! Calling, reading and writing whatever a host or controller names by address.

use std::ffi::{CString, c_char, c_int};
use std::sync::Mutex;

use crate::os::{self, lock};

/// Calls a function with the parameters that the C library gives to `main` and to constructors.
///
/// # Safety
/// `function` is zero, or code that takes those parameters or the first few.
pub unsafe fn call_as_main(function: u64, arguments: &[CString]) -> c_int {
    /// Programs keep pointers to their arguments and read them as late as `exit`, so none is ever freed.
    /// The copies are writable, as a program's are.
    static KEPT: Mutex<Vec<StringsAndPointers>> = Mutex::new(Vec::new());
    type StringsAndPointers = (Vec<Vec<u8>>, Vec<usize>);
    static NONE: [usize; 1] = [0];
    let argv = if arguments.is_empty() {
        NONE.as_ptr().cast_mut()
    } else {
        let mut strings: Vec<Vec<u8>> = arguments.iter().map(|text| text.as_bytes_with_nul().to_vec()).collect();
        let pointers = strings.iter_mut().map(|text| text.as_mut_ptr() as usize).chain([0]).collect();
        lock(&KEPT).push_mut((strings, pointers)).1.as_mut_ptr()
    };
    // `pthread_exit` unwinds through the caller.
    type Main = extern "C-unwind" fn(c_int, *mut usize, *mut *mut c_char) -> c_int;
    // SAFETY: the caller's promise.
    let function = unsafe { std::mem::transmute::<u64, Option<Main>>(function) };
    function.map_or(0, |function| function(arguments.len() as c_int, argv, os::environment()))
}

/// # Safety
/// `function` is zero, or code that takes one `int` or nothing.
pub unsafe fn call_with_int(function: u64, argument: c_int) -> c_int {
    // SAFETY: the caller's promise.
    let function = unsafe { std::mem::transmute::<u64, Option<extern "C" fn(c_int) -> c_int>>(function) };
    function.map_or(0, |function| function(argument))
}

/// # Safety
/// The bytes are readable for the lifetime.
pub unsafe fn bytes_at<'a>(address: u64, size: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(address as *const u8, size) } }
}

/// # Safety
/// There is writable room at `address`.
pub unsafe fn write_bytes(address: u64, bytes: &[u8]) {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::copy(bytes.as_ptr(), address as *mut u8, bytes.len()) };
}
