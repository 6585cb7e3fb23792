//! Collects what a tiered unit's code and its host ask for, and has one task at a time serve that.

use std::collections::BTreeSet;
use std::sync::{Arc, MutexGuard};

use super::Runtime;
use super::reoptimize::Job;
use super::unit::{State, Unit};
use crate::compile::split::Loop;
use crate::compile::{CompilerKind, OptimizationLevel};
use crate::error::{Result, catch, error};
use crate::os::background::run_between_forks;
use crate::os::{Forks, on_escape};
use crate::session::{ModuleId, Session};

type Round<'a> = Box<dyn FnOnce() -> Result<()> + 'a>;

/// What has been asked of a unit since its task last looked.
#[derive(Default)]
pub struct Requests {
    /// The version that is to be reoptimized whole.
    whole: Option<u64>,
    has_hot_function: bool,
    pub hot_loops: BTreeSet<u32>,
    /// The loops that have a continuation, or for which that failed.
    pub tried_loops: BTreeSet<u32>,
    /// While there is a task: [`Forks::as_child`] of the process that has it.
    task: Option<u32>,
}

impl Runtime {
    /// Requests that all of a tiered module be reoptimized, if it still has that version.
    pub fn reoptimize(&self, module: ModuleId, version: u64) -> Result<()> {
        let unit = self.unit_of(module).ok().filter(|unit| unit.compile_options().compiler() == CompilerKind::Tiered);
        let unit = unit.ok_or_else(|| error!(InvalidArgument, "the module is not tiered"))?;
        self.link_module(module)?;
        unit.request_whole(version);
        Ok(())
    }
}

impl Unit {
    pub fn request_whole(self: &Arc<Self>, version: u64) {
        let mut state = self.state();
        if version == state.version {
            state.requests.whole = Some(version);
            self.schedule(state);
        }
    }

    /// Takes the number of a counter.
    pub fn notice_hot(self: &Arc<Self>, site: usize) {
        let (Some(ir), mut state) = (&self.ir, self.state()) else { return };
        let hot_loop =
            site.checked_sub(state.functions.len()).and_then(|it| Some((it as u32, ir.first.loops.get(it)?)));
        let Some(&function) = state.functions.get(hot_loop.map_or(site, |(_, it)| it.function as usize)) else {
            return;
        };
        let requests = &mut state.requests;
        let hot_loop = hot_loop.filter(|_| self.compile_options().level() != OptimizationLevel::O0);
        let hot_loop = hot_loop.filter(|(index, _)| requests.loop_to_continue(&ir.first.loops, *index).is_some());
        requests.hot_loops.extend(hot_loop.map(|(index, _)| index));
        requests.has_hot_function |= function.awaits_optimizer();
        if hot_loop.is_some() || function.awaits_optimizer() {
            self.schedule(state);
        }
    }

    /// A unit has one task at a time.
    fn schedule(self: &Arc<Self>, mut state: MutexGuard<State>) {
        let process = Some(Forks::current().as_child);
        if std::mem::replace(&mut state.requests.task, process) != process {
            drop(state);
            self.tiers.submit(Arc::downgrade(self));
        }
    }

    /// The unit's task. If it is cut short, the next request gets a new one.
    pub fn serve_requests(&self, session: &Session) {
        on_escape(|| self.run_jobs(session), || self.state().requests.task = None);
    }

    fn run_jobs(&self, session: &Session) {
        while let Some(job) = run_between_forks(|| self.next_job(session)) {
            let outcome = job.and_then(catch);
            if let Err(failure) = outcome
                && !self.tiers.is_cancelled()
                && self.place().is_ok_and(|(_, module, _)| session.has_module(module))
                && let Some(report) = self.tiers.hooks().reporter
            {
                report(failure.within(format_args!("the reoptimization of version {}", self.version())));
            }
        }
    }

    /// Ends the task if there is nothing to do.
    fn next_job<'a>(&'a self, session: &'a Session) -> Option<Result<Round<'a>>> {
        let is_live = self.place().is_ok_and(|(_, module, _)| session.has_module(module)) && !self.tiers.is_cancelled();
        let mut state = self.state();
        let (version, requests) = (state.version, &mut state.requests);
        let (is_whole, has_hot_function) =
            (requests.whole.take() == Some(version), std::mem::take(&mut requests.has_hot_function));
        let hot_loops = std::mem::take(&mut requests.hot_loops);
        if !(is_live && (is_whole || has_hot_function || !hot_loops.is_empty())) {
            requests.task = None;
            return None;
        }
        let functions = state.functions.clone();
        drop(state);
        if let Some(foreign) = &self.foreign {
            return Some(Ok(Box::new(move || self.recompile_foreign(session, foreign, version))));
        }
        Some(self.ir().and_then(|ir| {
            let counts = self.read_counts(session, ir, functions.len())?;
            let job = Job { unit: self, session, ir, version, is_whole, hot_loops, functions, counts };
            Ok(Box::new(move || job.run()) as Round)
        }))
    }
}

impl Requests {
    /// Of a loop and those around it, the outermost that could have a continuation and has none.
    pub fn loop_to_continue(&self, loops: &[Loop], index: u32) -> Option<u32> {
        let nest = std::iter::successors(Some(index), |&it| {
            Some(loops[it as usize].parent).filter(|&it| (it as usize) < loops.len())
        });
        nest.filter(|it| loops[*it as usize].can_be_continued && !self.tried_loops.contains(it)).last()
    }
}
