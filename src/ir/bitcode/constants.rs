//! A block of constants, of a module or of a function.
//!
//! A constant may be made of ones that come later in its block. So those that have parts are put aside, and made when all
//! the others are known.

use std::ops::Range;

use super::Numbering;
use super::function::{arithmetic_opcode, cast_opcode, comparison};
use super::stream::{Block, Fields, damaged, signed, text_of};
use crate::error::Result;
use crate::ir::{Assembly, Constant, Float, GlobalKind, Instruction, Module, Opcode, Type, TypeKind, Value, unknown};
use crate::limits::Limit;

pub mod code {
    pub const SET_TYPE: u64 = 1;
    pub const NULL: u64 = 2;
    pub const UNDEF: u64 = 3;
    pub const INTEGER: u64 = 4;
    pub const WIDE_INTEGER: u64 = 5;
    pub const FLOAT: u64 = 6;
    pub const AGGREGATE: u64 = 7;
    pub const STRING: u64 = 8;
    pub const C_STRING: u64 = 9;
    pub const ARITHMETIC: u64 = 10;
    pub const CAST: u64 = 11;
    pub const OLD_ELEMENT_POINTER: u64 = 12;
    pub const SELECT: u64 = 13;
    pub const COMPARISON: u64 = 17;
    pub const OLD_INBOUNDS_ELEMENT_POINTER: u64 = 20;
    pub const BLOCK_ADDRESS: u64 = 21;
    pub const DATA: u64 = 22;
    pub const ELEMENT_POINTER_WITH_INDEX: u64 = 24;
    pub const POISON: u64 = 26;
    pub const LOCAL_EQUIVALENT: u64 = 27;
    pub const NO_CFI: u64 = 29;
    pub const ASSEMBLY: u64 = 30;
    pub const ELEMENT_POINTER_WITH_RANGE: u64 = 31;
    pub const ELEMENT_POINTER: u64 = 32;
}

/// In the numbering, for a constant that is yet to be made. No block has a number there.
const PUT_ASIDE: Value = Value::block(0);
const BEING_MADE: Value = Value::block(1);

/// The record of a constant that has parts.
struct Compound {
    number: usize,
    ty: Type,
    code: u64,
    fields: Range<usize>,
}

/// Appends the block's constants to the numbering.
pub fn read(mut block: Block, numbering: &mut Numbering, module: &mut Module) -> Result<()> {
    let (mut ty, mut compounds, mut fields) = (Type::I32, Vec::new(), Vec::new());
    while let Some(code) = block.next_record()? {
        if code == code::SET_TYPE {
            ty = numbering.ty(Fields(&block.fields).next()?)?;
        } else if let Some(value) = simple(code, Fields(&block.fields), ty, module)? {
            numbering.values.push(value);
        } else {
            let range = fields.len()..fields.len() + block.fields.len();
            compounds.push(Compound { number: numbering.values.len(), ty, code, fields: range });
            fields.extend_from_slice(&block.fields);
            numbering.values.push(PUT_ASIDE);
        }
    }
    let mut maker = Maker { compounds: &compounds, fields: &fields, numbering, module, depth: 0 };
    compounds.iter().try_for_each(|compound| maker.value(compound.number as u64).map(drop))
}

/// A constant that has no parts.
#[inline]
fn simple(code: u64, mut fields: Fields, ty: Type, module: &mut Module) -> Result<Option<Value>> {
    let value = match code {
        code::NULL => module.uniform(ty, Constant::Zero)?,
        code::UNDEF => module.uniform(ty, Constant::Undef)?,
        code::POISON => module.uniform(ty, Constant::Poison)?,
        code::INTEGER if module.types.is_integer(module.types.scalar(ty)) => {
            let number = signed(fields.next()?);
            module.wide_integer(ty, &[number as u64], number < 0)?
        }
        code::WIDE_INTEGER if module.types.is_integer(module.types.scalar(ty)) => {
            module.wide_integer(ty, &Vec::from_iter(fields.0.iter().map(|&word| signed(word) as u64)), false)?
        }
        code::FLOAT => {
            let TypeKind::Float(format) = *module.types.kind(module.types.scalar(ty)) else {
                return Err(damaged("a number has the wrong type"));
            };
            let (first, second) = (u128::from(fields.next()?), u128::from(fields.next_or_zero()));
            module.bits(
                ty,
                if format == Float::Extended { first << 16 | second & 0xffff } else { second << 64 | first },
            )?
        }
        code::INTEGER | code::WIDE_INTEGER => return Err(damaged("a number has the wrong type")),
        code::STRING | code::C_STRING => {
            let terminator = (code == code::C_STRING).then_some(0);
            if module.types.member(ty, 0) != Some(Type::I8) {
                return Err(damaged("a string has the wrong type"));
            }
            module.data(ty, fields.0.iter().map(|&byte| byte as u8).chain(terminator).collect())?
        }
        code::DATA => {
            let size = module.data_element_size(ty).unwrap_or(0);
            module.data(ty, fields.0.iter().flat_map(|number| number.to_le_bytes().into_iter().take(size)).collect())?
        }
        code::ASSEMBLY if ty == Type::POINTER => {
            let (_signature, flags) = (fields.next()?, fields.next()? as u8 & 15);
            let mut text = || fields.next().and_then(|length| fields.take(length)).map(text_of);
            module.intern(ty, Constant::Assembly(Assembly { text: text()?, constraints: text()?, flags }.into()))
        }
        _ => return Ok(None),
    };
    Ok(Some(value))
}

