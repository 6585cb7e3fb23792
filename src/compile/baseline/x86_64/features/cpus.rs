//! The features of each 64-bit CPU that LLVM has a name for, and of this one.

use super::Features;

/// Each row has a constant, its names, the CPU that it builds on, and what it adds.
macro_rules! cpus {
    ($($cpu:ident $($name:literal)+ = $base:ident [$($feature:ident)*],)*) => {
        $(const $cpu: Features = $base$(.with(Features::$feature))*;)*

        /// A CPU's features, and its tuning.
        pub fn named(name: &[u8]) -> Option<Features> {
            match name { $($($name)|+ => Some($cpu),)* _ => None }
        }
    };
}

const FIRST: Features = Features::NONE;

cpus! {
    // LLVM lets AVX-512 have its widest registers if no CPU in particular is named.
    X86_64 b"x86-64" b"generic" = FIRST [EVEX512],
    V2 b"x86-64-v2" b"nehalem" b"corei7" b"core_i7_sse4_2" = PENRYN [SSE42 POPCNT CRC32],
    V3 b"x86-64-v3" = V2 [AVX2 FMA F16C BMI BMI2 LZCNT MOVBE],
    V4 b"x86-64-v4" = V3 [AVX512CD AVX512BW AVX512DQ AVX512VL EVEX512 PREFERS_256_BITS],

    NOCONA b"nocona" = FIRST [SSE3 CX16],
    CORE2 b"core2" b"core_2_duo_ssse3" = NOCONA [SSSE3],
    PENRYN b"penryn" b"core_2_duo_sse4_1" = CORE2 [SSE41],
    WESTMERE b"westmere" b"core_aes_pclmulqdq" = V2 [PCLMUL],
    SANDY_BRIDGE b"sandybridge" b"corei7-avx" b"core_2nd_gen_avx" = WESTMERE [AVX],
    IVY_BRIDGE b"ivybridge" b"core-avx-i" b"core_3rd_gen_avx" = SANDY_BRIDGE [F16C RDRND],
    HASWELL b"haswell" b"core-avx2" b"core_4th_gen_avx" b"core_4th_gen_avx_tsx" = V3 [PCLMUL RDRND],
    BROADWELL b"broadwell" b"core_5th_gen_avx" b"core_5th_gen_avx_tsx" = HASWELL [ADX RDSEED],
    SKYLAKE b"skylake" = BROADWELL [AES],
    ALDER_LAKE b"alderlake" b"raptorlake" b"meteorlake" b"gracemont" = SKYLAKE [SHA GFNI VAES VPCLMULQDQ AVXVNNI],
    ARROW_LAKE b"arrowlake" b"sierraforest" b"grandridge" = ALDER_LAKE [AVXVNNIINT8 AVXIFMA AVXNECONVERT],
    LUNAR_LAKE b"lunarlake" b"arrowlake-s" b"arrowlake_s" b"pantherlake" b"wildcatlake" b"clearwaterforest"
        = ARROW_LAKE [SHA512 SM3 SM4 AVXVNNIINT16],
    NOVA_LAKE b"novalake" = LUNAR_LAKE [AVX10_2_512 EGPR NDD NF CCMP ZU PPX PUSH2POP2],

    KNIGHTS_LANDING b"knl" b"mic_avx512" = SKYLAKE [AVX512CD EVEX512],
    KNIGHTS_MILL b"knm" = KNIGHTS_LANDING [AVX512VPOPCNTDQ],
    SKYLAKE_SERVER b"skylake-avx512" b"skylake_avx512" b"skx"
        = KNIGHTS_LANDING [AVX512BW AVX512DQ AVX512VL PREFERS_256_BITS],
    CASCADE_LAKE b"cascadelake" = SKYLAKE_SERVER [AVX512VNNI],
    COOPER_LAKE b"cooperlake" = CASCADE_LAKE [AVX512BF16],
    CANNON_LAKE b"cannonlake" = SKYLAKE_SERVER [SHA AVX512IFMA AVX512VBMI],
    ICE_LAKE b"icelake-client" b"icelake_client" b"icelake-server" b"icelake_server" b"rocketlake" b"tigerlake"
        = CANNON_LAKE [GFNI VAES VPCLMULQDQ AVX512VBMI2 AVX512VNNI AVX512BITALG AVX512VPOPCNTDQ],
    SAPPHIRE_RAPIDS b"sapphirerapids" b"emeraldrapids" b"graniterapids" b"graniterapids-d" b"graniterapids_d"
        = ICE_LAKE [AVXVNNI AVX512BF16 AVX512FP16 AMX_TILE],
    DIAMOND_RAPIDS b"diamondrapids" = NOVA_LAKE [AMX_TILE PREFERS_256_BITS],

    BONNELL b"bonnell" b"atom" = CORE2 [MOVBE],
    SILVERMONT b"silvermont" b"slm" b"atom_sse4_2" = WESTMERE [MOVBE RDRND],
    GOLDMONT b"goldmont" b"goldmont-plus" b"goldmont_plus" b"atom_sse4_2_movbe" = SILVERMONT [AES SHA RDSEED],
    TREMONT b"tremont" = GOLDMONT [GFNI],

    K8 b"k8" b"athlon64" b"athlon-fx" b"opteron" = FIRST [],
    K8_SSE3 b"k8-sse3" b"athlon64-sse3" b"opteron-sse3" = K8 [SSE3],
    K10 b"amdfam10" b"barcelona" = NOCONA [SSE4A POPCNT LZCNT],
    BOBCAT b"btver1" = K10 [SSSE3],
    JAGUAR b"btver2" = SANDY_BRIDGE [SSE4A LZCNT MOVBE BMI AES F16C],
    BULLDOZER b"bdver1" = SANDY_BRIDGE [LZCNT AES XOP],
    PILEDRIVER b"bdver2" b"bdver3" = BULLDOZER [BMI TBM FMA F16C],
    EXCAVATOR b"bdver4" = PILEDRIVER [MOVBE BMI2 AVX2 RDRND],
    ZEN b"znver1" b"znver2" = SKYLAKE [SSE4A SHA],
    ZEN3 b"znver3" = ZEN [VAES VPCLMULQDQ],
    ZEN4 b"znver4" = ZEN3 [GFNI AVX512CD AVX512DQ AVX512VL AVX512IFMA AVX512VBMI AVX512VBMI2 AVX512VNNI AVX512BITALG
        AVX512VPOPCNTDQ AVX512BF16 EVEX512],
    ZEN5 b"znver5" = ZEN4 [AVXVNNI],
}

