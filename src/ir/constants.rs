//! A module's constants, each stored once.
//!
//! LLVM's formats have several spellings for one value: `[i8 0, i8 0]`, `c"\00\00"` and `zeroinitializer` are the same.
//! The methods here give each value one form, so that no reader has to.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::instructions::{Instruction, Opcode, Operation, Value, ValueKind};
use super::types::{Type, TypeKind};
use super::{GlobalId, GlobalKind, Module, invalid, unknown};
use crate::error::Result;
use crate::limits::Limit;

/// A value that is known before the program runs, and is not simply a global's address.
#[derive(PartialEq, Eq, Hash, Debug)]
pub enum Constant {
    /// The bits of an integer or a float of up to 128, the low word first.
    Number([u64; 2]),
    /// All bits clear, in any other type.
    Zero,
    /// Any bits.
    Undef,
    /// Any bits, and whatever is computed from them.
    Poison,
    /// The bytes of a wider integer, or of an array or a vector of numbers of 8, 16, 32 or 64 bits.
    Data(Box<[u8]>),
    /// The members of any other array, vector or struct.
    Aggregate(Box<[Value]>),
    /// A vector of equal elements.
    Splat(Value),
    /// An instruction that the linker carries out.
    Expression(Box<Expression>),
    /// By the block's position in its function.
    BlockAddress(GlobalId, u32),
    /// `dso_local_equivalent` or `no_cfi`, and its function.
    Equivalent(&'static str, Value),
    /// The callee of a call that is inline assembly.
    Assembly(Box<Assembly>),
    /// Metadata as an argument. What it says is not kept.
    Metadata,
}

/// See [`Constant::Expression`].
#[derive(PartialEq, Eq, Hash, Debug)]
pub struct Expression {
    instruction: Instruction,
    operands: Box<[Value]>,
    /// Expressions share operands, so a few can stand for a huge tree. These measure the tree.
    nodes: u32,
    depth: u32,
}

impl Expression {
    /// As an instruction.
    pub fn operation(&self) -> Operation<'_> {
        Operation { instruction: &self.instruction, operands: &self.operands }
    }
}

/// See [`Constant::Assembly`].
#[allow(missing_docs)]
#[derive(PartialEq, Eq, Hash, Debug)]
pub struct Assembly {
    pub text: Box<[u8]>,
    pub constraints: Box<[u8]>,
    /// A bit for each of [`Assembly::FLAGS`].
    pub flags: u8,
}

impl Assembly {
    pub(super) const FLAGS: [&str; 4] = ["sideeffect", "alignstack", "inteldialect", "unwind"];
}

pub(super) type Constants = IndexSet<(Type, Constant), RandomState>;

/// The checker takes a longer one for a cycle.
pub(super) const LONGEST_ALIAS_CHAIN: usize = 1024;

/// A wider constant would take far more room than its spelling.
pub(super) const WIDEST_CONSTANT: u64 = 4096;

impl Module {
    /// The constant that a value is, if it is one.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<&Constant> {
        if let ValueKind::Constant(index) = value.kind() { Some(&self.constants[index as usize].1) } else { None }
    }

    /// The bits of a constant integer or float of up to 128.
    #[inline]
    pub fn number(&self, value: Value) -> Option<u128> {
        let &Constant::Number([low, high]) = self.constant(value)? else { return None };
        Some(u128::from(high) << 64 | u128::from(low))
    }

    /// Whether a value is a constant with all bits clear.
    pub fn is_zero(&self, value: Value) -> bool {
        matches!(self.constant(value), Some(Constant::Zero | Constant::Number([0, 0])))
    }

    /// Whether a value is `undef` or `poison`.
    pub fn is_undefined(&self, value: Value) -> bool {
        matches!(self.constant(value), Some(Constant::Undef | Constant::Poison))
    }

    /// An element of a constant vector of integers. It is `None` if that is undefined, or not a plain number.
    pub fn vector_element(&self, vector: Value, index: u32) -> Option<u128> {
        match self.constant(vector)? {
            Constant::Zero => Some(0),
            Constant::Splat(element) => self.number(*element),
            Constant::Aggregate(elements) => self.number(*elements.get(index as usize)?),
            Constant::Data(bytes) => {
                let size = self.data_element_size(self.constant_type(vector))?;
                bytes.chunks(size).nth(index as usize).map(little_endian)
            }
            _ => None,
        }
    }

    /// All of them so far.
    pub fn constants(&self) -> impl Iterator<Item = &Constant> {
        self.constants.iter().map(|(_, constant)| constant)
    }

    /// Those of a [`Constant::Aggregate`], and of nothing else.
    pub fn members(&self, value: Value) -> &[Value] {
        if let Some(Constant::Aggregate(members)) = self.constant(value) { members } else { &[] }
    }

    /// The global that a constant points to the start of.
    pub fn global_at(&self, mut pointer: Value) -> Option<GlobalId> {
        while let Some(Constant::Expression(expression)) = self.constant(pointer) {
            let it = expression.operation();
            let stays = matches!(it.opcode, Opcode::GetElementPtr | Opcode::AddrSpaceCast)
                && it.operands[1..].iter().all(|&it| self.is_zero(it));
            pointer = stays.then_some(it.operands[0])?;
        }
        pointer.as_global()
    }

    /// The target of an alias or an `ifunc`, past other aliases.
    pub fn aliased(&self, alias: GlobalId) -> Value {
        let next =
            |&target: &Value| self[target.as_global().filter(|&it| self[it].kind == GlobalKind::Alias)?].initializer;
        std::iter::successors(self[alias].initializer, next)
            .take(LONGEST_ALIAS_CHAIN)
            .last()
            .unwrap_or(Value::global(alias))
    }

    /// The type of a value that is not local to a function.
    #[inline]
    pub fn constant_type(&self, value: Value) -> Type {
        match value.kind() {
            ValueKind::Constant(index) => self.constants[index as usize].0,
            ValueKind::Global(global) => self[global].pointer_type,
            ValueKind::Block(_) | ValueKind::Local(_) => Type::LABEL,
        }
    }

    /// The size of an element, if constants of an array's or a vector's type can be [`Constant::Data`].
    pub fn data_element_size(&self, ty: Type) -> Option<usize> {
        let (TypeKind::Array(_, element) | TypeKind::Vector(_, element)) = *self.types.kind(ty) else { return None };
        let bits = self.types.bits(element);
        let is_number = self.types.is_integer(element) || self.types.is_float(element);
        (is_number && matches!(bits, 8 | 16 | 32 | 64)).then_some(bits as usize / 8)
    }
}

