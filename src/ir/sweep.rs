//! Reads a module that is in LLVM's memory.
//!
//! Asking LLVM's C API for each operand costs a call and a hash look-up. So the back end walks the module in C++, in
//! `src/llvm/sweep.cpp`, and writes what it finds as words in which every value has its index already. This file reads
//! those, and needs nothing of LLVM.
//!
//! The words are of two kinds. *Definitions* give the next type, constant, attribute list, opcode or global its meaning,
//! when that is first met. *Code* is one function's instructions. Text is a length and then bytes, four to a word. The
//! two sides are built together, so only what a host can get wrong is checked here.

use smallvec::{SmallVec, smallvec};

use super::attributes::{self, Form};
use super::instructions::align_bits;
use super::module::Comdat;
use super::{
    Assembly, Attribute, Attributes, Body, Constant, Float, Global, GlobalId, GlobalKind, Instruction, Linkage, Module,
    Opcode, Ordering, Origin, Slot, SourceFile, SourceLine, Type, Value, Visibility, invalid, unknown,
};
use crate::error::{Escaped, Quoted, Result};

/// Walks over one module.
pub trait Sweeper: Send {
    /// The definitions that a function needs and its code. With no function, the definitions of the globals.
    fn sweep(&mut self, function: Option<u32>) -> (&[u32], &[u32]);

    /// Where the last function is in the source.
    fn sweep_origin(&mut self) -> &[u32];
}

/// What a definition begins with. `sweep.cpp` has these too.
mod tag {
    pub const INVALID: u32 = 0;
    pub const UNKNOWN: u32 = 1;
    pub const MODULE: u32 = 2;
    pub const FLAG: u32 = 3;
    pub const COMDAT: u32 = 4;
    pub const GLOBAL: u32 = 5;
    pub const INITIALIZER: u32 = 6;
    pub const PERSONALITY: u32 = 7;
    pub const PROPERTY: u32 = 8;
    pub const ATTACHMENT: u32 = 9;
    pub const OPCODE: u32 = 10;
    pub const ATTRIBUTES: u32 = 11;
    pub const PLAIN_TYPE: u32 = 12;
    pub const FLOAT_TYPE: u32 = 13;
    pub const INTEGER_TYPE: u32 = 14;
    pub const POINTER_TYPE: u32 = 15;
    pub const VECTOR_TYPE: u32 = 16;
    pub const ARRAY_TYPE: u32 = 17;
    pub const STRUCT_TYPE: u32 = 18;
    pub const NAMED_TYPE: u32 = 19;
    pub const FUNCTION_TYPE: u32 = 20;
    pub const UNIFORM: u32 = 21;
    pub const NUMBER: u32 = 22;
    pub const DATA: u32 = 23;
    pub const AGGREGATE: u32 = 24;
    pub const EXPRESSION: u32 = 25;
    pub const BLOCK_ADDRESS: u32 = 26;
    pub const EQUIVALENT: u32 = 27;
    pub const ASSEMBLY: u32 = 28;
    pub const METADATA: u32 = 29;

    /// In code, in place of an opcode.
    pub const LOCATION: u8 = 254;
    pub const BUNDLE: u8 = 255;
}

struct Words<'a>(&'a [u32]);

impl<'a> Words<'a> {
    #[inline]
    fn array<const N: usize>(&mut self) -> [u32; N] {
        let (first, rest) = self.0.split_first_chunk().expect("the sweep writes whole records");
        self.0 = rest;
        *first
    }

    #[inline]
    fn next(&mut self) -> u32 {
        self.array::<1>()[0]
    }

    fn wide(&mut self) -> u64 {
        let [low, high] = self.array();
        u64::from(high) << 32 | u64::from(low)
    }

