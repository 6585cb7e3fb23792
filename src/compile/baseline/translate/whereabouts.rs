//! Notes where a function's values are at the heads of its loops, so that optimized code can take over there.
//!
//! Each variable has one home for all its life, and at a label only homes count. So one list serves all of the loops, and
//! costs their code nothing. A value that is dead at some head reads as anything there, within the bits that are known of it.
//!
//! That needs every value that is used past a head to be read from its own variables, which [`Builder::count`] sees to.
//!
//! [`Builder::count`]: crate::compile::baseline::lower::Builder::count

use super::{Lanes, NO_LANES, Translator};
use crate::compile::baseline::Result;
use crate::compile::baseline::lir::{Class, Operand};
use crate::compile::baseline::lower::vectors::Vector;
use crate::compile::counters::{Fragment, FragmentSource, Loops, Meaning};
use crate::ir::{self, GlobalId, Opcode, Slot, Type};

/// The bits of a larger value could not be numbered.
const LARGEST_VALUE: u64 = 1 << 24;

impl Translator<'_, '_> {
    /// Leaves in the function what the code generator is to find the homes of.
    pub(super) fn track_values(&mut self, function: GlobalId, loops: &mut Loops) -> Result<()> {
        let (module, body) = (self.module, self.body);
        let is_result = |index| module.attributes.has(module[function].attributes, Slot::Parameter(index), "sret");
        let result_pointer = (0..body.block(0).start).find(|&index| is_result(index));
        if self.builder.entry.has_result_pointer() && module.signature(function).result != Type::VOID {
            loops.obstacle = Some("it returns a large aggregate by value".into());
        }
        let is_wanted = self.wanted_values(result_pointer);
        for (instruction, position) in body.instructions.iter().zip(0..).filter(|(it, _)| it.ty != Type::VOID) {
            let (value, lanes) = (loops.value_count, self.values[position as usize]);
            loops.value_count += 1;
            if !is_wanted[position as usize] || lanes == NO_LANES {
                continue;
            }
            let is_promoted = self.is_promoted(ir::Value::local(position));
            let (ty, meaning) = if is_promoted {
                (instruction.named_type, Meaning::Content)
            } else {
                (instruction.ty, Meaning::Itself)
            };
            if module.types.size(ty) > LARGEST_VALUE {
                loops.obstacle = Some("it has a value of many megabytes".into());
                continue;
            }
            let source = FragmentSource::Constant;
            self.describe(Fragment { value, first_bit: 0, bits: 0, meaning, source, number: 0 }, ty, lanes)?;
        }
        loops.block_count = body.block_count();
        for block in self.flow.indirect_targets() {
            let label = self.globals.block(&mut self.builder.object, module, function, block)?;
            let (meaning, source) = (Meaning::Label, FragmentSource::NearSite);
            self.track(
                Fragment { value: block, first_bit: 0, bits: 64, meaning, source, number: 0 },
                Operand::Symbol(label, 0),
                0,
            )?;
        }
        Ok(())
    }

    /// By position: those that cross from block to block, and the answers that a continuation must not change.
    fn wanted_values(&self, result_pointer: Option<u32>) -> Vec<bool> {
        let body = self.body;
        let mut is_wanted = vec![false; body.instructions.len()];
        result_pointer.inspect(|&position| is_wanted[position as usize] = true);
        for block in (0..body.block_count()).map(|index| body.block(index)) {
            for position in block.clone() {
                let it = body.operation(position);
                for operand in it.operands.iter().filter(|operand| operand.is_local()) {
                    is_wanted[operand.index() as usize] |= !(block.start..position).contains(&operand.index());
                }
                if it.opcode == Opcode::Phi {
                    is_wanted[position as usize] = true;
                } else if it.opcode == Opcode::Call && it.ty != Type::VOID {
                    let intrinsic = it.operands[0].as_global().and_then(|callee| self.module[callee].intrinsic);
                    is_wanted[position as usize] |=
                        intrinsic.is_some_and(|it| matches!(it.name, "is.constant" | "objectsize"));
                }
            }
        }
        is_wanted
    }

