//! Prints the IR as LLVM's text, for tests and for errors.
//!
//! What is printed can be read again, by LLVM too. It depends only on the module, and not on the reader that made it:
//! locals are numbered afresh, and structs are defined in the order of their first use.

use std::cell::RefCell;
use std::fmt::{self, Display, Write, from_fn};

use indexmap::IndexSet;

use super::instructions::{FIRST_INTEGER_PREDICATE, FLOAT_PREDICATES, INTEGER_PREDICATES, UPDATES};
use super::{
    Assembly, Attribute, Attributes, Body, Constant, Float, GlobalId, GlobalKind, Linkage, Module, Opcode, Operation,
    Ordering, Reader, Slot, Type, TypeKind, Value, ValueKind, Visibility, little_endian,
};
use crate::error::Result;

pub(super) fn module(reader: &mut Reader) -> Result<String> {
    let (mut text, mut body, mut mentioned) = (String::new(), Body::default(), Mentioned::default());
    for kind in [GlobalKind::Variable, GlobalKind::Alias, GlobalKind::IndirectFunction, GlobalKind::Function] {
        for global in Vec::from_iter(reader.module.globals_of(kind)) {
            let has_body = kind == GlobalKind::Function && reader.module[global].is_defined;
            if has_body {
                reader.read_body(global, &mut body)?;
            }
            let printer = Printer { mentioned, ..Printer::new(&reader.module, &body) };
            text += &format!("{}{}\n", printer.global(global), when(has_body, printer.blocks()));
            mentioned = printer.mentioned;
        }
    }
    let printer = Printer { mentioned, ..Printer::new(&reader.module, &body) };
    Ok(format!("{}{text}", printer.preamble()))
}

impl Module {
    /// For a message. It is cut short if it is long.
    pub fn show_type(&self, ty: Type) -> String {
        excerpt(Printer::new(self, &Body::default()).ty(ty))
    }

    /// Likewise, with its type.
    pub fn show_constant(&self, constant: Value) -> String {
        Printer::new(self, &Body::default()).excerpt_of_value(constant)
    }
}

/// What has been printed, and so needs a definition or a number.
#[derive(Default)]
struct Mentioned {
    structs: RefCell<IndexSet<Type>>,
    comdats: RefCell<IndexSet<u32>>,
    unnamed: RefCell<IndexSet<GlobalId>>,
}

pub(super) struct Printer<'a> {
    module: &'a Module,
    body: &'a Body,
    /// LLVM counts arguments, blocks and results in one sequence.
    local_numbers: Vec<u32>,
    block_numbers: Vec<u32>,
    mentioned: Mentioned,
}

