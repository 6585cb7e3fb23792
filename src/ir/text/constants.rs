//! Constants, and what constant expressions share with instructions.

use std::mem::take;

use super::function::{self, Labels};
use super::lexer::Token;
use super::{Parser, numbers};
use crate::error::Result;
use crate::ir::instructions::{FIRST_INTEGER_PREDICATE, FLOAT_PREDICATES, INTEGER_PREDICATES};
use crate::ir::{Assembly, Constant, GlobalId, Instruction, Opcode, Type, TypeKind, Value, invalid, unknown};

impl Parser<'_, '_> {
    pub fn typed_constant(&mut self) -> Result<Value> {
        self.ty().and_then(|ty| self.constant(ty))
    }

    #[inline]
    pub fn constant(&mut self, ty: Type) -> Result<Value> {
        let value = match (self.lexer.token, self.lexer.text) {
            (Token::Number, text) | (Token::Word, text @ [b'u' | b's', b'0', b'x', ..]) => {
                numbers::read(text, ty, self.module)?
            }
            (Token::Global, _) => Value::global(self.mentioned_global(ty)?),
            (Token::Word, b"null") if self.module.types.is_pointer(ty) => self.module.intern(ty, Constant::Zero),
            (Token::Word, b"none") if ty == Type::TOKEN => self.module.intern(ty, Constant::Zero),
            (Token::Word, word @ (b"true" | b"false")) if ty == Type::I1 => {
                self.module.bits(ty, (word == b"true").into())?
            }
            (Token::Word, b"zeroinitializer") => self.module.uniform(ty, Constant::Zero)?,
            (Token::Word, b"undef") => self.module.uniform(ty, Constant::Undef)?,
            (Token::Word, b"poison") => self.module.uniform(ty, Constant::Poison)?,
            _ => return self.compound(ty),
        };
        self.require_type(self.module.constant_type(value), ty)?;
        self.lexer.advance();
        Ok(value)
    }

    #[inline(always)]
    pub fn require_type(&self, actual: Type, expected: Type) -> Result<()> {
        if actual == expected { Ok(()) } else { self.wrong_type(actual, expected) }
    }

    #[cold]
    fn wrong_type(&self, actual: Type, expected: Type) -> Result<()> {
        invalid!(
            "this value has the type {}, and {} is expected",
            self.module.show_type(actual),
            self.module.show_type(expected)
        )
    }

    #[inline(never)]
    fn compound(&mut self, ty: Type) -> Result<Value> {
        let start = self.lexer.start;
        let value = match self.lexer.token {
            Token::Mark(b'[' | b'<' | b'{') => self.nested(|this| this.aggregate(ty))?,
            Token::Word => self.nested(|this| this.keyword_constant(ty))?,
            _ => return self.lexer.expected("a value"),
        };
        self.blame(start, self.require_type(self.module.constant_type(value), ty)).map(|()| value)
    }

    fn aggregate(&mut self, ty: Type) -> Result<Value> {
        let start = self.lexer.start;
        let brackets: &[(u8, u8)] = match self.module.types.kind(ty) {
            TypeKind::Array(..) => &[(b'[', b']')],
            TypeKind::Vector(..) => &[(b'<', b'>')],
            TypeKind::Struct { is_packed: false, .. } => &[(b'{', b'}')],
            TypeKind::Struct { is_packed: true, .. } => &[(b'<', b'>'), (b'{', b'}')],
            _ => return invalid!("the type {} has no members", self.module.show_type(ty)),
        };
        brackets.iter().try_for_each(|it| self.lexer.expect(it.0))?;
        let members = self.list(brackets[brackets.len() - 1].1, Self::typed_constant)?;
        if brackets.len() == 2 {
            self.lexer.expect(b'>')?;
        }
        let aggregate = self.module.aggregate(ty, &members);
        self.blame(start, aggregate)
    }

    fn keyword_constant(&mut self, ty: Type) -> Result<Value> {
        let start = self.lexer.start;
        let value = if let Some(opcode) = Opcode::named(self.lexer.text) {
            self.lexer.advance();
            let (instruction, operands) = self.expression(opcode)?;
            self.module.expression(instruction, &operands)
        } else if self.lexer.eat_word("c") {
            let bytes = self.lexer.string()?.into_owned();
            let is_string = matches!(self.module.types.kind(ty), TypeKind::Array(_, Type::I8));
            if is_string { self.module.data(ty, bytes) } else { invalid!("a string must be an array of i8") }
        } else if self.lexer.eat_word("splat") {
            self.lexer.expect(b'(')?;
            let element = self.typed_constant()?;
            self.lexer.expect(b')')?;
            self.module.splat(ty, element)
        } else if self.lexer.eat_word("blockaddress") {
            self.block_address(ty)
        } else if self.lexer.eat_word("asm") {
            let flags =
                Assembly::FLAGS.iter().zip(0..).map(|(flag, bit)| u8::from(self.lexer.eat_word(flag)) << bit).sum();
            let text = self.lexer.string()?.into();
            self.lexer.expect(b',')?;
            let assembly = Assembly { text, constraints: self.lexer.string()?.into(), flags };
            Ok(self.module.intern(Type::POINTER, Constant::Assembly(assembly.into())))
        } else if let Some(keyword) = ["dso_local_equivalent", "no_cfi"].into_iter().find(|it| self.lexer.eat_word(it))
        {
            self.constant(ty).map(|function| self.module.intern(ty, Constant::Equivalent(keyword, function)))
        } else {
            self.lexer.expected(format_args!("a value of the type {}", self.module.show_type(ty)))
        };
        self.blame(start, value)
    }

