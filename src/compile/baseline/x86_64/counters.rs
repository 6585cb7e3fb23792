//! The code with which version 1 counts, rings, and leaves for a continuation. See `compile/counters.rs`.
//!
//! ```text
//! f:      jmp *slot           if it is its own stub. The slot leads to the next line at first
//!         dec left
//!         jle rare            and the same at the head of each loop
//! back:   ...
//! rare:   lea site, %r11      after the function's own code
//!         call routine
//!         jnz leave           of a loop: the continuation has run, and its result is in the registers
//!         jmp back
//! ```
//!
//! The routines are shared by an object's functions. They keep every register that holds anything, in vector registers
//! that hold nothing at an entry or a label. So they take no stack beyond their return address, and can be left anywhere.

use std::mem::offset_of;
use std::sync::OnceLock;

use object::elf;

use super::encode::{
    Arithmetic, Assembler, Condition, Fixup, LEA, Place, R10, R11, RAX, RBP, RCX, RDI, RDX, RSI, RSP, XMM0, op,
};
use super::frame::{BRANCH_TARGET, Frame};
use super::layout::Draft;
use crate::compile::baseline::allocate::{Allocator, Cpu, Home, each};
use crate::compile::baseline::code::{Code, Routines};
use crate::compile::baseline::lir::{Class, Counted, Function, Register, Var};
use crate::compile::counters::{Bucket, FragmentSource, Header, Site};
use crate::link::builder::SymbolId;

/// Of the two instructions that count.
pub const COUNT_SIZE: usize = 13;

const KEEPERS: [Register; 3] = [XMM0 + 13, XMM0 + 14, XMM0 + 15];
const _: () = assert!(Assembler::HOMES & (1 << RAX | 1 << R11 | 0b111 << KEEPERS[0]) == 0);

const DIFFERENT: Condition = Condition(0x5);
const ABOVE: Condition = Condition(0x7);
const GREATER: Condition = Condition(0xf);

/// The code of each of an object's routines, with its symbol.
pub fn routines(routines: &Routines, request: SymbolId) -> Vec<(SymbolId, Code)> {
    static FOR_CALLS: OnceLock<Code> = OnceLock::new();
    static FOR_LOOPS: [OnceLock<Code>; 2] = [const { OnceLock::new() }; 2];
    let Routines { table, for_calls, for_loops, .. } = *routines;
    let mut code = copy_of(&FOR_CALLS, table, || {
        let mut draft = Draft::default();
        let start_of_request = when_due(&mut draft.assembler, table);
        draft.code.labels.push((request, start_of_request));
        draft.frame.start = draft.assembler.here();
        draft
    });
    code.labels[0].0 = request;
    let mut all = vec![(for_calls, code)];
    for ((symbol, kept), class) in for_loops.into_iter().zip(&FOR_LOOPS).zip([Class::Vector, Class::WideVector]) {
        all.extend(symbol.map(|symbol| (symbol, copy_of(kept, for_calls, || when_loop_is_due(for_calls, class)))));
    }
    all
}

/// Writing the routines would be a tenth of a small module's cost, so that is done once. Each refers to only one symbol, `target`.
fn copy_of(kept: &OnceLock<Code>, target: SymbolId, write: impl FnOnce() -> Draft) -> Code {
    let mut code = kept.get().cloned().unwrap_or_else(|| {
        let mut draft = write();
        draft.take_relocations();
        (draft.code.size, draft.code.align) = (draft.assembler.here(), 1);
        draft.finish();
        kept.get_or_init(|| draft.code).clone()
    });
    for (_, _, symbol, _) in &mut code.relocations {
        *symbol = target;
    }
    code
}

impl Draft {
    /// Those of what was written straight into it, and not as a fragment.
    fn take_relocations(&mut self) {
        for (offset, fixup) in self.assembler.fixups.drain(..) {
            if let Fixup::Relocation(kind, symbol, addend) = fixup {
                self.code.relocations.push((offset, kind, symbol, addend));
            }
        }
    }
}

