//! A function's body.

mod calls;
mod operands;

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::Parser;
use super::lexer::{Name, Token};
use super::locals::Locals;
use super::usual::{Matcher, Usual};
use crate::error::Result;
use crate::ir::instructions::{UPDATES, align_bits};
use crate::ir::metadata::{attachment_classes, class};
use crate::ir::{Body, GlobalId, Instruction, Opcode, Ordering, Type, Value, ValueKind, invalid, unknown};

/// A use of a local that is not yet defined.
struct Forward<'a> {
    name: Name<'a>,
    ty: Type,
    /// Among the body's operands, and in the text.
    position: usize,
    start: usize,
}

/// An operand that has been read and not yet pushed.
enum Operand<'a> {
    Known(Value),
    Later(Name<'a>, Type, usize),
}

struct Reader<'a, 'm, 'r> {
    parser: &'r mut Parser<'a, 'm>,
    body: &'r mut Body,
    locals: Locals<'a>,
    forward: Vec<Forward<'a>>,
    /// A comma has been passed over, and what follows it is metadata.
    has_attachment: bool,
}

/// The position of each block of a function.
pub type Labels = HashMap<Name<'static>, u32>;

pub fn read(parser: &mut Parser, function: GlobalId, body: &mut Body) -> Result<()> {
    parser.known.vetter.iter_mut().for_each(|vetter| vetter.graph.begin_body());
    Reader::read(parser, function, body)?.finish()?;
    parser.known.vetter.iter_mut().try_for_each(|vetter| vetter.graph.check())
}

pub fn find_labels(parser: &mut Parser, function: GlobalId) -> Result<Labels> {
    let mut body = Body::default();
    body.begin(&parser.module.signature(function).parameters);
    let locals = Reader::read(parser, function, &mut body)?.locals.into_named();
    let blocks = locals.filter(|(_, value)| matches!(value.kind(), ValueKind::Block(_)));
    Ok(blocks.map(|(name, block)| (name.into_owned(), block.index())).collect())
}

impl<'a, 'm, 'r> Reader<'a, 'm, 'r> {
    /// Leaves the uses of later values to [`Reader::finish`].
    fn read(parser: &'r mut Parser<'a, 'm>, function: GlobalId, body: &'r mut Body) -> Result<Self> {
        let (parameters, start) = parser.known.places.get(&function).copied().unwrap_or_default();
        let (mut locals, mut arguments) = (Locals::default(), (0..).map(Value::local));
        parser.known.members.clear();
        parser.lexer = parser.lexer.moved_to(parameters);
        parser.parameters(|_, name| locals.define(name, arguments.next().unwrap_or(Value::local(0))))?;
        parser.known.slots.clear();
        parser.lexer = parser.lexer.moved_to(start);
        parser.lexer.expect(b'{')?;
        let mut reader = Reader { parser, body, locals, forward: Vec::new(), has_attachment: false };
        reader.read_blocks().map(|()| reader)
    }

