//! The System V calling convention, as LLVM applies it to IR.
//!
//! A front end has already turned C's structures into scalars, `byval` and `sret`. What is left is to give each scalar
//! or vector the next register of its class, or else the next place on the stack.

mod places;
mod variadic;
mod vectors;

use smallvec::SmallVec;

use self::places::{Cursor, Location, Placed, place_arguments, place_results, x87_results};
pub use self::variadic::VA_LIST_SIZE;
use self::vectors::Part;
pub use self::vectors::UPPER_HALVES;
use super::Lowering;
use super::encode::{R8, R9, RAX, RCX, RDI, RDX, RSI, XMM0};
use crate::compile::baseline::lir::Operand::{self, Constant, Frame};
use crate::compile::baseline::lir::{Argument, Class, Inst, Register};
use crate::compile::baseline::lower::{CallStyle, Convention, Passed, Passing, Scalar, Tail, Value};
use crate::compile::baseline::{Result, target};

const INTEGER_ARGUMENTS: [Register; 6] = [RDI, RSI, RDX, RCX, R8, R9];
const INTEGER_RESULTS: [Register; 3] = [RAX, RDX, RCX];
const FLOAT_ARGUMENTS: u8 = 8;
/// Above the frame pointer are its saved value and the return address.
const FIRST_PARAMETER: i32 = 16;
pub const RETURN_ADDRESS: i32 = 8;

impl Passed {
    /// If it takes just one register: whether that is one for floats.
    #[inline]
    fn as_simple(&self) -> Option<bool> {
        match self.scalar {
            _ if self.lanes > 0 || self.begins_wide || matches!(self.passing, Passing::ByValue(..)) => None,
            Scalar::Integer(..=64) => Some(false),
            Scalar::Float | Scalar::Double => Some(true),
            _ => None,
        }
    }
}

/// Most calls and returns have only a few scalars, which all find registers. Those take a short cut.
#[inline]
fn are_simple(scalars: &[Passed], registers: usize) -> bool {
    scalars.len() <= registers && scalars.iter().all(|scalar| scalar.as_simple().is_some())
}

/// By LLVM's number. 78 is `x86_64_sysvcc`.
#[inline]
pub fn convention(number: u16) -> Option<Convention> {
    match number {
        0 | 78 => Some(Convention::C),
        8 => Some(Convention::Fast),
        _ => None,
    }
}

/// What a function's later instructions need to know of its entry.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    convention: Convention,
    /// The bytes of its named parameters on the stack, which are its own to overwrite.
    stack_size: u64,
    stack_align: u64,
    x87_results: usize,
    /// Where results that registers cannot hold go, or its `sret` parameter.
    result_pointer: Option<Operand>,
    /// What the named parameters took, and where a variadic function saved the rest.
    variadic: Option<(Cursor, i32)>,
}

impl Entry {
    /// Whether it has an `sret` parameter, or returns what registers cannot hold.
    pub fn has_result_pointer(&self) -> bool {
        self.result_pointer.is_some()
    }

    /// Whether a callee can take this function's place. Its arguments must fit where the parameters are, with no `byval`
    /// copy to move, and it must leave in %rax and on the x87 stack what this function would.
    fn can_jump(&self, arguments: &[Passed], placed: &Placed, taken: Cursor, returned: &Placed) -> bool {
        let is_in_place = |&(position, _, location): &(usize, usize, Location)| match (arguments[position], location) {
            (Passed { passing: Passing::ByValue(..), value, .. }, Location::Stack(offset)) => {
                value.low == Frame(FIRST_PARAMETER + offset)
            }
            _ => true,
        };
        let passes =
            |pointer| arguments.iter().any(|it| (it.passing, it.value.low) == (Passing::ResultPointer, pointer));
        taken.stack <= self.stack_size
            && taken.stack_align <= self.stack_align
            && placed.iter().all(is_in_place)
            && self.result_pointer.is_none_or(passes)
            && self.x87_results == x87_results(returned)
    }
}

