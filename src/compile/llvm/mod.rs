//! Compiles IR with LLVM.

mod cpu;
mod diagnostics;
mod globals;
mod module;
mod packed;
mod split;
mod target;

use std::ffi::CStr;
use std::sync::Mutex;

use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::support::LLVMString;
use inkwell::targets::{FileType, TargetMachine};

pub use self::module::{IrContext, IrModule};
pub use self::split::Split;
pub use self::target::{host_target, new_machine};
use super::OptimizationLevel;
use crate::error::{Result, error};
use crate::os::{lock, with_default_floats};

/// The version of LLVM that Jitney was built with.
pub const LLVM_VERSION: Option<&CStr> =
    match CStr::from_bytes_with_nul(concat!(env!("JITNEY_LLVM_VERSION"), "\0").as_bytes()) {
        Ok(version) => Some(version),
        Err(_) => None,
    };

/// Optimizes and generates code, on any number of threads.
#[derive(Default)]
pub struct Compiler {
    /// A target machine is slow to make and serves one thread at a time, so those not in use are kept.
    idle: Mutex<Vec<Machine>>,
}

struct Machine(OptimizationLevel, TargetMachine);

// SAFETY: a target machine is not tied to a thread, and one is only ever used by the thread that took it.
unsafe impl Send for Machine {}

impl Compiler {
    /// Runs a pipeline such as `default<O2>`. A standard one keeps every symbol that [`IrModule::symbols`] listed.
    pub fn run_passes(&self, module: &IrModule, level: OptimizationLevel, passes: &str) -> Result<()> {
        self.run(module, level, |module, machine| {
            globals::keep_definitions(module);
            let options = PassBuilderOptions::create();
            options.set_loop_slp_vectorization(matches!(level, OptimizationLevel::O2 | OptimizationLevel::O3));
            if passes.is_empty() { Ok(()) } else { module.run_passes(passes, machine, options) }
        })
    }

    /// Generates an ELF object.
    pub fn emit(&self, module: &IrModule, level: OptimizationLevel) -> Result<Vec<u8>> {
        self.run(module, level, |module, machine| {
            Ok(machine.write_to_memory_buffer(module, FileType::Object)?.as_slice().to_vec())
        })
    }

    fn run<T>(
        &self,
        module: &IrModule,
        level: OptimizationLevel,
        step: impl FnOnce(&Module, &TargetMachine) -> Result<T, LLVMString>,
    ) -> Result<T> {
        let idle = lock(&self.idle).extract_if(.., |machine| machine.0 == level).next();
        let machine = idle.map_or_else(|| target::new_machine(level).map(|machine| Machine(level, machine)), Ok)?;
        let outcome = module.run(|module| step(module, &machine.1));
        lock(&self.idle).push(machine);
        outcome
    }
}

impl IrModule {
    /// Runs a step of LLVM's. An error that it reports along the way fails it too.
    pub fn run<T>(&self, step: impl FnOnce(&Module) -> Result<T, LLVMString>) -> Result<T> {
        // LLVM folds calls such as `exp(1000)` by making them.
        let step = |module: &Module| with_default_floats(|| step(module));
        match self.with(|module| diagnostics::capture(module.get_context().raw(), || step(module))) {
            (_, Some(message)) => Err(error!(CompileFailed, "{message}")),
            (Err(message), None) => Err(error!(CompileFailed, "{}", message.to_string_lossy().trim_end())),
            (Ok(value), None) => Ok(value),
        }
    }
}
