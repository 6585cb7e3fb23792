//! Reading and writing memory, and calling functions.

use std::ffi::{CStr, CString};
use std::ops::Range;

use super::wrapper;
use crate::error::Result;
use crate::executor::wire::{Bytes, Decode, LARGEST_FRAME, names};
use crate::executor::{Bootstrap, raw, threads};
use crate::os::Forks;

/// One store for each value, so that running code sees a pointer change all at once.
fn write_values<T>(writes: Vec<(u64, T)>) {
    for (address, value) in writes {
        // SAFETY: the controller's word.
        unsafe { (address as *mut T).write_unaligned(value) };
    }
}

fn read_values<T>(addresses: Vec<u64>) -> Vec<T> {
    // SAFETY: the controller's word.
    addresses.into_iter().map(|address| unsafe { (address as *const T).read_unaligned() }).collect()
}

fn write_buffers(writes: Vec<(u64, Bytes)>) {
    for (address, bytes) in writes {
        // SAFETY: the controller's word.
        unsafe { raw::write_bytes(address, bytes.0) };
    }
}

/// Ranges whose bytes fit in a frame together.
struct Ranges(Vec<Range<u64>>);

impl Decode<'_> for Ranges {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let ranges = Vec::<Range<u64>>::decode(input)?;
        let total = ranges.iter().try_fold(0u64, |total, range| total.checked_add(range.end - range.start))?;
        (total < LARGEST_FRAME).then_some(Ranges(ranges))
    }
}

fn read_buffers(Ranges(ranges): Ranges) -> Vec<Bytes<'static>> {
    // SAFETY: the controller's word.
    ranges
        .into_iter()
        .map(|range| Bytes(unsafe { raw::bytes_at(range.start, (range.end - range.start) as usize) }))
        .collect()
}

fn read_strings(addresses: Vec<u64>) -> Vec<Bytes<'static>> {
    // SAFETY: the controller's word.
    addresses.into_iter().map(|address| Bytes(unsafe { CStr::from_ptr(address as _) }.to_bytes())).collect()
}

/// Dropped when `main` ends its thread. A program then ends with its last thread, but ours would never end.
struct ExitAfterOtherThreads;

impl Drop for ExitAfterOtherThreads {
    fn drop(&mut self) {
        threads::exit_after_the_others();
    }
}

fn run_as_main((function, arguments): (u64, Vec<CString>)) -> i64 {
    let forked = Forks::current().as_child;
    let unless_it_returns = ExitAfterOtherThreads;
    // SAFETY: the controller's word.
    let status = unsafe { raw::call_as_main(function, &arguments) };
    std::mem::forget(unless_it_returns);
    // A child that returns from `main` exits, as it does in a program.
    if Forks::current().as_child != forked {
        std::process::exit(status);
    }
    status.into()
}

fn run_as_int((function, argument): (u64, i32)) -> i32 {
    // SAFETY: the controller's word.
    unsafe { raw::call_with_int(function, argument) }
}

pub fn add(bootstrap: &mut Bootstrap) -> Result<()> {
    bootstrap.add_symbols(&[
        ("__llvm_orc_bootstrap_mem_write_uint8s_wrapper", wrapper!(write_values::<u8>)),
        ("__llvm_orc_bootstrap_mem_write_uint16s_wrapper", wrapper!(write_values::<u16>)),
        ("__llvm_orc_bootstrap_mem_write_uint32s_wrapper", wrapper!(write_values::<u32>)),
        (names::WRITE_WORDS, wrapper!(write_values::<u64>)),
        ("__llvm_orc_bootstrap_mem_write_pointers_wrapper", wrapper!(write_values::<u64>)),
        (names::WRITE_BUFFERS, wrapper!(write_buffers)),
        ("__llvm_orc_bootstrap_mem_read_uint8s_wrapper", wrapper!(read_values::<u8>)),
        ("__llvm_orc_bootstrap_mem_read_uint16s_wrapper", wrapper!(read_values::<u16>)),
        ("__llvm_orc_bootstrap_mem_read_uint32s_wrapper", wrapper!(read_values::<u32>)),
        ("__llvm_orc_bootstrap_mem_read_uint64s_wrapper", wrapper!(read_values::<u64>)),
        ("__llvm_orc_bootstrap_mem_read_pointers_wrapper", wrapper!(read_values::<u64>)),
        (names::READ_BUFFERS, wrapper!(read_buffers)),
        ("__llvm_orc_bootstrap_mem_read_strings_wrapper", wrapper!(read_strings)),
        (names::RUN_AS_MAIN, wrapper!(run_as_main)),
        (names::RUN_AS_VOID, wrapper!(|function| run_as_int((function, 0)))),
        (names::RUN_AS_INT, wrapper!(run_as_int)),
    ])
}
