//! A loop over an array of small structures is vectorized as a long load with a shuffle for each field, or as a shuffle and
//! a long store. Some CPUs do all of either in one instruction.

use smallvec::SmallVec;

use super::Translator;
use crate::compile::baseline::lir::Operand;
use crate::compile::baseline::lower::vectors::{Pieces, Vector};
use crate::ir::{Opcode, Operation, Value};

/// The bytes of a field that one instruction takes.
const STEP: usize = 16;

/// The fields of the last such load, and its first piece to know it by.
pub type Fields = (Operand, Vec<Vector>);

impl Translator<'_, '_> {
    fn can_interleave(&self, whole: &Vector, ways: usize) -> bool {
        (2..=self.builder.function.architecture.most_interleaved).contains(&ways)
            && whole.size().is_multiple_of(ways * STEP)
    }

    fn picked(&self, shuffle: Operation, lane: usize) -> Option<usize> {
        self.module.vector_element(shuffle.operands[2], lane as u32).map(|it| it as usize)
    }

    /// For a shuffle that takes every so many elements of a load, and gives `count`.
    pub(super) fn loaded_field(&mut self, shuffle: Operation, count: usize) -> Option<Vector> {
        let source = shuffle.operands[0];
        let load = self.made_by(Opcode::Load, source).filter(|it| !it.is_volatile && !self.is_mask(source))?;
        let (whole, field) = (self.vector(source)?, self.picked(shuffle, 0)?);
        let ways = whole.count / count;
        if !self.can_interleave(&whole, ways)
            || ways * count != whole.count
            || field >= ways
            || (0..count).any(|lane| self.picked(shuffle, lane) != Some(field + ways * lane))
        {
            return None;
        }
        if !self.vectors.fields.as_ref().is_some_and(|(key, fields)| *key == whole.pieces[0] && fields.len() == ways) {
            // The memory is as it was only if nothing has come since.
            if !self.builder.is_just_loaded(*whole.pieces.last()?) {
                return None;
            }
            let pointer = self.scalar(load.operands[0]).ok()?.low;
            let mut fields = vec![Vector::new(whole.element, count, Pieces::new()); ways];
            for start in (0..whole.size()).step_by(ways * STEP) {
                let place = self.builder.offset(pointer, start as i64);
                let registers = self.builder.load_interleaved(whole.element, ways, place);
                fields.iter_mut().zip(registers).for_each(|(field, register)| field.pieces.push(register));
            }
            self.vectors.fields = Some((whole.pieces[0], fields));
        }
        Some(self.vectors.fields.as_ref()?.1[field].clone())
    }

    /// Stores a value, which is in registers as `whole`, if it is a shuffle that takes elements from a few runs in turn.
    pub(super) fn store_fields(&mut self, value: Value, whole: &Vector, pointer: Operand) -> Option<()> {
        let shuffle = self.made_by(Opcode::ShuffleVector, value)?;
        let takes_turns = |ways: usize| {
            let follows =
                |lane| self.picked(shuffle, lane - ways).is_some_and(|it| self.picked(shuffle, lane) == Some(it + 1));
            (ways..whole.count).all(follows)
        };
        let ways = (2..=4).find(|&ways| self.can_interleave(whole, ways) && takes_turns(ways))?;
        let (sources, mut fields) = (self.vectors::<2>(shuffle)?, Vec::new());
        for field in 0..ways {
            let run: SmallVec<[_; 32]> = (self.picked(shuffle, field)?..).take(whole.count / ways).map(Some).collect();
            fields.push(self.builder.shuffle(&sources, &run));
        }
        for (piece, start) in (0..whole.size()).step_by(ways * STEP).enumerate() {
            let place = self.builder.offset(pointer, start as i64);
            let registers: Pieces = fields.iter().map(|field| field.pieces[piece]).collect();
            self.builder.store_interleaved(whole.element, &registers, place);
        }
        Some(())
    }
}
