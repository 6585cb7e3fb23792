//! What is behind ORC's C++ classes. `include/jitney_orc_layer.hpp` is the other half, which is compiled either in a back
//! end or in the host.
//!
//! The `ExecutionSession` stays LLVM's, and with it the symbols, the lookups and the resource trackers. Jitney compiles each
//! module to a stored object, which then takes one of two ways, both in `unit.rs`: Jitney links it, or the host's layer
//! does. Either way the session learns the addresses afterwards, and holds only the later versions.

mod interface;
mod placed;
mod unit;

use std::ffi::CString;
use std::sync::{Mutex, Weak};

use hashbrown::HashMap;

pub use self::interface::{CALLS, VERSION};
use self::placed::Placed;
use super::Settings;
use crate::compile::llvm::TargetMachine;
use crate::compile::{CompileOptions, CompilerKind, DebugInfo, HostMachine, IrModule, OptimizationLevel};
use crate::error::{Result, error};
use crate::executor::has_room_to_optimize;
use crate::os::background;
use crate::session::{Policies, SessionOptions};
use crate::tier::{CodeGenerator, Runtime, TierOptions};

/// Serves one stack of layers.
struct Jit {
    runtime: Runtime,
    compiler: CompilerKind,
    llvm: Llvm,
    /// By address, the weak definitions that Jitney has placed.
    shared: Mutex<HashMap<u64, Weak<Placed>>>,
}

/// The host's LLVM.
enum Llvm {
    /// It is that of the back end.
    Shared(HostMachine),
    /// Only the host can call it, so IR comes as bitcode.
    Private { major: u32, options: CompileOptions },
}

/// How the host's target machine generates code.
struct Target {
    cpu: [CString; 2],
    level: OptimizationLevel,
    fuses: bool,
}

impl Llvm {
    fn shared(machine: TargetMachine, target: Target) -> Llvm {
        Llvm::Shared(HostMachine::new(machine, Some(target.cpu)).fusing(target.fuses))
    }

    fn private(major: u32, target: Target) -> Llvm {
        Llvm::Private { major, options: CompileOptions::like_machine(target.level, Some(target.cpu)) }
    }
}

impl Jit {
    /// A private LLVM comes with its code generator. The error is the reason to leave the JIT to LLVM.
    fn new(llvm: Llvm, level: OptimizationLevel, code_generator: Option<Box<CodeGenerator>>) -> Result<Jit> {
        let settings = Settings::of_process()?;
        let compiler = match settings.compiler.unwrap_or(CompilerKind::Tiered) {
            CompilerKind::Llvm => return Err(error!(Unsupported, "the choice of LLVM as the compiler")),
            CompilerKind::Tiered if level == OptimizationLevel::O0 => CompilerKind::Baseline,
            compiler => compiler,
        };
        let policies = Policies { confines_extensions: true, supplies_runtime: false, ..Policies::default() };
        let tiers = TierOptions { needs_helper: code_generator.is_none(), ..settings.tier_options() };
        let runtime = Runtime::new(&SessionOptions { policies, ..settings.session_options() }, tiers)?;
        if compiler == CompilerKind::Tiered && !runtime.can_optimize() {
            let lacking = if has_room_to_optimize() { "a helper process" } else { "memory" };
            return Err(error!(Unsupported, "want of {lacking}, without which nothing would be optimized"));
        }
        runtime.change_hooks(|hooks| hooks.code_generator = code_generator.map(Into::into));
        // ORC may compile on other threads, and this one is the likeliest to call `exit`.
        background::prepare();
        settings.watch(&runtime);
        Ok(Jit { runtime, compiler, llvm, shared: Mutex::default() })
    }

    /// The object of a module in the shared LLVM's memory.
    fn compile_module(&self, machine: &HostMachine, module: &IrModule) -> Result<Vec<u8>> {
        let driver = self.runtime.driver();
        driver.object_to_store(driver.prepare_unchanged(machine, module, self.compiler, DebugInfo::Ignored)?)
    }
}
