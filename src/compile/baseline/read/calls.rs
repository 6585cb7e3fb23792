//! Calls, parameters and returns.

use super::attributes::convention;
use super::llvm::{self, kind};
use super::treatment::{self, Subject};
use super::types::Shape;
use super::{Lanes, Reader};
use crate::compile::baseline::lir::{Operand, Unwind};
use crate::compile::baseline::lower::Value;
use crate::compile::baseline::target::{CallStyle, Passed, Passing, Tail};
use crate::compile::baseline::{Result, refuse};

impl Reader {
    /// Appends the lanes of a value, or with `None` room for them, to [`Reader::passed`].
    #[inline]
    fn pass(&mut self, shape: Shape, passing: Passing, lanes: Option<Lanes>) {
        for index in 0..shape.length {
            let (lane, value) =
                (self.types.lane(shape, index), lanes.map_or(Value::ZERO, |lanes| self.lane(lanes, index)));
            self.passed.push(Passed {
                scalar: lane.scalar,
                lanes: lane.vector_length,
                offset: lane.offset,
                is_member: shape.is_aggregate,
                passing,
                value,
            });
        }
    }

    pub(super) fn read_parameters(&mut self, function: llvm::Value) -> Result<()> {
        let convention = convention(function.convention())?;
        let (signature, count) = (function.value_type(), function.parameter_count());
        let attributes = self.attributes.of(function, || count, self.types.layout)?;
        attributes.check()?;
        self.passed.clear();
        for (parameter, index) in (0..count).map(|index| (function.parameter(index), index)) {
            self.values.insert(parameter, self.passed.len() as Lanes);
            let shape = self.shape(parameter)?;
            self.pass(shape, attributes.passing(index + 1), None);
        }
        let (length, result) = (self.passed.len(), self.types.shape(signature.result())?);
        self.pass(result, Passing::Plain, None);
        let (parameters, results) = self.passed.split_at_mut(length);
        self.builder.enter(parameters, results, convention, signature.is_variadic().holds())?;
        self.lanes.extend(parameters.iter().map(|parameter| parameter.value));
        Ok(())
    }

    pub(super) fn read_return(&mut self, function: llvm::Value, it: llvm::Value) -> Result<()> {
        self.passed.clear();
        if it.operand_count() > 0 {
            let passing = self.attributes.of(function, || function.parameter_count(), self.types.layout)?.passing(0);
            let (shape, lanes) = (self.shape(it.operand(0))?, self.operand(it, 0)?);
            self.pass(shape, passing, Some(lanes));
        }
        self.builder.leave(&self.passed)
    }

    pub(super) fn read_call(&mut self, it: llvm::Value, unwind: Option<Unwind>) -> Result<Lanes> {
        let (callee, layout, count, signature) =
            (it.callee(), self.types.layout, it.argument_count(), it.called_type());
        let function = Some(callee).filter(|callee| callee.kind() == kind::FUNCTION);
        let intrinsic = function.and_then(llvm::Value::intrinsic);
        let bundles = if matches!(intrinsic, Some(b"assume")) { Subject::Assumption } else { Subject::Bundle };
        it.bundle_tags().try_for_each(|tag| treatment::check(bundles, tag, b"", true))?;
        let (own, tail) = (self.attributes.of(it, || count, layout)?, it.tail());
        own.check()?;
        if let Some(name) = intrinsic {
            return if unwind.is_none() && tail != Tail::Always {
                self.read_intrinsic(it, name)
            } else {
                refuse("invoking an intrinsic")
            };
        } else if callee.kind() == kind::ASSEMBLY {
            // Nothing is ever moved or kept across a barrier.
            return if callee.is_barrier_assembly() { Ok(0) } else { refuse("inline assembly") };
        }
        let convention = convention(it.call_convention())?;
        // What the function says of its parameters counts where the call says nothing.
        let declared = function.filter(|function| function.value_type() == signature);
        let declared = declared.map(|it| self.attributes.of(it, || it.parameter_count(), layout)).transpose()?;
        self.builder.function.can_return_twice |=
            own.returns_twice || declared.as_ref().is_some_and(|it| it.returns_twice);

        self.passed.clear();
        for (argument, index) in (0..count).map(|index| (it.operand(index), index + 1)) {
            let (shape, lanes) = (self.shape(argument)?, self.value(argument)?);
            let passing = Some(own.passing(index)).filter(|&passing| passing != Passing::Plain);
            self.pass(
                shape,
                passing.or_else(|| declared.as_ref().map(|it| it.passing(index))).unwrap_or_default(),
                Some(lanes),
            );
        }
        let target = match function {
            Some(function) => Operand::Symbol(self.builder.globals.symbol(function)?.0, 0),
            None => self.value(callee).map(|lanes| self.lane(lanes, 0).low)?,
        };
        let (length, result) = (self.passed.len(), self.shape(it)?);
        self.pass(result, Passing::Plain, None);
        let size = if result.length > 1 { layout.size_of(it.its_type()) } else { 0 };
        let style = CallStyle { convention, is_variadic: signature.is_variadic().holds(), tail, unwind };
        let (arguments, results) = self.passed.split_at_mut(length);
        self.builder.call(target, arguments, (results, size), style)?;
        Ok(self.each_lane(result.length, |this, lane| this.passed[length + lane as usize].value))
    }
}
