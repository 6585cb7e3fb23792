//! Checked conversions of the pointers that hosts pass.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use crate::engine::live_objects;
use crate::error::{Error, Result, error};

#[cold]
pub fn null(name: &str) -> Error {
    error!(InvalidArgument, "the argument '{name}' is NULL")
}

/// # Safety
/// The pointer is null or valid for the lifetime.
pub unsafe fn required<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_ref() }.ok_or_else(|| null(name))
}

/// # Safety
/// The pointer is null, or valid and used by nothing else for the lifetime.
pub unsafe fn required_mut<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_mut() }.ok_or_else(|| null(name))
}

/// Somewhere to put a result. Get it before doing the work, so that a null one changes nothing.
///
/// # Safety
/// The pointer is null or writable for the lifetime.
pub unsafe fn output<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: the caller's promise.
    unsafe { required_mut(pointer.cast(), name) }
}

/// # Safety
/// The pointer is null or a C string for the lifetime.
pub unsafe fn string<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    if pointer.is_null() {
        return Err(null(name));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(pointer) })
}

/// An empty array may be null.
///
/// # Safety
/// The pointer is null or has `count` elements for the lifetime.
pub unsafe fn array<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if pointer.is_null() => Err(null(name)),
        _ if std::alloc::Layout::array::<T>(count).is_err() => {
            Err(error!(InvalidArgument, "the argument '{name}' cannot have {count} elements"))
        }
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { std::slice::from_raw_parts(pointer, count) }),
    }
}

/// Gives a value to the host.
pub fn give<T>(value: T) -> *mut T {
    live_objects::count::<T>(1);
    Box::into_raw(Box::new(value))
}

/// # Safety
/// The pointer is null, or came from [`give`] and is not used again.
pub unsafe fn take_back<T>(pointer: *mut T) -> Option<Box<T>> {
    if pointer.is_null() {
        return None;
    }
    live_objects::count::<T>(-1);
    // SAFETY: the caller's promise.
    Some(unsafe { Box::from_raw(pointer) })
}
