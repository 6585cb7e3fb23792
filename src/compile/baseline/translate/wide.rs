//! The instructions and intrinsics on integers of over 128 bits, and on vectors of them.
//!
//! Such an integer has a lane for each of its limbs, so it is loaded, stored and passed like a struct. Only what
//! computes with one, or picks one from a vector, comes here.

use super::instructions::predicate;
use super::intrinsics::{Combining, overflowing};
use super::{Lanes, Translator};
use crate::compile::baseline::lir::Binary::{self, *};
use crate::compile::baseline::lir::Operand::{self, Constant};
use crate::compile::baseline::lir::Relation;
use crate::compile::baseline::lower::{Builder, Shift, Value, Wide, ZERO};
use crate::compile::baseline::{Result, refuse};
use crate::ir::{self, Opcode, Operation, Type, TypeKind};

impl Translator<'_, '_> {
    /// Whether a type is such an integer, or a vector of them.
    #[inline(always)]
    pub(super) fn is_wide(&self, ty: Type) -> bool {
        let types = &self.module.types;
        ty > Type::I64 && matches!(types.kind(types.scalar(ty)), TypeKind::Integer(129..))
    }

    /// Whether the result or the first operand is.
    #[inline(always)]
    pub(super) fn is_on_wide(&self, it: Operation) -> bool {
        self.is_wide(it.ty) || it.operands.first().is_some_and(|&first| self.is_wide(self.type_of(first)))
    }

    /// `None` if the instruction treats lanes alike whatever they are part of.
    #[cold]
    pub(super) fn wide_operation(&mut self, it: Operation) -> Result<Option<Lanes>> {
        let (bits, to) = (self.element_bits(it.ty), self.shape_of_type(it.ty)?.scalar);
        let is_signed = matches!(it.opcode, Opcode::SExt | Opcode::SiToFp);
        if let Some(operation) = arithmetic(it.opcode) {
            return self.map_wide(it, |b, [x, y]| b.wide_arithmetic(operation, x, y)).map(Some);
        }
        let lanes = match it.opcode {
            Opcode::ICmp => {
                let (relation, is_signed) = predicate(it.variant);
                self.map_wide(it, |b, [x, y]| Wide::new(1, b.wide_compare(relation, is_signed, x, y)))
            }
            Opcode::Trunc | Opcode::ZExt | Opcode::SExt | Opcode::PtrToInt | Opcode::IntToPtr => {
                self.map_wide(it, |b, [x]| b.wide_resize(x, bits, is_signed))
            }
            Opcode::SiToFp | Opcode::UiToFp => {
                self.map_wide(it, |b, [x]| Wide::new(bits, b.wide_to_float(x, is_signed, to)))
            }
            Opcode::FpToSi | Opcode::FpToUi => {
                let from = self.shape(it.operands[0])?.scalar;
                self.map_wide(it, |b, [x]| b.float_to_wide(x.value(), from, bits))
            }
            Opcode::Select => self.map_wide(it, |b, [condition, x, y]| b.wide_select(condition.limbs[0], x, y)),
            Opcode::ExtractElement | Opcode::InsertElement | Opcode::ShuffleVector => self.rearrange(it),
            _ => return Ok(None),
        };
        lanes.map(Some)
    }

    #[cold]
    pub(super) fn wide_intrinsic(&mut self, it: Operation, name: &str) -> Result<Lanes> {
        let (bits, side) = (self.element_bits(it.ty), |is_left| if is_left { Shift::Left } else { Shift::Right });
        match name {
            "abs" => self.map_wide(it, |b, [x]| {
                let sign = b.wide_sign(x);
                b.negate_if(sign, x)
            }),
            "ctpop" => self.map_wide(it, |b, [x]| Wide::new(bits, b.wide_ones(x))),
            "ctlz" | "cttz" => self.map_wide(it, |b, [x]| Wide::new(bits, b.wide_zeros(side(name == "ctlz"), x))),
            "bswap" | "bitreverse" => self.map_wide(it, |b, [x]| b.wide_reverse(x, name == "bitreverse")),
            "fshl" | "fshr" => self.map_wide(it, |b, [x, y, count]| b.wide_funnel(side(name == "fshl"), x, y, count)),
            "scmp" | "ucmp" => self.map_wide(it, |b, [x, y]| {
                let is_signed = name == "scmp";
                let [above, below] = [Relation::GREATER, Relation::LESS]
                    .map(|relation| Wide::new(bits, b.wide_compare(relation, is_signed, x, y)));
                b.wide_arithmetic(Subtract, &above, &below)
            }),
            "fptosi.sat" | "fptoui.sat" => {
                let from = self.shape(it.operands[0])?.scalar;
                self.map_wide(it, |b, [x]| b.float_to_saturated_wide(x.value(), from, bits, name == "fptosi.sat"))
            }
            _ => self.wide_family_intrinsic(it, name),
        }
    }

