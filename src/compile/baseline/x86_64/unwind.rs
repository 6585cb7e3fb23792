//! The rules for unwinding. Every function's frame is found from %rbp, but for its first and last instructions.

use gimli::{
    DW_CFA_def_cfa, DW_CFA_def_cfa_offset, DW_CFA_def_cfa_register, DW_CFA_offset, DW_CFA_remember_state,
    DW_CFA_restore, DW_CFA_restore_state,
};

use super::layout::Draft;
use crate::compile::baseline::allocate::each;
use crate::compile::baseline::catch_tables::unsigned;
use crate::compile::baseline::unwind::advance;

/// DWARF's numbers for registers.
const RBP: u8 = 6;
const RSP: u8 = 7;
pub const RETURN_ADDRESS: u8 = 16;

/// Offsets are in units of -8 bytes.
pub const ON_ENTRY: [u8; 5] = [DW_CFA_def_cfa.0, RSP, 8, DW_CFA_offset.0 | RETURN_ADDRESS, 1];

/// The registers that a function preserves have the same numbers in DWARF as in instructions.
pub fn describe(Draft { frame, epilogues, code, .. }: &mut Draft) {
    let (rules, mut described) = (&mut code.unwind_rules, 0);
    let mut advance = |rules: &mut Vec<u8>, to: u32| advance(rules, to - std::mem::replace(&mut described, to));
    rules.clear();
    advance(rules, frame.start + 1); // push %rbp
    rules.extend([DW_CFA_def_cfa_offset.0, 16, DW_CFA_offset.0 | RBP, 2]);
    advance(rules, frame.start + 4); // mov %rsp, %rbp
    rules.extend([DW_CFA_def_cfa_register.0, RBP]);
    if frame.preserved != 0 {
        advance(rules, frame.end_of_saves);
    }
    for (register, index) in each(frame.preserved).zip(3..) {
        rules.push(DW_CFA_offset.0 | register);
        unsigned(rules, u64::from(frame.locals / 8) + index);
    }
    for epilogue in epilogues {
        advance(rules, epilogue.start);
        rules.extend([DW_CFA_remember_state.0, DW_CFA_def_cfa.0, RSP, 8, DW_CFA_restore.0 | RBP]);
        rules.extend(each(frame.preserved).map(|register| DW_CFA_restore.0 | register));
        advance(rules, epilogue.end);
        rules.push(DW_CFA_restore_state.0);
    }
}
