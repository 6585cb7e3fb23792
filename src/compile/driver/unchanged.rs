//! Compiles as LLVM's own JITs do, for the APIs that stand in for them: with the host's target machine, no checks, no IR
//! passes and no `available_externally` code.

use std::ffi::CString;
use std::sync::Mutex;

use super::BaselineCounts;
use super::direct::refusal_for;
use super::parts::compile_in_parts;
use super::reading::read_options;
use crate::compile::baseline::{self, DebugInfo, Failure, Target};
use crate::compile::llvm::{self, TargetMachine};
use crate::compile::{IrModule, OptimizationLevel};
use crate::error::Result;
use crate::limits::Limits;
use crate::os::lock;
use crate::timing::Timers;

/// See the top of this file.
pub struct HostMachine {
    /// It serves one thread at a time.
    machine: Mutex<TargetMachine>,
    /// What the baseline compiler generates code for, if it takes the machine's place.
    baseline: Option<Target>,
}

impl HostMachine {
    /// The baseline compiler, if it is allowed, takes the place of a machine that does not optimize. `cpu` is the name
    /// and the features of the machine's CPU, unless that is this one.
    pub fn new(machine: TargetMachine, cpu: Option<[CString; 2]>, allows_baseline: bool) -> HostMachine {
        let of_machine =
            |[name, features]: [CString; 2]| Target::default().on_machine(name.as_bytes(), features.as_bytes());
        let mut target = cpu.map(of_machine).unwrap_or_default();
        target.llvm_major = llvm::expected_major();
        let baseline = (allows_baseline && machine.describe().level == OptimizationLevel::O0).then_some(target);
        HostMachine { machine: machine.into(), baseline }
    }

    /// Gives the object, with LLVM's code for what the baseline compiler refuses.
    pub fn compile(&self, module: &IrModule, debug_info: DebugInfo, counts: &BaselineCounts) -> Result<Vec<u8>> {
        if let Some(target) = self.baseline {
            let options = baseline::Options { target, debug_info, omits_available: true, ..Default::default() };
            let reading = read_options(Limits::default(), false);
            let compiled = module.read(reading, |reader| baseline::compile(reader.map_err(Failure::Unread)?, options));
            match compiled {
                Ok(object) => {
                    counts.add_compiled();
                    return Ok(object);
                }
                Err(Failure::Refused(refusal)) => {
                    counts.add_fallback(&refusal.construct);
                    let compile = |part| lock(&self.machine).emit_unchanged(&part);
                    if let Some(joined) =
                        compile_in_parts(module, &refusal, reading, options, &Timers::default(), compile)?
                    {
                        return Ok(joined.object);
                    }
                }
                Err(Failure::Unread(failure)) => counts.add_fallback(&refusal_for(&failure).construct),
            }
        }
        lock(&self.machine).emit_unchanged(module)
    }
}
