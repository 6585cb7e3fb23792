//! What depends on the CPU that this process runs on, for AArch64.

pub mod features;
pub mod floats;
pub mod raw_calls;

/// The dynamic relocations that store an address: `R_AARCH64_ABS64`, `GLOB_DAT` and `JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [257, 1025, 1026];

/// Whether every core fetches new code as soon as it can read it.
pub const HAS_COHERENT_FETCH: bool = false;

/// The instruction at which a signal came.
pub fn interrupted_at(context: &libc::ucontext_t) -> u64 {
    context.uc_mcontext.pc
}
