//! The stand-ins that depend on their caller's address or registers, on AArch64. `hint 34` is `bti c`.

use jitney::programs::targets::{allocator, loader};

macro_rules! export_allocation_functions {
    ($($name:ident: $form:expr,)*) => {
        #[allow(non_camel_case_types)]
        enum Position { $($name),* }
        $(export!(
            $name,
            [
                "hint 34",
                "mov x3, {position}",
                "mov x4, x30",
                "adrp x16, {targets} + 8 * {position}",
                "add x16, x16, :lo12:{targets} + 8 * {position}",
                "ldar x16, [x16]",
                "br x16"
            ],
            position = const Position::$name as usize,
            targets = sym allocator::TARGETS
        );)*
    };
}
jitney::with_allocation_functions!(export_allocation_functions);

export!(dladdr, ["hint 34", "b {}"], sym loader::dladdr);
export!(dlerror, ["hint 34", "b {}"], sym loader::dlerror);
export!(dl_iterate_phdr, ["hint 34", "b {}"], sym loader::dl_iterate_phdr);
export!(
    dlsym,
    [
        "hint 34",
        "mov x2, x30", // the caller
        "stp x0, x1, [sp, -32]!; .cfi_def_cfa_offset 32",
        "str x30, [sp, 16]; .cfi_offset x30, -16",
        "bl {}",
        "mov x16, x1", // `Answer::loaders`
        "ldr x30, [sp, 16]; .cfi_restore x30",
        "ldp x2, x1, [sp], 32; .cfi_def_cfa_offset 0",
        "cbz x16, 2f",
        "mov x0, x2",
        "br x16",
        "2: ret"
    ],
    sym loader::answer_dlsym
);
