//! The code with which version 1 counts, rings, and leaves for a continuation. See `compile/counters.rs`.
//!
//! ```text
//! f:      br *slot            if it is its own stub. The slot leads to the next line at first
//!         the prologue
//!         left -= 1
//!         b.le rare           and the same at the head of each loop
//! back:   ...
//! rare:   x15 = site          after the function's own code
//!         bl routine
//!         b.ne leave          of a loop: the continuation has run, and its result is in the registers
//!         b back
//! ```
//!
//! The routines are shared by an object's functions. They keep every register that may hold anything at an entry or at a
//! label, which leaves them x12 to x17.

use std::mem::offset_of;

use object::elf;

use super::access::{Access, LDP, Place, STP, at};
use super::atomics::{LDAR, STLR, on_bytes};
use super::encode::*;
use super::frame::Frame;
use super::layout::Draft;
use crate::compile::baseline::allocate::{Allocator, Cpu, Home, each};
use crate::compile::baseline::code::{Code, Routines};
use crate::compile::baseline::lir::{Counted, Function, Register, Var};
use crate::compile::counters::{Bucket, FragmentSource, Header, Site};
use crate::link::builder::SymbolId;

/// Of the instructions that count.
pub const COUNT_SIZE: usize = 20;

const TABLE: Register = 12;
const SCRATCH: Register = 13;
const THRESHOLD: Register = 14;
const SITE: Register = 15;
const _: () = assert!(Assembler::HOMES & 0b1111 << TABLE == 0);

fn member(base: Register, offset: usize) -> Place {
    at(base, offset as i64)
}

/// Where a continuation finds a register. It also wants a zero at the start.
fn saved_register(register: Register) -> u32 {
    if register < V0 { 8 + 8 * field(register) } else { 256 + 16 * field(register) }
}

/// Where a continuation finds a variable.
pub fn locate(registers: &Allocator<Assembler>, frame: &Frame, var: Var) -> Option<(FragmentSource, i64)> {
    Some(match registers.home_of(var)? {
        Home::Register(register) => (FragmentSource::InRegisters, saved_register(register).into()),
        Home::Slot(slot) => (FragmentSource::InFrame, frame.offset_of(slot, registers.class_of(var))),
    })
}

/// It acquires. A jump alone would let the new body load its variables before the slot, and so before their constructors ran.
pub fn load_slot(code: &mut Assembler, to: Register, table: SymbolId, slot: i32) {
    code.load_symbol(to, table, slot);
    code.emit(on_bytes(LDAR, 8), to, to, 0);
}

/// For a word that another thread sets after those that go with it.
fn acquire(code: &mut Assembler, size: u8, to: Register, place: Place) {
    code.load_address(to, place);
    code.emit(on_bytes(LDAR, size), to, to, 0);
}

/// Leaves the site's page for the rare path.
pub fn count(code: &mut Assembler, table: SymbolId, site: u32) {
    let left = (elf::R_AARCH64_LDST64_ABS_LO12_NC, table, site as i32);
    code.page(SITE, elf::R_AARCH64_ADR_PREL_PG_HI21, table, site as i32);
    code.access_within_page((Access::Load, 8), IP1, SITE, left);
    code.sum_with(sized(SUBS, true), IP1, IP1, 1);
    code.access_within_page((Access::Store, 8), IP1, SITE, left);
    let to_rare_path = |code: &mut Assembler, instruction| {
        code.note(Fixup::Due(site));
        code.put(instruction);
    };
    if code.is_long {
        code.skip_if(Test::flags(Condition::GT), |code| to_rare_path(code, B));
    } else {
        to_rare_path(code, Test::flags(Condition::LE).0);
    }
}

pub fn probe(code: &mut Assembler, table: SymbolId, probe: u32) {
    let count = (elf::R_AARCH64_LDST32_ABS_LO12_NC, table, probe as i32);
    code.page(IP0, elf::R_AARCH64_ADR_PREL_PG_HI21, table, probe as i32);
    code.access_within_page((Access::Load, 4), IP1, IP0, count);
    code.sum_with(ADD, IP1, IP1, 1);
    code.access_within_page((Access::Store, 4), IP1, IP0, count);
}

/// Counts the callee in [`IP0`]. The arguments are in their registers by now, and so the routines' are free.
pub fn probe_callee(code: &mut Assembler, table: SymbolId, buckets: u32) {
    let calls = member(TABLE, offset_of!(Bucket, calls));
    code.load_symbol(TABLE, table, buckets as i32);
    code.load_number(SCRATCH, u64::from(Bucket::ROOM) - size_of::<Bucket>() as u64);
    code.emit(AND, SCRATCH, SCRATCH, IP0);
    code.emit(sized(ADD, true), TABLE, TABLE, SCRATCH);
    code.store(8, IP0, member(TABLE, offset_of!(Bucket, callee)));
    code.load(4, SCRATCH, calls);
    code.sum_with(ADD, SCRATCH, SCRATCH, 1);
    code.store(4, SCRATCH, calls);
}

