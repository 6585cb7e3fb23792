//! The procedure call standard, AAPCS64, as LLVM applies it to IR.
//!
//! A front end has already turned C's structures into scalars, arrays, pointers and `sret`. What is left is to give each
//! scalar or vector the next register of its class, or else the next place on the stack. `abi/places.rs` has the exceptions.

mod places;
mod variadic;
mod vectors;

use smallvec::SmallVec;

use self::places::{Cursor, Item, Items, Location, place_arguments, place_results};
pub use self::variadic::VA_LIST_SIZE;
use super::Lowering;
use super::encode::V0;
use crate::compile::baseline::Result;
use crate::compile::baseline::lir::Operand::{self, Constant, Frame};
use crate::compile::baseline::lir::{Argument, Class, Register};
use crate::compile::baseline::lower::{CallStyle, Convention, Passed, Passing, Scalar, Tail, Value};

/// Of each class, for arguments and for results alike.
const REGISTERS: u8 = 8;
/// It points to where a result goes, and is not returned.
const RESULT_POINTER: Register = 8;
/// Above the frame pointer are its saved value and the return address.
const FIRST_PARAMETER: i32 = 16;
pub const RETURN_ADDRESS: i32 = 8;

/// By LLVM's number.
pub fn convention(number: u16) -> Option<Convention> {
    match number {
        0 => Some(Convention::C),
        8 => Some(Convention::Fast),
        _ => None,
    }
}

/// What a function's later instructions need to know of its entry.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    /// What its named parameters took. Those on the stack are its own to overwrite.
    taken: Cursor,
    /// Where results that registers cannot hold go, or its `sret` parameter.
    result_pointer: Option<Operand>,
    /// Where a variadic function saved the other registers.
    saved: Option<Operand>,
}

impl Entry {
    pub fn has_result_pointer(&self) -> bool {
        self.result_pointer.is_some()
    }

    /// Whether a callee's arguments fit where the parameters are, with no `byval` copy to move.
    fn can_jump(&self, arguments: &[Passed], items: &Items, taken: Cursor) -> bool {
        let is_in_place = |item: &Item| match (arguments[item.position], item.location) {
            (Passed { passing: Passing::ByValue(..), value, .. }, Location::Stack(offset)) => {
                value.low == Frame(FIRST_PARAMETER + offset)
            }
            _ => true,
        };
        taken.stack <= self.taken.stack.next_multiple_of(8)
            && taken.stack_align <= self.taken.stack_align.max(16)
            && items.iter().all(is_in_place)
    }
}

