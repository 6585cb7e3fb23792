//! Shuffles of one register, described byte by byte. The CPU's code matches them against its instructions.

use std::ops::Deref;

use smallvec::SmallVec;

use crate::compile::baseline::lir::{Class, Operand, Var};
use crate::compile::baseline::lower::ZERO;

/// What a position of the result gets.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Pick {
    Any,
    Zero,
    /// What a variable has at a position.
    From(Var, u8),
}

impl Pick {
    pub fn of(source: Var, position: usize) -> Pick {
        Pick::From(source, position as u8)
    }

    pub fn origin(self) -> Option<(Var, usize)> {
        if let Pick::From(source, position) = self { Some((source, position.into())) } else { None }
    }

    pub fn position(self) -> Option<usize> {
        self.origin().map(|(_, position)| position)
    }

    /// A register that has it.
    pub fn source(self) -> Option<Operand> {
        match self {
            Pick::Any => None,
            Pick::Zero => Some(ZERO),
            Pick::From(source, _) => Some(Operand::Var(source)),
        }
    }

    /// One that does for both.
    fn unite(self, other: Pick) -> Option<Pick> {
        match (self, other) {
            (Pick::Any, only) | (only, Pick::Any) => Some(only),
            _ => (self == other).then_some(self),
        }
    }
}

/// A pick for each of 16 or 32 bytes, or for larger units that make up as many.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Pattern {
    picks: [Pick; 32],
    length: usize,
}

impl Deref for Pattern {
    type Target = [Pick];

    fn deref(&self) -> &[Pick] {
        &self.picks[..self.length]
    }
}

impl Pattern {
    pub fn new(length: usize, mut pick: impl FnMut(usize) -> Pick) -> Pattern {
        let mut picks = [Pick::Any; 32];
        for (at, place) in picks[..length].iter_mut().enumerate() {
            *place = pick(at);
        }
        Pattern { picks, length }
    }

    /// Of the result, for a pattern of bytes.
    pub fn class(&self) -> Class {
        super::class_for(self.length)
    }

    pub fn has_zeros(&self) -> bool {
        self.contains(&Pick::Zero)
    }

