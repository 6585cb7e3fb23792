//! Takes a module's IR to an object with the compiler that its settings choose.

use std::ffi::CString;
use std::sync::Mutex;

use indexmap::IndexMap;

use super::materialization::{Materialization, Materializer};
use super::{Phase, Session};
use crate::compile::{BaselineOptions, CompilerKind, Controls, IrModule, OptimizationLevel, Settings, baseline};
use crate::error::{Result, error};
use crate::os::lock;

/// IR that is yet to be compiled.
pub struct IrSource {
    /// The IR.
    pub module: IrModule,
    /// What is tiered counts here as LLVM's.
    pub settings: Settings,
    /// For LLVM.
    pub controls: Controls,
    /// Others go on using the module, so it must not be changed.
    pub is_shared: bool,
}

/// What became of the modules that the baseline compiler was given.
#[derive(Default)]
pub(super) struct BaselineRecord {
    pub compiled: u64,
    pub fallbacks: u64,
    /// How many it refused for each construct. An entry is never removed, since hosts hold its text.
    reasons: IndexMap<CString, u64>,
}

pub(super) type SharedRecord = Mutex<BaselineRecord>;

impl Materializer for IrSource {
    fn materialize(self: Box<Self>, session: &Session, materialization: Materialization) {
        session
            .deliver(materialization, self.compile(session).and_then(|bytes| session.read_object(|| Ok(bytes.into()))));
    }
}

impl IrSource {
    /// Makes its object.
    pub fn compile(self, session: &Session) -> Result<Vec<u8>> {
        let IrSource {
            module,
            settings: Settings { compiler, allows_fallback, mut level, runs_passes, .. },
            controls,
            is_shared,
        } = self;
        if compiler == CompilerKind::Baseline {
            let options = BaselineOptions { is_debugged: session.is_debugged(), uses_available: true };
            match session.clocks.time(Phase::GenerateCode, || baseline::compile(&module, options)) {
                Ok(object) => {
                    lock(&session.baseline).compiled += 1;
                    controls.on_object.iter().for_each(|hook| hook(&object));
                    return Ok(object);
                }
                Err(refusal) if !allows_fallback => return Err(error!(Unsupported, "{refusal}")),
                Err(refusal) => lock(&session.baseline).add_fallback(&refusal.construct),
            }
            // Whoever chose the baseline compiler wants the code soon.
            level = OptimizationLevel::O0;
        }
        let module = if is_shared { module.private_copy()? } else { module.expendable()? };
        if runs_passes {
            session.optimize(&module, level, &controls)?;
        }
        session.emit(&module, level, &controls)
    }
}

impl BaselineRecord {
    fn add_fallback(&mut self, construct: &str) {
        const MOST_REASONS: usize = 256;
        let reason = CString::new(construct)
            .ok()
            .filter(|it| self.reasons.len() < MOST_REASONS || self.reasons.contains_key(it));
        *self.reasons.entry(reason.unwrap_or_else(|| c"other constructs".into())).or_default() += 1;
        self.fallbacks += 1;
    }
}

impl Session {
    /// Runs LLVM's standard passes.
    pub fn optimize(&self, module: &IrModule, level: OptimizationLevel, controls: &Controls) -> Result<()> {
        let passes = || match level {
            // The dead side of such a branch may name what exists nowhere.
            OptimizationLevel::O0 if module.may_branch_on_constants() => {
                "default<O0>,function(lower-expect,lower-constant-intrinsics,sccp)".to_owned()
            }
            _ => format!("default<{level:?}>"),
        };
        self.clocks.time(Phase::Optimize, || self.compiler.run_passes(module, level, &passes(), controls))
    }

    /// Has LLVM generate an object.
    pub fn emit(&self, module: &IrModule, level: OptimizationLevel, controls: &Controls) -> Result<Vec<u8>> {
        self.clocks.time(Phase::GenerateCode, || self.compiler.emit(module, level, controls))
    }

    /// Whether a debugger or a profiler has a use for debug information.
    pub fn is_debugged(&self) -> bool {
        self.read().listeners.iter().any(|listener| listener.needs_debug_information())
    }

    /// One of the constructs that sent modules from the baseline compiler to LLVM, and how many it sent.
    pub fn fallback_reason(&self, index: usize) -> Option<(&std::ffi::CStr, u64)> {
        let record = lock(&self.baseline);
        let (reason, &count) = record.reasons.get_index(index)?;
        // SAFETY: the text is on the heap, and stays there for as long as the session.
        Some((unsafe { std::ffi::CStr::from_ptr(reason.as_ptr()) }, count))
    }
}