/// How a reader makes constants.
impl Module {
    /// For a constant that has only one form, and that fits its type.
    #[inline]
    pub(super) fn intern(&mut self, ty: Type, constant: Constant) -> Value {
        Value::constant(self.constants.insert_full((ty, constant)).0 as u32)
    }

    /// [`Constant::Zero`], [`Constant::Undef`] or [`Constant::Poison`].
    pub(super) fn uniform(&mut self, ty: Type, constant: Constant) -> Result<Value> {
        match self.types.kind(ty) {
            TypeKind::Void | TypeKind::Label | TypeKind::Metadata | TypeKind::Function(_) => {
                invalid!("no constant has the type {}", self.show_type(ty))
            }
            TypeKind::Integer(..=128) | TypeKind::Float(_) if constant == Constant::Zero => self.bits(ty, 0),
            _ => Ok(self.intern(ty, constant)),
        }
    }

    /// An integer or a float with these bits, as far as it has room for them, or a vector of such.
    #[inline]
    pub(super) fn bits(&mut self, ty: Type, bits: u128) -> Result<Value> {
        let width = match *self.types.kind(ty) {
            TypeKind::Integer(width @ ..=128) => width,
            TypeKind::Float(format) => format.bits(),
            TypeKind::Integer(_) => return self.wide_integer(ty, &[bits as u64, (bits >> 64) as u64], false),
            TypeKind::Vector(_, element) => return self.bits(element, bits).and_then(|it| self.splat(ty, it)),
            _ => return invalid!("a number cannot have the type {}", self.show_type(ty)),
        };
        let bits = bits & u128::MAX >> (128 - width);
        let number = [bits as u64, (bits >> 64) as u64];
        let slot = (ty.index() << 5).wrapping_add(number[0] as usize) % self.recent_numbers.len();
        let recent = self.recent_numbers[slot];
        if !matches!(self.constants.get_index(recent as usize), Some(&(its, Constant::Number(it))) if (its, it) == (ty, number))
        {
            self.recent_numbers[slot] = self.intern(ty, Constant::Number(number)).index();
        }
        Ok(Value::constant(self.recent_numbers[slot]))
    }

    /// An integer, or a vector of equal ones, from its low words. All bits above those are set if it is negative.
    pub(super) fn wide_integer(&mut self, ty: Type, words: &[u64], is_negative: bool) -> Result<Value> {
        let fill = if is_negative { u64::MAX } else { 0 };
        let word = |index: usize| words.get(index).copied().unwrap_or(fill);
        match *self.types.kind(ty) {
            TypeKind::Integer(..=128) => self.bits(ty, u128::from(word(1)) << 64 | u128::from(word(0))),
            TypeKind::Integer(width) if u64::from(width) > WIDEST_CONSTANT => {
                unknown!("a constant integer of over {WIDEST_CONSTANT} bits")
            }
            TypeKind::Integer(width) => {
                let all = (0..).flat_map(|index| word(index).to_le_bytes());
                let mut bytes: Vec<u8> = all.take(width.div_ceil(8) as usize).collect();
                if let Some(last) = bytes.last_mut() {
                    *last &= u8::MAX >> (width.wrapping_neg() % 8);
                }
                let is_zero = bytes.iter().all(|&byte| byte == 0);
                Ok(self.intern(ty, if is_zero { Constant::Zero } else { Constant::Data(bytes.into()) }))
            }
            TypeKind::Vector(_, element) => {
                self.wide_integer(element, words, is_negative).and_then(|element| self.splat(ty, element))
            }
            _ => invalid!("an integer cannot have the type {}", self.show_type(ty)),
        }
    }

