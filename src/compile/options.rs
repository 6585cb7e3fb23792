//! How IR is compiled.
//!
//! To add an option, add its field and follow the compiler's errors. [`CompileOptions::or`], the cache's key and the
//! helper's command line each name every field, so none of them can be forgotten.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use super::{DebugInfo, InlineLibrary, IrModule};
use crate::error::{Result, error};

/// Changes a valid module.
pub type Transform = dyn Fn(&IrModule) -> Result<()> + Send + Sync;

/// Is shown some bytes or text.
pub type Observer = dyn Fn(&[u8]) + Send + Sync;

/// The options of one module, or a session's defaults. What is `None` has not been chosen.
#[derive(Clone, Default)]
pub struct CompileOptions {
    /// What generates the code.
    pub compiler: Option<CompilerKind>,
    /// How hard LLVM tries.
    pub level: Option<OptimizationLevel>,
    /// Whether LLVM takes a module that the baseline compiler refuses.
    pub allows_fallback: Option<bool>,
    /// Whether a module is checked when it is added. Invalid IR that is not may do anything.
    pub verifies: Option<bool>,
    /// Whether each function is compiled at its first call.
    pub is_lazy: Option<bool>,
    /// Whether functions can be replaced.
    pub is_swappable: bool,
    /// Whether the session may give its names other meanings, even for its own code. See `review.rs`.
    pub is_interposable: bool,

    /// The host's change to the IR, which comes before any other.
    pub transform: Option<Arc<Transform>>,
    /// The libraries whose functions may be inlined, the oldest first.
    pub inline_libraries: Vec<Arc<InlineLibrary>>,
    /// The functions that get a packed entry point.
    pub entries: Vec<CString>,
    /// Whether every exported function that can have one does.
    pub packs_all: bool,
    /// What every function is compiled for, in place of its own choice or the host's.
    pub cpu: Option<CString>,
    /// Such as `+avx2,-fma`, after those that a function has anyway.
    pub features: Option<CString>,
    /// The CPU and the features of a host's target machine, for functions that name none. By default this machine's.
    pub machine_cpu: Option<[CString; 2]>,
    /// Whether every function gets a symbol, even a private one.
    pub names_functions: bool,
    /// What the baseline compiler keeps of a module's debug information. The driver settles it.
    pub debug_info: DebugInfo,
    /// In the syntax of `opt -passes`. They run when the module is added, in place of the optimization level's.
    pub passes: Option<CString>,

    /// For LLVM's code generator, in place of the optimization level.
    pub codegen_level: Option<OptimizationLevel>,
    /// By default position-independent.
    pub relocation: Option<Relocation>,
    /// By default small.
    pub code_model: Option<CodeModel>,
    /// Whether every product may be fused with a sum, or none. By default the IR says which.
    pub fuses: Option<bool>,
    /// What vectorized loops may call.
    pub vector_library: Option<VectorLibrary>,

    /// Gets the IR just before LLVM generates code from it.
    pub on_optimized: Option<Arc<Transform>>,
    /// Gets that code as text.
    pub on_assembly: Option<Arc<Observer>>,
    /// Gets each object, from whichever compiler.
    pub on_object: Option<Arc<Observer>>,
    /// Gets each of LLVM's warnings.
    pub on_warning: Option<Arc<Observer>>,
}

impl CompileOptions {
    /// Those that stand for a host's target machine, which runs no IR passes. Above level 0, hot code gets its code generator.
    pub fn like_machine(level: OptimizationLevel, cpu: Option<[CString; 2]>) -> CompileOptions {
        CompileOptions {
            compiler: Some(if level == OptimizationLevel::O0 { CompilerKind::Baseline } else { CompilerKind::Tiered }),
            level: Some(OptimizationLevel::O0),
            codegen_level: Some(level),
            machine_cpu: cpu,
            ..CompileOptions::default()
        }
    }

    /// These, and the defaults for what they leave open. Entry points and being swappable are each module's own.
    pub fn or(&self, defaults: &CompileOptions) -> CompileOptions {
        fn either<T: Clone>(own: &Option<T>, default: &Option<T>) -> Option<T> {
            own.as_ref().or(default.as_ref()).cloned()
        }
        CompileOptions {
            compiler: self.compiler.or(defaults.compiler),
            level: self.level.or(defaults.level),
            allows_fallback: self.allows_fallback.or(defaults.allows_fallback),
            verifies: self.verifies.or(defaults.verifies),
            is_lazy: self.is_lazy.or(defaults.is_lazy),
            is_swappable: self.is_swappable,
            is_interposable: self.is_interposable,
            transform: either(&self.transform, &defaults.transform),
            inline_libraries: self.inline_libraries.clone(),
            entries: self.entries.clone(),
            packs_all: self.packs_all,
            cpu: either(&self.cpu, &defaults.cpu),
            features: either(&self.features, &defaults.features),
            machine_cpu: either(&self.machine_cpu, &defaults.machine_cpu),
            names_functions: self.names_functions,
            debug_info: self.debug_info,
            passes: either(&self.passes, &defaults.passes),
            codegen_level: self.codegen_level.or(defaults.codegen_level),
            relocation: self.relocation.or(defaults.relocation),
            code_model: self.code_model.or(defaults.code_model),
            fuses: self.fuses.or(defaults.fuses),
            vector_library: self.vector_library.or(defaults.vector_library),
            on_optimized: either(&self.on_optimized, &defaults.on_optimized),
            on_assembly: either(&self.on_assembly, &defaults.on_assembly),
            on_object: either(&self.on_object, &defaults.on_object),
            on_warning: either(&self.on_warning, &defaults.on_warning),
        }
    }

