//! Which features each function gets.
//!
//! LLVM starts from a CPU and applies a list of changes. Each is the function's own, `target-cpu` and `target-features`, or
//! else the target machine's. Jitney's options edit those attributes as `llvm/cpu.rs` does for LLVM.

use std::ffi::CStr;

use super::{Changes, Features, cpus};
use crate::ir::{Attributes, GlobalKind, Module};
use crate::os::CPU_FEATURES;

/// What a module is compiled for. The default is this machine, or on any other the base instruction set.
#[derive(Clone, Copy, Default)]
pub struct Target {
    /// A target machine's CPU and its changes. This machine's are found only if they are needed.
    machine: Option<(Features, Changes)>,
    choice: Option<Choice>,
    /// Whether `llvm.fmuladd` is a product and a sum on any CPU.
    pub never_fuses: bool,
    /// That of the LLVM whose code this code may call.
    pub llvm_major: Option<u32>,
}

/// What the options say.
#[derive(Clone, Copy)]
struct Choice {
    /// In place of each function's own.
    cpu: Option<Features>,
    /// After each function's own.
    changes: Changes,
}

impl Target {
    /// With a host's target machine in place of this one.
    pub fn on_machine(self, cpu: &[u8], changes: &[u8]) -> Target {
        let cpu = cpus::named(if cpu.is_empty() { b"generic" } else { cpu }).unwrap_or_default();
        Target { machine: Some((cpu, Changes::parse(changes))), ..self }
    }

    /// This machine, with a choice of CPU or of features, or neither. There is none if only LLVM may know a name.
    pub fn chosen(cpu: Option<&CStr>, changes: Option<&CStr>) -> Option<Target> {
        let cpu = match cpu {
            Some(name) if name == c"native" => Some(cpus::native()),
            Some(name) => Some(cpus::named(name.to_bytes())?),
            None => None,
        };
        let list = changes.unwrap_or_default().to_bytes();
        let is_known = list.is_empty() || list.split(|&byte| byte == b',').all(|it| Changes::parse_one(it).is_some());
        is_known.then(|| Target { choice: Some(Choice { cpu, changes: Changes::parse(list) }), ..Target::default() })
    }

    /// Those of a function with these attributes.
    pub fn features(&self, module: &Module, list: Attributes) -> Features {
        let text = |key| module.attributes.text(list, key);
        let cpu_named = |key| text(key).map(|name| cpus::named(name).unwrap_or_default());
        let (chosen_cpu, own_cpu) = (self.choice.and_then(|choice| choice.cpu), cpu_named("target-cpu"));
        let mut features = chosen_cpu.or(own_cpu).unwrap_or_else(|| self.machine().0);
        if let (None, Some(tuned_for)) = (chosen_cpu, cpu_named("tune-cpu")) {
            let tuning = Features::PREFERS_256_BITS;
            features = if tuned_for.has(tuning) { features | tuning } else { features.without(tuning) };
        }
        features = match text("target-features") {
            Some(own) => Changes::parse(own).apply(features),
            None if self.choice.is_some() && chosen_cpu.or(own_cpu).is_some() => features,
            None => self.machine().1.apply(features),
        };
        features = self.choice.map_or(features, |choice| choice.changes.apply(features));

        let width = |key| str::from_utf8(text(key)?).ok()?.parse::<u32>().ok();
        if self.has_wide_registers(features, width("prefer-vector-width"), width("min-legal-vector-width")) {
            features = features | Features::ZMM;
        }
        if !self.never_fuses && (features.has(Features::FMA) || features.has(Features::FMA4)) {
            features = features | Features::FUSED_MULADD;
        }
        features
    }

    /// Those of [`CPU_FEATURES`] that a module's code may use unasked. Where some functions have more than others, as with
    /// C's `target` attribute, the program is taken to check before it calls them.
    pub fn needed_features(&self, module: &Module) -> Vec<&'static CStr> {
        let functions = module.globals_of(GlobalKind::Function).filter(|&id| module[id].is_own());
        let lists: hashbrown::HashSet<Attributes> = functions.map(|id| module[id].attributes).collect();
        let is_chosen = self.choice.is_some_and(|choice| choice.cpu.is_some());
        let common_to = |names_cpu: bool| {
            let is_meant = |&list: &_| (is_chosen || module.attributes.text(list, "target-cpu").is_some()) == names_cpu;
            let sets = lists.iter().copied().filter(is_meant).map(|list| self.features(module, list));
            sets.reduce(|all, set| Features(all.0 & set.0)).unwrap_or_default()
        };
        let needed = common_to(true) | common_to(false);
        let names = CPU_FEATURES.iter().map(|feature| feature.name);
        names.filter(|name| Features::named(name.to_bytes()).is_some_and(|it| needed.has(it))).collect()
    }

    fn machine(&self) -> (Features, Changes) {
        self.machine.unwrap_or_else(|| {
            // LLVM lists every feature of this machine with one sign or the other, but none of its tuning.
            let (native, tuning) = (cpus::native(), Features::PREFERS_256_BITS);
            (native, Changes { removed: Features(!0).without(tuning), added: native.without(tuning) })
        })
    }

    /// A function that prefers narrow vectors, and says that it needs no wide ones, does without the registers.
    fn has_wide_registers(&self, features: Features, preferred: Option<u32>, needed: Option<u32>) -> bool {
        let prefers_narrow = match preferred {
            None | Some(0) => features.has(Features::PREFERS_256_BITS),
            Some(width) => width < 512,
        };
        let does_without = features.has(Features::AVX512VL) && prefers_narrow && needed.is_some_and(|it| it <= 256);
        let exist = features.has(Features::EVEX512) || !matches!(self.llvm_major, Some(18..=21));
        features.has(Features::AVX512F) && exist && !does_without
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{ReadOptions, Reader};

    fn features(target: Target, attributes: &str) -> Features {
        let text = format!("define void @f() {attributes} {{\n ret void\n}}");
        let module = Reader::from_bytes(text.as_bytes().into(), ReadOptions::default()).unwrap().module;
        target.features(&module, module[module.find(b"f").unwrap()].attributes)
    }

    #[test]
    fn each_attribute_replaces_its_half_of_the_machine() {
        let machine = Target::default().on_machine(b"nehalem", b"+bmi");
        let has = |attributes| {
            [Features::POPCNT, Features::BMI, Features::LZCNT].map(|it| features(machine, attributes).has(it))
        };
        assert_eq!(has(""), [true, true, false]);
        assert_eq!(has(r#""target-cpu"="x86-64""#), [false, true, false]);
        assert_eq!(has(r#""target-features"="+lzcnt""#), [true, false, true]);
    }

    #[test]
    fn wide_registers_depend_on_tuning_and_need() {
        let has =
            |attributes: &str| features(Target::default().on_machine(b"x86-64-v4", b""), attributes).has(Features::ZMM);
        assert!(has(""));
        assert!(!has(r#""min-legal-vector-width"="256""#));
        assert!(has(r#""min-legal-vector-width"="512""#));
        assert!(has(r#""min-legal-vector-width"="0" "tune-cpu"="generic""#));
        assert!(has(r#""min-legal-vector-width"="0" "prefer-vector-width"="512""#));
        assert!(has(r#""min-legal-vector-width"="0" "target-features"="-avx512vl""#));
        assert!(!has(r#""target-features"="-fma""#));
    }
}
