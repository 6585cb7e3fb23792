//! Which operations on a register the CPU has an instruction for.

use super::instructions::*;
use crate::compile::baseline::lir::{Address, Class, Operand, Relation};
use crate::compile::baseline::lower::Scalar;
use crate::compile::baseline::lower::vectors::Direction::{Left, Right, SignedRight};
use crate::compile::baseline::lower::vectors::Sign::{Signed, Unsigned};
use crate::compile::baseline::lower::vectors::{Format, Packed, Pieces, Rounding, Sign, Vector};
use crate::compile::baseline::x86_64::{Features, Lowering};

/// For vectors of `i8`, `i16`, `i32`, `i64`, `float` and `double`, and then for one `float` and one `double`.
type Row = [Option<Instruction>; 8];

macro_rules! row {
    (@ _) => { None };
    (@ $name:ident) => { Some($name) };
    ($($cell:tt)*) => { &[$(row!(@ $cell)),*] };
}

#[rustfmt::skip]
fn row(operation: Packed, features: Features) -> &'static Row {
    use Packed::*;
    match operation {
        Add                          => row![PADDB   PADDW    PADDD    PADDQ    ADDPS   ADDPD   _       _],
        Subtract                     => row![PSUBB   PSUBW    PSUBD    PSUBQ    SUBPS   SUBPD   _       _],
        Multiply                     => row![_       PMULLW   PMULLD   _        MULPS   MULPD   _       _],
        Divide                       => row![_       _        _        _        DIVPS   DIVPD   _       _],
        And                          => row![PAND    PAND     PAND     PAND     ANDPS   ANDPS   ANDPS   ANDPS],
        AndNot                       => row![PANDN   PANDN    PANDN    PANDN    ANDNPS  ANDNPS  ANDNPS  ANDNPS],
        Or                           => row![POR     POR      POR      POR      ORPS    ORPS    ORPS    ORPS],
        Xor                          => row![PXOR    PXOR     PXOR     PXOR     XORPS   XORPS   XORPS   XORPS],
        SaturatingAdd(Signed)        => row![PADDSB  PADDSW   _        _        _       _       _       _],
        SaturatingAdd(Unsigned)      => row![PADDUSB PADDUSW  _        _        _       _       _       _],
        SaturatingSubtract(Signed)   => row![PSUBSB  PSUBSW   _        _        _       _       _       _],
        SaturatingSubtract(Unsigned) => row![PSUBUSB PSUBUSW  _        _        _       _       _       _],
        MultiplyHigh(Signed)         => row![_       PMULHW   _        _        _       _       _       _],
        MultiplyHigh(Unsigned)       => row![_       PMULHUW  _        _        _       _       _       _],
        MultiplyHalves(Signed)       => row![_       _        _        PMULDQ   _       _       _       _],
        MultiplyHalves(Unsigned)     => row![_       _        _        PMULUDQ  _       _       _       _],
        MultiplyPairs                => row![_       _        PMADDWD  _        _       _       _       _],
        SumOfDistances               => row![_       _        _        PSADBW   _       _       _       _],
        Average                      => row![PAVGB   PAVGW    _        _        _       _       _       _],
        Absolute                     => row![PABSB   PABSW    PABSD    _        _       _       _       _],
        Minimum(Signed)              => row![PMINSB  PMINSW   PMINSD   _        MINPS   MINPD   MINSS   MINSD],
        Minimum(Unsigned)            => row![PMINUB  PMINUW   PMINUD   _        _       _       _       _],
        Maximum(Signed)              => row![PMAXSB  PMAXSW   PMAXSD   _        MAXPS   MAXPD   MAXSS   MAXSD],
        Maximum(Unsigned)            => row![PMAXUB  PMAXUW   PMAXUD   _        _       _       _       _],
        Equal                        => row![PCMPEQB PCMPEQW  PCMPEQD  PCMPEQQ  _       _       _       _],
        Greater(Signed)              => row![PCMPGTB PCMPGTW  PCMPGTD  PCMPGTQ  _       _       _       _],
        Compare(_)                   => row![_       _        _        _        CMPPS   CMPPD   CMPSS   CMPSD],
        SquareRoot                   => row![_       _        _        _        SQRTPS  SQRTPD  _       _],
        Round(_)                     => row![_       _        _        _        ROUNDPS ROUNDPD ROUNDSS ROUNDSD],
        Shift(Left)                  => row![_       _        VPSLLVD  VPSLLVQ  _       _       _       _],
        Shift(Right)                 => row![_       _        VPSRLVD  VPSRLVQ  _       _       _       _],
        Shift(SignedRight)           => row![_       _        VPSRAVD  _        _       _       _       _],
        ShiftAll(Left)               => row![_       PSLLW    PSLLD    PSLLQ    _       _       _       _],
        ShiftAll(Right)              => row![_       PSRLW    PSRLD    PSRLQ    _       _       _       _],
        ShiftAll(SignedRight)        => row![_       PSRAW    PSRAD    _        _       _       _       _],
        ShiftBy(Left, _)             => row![_       PSLLW_BY PSLLD_BY PSLLQ_BY _       _       _       _],
        ShiftBy(Right, _)            => row![_       PSRLW_BY PSRLD_BY PSRLQ_BY _       _       _       _],
        ShiftBy(SignedRight, _)      => row![_       PSRAW_BY PSRAD_BY _        _       _       _       _],
        Blend if features.has(Features::AVX) =>
            row![VPBLENDVB VPBLENDVB VBLENDVPS VBLENDVPD VBLENDVPS VBLENDVPD VBLENDVPS VBLENDVPD],
        Blend =>
            row![PBLENDVB  PBLENDVB  BLENDVPS  BLENDVPD  BLENDVPS  BLENDVPD  BLENDVPS  BLENDVPD],
        MultiplyAdd { negates_product, negates_addend } => match (negates_product, negates_addend) {
            (false, false) => row![_ _ _ _ VFMADD231PS  VFMADD231PD  VFMADD231SS  VFMADD231SD],
            (false, true)  => row![_ _ _ _ VFMSUB231PS  VFMSUB231PD  VFMSUB231SS  VFMSUB231SD],
            (true, false)  => row![_ _ _ _ VFNMADD231PS VFNMADD231PD VFNMADD231SS VFNMADD231SD],
            (true, true)   => row![_ _ _ _ VFNMSUB231PS VFNMSUB231PD VFNMSUB231SS VFNMSUB231SD],
        },
        Greater(Unsigned) | Distance(_) => &[None; 8],
    }
}

