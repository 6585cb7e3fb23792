//! The System V calling convention, as LLVM applies it to IR.
//!
//! A front end has already turned C's structures into scalars, `byval` and `sret`. What is left is to give each scalar
//! or vector the next register of its class, or else the next place on the stack.

use smallvec::SmallVec;

use super::Features;
use super::encode::{R8, R9, RAX, RCX, RDI, RDX, RSI, XMM0};
use super::vectors::passing::Part;
use crate::compile::baseline::lir::Operand::{self, Constant, Frame};
use crate::compile::baseline::lir::{Argument, Binary, Class, Domain, Inst, LARGEST_FRAME, Register, Relation, Unwind};
use crate::compile::baseline::lower::{Builder, POINTER, Scalar, Value};
use crate::compile::baseline::{Result, refuse};
use crate::compile::llvm::expected_major;

const INTEGER_ARGUMENTS: [Register; 6] = [RDI, RSI, RDX, RCX, R8, R9];
const INTEGER_RESULTS: [Register; 3] = [RAX, RDX, RCX];
const FLOAT_ARGUMENTS: u8 = 8;
/// Above the frame pointer are its saved value and the return address.
const FIRST_PARAMETER: i32 = 16;
pub const RETURN_ADDRESS: Operand = Frame(8);
pub const VA_LIST_SIZE: u64 = 24;
/// Where a variadic function's saved float registers begin, after the integer ones, and end.
const SAVED_FLOATS: u64 = 8 * INTEGER_ARGUMENTS.len() as u64;
const SAVED_END: u64 = SAVED_FLOATS + 16 * FLOAT_ARGUMENTS as u64;

#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub enum Passing {
    #[default]
    Plain,
    SignExtended,
    /// A pointer that stands for a copy of this size and alignment.
    ByValue(u64, u64),
    /// A pointer to where the result goes, which the function returns too.
    ResultPointer,
}

/// One scalar of an argument or a result.
#[derive(Clone, Copy)]
pub struct Passed {
    pub scalar: Scalar,
    /// If it begins a vector, the elements of that; else zero.
    pub lanes: u16,
    /// It is the first limb of an integer of over 128 bits.
    pub begins_wide: bool,
    /// In memory, from the start of its argument.
    pub offset: u32,
    /// Of a structure or an array.
    pub is_member: bool,
    pub passing: Passing,
    pub value: Value,
}

/// The two differ only in the floats that they return beyond those that C can.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub enum Convention {
    #[default]
    C,
    Fast,
}

impl Convention {
    /// By LLVM's number. 78 is `x86_64_sysvcc`.
    #[inline]
    pub fn numbered(number: u32) -> Option<Convention> {
        match number {
            0 | 78 => Some(Convention::C),
            8 => Some(Convention::Fast),
            _ => None,
        }
    }
}

/// Whether a call is to be a jump.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub enum Tail {
    #[default]
    Never,
    /// Its function does nothing afterwards but return what is then in the registers.
    IfPossible,
    Always,
}

#[derive(Clone, Copy, Default)]
pub struct CallStyle {
    pub convention: Convention,
    pub is_variadic: bool,
    pub tail: Tail,
    pub unwind: Option<Unwind>,
}

/// What a function's later instructions need to know of its entry.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    convention: Convention,
    /// The bytes of its named parameters on the stack, which are its own to overwrite.
    stack_size: u64,
    x87_results: usize,
    /// Where results that registers cannot hold go, or its `sret` parameter.
    result_pointer: Option<Operand>,
    /// What the named parameters took, and where a variadic function saved the rest.
    variadic: Option<(Cursor, i32)>,
    /// Where its frame has the stack protector's canary.
    pub canary: Option<Operand>,
}

