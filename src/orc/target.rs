//! What a JIT compiles with: the host's own target machine, or one for this CPU.

use std::ffi::{CStr, CString, c_char};
use std::sync::{Mutex, OnceLock};

use inkwell::llvm_sys::core::LLVMCreateMessage;
use inkwell::llvm_sys::error::LLVMErrorRef;
use inkwell::llvm_sys::target_machine::LLVMTargetMachineRef;
use inkwell::targets::{FileType, TargetMachine};
use jitney::compile::{BaselineOptions, IrModule, baseline, new_machine};
use jitney::error::{Quoted, Result, error};
use jitney::os::{self, lock};

use crate::error::check_llvm;
use crate::{Out, Text, statistics};

unsafe extern "C" {
    /// In `glue.cpp`.
    fn jitney_orc_optimization_level(machine: LLVMTargetMachineRef) -> i32;
}

pub struct MachineBuilder {
    triple: CString,
    machine: Option<TargetMachine>,
}

pub struct Machine {
    /// It serves one thread at a time.
    machine: Mutex<TargetMachine>,
    data_layout: OnceLock<CString>,
    uses_baseline: bool,
}

// SAFETY: a target machine is not tied to a thread, and this one is used only under its lock.
unsafe impl Send for Machine {}
// SAFETY: as above.
unsafe impl Sync for Machine {}

impl Default for MachineBuilder {
    fn default() -> Self {
        MachineBuilder { triple: os::TRIPLE.into(), machine: None }
    }
}

impl MachineBuilder {
    pub fn build(self) -> Result<(CString, Machine)> {
        check_triple(&self.triple)?;
        self.machine.iter().try_for_each(|machine| check_triple(machine.get_triple().as_str()))?;
        let machine = self.machine.map_or_else(|| new_machine(Default::default()), Ok)?;
        // SAFETY: the machine is live.
        let is_unoptimized = unsafe { jitney_orc_optimization_level(machine.as_mut_ptr()) } == 0;
        let uses_baseline = is_unoptimized && std::env::var_os("JITNEY_BASELINE").is_none_or(|value| value != "0");
        Ok((self.triple, Machine { machine: machine.into(), data_layout: OnceLock::new(), uses_baseline }))
    }
}

pub fn check_triple(triple: &CStr) -> Result<()> {
    let (is_ours, host) = (os::runs_here(&triple.to_string_lossy()), os::TRIPLE.to_string_lossy());
    is_ours
        .then_some(())
        .ok_or_else(|| error!(WrongTarget, "code for {} cannot run on {host}", Quoted(triple.to_bytes())))
}

impl Machine {
    pub fn data_layout(&self) -> &CStr {
        self.data_layout.get_or_init(|| lock(&self.machine).get_target_data().get_data_layout().as_str().into())
    }

    /// Generates an object as ORC would: with no verifying, no IR passes and no `available_externally` code.
    pub fn compile(&self, module: &IrModule, is_debugged: bool) -> Result<Vec<u8>> {
        if self.uses_baseline
            && let Some(object) = statistics::count_baseline(baseline::compile(
                module,
                BaselineOptions { is_debugged, uses_available: false },
            ))
        {
            return Ok(object);
        }
        // A fatal error goes to the host's handler, as under ORC: the context may be one that the host goes on using.
        module.run(&|_| {}, |module| match lock(&self.machine).write_to_memory_buffer(module, FileType::Object) {
            Ok(object) => Ok(object.as_slice().to_vec()),
            Err(message) => Err(error!(CompileFailed, "{}", message.to_string_lossy().trim_end())),
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn LLVMOrcJITTargetMachineBuilderDetectHost(out: Out<Option<Box<MachineBuilder>>>) -> LLVMErrorRef {
    out.write(Some(Box::default()));
    std::ptr::null_mut()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMOrcJITTargetMachineBuilderCreateFromTargetMachine(
    machine: LLVMTargetMachineRef,
) -> Box<MachineBuilder> {
    // Another LLVM's machine cannot even be freed. Making the JIT will fail, and say why.
    if check_llvm().is_err() {
        return Box::default();
    }
    // SAFETY: the API's contract.
    let machine = unsafe { TargetMachine::new(machine) };
    Box::new(MachineBuilder { triple: machine.get_triple().as_str().into(), machine: Some(machine) })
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
