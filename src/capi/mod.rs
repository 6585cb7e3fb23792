//! The C API, a file for each handle. It translates and holds no logic.
//!
//! `include/jitney.h` is generated from these files, comments included. Every function is unsafe in the same way:
//! its pointers are null or as the header describes. That is "the API's contract" in the `SAFETY` comments.

#![allow(non_camel_case_types, clippy::missing_safety_doc)]

// The header follows this order.

mod arguments;
mod error;

mod session;

mod library;
mod module;
mod options;

mod buffer;
mod generator;
mod limits;
mod symbol_list;
mod version;

mod preparation;

mod controls;
mod foreign;
mod parallel;
mod saving;

mod tiering;

mod hooks;
mod repl;
mod revision;

mod address_info;
mod listener;
mod mapper;
mod thread_storage;
mod unwinding;

mod engine;
mod host_context;

mod execution;
mod registry;

mod executor;
mod wrapper;

mod block;
mod bootstrap;
mod memory_manager;

mod helper;
mod orc_layer;
