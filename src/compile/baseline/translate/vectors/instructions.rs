//! The instructions on vectors.

use smallvec::SmallVec;

use super::super::instructions::predicate;
use super::super::shapes::Shape;
use super::{BOOLEAN, Lanes, Translator};
use crate::compile::baseline::Result;
use crate::compile::baseline::lir::Operand::Constant;
use crate::compile::baseline::lir::Relation;
use crate::compile::baseline::lower::vectors::{Direction, Packed, Range, Sign, Vector};
use crate::compile::baseline::lower::{POINTER, Scalar, ZERO};
use crate::ir::{self, Opcode, Operation, TypeKind};

impl Translator<'_, '_> {
    /// For an instruction whose result or first operand is a vector of any kind.
    #[inline(never)]
    pub(in super::super) fn vector_instruction(&mut self, it: Operation) -> Result<Lanes> {
        let in_registers = match it.opcode {
            Opcode::BitCast => self.bitcast_vector(it),
            Opcode::ExtractElement => self.extract_element(it),
            _ => self
                .vector_shape(it.ty)
                .and_then(|shape| self.computed(it, shape))
                .map(|vector| self.keep_vector(vector)),
        };
        in_registers.map_or_else(|| self.lane_by_lane(it).map(|lanes| self.settle(it.ty, lanes)), Ok)
    }

    fn computed(&mut self, it: Operation, shape: Shape) -> Option<Vector> {
        use Opcode::*;
        match it.opcode {
            Add => {
                let [x, y] = [0, 1].map(|index| self.summed_term(it.operands[index]));
                if x.is_none() && y.is_none() {
                    return self.on_integers(it, Packed::Add);
                }
                let (x, y) = (x.or_else(|| self.vector(it.operands[0]))?, y.or_else(|| self.vector(it.operands[1]))?);
                self.builder.vector_operation(Packed::Add, [&x, &y])
            }
            Sub => self.on_integers(it, Packed::Subtract),
            Xor => self.on_integers(it, Packed::Xor),
            Mul => self.on_integers(it, Packed::Multiply),
            And => self.on_integers(it, Packed::And),
            Or => self.on_integers(it, Packed::Or),
            Shl => self.shift_vector(it, Direction::Left),
            LShr => self.shift_vector(it, Direction::Right),
            AShr => self.shift_vector(it, Direction::SignedRight),
            UDiv | SDiv | URem | SRem => self.divide_vector(it),
            FAdd => self.on_floats(it, Packed::Add),
            FSub => self.on_floats(it, Packed::Subtract),
            FMul => self.on_floats(it, Packed::Multiply),
            FDiv => self.on_floats(it, Packed::Divide),
            FNeg => self
                .vectors(it)
                .and_then(|[x]| self.builder.each_piece([&x], |b, format, [x]| b.negate_packed(format, x))),
            ICmp => {
                let ([x, y], (relation, is_signed)) = (self.numbers(it)?, predicate(it.variant));
                self.builder.compare_vectors(relation, Sign::of(is_signed), &x, &y)
            }
            FCmp => {
                let [x, y] = self.promoted(it)?;
                let mask = self.builder.vector_operation(Packed::Compare(Relation(it.variant)), [&x, &y])?;
                Some(mask.cast(Scalar::Integer(mask.bits())).within(Range::MASK))
            }
            Trunc => self
                .narrowing_idiom(it.operands[0], shape.scalar.bits())
                .or_else(|| self.convert_vector(it, shape.scalar)),
            ZExt | SExt | PtrToInt | PtrToAddr | IntToPtr | FpTrunc | FpExt | FpToSi | FpToUi | SiToFp | UiToFp => {
                self.convert_vector(it, shape.scalar)
            }
            Freeze => self.vectors(it).and_then(|[x]| self.builder.freeze(&x)),
            Select => self.extreme_idiom(it).or_else(|| self.select_vector(it)),
            InsertElement => self.insert_element(it, shape),
            ShuffleVector => {
                if let Some(field) = self.loaded_field(it, shape.length as usize) {
                    return Some(field);
                }
                let (vectors @ [x, _], module) = (&self.alike(it.operands[0], it.operands[1])?, self.module);
                let is_defined = |&index: &usize| !module.is_undefined(it.operands[usize::from(index >= x.count)]);
                let index = |lane| module.vector_element(it.operands[2], lane).map(|it| it as usize).filter(is_defined);
                let indices: SmallVec<[_; 32]> = (0..shape.length).map(index).collect();
                Some(self.builder.shuffle(vectors, &indices))
            }
            GetElementPtr => self.vector_of_addresses(it, shape.length as usize),
            _ => None,
        }
    }

