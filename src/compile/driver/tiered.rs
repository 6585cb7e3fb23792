//! Version 1 of a tiered module: the baseline compiler's code with counters, and LLVM's optimized code for what it refuses.
//!
//! The module's IR is kept, and later versions are made from that. So LLVM is not loaded unless something is refused.

use std::ffi::CString;
use std::sync::{Arc, Mutex};

use super::direct::refusal_for;
use super::parts::compile_in_parts;
use super::reading::{may_be_overruled, read_options};
use super::{Digest, Driver, Job, Prepared, Purpose, Source, Work};
use crate::compile::baseline::{self, Counting, Failure, Part, Refusal, Stubs, Target};
use crate::compile::cache::Key;
use crate::compile::counters::{FirstVersion, MulAdd};
use crate::compile::review::{self, Review};
use crate::compile::{CompileOptions, CompilerKind, DebugInfo, IrModule, Split, symbols};
use crate::error::{Result, error};
use crate::ir::Reader;
use crate::link::SymbolList;
use crate::os::lock;
use crate::timing::Phase;

/// The IR that a module's later versions are made from.
#[derive(Clone)]
pub enum Original {
    /// Text or bitcode.
    Bytes(Arc<[u8]>),
    /// It may still be the host's.
    Module(IrModule),
}

impl Original {
    /// Its text or bitcode.
    pub fn bytes(&self) -> Arc<[u8]> {
        match self {
            Original::Bytes(bytes) => bytes.clone(),
            Original::Module(module) => module.lasting_bitcode().into(),
        }
    }
}

/// A tiered module that is one object, in which each function is its own stub.
pub struct WholeModule {
    #[allow(missing_docs)]
    pub original: Original,
    /// Of version 1 as a stored object, if its later versions are to be cached.
    pub digest: Option<Digest>,
    /// What other modules can refer to.
    pub(super) exported: SymbolList,
    pub(super) first: Mutex<Option<FirstVersion>>,
}

impl WholeModule {
    /// The size of version 1, until that is taken.
    pub fn object_size(&self) -> usize {
        lock(&self.first).as_ref().map_or(0, |first| first.object.len())
    }

    /// It can be taken only once.
    pub fn take(&self) -> Result<FirstVersion> {
        lock(&self.first).take().ok_or_else(|| error!(Internal, "a tiered module is added twice"))
    }
}

/// With no counters nothing would ever ask for a later version, so that is a plain object.
pub(super) fn whole(original: Original, exported: SymbolList, first: FirstVersion) -> Work {
    if first.counted.is_none() {
        return Work::Plain(exported, first.object);
    }
    Work::Whole(Arc::new(WholeModule { original, digest: None, exported, first: Some(first).into() }))
}

impl Driver {
    /// The first half for a tiered module. If that gives LLVM's module and the options still say that it is tiered, it
    /// is for `tier/` to split.
    pub(super) fn prepare_tiered(
        &self,
        review: Review,
        source: Source,
        options: &mut CompileOptions,
        key: &mut Option<Key>,
    ) -> Result<Work> {
        let mut refusal = None;
        // A debugger expects every call to pass a function's first byte, and to go on to the code that follows it.
        let is_split = options.is_swappable || (self.debug_info == DebugInfo::Full && !options.is_lazy());
        let is_direct = options.leaves_ir_alone() && options.inline_libraries.is_empty() && !is_split;
        if is_direct {
            match (&source, options.is_lazy()) {
                (_, false) => match self.count_directly(review, &source, options) {
                    Ok(Ok(work)) => return Ok(work),
                    Ok(Err(reason)) => refusal = Some(self.require_fallback(&reason, options).map(|()| reason)?),
                    // LLVM has the last word.
                    Err(failure) if may_be_overruled(&failure) => {}
                    Err(failure) => return Err(failure),
                },
                (Source::Bytes(bytes), true) => {
                    if let Some(lazy) = self.read_lazily(bytes, options) {
                        return lazy.check_cpu(options).map(|()| Work::Lazy(lazy.into()));
                    }
                }
                _ => {}
            }
        }
        let was_tried = is_direct && matches!(source, Source::Bytes(_));
        let module = self.import_inlinable(self.read(source, options)?, options)?;
        key.take_if(|_| module.includes_files());
        let module = self.apply_options(Purpose::Run, review, module, options)?;
        // Whoever prepares it again must not repeat those changes.
        (options.inline_libraries, options.entries, options.packs_all) = Default::default();
        options.passes = options.passes.take().map(|_| CString::default());

        if options.is_lazy() && !is_split && !was_tried {
            if let Some(lazy) = self.read_lazily(&module.lasting_bitcode(), options) {
                return Ok(Work::Lazy(lazy.into()));
            }
        } else if !options.is_lazy() && !is_split {
            match self.count_module(&module, Stubs::Own, refusal, options)? {
                Some(first) => return Ok(whole(Original::Module(module.clone()), module.symbols()?, first)),
                None => options.compiler = Some(CompilerKind::Llvm),
            }
        }
        Ok(Work::Module { module, is_shared: false, refusal: None })
    }

    fn count_directly(
        &self,
        review: Review,
        source: &Source,
        options: &CompileOptions,
    ) -> Result<Result<Work, Box<Refusal>>> {
        let count = |reader: &mut Reader| {
            options.check_cpu(&reader.module)?;
            review::apply(review, &mut reader.module, options);
            let exported = symbols::exported(&reader.module)?;
            let first = self.count(reader, Part::Whole, options.target(Purpose::Run), Stubs::Own, options)?;
            Ok(first.map(|first| (exported, self.accept_first(first, options))))
        };
        Ok(match source {
            Source::Bytes(bytes) => count(&mut self.open((*bytes).into(), options.verifies())?)?
                .map(|(exported, first)| whole(Original::Bytes((*bytes).into()), exported, first)),
            Source::Module(module) => module
                .read(read_options(self.limits, options.verifies()), |reader| count(reader?))?
                .map(|(exported, first)| whole(Original::Module(module.clone()), exported, first)),
        })
    }

