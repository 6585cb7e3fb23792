//! Where each argument and result goes.

use smallvec::SmallVec;

use super::vectors::Part;
use super::{Convention, FLOAT_ARGUMENTS, INTEGER_ARGUMENTS, INTEGER_RESULTS, Passed, Passing};
use crate::compile::baseline::lir::{LARGEST_FRAME, Register};
use crate::compile::baseline::lower::Scalar;
use crate::compile::baseline::x86_64::Features;
use crate::compile::baseline::x86_64::encode::XMM0;
use crate::compile::baseline::{Result, refuse};
use crate::compile::llvm::expected_major;

#[derive(Clone, Copy)]
pub enum Location {
    /// The second is for the high half of a pair.
    Registers(Register, Option<Register>),
    /// A pair with its low half in the last register, and its high half on the stack.
    Straddling(Register, i32),
    Vector(Register, Part),
    Stack(i32),
    VectorOnStack(i32, Part),
    X87,
}

/// A scalar or a part of a vector, by its position and length among the scalars.
pub type Placed = SmallVec<[(usize, usize, Location); 8]>;

#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub integers: u8,
    pub floats: u8,
    pub stack: u64,
    pub stack_align: u64,
}

impl Cursor {
    fn offset_on_stack(&mut self, size: u64, align: u64) -> Result<i32> {
        let offset = self.stack.next_multiple_of(align.max(8));
        (self.stack, self.stack_align) = (offset.saturating_add(size), self.stack_align.max(align));
        if self.stack > LARGEST_FRAME / 2 { refuse("arguments of over 512 MiB") } else { Ok(offset as i32) }
    }

    fn on_stack(&mut self, size: u64, align: u64) -> Result<Location> {
        self.offset_on_stack(size, align).map(Location::Stack)
    }

    fn integer_registers(&mut self, available: &[Register], bits: u8) -> Option<Location> {
        let taken = available.get(self.integers.into()..)?.get(..bits.div_ceil(64).into())?;
        self.integers += taken.len() as u8;
        Some(Location::Registers(taken[0], taken.get(1).copied()))
    }

    /// Places an integer of over 64 bits that the registers left may not hold, or its first limb. The ABI says only that
    /// an `i128` goes to the stack whole, aligned to 16 bytes, and LLVM has come to that in steps.
    #[cold]
    fn place_words(&mut self, first: &Passed) -> Result<Location> {
        let (size, last) = (u64::from(first.scalar.bits().div_ceil(64)) * 8, INTEGER_ARGUMENTS.len() as u8 - 1);
        match expected_major() {
            Some(18 | 19) => {
                self.integers = last + 1;
                self.on_stack(size, 16)
            }
            Some(20 | 21) => refuse("an argument of over 64 bits on the stack"),
            Some(22..) | None if first.scalar.bits() == 128 && !first.is_member => self.on_stack(size, 16),
            _ => match self.integer_registers(&INTEGER_ARGUMENTS, 64) {
                Some(Location::Registers(low, _)) if size > 8 => {
                    let offset = self.stack.next_multiple_of(8) as i32;
                    self.on_stack(8, 8).map(|_| Location::Straddling(low, offset))
                }
                register => register.map_or_else(|| self.on_stack(size, 8), Ok),
            },
        }
    }

    fn float_register(&mut self, available: u8, part: Option<Part>) -> Option<Location> {
        let register = (self.floats < available).then_some(XMM0 + self.floats)?;
        self.floats += 1;
        Some(part.map_or(Location::Registers(register, None), |part| Location::Vector(register, part)))
    }

    /// A variadic function gets none of over 16 bytes in a register, not even a named one.
    fn place_part(&mut self, part: Part, is_variadic: bool) -> Result<Location> {
        let (available, size) = (if is_variadic && part.size > 16 { 0 } else { FLOAT_ARGUMENTS }, part.size.into());
        match self.float_register(available, Some(part)) {
            Some(location) => Ok(location),
            None => self.offset_on_stack(size, size).map(|offset| Location::VectorOnStack(offset, part)),
        }
    }
}

/// Whether the LLVM that other code comes from is at least of this version. With none, the newest counts.
fn follows_llvm(major: u32) -> bool {
    expected_major().is_none_or(|expected| expected >= major)
}

