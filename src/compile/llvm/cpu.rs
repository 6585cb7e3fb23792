//! Which CPU a module is for. A function's attributes prevail over the target machine, so they say it all, and one
//! machine for each optimization level serves every module.

use std::ffi::{CStr, CString, c_char};

use hashbrown::HashSet;

use super::interface::{Bytes, Callback, Cpu, CpuChoice};
use super::{IrModule, backend, host_target};
use crate::error::{Quoted, Result, error};
use crate::os::{Arch, CPU_FEATURES};

impl IrModule {
    /// Makes every function one for a CPU, or for "native", and then changes its features. One that names a CPU but no
    /// features would otherwise get the host's.
    pub fn choose_cpu(&self, cpu: Option<&CStr>, changes: Option<&CStr>) -> Result<()> {
        let host = host_target()?;
        let changes = changes.unwrap_or_default().to_string_lossy();
        let host_features = host.features.to_string_lossy();
        check_changes(&changes, &host_features)?;
        let (cpu, implied) = match cpu {
            Some(name) if name == c"native" => (Some(&*host.cpu), &*host_features),
            Some(name) if name == c"generic" && Arch::HOST == Arch::X86_64 => (Some(c"x86-64"), ""),
            // SAFETY: it is a C string.
            Some(name) if !unsafe { (backend().knows_cpu)(name.as_ptr()) } => {
                return Err(error!(InvalidArgument, "LLVM knows no 64-bit CPU named {}", Quoted(name.to_bytes())));
            }
            _ => (cpu, ""),
        };
        let choice = CpuChoice {
            cpu: Bytes::new(cpu.unwrap_or_default().to_bytes()),
            implied: Bytes::new(implied.as_bytes()),
            changes: Bytes::new(changes.as_bytes()),
            host_features: Bytes::new(host_features.as_bytes()),
        };
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { (backend().set_cpu)(module, &choice) });
        Ok(())
    }

    /// Those of [`CPU_FEATURES`] that its code may use unasked, after [`IrModule::choose_cpu`]. Where some functions have
    /// more than others, as with C's `target` attribute, the program is taken to check before it calls them.
    pub fn needed_features(&self) -> Result<Vec<&'static CStr>> {
        let host = host_target()?;
        let mut choices = HashSet::new();
        // SAFETY: each is null or a C string.
        let copy = |text: *const c_char| (!text.is_null()).then(|| CString::from(unsafe { CStr::from_ptr(text) }));
        let mut keep = |cpu: Cpu| _ = choices.insert((copy(cpu.name), copy(cpu.features)));
        // SAFETY: the module is live and locked.
        self.with_raw(|module| unsafe { (backend().for_each_cpu)(module, Callback::new(&mut keep)) });
        let (mut chosen, mut inherited) = (Vec::new(), Vec::new());
        for (cpu, features) in &choices {
            let list = if cpu.is_some() { &mut chosen } else { &mut inherited };
            list.push(features_of(cpu.as_ref().unwrap_or(&host.cpu), features.as_ref().unwrap_or(&host.features)));
        }
        let all_have = |list: &[Vec<bool>], index: usize| !list.is_empty() && list.iter().all(|has| has[index]);
        let needed = (0..CPU_FEATURES.len()).filter(|&index| all_have(&chosen, index) || all_have(&inherited, index));
        Ok(needed.map(|index| CPU_FEATURES[index].name).collect())
    }
}

fn features_of(cpu: &CStr, changes: &CStr) -> Vec<bool> {
    let names: Vec<_> = CPU_FEATURES.iter().map(|feature| feature.name.as_ptr()).collect();
    let mut results = vec![false; names.len()];
    // SAFETY: the strings are C's, and there is a result for each name.
    unsafe {
        (backend().test_features)(cpu.as_ptr(), changes.as_ptr(), names.as_ptr(), names.len(), results.as_mut_ptr());
    }
    results
}

/// LLVM prints a warning for a feature that it does not know, and aborts without `64bit`. It lists every feature for
/// the host, with one sign or the other.
fn check_changes(changes: &str, host_features: &str) -> Result<()> {
    let is_known = |name| name != "64bit" && host_features.split(',').any(|known| known.get(1..) == Some(name));
    match changes.split_terminator(',').find(|change| !change.strip_prefix(['+', '-']).is_some_and(is_known)) {
        Some(change) => {
            Err(error!(InvalidArgument, "{} is no change of a CPU feature, like '+avx2'", Quoted(change.as_bytes())))
        }
        None => Ok(()),
    }
}
