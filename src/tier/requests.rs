//! Collects what a tiered module's code and its host ask for, and has one task at a time serve that.

use std::collections::BTreeSet;
use std::sync::{Arc, MutexGuard};

use super::Runtime;
use super::module::{Function, Origin, State, StubbedModule};
use super::reoptimize::Round;
use crate::compile::split::Loop;
use crate::compile::{CompilerKind, OptimizationLevel};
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
    pub hot_loops: BTreeSet<u32>,
    /// The loops that have a continuation, or for which that failed.
    pub tried_loops: BTreeSet<u32>,
    /// When each counter was next due, as last seen.
    due: Vec<u64>,
    /// While there is a task: [`Forks::as_child`] of the process that has it.
    task: Option<u32>,
}

/// The requests that a task has taken, and the module as it was then.
pub struct Batch {
    pub version: u64,
    pub is_whole: bool,
    pub hot_loops: BTreeSet<u32>,
    /// Only the task replaces code that is called directly.
    pub functions: Vec<Function>,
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
        if self.notice(session) {
            self.schedule(self.state());
        }
    }

    /// Notes the counters that have come due since the last time, and says whether there is work.
    fn notice(&self, session: &Session) -> bool {
        let Origin::Ir(ir) = &self.origin else { return false };
        let function_count = self.state().functions.len();
        let Ok(counts) = self.read_counts(session, ir, function_count) else { return false };
        let options = self.tiers.options;
        let mut is_wanted = false;
        let earlier = std::mem::replace(&mut self.state().requests.due, counts.due.clone());
        for (site, &due) in counts.due.iter().enumerate() {
            let threshold = if site < function_count { options.call_threshold } else { options.iteration_threshold };
            if due > threshold && due != u64::MAX && earlier.get(site) != Some(&due) {
                is_wanted |= self.notice_hot(site);
            }
        }
        is_wanted
    }

    /// The counters are numbered with the functions first, and then the loops.
    fn notice_hot(&self, counter: usize) -> bool {
        let Origin::Ir(ir) = &self.origin else { return false };
        let loops = &ir.first.loops;
        let mut state = self.state();
        let mut function = counter;
        let mut is_wanted = false;
        if let Some(index) = counter.checked_sub(state.functions.len()) {
            let Some(hot_loop) = loops.get(index) else { return false };
            function = hot_loop.function as usize;
            if self.compile_options().level() != OptimizationLevel::O0
                && state.requests.loop_to_continue(loops, index as u32).is_some()
            {
                state.requests.hot_loops.insert(index as u32);
                is_wanted = true;
            }
        }
        if state.functions[function].awaits_optimizer() {
            state.requests.has_hot_function = true;
            is_wanted = true;
        }
        is_wanted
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
        let ir = self.ir()?;
        let counts = self.read_counts(session, ir, batch.functions.len())?;
        Round { module: self, session, ir, batch, counts }.run()
    }
}

impl Requests {
    /// Of a loop and those around it, the outermost that could have a continuation and has none.
    pub fn loop_to_continue(&self, loops: &[Loop], mut index: u32) -> Option<u32> {
        let mut outermost = None;
        while let Some(current) = loops.get(index as usize) {
            if current.can_be_continued && !self.tried_loops.contains(&index) {
                outermost = Some(index);
            }
            index = current.parent;
        }
        outermost
    }
}
