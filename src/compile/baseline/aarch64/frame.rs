//! A function's frame. Its prologue and epilogue are written last, when all that it needs is known.
//!
//! ```text
//! parameters | x30 | x29 | allocas | saved registers | spill slots | arguments
//!                        ^ x29                                                ^ sp
//! ```
//!
//! A load reaches only 256 bytes down from a register, but thousands up. So the spill slots are found from the stack
//! pointer. Where that moves, they follow the `alloca`s instead, and the dynamic `alloca`s take their place.

use gimli::{
    DW_CFA_AARCH64_negate_ra_state, DW_CFA_def_cfa, DW_CFA_def_cfa_offset, DW_CFA_def_cfa_register, DW_CFA_offset,
    DW_CFA_remember_state, DW_CFA_restore, DW_CFA_restore_state,
};

use super::access::{Access, LDP, LDP_POP, Place, STP, STP_PUSH, at};
use super::encode::{
    AND, AUTIASP, Assembler, BTI_C, Condition, Extension, FP, IP1, LR, PACIASP, SP, SUBS, Test, ZR, sized,
};
use super::immediates::bitmask;
use super::layout::Draft;
use crate::compile::baseline::allocate::each;
use crate::compile::baseline::catch_tables::unsigned;
use crate::compile::baseline::lir::{Class, Function, Inst, LARGEST_FRAME};
use crate::compile::baseline::{Result, refuse};

/// The stack may grow by less than this without being touched, so that it cannot step over a guard page.
const PROBE_INTERVAL: u32 = 4096;
/// Integer registers have the same numbers in DWARF as in instructions.
pub const RULES_ON_ENTRY: [u8; 3] = [DW_CFA_def_cfa.0, SP, 0];
/// In bytes, with the return.
pub const LONGEST_EPILOGUE: u32 = 64;

/// Where the spill slots are. The allocator numbers them downwards from the `alloca`s.
#[derive(Clone, Copy, Default)]
pub enum Slots {
    #[default]
    AsNumbered,
    /// They go upwards from the stack pointer, in reverse. A slot's end and its number add up to this.
    Mirrored(i32),
}

impl Slots {
    pub fn of(function: &Function) -> Slots {
        let moves_stack = |inst: &Inst| matches!(inst, Inst::Allocate { .. } | Inst::RestoreStack(_));
        if function.outgoing_align > 16 || function.insts.iter().any(moves_stack) {
            return Slots::AsNumbered;
        }
        Slots::Mirrored(function.outgoing_size.next_multiple_of(16) as i32 - (function.frame_size & !15) as i32)
    }

    #[inline]
    pub fn place(self, slot: i32, class: Class) -> Place {
        match self {
            Slots::AsNumbered => at(FP, slot),
            Slots::Mirrored(sum) => at(SP, i64::from(sum) - i64::from(slot) - i64::from(class.size())),
        }
    }
}

#[derive(Default)]
pub struct Frame {
    /// The bytes from x29 down to the end of the saved registers, and to the stack pointer.
    saves_end: u32,
    size: u32,
    align: u32,
    preserved: u64,
    slots: Slots,
    is_marked: bool,
    signs: bool,
}

impl Frame {
    /// `locals` is the bytes of its `alloca`s and spill slots.
    pub fn new(function: &Function, slots: Slots, locals: u64, preserved: u64) -> Result<Frame> {
        let (locals, saves) = (locals.next_multiple_of(16), u64::from(8 * preserved.count_ones().next_multiple_of(2)));
        let (above, below) = match slots {
            Slots::Mirrored(_) if locals > 0 => {
                (function.frame_size.next_multiple_of(16).into(), locals - u64::from(function.frame_size & !15))
            }
            _ => (locals, 0),
        };
        let size = above + saves + below + u64::from(function.outgoing_size.next_multiple_of(16));
        if size > 2 * LARGEST_FRAME - 4096 {
            return refuse("a frame of gigabytes");
        }
        Ok(Frame {
            saves_end: (above + saves) as u32,
            size: size as u32,
            align: function.outgoing_align,
            preserved,
            slots,
            is_marked: function.marks_branch_targets,
            signs: function.features.aarch64.signs_returns,
        })
    }

    /// For one of Jitney's own routines, with so many bytes of room.
    pub fn of_routine(size: u32) -> Frame {
        Frame { size, align: 16, slots: Slots::Mirrored(0), is_marked: true, ..Frame::default() }
    }

