//! Conveniences on a session.

mod program;

pub use program::run_program;
