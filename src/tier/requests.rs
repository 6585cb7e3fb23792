//! Collects what a tiered module's code and its host ask for, and has one task at a time serve that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, MutexGuard};
use std::time::Instant;

use super::Runtime;
use super::counts::SiteId;
use super::module::{Origin, State, StubbedModule};
use super::plan::{Plan, Turn};
use super::reoptimize::Round;
use super::stuck::Obstacle;
use crate::compile::CompilerKind;
use crate::error::{Result, catch, error};
use crate::os::background::{admitting_forks, may_lack_llvm};
use crate::os::{Forks, on_escape};
use crate::session::{ModuleId, Session};

/// A look at a module's counters is followed by a pause that is this many times as long.
const PAUSE: u32 = 32;

/// What has been asked of a module since its task last looked.
#[derive(Default)]
pub struct Requests {
    /// The version that is to be reoptimized whole.
    whole: Option<u64>,
    /// One that awaits the optimizer has rung.
    pub has_hot_function: bool,
    /// By function, the loop that has rung last. Its continuation takes all the others along.
    pub hot_loops: BTreeMap<u32, SiteId>,
    /// The loops that have a continuation, or for which that failed.
    pub tried_loops: BTreeSet<SiteId>,
    /// By function. Empty until the first turn has ended.
    pub turns: Vec<Turn>,
    /// Of all the code that has been renewed so far.
    pub renewed_size: u64,
    /// Rings before this time are ignored. They come again.
    next_look: Option<Instant>,
    /// While there is a task: [`Forks::as_child`] of the process that has it.
    task: Option<u32>,
}

/// The requests that a task has taken.
struct Batch {
    /// The version that is to be reoptimized whole.
    whole: Option<u64>,
    plan: Plan,
}

impl Runtime {
    /// Requests that all of a tiered module be reoptimized, if it still has that version.
    pub fn reoptimize(&self, id: ModuleId, version: u64) -> Result<()> {
        let module = match self.stubbed(id) {
            Ok(module) if module.compile_options().compiler() == CompilerKind::Tiered => module,
            _ => return Err(error!(InvalidArgument, "the module is not tiered")),
        };
        self.link_module(id)?;
        module.request_whole(version);
        Ok(())
    }
}

impl StubbedModule {
    pub fn request_whole(self: &Arc<Self>, version: u64) {
        let mut state = self.state();
        if version == state.version {
            state.requests.whole = Some(version);
            self.schedule(state, u64::MAX);
        }
    }

    /// Gives it a task if something of it has become hot.
    pub fn attend(self: &Arc<Self>, session: &Session) {
        // It fails if the module is not linked yet, or gone.
        if let Some(Ok(Some(urgency))) = self.tiered.is_some().then(|| self.notice(session)) {
            self.schedule(self.state(), urgency);
        }
    }

    /// Notes what its code has asked for since the last time. If there is work, it says how urgent that is.
    fn notice(&self, session: &Session) -> Result<Option<u64>> {
        let (extension, hooks) = (self.extend(session)?, self.tiers.hooks());
        let (state, start) = (&mut *self.state(), Instant::now());
        let is_exact =
            self.tiers.options.thresholds.is_some() || hooks.profiler.is_some() || hooks.reoptimizer.is_some();
        if !is_exact && state.requests.next_look.is_some_and(|next| start < next) {
            return Ok(None);
        }
        let news = self.read_counters(state, &extension, |_| true)?;
        let mut urgency = None;
        if let Some(version) = news.requested {
            self.acknowledge(&extension, version)?;
            if version == state.version {
                (state.requests.whole, urgency) = (Some(version), Some(u64::MAX));
            }
        }
        for site in news.rung {
            if !self.note_hot(state, site) {
                state.mute(&extension, site)?;
            }
        }
        let plan = self.plan(state);
        state.requests.next_look = start.checked_add(start.elapsed() * PAUSE);
        Ok(urgency.or((!plan.is_empty()).then_some(plan.work)))
    }

