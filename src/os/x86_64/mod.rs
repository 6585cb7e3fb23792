//! What depends on the CPU that this process runs on, for x86-64.

pub mod features;
pub mod floats;
pub mod raw_calls;

/// The dynamic relocations that store an address: `R_X86_64_64`, `GLOB_DAT` and `JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];

/// Whether every core fetches new code as soon as it can read it.
pub const HAS_COHERENT_FETCH: bool = true;

/// The instruction at which a signal came.
pub fn interrupted_at(context: &libc::ucontext_t) -> u64 {
    context.uc_mcontext.gregs[libc::REG_RIP as usize] as u64
}
