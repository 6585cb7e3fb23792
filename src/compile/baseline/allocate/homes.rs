//! Gives each global variable one *home* for all its life: a register, a slot in the frame, or both.
//!
//! Variables that are assigned to one another and never live at once are joined in a *bundle*, so that most phis cost no
//! move. Then the bundles choose, the most valuable first. Each position has a mask of the registers that are taken
//! there, so a bundle finds the free ones by going once over its range. It takes the cheapest of:
//!
//! - a register that calls overwrite, which is free if it lives through none, and else is saved around each;
//! - one that calls preserve, which costs a save at the function's entry if no other bundle has paid for it;
//! - a slot, which costs a load or a store for each mention.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::liveness::{Hint, Life, Liveness};
use super::ranges::{LiveRange, Ranges, Segment};
use super::{Cpu, Place, Slots, bit};
use crate::compile::baseline::flow::Flow;
use crate::compile::baseline::lir::{Class, Function, Inst, Operand, Register, Var, indices};

/// A push and a pop, each time that the function is entered.
const COST_OF_PRESERVING: f32 = 1.9;

/// What is known of a global variable, by its position in [`Liveness::globals`].
#[derive(Clone, Default)]
struct Candidate {
    range: Option<LiveRange>,
    /// Its first in [`Homes::links`], or zero.
    links: u32,
    is_bundled: bool,
    /// The last bundle that has tried to take it in, counted from one.
    tried_by: u32,
}

/// One end of an assignment between two global variables.
#[derive(Clone, Copy, Default)]
struct Link {
    other: u32,
    frequency: f32,
    next: u32,
}

#[derive(Clone)]
struct Bundle {
    /// A run of [`Homes::members`].
    members: Range<usize>,
    weight: f32,
    definition_weight: f32,
    class: Class,
    has_range: bool,
    length: u32,
}

/// A register that is stored before a call, unless its slot is up to date, and loaded again after it.
#[derive(Clone, Copy)]
pub struct Save {
    pub call: u32,
    /// Any of the bundle.
    pub var: Var,
}

#[derive(Default)]
pub struct Homes {
    /// The last call first.
    pub saves: Vec<Save>,
    /// The registers that the function has to preserve.
    pub preserved: u64,
    ranges: Ranges,
    candidates: Vec<Candidate>,
    /// By variable, for the global ones.
    candidate_of: Vec<u32>,
    links: Vec<Link>,
    members: Vec<u32>,
    bundles: Vec<Bundle>,
    /// Keys to sort by, with an index in their low half.
    order: Vec<u64>,
    /// By position, the last bundle that has lived there, counted from one.
    owners: Vec<u32>,
    /// By position, how many calls come before it.
    calls_before: Vec<u32>,
    /// By such a count: what saving a register around those calls costs.
    call_costs: Vec<f64>,
    /// The bundles that need a slot, each after the start and end of its hull.
    slotted: Vec<(u32, u32, u32)>,
    slots_in_use: BinaryHeap<(Reverse<u32>, Class, i32)>,
}

/// Sorts the greatest `rank` first.
fn key(rank: f32, index: u32) -> u64 {
    u64::from(!rank.max(0.0).to_bits()) << 32 | u64::from(index)
}

impl Homes {
    #[inline(never)]
    pub fn assign<C: Cpu>(
        &mut self,
        function: &mut Function,
        flow: &Flow,
        liveness: &mut Liveness,
        places: &mut [Place],
        frame: &mut Slots,
    ) {
        self.saves.clear();
        self.preserved = 0;
        if liveness.globals.is_empty() {
            return;
        }
        self.find_ranges(function, flow, liveness);
        self.link(function, liveness);
        self.bundle(function, liveness);
        self.count_calls(function, liveness);

        self.order.clear();
        let rank = |bundle: &Bundle| bundle.weight / (bundle.length as f32).sqrt();
        self.order.extend(self.bundles.iter().zip(0..).map(|(bundle, index)| key(rank(bundle), index)));
        self.order.sort_unstable();
        self.slotted.clear();
        for next in 0..self.order.len() {
            self.house::<C>(self.order[next] as u32, liveness, places);
        }
        self.saves.sort_unstable_by_key(|save| Reverse((save.call, save.var)));
        self.share_slots(liveness, places, frame);
    }

    /// The heaviest first, in case the budget runs out.
    fn find_ranges(&mut self, function: &mut Function, flow: &Flow, liveness: &mut Liveness) {
        self.order.clear();
        self.order.extend(liveness.globals.iter().map(|&var| key(liveness.lives[var as usize].weight, var)));
        self.order.sort_unstable();
        liveness.globals.iter_mut().zip(&self.order).for_each(|(var, &key)| *var = key as Var);

        self.ranges.reset(function, flow);
        self.candidates.clear();
        self.candidate_of.resize(self.candidate_of.len().max(liveness.lives.len()), 0);
        for (&var, index) in liveness.globals.iter().zip(0..) {
            self.candidate_of[var as usize] = index;
            self.candidates
                .push(Candidate { range: self.ranges.find(var, liveness, function, flow), ..Candidate::default() });
        }
    }