fn in_table(table: SymbolId, offset: u32) -> Place {
    Place::Symbol(table, offset as i32, elf::R_X86_64_PC32)
}

fn field(base: Register, offset: usize) -> Place {
    Place::Memory(base, None, offset as i32)
}

/// Where a continuation finds a register. %rax is nobody's home, and its place is zero.
fn saved_register(register: Register) -> usize {
    match usize::from(register) {
        integer @ ..16 => 8 * integer,
        vector => 128 + 32 * (vector - 16),
    }
}

/// Gives the offset of the distance that is to lead to the rare path.
pub fn count(code: &mut Assembler, table: SymbolId, site: u32) -> u32 {
    code.emit(op(0xff, true), 1, in_table(table, site)); // dec
    code.put(&[0x0f, 0x80 | Condition::NOT_GREATER.0, 0, 0, 0, 0]);
    code.here() - 4
}

pub fn probe(code: &mut Assembler, table: SymbolId, probe: u32) {
    code.keeps_flags = false;
    code.emit(op(0xff, false), 0, in_table(table, probe)); // inc
}

/// Counts the callee in %r10. Only %r11 is free by now, and that is enough to merge two addresses' bits.
pub fn probe_callee(code: &mut Assembler, table: SymbolId, buckets: u32) {
    let choice = Bucket::ROOM as i32 - size_of::<Bucket>() as i32;
    code.emit(LEA, R11, in_table(table, buckets));
    code.arithmetic(Arithmetic::Xor, true, R11, Place::Register(R10));
    code.arithmetic_immediate(Arithmetic::And, 8, Place::Register(R11), !choice);
    code.arithmetic(Arithmetic::Xor, true, R11, Place::Register(R10));
    code.store(8, field(R11, offset_of!(Bucket, callee)), R10);
    code.emit(op(0xff, false), 0, field(R11, offset_of!(Bucket, calls))); // inc
}

/// Writes what comes before the prologue.
pub fn open(draft: &mut Draft, function: &Function) {
    draft.sites.clear();
    let Some((table, Counted { site, is_own_stub, .. })) = function.table.zip(function.counted) else { return };
    let (out, mark) = (&mut draft.assembler, if function.marks_branch_targets { &BRANCH_TARGET[..] } else { &[] });
    if is_own_stub {
        out.put(mark);
        out.emit(op(0xff, false), 4, in_table(table, site + Site::SLOT)); // jmp
    }
    draft.code.body = out.here();
    out.put(mark);
    draft.sites.push((count(out, table, site), site));
}

/// Writes the rare paths, after the function's last block.
pub fn close(draft: &mut Draft, function: &Function) {
    let Some((table, counted)) = function.table.zip(function.counted) else { return };
    let out = &mut draft.assembler;
    let leave = out.here();
    if draft.sites.len() > 1 {
        if let Some((offset, fail)) = counted.canary {
            out.put(&[0x64, 0x4c, 0x8b, 0x1c, 0x25, 40, 0, 0, 0]); // mov %fs:40, %r11
            out.arithmetic(Arithmetic::Compare, true, R11, Place::Memory(RBP, None, offset));
            out.skip_if(Condition::EQUAL, |out| {
                out.branch_to_symbol(0xe8, fail);
                out.put(&[0x0f, 0x0b]); // ud2
            });
        }
        draft.frame.close(out);
        out.put(&[0xc3]); // ret
        draft.epilogues.push(out.here() - 1..out.here());
    }
    // The entry's comes last.
    for &(distance, site) in draft.sites.iter().rev() {
        let (start, back) = (out.here(), distance + 4);
        out.bytes[distance as usize..][..4].copy_from_slice(&(start - back).to_le_bytes());
        out.emit(LEA, R11, in_table(table, site));
        if site == counted.site {
            out.branch_to_symbol(0xe8, counted.when_due);
        } else {
            out.branch_to_symbol(0xe8, counted.when_loop_is_due);
            jump_back(out, &[0x0f, 0x80 | DIFFERENT.0], leave);
        }
        jump_back(out, &[0xe9], back);
        // There is no frame yet.
        draft.epilogues.extend((site == counted.site).then(|| start..out.here()));
    }
    draft.take_relocations();
}

