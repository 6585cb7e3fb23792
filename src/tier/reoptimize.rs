//! Decides what to optimize, and installs the result.
//!
//! One hot counter brings in every function that is nearly as hot, so that they can be inlined into each other and call
//! each other directly. A loop gets a continuation if a new body would not help it: its function was entered only once,
//! or has a new body already and the loop is still running in the old one. A function that may recur gets both.
//!
//! The loop calls its continuation from the old frame. No frame is rewritten, and no thread is stopped.

use super::counts::{Profile, SiteId};
use super::module::{Body, Function, Origin, StubbedModule};
use super::old_code::CodeId;
use super::requests::Batch;
use super::stuck::Obstacle;
use super::{Revision, RevisionHook};
use crate::compile::counters::MulAdd;
use crate::compile::request::{Continuation, PieceRequest, RequestedFunction};
use crate::error::{Code, Result, error};
use crate::os::finally;
use crate::session::Session;

/// A function is optimized along with others from this fraction of a threshold on.
const NEARLY_HOT: u64 = 8;

/// Serves one batch of requests.
pub struct Round<'a> {
    pub module: &'a StubbedModule,
    pub session: &'a Session,
    pub batch: Batch,
    /// By function.
    pub profiles: Vec<Profile>,
}

impl Round<'_> {
    pub fn run(&self) -> Result<()> {
        let hook = self.module.tiers.hooks().reoptimizer;
        let all = 0..self.batch.functions.len() as u32;
        let hot: Vec<u32> = all.filter(|&function| self.is_hot(function, hook.is_some())).collect();
        let outcome = if self.batch.is_whole || (hook.is_some() && !hot.is_empty()) {
            self.optimize_whole(hook.as_deref())
        } else {
            self.optimize_hot(&hot)
        };
        self.leave_alone(&hot, &outcome, hook.is_some());
        // Whether their loops go on in the old bodies is yet to be seen.
        self.module.forget_rings(self.session, &hot);
        for &hot_loop in self.batch.hot_loops.values().filter(|it| self.is_stuck(it.function)) {
            self.continue_loop(hot_loop)?;
        }
        outcome
    }

    /// Keeps the functions that have had their turn from getting another, unless a hook is to hear of them again.
    fn leave_alone(&self, functions: &[u32], outcome: &Result<()>, has_hook: bool) {
        let is_wanted = self.module.compile_options().optimizes() && self.module.is_live(self.session);
        let mut state = self.module.state();
        for &index in functions {
            let function = &mut state.functions[index as usize];
            function.is_left_alone = outcome.is_err() || !has_hook;
            if is_wanted && function.is_left_alone && function.body == Body::First && !self.is_optnone(index) {
                self.module.note_stuck(index, outcome.as_ref().map_or_else(Obstacle::Failure, |()| Obstacle::OneCopy));
            }
        }
    }

    fn is_optnone(&self, function: u32) -> bool {
        self.profiles[function as usize].traits.is_some_and(|it| it.is_optnone)
    }

    fn function(&self, index: u32) -> Function {
        self.batch.functions[index as usize]
    }

    /// A hook hears of every hot function, even of one that a new body would not help.
    fn is_hot(&self, function: u32, has_hook: bool) -> bool {
        let (profile @ Profile { calls, iterations, .. }, options) =
            (self.profiles[function as usize], self.module.tiers.options);
        let has_hot_loops = iterations >= options.iteration_threshold.div_ceil(NEARLY_HOT);
        self.function(function).awaits_optimizer()
            && (calls >= options.call_threshold.div_ceil(NEARLY_HOT)
                || (has_hot_loops && (has_hook || profile.is_called_again())))
    }

    /// Of a function that has a hot loop.
    fn is_stuck(&self, function: u32) -> bool {
        self.profiles[function as usize].calls <= 1 || !self.function(function).awaits_optimizer()
    }

    /// For some functions. It may inline those that have run: cold code is not worth the time, and if lazy may not even link.
    fn request(&self, is_wanted: impl Fn(u32) -> bool) -> PieceRequest {
        let describe = |(profile, index): (&Profile, u32)| RequestedFunction {
            name: self.module.name_of(index).into(),
            is_wanted: is_wanted(index),
            may_be_inlined: profile.calls > 0 || self.optimized_code(index).is_some(),
            is_in_reach: self.optimized_code(index).is_some(),
            muladd: profile.traits.map_or(MulAdd::Either, |it| it.muladd),
        };
        PieceRequest {
            functions: self.profiles.iter().zip(0..).map(describe).collect(),
            inlines_others: matches!(self.module.origin, Origin::Whole(_)),
            continuation: None,
        }
    }

    fn optimized_code(&self, function: u32) -> Option<CodeId> {
        Some(self.function(function)).filter(|it| it.body == Body::Optimized)?.code
    }

    fn optimize_hot(&self, hot: &[u32]) -> Result<()> {
        let hot: Vec<u32> = hot.iter().copied().filter(|&function| !self.is_optnone(function)).collect();
        if hot.is_empty() || !self.module.compile_options().optimizes() {
            return Ok(());
        }
        let object = self.module.make_piece(self.session, self.request(|it| hot.binary_search(&it).is_ok()))?;
        self.module.add_piece(self.session, object, None)
    }

    fn optimize_whole(&self, hook: Option<&RevisionHook>) -> Result<()> {
        let Round { module, session, .. } = self;
        let mut request = self.request(|it| self.function(it).body != Body::Replaced);
        request.inlines_others = false;
        request.functions.iter_mut().for_each(|it| (it.may_be_inlined, it.is_in_reach) = (false, false));
        let object = match hook {
            None => module.make_piece(session, request)?,
            Some(hook) => module.make_revised_piece(session, request, |ir| {
                let running = Some((*module, &self.profiles[..]));
                hook(&Revision { session, ir, unit: module.id, version: self.batch.version, running })
            })?,
        };
        module.add_piece(session, object, None)
    }

    fn continue_loop(&self, site: SiteId) -> Result<()> {
        let state = self.module.state();
        if state.requests.tried_loops.contains(&site) {
            return Ok(());
        }
        let Some((loops, index)) = state.counters.loops(site).zip(site.loop_index) else { return Ok(()) };
        let continuation = match &loops.obstacle {
            None => Ok(Continuation::new(site.function, loops, index)),
            Some(obstacle) => Err(error!(Unsupported, "{obstacle}")),
        };
        drop(state);
        let make = |it| {
            self.module.make_piece(self.session, PieceRequest { continuation: Some(it), ..self.request(|_| false) })
        };
        // Only then has it been tried: a child that is forked meanwhile has to try for itself.
        let note_tried = || _ = self.module.state().requests.tried_loops.insert(site);
        match finally(|| continuation.and_then(make), note_tried) {
            Ok(object) => self.module.add_piece(self.session, object, Some(site))?,
            // That is no failure: the loop only stays where it is.
            Err(obstacle) if obstacle.code() == Code::Unsupported => {
                self.module.note_stuck(site.function, Obstacle::Loop(&obstacle));
            }
            Err(failure) => {
                if self.module.is_live(self.session) {
                    self.module.note_stuck(site.function, Obstacle::Failure(&failure));
                }
                return Err(failure);
            }
        }
        // The loops around it have gone along.
        self.module.forget_rings(self.session, &[site.function]);
        Ok(())
    }
}