    fn read_blocks(&mut self) -> Result<()> {
        while !self.lexer().is(b'}') {
            if self.parser.skip_use_list_order()? {
                continue;
            }
            let (block, lexer) = (self.body.block_count(), &mut self.parser.lexer);
            let has_label = lexer.token == Token::Label;
            self.locals.define(has_label.then(|| lexer.as_name()), Value::block(block))?;
            if has_label {
                lexer.advance();
            }
            while self.body.block_count() == block {
                let start = self.parser.lexer.start;
                if !self.read_usual_statement()? {
                    self.read_statement()?;
                }
                if self.body.instructions.len() > self.parser.sought {
                    return self.parser.blame(start, invalid!("it is found"));
                }
                self.read_attachments()?;
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<()> {
        self.body.finish()?;
        for Forward { name, ty, position, start } in self.forward {
            let Some(value) = self.locals.find(&name) else {
                let name = self.parser.lexer.moved_to(start).text.escape_ascii();
                return self.parser.blame(start, invalid!("use of undefined value '%{name}'"));
            };
            let fits = self.parser.require_type(self.parser.module.type_of(self.body, value), ty);
            self.parser.blame(start, fits)?;
            self.body.operands[position] = value;
        }
        Ok(())
    }

    /// Says whether the statement was one that `usual.rs` knows.
    #[inline(always)]
    fn read_usual_statement(&mut self) -> Result<bool> {
        let (Parser { lexer, module, known, .. }, operand_count) = (&mut *self.parser, self.body.operands.len());
        let mut matcher =
            Matcher { rest: lexer.rest(), locals: &self.locals, named_types: &known.types, module, body: self.body };
        let (usual, rest, size) = (matcher.statement(), matcher.rest, lexer.source_size());
        match usual {
            Some(Usual::Instruction(number, instruction)) => {
                let result = self.body.push(instruction);
                number.map_or(Ok(()), |number| self.locals.define_numbered(number, result))?;
            }
            Some(Usual::Branch(targets)) => {
                for (number, length) in targets.into_iter().flatten() {
                    self.push(Operand::Later(Name::Numbered(number), Type::LABEL, size - length));
                }
                self.body.push(Instruction::new(Opcode::Br, Type::VOID));
            }
            None => {
                self.body.operands.truncate(operand_count);
                return Ok(false);
            }
        }
        self.lexer().resume(rest);
        Ok(true)
    }

    #[inline(never)]
    fn read_statement(&mut self) -> Result<()> {
        let lexer = &mut self.parser.lexer;
        let (start, name) = (lexer.start, (lexer.token == Token::Local).then(|| lexer.as_name()));
        if name.is_some() {
            lexer.advance();
            lexer.expect(b'=')?;
        } else if lexer.token == Token::Hash && lexer.text.starts_with(b"dbg_") {
            return self.parser.debug_record();
        }
        let instruction = self.read_instruction()?;
        let result = self.body.push(instruction);
        let named = match (instruction.ty, name) {
            (Type::VOID, None) => Ok(()),
            (Type::VOID, Some(_)) => invalid!("an instruction that has no result cannot have a name"),
            (_, Some(Name::Numbered(number))) => self.locals.define_numbered(number, result),
            (_, name) => self.locals.define(name, result),
        };
        self.parser.blame(start, named)
    }

    #[inline]
    fn read_attachments(&mut self) -> Result<()> {
        while std::mem::take(&mut self.has_attachment) || self.lexer().eat(b',') {
            let lexer = self.lexer();
            let kind = lexer.text;
            if lexer.token != Token::Metadata {
                return lexer.expected("metadata");
            }
            lexer.advance();
            if kind == b"dbg"
                && let Some((line, column, scope)) = self.parser.location()
            {
                self.body.locate(line, column, scope);
            }
            self.parser.metadata(attachment_classes(kind, class::LOCATION))?;
        }
        Ok(())
    }

    #[inline]
    fn read_instruction(&mut self) -> Result<Instruction> {
        let lexer = self.lexer();
        let Some(opcode) = Opcode::named(lexer.keyword()) else { return self.read_marked_call() };
        lexer.advance();
        let mut it = Instruction::new(opcode, Type::VOID);
        match opcode {
            Opcode::Load | Opcode::Store => return self.read_access(it),
            Opcode::Call | Opcode::Invoke | Opcode::CallBr => return self.read_call(it),
            Opcode::Br => {
                if self.lexer().keyword() == b"label" {
                    self.block()?;
                } else {
                    self.typed()?;
                    self.comma().and_then(|()| self.block())?;
                    self.comma().and_then(|()| self.block())?;
                }
            }
            Opcode::GetElementPtr => {
                self.parser.skip_flags()?;
                let stepped_over = self.parser.ty()?;
                let (base, mut lanes) = (self.next_typed()?, None);
                while self.has_more() {
                    let index = self.typed()?;
                    lanes = lanes.or(self.parser.module.types.lanes(index));
                }
                return self.parser.module.element_pointer(stepped_over, base, lanes);
            }
            _ if opcode.is_cast() => {
                self.parser.skip_flags()?;
                self.typed()?;
                self.lexer().expect_word("to")?;
                it.ty = self.parser.ty()?;
            }
            _ if opcode.is_integer_arithmetic() || opcode.is_float_arithmetic() => {
                self.parser.skip_flags()?;
                it.ty = self.pair()?;
            }
            Opcode::ICmp | Opcode::FCmp => {
                self.parser.skip_flags()?;
                it.variant = self.parser.predicate(opcode)?;
                let operands = self.pair()?;
                it.ty = self.parser.module.comparison_type(operands)?;
            }
            Opcode::Alloca => return self.read_alloca(it),
            Opcode::Fence | Opcode::CmpXchg | Opcode::AtomicRmw => return self.read_atomic(it),
            _ => return self.read_rare(it),
        }
        Ok(it)
    }

    #[inline(never)]
    fn read_rare(&mut self, mut it: Instruction) -> Result<Instruction> {
        self.parser.skip_flags()?;
        match it.opcode {
            Opcode::Ret => match self.parser.ty()? {
                Type::VOID => {}
                ty => self.operand(ty)?,
            },
            Opcode::Resume => drop(self.typed()?),
            Opcode::Switch => self.read_switch()?,
            Opcode::IndirectBr => {
                self.typed()?;
                self.comma().and_then(|()| self.block_list())?;
            }
            Opcode::Phi => it.ty = self.read_phi()?,
            Opcode::FNeg | Opcode::Freeze => it.ty = self.typed()?,
            Opcode::Select => [_, it.ty, _] = [self.typed()?, self.next_typed()?, self.next_typed()?],
            Opcode::InsertElement => [it.ty, _, _] = [self.typed()?, self.next_typed()?, self.next_typed()?],
            Opcode::ExtractElement => {
                let [vector, _index] = [self.typed()?, self.next_typed()?];
                it.ty = self.parser.module.types.scalar(vector);
            }
            Opcode::ShuffleVector => {
                let [vector, _, mask] = [self.typed()?, self.next_typed()?, self.next_typed()?];
                it.ty = self.parser.module.shuffled_type(vector, mask)?;
            }
            Opcode::ExtractValue => {
                let whole = self.typed()?;
                self.member_indices()?;
                it.ty = self.parser.module.indexed_type(whole, &self.body.pending_operands()[1..])?;
            }
            Opcode::InsertValue => {
                [it.ty, _] = [self.typed()?, self.next_typed()?];
                self.member_indices()?;
            }
            Opcode::VaArg => {
                self.typed().and_then(|_| self.comma())?;
                it.ty = self.parser.ty()?;
            }
            Opcode::LandingPad => {
                it.ty = self.parser.ty()?;
                it.variant = self.lexer().eat_word("cleanup").into();
                while let Some(kind) = self.lexer().eat_one_of(["catch", "filter"]) {
                    let clause = self.typed()?;
                    if (kind == 1) != self.parser.module.types.is_aggregate(clause) {
                        return invalid!("a filter is an array, and what is caught is not");
                    }
                }
            }
            _ => {}
        }
        Ok(it)
    }

    fn read_switch(&mut self) -> Result<()> {
        self.typed().and_then(|_| self.comma())?;
        let mut targets = vec![self.label()?];
        self.lexer().expect(b'[')?;
        while !self.lexer().eat(b']') {
            self.typed().and_then(|_| self.comma())?;
            targets.push(self.label()?);
        }
        targets.into_iter().for_each(|target| self.push(target));
        Ok(())
    }

    fn read_phi(&mut self) -> Result<Type> {
        let (ty, mut sources) = (self.parser.ty()?, SmallVec::<[Operand; 4]>::new());
        let mut has_entry = self.lexer().is(b'[');
        while has_entry {
            self.lexer().expect(b'[')?;
            self.operand(ty).and_then(|()| self.comma())?;
            sources.push(self.local(Type::LABEL)?);
            self.lexer().expect(b']')?;
            has_entry = self.has_more();
        }
        sources.into_iter().for_each(|source| self.push(source));
        Ok(ty)
    }

    #[inline]
    fn read_access(&mut self, mut it: Instruction) -> Result<Instruction> {
        let is_atomic = self.lexer().eat_word("atomic");
        it.is_volatile = self.lexer().eat_word("volatile");
        let accessed = if it.opcode == Opcode::Load { self.parser.ty()? } else { self.typed()? };
        self.next_typed()?;
        if is_atomic {
            it.ordering = self.ordering()?;
        }
        it.ty = if it.opcode == Opcode::Load { accessed } else { Type::VOID };
        it.align_bits = match self.alignment()? {
            Some(bits) => bits,
            None if is_atomic => return invalid!("an atomic access must have an alignment"),
            None => natural(self.parser.module.types.align(accessed)),
        };
        Ok(it)
    }

    fn read_atomic(&mut self, mut it: Instruction) -> Result<Instruction> {
        if it.opcode == Opcode::Fence {
            return Ok(Instruction { ordering: self.ordering()?, ..it });
        }
        self.lexer().eat_word("weak");
        it.is_volatile = self.lexer().eat_word("volatile");
        if it.opcode == Opcode::AtomicRmw {
            let Some(update) = self.lexer().eat_one_of(UPDATES) else { return self.lexer().expected("an operation") };
            it.variant = update as u8;
        }
        let [_pointer, accessed] = [self.typed()?, self.next_typed()?];
        if it.opcode == Opcode::CmpXchg {
            self.next_typed()?;
            it.ty = self.parser.module.types.structure(&[accessed, Type::I1], false)?;
            (it.ordering, it.variant) = (self.ordering()?, self.ordering()? as u8);
        } else {
            (it.ty, it.ordering) = (accessed, self.ordering()?);
        }
        it.align_bits = self.alignment()?.unwrap_or(natural(self.parser.module.types.size(accessed)));
        Ok(it)
    }

    fn ordering(&mut self) -> Result<Ordering> {
        let lexer = self.lexer();
        if lexer.eat_word("syncscope") {
            lexer.skip_arguments()?;
        }
        let position = lexer.eat_one_of(Ordering::ALL.map(|it| it.1));
        position.map_or_else(|| lexer.expected("an atomic ordering"), |position| Ok(Ordering::ALL[position].0))
    }

    #[inline]
    fn alignment(&mut self) -> Result<Option<u8>> {
        if !self.has_more() {
            return Ok(None);
        }
        self.lexer().expect_word("align")?;
        let start = self.lexer().start;
        let bits = align_bits(self.lexer().count()?);
        self.parser.blame(start, bits).map(Some)
    }

    fn read_alloca(&mut self, mut it: Instruction) -> Result<Instruction> {
        if let b"inalloca" | b"swifterror" = self.lexer().keyword() {
            return unknown!("an alloca that is inalloca or swifterror");
        }
        (it.named_type, it.ty) = (self.parser.ty()?, Type::POINTER);
        it.align_bits = natural(self.parser.module.types.preferred_align(it.named_type));
        while self.has_more() {
            if self.lexer().eat_word("align") {
                it.align_bits = align_bits(self.lexer().count()?)?;
            } else if self.lexer().keyword() == b"addrspace" {
                it.ty = self.parser.address_space()?;
            } else {
                self.typed()?;
            }
        }
        if self.body.pending_operands().is_empty() {
            self.body.operands.push(self.parser.module.bits(Type::I32, 1)?);
        }
        Ok(it)
    }
}

/// The logarithm of the alignment that an access gets which names none.
fn natural(align: u64) -> u8 {
    align.max(1).ilog2().min(32) as u8
}
