//! A module's types, each stored once, and where their parts lie in memory.
//!
//! Pointers have no pointee, so LLVM 14's `i8*` is read as `ptr`. A named struct is a type of its own, which may be
//! mentioned before it has a body. Sizes are therefore known only once a reader has called [`Types::lay_out`].

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{invalid, unknown};
use crate::error::Result;
use crate::limits::{Limit, Limits};

/// An index into [`Types`]. Equal types have equal indices.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct Type(u32);

#[allow(missing_docs)]
impl Type {
    pub const VOID: Type = Type(0);
    pub const LABEL: Type = Type(1);
    pub const METADATA: Type = Type(2);
    pub const TOKEN: Type = Type(3);
    pub const POINTER: Type = Type(4);
    pub const I1: Type = Type(5);
    pub const I8: Type = Type(6);
    pub const I16: Type = Type(7);
    pub const I32: Type = Type(8);
    pub const I64: Type = Type(9);

    /// For tables that have an entry for each type.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A floating-point format.
#[allow(missing_docs)]
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Float {
    Half,
    Brain,
    Single,
    Double,
    /// The x87's.
    Extended,
    Quadruple,
    /// PowerPC's pair of doubles.
    DoubleDouble,
}

impl Float {
    /// Each with its keyword, in the order of the variants.
    pub const ALL: [(Float, &str); 7] = [
        (Float::Half, "half"),
        (Float::Brain, "bfloat"),
        (Float::Single, "float"),
        (Float::Double, "double"),
        (Float::Extended, "x86_fp80"),
        (Float::Quadruple, "fp128"),
        (Float::DoubleDouble, "ppc_fp128"),
    ];

