//! Collects what a tiered module's code and its host ask for, and has one task at a time serve that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, MutexGuard};

use super::Runtime;
use super::counts::SiteId;
use super::module::{Function, Origin, State, StubbedModule};
use super::reoptimize::Round;
use super::stuck::Obstacle;
use crate::compile::CompilerKind;
use crate::error::{Result, catch, error};
use crate::os::background::{admitting_forks, may_lack_llvm};
use crate::os::{Forks, on_escape};
use crate::session::{ModuleId, Session};

/// What has been asked of a module since its task last looked.
#[derive(Default)]
pub struct Requests {
    /// The version that is to be reoptimized whole.
    whole: Option<u64>,
    has_hot_function: bool,
    /// By function, the loop that has rung last. Its continuation takes all the others along.
    hot_loops: BTreeMap<u32, SiteId>,
    /// The loops that have a continuation, or for which that failed.
    pub tried_loops: BTreeSet<SiteId>,
    /// While there is a task: [`Forks::as_child`] of the process that has it.
    task: Option<u32>,
}

/// The requests that a task has taken, and the module as it was then.
pub struct Batch {
    pub version: u64,
    pub is_whole: bool,
    pub hot_loops: BTreeMap<u32, SiteId>,
    /// Only the task replaces code that is called directly.
    pub functions: Vec<Function>,
}

/// When something can be done for a hot site.
enum Prospect {
    Now,
    /// It is a loop that cannot move, and a new body will help only if its function is called again.
    Later,
    Never,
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
            self.schedule(state);
        }
    }

    /// Gives it a task if something of it has become hot.
    pub fn attend(self: &Arc<Self>, session: &Session) {
        // It fails if the module is not linked yet, or gone.
        if self.tiered.is_some() && self.notice(session).unwrap_or(false) {
            self.schedule(self.state());
        }
    }

    /// Notes what its code has asked for since the last time, and says whether there is work.
    fn notice(&self, session: &Session) -> Result<bool> {
        let extension = self.extend(session)?;
        let state = &mut *self.state();
        let news = self.read_counters(state, &extension, |_| true)?;
        let mut has_work = false;
        if let Some(version) = news.requested {
            self.acknowledge(&extension, version)?;
            has_work = version == state.version;
            state.requests.whole = if has_work { Some(version) } else { state.requests.whole };
        }
        for site in news.rung {
            match self.note_hot(state, site) {
                Prospect::Now => has_work = true,
                Prospect::Later => {}
                Prospect::Never => state.mute(&extension, site)?,
            }
        }
        Ok(has_work)
    }

    /// Enters in the requests what can be done for a site.
    fn note_hot(&self, state: &mut State, site: SiteId) -> Prospect {
        let profile = state.counters.profiles[site.function as usize];
        let is_wanted = self.compile_options().optimizes();
        let is_allowed = is_wanted && profile.traits.is_some_and(|it| !it.is_optnone);
        // A hook does as it likes, and hears of every hot function.
        let has_hook = self.tiers.hooks().reoptimizer.is_some();
        if !is_allowed && !has_hook {
            if is_wanted {
                self.note_stuck(site.function, Obstacle::Optnone);
            }
            return Prospect::Never;
        }
        let awaits_optimizer = state.functions[site.function as usize].awaits_optimizer();
        let wants_body = awaits_optimizer && (has_hook || site.loop_index.is_none() || profile.is_called_again());
        let can_move = is_allowed && site.loop_index.is_some() && !state.requests.tried_loops.contains(&site);
        state.requests.has_hot_function |= wants_body;
        if can_move {
            state.requests.hot_loops.insert(site.function, site);
        }
        match (wants_body || can_move, awaits_optimizer) {
            (true, _) => Prospect::Now,
            (false, true) => Prospect::Later,
            (false, false) => Prospect::Never,
        }
    }

    /// Takes no notice of what the loops of some functions have done so far. Those are sorted.
    pub fn forget_rings(&self, session: &Session, functions: &[u32]) {
        let Some(extension) = (!functions.is_empty()).then(|| self.extend(session).ok()).flatten() else { return };
        let (state, is_listed) = (&mut *self.state(), |function| functions.binary_search(&function).is_ok());
        // At worst a loop that has ended gets a continuation.
        self.read_counters(state, &extension, is_listed).ok();
        state.requests.hot_loops.retain(|&function, _| !is_listed(function));
    }

    /// A module has one task at a time.
    fn schedule(self: &Arc<Self>, mut state: MutexGuard<State>) {
        let process = Some(Forks::current().as_child);
        if state.requests.task != process {
            state.requests.task = process;
            drop(state);
            self.tiers.submit(Arc::downgrade(self));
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
        let is_live = self.is_live(session);
        let State { version, requests, functions, .. } = &mut *self.state();
        let is_whole = requests.whole.take() == Some(*version);
        let has_hot_function = std::mem::take(&mut requests.has_hot_function);
        let hot_loops = std::mem::take(&mut requests.hot_loops);
        if is_live && (is_whole || has_hot_function || !hot_loops.is_empty()) {
            return Some(Batch { version: *version, is_whole, hot_loops, functions: functions.clone() });
        }
        requests.task = None;
        None
    }

    fn serve(&self, session: &Session, batch: Batch) -> Result<()> {
        if let Origin::Foreign(foreign) = &self.origin {
            return self.recompile_foreign(session, foreign, batch.version);
        }
        let extension = self.extend(session)?;
        let mut state = self.state();
        self.read_counters(&mut state, &extension, |_| false)?;
        let profiles = state.counters.profiles.clone();
        drop((state, extension));
        Round { module: self, session, batch, profiles }.run()
    }
}
