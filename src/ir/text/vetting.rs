//! Reads the metadata that is otherwise skipped, for text that is to go to LLVM. `ir/metadata/` says why.

use hashbrown::HashMap;

use super::Parser;
use super::lexer::{Name, Token};
use crate::error::Result;
use crate::ir::metadata::{Class, Graph, Node, SHAPES, class, debug_record_classes};
use crate::ir::unknown;

#[derive(Default)]
pub struct Vetter {
    pub graph: Graph,
    /// The graph's number for each of the text's.
    numbers: HashMap<u32, u64>,
}

impl Parser<'_, '_> {
    /// Passes over metadata that must be of some classes.
    #[inline]
    pub fn metadata(&mut self, classes: Class) -> Result<()> {
        self.vet_or_skip(|this, vetter| this.vet_member(vetter, classes))
    }

    /// After `!0 =`, or after `!name =`, where a list of nodes follows.
    pub fn defined_metadata(&mut self, name: &Name, is_distinct: bool) -> Result<()> {
        self.vet_or_skip(|this, vetter| {
            if let Name::Numbered(number) = *name {
                let (number, node) = (this.number_of(number, vetter), this.vet_node(vetter, is_distinct)?);
                vetter.graph.set(number, node);
                return Ok(());
            }
            this.lexer.advance();
            this.lexer.expect(b'{')?;
            this.list(b'}', |this| this.vet_member(vetter, class::TUPLE | class::UNIT)).map(drop)
        })
    }

    /// `#dbg_value(...)` and its kin.
    pub fn debug_record(&mut self) -> Result<()> {
        let kind = self.lexer.text;
        self.lexer.advance();
        let Some(mut vetter) = self.known.vetter.take() else { return self.lexer.skip_brackets(b'(', b')') };
        let mut classes = debug_record_classes(kind.strip_prefix(b"dbg_").unwrap_or(kind)).iter();
        let mut member = |this: &mut Self| this.vet_member(&mut vetter, *classes.next().unwrap_or(&class::LOCATION));
        let result = self.lexer.expect(b'(').and_then(|()| self.list(b')', &mut member));
        self.known.vetter = Some(vetter);
        result.map(drop)
    }

    #[inline]
    fn vet_or_skip(&mut self, vet: impl FnOnce(&mut Self, &mut Vetter) -> Result<()>) -> Result<()> {
        let Some(mut vetter) = self.known.vetter.take() else { return self.skip_metadata() };
        let result = vet(self, &mut vetter);
        self.known.vetter = Some(vetter);
        result
    }

    fn number_of(&self, written: u32, vetter: &mut Vetter) -> u64 {
        match vetter.numbers.get(&written) {
            Some(&number) => number,
            // In a body, it is too late for a definition.
            None if self.pending.is_none() => u64::MAX,
            None => *vetter.numbers.entry(written).or_insert(vetter.graph.push(Node::default())),
        }
    }

    fn vet_member(&mut self, vetter: &mut Vetter, classes: Class) -> Result<()> {
        let number = self.vet_operand(vetter)?;
        vetter.graph.expect(number.unwrap_or(u64::MAX), classes);
        Ok(())
    }

    /// Gives its number, unless it is null.
    fn vet_operand(&mut self, vetter: &mut Vetter) -> Result<Option<u64>> {
        let node = match (self.lexer.token, self.lexer.as_name()) {
            (Token::Metadata, Name::Numbered(written)) => {
                self.lexer.advance();
                return Ok(Some(self.number_of(written, vetter)));
            }
            (Token::Metadata, _) => self.nested(|this| this.vet_node(vetter, false))?,
            _ if self.lexer.eat_word("null") => return Ok(None),
            (Token::String, _) => self.lexer.string().map(|_| Node::leaf(class::STRING))?,
            _ => self.skip_value().map(|()| Node::leaf(class::CONSTANT))?,
        };
        Ok(Some(vetter.graph.push(node)))
    }

    /// `!"text"`, `!{...}` or `!Name(...)`
    fn vet_node(&mut self, vetter: &mut Vetter, is_distinct: bool) -> Result<Node> {
        let kind = self.lexer.text;
        self.name(Token::Metadata, "metadata")?;
        match kind {
            b"" if self.lexer.token == Token::String => return self.lexer.string().map(|_| Node::leaf(class::STRING)),
            b"" => {
                self.lexer.expect(b'{')?;
                let members = self.list(b'}', |this| this.vet_operand(vetter))?;
                return Ok(vetter.graph.tuple(members));
            }
            b"DIArgList" => return self.lexer.skip_brackets(b'(', b')').map(|()| Node::leaf(class::ARGUMENT_LIST)),
            _ => {}
        }
        let Some(shape) = SHAPES.iter().find(|shape| shape.name.as_bytes() == kind) else {
            return unknown!("the metadata !{}", kind.escape_ascii());
        };
        let mut values = [None; 32];
        self.lexer.expect(b'(')?;
        self.list(b')', |this| {
            let is_its = |name: &str| this.lexer.token == Token::Label && name.as_bytes() == this.lexer.text;
            let Some(position) = shape.fields.iter().position(|field| is_its(field.0)) else {
                return this.skip_value();
            };
            this.lexer.advance();
            this.vet_operand(vetter).map(|number| values[position] = number)
        })?;
        vetter.graph.debug_node(shape, is_distinct, values.into_iter())
    }

    /// Passes over all up to a comma or a closing bracket.
    fn skip_value(&mut self) -> Result<()> {
        loop {
            match self.lexer.token {
                Token::Mark(b',' | b')' | b'}') | Token::End => return Ok(()),
                Token::Mark(b'(') => self.lexer.skip_brackets(b'(', b')')?,
                Token::Mark(b'{') => self.lexer.skip_brackets(b'{', b'}')?,
                Token::Mark(b'[') => self.lexer.skip_brackets(b'[', b']')?,
                Token::Mark(b'<') => self.lexer.skip_brackets(b'<', b'>')?,
                Token::Metadata => return unknown!("metadata in a field that usually has none"),
                _ => self.lexer.advance(),
            }
        }
    }
}