fn jump_back(code: &mut Assembler, opcode: &[u8], target: u32) {
    code.put(opcode);
    code.put(&target.wrapping_sub(code.here() + 4).to_le_bytes());
}

/// Where a continuation finds a variable.
pub fn locate(registers: &Allocator<Assembler>, var: Var) -> Option<(FragmentSource, i64)> {
    Some(match registers.home_of(var)? {
        Home::Register(register) => (FragmentSource::InRegisters, saved_register(register) as i64),
        Home::Slot(slot) => (FragmentSource::InFrame, slot.into()),
    })
}

/// A short jump whose target is yet to come.
fn jump_ahead(code: &mut Assembler, condition: Option<Condition>) -> usize {
    code.put(&[condition.map_or(0xeb, |it| 0x70 | it.0), 0]);
    code.bytes.len()
}

fn land(code: &mut Assembler, jumps: &[usize]) {
    for &end in jumps {
        let distance = i8::try_from(code.bytes.len() - end).unwrap_or_else(|_| unreachable!("the routines are short"));
        code.bytes[end - 1] = distance as u8;
    }
}

/// Takes a site in %r11, and returns with the zero flag. A loop enters one byte in, with no carry. Gives the offset of
/// the function that makes a request.
fn when_due(code: &mut Assembler, table: SymbolId) -> u32 {
    const FUTEX_WAKE_PRIVATE: u64 = 129;
    let (left, granted) = (field(R11, offset_of!(Site, left)), field(R11, offset_of!(Site, granted)));
    let (pairs, test_rax) = ([(KEEPERS[0], RDI, RSI), (KEEPERS[1], RDX, RCX)], [0x48, 0x85, 0xc0]);
    code.put(&[0xf9]); // stc
    for (keeper, low, high) in pairs {
        code.copy_register(keeper, low, Class::Integer);
        code.copy_register(KEEPERS[2], high, Class::Integer);
        code.emit(op(0x0f16, false), keeper, Place::Register(KEEPERS[2])); // movlhps
    }
    code.copy_register(KEEPERS[2], RAX, Class::Integer);

    code.emit(LEA, RDI, in_table(table, 0));
    code.load(8, RAX, field(RDI, offset_of!(Header, iteration_threshold)));
    code.emit(op(0x0f42, true), RAX, field(RDI, offset_of!(Header, call_threshold))); // cmovc
    code.load(8, RDX, granted);
    code.emit(op(0xd1, true), 5, Place::Register(RDX)); // shr
    code.load_number(RCX, Site::LONGEST_BACK_OFF);
    code.arithmetic(Arithmetic::Compare, true, RDX, Place::Register(RCX));
    code.emit(op(0x0f47, true), RDX, Place::Register(RCX)); // cmova
    code.arithmetic(Arithmetic::Compare, true, RDX, Place::Register(RAX));
    code.emit(op(0x0f42, true), RDX, Place::Register(RAX)); // cmovb
    code.emit(op(0x01, true), RDX, granted); // add
    code.emit(op(0x01, true), RDX, left);
    // A site is also due when it first runs.
    code.arithmetic(Arithmetic::Add, true, RAX, left);
    code.arithmetic(Arithmetic::Compare, true, RAX, granted);
    let is_early = jump_ahead(code, Some(GREATER));
    code.arithmetic_immediate(Arithmetic::Compare, 8, field(R11, offset_of!(Site, continuation)), 0);
    let is_muted = jump_ahead(code, Some(DIFFERENT));

    let ring = code.here();
    code.load(8, RAX, field(RDI, offset_of!(Header, flag)));
    code.put(&test_rax);
    let has_no_flag = jump_ahead(code, Some(Condition::EQUAL));
    code.store_immediate(1, field(RAX, 0), 1);
    code.load(8, RDI, field(RDI, offset_of!(Header, doorbell)));
    code.load_number(RDX, 1);
    code.load_number(RAX, 1);
    code.emit(op(0x87, false), RAX, field(RDI, 0)); // xchg, which is a fence too
    code.arithmetic_immediate(Arithmetic::Compare, 4, field(RDI, 4), 0);
    let is_awake = jump_ahead(code, Some(Condition::EQUAL));
    code.load_number(RSI, FUTEX_WAKE_PRIVATE);
    code.load_number(RAX, libc::SYS_futex as u64);
    code.put(&[0x0f, 0x05]); // syscall
    let has_rung = jump_ahead(code, None);

    land(code, &[has_no_flag]);
    code.load(8, RAX, field(RDI, offset_of!(Header, notify)));
    code.put(&test_rax);
    let is_detached = jump_ahead(code, Some(Condition::EQUAL));
    code.load(8, RSI, field(RDI, offset_of!(Header, unit)));
    code.load(8, RDI, field(RDI, offset_of!(Header, context)));
    code.emit(op(0xff, false), 2, Place::Register(RAX)); // call

    land(code, &[is_early, is_muted, is_awake, has_rung, is_detached]);
    for (keeper, low, high) in pairs {
        code.copy_register(low, keeper, Class::Integer);
        code.emit(op(0x0f12, false), keeper, Place::Register(keeper)); // movhlps
        code.copy_register(high, keeper, Class::Integer);
    }
    code.copy_register(RAX, KEEPERS[2], Class::Integer);
    code.put(&[0x39, 0xc0, 0xc3]); // cmp %eax, %eax; ret

    let request = code.here();
    let requested = field(RDI, offset_of!(Header, requested));
    code.copy_register(RAX, RDI, Class::Integer);
    code.emit(LEA, RDI, in_table(table, 0));
    code.arithmetic(Arithmetic::Compare, true, RAX, field(RDI, offset_of!(Header, served)));
    code.skip_if(ABOVE, |code| code.put(&[0xc3])); // ret
    code.arithmetic(Arithmetic::Compare, true, RAX, requested);
    code.skip_if(Condition::NOT_ABOVE, |code| code.store(8, requested, RAX));
    jump_back(code, &[0xe9], ring);
    request
}