struct Maker<'a> {
    /// In the order of their numbers.
    compounds: &'a [Compound],
    fields: &'a [u64],
    numbering: &'a mut Numbering,
    module: &'a mut Module,
    depth: u64,
}

impl Maker<'_> {
    fn value(&mut self, number: u64) -> Result<Value> {
        let known = self.numbering.value(number)?;
        if known == BEING_MADE || known.is_local() {
            return Err(damaged("a constant is made of itself, or of what is not constant"));
        } else if known != PUT_ASIDE {
            return Ok(known);
        }
        let compound = &self.compounds[self.compounds.partition_point(|it| it.number < number as usize)];
        self.numbering.values[compound.number] = BEING_MADE;
        self.depth += 1;
        self.module.types.limits.check(Limit::Nesting, self.depth)?;
        let made = self.make(compound)?;
        self.depth -= 1;
        if self.module.constant_type(made) != compound.ty {
            return Err(damaged("a constant does not have the type that it is listed under"));
        }
        self.numbering.values[compound.number] = made;
        Ok(made)
    }

    /// Its type comes first.
    fn typed_value(&mut self, fields: &mut Fields) -> Result<Value> {
        let (ty, value) = (self.numbering.ty(fields.next()?)?, self.value(fields.next()?)?);
        if self.module.constant_type(value) == ty { Ok(value) } else { Err(damaged("a constant has the wrong type")) }
    }

    fn values(&mut self, fields: &[u64]) -> Result<Vec<Value>> {
        fields.iter().map(|&number| self.value(number)).collect()
    }

    fn make(&mut self, &Compound { ty, code, ref fields, .. }: &Compound) -> Result<Value> {
        let mut fields = Fields(&self.fields[fields.clone()]);
        let (instruction, operands) = match code {
            code::AGGREGATE => return self.values(fields.0).and_then(|members| self.module.aggregate(ty, &members)),
            code::BLOCK_ADDRESS => {
                let function = self.typed_value(&mut fields)?.as_global();
                let function =
                    function.filter(|&it| self.module[it].kind == GlobalKind::Function && self.module[it].is_defined);
                let function = function.ok_or_else(|| damaged("a block's address is not in a function"))?;
                let block = Constant::BlockAddress(function, fields.next()? as u32);
                return Ok(self.module.intern(self.module[function].pointer_type, block));
            }
            code::LOCAL_EQUIVALENT | code::NO_CFI => {
                let keyword = if code == code::NO_CFI { "no_cfi" } else { "dso_local_equivalent" };
                let function = self.typed_value(&mut fields)?;
                return Ok(self
                    .module
                    .intern(self.module.constant_type(function), Constant::Equivalent(keyword, function)));
            }
            code::ARITHMETIC => {
                let opcode = arithmetic_opcode(fields.next()?, ty, &self.module.types)?;
                (Instruction::new(opcode, ty), self.values(fields.take(2)?)?)
            }
            code::CAST => (Instruction::new(cast_opcode(fields.next()?)?, ty), vec![self.typed_value(&mut fields)?]),
            code::SELECT => (Instruction::new(Opcode::Select, ty), self.values(fields.take(3)?)?),
            code::COMPARISON => {
                let (x, y) = (self.typed_value(&mut fields)?, self.value(fields.next()?)?);
                (comparison(self.module.constant_type(x), fields.next()?, self.module)?, vec![x, y])
            }
            code::OLD_ELEMENT_POINTER
            | code::OLD_INBOUNDS_ELEMENT_POINTER
            | code::ELEMENT_POINTER_WITH_INDEX
            | code::ELEMENT_POINTER_WITH_RANGE
            | code::ELEMENT_POINTER => self.element_pointer(code, fields)?,
            _ => return unknown!("the constant record {code}"),
        };
        self.module.expression(instruction, &operands)
    }

    fn element_pointer(&mut self, code: u64, mut fields: Fields) -> Result<(Instruction, Vec<Value>)> {
        let stepped_over = self.numbering.ty(fields.next()?)?;
        if code >= code::ELEMENT_POINTER_WITH_INDEX {
            let _flags = fields.next()?;
        }
        if code == code::ELEMENT_POINTER_WITH_RANGE {
            fields.next().and_then(|bits| fields.skip_range(bits))?;
        }
        let mut operands = vec![self.typed_value(&mut fields)?];
        while !fields.is_empty() {
            operands.push(self.typed_value(&mut fields)?);
        }
        let lanes = operands.iter().find_map(|&it| self.module.types.lanes(self.module.constant_type(it)));
        Ok((self.module.element_pointer(stepped_over, self.module.constant_type(operands[0]), lanes)?, operands))
    }
}
