//! Operations on scalars that have no instruction in the low-level IR.

use smallvec::SmallVec;

use super::encode::{RAX, RBX, RCX, RDI, RDX, XMM0};
use super::machine::{Encoding, Form};
use super::{Features, Lowering};
use crate::compile::baseline::lir::{Argument, Class, Operand, Ordering, Register};
use crate::compile::baseline::lower::{Scalar, Update, Value};

/// Instructions, as LLVM's assembler spells and encodes them.
pub(super) struct Sequence {
    #[cfg_attr(not(test), allow(dead_code, reason = "a test assembles it"))]
    pub text: &'static str,
    pub code: &'static [u8],
}

pub(super) const LOAD_GUARD: Sequence =
    Sequence { text: "movq %fs:40, %rax", code: &[0x64, 0x48, 0x8b, 0x04, 0x25, 40, 0, 0, 0] };
pub(super) const EXCHANGE_PAIR: Sequence =
    Sequence { text: "lock cmpxchg16b (%rdi)", code: &[0xf0, 0x48, 0x0f, 0xc7, 0x0f] };
pub(super) const LOAD_PAIR: Sequence = Sequence {
    text: "vmovdqa (%rdi), %xmm0; vmovq %xmm0, %rax; vpextrq $1, %xmm0, %rdx",
    code: &[0xc5, 0xf9, 0x6f, 0x07, 0xc4, 0xe1, 0xf9, 0x7e, 0xc0, 0xc4, 0xe3, 0xf9, 0x16, 0xc2, 1],
};

impl Lowering<'_> {
    /// Inline code with its operands in registers. It overwrites those, and the others in `clobbers`.
    pub(super) fn in_registers(&mut self, code: &[u8], operands: &[(Register, Operand)], clobbers: u64) {
        let arguments = operands.iter().map(|&(register, value)| Argument::scalar(register, value));
        self.inline(code, &SmallVec::<[_; 8]>::from_iter(arguments), clobbers);
    }

    /// What a register holds after inline code.
    pub(super) fn result_in(&mut self, register: Register) -> Operand {
        self.incoming_as(Class::Integer, register)
    }

    pub fn stack_guard(&mut self) -> Operand {
        self.in_registers(LOAD_GUARD.code, &[], 1 << RAX);
        self.result_in(RAX)
    }

    pub fn converts_halves(&self) -> bool {
        self.function.features.x86_64.has(Features::F16C)
    }

    pub fn widen_half(&mut self, half: Operand) -> Operand {
        self.emit(Encoding::new(0x660f3813, Form::Unary).in_register(), Class::Float, &[half], 0) // vcvtph2ps
    }

    pub fn narrow_to_half(&mut self, float: Operand) -> Operand {
        const PRESENT_ROUNDING: u8 = 4;
        let halves = self.emit(Encoding::new(0x660f3a1d, Form::Extract), Class::Float, &[float], PRESENT_ROUNDING); // vcvtps2ph
        self.mask(halves, 16)
    }

    pub fn plain_return_address(&self, saved: Operand) -> Operand {
        saved
    }

    /// Every load acquires.
    pub fn load_acquiring(&mut self, scalar: Scalar, pointer: Operand) -> Value {
        self.load(scalar, pointer)
    }

    /// Every store releases, but a later load may pass it.
    pub fn store_releasing(&mut self, scalar: Scalar, ordering: Ordering, pointer: Operand, value: Value) {
        if ordering == Ordering::SequentiallyConsistent {
            self.update_atomically(Update::Exchange, scalar, ordering, pointer, value);
        } else {
            self.store(scalar, pointer, value);
        }
    }

    pub fn has_atomic_pairs(&self) -> bool {
        self.function.features.x86_64.has(Features::CX16)
    }

    pub fn compare_exchange_pair(&mut self, pointer: Operand, expected: Value, new: Value) -> Value {
        let arguments = [(RDI, pointer), (RAX, expected.low), (RDX, expected.high), (RBX, new.low), (RCX, new.high)];
        self.in_registers(EXCHANGE_PAIR.code, &arguments, 0);
        Value { low: self.result_in(RAX), high: self.result_in(RDX) }
    }

    pub fn load_pair_atomically(&mut self, pointer: Operand) -> Value {
        if !self.function.features.x86_64.has(Features::AVX) {
            return self.compare_exchange_pair(pointer, Value::ZERO, Value::ZERO);
        }
        self.in_registers(LOAD_PAIR.code, &[(RDI, pointer)], 1 << RAX | 1 << RDX | 1 << XMM0);
        Value { low: self.result_in(RAX), high: self.result_in(RDX) }
    }
}