    /// In the order of their first use.
    pub fn sources(&self) -> SmallVec<[Var; 4]> {
        let mut sources = SmallVec::new();
        for (source, _) in self.iter().filter_map(|pick| pick.origin()) {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        sources
    }

    pub fn only_source(&self) -> Option<Operand> {
        let mut sources = self.iter().filter_map(|pick| Some(pick.origin()?.0));
        let first = sources.next()?;
        sources.all(|source| source == first).then_some(Operand::Var(first))
    }

    /// The two operands with which an instruction gives this pattern. For each position, `instruction` says which operand it
    /// takes from, and where. An operand that does not matter repeats the other.
    pub fn inputs(&self, instruction: impl Fn(usize) -> (usize, usize)) -> Option<[Operand; 2]> {
        let mut inputs = [None; 2];
        for (at, pick) in self.iter().enumerate() {
            let Some(source) = pick.source() else { continue };
            let (input, position) = instruction(at);
            if *inputs[input].get_or_insert(source) != source || pick.position().is_some_and(|it| it != position) {
                return None;
            }
        }
        Some([inputs[0].or(inputs[1]).unwrap_or(ZERO), inputs[1].or(inputs[0]).unwrap_or(ZERO)])
    }

    /// The operand that is the result as it is.
    pub fn as_unchanged(&self) -> Option<Operand> {
        self.inputs(|at| (0, at)).map(|[source, _]| source)
    }

    /// The source and position that all picks have, if more than one matters.
    pub fn as_repeated_pick(&self) -> Option<(Var, usize)> {
        let common = self.iter().try_fold(Pick::Any, |common, &pick| common.unite(pick))?;
        common.origin().filter(|_| self.iter().filter(|&&pick| pick == common).count() > 1)
    }

    /// The same in units of so many picks, if those stay together and aligned.
    pub fn in_units(&self, size: usize) -> Option<Pattern> {
        let mut units = Pattern { picks: [Pick::Any; 32], length: self.length / size };
        for (at, &pick) in self.iter().enumerate() {
            let unit = match pick.origin() {
                Some((_, position)) if position % size != at % size => return None,
                Some((source, position)) => Pick::of(source, position / size),
                None => pick,
            };
            units.picks[at / size] = units.picks[at / size].unite(unit)?;
        }
        Some(units)
    }

    /// For a pattern that keeps each byte among its 16: a pattern of 16 that does for all of them.
    pub fn in_either_half(&self) -> Option<Pattern> {
        let mut half = Pattern { picks: [Pick::Any; 32], length: 16 };
        for (at, &pick) in self.iter().enumerate() {
            let pick = pick.origin().map_or(pick, |(source, position)| Pick::of(source, position % 16));
            half.picks[at % 16] = half.picks[at % 16].unite(pick)?;
        }
        Some(half)
    }

    /// Replaces each pick from a variable. `replace` gets its own position, its source, and the position in that.
    pub fn redirected(&self, replace: impl Fn(usize, Var, usize) -> Pick) -> Pattern {
        Pattern::new(self.length, |to| self[to].origin().map_or(self[to], |(source, at)| replace(to, source, at)))
    }

    /// With `filler` for the picks from other variables.
    pub fn restricted(&self, kept: Var, filler: Pick) -> Pattern {
        self.redirected(|_, source, at| if source == kept { Pick::of(source, at) } else { filler })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `a3` is position 3 of variable 0, and `b3` of variable 1.
    fn parse(text: &str) -> Pattern {
        let picks = Vec::from_iter(text.split(' ').map(|word| match word.split_at(1) {
            ("_", _) => Pick::Any,
            ("0", _) => Pick::Zero,
            (letter, position) => Pick::From((letter == "b").into(), position.parse().unwrap()),
        }));
        Pattern::new(picks.len(), |at| picks[at])
    }

    #[test]
    fn units_stay_together_and_aligned() {
        assert_eq!(parse("a2 a3 _ b1 0 _ _ _").in_units(2), Some(parse("a1 b0 0 _")));
        for broken in ["a1 a2", "a0 b1", "a0 a3", "a0 0", "_ a0"] {
            assert_eq!(parse(broken).in_units(2), None, "{broken}");
        }
    }

    #[test]
    fn an_instruction_gets_its_operands() {
        let ([a, b], interleave) = ([0, 1].map(Operand::Var), |at: usize| (at % 2, at / 2));
        assert!(parse("b0 a0 _ a1").inputs(interleave) == Some([b, a]));
        assert!(parse("a0 0 a1 0").inputs(interleave) == Some([a, ZERO]));
        assert!(parse("_ a0 _ a1").inputs(interleave) == Some([a, a]));
        for other in ["a0 b0 b1 a1", "a0 b0 a1 0", "a0 b1 a1 b1"] {
            assert!(parse(other).inputs(interleave).is_none(), "{other}");
        }
    }

    #[test]
    fn halves_agree_where_both_matter() {
        let reversed = |at: usize| Pick::of(0, at ^ 15);
        let sparse = Pattern::new(32, |at| if (at < 16) == at.is_multiple_of(2) { reversed(at) } else { Pick::Any });
        assert_eq!(sparse.in_either_half(), Some(Pattern::new(16, reversed)));
        assert_eq!(Pattern::new(32, |at| if at == 31 { Pick::Zero } else { reversed(at) }).in_either_half(), None);
    }

    #[test]
    fn one_pick_alone_is_not_repeated() {
        assert_eq!(parse("a2 _ a2 a2").as_repeated_pick(), Some((0, 2)));
        for other in ["a2 _ _ _", "a2 b2", "a2 a2 0", "0 0"] {
            assert_eq!(parse(other).as_repeated_pick(), None, "{other}");
        }
    }
}
