//! The host as an LLVM target.

use std::ffi::{CStr, CString};
use std::sync::OnceLock;

use super::interface::{self, Buffer, Bytes, Callback, MachineOptions, MachineRef, Outcome, Output};
use super::{IrModule, backend, load};
use crate::compile::{CodeModel, OptimizationLevel, Relocation, Target};
use crate::error::{Quoted, Result, error};
use crate::os;

/// Describes this machine. The first call loads LLVM, so sessions that link only objects never pay for it.
pub fn host_target() -> Result<&'static Target> {
    static TARGET: OnceLock<Result<Target>> = OnceLock::new();
    let backend = load()?;
    let describe = || {
        // SAFETY: no preconditions.
        let host = unsafe { (backend.initialize)() };
        let (cpu, features) = (c_string(&host.name), host_features(&host.features));
        let mut target = Target { cpu, features, data_layout: CString::default() };
        let kind = MachineKind { level: OptimizationLevel::O0, ..MachineKind::default() };
        target.data_layout = TargetMachine::for_target(&target, &kind)?.describe().data_layout;
        Ok(target)
    };
    TARGET.get_or_init(describe).as_ref().map_err(Clone::clone)
}

/// That of the LLVM in use, or the usual one if none is installed.
pub fn data_layout() -> Result<&'static CStr> {
    if super::expected_major().is_some() { Ok(&host_target()?.data_layout) } else { Ok(os::DATA_LAYOUT) }
}

/// On AArch64 LLVM lists only a few, and takes the rest from the CPU's name, though a virtual machine may hide them.
fn host_features(listed: &Buffer) -> CString {
    if os::Arch::HOST != os::Arch::AArch64 {
        return c_string(listed);
    }
    // Taking one away takes those that imply it too, so that comes last.
    let changes = [("+", true), ("-", false)].into_iter().flat_map(|(sign, is_present)| {
        let chosen = os::CPU_FEATURES.iter().filter(move |feature| (feature.is_present)() == is_present);
        chosen.map(move |feature| format!("{sign}{}", feature.name.to_string_lossy()))
    });
    CString::new(Vec::from_iter(["+neon".into()].into_iter().chain(changes)).join(",")).unwrap_or_default()
}

fn c_string(text: &Buffer) -> CString {
    CString::new(text.get()).unwrap_or_default()
}

/// What target machines differ in.
#[derive(Clone, PartialEq, Eq, Default)]
pub struct MachineKind {
    pub(super) level: OptimizationLevel,
    pub(super) relocation: Relocation,
    pub(super) code_model: CodeModel,
    /// A name and features, in place of this machine's.
    pub(super) cpu: Option<[CString; 2]>,
}

/// LLVM's code generator, with its settings.
pub struct TargetMachine(MachineRef);

// SAFETY: it is not tied to a thread. It is not `Sync`, since it serves one at a time.
unsafe impl Send for TargetMachine {}

/// What a target machine was made for.
#[allow(missing_docs)]
pub struct MachineDescription {
    pub triple: CString,
    pub data_layout: CString,
    pub level: OptimizationLevel,
}

impl TargetMachine {
    /// One for this system.
    pub fn new(kind: &MachineKind) -> Result<TargetMachine> {
        TargetMachine::for_target(host_target()?, kind)
    }

    /// Takes over an `LLVMTargetMachineRef`.
    ///
    /// # Safety
    /// It is of the back end's LLVM, which is loaded, and the caller gives it up.
    pub unsafe fn from_raw(raw: MachineRef) -> TargetMachine {
        TargetMachine(raw)
    }

    fn for_target(target: &Target, kind: &MachineKind) -> Result<TargetMachine> {
        let [cpu, features] = kind.cpu.as_ref().map_or([&target.cpu, &target.features], |it| it.each_ref());
        let options = MachineOptions {
            triple: os::TRIPLE.as_ptr(),
            cpu: cpu.as_ptr(),
            features: features.as_ptr(),
            level: kind.level as u8,
            is_position_independent: kind.relocation == Relocation::Pic,
            code_model: match kind.code_model {
                CodeModel::Small => interface::CodeModel::Small,
                CodeModel::Medium => interface::CodeModel::Medium,
                CodeModel::Large => interface::CodeModel::Large,
            },
        };
        // SAFETY: the options hold C strings, and the back end is initialized.
        match unsafe { (backend().create_machine)(&options) } {
            Outcome::Done(raw) => Ok(TargetMachine(raw)),
            Outcome::Failed(failure) => {
                let (cpu, cause) = (cpu.to_string_lossy(), String::from_utf8_lossy(failure.message.get()));
                Err(error!(Internal, "LLVM cannot generate code for the CPU {cpu}: {cause}"))
            }
        }
    }

