//! Vectors in registers.
//!
//! The rest of the translator sees a vector as a lane for each element. The instructions here see a [`Vector`] of
//! `lower/vectors/`. A value is kept in the form that it was made in, and gets the other where that is asked for. So
//! whatever has no good way here gives `None`, and is done lane by lane. An error gives `None` too, and comes up again there.

mod idioms;
mod instructions;
mod interleaving;
mod intrinsics;
mod masked;
mod sums;

use smallvec::SmallVec;

use super::shapes::Shape;
use super::{Lanes, Translator};
use crate::compile::baseline::lir::{Inst, Operand};
use crate::compile::baseline::lower::vectors::{Range, Sign, Vector};
use crate::compile::baseline::lower::{Scalar, Value, ZERO, ones};
use crate::compile::baseline::{Result, refuse};
use crate::ir::{self, Constant, Operation, Type};

/// [`Lanes`] from here on are positions in [`Vectors::kept`].
pub const FIRST_VECTOR: Lanes = 1 << 31;

const BOOLEAN: Scalar = Scalar::Integer(1);

/// Those of one function.
#[derive(Default)]
pub struct Vectors {
    kept: Vec<Vector>,
    /// By local value, once it has been asked for. See `sums.rs`.
    are_observed: Vec<bool>,
    /// How many of `kept` came before the last counted loop. Their ranges do not count.
    passed: usize,
    fields: Option<interleaving::Fields>,
}

impl Vectors {
    pub fn clear(&mut self) {
        self.kept.clear();
        self.are_observed.clear();
        (self.passed, self.fields) = (0, None);
    }

    /// At the head of a counted loop. Knowing its range could make a vector dead that a continuation goes on to use.
    pub fn forget_ranges(&mut self) {
        self.passed = self.kept.len();
    }
}

impl Translator<'_, '_> {
    /// Whether the result or the first operand is a vector.
    #[inline(always)]
    pub(super) fn is_on_vectors(&self, it: Operation) -> bool {
        let is_vector = |ty| ty > Type::I64 && self.module.types.lanes(ty).is_some();
        is_vector(it.ty) || it.operands.first().is_some_and(|&first| is_vector(self.type_of(first)))
    }

    /// Of a type that can be in registers.
    fn vector_shape(&mut self, ty: Type) -> Option<Shape> {
        self.shape_of_type(ty).ok().filter(|shape| shape.fits_vector_registers)
    }

    fn is_mask(&self, value: ir::Value) -> bool {
        self.module.types.scalar(self.type_of(value)) == Type::I1
    }

    /// What its elements are in registers, unless a comparison has made it.
    fn element_for(&self, shape: Shape) -> Scalar {
        if shape.scalar == BOOLEAN {
            Scalar::Integer(self.builder.usual_mask_bits(shape.length as usize))
        } else {
            shape.scalar
        }
    }

    pub(super) fn keep_vector(&mut self, vector: Vector) -> Lanes {
        self.vectors.kept.push(vector);
        FIRST_VECTOR + self.vectors.kept.len() as Lanes - 1
    }

    pub(super) fn kept_vector(&self, lanes: Lanes) -> Option<&Vector> {
        self.vectors.kept.get(lanes.checked_sub(FIRST_VECTOR)? as usize)
    }

    /// A value in registers.
    pub(super) fn vector(&mut self, value: ir::Value) -> Option<Vector> {
        if value.is_local()
            && let Some(vector) = self.kept_vector(self.values[value.index() as usize])
        {
            if (self.values[value.index() as usize] - FIRST_VECTOR) as usize >= self.vectors.passed {
                return Some(vector.clone());
            }
            // A continuation reads one bit for each `i1`, so to it even a dead mask is a mask. Wider elements are anything.
            let range = if self.is_mask(value) { Range::MASK } else { Range::of(vector.bits(), Sign::Signed) };
            return Some(vector.clone().within(range));
        }
        let shape = self.vector_shape(self.type_of(value))?;
        self.plain_constant(shape, value)
            .or_else(|| self.value(value).ok().map(|lanes| self.put_together(shape, lanes)))
    }

    fn vectors<const N: usize>(&mut self, it: Operation) -> Option<[Vector; N]> {
        let mut all = std::array::from_fn(|_| Vector::new(BOOLEAN, 0, SmallVec::new()));
        for (vector, &operand) in all.iter_mut().zip(it.operands) {
            *vector = self.vector(operand)?;
        }
        Some(all)
    }

    /// An undefined element is made equal to another, which may leave them all equal.
    fn plain_constant(&mut self, shape: Shape, value: ir::Value) -> Option<Vector> {
        let (module, count) = (self.module, shape.length as usize);
        let mut numbers: SmallVec<[u64; 32]> = match module.constant(value)? {
            Constant::Zero | Constant::Undef | Constant::Poison => SmallVec::from_elem(0, count),
            &Constant::Splat(element) => SmallVec::from_elem(module.number(element)? as u64, count),
            Constant::Data(bytes) => bytes.chunks(bytes.len() / count).map(|it| ir::little_endian(it) as u64).collect(),
            Constant::Aggregate(members) => {
                let filler = members.iter().find_map(|&member| module.number(member));
                let number = |&member| if module.is_undefined(member) { filler } else { module.number(member) };
                members.iter().map(|member| Some(number(member)? as u64)).collect::<Option<_>>()?
            }
            _ => return None,
        };
        let element = self.element_for(shape);
        if shape.scalar == BOOLEAN {
            numbers.iter_mut().for_each(|number| *number *= ones(element.bits()) as u64);
        }
        Some(self.builder.constant_vector(element, &numbers))
    }

