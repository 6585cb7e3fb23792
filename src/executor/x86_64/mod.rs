//! The executor's own machine code, on x86-64. Most of it calls Rust where the caller expects every register to survive.

use std::arch::naked_asm;
use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::ffi::{CStr, c_char, c_int};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};

use super::program::libraries::{MOST_SWITCHES, SWITCHES};
use super::{boundary, upcall};

/// The first version of glibc on this CPU, which every later one still has.
pub const FIRST_GLIBC: &CStr = c"GLIBC_2.2.5";

/// What `xsave` is to save: x87, SSE, AVX, AVX-512 and APX. AMX's tiles would take 8 KiB more of a small stack.
const COMPONENTS: u32 = 0x800ff;

/// The bytes that `xsave` writes, or zero if the CPU has only `fxsave`.
static XSAVE_SIZE: AtomicU64 = AtomicU64::new(0);

/// Must come before any use of [`call_preserving`].
pub fn prepare() {
    static MEASURED: Once = Once::new();
    MEASURED.call_once(|| {
        const OS_ENABLED_XSAVE: u32 = 1 << 27;
        if __cpuid(1).ecx & OS_ENABLED_XSAVE != 0 {
            const LEGACY_AREA_AND_HEADER: u32 = 576;
            let present = __cpuid_count(0xd, 0).eax & COMPONENTS;
            let extended = (2..u32::BITS).filter(|bit| present >> bit & 1 != 0).map(|bit| __cpuid_count(0xd, bit));
            let size = extended.map(|it| it.ebx + it.eax).fold(LEGACY_AREA_AND_HEADER, u32::max);
            XSAVE_SIZE.store(size.into(), Ordering::Relaxed);
        }
    });
}

/// Calls the function in %rax with %rdi and %rsi, and changes only %rax, to its result. The stack need not be aligned.
#[unsafe(naked)]
pub extern "C" fn call_preserving() {
    naked_asm!(
        ".cfi_startproc",
        "push %rbp",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_offset %rbp, -16",
        "mov %rsp, %rbp",
        ".cfi_def_cfa_register %rbp",
        ".irp register, rbx, r12, rdi, rsi, rcx, rdx, r8, r9, r10, r11",
        "push %\\register",
        ".endr",
        ".cfi_offset %rbx, -24",
        ".cfi_offset %r12, -32",
        "mov %rax, %rbx",
        "mov {xsave_size}(%rip), %r12",
        "sub %r12, %rsp",
        "sub $576, %rsp",
        "and $-64, %rsp",
        ".irp offset, 512, 520, 528, 536, 544, 552, 560, 568", // `xrstor` needs a clean header
        "movq $0, \\offset(%rsp)",
        ".endr",
        "fxsave (%rsp)",
        "mov ${components}, %eax",
        "xor %edx, %edx",
        "test %r12, %r12",
        "jz 3f",
        "xsave (%rsp)",
        "3: call *%rbx",
        "mov %rax, %rbx",
        "fxrstor (%rsp)",
        "mov ${components}, %eax",
        "xor %edx, %edx",
        "test %r12, %r12",
        "jz 4f",
        "xrstor (%rsp)",
        "4: mov %rbx, %rax",
        "lea -80(%rbp), %rsp",
        ".irp register, r11, r10, r9, r8, rdx, rcx, rsi, rdi, r12, rbx, rbp",
        "pop %\\register",
        ".endr",
        ".cfi_def_cfa %rsp, 8",
        "ret",
        ".cfi_endproc",
        components = const COMPONENTS,
        xsave_size = sym XSAVE_SIZE,
        options(att_syntax),
    )
}

/// What an unresolved stub jumps to, with its record in %r11.
#[unsafe(naked)]
pub extern "C" fn reenter() {
    naked_asm!(
        ".cfi_startproc",
        "push %rax",
        "push %rdi",
        ".cfi_adjust_cfa_offset 16",
        "mov %r11, %rdi",
        "lea {ask}(%rip), %rax",
        "call {call_preserving}",
        "mov %rax, %r11",
        "pop %rdi",
        "pop %rax",
        ".cfi_adjust_cfa_offset -16",
        "jmp *%r11",
        ".cfi_endproc",
        ask = sym upcall::ask,
        call_preserving = sym call_preserving,
        options(att_syntax),
    )
}

/// Goes on to the [`super::WithCaller`] of the record in its fourth argument.
#[unsafe(naked)]
pub extern "C" fn pass_caller() {
    naked_asm!(".cfi_startproc", "mov (%rsp), %r8", "jmp *(%rcx)", ".cfi_endproc", options(att_syntax))
}

/// Ends the process with `SIGILL`.
#[unsafe(naked)]
pub extern "C" fn trap() {
    naked_asm!(".cfi_startproc", "ud2", ".cfi_endproc")
}

/// See [`super::Upcalls::notify`].
#[unsafe(naked)]
pub extern "C" fn notify_preserving() {
    naked_asm!(
        ".cfi_startproc",
        "lea {notify}(%rip), %rax",
        "jmp {call_preserving}",
        ".cfi_endproc",
        notify = sym upcall::notify,
        call_preserving = sym call_preserving,
        options(att_syntax),
    )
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
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call rcx",
        "pop rcx",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_endproc",
        personality = sym boundary::personality,
    )
}

pub const SWITCH_CODE_SIZE: u64 = 16;

/// A stub for each of [`SWITCHES`].
#[unsafe(naked)]
pub extern "C" fn switch_code() {
    naked_asm!(
        ".cfi_startproc",
        ".set .Lswitch, 0",
        ".rept {count}",
        "endbr64",
        "mov {switches} + 8 * .Lswitch(%rip), %r11",
        "jmp *(%r11)",
        "int3; int3", // to `SWITCH_CODE_SIZE`
        ".set .Lswitch, .Lswitch + 1",
        ".endr",
        ".cfi_endproc",
        count = const MOST_SWITCHES,
        switches = sym SWITCHES,
        options(att_syntax),
    )
}

/// See [`super::Helpers::resolver_arguments`].
pub fn resolver_arguments() -> u64 {
    0
}

/// Helpers that are only in `libgcc.a` or `libc_nonshared.a`, of which Jitney has a copy like any other program.
pub fn find_static_helper(name: &CStr) -> Option<u64> {
    unsafe extern "C" {
        static __stack_chk_fail: u8;
        static __cpu_model: u8;
        static __cpu_features2: u8;
        static __cpu_indicator_init: u8;
    }
    match name.to_bytes() {
        b"__stack_chk_fail_local" => Some(&raw const __stack_chk_fail as u64),
        b"__cpu_model" => Some(&raw const __cpu_model as u64),
        b"__cpu_features2" => Some(&raw const __cpu_features2 as u64),
        b"__cpu_indicator_init" => Some(&raw const __cpu_indicator_init as u64),
        _ => None,
    }
}