/// The relation that each immediate of a float comparison tests. Those from the ninth on need AVX.
const PREDICATES: [u8; 16] = [1, 4, 5, 8, 14, 11, 10, 7, 9, 12, 13, 0, 6, 3, 2, 15];

/// Bits of the immediate of a rounding instruction.
const IN_CURRENT_MODE: u8 = 4;
const QUIETLY: u8 = 8;

fn conversion(from: Scalar, to: Scalar, sign: Sign) -> Option<Instruction> {
    use Scalar::{Double, Float, Half, Integer};
    let [signed, unsigned] = match (from, to) {
        (Integer(8), Integer(16)) => [PMOVSXBW, PMOVZXBW],
        (Integer(8), Integer(32)) => [PMOVSXBD, PMOVZXBD],
        (Integer(8), Integer(64)) => [PMOVSXBQ, PMOVZXBQ],
        (Integer(16), Integer(32)) => [PMOVSXWD, PMOVZXWD],
        (Integer(16), Integer(64)) => [PMOVSXWQ, PMOVZXWQ],
        (Integer(32), Integer(64)) => [PMOVSXDQ, PMOVZXDQ],
        _ if sign == Unsigned => return None,
        (Integer(32), Float) => return Some(CVTDQ2PS),
        (Integer(32), Double) => return Some(CVTDQ2PD),
        (Float, Integer(32)) => return Some(CVTTPS2DQ),
        (Double, Integer(32)) => return Some(CVTTPD2DQ),
        (Float, Double) => return Some(CVTPS2PD),
        (Double, Float) => return Some(CVTPD2PS),
        (Half, Float) => return Some(VCVTPH2PS),
        (Float, Half) => return Some(VCVTPS2PH),
        _ => return None,
    };
    Some(if sign == Signed { signed } else { unsigned })
}

