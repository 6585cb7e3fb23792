//! Compiles IR with LLVM, through a back end. This folder is the core's side; `src/llvm/` is the back end's.

mod cpu;
mod globals;
mod inlinable;
pub mod interface;
mod loading;
mod module;
mod split;
mod sweep;
mod target;

use std::ffi::CString;
use std::sync::Mutex;

pub use self::inlinable::Inlinable;
use self::interface::{Bytes, Callback, ModuleRef, Outcome, Output, Passes};
pub use self::loading::{
    CHOICE, backend, expected_major, in_background, installed_program, leave_install, llvm_version, load, load_for,
    load_major, loaded_llvms, major_of,
};
pub use self::module::{IrContext, IrModule};
pub use self::split::Split;
use self::target::MachineKind;
pub use self::target::{TargetMachine, check_target_of, data_layout, host_target};
use super::{CompileOptions, OptimizationLevel, VectorLibrary};
use crate::error::{Result, error};
use crate::os::lock;

/// Optimizes and generates code, on any number of threads. It must be given [expendable](IrModule::expendable) modules.
#[derive(Default)]
pub struct Compiler {
    /// A target machine is slow to make and serves one thread at a time, so those not in use are kept.
    idle: Mutex<Vec<(MachineKind, TargetMachine)>>,
}

impl Compiler {
    /// Runs a pipeline such as `default<O2>`. A standard one keeps every symbol that [`IrModule::symbols`] listed.
    pub fn run_passes(
        &self,
        module: &IrModule,
        level: OptimizationLevel,
        passes: &str,
        options: &CompileOptions,
    ) -> Result<()> {
        let pipeline = CString::new(passes).unwrap_or_default();
        let passes = Passes {
            pipeline: pipeline.as_ptr(),
            vectorizes_blocks: matches!(level, OptimizationLevel::O2 | OptimizationLevel::O3),
            vector_library: match options.vector_library {
                None => interface::VectorLibrary::None,
                Some(VectorLibrary::Libmvec) => interface::VectorLibrary::Libmvec,
                Some(VectorLibrary::Svml) => interface::VectorLibrary::Svml,
            },
        };
        // SAFETY: all are live, and the module is locked.
        self.run(module, level, options, |module, machine, warn| unsafe {
            (backend().run_passes)(module, machine.raw(), &passes, warn)
        })
    }

    /// Generates an ELF object, and calls the hooks around that.
    pub fn emit(&self, module: &IrModule, level: OptimizationLevel, options: &CompileOptions) -> Result<Vec<u8>> {
        if let Some(hook) = &options.on_optimized {
            hook(module).and_then(|()| module.verify())?;
        }
        if let Some(hook) = &options.on_assembly {
            // Generating code changes a module, and the warnings would come twice.
            let (copy, quiet) = (module.private_copy()?, CompileOptions { on_warning: None, ..options.clone() });
            hook(&self.generate(&copy, level, &quiet, Output::Assembly)?);
        }
        let object = self.generate(module, level, options, Output::Object)?;
        options.on_object.iter().for_each(|hook| hook(&object));
        Ok(object)
    }

    fn generate(
        &self,
        module: &IrModule,
        level: OptimizationLevel,
        options: &CompileOptions,
        output: Output,
    ) -> Result<Vec<u8>> {
        // SAFETY: all are live, and the module is locked.
        let buffer = self.run(module, level, options, |module, machine, warn| unsafe {
            (backend().emit)(module, machine.raw(), output, warn)
        })?;
        Ok(buffer.get().to_vec())
    }

    /// Runs a step of LLVM's with a target machine, and then passes on its warnings.
    fn run<T>(
        &self,
        module: &IrModule,
        level: OptimizationLevel,
        options: &CompileOptions,
        step: impl FnOnce(ModuleRef, &TargetMachine, Callback<Bytes<'static>>) -> Outcome<T>,
    ) -> Result<T> {
        let CompileOptions { codegen_level, relocation, code_model, on_warning, .. } = options;
        let kind = MachineKind {
            level: codegen_level.unwrap_or(level),
            relocation: relocation.unwrap_or_default(),
            code_model: code_model.unwrap_or_default(),
            cpu: options.machine_cpu.clone(),
        };
        let idle = lock(&self.idle).extract_if(.., |(its_kind, _)| *its_kind == kind).next();
        let machine = match idle {
            Some((_, machine)) => machine,
            None => TargetMachine::new(&kind)?,
        };
        let mut warnings = Vec::new();
        let mut keep = |text: Bytes| warnings.push(text.get().to_vec());
        let outcome = module.with_raw(|its| module.context().check(step(its, &machine, Callback::new(&mut keep))));
        if module.context().is_abandoned() {
            std::mem::forget(machine);
        } else {
            lock(&self.idle).push((kind, machine));
        }
        if let Some(handler) = on_warning {
            warnings.iter().for_each(|warning| handler(warning));
        }
        outcome.map_err(|message| error!(CompileFailed, "{message}"))
    }
}
