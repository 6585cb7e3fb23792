//! Types as lists of scalars, the *lanes* of a value.

use crate::compile::baseline::lower::{POINTER, Scalar};
use crate::compile::baseline::target::Architecture;
use crate::compile::baseline::{Result, refuse};
use crate::ir::{Float, Module, Type, TypeKind, Value};

/// Each lane costs instructions of its own, so larger values are left to LLVM.
const MOST_LANES: usize = 1024;

/// An integer of over 128 bits has a lane for each 64. See `wide.rs`.
const WIDEST_INTEGER: u32 = 4096;

#[derive(Clone, Copy)]
pub struct Lane {
    pub scalar: Scalar,
    /// If it begins a vector, the elements of that; else zero.
    pub vector_length: u16,
    /// It is the first limb of an integer of over 128 bits.
    pub begins_wide: bool,
    /// In memory. The elements of a packed vector have that of the vector.
    pub offset: u32,
}

/// The lanes of a type.
#[derive(Clone, Copy)]
pub struct Shape {
    first: u32,
    pub length: u32,
    /// The first lane's, which for a scalar or a vector is that of all, unless the lanes are limbs.
    pub scalar: Scalar,
    /// A vector whose elements lie bit against bit in memory, so that they have no offsets.
    pub is_packed: bool,
    pub is_aggregate: bool,
    pub is_array: bool,
    /// A vector of several elements that are booleans, or of a size that registers have.
    pub fits_vector_registers: bool,
}

impl Shape {
    #[inline]
    pub fn is_scalar(self) -> bool {
        self.length == 1 && !self.is_packed && !self.is_aggregate
    }
}

/// Those that have been asked for.
pub struct Shapes {
    architecture: Architecture,
    /// By type.
    known: Vec<Option<Shape>>,
    lanes: Vec<Lane>,
}

impl Shapes {
    pub fn new(architecture: Architecture) -> Shapes {
        Shapes { architecture, known: Vec::new(), lanes: Vec::new() }
    }

    #[inline(always)]
    pub fn of(&mut self, module: &Module, ty: Type) -> Result<Shape> {
        if let Some(&Some(shape)) = self.known.get(ty.index()) { Ok(shape) } else { self.learn(module, ty) }
    }

    #[inline]
    pub fn lane(&self, shape: Shape, index: u32) -> Lane {
        self.lanes[(shape.first + index) as usize]
    }

    /// The first lane of a part of an aggregate.
    pub fn first_lane(&mut self, module: &Module, mut ty: Type, indices: &[Value]) -> Result<u32> {
        let (whole, mut offset) = (self.of(module, ty)?, 0);
        for index in indices.iter().filter_map(|&index| module.number(index)) {
            let member = module.types.member(ty, index as u64).unwrap_or(Type::VOID);
            let of_field = module.types.offsets(ty).get(index as usize).copied();
            offset += of_field.unwrap_or_else(|| index as u64 * module.types.size(member));
            ty = member;
        }
        let lanes = &self.lanes[whole.first as usize..][..whole.length as usize];
        Ok(lanes.partition_point(|lane| u64::from(lane.offset) < offset) as u32)
    }

    #[inline(never)]
    fn learn(&mut self, module: &Module, ty: Type) -> Result<Shape> {
        let first = self.lanes.len();
        let is_packed = module.types.lanes(ty).is_some() && is_packed(module, ty)?;
        // An offset has 32 bits.
        if module.types.size(ty) > u32::MAX.into() {
            return refuse_size();
        } else if ty != Type::VOID {
            self.flatten(module, ty, 0, first, true)?;
        }
        let (scalar, length) = (self.lanes.get(first).map_or(POINTER, |lane| lane.scalar), self.lanes.len() - first);
        let is_aggregate = module.types.is_aggregate(ty);
        let fits_vector_registers =
            module.types.lanes(ty) > Some(1) && (!is_packed || module.types.scalar(ty) == Type::I1);
        let shape = Shape {
            first: first as u32,
            length: length as u32,
            scalar,
            is_packed,
            is_aggregate,
            is_array: matches!(module.types.kind(ty), TypeKind::Array(..)),
            fits_vector_registers,
        };
        self.known.resize(self.known.len().max(ty.index() + 16), None);
        Ok(*self.known[ty.index()].insert(shape))
    }

    fn flatten(&mut self, module: &Module, ty: Type, offset: u64, first: usize, is_whole: bool) -> Result<()> {
        let (types, start, has_extended) = (&module.types, self.lanes.len(), self.architecture.has_extended);
        let mut repeat = |count: u64, element| {
            (0..count)
                .try_for_each(|index| self.flatten(module, element, offset + index * types.size(element), first, false))
        };
        match *types.kind(ty) {
            _ if !types.is_sized(ty) => return refuse_type(module, ty),
            _ if types.size(ty) == 0 => {}
            TypeKind::Float(Float::Extended) if !has_extended => return refuse_type(module, ty),
            TypeKind::Array(length, element) => repeat(length, element)?,
            TypeKind::Vector(_, element) if !is_whole && types.bits(element) > 128 => return refuse_type(module, ty),
            TypeKind::Vector(length, element) => {
                repeat(length.into(), element)?;
                self.lanes[start].vector_length = length as u16;
                if is_packed(module, ty)? {
                    self.lanes[start..].iter_mut().for_each(|lane| lane.offset = offset as u32);
                }
            }
            TypeKind::Struct { ref fields, .. } => {
                for (&field, inner) in fields.iter().zip(types.offsets(ty)) {
                    self.flatten(module, field, offset + inner, first, false)?;
                }
            }
            _ if start - first >= MOST_LANES => return refuse_size(),
            TypeKind::Integer(bits @ 129..=WIDEST_INTEGER) => {
                self.lanes.extend((0..bits).step_by(64).map(|low| Lane {
                    scalar: Scalar::Integer((bits - low).min(64) as u8),
                    vector_length: 0,
                    begins_wide: low == 0,
                    offset: offset as u32 + low / 8,
                }))
            }
            _ => {
                let (scalar, offset) = (scalar_of(module, ty)?, offset as u32);
                self.lanes.push(Lane { scalar, vector_length: 0, begins_wide: false, offset });
            }
        }
        Ok(())
    }
}

/// Of a vector.
pub fn is_packed(module: &Module, vector: Type) -> Result<bool> {
    let element = module.types.scalar(vector);
    Ok(module.types.bits(element) > 128 || !matches!(scalar_of(module, element)?.bits(), 8 | 16 | 32 | 64))
}

pub fn scalar_of(module: &Module, ty: Type) -> Result<Scalar> {
    match *module.types.kind(ty) {
        TypeKind::Integer(bits @ ..=128) => Ok(Scalar::Integer(bits as u8)),
        TypeKind::Pointer(0) => Ok(POINTER),
        TypeKind::Float(Float::Half) => Ok(Scalar::Half),
        TypeKind::Float(Float::Brain) => Ok(Scalar::Brain),
        TypeKind::Float(Float::Single) => Ok(Scalar::Float),
        TypeKind::Float(Float::Double) => Ok(Scalar::Double),
        TypeKind::Float(Float::Extended) => Ok(Scalar::Extended),
        TypeKind::Float(Float::Quadruple) => Ok(Scalar::Quadruple),
        _ => refuse_type(module, ty),
    }
}

fn refuse_type<T>(module: &Module, ty: Type) -> Result<T> {
    refuse(format_args!("the type {}", module.show_type(ty)))
}

fn refuse_size<T>() -> Result<T> {
    refuse(format_args!("a value of over {MOST_LANES} scalars"))
}
