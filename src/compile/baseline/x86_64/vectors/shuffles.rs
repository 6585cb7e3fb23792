//! Finds instructions for any [`Pattern`] of bytes.
//!
//! Most shuffling instructions work within each half of a register. So a pattern that crosses halves is first reduced to
//! ones that do not, by moving whole halves or quarters before or after them. Such a pattern is tried against each single
//! instruction. If none fits, each source is shuffled alone and the results are merged. That ends at `pshufb`, which can
//! do anything with one source. SSE2 lacks it, and goes down to moving 16-bit words one by one.

use smallvec::SmallVec;

use super::elements::HALF;
use super::instructions::*;
use crate::compile::baseline::lir::{Class, Operand, Var};
use crate::compile::baseline::lower::vectors::{Pattern, Pick};
use crate::compile::baseline::lower::{Scalar, ZERO};
use crate::compile::baseline::x86_64::Lowering;

/// A source, and the index of a half of it.
type Half = (Var, usize);

/// The halves that some picks are from.
fn halves_of(picks: &[Pick]) -> SmallVec<[Half; 4]> {
    let mut halves = SmallVec::new();
    for half in picks.iter().filter_map(|pick| pick.origin()).map(|(source, at)| (source, at / HALF)) {
        if !halves.contains(&half) {
            halves.push(half);
        }
    }
    halves
}

/// The index that some halves have, if they agree.
fn common_index(halves: &[Half]) -> Option<usize> {
    let index = halves.first().map_or(0, |half| half.1);
    halves.iter().all(|half| half.1 == index).then_some(index)
}

/// An immediate with a field of so many bits for each pick, which has the low bits of its position.
fn selectors(picks: &[Pick], bits: usize) -> u8 {
    let field = |(index, pick): (usize, &Pick)| (pick.position().unwrap_or(index) % (1 << bits)) << (bits * index);
    picks.iter().enumerate().map(field).sum::<usize>() as u8
}

/// Four fields that leave everything in place.
const IN_ORDER: u8 = 0b11_10_01_00;

