//! `jitney compile`, and the options that `jitney run` shares with it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use crate::compile::cache::Folder;
use crate::compile::{CodeModel, CompileOptions, CompilerKind, OptimizationLevel, Relocation, VectorLibrary};
use crate::engine::{Emit, compile_file, parse_size};
use crate::error::Result;
use crate::limits::{Limit, Limits};
use crate::os::Arch;
use crate::session::{ModuleOptions, SessionOptions};
use crate::tier::{Runtime, TierOptions};
use clap::{Args, ValueEnum};

use super::c_string;

pub const EXAMPLES: &str = "\
Examples:
  jitney compile program.bc -o program.o && jitney run program.o
  jitney compile kernels.ll -O3 --cpu x86-64-v3 --entry saxpy -o kernels.o
  jitney compile arm.bc --target aarch64-linux-gnu -o arm.o
  jitney compile kernels.ll --emit asm -o -";

#[derive(Args)]
pub struct Compile {
    /// Text IR or bitcode, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,

    /// The file to write, or - for standard output
    #[arg(short = 'o', value_name = "OUT")]
    output: PathBuf,

    /// What to write
    #[arg(long, value_enum, default_value_t = Emit::Object)]
    emit: Emit,

    /// The machine to compile for, such as aarch64-linux-gnu. For another CPU, only the baseline compiler is used
    #[arg(long, value_name = "TRIPLE", value_parser = parse_target)]
    target: Option<Arch>,

    /// Add `void jitney_packed_NAME(void **args)`, which calls this function. It may be repeated
    #[arg(long, value_name = "NAME")]
    entry: Vec<OsString>,

    /// Do that for every exported function that is not variadic
    #[arg(long)]
    all_entries: bool,

    /// Exit with a status that tells a session the kind of failure
    #[arg(long, hide = true)]
    pub as_helper: bool,

    #[command(flatten)]
    compiling: Compiling,
}

#[derive(Args)]
#[command(next_help_heading = "Compiling")]
pub struct Compiling {
    /// What compiles IR [default: tiered to run it, and otherwise llvm; baseline if there is no LLVM]
    #[arg(long, value_enum)]
    compiler: Option<CompilerKind>,

    /// How much LLVM optimizes IR
    #[arg(short = 'O', value_name = "LEVEL", default_value_t = 2, value_parser = clap::value_parser!(u32).range(0..=3))]
    optimization_level: u32,

    /// Run these of LLVM's passes in place of the level's, written as for `opt -passes`
    #[arg(long, value_name = "PIPELINE")]
    passes: Option<OsString>,

    /// How hard LLVM's code generator tries [default: the same as -O]
    #[arg(long, value_name = "LEVEL", value_parser = clap::value_parser!(u32).range(0..=3))]
    codegen_level: Option<u32>,

    /// How LLVM's code refers to addresses [default: pic]
    #[arg(long, value_enum, value_name = "MODEL")]
    relocation_model: Option<Relocation>,

    /// How far apart code and data may be [default: small]
    #[arg(long, value_enum, value_name = "MODEL")]
    code_model: Option<CodeModel>,

    /// Let every product be fused with a sum, or none [default: those that the IR marks]
    #[arg(long, value_name = "BOOL")]
    fma: Option<bool>,

    /// What vectorized loops may call for functions such as `sin`
    #[arg(long, value_enum, value_name = "NAME")]
    vector_library: Option<VectorLibrary>,

    /// Compile for this CPU, such as x86-64-v3, znver4 or native
    #[arg(long, value_name = "NAME")]
    cpu: Option<OsString>,

    /// Turn CPU features on or off, as in +avx2,-fma
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    features: Option<OsString>,

    /// Fail if the baseline compiler does not take a module, and do not leave it to LLVM
    #[arg(long)]
    no_fallback: bool,

    /// Trust that the IR is valid
    #[arg(long)]
    no_verify: bool,

    /// Keep compiled objects in this folder, and use those that are there. Lazy code is not kept
    #[arg(long, value_name = "FOLDER")]
    cache_dir: Option<PathBuf>,

    /// The most that the folder holds [default: 1G]
    #[arg(long, value_name = "BYTES", value_parser = parse_size, requires = "cache_dir")]
    cache_size: Option<u64>,

    /// Change the limit on module-bytes, sections, symbols, alignment, nesting or session-bytes
    #[arg(long, value_name = "NAME=MOST", value_parser = parse_limit)]
    limit: Vec<(Limit, u64)>,
}

fn parse_target(triple: &str) -> Result<Arch, &'static str> {
    Arch::of_triple(triple).ok_or("the targets are x86_64-linux-gnu and aarch64-linux-gnu")
}

fn parse_limit(text: &str) -> Result<(Limit, u64), String> {
    let (name, most) = text.split_once('=').ok_or("write a name and a size, such as module-bytes=8G")?;
    Ok((Limit::from_str(name, false).map_err(|_| format!("there is no limit named '{name}'"))?, parse_size(most)?))
}

impl Compiling {
    pub fn into_options(self) -> Result<(SessionOptions, ModuleOptions)> {
        let defaults = CompileOptions {
            compiler: self.compiler.or(Some(CompilerKind::Tiered)),
            level: Some(OptimizationLevel::try_from(self.optimization_level)?),
            allows_fallback: Some(!self.no_fallback),
            verifies: Some(!self.no_verify),
            ..CompileOptions::default()
        };
        let open = |path: PathBuf| Folder::open(&path, self.cache_size.unwrap_or(Folder::DEFAULT_CAPACITY));
        let cache = self.cache_dir.map(open).transpose()?.map(|folder| Arc::new(folder) as _);
        let [cpu, features, passes] = [self.cpu, self.features, self.passes].map(|text| text.map(c_string));
        let compile = CompileOptions {
            cpu,
            features,
            passes,
            codegen_level: self.codegen_level.map(OptimizationLevel::try_from).transpose()?,
            relocation: self.relocation_model,
            code_model: self.code_model,
            fuses: self.fma,
            vector_library: self.vector_library,
            on_warning: Some(Arc::new(|text| eprintln!("jitney: warning: {}", String::from_utf8_lossy(text)))),
            ..CompileOptions::default()
        };

        let mut limits = Limits::default();
        for (limit, most) in self.limit {
            limits.set(limit, most);
        }
        Ok((
            SessionOptions { compile: defaults, cache, limits, ..SessionOptions::default() },
            ModuleOptions { compile, ..Default::default() },
        ))
    }
}

impl Compile {
    pub fn run(self) -> Result<()> {
        let (session_options, mut options) = self.compiling.into_options()?;
        options.compile.entries = self.entry.into_iter().map(c_string).collect();
        options.compile.packs_all = self.all_entries;
        compile_file(
            &Runtime::new(&session_options, TierOptions::default())?,
            &self.input,
            &self.output,
            self.emit,
            self.target.unwrap_or(Arch::HOST),
            options,
        )
    }
}
