//! LLVM's types as lists of scalars, the *lanes* of a value.

use hashbrown::HashMap;

use super::llvm::{Layout, Type, type_kind};
use crate::compile::baseline::lower::{POINTER, Scalar};
use crate::compile::baseline::{Result, refuse};

/// Each lane costs instructions of its own, so larger values are left to LLVM.
const MOST_LANES: usize = 1024;

#[derive(Clone, Copy)]
pub struct Lane {
    pub scalar: Scalar,
    /// If it begins a vector, the elements of that; else zero.
    pub vector_length: u16,
    /// In memory.
    pub offset: u32,
}

/// The lanes of a type.
#[derive(Clone, Copy)]
pub struct Shape {
    first: u32,
    pub length: u32,
    /// The first lane's, which for a scalar or a vector is that of all.
    pub scalar: Scalar,
    /// A vector whose elements lie bit against bit in memory, so that they have no offsets.
    pub is_packed: bool,
    pub is_aggregate: bool,
}

pub struct Types {
    pub layout: Layout,
    shapes: HashMap<Type, Shape>,
    lanes: Vec<Lane>,
}

impl Types {
    pub fn new(layout: Layout) -> Types {
        Types { layout, shapes: HashMap::with_capacity(14), lanes: Vec::with_capacity(16) }
    }

    #[inline]
    pub fn shape(&mut self, kind: Type) -> Result<Shape> {
        self.shapes.get(&kind).copied().map_or_else(|| self.learn(kind), Ok)
    }

    #[inline]
    pub fn lane(&self, shape: Shape, index: u32) -> Lane {
        self.lanes[(shape.first + index) as usize]
    }

    /// The first lane of a part of an aggregate.
    pub fn first_lane(&mut self, mut kind: Type, indices: &[u32]) -> Result<u32> {
        let mut first = 0;
        for &index in indices {
            if kind.kind() == type_kind::STRUCT {
                for earlier in 0..index {
                    first += self.shape(kind.field(earlier))?.length;
                }
                kind = kind.field(index);
            } else {
                kind = kind.element();
                first += index * self.shape(kind)?.length;
            }
        }
        Ok(first)
    }

    #[inline(never)]
    fn learn(&mut self, kind: Type) -> Result<Shape> {
        let first = self.lanes.len();
        let is_packed = kind.kind() == type_kind::VECTOR && is_packed(kind)?;
        self.flatten(kind, 0, first, is_packed)?;
        let scalar = self.lanes.get(first).map_or(POINTER, |lane| lane.scalar);
        let is_aggregate = matches!(kind.kind(), type_kind::ARRAY | type_kind::STRUCT);
        let shape =
            Shape { first: first as u32, length: (self.lanes.len() - first) as u32, scalar, is_packed, is_aggregate };
        self.shapes.insert(kind, shape);
        Ok(shape)
    }

    fn flatten(&mut self, kind: Type, offset: u64, first: usize, may_be_packed: bool) -> Result<()> {
        let (layout, start) = (self.layout, self.lanes.len());
        let mut repeat = |count: u32| {
            let step = layout.size_of(kind.element());
            let count = if step == 0 { 0 } else { count.into() };
            (0..count).try_for_each(|index: u64| self.flatten(kind.element(), offset + index * step, first, false))
        };
        match sized(kind)?.kind() {
            type_kind::VOID => {}
            type_kind::ARRAY => repeat(kind.array_length())?,
            type_kind::VECTOR if !may_be_packed && is_packed(kind)? => return refuse_type(kind),
            type_kind::VECTOR => {
                repeat(kind.vector_length())?;
                self.lanes[start].vector_length = kind.vector_length() as u16;
            }
            type_kind::STRUCT => {
                for index in 0..kind.field_count() {
                    self.flatten(kind.field(index), offset + layout.offset_of(kind, index), first, false)?;
                }
            }
            _ if start - first == MOST_LANES => return refuse(format_args!("a value of over {MOST_LANES} scalars")),
            _ => self.lanes.push(Lane { scalar: scalar_of(kind)?, vector_length: 0, offset: offset as u32 }),
        }
        Ok(())
    }
}

/// Of a vector.
pub fn is_packed(kind: Type) -> Result<bool> {
    Ok(!matches!(scalar_of(kind.element())?.bits(), 8 | 16 | 32 | 64))
}

pub fn scalar_of(kind: Type) -> Result<Scalar> {
    match kind.kind() {
        type_kind::INTEGER if kind.integer_bits() <= 128 => Ok(Scalar::Integer(kind.integer_bits() as u8)),
        type_kind::POINTER if kind.address_space() == 0 => Ok(POINTER),
        type_kind::FLOAT => Ok(Scalar::Float),
        type_kind::DOUBLE => Ok(Scalar::Double),
        type_kind::X86_FP80 => Ok(Scalar::Extended),
        _ => refuse_type(kind),
    }
}

fn refuse_type<T>(kind: Type) -> Result<T> {
    refuse(format_args!("the type {}", kind.describe()))
}

/// The type, if it has a size that LLVM can be asked for.
pub fn sized(kind: Type) -> Result<Type> {
    if kind.is_scalable() { refuse_type(kind) } else { Ok(kind) }
}
