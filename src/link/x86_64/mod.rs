//! x86-64, as the System V psABI defines it.
//!
//! Most references are 32-bit displacements from the next instruction, so they reach 2 GiB either way. Inside a
//! module that is always enough. A call that leaves the module can go through a stub. Position-independent code
//! loads the address of outside data from the GOT, and marks such loads so that the linker may shorten them when the
//! data turns out to be near. For other references to outside data, the module is placed in reach if it can be, and
//! `detour.rs` rewrites the instruction if not.

mod detour;
mod detour_frame;

use object::elf::{self, RelocationType, SectionFlags};

use super::builder::{OutputSection, SymbolId};
use super::cpu::{Cpu, Detour, Field, Formula, Relocation};

/// How to apply a relocation type, or `None` if it is not supported.
#[inline]
pub fn describe(kind: RelocationType) -> Option<Relocation> {
    use Field::{Either, Signed, Unsigned};
    let (formula, field) = match kind {
        elf::R_X86_64_NONE | elf::R_X86_64_TLSDESC_CALL => (Formula::None, Either(0)),
        elf::R_X86_64_64 => (Formula::Absolute, Either(8)),
        elf::R_X86_64_32 => (Formula::Absolute, Unsigned(4)),
        elf::R_X86_64_32S => (Formula::Absolute, Signed(4)),
        elf::R_X86_64_16 => (Formula::Absolute, Either(2)),
        elf::R_X86_64_8 => (Formula::Absolute, Either(1)),
        elf::R_X86_64_PC64 => (Formula::Relative, Signed(8)),
        elf::R_X86_64_PC32 => (Formula::Relative, Signed(4)),
        elf::R_X86_64_PC16 => (Formula::Relative, Signed(2)),
        elf::R_X86_64_PC8 => (Formula::Relative, Signed(1)),
        elf::R_X86_64_PLT32 => (Formula::Branch, Signed(4)),
        elf::R_X86_64_GOTPCREL
        | elf::R_X86_64_CODE_4_GOTPCRELX
        | elf::R_X86_64_CODE_5_GOTPCRELX
        | elf::R_X86_64_CODE_6_GOTPCRELX => (Formula::SlotRelative, Signed(4)),
        elf::R_X86_64_GOTPCREL64 => (Formula::SlotRelative, Signed(8)),
        elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => (Formula::RelaxableSlotRelative, Signed(4)),
        elf::R_X86_64_GOT32 => (Formula::SlotOffset, Signed(4)),
        elf::R_X86_64_GOT64 | elf::R_X86_64_GOTPLT64 => (Formula::SlotOffset, Signed(8)),
        // A 64-bit offset reaches the function itself, so it needs no PLT entry.
        elf::R_X86_64_GOTOFF64 | elf::R_X86_64_PLTOFF64 => (Formula::FromGot, Signed(8)),
        elf::R_X86_64_GOTPC32 => (Formula::GotRelative, Signed(4)),
        elf::R_X86_64_GOTPC64 => (Formula::GotRelative, Signed(8)),
        elf::R_X86_64_SIZE32 => (Formula::Size, Unsigned(4)),
        elf::R_X86_64_SIZE64 => (Formula::Size, Either(8)),
        elf::R_X86_64_TLSGD
        | elf::R_X86_64_GOTPC32_TLSDESC
        | elf::R_X86_64_CODE_4_GOTPC32_TLSDESC
        | elf::R_X86_64_CODE_5_GOTPC32_TLSDESC
        | elf::R_X86_64_CODE_6_GOTPC32_TLSDESC => (Formula::PairRelative, Signed(4)),
        elf::R_X86_64_TLSLD => (Formula::BlockPairRelative, Signed(4)),
        elf::R_X86_64_DTPOFF32 => (Formula::BlockOffset, Signed(4)),
        elf::R_X86_64_DTPOFF64 => (Formula::BlockOffset, Signed(8)),
        elf::R_X86_64_TPOFF32 => (Formula::ThreadOffset, Signed(4)),
        elf::R_X86_64_TPOFF64 => (Formula::ThreadOffset, Signed(8)),
        elf::R_X86_64_GOTTPOFF
        | elf::R_X86_64_CODE_4_GOTTPOFF
        | elf::R_X86_64_CODE_5_GOTTPOFF
        | elf::R_X86_64_CODE_6_GOTTPOFF => (Formula::ThreadSlotRelative, Signed(4)),
        _ => return None,
    };
    Some(Relocation { formula, field })
}

/// See the module's documentation.
pub struct X86_64;

impl Cpu for X86_64 {
    fn pointer_relocation(&self) -> RelocationType {
        elf::R_X86_64_64
    }

    fn is_large_section(&self, flags: SectionFlags) -> bool {
        flags.contains(SectionFlags(0x1000_0000))
    }

    fn fragment_frame(&self) -> (&'static [u8], &'static [u8]) {
        (&[0x50], &[0x58, 0xc3]) // push %rax ... pop %rax; ret
    }

    fn return_column(&self) -> u8 {
        gimli::X86_64::RA.0 as u8
    }

