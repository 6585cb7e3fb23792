//! `jitney run`.

use std::ffi::{OsString, c_int};
use std::io::Write;
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::LocalKey;

use crate::compile::CompileOptions;
use crate::engine::{AllocatorKind, HostOptions, Program, Reports, parse_size, run_program};
use crate::error::{Code, Named, Result, error};
use crate::executor::Launch;
use crate::executor::wire::Secret;
use crate::session::{ModuleOptions, SessionOptions};
use crate::tier::{Runtime, Thresholds, TierOptions};
use clap::Args;

use super::compile::Compiling;
use super::{FAILURE, ThreadReserve, c_string};

pub const EXAMPLES: &str = "\
Undefined symbols resolve in the C, maths and C++ libraries and the compiler's helper functions.
The exit status is the value of `main`, or 0 after other functions. If that is 0, a kernel's error or a leak makes it 1.
It is 125 if Jitney itself fails.

IR starts soonest, and can still be optimized, if it comes from one of these:
  clang -O2 -Xclang -disable-llvm-passes -c -emit-llvm hello.c
  rustc -O -C no-prepopulate-passes --emit=llvm-bc hello.rs
A Rust program needs its standard library too:
  jitney run hello.bc $(rustc --print target-libdir)/libstd-*.so

Examples:
  clang -S -emit-llvm hello.c && jitney run hello.ll
  jitney run main.o parser.bc libutil.a -lz -- --verbose input.txt
  jitney run tests.ll --all-functions --shared-lib kernels.so --allocator leak-check";

#[derive(Args)]
pub struct Run {
    /// Use libNAME.so or libNAME.a, or with :NAME the file of that name
    #[arg(short = 'l', value_name = "NAME")]
    libraries: Vec<PathBuf>,

    /// Look for libraries here, before the system's folders
    #[arg(short = 'L', value_name = "FOLDER")]
    library_folders: Vec<PathBuf>,

    /// Run the code in another process: a program such as jitney-executor, or tcp:[HOST:]PORT or unix:PATH
    #[arg(long, value_name = "PATH", conflicts_with_all = ["shared_lib", "allocator", "work_queue"])]
    executor: Option<OsString>,

    /// Prove the secret in this file to an executor that is listening; needed beyond loopback, and between users
    #[arg(long, value_name = "PATH", requires = "executor")]
    executor_secret_file: Option<PathBuf>,

    /// Text IR, bitcode, ELF objects, archives, shared libraries and linker scripts, in any mix; - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Arguments for `main`, after the first file's name
    #[arg(value_name = "ARGS", last = true)]
    arguments: Vec<OsString>,

    #[command(flatten)]
    compiling: Compiling,

    #[command(flatten)]
    tiering: Tiering,

    #[command(flatten)]
    kernels: Kernels,

    #[command(flatten)]
    tools: Tools,

    /// List the address and size of each object's code, functions and variables on standard error
    #[arg(long)]
    print_map: bool,

    /// Print the time of each phase, and the memory used, at the end
    #[arg(long)]
    stats: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Tiering")]
struct Tiering {
    /// Compile each function at its first call
    #[arg(long)]
    lazy: bool,

    /// Count a function or a loop as hot when it has run this often, and not when optimizing it would pay
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    tier_threshold: Option<u64>,

    /// Start no thread or process: optimize hot code on the thread that runs it, which waits meanwhile
    #[arg(long, conflicts_with = "work_queue")]
    no_background: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Kernels")]
struct Kernels {
    /// Run these functions in order, in place of `main`
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    function: Vec<OsString>,

    /// Run every function that the IR exports and that takes no arguments
    #[arg(long, conflicts_with = "function")]
    all_functions: bool,

    /// Run this function first, once
    #[arg(long, value_name = "NAME")]
    init_function: Option<OsString>,

    /// Load a library, and call its RegisterKernels(jitney_registry *) if it has one
    #[arg(long, value_name = "PATH")]
    shared_lib: Vec<PathBuf>,

    /// What serves the program's `malloc` and `new`
    #[arg(long, value_enum)]
    allocator: Option<AllocatorKind>,

    /// The live bytes that the fixed-size allocator allows [default: 1G]
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    allocator_capacity: Option<u64>,

    /// Where the kernels' tasks and the optimizer run: single, threads or threads:N
    #[arg(long, value_name = "KIND", value_parser = parse_threads)]
    work_queue: Option<u32>,

    /// Print the code of each error that a kernel reports
    #[arg(long)]
    print_error_code: bool,

    /// Succeed only if the errors are those that `expected-error` comments in the IR name
    #[arg(long)]
    verify_diagnostics: bool,
}

// `jitney exec` has these too.
#[derive(Args)]
#[command(next_help_heading = "Debugging and profiling")]
pub struct Tools {
    /// Let gdb see the code
    #[arg(long)]
    pub gdb: bool,

