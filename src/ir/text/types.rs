//! Types.

use super::Parser;
use super::lexer::{Name, Token, decimal};
use crate::error::Result;
use crate::ir::{Float, Type, TypeKind, unknown};

impl Parser<'_, '_> {
    #[inline]
    pub fn ty(&mut self) -> Result<Type> {
        let ty = match self.lexer.keyword() {
            b"ptr" => Type::POINTER,
            b"i32" => Type::I32,
            b"i64" => Type::I64,
            b"i8" => Type::I8,
            b"i1" => Type::I1,
            b"void" => Type::VOID,
            b"label" => Type::LABEL,
            _ => return self.rare_type().and_then(|ty| self.suffixes(ty)),
        };
        self.lexer.advance();
        match self.lexer.token {
            Token::Mark(b'*' | b'(') => self.suffixes(ty),
            Token::Word if self.lexer.text == b"addrspace" => self.suffixes(ty),
            _ => Ok(ty),
        }
    }

    #[inline(never)]
    fn rare_type(&mut self) -> Result<Type> {
        let ty = match (self.lexer.token, self.lexer.text) {
            (Token::Local, _) => self.named_type()?,
            (Token::Mark(b'[' | b'<' | b'{'), _) => return self.nested(Self::bracketed_type),

            (Token::Word, b"metadata") => Type::METADATA,
            (Token::Word, b"token") => Type::TOKEN,
            (Token::Word, word @ (b"x86_mmx" | b"x86_amx" | b"target")) => {
                return unknown!("the type {}", word.escape_ascii());
            }
            (Token::Word, [b'i', digits @ ..]) => match decimal(digits) {
                Some(bits) => self.module.types.integer(bits)?,
                None => return self.lexer.expected("a type"),
            },
            (Token::Word, word) => match Float::ALL.iter().find(|it| it.1.as_bytes() == word) {
                Some(it) => self.module.types.float(it.0)?,
                None => return self.lexer.expected("a type"),
            },
            _ => return self.lexer.expected("a type"),
        };
        self.lexer.advance();
        Ok(ty)
    }

    /// What makes a typed pointer or a function's type of the type before it.
    #[inline(never)]
    fn suffixes(&mut self, mut ty: Type) -> Result<Type> {
        loop {
            if self.lexer.eat(b'*') {
                ty = Type::POINTER;
            } else if self.lexer.keyword() == b"addrspace" {
                let pointer = self.address_space()?;
                if !self.lexer.eat(b'*') && ty != Type::POINTER {
                    return self.lexer.expected("'*'");
                }
                ty = pointer;
            } else if self.lexer.eat(b'(') {
                let mut is_variadic = false;
                let parameters = self.nested(|this| this.list(b')', |this| this.parameter_type(&mut is_variadic)))?;
                ty = self.module.types.function(ty, &Vec::from_iter(parameters.into_iter().flatten()), is_variadic)?;
            } else {
                return Ok(ty);
            }
        }
    }

    /// It gives nothing for the ellipsis, which must come last.
    pub fn parameter_type(&mut self, is_variadic: &mut bool) -> Result<Option<Type>> {
        if *is_variadic {
            return self.lexer.fail("nothing can follow '...'");
        }
        *is_variadic = self.lexer.eat_word("...");
        if *is_variadic { Ok(None) } else { self.ty().map(Some) }
    }

    /// The type of a pointer into the address space that is named next, or into the usual one.
    #[inline]
    pub fn address_space(&mut self) -> Result<Type> {
        if !self.lexer.eat_word("addrspace") {
            return Ok(Type::POINTER);
        }
        self.lexer.expect(b'(')?;
        // A letter stands for one of the data layout's, all of which are the usual one.
        let space =
            if self.lexer.token == Token::String { self.lexer.string().map(|_| 0)? } else { self.lexer.count()? };
        self.lexer.expect(b')')?;
        self.module.types.pointer(space)
    }

    fn bracketed_type(&mut self) -> Result<Type> {
        let start = self.lexer.start;
        if let Some((fields, is_packed)) = self.struct_body()? {
            let structure = self.module.types.structure(&fields, is_packed);
            return self.blame(start, structure);
        }
        let is_vector = self.lexer.is(b'<');
        self.lexer.advance();
        if self.lexer.keyword() == b"vscale" {
            return unknown!("a scalable vector");
        }
        let length = self.lexer.count()?;
        self.lexer.expect_word("x")?;
        let element = self.ty()?;
        self.lexer.expect(if is_vector { b'>' } else { b']' })?;
        let types = &mut self.module.types;
        let ty = if is_vector { types.vector(length, element) } else { types.array(length, element) };
        self.blame(start, ty)
    }

    fn struct_body(&mut self) -> Result<Option<(Vec<Type>, bool)>> {
        let mut ahead = self.lexer.clone();
        let is_packed = ahead.eat(b'<');
        if !ahead.eat(b'{') {
            return Ok(None);
        }
        self.lexer = ahead;
        let fields = self.list(b'}', Self::ty)?;
        if is_packed {
            self.lexer.expect(b'>')?;
        }
        Ok(Some((fields, is_packed)))
    }

    fn find_type(&self, name: &Name) -> Option<Type> {
        match name {
            Name::Numbered(number) => self.known.numbered_types.get(number).copied(),
            Name::Named(name) => self.known.types.get(&**name).copied(),
        }
    }

    fn name_type(&mut self, name: &Name, ty: Type) {
        match name {
            Name::Numbered(number) => self.known.numbered_types.insert(*number, ty),
            Name::Named(name) => self.known.types.insert((**name).into(), ty),
        };
    }

    /// That of the current token. At the top level, it may be a struct that is yet to be defined.
    fn named_type(&mut self) -> Result<Type> {
        let name = self.lexer.as_name();
        if let Some(known) = self.find_type(&name) {
            return Ok(known);
        }
        let Some(pending) = &mut self.pending else { return self.lexer.fail("this type is not defined") };
        let ty = self.module.types.named(if let Name::Named(name) = &name { name } else { b"" });
        pending.types.insert(ty, self.lexer.start);
        self.name_type(&name, ty);
        Ok(ty)
    }

    /// `%name = type ...`
    pub fn read_type_definition(&mut self) -> Result<()> {
        let (start, name) = (self.lexer.start, self.lexer.as_name());
        let is_new = self.find_type(&name).is_none();
        let named = self.named_type()?;
        if self.pending.as_mut().and_then(|pending| pending.types.remove(&named)).is_none() {
            return self.lexer.fail("this type is defined twice");
        }
        self.lexer.advance();
        self.lexer.expect(b'=')?;
        self.lexer.expect_word("type")?;
        let result = if self.lexer.eat_word("opaque") {
            Ok(())
        } else if let Some((fields, is_packed)) = self.nested(Self::struct_body)? {
            self.module.types.set_body(named, &fields, is_packed)
        } else {
            // Another name for a type.
            let ty = self.ty()?;
            self.name_type(&name, ty);
            let is_valid = is_new && *self.module.types.kind(ty) != TypeKind::Void;
            if is_valid { Ok(()) } else { self.lexer.fail("only a struct can be used before it is defined") }
        };
        self.blame(start, result)
    }
}
