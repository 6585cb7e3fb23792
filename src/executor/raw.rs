//! Calling, reading and writing whatever a host or controller names by address.

use std::ffi::{CString, c_int};
use std::sync::Mutex;

use super::{cpu, program};
use crate::os::{self, lock};

/// Calls a function with the parameters that the C library gives to `main`.
///
/// # Safety
/// `function` is zero, or code that takes those parameters or the first few.
pub unsafe fn call_as_main(function: u64, arguments: &[CString]) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { call_with(function, keep(arguments)) }
}

/// The same, but no arguments mean the process's own, which a shared library's constructors get too.
///
/// # Safety
/// As above.
pub unsafe fn call_as_constructor(function: u64, arguments: &[CString]) {
    let own = os::arguments().filter(|_| arguments.is_empty());
    // SAFETY: the caller's promise.
    unsafe { call_with(function, own.unwrap_or_else(|| keep(arguments))) };
}

unsafe fn call_with(function: u64, (count, vector): (c_int, usize)) -> c_int {
    // SAFETY: the caller's promise.
    let call = || unsafe { cpu::call_at_boundary(count as usize, vector, os::environment(), function) };
    if function == 0 { 0 } else { program::run_entry(call) }
}

/// A writable `argc` and `argv`. Programs read them as late as `exit`, so none is ever freed. The last is given again
/// while it says the same, so a program's constructors and `main` have one.
fn keep(arguments: &[CString]) -> (c_int, usize) {
    static KEPT: Mutex<Vec<StringsAndPointers>> = Mutex::new(Vec::new());
    type StringsAndPointers = (Vec<Vec<u8>>, Vec<usize>);
    let pointers_to = |strings: &[Vec<u8>]| strings.iter().map(|text| text.as_ptr() as usize).chain([0]).collect();
    let strings: Vec<Vec<u8>> = arguments.iter().map(|text| text.as_bytes_with_nul().to_vec()).collect();
    let mut kept = lock(&KEPT);
    if !kept.last().is_some_and(|last| last.0 == strings && last.1 == pointers_to(&last.0)) {
        let pointers: Vec<usize> = pointers_to(&strings);
        kept.push((strings, pointers));
    }
    let last = kept.len() - 1;
    let (_, pointers) = &mut kept[last];
    (arguments.len() as c_int, pointers.as_mut_ptr() as usize)
}

/// # Safety
/// `function` is zero, or code that takes one `int` or nothing.
pub unsafe fn call_with_int(function: u64, argument: c_int) -> c_int {
    // SAFETY: the caller's promise.
    let function = unsafe { std::mem::transmute::<u64, Option<extern "C" fn(c_int) -> c_int>>(function) };
    function.map_or(0, |function| program::as_program(|| function(argument)))
}

/// An exception that leaves the function ends the program, as one that leaves a thread does.
///
/// # Safety
/// `function` is code that takes this pointer.
pub unsafe fn call_with_pointer(function: u64, pointer: usize) {
    // SAFETY: the caller's promise.
    program::as_program(|| unsafe { cpu::call_at_boundary(pointer, 0, std::ptr::null_mut(), function) });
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

/// # Safety
/// The range is writable, and used by nothing else for the lifetime.
pub unsafe fn zeroed<'a>(range: std::ops::Range<u64>) -> &'a mut [u8] {
    let start = range.start.max(1) as *mut u8;
    let size = (range.end - range.start) as usize;
    // SAFETY: the caller's promise.
    unsafe {
        start.write_bytes(0, size);
        std::slice::from_raw_parts_mut(start, size)
    }
}