    pub(super) fn raw(&self) -> MachineRef {
        self.0
    }

    /// Asks LLVM about it.
    pub fn describe(&self) -> MachineDescription {
        // SAFETY: it is live.
        let facts = unsafe { (backend().describe_machine)(self.0) };
        MachineDescription {
            triple: c_string(&facts.triple),
            data_layout: c_string(&facts.data_layout),
            level: u32::from(facts.level).try_into().unwrap_or_default(),
        }
    }

    /// Generates an object from a module just as it is. A fatal error goes to the host's handler, as under ORC, since the
    /// context may be one that the host goes on using.
    pub fn emit_unchanged(&self, module: &IrModule) -> Result<Vec<u8>> {
        let mut ignore = |_: Bytes| {};
        // SAFETY: both are live, and the module is locked.
        let outcome = module
            .with_raw(|its| unsafe { (backend().emit)(its, self.0, Output::OrcObject, Callback::new(&mut ignore)) });
        let object = module.context().check(outcome).map_err(|message| error!(CompileFailed, "{message}"))?;
        Ok(object.get().to_vec())
    }
}

impl Drop for TargetMachine {
    fn drop(&mut self) {
        // SAFETY: it is ours.
        unsafe { (backend().dispose_machine)(self.0) };
    }
}

impl IrModule {
    /// Gives it the host's triple and data layout, unless it was made for something else.
    pub(super) fn retargeted(self) -> Result<IrModule> {
        let host_layout = &host_target()?.data_layout;
        self.with_facts(|facts| check_target(facts.triple.get(), facts.data_layout.get()))?;
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { (backend().set_target)(module, os::TRIPLE.as_ptr(), host_layout.as_ptr()) });
        Ok(self)
    }

    /// Gives it a data layout if it has none. Fails if it has another.
    pub fn require_data_layout(&self, ours: &CStr) -> Result<()> {
        let theirs = self.with_facts(|facts| CString::new(facts.data_layout.get()).unwrap_or_default());
        if theirs.is_empty() {
            // SAFETY: the module is live and locked.
            self.with_raw(|module| unsafe { (backend().set_target)(module, std::ptr::null(), ours.as_ptr()) });
        } else if *theirs != *ours {
            return Err(error!(WrongTarget, "incompatible data layouts: {theirs:?} (module) vs {ours:?} (jit)"));
        }
        Ok(())
    }
}

/// Fails if IR with this triple and this data layout was made for another machine.
pub fn check_target(triple: &[u8], layout: &[u8]) -> Result<()> {
    check_target_of(os::Arch::HOST, triple, layout)
}

/// The same for a machine with this CPU.
pub fn check_target_of(arch: os::Arch, triple: &[u8], layout: &[u8]) -> Result<()> {
    // The second is llvmlite's way to name no target.
    let is_for_any = matches!(triple, b"" | b"unknown-unknown-unknown");
    if !is_for_any && os::Arch::of_triple(&String::from_utf8_lossy(triple)) != Some(arch) {
        return Err(error!(WrongTarget, "IR for {} cannot run on {arch}", Quoted(triple)));
    }
    let (layout, host_layout) = (String::from_utf8_lossy(layout), arch.data_layout().to_string_lossy());
    if !layout.is_empty() && essentials(&layout) != essentials(&host_layout) {
        return Err(error!(WrongTarget, "the IR's data layout '{layout}' is not this machine's, '{host_layout}'"));
    }
    Ok(())
}

/// The parts of a data layout that every LLVM version spells alike for one target, and that say where data goes.
fn essentials(layout: &str) -> Vec<&str> {
    let varies = |part: &&str| ["p27", "i128", "m:e", "n", "S", "F"].iter().any(|prefix| part.starts_with(prefix));
    let mut parts: Vec<&str> = layout.split('-').filter(|part| !varies(part)).collect();
    parts.sort_unstable();
    parts
}