impl Lowering<'_> {
    /// With its immediate.
    fn instruction_for(&self, operation: Packed, format: Format) -> Option<(Instruction, u8)> {
        let features = self.function.features.x86_64;
        let column = match format.element {
            Scalar::Integer(bits) => bits.ilog2() as usize - 3,
            Scalar::Float => 4,
            Scalar::Double => 5,
            _ => return None,
        };
        let instruction = row(operation, features)[column + if format.class == Class::Float { 2 } else { 0 }]?;
        let immediate = match operation {
            Packed::ShiftBy(_, count) => count,
            Packed::Compare(Relation(relation)) => {
                let known = if features.has(Features::AVX) { &PREDICATES[..] } else { &PREDICATES[..8] };
                known.iter().position(|&it| it == relation)? as u8
            }
            Packed::Round(Rounding::ToEven) => QUIETLY,
            Packed::Round(Rounding::Down) => QUIETLY | 1,
            Packed::Round(Rounding::Up) => QUIETLY | 2,
            Packed::Round(Rounding::ToZero) => QUIETLY | 3,
            Packed::Round(Rounding::Current) => IN_CURRENT_MODE,
            Packed::Round(Rounding::CurrentQuietly) => IN_CURRENT_MODE | QUIETLY,
            _ => 0,
        };
        self.offers(instruction).then_some((instruction, immediate))
    }

    pub fn has_native(&self, operation: Packed, format: Format) -> bool {
        self.instruction_for(operation, format).is_some()
    }

    pub fn native(&mut self, operation: Packed, format: Format, operands: &[Operand]) -> Option<Operand> {
        let (instruction, immediate) = self.instruction_for(operation, format)?;
        Some(match (operation, format.class) {
            // It keeps the rest of its first operand, and would wait for any other register.
            (Packed::Round(_), Class::Float) => self.apply(instruction, Class::Float, &[operands[0]; 2], immediate),
            _ => self.apply(instruction, format.class, operands, immediate),
        })
    }

    pub fn native_operands(&self, operation: Packed, format: Format, operand: Operand) -> Option<[Operand; 2]> {
        self.operands_of(self.instruction_for(operation, format)?.0.for_class(format.class), operand)
    }

    pub fn convert_natively(&mut self, vector: &Vector, to: Scalar, sign: Sign) -> Option<Vector> {
        conversion(vector.element, to, sign).filter(|&it| self.offers(it))?;
        let widest = usize::from(vector.bits().max(to.bits()) / 8);
        let from = Format { element: vector.element, class: self.piece_class(vector.count * widest) };
        let each = usize::from(from.class.size()) / widest;
        let converted = (0..vector.count).step_by(each).map(|first| {
            let part = self.register_of(vector, first, each);
            self.native_conversion(from, to, sign, part)
        });
        let converted = converted.collect::<Option<Pieces>>()?;
        Some(self.vector_in(to, vector.count, &converted, each))
    }

    pub fn native_conversion(&mut self, from: Format, to: Scalar, sign: Sign, operand: Operand) -> Option<Operand> {
        let instruction = conversion(from.element, to, sign).filter(|&it| self.offers(it))?;
        let result = if to.bits() < from.bits() { Class::Vector } else { from.class };
        Some(self.emit(instruction.for_class(from.class), result, &[operand], IN_CURRENT_MODE))
    }

    pub fn native_narrowing(&mut self, from: Format, sign: Sign, operands: [Operand; 2]) -> Option<Operand> {
        let instruction = match (from.bits(), sign) {
            (16, Signed) => PACKSSWB,
            (16, Unsigned) => PACKUSWB,
            (32, Signed) => PACKSSDW,
            (32, Unsigned) if self.offers(PACKUSDW) => PACKUSDW,
            _ => return None,
        };
        let packed = self.apply(instruction, from.class, &operands, 0);
        // Each half was packed on its own.
        Some(if from.class == Class::Vector {
            packed
        } else {
            self.apply(VPERMQ, from.class, &[packed], 0b11_01_10_00)
        })
    }

    pub fn native_signs(&mut self, format: Format, operand: Operand) -> Option<Operand> {
        let instruction = match format.bits() {
            8 => PMOVMSKB,
            32 => MOVMSKPS,
            64 => MOVMSKPD,
            _ => return None,
        };
        Some(self.emit_integer(instruction.for_class(format.class), format.count() as u8, operand, 0))
    }

    pub fn has_masked_accesses(&self, element: Scalar) -> bool {
        self.offers(VMASKMOVPS_LOAD) && element.bits() >= 32
    }

    pub fn native_masked_load(&mut self, format: Format, address: Address, mask: Operand) -> Operand {
        let instruction = if format.bits() == 32 { VMASKMOVPS_LOAD } else { VMASKMOVPD_LOAD };
        self.emit_at(instruction.for_class(format.class), Some(format.class), address, &[mask])
    }

    pub fn native_masked_store(&mut self, format: Format, address: Address, mask: Operand, value: Operand) {
        let instruction = if format.bits() == 32 { VMASKMOVPS_STORE } else { VMASKMOVPD_STORE };
        self.emit_at(instruction.for_class(format.class), None, address, &[mask, value]);
    }

    pub fn has_gather(&self, element: Scalar) -> bool {
        self.offers(VPGATHERDD) && element.bits() >= 32
    }

    pub fn native_gather(
        &mut self,
        format: Format,
        index_bits: u8,
        address: Address,
        [mask, kept]: [Operand; 2],
    ) -> Operand {
        let (instruction, result) = match (index_bits, format.bits()) {
            (32, 32) => (VPGATHERDD, format.class),
            (32, _) => (VPGATHERDQ, format.class),
            (_, 32) => (VPGATHERQD, Class::Vector),
            _ => (VPGATHERQQ, format.class),
        };
        self.emit_at(instruction.for_class(format.class), Some(result), address, &[mask, kept])
    }
}