    /// Of a spill slot, from x29.
    pub fn offset_of(&self, slot: i32, class: Class) -> i64 {
        let base = if let Slots::Mirrored(_) = self.slots { self.size } else { 0 };
        self.slots.place(slot, class).offset - i64::from(base)
    }

    /// Writes the prologue.
    pub fn open(&self, draft: &mut Draft) {
        // Signing counts as a mark too.
        if self.signs {
            draft.assembler.put(PACIASP);
            draft.rules().push(DW_CFA_AARCH64_negate_ra_state.0);
        } else if self.is_marked {
            draft.assembler.put(BTI_C);
        }
        draft.assembler.pair(STP_PUSH, [FP, LR], SP, -16);
        draft.rules().extend([DW_CFA_def_cfa_offset.0, 16, DW_CFA_offset.0 | FP, 2, DW_CFA_offset.0 | LR, 1]);
        draft.assembler.add_number(FP, SP, 0);
        draft.rules().extend([DW_CFA_def_cfa_register.0, FP]);

        let code = &mut draft.assembler;
        if self.size >= PROBE_INTERVAL || self.align > 16 {
            code.add_number(IP1, SP, -i64::from(self.size));
            descend(code, self.align);
        } else if self.size > 0 {
            code.add_number(SP, SP, -i64::from(self.size));
        }
        if self.preserved != 0 {
            self.move_preserved(code, STP, Access::Store);
            let rules = draft.rules();
            for (register, index) in each(self.preserved).zip(0..) {
                rules.push(DW_CFA_offset.0 | register);
                unsigned(rules, u64::from(2 + self.saves_end / 8 - index));
            }
        }
    }

    /// Writes the epilogue. `leave` writes the return, or a jump.
    pub fn close(&self, draft: &mut Draft, leave: impl FnOnce(&mut Assembler)) {
        if self.preserved != 0 {
            self.move_preserved(&mut draft.assembler, LDP, Access::Load);
        }
        if self.size > 0 || matches!(self.slots, Slots::AsNumbered) {
            draft.assembler.add_number(SP, FP, 0);
        }
        // A signal may now overwrite the saved registers.
        draft.rules().push(DW_CFA_remember_state.0);
        draft.rules().extend(each(self.preserved).map(|register| DW_CFA_restore.0 | register));
        draft.assembler.pair(LDP_POP, [FP, LR], SP, 16);
        draft.rules().extend([DW_CFA_def_cfa.0, SP, 0, DW_CFA_restore.0 | FP, DW_CFA_restore.0 | LR]);
        if self.signs {
            draft.assembler.put(AUTIASP);
            draft.rules().push(DW_CFA_AARCH64_negate_ra_state.0);
        }
        leave(&mut draft.assembler);
        // Not every unwinder remembers whether the return address is signed, so that is put back by hand.
        draft.rules().extend(self.signs.then_some(DW_CFA_AARCH64_negate_ra_state.0));
        draft.rules().push(DW_CFA_restore_state.0);
    }

    fn move_preserved(&self, code: &mut Assembler, pair: u32, single: Access) {
        let (mut base, mut offset) = (FP, -(self.saves_end as i32));
        if offset < -256 {
            code.add_number(IP1, FP, offset.into());
            (base, offset) = (IP1, 0);
        }
        let mut registers = each(self.preserved);
        while let Some(first) = registers.next() {
            match registers.next() {
                Some(second) => code.pair(pair, [first, second], base, offset),
                None => code.access(single, 8, first, at(base, offset)),
            }
            offset += 16;
        }
    }
}

/// Lowers the stack pointer to [`IP1`], or further to align it, and touches each page on the way.
pub fn descend(code: &mut Assembler, align: u32) {
    let mask = bitmask(u64::from(align).wrapping_neg(), true).unwrap_or_else(|| unreachable!("it is one run of ones"));
    code.logic_with(sized(AND, true), IP1, IP1, mask);
    let start = code.here();
    code.load(8, ZR, at(SP, 0));
    code.add_number(SP, SP, -i64::from(PROBE_INTERVAL));
    code.extended(sized(SUBS, true), ZR, SP, (IP1, Extension::None, 0));
    code.repeat_if(Test::flags(Condition::HI), start);
    code.add_number(SP, IP1, 0);
    code.load(8, ZR, at(SP, 0));
}
