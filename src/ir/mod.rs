//! Jitney's own form of LLVM IR, which needs no LLVM.
//!
//! It is made to be read once and compiled at once. Everything is in dense arrays and named by `u32` indices, so a table
//! of facts about values is an array too. Types, constants and attributes are stored once for each [`Module`], and
//! compare by index. Only one function's [`Body`] exists at a time, in buffers that stay in the cache.
//!
//! ```text
//! bitcode/ ─┐
//! text/ ────┼─▶ Module, and a Body on demand ─▶ check/ ─▶ the baseline compiler
//! sweep.rs ─┘                                └─▶ print.rs
//! ```
//!
//! Only what bears on unoptimized code is kept. A module that goes to LLVM goes there as it came, not from this form.
//!
//! The code of an error says what can be done about it. `InvalidIr` means that the input is wrong. `Unsupported` means
//! that it may be right, but has something that is not known here, which LLVM may know.

mod attributes;
mod bitcode;
mod check;
mod constants;
mod instructions;
mod intrinsics;
mod metadata;
mod module;
mod origin;
mod print;
mod sweep;
mod text;
mod types;

use std::borrow::Cow;

pub use self::attributes::{Attribute, Attributes, Slot};
pub use self::bitcode::{is_bitcode, is_cut_short};
use self::check::Checker;
pub use self::constants::{Assembly, Constant, little_endian};
pub use self::instructions::{Body, Instruction, Opcode, Operation, Ordering, Value, ValueKind, tail};
pub use self::intrinsics::without_types;
pub use self::module::{Global, GlobalId, GlobalKind, Linkage, Module, Visibility};
pub use self::origin::{Origin, SourceFile, SourceLine};
pub use self::sweep::Sweeper;
pub use self::types::{Float, Signature, Type, TypeKind, Types};
use crate::error::{Code, Error, Named, Result};
use crate::limits::Limits;

/// Fails because the input is wrong.
macro_rules! invalid {
    ($($message:tt)+) => { Err($crate::error::error!(InvalidIr, $($message)+)) };
}

/// Fails because of a construct that is not known here. The message is only its name.
macro_rules! unknown {
    ($($construct:tt)+) => { Err($crate::error::error!(Unsupported, $($construct)+)) };
}

use {invalid, unknown};

/// How a module is read.
#[derive(Clone, Copy)]
pub struct ReadOptions {
    /// The one on nesting counts.
    pub limits: Limits,
    /// Whether the checker sees everything that is read.
    pub is_checked: bool,
    /// Whether the bytes are to go to LLVM, so that what is otherwise skipped has to be looked over too.
    pub is_vetted: bool,
    /// That of `i128`, unless the module's data layout says 16. LLVM made it 8 before version 18, and since then
    /// changes a layout that says so. With none given, the layout is followed.
    pub wide_integer_align: Option<u64>,
}

impl Default for ReadOptions {
    fn default() -> Self {
        ReadOptions { limits: Limits::default(), is_checked: true, is_vetted: false, wide_integer_align: Some(16) }
    }
}

/// A module, and the source that its functions' bodies are read from.
pub struct Reader<'a> {
    /// Reading a body may add types, constants, attributes and intrinsics to it.
    pub module: Module,
    source: Source<'a>,
    checker: Option<Checker>,
}

