//! Jitney turns LLVM IR and ELF objects into running code.

// Some of each layer serves only the packages that ask for `internals`.
#![cfg_attr(not(feature = "internals"), allow(dead_code, unused_imports))]

// Each layer imports only from those listed after it. `docs/architecture.md` is the tour.

mod capi;

#[cfg(feature = "programs")]
#[doc(hidden)]
pub mod programs;

#[cfg(feature = "internals")]
pub mod engine;
#[cfg(not(feature = "internals"))]
mod engine;

#[cfg(feature = "internals")]
pub mod tier;
#[cfg(not(feature = "internals"))]
mod tier;

#[cfg(feature = "internals")]
pub mod session;
#[cfg(not(feature = "internals"))]
mod session;

#[cfg(feature = "internals")]
pub mod compile;
#[cfg(not(feature = "internals"))]
mod compile;

#[cfg(feature = "internals")]
pub mod ir;
#[cfg(not(feature = "internals"))]
mod ir;

#[cfg(feature = "internals")]
pub mod link;
#[cfg(not(feature = "internals"))]
mod link;

#[cfg(feature = "internals")]
pub mod executor;
#[cfg(not(feature = "internals"))]
mod executor;

#[cfg(feature = "internals")]
pub mod memory;
#[cfg(not(feature = "internals"))]
mod memory;

#[cfg(feature = "internals")]
pub mod statistics;
#[cfg(not(feature = "internals"))]
mod statistics;

#[cfg(feature = "internals")]
pub mod os;
#[cfg(not(feature = "internals"))]
mod os;

#[cfg(feature = "internals")]
pub mod limits;
#[cfg(not(feature = "internals"))]
mod limits;

#[cfg(feature = "internals")]
pub mod timing;
#[cfg(not(feature = "internals"))]
mod timing;

#[cfg(feature = "internals")]
pub mod error;
#[cfg(not(feature = "internals"))]
mod error;
