//! x86-64's features, as `cpuid` reports them.

use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::sync::LazyLock;

use crate::os::CpuFeature;

macro_rules! features {
    ($($name:literal = $detected:tt)*; $($other:literal = $test:expr,)*) => {
        &[
            $(CpuFeature { name: $name, is_present: || is_x86_feature_detected!($detected) },)*
            $(CpuFeature { name: $other, is_present: || $test },)*
        ]
    };
}

/// Those beyond the first x86-64. What virtual machines often hide, and compilers never use unasked, is left out.
pub static CPU_FEATURES: &[CpuFeature] = features! {
    c"sse3" = "sse3" c"ssse3" = "ssse3" c"sse4.1" = "sse4.1" c"sse4.2" = "sse4.2" c"sse4a" = "sse4a"
    c"popcnt" = "popcnt" c"lzcnt" = "lzcnt" c"cx16" = "cmpxchg16b" c"movbe" = "movbe" c"adx" = "adx"
    c"bmi" = "bmi1" c"bmi2" = "bmi2" c"tbm" = "tbm"
    c"aes" = "aes" c"pclmul" = "pclmulqdq" c"sha" = "sha" c"gfni" = "gfni" c"vaes" = "vaes"
    c"sha512" = "sha512" c"sm3" = "sm3" c"sm4" = "sm4" c"vpclmulqdq" = "vpclmulqdq"
    c"avx" = "avx" c"avx2" = "avx2" c"fma" = "fma" c"f16c" = "f16c"
    c"avxvnni" = "avxvnni" c"avxvnniint8" = "avxvnniint8" c"avxvnniint16" = "avxvnniint16"
    c"avxifma" = "avxifma" c"avxneconvert" = "avxneconvert"
    c"avx512f" = "avx512f" c"avx512cd" = "avx512cd" c"avx512bw" = "avx512bw" c"avx512dq" = "avx512dq"
    c"avx512vl" = "avx512vl" c"avx512ifma" = "avx512ifma" c"avx512vbmi" = "avx512vbmi" c"avx512vbmi2" = "avx512vbmi2"
    c"avx512vnni" = "avx512vnni" c"avx512bitalg" = "avx512bitalg" c"avx512vpopcntdq" = "avx512vpopcntdq"
    c"avx512bf16" = "avx512bf16" c"avx512fp16" = "avx512fp16";
    c"xop" = *EXTENDED_LEAF & 1 << 11 != 0,
    c"fma4" = *EXTENDED_LEAF & 1 << 16 != 0,
    c"amx-tile" = has_leaf_7(0, 24),
    c"avx10.2" = has_leaf_7(1, 19) && __cpuid(0x24).ebx & 0xff >= 2,
    c"egpr" = has_apx(), c"ndd" = has_apx(), c"nf" = has_apx(), c"cf" = has_apx(), c"ccmp" = has_apx(),
    c"zu" = has_apx(), c"ppx" = has_apx(), c"push2pop2" = has_apx(),
};

/// Its %ecx. Leaves are read once, since a virtual machine traps `cpuid`.
static EXTENDED_LEAF: LazyLock<u32> = LazyLock::new(|| __cpuid(0x8000_0001).ecx);

fn has_apx() -> bool {
    has_leaf_7(1, 21)
}

/// A bit of %edx. Any CPU with AVX2 has the leaf.
fn has_leaf_7(subleaf: usize, bit: u32) -> bool {
    static SUBLEAVES: LazyLock<[u32; 2]> = LazyLock::new(|| [0, 1].map(|subleaf| __cpuid_count(7, subleaf).edx));
    is_x86_feature_detected!("avx2") && SUBLEAVES[subleaf] & 1 << bit != 0
}