/// Calls the site's continuation if it has one, and then returns without the zero flag.
fn when_loop_is_due(when_due: SymbolId, vectors: Class) -> Draft {
    let (mut draft, continuation) = (Draft::default(), field(R11, offset_of!(Site, continuation)));
    let out = &mut draft.assembler;
    out.arithmetic_immediate(Arithmetic::Compare, 8, continuation, Site::MUTED as i32);
    out.skip_if(ABOVE, |out| {
        out.put(&[0xf8, 0xe9]); // clc; jmp
        out.note(Fixup::Relocation(elf::R_X86_64_PC32, when_due, 1 - 4));
        out.put(&[0; 4]);
    });
    draft.frame = Frame::default();
    draft.frame.start = out.here();
    out.put(&[0x55, 0x48, 0x89, 0xe5]); // push %rbp; mov %rsp, %rbp
    out.arithmetic_immediate(Arithmetic::Subtract, 8, Place::Register(RSP), saved_register(KEEPERS[0]) as i32);
    out.arithmetic_immediate(Arithmetic::And, 8, Place::Register(RSP), -16);
    out.store_immediate(8, field(RSP, saved_register(RAX)), 0);
    for (bank, class) in Assembler::BANKS.into_iter().zip([Class::Integer, vectors]) {
        each(bank & Assembler::HOMES).for_each(|it| out.store(class.size(), field(RSP, saved_register(it)), it));
    }
    if vectors == Class::WideVector {
        out.put(&[0xc5, 0xf8, 0x77]); // vzeroupper
    }
    out.load(8, RDI, field(RBP, 0));
    out.copy_register(RSI, RSP, Class::Integer);
    out.copy_register(RDX, R11, Class::Integer);
    out.emit(op(0xff, false), 2, continuation); // call
    out.put(&[0x48, 0x85, 0xe4, 0xc9, 0xc3]); // test %rsp, %rsp; leave; ret
    draft.epilogues.push(out.here() - 1..out.here());
    draft
}