/// Writes what comes before the prologue.
pub fn open(Draft { assembler: out, code, .. }: &mut Draft, function: &Function) {
    if let Some((table, Counted { site, is_own_stub: true, .. })) = function.table.zip(function.counted) {
        if function.marks_branch_targets {
            out.put(BTI_C);
        }
        load_slot(out, IP1, table, (site + Site::SLOT) as i32);
        out.emit(BR, 0, IP1, 0);
    }
    code.body = out.here();
}

/// Comes after the prologue.
pub fn count_call(draft: &mut Draft, function: &Function) {
    if let Some((table, counted)) = function.table.zip(function.counted) {
        count(&mut draft.assembler, table, counted.site);
    }
}

/// Writes the rare paths, after the function's last block. Fails if one is out of reach.
pub fn close(draft: &mut Draft, function: &Function, frame: &Frame) -> bool {
    let Some((table, counted)) = function.table.zip(function.counted) else { return true };
    let sites = draft
        .assembler
        .fixups
        .iter()
        .filter_map(|it| if let (at, Fixup::Due(site)) = *it { Some((at, site)) } else { None });
    let (sites, leave) = (Vec::from_iter(sites), draft.assembler.here());
    if sites.len() > 1 {
        if let Some(((offset, fail), guard)) = counted.canary.zip(function.stack_guard) {
            let out = &mut draft.assembler;
            out.load_far_symbol(SCRATCH, guard);
            out.load(8, SCRATCH, at(SCRATCH, 0));
            out.load(8, IP0, at(FP, offset));
            out.emit(sized(SUBS, true), ZR, SCRATCH, IP0);
            out.skip_if(Test::flags(Condition::EQ), |out| {
                out.branch_to_symbol(BL, fail);
                out.put(TRAP);
            });
        }
        frame.close(draft, |out| out.put(RET));
    }
    let (out, mut reaches) = (&mut draft.assembler, true);
    let jump = |out: &mut Assembler, target| {
        out.put(B);
        assert!(out.aim(out.here() - 4, target), "a function is shorter than a jump's reach");
    };
    for (branch, site) in sites {
        reaches &= out.aim(branch, out.here());
        out.add_within_page(SITE, elf::R_AARCH64_ADD_ABS_LO12_NC, table, site as i32);
        if site == counted.site {
            out.load_number(THRESHOLD, offset_of!(Header, call_threshold) as u64);
            out.branch_to_symbol(BL, counted.when_due);
        } else {
            out.branch_to_symbol(BL, counted.when_loop_is_due);
            out.skip_if(Test::flags(Condition::EQ), |out| jump(out, leave));
        }
        jump(out, branch + 4);
    }
    reaches
}

/// The code of each of an object's routines, with its symbol.
pub fn routines(routines: &Routines, request: SymbolId) -> Vec<(SymbolId, Code)> {
    let Routines { table, for_calls, for_loops, .. } = *routines;
    let mut all =
        vec![(for_calls, routine(|it| when_due(it, table))), (request, routine(|it| make_request(it, table)))];
    all.extend(for_loops.into_iter().flatten().map(|symbol| (symbol, routine(|it| when_loop_is_due(it, for_calls)))));
    all
}

fn routine(write: impl FnOnce(&mut Draft)) -> Code {
    let mut draft = Draft::default();
    write(&mut draft);
    let Draft { assembler, mut code, .. } = draft;
    for &(offset, fixup) in &assembler.fixups {
        if let Fixup::Relocation(kind, symbol, addend) = fixup {
            code.relocations.push((offset, kind, symbol, addend));
        }
    }
    Code { size: assembler.here(), align: 4, bytes: assembler.bytes, ..code }
}

