//! The host as an LLVM target.

use std::ffi::CString;
use std::sync::OnceLock;

use inkwell::module::Module;
use inkwell::targets::{self, InitializationConfig, RelocMode, TargetData, TargetMachine, TargetTriple};

use crate::compile::{CodeModel, OptimizationLevel, Relocation, Target};
use crate::error::{Quoted, Result, error};
use crate::os;

/// Describes this machine. LLVM is not touched until the first call, so sessions that link only objects never pay.
pub fn host_target() -> Result<&'static Target> {
    static TARGET: OnceLock<Result<Target>> = OnceLock::new();
    let describe = || {
        let parts = InitializationConfig { disassembler: false, ..InitializationConfig::default() };
        targets::Target::initialize_native(&parts).map_err(|cause| error!(Internal, "{cause}"))?;
        let (cpu, features) = (TargetMachine::get_host_cpu_name(), TargetMachine::get_host_cpu_features());
        let mut target = Target { cpu: (*cpu).into(), features: (*features).into(), data_layout: CString::default() };
        let machine = machine_for(&target, (OptimizationLevel::O0, Default::default(), Default::default()))?;
        target.data_layout = machine.get_target_data().get_data_layout().as_str().into();
        Ok(target)
    };
    TARGET.get_or_init(describe).as_ref().map_err(Clone::clone)
}

/// What target machines differ in.
pub type MachineKind = (OptimizationLevel, Relocation, CodeModel);

/// A target machine for this CPU.
pub fn new_machine(kind: MachineKind) -> Result<TargetMachine> {
    machine_for(host_target()?, kind)
}

fn machine_for(target: &Target, (level, relocation, model): MachineKind) -> Result<TargetMachine> {
    let relocation = if relocation == Relocation::Pic { RelocMode::PIC } else { RelocMode::Static };
    let model = match model {
        CodeModel::Small => targets::CodeModel::Small,
        CodeModel::Medium => targets::CodeModel::Medium,
        CodeModel::Large => targets::CodeModel::Large,
    };
    let level = match level {
        OptimizationLevel::O0 => inkwell::OptimizationLevel::None,
        OptimizationLevel::O1 => inkwell::OptimizationLevel::Less,
        OptimizationLevel::O2 => inkwell::OptimizationLevel::Default,
        OptimizationLevel::O3 => inkwell::OptimizationLevel::Aggressive,
    };
    let (triple, cpu, features) = (host_triple(), target.cpu.to_string_lossy(), target.features.to_string_lossy());
    (targets::Target::from_triple(&triple).ok())
        .and_then(|llvm| llvm.create_target_machine(&triple, &cpu, &features, level, relocation, model))
        .ok_or_else(|| error!(Internal, "LLVM cannot generate code for this machine's CPU, {cpu}"))
}

fn host_triple() -> TargetTriple {
    TargetTriple::create(&os::TRIPLE.to_string_lossy())
}

/// Gives a module the host's triple and data layout, unless it was made for something else.
pub fn retarget(module: &Module) -> Result<()> {
    let (triple, host) = (module.get_triple(), os::TRIPLE.to_string_lossy());
    if !triple.as_str().is_empty() && !os::runs_here(&triple.as_str().to_string_lossy()) {
        return Err(error!(WrongTarget, "IR for {} cannot run on {host}", Quoted(triple.as_str().to_bytes())));
    }
    let layout = module.get_data_layout().as_str().to_string_lossy().into_owned();
    let host_layout = host_target()?.data_layout.to_string_lossy();
    if !layout.is_empty() && essentials(&layout) != essentials(&host_layout) {
        return Err(error!(WrongTarget, "the IR's data layout '{layout}' is not this machine's, '{host_layout}'"));
    }
    module.set_triple(&host_triple());
    module.set_data_layout(&TargetData::create(&host_layout).get_data_layout());
    Ok(())
}

/// The parts of a data layout that every LLVM version spells alike for one target, and that say where data goes.
fn essentials(layout: &str) -> Vec<&str> {
    let varies = |part: &&str| ["p27", "i128", "m:e", "n", "S", "F"].iter().any(|prefix| part.starts_with(prefix));
    let mut parts: Vec<&str> = layout.split('-').filter(|part| !varies(part)).collect();
    parts.sort_unstable();
    parts
}
