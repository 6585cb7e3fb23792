//! The few instructions that the linker writes itself. Each works on 64-bit registers.

use super::Immediate;

pub type Register = u32;

/// The ABI lets anything between a call and its target overwrite these two. A function that BTI guards accepts a jump
/// through either as it does a call.
pub const X16: Register = 16;
pub const X17: Register = 17;
pub const LINK: Register = 30;
/// As the base of an address. As most other operands it is zero.
pub const SP: Register = 31;

pub const NOP: u32 = 0xd503_201f;
pub const RET: u32 = 0xd65f_03c0;

/// `stp first, x30, [sp, -16]!`
pub const fn push_with_link(first: Register) -> u32 {
    0xa9bf_7be0 | first
}

/// `ldp first, x30, [sp], 16`
pub const fn pop_with_link(first: Register) -> u32 {
    0xa8c1_7be0 | first
}

/// `ldr`, from so many bytes after the instruction.
pub fn load_literal(to: Register, distance: u32) -> u32 {
    0x5800_0000 | (distance / 4) << 5 | to
}

/// `ldr`
pub fn load(to: Register, base: Register, offset: u32) -> u32 {
    0xf940_0000 | (offset / 8) << 10 | base << 5 | to
}

/// `ldar`, for a slot. The code that it leads to then sees all that was written before the slot was.
pub fn load_acquiring(to: Register, base: Register) -> u32 {
    0xc8df_fc00 | base << 5 | to
}

/// `ldp`
pub fn load_pair(first: Register, second: Register, base: Register) -> u32 {
    0xa940_0000 | second << 10 | base << 5 | first
}

/// `str`
pub fn store(from: Register, base: Register, offset: u32) -> u32 {
    0xf900_0000 | (offset / 8) << 10 | base << 5 | from
}

/// `mov`
pub fn copy(to: Register, from: Register) -> u32 {
    0xaa00_03e0 | from << 16 | to
}

/// `add`
pub fn add(to: Register, first: Register, second: Register) -> u32 {
    0x8b00_0000 | second << 16 | first << 5 | to
}

/// `adrp` and `add`, which a page and an offset are yet to be put in.
pub fn address(to: Register) -> [u32; 2] {
    [0x9000_0000 | to, 0x9100_0000 | to << 5 | to]
}

/// `cbz`, over the next instruction.
pub fn skip_if_zero(register: Register) -> u32 {
    0xb400_0040 | register
}

/// `br`
pub fn jump_to(target: Register) -> u32 {
    0xd61f_0000 | target << 5
}

/// `blr`
pub fn call(target: Register) -> u32 {
    0xd63f_0000 | target << 5
}

/// `b`, if it reaches.
pub fn jump(from: u64, to: u64) -> Option<u32> {
    Immediate::Branch.encode(0x1400_0000, to.wrapping_sub(from) as i64, from)
}

/// Writes instructions, and directly after them the literals that they load.
pub fn write(code: &mut [u8], instructions: &[u32], literals: &[u64]) {
    let instructions = instructions.iter().flat_map(|it| it.to_le_bytes());
    for (byte, value) in code.iter_mut().zip(instructions.chain(literals.iter().flat_map(|it| it.to_le_bytes()))) {
        *byte = value;
    }
}