/// For a machine that has another CPU.
#[cfg(not(target_arch = "x86_64"))]
pub fn native() -> Features {
    Features::NONE
}

/// Those of the CPU that this runs on.
#[cfg(target_arch = "x86_64")]
pub fn native() -> Features {
    use std::sync::LazyLock;

    use crate::os::CPU_FEATURES;

    static NATIVE: LazyLock<Features> = LazyLock::new(|| {
        let present = CPU_FEATURES.iter().filter(|feature| (feature.is_present)());
        let listed = present.filter_map(|feature| Features::named(feature.name.to_bytes()));
        // A virtual machine may hide a feature and show one that implies it.
        let found = listed.fold(Features::NONE, |all, feature| all | feature.own_bit());
        let mut found = Features::EACH.iter().filter(|&&it| found.has(it)).fold(Features::NONE, |all, &it| all | it);
        let unlisted = [
            (Features::CRC32, found.has(Features::SSE42)),
            (Features::RDRND, is_x86_feature_detected!("rdrand")),
            (Features::RDSEED, is_x86_feature_detected!("rdseed")),
            (Features::EVEX512, found.has(Features::AVX512F)),
            (Features::AVX10_2_512, CPU_FEATURES.iter().any(|it| it.name == c"avx10.2" && (it.is_present)())),
            // Of the CPUs with AVX-512, AMD's have SSE4a, and LLVM tunes Intel's for narrower vectors.
            (Features::PREFERS_256_BITS, found.has(Features::AVX512VL) && !found.has(Features::SSE4A)),
        ];
        for (feature, _) in unlisted.into_iter().filter(|&(_, is_present)| is_present) {
            found = found | feature;
        }
        found
    });
    *NATIVE
}
