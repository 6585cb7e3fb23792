//! A module's tables of types and of attributes.

use hashbrown::HashMap;

use super::Numbering;
use super::stream::{Block, Fields, damaged, text_of};
use crate::error::Result;
use crate::ir::attributes::{self, AttributeSet, Form};
use crate::ir::{Attribute, Float, Module, Slot, Type, Types, unknown};

/// The records of types.
mod code {
    pub const COUNT: u64 = 1;
    pub const VOID: u64 = 2;
    pub const FLOAT: u64 = 3;
    pub const DOUBLE: u64 = 4;
    pub const LABEL: u64 = 5;
    pub const OPAQUE: u64 = 6;
    pub const INTEGER: u64 = 7;
    pub const TYPED_POINTER: u64 = 8;
    pub const HALF: u64 = 10;
    pub const ARRAY: u64 = 11;
    pub const VECTOR: u64 = 12;
    pub const X86_FP80: u64 = 13;
    pub const FP128: u64 = 14;
    pub const PPC_FP128: u64 = 15;
    pub const METADATA: u64 = 16;
    pub const X86_MMX: u64 = 17;
    pub const LITERAL_STRUCT: u64 = 18;
    pub const STRUCT_NAME: u64 = 19;
    pub const NAMED_STRUCT: u64 = 20;
    pub const FUNCTION: u64 = 21;
    pub const TOKEN: u64 = 22;
    pub const BFLOAT: u64 = 23;
    pub const X86_AMX: u64 = 24;
    pub const POINTER: u64 = 25;
    pub const TARGET: u64 = 26;
}

pub fn read_types(mut block: Block, numbering: &mut Numbering, types: &mut Types) -> Result<()> {
    // Only a named struct can be mentioned before its record.
    let mut mentioned = HashMap::<u64, Type>::new();
    let (known, mut name) = (&mut numbering.types, Box::default());
    while let Some(code) = block.next_record()? {
        let mut fields = Fields(&block.fields);
        let mut named_by = |fields: &[u64], types: &mut Types| -> Vec<Type> {
            let mut mention = |field| *mentioned.entry(field).or_insert_with(|| types.named(b""));
            fields.iter().map(|&field| known.get(field as usize).copied().unwrap_or_else(|| mention(field))).collect()
        };
        let ty = match code {
            code::COUNT => continue,
            code::VOID => Type::VOID,
            code::FLOAT => types.float(Float::Single)?,
            code::DOUBLE => types.float(Float::Double)?,
            code::LABEL => Type::LABEL,
            code::INTEGER => types.integer(fields.next()?)?,
            code::TYPED_POINTER => fields.next().and_then(|_pointee| types.pointer(fields.next_or_zero()))?,
            code::HALF => types.float(Float::Half)?,
            code::ARRAY | code::VECTOR => {
                let (length, element) = (fields.next()?, named_by(fields.take(1)?, types)[0]);
                match (code, fields.next_or_zero()) {
                    (code::ARRAY, _) => types.array(length, element)?,
                    (_, 0) => types.vector(length, element)?,
                    _ => return unknown!("a scalable vector"),
                }
            }
            code::X86_FP80 => types.float(Float::Extended)?,
            code::FP128 => types.float(Float::Quadruple)?,
            code::PPC_FP128 => types.float(Float::DoubleDouble)?,
            code::METADATA => Type::METADATA,
            code::X86_MMX => return unknown!("the type x86_mmx"),
            code::LITERAL_STRUCT => {
                let (is_packed, members) = (fields.next()? != 0, named_by(fields.0, types));
                types.structure(&members, is_packed)?
            }
            code::STRUCT_NAME => {
                name = text_of(fields.0);
                continue;
            }
            code::OPAQUE | code::NAMED_STRUCT => {
                let (is_packed, members) = (fields.next()? != 0, named_by(fields.0, types));
                let named = mentioned.remove(&(known.len() as u64)).unwrap_or_else(|| types.named(b""));
                types.rename(named, &std::mem::take(&mut name));
                if code == code::NAMED_STRUCT {
                    types.set_body(named, &members, is_packed)?;
                }
                named
            }
            code::FUNCTION => {
                let (is_variadic, result) = (fields.next()? != 0, named_by(fields.take(1)?, types)[0]);
                let parameters = named_by(fields.0, types);
                types.function(result, &parameters, is_variadic)?
            }
            code::TOKEN => Type::TOKEN,
            code::BFLOAT => types.float(Float::Brain)?,
            code::X86_AMX => return unknown!("the type x86_amx"),
            code::POINTER => types.pointer(fields.next()?)?,
            code::TARGET => return unknown!("a target's own type"),
            _ => return unknown!("the type record {code}"),
        };
        known.push(ty);
    }
    if mentioned.is_empty() { Ok(()) } else { Err(damaged("a type is used and never defined")) }
}