/// LLVM has had no settled way to pass the others.
fn can_pass_vector(first: &Passed, part: Option<Part>) -> bool {
    match first.scalar {
        Scalar::Half => follows_llvm(15),
        Scalar::Brain => follows_llvm(19) && part.is_some(),
        Scalar::Integer(4) => first.lanes != 64,
        _ => !first.begins_wide,
    }
}

/// What a scalar is passed as. LLVM 14 knows no ABI for `half`.
#[inline]
fn class_of(scalar: Scalar) -> Scalar {
    if scalar == Scalar::Half && !follows_llvm(15) { Scalar::Integer(16) } else { scalar }
}

/// The position, first scalar and length of each scalar, or of each part of a vector.
fn items(
    scalars: &[Passed],
    features: Features,
) -> impl Iterator<Item = Result<(usize, &Passed, usize, Option<Part>)>> {
    let (mut position, mut vector_end, mut part) = (0, 0, None);
    std::iter::from_fn(move || {
        let (at, first @ &Passed { scalar, lanes, .. }) = (position, scalars.get(position)?);
        if lanes > 0 {
            (vector_end, part) = (at + usize::from(lanes), Part::of(scalar, lanes.into(), features));
        }
        let part = part.filter(|_| at < vector_end);
        position = part.map_or(at + 1, |part| vector_end.min(at + part.capacity()));
        Some(if first.begins_wide && first.passing == Passing::SignExtended {
            refuse("signext on an integer of over 128 bits")
        } else if lanes > 0 && !can_pass_vector(first, part) {
            refuse("passing a vector of such elements")
        } else {
            Ok((at, first, position - at, part))
        })
    })
}

pub fn place_arguments(
    arguments: &[Passed],
    cursor: &mut Cursor,
    features: Features,
    is_variadic: bool,
) -> Result<Placed> {
    let mut placed = Placed::new();
    for item in items(arguments, features) {
        let (position, first, length, part) = item?;
        let (register, size) = match (first.passing, part, class_of(first.scalar)) {
            (Passing::ByValue(size, align), ..) => (Some(cursor.on_stack(size.max(1), align)?), 0),
            (_, Some(part), _) => (Some(cursor.place_part(part, is_variadic)?), 0),
            (.., Scalar::Quadruple) => (Some(cursor.place_part(Part::QUADRUPLE, is_variadic)?), 0),
            (.., Scalar::Half | Scalar::Brain | Scalar::Float | Scalar::Double) => {
                (cursor.float_register(FLOAT_ARGUMENTS, None), 8)
            }
            (.., Scalar::Extended) => (None, 16),
            (.., Scalar::Integer(bits))
                if (bits > 64 || first.begins_wide) && usize::from(cursor.integers) + 2 > INTEGER_ARGUMENTS.len() =>
            {
                (Some(cursor.place_words(first)?), 0)
            }
            (.., Scalar::Integer(bits)) => (cursor.integer_registers(&INTEGER_ARGUMENTS, bits), 8),
        };
        placed.push((position, length, register.map_or_else(|| cursor.on_stack(size, size), Ok)?));
    }
    Ok(placed)
}

/// `None` if the result goes through memory.
///
/// For a float that finds neither of C's two registers, LLVM falls back on its rules for 32-bit code. Those give `fastcc`
/// a third register, and then use the x87 stack.
pub fn place_results(results: &[Passed], convention: Convention, features: Features) -> Result<Option<Placed>> {
    let (mut cursor, mut placed, mut on_x87) = (Cursor::default(), Placed::new(), 0);
    let mut x87 = || {
        on_x87 += 1;
        (on_x87 <= 2).then_some(Location::X87)
    };
    for item in items(results, features) {
        let (position, first, length, part) = item?;
        let location = match class_of(first.scalar) {
            _ if part.is_some() => cursor.float_register(4, part),
            Scalar::Integer(bits) => cursor.integer_registers(&INTEGER_RESULTS, bits),
            Scalar::Extended => x87(),
            Scalar::Quadruple => cursor.float_register(2, Some(Part::QUADRUPLE)),
            Scalar::Half | Scalar::Brain => cursor.float_register(3, None),
            _ => cursor.float_register(if convention == Convention::Fast { 3 } else { 2 }, None).or_else(&mut x87),
        };
        let Some(location) = location else { return Ok(None) };
        placed.push((position, length, location));
    }
    Ok(Some(placed))
}

pub fn x87_results(placed: &Placed) -> usize {
    placed.iter().filter(|(.., location)| matches!(location, Location::X87)).count()
}
