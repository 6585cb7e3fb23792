//! The linker: ELF bytes in, relocated segments out. Safe Rust, with no system calls.
//!
//! [`Object::read`] does everything that needs no addresses: it checks the file, lays out the sections, and lists what
//! the object exports and imports. Given an address for each segment and import, [`Object::emit`] then copies and
//! relocates in one pass.

#![forbid(unsafe_code)]

mod aarch64;
mod archive;
mod available;
mod bounds;
pub mod builder;
mod cpu;
mod cpu_note;
mod crel;
mod describe;
mod edit;
mod elf;
mod emit;
mod groups;
mod islands;
mod layout;
mod lines;
mod object;
mod read;
mod runtime;
mod script;
mod symbols;
mod thread_locals;
mod unwind;
mod x86_64;

pub use self::archive::Archive;
pub use self::available::{AVAILABLE_CODE, AVAILABLE_DATA};
pub use self::bounds::Bounds;
pub use self::cpu::{Cpu, REACH, STUB_SIZE, THUNK_SIZE, cpu_of};
pub use self::cpu_note::with_cpu_note;
pub use self::describe::Definition;
pub use self::edit::{ADDRESS_TABLE_MAGIC, Editor, last_section};
pub use self::elf::{has_local, is_program};
pub use self::emit::{Initializer, Placement, Routines};
pub use self::layout::is_part_of;
pub use self::lines::Line;
pub use self::object::{Import, Object, Reach, User};
pub use self::script::{ScriptInput, is_script, read_script};
pub use self::symbols::{Addresses, Location, Strength, Symbol, SymbolList, SymbolState};
