//! What the `jitney` program does. Unlike the rest of Jitney, this prints.

mod epilogue;
mod expectations;
mod kernels;
mod link_map;
mod preloading;
mod progress;

use std::ffi::{CStr, CString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use self::epilogue::Epilogue;
pub use self::epilogue::Reports;
use self::kernels::Kernels;
pub use self::preloading::Preloading;
use self::progress::Progress;
use super::{AllocatorKind, HostContext, HostOptions};
use crate::compile::split::LOOP_SUFFIX;
use crate::compile::{Source, is_ir};
use crate::error::{Quoted, Result, error};
use crate::executor::SymbolSource;
use crate::executor::program::{allocator, settle_allocator};
use crate::os;
use crate::session::{ModuleOptions, find_library};
use crate::tier::Runtime;

/// What a system linker would be given, and what to run of it.
pub struct Program {
    /// Archives give only the members that are needed; objects and IR are linked whole. `-` is standard input.
    pub files: Vec<PathBuf>,
    /// Names as for `-l`.
    pub libraries: Vec<PathBuf>,
    /// For each file.
    pub module_options: ModuleOptions,
    /// Whether the session compiles each function at its first call.
    pub is_lazy: bool,
    /// Shared libraries that may register kernels.
    pub kernel_libraries: Vec<PathBuf>,
    /// It runs first.
    pub init_function: Option<CString>,
    /// They run in place of `main`.
    pub functions: Vec<CString>,
    /// Whether every exported function without parameters does.
    pub runs_all_functions: bool,
}

const STANDARD_INPUT: &str = "<stdin>";

/// Links a program as a system linker would, runs it, and returns the status to exit with.
///
/// In this process, the destructors and then the reports wait for `exit`, and the reports may change the status.
pub fn run_program(runtime: &Runtime, program: Program, host_options: HostOptions, reports: Reports) -> Result<i32> {
    if reports.link_map {
        link_map::print_from_now_on(runtime);
    }
    let epilogue = Arc::new(Epilogue::new(runtime, reports, host_options.allocator));
    if runtime.is_in_process() {
        let reporting = epilogue.clone();
        let error_handler = Some(Arc::new(move |error: &super::Diagnostic| reporting.report(error)) as _);
        let is_watched = host_options.allocator != AllocatorKind::Malloc;
        let host = HostContext::new(runtime, runtime.main_library(), HostOptions { error_handler, ..host_options })?;
        let host = Arc::new(host);
        if is_watched {
            // That is the only way to see what libraries give back, as `getline` does when it moves its buffer.
            let watching = host.clone();
            allocator::watch_frees(move |block| watching.notice_free(block));
            // A program's own allocator comes first.
            runtime.preempt_with(runtime.main_library(), None)?;
        }
        runtime.follow_forks();
        super::live_objects::start_counting();
        let ending = epilogue.clone();
        let its_host = host.clone();
        os::decide_exit_status(move |status| ending.finish(status, Some(&its_host)));
        return epilogue.accept_expected_failure(link_and_run(runtime, program, Some(&host), &epilogue));
    }
    let outcome = link_and_run(runtime, program, None, &epilogue);
    let process = runtime.executor().process();
    let statistics = epilogue.statistics();
    if process.id().is_some() {
        if let Ok(status) = outcome {
            exit_executor(runtime, status);
        }
        runtime.wind_down();
    }
    if let Some(text) = statistics {
        eprint!("{text}");
    }
    // A program that calls `exit`, even from a destructor, takes its executor with it. That is no failure of Jitney's.
    let outcome = match process.exit_status() {
        Some(status) => status.code().ok_or_else(|| error!(Disconnected, "the executor was killed by {status}")),
        None => outcome,
    };
    epilogue.accept_expected_failure(outcome).map(|status| epilogue.finish(status, None))
}

/// Returning from `main` is a call of `exit`, where the program's destructors take turns with its libraries'.
/// In LLVM's executor, which has no upcalls, `exit` would leave some out.
fn exit_executor(runtime: &Runtime, status: i32) {
    let executor = runtime.executor();
    if executor.upcalls().is_some()
        && let Ok([Some(exit)]) = executor.find_symbols(SymbolSource::Process, &[c"exit".into()]).as_deref()
    {
        // SAFETY: it takes a status. The call fails, since it ends the connection.
        unsafe { executor.process().call_function(*exit, status) }.ok();
    }
}

fn link_and_run(runtime: &Runtime, program: Program, host: Option<&HostContext>, epilogue: &Epilogue) -> Result<i32> {
    runtime.arguments().first().map(|name| runtime.executor().begin_program(name)).transpose()?;
    let options = &program.module_options;
    let mut kernels = Kernels::new(runtime, &program)?;
    let mut files = program.files.clone();
    let mut objects = Vec::new();
    for name in &program.libraries {
        files.push(find_library(name.as_os_str().as_bytes(), &options.library_folders)?);
    }
    let inputs = files.iter().map(|file| read_input(runtime, file)).collect::<Result<Vec<_>>>()?;
    inputs.iter().try_for_each(|(path, bytes)| epilogue.expect_from(path, bytes))?;
    let progress = inputs.iter().any(|(_, bytes)| is_ir(bytes)).then(|| Progress::start(runtime));
    let add_all = |kernels: &mut Kernels, options: &ModuleOptions| {
        let add = |(path, bytes): &(&Path, Vec<u8>)| {
            let module = runtime.add_content(runtime.main_library(), path, bytes, options)?;
            kernels.learn(module, bytes).map(|()| module)
        };
        inputs.iter().map(add).collect::<Result<Vec<_>>>()
    };
    let mut modules = add_all(&mut kernels, options)?;
    let mut archived = Vec::new();
    match (runtime.may_replace_allocator(), program.is_lazy) {
        (false, _) => settle_allocator(),
        (true, false) => {}
        (true, true) if runtime.is_in_process() => archived = runtime.archived_allocator(),
        // The loader allocates with its lock held, and an executor's first call needs that lock on another thread.
        (true, true) => {
            runtime.remove_modules(&modules)?;
            kernels.forget();
            let mut eager = options.clone();
            eager.compile.is_lazy = Some(false);
            modules = add_all(&mut kernels, &eager)?;
        }
    }
    drop(inputs);
    modules.iter().try_for_each(|&module| runtime.objects_of(module).map(|its| objects.extend(its)))?;
    let names = kernels.chosen()?;
    runtime.share_inline_variables()?;
    runtime.export_program(LOOP_SUFFIX);
    let in_execution = |name: &CStr, work: &mut dyn FnMut() -> Result<i32>| match host {
        Some(host) => host.run(name, work).and_then(|(outcome, _printed_already)| outcome),
        None => work(),
    };
    let mut addresses = Vec::new();
    in_execution(c"", &mut || {
        let linked = runtime.link_program(std::mem::take(&mut objects), [&names[..], &archived].concat());
        addresses = linked.map_err(|failure| kernels.with_suggestions(failure))?;
        Ok(0)
    })?;
    drop(progress);
    let mut status = 0;
    for (name, address) in names.iter().zip(addresses) {
        // SAFETY: running these files is what the caller asks for.
        status =
            in_execution(name, &mut || unsafe { runtime.executor().process().run_main(address, runtime.arguments()) })?;
    }
    Ok(if kernels.runs_main() { status } else { 0 })
}

/// What [`compile_file`] writes.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "programs", derive(clap::ValueEnum))]
pub enum Emit {
    /// The IR after its passes
    Ir,
    /// LLVM's assembly
    Asm,
    /// An ELF object
    Object,
}

/// Compiles IR to a file. `-` is standard input, or standard output.
pub fn compile_file(
    runtime: &Runtime,
    input: &Path,
    output: &Path,
    emit: Emit,
    target: os::Arch,
    mut options: ModuleOptions,
) -> Result<()> {
    let ((name, bytes), progress) = (read_input(runtime, input)?, Progress::start(runtime));
    let text = Arc::new(OnceLock::new());
    let kept = text.clone();
    let compile = &mut options.compile;
    match emit {
        Emit::Ir => compile.on_optimized = Some(Arc::new(move |module| kept.set(module.text()).or(Ok(())))),
        Emit::Asm => compile.on_assembly = Some(Arc::new(move |assembly| _ = kept.set(assembly.to_vec()))),
        Emit::Object => {}
    }
    options.name = Some(name.as_os_str().as_bytes().into());
    let object = if target == os::Arch::HOST {
        runtime.compile(Source::Bytes(&bytes), &options)?
    } else {
        runtime.cross_compile(target, &bytes, &options)?
    };
    let content = text.get().or((emit == Emit::Object).then_some(&object));
    let content = content.ok_or_else(|| error!(InvalidArgument, "the baseline compiler gives only objects"))?;
    drop(progress);
    let written = if output == "-" {
        std::io::stdout().write_all(content).and_then(|()| std::io::stdout().flush())
    } else {
        os::replace_file(output, content)
    };
    written.map_err(|cause| error!(Io, "cannot write {}: {cause}", Quoted(output.as_os_str().as_bytes())))
}

/// The name to call it by, and its content.
fn read_input<'a>(runtime: &Runtime, path: &'a Path) -> Result<(&'a Path, Vec<u8>)> {
    if path == "-" {
        Ok((Path::new(STANDARD_INPUT), runtime.read_stream(std::io::stdin(), 0, "standard input")?))
    } else {
        Ok((path, runtime.read_file(path)?))
    }
}
