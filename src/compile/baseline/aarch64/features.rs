//! What code may use beyond ARMv8.0, and what it has to do for hardening.
//!
//! No feature bears on how arguments are passed. So one that is overlooked only costs speed, and few are known here.

use std::ffi::CStr;

use crate::ir::{Attributes, GlobalKind, Module};

/// Those of one function.
#[derive(Clone, Copy, Default)]
pub struct Features {
    /// The atomic instructions of ARMv8.1.
    pub has_lse: bool,
    /// Arithmetic on `half`, with which `llvm.fmuladd` rounds once for that too.
    pub has_halves: bool,
    pub fuses: bool,
    pub marks_branch_targets: bool,
    pub signs_returns: bool,
}

/// What a CPU or a list of features says of LSE and of `half`, where it says anything.
#[derive(Clone, Copy, Default)]
struct Changes([Option<bool>; 2]);

/// What a module is compiled for. The default is this machine, or on any other ARMv8.0.
#[derive(Clone, Copy, Default)]
pub struct Target {
    /// A host's target machine, in place of this one.
    machine: Option<Changes>,
    /// What the options say: in place of each function's CPU, and after its features.
    cpu: Changes,
    changes: Changes,
    pub never_fuses: bool,
}

impl Changes {
    fn of_cpu(name: &[u8]) -> Option<Changes> {
        let has_both = match name {
            b"native" => return Changes::native(),
            b"generic" | b"cortex-a53" | b"cortex-a57" | b"cortex-a72" => false,
            b"cortex-a55" | b"cortex-a76" | b"cortex-a78" | b"ampere1" | b"a64fx" | b"grace" => true,
            b"neoverse-n1" | b"neoverse-n2" | b"neoverse-n3" | b"neoverse-v1" | b"neoverse-v2" | b"neoverse-v3" => true,
            _ => return None,
        };
        Some(Changes([Some(has_both); 2]))
    }

    #[cfg(target_arch = "aarch64")]
    fn native() -> Option<Changes> {
        use std::arch::is_aarch64_feature_detected;
        Some(Changes([Some(is_aarch64_feature_detected!("lse")), Some(is_aarch64_feature_detected!("fp16"))]))
    }

    #[cfg(not(target_arch = "aarch64"))]
    fn native() -> Option<Changes> {
        None
    }

    /// A feature that is not known here is passed over.
    fn parse(list: &[u8]) -> Changes {
        list.split(|&byte| byte == b',').filter_map(Changes::parse_one).fold(Changes::default(), Changes::then)
    }

    fn parse_one(change: &[u8]) -> Option<Changes> {
        let (&sign @ (b'+' | b'-'), name) = change.split_first()? else { return None };
        match name {
            b"lse" => Some(Changes([Some(sign == b'+'), None])),
            b"fullfp16" => Some(Changes([None, Some(sign == b'+')])),
            _ => None,
        }
    }

    fn then(self, later: Changes) -> Changes {
        Changes([0, 1].map(|index| later.0[index].or(self.0[index])))
    }
}

impl Target {
    /// There is none if only LLVM may know a name.
    pub fn chosen(cpu: Option<&CStr>, changes: Option<&CStr>) -> Option<Target> {
        let cpu = cpu.map_or(Some(Changes::default()), |name| Changes::of_cpu(name.to_bytes()))?;
        let list = changes.unwrap_or_default().to_bytes();
        let is_known = list.is_empty() || list.split(|&byte| byte == b',').all(|it| Changes::parse_one(it).is_some());
        is_known.then(|| Target { cpu, changes: Changes::parse(list), ..Target::default() })
    }

    pub fn on_machine(self, cpu: &[u8], changes: &[u8]) -> Target {
        Target { machine: Some(Changes::of_cpu(cpu).unwrap_or_default().then(Changes::parse(changes))), ..self }
    }

    /// Those of a function with these attributes.
    pub fn features(&self, module: &Module, list: Attributes) -> Features {
        let (text, has_flag) = (|key| module.attributes.text(list, key), |name: &[u8]| module.flags.contains(name));
        let own_cpu = match text("target-cpu") {
            Some(name) => Changes::of_cpu(name),
            None => self.machine.or_else(Changes::native),
        };
        let own = Changes::parse(text("target-features").unwrap_or_default());
        let all = own_cpu.unwrap_or_default().then(self.cpu).then(own).then(self.changes);
        let [has_lse, has_halves] = all.0.map(|it| it == Some(true));
        Features {
            has_lse,
            has_halves,
            fuses: !self.never_fuses,
            marks_branch_targets: text("branch-target-enforcement")
                .map_or(has_flag(b"branch-target-enforcement"), |it| it != b"false"),
            signs_returns: text("sign-return-address").map_or(has_flag(b"sign-return-address"), |it| it != b"none"),
        }
    }

    /// Where only some functions have a feature, the program is taken to check before it calls them.
    pub fn needed_features(&self, module: &Module) -> Vec<&'static CStr> {
        let functions = module.globals_of(GlobalKind::Function).filter(|&id| module[id].is_own());
        let lists: hashbrown::HashSet<Attributes> = functions.map(|id| module[id].attributes).collect();
        let needs_lse = !lists.is_empty() && lists.iter().all(|&list| self.features(module, list).has_lse);
        Vec::from_iter(needs_lse.then_some(c"lse"))
    }
}

pub fn allows_feature(feature: &[u8]) -> bool {
    let changes_code =
        [&b"+reserve-"[..], b"+call-saved-", b"+harden-", b"+tpidr", b"+fix-", b"+execute-only", b"+tagged-globals"];
    !matches!(feature, b"-neon" | b"-fp-armv8" | b"+strict-align")
        && !changes_code.iter().any(|it| feature.starts_with(it))
}
