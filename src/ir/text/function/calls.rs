//! Calls, with their arguments and bundles.

use smallvec::SmallVec;

use super::{Operand, Reader};
use crate::error::Result;
use crate::ir::metadata::{Class, argument_classes};
use crate::ir::text::lexer::Token;
use crate::ir::{Constant, Global, GlobalKind, Instruction, Opcode, Slot, Type, Value, tail, unknown, without_types};

impl<'a> Reader<'a, '_, '_> {
    pub(super) fn read_marked_call(&mut self) -> Result<Instruction> {
        let lexer = self.lexer();
        let variant = match lexer.keyword() {
            b"tail" => tail::TAIL,
            b"musttail" => tail::MUST_TAIL,
            b"notail" => tail::NO_TAIL,
            b"catchswitch" | b"catchpad" | b"catchret" | b"cleanuppad" | b"cleanupret" => {
                return unknown!("Windows' exception handling");
            }
            _ if lexer.is(b'}') || lexer.token == Token::Label => {
                return lexer.expected("instruction opcode, since the block before has no terminator,");
            }
            _ => return lexer.expected("instruction opcode"),
        };
        lexer.advance();
        lexer.expect_word("call")?;
        self.read_call(Instruction { variant, ..Instruction::new(Opcode::Call, Type::VOID) })
    }

    pub(super) fn read_call(&mut self, mut it: Instruction) -> Result<Instruction> {
        self.parser.skip_flags()?;
        it.convention = self.parser.convention()?;
        self.parser.slot_attributes(Slot::Result)?;
        let (pointer, written) = (self.parser.address_space()?, self.parser.ty()?);
        // From LLVM 21 on, an intrinsic need not be declared.
        let lexer = &self.parser.lexer;
        let intrinsic = if lexer.token == Token::Global && lexer.text.starts_with(b"llvm.") { lexer.text } else { b"" };
        let callee = if !intrinsic.is_empty() && self.parser.module.find(&lexer.unescaped()).is_none() {
            self.parser.name(Token::Global, "a callee").map(|_| None)?
        } else {
            Some(self.value(pointer)?)
        };
        let (arguments, types) = self.arguments(Some(intrinsic))?;
        let groups = self.parser.whole_attributes()?;
        let whole = self.parser.with_groups(&groups)?;
        self.parser.known.slots.extend(whole.map(|set| (Slot::Whole, set)));
        it.attributes = self.parser.module.attributes.intern_list(&mut self.parser.known.slots);
        (it.named_type, it.ty) = self.signature_and_result(written, callee.as_ref(), &types)?;
        let callee = callee.map_or_else(|| self.undeclared_intrinsic(intrinsic, it.named_type), Ok)?;
        self.read_bundles()?;
        self.push(callee);
        arguments.into_iter().for_each(|argument| self.push(argument));
        if it.opcode != Opcode::Call {
            self.lexer().expect_word("to").and_then(|()| self.block())?;
        }
        match it.opcode {
            Opcode::Invoke => self.lexer().expect_word("unwind").and_then(|()| self.block())?,
            Opcode::CallBr => self.block_list()?,
            _ => {}
        }
        Ok(it)
    }

    /// The type that is written before a callee is its signature, or only its result if the arguments tell the rest.
    #[inline]
    fn signature_and_result(
        &mut self,
        written: Type,
        callee: Option<&Operand>,
        types: &[Type],
    ) -> Result<(Type, Type)> {
        let module = &mut *self.parser.module;
        if let Some(signature) = module.types.signature(written) {
            return Ok((written, signature.result));
        }
        // That is nearly always the callee's own, which need not be looked for.
        if let Some(Operand::Known(callee)) = callee
            && let Some(own) = callee.as_global().map(|id| module[id].value_type)
            && module
                .types
                .signature(own)
                .is_some_and(|it| it.result == written && *it.parameters == *types && !it.is_variadic)
        {
            return Ok((own, written));
        }
        Ok((module.types.function(written, types, false)?, written))
    }

    /// Its name may lack its types, and so stand for several functions. Each gets a name with a suffix of its own.
    fn undeclared_intrinsic(&mut self, name: &[u8], signature: Type) -> Result<Operand<'a>> {
        let has_types = without_types(name).len() < name.len();
        let own_name =
            if has_types { name.into() } else { [name, format!(".i{}", signature.index()).as_bytes()].concat() };
        let module = &mut *self.parser.module;
        let id = match module.find(&own_name) {
            Some(id) => id,
            None => module.add(Global::new(&own_name, GlobalKind::Function, Type::POINTER, signature))?,
        };
        Ok(Operand::Known(Value::global(id)))
    }

    /// In parentheses. Those of a call have attributes, and `intrinsic` is then its callee's name if that is one.
    #[inline]
    fn arguments(&mut self, intrinsic: Option<&[u8]>) -> Result<Arguments<'a>> {
        let (mut arguments, mut types) = Arguments::default();
        self.lexer().expect(b'(')?;
        while !self.lexer().eat(b')') {
            if !types.is_empty() {
                self.comma()?;
            }
            // A `musttail` call passes on its caller's variable arguments.
            if self.lexer().eat_word("...") {
                self.lexer().expect(b')')?;
                break;
            }
            let ty = self.parser.ty()?;
            if intrinsic.is_some() {
                self.parser.slot_attributes(Slot::Parameter(types.len() as u32))?;
            }
            arguments.push(match ty {
                Type::METADATA => {
                    self.metadata_argument(argument_classes(intrinsic.unwrap_or_default(), types.len()))?
                }
                _ => self.value(ty)?,
            });
            types.push(ty);
        }
        Ok((arguments, types))
    }

    fn metadata_argument(&mut self, classes: Class) -> Result<Operand<'a>> {
        if self.lexer().token == Token::Metadata {
            self.parser.metadata(classes)?;
        } else {
            self.parser.ty().and_then(|ty| self.value(ty))?;
        }
        Ok(Operand::Known(self.parser.module.intern(Type::METADATA, Constant::Metadata)))
    }

    fn read_bundles(&mut self) -> Result<()> {
        let mut has_bundle = self.lexer().eat(b'[');
        while has_bundle {
            let tag = self.lexer().string()?;
            self.arguments(None)?.0.into_iter().for_each(|operand| self.push(operand));
            self.body.push_bundle(self.body.instructions.len() as u32, &tag);
            has_bundle = self.lexer().eat(b',');
            if !has_bundle {
                self.lexer().expect(b']')?;
            }
        }
        Ok(())
    }
}

type Arguments<'a> = (SmallVec<[Operand<'a>; 8]>, SmallVec<[Type; 8]>);
