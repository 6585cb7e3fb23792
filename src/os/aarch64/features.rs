//! AArch64's features, which the kernel lists in two words of the auxiliary vector.

use libc::{AT_HWCAP, AT_HWCAP2};

use crate::os::CpuFeature;

macro_rules! features {
    ($($word:ident: $($name:literal = $bit:literal)*;)*) => {
        &[$($(CpuFeature { name: $name, is_present: || has($word, $bit) },)*)*]
    };
}

/// Those beyond Armv8.0 that LLVM 14 knows. What virtual machines often hide, and compilers never use unasked, is left out.
pub static CPU_FEATURES: &[CpuFeature] = features! {
    AT_HWCAP: c"aes" = 3 c"sha2" = 6 c"crc" = 7 c"lse" = 8 c"fullfp16" = 9 c"rdm" = 12 c"jsconv" = 13
        c"complxnum" = 14 c"rcpc" = 15 c"sha3" = 17 c"sm4" = 19 c"dotprod" = 20 c"sve" = 22 c"fp16fml" = 23
        c"lse2" = 25 c"rcpc-immo" = 26 c"flagm" = 27;
    AT_HWCAP2: c"sve2" = 1 c"fptoint" = 8 c"i8mm" = 13 c"bf16" = 14 c"sme" = 23 c"mops" = 43;
};

fn has(word: libc::c_ulong, bit: u32) -> bool {
    // SAFETY: no preconditions.
    unsafe { libc::getauxval(word) >> bit & 1 != 0 }
}