    /// It has its length before it.
    #[inline]
    fn list(&mut self) -> &'a [u32] {
        let length = self.next() as usize;
        self.0.split_off(..length).unwrap_or_default()
    }

    fn text(&mut self) -> SmallVec<[u8; 96]> {
        let length = self.wide() as usize;
        let words = self.0.split_off(..length.div_ceil(4)).unwrap_or_default();
        let mut text = smallvec![0; 4 * words.len()];
        text.chunks_exact_mut(4).zip(words).for_each(|(bytes, word)| bytes.copy_from_slice(&word.to_ne_bytes()));
        text.truncate(length);
        text
    }
}

/// What the sweep's numbers stand for.
#[derive(Default)]
pub(super) struct Bodies {
    types: Vec<Type>,
    constants: Vec<Value>,
    attributes: SmallVec<[Attributes; 8]>,
    opcodes: SmallVec<[Opcode; 64]>,
}

pub(super) fn read_module(sweeper: &mut dyn Sweeper, module: &mut Module) -> Result<Bodies> {
    let mut known = Bodies { types: Vec::with_capacity(32), constants: Vec::with_capacity(32), ..Bodies::default() };
    known.attributes.push(Attributes::NONE);
    known.define_all(Words(sweeper.sweep(None).0), module).map(|()| known)
}

/// The words are a name, two lines, the function's file and then that of each location. A file is a number, and is
/// followed by its names where it first comes.
pub(super) fn origin(sweeper: &mut dyn Sweeper, body: &Body) -> Option<Origin> {
    let mut words = Some(Words(sweeper.sweep_origin())).filter(|words| !words.0.is_empty())?;
    let (name, [line, scope_line], mut files) = (words.text()[..].into(), words.array(), Vec::new());
    let mut next_file = || {
        let index = words.next();
        if index as usize == files.len() {
            files.push(SourceFile { directory: words.text()[..].into(), name: words.text()[..].into() });
        }
        index
    };
    next_file();
    let lines =
        body.locations.iter().map(|it| SourceLine { instruction: it.instruction, file: next_file(), line: it.line });
    let lines = lines.collect();
    Some(Origin { name, line, scope_line, files, lines })
}

impl Bodies {
    pub fn read(
        &mut self,
        sweeper: &mut dyn Sweeper,
        module: &mut Module,
        function: GlobalId,
        body: &mut Body,
    ) -> Result<()> {
        let (definitions, code) = sweeper.sweep(Some(function.0));
        self.define_all(Words(definitions), module)?;
        let mut code = Words(code);
        while let Some(&first) = code.0.first() {
            match first as u8 {
                tag::LOCATION => {
                    let [_, line, column] = code.array();
                    body.locate(line, column, 0);
                }
                tag::BUNDLE => {
                    let (_, tag) = (code.next(), code.text());
                    body.operands.extend(code.list().iter().map(|&word| self.value(word)));
                    body.push_bundle(body.instructions.len() as u32, &tag);
                }
                _ => {
                    let instruction = self.instruction(&mut code)?;
                    body.operands.extend(code.list().iter().map(|&word| self.value(word)));
                    body.push(instruction);
                }
            }
        }
        body.finish()
    }

    /// All but its operands.
    #[inline(always)]
    fn instruction(&self, words: &mut Words) -> Result<Instruction> {
        let [first, ty] = words.array();
        let [opcode, variant, align_bits, access] = first.to_le_bytes();
        let mut it = Instruction::new(self.opcodes[usize::from(opcode)], self.ty(ty));
        (it.variant, it.align_bits) = (variant, align_bits);
        (it.ordering, it.is_volatile) = (Ordering::numbered((access >> 1).into())?, access & 1 != 0);
        match it.opcode {
            Opcode::Alloca | Opcode::GetElementPtr => it.named_type = self.ty(words.next()),
            Opcode::Call | Opcode::Invoke | Opcode::CallBr => {
                let [signature, attributes, convention] = words.array();
                (it.named_type, it.convention) = (self.ty(signature), convention as u16);
                it.attributes = self.attributes[attributes as usize];
            }
            _ => {}
        }
        Ok(it)
    }

    #[inline(always)]
    fn ty(&self, word: u32) -> Type {
        self.types[word as usize]
    }

