//! The short way: from a source to the baseline compiler, with no LLVM.
//!
//! Checking a module means reading every function, and compiling each while it is at hand costs less than keeping it or
//! reading it again. So a module is compiled when it is added, and its job only holds the object.

use std::ffi::CStr;

use super::reading::{may_be_overruled, read_options};
use super::{Driver, Purpose, Source, Work};
use crate::compile::baseline::{self, Failure, Part, Refusal, Target};
use crate::compile::review::{self, Review};
use crate::compile::{CompileOptions, CompilerKind, IrModule, llvm, symbols};
use crate::error::{Error, Result, error};
use crate::ir::{Module, Reader};
use crate::link::SymbolList;
use crate::os::{Arch, require_cpu_features};
use crate::timing::Phase;

/// A module that the baseline compiler has had.
pub(super) struct Compiled {
    pub symbols: SymbolList,
    /// What its code needs of the CPU, if it is to be saved.
    pub features: Vec<&'static CStr>,
    pub object: Result<Vec<u8>, Box<Refusal>>,
}

/// What has come of giving the baseline compiler a whole module.
enum Attempt {
    Made(Compiled),
    /// The reader or the checker has failed, where LLVM may not.
    Unread(Error),
}

impl CompileOptions {
    /// Whether nothing asks for LLVM, unless the module itself does.
    pub(in crate::compile) fn needs_only_baseline(&self) -> bool {
        self.compiler() == CompilerKind::Baseline && !self.is_swappable && self.leaves_ir_alone()
    }

    /// Whether the baseline compiler can honour them with no change to the IR.
    pub(super) fn leaves_ir_alone(&self) -> bool {
        let changes_ir =
            self.transform.is_some() || self.passes.is_some() || self.packs_all || !self.entries.is_empty();
        let knows_cpu = || !self.chooses_cpu() || self.chosen_target().is_some();
        !changes_ir && knows_cpu()
    }

    /// What the baseline compiler is told in place of the changes that [`Driver::apply_options`] makes.
    pub(super) fn target(&self, purpose: Purpose) -> Target {
        let chosen = if self.chooses_cpu() || purpose == Purpose::Save { self.chosen_target() } else { None };
        self.fusing(chosen.unwrap_or_default())
    }

    pub(super) fn fusing(&self, mut target: Target) -> Target {
        if self.fuses == Some(false) {
            target.forbid_fusion();
        }
        target
    }

    pub(super) fn for_baseline<'p>(&self, part: Part<'p>, mut target: Target) -> baseline::Options<'p> {
        let CompileOptions { debug_info, names_functions, .. } = *self;
        if let Some([name, features]) = &self.machine_cpu {
            target = target.on_machine(name.as_bytes(), features.as_bytes());
        }
        target.follow_llvm(llvm::expected_major());
        baseline::Options {
            target,
            debug_info,
            omits_available: false,
            may_use_thread: false,
            names_functions,
            part,
            counting: None,
        }
    }

    /// Fails if they ask for more than this CPU has.
    pub(super) fn check_cpu(&self, module: &Module) -> Result<()> {
        let needed = if self.chooses_cpu() { self.target(Purpose::Run).needed_features(module) } else { Vec::new() };
        require_cpu_features(needed.iter().map(|name| name.to_bytes()))
    }

    fn chosen_target(&self) -> Option<Target> {
        Target::chosen(Arch::HOST, self.cpu.as_deref(), self.features.as_deref())
    }
}

/// How far a module has got without LLVM.
pub(super) enum Direct {
    Done(Work),
    /// LLVM is to compile it.
    Refused(Box<Refusal>),
    /// LLVM is to hold it, and the baseline compiler gets it later.
    Deferred,
}

