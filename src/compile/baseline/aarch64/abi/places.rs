//! Where each argument and result goes.
//!
//! An integer argument of over 64 bits begins in an even register. An array of floats, of vectors or of 64-bit integers is a
//! *block*: that is how front ends spell a homogeneous aggregate, or a structure of two words. A block gets consecutive
//! registers, or else lies on the stack as it would in memory, and then no later argument gets a register of its class.

use smallvec::SmallVec;

use super::vectors::Part;
use super::{REGISTERS, RESULT_POINTER};
use crate::compile::baseline::aarch64::encode::V0;
use crate::compile::baseline::lir::{LARGEST_FRAME, Register};
use crate::compile::baseline::lower::{Passed, Passing, Scalar};
use crate::compile::baseline::{Result, refuse};

#[derive(Clone, Copy)]
pub enum Location {
    /// An integer of over 64 bits has the next one too.
    Register(Register),
    Stack(i32),
}

/// A scalar, or a part of a vector, by its position and length among the scalars.
#[derive(Clone, Copy)]
pub struct Item {
    pub position: usize,
    pub length: usize,
    pub part: Option<Part>,
    pub location: Location,
}

pub type Items = SmallVec<[Item; 8]>;

/// What has been taken so far.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub integers: u8,
    pub floats: u8,
    pub stack: u64,
    pub stack_align: u64,
}

/// What an item takes.
#[derive(Clone, Copy)]
struct Need {
    is_integer: bool,
    registers: u8,
    /// In a block on the stack.
    size: u64,
}

impl Item {
    #[inline]
    fn need(&self, scalars: &[Passed]) -> Need {
        match (self.part, scalars[self.position].scalar) {
            (Some(part), _) => Need { is_integer: false, registers: 1, size: part.size.into() },
            (None, Scalar::Integer(bits)) => {
                Need { is_integer: true, registers: bits.div_ceil(64), size: 8 * u64::from(bits.div_ceil(64)) }
            }
            (None, float) => Need { is_integer: false, registers: 1, size: u64::from(float.bits() / 8) },
        }
    }
}

impl Cursor {
    #[inline]
    fn count(&mut self, need: Need) -> &mut u8 {
        if need.is_integer { &mut self.integers } else { &mut self.floats }
    }

    /// If there are too few, the rest go unused.
    #[inline]
    fn registers(&mut self, need: Need) -> Option<Location> {
        let count = self.count(need);
        let first = std::mem::replace(count, REGISTERS.min(*count + need.registers));
        (first + need.registers <= REGISTERS)
            .then(|| Location::Register(if need.is_integer { first } else { V0 + first }))
    }

    fn on_stack(&mut self, size: u64, align: u64) -> Result<Location> {
        let offset = self.stack.next_multiple_of(align);
        (self.stack, self.stack_align) = (offset.saturating_add(size), self.stack_align.max(align));
        if self.stack > LARGEST_FRAME / 2 {
            refuse("arguments of over 512 MiB")
        } else {
            Ok(Location::Stack(offset as i32))
        }
    }

    #[inline]
    fn place(&mut self, first: &Passed, need: Need) -> Result<Location> {
        let is_in_words = need.is_integer && first.lanes > 1 && first.scalar.bits() > 32;
        let is_split = need.registers > 1 || first.begins_wide || is_in_words;
        match first.passing {
            Passing::ByValue(size, align) => return self.on_stack(size.max(8), align.max(8)),
            Passing::ResultPointer => return Ok(Location::Register(RESULT_POINTER)),
            _ if is_split => self.integers = self.integers.next_multiple_of(2),
            _ => {}
        }
        let size = need.size.max(8);
        self.registers(need).map_or_else(|| self.on_stack(size, if is_split { 16 } else { size }), Ok)
    }

    fn place_block(&mut self, first: &Passed, need: Need, block: &mut [Item]) -> Result<()> {
        let count = self.count(need);
        if usize::from(*count) + block.len() * usize::from(need.registers) > REGISTERS.into() {
            *count = REGISTERS;
            let align = if let Passing::Aligned(align) = first.passing { align } else { need.size };
            self.on_stack(0, align.clamp(8, 16))?;
        }
        for item in block {
            item.location = self.registers(need).map_or_else(|| self.on_stack(need.size, 1), Ok)?;
        }
        Ok(())
    }
}

/// They are yet to get their locations.
#[inline]
fn items(scalars: &[Passed]) -> Result<Items> {
    let (mut items, mut position) = (Items::new(), 0);
    while let Some(first) = scalars.get(position) {
        let (count, mut part) = (usize::from(first.lanes).max(1), None);
        if first.begins_wide && first.passing == Passing::SignExtended {
            return refuse("signext on an integer of over 128 bits");
        } else if first.lanes > 0 && (first.begins_wide || first.scalar.bits() > 64) {
            return refuse("passing a vector of such elements");
        } else if first.lanes > 0 {
            part = Part::of(first.scalar, count);
        } else if first.scalar == Scalar::Quadruple {
            part = Some(Part::QUADRUPLE);
        }
        let end = position + count;
        while position < end {
            let length = part.map_or(1, |part| part.capacity().min(end - position));
            items.push(Item { position, length, part, location: Location::Stack(0) });
            position += length;
        }
    }
    Ok(items)
}

/// Whether an argument that is an array has just one type in it, of which blocks are made.
fn is_block(array: &[Passed]) -> Result<bool> {
    if array.iter().any(|it| it.begins_wide || (it.lanes > 0 && Part::of(it.scalar, it.lanes.into()).is_none())) {
        return refuse("passing an array of odd vectors, or of integers of over 128 bits");
    }
    let Passed { scalar, lanes, .. } = array[0];
    let is_alike = |it: &[Passed]| (it[0].scalar, it[0].lanes) == (scalar, lanes);
    Ok((lanes > 0 || !matches!(scalar, Scalar::Integer(..=32)))
        && array.chunks(usize::from(lanes).max(1)).all(is_alike))
}

#[inline]
pub fn place_arguments(arguments: &[Passed]) -> Result<(Items, Cursor)> {
    let (mut items, mut cursor, mut index) = (items(arguments)?, Cursor::default(), 0);
    while let Some(&item) = items.get(index) {
        let (first, need) = (&arguments[item.position], item.need(arguments));
        let array = &arguments[item.position..][..first.array_length.into()];
        if !array.is_empty() && is_block(array)? {
            let count = items[index..].partition_point(|it| it.position < item.position + array.len());
            cursor.place_block(first, need, &mut items[index..][..count])?;
            index += count;
        } else {
            items[index].location = cursor.place(first, need)?;
            index += 1;
        }
    }
    Ok((items, cursor))
}

/// `None` if the result goes through memory.
#[inline]
pub fn place_results(results: &[Passed]) -> Result<Option<Items>> {
    let (mut items, mut cursor) = (items(results)?, Cursor::default());
    for item in &mut items {
        let Some(location) = cursor.registers(item.need(results)) else { return Ok(None) };
        item.location = location;
    }
    Ok(Some(items))
}
