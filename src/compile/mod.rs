//! IR to ELF bytes. Start with `driver/`, which is all that the layers above call.

pub mod baseline;
pub mod cache;
mod driver;
mod helper;
mod input;
pub mod llvm;
mod options;
pub mod split;
pub mod text;

use std::ffi::CString;
use std::fmt::{self, Display};

pub use self::driver::{
    BaselineCounts, Digest, Driver, DriverOptions, InlineLibrary, Job, PieceOptions, Prepared, Source, digest_of,
};
pub use self::helper::Helper;
pub use self::input::{InputKind, is_bitcode, is_ir};
pub use self::llvm::{Compiler, Inlinable, IrModule, Split, host_target};
pub use self::options::{
    CodeModel, CompileOptions, CompilerKind, Observer, OptimizationLevel, Relocation, Transform, VectorLibrary,
    packed_name,
};
use crate::error::Quoted;

/// What the baseline compiler is told beside a module.
#[derive(Clone, Copy)]
pub struct BaselineOptions {
    /// It writes no debug information, so it then refuses a module that has some.
    pub is_debugged: bool,
    /// Whether the object carries the `available_externally` definitions that it uses, in case nothing else has them.
    pub uses_available: bool,
}

/// Why the baseline compiler does not take a module.
pub struct Refusal {
    /// Such as "inline assembly".
    pub construct: String,
    /// The function or variable that has it.
    place: Option<Vec<u8>>,
}

impl Refusal {
    fn within(mut self: Box<Self>, place: &[u8]) -> Box<Self> {
        self.place = Some(place.into());
        self
    }
}

impl Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the baseline compiler does not take {}", self.construct)?;
        self.place.iter().try_for_each(|place| write!(formatter, ", in {}", Quoted(place)))
    }
}

/// The machine that IR is compiled for, in LLVM's terms.
#[allow(missing_docs)]
pub struct Target {
    pub data_layout: CString,
    pub cpu: CString,
    pub features: CString,
}
