//! Walks a function's IR once, and has `lower/` write its low-level IR.
//!
//! A value is a run of *lanes*, one for each scalar in it. Many instructions only rearrange lanes, and so cost nothing.

mod attributes;
mod calls;
mod control;
mod data;
mod globals;
mod instructions;
mod intrinsics;
mod shapes;
mod tail_calls;
mod treatment;

use object::elf;

use self::attributes::AttributeCache;
use self::control::Flow;
use self::data::Content;
use self::globals::Access;
pub use self::globals::{Globals, anonymous_names, is_available, is_optional};
use self::shapes::{Shape, Shapes};
use self::treatment::Subject;
use super::lir::{Destination, Inst, Operand};
use super::lower::{Builder, Value};
use super::target::Passed;
use super::{Options, Result, refuse};
use crate::ir::{self, Body, Constant, GlobalId, Module, ValueKind, little_endian};
use crate::link::AVAILABLE_CODE;

/// The position of a value's first lane in [`Translator::lanes`].
type Lanes = u32;

/// For a local value that has not been reached.
const NO_LANES: Lanes = Lanes::MAX;

/// What lasts from one function to the next: what has been learned of the module.
pub struct Translation<'p> {
    pub globals: Globals<'p>,
    shapes: Shapes,
    attributes: AttributeCache,
}

/// What can last from one module to the next. See [`Translator`].
#[derive(Default)]
pub struct Buffers {
    /// It has the object so far.
    pub builder: Builder,
    content: Content,
    values: Vec<Lanes>,
    lanes: Vec<Value>,
    flow: Flow,
    passed: Vec<Passed>,
}

/// Translates one function, or data. The module may grow between two functions, so it is borrowed anew for each.
pub struct Translator<'a, 'p> {
    module: &'a Module,
    body: &'a Body,
    builder: &'a mut Builder,
    globals: &'a mut Globals<'p>,
    shapes: &'a mut Shapes,
    attributes: &'a mut AttributeCache,
    content: &'a mut Content,
    /// By local value.
    values: &'a mut Vec<Lanes>,
    lanes: &'a mut Vec<Value>,
    flow: &'a mut Flow,
    /// Of one call or return.
    passed: &'a mut Vec<Passed>,
}

impl<'p> Translation<'p> {
    pub fn new(module: &Module, options: Options<'p>) -> Result<Translation<'p>> {
        module.flags.iter().try_for_each(|name| treatment::check(Subject::ModuleFlag, name, b"", true))?;
        if module.has_assembly {
            return refuse("module-level assembly");
        } else if options.is_debugged && module.has_debug_info {
            return refuse("debug information for a debugger or profiler");
        }
        Ok(Translation {
            globals: Globals::new(options),
            shapes: Shapes::default(),
            attributes: AttributeCache::default(),
        })
    }

    /// Begins a function. For data, any body will do.
    pub fn translator<'a>(
        &'a mut self,
        module: &'a Module,
        body: &'a Body,
        buffers: &'a mut Buffers,
    ) -> Translator<'a, 'p> {
        let (Translation { globals, shapes, attributes }, Buffers { builder, content, values, lanes, flow, passed }) =
            (self, buffers);
        builder.begin_function();
        values.clear();
        lanes.clear();
        Translator { module, body, builder, globals, shapes, attributes, content, values, lanes, flow, passed }
    }
}

impl Translator<'_, '_> {
    /// Leaves the function in the builder.
    pub fn function(&mut self, id: GlobalId) -> Result<Destination> {
        let (function, object) = (&self.module[id], &mut self.builder.object);
        let symbol = self.globals.begin_function(object, self.module, id)?;
        self.values.resize(self.body.instructions.len(), NO_LANES);
        self.parameters(id)?;
        self.blocks(id)?;
        if self.always_needs_personality(id) {
            self.use_personality(id)?;
        }
        let name = if self.globals.is_carried_along(self.module, id) {
            Some(AVAILABLE_CODE)
        } else {
            function.section.as_deref()
        };
        name.map_or(Ok(()), |name| treatment::check(Subject::FunctionSection, name, b"", true))?;
        let section = globals::section(
            &mut self.builder.object,
            name.unwrap_or(b".text"),
            elf::SHT_PROGBITS,
            elf::SHF_EXECINSTR,
        )?;
        Ok(Destination { symbol, section, align: function.align_bits.map_or(0, |bits| 1 << bits) })
    }

