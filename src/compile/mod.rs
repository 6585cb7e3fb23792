//! IR to ELF bytes. The only layer that names LLVM.

pub mod baseline;
pub mod cache;
mod controls;
mod helper;
pub mod llvm;
mod recipe;
pub mod split;
pub mod text;

use std::ffi::CString;
use std::fmt::{self, Display};

pub use self::controls::{CodeModel, Controls, Observer, Relocation, VectorLibrary};
pub use self::helper::Helper;
pub use self::llvm::{Compiler, Inlinable, IrModule, Split, host_target};
pub use self::recipe::{Recipe, Transform, packed_name};
use crate::error::{Quoted, Result, error};

/// How IR is compiled.
#[derive(Clone, Copy)]
pub struct Settings {
    /// What generates the code.
    pub compiler: CompilerKind,
    /// For LLVM.
    pub level: OptimizationLevel,
    /// Whether LLVM runs the level's passes on a module that it compiles whole.
    pub runs_passes: bool,
    /// Whether LLVM takes a module that the baseline compiler refuses.
    pub allows_fallback: bool,
    /// Whether a module is checked when it is added. Invalid IR that is not may do anything.
    pub verifies: bool,
    /// Whether each function is compiled at its first call.
    pub is_lazy: bool,
    /// Whether functions can be replaced.
    pub is_swappable: bool,
}

/// The settings that one module has of its own.
#[allow(missing_docs)]
#[derive(Clone, Copy, Default)]
pub struct Overrides {
    pub compiler: Option<CompilerKind>,
    pub level: Option<OptimizationLevel>,
    pub allows_fallback: Option<bool>,
    pub verifies: Option<bool>,
    pub is_lazy: Option<bool>,
    pub is_swappable: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            compiler: CompilerKind::Llvm,
            level: OptimizationLevel::default(),
            runs_passes: true,
            allows_fallback: true,
            verifies: true,
            is_lazy: false,
            is_swappable: false,
        }
    }
}

impl Settings {
    /// These, apart from those that a module has of its own.
    pub fn with(self, own: Overrides) -> Settings {
        Settings {
            compiler: own.compiler.unwrap_or(self.compiler),
            level: own.level.unwrap_or(self.level),
            runs_passes: self.runs_passes,
            allows_fallback: own.allows_fallback.unwrap_or(self.allows_fallback),
            verifies: own.verifies.unwrap_or(self.verifies),
            is_lazy: own.is_lazy.unwrap_or(self.is_lazy),
            is_swappable: own.is_swappable,
        }
    }

    /// Whether a function's code may change while its address stays.
    pub fn wants_stubs(self) -> bool {
        self.is_lazy || self.is_swappable || self.compiler == CompilerKind::Tiered
    }
}

/// A code generator.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum CompilerKind {
    /// The baseline compiler first, and LLVM for what turns out to be hot
    Tiered,
    /// LLVM's, after its IR passes
    Llvm,
    /// Jitney's own, which is far quicker and does not optimize
    Baseline,
}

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

/// How hard LLVM tries.
#[allow(missing_docs)]
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum OptimizationLevel {
    O0,
    O1,
    #[default]
    O2,
    O3,
}

impl TryFrom<u32> for OptimizationLevel {
    type Error = crate::error::Error;

    fn try_from(level: u32) -> Result<Self> {
        let known = [Self::O0, Self::O1, Self::O2, Self::O3].get(level as usize).copied();
        known.ok_or_else(|| error!(InvalidArgument, "the optimization level is {level}, but must be 0 to 3"))
    }
}

/// The machine that IR is compiled for, in LLVM's terms.
#[allow(missing_docs)]
pub struct Target {
    pub data_layout: CString,
    pub cpu: CString,
    pub features: CString,
}
