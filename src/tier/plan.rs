//! Decides what to optimize next: by the cost model, or by the thresholds if the host has set any.
//!
//! Functions that are hot together go in one piece, so that they can be inlined into each other and call each other directly.
//! An earlier piece still calls them through their stubs. So when that can be afforded, the new piece *renews* all the
//! optimized code of its module.
//!
//! A loop gets a continuation if a new body would not help it: its function was entered only once, or has a new body already
//! and the loop is still running in the old one. A function that may recur gets both.

use super::cost::{Candidate, HAS_SPARE_CORE, Prices};
use super::counts::{Profile, SiteId};
use super::module::{Body, State, StubbedModule};
use super::{Thresholds, Tiers};

/// With thresholds, a function is optimized along with others from this fraction of one on.
const NEARLY_HOT: u64 = 8;
/// Replaced code may never be freed, so there is at most this many times as much of it as of the code that replaces it.
const MOST_RENEWALS: u64 = 8;

/// What a module's task is to do.
#[derive(Default)]
pub struct Plan {
    /// Sorted.
    pub hot: Vec<u32>,
    /// The size of the optimized code that is to be compiled again along with those, or zero.
    pub renewed_size: u64,
    /// At most one of a function, sorted by that.
    pub loops: Vec<SiteId>,
    /// The instructions that all these have run since the optimizer last had them.
    pub work: u64,
}

/// A function's last turn with the optimizer.
#[derive(Clone, Copy, Default)]
pub struct Turn {
    /// As it was when that ended.
    pub profile: Profile,
    /// It got no body. See [`crate::compile::split::Role::Absorbed`].
    pub is_absorbed: bool,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.hot.is_empty() && self.loops.is_empty()
    }

    pub fn moves_loop_of(&self, function: u32) -> bool {
        self.loops.binary_search_by_key(&function, |site| site.function).is_ok()
    }
}

impl State {
    pub fn turn(&self, function: u32) -> Turn {
        self.requests.turns.get(function as usize).copied().unwrap_or_default()
    }

    /// What version 1 of a function has done since its last turn.
    fn recent(&self, function: u32) -> Profile {
        self.counters.profiles[function as usize].since(self.turn(function).profile)
    }

    fn candidate(&self, function: u32) -> Candidate {
        let Profile { size, work, .. } = self.recent(function);
        Candidate { function, size, work }
    }
}

impl Tiers {
    pub(super) fn has_spare_core(&self) -> bool {
        self.uses_thread() && *HAS_SPARE_CORE
    }
}

impl StubbedModule {
    /// For the counters as they were last read.
    pub fn plan(&self, state: &State) -> Plan {
        let (profiles, has_hook) = (&state.counters.profiles, self.tiers.hooks().reoptimizer.is_some());
        let awaits_optimizer = |function: u32| state.functions[function as usize].awaits_optimizer();
        // A hook hears of every hot function, even of one that a new body would not help.
        let could_gain = |&function: &u32| {
            let profile = profiles[function as usize];
            let is_called = profile.is_called_again() || profile.iterations == 0;
            awaits_optimizer(function) && (has_hook || (is_called && !profile.is_optnone()))
        };
        let waiting = (0..profiles.len() as u32).filter(|_| state.requests.has_hot_function).filter(could_gain);
        let is_stuck = |site: &SiteId| profiles[site.function as usize].calls <= 1 || !awaits_optimizer(site.function);
        let loops = state.requests.hot_loops.values().copied().filter(is_stuck);
        let mut plan = match self.tiers.options.thresholds {
            Some(thresholds) => {
                let hot = waiting.filter(|&function| is_nearly_hot(state.recent(function), thresholds));
                Plan { hot: hot.collect(), loops: loops.collect(), ..Plan::default() }
            }
            None if self.tiers.patience.is_exceeded_by(state.counters.work()) => {
                let candidates = Vec::from_iter(waiting.map(|function| state.candidate(function)));
                self.plan_by_cost(state, &candidates, loops, has_hook)
            }
            None => Plan::default(),
        };
        // A loop must not move while its function may come back to the old body. See `Profile::is_called_again`.
        let moving = plan.loops.iter().map(|site| site.function);
        plan.hot.extend(moving.filter(|&it| awaits_optimizer(it) && profiles[it as usize].is_called_again()));
        plan.hot.sort_unstable();
        plan.hot.dedup();
        let planned = plan.hot.iter().copied().chain(plan.loops.iter().map(|site| site.function));
        plan.work = planned.map(|function| state.recent(function).work).fold(0, u64::saturating_add);
        plan
    }

    fn plan_by_cost(
        &self,
        state: &State,
        candidates: &[Candidate],
        loops: impl Iterator<Item = SiteId>,
        has_hook: bool,
    ) -> Plan {
        let runs_passes = self.compile_options().runs_passes();
        let strict = Prices::new(state.counters.profiles.iter().map(|it| u64::from(it.size)).sum(), runs_passes);
        let prices = if self.tiers.has_spare_core() { strict.eager() } else { strict };
        let loops = loops.filter(|site| !prices.choose(&[state.candidate(site.function)]).is_empty()).collect();
        let may_renew = runs_passes && !has_hook && !self.compile_options().is_swappable;
        let Some(size) = renewable_size(state).filter(|_| may_renew) else {
            return Plan { hot: prices.choose(candidates), loops, ..Plan::default() };
        };
        match prices.burdened(size).choose(candidates) {
            hot if hot.is_empty() => Plan { hot: strict.choose(candidates), loops, ..Plan::default() },
            hot => Plan { hot, renewed_size: size, loops, work: 0 },
        }
    }
}

fn is_nearly_hot(recent: Profile, thresholds: Thresholds) -> bool {
    recent.calls >= thresholds.calls.div_ceil(NEARLY_HOT)
        || recent.iterations >= thresholds.iterations.div_ceil(NEARLY_HOT)
}

/// That of all the optimized code, if there is any and it may be compiled again.
fn renewable_size(state: &State) -> Option<u64> {
    let mut size = 0;
    for ((function, profile), index) in state.functions.iter().zip(&state.counters.profiles).zip(0..) {
        if function.body == Body::Optimized && profile.calls == 0 {
            // It is from the cache, and was made with a profile that this run lacks.
            return None;
        } else if function.body == Body::Optimized || state.turn(index).is_absorbed {
            size += u64::from(profile.size);
        }
    }
    (size > 0 && state.requests.renewed_size <= MOST_RENEWALS * size).then_some(size)
}
