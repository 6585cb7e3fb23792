//! `jitney exec`.

use std::ffi::{OsString, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::compile::CompilerKind;
use crate::compile::cache::Folder;
use crate::engine::{Preloading, parse_size, variable};
use crate::error::{Quoted, Result, error};
use clap::{Args, ValueEnum};

use super::c_string;
use super::run::Tools;

pub const EXAMPLES: &str = "\
Jitney takes the place of MCJIT and of ORC's C API, in the program and in all that it starts.
The exit status is the program's. It is 127 if there is no such program, 126 if that cannot be run, and 125 if Jitney
itself fails.

Examples:
  jitney exec --stats -- python3 simulation.py
  jitney exec --cache-dir ~/.cache/jitney -- lli --jit-kind=mcjit program.bc";

#[derive(Args)]
pub struct Exec {
    /// The program and its arguments
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,

    /// What compiles IR [default: tiered, or baseline where the program asks for no optimization]
    #[arg(long, value_enum)]
    compiler: Option<CompilerKind>,

    /// Count a function or a loop as hot when it has run this often
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    tier_threshold: Option<u64>,

    /// Keep compiled objects in this folder, and use those that are there
    #[arg(long, value_name = "FOLDER")]
    cache_dir: Option<PathBuf>,

    /// The most that the folder holds [default: 1G]
    #[arg(long, value_name = "BYTES", value_parser = parse_size, requires = "cache_dir")]
    cache_size: Option<u64>,

    #[command(flatten)]
    tools: Tools,

    /// At the end, print what was compiled and what was left to LLVM, or why nothing reached Jitney
    #[arg(long)]
    stats: bool,
}

/// The program may change its working folder.
fn absolute_folder(folder: &Path) -> Result<OsString> {
    let path = folder.join(".").canonicalize();
    let complaint = |cause| error!(Io, "cannot use the folder {}: {cause}", Quoted(folder.as_os_str().as_bytes()));
    path.map(OsString::from).map_err(complaint)
}

impl Exec {
    pub fn run(self) -> Result<c_int> {
        let Exec { command, compiler, tier_threshold, cache_dir, cache_size, tools, stats } = self;
        // This makes the folder, and reports one that will not do before the program starts.
        if let Some(folder) = &cache_dir {
            Folder::open(folder, Folder::DEFAULT_CAPACITY)?;
        }
        let number = |number: u64| OsString::from(number.to_string());
        let options = [
            (variable::COMPILER, compiler.and_then(|it| it.to_possible_value()).map(|it| it.get_name().into())),
            (variable::TIER_THRESHOLD, tier_threshold.map(number)),
            (variable::CACHE_DIR, cache_dir.as_deref().map(absolute_folder).transpose()?),
            (variable::CACHE_SIZE, cache_size.map(number)),
            (variable::GDB, tools.gdb.then(|| number(1))),
            (variable::PERF_MAP, tools.perf_map.then(|| number(1))),
            (variable::JITDUMP, tools.jitdump.map(|folder| absolute_folder(folder.as_ref())).transpose()?),
        ];
        let variables = options.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let preloading = Preloading::new(command.into_iter().map(c_string).collect(), variables)?;
        if stats { preloading.run_with_statistics() } else { Ok(preloading.exec()) }
    }
}