    /// The first operands, unless they are masks.
    pub(super) fn numbers<const N: usize>(&mut self, it: Operation) -> Option<[Vector; N]> {
        if self.is_mask(it.operands[0]) { None } else { self.vectors(it) }
    }

    /// Two values of one type, with elements of one width even if they are masks.
    fn alike(&mut self, x: ir::Value, y: ir::Value) -> Option<[Vector; 2]> {
        let (x, y) = (self.vector(x)?, self.vector(y)?);
        if x.bits() == y.bits() { Some([x, y]) } else { self.builder.align_masks(&x, &y) }
    }

    fn on_integers(&mut self, it: Operation, operation: Packed) -> Option<Vector> {
        let [x, y] = self.alike(it.operands[0], it.operands[1])?;
        if !self.is_mask(it.operands[0]) {
            return self.builder.vector_arithmetic(operation, &x, &y);
        }
        let operation = match operation {
            Packed::Add | Packed::Subtract => Packed::Xor,
            Packed::Multiply => Packed::And,
            _ => operation,
        };
        Some(self.builder.vector_operation(operation, [&x, &y])?.within(Range::MASK))
    }

    fn shift_vector(&mut self, it: Operation, direction: Direction) -> Option<Vector> {
        let [x, counts] = self.numbers(it)?;
        if self.is_splat(it.operands[1]) {
            return self
                .builder
                .each_piece([&x, &counts], |b, format, [x, counts]| b.shift_alike(direction, format, x, counts));
        }
        self.builder.vector_arithmetic(Packed::Shift(direction), &x, &counts)
    }

    fn divide_vector(&mut self, it: Operation) -> Option<Vector> {
        let ([x, y], sign) = (self.numbers(it)?, Sign::of(matches!(it.opcode, Opcode::SDiv | Opcode::SRem)));
        let quotient = self.builder.vector_quotient(sign, &x, &y)?;
        if matches!(it.opcode, Opcode::SDiv | Opcode::UDiv) {
            return Some(quotient);
        }
        let product = self.builder.vector_arithmetic(Packed::Multiply, &quotient, &y)?;
        self.builder.vector_operation(Packed::Subtract, [&x, &product])
    }

    /// The two operands, in the type that their arithmetic is done in.
    fn promoted(&mut self, it: Operation) -> Option<[Vector; 2]> {
        let [x, y] = self.vectors(it)?;
        let to = x.element.promoted();
        Some(if to == x.element {
            [x, y]
        } else {
            [self.builder.resize_floats(&x, to)?, self.builder.resize_floats(&y, to)?]
        })
    }

    fn on_floats(&mut self, it: Operation, operation: Packed) -> Option<Vector> {
        let ([x, y], element) = (self.promoted(it)?, self.vector_shape(it.ty)?.scalar);
        let result = self.builder.vector_operation(operation, [&x, &y])?;
        if element == result.element { Some(result) } else { self.builder.resize_floats(&result, element) }
    }

    fn convert_vector(&mut self, it: Operation, to: Scalar) -> Option<Vector> {
        let sign = Sign::of(matches!(it.opcode, Opcode::SExt | Opcode::SiToFp | Opcode::FpToSi));
        let [mut x] = self.vectors(it)?;
        if self.is_mask(it.operands[0]) && sign == Sign::Unsigned {
            let mask = self.builder.resize_mask(&x, to.bits())?;
            let one = self.builder.repeated_like(&mask, 1);
            x = self.builder.vector_arithmetic(Packed::And, &mask, &one)?;
        }
        match it.opcode {
            Opcode::FpTrunc | Opcode::FpExt => self.builder.resize_floats(&x, to),
            Opcode::SiToFp | Opcode::UiToFp => self.builder.integers_to_floats(&x, sign, to),
            Opcode::FpToSi | Opcode::FpToUi if to == BOOLEAN => None,
            Opcode::FpToSi | Opcode::FpToUi => self.builder.floats_to_integers(&x, sign, to.bits()),
            _ if to == BOOLEAN => self.builder.mask_of_odd(&x),
            _ => self.builder.resize_vector(&x, to.bits(), sign),
        }
    }

    fn select_vector(&mut self, it: Operation) -> Option<Vector> {
        let [x, y] = self.alike(it.operands[1], it.operands[2])?;
        if self.module.types.lanes(self.type_of(it.operands[0])).is_some() {
            return self.vector(it.operands[0]).and_then(|mask| self.builder.select_elements(&mask, &x, &y));
        }
        let boolean = self.scalar(it.operands[0]).ok()?.low;
        let chosen =
            self.builder.each_piece([&x, &y], |b, format, [x, y]| Some(b.choose_as(format.class, boolean, x, y)));
        Some(chosen?.within(x.range.union(y.range)))
    }

