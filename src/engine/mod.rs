//! Conveniences on a session.

mod program;

pub use program::{Program, print_link_map, run_program};