impl Lowering<'_> {
    pub fn native_shuffle(&mut self, pattern: &Pattern) -> Operand {
        if let Some(unchanged) = pattern.as_unchanged() {
            unchanged
        } else if let Some(broadcast) = self.broadcast(pattern) {
            broadcast
        } else if pattern.len() == HALF {
            self.short_shuffle(pattern)
        } else {
            self.long_shuffle(pattern)
        }
    }

    fn step(&mut self, instruction: Instruction, class: Class, operands: &[Operand], immediate: u8) -> Operand {
        self.share(instruction.for_class(class), class, operands, immediate)
    }

    fn broadcast(&mut self, pattern: &Pattern) -> Option<Operand> {
        // This rules out most patterns at once.
        if pattern[0].origin().zip(pattern[8].origin()).is_some_and(|(first, later)| first != later) {
            return None;
        }
        let instructions = [(1, VPBROADCASTB), (2, VPBROADCASTW), (4, VPBROADCASTD), (8, VPBROADCASTQ)];
        let (size, instruction, (source, index)) = instructions
            .into_iter()
            .filter(|&(_, instruction)| self.offers(instruction))
            .find_map(|(size, instruction)| Some((size, instruction, pattern.in_units(size)?.as_repeated_pick()?)))?;
        let source = Operand::Var(source);
        let loaded = if size >= 4 { self.load_again(source, index * size, size as u8, Class::Vector) } else { None };
        let first = loaded.or((index == 0).then_some(source))?;
        Some(self.step(instruction, pattern.class(), &[first], 0))
    }

    fn short_shuffle(&mut self, pattern: &Pattern) -> Operand {
        let halves = halves_of(pattern);
        if halves.len() == 2
            && let Some(permuted) =
                self.permutation(&Pattern::new(2 * HALF, |at| pattern.get(at).copied().unwrap_or(Pick::Any)))
        {
            return permuted;
        }
        let lowered: SmallVec<[Var; 4]> = halves.iter().map(|&half| self.lowered(half)).collect();
        self.within_halves(&pattern.redirected(|_, source, at| {
            let position = halves.iter().position(|&half| half == (source, at / HALF));
            Pick::of(position.map_or(source, |position| lowered[position]), at % HALF)
        }))
    }

    fn lowered(&mut self, (source, index): Half) -> Var {
        let half = self.half(Operand::Var(source), index);
        self.as_variable(half, Class::Vector)
    }

    fn long_shuffle(&mut self, pattern: &Pattern) -> Operand {
        let needed = [&pattern[..HALF], &pattern[HALF..]].map(halves_of);
        if needed.iter().zip(0..).all(|(halves, index)| halves.iter().all(|half| half.1 == index)) {
            self.within_halves(pattern)
        } else if pattern[HALF..].iter().all(|&pick| pick == Pick::Any) {
            self.short_shuffle(&Pattern::new(HALF, |at| pattern[at]))
        } else if pattern.in_units(HALF).is_none()
            && let Some(done) = self.permutation(pattern).or_else(|| self.then_move_quarters(pattern))
        {
            done
        } else if let [Some(low), Some(high)] = [0, 1].map(|index| common_index(&needed[index])) {
            self.then_move_halves(pattern, [low, high])
        } else {
            self.move_halves_first(pattern, &needed)
        }
    }

    /// One instruction moves the large elements of one source anywhere.
    fn permutation(&mut self, pattern: &Pattern) -> Option<Operand> {
        let (source, class) = (pattern.only_source().filter(|_| !pattern.has_zeros())?, Class::WideVector);
        if !self.offers(VPERMQ) {
            return None;
        } else if let Some(quarters) = pattern.in_units(8) {
            return Some(self.step(VPERMQ, class, &[source], selectors(&quarters, 2)));
        }
        let words = pattern.in_units(4)?;
        let indices =
            self.bytes(2 * HALF, |at| if at % 4 == 0 { words[at / 4].position().unwrap_or(0) as u8 } else { 0 });
        Some(self.step(VPERMD, class, &[indices, source], 0))
    }

    /// Makes each quarter of the result in the half that its bytes are in, if there is room.
    fn then_move_quarters(&mut self, pattern: &Pattern) -> Option<Operand> {
        let (mut made, mut taken, mut immediate) = ([None; 4], [0; 2], 0);
        for (index, quarter) in pattern.chunks(8).enumerate() {
            if quarter.iter().any(|&pick| pick != Pick::Any) {
                let half = common_index(&halves_of(quarter)).filter(|&half| taken[half] < 2)?;
                made[2 * half + taken[half]] = Some(quarter);
                immediate |= (2 * half + taken[half]) << (2 * index);
                taken[half] += 1;
            }
        }
        let first = Pattern::new(2 * HALF, |at| made[at / 8].map_or(Pick::Any, |quarter| quarter[at % 8]));
        // Otherwise it would take several steps, and the halves are likely to be simpler one by one.
        if first.only_source().is_none() && first.in_either_half().is_none() {
            return None;
        }
        let unordered = self.within_halves(&first);
        Some(self.step(VPERMQ, Class::WideVector, &[unordered], immediate as u8))
    }

    /// For when each half of the result has its bytes from halves with one index.
    fn then_move_halves(&mut self, pattern: &Pattern, indices: [usize; 2]) -> Operand {
        let made = [0, 1].map(|half| {
            let picks = &pattern[HALF * half..][..HALF];
            let is_long = |&(source, _): &Half| self.class_of(Operand::Var(source)) == Class::WideVector;
            // The same in both halves, since another piece of the vector often needs the other.
            let length = if halves_of(picks).iter().any(is_long) { 2 * HALF } else { HALF };
            let repeated = Pattern::new(length, |at| picks[at % HALF]);
            let made = self
                .within_halves(&repeated.redirected(|to, source, at| Pick::of(source, to / HALF * HALF + at % HALF)));
            (made, indices[half])
        });
        self.combine_halves(made)
    }

    /// Brings each half that is needed to the side where it is needed.
    fn move_halves_first(&mut self, pattern: &Pattern, needed: &[SmallVec<[Half; 4]>; 2]) -> Operand {
        let mut moved = SmallVec::<[Var; 4]>::new();
        for position in 0..needed[0].len().max(needed[1].len()) {
            let longer = &needed[usize::from(position >= needed[0].len())];
            let pair = [0, 1].map(|side| needed[side].get(position).copied().unwrap_or((longer[position].0, side)));
            let combined = self.combine_halves(pair.map(|(source, index)| (Operand::Var(source), index)));
            moved.push(self.as_variable(combined, Class::WideVector));
        }
        self.within_halves(&pattern.redirected(|to, source, at| {
            let position = needed[to / HALF].iter().position(|&half| half == (source, at / HALF));
            Pick::of(position.map_or(source, |position| moved[position]), to / HALF * HALF + at % HALF)
        }))
    }

    /// A register from a half of each of two.
    fn combine_halves(&mut self, [(low, low_index), (high, high_index)]: [(Operand, usize); 2]) -> Operand {
        match (low_index, high_index) {
            (0, 1) if low == high => low,
            (0, 1) => self.step(BLENDPS, Class::WideVector, &[low, high], 0xf0),
            (0, _) => self.join_halves(low, high),
            _ => self.step(VPERM2F128, Class::WideVector, &[low, high], (low_index | (2 + high_index) << 4) as u8),
        }
    }

    /// For a pattern in which no byte leaves its half.
    fn within_halves(&mut self, pattern: &Pattern) -> Operand {
        let (class, half) = (pattern.class(), pattern.in_either_half());
        if let Some(done) = pattern.as_unchanged().or_else(|| self.blend_by_immediate(pattern)) {
            return done;
        } else if let Some(done) = half.as_ref().and_then(|half| self.with_immediate(class, half)) {
            return done;
        } else if let Some(quarters) = pattern.in_units(8)
            && let Some(inputs) = quarters.inputs(|at| (at % 2, quarters[at].position().unwrap_or(0)))
        {
            return self.step(SHUFPD, class, &inputs, selectors(&quarters, 1));
        }
        let words = half.and_then(|half| half.in_units(4));
        match (pattern.only_source(), words) {
            (Some(source), _) => self.of_one_source(source, pattern),
            (_, Some(words)) if !self.offers(BLENDPS) || pattern.sources().len() > 2 => self.in_pairs(class, &words),
            _ => self.every_other(pattern).unwrap_or_else(|| self.merge(pattern)),
        }
    }

    /// For a pattern that leaves everything in place. Zeros are better had from a constant mask.
    fn blend_by_immediate(&mut self, pattern: &Pattern) -> Option<Operand> {
        let (instruction, units) = match pattern.in_units(4) {
            _ if pattern.has_zeros() => return None,
            Some(words) => (BLENDPS, words),
            None => (PBLENDW, pattern.in_either_half()?.in_units(2)?),
        };
        let last = units.iter().rev().find_map(|pick| pick.source());
        let is_second = |at: usize| units[at].source() == last;
        let inputs = units.inputs(|at| (is_second(at).into(), at))?;
        let immediate = (0..units.len()).map(|at| u8::from(is_second(at)) << at).sum();
        match (units.len(), immediate) {
            _ if self.offers(instruction) => Some(self.step(instruction, pattern.class(), &inputs, immediate)),
            (4, 0b1110) => Some(self.step(MOVSS, Class::Vector, &[inputs[1], inputs[0]], 0)),
            _ => None,
        }
    }

    /// The instructions that do the same in each half, and need no constant from memory.
    fn with_immediate(&mut self, class: Class, half: &Pattern) -> Option<Operand> {
        let words = half.in_units(4);
        if let (Some(words), Some(source), false) = (&words, half.only_source(), half.has_zeros()) {
            return Some(self.step(PSHUFD, class, &[source], selectors(words, 2)));
        }
        let unpacks =
            [[PUNPCKLBW, PUNPCKHBW], [PUNPCKLWD, PUNPCKHWD], [PUNPCKLDQ, PUNPCKHDQ], [PUNPCKLQDQ, PUNPCKHQDQ]];
        for (pair, size) in unpacks.into_iter().zip([1, 2, 4, 8]) {
            for (instruction, start) in pair.into_iter().zip([0, HALF / 2]) {
                if let Some(inputs) = half.inputs(|at| (at / size % 2, start + at / (2 * size) * size + at % size)) {
                    return Some(self.step(instruction, class, &inputs, 0));
                }
            }
        }
        if let Some(words) = &words
            && let Some(inputs) = words.inputs(|at| (at / 2, words[at].position().unwrap_or(0)))
        {
            return Some(self.step(SHUFPS, class, &inputs, selectors(words, 2)));
        }
        // The last chance is a window on two registers side by side.
        let start = half.iter().enumerate().find_map(|(to, pick)| Some((pick.position()? + HALF - to) % HALF))?;
        let inputs = half.inputs(|at| ((start + at) / HALF, (start + at) % HALF))?;
        let is_empty = |picks: &[Pick]| picks.iter().all(|pick| pick.position().is_none());
        match half.split_at(HALF - start) {
            _ if start == 0 => None,
            (_, high) if is_empty(high) => Some(self.step(PSRLDQ, class, &inputs[..1], start as u8)),
            (low, _) if is_empty(low) => Some(self.step(PSLLDQ, class, &inputs[1..], (HALF - start) as u8)),
            _ => self.offers(PALIGNR).then(|| self.step(PALIGNR, class, &[inputs[1], inputs[0]], start as u8)),
        }
    }

    /// Any four elements: `shufps` takes two from each operand.
    fn in_pairs(&mut self, class: Class, words: &Pattern) -> Operand {
        let [low, high] = [&words[..2], &words[2..]].map(|pair| match (pair[0].source(), pair[1].source()) {
            (Some(first), Some(second)) if first != second => {
                (self.step(SHUFPS, class, &[first, second], selectors(&[pair[0], Pick::Any, pair[1]], 2)), 0b10_00)
            }
            (first, second) => (first.or(second).unwrap_or(ZERO), selectors(pair, 2)),
        });
        self.step(SHUFPS, class, &[low.0, high.0], low.1 | high.1 << 4)
    }

    /// Shuffles each source alone.
    fn merge(&mut self, pattern: &Pattern) -> Operand {
        let (sources, class) = (pattern.sources(), pattern.class());
        let in_place = pattern.redirected(|to, source, _| Pick::of(source, to));
        if let ([first, _], false) = (&*sources, pattern.has_zeros())
            && self.offers(BLENDPS)
            && in_place.in_units(4).is_some()
        {
            let parts = [0, 1].map(|index| {
                let part = self.within_halves(&pattern.restricted(sources[index], Pick::Any));
                self.as_variable(part, class)
            });
            return self.within_halves(
                &pattern.redirected(|to, source, _| Pick::of(parts[usize::from(source != *first)], to)),
            );
        }
        let mut merged = ZERO;
        for source in sources {
            let part = self.within_halves(&pattern.restricted(source, Pick::Zero));
            merged = if merged == ZERO { part } else { self.step(POR, class, &[merged, part], 0) };
        }
        merged
    }

    fn of_one_source(&mut self, source: Operand, pattern: &Pattern) -> Operand {
        let without_zeros =
            Pattern::new(pattern.len(), |at| if pattern[at] == Pick::Zero { Pick::Any } else { pattern[at] });
        if self.offers(PSHUFB) && without_zeros.as_unchanged().is_none() {
            let control =
                self.bytes(pattern.len(), |at| pattern[at].position().map_or(0x80, |from| (from % HALF) as u8));
            self.step(PSHUFB, pattern.class(), &[source, control], 0)
        } else if pattern.has_zeros() {
            let moved = self.within_halves(&without_zeros);
            let kept = self.bytes(pattern.len(), |at| if pattern[at] == Pick::Zero { 0 } else { 0xff });
            self.step(PAND, pattern.class(), &[moved, kept], 0)
        } else if let Some(words) = pattern.in_units(2) {
            let quick = self.words_by_sse2(source, &words).or_else(|| self.every_other(pattern));
            quick.unwrap_or_else(|| self.word_by_word(source, &words))
        } else {
            self.every_other(pattern).unwrap_or_else(|| self.bytes_by_sse2(source, pattern))
        }
    }

    /// Without `pshufb`, the even or odd bytes or words of two registers are best packed.
    fn every_other(&mut self, pattern: &Pattern) -> Option<Operand> {
        let ways = [(1, PSLLW_BY, PSRLW_BY, PACKUSWB), (2, PSLLD_BY, PSRAD_BY, PACKSSDW)];
        for (size, left, right, pack) in ways.into_iter().filter(|_| pattern.len() == HALF) {
            for start in [0, size] {
                let Some(inputs) = pattern.inputs(|at| (at / 8, start + at % 8 / size * 2 * size + at % size)) else {
                    continue;
                };
                let (class, bits) = (Class::Vector, 8 * size as u8);
                let extended = inputs.map(|input| {
                    let raised = if start == 0 { self.step(left, class, &[input], bits) } else { input };
                    self.step(right, class, &[raised], bits)
                });
                return (!self.offers(PSHUFB)).then(|| self.step(pack, class, &extended, 0));
            }
        }
        None
    }

    /// Words can be shuffled within each 64 bits, once the pairs that they are in have been brought there.
    fn words_by_sse2(&mut self, source: Operand, words: &Pattern) -> Option<Operand> {
        let (mut pairs, mut within) = ([None; 4], [IN_ORDER; 2]);
        for (to, from) in words.iter().enumerate().filter_map(|(to, pick)| Some((to, pick.position()?))) {
            let near = &mut pairs[to / 4 * 2..][..2];
            let free = || [from / 2 % 2, 1 - from / 2 % 2].into_iter().find(|&index| near[index].is_none());
            let index = near.iter().position(|&pair| pair == Some(from / 2)).or_else(free)?;
            near[index] = Some(from / 2);
            within[to / 4] = within[to / 4] & !(3 << (to % 4 * 2)) | ((2 * index + from % 2) << (to % 4 * 2)) as u8;
        }
        let first = (0..4).map(|index| (pairs[index].unwrap_or(index) << (2 * index)) as u8).sum();
        let steps = [(PSHUFD, first), (PSHUFLW, within[0]), (PSHUFHW, within[1])];
        let needed = steps.into_iter().filter(|step| step.1 != IN_ORDER);
        Some(needed.fold(source, |value, (instruction, order)| self.step(instruction, Class::Vector, &[value], order)))
    }

    fn word_by_word(&mut self, source: Operand, words: &Pattern) -> Operand {
        let moves = words.iter().enumerate().filter_map(|(to, pick)| Some((to, pick.position()?)));
        moves.filter(|(to, from)| to != from).fold(source, |value, (to, from)| {
            let word = self.native_element(Scalar::Integer(16), source, 2 * from);
            self.apply(PINSRW, Class::Vector, &[value, word], to as u8)
        })
    }

    /// Gives each byte a word of its own, and shuffles words: those for the even positions, and those for the odd.
    fn bytes_by_sse2(&mut self, source: Operand, pattern: &Pattern) -> Operand {
        let class = Class::Vector;
        let doubled = [PUNPCKLBW, PUNPCKHBW].map(|instruction| {
            let doubled = self.step(instruction, class, &[source, source], 0);
            self.as_variable(doubled, class)
        });
        let from_doubled = pattern.redirected(|to, _, at| Pick::of(doubled[at / 8], at % 8 * 2 + to % 2));
        if from_doubled.in_units(2).is_some() {
            return self.within_halves(&from_doubled);
        }
        let parts = [0, 1].map(|parity| {
            let part = self
                .within_halves(&Pattern::new(HALF, |at| if at % 2 == parity { from_doubled[at] } else { Pick::Any }));
            self.as_variable(part, class)
        });
        self.within_halves(&pattern.redirected(|to, _, _| Pick::of(parts[to % 2], to)))
    }
}