    fn expression(&mut self, opcode: Opcode) -> Result<(Instruction, Vec<Value>)> {
        self.skip_flags()?;
        let variant = self.predicate(opcode)?;
        self.lexer.expect(b'(')?;
        if opcode.is_cast() {
            let operand = self.typed_constant()?;
            self.lexer.expect_word("to")?;
            let ty = self.ty()?;
            return self.lexer.expect(b')').map(|()| (Instruction::new(opcode, ty), vec![operand]));
        }
        let mut stepped_over = Type::VOID;
        if opcode == Opcode::GetElementPtr {
            stepped_over = self.ty()?;
            self.lexer.expect(b',')?;
        }
        let operands = self.list(b')', |this| {
            this.lexer.eat_word("inrange");
            this.typed_constant()
        })?;
        let types = Vec::from_iter(operands.iter().map(|&it| self.module.constant_type(it)));
        let instruction = match (opcode, types.as_slice()) {
            (Opcode::GetElementPtr, &[base, ..]) => {
                let lanes = types.iter().find_map(|&it| self.module.types.lanes(it));
                self.module.element_pointer(stepped_over, base, lanes)?
            }
            (Opcode::ICmp | Opcode::FCmp, &[ty, _]) => {
                Instruction { variant, ..Instruction::new(opcode, self.module.comparison_type(ty)?) }
            }
            (Opcode::Select, &[_, ty, _]) => Instruction::new(opcode, ty),
            (_, &[ty, _]) if opcode.is_integer_arithmetic() || opcode.is_float_arithmetic() => {
                Instruction::new(opcode, ty)
            }
            _ => return unknown!("the constant expression {}", opcode.keyword()),
        };
        Ok((instruction, operands))
    }

    /// Those that only permit something.
    #[inline]
    pub fn skip_flags(&mut self) -> Result<()> {
        loop {
            match self.lexer.keyword() {
                b"nsw" | b"nuw" | b"inbounds" | b"nusw" | b"exact" | b"disjoint" | b"nneg" | b"samesign" | b"fast"
                | b"nnan" | b"ninf" | b"nsz" | b"arcp" | b"contract" | b"afn" | b"reassoc" => self.lexer.advance(),
                b"inrange" => {
                    self.lexer.advance();
                    self.lexer.skip_arguments()?;
                }
                _ => return Ok(()),
            }
        }
    }

    /// Zero, unless the opcode is that of a comparison.
    #[inline]
    pub fn predicate(&mut self, opcode: Opcode) -> Result<u8> {
        let position = match opcode {
            Opcode::ICmp => self.lexer.eat_one_of(INTEGER_PREDICATES).map(|it| it as u8 + FIRST_INTEGER_PREDICATE),
            Opcode::FCmp => self.lexer.eat_one_of(FLOAT_PREDICATES).map(|it| it as u8),
            _ => Some(0),
        };
        position.map_or_else(|| self.lexer.expected("a predicate"), Ok)
    }

    fn block_address(&mut self, ty: Type) -> Result<Value> {
        self.lexer.expect(b'(')?;
        let function = self.constant(ty)?.as_global();
        self.lexer.expect(b',')?;
        let label = self.name(Token::Local, "a label")?;
        self.lexer.expect(b')')?;
        // The function may come later. The variable is read again then.
        if let Some(pending) = &mut self.pending {
            pending.has_block_address = true;
            return self.module.uniform(ty, Constant::Poison);
        }
        if self.is_finding_labels {
            return self.module.uniform(ty, Constant::Poison);
        }
        let Some(function) = function.filter(|function| self.known.places.contains_key(function)) else {
            return invalid!("a block's address must name a function that is defined");
        };
        if !self.known.labels.contains_key(&function) {
            let labels = self.find_labels(function)?;
            self.known.labels.insert(function, labels);
        }
        match self.known.labels[&function].get(&label.into_owned()) {
            Some(&block) => Ok(self.module.intern(ty, Constant::BlockAddress(function, block))),
            None => invalid!("there is no such block"),
        }
    }

    /// Reads a body out of turn, perhaps in the middle of another or of itself.
    fn find_labels(&mut self, function: GlobalId) -> Result<Labels> {
        let unfinished = (take(&mut self.known.members), take(&mut self.known.slots), self.known.vetter.take());
        let mut parser = Parser::new(self.lexer.clone(), self.module, self.known);
        (parser.is_finding_labels, parser.depth) = (true, self.depth);
        let labels = function::find_labels(&mut parser, function);
        (self.known.members, self.known.slots, self.known.vetter) = unfinished;
        labels
    }
}