    /// Tracks each lane of a value, as a fragment like `whole`.
    fn describe(&mut self, whole: Fragment, ty: Type, lanes: Lanes) -> Result<()> {
        if let Some(vector) = self.kept_vector(lanes).cloned() {
            return self.describe_vector(whole, self.module.types.scalar(ty) == Type::I1, &vector);
        }
        let (shape, mut packed) = (self.shape_of_type(ty)?, 0);
        for index in 0..shape.length {
            let (lane, value) = (self.shapes.lane(shape, index), self.lane(lanes, index));
            let (first_bit, bits) =
                (if shape.is_packed { packed } else { 8 * lane.offset }, u16::from(lane.scalar.bits()));
            packed += u32::from(bits);
            self.track(Fragment { first_bit, bits: bits.min(64), ..whole }, value.low, 0)?;
            if bits > 64 {
                self.track(Fragment { first_bit: first_bit + 64, bits: bits - 64, ..whole }, value.high, 0)?;
            }
        }
        Ok(())
    }

    /// Of a vector of `i1`, each element is one bit in memory, and all the bits of a wider one in registers.
    fn describe_vector(&mut self, whole: Fragment, is_mask: bool, vector: &Vector) -> Result<()> {
        let element_size = usize::from(vector.bits() / 8);
        for (&piece, (start, size)) in vector.pieces.iter().zip(self.builder.spans(vector.size())) {
            if !is_mask {
                self.track(Fragment { first_bit: 8 * start as u32, bits: 8 * size as u16, ..whole }, piece, 0)?;
                continue;
            }
            for skipped in (0..size).step_by(element_size) {
                let first_bit = ((start + skipped) / element_size) as u32;
                self.track(Fragment { first_bit, bits: 1, ..whole }, piece, skipped)?;
            }
        }
        Ok(())
    }

    /// For a fragment that begins some bytes into an operand. What the operand lacks is zero.
    fn track(&mut self, mut fragment: Fragment, operand: Operand, skipped: usize) -> Result<()> {
        let size = match self.builder.class_of(operand) {
            _ if matches!(operand, Operand::Literal(_)) => 256,
            Class::Integer => self.builder.significant_bits(operand).into(),
            class => 8 * u16::from(class.size()),
        };
        fragment.bits = fragment.bits.min(size.saturating_sub(8 * skipped as u16));
        let mut variable = None;
        (fragment.source, fragment.number) = match operand {
            // It is still to say that an `alloca` was promoted.
            _ if fragment.bits == 0 => {
                fragment.bits = 1;
                (FragmentSource::Constant, 0)
            }
            Operand::Var(var) => {
                variable = Some((var, skipped as u8));
                (FragmentSource::Constant, 0)
            }
            Operand::Constant(number) => (FragmentSource::Constant, (number >> (8 * skipped)).cast_signed()),
            Operand::Frame(offset) => (FragmentSource::FrameAddress, offset.into()),
            Operand::Symbol(symbol, offset) => {
                let Some(table) = &mut self.globals.table else { return Ok(()) };
                (FragmentSource::NearSite, table.add_address(&mut self.builder.object, symbol, offset.into())?.into())
            }
            Operand::Literal(index) => {
                let bytes = self.builder.function.literals[index as usize];
                for (word, first) in bytes[skipped..].chunks(8).zip((0..fragment.bits).step_by(64)) {
                    let (first_bit, bits) = (fragment.first_bit + u32::from(first), (fragment.bits - first).min(64));
                    let number = Operand::Constant(ir::little_endian(word) as u64);
                    self.track(Fragment { first_bit, bits, ..fragment }, number, 0)?;
                }
                return Ok(());
            }
            Operand::Outgoing(_) => unreachable!("no value is the place of an argument"),
        };
        self.builder.function.tracked.push((fragment, variable));
        Ok(())
    }
}