    /// Its width, without padding.
    pub fn bits(self) -> u32 {
        [16, 16, 32, 64, 80, 128, 128][self as usize]
    }
}

/// What a type is.
#[allow(missing_docs)]
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum TypeKind {
    Void,
    Label,
    Metadata,
    Token,
    /// Of so many bits.
    Integer(u32),
    Float(Float),
    /// Into an address space.
    Pointer(u32),
    Vector(u32, Type),
    Array(u64, Type),
    Struct {
        fields: Box<[Type]>,
        is_packed: bool,
    },
    /// A named struct that has no body.
    Opaque,
    Function(Signature),
}

/// The type of a function.
#[allow(missing_docs)]
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Signature {
    pub result: Type,
    pub parameters: Box<[Type]>,
    pub is_variadic: bool,
}

/// How a type lies in memory.
#[derive(Clone, Default)]
struct Layout {
    /// With the padding that it has in an array. It saturates.
    size: u64,
    /// Zero for a type that has no size.
    align: u64,
    offsets: Box<[u64]>,
    depth: u32,
}

struct Entry {
    kind: TypeKind,
    /// Of a named struct. It may be empty.
    name: Option<Box<[u8]>>,
    layout: Option<Layout>,
}

/// All types of a module.
pub struct Types {
    entries: Vec<Entry>,
    table: HashTable<Type>,
    hasher: RandomState,
    /// Every named struct has its body by now, so a new type is laid out at once.
    is_laid_out: bool,
    /// Of integers of over 64 bits, on which LLVM's versions differ.
    wide_align: u64,
    pub(super) limits: Limits,
}

impl Types {
    pub(super) fn new(limits: Limits) -> Types {
        use TypeKind::*;
        let common = [Void, Label, Metadata, Token, Pointer(0)].into_iter().chain([1, 8, 16, 32, 64].map(Integer));
        let mut entries = Vec::with_capacity(16);
        entries.extend(common.map(|kind| Entry { kind, name: None, layout: None }));
        let (table, hasher) = (HashTable::with_capacity(8), RandomState::default());
        Types { entries, table, hasher, is_laid_out: false, wide_align: 16, limits }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// What a type is.
    #[inline]
    pub fn kind(&self, ty: Type) -> &TypeKind {
        &self.entries[ty.index()].kind
    }

    /// The name of a named struct.
    pub fn name(&self, ty: Type) -> Option<&[u8]> {
        self.entries[ty.index()].name.as_deref()
    }

    #[inline]
    pub(super) fn integer(&mut self, bits: u64) -> Result<Type> {
        const WIDEST: u64 = 1 << 23;
        match bits {
            1 => Ok(Type::I1),
            8 => Ok(Type::I8),
            16 => Ok(Type::I16),
            32 => Ok(Type::I32),
            64 => Ok(Type::I64),
            2..=WIDEST => self.intern(TypeKind::Integer(bits as u32)),
            _ => invalid!("there is no integer type of {bits} bits"),
        }
    }

    pub(super) fn pointer(&mut self, address_space: u64) -> Result<Type> {
        match address_space {
            0 => Ok(Type::POINTER),
            1..0x100_0000 => self.intern(TypeKind::Pointer(address_space as u32)),
            _ => invalid!("there is no address space {address_space}"),
        }
    }

    pub(super) fn float(&mut self, format: Float) -> Result<Type> {
        self.intern(TypeKind::Float(format))
    }

    pub(super) fn vector(&mut self, length: u64, element: Type) -> Result<Type> {
        match (u32::try_from(length), self.kind(element)) {
            (Ok(length @ 1..), TypeKind::Integer(_) | TypeKind::Float(_) | TypeKind::Pointer(_)) => {
                self.intern(TypeKind::Vector(length, element))
            }
            _ => invalid!("a vector needs at least one element, which is an integer, a float or a pointer"),
        }
    }

    pub(super) fn array(&mut self, length: u64, element: Type) -> Result<Type> {
        self.require_members(&[element])?;
        self.intern(TypeKind::Array(length, element))
    }

    pub(super) fn structure(&mut self, fields: &[Type], is_packed: bool) -> Result<Type> {
        self.require_members(fields)?;
        self.intern(TypeKind::Struct { fields: fields.into(), is_packed })
    }

    pub(super) fn function(&mut self, result: Type, parameters: &[Type], is_variadic: bool) -> Result<Type> {
        if matches!(self.kind(result), TypeKind::Function(_) | TypeKind::Label | TypeKind::Metadata) {
            return invalid!("a function cannot return a function, a label or metadata");
        }
        for &parameter in parameters {
            match self.kind(parameter) {
                TypeKind::Void | TypeKind::Function(_) => return invalid!("a parameter cannot be void or a function"),
                TypeKind::Label => return unknown!("a parameter that is a label"),
                _ => {}
            }
        }
        self.intern(TypeKind::Function(Signature { result, parameters: parameters.into(), is_variadic }))
    }

    /// A new struct, which is opaque until it is given a body.
    pub(super) fn named(&mut self, name: &[u8]) -> Type {
        let layout = self.is_laid_out.then(Layout::default);
        self.entries.push(Entry { kind: TypeKind::Opaque, name: Some(name.into()), layout });
        Type(self.entries.len() as u32 - 1)
    }

    pub(super) fn rename(&mut self, named: Type, name: &[u8]) {
        self.entries[named.index()].name = Some(name.into());
    }

    pub(super) fn set_body(&mut self, named: Type, fields: &[Type], is_packed: bool) -> Result<()> {
        self.require_members(fields)?;
        let entry = &mut self.entries[named.index()];
        (entry.kind, entry.layout) = (TypeKind::Struct { fields: fields.into(), is_packed }, None);
        if self.is_laid_out { self.compute(named, 0).map(drop) } else { Ok(()) }
    }

    /// For a file's next module, whose structs may again come in any order.
    pub(super) fn reopen(&mut self) {
        self.is_laid_out = false;
    }

    /// Works out the sizes of all types so far, and from now on those of new ones.
    pub(super) fn lay_out(&mut self, wide_align: u64) -> Result<()> {
        (self.is_laid_out, self.wide_align) = (true, wide_align);
        (0..self.entries.len() as u32).try_for_each(|index| self.compute(Type(index), 0).map(drop))
    }

    fn require_members(&self, members: &[Type]) -> Result<()> {
        use TypeKind::*;
        if members.iter().any(|&it| matches!(self.kind(it), Void | Label | Metadata | Token | Function(_))) {
            return invalid!("an array or a struct cannot hold void, a label, metadata, a token or a function");
        }
        Ok(())
    }

    fn intern(&mut self, kind: TypeKind) -> Result<Type> {
        let Types { entries, table, hasher, .. } = self;
        let hash = hasher.hash_one(&kind);
        if let Some(&known) = table.find(hash, |it| entries[it.index()].kind == kind) {
            return Ok(known);
        }
        let new = Type(entries.len() as u32);
        entries.push(Entry { kind, name: None, layout: None });
        table.insert_unique(hash, new, |it| hasher.hash_one(&entries[it.index()].kind));
        if self.is_laid_out {
            self.compute(new, 0)?;
        }
        Ok(new)
    }

    /// Gives the size, the alignment and the depth.
    fn compute(&mut self, ty: Type, outer_depth: u64) -> Result<(u64, u64, u32)> {
        if let Some(Layout { size, align, depth, .. }) = self.entries[ty.index()].layout {
            return Ok((size, align, depth));
        }
        // Only a cycle makes a path longer than there are types.
        if outer_depth > self.entries.len() as u64 {
            return invalid!("a struct cannot hold itself");
        }
        self.limits.check(Limit::Nesting, outer_depth)?;
        let padded = |size: u64, align: u64| size.checked_next_multiple_of(align.max(1)).unwrap_or(u64::MAX);
        let bytes = self.bits(ty).div_ceil(8);
        let plain = |align: u64| Layout { size: padded(bytes, align), align, ..Layout::default() };
        let layout = match *self.kind(ty) {
            TypeKind::Integer(65..) => plain(self.wide_align),
            TypeKind::Integer(_) | TypeKind::Float(_) | TypeKind::Pointer(_) | TypeKind::Vector(..) => {
                plain(bytes.next_power_of_two())
            }
            TypeKind::Array(length, element) => {
                let (size, align, depth) = self.compute(element, outer_depth + 1)?;
                Layout { size: size.saturating_mul(length), align, depth: depth + 1, ..Layout::default() }
            }
            TypeKind::Struct { ref fields, is_packed } => {
                let (fields, mut whole) = (fields.clone(), Layout { align: 1, ..Layout::default() });
                let (mut offsets, mut is_sized) = (Vec::with_capacity(fields.len()), true);
                for field in fields {
                    let (size, align, depth) = self.compute(field, outer_depth + 1)?;
                    is_sized &= align != 0;
                    let align = if is_packed { 1 } else { align };
                    let offset = padded(whole.size, align);
                    offsets.push(offset);
                    whole.size = offset.saturating_add(size);
                    whole.align = whole.align.max(align);
                    whole.depth = whole.depth.max(depth + 1);
                }
                let (size, align) = (padded(whole.size, whole.align), if is_sized { whole.align } else { 0 });
                Layout { size, align, offsets: offsets.into(), ..whole }
            }
            _ => Layout::default(),
        };
        self.limits.check(Limit::Nesting, layout.depth.into())?;
        let result = (layout.size, layout.align, layout.depth);
        self.entries[ty.index()].layout = Some(layout);
        Ok(result)
    }
}

/// Questions about a type.
impl Types {
    /// Whether it can be in memory.
    #[inline]
    pub fn is_sized(&self, ty: Type) -> bool {
        self.align(ty) != 0
    }

