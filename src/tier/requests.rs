//! Collects what a tiered module's code and its host ask for, and has one task at a time serve that.

use std::collections::BTreeSet;
use std::sync::{Arc, MutexGuard};

use super::Runtime;
use super::module::{Function, Origin, State, StubbedModule};
use super::reoptimize::Round;
use crate::compile::split::Loop;
use crate::compile::{CompilerKind, OptimizationLevel};
use crate::error::{Result, catch, error};
use crate::os::background::run_between_forks;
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

    /// The counters are numbered with the functions first, and then the loops.
    pub fn notice_hot(self: &Arc<Self>, counter: usize) {
        let Origin::Ir(ir) = &self.origin else { return };
        let loops = &ir.first.loops;
        let mut state = self.state();
        let mut function = counter;
        let mut is_wanted = false;
        if let Some(index) = counter.checked_sub(state.functions.len()) {
            let Some(hot_loop) = loops.get(index) else { return };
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
        if is_wanted {
            self.schedule(state);
        }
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
        while let Some(batch) = run_between_forks(|| self.take_requests(session)) {
            if let Err(failure) = catch(|| self.serve(session, batch))
                && self.is_live(session)
                && let Some(report) = self.tiers.hooks().reporter
            {
                report(failure.within(format_args!("the reoptimization of version {}", self.version())));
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
        let counts = run_between_forks(|| self.read_counts(session, ir, batch.functions.len()))?;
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
