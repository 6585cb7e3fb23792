//! Calls, parameters and returns.

use super::attributes::convention;
use super::globals::is_optional;
use super::shapes::Shape;
use super::treatment::{self, Subject};
use super::{Lanes, Translator};
use crate::compile::baseline::lir::Unwind;
use crate::compile::baseline::lower::Value;
use crate::compile::baseline::lower::{CallStyle, Passed, Passing, Tail};
use crate::compile::baseline::{Result, refuse};
use crate::ir::{self, Constant, GlobalId, GlobalKind, Operation};

impl Translator<'_, '_> {
    /// Appends the lanes of a value, or with `None` room for them, to [`Translator::passed`].
    #[inline]
    pub(super) fn pass(&mut self, shape: Shape, passing: Passing, lanes: Option<Lanes>) {
        for index in 0..shape.length {
            let (lane, value) =
                (self.shapes.lane(shape, index), lanes.map_or(Value::ZERO, |lanes| self.lane(lanes, index)));
            self.passed.push(Passed {
                scalar: lane.scalar,
                lanes: lane.vector_length,
                begins_wide: lane.begins_wide,
                offset: lane.offset,
                is_member: shape.is_aggregate,
                array_length: if shape.is_array && index == 0 { shape.length as u16 } else { 0 },
                passing,
                value,
            });
        }
    }

    pub(super) fn parameters(&mut self, id: GlobalId) -> Result<()> {
        let (function, signature) = (&self.module[id], self.module.signature(id));
        let (convention, attributes) = (
            convention(self.builder.function.architecture, function.convention)?,
            self.attributes.of(self.module, function.attributes)?,
        );
        self.passed.clear();
        for (index, &ty) in signature.parameters.iter().enumerate() {
            self.values[index] = self.passed.len() as Lanes;
            let shape = self.shape_of_type(ty)?;
            self.pass(shape, self.attributes.parameter(attributes, index), None);
        }
        let (length, result) = (self.passed.len(), self.shape_of_type(signature.result)?);
        self.pass(result, Passing::Plain, None);
        let (parameters, results) = self.passed.split_at_mut(length);
        self.builder.enter(parameters, results, convention, signature.is_variadic)?;
        self.lanes.extend(parameters.iter().map(|parameter| parameter.value));
        for (index, &ty) in signature.parameters.iter().enumerate() {
            self.values[index] = self.settle(ty, self.values[index]);
        }
        self.protect_frame(id)
    }

    pub(super) fn ret(&mut self, function: GlobalId, it: Operation) -> Result<()> {
        self.check_canary();
        self.passed.clear();
        if let Some(&result) = it.operands.first() {
            let passing = self.attributes.of(self.module, self.module[function].attributes)?.result;
            let (shape, lanes) = (self.shape(result)?, self.value(result)?);
            self.pass(shape, passing, Some(lanes));
        }
        self.builder.leave(self.passed)
    }

    pub(super) fn call(&mut self, caller: GlobalId, index: u32, unwind: Option<Unwind>) -> Result<Lanes> {
        let (module, it) = (self.module, self.body.operation(index));
        let (callee, arguments) = (it.operands[0], it.arguments());
        let function = callee.as_global().filter(|&callee| module[callee].kind == GlobalKind::Function);
        let intrinsic = function.and_then(|function| module[function].intrinsic).map(|intrinsic| intrinsic.name);
        let bundles = if intrinsic == Some("assume") { Subject::Assumption } else { Subject::Bundle };
        self.body.bundles_of(index).try_for_each(|bundle| treatment::check(bundles, &bundle.tag, b"", true))?;
        let own = self.attributes.of(module, it.attributes)?;
        match (intrinsic, function.map(|function| &module[function]), module.constant(callee)) {
            (_, Some(callee), _)
                if (unwind.is_some() || it.variant == ir::tail::MUST_TAIL) && callee.has_reserved_name() =>
            {
                return refuse("invoking an intrinsic");
            }
            (Some(name), ..) => return self.intrinsic(Operation { operands: arguments, ..it }, name),
            (_, Some(unknown), _) if unknown.has_reserved_name() => {
                return self.unchecked_intrinsic(Operation { operands: arguments, ..it }, &unknown.name);
            }
            (.., Some(Constant::Assembly(assembly))) => return self.inline_assembly(it, assembly),
            // LLVM would not inline it, and so the call means the definition elsewhere.
            _ if function == Some(caller) && !module[caller].is_own() && is_optional(module, caller) => {
                return refuse("an `available_externally` function that is always inlined and calls itself");
            }
            _ => {}
        }
        // What the function says of its parameters counts where the call says nothing.
        let declared = function.filter(|&function| module[function].value_type == it.named_type);
        let declared = self
            .attributes
            .of_declaration(module, declared.map_or(it.attributes, |function| module[function].attributes))?;
        self.builder.function.can_return_twice |= own.returns_twice || declared.returns_twice;

        self.passed.clear();
        for (position, &argument) in arguments.iter().enumerate() {
            let (shape, lanes) = (self.shape(argument)?, self.value(argument)?);
            let passing = match self.attributes.parameter(own, position) {
                Passing::Plain => self.attributes.parameter(declared, position),
                passing => passing,
            };
            self.pass(shape, passing, Some(lanes));
        }
        let tail = match it.variant {
            ir::tail::MUST_TAIL => Tail::Always,
            ir::tail::TAIL if self.can_be_jump(caller, index) => Tail::IfPossible,
            _ => Tail::Never,
        };
        let target = match function {
            Some(function) => self.globals.callee(&mut self.builder.object, module, function, tail == Tail::Never)?,
            None => self.scalar(callee)?.low,
        };
        if callee.is_local() {
            self.probe_callee(target)?;
        }
        let (length, result) = (self.passed.len(), self.shape_of_type(it.ty)?);
        self.pass(result, Passing::Plain, None);
        let (size, align) =
            if result.length > 1 { (module.types.size(it.ty), module.types.preferred_align(it.ty)) } else { (0, 0) };
        if tail != Tail::Never {
            self.check_canary();
        }
        let is_variadic = module.types.signature(it.named_type).is_some_and(|signature| signature.is_variadic);
        let style = CallStyle {
            convention: convention(self.builder.function.architecture, it.convention)?,
            is_variadic,
            tail,
            unwind,
        };
        let (arguments, results) = self.passed.split_at_mut(length);
        self.builder.call(target, arguments, (results, size, align), style)?;
        let lanes = self.each_lane(result.length, |this, lane| this.passed[length + lane as usize].value);
        Ok(if result.fits_vector_registers { self.settle(it.ty, lanes) } else { lanes })
    }
}