    /// The word is a [`Value`], but a constant has the sweep's number.
    #[inline(always)]
    fn value(&self, word: u32) -> Value {
        let value = Value(word);
        if value == Value::constant(value.index()) { self.constants[value.index() as usize] } else { value }
    }

    fn values(&self, words: &mut Words) -> Vec<Value> {
        words.list().iter().map(|&word| self.value(word)).collect()
    }

    fn define_all(&mut self, mut words: Words, module: &mut Module) -> Result<()> {
        while !words.0.is_empty() {
            match words.next() {
                tag::INVALID => return invalid!("{}", Escaped(&words.text())),
                tag::UNKNOWN => return unknown!("{}", Escaped(&words.text())),
                tag::OPCODE => {
                    let name = words.text();
                    let Some(opcode) = Opcode::named(&name) else {
                        return unknown!("the instruction {}", Escaped(&name));
                    };
                    self.opcodes.push(opcode);
                }
                tag::ATTRIBUTES => self.define_attributes(&mut words, module)?,
                tag @ tag::PLAIN_TYPE..=tag::FUNCTION_TYPE => self.define_type(tag, &mut words, module)?,
                tag @ tag::UNIFORM..=tag::METADATA => self.define_constant(tag, &mut words, module)?,
                tag => self.declare(tag, &mut words, module)?,
            }
        }
        Ok(())
    }

    fn declare(&mut self, tag: u32, words: &mut Words, module: &mut Module) -> Result<()> {
        match tag {
            tag::MODULE => {
                module.triple = String::from_utf8_lossy(&words.text()).into();
                module.data_layout = String::from_utf8_lossy(&words.text()).into();
                [module.has_assembly, module.has_debug_info] = words.array().map(|word| word != 0);
                module.reserve_globals(words.next() as usize);
                module.lay_out()?;
            }
            tag::FLAG => module.add_flag(&words.text()),
            tag::COMDAT => {
                module.comdats.push(Comdat {
                    name: words.text()[..].into(),
                    selection: Comdat::SELECTIONS[words.next() as usize],
                });
            }
            tag::GLOBAL => module.add(self.global(words)?).map(drop)?,
            tag::INITIALIZER => {
                let [global, initializer] = words.array();
                module[GlobalId(global)].initializer = Some(self.value(initializer));
            }
            tag::PERSONALITY => {
                let [function, personality] = words.array();
                module[GlobalId(function)].personality = Some(self.value(personality));
            }
            tag::PROPERTY => {
                let [global, property] = words.array();
                module[GlobalId(global)].properties.push(["gc", "partition", "prefix", "prologue"][property as usize]);
            }
            tag::ATTACHMENT => module[GlobalId(words.next())].attach(&words.text()),
            _ => return unknown!("the definition {tag} of a newer back end"),
        }
        Ok(())
    }

    fn global(&self, words: &mut Words) -> Result<Global> {
        const KINDS: [GlobalKind; 4] =
            [GlobalKind::Variable, GlobalKind::Function, GlobalKind::Alias, GlobalKind::IndirectFunction];
        let (name, section, align) = (words.text(), words.text(), words.wide());
        let [kind, pointer_type, value_type, linkage, visibility, convention, attributes, comdat] = words.array();
        let mut global = Global::new(&name, KINDS[kind as usize], self.ty(pointer_type), self.ty(value_type));
        [global.is_defined, global.is_constant, global.is_thread_local] = words.array().map(|word| word != 0);
        global.linkage = Linkage::ALL[linkage as usize].0;
        global.visibility = Visibility::ALL[visibility as usize].0;
        global.align_bits = (align != 0).then(|| align_bits(align)).transpose()?;
        global.convention = convention as u16;
        global.attributes = self.attributes[attributes as usize];
        global.section = (!section.is_empty()).then(|| section[..].into());
        global.comdat = comdat.checked_sub(1);
        Ok(global)
    }

