//! The extensions of x86-64 that code may use, under LLVM's names and with its rules.
//!
//! They must be LLVM's exactly, and not only safe, since code from the two compilers calls each other: the features decide
//! which registers a vector is passed in, and whether `llvm.fmuladd` rounds once or twice.

mod cpus;
mod target;

use std::ops::BitOr;

pub use self::target::Target;

/// A set of them. The empty one is the base instruction set, with SSE2.
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
pub struct Features(u128);

/// Each row has a constant, its names, and in brackets the earlier ones that it implies. The constant includes those, so
/// its own bit is its highest.
macro_rules! features {
    ($($(#[$doc:meta])* $flag:ident $($name:literal)* [$($implied:ident)*],)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Bit { $($flag,)* }

        impl Features {
            $($(#[$doc])* pub const $flag: Features = Features(1 << Bit::$flag as u32 $(| Features::$implied.0)*);)*

            const EACH: &[Features] = &[$(Features::$flag,)*];

            /// The feature that LLVM calls so, with all that it implies.
            pub fn named(name: &[u8]) -> Option<Features> {
                match name { $($($name => Some(Features::$flag),)*)* _ => None }
            }
        }
    };
}

features! {
    SSE3 b"sse3" [], SSSE3 b"ssse3" [SSE3], SSE41 b"sse4.1" [SSSE3], SSE42 b"sse4.2" [SSE41], SSE4A b"sse4a" [SSE3],
    POPCNT b"popcnt" [], LZCNT b"lzcnt" [], BMI b"bmi" [], BMI2 b"bmi2" [], TBM b"tbm" [], MOVBE b"movbe" [],
    ADX b"adx" [], CRC32 b"crc32" [], CX16 b"cx16" [], RDRND b"rdrnd" [], RDSEED b"rdseed" [],
    AES b"aes" [], PCLMUL b"pclmul" [], SHA b"sha" [], GFNI b"gfni" [],

    AVX b"avx" [SSE42], AVX2 b"avx2" [AVX], FMA b"fma" [AVX], F16C b"f16c" [AVX],
    FMA4 b"fma4" [AVX SSE4A], XOP b"xop" [FMA4],
    VAES b"vaes" [AES AVX2], VPCLMULQDQ b"vpclmulqdq" [PCLMUL AVX],
    SHA512 b"sha512" [AVX2], SM3 b"sm3" [AVX], SM4 b"sm4" [AVX2],
    AVXVNNI b"avxvnni" [AVX2], AVXVNNIINT8 b"avxvnniint8" [AVX2], AVXVNNIINT16 b"avxvnniint16" [AVX2],
    AVXIFMA b"avxifma" [AVX2], AVXNECONVERT b"avxneconvert" [AVX2],

    AVX512F b"avx512f" [AVX2 FMA F16C], AVX512CD b"avx512cd" [AVX512F], AVX512BW b"avx512bw" [AVX512F],
    AVX512DQ b"avx512dq" [AVX512F], AVX512VL b"avx512vl" [AVX512F], AVX512IFMA b"avx512ifma" [AVX512F],
    AVX512VBMI b"avx512vbmi" [AVX512BW], AVX512VBMI2 b"avx512vbmi2" [AVX512BW], AVX512VNNI b"avx512vnni" [AVX512F],
    AVX512BITALG b"avx512bitalg" [AVX512BW], AVX512VPOPCNTDQ b"avx512vpopcntdq" [AVX512F],
    AVX512VP2INTERSECT b"avx512vp2intersect" [AVX512F],
    AVX512BF16 b"avx512bf16" [AVX512BW], AVX512FP16 b"avx512fp16" [AVX512BW],
    /// Only under LLVM 18 to 21 can AVX-512 come without it, and so without its widest registers.
    EVEX512 b"evex512" [],
    AVX10_1 b"avx10.1" b"avx10.1-256" [AVX512CD AVX512DQ AVX512VL AVX512IFMA AVX512VBMI AVX512VBMI2 AVX512VNNI
        AVX512BITALG AVX512VPOPCNTDQ AVX512BF16 AVX512FP16],
    AVX10_1_512 b"avx10.1-512" [AVX10_1 EVEX512],
    AVX10_2 b"avx10.2" b"avx10.2-256" [AVX10_1], AVX10_2_512 b"avx10.2-512" [AVX10_2 AVX10_1_512],

    AMX_TILE b"amx-tile" [], EGPR b"egpr" [], NDD b"ndd" [], NF b"nf" [], CF b"cf" [], CCMP b"ccmp" [], ZU b"zu" [],
    PPX b"ppx" [], PUSH2POP2 b"push2pop2" [],

    /// Of the CPU that the code is tuned for: it slows down when it uses 512-bit registers.
    PREFERS_256_BITS b"prefer-256-bit" [],
    /// 512-bit vectors are legal types, so LLVM passes one in a %zmm register and not in two %ymm registers.
    ZMM [],
    /// `llvm.fmuladd` is `llvm.fma` for `float` and `double`, and for `half` if there is [`Features::AVX512FP16`].
    /// Otherwise it is a product and a sum. It may come without [`Features::FMA`].
    FUSED_MULADD [],
}

impl Features {
    pub const NONE: Features = Features(0);

    /// Whether it has all of these.
    #[inline]
    pub const fn has(self, wanted: Features) -> bool {
        self.0 & wanted.0 == wanted.0
    }

    /// What `|` gives, for constants.
    pub const fn with(self, more: Features) -> Features {
        Features(self.0 | more.0)
    }

    const fn without(self, others: Features) -> Features {
        Features(self.0 & !others.0)
    }

    /// Of one feature: it alone, without what it implies.
    const fn own_bit(self) -> Features {
        Features(1 << self.0.ilog2())
    }

    /// Of one feature: it, and those that imply it.
    fn dependents(self) -> Features {
        Features::EACH.iter().filter(|other| other.has(self)).fold(Features::NONE, |all, other| all | other.own_bit())
    }
}

impl BitOr for Features {
    type Output = Features;

    #[inline]
    fn bitor(self, other: Features) -> Features {
        self.with(other)
    }
}

/// What a list such as `+avx2,-fma` does to any set.
#[derive(Clone, Copy, Default)]
struct Changes {
    removed: Features,
    /// After the removal.
    added: Features,
}

impl Changes {
    /// A feature that is not known here is passed over.
    fn parse(list: &[u8]) -> Changes {
        let mut changes = Changes::default();
        for (is_added, feature) in list.split(|&byte| byte == b',').filter_map(Changes::parse_one) {
            if is_added {
                changes.added = changes.added | feature;
            } else {
                let gone = feature.dependents();
                changes = Changes { removed: changes.removed | gone, added: changes.added.without(gone) };
            }
        }
        changes
    }

    fn parse_one(change: &[u8]) -> Option<(bool, Features)> {
        let (&sign @ (b'+' | b'-'), name) = change.split_first()? else { return None };
        Some((sign == b'+', Features::named(name)?))
    }

    fn apply(self, features: Features) -> Features {
        features.without(self.removed) | self.added
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_follow_implications_in_order() {
        let after = |list: &str, start| Changes::parse(list.as_bytes()).apply(start);
        assert_eq!(after("+avx2,+unheard-of,", Features::BMI), Features::AVX2 | Features::BMI);
        assert_eq!(after("-fma", Features::AVX512VL), Features::AVX2 | Features::F16C);
        assert_eq!(after("+avx2,-sse4.2", Features::NONE), Features::SSE41);
        assert_eq!(after("-sse4.2,+avx", Features::AVX2), Features::AVX);
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn every_feature_that_an_object_can_list_is_known() {
        assert!(crate::os::CPU_FEATURES.iter().all(|it| Features::named(it.name.to_bytes()).is_some()));
    }
}
