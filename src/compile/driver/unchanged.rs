//! Compiles as LLVM's own JITs do, for the APIs that stand in for them: with the host's target machine, no checks, no IR
//! passes and no `available_externally` code.

use std::sync::Mutex;

use super::BaselineCounts;
use super::direct::refusal_for;
use super::reading::read_options;
use crate::compile::IrModule;
use crate::compile::baseline::{self, Failure};
use crate::compile::llvm::TargetMachine;
use crate::error::Result;
use crate::limits::Limits;
use crate::os::lock;

/// See the top of this file.
pub struct HostMachine {
    /// It serves one thread at a time.
    machine: Mutex<TargetMachine>,
    uses_baseline: bool,
}

impl HostMachine {
    /// The baseline compiler, if it is allowed, takes the place of a machine that does not optimize.
    pub fn new(machine: TargetMachine, allows_baseline: bool) -> HostMachine {
        HostMachine { uses_baseline: allows_baseline && machine.describe().is_unoptimized, machine: machine.into() }
    }

    /// Gives the object, from LLVM if the baseline compiler refuses.
    pub fn compile(&self, module: &IrModule, is_debugged: bool, counts: &BaselineCounts) -> Result<Vec<u8>> {
        if self.uses_baseline {
            let options = baseline::Options { is_debugged, omits_available: true, ..Default::default() };
            let compiled = module.read(read_options(Limits::default(), false), |reader| {
                baseline::compile(reader.map_err(Failure::Unread)?, options)
            });
            match compiled {
                Ok(object) => {
                    counts.add_compiled();
                    return Ok(object);
                }
                Err(Failure::Refused(refusal)) => counts.add_fallback(&refusal.construct),
                Err(Failure::Unread(failure)) => counts.add_fallback(&refusal_for(&failure).construct),
            }
        }
        lock(&self.machine).emit_unchanged(module)
    }
}
