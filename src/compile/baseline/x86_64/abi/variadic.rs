//! A variadic function saves the registers that its named parameters leave, and a `va_list` walks through those and then
//! the stack.

use super::places::Cursor;
use super::{FIRST_PARAMETER, FLOAT_ARGUMENTS, INTEGER_ARGUMENTS};
use crate::compile::baseline::lir::Operand::{self, Constant, Frame};
use crate::compile::baseline::lir::{Binary, Class, Domain, Relation};
use crate::compile::baseline::lower::{POINTER, Scalar, Value};
use crate::compile::baseline::x86_64::Lowering;
use crate::compile::baseline::x86_64::encode::XMM0;
use crate::compile::baseline::{Result, refuse};

pub const VA_LIST_SIZE: u64 = 24;
/// Where a variadic function's saved float registers begin, after the integer ones, and end.
const SAVED_FLOATS: u64 = 8 * INTEGER_ARGUMENTS.len() as u64;
const SAVED_END: u64 = SAVED_FLOATS + 16 * FLOAT_ARGUMENTS as u64;

impl Lowering<'_> {
    /// Names the registers that are left, each with its offset among the saved ones.
    pub(super) fn receive_unnamed(&mut self, taken: Cursor) -> Vec<(u64, Operand)> {
        let integers = INTEGER_ARGUMENTS.into_iter().zip(0..).skip(taken.integers.into());
        let integers = integers.map(|(register, index)| (8 * index, Class::Integer, register));
        let floats = (taken.floats..FLOAT_ARGUMENTS)
            .map(|index| (SAVED_FLOATS + 16 * u64::from(index), Class::Vector, XMM0 + index));
        integers.chain(floats).map(|(offset, class, register)| (offset, self.incoming_as(class, register))).collect()
    }

    /// Gives their place in the frame.
    pub(super) fn save_unnamed(&mut self, registers: &[(u64, Operand)]) -> Result<i32> {
        let place @ Frame(saved) = self.allocate(SAVED_END, 16)? else { unreachable!("it needs no aligning") };
        for &(offset, value) in registers {
            let size = self.class_of(value).size();
            self.store_piece(place, offset, size, value);
        }
        Ok(saved)
    }

    pub fn start_variadic(&mut self, list: Operand) -> Result<()> {
        let Some((Cursor { integers, floats, stack, .. }, saved)) = self.entry.x86_64.variadic else {
            return refuse("va_start in a function that is not variadic");
        };
        let offsets = Constant((8 * u64::from(integers)) | (SAVED_FLOATS + 16 * u64::from(floats)) << 32);
        self.store_words(
            list,
            VA_LIST_SIZE,
            &[offsets, Frame(FIRST_PARAMETER + stack.next_multiple_of(8) as i32), Frame(saved)],
        );
        Ok(())
    }

    pub fn next_variadic(&mut self, list: Operand, scalar: Scalar) -> Result<Value> {
        let (field, end, step) = match scalar {
            Scalar::Integer(..=64) => (0, SAVED_FLOATS, 8),
            Scalar::Float | Scalar::Double | Scalar::Quadruple => (4, SAVED_END, 16),
            _ => return refuse("va_arg of a rare float or of an integer of over 64 bits"),
        };
        let (word, [field, overflow_field, saved_field]) =
            (Scalar::Integer(32), [field, 8, 16].map(|it| self.offset(list, it)));
        let (used, on_stack) = (self.load(word, field), self.load(POINTER, overflow_field));
        let (saved, size) = (self.load(POINTER, saved_field), scalar.bits().max(64) / 8);
        let mut overflow = on_stack.low;
        if size == 16 {
            let end = self.offset(overflow, 15);
            overflow = self.binary(Binary::And, true, end, Constant(!15));
        }
        let in_register = self.binary(Binary::Add, true, saved.low, used.low);
        let (more_used, further) = (self.offset(used.low, step), self.offset(overflow, size.into()));
        let is_saved = self.compare(Relation::LESS, Domain::Unsigned, false, used.low, Constant(end));
        let [place, used, on_stack] = [(in_register, overflow), (more_used, used.low), (on_stack.low, further)]
            .map(|(if_saved, otherwise)| self.select(is_saved, if_saved.into(), otherwise.into()));
        self.store(word, field, used);
        self.store(POINTER, overflow_field, on_stack);
        Ok(self.load(scalar, place.low))
    }
}
