//! Compiles IR with LLVM.

mod cpu;
mod diagnostics;
mod fatal;
mod globals;
mod inlinable;
mod module;
mod packed;
mod preemption;
mod split;
mod target;

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char};
use std::sync::Mutex;

use inkwell::llvm_sys::error::{LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use inkwell::llvm_sys::prelude::{LLVMBool, LLVMMemoryBufferRef, LLVMModuleRef};
use inkwell::llvm_sys::target_machine::{LLVMCodeGenFileType, LLVMTargetMachineRef};
use inkwell::module::Module;
use inkwell::targets::TargetMachine;

pub use self::inlinable::Inlinable;
pub use self::module::{IrContext, IrModule};
pub use self::split::Split;
use self::target::MachineKind;
pub use self::target::{host_target, new_machine};
use super::{Controls, OptimizationLevel, VectorLibrary};
use crate::error::{Result, error};
use crate::os::{lock, with_default_floats};

// Out of memory, these throw.
unsafe extern "C-unwind" {
    /// In `passes.cpp`.
    fn jitney_llvm_run_passes(
        module: LLVMModuleRef,
        machine: LLVMTargetMachineRef,
        pipeline: *const c_char,
        vectorizes_blocks: bool,
        library: Option<&VectorLibrary>,
    ) -> LLVMErrorRef;
    /// In `legalize.cpp`.
    fn jitney_llvm_prune_routines(module: LLVMModuleRef);
    fn jitney_llvm_legalize(module: LLVMModuleRef, is_unoptimized: bool);
    #[allow(clashing_extern_declarations, reason = "llvm-sys does not let it unwind")]
    fn LLVMTargetMachineEmitToMemoryBuffer(
        machine: LLVMTargetMachineRef,
        module: LLVMModuleRef,
        kind: LLVMCodeGenFileType,
        message: *mut *mut c_char,
        buffer: *mut LLVMMemoryBufferRef,
    ) -> LLVMBool;
}

/// The version of LLVM that Jitney was built with.
pub const LLVM_VERSION: Option<&CStr> =
    match CStr::from_bytes_with_nul(concat!(env!("JITNEY_LLVM_VERSION"), "\0").as_bytes()) {
        Ok(version) => Some(version),
        Err(_) => None,
    };

/// Optimizes and generates code, on any number of threads. It must be given [expendable](IrModule::expendable) modules.
#[derive(Default)]
pub struct Compiler {
    /// A target machine is slow to make and serves one thread at a time, so those not in use are kept.
    idle: Mutex<Vec<Machine>>,
}

struct Machine(MachineKind, TargetMachine);

// SAFETY: a target machine is not tied to a thread, and one is only ever used by the thread that took it.
unsafe impl Send for Machine {}

impl Compiler {
    /// Runs a pipeline such as `default<O2>`. A standard one keeps every symbol that [`IrModule::symbols`] listed.
    pub fn run_passes(
        &self,
        module: &IrModule,
        level: OptimizationLevel,
        passes: &str,
        controls: &Controls,
    ) -> Result<()> {
        let vectorizes_blocks = matches!(level, OptimizationLevel::O2 | OptimizationLevel::O3);
        let (passes, library) = (CString::new(passes).unwrap_or_default(), controls.vector_library.as_ref());
        module.with(globals::keep_definitions);
        if passes.is_empty() {
            return Ok(());
        }
        // SAFETY: all are live, and the module is locked. An error is ours to consume, and then its message.
        self.run(module, level, controls, |its, machine| unsafe {
            let run = || {
                jitney_llvm_prune_routines(its);
                jitney_llvm_run_passes(its, machine, passes.as_ptr(), vectorizes_blocks, library)
            };
            let error = module.context().survive(run)?;
            if error.is_null() {
                return Ok(());
            }
            let message = LLVMGetErrorMessage(error);
            let failure = error!(CompileFailed, "{}", CStr::from_ptr(message).to_string_lossy().trim_end());
            LLVMDisposeErrorMessage(message);
            Err(failure)
        })
    }

    /// Generates an ELF object, and calls the hooks around that.
    pub fn emit(&self, module: &IrModule, level: OptimizationLevel, controls: &Controls) -> Result<Vec<u8>> {
        if let Some(hook) = &controls.on_optimized {
            hook(module).and_then(|()| module.verify())?;
        }
        if let Some(hook) = &controls.on_assembly {
            // Generating code changes a module, and the warnings would come twice.
            let (copy, quiet) = (module.private_copy()?, Controls { on_warning: None, ..controls.clone() });
            hook(&self.generate(&copy, level, &quiet, LLVMCodeGenFileType::LLVMAssemblyFile)?);
        }
        let object = self.generate(module, level, controls, LLVMCodeGenFileType::LLVMObjectFile)?;
        controls.on_object.iter().for_each(|hook| hook(&object));
        Ok(object)
    }

    fn generate(
        &self,
        module: &IrModule,
        level: OptimizationLevel,
        controls: &Controls,
        kind: LLVMCodeGenFileType,
    ) -> Result<Vec<u8>> {
        let (message, buffer) = (Cell::new(std::ptr::null_mut()), Cell::new(std::ptr::null_mut()));
        // SAFETY: all are live, and the module is locked. The call gives either a message or a buffer.
        self.run(module, level, controls, |its, machine| unsafe {
            let is_unoptimized = controls.codegen_level.unwrap_or(level) == OptimizationLevel::O0;
            module.context().survive(|| jitney_llvm_legalize(its, is_unoptimized))?;
            let emit = || LLVMTargetMachineEmitToMemoryBuffer(machine, its, kind, message.as_ptr(), buffer.as_ptr());
            match module.context().survive(emit)? {
                0 => Ok(module::take_buffer(buffer.get())),
                _ => Err(error!(CompileFailed, "{}", diagnostics::take_message(message.get()))),
            }
        })
    }

    fn run<T>(
        &self,
        module: &IrModule,
        level: OptimizationLevel,
        controls: &Controls,
        step: impl FnOnce(LLVMModuleRef, LLVMTargetMachineRef) -> Result<T>,
    ) -> Result<T> {
        let Controls { codegen_level, relocation, code_model, on_warning, .. } = controls;
        let kind = (codegen_level.unwrap_or(level), relocation.unwrap_or_default(), code_model.unwrap_or_default());
        let idle = lock(&self.idle).extract_if(.., |machine| machine.0 == kind).next();
        let machine = idle.map_or_else(|| new_machine(kind).map(|machine| Machine(kind, machine)), Ok)?;
        let warn = |text: &str| on_warning.iter().for_each(|handler| handler(text.as_bytes()));
        let outcome = module.run(&warn, |module| step(module.as_mut_ptr(), machine.1.as_mut_ptr()));
        if module.context().is_abandoned() {
            std::mem::forget(machine);
        } else {
            lock(&self.idle).push(machine);
        }
        outcome
    }
}

impl IrModule {
    /// Runs a step of LLVM's. An error that it reports along the way fails it too.
    pub fn run<T>(&self, warn: &dyn Fn(&str), step: impl FnOnce(&Module) -> Result<T>) -> Result<T> {
        // LLVM folds calls such as `exp(1000)` by making them.
        let step = |module: &Module| with_default_floats(|| step(module));
        let (outcome, said) = self.with(|module| diagnostics::capture(module.get_context().raw(), || step(module)));
        said.warnings.iter().for_each(|warning| warn(warning));
        said.first_error.map_or(outcome, |message| Err(error!(CompileFailed, "{message}")))
    }
}
