//! What the compiler and `tier/` agree on about a module whose functions are called through stubs.

use super::counters::Count;
pub use super::llvm::interface::{Entry, Role, SplitOptions};
use super::request::Continuation;

/// Code refers to the stub of a function `f` by this and `f`.
pub const STUB_PREFIX: &[u8] = b"jitney.stub.";
/// Code refers to a body in another object by this and the function's name.
pub const BODY_PREFIX: &[u8] = b"jitney.body.";
/// While LLVM works on a piece, its local copy of a function is named with this and the function's name.
pub const ABSORBED_PREFIX: &[u8] = b"jitney.absorbed.";
/// A continuation is named with its function's name and this.
pub const LOOP_SUFFIX: &[u8] = b".loop";
/// A variable that every split module has.
pub const ANCHOR: &[u8] = b"jitney.anchor";
/// A function of a lazy module's base that is never called. A weak variable lives for as long as a module refers to it,
/// and this refers to each before any body does.
pub const USES: &[u8] = b"jitney.uses";

/// What to copy out of a split module.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    /// One function, for the baseline compiler.
    FirstVersion(u32),
    /// These functions, and for the inliner those of their callees whose roles allow it.
    Functions(&'a [u32], Describe<'a>),
    /// The continuation of a loop in a function, likewise. It is named after its function, with `.loop`.
    Continuation(u32, &'a Continuation, Describe<'a>),
}

/// Gives a function's role and its profile.
pub type Describe<'a> = &'a dyn Fn(u32) -> (Role, &'a [Count]);