    fn define_attributes(&mut self, words: &mut Words, module: &mut Module) -> Result<()> {
        let (mut members, mut slots) = (Vec::new(), Vec::new());
        for _ in 0..words.next() {
            let [slot, count] = words.array();
            for _ in 0..count {
                let (name, is_text) = (words.text(), words.next() != 0);
                if is_text {
                    members.push(Attribute::Text(name[..].into(), words.text()[..].into()));
                    continue;
                }
                members.push(match (attributes::named(&name), words.wide()) {
                    (Some((_, Form::Dropped)), _) => continue,
                    (Some((name, Form::Flag)), _) => Attribute::Flag(name),
                    (Some((name, Form::Number)), number) => Attribute::Number(name, number),
                    (Some((name, Form::Type)), ty) => Attribute::Type(name, self.ty(ty as u32)),
                    (None, _) => return unknown!("the attribute {}", Quoted(&name)),
                });
            }
            slots.extend(module.attributes.intern_set(&mut members).map(|set| (Slot::numbered(slot), set)));
        }
        self.attributes.push(module.attributes.intern_list(&mut slots));
        Ok(())
    }

    fn define_type(&mut self, tag: u32, words: &mut Words, module: &mut Module) -> Result<()> {
        let (types, number) = (&mut module.types, words.wide());
        let parts = SmallVec::<[Type; 16]>::from_iter(words.list().iter().map(|&word| self.ty(word)));
        self.types.push(match tag {
            tag::PLAIN_TYPE => [Type::VOID, Type::LABEL, Type::METADATA, Type::TOKEN][number as usize],
            tag::FLOAT_TYPE => types.float(Float::ALL[number as usize].0)?,
            tag::INTEGER_TYPE => types.integer(number)?,
            tag::POINTER_TYPE => types.pointer(number)?,
            tag::VECTOR_TYPE => types.vector(number, parts[0])?,
            tag::ARRAY_TYPE => types.array(number, parts[0])?,
            tag::STRUCT_TYPE => types.structure(&parts, number != 0)?,
            // The number is 2 if it is opaque, and otherwise says whether it is packed.
            tag::NAMED_TYPE => {
                let named = types.named(&words.text());
                if number < 2 { types.set_body(named, &parts, number != 0).map(|()| named)? } else { named }
            }
            _ => types.function(parts[0], &parts[1..], number != 0)?,
        });
        Ok(())
    }

    fn define_constant(&mut self, tag: u32, words: &mut Words, module: &mut Module) -> Result<()> {
        let ty = self.ty(words.next());
        let value = match tag {
            tag::UNIFORM => match words.next() {
                0 => module.uniform(ty, Constant::Zero)?,
                1 => module.uniform(ty, Constant::Undef)?,
                _ => module.uniform(ty, Constant::Poison)?,
            },
            tag::NUMBER => match words.next() {
                1 => module.bits(ty, words.wide().into())?,
                2 => module.bits(ty, u128::from(words.wide()) | u128::from(words.wide()) << 64)?,
                count => module.wide_integer(ty, &Vec::from_iter((0..count).map(|_| words.wide())), false)?,
            },
            tag::DATA => module.data(ty, words.text().into_vec())?,
            tag::AGGREGATE => module.aggregate(ty, &self.values(words))?,
            tag::EXPRESSION => module.expression(self.instruction(words)?, &self.values(words))?,
            tag::BLOCK_ADDRESS => {
                module.intern(ty, Constant::BlockAddress(GlobalId(Value(words.next()).index()), words.next()))
            }
            tag::EQUIVALENT => {
                let [keyword, function] = words.array();
                module.intern(
                    ty,
                    Constant::Equivalent(["dso_local_equivalent", "no_cfi"][keyword as usize], self.value(function)),
                )
            }
            tag::ASSEMBLY => {
                let assembly = Assembly {
                    text: words.text()[..].into(),
                    constraints: words.text()[..].into(),
                    flags: words.next() as u8,
                };
                module.intern(ty, Constant::Assembly(assembly.into()))
            }
            _ => module.intern(ty, Constant::Metadata),
        };
        self.constants.push(value);
        Ok(())
    }
}
