//! IR to ELF bytes. Start with `driver/`, which is all that the layers above call.

mod baseline;
pub mod cache;
pub mod counters;
mod declarations;
mod driver;
mod helper;
mod input;
pub mod llvm;
mod options;
pub mod places;
pub mod request;
mod review;
pub mod rewrite;
pub mod split;
mod stored;
mod symbol_types;
mod symbols;
pub mod text;

use std::ffi::CString;

pub use self::baseline::DebugInfo;
pub use self::declarations::{Declaration, Shape, declarations, is_shared_code};
pub use self::driver::{
    BaselineCounts, Digest, Driver, DriverOptions, HostMachine, InlineLibrary, Job, LazyModule, ListedPiece, Optimizer,
    Order, Original, Prepared, Source, Splittable, WholeModule, digest_of, serve_as_optimizer,
};
pub use self::helper::Helper;
pub use self::input::{InputKind, is_ir};
pub use self::llvm::{Compiler, Inlinable, IrModule, Split, data_layout, host_target};
pub use self::options::{
    CodeModel, CompileOptions, CompilerKind, Observer, OptimizationLevel, Relocation, Transform, VectorLibrary,
    packed_name,
};
pub use self::review::{Review, copies};
pub use self::symbol_types::SymbolTypes;
pub use crate::ir::is_bitcode;

/// The machine that IR is compiled for, in LLVM's terms.
#[allow(missing_docs)]
pub struct Target {
    pub data_layout: CString,
    pub cpu: CString,
    pub features: CString,
}