    fn link(&mut self, function: &Function, liveness: &Liveness) {
        self.links.clear();
        self.links.push(Link::default());
        for &(position, frequency) in &liveness.assignments {
            if let Inst::Assign { to, from: Operand::Var(from) } = function.insts[position as usize]
                && let Life { is_global: true, class, .. } = liveness.lives[from as usize]
                && class == liveness.lives[to as usize].class
            {
                let [to, from] = [to, from].map(|var| self.candidate_of[var as usize]);
                for (own, other) in [(to, from), (from, to)] {
                    let next = std::mem::replace(&mut self.candidates[own as usize].links, self.links.len() as u32);
                    self.links.push(Link { other, frequency, next });
                }
            }
        }
    }

    /// Each bundle grows along the links from the heaviest variable that is left.
    fn bundle(&mut self, function: &Function, liveness: &Liveness) {
        self.members.clear();
        self.bundles.clear();
        self.owners.clear();
        self.owners.resize(if self.links.len() > 1 { function.insts.len() } else { 0 }, 0);
        for seed in 0..self.candidates.len() as u32 {
            if self.candidates[seed as usize].is_bundled {
                continue;
            }
            let (first, stamp) = (self.members.len(), self.bundles.len() as u32 + 1);
            self.admit(seed, stamp);
            let (mut next, mut saved) = (first, 0.0);
            while let Some(&member) = self.members.get(next)
                && self.candidates[seed as usize].range.is_some()
            {
                let mut link = self.candidates[member as usize].links;
                while let Link { other, frequency, next } = self.links[link as usize]
                    && link != 0
                {
                    if self.fits(other, stamp) {
                        self.admit(other, stamp);
                    }
                    if let Candidate { is_bundled: true, tried_by, .. } = self.candidates[other as usize]
                        && tried_by == stamp
                    {
                        saved += frequency;
                    }
                    link = next;
                }
                next += 1;
            }
            self.bundles.push(self.summarize(first..self.members.len(), saved, liveness));
        }
    }

    fn fits(&mut self, index: u32, stamp: u32) -> bool {
        let Homes { candidates, ranges, owners, .. } = self;
        let candidate = &mut candidates[index as usize];
        if candidate.is_bundled || ranges.budget == 0 || std::mem::replace(&mut candidate.tried_by, stamp) == stamp {
            return false;
        }
        candidate.range.clone().is_some_and(|range| {
            ranges.segments[range.segments].iter().all(|segment| {
                ranges.budget = ranges.budget.saturating_sub(segment.len());
                !owners[indices(segment)].contains(&stamp)
            })
        })
    }

    fn admit(&mut self, index: u32, stamp: u32) {
        let candidate = &mut self.candidates[index as usize];
        (candidate.is_bundled, candidate.tried_by) = (true, stamp);
        self.members.push(index);
        if let Candidate { range: Some(range), links: 1.., .. } = candidate.clone() {
            self.ranges.segments[range.segments].iter().for_each(|segment| self.owners[indices(segment)].fill(stamp));
        }
    }

    /// `saved` is the weight of the assignments among the members, which now cost nothing wherever they live.
    fn summarize(&self, members: Range<usize>, saved: f32, liveness: &Liveness) -> Bundle {
        let (weight, definition_weight) = (-saved, -saved / 2.0);
        let mut bundle =
            Bundle { members, weight, definition_weight, class: Class::Integer, has_range: false, length: 0 };
        for &member in &self.members[bundle.members.clone()] {
            let (life, range) =
                (&liveness.lives[liveness.globals[member as usize] as usize], &self.candidates[member as usize].range);
            bundle.weight += life.weight;
            bundle.definition_weight += life.definition_weight;
            bundle.length += range.as_ref().map_or(0, |range| range.length);
            (bundle.class, bundle.has_range) = (life.class, range.is_some());
        }
        bundle
    }