impl<'a> Printer<'a> {
    pub fn new(module: &'a Module, body: &'a Body) -> Printer<'a> {
        let (mut local_numbers, mut block_numbers, mut next) = (Vec::new(), Vec::new(), 0);
        let mut previous = Opcode::Argument;
        for instruction in &body.instructions {
            if instruction.opcode != Opcode::Argument && (previous == Opcode::Argument || previous.is_terminator()) {
                block_numbers.push(next);
                next += 1;
            }
            local_numbers.push(next);
            next += u32::from(instruction.ty != Type::VOID);
            previous = instruction.opcode;
        }
        Printer { module, body, local_numbers, block_numbers, mentioned: Mentioned::default() }
    }

    pub fn excerpt_of(&self, instruction: u32) -> String {
        excerpt(self.instruction(instruction))
    }

    pub fn excerpt_of_value(&self, value: Value) -> String {
        excerpt(self.typed(value))
    }

    pub fn excerpt_of_global(&self, global: GlobalId) -> String {
        excerpt(self.global(global))
    }

    fn preamble(&self) -> impl Display {
        from_fn(move |out| {
            let mut position = 0;
            while let Some(named) = { self.mentioned.structs.borrow().get_index(position).copied() } {
                writeln!(out, "{} = type {}", self.ty(named), self.structure(named))?;
                position += 1;
            }
            for &comdat in &*self.mentioned.comdats.borrow() {
                let comdat = &self.module.comdats[comdat as usize];
                writeln!(out, "${} = comdat {}", name(&comdat.name), comdat.selection)?;
            }
            self.module.flags.iter().try_for_each(|flag| writeln!(out, "; module flag {}", quoted(flag)))?;
            write!(out, "{}", when(self.module.has_assembly, "; assembly\n"))?;
            write!(out, "{}", when(self.module.has_debug_info, "; debug information\n"))
        })
    }

    fn ty(&self, ty: Type) -> impl Display {
        from_fn(move |out| self.write_type(out, ty))
    }

    fn write_type(&self, out: &mut fmt::Formatter, ty: Type) -> fmt::Result {
        if let Some(own_name) = self.module.types.name(ty) {
            let number = self.mentioned.structs.borrow_mut().insert_full(ty).0;
            return if own_name.is_empty() {
                write!(out, "%unnamed.{number}")
            } else {
                write!(out, "%{}", name(own_name))
            };
        }
        match self.module.types.kind(ty) {
            TypeKind::Void => write!(out, "void"),
            TypeKind::Label => write!(out, "label"),
            TypeKind::Metadata => write!(out, "metadata"),
            TypeKind::Token => write!(out, "token"),
            TypeKind::Integer(bits) => write!(out, "i{bits}"),
            TypeKind::Float(format) => write!(out, "{}", Float::ALL[*format as usize].1),
            TypeKind::Pointer(_) => write!(out, "ptr{}", self.address_space(ty, " ")),
            TypeKind::Vector(length, element) => write!(out, "<{length} x {}>", self.ty(*element)),
            TypeKind::Array(length, element) => write!(out, "[{length} x {}]", self.ty(*element)),
            TypeKind::Struct { .. } | TypeKind::Opaque => write!(out, "{}", self.structure(ty)),
            TypeKind::Function(signature) => {
                let parameters = list(signature.parameters.iter().map(|&it| self.ty(it)));
                write!(out, "{} ({parameters}{})", self.ty(signature.result), self.ellipsis(ty))
            }
        }
    }

    fn structure(&self, ty: Type) -> impl Display {
        from_fn(move |out| match self.module.types.kind(ty) {
            TypeKind::Struct { fields, .. } => self.write_members(out, ty, list(fields.iter().map(|&it| self.ty(it)))),
            _ => write!(out, "opaque"),
        })
    }

    fn write_members(&self, out: &mut fmt::Formatter, ty: Type, members: impl Display) -> fmt::Result {
        match self.module.types.kind(ty) {
            TypeKind::Vector(..) => write!(out, "<{members}>"),
            TypeKind::Array(..) => write!(out, "[{members}]"),
            TypeKind::Struct { is_packed: true, .. } => write!(out, "<{{ {members} }}>"),
            _ => write!(out, "{{ {members} }}"),
        }
    }

    fn ellipsis(&self, function_type: Type) -> &'static str {
        match self.module.types.signature(function_type) {
            Some(signature) if signature.is_variadic && signature.parameters.is_empty() => "...",
            Some(signature) if signature.is_variadic => ", ...",
            _ => "",
        }
    }

    fn address_space(&self, pointer: Type, separator: &'static str) -> impl Display {
        from_fn(move |out| match self.module.types.kind(pointer) {
            TypeKind::Pointer(space @ 1..) => write!(out, "{separator}addrspace({space})"),
            _ => Ok(()),
        })
    }

    fn typed(&self, value: Value) -> impl Display {
        from_fn(move |out| write!(out, "{} {}", self.ty(self.module.type_of(self.body, value)), self.value(value)))
    }

    fn all_typed(&self, values: &[Value]) -> impl Display {
        list(values.iter().map(|&value| self.typed(value)))
    }

    fn value(&self, value: Value) -> impl Display {
        from_fn(move |out| match value.kind() {
            ValueKind::Local(index) => write!(out, "%{}", self.local_numbers[index as usize]),
            ValueKind::Block(index) => write!(out, "%{}", self.block_numbers[index as usize]),
            ValueKind::Global(global) if self.module[global].name.is_empty() => {
                write!(out, "@unnamed.{}", self.mentioned.unnamed.borrow_mut().insert_full(global).0)
            }
            ValueKind::Global(global) => write!(out, "@{}", name(&self.module[global].name)),
            ValueKind::Constant(index) => {
                let (ty, constant) = &self.module.constants[index as usize];
                self.write_constant(out, *ty, constant)
            }
        })
    }

    fn write_constant(&self, out: &mut fmt::Formatter, ty: Type, constant: &Constant) -> fmt::Result {
        let types = &self.module.types;
        match constant {
            &Constant::Number([low, high]) => {
                write!(out, "{}", number(types.kind(ty), u128::from(high) << 64 | u128::from(low)))
            }
            Constant::Zero if types.is_pointer(ty) => write!(out, "null"),
            Constant::Zero if ty == Type::TOKEN => write!(out, "none"),
            Constant::Zero => write!(out, "zeroinitializer"),
            Constant::Undef => write!(out, "undef"),
            Constant::Poison => write!(out, "poison"),
            Constant::Data(bytes) => match *types.kind(ty) {
                TypeKind::Array(_, Type::I8) => write!(out, "c{}", quoted(bytes)),
                TypeKind::Array(_, element) | TypeKind::Vector(_, element) => {
                    let numbers = bytes.chunks(types.size(element) as usize).map(little_endian);
                    let typed = |bits| {
                        from_fn(move |out| write!(out, "{} {}", self.ty(element), number(types.kind(element), bits)))
                    };
                    self.write_members(out, ty, list(numbers.map(typed)))
                }
                _ => {
                    write!(out, "u0x").and_then(|()| bytes.iter().rev().try_for_each(|byte| write!(out, "{byte:02X}")))
                }
            },
            Constant::Aggregate(members) => self.write_members(out, ty, self.all_typed(members)),
            Constant::Splat(element) => write!(out, "splat ({})", self.typed(*element)),
            Constant::Expression(expression) => {
                let it = expression.operation();
                write!(out, "{}{} (", it.opcode.keyword(), predicate(it))?;
                if it.opcode == Opcode::GetElementPtr {
                    write!(out, "{}, ", self.ty(it.named_type))?;
                }
                write!(out, "{}", self.all_typed(it.operands))?;
                if it.opcode.is_cast() { write!(out, " to {})", self.ty(ty)) } else { write!(out, ")") }
            }
            // Blocks have numbers only in their own function, so this one is known by its position.
            Constant::BlockAddress(function, block) => {
                write!(out, "blockaddress({}, %block.{block})", self.value(Value::global(*function)))
            }
            Constant::Equivalent(keyword, function) => write!(out, "{keyword} {}", self.value(*function)),
            Constant::Assembly(assembly) => {
                let mut flags = Assembly::FLAGS.iter().enumerate().filter(|(bit, _)| assembly.flags >> bit & 1 != 0);
                write!(out, "asm ")?;
                flags.try_for_each(|(_, flag)| write!(out, "{flag} "))?;
                write!(out, "{}, {}", quoted(&assembly.text), quoted(&assembly.constraints))
            }
            Constant::Metadata => write!(out, "!{{}}"),
        }
    }

    /// Each has a space before it.
    fn attributes(&self, list: Attributes, slot: Slot) -> impl Display {
        from_fn(move |out| {
            self.module.attributes.of(list, slot).iter().try_for_each(|attribute| match attribute {
                Attribute::Flag(name) => write!(out, " {name}"),
                Attribute::Number(name, number) => write!(out, " {name}({number})"),
                Attribute::Type(name, ty) => write!(out, " {name}({})", self.ty(*ty)),
                Attribute::Text(key, value) => write!(out, " {}={}", quoted(key), quoted(value)),
            })
        })
    }

    fn global(&self, id: GlobalId) -> impl Display {
        from_fn(move |out| {
            let (global, own_name) = (&self.module[id], self.value(Value::global(id)));
            let is_implied =
                global.linkage == Linkage::External && (global.is_defined || global.kind == GlobalKind::Function);
            let linkage = when(!is_implied, spaced(Linkage::ALL[global.linkage as usize].1));
            let visibility = Visibility::ALL[global.visibility as usize].1;
            let visibility = when(global.visibility != Visibility::Default, spaced(visibility));
            let (space, ty) = (self.address_space(global.pointer_type, " "), self.ty(global.value_type));
            let whole = self.attributes(global.attributes, Slot::Whole);
            let separator = if global.kind == GlobalKind::Function { " " } else { ", " };
            if global.kind == GlobalKind::Function {
                let (signature, keyword) =
                    (self.module.signature(id), if global.is_defined { "define" } else { "declare" });
                let parameters = list(signature.parameters.iter().zip(0..).map(|(&ty, index)| {
                    from_fn(move |out| {
                        write!(out, "{}{}", self.ty(ty), self.attributes(global.attributes, Slot::Parameter(index)))
                    })
                }));
                write!(out, "{keyword}{linkage}{visibility}{}", convention(global.convention))?;
                write!(out, "{} {} ", self.attributes(global.attributes, Slot::Result), self.ty(signature.result))?;
                write!(out, "{own_name}({parameters}{}){space}{whole}", self.ellipsis(global.value_type))?;
            } else {
                write!(out, "{own_name} ={linkage}{visibility}{}", when(global.is_thread_local, " thread_local"))?;
                match (global.kind, global.initializer) {
                    (GlobalKind::Alias, Some(target)) => write!(out, " alias {ty}, {}", self.typed(target))?,
                    (GlobalKind::IndirectFunction, Some(resolver)) => {
                        write!(out, " ifunc {ty}, {}", self.typed(resolver))?
                    }
                    (_, initializer) => {
                        write!(out, "{space} {} {ty}", if global.is_constant { "constant" } else { "global" })?;
                        initializer.iter().try_for_each(|&value| write!(out, " {}", self.value(value)))?;
                    }
                }
            }
            global.section.iter().try_for_each(|section| write!(out, "{separator}section {}", quoted(section)))?;
            if let Some(comdat) = global.comdat {
                self.mentioned.comdats.borrow_mut().insert(comdat);
                write!(out, "{separator}comdat(${})", name(&self.module.comdats[comdat as usize].name))?;
            }
            global.align_bits.iter().try_for_each(|bits| write!(out, "{separator}align {}", 1u64 << bits))?;
            global.personality.iter().try_for_each(|&it| write!(out, " personality {}", self.typed(it)))?;
            write!(out, "{}", when(global.kind == GlobalKind::Variable, &whole))?;
            write!(out, "{}", when(global.kind == GlobalKind::Function && global.is_defined, " {"))?;
            let mut others = Vec::from_iter(global.attachments.iter().map(|kind| format!("!{}", name(kind))));
            others.extend(global.properties.iter().map(|&property| property.into()));
            others.sort_unstable();
            write!(out, "{}", when(!others.is_empty(), format_args!(" ; {}", list(others.iter()))))
        })
    }

    fn blocks(&self) -> impl Display {
        from_fn(move |out| {
            for block in 0..self.body.block_count() {
                write!(out, "\n{}:", self.block_numbers[block as usize])?;
                self.body.block(block).try_for_each(|index| write!(out, "\n  {}", self.instruction(index)))?;
            }
            write!(out, "\n}}")
        })
    }

    fn instruction(&self, index: u32) -> impl Display {
        from_fn(move |out| {
            let it = self.body.operation(index);
            write!(out, "{}", when(it.ty != Type::VOID, format_args!("{} = ", self.value(Value::local(index)))))?;
            if it.opcode == Opcode::Call {
                write!(out, "{}", ["", "tail ", "musttail ", "notail "][usize::from(it.variant & 3)])?;
            }
            write!(out, "{}{}", it.opcode.keyword(), predicate(it))?;
            self.write_operands(out, index)?;
            self.body.location(index).iter().try_for_each(|it| write!(out, " ; line {}, column {}", it.line, it.column))
        })
    }

    fn write_operands(&self, out: &mut fmt::Formatter, index: u32) -> fmt::Result {
        let it = self.body.operation(index);
        let (all, ty, blocks) = (self.all_typed(it.operands), self.ty(it.ty), it.blocks());
        let ordering =
            |ordering: Ordering| when(ordering != Ordering::NotAtomic, spaced(Ordering::ALL[ordering as usize].1));
        let (atomic, volatile) =
            (when(it.ordering != Ordering::NotAtomic, " atomic"), when(it.is_volatile, " volatile"));
        let (own_ordering, align) = (ordering(it.ordering), it.align());
        match (it.opcode, it.values()) {
            (Opcode::Ret, []) => write!(out, " void"),
            (Opcode::Unreachable, _) => Ok(()),
            (Opcode::Switch, &[value, ref cases @ ..]) => {
                write!(out, " {}, {} [", self.typed(value), self.typed(blocks[0]))?;
                let mut cases = cases.iter().zip(&blocks[1..]);
                cases.try_for_each(|(&case, &target)| write!(out, " {}, {}", self.typed(case), self.typed(target)))?;
                write!(out, " ]")
            }
            (Opcode::IndirectBr, &[address]) => write!(out, " {}, [{}]", self.typed(address), self.all_typed(blocks)),
            (Opcode::Call | Opcode::Invoke | Opcode::CallBr, _) => self.write_call(out, index),
            (Opcode::Phi, values) => {
                let entry = |(&value, &source)| {
                    from_fn(move |out| write!(out, "[ {}, {} ]", self.value(value), self.value(source)))
                };
                write!(out, " {ty} {}", list(values.iter().zip(blocks).map(entry)))
            }
            (Opcode::LandingPad, clauses) => {
                write!(out, " {ty}{}", when(it.variant != 0, " cleanup"))?;
                clauses.iter().try_for_each(|&clause| {
                    let is_filter = self.module.types.is_aggregate(self.module.type_of(self.body, clause));
                    write!(out, " {} {}", if is_filter { "filter" } else { "catch" }, self.typed(clause))
                })
            }
            (Opcode::Alloca, _) => {
                write!(out, " {}, {all}, align {align}{}", self.ty(it.named_type), self.address_space(it.ty, ", "))
            }
            (Opcode::Load, _) => write!(out, "{atomic}{volatile} {ty}, {all}{own_ordering}, align {align}"),
            (Opcode::Store, _) => write!(out, "{atomic}{volatile} {all}{own_ordering}, align {align}"),
            (Opcode::Fence, _) => write!(out, "{own_ordering}"),
            (Opcode::CmpXchg, _) => {
                let on_failure = ordering(Ordering::numbered(it.variant.into()).unwrap_or(Ordering::NotAtomic));
                write!(out, "{volatile} {all}{own_ordering}{on_failure}, align {align}")
            }
            (Opcode::AtomicRmw, _) => {
                let update = UPDATES.get(usize::from(it.variant)).unwrap_or(&"?");
                write!(out, "{volatile} {update} {all}{own_ordering}, align {align}")
            }
            (Opcode::GetElementPtr, _) => write!(out, " {}, {all}", self.ty(it.named_type)),
            (Opcode::VaArg, _) => write!(out, " {all}, {ty}"),
            (Opcode::ExtractValue | Opcode::InsertValue, values) => {
                let (parts, indices) = values.split_at(if it.opcode == Opcode::InsertValue { 2 } else { 1 });
                write!(
                    out,
                    " {}, {}",
                    self.all_typed(parts),
                    list(indices.iter().filter_map(|&it| self.module.number(it)))
                )
            }
            (opcode, _) if opcode.is_cast() => write!(out, " {all} to {ty}"),
            (opcode, &[x, y]) if opcode != Opcode::ExtractElement => {
                // A valid one has the type only once.
                let is_mixed = self.module.type_of(self.body, x) != self.module.type_of(self.body, y);
                if is_mixed { write!(out, " {all}") } else { write!(out, " {}, {}", self.typed(x), self.value(y)) }
            }
            _ => write!(out, " {all}"),
        }
    }

    fn write_call(&self, out: &mut fmt::Formatter, index: u32) -> fmt::Result {
        let it = self.body.operation(index);
        let arguments = list(it.arguments().iter().zip(0..).map(|(&argument, index)| {
            let (ty, slot) = (self.module.type_of(self.body, argument), Slot::Parameter(index));
            from_fn(move |out| {
                write!(out, "{}{} {}", self.ty(ty), self.attributes(it.attributes, slot), self.value(argument))
            })
        }));
        let is_variadic = self.module.types.signature(it.named_type).is_some_and(|it| it.is_variadic);
        let (callee, ty) = (it.operands[0], if is_variadic { it.named_type } else { it.ty });
        write!(out, "{}{}", convention(it.convention), self.attributes(it.attributes, Slot::Result))?;
        write!(out, "{} {} ", self.address_space(self.module.type_of(self.body, callee), " "), self.ty(ty))?;
        let forwarded =
            when(it.opcode == Opcode::Call && it.variant == super::tail::MUST_TAIL, self.ellipsis(it.named_type));
        write!(out, "{}({arguments}{forwarded}){}", self.value(callee), self.attributes(it.attributes, Slot::Whole))?;
        let bundles = Vec::from_iter(self.body.bundles_of(index).map(|bundle| {
            from_fn(move |out| {
                write!(out, "{}({})", quoted(&bundle.tag), self.all_typed(self.body.bundle_operands(bundle)))
            })
        }));
        write!(out, "{}", when(!bundles.is_empty(), format_args!(" [ {} ]", list(bundles.iter()))))?;
        match *it.blocks() {
            [normal, unwind] if it.opcode == Opcode::Invoke => {
                write!(out, " to {} unwind {}", self.typed(normal), self.typed(unwind))
            }
            [default, ref others @ ..] => write!(out, " to {} [{}]", self.typed(default), self.all_typed(others)),
            [] => Ok(()),
        }
    }
}