    fn put_together(&mut self, shape: Shape, lanes: Lanes) -> Vector {
        let elements: SmallVec<[_; 32]> = (0..shape.length).map(|lane| self.lane(lanes, lane).low).collect();
        if shape.scalar == BOOLEAN {
            self.builder.assemble_mask(self.element_for(shape).bits(), &elements)
        } else {
            self.builder.assemble(shape.scalar, &elements)
        }
    }

    /// Puts a result that was made lane by lane into registers, here and not at each use.
    pub(super) fn settle(&mut self, ty: Type, lanes: Lanes) -> Lanes {
        match self.vector_shape(ty) {
            Some(shape) if lanes < FIRST_VECTOR => {
                let vector = self.put_together(shape, lanes);
                self.keep_vector(vector)
            }
            _ => lanes,
        }
    }

    /// The elements of a value of some type, whichever form it is kept in.
    #[inline(never)]
    pub(super) fn take_apart(&mut self, ty: Type, lanes: Lanes) -> Lanes {
        let Some(vector) = self.kept_vector(lanes).cloned() else { return lanes };
        let is_mask = self.module.types.scalar(ty) == Type::I1;
        self.each_lane(vector.count as u32, |this, lane| {
            let element = this.builder.element_of(&vector, lane as usize);
            if is_mask { this.builder.mask(element, 1) } else { element }.into()
        })
    }

    /// A vector of up to 32 bytes in one register, or the low word of a scalar.
    pub(super) fn register(&mut self, value: ir::Value) -> Result<Operand> {
        match self.vector(value) {
            Some(vector) => Ok(self.builder.register_of(&vector, 0, vector.count)),
            None => Ok(self.scalar(value)?.low),
        }
    }

    /// The reverse, for a vector.
    pub(super) fn keep_register(&mut self, ty: Type, register: Operand) -> Result<Lanes> {
        let Shape { scalar, length, .. } = self.shape_of_type(ty)?;
        let vector = self.builder.vector_in(scalar, length as usize, &[register], length as usize);
        Ok(self.keep_vector(vector))
    }

    /// For a phi or a promoted `alloca`.
    #[inline(never)]
    pub(super) fn vector_variables(&mut self, shape: Shape) -> Lanes {
        let variables = self.builder.vector_variables(self.element_for(shape), shape.length as usize);
        self.keep_vector(if shape.scalar == BOOLEAN { variables.within(Range::MASK) } else { variables })
    }

    /// A lane for each piece, and how many those are.
    #[inline(never)]
    pub(super) fn pieces_as_lanes(&mut self, vector: Lanes) -> (Lanes, u32) {
        let (first, pieces) = (self.lanes.len() as Lanes, &self.vectors.kept[(vector - FIRST_VECTOR) as usize].pieces);
        self.lanes.extend(pieces.iter().map(|&piece| Value::from(piece)));
        (first, pieces.len() as u32)
    }

    /// What the pieces of some variables are to get from a value.
    #[inline(never)]
    pub(super) fn pieces_for(&mut self, variables: Lanes, value: ir::Value) -> Result<Lanes> {
        let bits = self.vectors.kept[(variables - FIRST_VECTOR) as usize].bits();
        let Some(vector) = self.vector(value).and_then(|vector| self.builder.resize_mask(&vector, bits)) else {
            return self.value(value).and_then(|_| refuse("a vector that fits no register"));
        };
        let kept = self.keep_vector(vector);
        Ok(self.pieces_as_lanes(kept).0)
    }

    #[inline(never)]
    pub(super) fn copy_vector(&mut self, variables: Lanes) -> Lanes {
        let mut vector = self.vectors.kept[(variables - FIRST_VECTOR) as usize].clone();
        vector.pieces.iter_mut().for_each(|piece| *piece = self.builder.copy(*piece));
        self.keep_vector(vector)
    }

    #[inline(never)]
    pub(super) fn load_vector(&mut self, it: Operation, pointer: Operand) -> Option<Lanes> {
        let shape = self.vector_shape(it.ty)?;
        let count = shape.length as usize;
        let vector = if shape.scalar == BOOLEAN {
            let words = self.builder.load_words(pointer, count.div_ceil(8) as u64);
            self.builder.mask_from_bits(count, &words)?
        } else {
            self.builder.load_vector(shape.scalar, count, pointer)
        };
        if it.is_volatile {
            vector.pieces.iter().for_each(|&piece| self.builder.push(Inst::Keep(piece)));
        }
        Some(self.keep_vector(vector))
    }

    #[inline(never)]
    pub(super) fn store_vector(&mut self, it: Operation, pointer: Operand) -> Option<()> {
        let (value, vector) = (it.operands[0], self.vector(it.operands[0])?);
        if self.is_mask(value) {
            let words = self.builder.mask_to_bits(&vector)?;
            self.builder.store_words(pointer, vector.count.div_ceil(8) as u64, &words);
        } else if it.is_volatile {
            self.builder.store_vector(&vector, pointer);
            self.builder.push(Inst::Keep(ZERO));
        } else if self.store_fields(value, &vector, pointer).is_none() {
            self.builder.store_vector(&vector, pointer);
        }
        Some(())
    }
}
