//! The `llvm.masked` intrinsics: loads and stores of the elements that a mask has set.

use smallvec::SmallVec;

use super::{Lanes, Translator};
use crate::compile::baseline::lir::Operand;
use crate::compile::baseline::lower::vectors::{Indices, Sign};
use crate::compile::baseline::lower::{Value, ZERO};
use crate::compile::baseline::{Result, refuse};
use crate::ir::{self, Opcode, Operation, Type};

/// Where the elements are in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    /// Where those of a vector would be.
    InPlace,
    /// Each has its own pointer.
    Scattered,
    /// Those that are set lie side by side.
    Compressed,
}

#[derive(Clone, Copy)]
struct Access {
    layout: Layout,
    is_store: bool,
    pointer: ir::Value,
    mask: ir::Value,
    /// What is stored, or what a load gives outside the mask.
    data: ir::Value,
}

impl Translator<'_, '_> {
    /// The operands of `it` are only the arguments. Before LLVM 22 an alignment is among them, which does not matter here.
    pub(in super::super) fn masked_access(&mut self, it: Operation, name: &str) -> Result<Lanes> {
        let layout = match name {
            "load" | "store" => Layout::InPlace,
            "gather" | "scatter" => Layout::Scattered,
            _ => Layout::Compressed,
        };
        let is_store = it.ty == Type::VOID;
        let access = match *it.operands {
            [data, pointer, .., mask] if is_store => Access { layout, is_store, pointer, mask, data },
            [pointer, .., mask, data] => Access { layout, is_store, pointer, mask, data },
            _ => unreachable!("the checker has seen its signature"),
        };
        match self.access_in_registers(access) {
            Some(lanes) => Ok(lanes),
            None => self.access_by_lanes(access).map(|lanes| self.settle(it.ty, lanes)),
        }
    }

    fn access_in_registers(&mut self, Access { layout, is_store, pointer, mask, data }: Access) -> Option<Lanes> {
        let (mask, vector) = (self.vector(mask)?, self.vector(data).filter(|_| !self.is_mask(data))?);
        let loaded = match (layout, is_store) {
            (Layout::InPlace, true) => {
                let pointer = self.scalar(pointer).ok()?.low;
                return self.builder.store_masked(&vector, pointer, &mask).map(|()| 0);
            }
            (Layout::InPlace, false) => {
                let pointer = self.scalar(pointer).ok()?.low;
                let loaded = self.builder.load_masked(vector.element, pointer, &mask)?;
                if vector.range.only() == Some(0) {
                    loaded
                } else {
                    self.builder.select_elements(&mask, &loaded, &vector)?
                }
            }
            (Layout::Scattered, false) => {
                let indices = self
                    .as_indices(pointer)
                    .or_else(|| Some(Indices { base: ZERO, vector: self.vector(pointer)?, shift: 0 }))?;
                self.builder.gather(&indices, &mask, &vector)?
            }
            _ => return None,
        };
        Some(self.keep_vector(loaded))
    }

    /// Pointers into one array.
    fn as_indices(&mut self, pointers: ir::Value) -> Option<Indices> {
        let (it, types) = (self.made_by(Opcode::GetElementPtr, pointers)?, &self.module.types);
        let (base, index, element) = match *it.operands {
            [base, index] => (base, index, it.named_type),
            [base, first, index] if self.module.is_zero(first) => (base, index, types.member(it.named_type, 0)?),
            _ => return None,
        };
        let is_array = it.operands.len() == 2 || matches!(types.kind(it.named_type), ir::TypeKind::Array(..));
        let size = Some(types.size(element)).filter(|size| is_array && matches!(size, 1 | 2 | 4 | 8))?;
        let base = types.is_pointer(self.type_of(base)).then(|| self.scalar(base).ok())??.low;
        let vector = self.vector(self.made_by(Opcode::SExt, index).map_or(index, |it| it.operands[0]))?;
        let vector = self.builder.resize_vector(&vector, vector.bits().max(32), Sign::Signed)?;
        Some(Indices { base, vector, shift: size.ilog2() as u8 })
    }

    /// An element outside the mask goes to a place in the frame, or comes from there, so this takes no branches.
    fn access_by_lanes(&mut self, Access { layout, is_store, pointer, mask, data }: Access) -> Result<Lanes> {
        let (shape, types) = (self.shape(data)?, &self.module.types);
        if self.is_wide(self.type_of(data))
            || (shape.is_packed && layout == Layout::InPlace && shape.scalar.bits() != 128)
        {
            return refuse("a masked access to odd elements");
        }
        let (pointers, mask, elements) = (self.value(pointer)?, self.value(mask)?, self.value(data)?);
        let (size, nowhere) = (types.size(types.scalar(self.type_of(data))), Operand::Frame(self.builder.scratch(0)));
        let (mut next, mut loaded) = (self.lane(pointers, 0).low, SmallVec::<[Value; 16]>::new());
        for lane in 0..shape.length {
            let (is_set, element) = (self.lane(mask, lane).low, self.lane(elements, lane));
            let place = if layout == Layout::Scattered { self.lane(pointers, lane).low } else { next };
            let step = if layout == Layout::Compressed { is_set } else { Operand::Constant(1) };
            next = self.builder.index(next, step, size);
            let place = self.builder.choose(is_set, place, nowhere);
            if is_store {
                self.builder.store(shape.scalar, place, element);
            } else {
                let value = self.builder.load(shape.scalar, place);
                loaded.push(self.builder.select(is_set, value, element));
            }
        }
        Ok(self.each_lane(loaded.len() as u32, |_, lane| loaded[lane as usize]))
    }
}