    fn extract_element(&mut self, it: Operation) -> Option<Lanes> {
        let [vector] = self.vectors(it)?;
        let element = match self.scalar(it.operands[1]).ok()?.low {
            Constant(index) if index < vector.count as u64 => self.builder.element_of(&vector, index as usize),
            Constant(_) => ZERO,
            index => self.builder.element_at(&vector, index).ok()?,
        };
        let element = if self.is_mask(it.operands[0]) { self.builder.mask(element, 1) } else { element };
        Some(self.keep(element))
    }

    fn insert_element(&mut self, it: Operation, shape: Shape) -> Option<Vector> {
        let ([vector], is_mask) = (self.vectors(it)?, shape.scalar == BOOLEAN);
        let (element, index) = (self.scalar(it.operands[1]).ok()?.low, self.scalar(it.operands[2]).ok()?.low);
        let element = if is_mask { self.builder.spread_boolean(element, vector.bits()) } else { element };
        let result = match index {
            ZERO if !is_mask && self.module.is_undefined(it.operands[0]) => {
                self.builder.beginning_with(vector.element, vector.count, element)
            }
            Constant(index) if index < vector.count as u64 => {
                self.builder.with_element(&vector, index as usize, element)
            }
            Constant(_) => vector,
            _ => self.builder.with_element_at(&vector, index, element).ok()?,
        };
        Some(if is_mask { result.within(Range::MASK) } else { result })
    }

    /// Whatever is no plain vector goes through words.
    fn bitcast_vector(&mut self, it: Operation) -> Option<Lanes> {
        let (operand, from, to) = (it.operands[0], self.shape(it.operands[0]).ok()?, self.shape_of_type(it.ty).ok()?);
        let is_plain = |shape: Shape| shape.fits_vector_registers && shape.scalar != BOOLEAN;
        let is_float = |shape: Shape| shape.is_scalar() && matches!(shape.scalar, Scalar::Float | Scalar::Double);
        let words = match self.vector(operand) {
            Some(mask) if !is_plain(from) => self.builder.mask_to_bits(&mask)?,
            Some(vector) if is_plain(to) => return Some(self.keep_vector(vector.cast(to.scalar))),
            Some(vector) if is_float(to) => {
                let float = self.builder.element_of(&vector.cast(to.scalar), 0);
                return Some(self.keep(float));
            }
            Some(vector) => self.builder.vector_to_words(&vector),
            None if to.fits_vector_registers => self.value(operand).map(|lanes| self.pack(from, lanes)).ok()?,
            None => return None,
        };
        let vector = match to.scalar {
            _ if !to.fits_vector_registers => return Some(self.unpack(to, &words)),
            BOOLEAN => self.builder.mask_from_bits(to.length as usize, &words)?,
            element => self.builder.vector_from_words(element, to.length as usize, &words),
        };
        Some(self.keep_vector(vector))
    }

    /// An operand of a `getelementptr` on vectors, which may be a scalar, in 64 bits.
    fn spread_offset(&mut self, value: ir::Value, count: usize) -> Option<Vector> {
        if self.module.types.lanes(self.type_of(value)).is_some() {
            return self.vector(value).and_then(|vector| self.builder.resize_vector(&vector, 64, Sign::Signed));
        }
        let (bits, scalar) = (self.shape(value).ok()?.scalar.bits(), self.scalar(value).ok()?);
        let word = self.builder.resize(scalar, bits, 64, true).low;
        Some(self.builder.splat(POINTER, count, word))
    }

    fn vector_of_addresses(&mut self, it: Operation, count: usize) -> Option<Vector> {
        let (module, types) = (self.module, &self.module.types);
        let (mut sum, mut indexed) = (self.spread_offset(it.operands[0], count)?, it.named_type);
        for (position, &index) in it.operands[1..].iter().enumerate() {
            let offsets = if let (1.., TypeKind::Struct { fields, .. }) = (position, types.kind(indexed)) {
                let field = module.number(index).or_else(|| module.vector_element(index, 0))? as usize;
                let offset = *types.offsets(std::mem::replace(&mut indexed, *fields.get(field)?)).get(field)?;
                self.builder.repeated_like(&sum, offset)
            } else {
                match *types.kind(indexed) {
                    _ if position == 0 => {}
                    TypeKind::Array(_, element) => indexed = element,
                    _ => return None,
                }
                let (indices, size) =
                    (self.spread_offset(index, count)?, self.builder.repeated_like(&sum, types.size(indexed)));
                self.builder.vector_arithmetic(Packed::Multiply, &indices, &size)?
            };
            if offsets.range.only() != Some(0) {
                sum = self.builder.vector_operation(Packed::Add, [&sum, &offsets])?;
            }
        }
        Some(sum)
    }
}
