//! Shuffles: one instruction if there is one for the pattern, and otherwise a lookup in each source as a table of bytes.

use super::instructions::*;
use super::{at_element, on_elements};
use crate::compile::baseline::aarch64::Lowering;
use crate::compile::baseline::lir::Operand;
use crate::compile::baseline::lower::ZERO;
use crate::compile::baseline::lower::vectors::Pattern;

/// For a position among so many: the operand that it takes from, and where.
type Permutation = fn(usize, usize) -> (usize, usize);

const PERMUTATIONS: [(u32, Permutation); 6] = [
    (ZIP1, |at, _| (at % 2, at / 2)),
    (ZIP2, |at, count| (at % 2, (count + at) / 2)),
    (UZP1, |at, count| (2 * at / count, 2 * at % count)),
    (UZP2, |at, count| (2 * at / count, 2 * at % count + 1)),
    (TRN1, |at, _| (at % 2, at & !1)),
    (TRN2, |at, _| (at % 2, at | 1)),
];

impl Lowering<'_> {
    pub fn native_shuffle(&mut self, pattern: &Pattern) -> Operand {
        if let Some(source) = pattern.as_unchanged() {
            return source;
        }
        let in_units = |size| self.permute(&pattern.in_units(size)?, size);
        if let Some(result) = [8, 4, 2, 1].into_iter().find_map(in_units) {
            return result;
        }
        for start in 1..16 {
            if let Some(inputs) = pattern.inputs(|at| ((start + at) / 16, (start + at) % 16)) {
                return self.on_vectors(EXT | (start as u32) << 11, &inputs);
            }
        }
        // An index beyond the table gives zero in the first lookup, and changes nothing in the others.
        let looked_up = pattern.sources().into_iter().fold(None, |so_far, source| {
            let index = |at: usize| pattern[at].origin().filter(|it| it.0 == source).map_or(0xff, |it| it.1 as u8);
            let (table, indices) = (Operand::Var(source), self.bytes(16, index));
            Some(match so_far {
                None => self.on_vectors(TBL, &[table, indices]),
                Some(so_far) => self.onto_vector(TBX, &[so_far, table, indices]),
            })
        });
        looked_up.unwrap_or(ZERO)
    }

    /// For a pattern of units of so many bytes.
    fn permute(&mut self, units: &Pattern, size: usize) -> Option<Operand> {
        let (count, bits) = (units.len(), 8 * size as u8);
        if let Some((source, position)) = units.as_repeated_pick() {
            return Some(self.on_vectors(at_element(DUP, size, position * size), &[Operand::Var(source)]));
        }
        for (opcode, permutation) in PERMUTATIONS {
            if let Some(inputs) = units.inputs(|at| permutation(at, count)) {
                return Some(self.on_vectors(on_elements(opcode, bits), &inputs));
            }
        }
        for (opcode, group) in [(REV16, 2), (REV32, 4), (REV64, 8)].into_iter().filter(|it| it.1 > size) {
            if let Some([source, _]) = units.inputs(|at| (0, at ^ (group / size - 1))) {
                return Some(self.on_vectors(on_elements(opcode, bits), &[source]));
            }
        }
        // All but one stay where they are.
        (0..count).find_map(|to| {
            let from = units[to].position().unwrap_or(0);
            let inputs = units.inputs(|at| if at == to { (1, from) } else { (0, at) })?;
            let opcode = at_element(INS, size, to * size) | ((from * size) as u32) << 11;
            Some(self.onto_vector(opcode, &inputs))
        })
    }
}