#[allow(clippy::large_enum_variant, reason = "a module has only one")]
enum Source<'a> {
    Bitcode(Cow<'a, [u8]>, bitcode::Bodies),
    Text(Cow<'a, [u8]>, text::Bodies),
    Sweep(Box<dyn Sweeper + 'a>, sweep::Bodies),
}

impl<'a> Reader<'a> {
    /// Reads all of bitcode or text but the bodies.
    pub fn from_bytes(bytes: Cow<'a, [u8]>, options: ReadOptions) -> Result<Reader<'a>> {
        let mut module = Module::new(options);
        let source = if is_bitcode(&bytes) {
            let bodies = bitcode::read_module(&bytes, &mut module, options.is_vetted).map_err(headed)?;
            Source::Bitcode(bytes, bodies)
        } else {
            let bodies = text::read_module(&bytes, &mut module, options.is_vetted).map_err(headed)?;
            Source::Text(bytes, bodies)
        };
        Reader::new(module, source, options)
    }

    /// The same for a module in LLVM's memory.
    pub fn from_sweeper(mut sweeper: Box<dyn Sweeper + 'a>, options: ReadOptions) -> Result<Reader<'a>> {
        let mut module = Module::new(options);
        let bodies = sweep::read_module(&mut *sweeper, &mut module).map_err(headed)?;
        Reader::new(module, Source::Sweep(sweeper, bodies), options)
    }

    fn new(module: Module, source: Source<'a>, options: ReadOptions) -> Result<Reader<'a>> {
        let mut checker = options.is_checked.then(Checker::default);
        if let Some(checker) = &mut checker {
            checker.check_module(&module).map_err(headed)?;
        }
        Ok(Reader { module, source, checker })
    }

    /// One that has a copy of its bitcode or text, if that is the source.
    pub fn into_owned(self) -> Option<Reader<'static>> {
        let source = match self.source {
            Source::Bitcode(bytes, bodies) => Source::Bitcode(bytes.into_owned().into(), bodies),
            Source::Text(text, bodies) => Source::Text(text.into_owned().into(), bodies),
            Source::Sweep(..) => return None,
        };
        Some(Reader { module: self.module, source, checker: self.checker })
    }

    /// The bitcode or text, if that is the source.
    pub fn bytes(&self) -> Option<&[u8]> {
        match &self.source {
            Source::Bitcode(bytes, _) | Source::Text(bytes, _) => Some(bytes),
            Source::Sweep(..) => None,
        }
    }

    /// Reads the body of a function that the module defines. They can come in any order, and any number of times.
    pub fn read_body(&mut self, function: GlobalId, body: &mut Body) -> Result<()> {
        let module = &mut self.module;
        body.begin(&module.signature(function).parameters);
        let read = match &mut self.source {
            Source::Bitcode(bytes, bodies) => bodies.read(bytes, module, function, body),
            Source::Text(text, bodies) => bodies.read(text, module, function, body),
            Source::Sweep(sweeper, bodies) => bodies.read(&mut **sweeper, module, function, body),
        };
        let checked = read.and_then(|()| self.check(function, body));
        let name = Named(&self.module[function].name);
        checked.map_err(|error| headed(error.within(format_args!("the function {name}"))))
    }

    /// An error shows the instruction: in text as it was written, and otherwise as it would be.
    fn check(&mut self, function: GlobalId, body: &Body) -> Result<()> {
        let Some(checker) = &mut self.checker else { return Ok(()) };
        checker.check_module(&self.module)?;
        let Some((instruction, error)) = checker.find_fault(&self.module, function, body) else { return Ok(()) };
        Err(match &mut self.source {
            Source::Text(text, bodies) => bodies.locate(text, &mut self.module, function, instruction, error),
            _ => error.showing(print::Printer::new(&self.module, body).excerpt_of(instruction)),
        })
    }

    /// Where the body that was last read comes from, if it has debug information that can be made sense of.
    pub fn origin(&mut self, function: GlobalId, body: &Body) -> Option<Origin> {
        let mut origin = match &mut self.source {
            Source::Bitcode(bytes, bodies) => bodies.origin(bytes, function, body),
            Source::Text(text, bodies) => bodies.origin(text, function, body),
            Source::Sweep(sweeper, _) => sweep::origin(&mut **sweeper, body),
        }?;
        // Before LLVM 19, a call says where a variable is. It has the line of the declaration, and no code.
        let describes_variable = |it: Operation| {
            let callee = it.operands.first().and_then(|callee| callee.as_global());
            it.opcode == Opcode::Call && callee.is_some_and(|id| self.module[id].name.starts_with(b"llvm.dbg."))
        };
        origin.lines.retain(|line| !describes_variable(body.operation(line.instruction)));
        Some(origin)
    }

    /// The file and the line of an exported variable, if text or bitcode has debug information for it.
    pub fn origin_of_variable(&mut self, name: &[u8]) -> Option<(SourceFile, u32)> {
        match &mut self.source {
            Source::Bitcode(bytes, bodies) => bodies.origin_of_variable(bytes, name),
            Source::Text(text, bodies) => bodies.origin_of_variable(text, name),
            Source::Sweep(..) => None,
        }
    }

    /// The functions that have bodies.
    pub fn defined_functions(&self) -> Vec<GlobalId> {
        self.module.globals_of(GlobalKind::Function).filter(|&function| self.module[function].is_defined).collect()
    }

    /// Reads every body, only to see that it can be read.
    pub fn read_everything(&mut self) -> Result<()> {
        let mut body = Body::default();
        self.defined_functions().into_iter().try_for_each(|function| self.read_body(function, &mut body))
    }

    /// Reads at least the bodies that have inline assembly, which is then among the module's constants.
    pub fn read_assembly(&mut self) -> Result<()> {
        let mut functions = self.defined_functions();
        match &self.source {
            Source::Bitcode(bytes, bodies) => functions.retain(|&id| bodies.has_assembly(bytes, id).unwrap_or(true)),
            Source::Text(text, _) if memchr::memmem::find(text, b" asm ").is_none() => functions.clear(),
            Source::Text(..) | Source::Sweep(..) => {}
        }
        let mut body = Body::default();
        functions.into_iter().try_for_each(|function| self.read_body(function, &mut body))
    }

    /// The whole module as LLVM's text.
    pub fn print(&mut self) -> Result<String> {
        print::module(self)
    }
}

fn headed(error: Error) -> Error {
    if error.code() == Code::InvalidIr { error.headed("invalid IR") } else { error }
}
