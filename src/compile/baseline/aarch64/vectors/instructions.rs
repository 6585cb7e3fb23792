//! NEON's opcodes, on bytes or on `float`s unless the text says otherwise.

/// Each row has a constant, its value, and how LLVM's assembler spells it with every register zero.
macro_rules! instructions {
    ($($name:ident $opcode:literal $text:literal,)*) => {
        $(pub const $name: u32 = $opcode;)*

        #[cfg(test)]
        pub const ALL: &[(u32, &str)] = &[$(($name, $text),)*];
    };
}

instructions! {
    ADD 0x4e20_8400 "add.16b v0, v0, v0",
    SUB 0x6e20_8400 "sub.16b v0, v0, v0",
    MUL 0x4e20_9c00 "mul.16b v0, v0, v0",
    MLA 0x4e20_9400 "mla.16b v0, v0, v0",
    MLS 0x6e20_9400 "mls.16b v0, v0, v0",
    AND 0x4e20_1c00 "and.16b v0, v0, v0",
    BIC 0x4e60_1c00 "bic.16b v0, v0, v0",
    ORR 0x4ea0_1c00 "orr.16b v0, v0, v0",
    EOR 0x6e20_1c00 "eor.16b v0, v0, v0",
    BSL 0x6e60_1c00 "bsl.16b v0, v0, v0",
    NOT 0x6e20_5800 "mvn.16b v0, v0",
    NEG 0x6e20_b800 "neg.16b v0, v0",
    ABS 0x4e20_b800 "abs.16b v0, v0",
    SQADD 0x4e20_0c00 "sqadd.16b v0, v0, v0",
    UQADD 0x6e20_0c00 "uqadd.16b v0, v0, v0",
    SQSUB 0x4e20_2c00 "sqsub.16b v0, v0, v0",
    UQSUB 0x6e20_2c00 "uqsub.16b v0, v0, v0",
    URHADD 0x6e20_1400 "urhadd.16b v0, v0, v0",
    SABD 0x4e20_7400 "sabd.16b v0, v0, v0",
    UABD 0x6e20_7400 "uabd.16b v0, v0, v0",
    SMIN 0x4e20_6c00 "smin.16b v0, v0, v0",
    UMIN 0x6e20_6c00 "umin.16b v0, v0, v0",
    SMAX 0x4e20_6400 "smax.16b v0, v0, v0",
    UMAX 0x6e20_6400 "umax.16b v0, v0, v0",
    CMEQ 0x6e20_8c00 "cmeq.16b v0, v0, v0",
    CMGT 0x4e20_3400 "cmgt.16b v0, v0, v0",
    CMHI 0x6e20_3400 "cmhi.16b v0, v0, v0",
    CMLT_ZERO 0x4e20_a800 "cmlt.16b v0, v0, #0",
    SSHL 0x4e20_4400 "sshl.16b v0, v0, v0",
    USHL 0x6e20_4400 "ushl.16b v0, v0, v0",
    SMULL 0x0e20_c000 "smull v0.8h, v0.8b, v0.8b",
    UMULL 0x2e20_c000 "umull v0.8h, v0.8b, v0.8b",
    SMLAL 0x0e20_8000 "smlal v0.8h, v0.8b, v0.8b",
    SMLSL 0x0e20_a000 "smlsl v0.8h, v0.8b, v0.8b",
    SADDL 0x0e20_0000 "saddl v0.8h, v0.8b, v0.8b",
    SSUBL 0x0e20_2000 "ssubl v0.8h, v0.8b, v0.8b",
    SADDW 0x0e20_1000 "saddw v0.8h, v0.8h, v0.8b",
    SSUBW 0x0e20_3000 "ssubw v0.8h, v0.8h, v0.8b",
    XTN 0x0e21_2800 "xtn v0.8b, v0.8h",
    SQXTN 0x0e21_4800 "sqxtn v0.8b, v0.8h",
    SQXTUN 0x2e21_2800 "sqxtun v0.8b, v0.8h",
    ADDV 0x4e31_b800 "addv b0, v0.16b",
    ADDP_DOUBLES 0x5ef1_b800 "addp d0, v0.2d",
    ZIP1 0x4e00_3800 "zip1.16b v0, v0, v0",
    ZIP2 0x4e00_7800 "zip2.16b v0, v0, v0",
    UZP1 0x4e00_1800 "uzp1.16b v0, v0, v0",
    UZP2 0x4e00_5800 "uzp2.16b v0, v0, v0",
    TRN1 0x4e00_2800 "trn1.16b v0, v0, v0",
    TRN2 0x4e00_6800 "trn2.16b v0, v0, v0",
    REV16 0x4e20_1800 "rev16.16b v0, v0",
    REV32 0x6e20_0800 "rev32.16b v0, v0",
    REV64 0x4e20_0800 "rev64.16b v0, v0",
    EXT 0x6e00_0000 "ext.16b v0, v0, v0, #0",
    TBL 0x4e00_0000 "tbl v0.16b, { v0.16b }, v0.16b",
    TBX 0x4e00_1000 "tbx v0.16b, { v0.16b }, v0.16b",
    LD4 0x4c40_0000 "ld4 { v0.16b, v1.16b, v2.16b, v3.16b }, [x0]",
    ST4 0x4c00_0000 "st4 { v0.16b, v1.16b, v2.16b, v3.16b }, [x0]",
    FADD 0x4e20_d400 "fadd.4s v0, v0, v0",
    FSUB 0x4ea0_d400 "fsub.4s v0, v0, v0",
    FMUL 0x6e20_dc00 "fmul.4s v0, v0, v0",
    FDIV 0x6e20_fc00 "fdiv.4s v0, v0, v0",
    FMLA 0x4e20_cc00 "fmla.4s v0, v0, v0",
    FMLS 0x4ea0_cc00 "fmls.4s v0, v0, v0",
    FNEG 0x6ea0_f800 "fneg.4s v0, v0",
    FSQRT 0x6ea1_f800 "fsqrt.4s v0, v0",
    FCMEQ 0x4e20_e400 "fcmeq.4s v0, v0, v0",
    FCMGE 0x6e20_e400 "fcmge.4s v0, v0, v0",
    FCMGT 0x6ea0_e400 "fcmgt.4s v0, v0, v0",
    FRINTN 0x4e21_8800 "frintn.4s v0, v0",
    FRINTM 0x4e21_9800 "frintm.4s v0, v0",
    FRINTP 0x4ea1_8800 "frintp.4s v0, v0",
    FRINTZ 0x4ea1_9800 "frintz.4s v0, v0",
    FRINTX 0x6e21_9800 "frintx.4s v0, v0",
    FRINTI 0x6ea1_9800 "frinti.4s v0, v0",
    SCVTF 0x4e21_d800 "scvtf.4s v0, v0",
    UCVTF 0x6e21_d800 "ucvtf.4s v0, v0",
    FCVTZS 0x4ea1_b800 "fcvtzs.4s v0, v0",
    FCVTZU 0x6ea1_b800 "fcvtzu.4s v0, v0",
    FCVTL 0x0e21_7800 "fcvtl v0.4s, v0.4h",
    FCVTN 0x0e21_6800 "fcvtn v0.4h, v0.4s",
    FRINTN_ONE 0x1e24_4000 "frintn s0, s0",
    FRINTP_ONE 0x1e24_c000 "frintp s0, s0",
    FRINTM_ONE 0x1e25_4000 "frintm s0, s0",
    FRINTZ_ONE 0x1e25_c000 "frintz s0, s0",
    FRINTX_ONE 0x1e27_4000 "frintx s0, s0",
    FRINTI_ONE 0x1e27_c000 "frinti s0, s0",
    FMADD 0x1f00_0000 "fmadd s0, s0, s0, s0",
    FMSUB 0x1f00_8000 "fmsub s0, s0, s0, s0",
    FNMADD 0x1f20_0000 "fnmadd s0, s0, s0, s0",
    FNMSUB 0x1f20_8000 "fnmsub s0, s0, s0, s0",
}

