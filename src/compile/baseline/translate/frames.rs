//! The intrinsics that look at frames and at the sizes of objects.

use super::Translator;
use crate::compile::baseline::lir::Operand;
use crate::compile::baseline::lower::{POINTER, Value};
use crate::compile::baseline::{Result, refuse};
use crate::ir::{self, Constant, GlobalKind, Linkage, Opcode, Operation};

/// How many `getelementptr`s and casts are followed back from a pointer, so that a long chain takes linear time.
const MOST_STEPS: usize = 8;

/// A pointer as a known distance from another.
pub struct Derived {
    pub base: ir::Value,
    pub offset: i64,
}

impl<'a> Translator<'a, '_> {
    /// `llvm.frameaddress` or `llvm.returnaddress`. A frame begins with the address of its caller's.
    pub(super) fn outer_frame(&mut self, it: Operation, wants_return: bool) -> Result<Operand> {
        const DEEPEST: u128 = 256;
        let Some(depth @ ..=DEEPEST) = self.module.number(it.operands[0]) else {
            return refuse(format_args!("the address of a frame that is over {DEEPEST} calls away"));
        };
        let frame = (0..depth).fold(Operand::Frame(0), |frame, _| self.builder.load(POINTER, frame).low);
        if !wants_return {
            return Ok(frame);
        }
        let place = self.builder.offset(frame, self.builder.function.architecture.return_address.into());
        let saved = self.builder.load(POINTER, place).low;
        Ok(self.builder.plain_return_address(saved))
    }

    /// The bytes from a pointer to the end of its object. If they are unknown, the least that they may be, or the most.
    pub(super) fn object_size(&mut self, it: Operation) -> Result<Operand> {
        let (bits, [wants_least, is_null_unknown]) =
            (self.module.types.bits(it.ty), [1, 2].map(|index| !self.module.is_zero(it.operands[index])));
        if bits > 64 {
            return refuse("an object's size of over 64 bits");
        }
        let Derived { base, offset } = self.derivation(it.operands[0]);
        let whole = if self.module.is_zero(base) && !is_null_unknown { Some(0) } else { self.size_of_object(base) };
        let rest = whole.zip(u64::try_from(offset).ok()).map(|(whole, offset)| whole.saturating_sub(offset));
        let known = rest.map(u128::from).filter(|&rest| rest >> bits == 0);
        Ok(Value::constant(known.unwrap_or(if wants_least { 0 } else { u128::MAX }), bits as u8).low)
    }

    /// Of an `alloca`, or of a variable that no other definition can replace.
    pub(super) fn size_of_object(&self, base: ir::Value) -> Option<u64> {
        let module = self.module;
        if let Some(variable) = base.as_global().map(|id| &module[id]) {
            let is_final = variable.linkage.is_local()
                || matches!(variable.linkage, Linkage::External | Linkage::LinkOnceOdr | Linkage::WeakOdr);
            let is_known = variable.kind == GlobalKind::Variable && variable.initializer.is_some() && is_final;
            return is_known.then(|| module.types.size(variable.value_type));
        }
        let alloca = self.source_of(base).filter(|it| it.opcode == Opcode::Alloca)?;
        module.types.size(alloca.named_type).checked_mul(module.number(alloca.operands[0])?.try_into().ok()?)
    }

    /// Goes back through casts and constant offsets.
    pub(super) fn derivation(&self, pointer: ir::Value) -> Derived {
        let mut derived = Derived { base: pointer, offset: 0 };
        for _ in 0..MOST_STEPS {
            let Some(step) = self.source_of(derived.base) else { break };
            let Some(offset) = self.constant_step(step).and_then(|it| it.checked_add(derived.offset)) else { break };
            derived = Derived { base: step.operands[0], offset };
        }
        derived
    }

    /// What an operation adds to a pointer, if that is all it does.
    fn constant_step(&self, it: Operation) -> Option<i64> {
        let (module, types) = (self.module, &self.module.types);
        if it.ty != ir::Type::POINTER || !matches!(it.opcode, Opcode::BitCast | Opcode::GetElementPtr) {
            return None;
        }
        let (mut indexed, mut offset) = (it.named_type, 0i64);
        for (position, &index) in it.operands[1..].iter().enumerate() {
            let (number, spare) = (module.number(index)?, 128 - types.bits(self.type_of(index)));
            let number = i64::try_from((number << spare).cast_signed() >> spare).ok()?;
            let field = types.offsets(indexed).get(number as usize).filter(|_| position > 0).copied();
            if position > 0 {
                indexed = types.member(indexed, if field.is_some() { number as u64 } else { 0 })?;
            }
            let (count, size) = field.map_or((number, types.size(indexed)), |field| (1, field));
            offset = offset.checked_add(count.checked_mul(size.try_into().ok()?)?)?;
        }
        Some(offset)
    }

    /// The instruction or the constant expression that gives a value.
    pub(super) fn source_of(&self, value: ir::Value) -> Option<Operation<'a>> {
        match self.module.constant(value) {
            Some(Constant::Expression(expression)) => Some(expression.operation()),
            _ => value.is_local().then(|| self.body.operation(value.index())),
        }
    }
}
