//! What the resolvers of `target_clones` and `target_version` functions expect of the compiler's static library.
//!
//! Such a resolver calls an initialiser, and then tests the bits of `__aarch64_cpu_features`. Arm's System V ABI gives
//! those an order of their own. Here the word is filled before any code learns its address.

use std::sync::LazyLock;

/// For each bit in the ABI, the bit in which the kernel reports that feature.
const FROM_HWCAP: &[(u32, u32)] = &[
    (1, 27),  // flagm
    (3, 23),  // fp16fml
    (4, 20),  // dotprod
    (5, 19),  // sm4
    (6, 12),  // rdm
    (7, 8),   // lse
    (8, 0),   // fp
    (9, 1),   // simd
    (10, 7),  // crc
    (12, 6),  // sha2
    (13, 17), // sha3
    (15, 4),  // aes
    (16, 9),  // fp16
    (17, 24), // dit
    (18, 16), // dpb
    (20, 13), // jscvt
    (21, 14), // fcma
    (22, 15), // rcpc
    (23, 26), // rcpc2
    (30, 22), // sve
    (46, 29), // sb
    (49, 28), // ssbs
];
const FROM_HWCAP2: &[(u32, u32)] = &[
    (0, 16),  // rng
    (2, 7),   // flagm2
    (11, 34), // cssc
    (19, 0),  // dpb2
    (24, 8),  // frintts
    (26, 13), // i8mm
    (27, 14), // bf16
    (34, 10), // f32mm
    (35, 11), // f64mm
    (36, 1),  // sve2
    (38, 3),  // sve2-aes
    (39, 4),  // sve2-bitperm
    (40, 5),  // sve2-sha3
    (41, 6),  // sve2-sm4
    (42, 23), // sme
    (44, 18), // memtag
    (50, 17), // bti
    (54, 31), // wfxt
    (55, 25), // sme-f64f64
    (56, 24), // sme-i16i64
    (57, 37), // sme2
    (58, 46), // rcpc3
    (59, 43), // mops
];
const IS_FILLED: u64 = 1 << 63;

static FEATURES: LazyLock<u64> =
    LazyLock::new(|| IS_FILLED | translate(libc::AT_HWCAP, FROM_HWCAP) | translate(libc::AT_HWCAP2, FROM_HWCAP2));

fn translate(word: libc::c_ulong, bits: &[(u32, u32)]) -> u64 {
    // SAFETY: no preconditions.
    let reported = unsafe { libc::getauxval(word) };
    bits.iter().map(|(ours, kernels)| (reported >> kernels & 1) << ours).sum()
}

extern "C" fn do_nothing() {}

pub fn find(name: &str) -> Option<u64> {
    match name {
        "__aarch64_cpu_features" => Some(&raw const *FEATURES as u64),
        "__init_cpu_features" | "__init_cpu_features_resolver" => Some(do_nothing as *const () as u64),
        _ => None,
    }
}