    fn relax_got_load(&self, section: &mut [u8], offset: usize, addend: i64, distance: i64) -> bool {
        // Any other addend means that the instruction reads only part of the slot.
        let (-4, Ok(distance)) = (addend, i32::try_from(distance)) else { return false };
        // A call to `__tls_get_addr` is padded with prefixes that are harmless only in front of its own opcode.
        if section.get(..offset).is_some_and(|before| before.ends_with(&[0x66, 0x48, 0xff, 0x15])) {
            return false;
        }
        let Some(instruction) = offset.checked_sub(2).and_then(|start| section.get_mut(start..offset + 4)) else {
            return false;
        };
        let opcode = match *instruction {
            [0x8b, operand, ..] if operand & 0xc7 == 0x05 => [0x8d, operand], // mov slot(%rip), %reg => lea
            [0xff, 0x15, ..] => [0x67, 0xe8],                                 // call *slot(%rip) => addr32 call
            [0xff, 0x25, ..] => [0x90, 0xe9],                                 // jmp *slot(%rip) => nop; jmp
            _ => return false,
        };
        instruction[..2].copy_from_slice(&opcode);
        instruction[2..].copy_from_slice(&distance.to_le_bytes());
        true
    }

    fn detour_size(&self, relocation: Relocation) -> u64 {
        match relocation.formula {
            Formula::Relative => 48,
            Formula::Absolute => 64,
            _ => 96,
        }
    }

    fn detour_rules_size(&self, detour_size: u64) -> u64 {
        // Each move of the stack pointer takes four bytes, and the detour of a thread-local has four more of those.
        if detour_size > 64 { 61 } else { 45 }
    }

    fn take_detours(&self, code: &mut [u8], start: u64, detours: &[Detour]) -> Vec<Vec<u8>> {
        detour::take_all(code, start, detours)
    }

    fn write_stub(&self, stub: &mut [u8], target: u64) {
        write(
            stub,
            &[
                &[0xff, 0x25, 2, 0, 0, 0], // jmp *target(%rip)
                &[0x0f, 0x0b],             // ud2
                &target.to_le_bytes(),
            ],
        );
    }

    fn write_owner_thunk(&self, thunk: &mut [u8], arguments: &[usize], owner: u64, target: u64) {
        const ARGUMENT_REGISTERS: [u8; 4] = [7, 6, 2, 1]; // %rdi, %rsi, %rdx, %rcx
        let copies: Vec<u8> = arguments.iter().flat_map(|&it| [0x48, 0x89, 0xc0 | ARGUMENT_REGISTERS[it]]).collect();
        write(
            thunk,
            &[
                &[0x48, 0xb8], // movabs $owner, %rax
                &owner.to_le_bytes(),
                &copies,       // mov %rax, %argument
                &[0x48, 0xb8], // movabs $target, %rax
                &target.to_le_bytes(),
                &[0xff, 0xe0], // jmp *%rax
            ],
        );
    }

    fn write_slot_stub(&self, thunk: &mut [u8], slot: u64) {
        write(
            thunk,
            &[
                &[0x49, 0xbb], // movabs $slot, %r11
                &slot.to_le_bytes(),
                &[0x41, 0xff, 0x23], // jmp *(%r11)
            ],
        );
    }

    fn write_record_stub(&self, code: &mut OutputSection, (base, offset): (SymbolId, u64)) {
        let start = code.append(&[0x49, 0xbb, 0, 0, 0, 0, 0, 0, 0, 0], 1); // movabs $record, %r11
        code.relocate(start + 2, elf::R_X86_64_64, base, offset as i64);
        code.append(&[0x41, 0xff, 0x23], 1); // jmp *(%r11)
    }

    fn write_slot_filler(&self, filler: &mut [u8], resolver: u64, _arguments: u64, slot: u64) {
        write(
            filler,
            &[
                &[0x50],       // push %rax: aligns the stack
                &[0x48, 0xb8], // movabs $resolver, %rax
                &resolver.to_le_bytes(),
                &[0xff, 0xd0], // call *%rax
                &[0x48, 0xa3], // movabs %rax, slot
                &slot.to_le_bytes(),
                &[0x58], // pop %rax
                &[0xc3], // ret
            ],
        );
    }
}

fn write(code: &mut [u8], parts: &[&[u8]]) {
    for (byte, value) in code.iter_mut().zip(parts.iter().copied().flatten()) {
        *byte = *value;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn relaxed(opcode: &[u8], addend: i64, distance: i64) -> Option<Vec<u8>> {
        let mut code = [opcode, &[0; 4]].concat();
        X86_64.relax_got_load(&mut code, opcode.len(), addend, distance).then_some(code)
    }

    #[test]
    fn near_got_loads_become_direct() {
        assert_eq!(relaxed(&[0x4c, 0x8b, 0x3d], -4, 0x10).unwrap(), [0x4c, 0x8d, 0x3d, 0x10, 0, 0, 0]);
        assert_eq!(relaxed(&[0xff, 0x15], -4, -1).unwrap(), [0x67, 0xe8, 0xff, 0xff, 0xff, 0xff]);
        assert_eq!(relaxed(&[0xff, 0x25], -4, 1).unwrap(), [0x90, 0xe9, 1, 0, 0, 0]);
    }

    #[test]
    fn other_got_loads_stay() {
        assert_eq!(relaxed(&[0x48, 0x8b, 0x05], -4, 1 << 31), None, "too far");
        assert_eq!(relaxed(&[0x8b, 0x05], 0, 1), None, "reads the slot's upper half");
        assert_eq!(relaxed(&[0x48, 0x3b, 0x05], -4, 1), None, "a comparison");
        assert_eq!(relaxed(&[0x66, 0x48, 0xff, 0x15], -4, 1), None, "a padded call");
        assert_eq!(relaxed(&[0x15], -4, 1), None, "no room for an opcode");
    }
}
