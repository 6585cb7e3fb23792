//! The stand-ins that depend on their caller's address or registers, on x86-64.

use jitney::programs::targets::{allocator, loader};

macro_rules! export_allocation_functions {
    ($($name:ident: $form:expr,)*) => {
        #[allow(non_camel_case_types)]
        enum Position { $($name),* }
        $(export!(
            $name,
            ["mov ecx, {position}", "mov r8, [rsp]", "jmp [rip + {targets} + 8 * {position}]"],
            position = const Position::$name as usize,
            targets = sym allocator::TARGETS
        );)*
    };
}
jitney::with_allocation_functions!(export_allocation_functions);

export!(dladdr, ["jmp {}"], sym loader::dladdr);
export!(dlerror, ["jmp {}"], sym loader::dlerror);
export!(dl_iterate_phdr, ["jmp {}"], sym loader::dl_iterate_phdr);
export!(
    dlsym,
    [
        "mov rdx, [rsp]", // the caller
        "push rdi",
        "push rsi",
        "push rdx", // aligns the stack
        ".cfi_adjust_cfa_offset 24",
        "call {}",
        "pop rcx",
        "pop rsi",
        "pop rdi",
        ".cfi_adjust_cfa_offset -24",
        "test rdx, rdx", // `Answer::loaders`
        "jz 2f",
        "jmp rdx",
        "2: ret"
    ],
    sym loader::answer_dlsym
);
