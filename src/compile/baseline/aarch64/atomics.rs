//! Atomic accesses.
//!
//! A load that *acquires* keeps later accesses after it, and a store that *releases* keeps earlier ones before it. Nor does
//! the first kind pass the second, so sequential consistency needs no more than both.
//!
//! With LSE, an update is one instruction. Without, it is a loop: an *exclusive* store fails if anything has touched the
//! memory since the exclusive load. Nothing else may be stored between the two, so the allocator never sees the loop.

use super::Lowering;
use super::encode::{ADD, Condition, Extension, IP0, IP1, LR, SUBS, Test, ZR, sized};
use super::machine::Form;
use super::select::Selector;
use crate::compile::baseline::lir::Class::Integer;
use crate::compile::baseline::lir::{Argument, Effect, Operand, Ordering, Var};
use crate::compile::baseline::lower::{Scalar, Value};

pub const LDAR: u32 = 0x08df_fc00;
pub const STLR: u32 = 0x089f_fc00;
const LDXR: u32 = 0x085f_7c00;
const STXR: u32 = 0x0800_7c00;
const CAS: u32 = 0x08a0_7c00;
const SWP: u32 = 0x3820_8000;
const LDADD: u32 = 0x3820_0000;

/// Compares the pair at x6 with x2 and x3, and gives it in x0 and x1. It stores x4 and x5 if they are equal, and else what
/// it has found, since only a store that succeeds shows that the load was not torn.
pub const EXCHANGE_PAIR: [u32; 7] = [
    0xc87f_84c0, // ldaxp x0, x1, [x6]
    0xeb02_001f, // cmp x0, x2
    0xfa43_0020, // ccmp x1, x3, #0, eq
    0x9a80_0090, // csel x16, x4, x0, eq
    0x9a81_00b1, // csel x17, x5, x1, eq
    0xc83e_c4d0, // stlxp w30, x16, x17, [x6]
    0x35ff_ff5e, // cbnz w30, the start
];

/// The opcode for 1, 2, 4 or 8 bytes.
pub fn on_bytes(opcode: u32, size: u8) -> u32 {
    opcode | size.ilog2() << 30
}

/// The exclusive load and store.
fn exclusive(size: u8, ordering: Ordering) -> [u32; 2] {
    [(LDXR, ordering.acquires()), (STXR, ordering.releases())].map(|it| on_bytes(it.0, size) | u32::from(it.1) << 15)
}

impl Selector {
    /// An exchange, or a sum.
    pub(super) fn update(&mut self, adds: bool, to: Var, size: u8, ordering: Ordering, operands: [Operand; 2]) {
        let [pointer, value] = operands.map(|operand| self.registers.read(operand, Integer));
        let (result, code) = (self.registers.result(Integer), &mut self.registers.code);
        if self.has_lse {
            let order = u32::from(ordering.acquires()) << 23 | u32::from(ordering.releases()) << 22;
            code.emit(on_bytes(if adds { LDADD } else { SWP }, size) | order, result, pointer, value);
        } else {
            let ([load, store], start) = (exclusive(size, ordering), code.here());
            code.emit(load, IP0, pointer, 0);
            if adds {
                code.emit(sized(ADD, true), IP1, IP0, value);
            }
            // The frame has the return address.
            code.emit(store, if adds { IP1 } else { value }, pointer, LR);
            code.repeat_if(Test::zero(LR, false).negated_if(true), start);
            code.copy_register(result, IP0);
        }
        self.registers.define(to, result);
    }

    pub(super) fn compare_exchange(&mut self, to: Var, size: u8, ordering: Ordering, operands: [Operand; 3]) {
        let [pointer, expected, value] = operands.map(|operand| self.registers.read(operand, Integer));
        let (result, code) = (self.registers.result(Integer), &mut self.registers.code);
        if self.has_lse {
            let order = u32::from(ordering.acquires()) << 22 | u32::from(ordering.releases()) << 15;
            code.copy_register(IP0, expected);
            code.emit(on_bytes(CAS, size) | order, value, pointer, IP0);
        } else {
            let ([load, store], start) = (exclusive(size, ordering), code.here());
            let width = [Extension::Byte, Extension::Half, Extension::Word, Extension::None][size.ilog2() as usize];
            code.emit(load, IP0, pointer, 0);
            code.extended(sized(SUBS, size == 8), ZR, IP0, (expected, width, 0));
            code.skip_if(Test::flags(Condition::NE), |code| {
                code.emit(store, value, pointer, IP1);
                code.repeat_if(Test::zero(IP1, false).negated_if(true), start);
            });
        }
        code.copy_register(result, IP0);
        self.registers.define(to, result);
    }
}

impl Lowering<'_> {
    pub fn load_acquiring(&mut self, scalar: Scalar, pointer: Operand) -> Value {
        let opcode = on_bytes(LDAR, scalar.bits() / 8);
        let loaded = self.machine(opcode, Form::FromInteger as u8, Effect::Other, Some(Integer), &[pointer]);
        self.with_bits(loaded, scalar.bits()).into()
    }

    pub fn store_releasing(&mut self, scalar: Scalar, _: Ordering, pointer: Operand, value: Value) {
        self.machine(on_bytes(STLR, scalar.bits() / 8), Form::Store as u8, Effect::Other, None, &[value.low, pointer]);
    }

    pub fn has_atomic_pairs(&self) -> bool {
        true
    }

    pub fn compare_exchange_pair(&mut self, pointer: Operand, expected: Value, new: Value) -> Value {
        let operands = [(2, expected.low), (3, expected.high), (4, new.low), (5, new.high), (6, pointer)];
        let arguments = operands.map(|(register, value)| Argument::scalar(register, value));
        self.inline(EXCHANGE_PAIR.map(u32::to_le_bytes).as_flattened(), &arguments, 0b11);
        Value { low: self.incoming_as(Integer, 0), high: self.incoming_as(Integer, 1) }
    }

    pub fn load_pair_atomically(&mut self, pointer: Operand) -> Value {
        self.compare_exchange_pair(pointer, Value::ZERO, Value::ZERO)
    }
}
