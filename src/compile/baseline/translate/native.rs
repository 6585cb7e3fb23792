//! The intrinsics whose signatures the checker does not know, such as those of one CPU.
//!
//! One that is declared wrongly is refused, and LLVM then says what is wrong with it.

use smallvec::SmallVec;

use super::shapes::scalar_of;
use super::{Lanes, Translator};
use crate::compile::baseline::lower::{Shift, Wide};
use crate::compile::baseline::target::{Intrinsic, Kind};
use crate::compile::baseline::{Result, refuse};
use crate::ir::{self, Operation, Type, TypeKind};

impl Translator<'_, '_> {
    /// The operands of `it` are only the arguments.
    pub(super) fn unchecked_intrinsic(&mut self, it: Operation, whole_name: &[u8]) -> Result<Lanes> {
        let (types, name) = (&self.module.types, ir::without_types(whole_name));
        let cpu = self.builder.function.architecture;
        let lanes = match (name, it.operands) {
            (b"llvm.experimental.cttz.elts", &[vector, _]) if types.is_integer(it.ty) => {
                self.first_element_set(it.ty, vector)?
            }
            (b"llvm.readcyclecounter", []) => self.cpu_intrinsic(it, cpu.cycle_counter.and_then(cpu.intrinsic))?,
            _ => self.cpu_intrinsic(it, name.strip_prefix(b"llvm.").and_then(cpu.intrinsic))?,
        };
        lanes.map_or_else(|| refuse(format_args!("the intrinsic {}", name.escape_ascii())), Ok)
    }

    fn cpu_intrinsic(&mut self, it: Operation, intrinsic: Option<Intrinsic>) -> Result<Option<Lanes>> {
        let is_possible = |known: &Intrinsic| self.builder.function.features.offers(*known) && self.fits(it, *known);
        let Some(intrinsic) = intrinsic.filter(is_possible) else { return Ok(None) };
        let arguments = it.operands.iter().map(|&argument| self.register(argument));
        let arguments = arguments.collect::<Result<SmallVec<[_; 5]>>>()?;
        let Some(results) = self.builder.cpu_intrinsic(intrinsic, &arguments) else { return Ok(None) };
        Ok(Some(match intrinsic.results().next() {
            Some(Kind::Vector(..)) => self.keep_register(it.ty, results[0])?,
            _ => self.each_lane(intrinsic.results().count() as u32, |_, lane| results[lane as usize].into()),
        }))
    }

    /// Whether a call has the intrinsic's signature.
    fn fits(&self, call: Operation, intrinsic: Intrinsic) -> bool {
        let (module, types) = (self.module, &self.module.types);
        let is = |ty: Type, kind: Kind| match (kind, types.kind(ty)) {
            (Kind::Vector(wanted, size), &TypeKind::Vector(_, element)) => {
                types.bits(ty) == 8 * u64::from(size) && scalar_of(module, element).is_ok_and(|it| it == wanted)
            }
            (Kind::Integer(wanted) | Kind::Immediate(wanted), &TypeKind::Integer(bits)) => bits == wanted.into(),
            _ => kind == Kind::Pointer && ty == Type::POINTER,
        };
        let results: &[Type] = match types.kind(call.ty) {
            TypeKind::Void => &[],
            TypeKind::Struct { fields, .. } if fields.len() > 1 => fields,
            _ => &[call.ty],
        };
        let is_given = |(&argument, kind): (&ir::Value, Kind)| {
            is(self.type_of(argument), kind)
                && (!matches!(kind, Kind::Immediate(_)) || module.number(argument).is_some())
        };
        (results.len(), call.operands.len()) == (intrinsic.results().count(), intrinsic.parameters().count())
            && results.iter().zip(intrinsic.results()).all(|(&ty, kind)| is(ty, kind))
            && call.operands.iter().zip(intrinsic.parameters()).all(is_given)
    }

    /// The index of the first element of a mask that is set, or else its length.
    fn first_element_set(&mut self, result: Type, mask: ir::Value) -> Result<Option<Lanes>> {
        let (types, ty) = (&self.module.types, self.type_of(mask));
        let (Some(length), Type::I1, bits @ ..=64) = (types.lanes(ty), types.scalar(ty), types.bits(result)) else {
            return Ok(None);
        };
        let (shape, lanes) = (self.shape(mask)?, self.value(mask)?);
        let mut words = Default::default();
        for lane in 0..shape.length {
            let element = self.lane(lanes, lane);
            self.builder.pack(&mut words, lane.into(), shape.scalar, element);
        }
        let index = self.builder.wide_zeros(Shift::Right, &Wide::from_limbs(length, words));
        let index = self.builder.mask(index, bits as u8);
        Ok(Some(self.keep(index)))
    }
}