    /// In bytes, with the padding that it has in an array.
    #[inline]
    pub fn size(&self, ty: Type) -> u64 {
        self.entries[ty.index()].layout.as_ref().map_or(0, |layout| layout.size)
    }

    /// What the ABI asks for.
    #[inline]
    pub fn align(&self, ty: Type) -> u64 {
        self.entries[ty.index()].layout.as_ref().map_or(0, |layout| layout.align)
    }

    /// What a variable gets that asks for none.
    pub fn preferred_align(&self, mut ty: Type) -> u64 {
        while let TypeKind::Array(_, element) = *self.kind(ty) {
            ty = element;
        }
        self.align(ty).max(if matches!(self.kind(ty), TypeKind::Struct { .. }) { 8 } else { 1 })
    }

    /// Of the fields of a struct.
    #[inline]
    pub fn offsets(&self, ty: Type) -> &[u64] {
        self.entries[ty.index()].layout.as_ref().map_or(&[], |layout| &layout.offsets)
    }

    /// The width of a scalar or a vector. It is zero for any other type.
    pub fn bits(&self, ty: Type) -> u64 {
        match *self.kind(ty) {
            TypeKind::Integer(bits) => bits.into(),
            TypeKind::Float(format) => format.bits().into(),
            // x86-64 has two address spaces for Windows' 32-bit pointers.
            TypeKind::Pointer(270 | 271) => 32,
            TypeKind::Pointer(_) => 64,
            TypeKind::Vector(length, element) => u64::from(length) * self.bits(element),
            _ => 0,
        }
    }

