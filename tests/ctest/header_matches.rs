//! Sizes, alignments, offsets, constants and functions are the same to C as to Rust.

#![allow(warnings, clippy::all)]

use jitney as _;

include!(concat!(env!("OUT_DIR"), "/declarations.rs"));
include!(concat!(env!("OUT_DIR"), "/checks.rs"));