/// These have the size of their elements and a count in one field, at bit 16.
pub const SHL: u32 = 0x4f00_5400;
pub const SSHR: u32 = 0x4f00_0400;
pub const USHR: u32 = 0x6f00_0400;
pub const SSRA: u32 = 0x4f00_1400;
pub const SHRN: u32 = 0x0f00_8400;
pub const SQSHRN: u32 = 0x0f00_9400;
pub const SQSHRUN: u32 = 0x2f00_8400;
pub const SSHLL: u32 = 0x0f00_a400;
pub const USHLL: u32 = 0x2f00_a400;

/// These have an element there.
pub const DUP: u32 = 0x4e00_0400;
pub const DUP_ONE: u32 = 0x5e00_0400;
pub const UMOV: u32 = 0x0e00_3c00;
pub const INS_INTEGER: u32 = 0x4e00_1c00;
/// The byte that its source begins at goes at bit 11.
pub const INS: u32 = 0x6e00_0400;

/// Makes an instruction that widens or narrows use the upper half of the narrow register, and [`UMOV`] take 64 bits.
pub const UPPER: u32 = 1 << 30;
/// Makes one that widens or shifts to the right take its elements to have no sign.
pub const UNSIGNED: u32 = 1 << 29;
/// Makes a comparison of floats work on the first element alone.
pub const FIRST_ONLY: u32 = 1 << 28;
