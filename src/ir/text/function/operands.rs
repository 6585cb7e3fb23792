//! Operands, which may name values and blocks that come later.

use super::{Forward, Operand, Reader};
use crate::error::Result;
use crate::ir::text::lexer::{Lexer, Token};
use crate::ir::{Type, Value, invalid};

impl<'a> Reader<'a, '_, '_> {
    #[inline(always)]
    pub(super) fn lexer(&mut self) -> &mut Lexer<'a> {
        &mut self.parser.lexer
    }

    #[inline]
    pub(super) fn comma(&mut self) -> Result<()> {
        self.lexer().expect(b',')
    }

    /// Passes over a comma, and says whether more of the instruction follows it, and not metadata.
    #[inline]
    pub(super) fn has_more(&mut self) -> bool {
        let has_comma = self.lexer().eat(b',');
        self.has_attachment = has_comma && self.lexer().token == Token::Metadata;
        has_comma && !self.has_attachment
    }

    /// Pushes a value that has its type before it, and gives that.
    pub(super) fn typed(&mut self) -> Result<Type> {
        let ty = self.parser.ty()?;
        self.operand(ty).map(|()| ty)
    }

    pub(super) fn next_typed(&mut self) -> Result<Type> {
        self.comma().and_then(|()| self.typed())
    }

    /// Two values after one type.
    #[inline]
    pub(super) fn pair(&mut self) -> Result<Type> {
        let ty = self.typed()?;
        self.comma().and_then(|()| self.operand(ty)).map(|()| ty)
    }

    pub(super) fn member_indices(&mut self) -> Result<()> {
        while self.has_more() {
            let index = self.lexer().count()?;
            self.body.operands.push(self.parser.module.member_index(index)?);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn block(&mut self) -> Result<()> {
        self.label().map(|target| self.push(target))
    }

    pub(super) fn block_list(&mut self) -> Result<()> {
        self.lexer().expect(b'[')?;
        let mut has_block = !self.lexer().is(b']');
        while has_block {
            self.block()?;
            has_block = self.lexer().eat(b',');
        }
        self.lexer().expect(b']')
    }

    #[inline]
    pub(super) fn label(&mut self) -> Result<Operand<'a>> {
        self.lexer().expect_word("label")?;
        self.local(Type::LABEL)
    }

    pub(super) fn operand(&mut self, ty: Type) -> Result<()> {
        self.value(ty).map(|operand| self.push(operand))
    }

    #[inline(always)]
    pub(super) fn value(&mut self, ty: Type) -> Result<Operand<'a>> {
        match self.lexer().token {
            _ if ty == Type::LABEL => invalid!("a label is not a value"),
            Token::Local => self.local(ty),
            _ => self.parser.constant(ty).map(Operand::Known),
        }
    }

    #[inline(always)]
    pub(super) fn local(&mut self, ty: Type) -> Result<Operand<'a>> {
        let lexer = &self.parser.lexer;
        if lexer.token != Token::Local {
            return lexer.expected("a label");
        }
        let name = lexer.as_name();
        let operand = match self.locals.find(&name) {
            Some(value) => {
                self.parser.require_type(self.parser.module.type_of(self.body, value), ty)?;
                Operand::Known(value)
            }
            None => Operand::Later(name, ty, lexer.start),
        };
        self.lexer().advance();
        Ok(operand)
    }

    #[inline(always)]
    pub(super) fn push(&mut self, operand: Operand<'a>) {
        let position = self.body.operands.len();
        self.body.operands.push(match operand {
            Operand::Known(value) => value,
            Operand::Later(name, ty, start) => {
                self.forward.push(Forward { name, ty, position, start });
                Value::local(0)
            }
        });
    }
}
