//! The commonest statements, spelled exactly as LLVM prints them.
//!
//! Four in five statements of unoptimized code are loads, stores, branches and addresses of fields, and making their tokens
//! one by one takes longer than compiling them. So each is first matched as a whole, which either gives what `function/`
//! would or gives nothing. It never fails: whatever is unusual, or wrong, is left to that.

use hashbrown::HashMap;

use super::lexer::is_in_name;
use super::locals::Locals;
use crate::ir::{Body, Instruction, Module, Opcode, Type, Value};

/// What has been matched.
pub enum Usual {
    /// With its number if it has a result. Its operands have been pushed.
    Instruction(Option<u32>, Instruction),
    /// Its condition, if it has one, has been pushed. Each target has its number, and the length of the text from there on.
    Branch([Option<(u32, usize)>; 2]),
}

pub struct Matcher<'a, 'r> {
    /// Begins with the statement, and is left after it.
    pub rest: &'a [u8],
    pub locals: &'r Locals<'a>,
    pub named_types: &'r HashMap<Box<[u8]>, Type>,
    pub module: &'r mut Module,
    pub body: &'r mut Body,
}

impl Matcher<'_, '_> {
    /// If it gives nothing, it may yet have pushed operands.
    #[inline(always)]
    pub fn statement(&mut self) -> Option<Usual> {
        let usual = if self.eat(b"%") {
            let number = self.number()?;
            Usual::Instruction(Some(number), self.with_result()?)
        } else if self.eat(b"store ") {
            let ty = self.simple_type()?;
            self.expect(b" ")?;
            self.operand(ty)?;
            Usual::Instruction(None, self.access(Opcode::Store, Type::VOID)?)
        } else if self.eat(b"br label ") {
            Usual::Branch([Some(self.target()?), None])
        } else {
            self.expect(b"br i1 ")?;
            self.operand(Type::I1)?;
            let if_true = self.expect(b", label ").and_then(|()| self.target())?;
            let if_false = self.expect(b", label ").and_then(|()| self.target())?;
            Usual::Branch([Some(if_true), Some(if_false)])
        };
        // Only what begins another statement, a block or metadata shows that this one has ended.
        matches!(
            self.rest,
            [b'\n', b' ', b' ', b'%' | b'a'..=b'z', ..] | [b'\n', b'\n', b'0'..=b'9', ..] | [b',', b' ', b'!', ..]
        )
        .then_some(usual)
    }

    #[inline(always)]
    fn with_result(&mut self) -> Option<Instruction> {
        if self.eat(b" = load ") {
            let ty = self.simple_type()?;
            return self.access(Opcode::Load, ty);
        }
        self.expect(b" = getelementptr inbounds ")?;
        self.eat(b"nuw ");
        self.expect(b"%")?;
        let (name, rest) = self.rest.split_at(self.rest.iter().position(|&byte| !is_in_name(byte))?);
        let named_type = *self.named_types.get(name).filter(|_| !name.first().is_some_and(u8::is_ascii_digit))?;
        self.rest = rest;
        self.expect(b", ptr ")?;
        self.operand(Type::POINTER)?;
        while self.eat(b", i32 ") {
            self.operand(Type::I32)?;
        }
        Some(Instruction { named_type, ..Instruction::new(Opcode::GetElementPtr, Type::POINTER) })
    }

    /// The end of a load or a store.
    #[inline(always)]
    fn access(&mut self, opcode: Opcode, ty: Type) -> Option<Instruction> {
        self.expect(b", ptr ")?;
        self.operand(Type::POINTER)?;
        self.expect(b", align ")?;
        let align = self.number().filter(|align| align.is_power_of_two())?;
        Some(Instruction { align_bits: align.ilog2() as u8, ..Instruction::new(opcode, ty) })
    }

    /// Pushes a small constant, or a value that has been defined.
    #[inline(always)]
    fn operand(&mut self, ty: Type) -> Option<()> {
        let value = if self.eat(b"%") {
            let is_typed = |it: &Value| it.is_local() && self.body.instructions[it.index() as usize].ty == ty;
            number(&mut self.rest).and_then(|number| self.locals.in_sequence(number)).filter(is_typed)?
        } else {
            let number = self.number().filter(|_| ty != Type::POINTER)?;
            self.module.bits(ty, number.into()).ok()?
        };
        self.body.operands.push(value);
        Some(())
    }

    #[inline(always)]
    fn target(&mut self) -> Option<(u32, usize)> {
        let length = self.rest.len();
        self.expect(b"%").and_then(|()| self.number()).map(|number| (number, length))
    }

    #[inline(always)]
    fn simple_type(&mut self) -> Option<Type> {
        let (ty, length) = match self.rest.first_chunk()? {
            b"ptr" => (Type::POINTER, 3),
            b"i32" => (Type::I32, 3),
            b"i64" => (Type::I64, 3),
            b"i16" => (Type::I16, 3),
            [b'i', b'8', _] => (Type::I8, 2),
            _ => return None,
        };
        self.rest = &self.rest[length..];
        Some(ty)
    }

    #[inline(always)]
    fn number(&mut self) -> Option<u32> {
        number(&mut self.rest)
    }

    #[inline(always)]
    fn expect<const N: usize>(&mut self, phrase: &[u8; N]) -> Option<()> {
        self.rest = self.rest.split_first_chunk().filter(|(first, _)| *first == phrase)?.1;
        Some(())
    }

    #[inline(always)]
    fn eat<const N: usize>(&mut self, phrase: &[u8; N]) -> bool {
        self.expect(phrase).is_some()
    }
}

/// Takes up to nine digits. What is expected after them rules out more.
#[inline(always)]
fn number(rest: &mut &[u8]) -> Option<u32> {
    let (mut number, mut length) = (0, 0);
    for digit in rest.first_chunk::<9>()?.iter().take_while(|byte| byte.is_ascii_digit()) {
        (number, length) = (10 * number + u32::from(digit - b'0'), length + 1);
    }
    *rest = &rest[length..];
    (length > 0).then_some(number)
}
