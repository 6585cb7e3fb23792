//! A value is a run of *lanes*, one for each scalar in it. Many instructions only rearrange lanes, and so cost nothing.
//! `vectors/` has another form for vectors.

use super::globals::Access;
use super::shapes::Shape;
use super::vectors::FIRST_VECTOR;
use super::{Lanes, Translator};
use crate::compile::baseline::lir::{Class, Inst, Operand};
use crate::compile::baseline::lower::{Scalar, Value};
use crate::compile::baseline::{Result, refuse};
use crate::ir::{self, Constant, ValueKind, little_endian};

impl Translator<'_, '_> {
    #[inline(always)]
    pub(super) fn type_of(&self, value: ir::Value) -> ir::Type {
        self.module.type_of(self.body, value)
    }

    #[inline(always)]
    pub(super) fn shape_of_type(&mut self, ty: ir::Type) -> Result<Shape> {
        self.shapes.of(self.module, ty)
    }

    #[inline(always)]
    pub(super) fn shape(&mut self, value: ir::Value) -> Result<Shape> {
        self.shape_of_type(self.type_of(value))
    }

    /// A constant is worked out anew at each use, so that it takes no register in between.
    #[inline(always)]
    pub(super) fn value(&mut self, value: ir::Value) -> Result<Lanes> {
        if !value.is_local() {
            return self.constant(value);
        }
        let lanes = self.values[value.index() as usize];
        Ok(if lanes < FIRST_VECTOR { lanes } else { self.take_apart(self.type_of(value), lanes) })
    }

    /// Of a value that is one scalar.
    #[inline(always)]
    pub(super) fn scalar(&mut self, value: ir::Value) -> Result<Value> {
        self.value(value).map(|lanes| self.lane(lanes, 0))
    }

    #[inline]
    pub(super) fn lane(&self, lanes: Lanes, index: u32) -> Value {
        self.lanes[(lanes + index) as usize]
    }

    #[inline(always)]
    pub(super) fn keep(&mut self, value: impl Into<Value>) -> Lanes {
        self.lanes.push(value.into());
        self.lanes.len() as Lanes - 1
    }

    /// Makes a value lane by lane. `make` must make no other meanwhile.
    #[inline]
    pub(super) fn each_lane(&mut self, length: u32, mut make: impl FnMut(&mut Self, u32) -> Value) -> Lanes {
        let first = self.lanes.len() as Lanes;
        for index in 0..length {
            let lane = make(self, index);
            self.lanes.push(lane);
        }
        first
    }

    /// New variables that a value of some shape can be assigned to, lane by lane.
    pub(super) fn variables(&mut self, shape: Shape) -> Lanes {
        if shape.fits_vector_registers {
            return self.vector_variables(shape);
        }
        self.each_lane(shape.length, |this, lane| {
            let scalar = this.shapes.lane(shape, lane).scalar;
            let class = if matches!(scalar, Scalar::Float | Scalar::Double) { Class::Float } else { Class::Integer };
            let low = Operand::Var(this.builder.variable(class, scalar.bits().min(64)));
            if scalar.bits() > 64 { Value { low, high: Operand::Var(this.builder.phi()) } } else { low.into() }
        })
    }

    pub(super) fn constant(&mut self, value: ir::Value) -> Result<Lanes> {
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
            Some(Constant::Expression(expression)) => self.lane_by_lane(expression.operation())?,
            Some(Constant::Data(bytes)) => {
                let size = usize::from(shape.scalar.bits() / 8);
                self.each_lane(shape.length, |_, lane| {
                    // The last limb of a wide integer may be short.
                    let rest = &bytes[lane as usize * size..];
                    Value::constant(little_endian(&rest[..size.min(rest.len())]), 128)
                })
            }
            Some(&Constant::Splat(element)) => {
                let (limbs, element) = (self.shape(element)?.length, self.value(element)?);
                self.each_lane(shape.length, |this, lane| this.lane(element, lane % limbs))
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

    pub(super) fn address(&mut self, (symbol, access): (crate::link::builder::SymbolId, Access)) -> Operand {
        match access {
            Access::Near => Operand::Symbol(symbol, 0),
            Access::Far => self.builder.define(|to| Inst::FarAddress { to, symbol }),
            Access::ThreadLocal => self.builder.define(|to| Inst::ThreadAddress { to, symbol }),
        }
    }

    pub(super) fn refuse_constant<T>(&self, constant: ir::Value) -> Result<T> {
        refuse(format_args!("the constant {}", self.module.show_constant(constant)))
    }
}
