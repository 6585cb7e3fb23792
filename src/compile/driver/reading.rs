//! The way from bytes to a module, Jitney's or LLVM's.
//!
//! LLVM's readers trust their input, and damage to a single byte can end the process. So bytes go to them only after
//! Jitney's own reader has got through them. What that could not read may still be valid, and LLVM is then asked in a
//! helper process, which answers with bitcode that it has verified and written itself.

use std::borrow::Cow;
use std::ffi::CString;

use super::{Driver, Source};
use crate::compile::llvm::{self, check_target_of};
use crate::compile::{CompileOptions, InputKind, IrModule, SymbolTypes, rewrite, symbols, text};
use crate::error::{Code, Error, Result, error};
use crate::ir::{ReadOptions, Reader, is_bitcode, is_cut_short};
use crate::limits::{Limit, Limits};
use crate::link::SymbolList;
use crate::os::Arch;
use crate::timing::Phase;

/// The memory that reading and compiling may take for each byte of input.
const EXPANSION: u64 = 64;

impl Driver {
    /// What some IR defines, for the index of an archive. The IR is not checked, and its functions are not read.
    pub fn list_symbols(&self, bytes: &[u8]) -> Result<SymbolList> {
        match self.open(bytes.into(), false) {
            Ok(reader) => symbols::exported(&reader.module),
            Err(_) => self.parse(bytes, true)?.symbols(),
        }
    }

    /// The functions that some IR exports, and whether each has parameters.
    pub fn list_functions(&self, bytes: &[u8]) -> Result<Vec<(CString, bool)>> {
        match self.open(bytes.into(), false) {
            Ok(reader) => Ok(symbols::functions(&reader.module)),
            Err(_) => Ok(self.parse(bytes, true)?.functions()),
        }
    }

    /// The types of some IR's symbols, unless only LLVM can read it or the IR is not to be parsed here.
    pub fn list_types(&self, arch: Arch, source: &Source) -> Option<SymbolTypes> {
        let options = read_options(self.limits, false);
        let list = |reader: Result<&mut Reader>| reader.map(|it| SymbolTypes::of(&it.module)).ok();
        match source {
            Source::Bytes(bytes) => list(Ok(&mut self.open_for(arch, (*bytes).into(), options).ok()?)),
            Source::Module(module) => module.read(options, list),
        }
    }

    /// Has LLVM check a module, if the options say so.
    pub fn verify(&self, module: &IrModule, options: &CompileOptions) -> Result<()> {
        if options.verifies() { self.timers.time(Phase::Read, || module.verify()) } else { Ok(()) }
    }

    /// Reads all but the functions' bodies, with Jitney's own reader.
    pub(super) fn open<'a>(&self, bytes: Cow<'a, [u8]>, is_checked: bool) -> Result<Reader<'a>> {
        self.open_for(Arch::HOST, bytes, read_options(self.limits, is_checked))
    }

    pub(super) fn open_for<'a>(&self, arch: Arch, bytes: Cow<'a, [u8]>, options: ReadOptions) -> Result<Reader<'a>> {
        if InputKind::of(&bytes)? != InputKind::Ir {
            return Err(error!(InvalidArgument, "the input is not LLVM IR"));
        }
        if self.helper.is_some() {
            return Err(error!(
                InvalidArgument,
                "this needs the IR parsed, which a session with a compile helper never does"
            ));
        }
        self.timers.time(Phase::Read, || {
            self.limits.check(Limit::ModuleBytes, bytes.len() as u64)?;
            self.headroom.require(EXPANSION * bytes.len() as u64)?;
            let reader = Reader::from_bytes(bytes, options)?;
            check_target_of(arch, reader.module.triple.as_bytes(), reader.module.data_layout.as_bytes())
                .map(|()| reader)
        })
    }

    /// Turns a source into a checked module of LLVM's.
    pub(super) fn read(&self, source: Source, options: &CompileOptions) -> Result<IrModule> {
        let module = match source {
            Source::Bytes(bytes) => self.parse(bytes, options.verifies())?,
            Source::Module(module) => module,
        };
        self.verify(&module, options)?;
        Ok(module)
    }

    /// Has LLVM read some bytes, without danger to this process.
    fn parse(&self, bytes: &[u8], is_checked: bool) -> Result<IrModule> {
        let options = ReadOptions { is_vetted: true, ..read_options(self.limits, is_checked) };
        let vetted = self.open_for(Arch::HOST, bytes.into(), options);
        match vetted.and_then(|mut reader| self.timers.time(Phase::Read, || reader.read_everything())) {
            Ok(()) => self.parse_in_process(bytes),
            Err(failure) if may_be_overruled(&failure) => self.ask_llvm(&Source::Bytes(bytes), failure),
            Err(failure) => Err(failure),
        }
    }

    /// Gives LLVM the last word on a source that Jitney's reader or checker has failed on.
    pub(super) fn ask_llvm(&self, source: &Source, failure: Error) -> Result<IrModule> {
        let verdict = match (source, llvm::expected_major()) {
            (Source::Module(module), _) => module.verify().map(|()| module.clone()),
            (Source::Bytes(bytes), _) if is_bitcode(bytes) && is_cut_short(bytes) => return Err(failure),
            (Source::Bytes(bytes), Some(major)) => {
                let bitcode = self.timers.time(Phase::Read, || rewrite::ask(bytes, major, &self.limits));
                bitcode.and_then(|bitcode| self.parse_in_process(&bitcode))
            }
            (Source::Bytes(_), None) => llvm::load().and(Err(failure.clone())),
        };
        verdict.map_err(|cause| match failure.code() {
            Code::InvalidIr if cause.code() == Code::InvalidIr => {
                failure.showing(format_args!("LLVM says: {}", cause.cause().trim_start_matches("invalid IR: ")))
            }
            Code::InvalidIr => failure,
            _ => cause.followed_by(format_args!("only LLVM can read {failure}")),
        })
    }

    fn parse_in_process(&self, bytes: &[u8]) -> Result<IrModule> {
        // Loading LLVM may use up the room that there was.
        llvm::load()?;
        self.headroom.require(EXPANSION * bytes.len() as u64)?;
        self.timers.time(Phase::Read, || {
            // Jitney's reader passes over some brackets without recursion.
            if !is_bitcode(bytes) {
                self.limits.check(Limit::Nesting, text::nesting_of(bytes))?;
            }
            IrModule::parse(bytes)
        })
    }
}

/// Whether a failure of Jitney's reader or checker is one that LLVM may not share. There is no telling a mistake from a
/// form that only some version of LLVM knows.
pub(super) fn may_be_overruled(failure: &Error) -> bool {
    matches!(failure.code(), Code::InvalidIr | Code::Unsupported)
}

pub(super) fn read_options(limits: Limits, is_checked: bool) -> ReadOptions {
    // Code from the two compilers must lay data out alike.
    let wide_integer_align = llvm::expected_major().map(|major| if major < 18 { 8 } else { 16 });
    ReadOptions { limits, is_checked, is_vetted: false, wide_integer_align }
}
