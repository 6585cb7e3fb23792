//! What a calling convention is told of a call, and calls of the runtime's functions.

use smallvec::SmallVec;

use super::vectors::Vector;
use super::{Builder, Scalar, Value};
use crate::compile::baseline::lir::{Argument, Inst, LARGEST_FRAME, Operand, Unwind};
use crate::compile::baseline::{Result, refuse};
use crate::link::builder::SymbolId;

#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub enum Passing {
    #[default]
    Plain,
    SignExtended,
    /// A pointer that stands for a copy of this size and alignment.
    ByValue(u64, u64),
    /// A pointer to where the result goes.
    ResultPointer,
    /// It has this alignment if it goes on the stack.
    Aligned(u64),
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
    /// If it begins an argument that is an array, the scalars of that; else zero.
    pub array_length: u16,
    pub passing: Passing,
    pub value: Value,
}

/// The two differ at most in the floats that they return beyond those that C can.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub enum Convention {
    #[default]
    C,
    Fast,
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

impl Builder {
    /// Calls a function of the C library or the compiler's.
    pub fn call_runtime(&mut self, name: &str, arguments: &[(Scalar, Value)], result: Scalar) -> Value {
        let passed = |&(scalar, value): &_| Passed {
            scalar,
            lanes: 0,
            begins_wide: false,
            offset: 0,
            is_member: false,
            array_length: 0,
            passing: Passing::Plain,
            value,
        };
        let symbol = self.runtime_symbol(name);
        let (callee, mut results) = (Operand::Symbol(symbol, 0), [passed(&(result, Value::ZERO))]);
        let arguments: SmallVec<[_; 3]> = arguments.iter().map(passed).collect();
        self.call(callee, &arguments, (&mut results, 0, 0), CallStyle::default())
            .unwrap_or_else(|_| unreachable!("a few scalars can always be passed"));
        results[0].value
    }

    /// Gives the place of a call's arguments on the stack, which have that size and alignment. Those of a jump overwrite the
    /// `parameters`, since all of these were read on entry.
    pub fn room_for_arguments(
        &mut self,
        style: CallStyle,
        is_tail: bool,
        (size, align): (u64, u64),
        parameters: i32,
    ) -> Result<Operand> {
        if style.tail == Tail::Always && (style.is_variadic || !is_tail) {
            return refuse("musttail with varargs, byval or a result in memory");
        } else if is_tail {
            return Ok(Operand::Frame(parameters));
        }
        self.function.outgoing_size = self.function.outgoing_size.max(size as u32);
        self.function.outgoing_align = self.function.outgoing_align.max(align.min(LARGEST_FRAME) as u32);
        Ok(Operand::Outgoing(0))
    }

    pub fn call_with(&mut self, callee: Operand, registers: &[Argument], is_tail: bool, unwind: Option<Unwind>) {
        let (first, count) = self.keep_arguments(registers);
        self.push(Inst::Call { callee, first, count, is_tail, unwind });
    }

    pub fn return_with(&mut self, registers: &[Argument]) {
        let (first, count) = self.keep_arguments(registers);
        self.push(Inst::Return { first, count });
    }

    /// Gives their run of the function's arguments.
    fn keep_arguments(&mut self, registers: &[Argument]) -> (u32, u8) {
        self.function.arguments.extend_from_slice(registers);
        ((self.function.arguments.len() - registers.len()) as u32, registers.len() as u8)
    }

    /// Its value, with the extension that it asks for.
    #[inline]
    pub fn extended(&mut self, &Passed { scalar, passing, value, .. }: &Passed) -> Value {
        match passing {
            Passing::SignExtended => self.resize(value, scalar.bits(), scalar.bits().max(32).next_power_of_two(), true),
            _ => value,
        }
    }

    /// Scalars that are passed in one vector register, as elements of some type. An `fp128` is two.
    pub fn passed_as_vector(&mut self, element: Scalar, scalars: &[Passed]) -> Vector {
        let elements: SmallVec<[Operand; 16]> = match scalars {
            [Passed { scalar: Scalar::Quadruple, value, .. }] => [value.low, value.high].into_iter().collect(),
            _ => scalars.iter().map(|scalar| scalar.value.low).collect(),
        };
        self.assemble(element, &elements)
    }

    /// The reverse.
    pub fn fill_in(&mut self, vector: &Vector, scalars: &mut [Passed]) {
        for (index, passed) in scalars.iter_mut().enumerate() {
            let low = self.element_of(vector, index);
            passed.value = match passed.scalar {
                Scalar::Quadruple => Value { low, high: self.element_of(vector, 1) },
                Scalar::Integer(bits) => self.mask(low, bits).into(),
                _ => low.into(),
            };
        }
    }

    pub fn runtime_symbol(&mut self, name: &str) -> SymbolId {
        *self.runtime.entry_ref(name).or_insert_with(|| self.object.symbol(name.as_bytes()))
    }
}
