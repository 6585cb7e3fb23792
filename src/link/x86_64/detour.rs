//! Lets an instruction reach a variable that is more than 2 GiB away.
//!
//! gcc assumes that the system linker will copy outside variables into the program, and refers to them relative to
//! `%rip`. A running process cannot move its variables, and one module may use `stdout` in the program and `stdin` in
//! libc, which are far apart. So the instruction is replaced with a jump to a *detour*: a copy of it that goes through
//! a borrowed register. Instructions have no fixed length, so finding where one begins takes a decoder.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use super::{X86_64, write};
use crate::link::cpu::{Cpu, Detour};

/// Returns where the instruction is, or `None` if it is not understood, in which case nothing is changed.
pub fn take(section: &mut [u8], search_from: usize, detour: Detour) -> Option<Range<usize>> {
    let (instruction, bytes) = find(section, search_from, detour.field)?;
    // The displacement counts from the end of the instruction.
    let target = detour.target.wrapping_add((bytes.end - detour.field) as u64).to_le_bytes();
    let distance = |from: u64, to: u64| i32::try_from(to.wrapping_sub(from) as i64).ok().map(i32::to_le_bytes);
    let address = |offset: usize| detour.section_address + offset as u64;
    let site = match instruction.mnemonic() {
        // Calls and tail calls may overwrite the stub's register. The call stays where it is, so that its return address does.
        mnemonic @ (Mnemonic::Call | Mnemonic::Jmp) => {
            X86_64::write_slot_stub(detour.code, u64::from_le_bytes(target));
            let opcode = if mnemonic == Mnemonic::Call { 0xe8 } else { 0xe9 };
            [&vec![0x90; bytes.len() - 5][..], &[opcode], &distance(address(bytes.end), detour.address)?].concat()
        }
        _ => {
            let (register, copy) = through_register(&instruction, &section[bytes.clone()], detour.field - bytes.start)?;
            let body: [&[u8]; 8] = [
                &[0x48, 0x8d, 0x64, 0x24, 0x80], // lea -128(%rsp), %rsp: past the red zone, and keeps the flags
                &[0x50 + register],              // push %register
                &[0x48, 0xb8 + register],        // movabs $target, %register
                &target,
                &copy,
                &[0x58 + register],                       // pop %register
                &[0x48, 0x8d, 0xa4, 0x24, 0x80, 0, 0, 0], // lea 128(%rsp), %rsp
                &[0xe9],                                  // jmp back
            ];
            let body = body.concat();
            write(detour.code, &[&body, &distance(detour.address + body.len() as u64 + 4, address(bytes.end))?]);
            [&[0xe9], &distance(address(bytes.start + 5), detour.address)?[..], &vec![0xcc; bytes.len() - 5]].concat()
        }
    };
    section[bytes.clone()].copy_from_slice(&site);
    Some(bytes)
}

/// Decodes from a known boundary up to the instruction whose displacement from `%rip` is at `field`.
fn find(section: &[u8], from: usize, field: usize) -> Option<(Instruction, Range<usize>)> {
    let mut decoder = Decoder::with_ip(64, section.get(from..)?, from as u64, DecoderOptions::NONE);
    let instruction = decoder.iter().find(|instruction| instruction.next_ip() > field as u64)?;
    let bytes = instruction.ip() as usize..instruction.next_ip() as usize;
    let displacement = bytes.start + decoder.get_constant_offsets(&instruction).displacement_offset();
    (instruction.memory_base() == Register::RIP && displacement == field).then_some((instruction, bytes))
}

/// The number of a register that the instruction does not use, and the instruction with `(%register)` as its operand.
fn through_register(instruction: &Instruction, bytes: &[u8], field: usize) -> Option<(u8, Vec<u8>)> {
    let operands = (0..instruction.op_count()).filter(|&operand| instruction.op_kind(operand) == OpKind::Register);
    let uses = |register| operands.clone().any(|operand| instruction.op_register(operand).full_register() == register);
    if uses(Register::RSP) || matches!(instruction.mnemonic(), Mnemonic::Push | Mnemonic::Pop) {
        return None;
    }
    // No instruction with such an operand uses the first two implicitly, and few name both.
    let register = [Register::RSI, Register::RDI, Register::RBP].into_iter().find(|&register| !uses(register))?;
    let mut copy = bytes.to_vec();
    // The byte in front of the displacement selects the form of the address.
    copy[field - 1] = copy[field - 1] & 0b00_111_000 | 0b10_000_000 | register.number() as u8;
    copy[field..field + 4].fill(0);
    let is_as_meant = Decoder::new(64, &copy, DecoderOptions::NONE).decode().memory_base() == register;
    is_as_meant.then_some((register.number() as u8, copy))
}