/// Takes a site, and the offset of its threshold in the header. It returns with the condition "equal".
fn when_due(draft: &mut Draft, table: SymbolId) {
    let (left, granted) = (member(SITE, offset_of!(Site, left)), member(SITE, offset_of!(Site, granted)));
    let (frame, kept, wide) = (Frame::of_routine(32), [([0, 1], 0), ([2, 8], 16)], |opcode| sized(opcode, true));
    frame.open(draft);
    let code = &mut draft.assembler;
    kept.into_iter().for_each(|(pair, offset)| code.pair(STP, pair, SP, offset));
    code.load_symbol(TABLE, table, 0);
    code.load(8, THRESHOLD, Place { index: Some((THRESHOLD, Extension::None, 0)), ..at(TABLE, 0) });

    // x2 becomes the grant: half of all that there have been, within limits.
    code.load(8, 0, granted);
    code.shift_by(Shift::Right, true, 2, 0, 1);
    code.load_number(SCRATCH, Site::LONGEST_BACK_OFF);
    for (limit, is_within) in [(SCRATCH, Condition::LO), (THRESHOLD, Condition::HS)] {
        code.emit(wide(SUBS), ZR, 2, limit);
        code.emit(is_within.within(wide(CSEL)), 2, 2, limit);
    }
    code.load(8, 1, left);
    for (register, place) in [(0, granted), (1, left)] {
        code.emit(wide(ADD), register, register, 2);
        code.store(8, register, place);
    }

    // A site is also due when it first runs.
    code.emit(wide(ADD), 1, 1, THRESHOLD);
    code.emit(wide(SUBS), ZR, 1, 0);
    code.skip_if(Test::flags(Condition::GT), |code| {
        code.load(8, SCRATCH, member(SITE, offset_of!(Site, continuation)));
        code.skip_if(Test::zero(SCRATCH, true).negated_if(true), ring);
    });
    kept.into_iter().for_each(|(pair, offset)| code.pair(LDP, pair, SP, offset));
    code.emit(SUBS, ZR, ZR, ZR);
    frame.close(draft, |code| code.put(RET));
}

/// Takes the table, whose header may be filled in while the code runs. It overwrites x0, x1, x2 and x8.
pub(super) fn ring(code: &mut Assembler) {
    const FUTEX: u64 = 98;
    const FUTEX_WAKE_PRIVATE: u64 = 129;
    let header = |offset| member(TABLE, offset);
    acquire(code, 8, THRESHOLD, header(offset_of!(Header, flag)));
    code.skip_if(Test::zero(THRESHOLD, true), |code| {
        // Each store releases what came before it, and the load of the sleeper's word cannot pass them.
        code.load_number(2, 1);
        code.emit(on_bytes(STLR, 1), 2, THRESHOLD, 0);
        code.load(8, 0, header(offset_of!(Header, doorbell)));
        code.emit(on_bytes(STLR, 4), 2, 0, 0);
        acquire(code, 4, SCRATCH, at(0, 4));
        code.skip_if(Test::zero(SCRATCH, false), |code| {
            code.load_number(1, FUTEX_WAKE_PRIVATE);
            code.load_number(8, FUTEX);
            code.put(SVC);
        });
    });
    code.skip_if(Test::zero(THRESHOLD, true).negated_if(true), |code| {
        acquire(code, 8, SCRATCH, header(offset_of!(Header, notify)));
        code.skip_if(Test::zero(SCRATCH, true), |code| {
            code.load(8, 0, header(offset_of!(Header, context)));
            code.load(8, 1, header(offset_of!(Header, unit)));
            code.emit(BLR, 0, SCRATCH, 0);
        });
    });
}

/// An ordinary function of the version that is to be replaced.
fn make_request(draft: &mut Draft, table: SymbolId) {
    let (frame, requested) = (Frame::of_routine(0), member(TABLE, offset_of!(Header, requested)));
    let if_later = |code: &mut Assembler, than: Place, write: &dyn Fn(&mut Assembler)| {
        code.load(8, SCRATCH, than);
        code.emit(sized(SUBS, true), ZR, 0, SCRATCH);
        code.skip_if(Test::flags(Condition::LS), write);
    };
    frame.open(draft);
    draft.assembler.load_symbol(TABLE, table, 0);
    if_later(&mut draft.assembler, member(TABLE, offset_of!(Header, served)), &|code| {
        if_later(code, requested, &|code| code.store(8, 0, requested));
        ring(code);
    });
    frame.close(draft, |code| code.put(RET));
}

/// Takes a site. If that has a continuation, it calls it, and returns with the condition "not equal".
fn when_loop_is_due(draft: &mut Draft, when_due: SymbolId) {
    let (frame, code) = (Frame::of_routine(saved_register(V31)), &mut draft.assembler);
    acquire(code, 8, SCRATCH, member(SITE, offset_of!(Site, continuation)));
    code.sum_with(sized(SUBS, true), ZR, SCRATCH, Site::MUTED as u32);
    code.skip_if(Test::flags(Condition::HI), |code| {
        code.load_number(THRESHOLD, offset_of!(Header, iteration_threshold) as u64);
        code.branch_to_symbol(B, when_due);
    });

    frame.open(draft);
    let code = &mut draft.assembler;
    code.store(8, ZR, at(SP, 0));
    for (bank, size) in Assembler::BANKS.into_iter().zip([8, 16]) {
        each(bank & Assembler::HOMES).for_each(|it| code.store(size, it, at(SP, saved_register(it))));
    }
    code.load(8, 0, at(FP, 0));
    code.add_number(1, SP, 0);
    code.copy_register(2, SITE);
    code.emit(BLR, 0, SCRATCH, 0);
    code.sum_with(sized(SUBS, true), ZR, SP, 0);
    frame.close(draft, |code| code.put(RET));
}
