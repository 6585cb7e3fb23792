//! Tells the unwinder how to leave a detour, in which a signal's handler may throw or a thread be cancelled.
//!
//! A detour is described as a function that its instruction has called. The unwinder then goes on from that
//! instruction, and finds the frame and the landing pad that the compiler gave it.

use gimli::{DW_CFA_advance_loc, DW_CFA_def_cfa, DW_CFA_def_cfa_offset, DW_CFA_offset_extended_sf, DW_CFA_same_value};
use gimli::{DW_CFA_val_expression, DW_OP_const8u, X86_64};
use iced_x86::{Code, Decoder, DecoderOptions, Mnemonic, Register};

/// The rules for `code`, which stands for the instruction that ends at `resume`. `depth` is how far the stack pointer
/// has gone down on entry. `saved` is the borrowed register and the depth that it is pushed to, if it is.
pub fn rules(code: &[u8], resume: u64, mut depth: i32, saved: Option<(Register, i32)>) -> Vec<u8> {
    let mut rules = vec![DW_CFA_val_expression.0, X86_64::RA.0 as u8, 9, DW_OP_const8u.0];
    rules.extend(resume.to_le_bytes());
    rules.extend([DW_CFA_def_cfa.0, X86_64::RSP.0 as u8, depth as u8]);
    let saved = saved.and_then(|(register, depth)| Some((preserved_column(register)?, depth)));
    let mut described = 0;
    for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
        let descent = match instruction.mnemonic() {
            Mnemonic::Push | Mnemonic::Pop => -instruction.stack_pointer_increment(),
            _ if instruction.code() == Code::Lea_r64_m && instruction.op0_register() == Register::RSP => {
                -(instruction.memory_displacement32() as i32)
            }
            _ => continue,
        };
        let before = depth;
        let end = instruction.next_ip();
        depth += descent;
        rules.extend([DW_CFA_advance_loc.0 | (end - described) as u8, DW_CFA_def_cfa_offset.0]);
        rules.extend(leb128(depth));
        described = end;
        match saved {
            Some((column, at)) if before < at && at <= depth => {
                rules.extend([DW_CFA_offset_extended_sf.0, column]);
                rules.extend(leb128(-at));
            }
            Some((column, at)) if depth < at && at <= before => rules.extend([DW_CFA_same_value.0, column]),
            _ => {}
        }
    }
    rules
}

/// The DWARF number of a register that a detour may borrow, if a landing pad expects it to be kept.
fn preserved_column(register: Register) -> Option<u8> {
    match register {
        Register::RBX => Some(X86_64::RBX.0 as u8),
        Register::RBP => Some(X86_64::RBP.0 as u8),
        _ => None,
    }
}

/// Two bytes hold any depth. A positive number reads the same whether it is taken as signed or not.
fn leb128(number: i32) -> [u8; 2] {
    [number as u8 | 0x80, (number >> 7) as u8 & 0x7f]
}
