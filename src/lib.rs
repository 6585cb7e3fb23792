//! Jitney turns LLVM IR and ELF objects into running code, in microseconds and with no LLVM.
//!
//! ```
//! let session = jitney::Session::new()?;
//! let module = session.add("define i32 @square(i32 %x) { %y = mul i32 %x, %x  ret i32 %y }")?;
//! let square = module.function::<extern "C" fn(i32) -> i32>("square")?;
//! assert_eq!(unsafe { square.call(7) }, 49);
//! # Ok::<(), jitney::Error>(())
//! ```
//!
//! A [`Session`] is one JIT. It has [`Library`]s, which are namespaces, and each [`Input`] that is added to one becomes a
//! [`Module`]. A [`Function`] borrows its module, and the module's code is freed when that is dropped. All of these are `Send` and
//! `Sync`.
//!
//! # Safety
//! Safe code reads, checks, compiles, links and removes modules, and runs none of their code. There are two ways to do that, and
//! both are `unsafe`: to [call a function](Function#safety), and to
//! [allow constructors](SessionOptions::allow_constructors).
//!
//! # LLVM
//! The crate has a compiler of its own, the *baseline compiler*, and links no LLVM. LLVM is reached through a *back end*, a small
//! library of an installed Jitney's, whose path is given in the environment:
//!
//! ```text
//! JITNEY_LLVM_BACKEND=/usr/local/lib/jitney/llvm-22.so
//! ```
//!
//! | | With no back end | With one |
//! |---|---|---|
//! | Hot code | Stays as it is | Is optimized while it runs |
//! | IR that the baseline compiler does not take, such as most inline assembly | [`ErrorKind::NoLlvm`], which names the construct | Goes to LLVM |
//! | [`Compiler::Llvm`] and [`Module::replace`] | [`ErrorKind::NoLlvm`] | Work |
//!
//! # Features
//! | Feature | Gives |
//! |---|---|
//! | `inkwell` | An [`Input`] from inkwell's modules |
//! | `programs`, by default | The programs `jitney` and `jitney-executor`, for `cargo install`. The library builds sooner without |

// Some of each layer serves only the packages that ask for `internals`.
#![cfg_attr(not(feature = "internals"), allow(dead_code, unused_imports))]

// Each layer imports only from those listed after it. `docs/architecture.md` is the tour.

mod api;
pub use api::*;

// Its examples are in C.
#[cfg(not(doctest))]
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