    /// One whose name has an operation in it, such as `vector.reduce.add` or `sadd.sat`.
    fn wide_family_intrinsic(&mut self, it: Operation, name: &str) -> Result<Lanes> {
        if let Some(combining) = Combining::named(name) {
            self.map_wide(it, |b, [x, y]| combine(b, combining, x, y))
        } else if let Some(combining) = name.strip_prefix("vector.reduce.").and_then(Combining::named) {
            let elements = self.elements(it.operands[0])?.into_iter();
            let total = elements.reduce(|total, next| combine(self.builder, combining, &total, &next));
            Ok(self.keep_elements(total))
        } else if let Some(how) = name.strip_suffix(".sat").and_then(overflowing) {
            self.map_wide(it, |b, [x, y]| b.wide_saturating(how, x, y))
        } else if let Some(how) = name.strip_suffix(".with.overflow").and_then(overflowing) {
            let mut flags = Vec::new();
            let results = self.map_wide(it, |b, [x, y]| {
                let (result, overflows) = b.wide_overflow(how, x, y);
                flags.push(Value::from(overflows));
                result
            })?;
            self.lanes.extend(flags);
            Ok(results)
        } else {
            refuse(format_args!("the intrinsic llvm.{name} on an integer of over 128 bits"))
        }
    }

    /// Whether the value of a `switch` is that of one of its cases.
    pub(super) fn is_wide_case(&mut self, value: ir::Value, case: ir::Value) -> Result<Operand> {
        let (value, case) = (self.elements(value)?, self.elements(case)?);
        Ok(self.builder.wide_compare(Relation::EQUAL, false, &value[0], &case[0]))
    }

    fn element_bits(&self, ty: Type) -> u32 {
        self.module.types.bits(self.module.types.scalar(ty)) as u32
    }

    /// The bits of a scalar, or of each element of a vector, whatever their type.
    fn elements(&mut self, value: ir::Value) -> Result<Vec<Wide>> {
        let (bits, length) = (self.element_bits(self.type_of(value)), self.shape(value)?.length as usize);
        let first = self.value(value)? as usize;
        let lanes = &self.lanes[first..][..length];
        Ok(if bits <= 128 {
            lanes.iter().map(|&lane| Wide::new(bits, lane)).collect()
        } else {
            let elements = lanes.chunks(bits.div_ceil(64) as usize);
            elements.map(|limbs| Wide::from_limbs(bits, limbs.iter().map(|limb| limb.low))).collect()
        })
    }

    fn keep_elements(&mut self, elements: impl IntoIterator<Item = Wide>) -> Lanes {
        let first = self.lanes.len() as Lanes;
        for element in elements {
            if element.bits <= 128 {
                self.lanes.push(element.value());
            } else {
                self.lanes.extend(element.limbs.into_iter().map(Value::from));
            }
        }
        first
    }

    /// Works element by element on the first operands. A scalar beside vectors counts for each element.
    fn map_wide<const N: usize>(
        &mut self,
        it: Operation,
        mut operation: impl FnMut(&mut Builder, [&Wide; N]) -> Wide,
    ) -> Result<Lanes> {
        let operands = it.operands[..N].iter().map(|&operand| self.elements(operand)).collect::<Result<Vec<_>>>()?;
        let results = Vec::from_iter((0..operands[N - 1].len()).map(|index| {
            operation(self.builder, std::array::from_fn(|operand| &operands[operand][index % operands[operand].len()]))
        }));
        Ok(self.keep_elements(results))
    }

    fn rearrange(&mut self, it: Operation) -> Result<Lanes> {
        let (mut first, second) = (self.elements(it.operands[0])?, self.elements(it.operands[1])?);
        let (index, zero) = (it.operands[it.operands.len() - 1], Wide::new(first[0].bits, ZERO));
        if it.opcode == Opcode::ShuffleVector {
            first.extend(second);
            let (module, length) = (self.module, self.module.types.lanes(it.ty).unwrap_or(0));
            self.shape_of_type(it.ty)?;
            let source = |lane| first.get(module.vector_element(index, lane)? as usize);
            return Ok(self.keep_elements((0..length).map(|lane| source(lane).unwrap_or(&zero).clone())));
        }
        let (index, mut extracted) = (self.scalar(index)?.low.into(), zero);
        for (element, position) in first.iter_mut().zip(0..) {
            let is_there = self.builder.compare_integers(Relation::EQUAL, false, 64, index, Constant(position).into());
            if it.opcode == Opcode::InsertElement {
                *element = self.builder.wide_select(is_there, &second[0], element);
            } else {
                extracted = self.builder.wide_select(is_there, element, &extracted);
            }
        }
        Ok(if it.opcode == Opcode::InsertElement { self.keep_elements(first) } else { self.keep_elements([extracted]) })
    }
}

fn combine(builder: &mut Builder, combining: Combining, x: &Wide, y: &Wide) -> Wide {
    match combining {
        Combining::Integer(operation) => builder.wide_arithmetic(operation, x, y),
        Combining::Prefer(relation, is_signed) => {
            let holds = builder.wide_compare(relation, is_signed, x, y);
            builder.wide_select(holds, x, y)
        }
        Combining::Float(_) | Combining::Extreme(_) => unreachable!("the checker allows these only on floats"),
    }
}

fn arithmetic(opcode: Opcode) -> Option<Binary> {
    Some(match opcode {
        Opcode::Add => Add,
        Opcode::Sub => Subtract,
        Opcode::Mul => Multiply,
        Opcode::UDiv => Divide,
        Opcode::SDiv => SignedDivide,
        Opcode::URem => Remainder,
        Opcode::SRem => SignedRemainder,
        Opcode::Shl => ShiftLeft,
        Opcode::LShr => ShiftRight,
        Opcode::AShr => SignedShiftRight,
        Opcode::And => And,
        Opcode::Or => Or,
        Opcode::Xor => Xor,
        _ => return None,
    })
}
