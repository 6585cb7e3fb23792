//! What a JIT compiles with: the host's own target machine, or one for this CPU.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::Mutex;

use jitney::compile::llvm::TargetMachine;
use jitney::compile::{IrModule, baseline, compile_unchecked};
use jitney::error::{Quoted, Result, error};
use jitney::os::{self, lock};

use crate::host::{self, LLVMCreateMessage, LLVMErrorRef};
use crate::{Out, Text, statistics};

pub struct MachineBuilder {
    triple: CString,
    machine: Option<TargetMachine>,
}

pub struct Machine {
    /// It serves one thread at a time.
    machine: Mutex<TargetMachine>,
    data_layout: CString,
    uses_baseline: bool,
}

impl Default for MachineBuilder {
    fn default() -> Self {
        MachineBuilder { triple: host::triple().into(), machine: None }
    }
}

impl MachineBuilder {
    pub fn build(self) -> Result<(CString, Machine)> {
        check_triple(&self.triple)?;
        let machine = self.machine.map_or_else(|| TargetMachine::new(Default::default()), Ok)?;
        let description = machine.describe();
        check_triple(&description.triple)?;
        let uses_baseline =
            description.is_unoptimized && std::env::var_os("JITNEY_BASELINE").is_none_or(|value| value != "0");
        Ok((self.triple, Machine { machine: machine.into(), data_layout: description.data_layout, uses_baseline }))
    }
}

pub fn check_triple(triple: &CStr) -> Result<()> {
    if os::runs_here(&triple.to_string_lossy()) {
        return Ok(());
    }
    let host = os::TRIPLE.to_string_lossy();
    Err(error!(WrongTarget, "code for {} cannot run on {host}", Quoted(triple.to_bytes())))
}

impl Machine {
    pub fn data_layout(&self) -> &CStr {
        &self.data_layout
    }

    /// Generates an object as ORC would: with no verifying, no IR passes and no `available_externally` code.
    pub fn compile(&self, module: &IrModule, is_debugged: bool) -> Result<Vec<u8>> {
        let options = baseline::Options { is_debugged, omits_available: true, ..Default::default() };
        if self.uses_baseline
            && let Some(object) = statistics::count_baseline(compile_unchecked(module, options))
        {
            return Ok(object);
        }
        lock(&self.machine).emit_unchanged(module)
    }
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcJITTargetMachineBuilderDetectHost(out: Out<Option<Box<MachineBuilder>>>) -> LLVMErrorRef {
    out.write(Some(Box::default()));
    std::ptr::null_mut()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcJITTargetMachineBuilderCreateFromTargetMachine(
    machine: *mut c_void,
) -> Box<MachineBuilder> {
    // Another LLVM's machine cannot even be freed. Making the JIT will fail, and say why.
    if host::check().is_err() {
        return Box::default();
    }
    // SAFETY: the API's contract.
    let machine = unsafe { TargetMachine::from_raw(machine) };
    Box::new(MachineBuilder { triple: machine.describe().triple, machine: Some(machine) })
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcDisposeJITTargetMachineBuilder(_builder: Option<Box<MachineBuilder>>) {}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcJITTargetMachineBuilderGetTargetTriple(builder: &MachineBuilder) -> *mut c_char {
    // SAFETY: it copies a C string.
    unsafe { LLVMCreateMessage(builder.triple.as_ptr()) }
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcJITTargetMachineBuilderSetTargetTriple(builder: &mut MachineBuilder, triple: Text) {
    builder.triple = triple.get().into();
}