    /// From its first position to its last, with the holes.
    fn hull(&self, bundle: &Bundle) -> Segment {
        let segments = self.segments(bundle.members.clone()).cloned();
        segments.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..u32::MAX)
    }

    fn segments(&self, members: Range<usize>) -> impl Iterator<Item = &Segment> {
        let ranges = self.members[members].iter().filter_map(|&member| self.candidates[member as usize].range.clone());
        ranges.flat_map(|range| &self.ranges.segments[range.segments])
    }

    fn count_calls(&mut self, function: &Function, liveness: &Liveness) {
        // A landing pad has no place to load a register again, so that must never seem cheap.
        const PROHIBITIVE: f64 = 1e10;
        self.calls_before.clear();
        self.call_costs.clear();
        let mut total = 0.0;
        for (&(position, frequency), count) in liveness.calls.iter().rev().zip(0..) {
            self.calls_before.resize(position as usize + 1, count);
            self.call_costs.push(total);
            total += frequency.map_or(PROHIBITIVE, f64::from);
        }
        self.calls_before.resize(function.insts.len() + 1, liveness.calls.len() as u32);
        self.call_costs.push(total);
    }

    fn calls_in(&self, segment: &Segment) -> Range<usize> {
        self.calls_before[segment.start as usize] as usize..self.calls_before[segment.end as usize] as usize
    }

    fn house<C: Cpu>(&mut self, index: u32, liveness: &mut Liveness, places: &mut [Place]) {
        let bundle = self.bundles[index as usize].clone();
        let (mut taken, mut calls, mut call_cost) = (0, 0, 0.0);
        for segment in self.segments(bundle.members.clone()) {
            taken = liveness.busy[indices(segment)].iter().fold(taken, |all, busy| all | busy);
            let within = self.calls_in(segment);
            calls += within.len();
            call_cost += self.call_costs[within.end] - self.call_costs[within.start];
        }
        let call_cost = call_cost as f32;
        let free = if bundle.has_range { C::HOMES & C::BANKS[bundle.class.bank()] & !taken } else { 0 };
        let options = [
            (free & !C::PRESERVED, call_cost + call_cost.min(bundle.definition_weight)),
            (free & self.preserved, f32::MIN_POSITIVE),
            (free & C::PRESERVED, COST_OF_PRESERVING),
        ];
        let cheapest =
            options.into_iter().filter(|&(registers, cost)| registers != 0 && cost <= bundle.weight.max(0.0));
        let mut choices = cheapest.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |it| it.0);
        let is_saved = calls > 0 && choices & !C::PRESERVED != 0;
        let first_save = self.saves.len();
        if is_saved && !self.add_saves(&bundle, liveness) {
            self.saves.truncate(first_save);
            choices = 0;
        }

        let vars =
            self.members[bundle.members.clone()].iter().map(|&member| liveness.globals[member as usize] as usize);
        let hinted = vars.clone().filter_map(|var| match liveness.lives[var].hint {
            Hint::None => None,
            Hint::Register(register) => Some(register),
            Hint::Like(other) => places[other as usize].home,
        });
        // With no hint it takes the last, since the first are those that arguments want.
        let home =
            hinted.into_iter().find(|&it| choices & bit(it) != 0).or(choices.checked_ilog2().map(|it| it as Register));
        let is_written_through = home.is_none() || (is_saved && bundle.definition_weight < call_cost);
        for var in vars {
            places[var] = Place { home, register: home, is_written_through, slot: 0 };
            if let (Hint::Like(other), Some(home)) = (liveness.lives[var].hint, home) {
                liveness.lives[other as usize].hint = Hint::Register(home);
            }
        }
        if let Some(home) = home {
            self.preserved |= bit(home) & C::PRESERVED;
            for segment in self.segments(bundle.members.clone()) {
                liveness.busy[indices(segment)].iter_mut().for_each(|busy| *busy |= bit(home));
            }
        }
        if home.is_none() || is_saved {
            let hull = self.hull(&bundle);
            self.slotted.push((hull.start, hull.end, index));
        }
    }

    /// Fails if one of the calls can unwind.
    fn add_saves(&mut self, bundle: &Bundle, liveness: &Liveness) -> bool {
        let mut saves = std::mem::take(&mut self.saves);
        let is_possible = bundle.members.clone().all(|member| {
            let var = liveness.globals[self.members[member] as usize];
            self.segments(member..member + 1).flat_map(|segment| self.calls_in(segment)).all(|number| {
                let (call, frequency) = liveness.calls[liveness.calls.len() - 1 - number];
                saves.push(Save { call, var });
                frequency.is_some()
            })
        });
        self.saves = saves;
        is_possible
    }

    /// Bundles whose hulls are apart share a slot.
    fn share_slots(&mut self, liveness: &Liveness, places: &mut [Place], frame: &mut Slots) {
        let mut free: [Vec<i32>; 3] = Default::default();
        let list_of = |class: Class| usize::from(class.size() / 16);
        self.slotted.sort_unstable();
        self.slots_in_use.clear();
        for &(start, own_end, index) in &self.slotted {
            let bundle = &self.bundles[index as usize];
            while let Some(&(Reverse(end), class, slot)) = self.slots_in_use.peek()
                && end < start
            {
                free[list_of(class)].push(slot);
                self.slots_in_use.pop();
            }
            let slot = free[list_of(bundle.class)].pop().unwrap_or_else(|| frame.add_slot(bundle.class));
            self.slots_in_use.push((Reverse(own_end), bundle.class, slot));
            for &member in &self.members[bundle.members.clone()] {
                places[liveness.globals[member as usize] as usize].slot = slot;
            }
        }
    }
}
