//! Inline assembly: what its constraints say of a call's arguments and results.
//!
//! The constraints list the outputs, then the inputs, then what is overwritten. An output is a result of the call, unless
//! it is *indirect*: then an argument says where it goes. An input may be *tied* to an output by that one's number, and
//! starts out in its place. So even assembly with no text can copy.

use super::{Lanes, Translator};
use crate::compile::baseline::lir::Inst;
use crate::compile::baseline::lower::{Scalar, Value, ZERO};
use crate::compile::baseline::target::{Architecture, AssemblyOperand};
use crate::compile::baseline::{Result, refuse};
use crate::ir::{self, Assembly, Attribute, Opcode, Operation, Slot, Type};

/// As many as GCC allows, which keeps the searches among them short.
const MOST_OPERANDS: usize = 60;
const INTEL_SYNTAX: u8 = 1 << 2;

struct Constraint<'a> {
    /// The first alternative, without its marks.
    code: &'a str,
    is_output: bool,
    is_indirect: bool,
    /// Of the value, even if the argument is its address. That of an indirect one may be unknown.
    ty: Option<Type>,
    argument: Option<ir::Value>,
}

impl Constraint<'_> {
    /// The input that shares the place of this output.
    fn source<'c>(&self, index: usize, all: &'c [Constraint], cpu: Architecture) -> Option<&'c Constraint<'c>> {
        let (fixed_register, register) = (cpu.fixed_register, (cpu.fixed_register)(self.code));
        let shares = |code: &str| code.parse() == Ok(index) || (register.is_some() && fixed_register(code) == register);
        all.iter().find(|input| !input.is_output && shares(input.code))
    }

    fn allows(&self, letters: &str) -> bool {
        !self.code.starts_with('{') && self.code.contains(|it| letters.contains(it))
    }
}

fn refuse_assembly<T>() -> Result<T> {
    refuse("inline assembly")
}

impl Translator<'_, '_> {
    pub(super) fn inline_assembly(&mut self, it: Operation, assembly: &Assembly) -> Result<Lanes> {
        let (Ok(template), Ok(list)) = (str::from_utf8(&assembly.text), str::from_utf8(&assembly.constraints)) else {
            return refuse_assembly();
        };
        let Some(constraints) = self.constraints(it, list).filter(|_| it.opcode == Opcode::Call) else {
            return refuse_assembly();
        };
        // Even with no instruction, it can read a register that it names, or have one saved.
        let (cpu, clobbers) =
            (self.builder.function.architecture, Vec::from_iter(list.split(',').filter_map(|it| it.strip_prefix('~'))));
        let untied = constraints
            .iter()
            .enumerate()
            .filter(|(index, it)| it.is_output && it.source(*index, &constraints, cpu).is_none());
        let names_register =
            untied.map(|it| it.1.code).chain(clobbers.iter().copied()).any(|it| (cpu.fixed_register)(it).is_some());
        if (cpu.is_blank)(template) && !names_register {
            return self.blank_assembly(it, &constraints);
        }
        let operands = constraints
            .iter()
            .enumerate()
            .map(|(index, it)| self.assembly_operand(it, it.source(index, &constraints, cpu)));
        let mut operands = operands.collect::<Result<Vec<_>>>()?;
        if self.builder.assembly((template, assembly.flags & INTEL_SYNTAX != 0), &mut operands, &clobbers).is_none() {
            return refuse_assembly();
        }
        let mut results = Vec::new();
        for (constraint, operand) in constraints.iter().zip(operands).filter(|(_, it)| it.is_output && !it.is_in_memory)
        {
            let value = self.builder.mask(operand.value, 8 * operand.size).into();
            self.deliver(constraint, Scalar::Integer(8 * operand.size), value, &mut results)?;
        }
        Ok(self.each_lane(results.len() as u32, |_, lane| results[lane as usize]))
    }

