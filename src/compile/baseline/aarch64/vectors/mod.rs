//! What AArch64 offers to `lower/vectors/`: NEON, always on all 16 bytes of a register.
//!
//! An integer instruction has the logarithm of its elements' bytes at bit 22, and a float one has that bit set for
//! `double`s.

mod conversions;
mod elements;
mod fusion;
pub(super) mod instructions;
pub(super) mod interleaving;
mod operations;
mod shuffles;

/// The opcode for integers of so many bits.
fn on_elements(opcode: u32, bits: u8) -> u32 {
    opcode | (bits.ilog2() - 3) << 22
}

/// The opcode with the element that begins at a byte, in the field that tells both its size and its index.
fn at_element(opcode: u32, size: usize, at: usize) -> u32 {
    opcode | ((2 * at + size) as u32) << 16
}
