//! The Rust API, which `lib.rs` exports. Like the C API it translates, and holds no logic but the check of a function's type.

mod error;
mod function;
mod input;
mod library;
mod module;
mod options;
mod session;
mod signature;

pub use self::error::{Error, ErrorKind, Result};
pub use self::function::Function;
pub use self::input::Input;
pub use self::library::Library;
pub use self::module::Module;
pub use self::options::{Compiler, ModuleOptions, OptimizationLevel, SessionOptions};
pub use self::session::{Session, Statistics, llvm_version};
pub use self::signature::{Argument, Output, Signature};