    /// Enters in the requests what can be done for a site, and says whether anything ever can.
    fn note_hot(&self, state: &mut State, site: SiteId) -> bool {
        let profile = state.counters.profiles[site.function as usize];
        let is_wanted = self.compile_options().optimizes();
        let is_allowed = is_wanted && profile.traits.is_some_and(|it| !it.is_optnone);
        // A hook does as it likes, and hears of every hot function.
        let has_hook = self.tiers.hooks().reoptimizer.is_some();
        if !is_allowed && !has_hook {
            if is_wanted {
                self.note_stuck(site.function, Obstacle::Optnone);
            }
            return false;
        }
        let awaits_optimizer = state.functions[site.function as usize].awaits_optimizer();
        let wants_body = awaits_optimizer && (has_hook || site.loop_index.is_none() || profile.is_called_again());
        let can_move = is_allowed && site.loop_index.is_some() && !state.requests.tried_loops.contains(&site);
        state.requests.has_hot_function |= wants_body;
        if can_move {
            state.requests.hot_loops.insert(site.function, site);
        }
        // If a loop cannot move, a new body will still help once its function is called again.
        can_move || awaits_optimizer
    }

    /// From now on, only what some functions do later counts toward optimizing them. They must be sorted.
    pub fn end_turns(&self, session: &Session, functions: &[u32]) {
        let Some(extension) = (!functions.is_empty()).then(|| self.extend(session).ok()).flatten() else { return };
        let (state, is_listed) = (&mut *self.state(), |function| functions.binary_search(&function).is_ok());
        // At worst a loop that has ended gets a continuation.
        self.read_counters(state, &extension, is_listed).ok();
        state.requests.hot_loops.retain(|&function, _| !is_listed(function));
        state.requests.turns.resize(state.functions.len(), Turn::default());
        for &function in functions {
            state.requests.turns[function as usize].profile = state.counters.profiles[function as usize];
        }
    }

    /// A module has one task at a time.
    fn schedule(self: &Arc<Self>, mut state: MutexGuard<State>, urgency: u64) {
        let process = Some(Forks::current().as_child);
        if state.requests.task != process {
            state.requests.task = process;
            drop(state);
            self.tiers.submit(self, urgency);
        }
    }

    /// The module's task. If it is cut short, the next request gets a new one.
    pub fn serve_requests(&self, session: &Session) {
        on_escape(|| self.serve_until_none_is_left(session), || self.state().requests.task = None);
    }

    fn serve_until_none_is_left(&self, session: &Session) {
        while let Some(batch) = self.take_requests(session) {
            if let Err(failure) = catch(|| self.serve(session, batch))
                && self.is_live(session)
                // To fork at that moment was no mistake of the host's.
                && !may_lack_llvm()
                && let Some(report) = self.tiers.hooks().reporter
            {
                let failure = failure.within(format_args!("the reoptimization of version {}", self.version()));
                admitting_forks(|| report(failure));
            }
        }
    }

    /// Ends the task if there is nothing to do.
    fn take_requests(&self, session: &Session) -> Option<Batch> {
        let extension = self.is_live(session).then(|| self.extend(session).ok()).flatten();
        let state = &mut *self.state();
        let whole = state.requests.whole.take().filter(|&version| version == state.version);
        if let Some(extension) = &extension {
            // It fails only if the executor is gone, which the round then reports.
            self.read_counters(state, extension, |_| false).ok();
            let plan = self.plan(state);
            state.requests.has_hot_function = false;
            plan.loops.iter().for_each(|site| _ = state.requests.hot_loops.remove(&site.function));
            if whole.is_some() || !plan.is_empty() {
                return Some(Batch { whole, plan });
            }
        }
        state.requests.task = None;
        None
    }

    fn serve(&self, session: &Session, Batch { whole, plan }: Batch) -> Result<()> {
        if let (Origin::Foreign(foreign), Some(version)) = (&self.origin, whole) {
            return self.recompile_foreign(session, foreign, version);
        }
        let work_so_far = || self.state().counters.work();
        let is_first = self.state().requests.turns.is_empty();
        let (start, work) = (Instant::now(), work_so_far());
        let outcome = Round::new(self, session)?.optimize(&plan, whole.is_some());
        for &site in &plan.loops {
            Round::new(self, session)?.continue_loop(site)?;
        }
        if is_first && whole.is_none() && self.tiers.has_spare_core() {
            self.tiers.patience.learn(start.elapsed().as_nanos() as u64, work_so_far().saturating_sub(work));
        }
        outcome
    }
}
