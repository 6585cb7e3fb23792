//! The way from bytes to a module, Jitney's or LLVM's.
//!
//! LLVM's readers trust their input, and damage to a single byte can end the process. So bytes go to them only after
//! Jitney's own reader has got through them. What that could not read may still be valid, and LLVM is then asked in a
//! helper process, which answers with bitcode that it has verified and written itself.

use std::borrow::Cow;
use std::ffi::CString;

use super::{Driver, Source};
use crate::compile::llvm::{self, check_target};
use crate::compile::{CompileOptions, InputKind, IrModule, helper, symbols, text};
use crate::error::{Code, Error, Result, error};
use crate::ir::{ReadOptions, Reader, is_bitcode};
use crate::limits::{Limit, Limits};
use crate::link::SymbolList;
use crate::timing::Phase;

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

    /// Has LLVM check a module, if the options say so.
    pub fn verify(&self, module: &IrModule, options: &CompileOptions) -> Result<()> {
        if options.verifies() { self.timers.time(Phase::Read, || module.verify()) } else { Ok(()) }
    }

    /// Reads all but the functions' bodies, with Jitney's own reader.
    pub(super) fn open<'a>(&self, bytes: Cow<'a, [u8]>, is_checked: bool) -> Result<Reader<'a>> {
        self.open_with(bytes, read_options(self.limits, is_checked))
    }

    fn open_with<'a>(&self, bytes: Cow<'a, [u8]>, options: ReadOptions) -> Result<Reader<'a>> {
        /// The memory that reading and compiling may take for each byte of input.
        const EXPANSION: u64 = 64;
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
            check_target(reader.module.triple.as_bytes(), reader.module.data_layout.as_bytes()).map(|()| reader)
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
    pub(super) fn parse(&self, bytes: &[u8], is_checked: bool) -> Result<IrModule> {
        match self.vet(bytes, is_checked) {
            Ok(()) => self.timers.time(Phase::Read, || {
                // Jitney's reader passes over metadata without recursion.
                if !is_bitcode(bytes) {
                    self.limits.check(Limit::Nesting, text::nesting_of(bytes))?;
                }
                IrModule::parse(bytes)
            }),
            Err(failure) if llvm::expected_major().is_none() => Err(without_llvm(failure)),
            Err(failure) => self.parse_in_helper(bytes, failure),
        }
    }

    /// Whether Jitney's reader gets through some bytes when nothing is checked.
    pub(super) fn can_read(&self, bytes: &[u8]) -> bool {
        self.open(bytes.into(), false).and_then(|mut reader| reader.read_everything()).is_ok()
    }

    /// Whether Jitney's reader gets through all of some bytes, even what it has no use for.
    fn vet(&self, bytes: &[u8], is_checked: bool) -> Result<()> {
        let options = ReadOptions { is_vetted: true, ..read_options(self.limits, is_checked) };
        let mut reader = self.open_with(bytes.into(), options)?;
        self.timers.time(Phase::Read, || reader.read_everything())
    }

    /// `failure` is what Jitney's reader has said.
    fn parse_in_helper(&self, bytes: &[u8], failure: Error) -> Result<IrModule> {
        match failure.code() {
            Code::Unsupported => {
                let unread = |cause: Error| cause.followed_by(format_args!("only LLVM can read {failure}"));
                let bitcode = self.timers.time(Phase::Read, || helper::rewrite(bytes, &self.limits)).map_err(unread)?;
                IrModule::parse(&bitcode)
            }
            // There is no telling a mistake from a form that only LLVM knows.
            Code::InvalidIr => {
                let bitcode =
                    self.timers.time(Phase::Read, || helper::rewrite(bytes, &self.limits)).map_err(|_| failure)?;
                IrModule::parse(&bitcode)
            }
            _ => Err(failure),
        }
    }
}

/// What to say of a failure of Jitney's reader when there is no LLVM to ask.
pub(super) fn without_llvm(failure: Error) -> Error {
    match failure.code() {
        Code::Unsupported => error!(NoLlvm, "this Jitney has no LLVM, and only LLVM can read {failure}"),
        _ => failure,
    }
}

pub(super) fn read_options(limits: Limits, is_checked: bool) -> ReadOptions {
    // Code from the two compilers must lay data out alike.
    let is_old = llvm::expected_major().is_some_and(|major| major < 18);
    ReadOptions { limits, is_checked, is_vetted: false, wide_integer_align: if is_old { 8 } else { 16 } }
}
