//! The instructions that vectors are lowered to, under Intel's mnemonics. Each is listed at 128 bits if it has that length.

use crate::compile::baseline::x86_64::Features;
use crate::compile::baseline::x86_64::machine::{Encoding, Form};

#[derive(Clone, Copy)]
pub struct Instruction {
    pub encoding: Encoding,
    /// What a CPU needs for it.
    pub features: Features,
}

/// Under each feature are rows of a mnemonic, the opcode's bytes, the form, and what else [`Encoding`] has to be told.
/// After an underscore, a name only tells two encodings apart.
macro_rules! instructions {
    ($($feature:ident { $($name:ident $bytes:literal $form:ident $(.$detail:ident($($value:literal)?))*,)* })*) => {
        $($(pub const $name: Instruction = Instruction {
            encoding: Encoding::new($bytes, Form::$form)$(.$detail($($value)?))*,
            features: Features::$feature,
        };)*)*

        #[cfg(test)]
        pub const ALL: &[(&str, Instruction)] = &[$($((stringify!($name), $name),)*)*];
    };
}

instructions! {
    NONE {
        PADDB 0x660ffc Commutative, PADDW 0x660ffd Commutative, PADDD 0x660ffe Commutative, PADDQ 0x660fd4 Commutative,
        PSUBB 0x660ff8 Binary, PSUBW 0x660ff9 Binary, PSUBD 0x660ffa Binary, PSUBQ 0x660ffb Binary,
        PADDSB 0x660fec Commutative, PADDSW 0x660fed Commutative,
        PADDUSB 0x660fdc Commutative, PADDUSW 0x660fdd Commutative,
        PSUBSB 0x660fe8 Binary, PSUBSW 0x660fe9 Binary, PSUBUSB 0x660fd8 Binary, PSUBUSW 0x660fd9 Binary,
        PMULLW 0x660fd5 Commutative, PMULHW 0x660fe5 Commutative, PMULHUW 0x660fe4 Commutative,
        PMULUDQ 0x660ff4 Commutative, PMADDWD 0x660ff5 Commutative,
        PAVGB 0x660fe0 Commutative, PAVGW 0x660fe3 Commutative, PSADBW 0x660ff6 Commutative,
        PMINUB 0x660fda Commutative, PMINSW 0x660fea Commutative,
        PMAXUB 0x660fde Commutative, PMAXSW 0x660fee Commutative,
        PAND 0x660fdb Commutative, PANDN 0x660fdf Binary, POR 0x660feb Commutative, PXOR 0x660fef Commutative,
        PCMPEQB 0x660f74 Commutative, PCMPEQW 0x660f75 Commutative, PCMPEQD 0x660f76 Commutative,
        PCMPGTB 0x660f64 Binary, PCMPGTW 0x660f65 Binary, PCMPGTD 0x660f66 Binary,

        PSLLW 0x660ff1 Binary.fixed(16), PSLLD 0x660ff2 Binary.fixed(16), PSLLQ 0x660ff3 Binary.fixed(16),
        PSRLW 0x660fd1 Binary.fixed(16), PSRLD 0x660fd2 Binary.fixed(16), PSRLQ 0x660fd3 Binary.fixed(16),
        PSRAW 0x660fe1 Binary.fixed(16), PSRAD 0x660fe2 Binary.fixed(16),
        PSLLW_BY 0x660f71 Shift.extended(6), PSLLD_BY 0x660f72 Shift.extended(6), PSLLQ_BY 0x660f73 Shift.extended(6),
        PSRLW_BY 0x660f71 Shift.extended(2), PSRLD_BY 0x660f72 Shift.extended(2), PSRLQ_BY 0x660f73 Shift.extended(2),
        PSRAW_BY 0x660f71 Shift.extended(4), PSRAD_BY 0x660f72 Shift.extended(4),
        PSLLDQ 0x660f73 Shift.extended(7), PSRLDQ 0x660f73 Shift.extended(3),

        ADDPS 0x0f58 Commutative, ADDPD 0x660f58 Commutative, SUBPS 0x0f5c Binary, SUBPD 0x660f5c Binary,
        MULPS 0x0f59 Commutative, MULPD 0x660f59 Commutative, DIVPS 0x0f5e Binary, DIVPD 0x660f5e Binary,
        MINPS 0x0f5d Binary, MINPD 0x660f5d Binary, MINSS 0xf30f5d Binary.fixed(4), MINSD 0xf20f5d Binary.fixed(8),
        MAXPS 0x0f5f Binary, MAXPD 0x660f5f Binary, MAXSS 0xf30f5f Binary.fixed(4), MAXSD 0xf20f5f Binary.fixed(8),
        SQRTPS 0x0f51 Unary, SQRTPD 0x660f51 Unary,
        ANDPS 0x0f54 Commutative, ANDNPS 0x0f55 Binary, ORPS 0x0f56 Commutative, XORPS 0x0f57 Commutative,
        CMPPS 0x0fc2 Binary.with_immediate(), CMPPD 0x660fc2 Binary.with_immediate(),
        CMPSS 0xf30fc2 Binary.with_immediate().fixed(4), CMPSD 0xf20fc2 Binary.with_immediate().fixed(8),
        CVTDQ2PS 0x0f5b Unary, CVTDQ2PD 0xf30fe6 Unary.part(8), CVTTPS2DQ 0xf30f5b Unary, CVTTPD2DQ 0x660fe6 Unary,
        CVTPS2PD 0x0f5a Unary.part(8), CVTPD2PS 0x660f5a Unary,

        PACKSSWB 0x660f63 Binary, PACKSSDW 0x660f6b Binary, PACKUSWB 0x660f67 Binary,
        PUNPCKLBW 0x660f60 Binary, PUNPCKLWD 0x660f61 Binary, PUNPCKLDQ 0x660f62 Binary, PUNPCKLQDQ 0x660f6c Binary,
        PUNPCKHBW 0x660f68 Binary, PUNPCKHWD 0x660f69 Binary, PUNPCKHDQ 0x660f6a Binary, PUNPCKHQDQ 0x660f6d Binary,
        PSHUFD 0x660f70 Unary.with_immediate(),
        PSHUFLW 0xf20f70 Unary.with_immediate(), PSHUFHW 0xf30f70 Unary.with_immediate(),
        SHUFPS 0x0fc6 Binary.with_immediate(), SHUFPD 0x660fc6 Binary.with_immediate(),
        MOVSS 0xf30f10 Binary.in_register(),
        MOVD_IN 0x660f6e Unary.integer(4), MOVQ_IN 0x660f6e Unary.wide().integer(8),
        MOVD_OUT 0x660f7e Extract, MOVQ_OUT 0x660f7e Extract.wide(),
        PINSRW 0x660fc4 Binary.with_immediate().integer(2), PEXTRW 0x660fc5 Unary.with_immediate().in_register(),
        PMOVMSKB 0x660fd7 Unary.in_register(),
        MOVMSKPS 0x0f50 Unary.in_register(), MOVMSKPD 0x660f50 Unary.in_register(),
    }
    SSSE3 {
        PSHUFB 0x660f3800 Binary, PALIGNR 0x660f3a0f Binary,
        PABSB 0x660f381c Unary, PABSW 0x660f381d Unary, PABSD 0x660f381e Unary,
    }
    SSE41 {
        PMULLD 0x660f3840 Commutative, PMULDQ 0x660f3828 Commutative, PCMPEQQ 0x660f3829 Commutative,
        PMINSB 0x660f3838 Commutative, PMINSD 0x660f3839 Commutative,
        PMINUW 0x660f383a Commutative, PMINUD 0x660f383b Commutative,
        PMAXSB 0x660f383c Commutative, PMAXSD 0x660f383d Commutative,
        PMAXUW 0x660f383e Commutative, PMAXUD 0x660f383f Commutative,
        PMOVSXBW 0x660f3820 Unary.part(8), PMOVSXBD 0x660f3821 Unary.part(4), PMOVSXBQ 0x660f3822 Unary.part(2),
        PMOVSXWD 0x660f3823 Unary.part(8), PMOVSXWQ 0x660f3824 Unary.part(4), PMOVSXDQ 0x660f3825 Unary.part(8),
        PMOVZXBW 0x660f3830 Unary.part(8), PMOVZXBD 0x660f3831 Unary.part(4), PMOVZXBQ 0x660f3832 Unary.part(2),
        PMOVZXWD 0x660f3833 Unary.part(8), PMOVZXWQ 0x660f3834 Unary.part(4), PMOVZXDQ 0x660f3835 Unary.part(8),
        PACKUSDW 0x660f382b Binary,
        ROUNDPS 0x660f3a08 Unary, ROUNDPD 0x660f3a09 Unary,
        ROUNDSS 0x660f3a0a Binary.fixed(4), ROUNDSD 0x660f3a0b Binary.fixed(8),
        BLENDPS 0x660f3a0c Binary, PBLENDW 0x660f3a0e Binary,
        PBLENDVB 0x660f3810 Blend, BLENDVPS 0x660f3814 Blend, BLENDVPD 0x660f3815 Blend,
        PEXTRB 0x660f3a14 Extract, PEXTRD 0x660f3a16 Extract, PEXTRQ 0x660f3a16 Extract.wide(),
        PINSRB 0x660f3a20 Binary.integer(1), PINSRD 0x660f3a22 Binary.integer(4),
        PINSRQ 0x660f3a22 Binary.wide().integer(8), INSERTPS 0x660f3a21 Binary.fixed(4),
    }
    SSE42 {
        PCMPGTQ 0x660f3837 Binary,
    }
    AVX {
        VPBLENDVB 0x660f3a4c Blend, VBLENDVPS 0x660f3a4a Blend, VBLENDVPD 0x660f3a4b Blend,
        VINSERTF128 0x660f3a18 Binary.long().fixed(16), VEXTRACTF128 0x660f3a19 Extract.long(),
        VPERM2F128 0x660f3a06 Binary.long(),
        VMASKMOVPS_LOAD 0x660f382c MaskedLoad, VMASKMOVPD_LOAD 0x660f382d MaskedLoad,
        VMASKMOVPS_STORE 0x660f382e MaskedStore, VMASKMOVPD_STORE 0x660f382f MaskedStore,
    }
    AVX2 {
        VPSLLVD 0x660f3847 Binary, VPSLLVQ 0x660f3847 Binary.wide(),
        VPSRLVD 0x660f3845 Binary, VPSRLVQ 0x660f3845 Binary.wide(), VPSRAVD 0x660f3846 Binary,
        VPBROADCASTB 0x660f3878 Unary.fixed(1), VPBROADCASTW 0x660f3879 Unary.fixed(2),
        VPBROADCASTD 0x660f3858 Unary.fixed(4), VPBROADCASTQ 0x660f3859 Unary.fixed(8),
        VPERMD 0x660f3836 Binary.long(), VPERMQ 0x660f3a00 Unary.long().wide(),
        VPGATHERDD 0x660f3890 Gather, VPGATHERDQ 0x660f3890 Gather.wide(),
        VPGATHERQD 0x660f3891 Gather, VPGATHERQQ 0x660f3891 Gather.wide(),
    }
    F16C {
        VCVTPH2PS 0x660f3813 Unary.part(8), VCVTPS2PH 0x660f3a1d Extract,
    }
    FMA {
        VFMADD231PS 0x660f38b8 Fused, VFMADD231PD 0x660f38b8 Fused.wide(),
        VFMADD231SS 0x660f38b9 Fused.fixed(4), VFMADD231SD 0x660f38b9 Fused.wide().fixed(8),
        VFMSUB231PS 0x660f38ba Fused, VFMSUB231PD 0x660f38ba Fused.wide(),
        VFMSUB231SS 0x660f38bb Fused.fixed(4), VFMSUB231SD 0x660f38bb Fused.wide().fixed(8),
        VFNMADD231PS 0x660f38bc Fused, VFNMADD231PD 0x660f38bc Fused.wide(),
        VFNMADD231SS 0x660f38bd Fused.fixed(4), VFNMADD231SD 0x660f38bd Fused.wide().fixed(8),
        VFNMSUB231PS 0x660f38be Fused, VFNMSUB231PD 0x660f38be Fused.wide(),
        VFNMSUB231SS 0x660f38bf Fused.fixed(4), VFNMSUB231SD 0x660f38bf Fused.wide().fixed(8),
    }
}