    #[inline(always)]
    fn type_of(&self, value: ir::Value) -> ir::Type {
        self.module.type_of(self.body, value)
    }

    #[inline(always)]
    fn shape_of_type(&mut self, ty: ir::Type) -> Result<Shape> {
        self.shapes.of(self.module, ty)
    }

    #[inline(always)]
    fn shape(&mut self, value: ir::Value) -> Result<Shape> {
        self.shape_of_type(self.type_of(value))
    }

    /// A constant is worked out anew at each use, so that it takes no register in between.
    #[inline(always)]
    fn value(&mut self, value: ir::Value) -> Result<Lanes> {
        if value.is_local() { Ok(self.values[value.index() as usize]) } else { self.constant(value) }
    }

    /// Of a value that is one scalar.
    #[inline(always)]
    fn scalar(&mut self, value: ir::Value) -> Result<Value> {
        self.value(value).map(|lanes| self.lane(lanes, 0))
    }

    #[inline]
    fn lane(&self, lanes: Lanes, index: u32) -> Value {
        self.lanes[(lanes + index) as usize]
    }

    #[inline(always)]
    fn keep(&mut self, value: impl Into<Value>) -> Lanes {
        self.lanes.push(value.into());
        self.lanes.len() as Lanes - 1
    }

    /// Makes a value lane by lane. `make` must make no other meanwhile.
    #[inline]
    fn each_lane(&mut self, length: u32, mut make: impl FnMut(&mut Self, u32) -> Value) -> Lanes {
        let first = self.lanes.len() as Lanes;
        for index in 0..length {
            let lane = make(self, index);
            self.lanes.push(lane);
        }
        first
    }

    fn constant(&mut self, value: ir::Value) -> Result<Lanes> {
        let (module, shape) = (self.module, self.shape(value)?);
        if let ValueKind::Global(global) = value.kind() {
            let address = self.globals.address(&mut self.builder.object, module, global).map(|it| self.address(it))?;
            return Ok(self.keep(address));
        }
        Ok(match module.constant(value) {
            Some(&Constant::Number([low, high])) => {
                self.keep(Value::constant(u128::from(high) << 64 | u128::from(low), 128))
            }
            // Even a type of no size can have any number of members.
            _ if shape.length == 0 => 0,
            Some(Constant::Zero | Constant::Undef | Constant::Poison) => {
                self.each_lane(shape.length, |_, _| Value::ZERO)
            }
            Some(&Constant::BlockAddress(function, block)) => {
                let symbol = self.globals.block(&mut self.builder.object, module, function, block)?;
                self.keep(Operand::Symbol(symbol, 0))
            }
            Some(Constant::Expression(expression)) => self.operation(expression.operation())?,
            Some(Constant::Data(bytes)) => {
                let size = usize::from(shape.scalar.bits() / 8);
                self.each_lane(shape.length, |_, lane| {
                    Value::constant(little_endian(&bytes[lane as usize * size..][..size]), 128)
                })
            }
            Some(&Constant::Splat(element)) => {
                self.scalar(element).map(|element| self.each_lane(shape.length, |_, _| element))?
            }
            Some(Constant::Aggregate(members)) => {
                let mut all = Vec::with_capacity(shape.length as usize);
                for &member in members {
                    let (first, count) = (self.value(member)? as usize, self.shape(member)?.length as usize);
                    all.extend_from_slice(&self.lanes[first..][..count]);
                }
                self.each_lane(shape.length, |_, lane| all[lane as usize])
            }
            _ => return self.refuse_constant(value),
        })
    }

    fn address(&mut self, (symbol, access): (crate::link::builder::SymbolId, Access)) -> Operand {
        match access {
            Access::Near => Operand::Symbol(symbol, 0),
            Access::Far => self.builder.define(|to| Inst::FarAddress { to, symbol }),
            Access::ThreadLocal => self.builder.define(|to| Inst::ThreadAddress { to, symbol }),
        }
    }

    fn refuse_constant<T>(&self, constant: ir::Value) -> Result<T> {
        refuse(format_args!("the constant {}", self.module.show_constant(constant)))
    }
}
