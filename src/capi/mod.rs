//! The C API, a file for each handle. It translates and holds no logic.
//!
//! `include/jitney.h` is generated from these files, comments included. Every function is unsafe in the same way:
//! its pointers are null or as the header describes. That is "the API's contract" in the `SAFETY` comments.

#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod address_info;
mod arguments;
mod block;
mod bootstrap;
mod buffer;
mod controls;
mod engine;
mod error;
mod execution;
mod executor;
mod foreign;
mod generator;
mod hooks;
mod host_context;
mod library;
mod listener;
mod mapper;
mod memory_manager;
mod module;
mod options;
mod parallel;
mod recipe;
mod registry;
mod revision;
mod saving;
mod session;
mod symbol_list;
mod thread_storage;
mod tiering;
mod unwinding;
mod version;
mod wrapper;
