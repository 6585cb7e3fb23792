//! Metadata, nearly all of which is only skipped. A numbered node is read if a module flag or a location needs it.

use std::borrow::Cow;

use super::Parser;
use super::lexer::{Lexer, Name, Token};
use crate::error::Result;
use crate::ir::metadata::{Class, attachment_classes};

impl<'a> Parser<'a, '_> {
    /// `!0 = ...` or `!name = !{...}`
    pub fn read_metadata_definition(&mut self) -> Result<()> {
        let name = self.name(Token::Metadata, "metadata")?;
        self.lexer.expect(b'=')?;
        let is_distinct = self.lexer.eat_word("distinct");
        match &name {
            &Name::Numbered(number) => drop(self.known.nodes.insert(number, self.lexer.start)),
            Name::Named(name) if **name == *b"llvm.module.flags" => {
                self.pending.iter_mut().for_each(|pending| pending.flags.push(self.lexer.start));
            }
            Name::Named(name) if **name == *b"llvm.dbg.cu" => {
                let mut inside = self.lexer.clone();
                inside.advance();
                self.module.has_debug_info |= inside.eat(b'{') && !inside.is(b'}');
            }
            Name::Named(_) => {}
        }
        self.defined_metadata(&name, is_distinct)
    }

    /// `!0`, `!"text"`, `!{...}` or `!Name(...)`
    #[inline]
    pub fn skip_metadata(&mut self) -> Result<()> {
        if self.lexer.token != Token::Metadata {
            return self.lexer.expected("metadata");
        }
        let first = self.lexer.text.first().copied();
        self.lexer.advance();
        match first {
            Some(b'0'..=b'9') => Ok(()),
            Some(_) => self.lexer.skip_brackets(b'(', b')'),
            None if self.lexer.token == Token::String => self.lexer.string().map(drop),
            None => self.lexer.skip_brackets(b'{', b'}'),
        }
    }

    /// `!kind !node`. Gives the kind.
    pub fn attachment(&mut self, described: Class) -> Result<Cow<'a, [u8]>> {
        let kind = self.lexer.unescaped();
        self.lexer.advance();
        self.metadata(attachment_classes(&kind, described)).map(|()| kind)
    }

    /// A lexer at the node that is next, or that the number which is next stands for.
    fn node(&self) -> Option<Lexer<'a>> {
        match (self.lexer.token, self.lexer.as_name()) {
            (Token::Metadata, Name::Numbered(number)) => {
                self.known.nodes.get(&number).map(|&it| self.lexer.moved_to(it))
            }
            (Token::Metadata, _) => Some(self.lexer.clone()),
            _ => None,
        }
    }

    /// The line and the column of the `!DILocation` that is next, which are among its first fields, and its offset.
    pub fn location(&self) -> Option<(u32, u32, u32)> {
        let (mut node, mut line, mut column) = (self.node().filter(|node| node.text == b"DILocation")?, 0, 0);
        let offset = node.start.try_into().unwrap_or(0);
        node.advance();
        for separator in [b'(', b','] {
            let field = (node.eat(separator) && node.token == Token::Label).then_some(node.text);
            node.advance();
            match field {
                Some(b"line") => line = node.count().ok()? as u32,
                Some(b"column") => column = node.count().ok()? as u32,
                _ => break,
            }
        }
        Some((line, column, offset))
    }

    /// At the list of them. Each is `!{i32 1, !"name", ...}`.
    pub fn read_flags(&mut self) -> Result<()> {
        self.lexer.advance();
        self.lexer.expect(b'{')?;
        let read_flag = |this: &mut Self| {
            let Some(mut flag) = this.node() else { return this.lexer.fail("this metadata is not defined") };
            flag.advance();
            let has_behaviour = flag.eat(b'{') && flag.eat_word("i32") && flag.count().is_ok() && flag.eat(b',');
            flag.advance();
            match flag.string() {
                Ok(name) if has_behaviour => this.module.add_flag(&name),
                _ => return this.lexer.fail("a module flag must have a behaviour, a name and a value"),
            }
            this.skip_metadata()
        };
        self.list(b'}', read_flag).map(drop)
    }
}
