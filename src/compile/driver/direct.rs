//! The short way: from a source to the baseline compiler, with no LLVM.
//!
//! Checking a module means reading every function, and compiling each while it is at hand costs less than keeping it or
//! reading it again. So a module is compiled when it is added, and its job only holds the object.

use super::reading::{may_be_overruled, read_options};
use super::{Driver, Source, Work};
use crate::compile::baseline::{self, Failure, Part, Refusal};
use crate::compile::{CompileOptions, CompilerKind, IrModule, llvm, symbols};
use crate::error::{Error, Result, error};
use crate::ir::Reader;
use crate::link::SymbolList;
use crate::timing::Phase;

/// What has come of giving the baseline compiler a whole module.
enum Attempt {
    /// The module's symbols, and its object or why there is none.
    Made(SymbolList, Result<Vec<u8>, Box<Refusal>>),
    /// The reader or the checker has failed, where LLVM may not.
    Unread(Error),
}

impl CompileOptions {
    /// Where no LLVM is installed, the baseline compiler takes all that has not asked for LLVM by name.
    pub(super) fn settle_compiler(&mut self) {
        if matches!(self.compiler, None | Some(CompilerKind::Tiered)) && llvm::expected_major().is_none() {
            self.compiler = Some(CompilerKind::Baseline);
        }
    }

    /// Whether nothing asks for LLVM, unless the module itself does.
    pub(in crate::compile) fn needs_only_baseline(&self) -> bool {
        let changes_ir =
            self.transform.is_some() || self.passes.is_some() || self.packs_all || !self.entries.is_empty();
        self.compiler() == CompilerKind::Baseline && !changes_ir && !self.chooses_cpu() && !self.is_swappable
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
    pub(super) fn prepare_directly(&self, source: &mut Source, options: &CompileOptions) -> Result<Direct> {
        match source {
            Source::Bytes(bytes) if options.is_lazy() => match self.read_lazily(bytes, options) {
                Some(lazy) => return Ok(Direct::Done(Work::Lazy(lazy.into()))),
                None if llvm::expected_major().is_some() => return Ok(Direct::Deferred),
                None => {}
            },
            // Nothing has to be read before the code is wanted.
            Source::Module(_) if options.is_lazy() || !options.verifies() => return Ok(Direct::Deferred),
            _ => {}
        }
        let mut attempt = self.attempt(source, options, options.verifies())?;
        if let Attempt::Unread(failure) = attempt {
            let refusal = refusal_for(&failure);
            *source = Source::Module(self.ask_llvm(source, failure)?);
            if options.allows_fallback() {
                return Ok(Direct::Refused(refusal));
            }
            // Now that LLVM has brought it up to date, the baseline compiler may yet take it.
            attempt = self.attempt(source, options, true)?;
        }
        let refusal = match attempt {
            Attempt::Made(_, Err(refusal)) if options.allows_fallback() => refusal,
            Attempt::Made(symbols, outcome) => return Ok(Direct::Done(Work::Attempted(symbols, outcome))),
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
    fn attempt(&self, source: &Source, options: &CompileOptions, is_checked: bool) -> Result<Attempt> {
        let compile = |reader: Result<&mut Reader>| {
            let reader = reader?;
            let symbols = symbols::exported(&reader.module)?;
            Ok(Attempt::Made(symbols, self.compile_part(reader, Part::Whole, options)?))
        };
        let attempt = match source {
            Source::Bytes(bytes) => {
                self.open((*bytes).into(), is_checked).and_then(|mut reader| compile(Ok(&mut reader)))
            }
            Source::Module(module) => module.read(read_options(self.limits, is_checked), compile),
        };
        attempt.or_else(|failure| if may_be_overruled(&failure) { Ok(Attempt::Unread(failure)) } else { Err(failure) })
    }

    /// The same for one whose symbols are known, and that has been verified or is taken on trust.
    pub(super) fn compile_module(
        &self,
        module: &IrModule,
        options: &CompileOptions,
    ) -> Result<Result<Vec<u8>, Box<Refusal>>> {
        let compiled =
            module.read(read_options(self.limits, false), |reader| self.compile_part(reader?, Part::Whole, options));
        compiled
            .or_else(|failure| if may_be_overruled(&failure) { Ok(Err(refusal_for(&failure))) } else { Err(failure) })
    }

    /// Runs the baseline compiler. An error is the reader's or the checker's.
    pub(super) fn compile_part(
        &self,
        reader: &mut Reader,
        part: Part,
        options: &CompileOptions,
    ) -> Result<Result<Vec<u8>, Box<Refusal>>> {
        // Code without debug information is better than none.
        let is_debugged = self.keeps_debug_info && llvm::expected_major().is_some();
        let names_functions = options.names_functions;
        let options = baseline::Options { is_debugged, omits_available: false, names_functions, part };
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