    /// The choice of compiler and what goes with it, as `self` has them, and every other option as in `rest`.
    pub fn choice_of_compiler_with(&self, rest: CompileOptions) -> CompileOptions {
        let CompileOptions { compiler, level, allows_fallback, verifies, is_lazy, .. } = *self;
        CompileOptions { compiler, level, allows_fallback, verifies, is_lazy, ..rest }
    }

    /// Whether one can stand for the other, in a module that has been added.
    pub fn is_like(&self, other: &CompileOptions) -> bool {
        fn address<T: ?Sized>(callback: &Option<Arc<T>>) -> Option<*const ()> {
            callback.as_ref().map(|it| Arc::as_ptr(it).cast())
        }
        fn key(it: &CompileOptions) -> impl PartialEq {
            #[rustfmt::skip]
            let CompileOptions {
                compiler, level, allows_fallback, verifies, is_lazy, is_swappable, transform, inline_libraries, entries,
                packs_all, cpu, features, machine_cpu, names_functions, debug_info, passes, codegen_level, relocation,
                code_model, fuses, vector_library, on_optimized, on_assembly, on_object, on_warning, is_interposable,
            } = it;
            let libraries = Vec::from_iter(inline_libraries.iter().map(Arc::as_ptr));
            (
                (compiler, level, allows_fallback, verifies, is_lazy, is_swappable, libraries, entries, packs_all),
                (cpu, features, machine_cpu, names_functions, debug_info, passes, is_interposable),
                (codegen_level, relocation, code_model, fuses, vector_library),
                [
                    address(transform),
                    address(on_optimized),
                    address(on_assembly),
                    address(on_object),
                    address(on_warning),
                ],
            )
        }
        key(self) == key(other)
    }

    /// LLVM unless chosen, by the host or by the driver.
    pub fn compiler(&self) -> CompilerKind {
        self.compiler.unwrap_or(CompilerKind::Llvm)
    }

    /// 2 unless chosen.
    pub fn level(&self) -> OptimizationLevel {
        self.level.unwrap_or_default()
    }

    /// Whether LLVM changes the IR before it generates code.
    pub fn runs_passes(&self) -> bool {
        self.level() != OptimizationLevel::O0
    }

    /// Whether LLVM's code would be worth having in place of the baseline compiler's.
    pub fn optimizes(&self) -> bool {
        self.runs_passes() || self.codegen_level.is_some_and(|it| it != OptimizationLevel::O0)
    }

    /// True unless chosen.
    pub fn allows_fallback(&self) -> bool {
        self.allows_fallback.unwrap_or(true)
    }

    /// True unless chosen.
    pub fn verifies(&self) -> bool {
        self.verifies.unwrap_or(true)
    }

    /// False unless chosen.
    pub fn is_lazy(&self) -> bool {
        self.is_lazy.unwrap_or(false)
    }

    /// Whether a function's code may change while its address stays.
    pub fn wants_stubs(&self) -> bool {
        self.is_lazy() || self.is_swappable || self.compiler() == CompilerKind::Tiered
    }

    /// Whether the code may need more than this machine has.
    pub(super) fn chooses_cpu(&self) -> bool {
        self.cpu.is_some() || self.features.is_some()
    }

    /// Whether a hook would miss a compilation that the cache made needless.
    pub fn has_output_hooks(&self) -> bool {
        self.shows_llvms_work() || self.on_object.is_some()
    }

    /// Whether a hook wants to see what only LLVM in this process can show.
    pub fn shows_llvms_work(&self) -> bool {
        self.on_optimized.is_some() || self.on_assembly.is_some()
    }

    /// Whether generating code may call the host.
    pub fn calls_host(&self) -> bool {
        self.has_output_hooks() || self.on_warning.is_some()
    }

    /// A copy that holds nothing of the host's.
    pub fn without_callbacks(&self) -> CompileOptions {
        let (transform, on_optimized, on_assembly, on_object, on_warning) = Default::default();
        CompileOptions { transform, on_optimized, on_assembly, on_object, on_warning, ..self.clone() }
    }
}

/// A code generator.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[cfg_attr(feature = "programs", derive(clap::ValueEnum))]
pub enum CompilerKind {
    /// The baseline compiler first, and LLVM for what turns out to be hot
    Tiered,
    /// LLVM's, after its IR passes
    Llvm,
    /// Jitney's own, which is far quicker and does not optimize
    Baseline,
}

impl CompilerKind {
    /// What compiles a module that is to have only one version.
    pub fn without_tiers(self) -> CompilerKind {
        if self == CompilerKind::Tiered { CompilerKind::Llvm } else { self }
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

/// How code refers to addresses.
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
#[cfg_attr(feature = "programs", derive(clap::ValueEnum))]
pub enum Relocation {
    /// It can go anywhere
    #[default]
    Pic,
    /// It holds absolute addresses
    Static,
}

/// How far apart code and data may be.
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
#[cfg_attr(feature = "programs", derive(clap::ValueEnum))]
pub enum CodeModel {
    /// A module takes at most 2 GiB
    #[default]
    Small,
    /// Its large variables may take more
    Medium,
    /// Nothing is assumed
    Large,
}

/// Functions such as `sin`, for whole vectors.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[cfg_attr(feature = "programs", derive(clap::ValueEnum))]
pub enum VectorLibrary {
    /// glibc's
    Libmvec,
    /// Intel's, which has to be supplied
    Svml,
}

impl VectorLibrary {
    /// In their order.
    pub const ALL: [VectorLibrary; 2] = [VectorLibrary::Libmvec, VectorLibrary::Svml];
}

/// The name of a function's packed entry point.
pub fn packed_name(function: &CStr) -> CString {
    CString::new([b"jitney_packed_", function.to_bytes()].concat()).unwrap_or_default()
}
