//! Compiles as LLVM's own JITs do, for the APIs that stand in for them: with the host's target machine, no checks, no IR
//! passes and no `available_externally` code.

use std::ffi::CString;
use std::sync::Mutex;

use hashbrown::HashSet;

use super::direct::refusal_for;
use super::parts::compile_in_parts;
use super::reading::read_options;
use super::tiered::{Original, whole};
use super::{BaselineCounts, Driver, Job, Prepared};
use crate::compile::baseline::{self, Counting, DebugInfo, Failure, Part, Stubs, Target};
use crate::compile::cache::Key;
use crate::compile::counters::FirstVersion;
use crate::compile::llvm::TargetMachine;
use crate::compile::{CompileOptions, CompilerKind, IrModule, copies, symbols};
use crate::error::{Result, error};
use crate::executor::is_allocation_function;
use crate::ir::Module;
use crate::limits::Limits;
use crate::os::lock;
use crate::timing::Timers;

/// With no passes to come, a profile is of no use.
const COUNTING: Counting = Counting { stubs: Stubs::Own, refuses_untiered: true, has_probes: false };

/// See the top of this file.
pub struct HostMachine {
    /// It serves one thread at a time.
    machine: Mutex<TargetMachine>,
    options: CompileOptions,
}

impl HostMachine {
    /// `cpu` is the name and the features of the machine's CPU, unless that is this one.
    pub fn new(machine: TargetMachine, cpu: Option<[CString; 2]>) -> HostMachine {
        let options = CompileOptions::like_machine(machine.describe().level, cpu);
        HostMachine { machine: machine.into(), options: CompileOptions { verifies: Some(false), ..options } }
    }

    /// Says whether it may fuse any product with a sum.
    pub fn fusing(mut self, fuses: bool) -> HostMachine {
        self.options.fuses = fuses.then_some(true);
        self
    }

    /// Whether it is above level none.
    pub fn optimizes(&self) -> bool {
        self.options.optimizes()
    }

    /// Gives the object, with the machine's code for what the baseline compiler refuses.
    fn compile(&self, module: &IrModule, options: &CompileOptions, counts: &BaselineCounts) -> Result<FirstVersion> {
        let emit = |module: &IrModule| lock(&self.machine).emit_unchanged(module);
        let counting = match options.compiler() {
            CompilerKind::Llvm => return emit(module).map(FirstVersion::plain),
            CompilerKind::Baseline => None,
            CompilerKind::Tiered => Some(COUNTING),
        };
        let options = options.for_baseline(Part::Whole, Target::default());
        let options = baseline::Options { counting, omits_available: true, ..options };
        let reading = read_options(Limits::default(), false);
        match module.read(reading, |reader| baseline::compile_counting(reader.map_err(Failure::Unread)?, options)) {
            Ok(first) => {
                counts.add_compiled();
                return Ok(first);
            }
            Err(Failure::Refused(refusal)) => {
                counts.add_fallback(&refusal.construct);
                if let Some(joined) =
                    compile_in_parts(module, &refusal, reading, options, &Timers::default(), |part| emit(&part))?
                {
                    return Ok(joined);
                }
            }
            Err(Failure::Unread(failure)) => counts.add_fallback(&refusal_for(&failure).construct),
        }
        emit(module).map(FirstVersion::plain)
    }
}

impl Driver {
    /// An object to store, for a host whose LLVM of this major no back end can call. So a refusal is an error, which names
    /// the construct.
    pub fn store_unchanged(
        &self,
        bitcode: &[u8],
        major: u32,
        compiler: CompilerKind,
        machine: &CompileOptions,
    ) -> Result<Vec<u8>> {
        let options = CompileOptions { compiler: Some(compiler), ..machine.clone() };
        let counting = (compiler == CompilerKind::Tiered).then_some(COUNTING);
        let mut baseline = baseline::Options {
            counting,
            omits_available: true,
            ..options.for_baseline(Part::Whole, Target::default())
        };
        baseline.target.follow_llvm(Some(major));
        let mut reader = self.open(bitcode.into(), false)?;
        let exported = symbols::exported(&reader.module)?;
        let first = match baseline::compile_counting(&mut reader, baseline) {
            Ok(first) => first,
            Err(Failure::Refused(refusal)) => return Err(error!(Unsupported, "{}", refusal.construct)),
            Err(Failure::Unread(failure)) => return Err(failure),
        };
        // The host's later versions know it only by its name in the IR.
        if first.exposed.iter().any(|(name, _)| name.strip_suffix(b".local").is_some_and(is_allocation_function)) {
            return Err(error!(Unsupported, "a static function with the name of an allocation function"));
        }
        self.baseline_counts.add_compiled();
        let work = whole(Original::Bytes(bitcode.into()), exported, first);
        self.object_to_store(Prepared::Job(Job { work, options, key: None }))
    }

    /// Has a module that is ours define those of its inline functions no more whose names it has lost, as ORC does.
    pub fn leave_out_copies(&self, module: &IrModule, lost: &HashSet<Box<[u8]>>) {
        if lost.is_empty() {
            return;
        }
        let names_of = |module: &Module| {
            let lost = copies(module).into_iter().filter(|&id| lost.contains(module[id].symbol_name()));
            lost.map(|id| module[id].name.clone()).collect()
        };
        // What only LLVM can read is compiled whole.
        let names = module.read(read_options(self.limits, false), |reader| reader.map(|it| names_of(&it.module)));
        module.keep_only_for_inlining(&names.unwrap_or_default());
    }

    /// Gives the finished object, or the job of a tiered module, whose version 1 is made. Nothing refers to the module then.
    pub fn prepare_unchanged(
        &self,
        machine: &HostMachine,
        module: &IrModule,
        compiler: CompilerKind,
        debug_info: DebugInfo,
    ) -> Result<Prepared> {
        let debug_info = debug_info.max(self.debug_info);
        let is_debugged = debug_info == DebugInfo::Full;
        let compiler = Some(if is_debugged { compiler.without_tiers() } else { compiler });
        let options = CompileOptions { compiler, debug_info, ..machine.options.clone() };
        let mut key = None;
        if self.cache.is_some() && !is_debugged && !module.includes_files() {
            key = Some(Key::new(&module.bitcode(), &options, false, debug_info != DebugInfo::Ignored)?);
        }
        let object = match self.find_module_in_cache(key) {
            Some(object) => object,
            None => {
                let first = machine.compile(module, &options, &self.baseline_counts)?;
                if first.counted.is_none() {
                    self.store(key, &first.object);
                    return Ok(Prepared::Object(first.object));
                }
                let work = whole(Original::Bytes(module.lasting_bitcode().into()), module.symbols()?, first);
                match self.keep_first_version(Job { work, options: options.clone(), key })? {
                    Prepared::Object(stored) => stored,
                    job => return Ok(job),
                }
            }
        };
        Ok(self.restore(&object, || options)?.unwrap_or(Prepared::Object(object)))
    }
}