    /// Those of the operands. `None` if they do not fit the call.
    fn constraints<'c>(&self, it: Operation, list: &'c str) -> Option<Vec<Constraint<'c>>> {
        let (types, list) = (&self.module.types, list.split(',').filter(|it| !it.is_empty() && !it.starts_with('~')));
        let result_count = list.clone().filter(|it| it.starts_with('=') && !it.contains('*')).count() as u64;
        let mut results = (0..).map(|index| if result_count == 1 { Some(it.ty) } else { types.member(it.ty, index) });
        let (mut arguments, mut all) = (it.arguments().iter().copied().zip(0..), Vec::new());
        for text in list.take(MOST_OPERANDS + 1) {
            let (is_output, is_indirect) = (text.starts_with('='), text.contains('*'));
            let code = text.split('|').next()?.trim_start_matches(['=', '&', '*', '%']);
            let argument = if is_output && !is_indirect { None } else { Some(arguments.next()?) };
            let ty = match argument {
                None => Some(results.next()??),
                Some((argument, _)) if !is_indirect => Some(self.type_of(argument)),
                Some((argument, _)) if self.type_of(argument) != Type::POINTER => return None,
                Some((_, index)) => self
                    .module
                    .attributes
                    .of(it.attributes, Slot::Parameter(index))
                    .iter()
                    .find_map(|it| if let Attribute::Type("elementtype", ty) = *it { Some(ty) } else { None }),
            };
            all.push(Constraint { code, is_output, is_indirect, ty, argument: argument.map(|it| it.0) });
        }
        let results_fit = match result_count {
            0 | 1 => (it.ty == Type::VOID) == (result_count == 0) && !types.is_aggregate(it.ty),
            _ => types.is_aggregate(it.ty) && types.length(it.ty) == Some(result_count),
        };
        (results_fit && arguments.next().is_none() && all.len() <= MOST_OPERANDS).then_some(all)
    }

    fn assembly_operand<'c>(
        &mut self,
        it: &Constraint<'c>,
        source: Option<&Constraint>,
    ) -> Result<AssemblyOperand<'c>> {
        let is_in_memory = it.is_indirect && it.allows("mo") && source.is_none();
        let size =
            match it.ty.map(|ty| (self.module.types.is_integer(ty) || ty == Type::POINTER, self.module.types.bits(ty)))
            {
                _ if is_in_memory => 8,
                Some((true, bits @ (8 | 16 | 32 | 64))) if it.is_output || !it.is_indirect => bits as u8 / 8,
                _ => return refuse_assembly(),
            };
        let value = it.argument.map_or(Ok(Value::ZERO), |argument| self.scalar(argument))?.low;
        Ok(AssemblyOperand { code: it.code, size, is_output: it.is_output, is_in_memory, value })
    }

    /// Stores an output, or adds it to the results.
    fn deliver(&mut self, output: &Constraint, scalar: Scalar, value: Value, results: &mut Vec<Value>) -> Result<()> {
        match output.argument {
            Some(address) => self.scalar(address).map(|address| self.builder.store(scalar, address.low, value))?,
            None => results.push(value),
        }
        Ok(())
    }

    /// A barrier, which computes its inputs and passes on those that share their place with an output.
    fn blank_assembly(&mut self, it: Operation, constraints: &[Constraint]) -> Result<Lanes> {
        for input in constraints.iter().filter_map(|it| it.argument) {
            if self.is_plain_scalar(self.type_of(input))? {
                self.scalar(input).map(|value| self.builder.push(Inst::Keep(value.low)))?;
            }
        }
        self.builder.inline(&[], &[], 0);
        let mut results = Vec::new();
        for (index, output) in constraints.iter().enumerate().filter(|it| it.1.is_output) {
            let source = output.source(index, constraints, self.builder.function.architecture);
            if output.is_indirect && source.is_none() {
                continue;
            }
            let (Some(ty), input) = (output.ty, source.and_then(|it| it.argument)) else { return refuse_assembly() };
            // LLVM then takes the input for the output's address.
            let is_only_memory = output.is_indirect && output.allows("mo") && !output.allows("rqx");
            if is_only_memory || source.is_some_and(|it| it.is_indirect) {
                return refuse_assembly();
            }
            let (scalar, value) = match input {
                Some(input)
                    if self.type_of(input) == it.ty && constraints.iter().filter(|it| it.is_output).count() == 1 =>
                {
                    return self.value(input);
                }
                _ if !self.is_plain_scalar(ty)? => return refuse_assembly(),
                None => (self.shape_of_type(ty)?.scalar, ZERO.into()),
                Some(input) => match (self.shape(input)?.scalar, self.shape_of_type(ty)?.scalar) {
                    _ if !self.is_plain_scalar(self.type_of(input))? => return refuse_assembly(),
                    (Scalar::Integer(from), to @ Scalar::Integer(bits)) => {
                        (to, self.scalar(input).map(|value| self.builder.resize(value, from, bits, false))?)
                    }
                    (from, to) if from == to => (to, self.scalar(input)?),
                    _ => return refuse_assembly(),
                },
            };
            self.deliver(output, scalar, value, &mut results)?;
        }
        Ok(self.each_lane(results.len() as u32, |_, lane| results[lane as usize]))
    }

    fn is_plain_scalar(&mut self, ty: Type) -> Result<bool> {
        Ok(self.module.types.lanes(ty).is_none() && self.shape_of_type(ty)?.is_scalar())
    }
}
