//! The `jitney` program.

// The Rust runtime's `main` would ignore SIGPIPE and catch SIGSEGV, and the program being run would inherit both.
#![no_main]

use std::ffi::{CString, OsString, c_int};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Parser};
use jitney::compile::{Backend, OptimizationLevel, Settings};
use jitney::engine::{Program, print_link_map, run_program};
use jitney::error::Result;
use jitney::executor::Launch;
use jitney::session::SessionOptions;
use jitney::tier::{Runtime, TierOptions};

/// The exit status of Jitney's own failures, which few programs use for theirs.
const FAILURE: c_int = 125;

/// Jitney runs LLVM IR and object files without linking them into a program first.
#[derive(Parser)]
#[command(name = "jitney", version)]
enum Command {
    /// Link files in memory and run their `main`
    #[command(after_help = EXAMPLES)]
    Run(Run),
}

const EXAMPLES: &str = "\
Undefined symbols resolve in the C, maths and C++ libraries and the compiler's helper functions.
The exit status is the value of `main`, or 125 if Jitney itself fails.

Examples:
  clang -S -emit-llvm hello.c && jitney run hello.ll
  jitney run main.o parser.bc libutil.a -lz -- --verbose input.txt";

#[derive(Args)]
struct Run {
    /// What compiles IR
    #[arg(long, value_enum, default_value_t = Backend::Tiered)]
    compiler: Backend,

    /// Compile each function at its first call
    #[arg(long)]
    lazy: bool,

    /// Count a function or a loop as hot when it has run this often
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    tier_threshold: Option<u64>,

    /// Optimize hot code on the thread that runs it, which waits meanwhile
    #[arg(long)]
    no_background: bool,

    /// Fail if the baseline compiler does not take a module, and do not leave it to LLVM
    #[arg(long)]
    no_fallback: bool,

    /// Trust that the IR is valid
    #[arg(long)]
    no_verify: bool,

    /// How much LLVM optimizes IR
    #[arg(short = 'O', value_name = "LEVEL", default_value_t = 2, value_parser = clap::value_parser!(u32).range(0..=3))]
    optimization_level: u32,

    /// Run the code in another process: a program such as jitney-executor, or tcp:[HOST:]PORT or unix:PATH
    #[arg(long, value_name = "PATH")]
    executor: Option<OsString>,

    /// Let gdb see the code
    #[arg(long)]
    gdb: bool,

    /// List the functions in /tmp/perf-PID.map, for perf
    #[arg(long)]
    perf_map: bool,

    /// Write code and source lines to jit-PID.dump, for `perf inject --jit`
    #[arg(long, value_name = "FOLDER", num_args = 0..=1, require_equals = true, default_missing_value = ".")]
    jitdump: Option<OsString>,

    /// List the address and size of each object's code, functions and variables on standard error
    #[arg(long)]
    print_map: bool,

    /// Use libNAME.so or libNAME.a, or with :NAME the file of that name
    #[arg(short = 'l', value_name = "NAME")]
    libraries: Vec<PathBuf>,

    /// Look for libraries here, before the system's folders
    #[arg(short = 'L', value_name = "FOLDER")]
    library_folders: Vec<PathBuf>,

    /// Text IR, bitcode, ELF objects, archives, shared libraries and linker scripts, in any mix
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Arguments for `main`, after the first file's name
    #[arg(value_name = "ARGS", last = true)]
    arguments: Vec<OsString>,
}

impl Run {
    fn run(self) -> Result<c_int> {
        let level = OptimizationLevel::try_from(self.optimization_level)?;
        let executor = self.executor.map(|executor| Launch::parse(&c_string(executor))).transpose()?;
        let name = self.files.iter().take(1).map(OsString::from);
        let options = SessionOptions {
            settings: Settings {
                backend: self.compiler,
                level,
                allows_fallback: !self.no_fallback,
                verifies: !self.no_verify,
                is_lazy: self.lazy,
                is_swappable: false,
            },
            executor,
            uses_gdb: self.gdb,
            writes_perf_map: self.perf_map,
            jitdump_folder: self.jitdump.map(c_string),
            arguments: name.chain(self.arguments).map(c_string).collect(),
            ..SessionOptions::default()
        };
        let mut tiering = TierOptions { uses_thread: !self.no_background, ..TierOptions::default() };
        if let Some(count) = self.tier_threshold {
            (tiering.call_threshold, tiering.iteration_threshold) = (count, count);
        }
        jitney::carry_thread_reserve!()?;
        // The program's threads and `exit` handlers may outlive `main`, so its code stays until its process ends.
        let session = ManuallyDrop::new(Runtime::new(&options, tiering)?);
        session.change_hooks(|hooks| {
            hooks.reporter = Some(Arc::new(|error| eprintln!("jitney: warning: {error}")));
            hooks.lazy_failure = Some(Arc::new(|_, error| {
                eprintln!("jitney: {error}");
                jitney::os::flush_and_exit(FAILURE)
            }));
        });
        if self.print_map {
            print_link_map(&session);
        }
        let Run { files, libraries, library_folders, .. } = self;
        let status = run_program(&session, Program { files, libraries, library_folders });
        if options.executor.is_some() {
            drop(ManuallyDrop::into_inner(session));
        }
        status
    }
}

/// Arguments come from C strings, so none has a zero byte.
fn c_string(argument: OsString) -> CString {
    CString::new(argument.into_vec()).unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C-unwind" fn main() -> c_int {
    match Command::try_parse() {
        Ok(Command::Run(run)) => run.run().unwrap_or_else(|error| {
            eprintln!("jitney: {error}");
            FAILURE
        }),
        Err(usage) if usage.print().is_err() || usage.use_stderr() => FAILURE,
        Err(_help_or_version) => 0,
    }
}
