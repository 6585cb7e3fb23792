//! A variadic function saves the registers that its named parameters leave, and a `va_list` walks through those and then
//! the stack. The list has a pointer into the stack, the ends of the saved integers and floats, and a negative offset
//! from each of those ends.

use super::places::Cursor;
use super::{FIRST_PARAMETER, REGISTERS};
use crate::compile::baseline::aarch64::Lowering;
use crate::compile::baseline::aarch64::encode::V0;
use crate::compile::baseline::lir::Operand::{self, Constant, Frame};
use crate::compile::baseline::lir::{Binary, Class};
use crate::compile::baseline::lower::{POINTER, Scalar, Value};
use crate::compile::baseline::{Result, refuse};

pub const VA_LIST_SIZE: u64 = 32;
/// Where the saved integers end and the floats begin, and where those end.
const SAVED_FLOATS: u64 = 8 * REGISTERS as u64;
const SAVED_END: u64 = SAVED_FLOATS + 16 * REGISTERS as u64;

impl Lowering<'_> {
    /// Names the registers that are left, each with its offset among the saved ones.
    pub(super) fn receive_unnamed(&mut self, taken: Cursor) -> Vec<(u64, Operand)> {
        let integers = (taken.integers..REGISTERS).map(|index| (8 * u64::from(index), Class::Integer, index));
        let floats =
            (taken.floats..REGISTERS).map(|index| (SAVED_FLOATS + 16 * u64::from(index), Class::Vector, V0 + index));
        integers.chain(floats).map(|(offset, class, register)| (offset, self.incoming_as(class, register))).collect()
    }

    /// Gives their place in the frame.
    pub(super) fn save_unnamed(&mut self, registers: &[(u64, Operand)]) -> Result<Operand> {
        let place = self.allocate(SAVED_END, 16)?;
        for &(offset, value) in registers {
            let size = self.class_of(value).size();
            self.store_piece(place, offset, size, value);
        }
        Ok(place)
    }

    pub fn start_variadic(&mut self, list: Operand) -> Result<()> {
        let (Some(saved), taken) = (self.entry.aarch64.saved, self.entry.aarch64.taken) else {
            return refuse("va_start in a function that is not variadic");
        };
        let [integers_end, floats_end] = [SAVED_FLOATS, SAVED_END].map(|end| self.offset(saved, end as i64));
        let offset = |count: u8, size: u32| u64::from((size * u32::from(REGISTERS - count)).wrapping_neg());
        let offsets = Constant(offset(taken.integers, 8) | offset(taken.floats, 16) << 32);
        let stack = Frame(FIRST_PARAMETER + taken.stack.next_multiple_of(8) as i32);
        self.store_words(list, VA_LIST_SIZE, &[stack, integers_end, floats_end, offsets]);
        Ok(())
    }

    pub fn next_variadic(&mut self, list: Operand, scalar: Scalar) -> Result<Value> {
        let (end_field, offset_field, step) = match scalar {
            Scalar::Integer(..=64) => (8, 24, 8),
            Scalar::Float | Scalar::Double | Scalar::Quadruple => (16, 28, 16),
            _ => return refuse("va_arg of a rare float or of an integer of over 64 bits"),
        };
        let (word, [end_field, offset_field]) =
            (Scalar::Integer(32), [end_field, offset_field].map(|it| self.offset(list, it)));
        let (on_stack, end, offset) =
            (self.load(POINTER, list).low, self.load(POINTER, end_field), self.load(word, offset_field));
        let (offset, size) = (self.spread_sign(offset.low, 32, true), scalar.bits().max(64) / 8);
        let unaligned = self.offset(on_stack, i64::from(size) - 1);
        let aligned = self.binary(Binary::And, true, unaligned, Constant(u64::from(size).wrapping_neg()));

        let in_register = self.binary(Binary::Add, true, end.low, offset);
        let (next_offset, further) = (self.offset(offset, step), self.offset(aligned, size.into()));
        let is_saved = self.is_negative(offset.into(), 64);
        let [place, offset, on_stack] = [(in_register, aligned), (next_offset, offset), (on_stack, further)]
            .map(|(if_saved, otherwise)| self.select(is_saved, if_saved.into(), otherwise.into()));
        self.store(word, offset_field, offset);
        self.store(POINTER, list, on_stack);
        Ok(self.load(scalar, place.low))
    }
}