impl Driver {
    /// If LLVM has had to read the source, that becomes LLVM's module.
    pub(super) fn prepare_directly(
        &self,
        purpose: Purpose,
        review: Review,
        source: &mut Source,
        options: &CompileOptions,
    ) -> Result<Direct> {
        match source {
            Source::Bytes(bytes) if options.is_lazy() => match self.read_lazily(bytes, options) {
                Some(lazy) => return lazy.check_cpu(options).map(|()| Direct::Done(Work::Lazy(lazy.into()))),
                None if llvm::expected_major().is_some() => return Ok(Direct::Deferred),
                None => {}
            },
            // Nothing has to be read before the code is wanted.
            Source::Module(_) if options.is_lazy() || !options.verifies() => return Ok(Direct::Deferred),
            _ => {}
        }
        let mut attempt = self.attempt(purpose, review, source, options, options.verifies())?;
        if let Attempt::Unread(failure) = attempt {
            let refusal = refusal_for(&failure);
            *source = Source::Module(self.ask_llvm(source, failure)?);
            if options.allows_fallback() {
                return Ok(Direct::Refused(refusal));
            }
            // Now that LLVM has brought it up to date, the baseline compiler may yet take it.
            attempt = self.attempt(purpose, review, source, options, true)?;
        }
        let refusal = match attempt {
            Attempt::Made(Compiled { object: Err(refusal), .. }) if options.allows_fallback() => refusal,
            Attempt::Made(compiled) => return Ok(Direct::Done(Work::Attempted(compiled))),
            Attempt::Unread(failure) => refusal_for(&failure),
        };
        self.require_fallback(&refusal, options).map(|()| Direct::Refused(refusal))
    }

    /// Fails unless LLVM may and can take what the baseline compiler does not.
    pub(super) fn require_fallback(&self, refusal: &Refusal, options: &CompileOptions) -> Result<()> {
        if !options.allows_fallback() {
            return Err(error!(Unsupported, "{refusal}"));
        }
        llvm::load().map(drop).map_err(|cause| Error::new(cause.code(), refusal).followed_by(cause))
    }

    /// Gives the baseline compiler a whole module.
    #[inline(never)]
    fn attempt(
        &self,
        purpose: Purpose,
        review: Review,
        source: &Source,
        options: &CompileOptions,
        is_checked: bool,
    ) -> Result<Attempt> {
        let compile = |reader: Result<&mut Reader>| {
            let reader = reader?;
            review::apply(review, &mut reader.module, options);
            let symbols = symbols::exported(&reader.module)?;
            let target = options.target(purpose);
            let features = match purpose {
                Purpose::Run => options.check_cpu(&reader.module).map(|()| Vec::new())?,
                Purpose::Save => target.needed_features(&reader.module),
            };
            let object = self.compile_part(reader, Part::Whole, target, options)?;
            Ok(Attempt::Made(Compiled { symbols, features, object }))
        };
        let attempt = match source {
            Source::Bytes(bytes) => {
                self.open((*bytes).into(), is_checked).and_then(|mut reader| compile(Ok(&mut reader)))
            }
            Source::Module(module) => module.read(read_options(self.limits, is_checked), compile),
        };
        attempt.or_else(|failure| if may_be_overruled(&failure) { Ok(Attempt::Unread(failure)) } else { Err(failure) })
    }

    /// The same for one that the options have been applied to, and that has been verified or is taken on trust.
    pub(super) fn compile_module(
        &self,
        module: &IrModule,
        options: &CompileOptions,
    ) -> Result<Result<Vec<u8>, Box<Refusal>>> {
        let compiled = module.read(read_options(self.limits, false), |reader| {
            self.compile_part(reader?, Part::Whole, Target::default(), options)
        });
        compiled
            .or_else(|failure| if may_be_overruled(&failure) { Ok(Err(refusal_for(&failure))) } else { Err(failure) })
    }

    /// Runs the baseline compiler. An error is the reader's or the checker's.
    pub(super) fn compile_part(
        &self,
        reader: &mut Reader,
        part: Part,
        target: Target,
        options: &CompileOptions,
    ) -> Result<Result<Vec<u8>, Box<Refusal>>> {
        let options = baseline::Options { may_use_thread: self.may_use_thread, ..options.for_baseline(part, target) };
        match self.timers.time(Phase::GenerateCode, || baseline::compile(reader, options)) {
            Ok(object) => Ok(Ok(object)),
            Err(Failure::Refused(refusal)) => Ok(Err(refusal)),
            Err(Failure::Unread(failure)) => Err(failure),
        }
    }

    /// Counts an object of the baseline compiler's, and shows it to the host.
    pub(super) fn accept(&self, object: Vec<u8>, options: &CompileOptions) -> Vec<u8> {
        self.baseline_counts.add_compiled();
        options.on_object.iter().for_each(|hook| hook(&object));
        object
    }
}

/// What the reader could not read, as a reason to fall back.
pub(super) fn refusal_for(failure: &Error) -> Box<Refusal> {
    Refusal::new(failure.cause())
}