    /// The index of an `extractvalue` or an `insertvalue`.
    pub(super) fn member_index(&mut self, index: u64) -> Result<Value> {
        if index > u32::MAX.into() {
            invalid!("the index {index} is too large")
        } else {
            self.bits(Type::I32, index.into())
        }
    }

    /// An array or a vector of numbers, from its bytes.
    pub(super) fn data(&mut self, ty: Type, bytes: Vec<u8>) -> Result<Value> {
        let size = self.data_element_size(ty);
        let Some(size) = size.filter(|size| self.types.length(ty) == Some(bytes.len().div_ceil(*size) as u64)) else {
            return invalid!("{} bytes are no constant of the type {}", bytes.len(), self.show_type(ty));
        };
        if bytes.iter().all(|&byte| byte == 0) {
            Ok(self.intern(ty, Constant::Zero))
        } else if self.types.lanes(ty).is_some() && bytes.chunks(size).all(|element| *element == bytes[..size]) {
            self.bits(ty, little_endian(&bytes[..size]))
        } else {
            Ok(self.intern(ty, Constant::Data(bytes.into())))
        }
    }

    /// An array, a vector or a struct, from its members.
    pub(super) fn aggregate(&mut self, ty: Type, members: &[Value]) -> Result<Value> {
        let fits = |(&member, index)| self.types.member(ty, index) == Some(self.constant_type(member));
        if self.types.length(ty) != Some(members.len() as u64) || !members.iter().zip(0..).all(fits) {
            return invalid!("the members of a constant are not those of its type, {}", self.show_type(ty));
        }
        let are_all = |constant| members.iter().all(|&member| self.constant(member) == Some(&constant));
        if members.iter().all(|&member| self.is_zero(member)) {
            Ok(self.intern(ty, Constant::Zero))
        } else if are_all(Constant::Undef) {
            Ok(self.intern(ty, Constant::Undef))
        } else if are_all(Constant::Poison) {
            Ok(self.intern(ty, Constant::Poison))
        } else if self.types.lanes(ty).is_some() && members.iter().all(|&member| member == members[0]) {
            self.splat(ty, members[0])
        } else if let Some(size) = self.data_element_size(ty)
            && members.iter().all(|&member| self.number(member).is_some())
        {
            let numbers = members.iter().filter_map(|&member| self.number(member));
            let bytes = numbers.flat_map(|number| number.to_le_bytes().into_iter().take(size)).collect();
            Ok(self.intern(ty, Constant::Data(bytes)))
        } else {
            Ok(self.intern(ty, Constant::Aggregate(members.into())))
        }
    }

    pub(super) fn splat(&mut self, ty: Type, element: Value) -> Result<Value> {
        if self.types.lanes(ty).is_none() || self.types.scalar(ty) != self.constant_type(element) {
            return invalid!("a splat's element is not that of its type, {}", self.show_type(ty));
        }
        let constant = match self.constant(element) {
            _ if self.is_zero(element) => Constant::Zero,
            Some(Constant::Undef) => Constant::Undef,
            Some(Constant::Poison) => Constant::Poison,
            _ => Constant::Splat(element),
        };
        Ok(self.intern(ty, constant))
    }

    /// Its operands' types are left to the checker.
    pub(super) fn expression(&mut self, instruction: Instruction, operands: &[Value]) -> Result<Value> {
        const MOST_NODES: u32 = 4096;
        // With typed pointers, there is such a cast wherever a global is used as something else.
        if let (Opcode::BitCast, &[operand]) = (instruction.opcode, operands)
            && self.constant_type(operand) == instruction.ty
        {
            return Ok(operand);
        }
        let (mut nodes, mut depth) = (1u32, 1);
        for &operand in operands {
            let (inner_nodes, inner_depth) = self.measure(operand);
            (nodes, depth) = (nodes.saturating_add(inner_nodes), depth.max(inner_depth + 1));
        }
        self.types.limits.check(Limit::Nesting, depth.into())?;
        if nodes > MOST_NODES {
            return unknown!("a constant expression of over {MOST_NODES} parts");
        }
        let expression = Expression { instruction, operands: operands.into(), nodes, depth };
        Ok(self.intern(instruction.ty, Constant::Expression(expression.into())))
    }

    /// The nodes and the depth of an expression's operand. No operator takes an array or a struct.
    fn measure(&self, operand: Value) -> (u32, u32) {
        let of_scalar = |value: Value| match self.constant(value) {
            Some(Constant::Expression(inner)) => (inner.nodes, inner.depth),
            _ => (1, 0),
        };
        match self.constant(operand) {
            Some(Constant::Splat(element)) => of_scalar(*element),
            Some(Constant::Aggregate(elements)) => {
                let all = elements.iter().map(|&element| of_scalar(element));
                all.fold((0, 0), |(nodes, depth), it| (it.0.saturating_add(nodes), depth.max(it.1)))
            }
            _ => of_scalar(operand),
        }
    }
}

/// The number in up to 16 bytes.
pub fn little_endian(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u128::from(byte))
}
