//! What a calling convention is told of a call, and calls of the runtime's functions.

use smallvec::SmallVec;

use super::{Builder, Scalar, Value};
use crate::compile::baseline::lir::{Operand, Unwind};
use crate::link::builder::SymbolId;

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

    pub fn runtime_symbol(&mut self, name: &str) -> SymbolId {
        *self.runtime.entry_ref(name).or_insert_with(|| self.object.symbol(name.as_bytes()))
    }
}
