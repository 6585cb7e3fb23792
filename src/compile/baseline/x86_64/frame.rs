//! A function's frame. Its prologue and epilogue are written last, when all that it needs is known.
//!
//! ```text
//! parameters | return address | saved %rbp | allocas | spill slots | saved registers | dynamic allocas | arguments
//!                                          ^ %rbp                                                                ^ %rsp
//! ```

use super::encode::{Arithmetic, Assembler, LEA, POP, PUSH, Place, R11, RBP, RSP, frame};
use crate::compile::baseline::allocate::each;
use crate::compile::baseline::lir::{Class, Function, LARGEST_FRAME, Register};
use crate::compile::baseline::{Result, refuse};

/// The stack may grow by less than this without being touched, so that it cannot step over a guard page.
const PROBE_INTERVAL: i32 = 4096;

/// `endbr64`
pub const BRANCH_TARGET: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

#[derive(Clone, Copy, Default)]
pub struct Frame {
    /// The bytes between %rbp and the saved registers.
    pub locals: u32,
    pub preserved: u64,
    /// Something lies below the saved registers.
    has_more: bool,
    /// Offsets in the prologue.
    pub start: u32,
    pub end_of_saves: u32,
}

impl Frame {
    /// Writes the prologue. `moves_stack` says that the body changes %rsp.
    pub fn open(
        code: &mut Assembler,
        function: &Function,
        locals: u64,
        preserved: u64,
        moves_stack: bool,
    ) -> Result<Frame> {
        let (saves, arguments) = (8 * u64::from(preserved.count_ones()), function.outgoing_size.next_multiple_of(16));
        let locals = (locals + saves).next_multiple_of(16) - saves;
        if locals + u64::from(arguments) > 2 * LARGEST_FRAME - 4096 {
            return refuse("a frame of gigabytes");
        }
        if function.marks_branch_targets {
            code.put(&BRANCH_TARGET);
        }
        let start = code.here();
        code.put(&[0x55, 0x48, 0x89, 0xe5]); // push %rbp; mov %rsp, %rbp
        grow(code, locals as i32, 8, saves == 0 && arguments > 0);
        each(preserved).for_each(|register| code.in_opcode(PUSH, register));
        let end_of_saves = code.here();
        grow(code, arguments as i32, function.outgoing_align, false);
        let has_more = moves_stack || arguments > 0 || function.outgoing_align > 16;
        Ok(Frame { locals: locals as u32, preserved, has_more, start, end_of_saves })
    }

    /// Writes the epilogue, up to the return.
    pub fn close(&self, code: &mut Assembler) {
        if self.has_more && self.preserved != 0 {
            code.emit(LEA, RSP, frame(-((self.locals + 8 * self.preserved.count_ones()) as i32)));
        }
        (0..16).rev().filter(|register| self.preserved >> register & 1 != 0).for_each(|it| code.in_opcode(POP, it));
        code.bytes.push(if self.locals > 0 || self.has_more { 0xc9 } else { POP | RBP }); // leave
    }
}

/// `is_followed` says that the stack will grow again before anything touches it.
fn grow(code: &mut Assembler, size: i32, align: u32, is_followed: bool) {
    if size >= PROBE_INTERVAL || align > 16 {
        code.emit(LEA, R11, Place::Memory(RSP, None, -size));
        descend(code, R11, align);
    } else if size > 0 {
        code.arithmetic_immediate(Arithmetic::Subtract, 8, Place::Register(RSP), size);
        if is_followed {
            probe(code);
        }
    }
}

/// Lowers %rsp to a register, or further to align it, and touches each page on the way.
pub fn descend(code: &mut Assembler, target: Register, align: u32) {
    code.arithmetic_immediate(Arithmetic::And, 8, Place::Register(target), -(align as i32));
    let start = code.here();
    probe(code);
    code.arithmetic_immediate(Arithmetic::Subtract, 8, Place::Register(RSP), PROBE_INTERVAL);
    code.arithmetic(Arithmetic::Compare, true, RSP, Place::Register(target));
    code.put(&[0x77, start.wrapping_sub(code.here() + 2) as u8]); // ja start
    code.copy_register(RSP, target, Class::Integer);
    probe(code);
}

fn probe(code: &mut Assembler) {
    code.arithmetic_immediate(Arithmetic::Compare, 8, Place::Memory(RSP, None, 0), 0);
}