impl Lowering<'_> {
    pub fn enter(
        &mut self,
        parameters: &mut [Passed],
        results: &[Passed],
        _: Convention,
        is_variadic: bool,
    ) -> Result<()> {
        let hidden_pointer =
            place_results(results)?.is_none().then(|| self.incoming_as(Class::Integer, RESULT_POINTER));
        let (items, taken) = place_arguments(parameters)?;
        let unnamed = is_variadic.then(|| self.receive_unnamed(taken));
        self.receive(parameters, &items);
        let saved = unnamed.map(|unnamed| self.save_unnamed(&unnamed)).transpose()?;
        let own_pointer = parameters.iter().find(|parameter| parameter.passing == Passing::ResultPointer);
        let result_pointer = hidden_pointer.or(own_pointer.map(|pointer| pointer.value.low));
        self.entry = Default::default();
        self.entry.aarch64 = Entry { taken, result_pointer, saved };
        Ok(())
    }

    pub fn call(
        &mut self,
        callee: Operand,
        arguments: &[Passed],
        (results, result_size, result_align): (&mut [Passed], u64, u64),
        style @ CallStyle { tail, unwind, .. }: CallStyle,
    ) -> Result<()> {
        let (returned, (mut items, taken)) = (place_results(results)?, place_arguments(arguments)?);
        let memory = returned.is_none().then(|| self.allocate(result_size, result_align.max(16))).transpose()?;
        let entry = self.entry.aarch64;
        let returns_in_memory = entry.has_result_pointer() && !results.is_empty();
        let is_tail =
            tail != Tail::Never && memory.is_none() && !returns_in_memory && entry.can_jump(arguments, &items, taken);
        let stack = self.room_for_arguments(style, is_tail, (taken.stack, taken.stack_align), FIRST_PARAMETER)?;
        if is_tail {
            items.retain(|item| !matches!(arguments[item.position].passing, Passing::ByValue(..)));
        }
        let mut registers = self.send(arguments, &items, stack);
        registers.extend(memory.map(|memory| Argument::scalar(RESULT_POINTER, memory)));
        self.call_with(callee, &registers, is_tail, unwind);
        match (returned, memory) {
            (Some(items), _) if !is_tail => self.receive(results, &items),
            (_, Some(memory)) => self.load_members(results, memory),
            _ => {}
        }
        Ok(())
    }

    pub fn leave(&mut self, results: &[Passed]) -> Result<()> {
        let registers = match (place_results(results)?, self.entry.aarch64.result_pointer) {
            (Some(items), _) => self.send(results, &items, Operand::Outgoing(0)),
            (None, memory) => {
                memory.inspect(|&memory| self.store_members(results, memory));
                SmallVec::new()
            }
        };
        self.return_with(&registers);
        Ok(())
    }

    pub fn land(&mut self) -> [Operand; 2] {
        let [exception, selector] = [0, 1].map(|register| self.incoming_as(Class::Integer, register));
        [exception, self.mask(selector, 32)]
    }

    /// All registers are named before anything else is done.
    #[inline]
    fn receive(&mut self, scalars: &mut [Passed], items: &Items) {
        for &Item { position, part, location, .. } in items {
            let (Location::Register(register), first) = (location, &mut scalars[position]) else { continue };
            first.value = match part {
                Some(_) => self.incoming_as(Class::Vector, register).into(),
                None if register >= V0 => self.incoming_as(Class::Float, register).into(),
                None if first.scalar.bits() <= 64 => self.incoming_as(Class::Integer, register).into(),
                None => {
                    let [low, high] = [register, register + 1].map(|it| self.incoming_as(Class::Integer, it));
                    Value { low, high }
                }
            };
        }
        for &Item { position, length, part, location } in items {
            let scalars = &mut scalars[position..][..length];
            let Passed { scalar, passing, value, .. } = scalars[0];
            match (location, part) {
                (Location::Register(_), Some(part)) => self.receive_part(part, value.low, scalars),
                (Location::Register(_), None) if matches!(scalar, Scalar::Float | Scalar::Double) => {}
                (Location::Register(_), None) => scalars[0].value = self.truncate(value, scalar.bits()),
                (Location::Stack(offset), Some(part)) => self.load_part(part, Frame(FIRST_PARAMETER + offset), scalars),
                (Location::Stack(offset), None) => {
                    let place = Frame(FIRST_PARAMETER + offset);
                    scalars[0].value =
                        if let Passing::ByValue(..) = passing { place.into() } else { self.load(scalar, place) };
                }
            }
        }
    }

    /// Writes what goes in memory, and returns what goes in registers.
    #[inline]
    fn send(&mut self, scalars: &[Passed], items: &Items, stack: Operand) -> SmallVec<[Argument; 8]> {
        let mut registers = SmallVec::new();
        for &Item { position, length, part, location } in items {
            let scalars = &scalars[position..][..length];
            let (Passed { scalar, passing, .. }, value) = (scalars[0], self.extended(&scalars[0]));
            match (location, part) {
                (Location::Register(register), Some(part)) => {
                    let value = self.passed_as_vector(part.element, scalars).pieces[0];
                    registers.push(Argument { register, value, class: Class::Vector });
                }
                (Location::Register(register), None) => {
                    registers.push(Argument::scalar(register, value.low));
                    registers.extend((scalar.bits() > 64).then(|| Argument::scalar(register + 1, value.high)));
                }
                (Location::Stack(offset), _) => {
                    let place = self.offset(stack, offset.into());
                    match (passing, part, scalar) {
                        (Passing::ByValue(size, _), ..) => self.copy_memory(place, value.low, Constant(size), false),
                        (_, Some(part), _) => {
                            let vector = self.passed_as_vector(part.element, scalars);
                            self.store_vector(&vector, place);
                        }
                        (.., Scalar::Integer(bits)) => {
                            self.store_words(place, 8 * u64::from(bits.div_ceil(64)), &[value.low, value.high])
                        }
                        _ => self.store(scalar, place, value),
                    }
                }
            }
        }
        registers
    }
}