fn predicate(it: Operation) -> impl Display {
    let word = match it.opcode {
        Opcode::ICmp => INTEGER_PREDICATES.get(usize::from(it.variant.wrapping_sub(FIRST_INTEGER_PREDICATE))),
        Opcode::FCmp => FLOAT_PREDICATES.get(usize::from(it.variant)),
        _ => None,
    };
    when(word.is_some(), spaced(word.unwrap_or(&"")))
}

fn convention(number: u16) -> impl Display {
    from_fn(move |out| if number == 0 { Ok(()) } else { write!(out, " cc {number}") })
}

fn number(kind: &TypeKind, bits: u128) -> impl Display {
    let (low, high) = (bits as u64, (bits >> 64) as u64);
    from_fn(move |out| match *kind {
        TypeKind::Integer(1) => write!(out, "{}", bits != 0),
        TypeKind::Integer(width) => write!(out, "{}", (bits << (128 - width)) as i128 >> (128 - width)),
        TypeKind::Float(Float::Half) => write!(out, "0xH{bits:04X}"),
        TypeKind::Float(Float::Brain) => write!(out, "0xR{bits:04X}"),
        // It is spelled as a double. A conversion would not keep every NaN's bits.
        TypeKind::Float(Float::Single) if f32::from_bits(low as u32).is_nan() => {
            write!(out, "0x{:016X}", low >> 31 << 63 | 0x7ff << 52 | (low & 0x7f_ffff) << 29)
        }
        TypeKind::Float(Float::Single) => write!(out, "0x{:016X}", f64::from(f32::from_bits(low as u32)).to_bits()),
        TypeKind::Float(Float::Extended) => write!(out, "0xK{bits:020X}"),
        TypeKind::Float(Float::Quadruple) => write!(out, "0xL{low:016X}{high:016X}"),
        TypeKind::Float(Float::DoubleDouble) => write!(out, "0xM{low:016X}{high:016X}"),
        _ => write!(out, "0x{bits:016X}"),
    })
}

