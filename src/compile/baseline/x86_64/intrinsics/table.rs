//! The `llvm.x86.*` intrinsics up to AVX2. LLVM 14 to 22 agree on their names and signatures.
//!
//! A row has the names of an instruction on 128 and on 256 bits, either of which may be empty, then its signature, its
//! mnemonic, and the way to its code. An encoding gets its length and its immediate from the name and the signature.
//!
//! A signature has a letter for each result, a colon, and a letter for each parameter:
//!
//! | Letters | Type |
//! |---|---|
//! | `b` `w` `d` `q` | A vector of integers of 8, 16, 32 or 64 bits, as long as the instruction's |
//! | `s` `f` | Such a vector of `float`s or `double`s |
//! | Capitals | The same, but always of 128 bits |
//! | `1` `2` `4` `8` | An integer of so many bytes |
//! | `#` `%` | An immediate, as an `i8` or an `i32` |
//! | `p` | A pointer |

use super::super::Features;
use super::super::encode::Condition;
use super::super::machine::{Encoding, Form};
use super::Way::{self, *};
use crate::compile::baseline::lir::{Binary, Relation};

pub struct Row {
    pub names: [&'static str; 2],
    pub signature: &'static str,
    pub mnemonic: &'static str,
    pub way: Way,
}

/// What an intrinsic needs, by the start of its name. The first that fits counts.
#[rustfmt::skip]
pub const FEATURES: &[(&str, Features)] = &[
    ("sse3.", Features::SSE3), ("ssse3.", Features::SSSE3), ("sse41.", Features::SSE41),
    ("sse42.crc32.", Features::CRC32), ("sse42.", Features::SSE42),
    ("avx.", Features::AVX), ("avx2.", Features::AVX2), ("fma.", Features::FMA), ("vcvtps2ph.", Features::F16C),
    ("bmi.bextr.", Features::BMI), ("bmi.", Features::BMI2),
    ("aesni.aesenc.", Features::VAES), ("aesni.aesenclast.", Features::VAES),
    ("aesni.aesdec.", Features::VAES), ("aesni.aesdeclast.", Features::VAES), ("aesni.", Features::AES),
    ("pclmulqdq.", Features::VPCLMULQDQ), ("pclmulqdq", Features::PCLMUL),
    ("rdrand.", Features::RDRND), ("rdseed.", Features::RDSEED),
];

const fn encoding(bytes: u32, form: Form) -> Encoding {
    Encoding::new(bytes, form)
}

const fn unary(bytes: u32) -> Encoding {
    encoding(bytes, Form::Unary)
}

const fn binary(bytes: u32) -> Encoding {
    encoding(bytes, Form::Binary)
}

const fn test(bytes: u32, condition: Condition) -> Encoding {
    encoding(bytes, Form::Test).extended(condition.0)
}

const CARRY: Condition = Condition::BELOW;
const ZERO: Condition = Condition::EQUAL;
const NEITHER: Condition = Condition(Condition::NOT_ABOVE.0 ^ 1);
const OVERFLOW: Condition = Condition(0);
const SIGN: Condition = Condition(8);
const UNEQUAL: Relation = Relation(Relation::DIFFERENT.0 | Relation::UNORDERED.0);

macro_rules! rows {
    ($($short:literal $long:literal $signature:literal $mnemonic:literal $way:expr;)*) => {
        &[$(Row { names: [$short, $long], signature: $signature, mnemonic: $mnemonic, way: $way },)*]
    };
}

pub const ROWS: &[Row] = rows! {
    // Arithmetic on floats.
    "sse.min.ps" "avx.min.ps.256" "s:ss" "minps" Direct(binary(0x0f5d));
    "sse2.min.pd" "avx.min.pd.256" "f:ff" "minpd" Direct(binary(0x660f5d));
    "sse.min.ss" "" "s:ss" "minss" Direct(binary(0xf30f5d).fixed(4));
    "sse2.min.sd" "" "f:ff" "minsd" Direct(binary(0xf20f5d).fixed(8));
    "sse.max.ps" "avx.max.ps.256" "s:ss" "maxps" Direct(binary(0x0f5f));
    "sse2.max.pd" "avx.max.pd.256" "f:ff" "maxpd" Direct(binary(0x660f5f));
    "sse.max.ss" "" "s:ss" "maxss" Direct(binary(0xf30f5f).fixed(4));
    "sse2.max.sd" "" "f:ff" "maxsd" Direct(binary(0xf20f5f).fixed(8));
    "sse.rcp.ps" "avx.rcp.ps.256" "s:s" "rcpps" Direct(unary(0x0f53));
    "sse.rcp.ss" "" "s:s" "rcpss" Merge(binary(0xf30f53).fixed(4));
    "sse.rsqrt.ps" "avx.rsqrt.ps.256" "s:s" "rsqrtps" Direct(unary(0x0f52));
    "sse.rsqrt.ss" "" "s:s" "rsqrtss" Merge(binary(0xf30f52).fixed(4));
    "sse3.addsub.ps" "avx.addsub.ps.256" "s:ss" "addsubps" Direct(binary(0xf20fd0));
    "sse3.addsub.pd" "avx.addsub.pd.256" "f:ff" "addsubpd" Direct(binary(0x660fd0));
    "sse3.hadd.ps" "avx.hadd.ps.256" "s:ss" "haddps" Direct(binary(0xf20f7c));
    "sse3.hadd.pd" "avx.hadd.pd.256" "f:ff" "haddpd" Direct(binary(0x660f7c));
    "sse3.hsub.ps" "avx.hsub.ps.256" "s:ss" "hsubps" Direct(binary(0xf20f7d));
    "sse3.hsub.pd" "avx.hsub.pd.256" "f:ff" "hsubpd" Direct(binary(0x660f7d));
    "sse41.dpps" "avx.dp.ps.256" "s:ss#" "dpps" Direct(binary(0x660f3a40));
    "sse41.dppd" "" "f:ff#" "dppd" Direct(binary(0x660f3a41));
    "sse41.round.ps" "avx.round.ps.256" "s:s%" "roundps" Direct(unary(0x660f3a08));
    "sse41.round.pd" "avx.round.pd.256" "f:f%" "roundpd" Direct(unary(0x660f3a09));
    "sse41.round.ss" "" "s:ss%" "roundss" Direct(binary(0x660f3a0a).fixed(4));
    "sse41.round.sd" "" "f:ff%" "roundsd" Direct(binary(0x660f3a0b).fixed(8));
    "fma.vfmaddsub.ps" "fma.vfmaddsub.ps.256" "s:sss" "vfmaddsub213ps" Direct(encoding(0x660f38a6, Form::Accumulate));
    "fma.vfmaddsub.pd" "fma.vfmaddsub.pd.256" "f:fff" "vfmaddsub213pd" Direct(encoding(0x660f38a6, Form::Accumulate).wide());

    // Comparisons and tests.
    "sse.cmp.ps" "avx.cmp.ps.256" "s:ss#" "cmpps" Predicate(binary(0x0fc2));
    "sse2.cmp.pd" "avx.cmp.pd.256" "f:ff#" "cmppd" Predicate(binary(0x660fc2));
    "sse.cmp.ss" "" "s:ss#" "cmpss" Predicate(binary(0xf30fc2).fixed(4));
    "sse2.cmp.sd" "" "f:ff#" "cmpsd" Predicate(binary(0xf20fc2).fixed(8));
    "sse.comieq.ss" "" "4:ss" "ucomiss" Compare(Relation::EQUAL);
    "sse.comineq.ss" "" "4:ss" "ucomiss" Compare(UNEQUAL);
    "sse.comilt.ss" "" "4:ss" "ucomiss" Compare(Relation::LESS);
    "sse.comile.ss" "" "4:ss" "ucomiss" Compare(Relation::AT_MOST);
    "sse.comigt.ss" "" "4:ss" "ucomiss" Compare(Relation::GREATER);
    "sse.comige.ss" "" "4:ss" "ucomiss" Compare(Relation::AT_LEAST);
    "sse.ucomieq.ss" "" "4:ss" "ucomiss" Compare(Relation::EQUAL);
    "sse.ucomineq.ss" "" "4:ss" "ucomiss" Compare(UNEQUAL);
    "sse.ucomilt.ss" "" "4:ss" "ucomiss" Compare(Relation::LESS);
    "sse.ucomile.ss" "" "4:ss" "ucomiss" Compare(Relation::AT_MOST);
    "sse.ucomigt.ss" "" "4:ss" "ucomiss" Compare(Relation::GREATER);
    "sse.ucomige.ss" "" "4:ss" "ucomiss" Compare(Relation::AT_LEAST);
    "sse2.comieq.sd" "" "4:ff" "ucomisd" Compare(Relation::EQUAL);
    "sse2.comineq.sd" "" "4:ff" "ucomisd" Compare(UNEQUAL);
    "sse2.comilt.sd" "" "4:ff" "ucomisd" Compare(Relation::LESS);
    "sse2.comile.sd" "" "4:ff" "ucomisd" Compare(Relation::AT_MOST);
    "sse2.comigt.sd" "" "4:ff" "ucomisd" Compare(Relation::GREATER);
    "sse2.comige.sd" "" "4:ff" "ucomisd" Compare(Relation::AT_LEAST);
    "sse2.ucomieq.sd" "" "4:ff" "ucomisd" Compare(Relation::EQUAL);
    "sse2.ucomineq.sd" "" "4:ff" "ucomisd" Compare(UNEQUAL);
    "sse2.ucomilt.sd" "" "4:ff" "ucomisd" Compare(Relation::LESS);
    "sse2.ucomile.sd" "" "4:ff" "ucomisd" Compare(Relation::AT_MOST);
    "sse2.ucomigt.sd" "" "4:ff" "ucomisd" Compare(Relation::GREATER);
    "sse2.ucomige.sd" "" "4:ff" "ucomisd" Compare(Relation::AT_LEAST);
    "sse41.ptestz" "avx.ptestz.256" "4:qq" "ptest" Direct(test(0x660f3817, ZERO));
    "avx.vtestz.ps" "avx.vtestz.ps.256" "4:ss" "vtestps" Direct(test(0x660f380e, ZERO));
    "avx.vtestz.pd" "avx.vtestz.pd.256" "4:ff" "vtestpd" Direct(test(0x660f380f, ZERO));
    "sse41.ptestc" "avx.ptestc.256" "4:qq" "ptest" Direct(test(0x660f3817, CARRY));
    "avx.vtestc.ps" "avx.vtestc.ps.256" "4:ss" "vtestps" Direct(test(0x660f380e, CARRY));
    "avx.vtestc.pd" "avx.vtestc.pd.256" "4:ff" "vtestpd" Direct(test(0x660f380f, CARRY));
    "sse41.ptestnzc" "avx.ptestnzc.256" "4:qq" "ptest" Direct(test(0x660f3817, NEITHER));
    "avx.vtestnzc.ps" "avx.vtestnzc.ps.256" "4:ss" "vtestps" Direct(test(0x660f380e, NEITHER));
    "avx.vtestnzc.pd" "avx.vtestnzc.pd.256" "4:ff" "vtestpd" Direct(test(0x660f380f, NEITHER));
    "sse.movmsk.ps" "avx.movmsk.ps.256" "4:s" "movmskps" Direct(unary(0x0f50).in_register());
    "sse2.movmsk.pd" "avx.movmsk.pd.256" "4:f" "movmskpd" Direct(unary(0x660f50).in_register());
    "sse2.pmovmskb.128" "avx2.pmovmskb" "4:b" "pmovmskb" Direct(unary(0x660fd7).in_register());

    // Conversions.
    "sse2.cvtps2dq" "avx.cvt.ps2dq.256" "d:s" "cvtps2dq" Direct(unary(0x660f5b));
    "sse2.cvttps2dq" "avx.cvtt.ps2dq.256" "d:s" "cvttps2dq" Direct(unary(0xf30f5b));
    "sse2.cvtpd2dq" "avx.cvt.pd2dq.256" "D:f" "cvtpd2dq" Direct(unary(0xf20fe6));
    "sse2.cvttpd2dq" "avx.cvtt.pd2dq.256" "D:f" "cvttpd2dq" Direct(unary(0x660fe6));
    "sse2.cvtpd2ps" "avx.cvt.pd2.ps.256" "S:f" "cvtpd2ps" Direct(unary(0x660f5a));
    "sse2.cvtsd2ss" "" "s:sf" "cvtsd2ss" Direct(binary(0xf20f5a).fixed(8));
    "sse.cvtss2si" "" "4:s" "cvtss2si" Direct(unary(0xf30f2d).fixed(4));
    "sse.cvtss2si64" "" "8:s" "cvtss2si" Direct(unary(0xf30f2d).wide().fixed(4));
    "sse.cvttss2si" "" "4:s" "cvttss2si" Direct(unary(0xf30f2c).fixed(4));
    "sse.cvttss2si64" "" "8:s" "cvttss2si" Direct(unary(0xf30f2c).wide().fixed(4));
    "sse2.cvtsd2si" "" "4:f" "cvtsd2si" Direct(unary(0xf20f2d).fixed(8));
    "sse2.cvtsd2si64" "" "8:f" "cvtsd2si" Direct(unary(0xf20f2d).wide().fixed(8));
    "sse2.cvttsd2si" "" "4:f" "cvttsd2si" Direct(unary(0xf20f2c).fixed(8));
    "sse2.cvttsd2si64" "" "8:f" "cvttsd2si" Direct(unary(0xf20f2c).wide().fixed(8));
    "vcvtps2ph.128" "vcvtps2ph.256" "W:s%" "vcvtps2ph" Direct(encoding(0x660f3a1d, Form::Extract));

    // Arithmetic on integers.
    "sse2.packsswb.128" "avx2.packsswb" "b:ww" "packsswb" Direct(binary(0x660f63));
    "sse2.packuswb.128" "avx2.packuswb" "b:ww" "packuswb" Direct(binary(0x660f67));
    "sse2.packssdw.128" "avx2.packssdw" "w:dd" "packssdw" Direct(binary(0x660f6b));
    "sse41.packusdw" "avx2.packusdw" "w:dd" "packusdw" Direct(binary(0x660f382b));
    "sse2.pavg.b" "avx2.pavg.b" "b:bb" "pavgb" Direct(binary(0x660fe0));
    "sse2.pavg.w" "avx2.pavg.w" "w:ww" "pavgw" Direct(binary(0x660fe3));
    "sse2.pmadd.wd" "avx2.pmadd.wd" "d:ww" "pmaddwd" Direct(binary(0x660ff5));
    "sse2.pmulh.w" "avx2.pmulh.w" "w:ww" "pmulhw" Direct(binary(0x660fe5));
    "sse2.pmulhu.w" "avx2.pmulhu.w" "w:ww" "pmulhuw" Direct(binary(0x660fe4));
    "sse2.psad.bw" "avx2.psad.bw" "q:bb" "psadbw" Direct(binary(0x660ff6));
    "ssse3.phadd.w.128" "avx2.phadd.w" "w:ww" "phaddw" Direct(binary(0x660f3801));
    "ssse3.phadd.d.128" "avx2.phadd.d" "d:dd" "phaddd" Direct(binary(0x660f3802));
    "ssse3.phadd.sw.128" "avx2.phadd.sw" "w:ww" "phaddsw" Direct(binary(0x660f3803));
    "ssse3.phsub.w.128" "avx2.phsub.w" "w:ww" "phsubw" Direct(binary(0x660f3805));
    "ssse3.phsub.d.128" "avx2.phsub.d" "d:dd" "phsubd" Direct(binary(0x660f3806));
    "ssse3.phsub.sw.128" "avx2.phsub.sw" "w:ww" "phsubsw" Direct(binary(0x660f3807));
    "ssse3.pmadd.ub.sw.128" "avx2.pmadd.ub.sw" "w:bb" "pmaddubsw" Direct(binary(0x660f3804));
    "ssse3.pmul.hr.sw.128" "avx2.pmul.hr.sw" "w:ww" "pmulhrsw" Direct(binary(0x660f380b));
    "ssse3.psign.b.128" "avx2.psign.b" "b:bb" "psignb" Direct(binary(0x660f3808));
    "ssse3.psign.w.128" "avx2.psign.w" "w:ww" "psignw" Direct(binary(0x660f3809));
    "ssse3.psign.d.128" "avx2.psign.d" "d:dd" "psignd" Direct(binary(0x660f380a));
    "sse41.mpsadbw" "avx2.mpsadbw" "w:bb#" "mpsadbw" Direct(binary(0x660f3a42));
    "sse41.phminposuw" "" "w:w" "phminposuw" Direct(unary(0x660f3841));

    // Shifts.
    "sse2.psll.w" "avx2.psll.w" "w:wW" "psllw" Direct(binary(0x660ff1).fixed(16));
    "sse2.pslli.w" "avx2.pslli.w" "w:w4" "psllw" Counted(binary(0x660ff1).fixed(16));
    "sse2.psll.d" "avx2.psll.d" "d:dD" "pslld" Direct(binary(0x660ff2).fixed(16));
    "sse2.pslli.d" "avx2.pslli.d" "d:d4" "pslld" Counted(binary(0x660ff2).fixed(16));
    "sse2.psll.q" "avx2.psll.q" "q:qQ" "psllq" Direct(binary(0x660ff3).fixed(16));
    "sse2.pslli.q" "avx2.pslli.q" "q:q4" "psllq" Counted(binary(0x660ff3).fixed(16));
    "sse2.psrl.w" "avx2.psrl.w" "w:wW" "psrlw" Direct(binary(0x660fd1).fixed(16));
    "sse2.psrli.w" "avx2.psrli.w" "w:w4" "psrlw" Counted(binary(0x660fd1).fixed(16));
    "sse2.psrl.d" "avx2.psrl.d" "d:dD" "psrld" Direct(binary(0x660fd2).fixed(16));
    "sse2.psrli.d" "avx2.psrli.d" "d:d4" "psrld" Counted(binary(0x660fd2).fixed(16));
    "sse2.psrl.q" "avx2.psrl.q" "q:qQ" "psrlq" Direct(binary(0x660fd3).fixed(16));
    "sse2.psrli.q" "avx2.psrli.q" "q:q4" "psrlq" Counted(binary(0x660fd3).fixed(16));
    "sse2.psra.w" "avx2.psra.w" "w:wW" "psraw" Direct(binary(0x660fe1).fixed(16));
    "sse2.psrai.w" "avx2.psrai.w" "w:w4" "psraw" Counted(binary(0x660fe1).fixed(16));
    "sse2.psra.d" "avx2.psra.d" "d:dD" "psrad" Direct(binary(0x660fe2).fixed(16));
    "sse2.psrai.d" "avx2.psrai.d" "d:d4" "psrad" Counted(binary(0x660fe2).fixed(16));
    "avx2.psllv.d" "avx2.psllv.d.256" "d:dd" "vpsllvd" Direct(binary(0x660f3847));
    "avx2.psllv.q" "avx2.psllv.q.256" "q:qq" "vpsllvq" Direct(binary(0x660f3847).wide());
    "avx2.psrlv.d" "avx2.psrlv.d.256" "d:dd" "vpsrlvd" Direct(binary(0x660f3845));
    "avx2.psrlv.q" "avx2.psrlv.q.256" "q:qq" "vpsrlvq" Direct(binary(0x660f3845).wide());
    "avx2.psrav.d" "avx2.psrav.d.256" "d:dd" "vpsravd" Direct(binary(0x660f3846));

    // Shuffles and blends.
    "ssse3.pshuf.b.128" "avx2.pshuf.b" "b:bb" "pshufb" Direct(binary(0x660f3800));
    "sse41.insertps" "" "s:ss#" "insertps" Direct(binary(0x660f3a21).in_register());
    "avx.vpermilvar.ps" "avx.vpermilvar.ps.256" "s:sd" "vpermilps" Direct(binary(0x660f380c));
    "avx.vpermilvar.pd" "avx.vpermilvar.pd.256" "f:fq" "vpermilpd" Direct(binary(0x660f380d));
    "" "avx2.permd" "d:dd" "vpermd" Reversed(binary(0x660f3836));
    "" "avx2.permps" "s:sd" "vpermps" Reversed(binary(0x660f3816));
    "sse41.blendvps" "avx.blendv.ps.256" "s:sss" "blendvps" Blend(0x660f3814, 0x660f3a4a);
    "sse41.blendvpd" "avx.blendv.pd.256" "f:fff" "blendvpd" Blend(0x660f3815, 0x660f3a4b);
    "sse41.pblendvb" "avx2.pblendvb" "b:bbb" "pblendvb" Blend(0x660f3810, 0x660f3a4c);

    // Loads and stores.
    "sse3.ldu.dq" "avx.ldu.dq.256" "b:p" "movups" Load;
    "sse2.maskmov.dqu" "" ":bbp" "maskmovdqu" MaskMove;
    "avx.maskload.ps" "avx.maskload.ps.256" "s:pd" "vmaskmovps" AtPointer(encoding(0x660f382c, Form::MaskedLoad));
    "avx.maskstore.ps" "avx.maskstore.ps.256" ":pds" "vmaskmovps" AtPointer(encoding(0x660f382e, Form::MaskedStore));
    "avx.maskload.pd" "avx.maskload.pd.256" "f:pq" "vmaskmovpd" AtPointer(encoding(0x660f382d, Form::MaskedLoad));
    "avx.maskstore.pd" "avx.maskstore.pd.256" ":pqf" "vmaskmovpd" AtPointer(encoding(0x660f382f, Form::MaskedStore));
    "avx2.maskload.d" "avx2.maskload.d.256" "d:pd" "vpmaskmovd" AtPointer(encoding(0x660f388c, Form::MaskedLoad));
    "avx2.maskstore.d" "avx2.maskstore.d.256" ":pdd" "vpmaskmovd" AtPointer(encoding(0x660f388e, Form::MaskedStore));
    "avx2.maskload.q" "avx2.maskload.q.256" "q:pq" "vpmaskmovq" AtPointer(encoding(0x660f388c, Form::MaskedLoad).wide());
    "avx2.maskstore.q" "avx2.maskstore.q.256" ":pqq" "vpmaskmovq" AtPointer(encoding(0x660f388e, Form::MaskedStore).wide());
    "avx2.gather.d.d" "avx2.gather.d.d.256" "d:dpdd#" "vpgatherdd" Gather(encoding(0x660f3890, Form::Gather));
    "avx2.gather.d.q" "avx2.gather.d.q.256" "q:qpDq#" "vpgatherdq" Gather(encoding(0x660f3890, Form::Gather).wide());
    "avx2.gather.d.ps" "avx2.gather.d.ps.256" "s:spds#" "vgatherdps" Gather(encoding(0x660f3892, Form::Gather));
    "avx2.gather.d.pd" "avx2.gather.d.pd.256" "f:fpDf#" "vgatherdpd" Gather(encoding(0x660f3892, Form::Gather).wide());
    "avx2.gather.q.d" "avx2.gather.q.d.256" "D:DpqD#" "vpgatherqd" Gather(encoding(0x660f3891, Form::Gather));
    "avx2.gather.q.q" "avx2.gather.q.q.256" "q:qpqq#" "vpgatherqq" Gather(encoding(0x660f3891, Form::Gather).wide());
    "avx2.gather.q.ps" "avx2.gather.q.ps.256" "S:SpqS#" "vgatherqps" Gather(encoding(0x660f3893, Form::Gather));
    "avx2.gather.q.pd" "avx2.gather.q.pd.256" "f:fpqf#" "vgatherqpd" Gather(encoding(0x660f3893, Form::Gather).wide());

    // Strings.
    "sse42.pcmpestrm128" "" "b:b4b4#" "pcmpestrm" Strings(0x60, None);
    "sse42.pcmpestri128" "" "4:b4b4#" "pcmpestri" Strings(0x61, None);
    "sse42.pcmpestria128" "" "4:b4b4#" "pcmpestri" Strings(0x61, Some(NEITHER));
    "sse42.pcmpestric128" "" "4:b4b4#" "pcmpestri" Strings(0x61, Some(CARRY));
    "sse42.pcmpestrio128" "" "4:b4b4#" "pcmpestri" Strings(0x61, Some(OVERFLOW));
    "sse42.pcmpestris128" "" "4:b4b4#" "pcmpestri" Strings(0x61, Some(SIGN));
    "sse42.pcmpestriz128" "" "4:b4b4#" "pcmpestri" Strings(0x61, Some(ZERO));
    "sse42.pcmpistrm128" "" "b:bb#" "pcmpistrm" Strings(0x62, None);
    "sse42.pcmpistri128" "" "4:bb#" "pcmpistri" Strings(0x63, None);
    "sse42.pcmpistria128" "" "4:bb#" "pcmpistri" Strings(0x63, Some(NEITHER));
    "sse42.pcmpistric128" "" "4:bb#" "pcmpistri" Strings(0x63, Some(CARRY));
    "sse42.pcmpistrio128" "" "4:bb#" "pcmpistri" Strings(0x63, Some(OVERFLOW));
    "sse42.pcmpistris128" "" "4:bb#" "pcmpistri" Strings(0x63, Some(SIGN));
    "sse42.pcmpistriz128" "" "4:bb#" "pcmpistri" Strings(0x63, Some(ZERO));

    // Ciphers and checksums.
    "aesni.aesenc" "aesni.aesenc.256" "q:qq" "aesenc" Direct(binary(0x660f38dc));
    "aesni.aesenclast" "aesni.aesenclast.256" "q:qq" "aesenclast" Direct(binary(0x660f38dd));
    "aesni.aesdec" "aesni.aesdec.256" "q:qq" "aesdec" Direct(binary(0x660f38de));
    "aesni.aesdeclast" "aesni.aesdeclast.256" "q:qq" "aesdeclast" Direct(binary(0x660f38df));
    "aesni.aesimc" "" "q:q" "aesimc" Direct(unary(0x660f38db));
    "aesni.aeskeygenassist" "" "q:q#" "aeskeygenassist" Direct(unary(0x660f3adf));
    "pclmulqdq" "pclmulqdq.256" "q:qq#" "pclmulqdq" Direct(binary(0x660f3a44));
    "sse42.crc32.32.8" "" "4:41" "crc32b" Direct(binary(0xf20f38f0).on_integers(1).legacy());
    "sse42.crc32.32.16" "" "4:42" "crc32b" ByBytes(binary(0xf20f38f0).on_integers(1).legacy());
    "sse42.crc32.32.32" "" "4:44" "crc32l" Direct(binary(0xf20f38f1).on_integers(4).legacy());
    "sse42.crc32.64.64" "" "8:88" "crc32q" Direct(binary(0xf20f38f1).wide().on_integers(8).legacy());

    // Bits and carries.
    "bmi.bextr.32" "" "4:44" "bextrl" Reversed(binary(0x0f38f7).on_integers(4));
    "bmi.bextr.64" "" "8:88" "bextrq" Reversed(binary(0x0f38f7).wide().on_integers(8));
    "bmi.bzhi.32" "" "4:44" "bzhil" Reversed(binary(0x0f38f5).on_integers(4));
    "bmi.bzhi.64" "" "8:88" "bzhiq" Reversed(binary(0x0f38f5).wide().on_integers(8));
    "bmi.pdep.32" "" "4:44" "pdepl" Direct(binary(0xf20f38f5).on_integers(4));
    "bmi.pdep.64" "" "8:88" "pdepq" Direct(binary(0xf20f38f5).wide().on_integers(8));
    "bmi.pext.32" "" "4:44" "pextl" Direct(binary(0xf30f38f5).on_integers(4));
    "bmi.pext.64" "" "8:88" "pextq" Direct(binary(0xf30f38f5).wide().on_integers(8));
    "addcarry.32" "" "14:144" "" Carry(Binary::Add);
    "addcarry.64" "" "18:188" "" Carry(Binary::Add);
    "subborrow.32" "" "14:144" "" Carry(Binary::Subtract);
    "subborrow.64" "" "18:188" "" Carry(Binary::Subtract);

    // The CPU's state.
    "sse.ldmxcsr" "" ":p" "ldmxcsr" AtPointer(encoding(0x0fae, Form::Memory).extended(2));
    "sse.stmxcsr" "" ":p" "stmxcsr" AtPointer(encoding(0x0fae, Form::Memory).extended(3));
    "sse2.clflush" "" ":p" "clflush" AtPointer(encoding(0x0fae, Form::Memory).extended(7).legacy());
    "sse2.lfence" "" ":" "lfence" Statement;
    "sse2.mfence" "" ":" "mfence" Statement;
    "sse.sfence" "" ":" "sfence" Statement;
    "sse2.pause" "" ":" "pause" Statement;
    "rdtsc" "" "8:" "rdtsc" Statement;
    "rdtscp" "" "84:" "rdtscp" Statement;
    "xgetbv" "" "8:4" "xgetbv" Statement;
    "avx.vzeroupper" "" ":" "vzeroupper" Clear(false);
    "avx.vzeroall" "" ":" "vzeroall" Clear(true);
    "rdrand.16" "" "24:" "rdrandw" Random(6);
    "rdrand.32" "" "44:" "rdrandl" Random(6);
    "rdrand.64" "" "84:" "rdrandq" Random(6);
    "rdseed.16" "" "24:" "rdseedw" Random(7);
    "rdseed.32" "" "44:" "rdseedl" Random(7);
    "rdseed.64" "" "84:" "rdseedq" Random(7);
};
