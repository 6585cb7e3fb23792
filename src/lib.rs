//! Jitney turns LLVM IR and ELF objects into running code.
//!
//! The product is the C API in `include/jitney.h`. The Rust modules are public for Jitney's own programs and
//! promise no stability. Each layer imports only from those listed after it; `docs/architecture.md` is the tour.

mod capi;

pub mod engine;

pub mod tier;

pub mod session;

pub mod compile;

pub mod ir;

pub mod link;

pub mod executor;

pub mod memory;

pub mod statistics;

pub mod os;

pub mod limits;

pub mod timing;

pub mod error;
