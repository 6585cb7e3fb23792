//! Outline atomics, such as `__aarch64_ldadd4_acq_rel`.
//!
//! Compilers call these by default, so that one program can use LSE's instructions where the CPU has them, and a loop of
//! exclusive loads and stores where not. They are only in `libgcc.a`, so no process exports them. Those test the CPU
//! on each call. Here each has both forms, and the look-up of its name chooses.

use std::arch::{is_aarch64_feature_detected, naked_asm};

/// In the order of [`table`].
const ORDERINGS: [&str; 5] = ["relax", "acq", "rel", "acq_rel", "sync"];
const OPERATIONS: [&str; 6] = ["cas", "swp", "ldadd", "ldclr", "ldeor", "ldset"];
const SIZES: [&str; 5] = ["1", "2", "4", "8", "16"];
/// Only `cas` has the last size.
const PER_ORDERING: usize = 4 * OPERATIONS.len() + 1;
const ENTRY_SIZE: usize = 64;
const LOOP_OFFSET: usize = 16;

/// Takes a name without its prefix.
pub fn find(name: &str) -> Option<u64> {
    let position = |list: &[&str], word| list.iter().position(|&it| it == word);
    let (name, ordering) = name.split_once('_')?;
    let (operation, size) = name.split_at(name.find(|it: char| it.is_ascii_digit())?);
    let within = position(&SIZES, size)? * OPERATIONS.len() + position(&OPERATIONS, operation)?;
    let entry = position(&ORDERINGS, ordering)? * PER_ORDERING + Some(within).filter(|&it| it < PER_ORDERING)?;
    let form = if is_aarch64_feature_detected!("lse") { 0 } else { LOOP_OFFSET };
    Some(((table as *const () as usize).next_multiple_of(ENTRY_SIZE) + entry * ENTRY_SIZE + form) as u64)
}

/// In the macros, `a` and `l` are the letters for acquire and release, `s` the suffix for a size, and `r` is `w` or `x`.
#[unsafe(naked)]
extern "C" fn table() {
    naked_asm!(
        r"
        .arch_extension lse
        .macro jitney_entry single:vararg
            .balign {entry_size}
            hint 34
            \single
            ret
            .balign {loop_offset}
            hint 34
        .endm
        .macro jitney_return fence
            .if \fence
            dmb ish
            .endif
            ret
        .endm
        .macro jitney_update name, combine, a, l, fence, s, r
            jitney_entry \name\a\l\s \r\()0, \r\()0, [x1]
            mov x16, x0
        2:  ld\a\()xr\s \r\()0, [x1]
            .ifc \name, swp
            mov x17, x16
            .else
            \combine x17, x0, x16
            .endif
            st\l\()xr\s w15, \r\()17, [x1]
            cbnz w15, 2b
            jitney_return \fence
        .endm
        .macro jitney_size bits, a, l, fence, s, r
            jitney_entry cas\a\l\s \r\()0, \r\()1, [x2]
            ubfx x16, x0, 0, \bits
        2:  ld\a\()xr\s \r\()0, [x2]
            cmp x0, x16
            b.ne 3f
            st\l\()xr\s w17, \r\()1, [x2]
            cbnz w17, 2b
        3:  jitney_return \fence
            jitney_update swp, , \a, \l, \fence, \s, \r
            jitney_update ldadd, add, \a, \l, \fence, \s, \r
            jitney_update ldclr, bic, \a, \l, \fence, \s, \r
            jitney_update ldeor, eor, \a, \l, \fence, \s, \r
            jitney_update ldset, orr, \a, \l, \fence, \s, \r
        .endm
        .macro jitney_ordering a, l, fence
            jitney_size 8, \a, \l, \fence, b, w
            jitney_size 16, \a, \l, \fence, h, w
            jitney_size 32, \a, \l, \fence, , w
            jitney_size 64, \a, \l, \fence, , x
            jitney_entry casp\a\l x0, x1, x2, x3, [x4]
            mov x16, x0
            mov x17, x1
        2:  ld\a\()xp x0, x1, [x4]
            cmp x0, x16
            ccmp x1, x17, 0, eq
            // Only a store that succeeds shows that the pair was read as one, so a mismatch is written back.
            csel x14, x2, x0, eq
            csel x15, x3, x1, eq
            st\l\()xp w13, x14, x15, [x4]
            cbnz w13, 2b
            jitney_return \fence
        .endm
        .cfi_startproc
        jitney_ordering , , 0
        jitney_ordering a, , 0
        jitney_ordering , l, 0
        jitney_ordering a, l, 0
        jitney_ordering a, l, 1
        .cfi_endproc
        .arch_extension nolse",
        entry_size = const ENTRY_SIZE,
        loop_offset = const LOOP_OFFSET,
    )
}
