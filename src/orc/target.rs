//! What a JIT compiles with: the host's own target machine, or one for this CPU.

use std::ffi::{CStr, CString, c_char, c_void};

use jitney::compile::HostMachine;
use jitney::compile::llvm::TargetMachine;
use jitney::error::{Quoted, Result, error};
use jitney::os;

use crate::host::{self, LLVMCreateMessage, LLVMErrorRef};
use crate::{Out, Text};

pub struct MachineBuilder {
    triple: CString,
    machine: Option<TargetMachine>,
    /// The name and the features of that machine's CPU.
    cpu: Option<[CString; 2]>,
}

pub struct Machine {
    pub compiler: HostMachine,
    pub data_layout: CString,
}

impl Default for MachineBuilder {
    fn default() -> Self {
        MachineBuilder { triple: host::triple().into(), machine: None, cpu: None }
    }
}

impl MachineBuilder {
    pub fn build(self) -> Result<(CString, Machine)> {
        check_triple(&self.triple)?;
        let machine = self.machine.map_or_else(|| TargetMachine::new(&Default::default()), Ok)?;
        let description = machine.describe();
        check_triple(&description.triple)?;
        let compiler = HostMachine::new(machine, self.cpu);
        Ok((self.triple, Machine { compiler, data_layout: description.data_layout }))
    }
}

pub fn check_triple(triple: &CStr) -> Result<()> {
    if os::runs_here(&triple.to_string_lossy()) {
        return Ok(());
    }
    let host = os::TRIPLE.to_string_lossy();
    Err(error!(WrongTarget, "code for {} cannot run on {host}", Quoted(triple.to_bytes())))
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
    // SAFETY: the API's contract. Each of the two gives a message.
    let (cpu, machine) = unsafe {
        let cpu = [host::LLVMGetTargetMachineCPU(machine), host::LLVMGetTargetMachineFeatureString(machine)];
        (cpu.map(|text| host::take_message(text)), TargetMachine::from_raw(machine))
    };
    Box::new(MachineBuilder { triple: machine.describe().triple, machine: Some(machine), cpu: Some(cpu) })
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
