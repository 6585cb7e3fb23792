//! Target machines, and the CPU that each function is for.

use std::ffi::{CStr, CString, c_char};
use std::mem::ManuallyDrop;

use inkwell::OptimizationLevel;
use inkwell::attributes::AttributeLoc;
use inkwell::module::Linkage;
use inkwell::targets::{self, InitializationConfig, RelocMode, Target, TargetMachine, TargetTriple};
use inkwell::values::FunctionValue;

use crate::diagnostics::failure;
use crate::interface::{
    Buffer, Callback, CodeModel, Cpu, CpuChoice, HostCpu, MachineFacts, MachineOptions, MachineRef, ModuleRef, Outcome,
};
use crate::module::borrow;

unsafe extern "C" {
    /// In `cpu.cpp`.
    pub fn jitney_llvm_machine_level(machine: MachineRef) -> u8;
    fn jitney_llvm_avoid_global_isel(machine: MachineRef);
}

const CPU: &str = "target-cpu";
const FEATURES: &str = "target-features";

pub extern "C" fn initialize() -> HostCpu {
    let parts = InitializationConfig { disassembler: false, ..InitializationConfig::default() };
    #[cfg(target_arch = "aarch64")]
    Target::initialize_aarch64(&parts);
    #[cfg(target_arch = "x86_64")]
    Target::initialize_x86(&parts);
    HostCpu {
        name: copy_of(&TargetMachine::get_host_cpu_name()),
        features: copy_of(&TargetMachine::get_host_cpu_features()),
    }
}

pub unsafe extern "C" fn create_machine(options: &MachineOptions) -> Outcome<MachineRef> {
    // SAFETY: the interface's contract.
    let text = |text: *const c_char| unsafe { CStr::from_ptr(text) }.to_string_lossy();
    let relocation = if options.is_position_independent { RelocMode::PIC } else { RelocMode::Static };
    let model = match options.code_model {
        CodeModel::Small => targets::CodeModel::Small,
        // There it has none, and would end the process.
        CodeModel::Medium if cfg!(target_arch = "aarch64") => targets::CodeModel::Large,
        CodeModel::Medium => targets::CodeModel::Medium,
        CodeModel::Large => targets::CodeModel::Large,
    };
    let level = match options.level {
        0 => OptimizationLevel::None,
        1 => OptimizationLevel::Less,
        2 => OptimizationLevel::Default,
        _ => OptimizationLevel::Aggressive,
    };
    let triple = TargetTriple::create(&text(options.triple));
    let target = match Target::from_triple(&triple) {
        Ok(target) => target,
        Err(message) => return Outcome::Failed(failure(&message.to_string_lossy())),
    };
    match target.create_target_machine(&triple, &text(options.cpu), &text(options.features), level, relocation, model) {
        Some(machine) => {
            let machine = ManuallyDrop::new(machine).as_mut_ptr().cast();
            // SAFETY: it is live.
            unsafe { jitney_llvm_avoid_global_isel(machine) };
            Outcome::Done(machine)
        }
        None => Outcome::Failed(failure("it has no such target machine")),
    }
}

pub unsafe extern "C" fn describe_machine(raw: MachineRef) -> MachineFacts {
    // SAFETY: the interface's contract, and the wrapper is kept from disposing of the machine.
    let (machine, level) =
        unsafe { (ManuallyDrop::new(TargetMachine::new(raw.cast())), jitney_llvm_machine_level(raw)) };
    MachineFacts {
        triple: copy_of(machine.get_triple().as_str()),
        data_layout: copy_of(machine.get_target_data().get_data_layout().as_str()),
        level,
    }
}

pub unsafe extern "C" fn dispose_machine(machine: MachineRef) {
    // SAFETY: the interface's contract.
    drop(unsafe { TargetMachine::new(machine.cast()) });
}

pub unsafe extern "C" fn set_cpu(module: ModuleRef, choice: &CpuChoice) {
    // SAFETY: the interface's contract.
    let module = unsafe { borrow(module) };
    let cpu = choice.cpu.get();
    for function in module.get_functions().filter(|function| function.count_basic_blocks() > 0) {
        let set = |key, value: &[u8]| {
            let attribute = module.get_context().create_string_attribute(key, &String::from_utf8_lossy(value));
            function.add_attribute(AttributeLoc::Function, attribute);
        };
        let own_features = attribute(function, FEATURES);
        let present = match &own_features {
            Some(features) => features.to_bytes(),
            None if cpu.is_empty() && attribute(function, CPU).is_none() => choice.host_features.get(),
            None => b"",
        };
        let mut parts = vec![choice.implied.get(), present, choice.changes.get()];
        parts.retain(|part| !part.is_empty());
        set(FEATURES, &parts.join(&b','));
        if !cpu.is_empty() {
            set(CPU, cpu);
            function.remove_string_attribute(AttributeLoc::Function, "tune-cpu");
        }
    }
}

pub unsafe extern "C" fn for_each_cpu(module: ModuleRef, mut show: Callback<Cpu>) {
    let pointer_to = |text: &Option<CString>| text.as_deref().map_or(std::ptr::null(), CStr::as_ptr);
    // SAFETY: the interface's contract.
    let module = unsafe { borrow(module) };
    for function in module.get_functions() {
        if function.count_basic_blocks() > 0 && function.get_linkage() != Linkage::AvailableExternally {
            let (name, features) = (attribute(function, CPU), attribute(function, FEATURES));
            show.call(Cpu { name: pointer_to(&name), features: pointer_to(&features) });
        }
    }
}

fn attribute(function: FunctionValue, key: &str) -> Option<CString> {
    Some(function.get_string_attribute(AttributeLoc::Function, key)?.get_string_value().into())
}

fn copy_of(text: &CStr) -> Buffer {
    Buffer::new(Vec::from(text.to_bytes()))
}
