//! The spellings of integers and floats.

use super::lexer::decimal;
use crate::error::Result;
use crate::ir::constants::WIDEST_CONSTANT;
use crate::ir::{Float, Module, Type, TypeKind, Value, invalid, unknown};

/// A number of some type.
#[inline]
pub fn read(text: &[u8], ty: Type, module: &mut Module) -> Result<Value> {
    match *module.types.kind(ty) {
        TypeKind::Integer(_) => {
            if let Some(number) = decimal(text) {
                return module.bits(ty, number.into());
            }
            let (words, is_negative) = integer(text)?;
            module.wide_integer(ty, &words, is_negative)
        }
        TypeKind::Float(format) => match float(text, format) {
            Some(bits) => module.bits(ty, bits),
            None if text.iter().all(|it| it.is_ascii_digit() || *it == b'-') => {
                invalid!("a float needs a decimal point, as in 1.0")
            }
            None => invalid!("this is not exactly a value of the type {}", module.show_type(ty)),
        },
        _ => invalid!("a number cannot have the type {}", module.show_type(ty)),
    }
}

/// Its words in two's complement, and whether it is negative. Hexadecimal ones begin with `u0x` or `s0x`.
fn integer(text: &[u8]) -> Result<(Vec<u64>, bool)> {
    let (digits, radix) = match text {
        [b'u' | b's', b'0', b'x', digits @ ..] => (digits, 16),
        [b'-', digits @ ..] | digits => (digits, 10),
    };
    let mut words = vec![0u64];
    for &digit in if digits.is_empty() { b"?" } else { digits } {
        let Some(digit) = char::from(digit).to_digit(radix) else { return invalid!("expected an integer") };
        let mut carry = u64::from(digit);
        for word in &mut words {
            (*word, carry) = word.carrying_mul(radix.into(), carry);
        }
        words.extend((carry != 0).then_some(carry));
        if 64 * words.len() as u64 > WIDEST_CONSTANT {
            return unknown!("a constant integer of over {WIDEST_CONSTANT} bits");
        }
    }
    let is_zero = words == [0];
    match (text[0], words.last_mut()) {
        // Its highest bit that is set is its sign.
        (b's', Some(last)) if !is_zero => *last |= u64::MAX << last.ilog2(),
        (b'-', _) if !is_zero => {
            let mut borrow = false;
            words.iter_mut().for_each(|word| (*word, borrow) = 0u64.borrowing_sub(*word, borrow));
        }
        _ => return Ok((words, false)),
    }
    Ok((words, true))
}

/// Its bits. The narrower formats are spelled as the double that has their value, unless a letter names the format.
fn float(text: &[u8], format: Float) -> Option<u128> {
    let text = std::str::from_utf8(text).ok()?;
    let hexadecimal = |digits| u128::from_str_radix(digits, 16).ok();
    let double = match (text.get(..3).unwrap_or_default(), format) {
        ("0xH", Float::Half) | ("0xR", Float::Brain) | ("0xK", Float::Extended) => return hexadecimal(&text[3..]),
        // The low half comes first.
        ("0xL", Float::Quadruple) | ("0xM", Float::DoubleDouble) if text.len() == 35 => {
            return hexadecimal(&text[3..]).map(|bits| bits.rotate_left(64));
        }
        _ if text.starts_with("0x") => u64::try_from(hexadecimal(&text[2..])?).ok()?,
        _ if text.contains('.') => text.parse::<f64>().ok()?.to_bits(),
        _ => return None,
    };
    let bits = match format {
        Float::Double => double,
        Float::Single => narrow(double, 8, 23)?,
        Float::Half => narrow(double, 5, 10)?,
        Float::Brain => narrow(double, 8, 7)?,
        _ => return None,
    };
    Some(bits.into())
}

/// A double's value in a format with fewer bits, if that can hold it exactly.
fn narrow(double: u64, exponent_bits: u32, fraction_bits: u32) -> Option<u64> {
    let (sign, exponent, fraction) = (double >> 63, (double >> 52 & 0x7ff) as i32, double & ((1 << 52) - 1));
    let (all_ones, dropped) = ((1 << exponent_bits) - 1, 52 - fraction_bits);
    let (exponent, fraction, dropped) = match exponent - 1023 + all_ones / 2 {
        _ if exponent == 0x7ff => (all_ones, fraction, dropped),
        _ if double << 1 == 0 => (0, 0, 0),
        rebased if rebased >= all_ones => return None,
        rebased @ 1.. => (rebased, fraction, dropped),
        // It is subnormal there, so its leading one is written out.
        rebased => (0, fraction | 1 << 52, dropped + (1 - rebased) as u32),
    };
    let is_exact = fraction == 0 || fraction.trailing_zeros() >= dropped;
    is_exact.then(|| (sign << exponent_bits | exponent as u64) << fraction_bits | fraction >> dropped)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_float_comes_back_from_its_double_and_no_other_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let special = [0, 1, 0x8000_0000, 0x007f_ffff, 0x0080_0000, 0x7f7f_ffff, 0x7f80_0000, 0x7fc0_0000];
        for bits in special.into_iter().chain((0..20_000).map(|_| random.u32(..))) {
            let single = f32::from_bits(bits);
            if !single.is_nan() || bits == 0x7fc0_0000 {
                assert_eq!(narrow(f64::from(single).to_bits(), 8, 23), Some(bits.into()));
                assert_eq!(narrow(f64::from(single).to_bits() ^ 1, 8, 23), None);
            }
        }
        assert_eq!(float(b"1.0e+300", Float::Single), None);
        assert_eq!(float(b"-2.0", Float::Half), Some(0xc000));
    }

    #[test]
    fn integers_are_in_twos_complement() {
        let read = |text: &str| integer(text.as_bytes()).unwrap();
        assert_eq!(read(&u128::MAX.to_string()), (vec![u64::MAX; 2], false));
        assert_eq!(read("-18446744073709551616"), (vec![0, u64::MAX], true));
        assert_eq!(read("-0"), (vec![0], false));
        assert_eq!(read("u0xFF"), (vec![255], false));
        assert_eq!(read("s0xFE"), (vec![-2i64 as u64], true));
    }
}