    /// List the functions in /tmp/perf-PID.map, for perf
    #[arg(long)]
    pub perf_map: bool,

    /// Write code and source lines to jit-PID.dump, for `perf inject --jit`
    #[arg(long, value_name = "FOLDER", num_args = 0..=1, require_equals = true, default_missing_value = ".")]
    pub jitdump: Option<OsString>,
}

fn parse_threads(text: &str) -> Result<u32, &'static str> {
    let count = match text {
        "single" => Some(0),
        "threads" => Some(std::thread::available_parallelism().map_or(1, |count| count.get() as u32)),
        _ => text.strip_prefix("threads:").and_then(|count| count.parse().ok()).filter(|&count| count > 0),
    };
    count.ok_or("write single, threads, or threads:N with N at least 1")
}

impl Kernels {
    fn host_options(&self) -> Result<HostOptions> {
        let allocator = self.allocator.unwrap_or_default();
        let defaults = HostOptions::default();
        if self.allocator_capacity.is_some() && allocator != AllocatorKind::FixedSize {
            return Err(error!(InvalidArgument, "--allocator-capacity needs --allocator fixed-size"));
        }
        let capacity = self.allocator_capacity.unwrap_or(defaults.capacity);
        Ok(HostOptions { allocator, capacity, threads: self.work_queue, ..defaults })
    }
}

impl Tiering {
    fn options(&self) -> TierOptions {
        TierOptions {
            thresholds: self.tier_threshold.map(|count| Thresholds { calls: count, iterations: count }),
            uses_thread: !self.no_background,
            on_optnone: Some(advise_on_optnone),
            ..TierOptions::default()
        }
    }
}

fn advise_on_optnone(function: &[u8]) {
    let advice = format!(
        "jitney: note: {} is hot but marked optnone, as by clang -O0; for speed use clang -O2 -Xclang -disable-llvm-passes\n",
        Named(function)
    );
    // The program may have closed it.
    std::io::stderr().write_all(advice.as_bytes()).ok();
}

impl Run {
    pub fn run(self, reserve: &'static LocalKey<ThreadReserve>) -> Result<c_int> {
        let Run {
            libraries,
            library_folders,
            executor,
            executor_secret_file,
            files,
            arguments,
            compiling,
            tiering,
            kernels,
            tools,
            print_map,
            stats,
        } = self;
        let ((options, module_options), host_options) = (compiling.into_options()?, kernels.host_options()?);
        let options = SessionOptions {
            compile: CompileOptions { is_lazy: Some(tiering.lazy), ..options.compile },
            executor: executor.map(|executor| Launch::parse(&c_string(executor))).transpose()?,
            executor_secret: executor_secret_file.as_deref().map(Secret::read).transpose()?,
            uses_gdb: tools.gdb,
            writes_perf_map: tools.perf_map,
            jitdump_folder: tools.jitdump.map(c_string),
            arguments: files.iter().take(1).map(OsString::from).chain(arguments).map(c_string).collect(),
            ..options
        };
        let program = Program {
            files,
            libraries,
            module_options: ModuleOptions { library_folders, ..module_options },
            is_lazy: tiering.lazy,
            kernel_libraries: kernels.shared_lib,
            init_function: kernels.init_function.map(c_string),
            functions: kernels.function.into_iter().map(c_string).collect(),
            runs_all_functions: kernels.all_functions,
        };
        let reports = Reports {
            link_map: print_map,
            statistics: stats,
            error_codes: kernels.print_error_code,
            verifies_diagnostics: kernels.verify_diagnostics,
        };
        if options.executor.is_some() {
            crate::executor::program::settle_allocator();
        }
        ThreadReserve::donate(reserve)?;
        crate::os::bystanders::expect_raw_exit();
        // The program's threads and `exit` handlers may outlive `main`, so its code stays until its process ends.
        let session = ManuallyDrop::new(Runtime::new(&options, tiering.options())?);
        session.change_hooks(|hooks| {
            // The executor may end while the optimizer is at work. If that is a failure, it is reported as the run's.
            hooks.reporter = Some(Arc::new(|error| {
                if error.code() != Code::Disconnected {
                    eprintln!("jitney: warning: {error}");
                }
            }));
            hooks.lazy_failure = Some(Arc::new(|_, error| {
                eprintln!("jitney: {error}");
                crate::os::flush_and_exit(FAILURE)
            }));
        });
        let status = run_program(&session, program, host_options, reports);
        if options.executor.is_some() {
            drop(ManuallyDrop::into_inner(session));
        }
        status
    }
}
