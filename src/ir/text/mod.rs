//! Reads LLVM's text, in the syntax of versions 14 to 22.
//!
//! Anything at the top level may be used before it is defined, and attribute groups and metadata usually come last. So
//! the top level is read first, and each function's body is only skipped over and remembered. By the time a body is read,
//! only its own values and blocks can be unknown.
//!
//! Errors are made with no place. They get that of the current token on their way out, so a parser fails before it
//! passes over what is wrong.

mod attributes;
mod constants;
mod function;
mod globals;
mod lexer;
mod locals;
mod metadata;
mod numbers;
mod origin;
mod types;
mod usual;
mod vetting;

use hashbrown::HashMap;

use self::lexer::{Lexer, Name, Token};
use super::attributes::AttributeSet;
use super::{Attribute, Body, GlobalId, Module, Slot, Type};
use crate::error::{Error, Result};
use crate::limits::Limit;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What the names at the top level stand for, and where each body is.
#[derive(Default)]
pub(super) struct Bodies {
    types: HashMap<Box<[u8]>, Type>,
    numbered_types: HashMap<u32, Type>,
    numbered_globals: HashMap<u32, GlobalId>,
    groups: HashMap<u32, Option<AttributeSet>>,
    /// Where each numbered node of metadata is.
    nodes: HashMap<u32, usize>,
    /// Where a function's parameters are, and where its body is.
    places: HashMap<GlobalId, (usize, usize)>,
    /// The blocks of those functions whose blocks have their addresses taken.
    labels: HashMap<GlobalId, function::Labels>,
    /// Of the attributes that have been copied out of groups.
    merged_bytes: usize,
    vetter: Option<Box<vetting::Vetter>>,
    /// Kept for their allocations.
    members: Vec<Attribute>,
    slots: Vec<(Slot, AttributeSet)>,
}

struct Parser<'a, 'm> {
    lexer: Lexer<'a>,
    module: &'m mut Module,
    known: &'m mut Bodies,
    /// Only while the top level is being read.
    pending: Option<globals::Pending>,
    /// A body is being read only to find its labels.
    is_finding_labels: bool,
    /// The instruction at which to stop, if a body is being read only to find that.
    sought: usize,
    depth: u64,
}

pub(super) fn read_module(text: &[u8], module: &mut Module, is_vetted: bool) -> Result<Bodies> {
    let start = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    let mut known = Bodies { vetter: is_vetted.then(Box::default), ..Bodies::default() };
    let mut parser = Parser::new(Lexer::at(text, start), module, &mut known);
    parser.pending = Some(globals::Pending::default());
    parser.read_top_level().map_err(|error| parser.lexer.locate(error))?;
    Ok(known)
}

impl Bodies {
    pub fn read(&mut self, text: &[u8], module: &mut Module, function: GlobalId, body: &mut Body) -> Result<()> {
        let mut parser = Parser::new(Lexer::at(text, text.len()), module, self);
        function::read(&mut parser, function, body).map_err(|error| parser.lexer.locate(error))
    }

    /// Gives an error the place of an instruction. Places are not kept, so the body is read again up to there.
    #[cold]
    pub fn locate(
        &mut self,
        text: &[u8],
        module: &mut Module,
        function: GlobalId,
        instruction: u32,
        error: Error,
    ) -> Error {
        let mut body = Body::default();
        body.begin(&module.signature(function).parameters);
        let mut parser = Parser::new(Lexer::at(text, text.len()), module, self);
        parser.sought = instruction as usize;
        _ = function::read(&mut parser, function, &mut body);
        parser.lexer.locate(error)
    }
}

impl<'a, 'm> Parser<'a, 'm> {
    fn new(lexer: Lexer<'a>, module: &'m mut Module, known: &'m mut Bodies) -> Self {
        Parser { lexer, module, known, pending: None, is_finding_labels: false, sought: usize::MAX, depth: 0 }
    }

    /// For whatever can hold its own kind.
    #[inline]
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        self.module.types.limits.check(Limit::Nesting, self.depth)?;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// Reads items with commas between them, up to and with a closing mark.
    #[inline]
    fn list<T>(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.lexer.eat(close) {
            if !items.is_empty() && !self.lexer.eat(b',') {
                return self.lexer.expected(format_args!("',' or '{}'", char::from(close)));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Moves the place of an error back to where what it is about begins.
    #[inline]
    fn blame<T>(&mut self, start: usize, result: Result<T>) -> Result<T> {
        if result.is_err() {
            self.lexer.start = start;
        }
        result
    }

    /// Takes a name of some kind.
    #[inline]
    fn name(&mut self, token: Token, what: &str) -> Result<Name<'a>> {
        if self.lexer.token != token {
            return self.lexer.expected(what);
        }
        let name = self.lexer.as_name();
        self.lexer.advance();
        Ok(name)
    }
}
