//! A lazy module under the baseline compiler. It keeps its bytes, and a function is read only at its first call.

use std::sync::{Mutex, OnceLock};

use super::direct::{Compiled, refusal_for};
use super::reading::may_be_overruled;
use super::{Driver, Job, Purpose, Source, Work};
use crate::compile::baseline::{Part, Plan, Refusal};
use crate::compile::split::{Entry, Selection, SplitOptions, Upcall};
use crate::compile::{CompileOptions, Split, symbols};
use crate::error::{Code, Result, error};
use crate::ir::{GlobalId, Reader};
use crate::link::SymbolList;
use crate::os::lock;

/// See the top of this file.
pub struct LazyModule {
    reader: Mutex<Reader<'static>>,
    plan: Plan,
    /// What other modules can refer to.
    pub(super) exported: SymbolList,
    /// The functions that have stubs, and then their aliases.
    pub entries: SymbolList<Entry>,
    /// The base's symbols and its object, until they are taken.
    base: Mutex<Option<(SymbolList, Vec<u8>)>>,
    /// The same module in LLVM, once the baseline compiler has refused a function.
    in_llvm: OnceLock<Split>,
}

impl LazyModule {
    /// The variables, and the functions that are not lazy. There is only one such job.
    pub fn base(&self, options: &CompileOptions) -> Result<Job> {
        let (symbols, object) =
            lock(&self.base).take().ok_or_else(|| error!(Internal, "a lazy module is added twice"))?;
        Ok(Job {
            work: Work::Attempted(Compiled { symbols, features: Vec::new(), object: Ok(object) }),
            options: options.clone(),
            key: None,
        })
    }

    pub(super) fn check_cpu(&self, options: &CompileOptions) -> Result<()> {
        options.check_cpu(&lock(&self.reader).module)
    }

    pub(super) fn bytes(&self) -> Vec<u8> {
        lock(&self.reader).bytes().unwrap_or_default().into()
    }
}

impl Driver {
    /// Gives nothing for a module that LLVM has to divide, or whose errors are better told on the usual way.
    pub(super) fn read_lazily(&self, bytes: &[u8], options: &CompileOptions) -> Option<LazyModule> {
        let mut reader = self.open(bytes.into(), options.verifies()).ok()?.into_owned()?;
        let plan = Plan::new(&reader.module, options.names_functions)?;
        let object =
            self.compile_part(&mut reader, Part::Base(&plan), options.target(Purpose::Run), options).ok()?.ok()?;
        let module = &reader.module;
        let entry = |id: GlobalId, function: u32| Entry {
            function,
            align: module[id].align_bits.map_or(1, |bits| 1 << bits.min(31)),
            is_copyable: !plan.is_in_base(module, plan.functions[function as usize]),
            is_available: !module[id].is_own(),
            ..Entry::default()
        };
        let mut entries = SymbolList::default();
        for (id, function) in plan.functions.iter().copied().zip(0..).chain(plan.aliases.iter().copied()) {
            entries.push(&plan.name(module, id), entry(id, function)).ok()?;
        }
        let (exported, base) = (symbols::exported(module).ok()?, Some((symbols::of_base(module, &plan).ok()?, object)));
        Some(LazyModule { reader: reader.into(), plan, exported, entries, base: base.into(), in_llvm: OnceLock::new() })
    }

    /// The object of one function, by its index among the entries.
    pub fn compile_lazy_function(&self, lazy: &LazyModule, function: u32, options: &CompileOptions) -> Result<Vec<u8>> {
        let part = Part::Function(&lazy.plan, lazy.plan.functions[function as usize]);
        let compiled = self.compile_part(&mut lock(&lazy.reader), part, options.target(Purpose::Run), options);
        let refusal = match compiled {
            Ok(Ok(object)) => return Ok(self.accept(object, options)),
            Ok(Err(refusal)) => refusal,
            Err(failure) if failure.code() == Code::Unsupported => refusal_for(&failure),
            // LLVM has the last word, but is not to blame.
            Err(failure) if may_be_overruled(&failure) => {
                return self.leave_to_llvm(lazy, function, refusal_for(&failure), options).or(Err(failure));
            }
            Err(failure) => return Err(failure),
        };
        self.leave_to_llvm(lazy, function, refusal, options)
    }

    fn leave_to_llvm(
        &self,
        lazy: &LazyModule,
        function: u32,
        refusal: Box<Refusal>,
        options: &CompileOptions,
    ) -> Result<Vec<u8>> {
        self.require_fallback(&refusal, options)?;
        let split = match lazy.in_llvm.get() {
            Some(split) => split,
            None => self.split_in_llvm(lazy, options).map(|split| lazy.in_llvm.get_or_init(|| split))?,
        };
        let name = lazy.entries.name(function);
        let found = split.entries.iter().find(|(its_name, _)| *its_name == name);
        let (_, entry) =
            found.ok_or_else(|| error!(Unsupported, "{refusal}, and LLVM cannot compile that function by itself"))?;
        let module = split.copy(Selection::FirstVersion(entry.function));
        split.seal(&module, None);
        self.generate(Job {
            work: Work::Module { module, is_shared: false, refusal: Some(refusal) },
            options: options.clone(),
            key: None,
        })
    }

    fn split_in_llvm(&self, lazy: &LazyModule, options: &CompileOptions) -> Result<Split> {
        let module = self.read(Source::Bytes(&lazy.bytes()), options)?;
        let module = self.apply_options(Purpose::Run, module, options)?;
        let options = SplitOptions {
            is_compiled_whole: false,
            is_swappable: false,
            keeps_debug_info: self.keeps_debug_info(),
            has_counters: false,
            call_threshold: u64::MAX,
            iteration_threshold: u64::MAX,
            upcall: Upcall::default(),
        };
        Split::new(module, &options)
    }
}
