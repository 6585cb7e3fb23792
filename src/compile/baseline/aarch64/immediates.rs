//! The numbers that fit in an instruction.

/// For a sum: 12 bits, perhaps shifted by as many.
#[inline]
pub fn twelve_bits(number: u64) -> Option<u32> {
    match number {
        ..0x1000 => Some(number as u32),
        _ => (number & !0xff_f000 == 0).then_some(1 << 12 | (number >> 12) as u32),
    }
}

/// For logic: a run of ones, rotated within an *element* of 2 to 64 bits, and that repeated. It gives the rotation in the
/// upper six of twelve bits. The lower six, and the inverse of a thirteenth, have the element's size in unary and then
/// the run's length.
pub fn bitmask(number: u64, wide: bool) -> Option<u32> {
    let number = if wide { number } else { (number & 0xffff_ffff) * 0x1_0000_0001 };
    if number == 0 || number == u64::MAX {
        return None;
    }
    // Clearing the ones at the bottom leaves the start of a run, even if one wraps around.
    let start = (number & number.wrapping_add(1)).trailing_zeros() % 64;
    let turned = number.rotate_right(start);
    let ones = turned.trailing_ones();
    let size = ones + turned.leading_zeros();
    let rotation = start.wrapping_neg() & (size - 1);
    let shape = ((2 * size).wrapping_neg() | (ones - 1)) & 0x3f;
    (number.rotate_right(size) == number).then_some(u32::from(size == 64) << 12 | rotation << 6 | shape)
}

/// For a `double`, or a `float` with zeros above: a sign, three bits of exponent and four of fraction. It tells whether it
/// is a `double`.
pub fn small_float(number: u64) -> Option<(bool, u32)> {
    let (wide, zeros, exponent_bits) = if number >> 32 == 0 { (false, 19, 6) } else { (true, 48, 9) };
    let top = (number >> zeros) as u32;
    let (exponent, least_large) = (top >> 6 & ((1 << exponent_bits) - 1), 1 << (exponent_bits - 1));
    let fits = number.trailing_zeros() >= zeros && (exponent == least_large || exponent == least_large - 1);
    fits.then_some((wide, top >> (6 + exponent_bits) << 7 | top & 0x7f))
}
