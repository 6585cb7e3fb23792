//! A lazy module under the baseline compiler. It keeps its bytes, and a function is read only at its first call.

use std::sync::{Mutex, OnceLock};

use super::direct::refusal_for;
use super::reading::may_be_overruled;
use super::{Driver, Purpose, Source};
use crate::compile::baseline::{Part, Plan, Refusal, Stubs};
use crate::compile::counters::FirstVersion;
use crate::compile::split::{Entry, SplitOptions};
use crate::compile::{CompileOptions, CompilerKind, Split, symbols};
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
    base: Mutex<Option<(SymbolList, FirstVersion)>>,
    /// The same module in LLVM, once the baseline compiler has refused a function.
    in_llvm: OnceLock<Split>,
}

impl LazyModule {
    /// The variables, and the functions that are not lazy. It can be taken only once.
    pub fn take_base(&self) -> Result<(SymbolList, FirstVersion)> {
        lock(&self.base).take().ok_or_else(|| error!(Internal, "a lazy module is added twice"))
    }

    pub(super) fn check_cpu(&self, options: &CompileOptions) -> Result<()> {
        options.check_cpu(&lock(&self.reader).module)
    }

    /// A copy of its text or bitcode.
    pub fn bytes(&self) -> Vec<u8> {
        lock(&self.reader).bytes().unwrap_or_default().into()
    }
}

impl Driver {
    /// Gives nothing for a module that LLVM has to divide, or whose errors are better told on the usual way.
    pub(super) fn read_lazily(&self, bytes: &[u8], options: &CompileOptions) -> Option<LazyModule> {
        let mut reader = self.open(bytes.into(), options.verifies()).ok()?.into_owned()?;
        reader.read_assembly().ok()?;
        let plan = Plan::new(&reader.module, options.names_functions)?;
        let object = self.compile_planned(&mut reader, Part::Base(&plan), options).ok()?.ok()?;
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
            entries.push(plan.name(module, id), entry(id, function)).ok()?;
        }
        let object = self.accept_first(object, options);
        let (exported, base) = (symbols::exported(module).ok()?, Some((symbols::of_base(module, &plan).ok()?, object)));
        Some(LazyModule { reader: reader.into(), plan, exported, entries, base: base.into(), in_llvm: OnceLock::new() })
    }

    /// The object of one function, by its index among the entries.
    pub fn compile_lazy_function(
        &self,
        lazy: &LazyModule,
        function: u32,
        options: &CompileOptions,
    ) -> Result<FirstVersion> {
        let part = Part::Function(&lazy.plan, lazy.plan.functions[function as usize]);
        let compiled = self.compile_planned(&mut lock(&lazy.reader), part, options);
        let refusal = match compiled {
            Ok(Ok(first)) => return Ok(self.accept_first(first, options)),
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

    fn compile_planned(
        &self,
        reader: &mut Reader,
        part: Part,
        options: &CompileOptions,
    ) -> Result<Result<FirstVersion, Box<Refusal>>> {
        let target = options.target(Purpose::Run);
        if options.compiler() == CompilerKind::Tiered {
            return self.count(reader, part, target, Stubs::Planned, options);
        }
        Ok(self.compile_part(reader, part, target, options)?.map(FirstVersion::plain))
    }

    fn leave_to_llvm(
        &self,
        lazy: &LazyModule,
        function: u32,
        refusal: Box<Refusal>,
        options: &CompileOptions,
    ) -> Result<FirstVersion> {
        self.require_fallback(&refusal, options)?;
        let split = match lazy.in_llvm.get() {
            Some(split) => split,
            None => self.split_in_llvm(lazy, options).map(|split| lazy.in_llvm.get_or_init(|| split))?,
        };
        let name = lazy.entries.name(function);
        let found = split.entries.iter().find(|(its_name, _)| *its_name == name);
        let (_, entry) =
            found.ok_or_else(|| error!(Unsupported, "{refusal}, and LLVM cannot compile that function by itself"))?;
        self.compile_refused(split, entry.function, refusal, options).map(FirstVersion::plain)
    }

    fn split_in_llvm(&self, lazy: &LazyModule, options: &CompileOptions) -> Result<Split> {
        let module = self.read(Source::Bytes(&lazy.bytes()), options)?;
        let module = self.apply_options(Purpose::Run, None, module, options)?;
        Split::new(module, &SplitOptions { keeps_debug_info: self.keeps_debug_info(), ..SplitOptions::default() })
    }
}