fn name(name: &[u8]) -> impl Display {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"$._-".contains(byte);
    let needs_quotes = !name.iter().all(is_plain) || name.first().is_none_or(u8::is_ascii_digit);
    from_fn(move |out| if needs_quotes { quoted(name).fmt(out) } else { name.escape_ascii().fmt(out) })
}

fn quoted(text: &[u8]) -> impl Display {
    from_fn(move |out| {
        out.write_char('"')?;
        for &byte in text {
            match byte {
                b'"' | b'\\' | ..b' ' | 0x7f.. => write!(out, "\\{byte:02X}")?,
                _ => out.write_char(byte.into())?,
            }
        }
        out.write_char('"')
    })
}

fn spaced(word: &str) -> impl Display {
    from_fn(move |out| write!(out, " {word}"))
}

fn when(holds: bool, text: impl Display) -> impl Display {
    from_fn(move |out| if holds { text.fmt(out) } else { Ok(()) })
}

fn list(items: impl Iterator<Item: Display> + Clone) -> impl Display {
    from_fn(move |out| {
        items.clone().enumerate().try_for_each(|(index, item)| write!(out, "{}{item}", when(index > 0, ", ")))
    })
}

/// Types and constants share their parts, so a small module can have one whose text would never end.
fn excerpt(text: impl Display) -> String {
    struct Excerpt(String);
    impl Write for Excerpt {
        fn write_str(&mut self, more: &str) -> fmt::Result {
            const LONGEST: usize = 300;
            self.0.push_str(more);
            if self.0.len() > LONGEST { Err(fmt::Error) } else { Ok(()) }
        }
    }
    let mut excerpt = Excerpt(String::new());
    if write!(excerpt, "{text}").is_err() {
        excerpt.0.push_str("...");
    }
    excerpt.0
}
