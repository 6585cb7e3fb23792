//! The nodes that say where code comes from. A node's handle is its offset in the text.

use super::Bodies;
use super::lexer::{Lexer, Name, Token};
use crate::ir::origin::{Nodes, Subprogram};
use crate::ir::{Body, GlobalId, Origin, SourceFile};

struct TextNodes<'a> {
    text: &'a [u8],
    known: &'a Bodies,
}

impl Bodies {
    pub fn origin(&self, text: &[u8], function: GlobalId, body: &Body) -> Option<Origin> {
        let (nodes, &(parameters, start)) = (TextNodes { text, known: self }, self.places.get(&function)?);
        let mut header = Lexer::at(text, parameters);
        while header.token != Token::Metadata || header.text != b"dbg" {
            if header.token == Token::End || header.start >= start {
                return None;
            }
            header.advance();
        }
        header.advance();
        Origin::read(&nodes, nodes.handle(header)?, body)
    }

    pub fn origin_of_variable(&self, text: &[u8], name: &[u8]) -> Option<(SourceFile, u32)> {
        let nodes = TextNodes { text, known: self };
        let is_set = |handle, flag| nodes.field(handle, flag).is_some_and(|mut value| value.eat_word("true"));
        let defines_it = |&handle: &u32| {
            let key = if nodes.field(handle, "linkageName").is_some() { "linkageName" } else { "name" };
            nodes.string(handle, key) == name && is_set(handle, "isDefinition") && !is_set(handle, "isLocal")
        };
        let handles = self.nodes.values().filter_map(|&offset| u32::try_from(offset).ok());
        let variable = handles.filter(|&handle| nodes.is(handle, "DIGlobalVariable")).filter(defines_it).min()?;
        Some((nodes.file(nodes.file_of(variable)?)?, nodes.field(variable, "line")?.count().ok()? as u32))
    }
}

impl<'a> TextNodes<'a> {
    /// Of the node that is next, or that the number which is next stands for.
    fn handle(&self, mut lexer: Lexer) -> Option<u32> {
        lexer.eat_word("distinct");
        match (lexer.token, lexer.as_name()) {
            (Token::Metadata, Name::Numbered(number)) => (*self.known.nodes.get(&number)?).try_into().ok(),
            (Token::Metadata, _) => lexer.start.try_into().ok(),
            _ => None,
        }
    }

    fn is(&self, handle: u32, kind: &str) -> bool {
        Lexer::at(self.text, handle as usize).text == kind.as_bytes()
    }

    /// A lexer at the value of a node's field.
    fn field(&self, handle: u32, name: &str) -> Option<Lexer<'a>> {
        let mut lexer = Lexer::at(self.text, handle as usize);
        lexer.advance();
        lexer.expect(b'(').ok()?;
        loop {
            match lexer.token {
                Token::Label if lexer.text == name.as_bytes() => break,
                Token::Mark(b')') | Token::End => return None,
                Token::Mark(b'(') => lexer.skip_brackets(b'(', b')').ok()?,
                _ => lexer.advance(),
            }
        }
        lexer.advance();
        Some(lexer)
    }

    fn string(&self, handle: u32, name: &str) -> std::borrow::Cow<'a, [u8]> {
        self.field(handle, name).and_then(|mut value| value.string().ok()).unwrap_or_default()
    }
}

impl Nodes for TextNodes<'_> {
    fn subprogram(&self, handle: u32) -> Option<Subprogram<'_>> {
        let number = |name| self.field(handle, name).and_then(|mut value| value.count().ok()).unwrap_or(0) as u32;
        self.is(handle, "DISubprogram").then(|| Subprogram {
            name: self.string(handle, "name"),
            line: number("line"),
            scope_line: number("scopeLine"),
        })
    }

    /// An instruction's handle is that of its location, which leads to its scope.
    fn file_of(&self, handle: u32) -> Option<u32> {
        let scope = if self.is(handle, "DILocation") { self.handle(self.field(handle, "scope")?)? } else { handle };
        self.handle(self.field(scope, "file")?)
    }

    fn file(&self, handle: u32) -> Option<SourceFile> {
        let [directory, name] = ["directory", "filename"].map(|name| self.string(handle, name).into());
        Some(SourceFile { directory, name })
    }
}
