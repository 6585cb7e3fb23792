//! The executor's own machine code, on AArch64. Most of it calls Rust where the caller expects every register to survive.
//!
//! `hint 34` is `bti c`, which lets a function be called through a pointer even if Jitney's pages are guarded.

mod atomics;
mod multiversioning;

use std::arch::{is_aarch64_feature_detected, naked_asm};
use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::program::libraries::{MOST_SWITCHES, SWITCHES};
use super::{boundary, upcall};

/// The first version of glibc on this CPU, which every later one still has.
pub const FIRST_GLIBC: &CStr = c"GLIBC_2.17";

static HAS_SVE: AtomicBool = AtomicBool::new(false);

/// Must come before any use of [`call_preserving`].
pub fn prepare() {
    HAS_SVE.store(is_aarch64_feature_detected!("sve"), Ordering::Relaxed);
}

macro_rules! each_predicate {
    () => {
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15; "
    };
}

macro_rules! each_vector {
    () => {
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, \
        16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31; "
    };
}

/// Calls the function in x17 with x0 and x1. It changes only x0, to the result, x17 and the link register.
#[unsafe(naked)]
pub extern "C" fn call_preserving() {
    naked_asm!(
        ".arch_extension sve",
        ".cfi_startproc",
        "stp x29, x30, [sp, -176]!",
        ".cfi_def_cfa_offset 176; .cfi_offset x29, -176; .cfi_offset x30, -168",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        ".irp n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 18",
        "str x\\n, [x29, 8 + 8 * \\n]",
        ".endr",
        "mrs x9, nzcv; mrs x10, fpsr",
        "stp x9, x10, [x29, 160]",
        "adrp x9, {has_sve}",
        "ldrb w9, [x9, :lo12:{has_sve}]",
        "cbnz w9, 2f",
        "sub sp, sp, 512",
        concat!(each_vector!(), "str q\\n, [sp, 16 * \\n]; .endr"),
        "blr x17",
        concat!(each_vector!(), "ldr q\\n, [sp, 16 * \\n]; .endr"),
        "b 3f",
        // The sixteen predicates take as much room as two vectors.
        "2: addvl sp, sp, -32; addvl sp, sp, -2",
        concat!(each_predicate!(), "str p\\n, [sp, \\n, mul vl]; .endr"),
        concat!(each_vector!(), "str z\\n, [sp, 2 + \\n, mul vl]; .endr"),
        "blr x17",
        concat!(each_predicate!(), "ldr p\\n, [sp, \\n, mul vl]; .endr"),
        concat!(each_vector!(), "ldr z\\n, [sp, 2 + \\n, mul vl]; .endr"),
        "3: ldp x9, x10, [x29, 160]",
        "msr nzcv, x9; msr fpsr, x10",
        ".irp n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 18",
        "ldr x\\n, [x29, 8 + 8 * \\n]",
        ".endr",
        "mov sp, x29",
        "ldp x29, x30, [sp], 176",
        ".cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
        ".arch_extension nosve",
        has_sve = sym HAS_SVE,
    )
}

/// What an unresolved stub jumps to, with its record in x16.
#[unsafe(naked)]
pub extern "C" fn reenter() {
    naked_asm!(
        ".cfi_startproc",
        "hint 34",
        "stp x0, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -8",
        "mov x0, x16",
        "adrp x17, {ask}; add x17, x17, :lo12:{ask}",
        "bl {call_preserving}",
        "mov x17, x0",
        "ldp x0, x30, [sp], 16; .cfi_def_cfa_offset 0; .cfi_restore x30",
        "br x17",
        ".cfi_endproc",
        ask = sym upcall::ask,
        call_preserving = sym call_preserving,
    )
}

/// See [`super::Upcalls::notify`].
#[unsafe(naked)]
pub extern "C" fn notify_preserving() {
    naked_asm!(
        ".cfi_startproc",
        "hint 34",
        "adrp x17, {notify}; add x17, x17, :lo12:{notify}",
        "b {call_preserving}",
        ".cfi_endproc",
        notify = sym upcall::notify,
        call_preserving = sym call_preserving,
    )
}

/// Goes on to the [`super::WithCaller`] of the record in its fourth argument.
#[unsafe(naked)]
pub extern "C" fn pass_caller() {
    naked_asm!(".cfi_startproc", "hint 34", "mov x4, x30", "ldr x17, [x3]", "br x17", ".cfi_endproc")
}

/// Ends the process with `SIGILL`.
#[unsafe(naked)]
pub extern "C" fn trap() {
    naked_asm!(".cfi_startproc", "hint 34", "udf 0", ".cfi_endproc")
}

/// Calls from a frame that no exception passes; see `boundary.rs`.
///
/// # Safety
/// `function` is code that takes the other parameters, or the first few.
#[unsafe(naked)]
pub unsafe extern "C-unwind" fn call_at_boundary(
    first: usize,
    argv: usize,
    environment: *mut *mut c_char,
    function: u64,
) -> c_int {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, {personality}", // a 32-bit relative address
        "hint 34",
        "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8",
        "mov x29, sp",
        "blr x3",
        "ldp x29, x30, [sp], 16; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
        personality = sym boundary::personality,
    )
}

pub const SWITCH_CODE_SIZE: u64 = 20;

/// A stub for each of [`SWITCHES`].
#[unsafe(naked)]
pub extern "C" fn switch_code() {
    naked_asm!(
        ".cfi_startproc",
        ".set .Lswitch, 0",
        ".rept {count}",
        "hint 34",
        "adrp x16, {switches} + 8 * .Lswitch",
        "ldr x16, [x16, :lo12:{switches} + 8 * .Lswitch]",
        "ldr x17, [x16]",
        "br x17",
        ".set .Lswitch, .Lswitch + 1",
        ".endr",
        ".cfi_endproc",
        count = const MOST_SWITCHES,
        switches = sym SWITCHES,
    )
}

/// See [`super::Helpers::resolver_arguments`]. They are glibc's: the kernel's first word of features with a flag, which
/// says that the second argument points to a size and both words.
pub fn resolver_arguments() -> u64 {
    static FEATURES: OnceLock<[u64; 3]> = OnceLock::new();
    static ARGUMENTS: OnceLock<[u64; 2]> = OnceLock::new();
    // SAFETY: no preconditions.
    let features =
        FEATURES.get_or_init(|| unsafe { [24, libc::getauxval(libc::AT_HWCAP), libc::getauxval(libc::AT_HWCAP2)] });
    ARGUMENTS.get_or_init(|| [features[1] | 1 << 62, features.as_ptr() as u64]).as_ptr() as u64
}

/// The helpers that are only in `libgcc.a`.
pub fn find_static_helper(name: &CStr) -> Option<u64> {
    let name = name.to_str().ok()?;
    multiversioning::find(name).or_else(|| atomics::find(name.strip_prefix("__aarch64_")?))
}