/// A *group* is the attributes of one slot. They are by their numbers, and `None` where nothing is kept.
pub type Groups = HashMap<u64, Option<(Slot, AttributeSet)>>;

pub fn read_groups(mut block: Block, numbering: &Numbering, module: &mut Module, groups: &mut Groups) -> Result<()> {
    let mut members = Vec::new();
    while block.next_record()?.is_some() {
        let mut fields = Fields(&block.fields);
        let (number, slot) = (fields.next()?, Slot::numbered(fields.next()? as u32));
        while !fields.is_empty() {
            members.extend(read_attribute(&mut fields, numbering)?);
        }
        groups.insert(number, module.attributes.intern_set(&mut members).map(|set| (slot, set)));
    }
    Ok(())
}

fn read_attribute(fields: &mut Fields, numbering: &Numbering) -> Result<Option<Attribute>> {
    const BARE: u64 = 0;
    const WITH_NUMBER: u64 = 1;
    const KEY: u64 = 3;
    const KEY_AND_VALUE: u64 = 4;
    const WITHOUT_TYPE: u64 = 5;
    const WITH_TYPE: u64 = 6;
    const WITH_RANGE: u64 = 7;
    const WITH_RANGES: u64 = 8;
    let shape = fields.next()?;
    if let KEY | KEY_AND_VALUE = shape {
        let key = terminated_text(fields)?;
        return Ok(Some(Attribute::Text(key, if shape == KEY { Box::default() } else { terminated_text(fields)? })));
    }
    let number = fields.next()?;
    let Some((name, form)) = attributes::numbered(number) else { return unknown!("the attribute number {number}") };
    let argument = match shape {
        BARE | WITHOUT_TYPE => 0,
        WITH_NUMBER | WITH_TYPE | WITH_RANGE | WITH_RANGES => fields.next()?,
        _ => return unknown!("the attribute {name} in the form {shape}"),
    };
    if shape == WITH_RANGE {
        fields.skip_range(argument)?;
    } else if shape == WITH_RANGES {
        let bits = fields.next()?;
        (0..argument).try_for_each(|_| fields.skip_range(bits))?;
    }
    Ok(match (form, shape) {
        (Form::Dropped, _) => None,
        (Form::Flag, BARE | WITH_NUMBER) => Some(Attribute::Flag(name)),
        (Form::Number, WITH_NUMBER) => Some(Attribute::Number(name, argument)),
        (Form::Type, WITH_TYPE) => Some(Attribute::Type(name, numbering.ty(argument)?)),
        _ => return unknown!("the attribute {name} in the form {shape}"),
    })
}

fn terminated_text(fields: &mut Fields) -> Result<Box<[u8]>> {
    let text = fields.take(fields.0.iter().take_while(|&&field| field != 0).count() as u64)?;
    fields.next().map(|_zero| text_of(text))
}

pub fn read_lists(mut block: Block, numbering: &mut Numbering, module: &mut Module, groups: &Groups) -> Result<()> {
    const LIST: u64 = 2;
    let mut slots = Vec::new();
    while let Some(code) = block.next_record()? {
        if code != LIST {
            return unknown!("the attribute record {code}");
        }
        for number in &block.fields {
            slots.extend(
                *groups.get(number).ok_or_else(|| damaged(format_args!("there is no attribute group {number}")))?,
            );
        }
        numbering.attributes.push(module.attributes.intern_list(&mut slots));
    }
    Ok(())
}