#[derive(Clone, Copy)]
enum Location {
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
type Placed = SmallVec<[(usize, usize, Location); 8]>;

#[derive(Clone, Copy, Default)]
struct Cursor {
    integers: u8,
    floats: u8,
    stack: u64,
    stack_align: u64,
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

fn place_arguments(arguments: &[Passed], cursor: &mut Cursor, features: Features, is_variadic: bool) -> Result<Placed> {
    let mut placed = Placed::new();
    for item in items(arguments, features) {
        let (position, first, length, part) = item?;
        let (register, size) = match (first.passing, class_of(first.scalar)) {
            (Passing::ByValue(size, align), _) => (Some(cursor.on_stack(size.max(1), align)?), 0),
            _ if let Some(part) = part => (Some(cursor.place_part(part, is_variadic)?), 0),
            (_, Scalar::Quadruple) => (Some(cursor.place_part(Part::QUADRUPLE, is_variadic)?), 0),
            (_, Scalar::Half | Scalar::Brain | Scalar::Float | Scalar::Double) => {
                (cursor.float_register(FLOAT_ARGUMENTS, None), 8)
            }
            (_, Scalar::Extended) => (None, 16),
            (_, Scalar::Integer(bits))
                if (bits > 64 || first.begins_wide) && usize::from(cursor.integers) + 2 > INTEGER_ARGUMENTS.len() =>
            {
                (Some(cursor.place_words(first)?), 0)
            }
            (_, Scalar::Integer(bits)) => (cursor.integer_registers(&INTEGER_ARGUMENTS, bits), 8),
        };
        placed.push((position, length, register.map_or_else(|| cursor.on_stack(size, size), Ok)?));
    }
    Ok(placed)
}

/// `None` if the result goes through memory.
///
/// For a float that finds neither of C's two registers, LLVM falls back on its rules for 32-bit code. Those give `fastcc`
/// a third register, and then use the x87 stack.
fn place_results(results: &[Passed], convention: Convention, features: Features) -> Result<Option<Placed>> {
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

fn x87_results(placed: &Placed) -> usize {
    placed.iter().filter(|(.., location)| matches!(location, Location::X87)).count()
}

impl Entry {
    /// Whether a callee can take this function's place. Its arguments must fit where the parameters are, with no `byval`
    /// copy to move, and it must leave in %rax and on the x87 stack what this function would.
    fn can_jump(&self, arguments: &[Passed], placed: &Placed, stack_size: u64, returned: &Placed) -> bool {
        let is_in_place = |&(position, _, location): &(usize, usize, Location)| match (arguments[position], location) {
            (Passed { passing: Passing::ByValue(..), value, .. }, Location::Stack(offset)) => {
                value.low == Frame(FIRST_PARAMETER + offset)
            }
            _ => true,
        };
        let passes =
            |pointer| arguments.iter().any(|it| (it.passing, it.value.low) == (Passing::ResultPointer, pointer));
        stack_size <= self.stack_size
            && placed.iter().all(is_in_place)
            && self.result_pointer.is_none_or(passes)
            && self.x87_results == x87_results(returned)
    }
}

impl Builder {
    /// Fills in the values of a function's parameters.
    pub fn enter(
        &mut self,
        parameters: &mut [Passed],
        results: &[Passed],
        convention: Convention,
        is_variadic: bool,
    ) -> Result<()> {
        let (mut entry, mut cursor) = (Entry { convention, ..Entry::default() }, Cursor::default());
        match place_results(results, convention, self.function.features)? {
            Some(returned) => entry.x87_results = x87_results(&returned),
            None => (entry.result_pointer, cursor.integers) = (Some(self.incoming(RDI)), 1),
        }
        let placed = place_arguments(parameters, &mut cursor, self.function.features, is_variadic)?;
        entry.stack_size = cursor.stack.next_multiple_of(8);
        let mut unnamed = SmallVec::<[_; 14]>::new();
        if is_variadic {
            let Frame(saved) = self.allocate(SAVED_END, 16)? else { unreachable!() };
            entry.variadic = Some((cursor, saved));
            for (&register, index) in INTEGER_ARGUMENTS.iter().zip(0..).skip(cursor.integers.into()) {
                unnamed.push((saved + 8 * index, 8, self.incoming(register)));
            }
            for index in cursor.floats..FLOAT_ARGUMENTS {
                let slot = saved + SAVED_FLOATS as i32 + 16 * i32::from(index);
                unnamed.push((slot, 16, self.incoming_as(Class::Vector, XMM0 + index)));
            }
        }
        self.receive(parameters, &placed);
        unnamed.into_iter().for_each(|(slot, size, value)| self.store_piece(Frame(slot), 0, size, value));
        let own_pointer = parameters.iter().find(|parameter| parameter.passing == Passing::ResultPointer);
        entry.result_pointer = entry.result_pointer.or(own_pointer.map(|pointer| pointer.value.low));
        self.entry = entry;
        Ok(())
    }

    /// Fills in the values of the results, which have that size and alignment in memory. What follows a jump never runs.
    pub fn call(
        &mut self,
        callee: Operand,
        arguments: &[Passed],
        (results, result_size, result_align): (&mut [Passed], u64, u64),
        CallStyle { convention, is_variadic, tail, unwind }: CallStyle,
    ) -> Result<()> {
        let features = self.function.features;
        let (mut cursor, returned) = (Cursor::default(), place_results(results, convention, features)?);
        let memory = returned.is_none().then(|| self.allocate(result_size, result_align.max(16))).transpose()?;
        cursor.integers = memory.is_some().into();
        let mut placed = place_arguments(arguments, &mut cursor, features, is_variadic)?;
        let is_tail = tail != Tail::Never
            && returned
                .as_ref()
                .is_some_and(|returned| self.entry.can_jump(arguments, &placed, cursor.stack, returned));
        if tail == Tail::Always && (is_variadic || !is_tail) {
            return refuse("musttail with varargs, byval or a result in memory");
        }
        if is_tail {
            placed.retain(|(position, ..)| !matches!(arguments[*position].passing, Passing::ByValue(..)));
        } else {
            self.function.outgoing_size = self.function.outgoing_size.max(cursor.stack as u32);
            self.function.outgoing_align =
                self.function.outgoing_align.max(cursor.stack_align.min(LARGEST_FRAME) as u32);
        }
        // A jump can overwrite the parameters, since all were read on entry.
        let mut registers =
            self.send(arguments, &placed, if is_tail { Frame(FIRST_PARAMETER) } else { Operand::Outgoing(0) });
        registers.extend(memory.map(|memory| Argument::scalar(RDI, memory)));
        registers.extend(is_variadic.then(|| Argument::scalar(RAX, Constant(cursor.floats.into()))));
        let (first, count) = self.keep_arguments(&registers);
        self.push(Inst::Call { callee, first, count, is_tail, unwind });
        match (returned, memory) {
            (Some(placed), _) if !is_tail => self.receive(results, &placed),
            (_, Some(memory)) => self.load_members(results, memory),
            _ => {}
        }
        Ok(())
    }

    /// Calls a function of the C library or the compiler's.
    pub fn call_runtime(&mut self, name: &str, arguments: &[(Scalar, Value)], result: Scalar) -> Value {
        let passed = |&(scalar, value): &_| Passed {
            scalar,
            lanes: 0,
            begins_wide: false,
            offset: 0,
            is_member: false,
            passing: Passing::Plain,
            value,
        };
        let symbol = *self.runtime.entry_ref(name).or_insert_with(|| self.object.symbol(name.as_bytes()));
        let (callee, mut results) = (Operand::Symbol(symbol, 0), [passed(&(result, Value::ZERO))]);
        let arguments: SmallVec<[_; 3]> = arguments.iter().map(passed).collect();
        self.call(callee, &arguments, (&mut results, 0, 0), CallStyle::default())
            .unwrap_or_else(|_| unreachable!("a few scalars can always be passed"));
        results[0].value
    }

    pub fn leave(&mut self, results: &[Passed]) -> Result<()> {
        let entry = self.entry;
        let mut registers =
            match (place_results(results, entry.convention, self.function.features)?, entry.result_pointer) {
                (Some(placed), _) => self.send(results, &placed, Operand::Outgoing(0)),
                (None, memory) => {
                    memory.inspect(|&memory| self.store_members(results, memory));
                    SmallVec::new()
                }
            };
        registers.extend(entry.result_pointer.map(|value| Argument::scalar(RAX, value)));
        let (first, count) = self.keep_arguments(&registers);
        self.push(Inst::Return { first, count });
        Ok(())
    }

    /// The exception and the selector that a landing pad is entered with.
    pub fn land(&mut self) -> [Operand; 2] {
        let (exception, selector) = (self.incoming(RAX), self.incoming(RDX));
        [exception, self.mask(selector, 32)]
    }

    pub fn start_variadic(&mut self, list: Operand) -> Result<()> {
        let Some((Cursor { integers, floats, stack, .. }, saved)) = self.entry.variadic else {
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

    fn incoming(&mut self, register: Register) -> Operand {
        self.incoming_as(if register >= XMM0 { Class::Float } else { Class::Integer }, register)
    }

    fn keep_arguments(&mut self, registers: &[Argument]) -> (u32, u8) {
        self.function.arguments.extend_from_slice(registers);
        ((self.function.arguments.len() - registers.len()) as u32, registers.len() as u8)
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
            let Passed { scalar, passing, mut value, .. } = scalars[position];
            if passing == Passing::SignExtended {
                value = self.resize(value, scalar.bits(), scalar.bits().max(32).next_power_of_two(), true);
            }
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