impl Lowering<'_> {
    pub fn enter(
        &mut self,
        parameters: &mut [Passed],
        results: &[Passed],
        convention: Convention,
        is_variadic: bool,
    ) -> Result<()> {
        let (mut entry, mut cursor) = (Entry { convention, ..Entry::default() }, Cursor::default());
        match place_results(results, convention, self.function.features.x86_64)? {
            Some(returned) => entry.x87_results = x87_results(&returned),
            None => (entry.result_pointer, cursor.integers) = (Some(self.incoming(RDI)), 1),
        }
        let placed = place_arguments(parameters, &mut cursor, self.function.features.x86_64, is_variadic)?;
        (entry.stack_size, entry.stack_align) = (cursor.stack.next_multiple_of(8), cursor.stack_align.max(16));
        let unnamed = is_variadic.then(|| self.receive_unnamed(cursor));
        self.receive(parameters, &placed);
        entry.variadic = unnamed.map(|unnamed| self.save_unnamed(&unnamed)).transpose()?.map(|saved| (cursor, saved));
        let own_pointer = parameters.iter().find(|parameter| parameter.passing == Passing::ResultPointer);
        entry.result_pointer = entry.result_pointer.or(own_pointer.map(|pointer| pointer.value.low));
        self.entry = target::Entry { x86_64: entry, ..Default::default() };
        Ok(())
    }

    pub fn call(
        &mut self,
        callee: Operand,
        arguments: &[Passed],
        (results, result_size, result_align): (&mut [Passed], u64, u64),
        style @ CallStyle { convention, is_variadic, tail, unwind }: CallStyle,
    ) -> Result<()> {
        if tail == Tail::Never && are_simple(arguments, INTEGER_ARGUMENTS.len()) && are_simple(results, 1) {
            let (first, floats) = self.send_simple(arguments, &INTEGER_ARGUMENTS);
            self.function.arguments.extend(is_variadic.then(|| Argument::scalar(RAX, Constant(floats.into()))));
            self.push(Inst::Call {
                callee,
                first,
                count: arguments.len() as u8 + u8::from(is_variadic),
                is_tail: false,
                unwind,
            });
            self.receive_simple(results);
            return Ok(());
        }
        let features = self.function.features.x86_64;
        let (mut cursor, returned) = (Cursor::default(), place_results(results, convention, features)?);
        let memory = returned.is_none().then(|| self.allocate(result_size, result_align.max(16))).transpose()?;
        cursor.integers = memory.is_some().into();
        let mut placed = place_arguments(arguments, &mut cursor, features, is_variadic)?;
        let is_tail = tail != Tail::Never
            && returned
                .as_ref()
                .is_some_and(|returned| self.entry.x86_64.can_jump(arguments, &placed, cursor, returned));
        let stack = self.room_for_arguments(style, is_tail, (cursor.stack, cursor.stack_align), FIRST_PARAMETER)?;
        if is_tail {
            placed.retain(|(position, ..)| !matches!(arguments[*position].passing, Passing::ByValue(..)));
        }
        let mut registers = self.send(arguments, &placed, stack);
        registers.extend(memory.map(|memory| Argument::scalar(RDI, memory)));
        registers.extend(is_variadic.then(|| Argument::scalar(RAX, Constant(cursor.floats.into()))));
        self.call_with(callee, &registers, is_tail, unwind);
        match (returned, memory) {
            (Some(placed), _) if !is_tail => self.receive(results, &placed),
            (_, Some(memory)) => self.load_members(results, memory),
            _ => {}
        }
        Ok(())
    }

    pub fn leave(&mut self, results: &[Passed]) -> Result<()> {
        let entry = self.entry.x86_64;
        if entry.result_pointer.is_none() && are_simple(results, 1) {
            let (first, _) = self.send_simple(results, &INTEGER_RESULTS);
            self.push(Inst::Return { first, count: results.len() as u8 });
            return Ok(());
        }
        let mut registers =
            match (place_results(results, entry.convention, self.function.features.x86_64)?, entry.result_pointer) {
                (Some(placed), _) => self.send(results, &placed, Operand::Outgoing(0)),
                (None, memory) => {
                    memory.inspect(|&memory| self.store_members(results, memory));
                    SmallVec::new()
                }
            };
        registers.extend(entry.result_pointer.map(|value| Argument::scalar(RAX, value)));
        self.return_with(&registers);
        Ok(())
    }

    pub fn land(&mut self) -> [Operand; 2] {
        let (exception, selector) = (self.incoming(RAX), self.incoming(RDX));
        [exception, self.mask(selector, 32)]
    }

    fn incoming(&mut self, register: Register) -> Operand {
        self.incoming_as(if register >= XMM0 { Class::Float } else { Class::Integer }, register)
    }

    /// Gives the position of the first among the function's arguments, and how many are floats.
    #[inline]
    fn send_simple(&mut self, scalars: &[Passed], integers: &[Register]) -> (u32, u8) {
        let (first, mut floats) = (self.function.arguments.len() as u32, 0);
        for (index, scalar) in scalars.iter().enumerate() {
            let is_float = scalar.as_simple() == Some(true);
            let register = if is_float { XMM0 + floats } else { integers[index - usize::from(floats)] };
            let value = self.extended(scalar).low;
            self.function.arguments.push(Argument::scalar(register, value));
            floats += u8::from(is_float);
        }
        (first, floats)
    }

    /// For one result, or none.
    #[inline]
    fn receive_simple(&mut self, results: &mut [Passed]) {
        for result in results {
            result.value = match result.scalar {
                Scalar::Integer(bits) => {
                    let whole = self.incoming(RAX);
                    self.mask(whole, bits).into()
                }
                _ => self.incoming(XMM0).into(),
            };
        }
    }

    fn receive(&mut self, scalars: &mut [Passed], placed: &Placed) {
        for &(position, _, location) in placed {
            if let Location::Vector(register, Part { size: 64, .. }) = location {
                scalars[position].value.high = self.save_upper_half(register);
            }
        }
        for &(position, _, location) in placed {
            let value = &mut scalars[position].value;
            match location {
                Location::Registers(low, None) | Location::Straddling(low, _) => *value = self.incoming(low).into(),
                Location::Registers(low, Some(high)) => {
                    *value = Value { low: self.incoming(low), high: self.incoming(high) }
                }
                Location::Vector(register, part) => value.low = self.incoming_as(part.class(), register),
                Location::Stack(_) | Location::VectorOnStack(..) | Location::X87 => {}
            }
        }
        for &(position, length, location) in placed {
            let scalars = &mut scalars[position..][..length];
            let Passed { scalar, passing, value, .. } = scalars[0];
            match location {
                Location::Registers(..) if matches!(scalar, Scalar::Float | Scalar::Double) => {}
                Location::Registers(..) => scalars[0].value = self.truncate(value, scalar.bits()),
                Location::Straddling(_, offset) => {
                    let high = Scalar::Integer(scalar.bits() - 64);
                    scalars[0].value.high = self.load(high, Frame(FIRST_PARAMETER + offset)).low;
                }
                Location::Stack(offset) => {
                    let place = Frame(FIRST_PARAMETER + offset);
                    scalars[0].value =
                        if let Passing::ByValue(..) = passing { place.into() } else { self.load(scalar, place) };
                }
                Location::Vector(_, part) => self.receive_part(part, value, scalars),
                Location::VectorOnStack(offset, part) => self.load_part(part, Frame(FIRST_PARAMETER + offset), scalars),
                Location::X87 => scalars[0].value = self.pop_x87(scalar),
            }
        }
    }

    /// Writes what goes in memory, and returns what goes in registers.
    fn send(&mut self, scalars: &[Passed], placed: &Placed, stack: Operand) -> SmallVec<[Argument; 8]> {
        let mut registers = SmallVec::new();
        // Backwards, so that the first x87 result ends on top.
        for &(position, length, location) in placed.iter().rev() {
            let (Passed { scalar, passing, .. }, value) = (scalars[position], self.extended(&scalars[position]));
            match location {
                Location::Registers(low, high) => {
                    registers.push(Argument::scalar(low, value.low));
                    registers.extend(high.map(|high| Argument::scalar(high, value.high)));
                }
                Location::Straddling(register, offset) => {
                    registers.push(Argument::scalar(register, value.low));
                    self.store_piece(stack, offset as u64, 8, value.high);
                }
                Location::Stack(offset) => {
                    let place = self.offset(stack, offset.into());
                    match passing {
                        Passing::ByValue(size, _) => self.copy_memory(place, value.low, Constant(size), false),
                        _ => self.store_words(place, if scalar.bits() > 64 { 16 } else { 8 }, &[value.low, value.high]),
                    }
                }
                Location::Vector(register, part) => {
                    registers.extend(self.send_part(part, register, &scalars[position..][..length]));
                }
                Location::VectorOnStack(offset, part) => {
                    let place = self.offset(stack, offset.into());
                    self.store_part(part, place, &scalars[position..][..length]);
                }
                Location::X87 => self.push_x87(scalar, value),
            }
        }
        registers
    }
}