    /// The length, if it is a vector.
    #[inline]
    pub fn lanes(&self, ty: Type) -> Option<u32> {
        if let TypeKind::Vector(length, _) = *self.kind(ty) { Some(length) } else { None }
    }

    /// The element of a vector, or else the type itself.
    #[inline]
    pub fn scalar(&self, ty: Type) -> Type {
        if let TypeKind::Vector(_, element) = *self.kind(ty) { element } else { ty }
    }

    /// Whether it is an integer.
    #[inline]
    pub fn is_integer(&self, ty: Type) -> bool {
        matches!(self.kind(ty), TypeKind::Integer(_))
    }

    /// Whether it is a float.
    #[inline]
    pub fn is_float(&self, ty: Type) -> bool {
        matches!(self.kind(ty), TypeKind::Float(_))
    }

    /// Whether it is a pointer.
    #[inline]
    pub fn is_pointer(&self, ty: Type) -> bool {
        ty == Type::POINTER || matches!(self.kind(ty), TypeKind::Pointer(_))
    }

    /// Whether it is an array or a struct.
    pub fn is_aggregate(&self, ty: Type) -> bool {
        matches!(self.kind(ty), TypeKind::Array(..) | TypeKind::Struct { .. })
    }

    /// Its signature, if it is a function's type.
    #[inline]
    pub fn signature(&self, ty: Type) -> Option<&Signature> {
        if let TypeKind::Function(signature) = self.kind(ty) { Some(signature) } else { None }
    }

    /// How many members a vector, an array or a struct has.
    pub fn length(&self, ty: Type) -> Option<u64> {
        match self.kind(ty) {
            TypeKind::Vector(length, _) => Some((*length).into()),
            TypeKind::Array(length, _) => Some(*length),
            TypeKind::Struct { fields, .. } => Some(fields.len() as u64),
            _ => None,
        }
    }

    /// The type of one of those.
    #[inline]
    pub fn member(&self, ty: Type, index: u64) -> Option<Type> {
        match self.kind(ty) {
            TypeKind::Vector(length, element) => (index < u64::from(*length)).then_some(*element),
            TypeKind::Array(length, element) => (index < *length).then_some(*element),
            TypeKind::Struct { fields, .. } => fields.get(usize::try_from(index).ok()?).copied(),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layouts_are_those_of_c() {
        #[repr(C)]
        struct Mixed(u8, u128, [u16; 3], f64);
        let mut types = Types::new(Limits::default());
        let (wide, shorts) = (types.integer(128).unwrap(), types.array(3, Type::I16).unwrap());
        let fields = [Type::I8, wide, shorts, types.float(Float::Double).unwrap()];
        let (outer, inner) = (types.named(b"outer"), types.named(b"inner"));
        types.set_body(outer, &[inner, Type::I8], true).unwrap();
        types.set_body(inner, &fields, false).unwrap();
        types.lay_out(16).unwrap();
        let offsets =
            [0, std::mem::offset_of!(Mixed, 1), std::mem::offset_of!(Mixed, 2), std::mem::offset_of!(Mixed, 3)];
        assert_eq!(types.offsets(inner), offsets.map(|it| it as u64));
        assert_eq!((types.size(inner), types.align(inner)), (size_of::<Mixed>() as u64, align_of::<Mixed>() as u64));
        assert_eq!((types.size(outer), types.align(outer)), (size_of::<Mixed>() as u64 + 1, 1));
    }

    #[test]
    fn a_struct_that_holds_itself_is_refused() {
        let mut types = Types::new(Limits::default());
        let named = types.named(b"loop");
        types.set_body(named, &[named, named], false).unwrap();
        assert!(types.lay_out(16).is_err());
    }
}
