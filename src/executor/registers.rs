//! Calling Rust from places where the caller expects every register to survive, on x86-64.

use std::arch::naked_asm;
use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::os::SavedErrno;

/// Takes the address of a stub's record, whose second word it is, and says where the call is to go.
pub type Reentry = unsafe extern "C" fn(record: u64) -> u64;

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
pub fn reentry_function() -> u64 {
    extern "C" fn ask(record: &[Reentry; 2]) -> u64 {
        let _errno = SavedErrno::new();
        // SAFETY: the function is the one for this record.
        unsafe { record[1](std::ptr::from_ref(record) as u64) }
    }
    #[unsafe(naked)]
    extern "C" fn reenter() {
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
            ask = sym ask,
            call_preserving = sym call_preserving,
            options(att_syntax),
        )
    }
    prepare();
    reenter as *const () as u64
}

/// Takes three arguments, a record that begins with this function, and the address that it returns to.
pub type WithCaller<Record> = unsafe extern "C-unwind" fn(u64, u64, u64, &Record, u64) -> u64;

/// Goes on to the [`WithCaller`] of the record in its fourth argument.
#[unsafe(naked)]
pub extern "C" fn pass_caller() {
    naked_asm!(".cfi_startproc", "mov (%rsp), %r8", "jmp *(%rcx)", ".cfi_endproc", options(att_syntax))
}

/// Ends the process with `SIGILL`.
#[unsafe(naked)]
pub extern "C" fn trap() {
    naked_asm!(".cfi_startproc", "ud2", ".cfi_endproc")
}