    /// Runs the baseline compiler, with counters. An error is the reader's or the checker's.
    pub(super) fn count(
        &self,
        reader: &mut Reader,
        part: Part,
        target: Target,
        stubs: Stubs,
        options: &CompileOptions,
    ) -> Result<Result<FirstVersion, Box<Refusal>>> {
        let baseline = self.for_first_version(part, target, stubs, options);
        match self.timers.time(Phase::GenerateCode, || baseline::compile_counting(reader, baseline)) {
            Ok(first) => Ok(Ok(first)),
            Err(Failure::Refused(refusal)) => Ok(Err(refusal)),
            Err(Failure::Unread(failure)) => Err(failure),
        }
    }

    /// See [`Driver::accept`].
    pub(super) fn accept_first(&self, first: FirstVersion, options: &CompileOptions) -> FirstVersion {
        FirstVersion { object: self.accept(first.object, options), ..first }
    }

    /// Like [`Driver::count`], for a valid module that the options have been applied to.
    pub(super) fn count_valid(
        &self,
        module: &IrModule,
        stubs: Stubs,
        options: &CompileOptions,
    ) -> Result<Result<FirstVersion, Box<Refusal>>> {
        let count = |reader: Result<&mut Reader>| self.count(reader?, Part::Whole, Target::default(), stubs, options);
        module.read(read_options(self.limits, false), count).or_else(|failure| match may_be_overruled(&failure) {
            true => Ok(Err(refusal_for(&failure))),
            false => Err(failure),
        })
    }

    /// With LLVM's code for what is refused. There is none if that is all of it.
    fn count_module(
        &self,
        module: &IrModule,
        stubs: Stubs,
        refusal: Option<Box<Refusal>>,
        options: &CompileOptions,
    ) -> Result<Option<FirstVersion>> {
        let refusal = match refusal.map_or_else(|| self.count_valid(module, stubs, options), |it| Ok(Err(it)))? {
            Ok(first) => return Ok(Some(self.accept_first(first, options))),
            Err(refusal) => refusal,
        };
        self.require_fallback(&refusal, options)?;
        self.baseline_counts.add_fallback(&refusal.construct);
        let compile = |part: IrModule| {
            if options.debug_info == DebugInfo::Ignored {
                part.strip_debug_info();
            }
            self.compile_once(&part, &CompileOptions { on_object: None, ..options.clone() })
        };
        let baseline = self.for_first_version(Part::Whole, Target::default(), stubs, options);
        let first =
            compile_in_parts(module, &refusal, read_options(self.limits, false), baseline, &self.timers, compile)?;
        Ok(first.inspect(|first| options.on_object.iter().for_each(|hook| hook(&first.object))))
    }

    /// What cannot be tiered is optimized from the start.
    fn compile_once(&self, module: &IrModule, options: &CompileOptions) -> Result<Vec<u8>> {
        let module = module.private_copy()?;
        module.fix_rounding(options.vector_library.is_none(), &|_| MulAdd::Either);
        self.optimize(&module, options.level(), options)?;
        self.emit(&module, options.level(), options)
    }

    /// The base of a tiered module that LLVM has split, and what it defines.
    pub fn count_base(&self, split: &Split, options: &CompileOptions) -> Result<(SymbolList, FirstVersion)> {
        let module = if options.is_lazy() { split.without_bodies() } else { split.whole() };
        let indices = split.indices();
        let has_stub = |name: &[u8]| indices.get(name).is_some_and(|&index| split.entries[index].is_copyable);
        let first = match self.count_module(&module, Stubs::Named(&has_stub), None, options)? {
            Some(first) => first,
            None => FirstVersion::plain(self.compile_once(&module, options)?),
        };
        Ok((module.symbols()?, first))
    }

    fn for_first_version<'p>(
        &self,
        part: Part<'p>,
        target: Target,
        stubs: Stubs<'p>,
        options: &CompileOptions,
    ) -> baseline::Options<'p> {
        let has_probes = options.runs_passes();
        let counting = Some(Counting { stubs, refuses_untiered: options.allows_fallback(), has_probes });
        // Whoever debugs tiered code has not asked for the baseline compiler, and expects to see variables.
        let debug_info = if options.allows_fallback() { self.debug_info } else { options.debug_info };
        baseline::Options {
            counting,
            debug_info,
            may_use_thread: self.may_use_thread,
            ..options.for_baseline(part, target)
        }
    }

    /// A copy of a tiered job's IR, for a hook to change.
    pub fn module_of(&self, job: &Job) -> Result<IrModule> {
        match &job.work {
            Work::Module { module, .. } => module.private_copy(),
            Work::Whole(whole) => self.read(Source::Bytes(&whole.original.bytes()), &job.options),
            Work::Lazy(lazy) => self.read(Source::Bytes(&lazy.bytes()), &job.options),
            Work::Attempted(_) | Work::Plain(..) => Err(error!(Internal, "a module that is not tiered is profiled")),
        }
    }

    /// The object of a module whose functions cannot have stubs after all.
    pub(super) fn compile_without_stubs(&self, bytes: &[u8], options: CompileOptions) -> Result<Vec<u8>> {
        let compiler = Some(options.compiler().without_tiers());
        match self.prepare(Source::Bytes(bytes), CompileOptions { compiler, is_lazy: Some(false), ..options })? {
            Prepared::Object(object) => Ok(object),
            Prepared::Job(job) => self.run(job),
        }
    }
}
